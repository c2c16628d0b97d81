"""Names, records, scoring lines, and what comes next."""

import math
from pathlib import Path

import pytest

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.jobs.write import sample
from tests.support import CORPORA, SMALL, TINY

NAMES = CORPORA / "names.txt"


@pytest.fixture(scope="module")
def namer(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "m"
    charrnn.train(NAMES, lines=True, out=path, **SMALL | {"batch": 32, "steps": 100})
    return path


@pytest.mark.slow
def test_a_name_generator_gives_new_distinct_names_with_the_prefix(cli):
    cli("train --lines --seed 1 --out m", NAMES)
    command = "sample --count 50 --unique --prefix ma --seed 1 -m"
    names = cli(command, "m", "--novel-against", NAMES).out.splitlines()
    assert len(set(names)) == len(names) == 50
    assert not set(names) & set(NAMES.read_text().split())
    assert all(name.startswith("ma") and name.isalpha() for name in names)
    assert 4 < sum(map(len, names)) / 50 < 8


def test_when_too_few_are_new_those_found_are_printed_and_the_status_is_1(cli, namer):
    outcome = cli("sample --count 3 --unique --temperature 0 -m", namer)
    assert (outcome.status, len(outcome.out.splitlines())) == (1, 1)
    assert "only 1 of 3" in outcome.err
    Path("known.txt").write_bytes(b"\xef\xbb\xbf  " + outcome.out.strip().encode() + b" \r\n\r\n")
    outcome = cli("sample --temperature 0 --novel-against known.txt -m", namer)
    assert (outcome.status, outcome.out) == (1, "")


@pytest.mark.slow
def test_records_are_learned_whole_however_long_and_a_cut_is_reported(cli):
    tune = "X:1\nT:A jig\nK:D\n|:abc def|gfe dcb:|"
    Path("tunes.abc").write_text(f"{tune}\n \n\n" * 40)
    options = "--hidden 32 --seq-len 8 --batch 8 --steps 400 --lr 0.02 --dropout 0 --seed 1"
    cli(f"train tunes.abc --records {options} --val-fraction 0")
    whole = cli("sample --count 3 --temperature 0")
    assert whole.out == "\n\n".join([tune] * 3) + "\n"
    assert "cut off" not in whole.err
    assert "cut off 2 of 2" in cli("sample --count 2 --temperature 0 --length 10").err
    assert cli(r"sample --temperature 0 --stop \nK: --stop never").out == "X:1\nT:A jig\n"
    [end] = cli("next --top 1 --json --prefix", tune).json["next"]
    assert end["end"]


def test_per_line_keeps_every_line_in_order_and_worst_finds_the_garbled_one(cli, namer):
    Path("list.txt").write_text("marina\n\nqxzkwj\n  daniel \nrosa")
    rows = cli("score list.txt --per-line --json -m", namer).json_lines
    assert [row["text"] for row in rows] == ["marina", "", "qxzkwj", "  daniel ", "rosa"]
    assert [row["characters"] for row in rows] == [7, 0, 7, 7, 5]
    assert (rows[1]["loss"], rows[1]["model"], rows[0]["model"]) == (None, None, str(namer))
    assert cli("score list.txt --worst 1 --json -m", namer).json_lines == [rows[2]]
    assert cli("score list.txt --worst 1 -m", namer).out.split()[::3] == ["3", "qxzkwj"]


@pytest.mark.slow
def test_several_models_tell_the_language_of_each_line(cli):
    unseen = []
    for language, name in (("en", "stories.txt"), ("es", "cuentos.txt")):
        text = (CORPORA / name).read_text(encoding="utf-8")
        Path("train.txt").write_text(text[:6000], encoding="utf-8")
        cli(f"train train.txt --hidden 48 --steps 250 --seed 1 --out {language}")
        unseen += [(line, language) for line in text[6000:8800].split("\n") if len(line) >= 40]
    Path("mixed.txt").write_text("\n".join(line for line, _ in unseen), encoding="utf-8")
    rows = cli("score mixed.txt --per-line -m en -m es --json").json_lines
    assert [(row["text"], row["model"]) for row in rows] == unseen
    cli(f"train train.txt {TINY} --steps 1 --lower --out lower")
    assert cli("score mixed.txt --per-line -m en -m lower").refused(2, "--lower")


def test_next_lists_the_likeliest_first_and_makes_whitespace_visible(cli, story):
    cli(f"train story.txt {TINY} --steps 100")
    entries = cli("next --prefix the --top 1000 --json").json["next"]
    probabilities = [entry["probability"] for entry in entries]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1)
    assert {entry["char"] for entry in entries} == set(story)
    assert cli("sample --prefix the --length 1 --temperature 0").out[3] == entries[0]["char"]
    table = cli("next --prefix the --top 1000").out
    assert len(table.splitlines()) == len(entries)
    assert all(words in table for words in ("␣ space", "↵ newline", "█"))


@pytest.mark.parametrize("prefix", ["", "zzz\n", "zzz\n\nqq\na"])
def test_every_novel_against_counts_and_a_prefix_with_a_line_break_does_not_hide_a_name(
    cli, prefix
):
    Path("all.txt").write_text("\n".join(["aa", "ab", "ac", "ad"] * 50))
    Path("a.txt").write_text("aa\n")
    Path("b.txt").write_text("ab\n")
    cli("train all.txt --lines --hidden 8 --steps 150 --seed 1 --out m")
    command = "sample -m m --count 200 --seed 1 --json --novel-against a.txt --novel-against b.txt"
    printed = cli(command, "--prefix", prefix).json["samples"]
    names = {sample.split("\n")[-1] for sample in printed}
    assert names & {"aa", "ab", "ac", "ad", ""} == {"ac", "ad"}
    assert (
        charrnn.load("m").samples(200, prefix, seed=1, novel_against=["a.txt", "b.txt"]) == printed
    )


def test_a_second_model_is_not_dropped_without_a_word(cli, namer):
    for command in ("sample", "next", "info", "inspect training", "inspect gates --text a"):
        assert "takes one --model" in cli(f"{command} -m other -m", namer).err
        assert "Warning" not in cli(f"{command} -m", namer).err


def test_greedy_sampling_gives_up_on_unique_after_one_try(cli, namer, monkeypatch):
    drawn, pieces = [], sample.plain_pieces
    monkeypatch.setattr(sample, "plain_pieces", lambda *a: drawn.append(a[-1]) or pieces(*a))
    outcome = cli("sample --count 500 --unique --temperature 0 -m", namer)
    assert (outcome.status, drawn, "all are the same" in outcome.err) == (1, [1], True)


@pytest.mark.slow
def test_score_next_and_gates_agree_on_every_character_even_the_first(story):
    model, text = charrnn.train(text=story, steps=200, **SMALL), "The cat"
    checkpoint_of(model).weights["output.b"][0] = -100  # `next` leaves out the unknown symbol.
    expected = [-math.log(model.next(text[:i])[c]) for i, c in enumerate(text)]
    assert model.gates(text).surprise == pytest.approx(expected, abs=1e-4)
    assert model.score(text[0]).nats == pytest.approx(expected[0], abs=1e-4)
    for score in (model.score(text), model.score(text, adapt=True), *model.score_lines([text])):
        assert score.nats == pytest.approx(sum(expected), abs=1e-4)


def test_a_model_given_as_a_text_is_called_a_model(cli, namer, story):
    assert cli("score story.txt --per-line -m", namer, namer).refused(1, "is a model", "--model")
