"""A figure that is called held-out is held out, and one that is not says so."""

import gzip
import os
import random
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.corpus.loading import load_corpus
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.jobs.classify import from_corpus
from tests.support import CORPORA, SMALL, TINY, same_tensors, town_rows

STORIES = (CORPORA / "stories.txt").read_text()
BOOK, APART = STORIES[:8000], STORIES[20_000:22_000]
TOWNS = "--column town --label-column country"


def split(*texts, val=None, mode="text", **reading):
    """The text to train on, the held-out pieces, and the corpus."""
    for number, text in enumerate([*texts, val or ""]):
        Path(str(number)).write_text(text, "utf-8")
    *files, last = map(str, range(len(texts) + 1))
    val_file, reader = last if val else None, Reader(**reading)
    corpus = load_corpus(files, TextOptions(mode), reader, 0.1, val_file)
    return corpus.tokenizer.vocabulary.decode(corpus.train), corpus.texts(corpus.held_out), corpus


def leaked(train, pieces):
    """The share of the held-out runs of 60 characters that the training text has."""
    train, pieces = train.replace("\n", " "), [piece.replace("\n", " ") for piece in pieces]
    return np.mean([one[at : at + 60] in train for one in pieces for at in range(len(one) - 60)])


@pytest.mark.parametrize("make", [os.link, os.symlink, shutil.copy, None])
def test_a_validation_file_in_the_training_folder_is_left_out(cli, make):
    Path("texts").mkdir()
    Path("texts/book.txt").write_text(BOOK)
    Path("v.txt").write_text(APART)
    cli(f"train texts --val-file v.txt {TINY} --steps 3 --out clean")
    if make:
        make(os.path.abspath("v.txt"), "texts/other.txt")
    else:
        os.rename("v.txt", "texts/other.txt")
    val_file = "v.txt" if make else "./texts/../texts/other.txt"
    assert "other.txt" in cli(f"train texts --val-file {val_file} {TINY} --steps 3 --out m").err
    assert same_tensors("m", "clean")
    assert cli("train --resume m --steps 4").status == 0


def test_a_validation_file_that_is_the_whole_text_is_refused(cli, story):
    Path("v.gz").write_bytes(gzip.compress(story.replace("\n", "\r\n").encode()))
    for options in "story.txt", "v.gz", "v.gz --lines":
        assert cli(f"train story.txt --val-file {options}").refused(1, "another --val-file")


@pytest.mark.parametrize(
    "copy", [APART, textwrap.fill(APART, 50), APART.replace(" said", " cried")]
)
def test_passages_of_a_validation_file_are_cut_out_of_the_training_text(copy):
    train, pieces, corpus = split(BOOK[:3000] + copy + BOOK[3000:], val=APART)
    assert pieces == [APART] and leaked(train, pieces) == 0
    assert BOOK[:2950] in train and BOOK[3050:] in train
    assert corpus.file_starts == [0]


def test_lines_taken_from_all_over_the_text_or_given_twice_are_cut_out_too():
    lines = textwrap.wrap(BOOK, 70)
    train, pieces, corpus = split(
        "\n".join(lines[:50]), "\n".join(lines[50:]), val="\n".join(lines[3::10])
    )
    assert leaked(train, pieces) == 0 and lines[4] in train
    assert train[corpus.file_starts[1] :].startswith(lines[50])
    assert leaked(*split(BOOK + APART, val=APART * 2)[:2]) == 0


@pytest.mark.parametrize(("size", "drafts"), [(8000, 2), (8000, 7), (900, 3)])
def test_the_end_of_an_earlier_draft_is_not_held_out(size, drafts):
    texts = [STORIES[: int(size * 1.3**number)] for number in range(drafts)]
    train, pieces, _ = split(texts[0], *texts)
    assert leaked(train, pieces) == 0 and texts[-1].endswith(pieces[-1])
    assert sum(map(len, pieces)) > 0.05 * len(texts[-1])
    assert all(text[: int(0.9 * len(text))] in train for text in texts)


def test_a_text_that_is_its_own_copy_has_no_validation_but_a_pattern_has(cli):
    Path("twice.txt").write_text(BOOK * 2)
    outcome = cli(f"train twice.txt {TINY} --steps 2 --json")
    assert outcome.json["val_loss"] is None and "repeats too much" in outcome.err
    assert len(split(BOOK[:100] * 50)[1][0]) == 500


def test_an_ordinary_text_holds_out_its_whole_tenth():
    coin = "".join(random.Random(0).choices("HT", k=100_000))
    for text in STORIES, coin:
        assert split(text)[1] == [text[int(0.9 * len(text)) :]]


def test_an_example_on_both_sides_stays_where_it_has_more_copies():
    train, pieces, corpus = split("ann\nann\nbob\nVy\nEve\n", val="ann\nbob\nEVE\n", mode="lines")
    assert (train.split(), pieces) == (["ann", "ann", "Vy", "Eve"], ["bob", "EVE"])
    assert corpus.texts(corpus.familiar) == ["ann"]


def test_with_labels_a_copy_in_another_case_is_left_out_and_not_counted():
    table = {"column": "w", "label_column": "k", "mode": "lines"}
    train, _, corpus = split("w,k\nBOB,x\nbo,x\ncy,y\n", val="w,k\nBob,y\n", **table)
    assert train.split() == ["bo", "cy"] and corpus.labels.tolist() == [0, 1]
    assert corpus.tokenizer.labels == {"x": 1, "y": 1}
    with pytest.raises(charrnn.TextError, match="every example of the label y"):
        split("w,k\nbob,x\ncy,y\n", val="w,k\ncy,y\n", **table)


def test_the_only_example_of_a_label_takes_its_copies_into_training():
    rows = "w,k\n" + "".join(f"name{number},x\n" for number in range(100))
    table = {"column": "w", "label_column": "k", "mode": "lines"}
    name = split(rows, **table)[1][0]
    train, pieces, _ = split(f"{rows}{name},y\n", **table)
    assert name not in pieces and train.split().count(name) == 2


@pytest.mark.slow
def test_copies_in_other_cases_do_not_make_the_bag_too_sure():
    towns, countries = town_rows()
    texts = [case(town) for case in (str, str.upper, str.lower) for town in towns[::2]]
    model = charrnn.train(text=texts, labels=countries[::2] * 3, steps=1, **SMALL)
    answers = model.classify(towns[1::2])
    right = [one["label"] == true for one, true in zip(answers, countries[1::2], strict=True)]
    assert np.mean([one["probability"] for one in answers]) < np.mean(right) + 0.08
    assert np.mean([not one["label"] for one in model.classify(towns[1::2], unsure=5)]) < 0.1


@pytest.mark.slow
def test_a_bag_that_learns_from_a_part_still_knows_a_rare_label(monkeypatch):
    monkeypatch.setattr(from_corpus, "MOST_EXAMPLES", 30)
    texts = [f"a{number}" for number in range(3000)] + ["zzyzx", "zyzzx", "xzzy"]
    model = charrnn.train(text=texts, labels=["a"] * 3000 + ["z"] * 3, steps=1, **SMALL)
    assert model.classify("zzyz")[0]["label"] == "z"


class TestSayingSo:
    def test_running_text(self, cli, other_machine):
        Path("book.txt").write_text(BOOK)
        cli(f"train book.txt {TINY} --steps 2 --out m")
        for text, share in (BOOK[:4000], "100%"), (BOOK[:2000] + APART, "50%"), (BOOK[7200:], ""):
            Path("part.txt").write_text(text)
            notes = cli("score part.txt -m m").err
            assert f"trained on about {share} of" in notes if share else notes == ""
        assert "trained on" in cli("score book.txt --per-line -m m").err
        other_machine()
        assert "trained on book.txt" in cli("score book.txt -m m").err

    @pytest.mark.slow
    def test_every_fifth_row_of_the_training_table(self, cli):
        header, *rows = (CORPORA / "towns.csv").read_text("utf-8").splitlines(keepends=True)
        for name, own in ("a", rows[::2]), ("seen", rows[::10]), ("new", rows[1::2]):
            Path(name).write_text("".join([header, *own]), "utf-8")
        cli(f"train a {TOWNS} {TINY} --steps 1 --out m")
        for command in "classify", "score":
            assert "was trained on about" in cli(f"{command} seen {TOWNS} -m m").err
            assert "trained on" not in cli(f"{command} new {TOWNS} -m m").err
        assert "trained on" not in cli("classify seen --column town -m m").err  # No figure

    @pytest.mark.slow
    def test_a_bag_has_learned_the_held_out_rows_too(self, cli):
        cli(f"train {TOWNS} {TINY} --steps 1 --val-fraction 0.5 --out m", CORPORA / "towns.csv")
        assert "about 100%" in cli(f"classify {TOWNS} -m m", CORPORA / "towns.csv").err
        assert "about 50%" in cli(f"score {TOWNS} -m m", CORPORA / "towns.csv").err

    def test_another_machine_knows_a_file_of_a_folder_even_after_fine_tuning(
        self, cli, story, other_machine
    ):
        Path("texts").mkdir()
        Path("texts/a.txt").write_text(APART)
        cli(f"train texts {TINY} --steps 1 --out base")
        other_machine()
        outcome = cli("train story.txt --init-from base --val-file texts/a.txt --steps 1 --out m")
        assert "trained on texts/a.txt" in outcome.err
        assert "trained on texts/a.txt" in cli("score texts/a.txt -m m").err

    def test_a_validation_file_is_not_called_trained_on(self, cli, story):
        Path("v.txt").write_text(APART)
        cli(f"train story.txt v.txt --val-file v.txt {TINY} --steps 2 --out m")
        assert cli("score v.txt -m m").err == ""

    def test_fine_tuning_on_what_the_first_model_learned(self):
        notes = []
        base = charrnn.train(text=BOOK, steps=1, **SMALL)
        options = {"init_from": base, "steps": 1, "on_note": notes.append}
        charrnn.train(text=BOOK, **options)
        tuned = charrnn.train(text=APART, **options)
        assert notes == []
        charrnn.train(text=BOOK[:4000], **options)
        tuned.score(BOOK[:4000])
        assert ["held-out" in note for note in notes] == [True, False]
