"""N-gram tables in the engine: which n-grams get rows, what they add, and how the rows learn."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.engine.backends.backend import NUMPY, Backend, Scratch
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.ngrams.adagrad import FIRST_SUM
from charrnn.engine.ngrams.counting import count_ngrams
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.files.text_options import TextOptions
from tests import oracle
from tests.support import as_model, random_batch, random_model, stepped, trainer_for, with_tables

EXACT = Backend("f8")
TEXT = "abc dab\ncab bad dcba abcd aa\n"


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=200),
    st.integers(1, 60), st.integers(1, 5), st.integers(1, 3), st.sampled_from([None, 1]),
)  # fmt: skip
def test_the_commonest_ngrams_get_rows_and_none_holds_a_boundary_inside(
    ids, most, order, least, boundary
):
    every = Counter(
        tuple(ids[start : start + n])
        for n in range(1, order + 1)
        for start in range(len(ids) - n + 1)
        if boundary not in ids[start + 1 : start + n]
    )
    ngrams = count_ngrams(np.array(ids, np.uint8), most, order, least, boundary)
    found = dict(zip(oracle.spelled(ngrams)[1:], ngrams.counts[1:], strict=True))
    threshold = max(least, [*sorted(every.values(), reverse=True), *[0] * 61][most] + 1)
    assert found == {gram: count for gram, count in every.items() if count >= threshold}
    again = Ngrams.from_tensor(ngrams.to_tensor(), 5)
    assert all(np.array_equal(a, b) for a, b in zip(ngrams, again, strict=True))


@pytest.mark.parametrize("cell", BUILT_IN)
def test_logits_match_the_oracle_also_when_the_state_is_carried(cell):
    weights, ids = with_tables(random_model(cell=cell)).weights, random_batch(12, 3, 7).inputs
    network, scratch = Network(weights, EXACT), Scratch(EXACT)
    state = network.forward(ids[:5], network.zero_state(3), scratch).state
    logits = network.forward(ids[5:], state, scratch).logits.reshape(7, 3, -1)
    for row in range(3):
        np.testing.assert_allclose(logits[:, row], oracle.run(weights, ids[:, row])[0][5:])


@pytest.mark.parametrize("cell", ["gru", "lstm", "rnn", "lstm-layer-norm"])
def test_the_rows_gradient_matches_finite_differences(cell):
    weights, batch = with_tables(random_model(cell=cell)).weights, random_batch(10, 2, 7)
    network, scratch, (ngrams, rows) = Network(weights, EXACT), Scratch(EXACT), weights.ngram_tables

    def run():
        forward = network.forward(batch.inputs, network.zero_state(2), scratch)
        return forward, *cross_entropy(EXACT, forward.logits, batch)

    forward, nats, d_logits = run()
    network.backward(forward, d_logits, gradients := Parameters(weights.config, EXACT), scratch)
    contexts, values = gradients.used_rows.contexts, gradients.used_rows.values * batch.divisor
    gradient = np.zeros_like(rows)
    np.add.at(gradient, ngrams.suffixes[contexts], values[:, None])
    used = np.flatnonzero(gradient[1:, 0]) + 1
    assert len(used) > 12
    for place in np.ndindex(len(used), rows.shape[1]):
        rows[used[place[0]], place[1]] += 1e-7
        slope = (run()[1] - nats) / 1e-7
        rows[used[place[0]], place[1]] -= 1e-7
        assert slope == pytest.approx(gradient[used[place[0]], place[1]], abs=1e-5)


def after_a_step(backend, threads):
    weights = with_tables(random_model(hidden=20), width=19).weights.copy(backend)
    batch = random_batch(9, 4, 7)
    batch.real[5:, 0] = False
    with Workers(backend, threads) as workers:
        trainer = trainer_for(weights, workers, ngram_rate=50, ngram_decay=100)
        stepped(trainer, batch, rate=0.01)
    return weights.ngram_tables, trainer.adagrad.sums, batch


def test_a_step_touches_only_the_rows_that_it_used():
    before = with_tables(random_model(hidden=20), width=19).weights.copy().ngram_tables
    after, sums, batch = after_a_step(NUMPY, 1)
    texts = [bytes(batch.inputs[batch.real[:, row], row].tolist()) for row in range(4)]
    used = [any(bytes(gram) in text for text in texts) for gram in oracle.spelled(after.ngrams)]
    changed = (after.rows != before.rows).any(axis=1)
    assert changed.tolist() == (sums > FIRST_SUM).tolist() == [False, *used[1:]]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_backends_and_threads_make_the_same_update(compiled, threads):
    expected, expected_sums, _ = after_a_step(EXACT, 1)
    for backend in (NUMPY, compiled):
        ngram_tables, sums, _ = after_a_step(backend, threads)
        np.testing.assert_allclose(ngram_tables.rows, expected.rows, atol=2e-5)
        np.testing.assert_allclose(sums, expected_sums, rtol=1e-4)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
class TestScoringAndSampling:
    def test_no_score_sees_its_own_target(self, backend):
        """If one did, the probabilities of all possible last characters would not add up to 1."""
        parts = with_tables(random_model())
        parts.weights["output.b"][0] = -50
        model = as_model(parts)
        before = model.score("cab ab", backend=backend).nats
        nats = [model.score("cab ab" + c, backend=backend).nats for c in "\n abcd"]
        assert np.exp(before - np.array(nats)).sum() == pytest.approx(1, abs=1e-4)

    def test_no_ngram_reaches_back_before_its_file_or_window(self, backend):
        parts = with_tables(random_model())
        model, ids = as_model(parts), parts.vocabulary.encode(TEXT).tolist()
        twice = model.score([TEXT, TEXT], backend=backend).nats
        assert twice == pytest.approx(2 * oracle.nats(parts.weights, [], ids), 1e-5)
        expected = oracle.nats(parts.weights, [], ids[:5]) + sum(
            oracle.nats(parts.weights, ids[start - 1 : start], ids[start : start + 5])
            for start in range(5, len(ids), 5)
        )
        assert model.score(TEXT, window=5, backend=backend).nats == pytest.approx(expected, 1e-5)

    def test_no_ngram_reaches_back_before_its_example(self, backend):
        parts = with_tables(random_model(text=TextOptions("lines")))
        lines = map(parts.vocabulary.encode, TEXT.splitlines(keepends=True))
        expected = sum(oracle.nats(parts.weights, [1], list(ids)) for ids in lines)
        assert as_model(parts).score(TEXT, backend=backend).nats == pytest.approx(expected, 1e-5)

    def test_sampling_and_searching_use_the_tables(self, backend):
        parts = with_tables(random_model(text=TextOptions("lines")))
        parts.weights["output.b"][1] = -3
        model = as_model(parts)
        text = model.sample("ab", temperature=0, length=20, backend=backend)
        ids = parts.vocabulary.encode("\n" + text)
        assert len(text) == 22
        assert (oracle.run(parts.weights, ids)[0][2:-1, 1:].argmax(axis=1) + 1 == ids[3:]).all()
        for text, p in model.complete("ab", top=4, backend=backend).items():
            ids = parts.vocabulary.encode(f"\n{text}\n")
            logits = oracle.run(parts.weights, ids)[0][2:-1, 1:]
            each = [oracle.softmax(row)[i - 1] for row, i in zip(logits, ids[3:], strict=True)]
            assert p == pytest.approx(np.prod(each), 1e-4)
