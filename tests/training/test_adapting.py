from pathlib import Path

import numpy as np
import pytest

from charrnn.inference.scoring import Score, Scorer
from charrnn.text.tokenizer import TextOptions
from charrnn.training import adapting
from charrnn.training.adapting import AdaptingScorer
from tests.support import TINY, random_model

TEXT = "".join(np.random.default_rng(0).choice(list("\n abcd?"), 150))


@pytest.mark.parametrize(
    ("mode", "window"), [("text", None), ("text", 1), ("text", 7), ("text", 50), ("lines", None)]
)
def test_at_a_rate_of_zero_it_is_plain_scoring(exact, monkeypatch, mode, window):
    monkeypatch.setattr(adapting, "RATE", 0.0)
    model = random_model(text=TextOptions(mode))
    for chunks in ([TEXT], [TEXT[:1], TEXT[1:70], TEXT[70:]], ["a"]):
        scorers = Scorer(*model, exact), AdaptingScorer(*model, exact)
        if mode == "text":
            plain, adapted = (scorer.text(chunks, window) for scorer in scorers)
        else:
            plain, adapted = (sum(s.examples("".join(chunks).split()), Score()) for s in scorers)
        assert (adapted.characters, adapted.unknown) == (plain.characters, plain.unknown)
        assert adapted.nats == pytest.approx(plain.nats, abs=1e-9)


@pytest.mark.parametrize("length", [5, 32, 33, 64, 65])
def test_a_character_is_scored_before_it_is_learned_from(exact, monkeypatch, length):
    """Peeking would raise the chance of whichever came next, so they would add up to over 1."""
    monkeypatch.setattr(adapting, "RATE", 0.05)
    model = random_model()
    model.weights["output.b"][0] = -100

    def nats(text):
        return AdaptingScorer(*model, exact).text([text]).nats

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
