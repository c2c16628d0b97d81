"""What --preset best gains and costs, and how stacks of layers learn.

python benchmarks/best.py FOLDER [brief] [timed] [long] [deeper] [equal] [costs] [stacks]

The part `long` needs the novels, in ../novels/NAME beside FOLDER, as ready_models/make.py leaves
them.
"""

import lzma
import random
import statistics
import sysconfig
import time
from pathlib import Path

from measure import Bench, heading, row, run_parts, summary
from quality import CORPORA

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.corpus.batches import FileBatches
from charrnn.engine.backends.loading import compiled_backend
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.step import Trainer
from charrnn.system.limits import core_count

PARTS = ["brief", "timed", "long", "deeper", "equal", "costs", "stacks"]
KINDS = "--ngrams", "--preset best"
OTHERS = {
    "tinyshakespeare.txt": "",
    "turgenev.txt": "",
    "irish.abc": "--records",
    "surnames-train.csv": "--column surname --label-column language",
    "banking-train.csv": "--column text",
    "languages-train.csv": "--column text",
    "pushkin-cp1251.txt": "--encoding cp1251",
}
FIRST_NOVELS = {"english": 56, "spanish": 50, "russian": 120}  # where each cut of 5 MB begins
ENGLISH = "Quillon met Daverel at the mill. Daverel gave Quillon a letter, and Quillon read it to "
SPANISH = "Halló Quillón a Daverel en el molino. Daverel dio una carta a Quillón, y Quillón dijo a "


class Best(Bench):
    def library(self) -> Path:
        """Ten million characters of Python's own source, its files in a fixed random order."""
        files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
        files = [file for file in files if "site-packages" not in file.parts]
        random.Random(0).shuffle(files)
        text = "".join(file.read_text("utf-8", "ignore").replace("\0", "") for file in files)
        (path := self.scratch / "python.txt").write_text(text[:10_000_000], "utf-8")
        return path

    def brief(self) -> None:
        jobs = [
            (self.corpora / "tinyshakespeare.txt", f"--preset best --time {n}") for n in (8, 10)
        ]
        for seed in self.seeds:
            self.runs(jobs, "--window 256", seed=seed)

    def timed(self) -> None:
        books = (self.corpora / "tinyshakespeare.txt", 20), (self.corpora / "quijote.txt", 60)
        times = *books, (self.library(), 60)
        self.runs([(f, f"{kind} --time {n}") for f, n in times for kind in KINDS], "--window 256")

    def long(self) -> None:
        for language, first in FIRST_NOVELS.items():
            books = sorted((self.corpora.parent / "novels" / language).glob("*.xz"))[first:]
            content = b"\n\n".join(lzma.decompress(book.read_bytes()) for book in books)
            file = self.scratch / f"{language}.txt"
            file.write_text(content[:5_000_000].decode("utf-8", "ignore"), "utf-8")
            self.runs([(file, "--preset best --time 5m")])

    def deeper(self) -> None:
        file, usual = self.corpora / "kjv.txt", "--preset best --time 2m"
        self.runs([(file, usual), (file, f"{usual} --layers 2 --hidden 128")])

    def equal(self) -> None:
        heading("text", "--time", *KINDS)
        jobs = [(self.cut("timemachine.txt", size), "", 4) for size in (3_000, 30_000)]
        jobs += [(self.corpora / name, how, 8) for name, how in (CORPORA | OTHERS).items()]
        for file, how, seconds in jobs:
            losses = [  # The kinds take turns, since the machine's speed drifts.
                [self.loss(file, f"{how} --time {seconds} {kind}", seed) for kind in KINDS]
                for seed in self.seeds
            ]
            row(file.name, seconds, *map(summary, zip(*losses, strict=True)))

    def costs(self) -> None:
        """A GRU of 96 units, beside the same with no lookback. They take short turns."""
        heading("--lookback", "time of a step")
        text, reaches = (self.corpora / "tinyshakespeare.txt").read_text("utf-8"), (2048, 32768)
        shape = {"hidden": 96, "steps": 100, "backend": "compiled", "val_fraction": 0}
        models = [charrnn.train(text=text, lookback=reach, **shape) for reach in (0, *reaches)]
        without, *others = step_seconds(models, text, 10)
        for reach, seconds in zip(reaches, others, strict=True):
            ratios = (a / b for a, b in zip(seconds, without, strict=True))
            row(reach, f"{statistics.median(ratios):.2f}")

    def stacks(self) -> None:
        heading("cell", "validation loss, by layers")
        file = self.cut("tinyshakespeare.txt", 300_000)
        for cell in BUILT_IN:
            depths = {"gru": (1, 2, 3, 4, 8), "gru-residual": (1, 8)}.get(cell, (1, 4))
            runs = charrnn.compare(file, cell=cell, layers=depths, hidden=96, steps=300, seed=1)
            row(cell, ", ".join(f"{r['settings']['layers']}: {r['val_loss']:.2f}" for r in runs))


def step_seconds(models: list[charrnn.Model], text: str, steps: int) -> list[list[float]]:
    """For each model, the time of each of its turns. Every other row has a full history."""
    saved = list(map(checkpoint_of, models))
    backend = compiled_backend("auto", hidden=saved[0].config.hidden)
    ids = saved[0].tokenizer.vocabulary.encode(text)
    batches, seconds = FileBatches(ids, [0], 32, 64, 1, len(ids)), [[] for _ in models]
    with Workers(backend, core_count()) as workers:
        trainers = [Trainer(one.weights.copy(backend), workers, clip=1) for one in saved]
        states = [trainer.network.zero_state(32) for trainer in trainers]
        for state in states:
            state.past_ids[::2] = ids[: state.past_ids.shape[1]]
        for first in range(1, 30 * steps, steps):
            for trainer, state, own in zip(trainers, states, seconds, strict=True):
                start = time.perf_counter()
                for step in range(first, first + steps):
                    trainer.step(batches.at(step), state, 0.001, step)
                own.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    run_parts(Best, PARTS, __doc__, *KINDS, "--preset best --layers 2")
