"""Sharing and percentiles in docs/measurements.md, from the public corpora of corpora/README.md.

python benchmarks/labels.py FOLDER [sharing] [percentiles]
"""

import csv
import hashlib
import json
import random
import statistics
from pathlib import Path

from measure import Bench, charrnn, heading, row, run_parts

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


class Labels(Bench):
    def lines(self, name: str, lines: list[str]) -> Path:
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return self.scratch / name

    def sharing(self) -> None:
        heading("label", "names", "loss in the one model", "in a model of its own")
        files = [self.corpora / f"surnames-{part}.csv" for part in ("train", "test")]
        train, test = map(rows_of, files)
        self.train(files[0], COLUMNS)
        shared = self.model.rename(self.scratch / "shared")
        for label in sorted({label for _, label in train}):
            names, unseen = ([n for n, its in rows if its == label] for rows in (train, test))
            if len(names) < 300:
                self.train(self.lines("own.txt", names), "--lines")
                file = self.lines("unseen.txt", unseen)
                losses = (
                    charrnn("score --json", file, *options).json["loss"]
                    for options in (["-m", shared, "--label", label], ["-m", self.model])
                )
                row(label, len(names), *(f"{loss:.3f}" for loss in losses))

    def percentiles(self) -> None:
        """A third of the distinct lines is never shown to the model, not even as held-out text."""
        heading("text", "unseen lines", "flagged", "shortest fifth", "longest fifth", "mash")
        draw, model = random.Random(0), self.model
        for name, options in LISTS.items():
            text = (self.corpora / name).read_text("utf-8-sig")
            lines = [line for line in text.split("\n") if line.strip()]
            sides: tuple[list[str], list[str]] = ([], [])
            for line in lines:
                sides[hashlib.sha256(line.encode()).digest()[0] % 3 == 0].append(line)
            fraction = 3000 / len(sides[0])
            if "--lines" not in options:  # Otherwise its last pages would be held out.
                draw.shuffle(sides[0])
            self.train(self.lines("seen.txt", sides[0]), f"{options} --val-fraction {fraction}")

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


if __name__ == "__main__":
    run_parts(Labels, ["sharing", "percentiles"], __doc__)
