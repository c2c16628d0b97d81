import itertools
import json
from collections import Counter

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import charrnn
from charrnn.files.text_options import TextOptions
from charrnn.jobs.write.steering import examples
from tests.support import CORPORA, SMALL, as_model, random_model, town_rows

LINES = TextOptions("lines")


@pytest.fixture(scope="module")
def towns():
    names, countries = town_rows()
    return charrnn.train(text=names, labels=countries, steps=150, **SMALL | {"batch": 32})


def true_share(model, samples):
    answers = model.classify(samples, prior="uniform")
    return np.mean([one["label"] == text.label for one, text in zip(answers, samples, strict=True)])


@pytest.mark.parametrize("way", [{}, {"unique": True}, {"match": ".{4,9}"}])
def test_guidance_makes_samples_truer_to_their_label(towns, way):
    plain, usual, strong = (
        towns.samples(40, each_label=True, guidance=guidance, seed=1, **way)
        for guidance in (0, None, 4)
    )
    assert true_share(towns, plain) + 0.15 < true_share(towns, usual) <= true_share(towns, strong)
    assert len(set(usual)) > 0.9 * len(usual)


@pytest.mark.slow
def test_a_search_is_guided_too(towns, monkeypatch):
    monkeypatch.setattr(examples, "SEARCH_COST", 0)
    options = {"label": "Japan", "match": ".{5}", "seed": 1}
    shares = [true_share(towns, towns.samples(200, guidance=x, **options)) for x in (0, 1)]
    assert shares[0] + 0.15 < shares[1]


def test_there_is_no_guidance_unasked_at_temperature_1_or_without_a_label(towns):
    for options in {"label": "Japan", "temperature": 1}, {}:
        plain = towns.samples(9, seed=1, guidance=0, **options)
        assert towns.samples(9, seed=1, **options) == plain
        assert towns.samples(9, seed=1, guidance=1, **options) != plain


def test_a_model_with_no_bag_is_guided_by_bayes_rule():
    parts = random_model("\nabcdef", LINES, labels={"x": 99, "y": 1})
    parts.weights["label_embedding"][:] *= 0.3
    model = as_model(parts)
    shares = [
        true_share(model, model.samples(300, label="y", guidance=x, seed=1)) for x in (0, 100)
    ]
    assert shares[0] + 0.05 < shares[1]


def test_a_label_follows_the_prefix_though_the_network_has_not_learned_to():
    names = (CORPORA / "names.txt").read_text().split()
    labels = ["early" if name.lower() < "l" else "late" for name in names]
    model = charrnn.train(text=names, labels=labels, steps=20, **SMALL)
    for name, label in (min(names), "early"), (max(names), "late"):
        for temperature, least, most in (None, 0.9, 1), (1, 0.2, 0.8):
            samples = model.samples(200, name[0], temperature=temperature, seed=1)
            assert least <= np.mean([text.label == label for text in samples]) <= most


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0}, {"temperature": 1}, {"top_k": 1}, {"avoid": "b"}], ids=str
)
@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
def test_no_example_is_empty_even_if_the_model_favours_that(options, backend):
    parts = random_model("\n ab", LINES, dtype="f4")
    parts.weights["output.b"][1:3] = 9, 5
    samples = as_model(parts).samples(30, seed=1, backend=backend, **options)
    assert len(samples) == 30 and all(text[0] in "ab" for text in samples)


def test_a_stop_leaves_no_example_empty():
    assert all(as_model(random_model("\nab", LINES)).samples(50, stop=["ab", "b"], seed=1))


def test_a_label_with_no_sample_does_not_hold_up_the_others(cli):
    parts = random_model("\nabcdef", LINES, labels=dict.fromkeys("uvwxyz", 1))
    parts.weights["label_embedding"][:] *= 9
    as_model(parts).save("m")
    firsts = [text[0] for text in as_model(parts).samples(1, each_label=True, temperature=0)]
    wanted = next(first for first in firsts if first != firsts[0])
    outcome = cli(f"sample -m m --each-label --top-k 1 --length 1 --avoid {firsts[0]}")
    assert outcome.status == 1 and "For the label u" in outcome.err and wanted in outcome.out


def test_a_list_for_a_game(cli, towns):
    towns.save("m")
    command = "sample -m m --each-label --count 6 --unique --min-distance 4 --seed 1"
    rows = [line.split("\t") for line in cli(command).out.splitlines()]
    assert [label for label, _ in rows] == [label for label in towns.labels for _ in range(6)]
    for (label, one), (its, other) in itertools.combinations(rows, 2):
        assert label != its or Levenshtein.distance(one.lower(), other.lower()) >= 4
    document = cli(f"{command} --json").json
    assert rows == [[*pair] for pair in zip(document["labels"], document["samples"], strict=True)]


def test_each_label_has_its_own_unique_samples_and_a_shortfall_is_named(cli):
    as_model(random_model("\nab", LINES, labels={"x": 2, "y": 1})).save("m")
    outcome = cli("sample -m m --each-label --count 3 --unique --match [ab] --json")
    assert outcome.status == 1 and "only 2 for x, 2 for y, of 3 new samples each" in outcome.err
    assert Counter(json.loads(outcome.out)["samples"]) == {"a": 2, "b": 2}
    # Seeded: no other of these is three edits from "aba" or "bab", should one come first.
    outcome = cli("sample -m m --count 3 --unique --min-distance 3 --match [ab]{3} --seed 1")
    assert (outcome.status, len(outcome.out.split())) == (1, 2)


def test_options_that_cannot_work_are_refused(cli, towns):
    towns.save("m")
    as_model(random_model("\nab", LINES)).save("plain")
    assert cli("sample -m m --each-label --label Japan").refused(2, "cannot go together")
    assert cli("sample -m m --guidance 1 --temperature 0").refused(2, "--guidance", "the same")
    assert cli("sample -m m --min-distance 2").refused(2, "--novel-against or --unique")
    for option in "--each-label", "--guidance 1":
        assert cli(f"sample -m plain {option}").refused(2, "no labels", option.split()[0])
