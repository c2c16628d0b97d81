"""A trained model, and all that can be done with one."""

import itertools
from collections.abc import Callable, Container, Generator, Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from charrnn.analysis.gates import Gates, trace_gates
from charrnn.api.arguments import PathLike, path_of, several, sources, whole, workers_for
from charrnn.backends.workers import own_settings
from charrnn.errors import UsageError
from charrnn.inference import sampling
from charrnn.inference.choosing import Chooser
from charrnn.inference.sampling import Piece, Request, Sampler
from charrnn.inference.scoring import MAX_ROWS, Score, Scorer
from charrnn.model import checkpoint
from charrnn.model.network import Network
from charrnn.text.options import TextOptions
from charrnn.text.reading import Reader, clean, ignore, total_bytes
from charrnn.training.adapting import AdaptingScorer
from charrnn.training.defaults import draw_seed
from charrnn.training.recipe import read_setting
from charrnn.training.record import Record

TEMPERATURE = 0.8
LENGTHS = {"text": 500, "lines": 1_000, "records": 10_000}
TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # Examples end by themselves, well short of those.
LONG_PIPE = 16_000  # A pipe with this many characters waiting at the start is taken to be long.


class Sampling(TypedDict, total=False):
    """The keywords of `Model.stream`."""

    length: int | None
    temperature: float
    top_k: int | None
    top_p: float | None
    stop: str | Sequence[str]
    unique: bool
    novel_against: PathLike | None
    encoding: str
    seed: int | None
    backend: str
    threads: int | None


def load(path: PathLike, *, on_note: Callable[[str], None] | None = None) -> "Model":
    """Open a checkpoint. `on_note` hears the warnings that the command line would print."""
    path = Path(path_of(path))
    return Model(checkpoint.load(path, with_state=True), path, on_note or ignore)


def _is_letters(text: str) -> bool:
    return TextOptions(letters_only=True).apply(clean(text, "--stop")) == clean(text, "--stop")


class Model:
    """Comes from `train` or `load`. It never changes, so any number of threads may use it."""

    def __init__(
        self, saved: checkpoint.Checkpoint, path: Path | None, note: Callable[[str], None]
    ) -> None:
        self._saved, self._model, self._path, self._note = saved, saved.model, path, note

    def __repr__(self) -> str:
        return f"<charrnn.Model: {self.cell}, {self.parameters:,} parameters>"

    @property
    def cell(self) -> str:
        return self._model.config.cell

    @property
    def parameters(self) -> int:
        return self._model.config.count()

    @property
    def mode(self) -> str:
        """What it was trained on: "text", "lines" or "records"."""
        return self._model.text.mode

    @property
    def vocabulary(self) -> list[str | None]:
        """The characters by index, with None for the unknown symbol."""
        return [None, *self._model.vocabulary.characters]

    @property
    def training(self) -> dict[str, Any] | None:
        """The figures of its run, and its `settings`. None for an imported model."""
        if self._saved.training is None:
            return None
        record = Record.from_json(self._saved.training, self._path or Path("The model"))
        return record.summary() | {"settings": record.recipe.settings()}

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a checkpoint, whole or not at all. An existing file needs `force`."""
        from charrnn.outputs import claim, output_path  # Its lock is slow to import.

        with claim(output_path(path_of(path)), force) as output:
            output.write(checkpoint.serialize(self._saved))

    def sample(self, prefix: str = "", **options: Unpack[Sampling]) -> str:
        """One sample, prefix included."""
        if "count" in options:
            raise UsageError("sample() makes one. For several, use samples(count).")
        return "".join(self.stream(prefix, **options))

    def samples(self, count: int, prefix: str = "", **options: Unpack[Sampling]) -> list[Piece]:
        """`count` samples, or fewer if `unique` or `novel_against` cannot be met."""
        return list(sampling.whole_samples(self.stream(prefix, count=count, **options)))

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
        novel_against: PathLike | None = None,
        encoding: str = "utf-8",
        seed: int | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> Generator[Piece, None, None]:
        """The text of `count` samples as it is made, one sample after another."""
        count, stops = whole("--count", count, 1), several(stop)
        if self._model.text.letters_only and not all(map(_is_letters, stops)):
            raise UsageError("This model writes only letters and spaces. Give --stop only those.")
        request = Request(
            self._prefix(prefix),
            LENGTHS[self.mode] if length is None else whole("--length", length, 0),
            tuple(self._model.text.apply(clean(text, "--stop")) for text in stops),
            Chooser(temperature, None if top_k is None else whole("--top-k", top_k, 1), top_p),
        )
        chosen_seed = draw_seed() if seed is None else read_setting("seed", seed)
        known = None if novel_against is None else self._known(novel_against, encoding)
        expected = count * min(request.length, TYPICAL_LENGTHS.get(self.mode, request.length))
        rows = min(count, sampling.MAX_ROWS)
        workers = workers_for(self._model.config, expected, rows, backend, threads, self._note)

        def pieces() -> Generator[Piece, None, None]:
            with workers:
                sampler = Sampler(self._model, request, workers, chosen_seed)
                if unique or known is not None:
                    yield from sampler.accepted(count, unique, known or ())
                else:
                    yield from sampler.pieces(count)

        return pieces()

    @own_settings()
    def next(self, prefix: str = "", *, backend: str = "auto") -> dict[str, float]:
        """The chance of each character coming next, likeliest first."""
        prefix = self._prefix(prefix)
        workers = workers_for(self._model.config, len(prefix), 1, backend, 1, self._note)
        network = Network(self._model.weights, workers.backend).repack()
        chances = sampling.next_probabilities(self._model, network, prefix)[1:]
        characters = self._model.vocabulary.characters
        return {characters[i]: float(chances[i]) for i in np.argsort(-chances, kind="stable")}

    @own_settings()
    def gates(self, text: str) -> Gates:
        """Every gate, candidate and state as the model reads `text`."""
        return trace_gates(self._model, self._prefix(text))

    @own_settings()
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
        if window is not None and whole("--window", window, 1) and self.mode != "text":
            raise UsageError("--window is for running text: each line or record starts afresh.")
        paths, reader = sources(files, text), Reader(encoding, self._note)
        size, texts = total_bytes(paths), [reader.chunks(path) for path in paths]
        if size is None:
            first = next(texts[0], "")
            size, texts[0] = len(first), itertools.chain([first], texts[0])
            size = 10**9 if size > LONG_PIPE else size
        rows = MAX_ROWS if window or self.mode != "text" else 1
        if adapt:  # It goes one row at a time, forward and back, and repacks the weights often.
            size, rows, threads = 6 * size, 1, threads or 1
        with workers_for(self._model.config, size, rows, backend, threads, self._note) as workers:
            scorer = (AdaptingScorer if adapt else Scorer)(self._model, workers)
            return sum((scorer.text(chunks, window) for chunks in texts), Score())

    @own_settings()
    def score_lines(
        self, lines: Iterable[str], *, backend: str = "auto", threads: int | None = None
    ) -> list[Score]:
        """A score for each line, as if it were a file of its own."""
        texts = [clean(line, "A line").removesuffix("\n") for line in several(lines)]
        if isinstance(lines, str) or any("\n" in text for text in texts):
            raise UsageError("Give a list of lines, with no line break inside any of them.")
        size, rows = sum(map(len, texts)), max(1, min(len(texts), MAX_ROWS))
        with workers_for(self._model.config, size, rows, backend, threads, self._note) as workers:
            return Scorer(self._model, workers).lines(texts)

    def _prefix(self, prefix: str) -> str:
        model = self._model
        prefix = model.text.marked(clean(prefix, "The text"))
        if unknown := sorted(set(prefix) - set(model.vocabulary.characters)):
            listed = ", ".join(map(repr, unknown[:10])) + (", ..." if len(unknown) > 10 else "")
            self._note(f"Warning: the model has never seen {listed}, and reads that as unknown.")
        return prefix

    def _known(self, file: PathLike, encoding: str) -> Container[str]:
        """A file's examples or, for running text, the whole of it, in which to look for samples."""
        options, paths = self._model.text, sources(file, None)
        total_bytes(paths)
        chunks = Reader(encoding, self._note).chunks(paths[0])
        if options.boundary:
            return {text for group in options.examples(chunks) for text in group}
        return "".join(options.running(chunks))
