"""The options that steer `sample`, and `complete`, as a user gives them."""

import io
import os
import re
from pathlib import Path

import pytest

from charrnn.files.text_options import TextOptions
from tests.support import as_model, random_model


@pytest.fixture(autouse=True)
def models(empty_folder):
    as_model(random_model("\nabcé", TextOptions("lines"))).save("lines")
    as_model(random_model("\n abé.")).save("prose")


def test_json_says_how_each_sample_ended(cli):
    result = cli("sample -m lines --count 40 --length 3 --min-length 2 --seed 1 --json").json
    pairs = {(len(s), e) for s, e in zip(result["samples"], result["endings"], strict=True)}
    assert pairs == {(2, "stop"), (3, "stop"), (3, "length")}


def test_a_list_to_avoid_is_read_as_people_save_it(cli):
    Path("words.txt").write_bytes("\ufeffAB \r\n\r\ne\u0301c\r\n".encode())
    command = "sample -m lines --count 300 --seed 1 --avoid cc"
    out = cli(command, "--avoid-file", "words.txt").out
    assert out == cli(command, "--avoid", "ab", "--avoid", "éc").out
    assert "é" in out and not re.search("ab|éc|cc", out)


def test_a_list_to_avoid_stays_a_list_beside_a_table_of_known_names(cli):
    Path("words.txt").write_text("c\n")
    Path("known.csv").write_text("id,name\n1,ab\n")
    options = "--avoid-file words.txt --novel-against known.csv --column name --min-distance 2"
    out = cli(f"sample -m lines --count 9 --unique --match [abc]{{2}} --seed 1 {options}")
    assert (out.status, out.out, "a search found no more" in out.err) == (1, "ba\n", True)


@pytest.mark.parametrize(
    ("option", "why"), [("--max-repeat 0", "a search found"), ("--min-distance 1", "tries")]
)
def test_too_few_samples_are_blamed_on_a_search_only_if_there_was_one(cli, option, why):
    Path("known.txt").write_text("a\n")
    words = "sample -m lines --count 40 --length 1 --unique --novel-against known.txt --seed 1"
    outcome = cli(f"{words} {option}")
    assert outcome.status == 1 and why in outcome.err


@pytest.mark.parametrize("command", ["sample --length 9 --seed 1", "next", "complete"])
def test_a_prefix_file_is_taken_as_it_stands(cli, monkeypatch, command):
    saved, command = "\ufeff a\\n\r\n\r\nbe\u0301 \r\n".encode(), f"{command} -m prose --json"
    Path("start.txt").write_bytes(saved)
    expected = cli(command, "--prefix", " a\\n\n\nbé \n").json
    assert cli(command, "--prefix-file", "start.txt").json == expected
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert cli(command, "--prefix-file", "-").json == expected
    assert cli(command, "--prefix-file", "start.txt", "--prefix", "a").refused(2, "Choose one")


def test_novel_against_alone_says_what_it_does_not_check_in_prose(cli):
    Path("book.txt").write_text("a ba ab")
    command = "sample --length 9 --novel-against book.txt -m"
    assert "does not check for copied passages" in cli(command, "prose").err
    assert "copied" not in cli(command, "prose", "--max-copy", 3).err + cli(command, "lines").err


def test_options_that_do_not_suit_prose_are_refused_by_name(cli):
    Path("book.txt").write_text("a ba ab")
    assert cli("sample -m prose --match a.*").refused(2, "needs a --stop")
    assert cli("sample -m prose --match a.* --stop ?").refused(2, "that the model can write")
    outcome = cli("sample -m prose --min-distance 2 --novel-against book.txt")
    assert outcome.refused(2, "--min-distance", "--max-copy")
    assert cli("sample -m prose --prefix-file - --avoid-file -").refused(2, "stdin")


def test_complete_lists_texts_with_their_probabilities(cli):
    entries = cli("complete -m lines --prefix ab --top 3 --json").json["completions"]
    rows = [row.split() for row in cli("complete -m lines --prefix ab --top 3").out.splitlines()]
    assert len(rows) == 3
    assert rows == [[f"{entry['probability']:.2%}", entry["text"]] for entry in entries]


def test_likely_mistakes_get_a_note(cli):
    Path("empty.txt").write_text("")
    Path("words.csv").write_text("id,word\n1,a\n")
    assert cli("sample -m lines --match ()").refused(2, "No sample was found")
    assert "3 of the samples are empty" in cli("sample -m prose --match () --stop a --count 3").err
    for model in ("lines", "prose"):
        assert "no text to compare" in cli("sample --novel-against empty.txt -m", model).err
    assert "a table, and is read as it is" in cli("sample -m lines --avoid-file words.csv").err


def test_a_table_of_known_examples_is_read_by_its_column_or_refused(cli, monkeypatch):
    rows = "".join(f"{number},{'ab'[number % 2]}\n" for number in range(40))
    Path("known.csv").write_text("id,name\n" + rows)
    Path("other.csv").write_text("id,word\n" + rows)
    cli("train known.csv --column name --hidden 8 --steps 60 --seed 1 --out m")
    command = "sample -m m --count 5 --temperature 2 --seed 1 --novel-against"
    assert cli(f"{command} other.csv").refused(2, "no column name", "--column")
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(Path("known.csv").read_bytes())
    with open(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        out = cli(f"{command} -").out
    assert out == cli(f"{command} known.csv").out and len(out.split()) == 5
    assert not {"a", "b"} & set(out.split())
    assert {"a", "b"} & set(cli(command.removesuffix("--novel-against")).out.split())
