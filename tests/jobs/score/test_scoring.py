import numpy as np
import pytest

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.files.text_options import TextOptions
from charrnn.predict import passes, segments
from charrnn.predict.scorer import Scorer
from tests import oracle
from tests.support import as_model, predictor_for, random_model, with_lookback, with_tables

TEXT = "".join(np.random.default_rng(0).choice(list("\n abcd?"), 120))
CHUNKS = [TEXT[:1], TEXT[1:50], TEXT[50:53], TEXT[53:]]


@pytest.fixture(autouse=True)
def small_passes(monkeypatch):
    monkeypatch.setattr(passes, "POSITIONS", 16)
    monkeypatch.setattr(Scorer, "time_steps", 16)
    monkeypatch.setattr(passes, "READ_ROWS", 4)


@pytest.mark.parametrize("window", [None, 1, 2, 7, 25, 60, 119, 120, 1000])
def test_every_character_is_scored_and_a_window_is_given_one_before_it(exact, window):
    model, size = random_model(cell="lstm"), window or len(TEXT)
    ids = model.vocabulary.encode(TEXT)
    expected = sum(
        oracle.nats(model.weights, ids[max(at - 1, 0) : at], ids[at : at + size])
        for at in range(0, len(ids), size)
    )
    for chunks in ([TEXT], CHUNKS):
        score = Scorer(predictor_for(model, exact)).text(chunks, window)
        assert (score.characters, score.unknown) == (120, TEXT.count("?"))
        assert score.nats == pytest.approx(expected, abs=1e-9)


def test_an_unknown_character_costs_the_same_in_every_model(exact):
    assert Scorer(predictor_for(random_model(), exact)).text(["??"]).loss == pytest.approx(
        np.log(1_114_112)
    )


@pytest.mark.parametrize(("mode", "mark"), [("lines", "\n"), ("records", "\r")])
def test_an_example_starts_from_the_boundary_and_ends_by_predicting_it(mode, mark):
    model = random_model("\n\r abcd", TextOptions(mode))
    encode = model.vocabulary.encode
    examples = ["ab", "c d", "a?"] if mode == "lines" else ["ab\nc d", "a?"]
    score = as_model(model).score(" ab\nc d\n\n\na? ")
    assert score.characters == sum(len(text) + 1 for text in examples)
    nats = [oracle.nats(model.weights, encode(mark), encode(text + mark)) for text in examples]
    assert score.nats == pytest.approx(sum(nats), abs=1e-4)


@pytest.mark.parametrize("mode", ["text", "lines"])
def test_batched_lines_equal_single_ones_and_keep_their_order(mode):
    model = as_model(random_model(text=TextOptions(mode, lower=True)))
    lines = [*TEXT.split("\n"), "", "  ", "A", "abcd" * 20]
    for line, score in zip(lines, model.score_lines(lines), strict=True):
        alone = model.score(line)
        assert (score.characters, score.unknown) == (alone.characters, alone.unknown)
        assert score.nats == pytest.approx(alone.nats, abs=1e-4)
    assert [score.loss for score in model.score_lines(["", ""])] == [None, None]


@pytest.mark.slow
def test_batched_validation_equals_scoring_each_piece(exact):
    model, pieces = random_model(), [TEXT * 20, "a", TEXT]
    scorer = Scorer(predictor_for(model, exact))
    spans = Spans.of([model.vocabulary.encode(piece) for piece in pieces])
    corpus = Corpus(model.tokenizer, spans.ids, spans)
    held_out = scorer.held_out(corpus, 0, 2) + scorer.held_out(corpus, 1, 2)
    assert held_out.characters == sum(map(len, pieces))
    assert held_out.nats == pytest.approx(sum(scorer.text([p]).nats for p in pieces), abs=1e-6)


@pytest.mark.parametrize("forgets", [True, False])
def test_a_long_text_in_segments_gets_the_loss_of_one_pass(monkeypatch, forgets):
    parts = with_lookback(with_tables(random_model(cell="lstm")), 300)
    if not forgets:  # Its memory only adds up, and too slowly to saturate.
        parts.weights["layers.0.b"][:2] = [[-5], [30]]
    model, text = as_model(parts), "".join(np.random.default_rng(0).choice([*" abcd?"], 3000))
    whole, counts, real = model.score(text), [], segments.read_in_segments

    def counting(*arguments):
        read = real(*arguments)
        counts.append(len(read.nats))
        return read

    sizes = {"STEPS": 16, "UNIT": 128, "SHORTEST": 500, "LONGEST": 1024, "AGREED": 1e-6}
    for name, value in (sizes | {"read_in_segments": counting}).items():
        monkeypatch.setattr(segments, name, value)
    score = model.score(text)
    assert counts == ([1024, 1024, 896] if forgets else [256])
    assert (score.characters, score.unknown) == (whole.characters, whole.unknown)
    assert score.nats == pytest.approx(whole.nats, rel=1e-6)
