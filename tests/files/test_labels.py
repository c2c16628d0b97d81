"""Labels that are the names of folders, or the first words of lines."""

import json
import shutil
from pathlib import Path

import pytest

import charrnn
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import CharRNNError
from tests.support import SMALL, TINY, same_tensors

WORDS = {"praise": ("lovely", "warm", "good"), "complaint": ("stinks", "bitter", "thin")}
PAIRS = [(label, f"{word} {n}") for label in WORDS for word in WORDS[label] for n in range(4)]
REVIEWS = [(label, f"Sir,\n\n{text}\n{text}") for label, text in PAIRS]
TRAIN = f"train secret --label-by-folder {TINY} --steps 2 --out m"


@pytest.fixture
def reviews():
    for number, (label, text) in enumerate(REVIEWS):
        path = Path("secret", label, f"{number:02}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")


def label_first(content, **options):
    Path("t").write_bytes(content.encode())
    groups = Reader(label_first=True, **options).examples("t", TextOptions("lines"))
    return [pair for texts, labels in groups for pair in zip(labels, texts, strict=True)]


def test_each_file_trains_as_a_cell_with_its_folders_name_does(cli, reviews):
    rows = (json.dumps({"k": k, "t": t}) for k, t in sorted(REVIEWS, key=lambda pair: pair[0]))
    Path("t.jsonl").write_text("\n".join(rows))
    cli(f"train t.jsonl --field t --label-column k {TINY} --steps 2 --out table")
    assert "<end of file>" not in cli(TRAIN).err
    assert same_tensors("m", "table")


@pytest.mark.parametrize(("mode", "each"), [("", 1), ("--records", 2), ("--lines", 3)])
def test_measuring_cuts_the_files_as_training_did(cli, reviews, mode, each):
    cli(f"{TRAIN} {mode}")
    counts = charrnn.load("m").evaluate("secret", label_by_folder=True)["counts"]
    assert counts == {"praise": 12 * each, "complaint": 12 * each}
    total = cli("score secret --label-by-folder -m m --json").json["characters"]
    assert total == sum(len(text) + 1 for _, text in REVIEWS) - (24 if mode else 0)


def test_such_a_model_classifies_each_file_whole_and_names_it(cli, reviews):
    cli(TRAIN)
    Path("new").mkdir()
    for name, text in ("a", "Sir,\n\nlovely\nwarm"), ("b", "bitter\n\nthin\n"), ("c", ""):
        Path("new", name).write_text(text)
    found = [line.split("\t")[::2] for line in cli("classify new -m m").out.splitlines()]
    names = [str(Path("new", name)) for name in "abc"]
    assert found == [["praise", names[0]], ["complaint", names[1]], ["", names[2]]]
    scored = cli("score new -m m --per-line --json").json_lines
    assert [row["text"] for row in scored] == ["Sir,\n\nlovely\nwarm", "bitter\n\nthin", ""]
    Path("samples").write_text(cli("sample -m m --count 3 --min-length 9 --length 20").out)
    assert len(cli("classify samples -m m --json").json_lines) == 3


def test_it_resumes_and_repeats_and_names_no_other_folder(cli, reviews, other_machine, tmp_path):
    cli(f"{TRAIN} --schedule constant --warmup 0")
    Path("c.yaml").write_text(cli("info -m m --show-config").out)
    cli("train secret --config c.yaml --steps 4 --out whole")
    cli("train --resume m --steps 3")
    other_machine()
    shutil.move("secret", "unseen")
    cli("train unseen --resume m --steps 4")
    assert same_tensors("m", "whole")
    for name in "secret", "unseen", tmp_path.name:
        assert name.encode() not in Path("m").read_bytes()


def test_a_file_beside_the_folders_gives_no_label(cli, reviews):
    Path("secret/README").write_text("Some reviews.")
    assert "README" in cli(TRAIN).err
    assert sorted(charrnn.load("m").labels) == ["complaint", "praise"]
    assert cli("train secret/praise --label-by-folder").refused(2, "a folder for each label")


def test_label_by_file_names_the_other_option_for_several_folders(cli, reviews):
    options = f"--label-by-file {TINY} --steps 1"
    assert cli(f"train secret {options}").err.count("--label-by-folder") == 1
    assert "--label-by-folder" not in cli(f"train secret/praise {options}").err


@pytest.mark.parametrize(
    "content",
    [
        "a one two\nb three\n",
        "\ufeffa\tone two\r\n\r\n  b   three \r\nc\r\n",
        "__label__a one two\n__label__b\tthree",
    ],
)
def test_the_first_word_is_the_label(content):
    notes = []
    assert label_first(content, note=notes.append) == [("a", "one two"), ("b", "three")]
    assert notes == []


def test_in_a_file_of_fasttext_a_line_has_one_label_or_none():
    notes = []
    assert label_first("__label__a one\nno label\n", note=notes.append) == [("a", "one")]
    assert "1 row(s) of t with no label" in notes[0]
    with pytest.raises(CharRNNError, match=r"Line 2 of t .* one label"):
        label_first("__label__a one\n__label__a __label__b two\n")


def test_label_first_trains_and_measures_as_a_table_does(cli):
    Path("t.txt").write_text("".join(f"__label__{label} {text}\n" for label, text in PAIRS))
    Path("t.csv").write_text("k,t\n" + "\n".join(map(",".join, PAIRS)))
    first, table = "t.txt --label-first", "t.csv --column t --label-column k"
    for name, text in ("first", first), ("table", table):
        cli(f"train {text} {TINY} --steps 2 --out {name}")
        cli(f"train --resume {name} --steps 3")
    assert same_tensors("first", "table")
    for job in "classify", "score":
        assert cli(f"{job} {first} -m first").out == cli(f"{job} {table} -m first").out != ""
    assert "--label-first" in cli("classify t.txt -m first").err


def test_a_sample_is_not_new_if_it_follows_a_label_in_the_file():
    Path("t").write_text("X ab\nY ba\nX aa\n")
    Path("list").write_text("ab\nba\nbb\n")
    model = charrnn.train("t", label_first=True, lower=True, steps=1, **SMALL)
    for path, new in ("t", "bb"), ("list", "aa"):
        assert set(model.samples(5, match="[ab]{2}", novel_against=path, seed=1)) == {new}


@pytest.mark.parametrize(
    "options",
    [
        "--label-first --label-by-folder",
        "--label-first --records",
        "--label-first --column a",
        "--label-by-file --label-by-folder",
    ],
)
def test_options_that_clash_are_refused(cli, reviews, options):
    assert cli(f"train secret {options}").refused(2, options.split()[0])


def test_a_model_of_a_column_is_measured_on_whole_files(cli, reviews):
    Path("t.csv").write_text("k,t\n" + "\n".join(map(",".join, PAIRS)))
    cli(f"train t.csv --column t --label-column k {TINY} --steps 1 --out m")
    assert cli("classify secret --label-by-folder -m m --json").json["examples"] == 24
    assert len(cli("score secret --label-by-folder -m m --per-line --json").json_lines) == 24


def test_json_names_each_whole_file(cli, reviews):
    cli(TRAIN)
    found = cli("classify secret -m m --json").json_lines
    assert [Path(one["file"]).read_text().strip() for one in found] == [x["text"] for x in found]
    assert found == charrnn.load("m").classify(files="secret") and len(found) == 24


def test_one_file_of_many_with_an_old_name_and_size_is_not_taken_for_learned(cli, reviews):
    cli(TRAIN)
    Path("new/praise").mkdir(parents=True)
    for number in range(30):
        Path(f"new/praise/{number:02}.txt").write_text("x" * 24 + "y" * number)
    assert Path("new/praise/00.txt").stat().st_size == len(REVIEWS[0][1]) + 1
    assert "trained on" not in cli("classify new --label-by-folder -m m").err


def test_where_tabs_end_the_labels_a_label_may_hold_a_space():
    Path("t.txt").write_text("North West\tLeeds town\n\nEast Hull\n\tYork\n")
    rows = [row for group in Reader(label_first=True).rows("t.txt") for row in group if row.text]
    found = [(row.label, row.text) for row in rows]
    assert found == [("North West", "Leeds town"), ("East", "Hull"), ("", "York")]
