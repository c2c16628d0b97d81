import hashlib

import numpy as np
import pytest

from charrnn.checkpoint.loading import load_checkpoint
from charrnn.corpus.batches import WindowBatches
from charrnn.files.text_options import TextOptions
from charrnn.settings.yaml_files import PRESETS, read_config
from tests import oracle
from tests.support import CORPORA


def test_the_d2l_preset_never_changes():
    preset = read_config(str(PRESETS / "d2l.yaml"))
    assert preset.pop("precision") == "float32"
    settings = repr(sorted(preset.items()))
    assert hashlib.sha256(settings.encode()).hexdigest()[:12] == "e4c4a30b111e"


@pytest.mark.slow
def test_d2l_trains_ten_steps_an_epoch_and_pins_all_that_bears_on_the_result(cli):
    result = cli("train --preset d2l --epochs 1 --json", CORPORA / "stories.txt").json
    assert (result["steps"], result["parameters"]) == (10, 3 * (32 * 32 + 32 * 28 + 32) + 33 * 28)
    used = cli("info --json").json["training"]["settings"].keys()
    free = {
        "lines",
        "records",
        "encoding",
        "val_fraction",
        "seed",
        "backend",
        "threads",
        "save_every",
    }
    assert used - read_config(str(PRESETS / "d2l.yaml")).keys() == free


def test_every_window_comes_once_an_epoch_with_the_short_batch_last():
    batches = WindowBatches(np.arange(25 + 4), rows=10, seq_len=4, seed=0)
    steps = [batches.at(step) for step in range(3)]
    assert [batch.divisor for batch in steps] == [40, 40, 20]
    assert all(batch.restart.all() for batch in steps)
    starts = np.concatenate([batch.inputs[0] for batch in steps]).tolist()
    assert starts != sorted(starts) == list(range(25))


def test_validation_is_on_the_windows_that_follow(cli, story, tmp_path):
    options = "--train-windows 100 --val-windows 7 --seq-len 5 --epochs 30 --out m"
    loss = cli(f"train story.txt --preset d2l {options} --json").json["val_loss"]
    model = load_checkpoint(tmp_path / "m")
    ids = model.tokenizer.vocabulary.encode(TextOptions("text", True, True).apply(story))
    nats = [oracle.nats(model.weights, ids[i : i + 1], ids[i + 1 : i + 6]) for i in range(100, 107)]
    assert loss == pytest.approx(sum(nats) / 35, abs=1e-5)
    assert cli("train --resume m --epochs 31 --json").json["steps"] == 31


@pytest.mark.slow
def test_on_a_small_text_the_windows_shrink_to_fit(cli, story):
    outcome = cli("train story.txt --preset d2l --epochs 1")
    assert outcome.status == 0
    assert "windows" in outcome.err
