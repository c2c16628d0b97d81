"""A trained model, and all that can be done with one."""

import itertools
import pickle
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.analysis.gates import Gates, read_gates
from charrnn.api.files import Note, Outputs, PathLike, path_of, several, sources
from charrnn.backends.choice import backend_for, load_backend
from charrnn.backends.workers import Workers, single_threaded
from charrnn.export.to_onnx import to_onnx
from charrnn.export.to_torch import to_torch
from charrnn.inference import generation, scoring
from charrnn.inference.generation import Generation, Piece
from charrnn.inference.sampler import Sampler, probabilities
from charrnn.inference.scoring import Score, Scorer
from charrnn.network.checkpoint import Checkpoint, serialize
from charrnn.network.network import Network
from charrnn.settings.options import LENGTHS, TEMPERATURE, checked, draw_seed, read_option
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.system.limits import core_count
from charrnn.text.reading import Reader, clean, ignore, total_bytes
from charrnn.training.adapting import AdaptingScorer
from charrnn.training.state import RunLog

TRIES_PER_SAMPLE = 100  # for `unique` and `novel_against`
TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # of a sample, for choosing a backend
LONG_PIPE = 16_000  # A pipe with this many characters waiting at the start is taken to be long.
EXPORTS = {
    "onnx": to_onnx,
    "torch": to_torch,
    "weights": lambda saved: serialize(saved._replace(state=None)),
}


class Model:
    """Comes from `train` or `load`. It never changes, so any number of threads may use it."""

    def __init__(self, saved: Checkpoint, path: Path | None, note: Note) -> None:
        self._saved, self._path, self._note = saved, path, note
        self._weights, self._tokenizer = saved.weights, saved.tokenizer
        self._config, self._options = saved.weights.config, saved.tokenizer.options

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(note := self._note)
        except (pickle.PicklingError, AttributeError, TypeError):  # A lambda cannot be sent along.
            note = ignore
        return Model, (self._saved, self._path, note)

    def __repr__(self) -> str:
        return f"<charrnn.Model: {self.cell}, {self.parameters:,} parameters>"

    @property
    def cell(self) -> str:
        return self._config.cell

    @property
    def parameters(self) -> int:
        return self._config.count()

    @property
    def mode(self) -> str:
        """What it was trained on: "text", "lines" or "records"."""
        return self._options.mode

    @property
    def vocabulary(self) -> list[str | None]:
        """The characters by index, with None for the unknown symbol."""
        return self._tokenizer.to_json()["vocabulary"]

    @property
    def weights(self) -> dict[str, Array]:
        """A read-only array for each parameter, such as "layers.0.U"."""
        named = self._weights.named
        return {name: np.asarray(named[name].data.toreadonly()) for name in self._config.shapes()}

    @property
    def training(self) -> dict[str, Any] | None:
        """The figures of its run, and its `settings`. None for an imported model."""
        log = self._log()
        return log.summary() | {"settings": log.recipe.settings()} if log else None

    @property
    def history(self) -> dict[str, Any] | None:
        """The curves of its run, as `inspect training --json` has them. None if it was imported."""
        log = self._log()
        return log.history.curves() | {"clip": log.recipe.clip or None} if log else None

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a checkpoint, whole or not at all. An existing file needs `force`."""
        with Outputs([(path_of(path), serialize)], force).claimed([]) as save:
            save(self._saved)

    def export(self, path: PathLike, format: str, *, force: bool = False) -> None:
        """Write it as "onnx", "torch" (a state dict) or "weights" (no training state)."""
        content = EXPORTS[read_option("format", format)]
        with Outputs([(path_of(path), content)], force).claimed([self._path]) as save:
            save(self._saved)

    def sample(self, prefix: str = "", **options: Any) -> str:
        """One sample, prefix included. The options are those of `stream`."""
        if "count" in options:
            raise UsageError("sample() makes one. For several, use samples(count).")
        return "".join(self.stream(prefix, **options))

    def samples(self, count: int, prefix: str = "", **options: Any) -> list[Piece]:
        """`count` samples, or fewer if `unique` or `novel_against` cannot be met."""
        return list(generation.whole_samples(self.stream(prefix, count=count, **options)))

    @checked
    def stream(
        self,
        prefix: str = "",
        *,
        count: int = 1,
        length: int | None = None,
        temperature: float = TEMPERATURE,
        top_k: int | None = None,
        top_p: float | None = None,
        stop: str | Sequence[str] = (),
        unique: bool = False,
        novel_against: PathLike | Iterable[PathLike] | None = None,
        encoding: str = "utf-8",
        seed: int | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> Generator[Piece, None, None]:
        """The text of `count` samples as it is made, one sample after another."""
        prefix, stops = self._prefix(prefix), list(map(self._stop, several(stop)))
        most = LENGTHS[self.mode] if length is None else length
        files = sources(novel_against, None)
        known = self._known(files, encoding)
        expected = count * min(most, TYPICAL_LENGTHS.get(self.mode, most))
        workers = self._workers(expected, min(count, generation.MAX_ROWS), backend, threads)
        sampler = Sampler(temperature, top_k, top_p, draw_seed() if seed is None else seed)

        def pieces() -> Generator[Piece, None, None]:
            with workers:
                drawn = Generation(
                    self._weights, self._tokenizer, workers, sampler, prefix, most, stops
                )
                if unique or files:
                    yield from drawn.accepted(count, TRIES_PER_SAMPLE * count, unique, known)
                else:
                    yield from drawn.pieces(count)

        return pieces()

    @checked
    @single_threaded()
    def next(self, prefix: str = "", *, backend: str = "auto") -> dict[str, float]:
        """The probability of each character coming next, likeliest first."""
        prefix = self._prefix(prefix)
        network = Network(self._weights, self._workers(len(prefix), 1, backend, 1).backend)
        p = probabilities(generation.next_logits(network, self._tokenizer, prefix))[0, 1:]
        characters = self._tokenizer.vocabulary.characters
        return {characters[i]: float(p[i]) for i in np.argsort(-p, kind="stable")}

    @single_threaded()
    def gates(self, text: str) -> Gates:
        """Every gate, candidate and state as the model reads `text`."""
        return read_gates(self._weights, self._tokenizer, self._prefix(text))

    @checked
    @single_threaded()
    def score(
        self,
        text: str | Iterable[str] | None = None,
        *,
        files: PathLike | Iterable[PathLike] = (),
        window: int | None = None,
        adapt: bool = False,
        encoding: str = "utf-8",
        backend: str = "auto",
        threads: int | None = None,
    ) -> Score:
        """All of these strings and files together. Each starts from the zero state."""
        if window and self.mode != "text":
            raise UsageError("--window is for running text: each line or record starts afresh.")
        paths, reader = sources(files, text), Reader(encoding, self._note)
        size, texts = total_bytes(paths), [reader.chunks(path) for path in paths]
        if size is None:
            first = next(texts[0], "")
            size, texts[0] = len(first), itertools.chain([first], texts[0])
            size = 10**9 if size > LONG_PIPE else size
        rows = scoring.MAX_ROWS if window or self.mode != "text" else 1
        if adapt:  # It goes one row at a time, forward and back, and repacks the weights often.
            size, rows, threads = 6 * size, 1, threads or 1
        with self._workers(size, rows, backend, threads) as workers:
            scorer = (AdaptingScorer if adapt else Scorer)(self._weights, self._tokenizer, workers)
            return sum((scorer.text(chunks, window) for chunks in texts), Score())

    @checked
    @single_threaded()
    def score_lines(
        self, lines: Iterable[str], *, backend: str = "auto", threads: int | None = None
    ) -> list[Score]:
        """A score for each line, as if it were a file of its own."""
        texts = [clean(line, "A line").removesuffix("\n") for line in several(lines)]
        if isinstance(lines, str) or any("\n" in text for text in texts):
            raise UsageError("Give a list of lines, with no line break inside any of them.")
        size, rows = sum(map(len, texts)), max(1, min(len(texts), scoring.MAX_ROWS))
        with self._workers(size, rows, backend, threads) as workers:
            return Scorer(self._weights, self._tokenizer, workers).lines(texts)

    def _log(self) -> RunLog | None:
        training = self._saved.training
        return (
            None
            if training is None
            else RunLog.from_json(training, self._path or Path("The model"))
        )

    def _workers(self, characters: int, rows: int, backend: str, threads: int | None) -> Workers:
        """For scoring or sampling this many characters, `rows` of them at a time."""
        # The wider the batch, the less NumPy lags: at 1,024 rows, compiling saves a fifth as much.
        work = self.parameters * characters / (1 + rows / 256)
        name = backend_for(backend, work, characters / rows * self._config.layers)
        return Workers(load_backend(name, self._note), threads or core_count())

    def _prefix(self, prefix: str) -> str:
        prefix = self._options.prefix(clean(prefix, "The text"))
        if unknown := sorted(set(prefix) - set(self._tokenizer.vocabulary.characters)):
            listed = ", ".join(map(repr, unknown[:10])) + (", ..." if len(unknown) > 10 else "")
            self._note(f"Warning: the model has never seen {listed}, and reads that as unknown.")
        return prefix

    def _stop(self, text: str) -> str:
        if not (text := clean(text, "--stop")):
            raise UsageError("--stop needs some text to stop at.")
        if self._options.letters_only and replace(self._options, lower=False).apply(text) != text:
            raise UsageError("This model writes only letters and spaces. Give --stop only those.")
        return self._options.apply(text)

    def _known(self, files: Sequence[str], encoding: str) -> Callable[[str], bool]:
        """A test of whether a sample is an example in these files, or a part of their text."""
        texts = map(Reader(encoding, self._note).chunks, files)
        if self._options.boundary:
            groups = itertools.chain.from_iterable(map(self._options.examples, texts))
            return {text for group in groups for text in group}.__contains__
        whole = ["".join(self._options.running(chunks)) for chunks in texts]
        return lambda sample: any(sample in text for text in whole)
