"""Running charrnn as a user would, and printing Markdown."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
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


def summary(losses: Sequence[float]) -> str:
    """The mean, and its standard error."""
    error = f" ± {statistics.stdev(losses) / len(losses) ** 0.5:.3f}" if len(losses) > 1 else ""
    return f"{statistics.fmean(losses):.3f}{error}"


class Bench:
    """Each part of a benchmark is a method of a subclass, and prints one table."""

    def __init__(self, corpora: Path, scratch: Path, seeds: Sequence[int]) -> None:
        self.corpora, self.scratch, self.seeds = corpora, scratch, seeds
        self.model = scratch / "model.safetensors"  # the last that `train` made

    def train(self, file: Path, options: str, seed: int = 1) -> Measured:
        return charrnn(f"train {options} --seed {seed} --json --force --out", self.model, file)

    def loss(self, file: Path, options: str, seed: int = 1) -> float:
        return self.train(file, options, seed).json["val_loss"]

    def cut(self, name: str, size: int) -> Path:
        path = self.scratch / f"{Path(name).stem}-{size}.txt"
        path.write_text((self.corpora / name).read_text("utf-8-sig")[:size], "utf-8")
        return path

    def runs(self, jobs: Sequence[tuple[Path, str]], *scoring: str, seed: int = 1) -> None:
        """A row for each text and its options. `scoring` has options to score its last tenth."""
        heading("text", "options", "model", "seconds", "MB", "validation", "6-gram", *scoring)
        for file, options in jobs:
            run = self.train(file, options, seed)
            info = charrnn("info --json -m", self.model).json
            text, held_out = file.read_text("utf-8"), self.scratch / "held-out.txt"
            held_out.write_text(text[int(0.9 * len(text)) :], "utf-8")
            scores = (charrnn(f"score {how} --json -m", self.model, held_out) for how in scoring)
            losses = [run.json["val_loss"], run.json["baselines"]["ngram"]]
            losses += [score.json["loss"] for score in scores]
            shape = f"{info['layers']} × {info['hidden']}"
            costs = f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
            row(file.name, options, shape, *costs, *(f"{loss:.3f}" for loss in losses))


def run_parts(bench: type[Bench], parts: list[str], doc: str | None, *models: str) -> None:
    """Runs the parts that the command line names. `models` are options to compile for first."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("folder", type=Path, help="the public texts of corpora/README.md")
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=3, help="for the parts that take a mean")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        made = bench(options.folder, Path(scratch), range(1, options.seeds + 1))
        for model in models:
            made.train(options.folder / "timemachine.txt", f"--backend compiled --steps 2 {model}")
        for name in options.parts:
            getattr(made, name)()
