"""--ngrams, with everything else that a user may do."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.engine.cells.equations.equation_cell import equation_cell
from tests import oracle
from tests.support import CORPORA, SMALL, TINY, same_tensors

STORIES = CORPORA / "stories.txt"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("ngrams") / "m"
    text = STORIES.read_text()[:20_000]
    charrnn.train(text=text, ngrams=True, steps=150, out=path, **SMALL | {"batch": 16})
    return path


@pytest.mark.slow
def test_tables_lower_the_loss_and_the_verdict_says_so(cli):
    command = f"train {TINY} --batch 32 --steps 400"
    plain, tables = cli(command, STORIES).out, cli(f"{command} --ngrams", STORIES).out
    losses = [float(re.search(r"Validation +([\d.]+)", out)[1]) for out in (plain, tables)]
    assert losses[1] < losses[0] - 0.2
    assert (
        "--preset best" in plain and "--preset" not in cli(f"{command} --preset best", STORIES).out
    )


def test_info_lists_the_tables_apart_and_every_total_has_them(cli, story, trained):
    model, counts = charrnn.load(trained), cli("info --json -m", trained).json["parameters"]
    assert counts["ngrams"] == model.weights["ngrams.rows"].size > 1000
    total = counts.pop("total")
    assert total == sum(counts.values()) == model.parameters
    assert total == sum(values.size for values in model.weights.values())
    assert re.search(rf"n-gram tables .* {counts['ngrams']:,}\n", cli("info -m", trained).out)
    cli(f"train story.txt {TINY} --steps 1 --out plain")
    assert "ngrams" not in cli("info --json -m plain").json["parameters"]


def test_mistakes(cli, story, trained):
    assert cli("train story.txt --ngram-order 3").refused(2, "--ngram-order", "--ngrams")
    assert cli("train story.txt --ngrams --hidden 8 --ngram-width 9").refused(2, "--hidden")
    assert cli("train story.txt --no-ngrams --init-from", trained).refused(2, "--ngrams")
    for kind in ("onnx", "torch"):
        assert cli(f"export --format {kind} --out x -m", trained).refused(2, "n-gram tables")
    cli(f"train story.txt {TINY} --steps 2 --out plain")
    assert cli("train --resume plain --ngrams").refused(2, "--ngrams")
    assert cli("train --resume plain --no-ngrams --steps 3 --json").json["steps"] == 3


def test_flags_override_a_config_that_has_tables_and_a_precision(cli, story):
    Path("c.yaml").write_text("ngrams: true\nngram-order: 3\nprecision: mixed\nsteps: 1\n")
    figures = cli(f"train story.txt {TINY} --config c.yaml --no-ngrams --backend numpy --json").json
    assert figures["precision"] == "float32" and "ngram_rows" not in cli("info --json").json


def test_the_net_is_as_wide_as_the_rows_asked_for_and_tables_compare_with_none(story):
    model = charrnn.train("story.txt", ngrams=True, ngram_width=150, steps=1)
    assert model.training["settings"]["hidden"] == 150
    plain, tables = charrnn.compare("story.txt", ngrams=[False, True], steps=1, **SMALL)
    assert plain["parameters"] < tables["parameters"]


def test_with_no_candidate_the_tables_feed_no_gate():
    lines = "n = tanh(Wn @ x + U @ h_prev)", "z = sigmoid(Wz @ x)", "h = z * n"
    assert equation_cell("\n".join(lines)).candidate_W == 0


def test_a_text_with_no_frequent_ngram_still_trains(cli):
    Path("tiny.txt").write_text("abc")
    assert "empty" in cli("train tiny.txt --ngrams --steps 3 --val-fraction 0 --out m").err
    assert len(cli("sample -m m --length 5 --json").json["samples"][0]) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("cuentos.txt", {"backend": "compiled", "cell": "lstm", "layers": 2}),
        ("cuentos.txt", {"imitation": 0.5}),
        ("names.txt", {"lines": True, "seq_len": 3}),
        ("towns.csv", {"column": "town", "label_column": "country"}),
    ],
)
def test_a_run_resumes_bit_for_bit(file, options):
    options = SMALL | {"ngrams": True, "dropout": 0.2, "steps": 40, "threads": 2} | options
    whole = charrnn.train(CORPORA / file, out="whole", **options)
    charrnn.train(
        CORPORA / file, out="m", on_progress=lambda p: p.step == 7 and p.stop(), **options
    )
    charrnn.train(resume="m")
    assert same_tensors("whole", "m") and whole.weights["ngrams.rows"].any()


def test_fine_tuning_keeps_the_old_rows_and_adds_the_new_texts_own(trained):
    old, text = charrnn.load(trained), (CORPORA / "skazki.txt").read_text("utf-8")
    new = charrnn.train(text=text, init_from=old, steps=1, lr=1e-9, ngram_lr=0, ngram_decay=0)

    def rows(model):
        grams = oracle.spelled(checkpoint_of(model).weights.ngram_tables.ngrams)
        return dict(zip(grams, model.weights["ngrams.rows"].tolist(), strict=True))

    assert rows(old).items() < rows(new).items()
    np.testing.assert_allclose(
        new.gates("the ").layers[0]["h"], old.gates("the ").layers[0]["h"], atol=1e-6
    )


def test_fine_tuning_can_add_tables_to_a_plain_model(story):
    plain = charrnn.train("story.txt", steps=20, **SMALL)
    tuned = charrnn.train("story.txt", init_from=plain, ngrams=True, steps=20)
    assert tuned.weights["ngrams.rows"].any() and "ngrams.rows" not in plain.weights


def test_adapting_teaches_a_copy_of_the_rows(trained, monkeypatch):
    model, text = charrnn.load(trained), STORIES.read_text()[30_000:30_300] * 5
    before, both = model.score(text).loss, model.score(text, adapt=True).loss
    monkeypatch.setattr("charrnn.jobs.score.adapting.NGRAM_RATE", 0.0)
    assert both < model.score(text, adapt=True).loss - 0.01 < before == model.score(text).loss


def test_inspecting_steering_and_the_weights_export(cli, trained):
    model, text = charrnn.load(trained), "and the little one"
    assert model.gates(text).surprise.sum() == pytest.approx(model.score(text).nats, 1e-4)
    gradient = cli("inspect memory --span 5 --json --text", text, "-m", trained).json["gradient"]
    checkpoint_of(without_rows := charrnn.load(trained)).weights.ngram_tables.rows[...] = 0
    assert gradient == pytest.approx(model.memory(text, span=5)["gradient"])
    assert gradient != pytest.approx(without_rows.memory(text, span=5)["gradient"], 1e-3)
    free, steered = (model.sample(length=200, avoid=word, seed=1).lower() for word in ("ж", "the"))
    assert "the" in free and "the" not in steered
    cli("export --format weights --out w -m", trained)
    assert charrnn.load("w").sample(seed=1) == model.sample(seed=1)


@pytest.mark.parametrize(
    ("row", "column", "value"), [(5, 0, 1e6), (5, 1, 999), (-1, 0, 0), (3, 2, 0), (3, 1, np.nan)]
)
def test_damaged_ngrams_are_refused_before_any_is_followed(cli, trained, row, column, value):
    with safe_open(trained, "numpy") as file:
        metadata = json.loads(file.metadata()["charrnn"]) | {"format": 1}  # It has no checksums.
    tensors = load_file(trained)
    tensors["weights/ngrams.keys"][row, column] = value
    save_file(tensors, "bad", {"charrnn": json.dumps(metadata)})
    assert cli("sample -m bad").refused(1, "damaged", "n-gram")
