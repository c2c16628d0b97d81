"""The text that an n-gram model writes for a small corpus."""

from collections import Counter

import numpy as np
import pytest

import charrnn
from charrnn.corpus.batches import RunningBatches
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.imitation import ImitatingBatches
from charrnn.engine.ngrams.kneser_ney import PADDING, KneserNey, three_discounts
from tests.support import CORPORA, TINY

STORIES = (CORPORA / "stories.txt").read_text()


def test_an_imitation_has_the_texts_letters_and_both_old_and_new_runs_of_them():
    text = STORIES[:3000].encode()
    imitator = KneserNey(np.frombuffer(text, np.uint8), three_discounts)
    passages = imitator.write(200, 200, np.random.default_rng(0))
    written = passages.astype(np.uint8).tobytes()
    ours, theirs = Counter(written), Counter(text)
    assert ours.keys() == theirs.keys()
    assert sum(abs(ours[c] / len(written) - theirs[c] / len(text)) for c in theirs) < 0.15
    copied = np.mean([written[at : at + 5] in text for at in range(0, len(written), 10)])
    assert 0.3 < copied < 0.8


def test_the_id_that_stands_for_padding_takes_no_negative_share():
    """In the largest vocabulary, it is also the id of a real character."""
    ids = np.random.default_rng(0).choice([1, 2, PADDING], 300)
    assert KneserNey(ids, three_discounts).probabilities(ids, 3).min() >= 0


@pytest.mark.parametrize(
    "fraction", [0.7, *(pytest.param(n, marks=pytest.mark.slow) for n in (0.01, 1.0))]
)
def test_that_fraction_of_the_batches_is_imitation_and_each_follows_from_its_step(fraction):
    ids = np.random.default_rng(0).integers(1, 4, 2000).astype(np.uint8)
    corpus = Corpus(None, ids, None)
    first, second = (
        ImitatingBatches(RunningBatches(ids, 64, 16, 1), corpus, fraction, 1) for _ in range(2)
    )
    rows = np.hstack([first.at(step).inputs for step in range(127)]).T.astype(np.uint8)
    twice = ids.tobytes() * 2  # A passage may go round the end, and a row may span two passages.
    real = np.mean([row.tobytes() in twice for row in rows])
    assert real == pytest.approx(1 - fraction, rel=0.07, abs=0.005)
    assert any(all(half.tobytes() not in twice for half in np.split(row, 2)) for row in rows)
    assert np.array_equal(second.at(300).inputs, first.at(300).inputs)
    assert not np.array_equal(first.at(127).inputs, first.at(0).inputs)


def chosen(text, **options):
    model = charrnn.train(text=text, on_progress=lambda p: p.stop(), backend="numpy", **options)
    return model.training["settings"].get("imitation")


def test_it_is_a_default_only_for_a_little_varied_prose_with_nothing_else_asked():
    assert chosen(STORIES[:3000]) > chosen(STORIES[:30_000]) > 0
    for options in ({"epochs": 200}, {"lines": True}, {"imitation": 0}):
        assert not chosen(STORIES[:3000], **options)
    assert chosen(STORIES[:3000], dropout=0.1) == chosen(STORIES[:3000])
    assert not chosen(STORIES[:300] * 10) and not chosen(STORIES)


def test_asking_for_the_default_fraction_changes_nothing():
    def settings(**options):
        model = charrnn.train(text=STORIES[:3000], on_progress=lambda p: p.stop(), **options)
        return model.training["settings"]

    usual = settings(seed=1, backend="numpy")
    assert settings(seed=1, backend="numpy", imitation=usual["imitation"]) == usual


def test_it_is_refused_for_a_list_and_the_verdict_on_a_small_text_names_init_from(cli, story):
    assert cli("train story.txt --lines --imitation 0.5").refused(2, "--imitation")
    outcome = cli(f"train story.txt {TINY} --steps 100 --imitation 0.5")
    assert "50% imitation" in outcome.err and "--init-from" in outcome.out


@pytest.mark.slow
def test_it_lowers_the_loss_on_a_few_pages():
    text = (CORPORA / "cuentos.txt").read_text("utf-8")[:2500]
    losses = [
        charrnn.train(text=text, seed=1, **o).training["val_loss"] for o in ({}, {"imitation": 0})
    ]
    assert losses[0] < losses[1]
