"""The mathematics of labels, against the oracle."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import charrnn
from charrnn.corpus.negatives import DISCRIMINATIVE, SOFTENING, Negatives
from charrnn.corpus.spans import Spans
from charrnn.engine.backends.backend import NUMPY, Backend
from charrnn.engine.backends.workers import Workers
from charrnn.files.text_options import TextOptions
from tests import oracle
from tests.support import as_model, random_batch, random_model, stepped, trainer_for

LABELS = {"x": 6, "y": 3, "z": 1}
PRIOR = np.array([0.6, 0.3, 0.1])
both_inputs = pytest.mark.parametrize("embed", [0, 3], ids=["one-hot", "embedding"])


def labelled(**shape):
    parts = random_model("\nab", TextOptions("lines"), LABELS, **shape)
    parts.weights["label_embedding"][...] *= 4
    return parts


def nats(parts, text):
    """−ln P(text | label) for each label."""
    ids = parts.vocabulary.encode(f"\n{text}")
    return np.array([oracle.nats(parts.weights, ids[:1], ids[1:], label) for label in range(3)])


def batch_against_all(parts, texts, true):
    spans = Spans.of([parts.vocabulary.encode(f"\n{text}\n") for text in texts], np.array(true))
    batch = spans.batch(0, spans.lengths.max())
    return Negatives(PRIOR, 2, seed=0).added_to(batch._replace(restart=np.ones(len(true), bool)))


@both_inputs
@pytest.mark.parametrize("cell", ["lstm", "gru-reset-after"])
@pytest.mark.slow
def test_the_gradient_with_the_discriminative_term_matches_finite_differences(exact, cell, embed):
    parts, texts, true = labelled(cell=cell, hidden=2, embed=embed), ["ab", "b", "aab"], [2, 0, 2]
    flat, trainer = parts.weights.flat, trainer_for(parts.weights, exact, "sgd")

    def loss():
        total = 0
        for text, label in zip(texts, true, strict=True):
            own = nats(parts, text + "\n")
            weight = 1.5 / np.cbrt(PRIOR[label]) / (PRIOR / np.cbrt(PRIOR)).sum()
            total += weight * own[label] - DISCRIMINATIVE * np.log(
                oracle.softmax(np.log(PRIOR) - own / SOFTENING)[label]
            )
        return total

    result = stepped(trainer, batch_against_all(parts, texts, true))
    assert result.nats == pytest.approx(
        sum(nats(parts, t + "\n")[y] for t, y in zip(texts, true, strict=True))
    )
    for index, value in enumerate(flat.copy()):
        flat[index] = value + 1e-5
        up = loss()
        flat[index] = value - 1e-5
        assert result.flat[index] == pytest.approx((up - loss()) / 2e-5, abs=1e-6)
        flat[index] = value


@pytest.mark.slow
@both_inputs
def test_backends_and_threads_agree_on_a_labelled_step(compiled, embed):
    parts, results = labelled(hidden=19, embed=embed), []
    batch = batch_against_all(parts, ["ab", "b", "aab", "a", "bb"], [2, 0, 2, 1, 0])
    for backend, threads in ((Backend("f8"), 1), (NUMPY, 2), (compiled, 1), (compiled, 3)):
        with Workers(backend, threads) as workers:
            trainer = trainer_for(parts.weights.copy(backend), workers, dropout=(0.3, 0.3))
            results.append(stepped(trainer, batch).flat)
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=1e-4)


def test_drawn_wrong_labels_stand_for_all_of_them_on_average():
    prior = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
    negatives, batch = Negatives(prior, 2, seed=0), random_batch(1, 50_000, 3)
    batch = batch._replace(labels=np.ones(50_000, int), restart=np.ones(50_000, bool))
    labels = negatives.added_to(batch).labels.reshape(-1, 3)
    log_priors = negatives.log_priors(labels)
    means = np.bincount(labels.ravel(), np.exp(log_priors).ravel()) / len(labels)
    np.testing.assert_allclose(means, prior, rtol=0.03)


def test_scores_next_and_classify_follow_from_the_probabilities_under_each_label():
    parts = labelled()
    parts.weights["output.b"][0] = -100
    model, whole = as_model(parts), nats(parts, "aba\n")
    assert model.score("aba", label="y").nats == pytest.approx(whole[1], abs=1e-4)
    assert model.gates("aba", label="z").surprise.sum() == pytest.approx(
        nats(parts, "aba")[2], abs=1e-4
    )
    for score in (model.score("aba"), *model.score_lines(["aba"])):
        assert score.nats == pytest.approx(-np.log(PRIOR @ np.exp(-whole)), abs=1e-4)
    before, after = (np.exp(-nats(parts, text)) for text in ("ab", "aba"))
    assert model.next("ab")["a"] == pytest.approx(PRIOR @ after / (PRIOR @ before), abs=1e-5)
    assert model.next("ab", label="y")["a"] == pytest.approx(after[1] / before[1], abs=1e-5)
    for prior, weights in (("counts", PRIOR), ("uniform", 1)):
        [found] = model.classify("aba", prior=prior)
        expected = dict(zip("xyz", oracle.softmax(np.log(weights) - whole), strict=True))
        assert found["probabilities"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
def test_samples_draw_labels_by_their_probability_after_the_prefix(backend):
    parts, draws = labelled(), 20_000
    parts.weights["output.b"][0] = -100
    samples = as_model(parts).samples(draws, "b", length=2, temperature=1, seed=0, backend=backend)
    counts = Counter((sample.label, str(sample)) for sample in samples if sample.ending == "stop")
    for text in ("b", "ba", "bab"):
        p = PRIOR * np.exp(-nats(parts, text + "\n")) / (PRIOR @ np.exp(-nats(parts, "b")))
        for label, expected in zip("xyz", draws * p, strict=True):
            assert abs(counts[label, text] - expected) < 4.5 * expected**0.5


@pytest.mark.slow
@both_inputs
def test_the_exports_take_a_label_and_import_gives_it_back(embed):
    onnxruntime = pytest.importorskip("onnxruntime")
    parts, ids, labels = labelled(cell="rnn", embed=embed), random_batch(6, 2, 4).inputs, [2, 0]
    model = as_model(parts)
    model.export("m.onnx", "onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    feed = {"ids": ids, "h0": np.zeros((2, 2, 5), "f4"), "label": np.array(labels)}
    [logits] = session.run(["logits"], feed)
    for row, label in enumerate(labels):
        expected = oracle.run(parts.weights, ids[:, row], None, label)[0]
        np.testing.assert_allclose(logits[:, row], expected, atol=1e-5)
    assert session.get_modelmeta().custom_metadata_map["labels"] == '{"x": 6, "y": 3, "z": 1}'
    model.export(Path("state"), "torch")
    assert load_file("state")["label_embedding.weight"].shape == (3, embed or 4)
    assert charrnn.from_torch("state").classify("ab") == model.classify("ab")
