"""`train --classify-only`, the accuracy of a labelled run, and `--unsure` for rare labels."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import charrnn
from tests.support import CORPORA, ROOT, TINY, town_rows

DATA = ROOT / "tests" / "data"
COLUMNS = "--column town --label-column country"
NAMES, COUNTRIES = town_rows()


@pytest.fixture
def classifier(cli):
    Path("t.csv").write_bytes((DATA / "towns.csv").read_bytes())
    return cli(f"train t.csv {COLUMNS} --classify-only --json").json


def test_it_gives_the_answers_and_the_accuracy_of_a_run_with_a_network(cli, classifier):
    assert classifier["checkpoint"] == str(Path("checkpoints/t-classifier.safetensors"))
    alone = cli("classify --json", DATA / "list.txt").json_lines
    whole = cli(f"train t.csv {COLUMNS} {TINY} --steps 1 --json --out whole").json
    assert cli("classify --json -m whole", DATA / "list.txt").json_lines == alone
    assert whole["accuracy"] == classifier["accuracy"] > 0.7
    assert whole["commonest_label_accuracy"] == pytest.approx(38 / 90)
    words = f"Accuracy    {whole['accuracy']:.1%} on 90 unseen examples"
    assert words in cli("train --resume whole --steps 2").out


def test_the_accuracy_is_that_of_classify_on_a_validation_file(cli):
    header, *rows = (CORPORA / "towns.csv").read_bytes().splitlines(keepends=True)
    Path("train.csv").write_bytes(b"".join([header, *rows[::3]]))
    Path("val.csv").write_bytes(b"".join([header, *rows[1::3]]))
    run = cli(f"train train.csv --val-file val.csv {COLUMNS} --classify-only --json").json
    assert run["accuracy"] == pytest.approx(
        cli(f"classify val.csv {COLUMNS} --json").json["accuracy"]
    )


def test_info_describes_it_and_its_config_repeats_it(cli, classifier):
    assert all(words in cli("info").out for words in ("no network", "3 labels", "unseen examples"))
    assert cli("info --json").json["training"]["accuracy"] == classifier["accuracy"]
    Path("c.yaml").write_text(cli("info --show-config").out)
    again = cli("train t.csv --config c.yaml --json")
    assert again.json["accuracy"] == classifier["accuracy"] and "no effect" not in again.err
    assert "was trained on" in cli(f"classify t.csv {COLUMNS}").err


@pytest.mark.parametrize(
    "command",
    [
        "sample -m M",
        "sample --each-label -m M",
        "next -m M",
        "complete -m M",
        "score t.csv --column town -m M",
        "score t.csv --column town --above 99 -m M",
        "score t.csv --column town --adapt --label Italy -m M",
        "restore t.csv --case -m M",
        "inspect gates --text a -m M",
        "inspect memory -m M",
        "inspect training -m M",
        "export --format onnx --out x -m M",
        "export --format torch --out x -m M",
        "train --resume M",
        f"train t.csv {COLUMNS} --init-from M",
        f"compare t.csv {COLUMNS} --init-from M",
    ],
)
def test_every_job_that_needs_a_network_refuses_it_by_name(cli, classifier, command):
    words = command.replace(" M", f" {classifier['checkpoint']}")
    assert cli(words).refused(2, "--classify-only")


@pytest.mark.parametrize(
    "option",
    [
        "--hidden 8",
        "--steps 1",
        "--preset best",
        "--preset d2l",
        "--init-from x",
        "--resume x",
        "--keep-every 2",
    ],
)
def test_it_refuses_a_setting_of_the_network(cli, option):
    outcome = cli(f"train {COLUMNS} --classify-only {option}", DATA / "towns.csv")
    assert outcome.refused(2, option.split()[0], "--classify-only")


def test_it_needs_labels_and_is_not_for_compare(cli):
    assert cli("train --classify-only", DATA / "list.txt").refused(2, "--label-column")
    with pytest.raises(charrnn.UsageError, match="--classify-only"):
        charrnn.compare(text=["a", "b"], labels=[1, 2], classify_only=True)


def test_in_python_it_saves_and_pickles_and_has_no_network():
    model = charrnn.train(text=NAMES[::8], labels=COUNTRIES[::8], classify_only=True)
    model.save("saved")
    model.export("weights", "weights")
    for copy in (charrnn.load("saved"), charrnn.load("weights"), pickle.loads(pickle.dumps(model))):
        assert copy.classify(NAMES[1:9]) == model.classify(NAMES[1:9])
    assert "a bag of" in repr(model) and model._repr_html_() is None
    for job in (model.sample, lambda: model.states("a"), lambda: model.score_lines(["a"])):
        with pytest.raises(charrnn.UsageError, match="--classify-only"):
            job()


def test_a_stored_one_gives_the_answers_that_it_gave():
    path = DATA / "format-6-classifier.safetensors"
    for text, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert charrnn.load(path).classify(text)[0]["probabilities"] == pytest.approx(
            expected, 1e-4
        )


def made_up_names(random, label, count):
    """Each label has its own likely letters, and shares some with the next."""
    shares = np.roll([3] * 6 + [1] * 10, 3 * label) / 28
    return ["".join(random.choice([*"abcdefghijklmnop"], 9, p=shares)) for _ in range(count)]


def test_unsure_does_not_fall_on_the_rare_labels():
    random, counts = np.random.default_rng(0), [3000, 100, 100, 100]
    texts = [name for label, n in enumerate(counts) for name in made_up_names(random, label, n)]
    model = charrnn.train(text=texts, labels=np.repeat(range(4), counts), classify_only=True)
    for label in range(4):
        found = model.classify(made_up_names(random, label, 600), unsure=10)
        assert 0.04 < np.mean([one["label"] is None for one in found]) < 0.2


def test_an_unsure_row_gets_no_label_of_any_rank(cli, classifier):
    Path("rows.txt").write_text("4471 0092\nKemijoki\n")
    unsure, sure = cli("classify rows.txt --unsure 5 --top 3").out.splitlines()
    assert unsure.split("\t")[:6:2] == ["", "", ""] and all(sure.split("\t"))


def test_a_row_that_is_often_repeated_counts_once_in_the_accuracy():
    texts, labels = NAMES[::2] + ["unknown"] * 300, COUNTRIES[::2] + ["Missing"] * 300
    with_copies = charrnn.train(text=texts, labels=labels, classify_only=True)
    without = charrnn.train(text=texts[:-299], labels=labels[:-299], classify_only=True)
    assert with_copies.training["accuracy"] == pytest.approx(without.training["accuracy"], abs=0.06)
