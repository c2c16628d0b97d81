"""A line's percentile goes by the likeliest of its usual cases."""

import random

import numpy as np
import pytest

import charrnn
from charrnn.checkpoint.calibration import Calibration
from charrnn.files.text_options import TextOptions
from charrnn.jobs.score.cases import as_sentences, in_usual_case
from charrnn.predict.scorer import Scorer
from tests.support import CORPORA, SMALL, as_model, predictor_for, random_model

NAMES = (CORPORA / "names.txt").read_text().split()


def notes(count, seed):
    """No usual case gives these back, since only some of their words have a capital."""
    draw = random.Random(seed)
    return [f"Ask {draw.choice(NAMES).title()} to see me" for _ in range(count)]


@pytest.fixture(scope="module")
def model():
    options = SMALL | {"batch": 32, "steps": 150, "lr": 0.02, "val_fraction": 0.5}
    return charrnn.train(text="\n".join(dict.fromkeys(notes(3000, 0))), lines=True, **options)


def flagged(model, lines, **options):
    return np.mean([one.percentile > 90 for one in model.score_lines(lines, **options)])


@pytest.mark.parametrize("case", [str, str.lower, str.upper, str.title, str.swapcase])
def test_the_rate_holds_in_any_case_unless_it_must_be_exact(model, case):
    lines = list(map(case, notes(500, 1)))
    assert 0.03 < flagged(model, lines) < 0.17
    exact = flagged(model, lines, exact_case=True)
    assert 0.03 < exact < 0.17 if case is str else exact > 0.9


def test_the_rate_holds_in_capitals_where_those_are_the_usual_case_of_mixed_lines():
    draw = random.Random(0)
    lines = ["".join(draw.choices(["A", "B", "Cl", "D", "E"], k=12)) + "Cl" for _ in range(2000)]
    options = SMALL | {"batch": 32, "steps": 60, "lr": 0.02, "val_fraction": 0.5}
    model = charrnn.train(text="\n".join(["L", *lines[500:]]), lines=True, **options)
    assert flagged(model, [line.upper() for line in lines[:500]]) < 0.17


def test_mash_is_caught_in_any_case(model):
    assert flagged(model, ["sdfkjh dskjf hsdkj", "SDFKJH DSKJF HSDKJ", "Sdfkjh Dskjf Hsdkj"]) == 1


def test_the_loss_stays_that_of_the_line_as_typed(model):
    [score] = model.score_lines(["ASK MARIA TO SEE ME"])
    assert score.nats == pytest.approx(model.score("ASK MARIA TO SEE ME").nats, rel=1e-4)


def test_percentiles_that_were_stored_in_one_case_serve_for_all(model):
    new = model._saved.calibration
    old = charrnn.Model(model._saved._replace(calibration=Calibration(new.lengths, new.losses)))
    assert 0.03 < flagged(old, notes(500, 1)) < 0.17
    small, capitals = old.score_lines(["ask maria to see me", "ASK MARIA TO SEE ME"])
    assert small.percentile == pytest.approx(capitals.percentile, abs=0.5)


@pytest.mark.parametrize("forms", [("straße", "STRASSE"), ("ışık izi", "IŞIK İZİ", "Işık İzi")])
def test_the_usual_case_is_the_same_however_a_line_was_typed(exact, forms):
    parts = random_model("\n AIaeiksß", TextOptions("lines"))
    assert len(set(in_usual_case(Scorer(predictor_for(parts, exact)), forms))) == 1


def test_each_sentence_gets_a_capital():
    assert as_sentences('"who? me. no,\nyou') == '"Who? Me. No,\nYou'


@pytest.mark.parametrize(
    ("characters", "lower", "line"),
    [("\nab", True, "AB"), ("\nab", False, "ab"), ("\nAa三国", False, "三国")],
)
def test_a_line_with_only_one_case_to_try_is_read_once(monkeypatch, characters, lower, line):
    model, read, real = (
        as_model(random_model(characters, TextOptions("lines", lower))),
        [],
        Scorer.spans,
    )
    monkeypatch.setattr(Scorer, "spans", lambda self, x: read.append(len(x)) or real(self, x))
    model.score_lines([line])
    assert sum(read) == 1
