"""The bag of n-grams, against naive versions of its parts."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.jobs.classify import fitting
from charrnn.jobs.classify import importance as choosing
from charrnn.jobs.classify.fitting import Examples, fit_bag
from charrnn.jobs.classify.learners import linear_svm, naive_bayes
from charrnn.predict.bag_features import Features
from charrnn.predict.bag_logits import bag_output
from tests.support import town_rows

texts = st.lists(st.text("aAbß 😀", min_size=1, max_size=9), min_size=1, max_size=6)


def ngrams_of(text):
    spelled = f"\r {text} ".upper()
    return [spelled[i : i + n] for n in range(1, 6) for i in range(len(spelled) - n + 1)]


def names_of(features):
    names = [""]
    for key in features.ngrams.keys[1:].tolist():
        names.append(names[key >> 16] + features.alphabet.characters[(key & 0xFFFF) - 1])
    return names


def dense(features, some):
    return bag_output(features, np.eye(len(features.importance), dtype=np.float32), some)


def features_of(train, labels, most):
    features = choosing.commonest_ngrams(train, most)
    found = choosing.importance_of(features.ngrams, features.counts(train), labels)
    return features._replace(importance=found)


def importance_of(names, train, labels):
    idf, divergence = [], []
    for name in names:
        having = [y for x, y in zip(train, labels, strict=True) if not name or name in ngrams_of(x)]
        usual = {y: labels.count(y) / len(labels) for y in labels}
        shares = {y: (having.count(y) + 3 * usual[y]) / (len(having) + 3) for y in usual}
        idf.append(1 + math.log((1 + len(train)) / (1 + len(having))))
        divergence.append(sum(p * math.log(p / usual[y]) for y, p in shares.items()))
    telling = (0.1 + np.array(divergence) / max(1e-3, np.mean(divergence))) ** 0.25
    return {name: idf[n] * telling[n] / len(name) for n, name in enumerate(names) if name}


@given(texts, texts)
def test_a_vector_has_the_importance_of_each_ngram_that_was_seen_twice(train, others):
    times = Counter(ngram for text in train for ngram in ngrams_of(text))
    labels = [2 * (len(text) % 2) for text in train]
    features = features_of(train, np.array(labels), 1000)
    names = names_of(features)
    assert set(names[1:]) == {ngram for ngram in times if times[ngram] > 1}
    importance, output = importance_of(names, train, labels), dense(features, others)
    for text, found, known in zip(others, output.logits, output.known, strict=True):
        own = Counter(ngrams_of(text))
        values = [own[n] and (1 + math.log(own[n])) * importance[n] for n in names[1:]]
        np.testing.assert_allclose(found, [1, *np.divide(values, math.hypot(*values))], atol=1e-3)
        assert known == pytest.approx(sum(own[name] for name in names) / own.total())


@pytest.fixture(scope="module")
def towns():
    names, countries = town_rows()
    labels = np.unique(countries, return_inverse=True)[1]
    features = features_of(names[::4], labels[::4], 2000)
    vectors = features.counts(names[::4]).weighted(features.importance)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(vectors.sizes)).astype(np.float32)
    return (vectors, labels[::4], weights), dense(features, names[::4]).logits


def test_the_svm_ends_where_the_gradient_of_its_loss_is_zero(towns):
    (vectors, labels, weights), X = towns
    W = linear_svm(vectors, labels, weights, (X.shape[1], 6), 60)
    targets = 2 * np.eye(6)[labels] - 1
    shortfalls = weights[:, None] * np.maximum(0, 1 - targets * (X @ W))
    expected = 2 * 0.7 * X.T @ (targets * shortfalls)
    expected[0] *= 0.25**2  # The biases cost more than the other weights.
    assert np.abs(W).max() > 0.5
    np.testing.assert_allclose(W, expected, atol=1e-3)


@pytest.mark.slow
def test_the_svm_is_that_of_scikit_learn(towns):
    svm = pytest.importorskip("sklearn.svm")
    examples, X = towns
    peer = svm.LinearSVC(C=0.7, tol=1e-6, intercept_scaling=0.25).fit(X[:, 1:], *examples[1:])
    found = X @ linear_svm(*examples, (X.shape[1], 6), 60)
    np.testing.assert_allclose(found, peer.decision_function(X[:, 1:]), atol=2e-3)


def test_naive_bayes_gives_the_log_ratio_of_the_smoothed_shares(towns):
    (vectors, labels, weights), X = towns
    W = naive_bayes(vectors, labels, weights, (X.shape[1], 6))
    first, second = ((weights * (labels == label)) @ X[:, 1:] + 0.003 for label in (0, 1))
    expected = np.log(first / first.sum() / (second / second.sum()))
    np.testing.assert_allclose(W[1:, 0] - W[1:, 1], expected, atol=1e-3)
    assert not W[0].any()


def labelled(names, labels, held_out=0, learns=True):
    """The first `held_out` of them are held out."""
    is_held_out, weights = np.arange(len(names)) < held_out, np.ones(len(names), np.float32)
    texts, labels = np.array(names, object), np.array(labels, np.intp)
    return Examples(texts, labels, weights, is_held_out, ~is_held_out | learns)


def test_labels_that_are_noise_get_no_confidence_or_accuracy_even_with_copies_in_capitals():
    names, random = town_rows()[0], np.random.default_rng(0)
    copies = [case(name) for case in (str, str, str.upper) for name in names[:200]]
    bag = fit_bag(labelled(copies, [*random.integers(2, size=200)] * 3), np.ones(2), 4)
    assert len(bag.familiarity) == bag.accuracy.examples == 200  # Each was left out in turn.
    assert 0.35 < bag.accuracy.right < 0.65
    logits = bag_output(Features.in_bag(bag), bag.W, names[200:]).logits
    assert np.median(np.ptp(logits, axis=1)) < 0.5


@pytest.mark.parametrize("learns", [False, True])
def test_held_out_examples_are_learned_in_the_end_unless_they_are_a_file_of_their_own(learns):
    examples = labelled(["qq", "qqq", "aa", "aaa", "bb", "bbb"], [1, 1, 0, 0, 1, 1], 2, learns)
    bag = fit_bag(examples, np.ones(2), 10)
    assert ("QQ" in names_of(bag)) == learns
    assert bag.familiarity[:2].max() < 0.2  # They were scored as strangers, either way.
    assert bag.accuracy.examples == (6 if learns else 2)


def test_more_labels_leave_fewer_ngrams(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_WEIGHTS", 5000)
    names = town_rows()[0][:100]
    for count in (10, 50):
        W = fit_bag(labelled(names, np.arange(100) % count), np.ones(count), 1).W
        assert 2000 < W.size <= 5000


def test_fitting_again_gives_the_same_bag():
    examples = labelled(town_rows()[0][::20], np.arange(36) % 3, held_out=1)
    first, again = (fit_bag(examples, np.ones(3), 2) for _ in "12")
    assert np.array_equal(first.W, again.W) and np.array_equal(first.familiarity, again.familiarity)
