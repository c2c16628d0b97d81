"""A trained model, and all that can be done with one."""

import pickle
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.analysis.gates import Gates, read_gates
from charrnn.api import classifying, sampling, scoring
from charrnn.api.files import Note, Outputs, PathLike, path_of, reader_for, several, sources
from charrnn.backends.choice import backend_for, load_backend
from charrnn.backends.workers import Workers, single_threaded
from charrnn.inference import generation
from charrnn.inference.calibration import Calibration
from charrnn.inference.generation import Piece
from charrnn.inference.prefixes import next_probabilities
from charrnn.inference.sampler import Sampler
from charrnn.inference.scoring import Score
from charrnn.network.checkpoint import Checkpoint, damaged, serialize
from charrnn.network.network import Network
from charrnn.settings.options import (
    LABELLING,
    TEMPERATURE,
    checked,
    draw_seed,
    flag,
    read_option,
)
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.system.limits import core_count
from charrnn.text.decoding import clean
from charrnn.text.reading import ignore
from charrnn.text.tables import Row
from charrnn.training.state import RunLog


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

    def _repr_html_(self) -> str:
        """For a notebook."""
        from charrnn.api.describing import as_html

        return as_html(self)

    @property
    def cell(self) -> str:
        return self._config.cell

    @property
    def parameters(self) -> int:
        return self._config.parameters

    @property
    def mode(self) -> str:
        """What it was trained on: "text", "lines" or "records"."""
        return self._options.mode

    @property
    def vocabulary(self) -> list[str | None]:
        """The characters by index, with None for the unknown symbol."""
        return self._tokenizer.to_json()["vocabulary"]

    @property
    def labels(self) -> dict[str, int]:
        """Each label, with its number of examples. Empty if the model has none."""
        return dict(self._tokenizer.labels)

    @property
    def weights(self) -> dict[str, Array]:
        """A read-only array for each parameter, such as "layers.0.U"."""
        named = {name: self._weights[name] for name in self._config.shapes()}
        if tables := self._weights.tables:
            named["ngrams.rows"] = tables.rows
        return {name: np.asarray(values.data.toreadonly()) for name, values in named.items()}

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
        """Write it as "js", "html", "onnx", "torch" or "weights" (with no training state)."""
        from charrnn.api.exporting import EXPORTS

        content = EXPORTS[read_option("format", format)]
        with Outputs([(path_of(path), content)], force).claimed([self._path]) as save:
            save(self)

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
        self, prefix: str = "", *, prefix_file: PathLike | None = None, label: str | None = None,
        count: int = 1, length: int | None = None, stop: str | Sequence[str] = (),
        temperature: float = TEMPERATURE, top_k: int | None = None, top_p: float | None = None,
        match: str | None = None, min_length: int = 0, max_repeat: int | None = None,
        avoid: str | Iterable[str] = (), avoid_file: PathLike | Iterable[PathLike] = (),
        unique: bool = False, novel_against: PathLike | Iterable[PathLike] | None = None,
        min_distance: int | None = None, max_copy: int | None = None, encoding: str = "utf-8",
        seed: int | None = None, backend: str = "auto", precision: str = "auto",
        threads: int | None = None, **reading: Any,
    ) -> Generator[Piece, None, None]:  # fmt: skip
        """The text of `count` samples as it is made, one sample after another."""
        reading["encoding"] = encoding
        lists, known = sources(avoid_file, None), sources(novel_against, None)
        prefix = sampling.read_prefix(self, prefix, prefix_file, reading, lists, known)
        request = sampling.request_for(self, prefix, length, stop, label)
        steering = sampling.Steering(
            match,
            min_length,
            several(avoid),
            lists,
            unique,
            known,
            min_distance,
            max_copy,
            max_repeat,
        )
        constraints = sampling.constraints_for(self, steering, request, reading)
        sampler = Sampler(temperature, top_k, top_p, draw_seed() if seed is None else seed)
        return sampling.stream(
            self, request, count, sampler, constraints, backend, threads, precision
        )

    @checked
    def complete(
        self, prefix: str = "", *, prefix_file: PathLike | None = None, label: str | None = None,
        top: int = 10, length: int | None = None, stop: str | Sequence[str] = (),
        encoding: str = "utf-8", encoding_errors: str | None = None,
        backend: str = "auto", threads: int | None = None,
    ) -> dict[str, float]:  # fmt: skip
        """The likeliest ways to finish an example or a word, with their probabilities."""
        reading = {"encoding": encoding, "encoding_errors": encoding_errors}
        prefix = sampling.read_prefix(self, prefix, prefix_file, reading)
        request = sampling.request_for(self, prefix, length, stop, label)
        return sampling.complete(self, request, top, backend, threads)

    @checked
    @single_threaded()
    def next(
        self, prefix: str = "", *, prefix_file: PathLike | None = None, label: str | None = None,
        encoding: str = "utf-8", encoding_errors: str | None = None, backend: str = "auto",
    ) -> dict[str, float]:  # fmt: skip
        """The probability of each character coming next, likeliest first."""
        reading = {"encoding": encoding, "encoding_errors": encoding_errors}
        prefix = sampling.read_prefix(self, prefix, prefix_file, reading)
        network = Network(self._weights, self._workers(len(prefix), 1, backend, 1).backend)
        p = next_probabilities(network, self._tokenizer, prefix, self._tokenizer.label_id(label))[
            1:
        ]
        characters = self._tokenizer.vocabulary.characters
        return {characters[i]: float(p[i]) for i in np.argsort(-p, kind="stable")}

    @single_threaded()
    def gates(self, text: str, *, label: str | None = None) -> Gates:
        """Every gate, candidate and state as the model reads `text`."""
        label_id = self._tokenizer.label_id(self._one_label(label))
        return read_gates(
            self._weights, self._tokenizer, self._tokenizer.prefix(text, self._note), label_id
        )

    @checked
    @single_threaded()
    def score(
        self,
        text: str | Iterable[str] | None = None,
        *,
        files: PathLike | Iterable[PathLike] = (),
        label: str | None = None,
        window: int | None = None,
        adapt: bool = False,
        encoding: str = "utf-8",
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> Score:
        """All of these strings and files together. Each starts from the zero state."""
        paths, reader = (
            sources(files, text),
            reader_for(self._note, reading | {"encoding": encoding}),
        )
        hardware = backend, threads, precision
        return scoring.score_whole(self, paths, reader, label, window, adapt, *hardware)

    @checked
    @single_threaded()
    def score_lines(
        self,
        lines: Iterable[str] = (),
        *,
        files: PathLike | Iterable[PathLike] = (),
        label: str | None = None,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> list[Score]:
        """A score for each line, and then for each row of the files, with its percentile."""
        texts = [clean(line, "A line").removesuffix("\n") for line in several(lines)]
        if isinstance(lines, str) or any("\n" in text for text in texts):
            raise UsageError("Give a list of lines, with no line break inside any of them.")
        hardware: dict[str, Any] = {"backend": backend, "threads": threads, "precision": precision}
        scores = scoring.score_each(self, texts, [label] * len(texts), {}, **hardware)
        if paths := self._files(files, reading):
            groups = scoring.score_rows({"this model": self}, paths, label, **hardware, **reading)
            scores += [row.score for group in groups for row in group]
        return scores

    @checked
    def classify(
        self,
        text: str | Iterable[str] | None = None,
        *,
        files: PathLike | Iterable[PathLike] = (),
        prior: str = "counts",
        backend: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> list[dict[str, Any]]:
        """A dict with the keys of `classify --json` for each string, then each row of the files."""
        classifying.require_labels(self)
        if any(map(reading.get, LABELLING)):
            raise UsageError("To measure against true labels, use evaluate().")
        rows = [Row(0, "", clean(one, "The text")) for one in several(text)]
        parts = scoring.in_parts(rows, self)
        groups = [classifying.predict(self, part, prior, backend, threads) for part in parts]
        if paths := self._files(files, reading):
            groups += classifying.classify_rows(
                self, paths, False, prior, backend, threads, **reading
            )
        return [p.to_json() for group in groups for p in group if p.row.text is not None]

    @checked
    def evaluate(self, files: PathLike | Iterable[PathLike], **options: Any) -> dict[str, Any]:
        """How well `classify` finds the true labels, given `label_column` or `label_by_file`."""
        return classifying.measure(self, sources(files, None), **options)

    def _files(
        self, files: PathLike | Iterable[PathLike] | None, reading: dict[str, Any]
    ) -> list[str]:
        """Refuses options for reading if there is nothing to read."""
        paths = sources(files, None)
        reader_for(self._note, reading, keeps=True)
        if not paths and (given := [key for key, value in reading.items() if value]):
            raise UsageError(f"{flag(given[0])} says how to read a file, and none was given.")
        return paths

    def _one_label(self, label: str | None) -> str | None:
        if label is None and self.labels:
            label = max(self.labels, key=self.labels.__getitem__)
            self._note(f"Using the commonest label, {label}. --label chooses another.")
        return label

    def _calibration(self) -> Calibration | None:
        try:
            return Calibration.from_json(data) if (data := self._saved.calibration) else None
        except (TypeError, ValueError) as error:
            raise damaged(self._path or Path("The model"), error) from error

    def _log(self) -> RunLog | None:
        training = self._saved.training
        return (
            None
            if training is None
            else RunLog.from_json(training, self._path or Path("The model"))
        )

    def _workers(
        self, characters: int, rows: int, backend: str, threads: int | None, precision: str = "auto"
    ) -> Workers:
        """For scoring or sampling this many characters, `rows` of them at a time."""
        # The wider the batch, the less NumPy lags: at 1,024 rows, compiling saves a fifth as much.
        work = self._config.count() * characters / (1 + rows / 256)
        name = backend_for(backend, work, characters / rows * self._config.layers, precision)
        return Workers(load_backend(name, self._note, precision), threads or core_count())
