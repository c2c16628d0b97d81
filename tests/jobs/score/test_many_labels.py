"""A row with no label is read only under the few that the bag finds likeliest."""

import random

import numpy as np
import pytest

import charrnn
from charrnn.jobs.score import calibration
from charrnn.predict.scorer import Scorer
from charrnn.predict.shortlist import SHORTLIST
from tests.support import SMALL

DRAW = random.Random(0)
WORDS = ["".join(DRAW.choices("abcdefghijklmnop", k=5)) for _ in range(40)]  # one for each label
LABELS = WORDS * 30
TEXTS = [f"{word} {DRAW.randrange(1000)}" for word in LABELS]
OPTIONS = SMALL | {"text": TEXTS, "labels": LABELS, "batch": 32, "lr": 0.03}


@pytest.fixture(scope="module")
def model():
    return charrnn.train(steps=250, **OPTIONS)


def test_a_row_is_read_under_few_labels(model, monkeypatch):
    read, real = [], Scorer.spans
    monkeypatch.setattr(Scorer, "spans", lambda self, x: read.append(len(x)) or real(self, x))
    model.score_lines(TEXTS[:10])
    assert sum(read) == 10 * SHORTLIST


def test_the_loss_is_just_above_that_under_all_labels(model):
    lines = [f"{word} 1234" for word in WORDS]
    nats = [[one.nats for one in model.score_lines(lines, label=word)] for word in WORDS]
    whole = -np.log(np.exp(-np.array(nats)).mean(axis=0))
    excess = np.array([one.nats for one in model.score_lines(lines)]) - whole
    assert excess.min() > -1e-3 and excess.mean() < 0.02 * whole.mean()


def test_a_score_does_not_depend_on_the_other_rows(model):
    lines = [*TEXTS[:8], "ABC", "?"]
    for line, score in zip(lines, model.score_lines(lines), strict=True):
        [alone] = model.score_lines([line])
        assert score.nats == pytest.approx(alone.nats, abs=1e-3)
        assert score.percentile == pytest.approx(alone.percentile, abs=0.1)


def test_work_that_covers_a_few_labels_is_enough_to_rank_among_all_held_out_lines(monkeypatch):
    first = charrnn.train(steps=1, **OPTIONS)._saved
    work = first.config.count() * sum(first.calibration.lengths) * 2 * SHORTLIST
    monkeypatch.setattr(calibration, "MAX_WORK", work)
    lengths = charrnn.train(steps=1, **OPTIONS)._saved.calibration.lengths
    assert len(lengths) == len(first.calibration.lengths) > 90
