"""Real ranks under a real launcher, all on this host."""

import csv
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from charrnn.system.limits import usable_cores
from tests.support import CORPORA, TINY, finish, same_tensors, spawn, wait_until

MPIEXEC = shutil.which("mpiexec", path=os.path.dirname(sys.executable))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not MPIEXEC, reason="mpich is not installed")]
ENDLESS = f"train story.txt {TINY} --steps 1000000000 --save-every 0.05 --out m --mpi"


def launch(ranks, words, *arguments):
    return spawn(words, *arguments, before=[MPIEXEC, "-n", str(ranks)])


def result(ranks, words, *arguments):
    status, out, err = finish(launch(ranks, words, *arguments, "--mpi", "--json"))
    assert status == 0, err
    return json.loads(out)


def ranks_of(launcher):
    children = psutil.Process(launcher.pid).children(recursive=True)
    ranks = {int(p.environ()["PMI_RANK"]): p for p in children if "PMI_RANK" in p.environ()}
    return [ranks[rank] for rank in sorted(ranks)]


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (2, "story.txt --batch 5 --backend compiled --cell lstm --layers 2"),
        (3, "story.txt --batch 7 --dropout 0.2 --weight-dropout 0.2"),
        (3, "story.txt --batch 2"),
        (3, "story.txt --batch 2 --ngrams --imitation 0.5"),
        (2, "story.txt --preset best --cell gru-residual --layers 2"),
        (2, "story.txt --cell lstm-layer-norm --layers 2"),
        (3, "names.txt --lines --batch 31 --seq-len 4"),
        (3, "towns.csv --column town --label-column country --batch 7 --dropout 0.2"),
    ],
)
def test_ranks_match_one_process(cli, story, ranks, options):
    shutil.copy(CORPORA / "names.txt", ".")
    rows = (CORPORA / "towns.csv").read_bytes().splitlines(keepends=True)
    Path("towns.csv").write_bytes(b"".join(rows[::8]))
    command = f"train {TINY} {options} --steps 20"
    alone, shared = cli(f"{command} --json").json, result(ranks, command)
    for key in ("train_loss", "val_loss", "clipped_fraction"):
        assert shared[key] == pytest.approx(alone[key], abs=1e-4)
    assert len(list(Path("checkpoints").iterdir())) == 2


@pytest.mark.parametrize("options", ["", "--lookback 200 --imitation 0.5"])
def test_a_run_resumes_exactly_on_its_ranks_and_closely_on_any(cli, story, options):
    command = f"train story.txt {TINY} {options} --schedule constant --warmup 0 --val-every 20"
    whole = result(2, f"{command} --steps 40 --out whole")
    result(2, f"{command} --steps 20 --out half")
    result(2, "train --resume half --steps 40 --out same")
    assert same_tensors("whole", "same")
    alone = cli("train --resume half --steps 40 --out alone --json").json
    three = result(3, "train --resume half --steps 40")
    assert [alone["val_loss"], three["val_loss"]] == pytest.approx([whole["val_loss"]] * 2, 1e-4)


def test_ranks_agree_on_a_drawn_seed_a_measured_size_and_a_time(cli, story):
    status, out, err = finish(launch(2, "train story.txt --time 1 --backend numpy --mpi --out m"))
    assert (status, out.count("Saved"), err.count("seed")) == (0, 1, 1), err
    training = cli("info -m m --json").json["training"]
    assert training["steps"] > 0 and training["val_loss"] > 0 and training["settings"]["time"] == 1


def test_ranks_on_one_host_share_its_cores(story):
    _, _, err = finish(launch(2, "train story.txt --batch 256 --threads 256 --steps 1 --mpi"))
    assert f"2 ranks, {max(1, len(usable_cores()) // 2)} thread" in err


@pytest.mark.parametrize(
    ("second", "words"),
    [("other.txt", "same text"), ("story.txt --lr 1", "same options"), ("gone.txt", "gone.txt")],
)
def test_a_rank_that_differs_ends_the_job_with_one_message(story, second, words):
    Path("other.txt").write_text(story[::-1])
    other = [sys.executable, "-m", "charrnn", "train", "--mpi", *second.split()]
    status, out, err = finish(launch(1, "train story.txt --mpi : -n 1", *other))
    assert (status in (1, 2), out, err.count("Error"), words in err) == (True, "", 1, True), err


@pytest.mark.parametrize(
    ("options", "expected", "words"),
    [
        ("story.txt", 2, "Add --mpi"),
        ("- --mpi", 2, "standard input"),
        ("story.txt --mpi --out story.txt/m", 1, "Cannot write"),
        (f"story.txt --mpi {TINY} --cell rnn --optimizer sgd --clip 0 --lr 1e9", 1, "diverged"),
    ],
)
def test_a_mistake_is_told_once(story, options, expected, words):
    status, out, err = finish(launch(2, f"train {options}"))
    assert (status, out, err.count("Error"), words in err) == (expected, "", 1, True), err


def test_no_mpi_runs_separate_jobs(story):
    assert finish(launch(2, f"train story.txt {TINY} --steps 2 --no-mpi"))[0] == 0
    assert len(list(Path("checkpoints").iterdir())) == 2


@pytest.mark.parametrize("target", ["launcher", 0, 1])
def test_sigterm_to_any_process_saves_first(cli, story, target):
    launcher = launch(2, ENDLESS)
    wait_until(Path("m").exists)
    (launcher if target == "launcher" else ranks_of(launcher)[target]).send_signal(signal.SIGTERM)
    status, _, err = finish(launcher)
    steps = cli("info -m m --json").json["training"]["steps"]
    assert status == 143
    assert f"Stopped after step {steps:,} and saved" in err
    assert re.search(r"\n  mpiexec -n 2 .* train --resume m --mpi\n", err)


@pytest.mark.parametrize("target", [0, 1])
def test_a_killed_rank_ends_the_job_and_leaves_the_last_save_whole(cli, story, target):
    launcher = launch(2, ENDLESS)
    wait_until(Path("m").exists)
    ranks = ranks_of(launcher)
    ranks[target].kill()
    assert finish(launcher)[0] != 0
    wait_until(lambda: not any(r.is_running() and r.status() != "zombie" for r in ranks))
    steps = cli("info -m m --json").json["training"]["steps"]
    assert cli(f"train --resume m --steps {steps + 2} --json").json["steps"] == steps + 2


def test_compare_deals_out_its_runs_and_gives_the_same_table(cli, story):
    command = f"compare story.txt {TINY} --steps 20 --cell rnn,gru --lr 0.01,1e30 --threads 1"
    alone, dealt = cli(f"{command} --json").json, result(3, f"{command} --csv runs.csv")
    for run in alone["runs"] + dealt["runs"]:
        del run["seconds"], run["chars_per_second"]
    assert dealt == alone
    with open("runs.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["cell"] for row in csv.DictReader(file)] == ["rnn", "rnn", "gru", "gru"]


def test_without_the_extra_it_says_how_to_install_it(cli, story, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert cli("train story.txt --mpi").refused(1, ".[mpi]")
