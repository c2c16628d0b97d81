"""Two MPI ranks of one thread, beside two threads of one process: a GRU of 512 units."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measure import CHARRNN, heading, measured, row

STORIES = Path(__file__).parent.parent / "corpora" / "stories.txt"
TRAIN = "train --hidden 512 --batch 32 --seq-len 64 --dropout 0 --steps 80 --json --force"
ROUNDS = 5


def main() -> None:
    mpiexec = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"
    with tempfile.TemporaryDirectory() as scratch:
        train = [*CHARRNN, *TRAIN.split(), STORIES, "--out", Path(scratch) / "m"]
        commands = {
            "two threads": [*train, "--threads", 2],
            "two ranks": [mpiexec, "-n", 2, *train, "--threads", 1, "--mpi"],
            "one thread": [*train, "--threads", 1],
        }
        rounds = [
            [measured(command).json["chars_per_second"] for command in commands.values()]
            for _ in range(ROUNDS)
        ]
    speeds = [statistics.median(column) for column in zip(*rounds, strict=True)]
    heading("", "characters a second", "of two threads")
    for name, speed in zip(commands, speeds, strict=True):
        row(name, f"{speed:,.0f}", f"{speed / speeds[0]:.0%}")


if __name__ == "__main__":
    main()
