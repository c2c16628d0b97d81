"""Classifying, on rows as people really have them."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.checkpoint.saving import serialize
from charrnn.jobs.classify import classify
from charrnn.predict.bag_features import Features
from charrnn.predict.bag_logits import bag_output
from tests import oracle
from tests.support import CORPORA, ROOT, SMALL, town_rows

NAMES, COUNTRIES = town_rows()
TRAIN = {"text": NAMES[::4] + NAMES[1::4] + NAMES[2::4]}
TRAIN["labels"] = COUNTRIES[::4] + COUNTRIES[1::4] + COUNTRIES[2::4]
UNSEEN, TRUE = NAMES[3::4], COUNTRIES[3::4]
DATA = ROOT / "tests" / "data"


@pytest.fixture(scope="module")
def model():
    return charrnn.train(steps=100, **TRAIN, **SMALL)


def labels_of(model, texts, **options):
    return np.array([found["label"] for found in model.classify(texts, **options)], object)


def bag_logits(model, texts):
    bag = checkpoint_of(model).bag
    return bag_output(Features(bag.alphabet, bag.ngrams, bag.importance), bag.W, texts).logits


def test_the_probabilities_are_the_softmax_of_the_bags_logits_in_any_letter_case(model):
    expected = [oracle.softmax(logits) for logits in bag_logits(model, UNSEEN)]
    for case in str, str.upper, str.lower:
        found = [one["probabilities"] for one in model.classify(map(case, UNSEEN))]
        np.testing.assert_allclose(
            [[p[name] for name in model.labels] for p in found], expected, atol=1e-5
        )
    assert np.mean(labels_of(model, UNSEEN) == TRUE) > 0.6


def test_a_group_computes_each_text_once_and_groups_keep_their_order(model, monkeypatch):
    expected, computed = [one["probability"] for one in model.classify(UNSEEN)], []

    def counting(features, W, texts):
        computed.extend(texts)
        return bag_output(features, W, texts)

    monkeypatch.setattr(classify, "bag_output", counting)
    model.classify(UNSEEN[:10] * 30)
    assert computed == UNSEEN[:10]
    monkeypatch.setattr(classify, "MOST_TEXTS", 7)
    Path("in.txt").write_text("\n".join([*UNSEEN, "", *UNSEEN]), "utf-8")
    found = [one["probability"] for one in model.classify(files="in.txt")]
    assert found == pytest.approx([*expected, None, *expected], abs=1e-4)


def test_unsure_drops_about_that_share_of_ordinary_rows_and_most_strangers(model):
    for percent in (15, 50):
        share = np.mean(np.equal(labels_of(model, UNSEEN, unsure=percent), None))
        assert percent / 2 < 100 * share < 1.3 * percent
    sentences = (CORPORA / "skazki.txt").read_text("utf-8").split(".")[:20]
    strangers = model.classify([*sentences, "4471 0092 3318", "zzkq xvvp", "面包师"], unsure=5)
    assert {found["label"] for found in strangers} == {None}
    assert strangers[-1]["probability"] == model.classify("面包师")[0]["probability"]


def test_chosen_labels_share_all_the_probability(model):
    chosen, text = ["Japan", "Finland"], "KAMINO"
    whole, part = (model.classify(text, **one)[0] for one in ({}, {"label": chosen}))
    total = sum(whole["probabilities"][name] for name in chosen)
    expected = {name: whole["probabilities"][name] / total for name in chosen}
    assert part["probabilities"] == pytest.approx(expected, abs=1e-5)
    assert set(labels_of(model, UNSEEN, label=chosen)) == set(chosen)
    assert {one["probability"] for one in model.classify(UNSEEN, label="Italy")} == {1}
    assert list(model.classify(text, top=2)[0]["probabilities"]) == [*whole["probabilities"]][:2]


def test_a_uniform_prior_divides_by_the_counts():
    words = ["".join(letters) for letters in itertools.product("abc", repeat=3)]
    model = charrnn.train(text=words, labels=["x", "x", "y"] * 9, steps=1, **SMALL)
    usual, uniform = (
        model.classify("AC", prior=p)[0]["probabilities"] for p in ("counts", "uniform")
    )
    assert uniform["y"] / uniform["x"] == pytest.approx(2 * usual["y"] / usual["x"], rel=1e-4)


@pytest.mark.parametrize("labels", [["x"], ["x", "x"], ["x", "y"]])
def test_the_smallest_tables_still_classify(labels):
    model = charrnn.train(text=["ab", "cd"][: len(labels)], labels=labels, steps=2, **SMALL)
    model.save("m")
    assert sum(charrnn.load("m").classify("ab")[0]["probabilities"].values()) == pytest.approx(1)
    with pytest.raises(charrnn.CheckpointError, match=r"--unsure.*more examples"):
        model.classify("ab", unsure=5)


def test_a_run_that_has_not_ended_classifies_already():
    snapshots = []

    def keep(progress):
        snapshots.append(progress.model())
        progress.stop()

    charrnn.train(steps=9, on_progress=keep, **TRAIN, **SMALL)
    assert np.mean(labels_of(snapshots[0], UNSEEN, unsure=1) == TRUE) > 0.6


@pytest.mark.slow
def test_a_new_label_needs_the_old_text_and_then_loses_nothing():
    def part(is_new, texts, labels):
        rows = [row for row in zip(texts, labels, strict=True) if (row[1] == "Japan") == is_new]
        return dict(zip(("text", "labels"), zip(*rows, strict=True), strict=True))

    def accuracy(model, is_new):
        texts, labels = part(is_new, UNSEEN, TRUE).values()
        return np.mean(labels_of(model, texts) == labels)

    base, notes = charrnn.train(seed=1, **part(False, *TRAIN.values())), []
    options = {"init_from": base, "seed": 1, "steps": 100, "on_note": notes.append}
    with pytest.raises(charrnn.UsageError, match=r"(?s)Finland.*old text and the new together"):
        charrnn.train(**part(True, *TRAIN.values()), **options)
    tuned, fresh = charrnn.train(**TRAIN, **options), charrnn.train(**TRAIN, seed=1, steps=1)
    assert accuracy(tuned, False) > accuracy(fresh, False) - 0.03 and accuracy(tuned, True) > 0.5
    assert not any("Warning" in note for note in notes)


def test_only_what_the_bag_learns_decides_whether_a_label_is_scarce():
    Path("old.csv").write_text("w,k\n" + "aa,x\nab,x\n" * 4 + "ba,y\nbb,y\n")
    Path("new.csv").write_text("w,k\ncc,z\nca,z\n")
    options = {"column": "w", "label_column": "k", "steps": 1} | SMALL
    first = model = charrnn.train("old.csv", **options)
    for _ in range(3):  # The network's counts grow each time.
        model = charrnn.train("old.csv", init_from=model, **options)
    assert model.classify("AB", prior="uniform") == first.classify("AB", prior="uniform")
    with pytest.raises(charrnn.UsageError, match="few or no examples of x, y"):
        charrnn.train("new.csv", init_from=model, val_file="old.csv", **options)


@pytest.mark.parametrize("version", [5, 6])
def test_a_stored_bag_still_classifies_and_resumes(version):
    path = DATA / f"format-{version}-labels.safetensors"
    expected, model = json.loads(path.with_suffix(".json").read_text()), charrnn.load(path)
    for found, wanted in zip(
        model.classify(list(expected), unsure=20), expected.values(), strict=True
    ):
        assert found["label"] == wanted["label"]
        assert found["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-4)
    resumed = charrnn.train(DATA / "towns.csv", resume=path, out="m", steps=65)
    assert resumed.classify("KEMIJOKI") == model.classify("KEMIJOKI")


def test_a_model_with_no_bag_chooses_among_labels_and_gets_a_bag_when_it_resumes(cli):
    path = DATA / "format-2-labels.safetensors"
    old = charrnn.load(path)
    every = old.classify("Kemijoki")[0]["probabilities"]
    first, second = list(every)[1:3]
    found = old.classify("Kemijoki", label=[first, second])[0]
    assert found["probability"] == pytest.approx(every[first] / (every[first] + every[second]))
    Path("in.txt").write_text("Kemijoki\n")
    assert cli("classify in.txt --unsure 5 -m", path).refused(1, "--unsure", "--init-from")
    assert "new answers" in cli("train --out m --resume", path, DATA / "towns.csv").err
    assert next(csv.reader([cli("classify in.txt --unsure 5 -m m").out], delimiter="\t"))[1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda bag: bag._replace(W=bag.W * np.nan),
        lambda bag: bag._replace(W=bag.W[1:]),
        lambda bag: bag._replace(W=bag.W[:, 1:]),
        lambda bag: bag._replace(W=bag.W[0]),
        lambda bag: bag._replace(familiarity=bag.familiarity * np.inf),
        lambda bag: bag._replace(familiarity=bag.familiarity[None]),
    ],
)
def test_an_impossible_bag_is_refused(model, damage):
    saved = checkpoint_of(model)
    Path("bad").write_bytes(serialize(saved._replace(bag=damage(saved.bag))))
    with pytest.raises(charrnn.CheckpointError, match="damaged"):
        charrnn.load("bad")


@pytest.mark.parametrize("format", ["onnx", "torch", "weights"])
def test_an_export_says_if_the_bag_stays_behind(format, cli):
    pytest.importorskip("onnx")
    model = charrnn.train(cell="rnn", steps=1, text=UNSEEN, labels=TRUE, **SMALL)
    model.save("m")
    assert ("stays behind" in cli(f"export -m m --format {format} --out x").err) != (
        format == "weights"
    )
    assert format != "weights" or charrnn.load("x").classify(UNSEEN) == model.classify(UNSEEN)


def test_a_new_bag_reads_the_turkish_capital_i_as_any_other_and_a_stored_one_as_it_did():
    model = charrnn.train(text=["İzmir", "Paris"] * 9, labels=["tr", "fr"] * 9, steps=1, **SMALL)
    model.save("m")
    answers = charrnn.load("m").classify(["İzmir", "izmir", "IZMIR", "İzmir".lower()])
    assert len({one["probabilities"]["tr"] for one in answers}) == 1
    stored = charrnn.load(ROOT / "tests" / "data" / "format-5-labels.safetensors")
    first, second = stored.classify(["İki", "Iki"])
    assert first["probabilities"] != second["probabilities"]
