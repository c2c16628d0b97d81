"""A trained model's public face. Each method checks its arguments, and hands them on."""

import contextlib
import functools
import pickle
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np

from charrnn.api.restoring import restorer_for
from charrnn.checkpoint import description
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.records import without_record
from charrnn.checkpoint.saving import save_checkpoint
from charrnn.files.reading import LABELLING
from charrnn.files.sources import Inline
from charrnn.files.whole_files import with_files
from charrnn.jobs.classify.accuracy import evaluate
from charrnn.jobs.classify.classify import (
    Labeller,
    classify,
    classify_files,
    likeliest_labels,
    probabilities_of,
)
from charrnn.jobs.inspect.gates import Gates, read_gates
from charrnn.jobs.inspect.gradient_flow import gradient_flow, text_to_read
from charrnn.jobs.inspect.states import pooled_outputs
from charrnn.jobs.restore.damage import Damage
from charrnn.jobs.restore.files import apart, restore_files
from charrnn.jobs.score.rows import LineScorer, score_rows
from charrnn.jobs.score.score import score
from charrnn.jobs.write.complete import completions, next_characters
from charrnn.jobs.write.drafts import Piece, whole_samples
from charrnn.jobs.write.sample import sample
from charrnn.jobs.write.side_files import SideFiles
from charrnn.jobs.write.steering.constraints import Steering
from charrnn.predict.predictor import Predictor
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler
from charrnn.predict.scorer import Score
from charrnn.settings.arguments import (
    PathLike,
    Paths,
    Texts,
    path_of,
    reader_for,
    several,
    sources,
    texts_of,
)
from charrnn.settings.hardware import Hardware, note_unused_threads
from charrnn.settings.options import (
    checked,
    default_temperature,
    draw_seed,
    read_option,
)
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, UsageError, ignore
from charrnn.system.outputs import claim


class Model:
    """It comes from `train` or `load`. It never changes, so any number of threads may use it."""

    def __init__(self, saved: Checkpoint, note: Note = ignore) -> None:
        self._saved, self._note = saved, note

    def __reduce__(self) -> tuple[Any, ...]:
        note = self._note
        try:
            pickle.dumps(note)
        except (pickle.PicklingError, AttributeError, TypeError):  # A lambda cannot be sent along.
            note = ignore
        # A pickle may be shared, as a checkpoint may.
        log = self._saved.log and without_record(self._saved.log)
        return Model, (self._saved._replace(log=log, path=None), note)

    def __repr__(self) -> str:
        if self._saved.bag and not self._saved.network:
            return f"<charrnn.Model: {description.bag_title(self._saved.bag)}>"
        return f"<charrnn.Model: {self.cell}, {self.parameters:,} parameters>"

    def _repr_html_(self) -> str | None:
        """A notebook shows this, or else the repr."""
        from charrnn.web.notebook import model_html

        if not self._saved.network:
            return None
        config = self._saved.config
        return model_html(description.title(config), description.parts(config), self.history)

    @property
    def cell(self) -> str:
        return self._saved.config.cell

    @property
    def parameters(self) -> int:
        return self._saved.config.parameters

    @property
    def mode(self) -> str:
        """What it was trained on: "text", "lines" or "records"."""
        return self._saved.tokenizer.options.mode

    @property
    def vocabulary(self) -> list[str | None]:
        """The characters by index, with None for the unknown symbol."""
        return self._saved.tokenizer.to_json()["vocabulary"]

    @property
    def labels(self) -> dict[str, int]:
        """Each label, with its number of examples. Empty if the model has none."""
        return dict(self._saved.tokenizer.labels)

    @property
    def weights(self) -> dict[str, Array]:
        """A read-only array for each parameter, such as "layers.0.U"."""
        weights = self._saved.weights
        named = {name: weights[name] for name in weights.config.shapes()}
        if weights.ngram_tables:
            named["ngrams.rows"] = weights.ngram_tables.rows
        return {name: np.asarray(values.data.toreadonly()) for name, values in named.items()}

    @property
    def training(self) -> dict[str, Any] | None:
        """The figures of its run, and its `settings`. None for an imported model."""
        log, accuracy = self._saved.log, description.accuracy_keys(self._saved)
        return log.summary() | accuracy | {"settings": log.recipe.settings()} if log else None

    @property
    def history(self) -> dict[str, Any] | None:
        """The curves of its run, as `inspect training --json` has them. None if it was imported."""
        self._saved.require_network()
        log = self._saved.log
        return log.history.curves() | {"clip": log.recipe.clip or None} if log else None

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a checkpoint, whole or not at all. An existing file needs `force`."""
        with claim(path_of(path), force) as output:
            save_checkpoint(self._saved, output)

    def export(self, path: PathLike, format: str, *, force: bool = False) -> None:
        """Write it as "js", "html", "onnx", "torch" or "weights" (with no training state)."""
        from charrnn.jobs.export.export import export  # Few programs need it.

        export(self._saved, path_of(path), read_option("format", format), force, self._note)

    def sample(self, prefix: str = "", **options: Any) -> str:
        """One sample, prefix included. The options are those of `stream`."""
        if "count" in options or options.get("each_label"):
            raise UsageError("sample() makes one. For several, use samples(count).")
        return "".join(self.stream(prefix, **options))

    def samples(self, count: int, prefix: str = "", **options: Any) -> list[Piece]:
        """`count` samples, or fewer if `unique` or `novel_against` cannot be met."""
        return list(whole_samples(self.stream(prefix, count=count, **options)))

    @checked
    def stream(
        self,
        prefix: str = "",
        *,
        prefix_file: PathLike | None = None,
        label: str | None = None,
        each_label: bool = False,
        guidance: float | None = None,
        count: int = 1,
        length: int | None = None,
        stop: str | Sequence[str] = (),
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        match: str | None = None,
        min_length: int = 0,
        max_repeat: int | None = None,
        avoid: Texts = (),
        avoid_file: Paths = (),
        words_from: Paths = (),
        unique: bool = False,
        novel_against: Paths | None = None,
        min_distance: int | None = None,
        max_copy: int | None = None,
        encoding: str = "utf-8",
        seed: int | None = None,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> Generator[Piece, None, None]:
        """The text of `count` samples as it is made, one sample after another."""
        predictor = self._predictor(backend, threads, precision)
        files = SideFiles(
            predictor, prefix_file, avoid_file, novel_against, words_from, encoding, **reading
        )
        if temperature is None:
            temperature = default_temperature(self.mode, len(predictor.tokenizer.vocabulary))
        sampler = Sampler(temperature, top_k, top_p, draw_seed() if seed is None else seed)
        steering = Steering(match, min_length, avoid, unique, min_distance, max_copy, max_repeat)
        is_passage = self.mode == "text" and length is None and steering.allows_a_passage
        prompt = Prompt(predictor, files.prefix(prefix), length, stop, label, is_passage)
        # With no bag, classifying runs the network too. So it has a predictor of its own.
        classifier = functools.partial(probabilities_of, self._predictor(backend, threads))
        return sample(prompt, files, sampler, steering, count, each_label, guidance, classifier)

    @checked
    def complete(
        self,
        prefix: str = "",
        *,
        prefix_file: PathLike | None = None,
        label: str | None = None,
        top: int = 10,
        length: int | None = None,
        stop: str | Sequence[str] = (),
        encoding: str = "utf-8",
        encoding_errors: str | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> dict[str, float]:
        """The likeliest ways to finish an example or a word, with their probabilities."""
        predictor = self._predictor(backend, threads)
        files = SideFiles(
            predictor, prefix_file, encoding=encoding, encoding_errors=encoding_errors
        )
        return completions(Prompt(predictor, files.prefix(prefix), length, stop, label), top)

    @checked
    def next(
        self,
        prefix: str = "",
        *,
        prefix_file: PathLike | None = None,
        label: str | None = None,
        encoding: str = "utf-8",
        encoding_errors: str | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> dict[str, float]:
        """The probability of each character coming next, likeliest first."""
        note_unused_threads(threads, self._note)
        predictor = self._predictor(backend, threads=1)
        files = SideFiles(
            predictor, prefix_file, encoding=encoding, encoding_errors=encoding_errors
        )
        return next_characters(predictor, files.prefix(prefix), label)

    @checked
    def restore(
        self,
        text: str | None = None,
        *,
        files: Paths = (),
        accents: bool = False,
        case: bool = False,
        spaces: bool = False,
        fill: str | None = None,
        keep: Texts = (),
        changes: bool = False,
        out: PathLike | None = None,
        force: bool = False,
        label: str | None = None,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> Any:
        """The likeliest text that this one, or that of the files, could have come from.

        With `changes`, it gives a list of the dicts of `--changes --json` instead. With `out`, it
        saves the text and does not give it.
        """
        hardware = Hardware(backend, precision, threads)
        damage = Damage(accents, case, spaces, fill)
        restorer = restorer_for(self._saved, hardware, self._note, damage, label, several(keep))
        inputs = sources(files) + ([] if text is None else [Inline(text)])
        if not inputs:
            raise UsageError("Give restore() a text, or files.")
        reader = reader_for(self._note, reading, has_files=text is None)
        path = None if out is None else path_of(out)
        stretches = restore_files(restorer, reader, inputs, path, force, is_annotated=not changes)
        with contextlib.closing(stretches):
            if changes:
                return [change for stretch in stretches for change in stretch.changes()]
            if path is None:
                return "".join(stretch.output for stretch in apart(stretches))
            for _ in stretches:  # Each is saved as it passes.
                pass
            return None

    @checked
    def gates(self, text: str, *, label: str | None = None, threads: int | None = None) -> Gates:
        """Every gate, candidate and state as the model reads `text`."""
        note_unused_threads(threads, self._note)
        tokenizer = self._saved.tokenizer
        label_id = tokenizer.label_id(tokenizer.one_label(label, self._note))
        return read_gates(self._saved, tokenizer.prefix(text, self._note), label_id)

    @checked
    def memory(
        self,
        text: str | None = None,
        *,
        span: int | None = None,
        label: str | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """How far back a gradient reaches, as in `inspect memory --json`."""
        tokenizer = self._saved.tokenizer
        label = tokenizer.one_label(label, self._note)
        write = functools.partial(
            self.samples, label=label, guidance=0, seed=seed, backend="numpy", threads=threads
        )
        text = text_to_read(tokenizer.options, text, span, write)
        return gradient_flow(self._saved, text, span, tokenizer.label_id(label), threads)._asdict()

    @checked
    def score(
        self,
        text: Texts | None = None,
        *,
        files: Paths = (),
        label: str | None = None,
        window: int | None = None,
        adapt: bool = False,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> Score:
        """All of these strings and files together. Each starts from the zero state."""
        predictor = self._predictor(backend, threads, precision)
        reader = reader_for(self._note, reading)
        return score(predictor, sources(files, text), reader, label, window, adapt)

    @checked
    def score_lines(
        self,
        lines: Iterable[str] = (),
        *,
        files: Paths = (),
        label: str | None = None,
        exact_case: bool = False,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> list[Score]:
        """A score for each line, and then for each row of the files, with its percentile."""
        texts = [line.removesuffix("\n") for line in texts_of(lines)]
        if isinstance(lines, str) or any("\n" in text for text in texts):
            raise UsageError("Give a list of lines, with no line break inside any of them.")
        predictor, paths = self._predictor(backend, threads, precision), sources(files)
        reader = reader_for(self._note, reading, has_files=bool(paths))
        scores = LineScorer(predictor, exact_case).scores(texts, [label] * len(texts))
        named = {"this model": predictor}
        groups = score_rows(named, paths, reader, label, exact_case=exact_case) if paths else ()
        return scores + [row.score for group in groups for row in group]

    @checked
    def classify(
        self,
        text: Texts | None = None,
        *,
        files: Paths = (),
        prior: str = "counts",
        label: Texts = (),
        unsure: float | None = None,
        top: int | None = None,
        explain: int | None = None,
        backend: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> list[dict[str, Any]]:
        """A dict with the keys of `classify --json` for each string, then each row of the files."""
        predictor = self._predictor(backend, threads)
        labeller = Labeller(predictor, prior, several(label), unsure, explain)
        if any(map(reading.get, LABELLING)):
            raise UsageError("To measure against true labels, use evaluate().")
        texts, paths, documents = texts_of(text), sources(files), []
        reader = reader_for(self._note, reading, has_files=bool(paths))
        for predictions in classify(labeller, texts):
            documents += predictions.to_json(top)
        for rows, predictions in classify_files(labeller, paths, reader):
            documents += with_files(predictions.to_json(top), rows)
        return documents

    @checked
    def evaluate(
        self,
        files: Paths,
        *,
        prior: str = "counts",
        label: Texts = (),
        unsure: float | None = None,
        backend: str = "auto",
        threads: int | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """How well `classify` finds the true labels, given `label_column` or the like."""
        labeller = Labeller(self._predictor(backend, threads), prior, several(label), unsure)
        return evaluate(labeller, sources(files), reader_for(self._note, reading))

    @checked
    def states(
        self,
        texts: Texts,
        label: str | None = None,
        *,
        pool: str = "last",
        backend: str = "auto",
        threads: int | None = None,
    ) -> Array:
        """An array (text, hidden): the top layer's output after each text.

        `pool="mean"` gives the mean of its outputs after each of the text's characters instead.
        With no `label`, a model that has them reads each text under the likeliest.
        """
        predictor, texts = self._predictor(backend, threads), texts_of(texts)
        return pooled_outputs(predictor, texts, likeliest_labels(predictor, label, texts), pool)

    def _predictor(self, backend: str, threads: int | None, precision: str = "auto") -> Predictor:
        return Predictor(self._saved, Hardware(backend, precision, threads), self._note)


def checkpoint_of(model: Model) -> Checkpoint:
    """Returns what a model holds. It is not a method, since those are public."""
    return model._saved
