"""Running charrnn as a user would, and printing Markdown."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They can force a slower kernel.
    os.environ.pop(name, None)

CHARRNN = [sys.executable, "-m", "charrnn"]


class Measured(NamedTuple):
    out: str
    seconds: float
    megabytes: float  # the peak resident size

    @property
    def json(self) -> Any:
        return json.loads(self.out)


def measured(command: Sequence[object], **env: str) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, env=os.environ | env
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if status:
            raise SystemExit(err.read())
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(out.read(), seconds, usage.ru_maxrss * unit / 1e6)


def charrnn(words: str, *arguments: object, **env: str) -> Measured:
    """The first argument is split at spaces; no other is."""
    return measured([*CHARRNN, *words.split(), *arguments], **env)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def run_parts(bench: Callable[..., object], parts: list[str], description: str | None) -> None:
    """Calls the methods that the command line names, on bench(folder, scratch folder, seeds)."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        made = bench(options.folder, Path(scratch), options.seeds)
        for name in options.parts:
            getattr(made, name)()
