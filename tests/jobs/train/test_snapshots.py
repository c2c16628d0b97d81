"""train --keep-every."""

import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import charrnn
from charrnn.jobs.train import snapshots
from charrnn.system.outputs import Output
from tests.support import SMALL, TINY, same_tensors

TRAIN = f"train story.txt {TINY} --schedule constant --warmup 0"


def kept(folder="."):
    return sorted(int(path.stem.rpartition("-")[2]) for path in Path(folder).glob("*-step-*"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngrams": True},
        pytest.param({"backend": "jax", "ngrams": True}, marks=pytest.mark.slow),
    ],
)
def test_a_snapshot_has_the_weights_of_its_step_and_changes_nothing(story, options):
    if "backend" in options:
        pytest.importorskip("jax")
    settings, seen = SMALL | options | {"text": story, "steps": 9, "val_every": 2}, {}
    charrnn.train(out="m.safetensors", keep_every=3, **settings)
    charrnn.train(out="plain", on_progress=lambda p: seen.update({p.step: p.model()}), **settings)
    assert same_tensors("m.safetensors", "plain")
    assert kept() == [3, 6, 9]
    for step in kept():
        model = charrnn.load(f"m-step-{step}.safetensors")
        assert model.training["steps"] == step
        assert (model.training["val_loss"] is None) == (step == 3)
        np.testing.assert_equal(model.weights, seen[step].weights)


def test_a_bare_command_uses_the_run_and_not_a_snapshot(cli, story, other_machine):
    assert "2 snapshots, as story-gru-step-N" in cli(f"{TRAIN} --steps 4 --keep-every 2").out
    os.utime("checkpoints/story-gru.safetensors", (1, 1))
    assert "story-gru.safetensors" in cli("sample --length 1").err
    other_machine()
    assert "story-gru.safetensors" in cli("sample --length 1").err
    cli(f"{TRAIN} --steps 1 --out checkpoints/named-step-5.safetensors")
    assert "named-step-5.safetensors" in cli("sample --length 1").err


def test_resuming_goes_on_keeping_and_may_change_how_often(cli, story):
    cli(f"{TRAIN} --steps 8 --keep-every 8 --out whole/m")
    cli(f"{TRAIN} --steps 2 --out m")
    cli("train --resume m --steps 4 --keep-every 2")
    Path("m-step-4.safetensors").write_text("mine")
    cli("train --resume m --steps 8")
    cli("train --resume m --steps 12 --keep-every 5")
    assert kept() == [2, 4, 6, 8, 10]
    assert Path("m-step-4.safetensors").read_text() == "mine"
    assert same_tensors("m-step-8.safetensors", "whole/m-step-8.safetensors")


def test_no_snapshot_is_ahead_of_the_checkpoint_that_a_kill_would_leave(story):
    def check(progress):
        if progress.step == 5:
            checked.append((kept(), charrnn.load("m").training["steps"]))

    checked = []
    charrnn.train(text=story, out="m", steps=6, keep_every=2, on_progress=check, **SMALL)
    assert checked[0] == ([2, 4], 4)


def test_a_file_is_replaced_only_by_force_and_an_input_never(cli, story):
    command = f"{TRAIN} --steps 4 --keep-every 2 --out m"
    for step in (3, 4):
        Path(f"m-step-{step}.safetensors").write_text("mine")
    assert cli(command).refused(1, "m-step-4.safetensors exists", "--force")
    assert kept() == [3, 4] and not Path("m").exists()
    assert "another run stay beside this one's: m-step-3" in cli(f"{command} --force").err
    assert Path("m-step-3.safetensors").read_text() == "mine"
    assert cli(f"{command} --force --init-from m-step-4.safetensors").refused(2, "also an input")


def test_a_file_that_appears_during_a_run_is_not_replaced(story):
    mine, notes = Path("m-step-4.safetensors"), []
    options = {"out": "m", "force": True, "steps": 6, "keep_every": 2, "on_note": notes.append}
    charrnn.train(
        text=story, on_progress=lambda p: p.step == 1 and mine.write_text("mine"), **options | SMALL
    )
    assert (mine.read_text(), kept()) == ("mine", [2, 4, 6])
    assert sum("step 4 is left out" in note for note in notes) == 1


def test_a_full_disk_costs_snapshots_and_not_the_run(cli, story, monkeypatch):
    def write(self, content, write=Output.write):
        if self.path.stem.endswith(("-4", "-6")):
            with self.opened() as file:
                file.write(b"half")
                raise OSError(errno.ENOSPC, "No space left on device")
        write(self, content)

    monkeypatch.setattr(Output, "write", write)
    outcome = cli(f"{TRAIN} --steps 8 --keep-every 2 --out m")
    assert outcome.err.count("no space left") == 1
    assert "2 could not be written" in outcome.out
    assert (kept(), len(os.listdir())) == ([2, 8], 4)


def test_snapshots_leave_room_for_the_checkpoints_last_save(cli, story, monkeypatch):
    def require_space(self, size):
        if size + sum(path.stat().st_size for path in Path().iterdir()) > 600_000:
            raise charrnn.ResourceError("The disk is full.")

    monkeypatch.setattr(Output, "require_space", require_space)
    assert "The disk is full" in cli(f"{TRAIN} --steps 20 --keep-every 1 --out m").err
    assert 0 < len(kept()) < 20
    assert charrnn.load("m").training["steps"] == 20


def test_too_many_snapshots_are_refused_before_training(cli, story, monkeypatch):
    assert cli(f"{TRAIN} --epochs 1e9 --keep-every 1").refused(2, "--keep-every", "10,000")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e6))
    assert cli(f"{TRAIN} --steps 5000 --keep-every 1").refused(1, "5,000 snapshots", "5 MB free")
    assert "keeps nothing" in cli(f"{TRAIN} --steps 2 --keep-every 3").err


def test_a_timed_run_stops_keeping_at_the_limit(story, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOTS", 2)
    notes, options = [], SMALL | {"out": "m", "time": "1h", "keep_every": 1, "backend": "numpy"}
    charrnn.train(
        text=story, on_note=notes.append, on_progress=lambda p: p.step == 5 and p.stop(), **options
    )
    assert kept() == [1, 2]
    assert sum("no more are kept" in note for note in notes) == 1


def test_with_no_checkpoint_it_is_refused_by_name(story):
    with pytest.raises(charrnn.UsageError, match=r"--keep-every.*out="):
        charrnn.train(text=story, keep_every=2)
    with pytest.raises(charrnn.UsageError, match="--keep-every"):
        charrnn.compare(text=story, keep_every=2, out="runs")


def test_a_run_on_a_string_resumes_under_another_name(story):
    charrnn.train(text=story, out="m", steps=2, keep_every=2, **SMALL)
    charrnn.train(text=story, resume="m", out="more/m", steps=4)
    assert (kept(), kept("more")) == ([2], [2, 4])
