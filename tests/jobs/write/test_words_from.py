import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from charrnn import UsageError
from charrnn.files.text_options import TextOptions
from charrnn.jobs.write import sample
from charrnn.jobs.write.steering import spelling
from charrnn.jobs.write.steering.words import words_of
from tests import oracle
from tests.support import as_model, random_model, with_lookback, with_tables

WORDS = {"a", "ab", "bab", "cabba", "cc"}


@pytest.fixture(params=["searching", "going back"])
def way(request, monkeypatch):
    if request.param == "going back":
        monkeypatch.setattr(sample, "FEW_WORDS", 0)


@pytest.fixture(autouse=True)
def word_list(empty_folder):
    Path("words.txt").write_bytes("\ufeffA, AB's\r\n\r\nbab 12 Cabba-cc".encode())


def words_in(text):
    return set(re.findall(r"[^\W\d_]+", text.lower()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0},
        {"top_k": 2},
        {"top_p": 0.3},
        {"unique": True},
        {"stop": ".."},
        {"stop": "bb"},
        {"avoid": "cab", "max_repeat": 9, "min_length": 20},
        {"match": "[^.]*cc", "stop": "."},
    ],
    ids=str,
)
def test_every_word_is_whole_and_known_with_any_other_option(way, options):
    model = as_model(with_lookback(with_tables(random_model("\n .Aabcd"))))
    samples = model.samples(3, words_from="words.txt", length=40, seed=1, **options)
    assert len(samples) == 3 and all(len(text) <= 40 for text in samples)
    assert words_in(" ".join(samples)) <= WORDS
    assert "stop" in options or all(len(text) > 34 for text in samples)


def test_a_word_of_the_prefix_may_be_used_or_finished_but_not_one_that_cannot_be_spelt(way):
    model = as_model(random_model(" abcd"))
    samples = model.samples(
        60, "dëd dd ca", words_from="words.txt", length=25, temperature=3, seed=1
    )
    assert {text[7:].split()[0] for text in samples} <= {"ca", "cabba"}
    assert words_in(" ".join(text[4:] for text in samples)) - WORDS == {"ca", "dd"}


def test_the_examples_of_a_list_are_known_words():
    model = as_model(random_model("\nabc", TextOptions("lines")))
    assert set(model.samples(9, words_from="words.txt", unique=True, seed=1)) == WORDS


def test_letters_that_change_with_their_case_and_marks(way):
    Path("words.txt").write_text("STRASS İt कि", "utf-8")
    model = as_model(random_model(" strßaiकि"))
    found = set(model.sample(words_from="words.txt", length=400, temperature=9, seed=1).split())
    assert {"it", "कि"} <= found <= {"it", "कि", "strass", "straß"}
    assert words_of(["an el", "eph", "ant ", "an"]) == {"an", "elephant"}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
def test_going_back_leaves_the_state_of_the_text_that_was_kept(monkeypatch, backend):
    monkeypatch.setattr(sample, "FEW_WORDS", 0)
    model = as_model(with_lookback(with_tables(random_model("\n abc", cell="lstm", dtype="f4"))))
    states, move_on = [], spelling._move_on

    def watching(state, *arguments):
        move_on(state, *arguments)
        states.append(state.copy())

    monkeypatch.setattr(spelling, "_move_on", watching)
    text = model.sample("a ", words_from="words.txt", length=60, seed=1, backend=backend)
    predictor = model._predictor("numpy", 1)
    with predictor.start(1, 1):
        expected = predictor.read(text, None, 60).state
    assert len(states) > 10
    assert states[-1].slabs == pytest.approx(expected.slabs, abs=1e-4)
    assert states[-1].contexts == expected.contexts
    assert (states[-1].past_ids == expected.past_ids).all()


@pytest.mark.slow
def test_a_word_is_as_likely_as_the_model_finds_it_among_the_known_ones(monkeypatch):
    monkeypatch.setattr(sample, "FEW_WORDS", 0)
    monkeypatch.setattr(spelling, "TRIES", 1000)
    parts, chances = random_model(" abc"), {}
    for word in WORDS:
        ids = parts.vocabulary.encode(f" {word} ")
        rows = zip(oracle.run(parts.weights, ids[:-1])[0], ids[1:], strict=True)
        chances[word] = np.prod([oracle.softmax(row[1:])[i - 1] for row, i in rows])
    drawn = as_model(parts).samples(
        4000, " ", words_from="words.txt", length=7, temperature=1, seed=1
    )
    counts = Counter(text.split()[0] for text in drawn if text[1:2].strip())
    for word, chance in chances.items():
        share = chance / sum(chances.values())
        assert counts[word] / counts.total() == pytest.approx(share, abs=0.03)


def test_a_list_that_is_of_no_use_is_refused(way):
    Path("empty.txt").write_text("12 ...")
    Path("greek.txt").write_text("λόγος", "utf-8")
    for name in "empty.txt", "greek.txt":
        with pytest.raises(UsageError, match="no word that this model"):
            as_model(random_model()).sample(words_from=name)
    with pytest.raises(UsageError, match="no way to finish"):
        as_model(random_model("abc")).sample(words_from="words.txt")
