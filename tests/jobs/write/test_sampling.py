from collections import Counter

import numpy as np
import pytest

from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import STANDARD
from charrnn.files.text_options import TextOptions
from charrnn.jobs.write.drafts import whole_samples
from charrnn.jobs.write.generation import plain_pieces
from charrnn.jobs.write.writer import Writer
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler
from tests import oracle
from tests.support import predictor_for, random_model


def pieces(model, workers, count, seed=0, prefix="", length=200, stops=(), sampler=(1, None, None)):
    prompt = Prompt(predictor_for(model, workers), prefix, length, stops)
    return plain_pieces(Writer(prompt, Sampler(*sampler, seed)), count)


def samples(model, workers, count=1, **options):
    return list(whole_samples(pieces(model, workers, count, **options)))


def expected_probabilities(model, prefix, temperature, top_k, top_p):
    logits = oracle.run(model.weights, model.vocabulary.encode(prefix))[0][-1, 1:]
    probabilities = zip(
        oracle.softmax(logits / temperature), model.vocabulary.characters, strict=True
    )
    ranked, kept = sorted(probabilities, reverse=True)[:top_k], {}
    for chance, character in ranked:
        if top_p is None or sum(kept.values()) < top_p * sum(p for p, _ in ranked):
            kept[character] = chance
    return {character: chance / sum(kept.values()) for character, chance in kept.items()}


@pytest.mark.parametrize(
    "options",
    [
        (1, None, None),
        (0.4, None, None),
        (3, None, None),
        (1, 3, None),
        (1, None, 0.6),
        (0.7, 4, 0.8),
    ],
)
@pytest.mark.slow
def test_samples_follow_the_models_probabilities(exact, options):
    model, draws = random_model(), 20_000
    drawn = samples(model, exact, draws, prefix="ab", length=1, sampler=options)
    counts, probabilities = (
        Counter(s[2:] for s in drawn),
        expected_probabilities(model, "ab", *options),
    )
    assert counts.keys() == probabilities.keys()
    chi_square = sum((counts[c] - draws * p) ** 2 / (draws * p) for c, p in probabilities.items())
    assert chi_square < 25  # With five degrees of freedom, chance passes this once in 7,000.


def test_each_row_of_a_batch_goes_on_from_its_own_text(exact):
    model = random_model("\nab", text=TextOptions("lines"))
    counts = Counter(s for s in samples(model, exact, 20_000, length=50))

    def chance(text):
        ids = model.vocabulary.encode(f"\n{text}\n")
        rows = oracle.run(model.weights, ids[:-1])[0]
        return np.prod([oracle.softmax(x[1:])[i - 1] for x, i in zip(rows, ids[1:], strict=True)])

    assert counts[""] == 0
    for text in ("a", "b", "ab", "ba", "abb", "bab"):
        p = chance(text) / (1 - chance(""))
        assert abs(counts[text] - 20_000 * p) < 4.5 * (20_000 * p) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("cell", STANDARD)
@pytest.mark.parametrize("embed", [0, 3])
def test_greedy_sampling_equals_the_oracles_on_both_backends(exact, compiled, cell, embed):
    model = random_model(cell=cell, hidden=24, embed=embed, dtype="f4")
    model.weights.flat[:] *= 2
    text = "ab"
    for _ in range(12):
        logits = oracle.run(model.weights, model.vocabulary.encode(text))[0][-1]
        text += model.vocabulary.characters[logits[1:].argmax()]
    with Workers(compiled, 2) as fast:
        for workers, count in ((exact, 1), (fast, 1), (fast, 40)):
            drawn = samples(model, workers, count, prefix="ab", length=12, sampler=(0, None, None))
            assert drawn == [text] * count


@pytest.mark.parametrize("temperature", [0, 1e-300, 1, 1e300])
def test_the_unknown_symbol_is_never_sampled(exact, temperature):
    model = random_model()
    model.weights["output.b"][0] = 50
    [sample] = samples(model, exact, length=200, sampler=(temperature, None, None))
    assert len(sample) == 200
    assert set(sample) <= set(model.vocabulary.characters)


@pytest.mark.slow
@pytest.mark.parametrize("stops", [("ab",), ("dcb", "a a"), ("cccc", "dddd")])
def test_a_stop_ends_new_text_only_and_is_left_out(exact, stops):
    model, prefix = random_model(), stops[0] + stops[0][:-1]
    for seed in range(10):
        free = samples(model, exact, seed=seed, prefix=prefix, length=400)[0][len(prefix) :]
        ends = [(free.find(s) + len(s), free.find(s)) for s in stops if s in free]
        expected = (prefix + free[: min(ends)[1]], "stop") if ends else (prefix + free, "length")
        [stopped] = samples(model, exact, seed=seed, prefix=prefix, length=400, stops=stops)
        assert (stopped, stopped.ending) == expected


@pytest.mark.parametrize("length", [0, 1, 2, 5])
def test_an_example_as_long_as_the_limit_is_whole_and_a_longer_one_is_cut(exact, length):
    drawn = samples(random_model("\nab", text=TextOptions("lines")), exact, 2000, length=length)
    assert {len(s) for s in drawn if s.ending == "stop"} == set(range(1, length + 1))
    assert {len(s) for s in drawn if s.ending == "length"} == {length}
    assert not any("\n" in s for s in drawn)


def test_text_streams_before_the_sample_is_finished(exact):
    first = next(filter(None, pieces(random_model(), exact, 1, length=10**12)))
    assert first.ending is None
