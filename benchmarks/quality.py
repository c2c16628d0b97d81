"""The losses of docs/measurements.md, from the public corpora that corpora/README.md lists.

python benchmarks/quality.py FOLDER [defaults] [cells] [d2l]
"""

import argparse
import math
import tempfile
from pathlib import Path

from measure import Measured, charrnn, heading, row

CORPORA = {
    "timemachine.txt": "",
    "turgenev.txt": "",
    "quijote.txt": "",
    "sanguo.txt": "",
    "names.txt": "--lines",
    "smiles.txt": "--lines",
    "irish.abc": "--records",
}
D2L = {"gru": "", "lstm": "", "rnn": "--lr 1 --epochs 100"}


class Bench:
    def __init__(self, corpora: Path, scratch: Path, seed: int) -> None:
        self.corpora, self.scratch, self.seed = corpora, scratch, seed
        self.model = scratch / "model.safetensors"

    def train(self, file: Path, options: str) -> Measured:
        return charrnn(f"train {options} --seed {self.seed} --json --force --out", self.model, file)

    def shape(self) -> str:
        info = charrnn("info --json -m", self.model).json
        return f"{info['layers']} × {info['hidden']}"

    def score(self, file: Path, options: str) -> str:
        """The last model's loss on the last tenth of the file."""
        text, held_out = file.read_text("utf-8"), self.scratch / "held-out.txt"
        held_out.write_text(text[int(0.9 * len(text)) :], "utf-8")
        return f"{charrnn(f'score {options} --json -m', self.model, held_out).json['loss']:.4f}"

    def defaults(self) -> None:
        heading("text", "model", "seconds", "MB", "validation", "6-gram")
        for name, options in CORPORA.items():
            file = self.corpora / name
            run = self.train(file, options)
            losses = run.json["val_loss"], run.json["baselines"]["ngram"]
            costs = f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
            row(f"{file.name} {options}", self.shape(), *costs, *(f"{x:.3f}" for x in losses))

    def shakespeare(self, runs: list[str]) -> None:
        heading("options", "model", "seconds", "MB", "validation", "--window 256", "--adapt")
        file = self.corpora / "tinyshakespeare.txt"
        for options in runs:
            run = self.train(file, options)
            scores = (self.score(file, how) for how in ("--window 256", "--adapt"))
            costs = f"{run.seconds:.0f}", f"{run.megabytes:.0f}"
            row(options, self.shape(), *costs, f"{run.json['val_loss']:.4f}", *scores)

    def d2l(self) -> None:
        heading("cell", "seconds", "final perplexity", "greedy sample")
        for cell, options in D2L.items():
            run = self.train(
                self.corpora / "timemachine.txt", f"--preset d2l --cell {cell} {options}"
            )
            sample = charrnn(
                "sample --length 20 --temperature 0 --prefix", "it has", "-m", self.model
            )
            perplexity = math.exp(run.json["last_val_loss"])
            row(cell, f"{run.seconds:.0f}", f"{perplexity:.2f}", sample.out.rstrip("\n"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["defaults", "cells", "d2l"])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder, Path(scratch), options.seed)
        parts = {
            "defaults": bench.defaults,
            "cells": lambda: bench.shakespeare([f"--cell {cell}" for cell in D2L]),
            "d2l": bench.d2l,
        }
        if unknown := set(options.parts) - parts.keys():
            parser.error(f"there is no part called {min(unknown)}")
        for name in options.parts:
            parts[name]()


if __name__ == "__main__":
    main()
