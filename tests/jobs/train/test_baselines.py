import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.corpus.loading import load_corpus
from charrnn.engine.ngrams.kneser_ney import ORDER
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.jobs.train import baselines as module
from charrnn.jobs.train.baselines import baselines
from tests.support import CORPORA, TINY

TEXT = (CORPORA / "stories.txt").read_text()[:3000]


def load(text, mode="text", **options):
    Path("a.txt").write_text(text)
    return load_corpus(["a.txt"], TextOptions(mode), Reader(), **{"val_fraction": 0.1} | options)


def kneser_ney(train, test, symbols):
    """With dictionaries. Each piece of text is padded on the left with a start mark."""

    def grams(pieces):
        padded = ["^" * (ORDER - 1) + piece for piece in pieces]
        return [text[i : i + ORDER] for text in padded for i in range(len(text) - ORDER + 1)]

    ngram_tables = [Counter(grams(train))]
    while len(ngram_tables) < ORDER:
        ngram_tables.insert(0, Counter(gram[1:] for gram in ngram_tables[0]))
    nats = []
    for gram in grams(test):
        chance = 1 / symbols
        for order, table in enumerate(ngram_tables, 1):
            sizes = Counter(table.values())
            discount = (sizes[1] + 1) / (sizes[1] + 2 * sizes[2] + 2)
            if seen := [count for g, count in table.items() if g[:-1] == gram[-order:-1]]:
                own = max(table[gram[-order:]] - discount, 0)
                chance = (own + discount * len(seen) * chance) / sum(seen)
        nats.append(-math.log(chance))
    return np.mean(nats)


@pytest.mark.slow
def test_running_text_matches_a_naive_kneser_ney_and_plain_frequencies():
    result, train, test = baselines(load(TEXT)), TEXT[:2700], TEXT[2700:]
    assert result["ngram"] == pytest.approx(kneser_ney([train], [test], len(set(TEXT))))
    probabilities = [(train.count(c) + 1) / (2700 + len(set(TEXT))) for c in test]
    assert result["unigram"] == pytest.approx(-np.log(probabilities).mean())
    assert result["ngram"] < result["unigram"] - 0.5


def test_an_examples_context_never_reaches_into_the_one_before():
    corpus = load((CORPORA / "names.txt").read_text()[:2000], "lines")
    decode = corpus.tokenizer.vocabulary.decode
    train = decode(corpus.train).splitlines(keepends=True)
    test = [decode(piece)[1:] for piece in corpus.held_out.pieces()]
    expected = kneser_ney(train, test, len(corpus.tokenizer.vocabulary) - 1)
    assert baselines(corpus)["ngram"] == pytest.approx(expected)


def test_random_text_cannot_be_predicted_and_an_unknown_character_has_its_fixed_cost(monkeypatch):
    monkeypatch.setattr(module, "MAX_COUNTED", 5000)
    noise = "".join(np.random.default_rng(0).choice(list("abcd"), 20_000))
    assert min(baselines(load(noise)).values()) > math.log(4) - 0.005
    Path("val.txt").write_text("??")
    losses = baselines(load(noise, val_file="val.txt")).values()
    assert list(losses) == pytest.approx([math.log(1_114_112)] * 2)


@pytest.mark.slow
def test_a_run_ends_with_baselines_and_a_verdict(cli, story):
    short = cli(f"train story.txt {TINY} --steps 100").out
    assert "6-gram" in short
    assert "Still improving, but behind the n-gram" in short
    long = "--hidden 96 --epochs 30 --dropout 0 --weight-decay 0 --seed 1"
    assert "Overfitting" in cli(f"train story.txt {long}").out
    assert "Verdict" not in cli(f"train story.txt {TINY} --steps 2 --val-fraction 0").out


@pytest.mark.slow
def test_a_held_out_licence_is_named_and_not_called_overfitting(cli):
    licence = "".join(f"CLAUSE {n}.{n % 7}: NO WARRANTY (SEE TERMS).\n" for n in range(9))
    Path("book.txt").write_text(TEXT + licence)
    outcome = cli(f"train book.txt {TINY} --steps 20")
    assert "unlike the rest" in outcome.err and "unlike the rest" in outcome.out
    assert "unlike the rest" in cli(f"compare book.txt {TINY} --steps 2").err


@pytest.mark.parametrize("name", ["stories.txt", "cuentos.txt", "skazki.txt"])
def test_an_ordinary_text_is_not_called_unlike_itself(name):
    corpus = load_corpus([str(CORPORA / name)], TextOptions(), Reader(), 0.1)
    assert not corpus.held_out_is_unlike


@pytest.mark.slow
def test_a_text_with_nothing_to_learn_is_not_called_overfitted(cli):
    Path("a.txt").write_text("a" * 3000)
    assert "almost perfectly" in cli(f"train a.txt {TINY} --steps 200").out


@pytest.mark.slow
def test_a_run_whose_loss_rose_again_is_called_unsteady(cli, monkeypatch):
    monkeypatch.setattr(
        "charrnn.checkpoint.log.RunLog.learning_rate", lambda log, _: 0.02 if log.step < 100 else 1
    )
    out = cli(f"train {TINY} --steps 120 --val-every 20", CORPORA / "stories.txt").out
    assert "Unsteady" in out


@pytest.mark.slow
def test_a_held_out_end_that_is_unlike_the_rest_does_not_choose_the_weights(cli):
    other = (CORPORA / "skazki.txt").read_text("utf-8")[: len(TEXT) // 9]
    Path("book.txt").write_text(TEXT + other, "utf-8")
    cli(f"train book.txt {TINY} --steps 40 --val-every 2 --out m")
    figures = cli("train --resume m --steps 60 --json").json
    model = charrnn.load("m")
    assert figures["val_loss"] == figures["last_val_loss"] > min(model.history["val_loss"]) + 0.1
    assert model.score(other).loss == pytest.approx(figures["val_loss"], abs=0.05)
