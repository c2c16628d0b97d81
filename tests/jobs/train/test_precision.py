"""--precision, from the choice of it to resuming."""

from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.compiled import int16
from charrnn.engine.backends.compiled.tile import PAIR_TYPE
from charrnn.engine.backends.loading import compiled_backend
from charrnn.engine.backends.workers import Workers
from charrnn.predict.predictor import Predictor
from tests.support import (
    SMALL,
    TINY,
    random_batch,
    random_weights,
    same_tensors,
    stepped,
    trainer_for,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("cell", ["gru", "lstm", "mingru"])
def test_the_gradient_is_that_of_float64_to_a_few_parts_in_a_thousand(cell):
    batch = random_batch(9, 6, 7)._replace(labels=np.arange(6) % 2)
    gradients = []
    for backend in (Backend("f8"), compiled_backend("mixed")):
        weights = random_weights(cell, hidden=37, labels=2).copy(backend)
        with Workers(backend, 2) as workers:
            trainer = trainer_for(weights, workers, dropout=(0.2, 0.2, 1))
            gradients.append(stepped(trainer, batch).flat)
    error = np.linalg.norm(gradients[1] - gradients[0]) / np.linalg.norm(gradients[0])
    least, most = (1e-5, 5e-4) if PAIR_TYPE is int16 else (1e-4, 1e-2)
    assert least < error < most


@pytest.mark.parametrize(("faster", "widths"), [("", []), ("BFLOAT16", [32, 64]), ("INT16", [64])])
def test_auto_goes_by_the_processor_the_backend_and_the_width(monkeypatch, story, faster, widths):
    def precision(backend, hidden):
        options = SMALL | {"backend": backend, "hidden": hidden}
        return charrnn.train(text=story, steps=1, **options).training["precision"]

    for kind in "BFLOAT16", "INT16":
        monkeypatch.setattr(
            f"charrnn.engine.backends.compiled.host.IS_{kind}_FASTER", kind == faster
        )
    monkeypatch.setattr("charrnn.engine.backends.compiled.backend.uses_amx", lambda note: False)
    assert [width for width in (8, 32, 64) if precision("compiled", width) == "mixed"] == widths
    assert precision("numpy", 64) == "float32"


def test_a_mixed_run_resumes_bit_for_bit_and_is_scored_in_float32_unless_asked(cli, story):
    Path("v.txt").write_text(apart := story[::-1])
    options = SMALL | {"steps": 40, "threads": 2, "lines": True, "val_file": "v.txt"}
    whole = charrnn.train("story.txt", out="whole", precision="mixed", **options)
    charrnn.train("story.txt", out="other", backend="compiled", **options)
    options["on_progress"] = lambda p: p.step == 7 and p.stop()
    charrnn.train("story.txt", out="m", precision="mixed", **options)
    outcome = cli("train --resume m --backend numpy --out plain --json")
    assert outcome.json["precision"] == "float32" and "float32" in outcome.err
    assert cli("train --resume m --precision auto --json").json["precision"] == "mixed"
    assert same_tensors("whole", "m") and not same_tensors("whole", "other")

    exact, rough = (whole.score(apart, backend="compiled", precision=p) for p in ("auto", "mixed"))
    assert rough.loss == pytest.approx(whole.training["val_loss"], abs=1e-6)
    assert 0 < abs(rough.loss - exact.loss) < 0.001
    assert cli("sample -m m --precision mixed --length 3 --temperature 0").status == 0


def test_divergence_is_caught_and_numpy_refuses(cli, story):
    command = f"train story.txt {TINY} --precision mixed --steps 50"
    assert cli(f"{command} --optimizer sgd --lr 1e30 --clip 0").refused(1, "diverged")
    Path("huge.cell").write_text("h = exp(1e30 * (W @ x + U @ h_prev))")
    assert cli(f"{command} --cell huge.cell").refused(1, "diverged", "--precision float32")
    assert cli(f"{command} --backend numpy").refused(2, "--precision mixed", "compiled")


@pytest.mark.parametrize(("asked", "expected"), [("auto", "mixed"), ("float32", "float32")])
def test_restoring_takes_the_faster_precision_unless_asked(
    cli, ready_models, monkeypatch, asked, expected
):
    monkeypatch.setattr("charrnn.engine.backends.compiled.host.IS_INT16_FASTER", True)
    used, start = set(), Predictor.run_on

    def spy(self, network, workers):
        used.add(network.backend.precision)
        start(self, network, workers)

    monkeypatch.setattr(Predictor, "run_on", spy)
    Path("a.txt").write_text("it was late, and i went home to london.")
    outcome = cli(f"restore a.txt -m english --case --backend compiled --precision {asked}")
    assert (outcome.out, used) == ("It was late, and I went home to London.", {expected})
