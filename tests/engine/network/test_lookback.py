"""Looking back in the engine: which places vote, what they add, and what they may not see."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from charrnn.corpus.batches import FileBatches
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.engine.backends.backend import NUMPY, Backend, Scratch
from charrnn.engine.backends.votes import CLASSES
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.files.text_options import TextOptions
from charrnn.predict.scorer import Scorer
from tests import oracle
from tests.support import (
    as_model,
    predictor_for,
    random_batch,
    random_model,
    stepped,
    trainer_for,
    with_lookback,
    with_tables,
)

EXACT = Backend("f8")
BACKENDS = ["numpy", pytest.param("compiled", marks=pytest.mark.slow)]
TEXT = "abc dab\ncab bad dcba abcd aa\nabc dab\ncab bad dcba\n"
CHINESE = "".join(map(chr, range(0x4E00, 0x5030)))
# The ids 1 and 257 share their low byte, and 0 is unknown. Repeated pieces make long matches.
PIECES = st.lists(st.sampled_from([0, 1, 1, 1, 2, 2, 3, 257]), min_size=1, max_size=20)
IDS = st.lists(st.tuples(PIECES, st.integers(1, 12)), min_size=1, max_size=5).map(
    lambda pieces: [one for piece, times in pieces for one in piece * times]
)


@pytest.mark.parametrize("backend", BACKENDS)
@given(IDS, st.sampled_from([1, 2, 15, 16, 63, 64, 65, 300]))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_votes_are_those_of_a_naive_search(request, backend, ids, lookback):
    backend = NUMPY if backend == "numpy" else request.getfixturevalue("compiled")
    weights = with_lookback(random_model(CHINESE, layers=1), lookback).weights.copy(backend)
    network, vocab = Network(weights, backend), weights.config.vocab_size
    voting = network.forward(np.array(ids)[:, None], network.zero_state(1), Scratch(backend)).voting
    votes, count = voting.votes, voting.votes.counts[0]
    times, symbols = np.divmod(votes.logits[votes.candidates[:count]], vocab + 2 * CLASSES)
    classes = votes.gates[:count] % (vocab + 2 * CLASSES) - vocab
    found = list(zip(times, symbols, classes, votes.distances[:count], strict=True))
    for t in {0, len(ids) // 2, len(ids) - 1}:
        own = sorted(vote[1:] for vote in found if vote[0] == t)
        assert own == sorted(oracle.votes(ids[: t + 1], lookback, vocab))
    assert votes.counts[1] == len({vote[:2] for vote in found})


def test_numpy_finds_the_same_votes_in_halves_as_at_once():
    ids, logits = random_batch(40, 3, 4).inputs, []
    for lookback in (40, 2**16):
        network = Network(with_lookback(random_model(), lookback).weights, EXACT)
        logits.append(network.forward(ids, network.zero_state(3), Scratch(EXACT)).logits)
    np.testing.assert_allclose(*logits)


@pytest.mark.parametrize("cell", BUILT_IN)
def test_logits_match_the_oracle_also_when_the_state_is_carried(cell):
    weights = with_lookback(with_tables(random_model(cell=cell)), 12).weights
    network, scratch, ids = Network(weights, EXACT), Scratch(EXACT), random_batch(30, 2, 4).inputs
    state = network.forward(ids[:17], network.zero_state(2), scratch).state
    logits = network.forward(ids[17:], state, scratch).logits.reshape(13, 2, -1)
    for row in range(2):
        np.testing.assert_allclose(logits[:, row], oracle.run(weights, ids[:, row])[0][17:])


@pytest.mark.parametrize(
    "characters",
    ["\n abcd", pytest.param(CHINESE[:256], marks=pytest.mark.slow)],
    ids=["small", "large"],
)
def test_the_gradient_matches_finite_differences(characters):
    weights = with_lookback(random_model(characters, hidden=3, embed=1), 50).weights
    batch = random_batch(45, 2, 4)
    batch.inputs[:, 0] = np.resize([1, 2, 1, 3, 3, 2, 2], 45)  # for matches of every length

    def loss(gradients=None):
        network, scratch = Network(weights, EXACT), Scratch(EXACT)
        forward = network.forward(batch.inputs, network.zero_state(2), scratch)
        nats, d_logits = cross_entropy(EXACT, forward.logits, batch)
        if gradients:
            network.backward(forward, d_logits, gradients, scratch)
        return nats / batch.divisor

    before = loss(gradients := Parameters(weights.config, EXACT))
    assert np.count_nonzero(gradients["lookback.b"]) >= 2 * CLASSES - 2
    for name, values in weights.named.items():
        for place in list(np.ndindex(values.shape))[: 60 if "lookback" in name else 6]:
            values[place] += 1e-7
            slope = (loss() - before) / 1e-7
            values[place] -= 1e-7
            assert slope == pytest.approx(gradients[name][place], abs=1e-5), name


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_backends_and_threads_give_the_same_gradient(compiled, threads):
    weights, batch = with_lookback(random_model(hidden=20), 70).weights, random_batch(90, 5, 4)
    results = []
    for backend, count in ((EXACT, 1), (NUMPY, threads), (compiled, threads)):
        with Workers(backend, count) as workers:
            results.append(stepped(trainer_for(weights.copy(backend), workers), batch))
    for result in results[1:]:
        assert result.nats == pytest.approx(results[0].nats, 1e-5)
        np.testing.assert_allclose(result.flat, results[0].flat, atol=2e-5)


@pytest.mark.parametrize("backend", BACKENDS)
class TestScoringAndSampling:
    def test_no_score_sees_its_own_target(self, backend):
        """If one did, the probabilities of all possible last characters would not add up to 1."""
        parts = with_lookback(random_model())
        parts.weights["output.b"][0] = -50
        model = as_model(parts)
        before = model.score(TEXT + "ab", backend=backend).nats
        nats = [model.score(TEXT + "ab" + c, backend=backend).nats for c in "\n abcd"]
        assert np.exp(before - np.array(nats)).sum() == pytest.approx(1, abs=1e-4)

    def test_no_vote_comes_from_another_file_or_window(self, backend):
        parts = with_lookback(random_model(), 100)
        model, ids = as_model(parts), parts.vocabulary.encode(TEXT).tolist()
        twice = model.score([TEXT, TEXT], backend=backend).nats
        assert twice == pytest.approx(2 * oracle.nats(parts.weights, [], ids), 1e-5)
        expected = oracle.nats(parts.weights, [], ids[:12]) + sum(
            oracle.nats(parts.weights, ids[start - 1 : start], ids[start : start + 12])
            for start in range(12, len(ids), 12)
        )
        assert model.score(TEXT, window=12, backend=backend).nats == pytest.approx(expected, 1e-5)

    def test_no_vote_comes_from_another_example(self, backend):
        parts = with_lookback(random_model(text=TextOptions("lines")), 100)
        lines = map(parts.vocabulary.encode, TEXT.splitlines(keepends=True))
        expected = sum(oracle.nats(parts.weights, [1], list(ids)) for ids in lines)
        assert as_model(parts).score(TEXT, backend=backend).nats == pytest.approx(expected, 1e-5)

    @pytest.mark.parametrize("greedy", [{"temperature": 0}, {"top_k": 1}])
    def test_a_greedy_sample_takes_the_likeliest_character(self, backend, greedy):
        parts = with_lookback(with_tables(random_model()))
        text = as_model(parts).sample("abcd ab", length=70, backend=backend, **greedy)
        ids = parts.vocabulary.encode(text)
        assert (oracle.run(parts.weights, ids)[0][6:-1, 1:].argmax(axis=1) + 1 == ids[7:]).all()

    def test_at_temperature_1_samples_follow_next(self, backend):
        model, prefix = as_model(with_lookback(random_model())), "abcd " * 5
        drawn = model.samples(20_000, prefix, length=2, temperature=1, seed=1, backend=backend)
        for first, p in model.next(prefix).items():
            for second, q in model.next(prefix + first).items():
                share = drawn.count(prefix + first + second) / len(drawn)
                assert share == pytest.approx(p * q, abs=0.01)

    def test_completions_have_the_probabilities_of_the_oracle(self, backend):
        parts = with_lookback(random_model(text=TextOptions("lines")))
        for text, p in as_model(parts).complete("abcab", top=6, backend=backend).items():
            ids = parts.vocabulary.encode(f"\n{text}\n")
            logits = oracle.run(parts.weights, ids)[0][5:-1, 1:]
            each = [oracle.softmax(row)[i - 1] for row, i in zip(logits, ids[6:], strict=True)]
            assert p == pytest.approx(np.prod(each), 1e-4)

    @pytest.mark.parametrize("way", [{"top_k": 6}, {"match": "(?s).*"}])
    @pytest.mark.slow
    def test_every_way_of_sampling_tempers_the_votes_alike(self, backend, way, monkeypatch):
        monkeypatch.setattr("charrnn.jobs.write.steering.examples.SEARCH_COST", 0)  # Always search.
        model = as_model(with_lookback(random_model(text=TextOptions("lines"))))
        options = {"length": 3, "temperature": 0.6, "seed": 1, "backend": backend}
        shares = []
        for more in ({}, way):
            drawn = model.samples(20_000, "abca", **options | more)
            ended = [text for text in drawn if text.ending == "stop"]
            shares.append([np.mean([text[-2] == c for text in ended]) for c in " abcd"])
        assert shares[0] == pytest.approx(shares[1], abs=0.04)


def test_validation_in_segments_looks_back_as_one_pass_does(exact):
    parts = with_lookback(random_model(layers=1), 700)
    ids = np.tile(np.random.default_rng(0).integers(1, 7, 500), 4)
    corpus = Corpus(parts.tokenizer, ids, Spans.of([ids, ids[:900]]))
    texts = [parts.vocabulary.decode(piece) for piece in corpus.held_out.pieces()]
    loss = Scorer(predictor_for(parts, exact)).held_out(corpus).loss
    assert loss == pytest.approx(as_model(parts).score(texts).loss, abs=1e-5)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=6), st.integers(1, 5), st.integers(1, 9))
def test_a_training_row_reads_on_within_one_file_or_restarts(sizes, rows, seq_len):
    starts = np.cumsum([0, 2, *sizes])
    ids = np.arange(starts[-1])
    batches, files = FileBatches(ids, starts[:-1], rows, seq_len, 0, 50), starts.searchsorted
    learnt, last = set(), None
    for step in range(batches.steps_per_epoch + 1):
        batch = batches.at(step)
        assert (files(batch.inputs[0], "right") == files(batch.targets[-1], "right")).all()
        assert (batch.restart | (batch.inputs[0] == last)).all()
        learnt, last = learnt | set(batch.targets[batch.real]), batch.targets[-1]
    assert learnt == set(ids) - set(starts)
