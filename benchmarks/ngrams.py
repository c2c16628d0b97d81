"""The figures for n-gram tables and imitation in docs/measurements.md.

python benchmarks/ngrams.py FOLDER [quarter] [longer] [small] [costs] [trials]

FOLDER has the public corpora that corpora/README.md lists.
"""

import argparse
import random
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import heading, row
from quality import Bench

from charrnn import load

TRIALS = [
    "", "--hidden 64 --steps 4000", "--hidden 160 --steps 1500", "--ngram-order 5",
    "--ngram-order 12", "--ngram-width 64 --ngram-rows 107000", "--ngram-lr 0.4", "--ngram-lr 2.5",
    "--ngram-decay 0", "--ngram-decay 12",
]  # fmt: skip


class Tables(Bench):
    seeds = range(1, 2)

    def cut(self, name: str, size: int) -> Path:
        path = self.scratch / f"{Path(name).stem}-{size}.txt"
        path.write_text((self.corpora / name).read_text("utf-8-sig")[:size], "utf-8")
        return path

    def library(self) -> Path:
        """Ten million characters of Python's own source, its files in a fixed random order."""
        files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
        files = [file for file in files if "site-packages" not in file.parts]
        random.Random(0).shuffle(files)
        text = "".join(file.read_text("utf-8", "ignore").replace("\0", "") for file in files)
        (path := self.scratch / "python.txt").write_text(text[:10_000_000], "utf-8")
        return path

    def measure(self, file: Path, options: str, *more: Callable[[], str]) -> None:
        run = self.train(file, options)
        costs = f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
        figures = [figure() for figure in more]
        row(file.name, options, self.shape(), *costs, f"{run.json['val_loss']:.4f}", *figures)

    def quarter(self) -> None:
        heading("text", "options", "model", "seconds", "MB", "validation", "--window 256")
        books = [self.corpora / name for name in ("tinyshakespeare.txt", "quijote.txt")]
        for file in (*books, self.library()):
            for options in ("--ngrams --time 20s", "--time 80s"):
                self.measure(file, options, lambda file=file: self.score(file, "--window 256"))

    def longer(self) -> None:
        heading("text", "options", "model", "seconds", "MB", "validation")
        for options in ("--ngrams --time 3m", "--ngrams --time 10m", "--time 10m"):
            self.measure(self.corpora / "quijote.txt", options)

    def loss(self, file: Path, options: str, seed: int) -> float:
        return Bench(self.corpora, self.scratch, seed).train(file, options).json["val_loss"]

    def small(self) -> None:
        heading("text", "6-gram", "--imitation 0", "defaults")
        for name in ("timemachine.txt", "tinyshakespeare.txt", "turgenev.txt"):
            for file in (self.cut(name, 3_000), self.cut(name, 30_000)):
                ngram = self.train(file, "--steps 1").json["baselines"]["ngram"]
                both = ([self.loss(file, o, s) for s in self.seeds] for o in ("--imitation 0", ""))
                row(file.name, f"{ngram:.3f}", *map(summary, both))

    def costs(self) -> None:
        heading("text", "options", "peak MB", "checkpoint MB", "weights MB", "sampling", "copied")
        books = "".join(
            (self.corpora / n).read_text("utf-8-sig")
            for n in ("tinyshakespeare.txt", "quijote.txt")
        )
        (large := self.scratch / "3-MB.txt").write_text(books[:3_000_000], "utf-8")
        for file in (self.cut("quijote.txt", 200_000), large):
            for options in ("--hidden 128", "--hidden 128 --ngrams"):
                run, model = self.train(file, f"{options} --time 15"), load(self.model)
                model.export(weights := self.scratch / "weights", "weights", force=True)
                sizes = (f"{path.stat().st_size / 1e6:.1f}" for path in (self.model, weights))
                seconds = []
                for _ in range(5):
                    start = time.perf_counter()
                    sample = model.sample(length=50_000, seed=1, backend="compiled")
                    seconds.append(time.perf_counter() - start)
                runs = copied_runs(sample[:5000], file.read_text("utf-8"))
                speed, copied = 50_000 / min(seconds), f"{statistics.fmean(runs):.1f}, {max(runs)}"
                row(file.name, options, f"{run.megabytes:.0f}", *sizes, f"{speed:,.0f}", copied)

    def trials(self) -> None:
        """Each takes about the same time."""
        heading("text", "options", "model", "seconds", "MB", "validation")
        for change in TRIALS:
            self.measure(
                self.corpora / "quijote.txt", f"--ngrams --hidden 96 --steps 2800 {change}"
            )


def summary(losses: Sequence[float]) -> str:
    """The mean, and its standard error."""
    error = f" ± {statistics.stdev(losses) / len(losses) ** 0.5:.3f}" if len(losses) > 1 else ""
    return f"{statistics.fmean(losses):.3f}{error}"


def copied_runs(sample: str, text: str) -> list[int]:
    """The lengths of the pieces, if the sample is cut only where it must leave the text."""
    runs, start = [], 0
    while start < len(sample):
        length, at = 1, 0
        while start + length < len(sample):
            if (at := text.find(sample[start : start + length + 1], at)) < 0:
                break
            length += 1
        runs.append(length)
        start += length
    return runs


def main(kind: type[Tables], doc: str, parts: list[str], *models: str) -> None:
    """Run the parts that the command line names. `models` are the options to compile first."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", type=int, default=3, help="for means with a standard error")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = kind(options.folder, Path(scratch), 1)
        bench.seeds = range(1, options.seeds + 1)
        for model in ("", "--ngrams", *models):
            bench.train(options.folder / "timemachine.txt", f"--backend compiled --steps 2 {model}")
        for name in options.parts:
            getattr(bench, name)()


if __name__ == "__main__":
    main(Tables, __doc__, ["quarter", "longer", "small", "costs", "trials"])
