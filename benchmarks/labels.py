"""The figures of docs/labels.md, from the public corpora that corpora/README.md lists.

python benchmarks/labels.py FOLDER [accuracy] [sharing] [speed] [percentiles]
"""

import argparse
import csv
import hashlib
import json
import random
import statistics
import tempfile
from pathlib import Path

from measure import charrnn, heading, row

COLUMNS = "--column surname --label-column language"
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
LISTS = {"names.txt": "--lines", "smiles.txt": "--lines", "quijote.txt": "--time 30s"}


def rows_of(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def mash(draw: random.Random) -> str:
    """Six to twelve keys, mostly from one row of the keyboard."""
    usual = draw.choice(KEYBOARD)
    rows = (usual if draw.random() < 0.7 else draw.choice(KEYBOARD) for _ in range(12))
    return "".join(map(draw.choice, rows))[: draw.randint(6, 12)]


class Bench:
    def __init__(self, corpora: Path, scratch: Path, seeds: list[int]) -> None:
        self.corpora, self.scratch, self.seeds = corpora, scratch, seeds
        self.train, self.test = (corpora / f"surnames-{part}.csv" for part in ("train", "test"))
        self.seconds: dict[Path, float] = {}

    def surnames(self, seed: int, options: str = "") -> Path:
        model = self.scratch / f"surnames{seed}{options}"
        if model not in self.seconds:
            command = f"train {COLUMNS} {options} --seed {seed} --out"
            self.seconds[model] = charrnn(command, model, self.train).seconds
        return model

    def lines(self, name: str, lines: list[str]) -> Path:
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return self.scratch / name

    def accuracy(self) -> None:
        heading("options", "seed", "seconds", "accuracy", "macro recall", "calibration error")
        for options, prior in (("", "counts"), ("--negatives 0", "counts"), ("", "uniform")):
            for seed in self.seeds:
                model = self.surnames(seed, options)
                command = f"classify {COLUMNS} --prior {prior} --json -m"
                found = charrnn(command, model, self.test).json
                figures = (f"{found[key]:.1%}" for key in ("accuracy", "macro_recall"))
                time, error = f"{self.seconds[model]:.0f}", f"{found['calibration_error']:.3f}"
                row(f"{options} --prior {prior}", seed, time, *figures, error)

    def sharing(self) -> None:
        heading("label", "names", "loss in the one model", "in a model of its own")
        train, test, own = rows_of(self.train), rows_of(self.test), self.scratch / "own"
        for label in sorted({label for _, label in train}):
            names, unseen = ([n for n, its in rows if its == label] for rows in (train, test))
            if len(names) < 300:
                command = f"train --lines --seed {self.seeds[0]} --force --out"
                charrnn(command, own, self.lines("own.txt", names))
                file, shared = self.lines("unseen.txt", unseen), self.surnames(self.seeds[0])
                losses = (
                    charrnn("score --json", file, *options).json["loss"]
                    for options in (["-m", shared, "--label", label], ["-m", own])
                )
                row(label, len(names), *(f"{loss:.3f}" for loss in losses))

    def speed(self) -> None:
        heading("different rows", "seconds", "rows a minute", "peak MB")
        names, draw = [name for name, _ in rows_of(self.train)], random.Random(0)
        made: dict[str, None] = {}
        while len(made) < 400_000:
            first, second = draw.choices(names, k=2)
            made[first[: len(first) // 2] + second[len(second) // 2 :]] = None
        for count in (100_000, 400_000):
            file = self.lines("rows.csv", ["surname", *(f'"{name}"' for name in made)][: 1 + count])
            run = charrnn("classify --column surname -m", self.surnames(self.seeds[0]), file)
            rate = f"{60 * count / run.seconds:,.0f}"
            row(f"{count:,}", f"{run.seconds:.0f}", rate, f"{run.megabytes:.0f}")

    def percentiles(self) -> None:
        """A third of the distinct lines is never shown to the model, not even as held-out text."""
        heading("text", "unseen lines", "flagged", "shortest fifth", "longest fifth", "mash")
        draw, model = random.Random(0), self.scratch / "lines"
        for name, options in LISTS.items():
            text = (self.corpora / name).read_text("utf-8-sig")
            lines = [line for line in text.split("\n") if line.strip()]
            sides: tuple[list[str], list[str]] = ([], [])
            for line in lines:
                sides[hashlib.sha256(line.encode()).digest()[0] % 3 == 0].append(line)
            fraction = 3000 / len(sides[0])
            if (
                "--lines" not in options
            ):  # Otherwise the held-out lines are those of its last pages.
                draw.shuffle(sides[0])
            command = f"train {options} --val-fraction {fraction} --seed {self.seeds[0]} --force"
            charrnn(command, self.lines("seen.txt", sides[0]), "--out", model)

            def flagged(lines: list[str]) -> list[bool]:
                out = charrnn(
                    "score --per-line --json -m", model, self.lines("some.txt", lines)
                ).out
                return [json.loads(line)["percentile"] > 99 for line in out.split("\n") if line]

            found, fifth = flagged(sorted(sides[1], key=len)), len(sides[1]) // 5
            groups = (
                found,
                found[:fifth],
                found[-fifth:],
                flagged([mash(draw) for _ in range(1000)]),
            )
            row(name, f"{len(found):,}", *(f"{statistics.fmean(g):.1%}" for g in groups))


def main() -> None:
    parts = ["accuracy", "sharing", "speed", "percentiles"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder, Path(scratch), options.seeds)
        for name in options.parts:
            getattr(bench, name)()


if __name__ == "__main__":
    main()
