"""Signals, kills, failed writes and divergence, with real processes where they matter."""

import contextlib
import errno
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from charrnn.engine.step import Trainer
from charrnn.jobs.train import loop
from charrnn.system.outputs import Output
from tests.support import CORPORA, TINY, finish, same_tensors, spawn, wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
ENDLESS = f"train story.txt {TINY} --steps 100000000"


def saved_steps(cli, path="m"):
    return cli("info --json -m", path).json["training"]["steps"]


@contextlib.contextmanager
def stopping_in(method, call, monkeypatch):
    """Sets the stop event as the given call of `step` or `_validate` begins."""
    owner = Trainer if method == "step" else loop
    original, calls = getattr(owner, method), []

    def wrapped(*arguments, **of_the_rehearsal):
        if of_the_rehearsal:
            return original(*arguments, **of_the_rehearsal)
        calls.append(1)
        if len(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, wrapped)
        yield
    for number, handler in handlers.items():
        if signal.getsignal(number) is not handler:
            signal.signal(number, handler)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--cell lstm --layers 2 --dropout 0.3 --threads 2 --backend compiled",
        "--optimizer sgd --lr 1 --embed 0 --backend numpy",
        "--lines --dropout 0.2 --threads 3 --backend compiled",
        "--records --cell rnn --dropout 0.2",
        "--val-fraction 0",
    ],
)
def test_a_run_stopped_again_and_again_ends_as_the_unbroken_one(cli, story, options, monkeypatch):
    train = f"train story.txt {TINY} --epochs 2.5 --val-every 25 {options} --json"
    whole = cli(f"{train} --out whole").json
    with stopping_in("step", 8, monkeypatch):
        assert cli(f"{train} --out m").status == 130
    assert saved_steps(cli) == 7
    for method, call in (("_validate", 1), ("step", 100))["fraction" in options :]:
        with stopping_in(method, call, monkeypatch):
            assert cli("train --resume m").status == 130
    resumed = cli("train --resume m --json").json
    assert same_tensors("whole", "m")
    for key in ("steps", "train_loss", "val_loss", "last_val_loss", "clipped_fraction"):
        assert resumed[key] == whole[key]


def test_untrained_weights_never_replace_a_model(cli, story, monkeypatch):
    cli(f"train story.txt {TINY} --steps 5 --out m")
    with stopping_in("step", 1, monkeypatch):
        assert (
            cli(f"{ENDLESS} --save-every 0.000000001 --backend numpy --out m --force").status == 130
        )
    assert saved_steps(cli) == 5


@pytest.mark.slow
def test_validating_and_saving_never_change_the_path(cli, story):
    train = f"train story.txt {TINY} --steps 30 --dropout 0.2"
    cli(f"{train} --out quiet --val-every 1000")
    cli(f"{train} --out busy --val-every 1 --save-every 0.0001")
    assert (load_file("quiet")["state/latest"] == load_file("busy")["state/latest"]).all()


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_after_a_real_signal_the_run_resumes_bit_for_bit(cli, story, name):
    number = getattr(signal, name)
    train = f"train story.txt {TINY} --dropout 0.2 --schedule constant --val-fraction 0"
    train += " --lr 0.01 --warmup 5 --weight-dropout 0.2 --backend numpy"  # Not from the budget.
    process = spawn(f"{train} --steps 100000000 --save-every 0.001 --out m")
    wait_until(Path("m").exists)
    time.sleep(0.1)
    process.send_signal(number)
    status, _, err = finish(process)
    if name != "SIGKILL":
        assert status == 128 + number
        assert "train --resume m" in err
        assert sorted(os.listdir()) == ["m", "story.txt"]
    total = saved_steps(cli) + 20
    cli(f"train --resume m --steps {total}")
    cli(f"{train} --steps {total} --out whole")
    assert same_tensors("whole", "m")
    assert sorted(os.listdir()) == ["m", "story.txt", "whole"]


def test_resuming_finds_its_text_from_elsewhere_and_after_a_move(cli, story, monkeypatch):
    os.mkdir("project")
    shutil.move("story.txt", "project")
    monkeypatch.chdir("project")
    cli(f"train story.txt {TINY} --steps 2 --out m")
    monkeypatch.chdir("..")
    os.rename("project", "moved")
    monkeypatch.chdir("moved")
    assert cli("train --resume m --steps 4 --json").json["steps"] == 4
    monkeypatch.chdir("..")
    assert cli("train --resume moved/m --steps 6 --json").json["steps"] == 6


@pytest.mark.slow
def test_resuming_refuses_changed_text_or_settings_and_accepts_the_same_command(cli, story):
    train = "train story.txt --hidden 8 --batch 1000 --steps 3"
    cli(f"{train} --out m")
    before = Path("m").read_bytes()
    for change in ("--hidden 9", "--lr 0.5", "--lower", "--seed 123456789", "--val-fraction 0.2"):
        assert cli(f"train --resume m {change}").refused(2, change.split()[0], "--init-from")
    for text in (story[:-1] + "x", "é" + story[1:], story[:3]):
        Path("other.txt").write_text(text, encoding="utf-8")
        assert cli("train other.txt --resume m").refused(2, "--init-from")
    assert Path("m").read_bytes() == before
    assert cli(f"{train} --resume m --json").json["steps"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
@pytest.mark.parametrize("rate", ["300", "1e30", "1e300"])
def test_divergence_stops_the_run_and_says_what_to_change(cli, story, backend, rate):
    Path("m").write_text("precious")
    options = f"--cell rnn --optimizer sgd --clip 0 --lr {rate} --backend {backend}"
    outcome = cli(f"train story.txt {TINY} {options} --steps 200 --out m --force")
    assert outcome.refused(1, "diverged", "--lr", "--clip 1", "Nothing was saved")
    assert Path("m").read_text() == "precious"


@pytest.mark.slow
def test_divergence_keeps_the_last_good_save(cli, story):
    options = "--cell rnn --optimizer sgd --clip 0 --lr 3000 --warmup 20000 --save-every 0.01"
    outcome = cli(f"train story.txt {TINY} {options} --steps 20000 --val-every 5 --out m")
    assert outcome.refused(1, "diverged", "stays in m")
    assert cli("score story.txt -m m --json").json["loss"] < 3.5


def test_weights_that_overflow_in_the_last_step_are_not_saved(cli, story):
    train = f"train story.txt {TINY} --lr 1e30 --steps 1 --val-fraction 0 --out m"
    assert cli(train).refused(1, "diverged")
    assert not Path("m").exists()


def test_a_disk_that_fills_costs_neither_the_last_save_nor_the_run(
    cli, story, monkeypatch, tmp_path
):
    os.mkdir("spare")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spare"))
    write, writes = Output.write, []

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def filling(self, content):
        writes.append(1)
        with monkeypatch.context() as patch:
            if len(writes) > 3 and "spare" not in str(self.path):
                patch.setattr(os, "fsync", full_disk)
            write(self, content)

    monkeypatch.setattr(Output, "write", filling)
    outcome = cli(f"train story.txt {TINY} --steps 20 --save-every 0.00001 --out m")
    assert outcome.refused(1, "no space left", "instead")
    assert outcome.err.count("Training goes on") == 1
    assert 0 < saved_steps(cli) < 5
    assert saved_steps(cli, re.search(r"saved as (\S+)", outcome.err)[1]) == 20
    assert sorted(os.listdir()) == ["m", "spare", "story.txt"]


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("limit", "size", "options", "words"),
    [
        ("RLIMIT_FSIZE", 10_000, "", "Cannot write"),
        ("RLIMIT_AS", 1_500_000_000, "--hidden 4000", "memory"),
    ],
)
def test_a_limit_on_the_process_is_found_before_training(story, limit, size, options, words):
    import resource

    def cap():
        resource.setrlimit(getattr(resource, limit), (size, size))

    env = {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    status, _, err = finish(spawn(f"{ENDLESS} {options}", preexec_fn=cap, env=env))
    assert status == 1
    assert words in err
    assert "Plan" not in err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, which takes no new file")
@pytest.mark.parametrize("options", ["", "--out checkpoints/m"])
def test_a_folder_that_takes_no_new_file_is_not_mistaken_for_a_busy_one(story, options):
    os.symlink("/proc", "checkpoints")
    status, _, err = finish(spawn(f"{ENDLESS} {options}"))
    assert status == 1
    assert "Cannot write" in err


@pytest.mark.slow
@posix_only
def test_runs_that_start_together_get_different_names_and_never_share_one(cli, story):
    processes = [spawn(f"{ENDLESS} --save-every 0.05") for _ in range(3)]
    try:
        wait_until(lambda: len(list(Path().glob("checkpoints/*.safetensors"))) == 3)
        busy = "checkpoints/story-gru-2.safetensors"
        assert cli(f"train --resume {busy}").refused(1, "Another run")
        assert cli(f"train story.txt --out {busy} --force").refused(1, "Another run")
    finally:
        for process in processes:
            process.terminate()
    assert [finish(process)[0] for process in processes] == [143] * 3
    assert len(os.listdir("checkpoints")) == 3


@pytest.mark.slow
def test_a_run_outlives_the_pipe_that_watched_it(cli):
    process = spawn(f"train {TINY} --steps 300 --out m", CORPORA / "stories.txt")
    process.stdout.close()
    process.stderr.close()
    assert process.wait(120) == 0
    assert saved_steps(cli) == 300
