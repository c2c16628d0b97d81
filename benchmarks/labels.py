"""Labels and filters in docs/measurements.md, from the public corpora of corpora/README.md.

python benchmarks/labels.py FOLDER [sharing] [percentiles] [filtering]
"""

import csv
import hashlib
import json
import os
import random
import statistics
from collections import Counter
from pathlib import Path

from measure import Bench, charrnn, heading, row, run_parts

COLUMNS = "--column surname --label-column language"
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
LISTS = {"names.txt": "--lines", "smiles.txt": "--lines", "quijote.txt": "--time 30s"}
FILTERED = ["surnames", "banking", "languages", "names", "smiles"]
RARE = 0.02  # A label with a smaller share of the training rows is rare.


def rows_of(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def mash(draw: random.Random) -> str:
    """Six to twelve keys, mostly from one row of the keyboard."""
    usual = draw.choice(KEYBOARD)
    rows = (usual if draw.random() < 0.7 else draw.choice(KEYBOARD) for _ in range(12))
    return "".join(map(draw.choice, rows))[: draw.randint(6, 12)]


def thirds(path: Path) -> tuple[list[str], list[str]]:
    """Two thirds of the distinct lines to train on, and one that the model never sees."""
    sides: tuple[list[str], list[str]] = ([], [])
    for line in path.read_text("utf-8-sig").split("\n"):
        if line.strip():
            sides[hashlib.sha256(line.encode()).digest()[0] % 3 == 0].append(line)
    return sides


def above(percentiles: list[float], threshold: float = 99) -> str:
    return f"{statistics.fmean(p > threshold for p in percentiles):.2%}" if percentiles else ""


def processor_seconds(words: str, *arguments: object) -> float:
    before = os.times()
    charrnn(words, *arguments)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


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
        heading("text", "unseen lines", "flagged", "shortest fifth", "longest fifth", "mash")
        draw, model = random.Random(0), self.model
        for name, options in LISTS.items():
            sides = thirds(self.corpora / name)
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

    def filtering(self) -> None:
        """The share of unseen rows above 99, unless a column names another threshold."""
        heading(
            "text", "options", "rows", "as typed", "small", "capitals", "above 99.9",
            "rare labels", "mash", "seconds", "classify's",
        )  # fmt: skip
        for name in FILTERED:
            if name in ("names", "smiles"):
                seen, unseen = thirds(self.corpora / f"{name}.txt")
                self.train(self.lines("seen.txt", seen), "--lines")
                self.filter(name, [[line, ""] for line in unseen], Counter())
            else:
                train, test = (self.corpora / f"{name}-{part}.csv" for part in ("train", "test"))
                columns = COLUMNS if name == "surnames" else "--column text --label-column label"
                self.train(train, columns)
                self.filter(name, rows_of(test), Counter(label for _, label in rows_of(train)))

    def filter(self, name: str, rows: list[list[str]], counts: Counter[str]) -> None:
        """Measure the last model. `counts` has the training rows of each label."""
        draw, table = random.Random(0), self.scratch / "rows.csv"
        mashed = [[mash(draw), draw.choice(rows)[1]] for _ in range(1000)]
        is_rare = [counts[label] < RARE * counts.total() for _, label in rows]

        def ranked(rows: list[list[str]], options: str) -> list[float]:
            with table.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([["text", "label"], *rows])
            out = charrnn(f"score --per-line --json --column text {options} -m", self.model, table)
            return [json.loads(line)["percentile"] for line in out.out.split("\n") if line]

        for options in ["", "--exact-case"] + (["--label-column label"] if counts else []):
            caught, small, capitals, typed = (
                ranked([[case(text), label] for text, label in some], options)
                for some, case in ((mashed, str), (rows, str.lower), (rows, str.upper), (rows, str))
            )
            rare = [found for found, wanted in zip(typed, is_rare, strict=True) if wanted]
            commands = [f"score --above 99 {options}", "classify"][: 2 if counts else 1]
            seconds = [
                processor_seconds(f"{command} --column text --threads 1 -m", self.model, table)
                for command in commands
            ]
            row(
                name, options, f"{len(rows):,}", above(typed), above(small), above(capitals),
                above(typed, 99.9), above(rare), above(caught), *(f"{one:.1f}" for one in seconds),
            )  # fmt: skip


if __name__ == "__main__":
    run_parts(Labels, ["sharing", "percentiles", "filtering"], __doc__)
