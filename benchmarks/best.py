"""The figures of docs/measurements.md: --preset best, looking back, and stacks.

python benchmarks/best.py FOLDER [PART...]

FOLDER has the public corpora that corpora/README.md lists.
"""

import statistics
import time

from measure import heading, row
from ngrams import Tables, main, summary
from quality import CORPORA

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.backends.hardware import compiled_backend
from charrnn.backends.workers import Workers
from charrnn.cells import BUILT_IN
from charrnn.system.limits import core_count
from charrnn.text.batches import FileBatches
from charrnn.training.step import Trainer

PARTS = ["brief", "timed", "longer", "deeper", "equal", "samples", "costs", "stacks"]
COLUMNS = "text", "options", "model", "seconds", "MB", "validation"
OTHERS = {
    "surnames-train.csv": "--column surname --label-column language",
    "banking-train.csv": "--column text",
    "languages-train.csv": "--column text",
    "pushkin-cp1251.txt": "--encoding cp1251",
}
ENGLISH = "Quillon met Daverel at the mill. Daverel gave Quillon a letter, and Quillon read it to "
SPANISH = "Halló Quillón a Daverel en el molino. Daverel dio una carta a Quillón, y Quillón dijo a "
PREFIXES = {
    "tinyshakespeare.txt": (ENGLISH + "Daverel. ", "Quillon", "Daverel"),
    "kjv.txt": (ENGLISH + "Daverel. ", "Quillon", "Daverel"),
    "quijote.txt": (SPANISH + "Daverel: ", "Quillón", "Daverel"),
}


class Best(Tables):
    def timed_runs(self, name: str, *runs: str) -> None:
        file = self.library() if name == "python.txt" else self.corpora / name
        for options in runs:
            self.measure(file, options, lambda: self.score(file, "--window 256"))

    def brief(self) -> None:
        heading(*COLUMNS, "--window 256")
        for seed in self.seeds:
            self.seed = seed
            self.timed_runs("tinyshakespeare.txt", "--preset best --time 8", "--ngrams --time 8")

    def timed(self) -> None:
        heading(*COLUMNS, "--window 256")
        for name, seconds in (("tinyshakespeare.txt", 20), ("quijote.txt", 60), ("python.txt", 60)):
            self.timed_runs(name, f"--preset best --time {seconds}", f"--ngrams --time {seconds}")

    def longer(self) -> None:
        heading(*COLUMNS, "--window 256")
        self.timed_runs("kjv.txt", "--preset best --time 3m", "--preset best --time 10m")

    def deeper(self) -> None:
        heading(*COLUMNS, "--window 256")
        self.timed_runs("kjv.txt", "--preset best --time 10m --layers 2 --hidden 256")

    def equal(self) -> None:
        heading("text", "--time", "plain", "--ngrams", "--preset best")
        books = "timemachine.txt", "tinyshakespeare.txt"
        jobs = [(self.cut(name, size), "", 3) for name in books for size in (3_000, 30_000)]
        jobs += [(self.corpora / name, how, 6) for name, how in (CORPORA | OTHERS).items()]
        kinds = "", "--ngrams", "--preset best"
        for file, how, seconds in jobs:
            losses = [  # The kinds take turns, since the machine's speed drifts.
                [self.loss(file, f"{how} --time {seconds} {kind}", seed) for kind in kinds]
                for seed in self.seeds
            ]
            row(file.name, seconds, *map(summary, zip(*losses, strict=True)))

    def samples(self) -> None:
        heading("text", "options", "temperature", "use a name", "repeated runs", "at worst")
        for name, (prefix, *names) in PREFIXES.items():
            self.train(self.corpora / name, "--preset best --time 20")
            model = charrnn.load(self.model)
            for temperature in (1, 0.8, 0.5):
                options = {"temperature": temperature, "seed": 1}
                short = model.samples(400, prefix, length=300, **options)
                named = [any(one in text[len(prefix) :] for one in names) for text in short]
                runs = list(map(repeated, model.samples(40, length=2000, **options)))
                shares = statistics.fmean(named), statistics.fmean(runs), max(runs)
                row(name, "--preset best", temperature, *(f"{share:.1%}" for share in shares))

        heading("tunes", "validation", "temperature", "repeated runs of 12", "of 20")
        file = self.corpora / "irish.abc"
        real = file.read_text("utf-8").split("\n\n")
        row("the file's own", "", "", *(mean_repeated(real, size) for size in (12, 20)))
        for options in ("--ngrams", "--preset best"):
            loss = self.loss(file, f"--records --time 20 {options}", 1)
            for temperature in (1, 0.8):
                tunes = charrnn.load(self.model).samples(200, temperature=temperature, seed=1)
                row(
                    options,
                    f"{loss:.3f}",
                    temperature,
                    *(mean_repeated(tunes, n) for n in (12, 20)),
                )

    def costs(self) -> None:
        """A GRU of 96 units, beside the same with no lookback. They take short turns."""
        heading("text", "--lookback", "time of a step", "sampling speed")
        reaches = 0, 2048, 8192, 32768
        for name, steps in (("tinyshakespeare.txt", 10), ("sanguo.txt", 2)):
            text = (self.corpora / name).read_text("utf-8")
            shape = {"hidden": 96, "steps": 10 * steps, "backend": "compiled", "val_fraction": 0}
            models = [charrnn.train(text=text, lookback=reach, **shape) for reach in reaches]
            stepping, writing = step_seconds(models, text, steps), [[] for _ in models]
            for _ in range(15):
                for model, seconds in zip(models, writing, strict=True):
                    start = time.perf_counter()
                    model.sample(length=4000 * steps, seed=1, backend="compiled")
                    seconds.append(time.perf_counter() - start)
            for n, reach in enumerate(reaches[1:], 1):
                row(name, reach, ratio(stepping[n], stepping[0]), ratio(writing[0], writing[n]))

    def stacks(self) -> None:
        depths = 1, 2, 3, 4, 8
        heading("cell", *map(str, depths))
        file = self.cut("tinyshakespeare.txt", 300_000)
        for cell in BUILT_IN:
            own = depths if cell in ("gru", "gru-residual") else depths[:-1]
            runs = charrnn.compare(file, cell=cell, layers=own, hidden=96, steps=300, seed=1)
            row(cell, *(f"{run['val_loss']:.2f}" for run in runs))


def step_seconds(models: list[charrnn.Model], text: str, steps: int) -> list[list[float]]:
    """For each model, the time of each of its turns. Every other row has a full history."""
    backend, saved = compiled_backend("auto"), list(map(checkpoint_of, models))
    ids = saved[0].tokenizer.vocabulary.encode(text)
    batches, seconds = FileBatches(ids, [0], 32, 64, 1, len(ids)), [[] for _ in models]
    with Workers(backend, core_count()) as workers:
        trainers = [Trainer(one.weights.copy(backend), workers, clip=1) for one in saved]
        states = [trainer.network.zero_state(32) for trainer in trainers]
        for state in states:
            state.history[::2] = ids[: state.history.shape[1]]
        for first in range(1, 30 * steps, steps):
            for trainer, state, own in zip(trainers, states, seconds, strict=True):
                start = time.perf_counter()
                for step in range(first, first + steps):
                    trainer.step(batches.at(step), state, 0.001, step)
                own.append(time.perf_counter() - start)
    return seconds


def repeated(text: str, size: int = 20) -> float:
    """The share of its runs of this size that have come before."""
    runs = [text[start : start + size] for start in range(len(text) - size + 1)]
    return 1 - len(set(runs)) / len(runs) if runs else 0


def mean_repeated(texts: list[str], size: int) -> str:
    return f"{statistics.fmean(repeated(text, size) for text in texts):.1%}"


def ratio(above: list[float], below: list[float]) -> str:
    return f"{statistics.median(a / b for a, b in zip(above, below, strict=True)):.2f}"


if __name__ == "__main__":
    main(Best, __doc__, PARTS, "--preset best", "--preset best --layers 2")
