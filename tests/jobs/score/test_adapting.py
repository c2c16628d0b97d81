import contextlib
from pathlib import Path

import numpy as np
import pytest

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.backends.backend import Backend
from charrnn.files.text_options import TextOptions
from charrnn.jobs.score import adapting
from charrnn.jobs.score.adapting import AdaptingScorer
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Score, Scorer
from charrnn.settings import hardware
from tests.support import TINY, predictor_for, random_model

TEXT = "".join(np.random.default_rng(0).choice(list("\n abcd?"), 150))


@pytest.fixture
def adapting_scorer(monkeypatch):
    """Makes one that has started, in float64."""
    monkeypatch.setattr(hardware, "NUMPY", Backend("f8"))
    with contextlib.ExitStack() as stack:

        def started(parts):
            scorer = AdaptingScorer(Predictor(Checkpoint(*parts), hardware.Hardware("numpy")))
            stack.enter_context(scorer.start(1))
            return scorer

        yield started


@pytest.mark.parametrize(
    ("mode", "window"), [("text", None), ("text", 1), ("text", 7), ("text", 50), ("lines", None)]
)
def test_at_a_rate_of_zero_it_is_plain_scoring(exact, adapting_scorer, monkeypatch, mode, window):
    monkeypatch.setattr(adapting, "RATE", 0.0)
    model = random_model(text=TextOptions(mode))
    for chunks in ([TEXT], [TEXT[:1], TEXT[1:70], TEXT[70:]], ["a"]):
        scorers = Scorer(predictor_for(model, exact)), adapting_scorer(model)
        if mode == "text":
            plain, adapted = (scorer.text(chunks, window) for scorer in scorers)
        else:
            words = "".join(chunks).split()
            tallies = (scorer.examples(words, [None] * len(words)) for scorer in scorers)
            plain, adapted = (Score(*tally.sum(axis=0)) for tally in tallies)
        assert (adapted.characters, adapted.unknown) == (plain.characters, plain.unknown)
        assert adapted.nats == pytest.approx(plain.nats, abs=1e-9)


@pytest.mark.parametrize("length", [5, 32, 33, 64, 65])
def test_a_character_is_scored_before_it_is_learned_from(adapting_scorer, monkeypatch, length):
    """Peeking would raise the chance of whichever came next, so they would add up to over 1."""
    monkeypatch.setattr(adapting, "RATE", 0.05)
    model = random_model()
    model.weights["output.b"][0] = -100

    def nats(text):
        return adapting_scorer(model).text([text]).nats

    probabilities = [np.exp(nats(TEXT[:length]) - nats(TEXT[:length] + c)) for c in "\n abcd"]
    assert sum(probabilities) == pytest.approx(1, abs=1e-9)


@pytest.mark.slow
def test_adapting_helps_on_new_text_and_leaves_the_checkpoint_alone(cli, story):
    cli(f"train story.txt {TINY} --steps 50 --out m")
    before = Path("m").read_bytes()
    Path("new.txt").write_text("ab ba " * 600)
    plain = cli("score new.txt -m m --json").json["loss"]
    for backend in ("numpy", "compiled"):
        assert (
            cli(f"score new.txt -m m --adapt --json --backend {backend}").json["loss"] < plain - 0.1
        )
    assert Path("m").read_bytes() == before
    assert cli("score new.txt -m m --adapt --per-line").refused(2, "--adapt")
