"""Snapshots, and the models of a comparison, under a real launcher."""

import os
from pathlib import Path

import pytest

from tests.cli.test_mpi import MPIEXEC, launch, result
from tests.support import TINY, finish

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not MPIEXEC, reason="mpich is not installed")]


def test_the_first_rank_keeps_the_snapshots(story):
    command = f"train story.txt {TINY} --steps 4 --keep-every 2 --out runs/m"
    result(2, command)
    assert sorted(os.listdir("runs")) == ["m", "m-step-2.safetensors", "m-step-4.safetensors"]
    os.remove("runs/m")
    status, _, err = finish(launch(2, f"{command} --mpi"))
    assert (status, err.count("m-step-2.safetensors exists")) == (1, 1)


def test_every_rank_saves_and_tests_its_own_runs(cli, story):
    Path("test.txt").write_text(story[::-1])
    command = f"compare story.txt {TINY} --steps 3 --seeds 3 --test-file test.txt"
    alone, shared = cli(f"{command} --json").json["runs"], result(2, f"{command} --out r")["runs"]
    assert [run["test_loss"] for run in shared] == pytest.approx([r["test_loss"] for r in alone])
    assert [Path(run["checkpoint"]) for run in shared] == sorted(Path("r").iterdir())
