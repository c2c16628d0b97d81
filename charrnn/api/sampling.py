"""The work of `sample` and `complete`: from their options to a search or a plain draw."""

import dataclasses
import itertools
import re
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from charrnn.api.files import PathLike, path_of, reader_for, several, sources
from charrnn.inference.completion import completions
from charrnn.inference.continuation import MAX_ROWS, Continuation, shown
from charrnn.inference.generation import TRIES_PER_SAMPLE as TRIES_PER_SAMPLE
from charrnn.inference.generation import Generation, Piece
from charrnn.inference.novelty import Novelty, RunningText
from charrnn.inference.sampler import Sampler
from charrnn.inference.steering import prose
from charrnn.inference.steering.bans import Avoided, Copies
from charrnn.inference.steering.constraints import Constraints, spellable
from charrnn.inference.steering.examples import steered_samples
from charrnn.inference.steering.pattern import Pattern
from charrnn.settings.options import LABELLING, LENGTHS, flag
from charrnn.system.errors import UsageError
from charrnn.text.decoding import clean
from charrnn.text.reading import Reader
from charrnn.text.sources import STDIN, shown_name
from charrnn.text.tokenizer import RECORD_MARK, TextOptions

if TYPE_CHECKING:
    from charrnn.api.model import Model

TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # of a sample, for choosing a backend
MAX_PREFIX = 1_000_000  # characters in a file
DECODING = ("encoding", "encoding_errors")  # These apply to every file. The rest of READING do not.


class Request(NamedTuple):
    """What a `Continuation` takes, besides the model."""

    prefix: str
    length: int
    stops: list[str]
    label: int | None


class Steering(NamedTuple):
    """The options of `Model.stream` that constrain a sample."""

    match: str | None
    min_length: int
    avoid: list[str]
    avoid_file: list[str]
    unique: bool
    novel_against: list[str]
    min_distance: int | None
    max_copy: int | None
    max_repeat: int | None


def read_prefix(
    model: "Model", prefix: str, prefix_file: PathLike | None, reading: dict[str, Any],
    lists: Sequence[str] = (), known: Sequence[str] = (),
) -> str:  # fmt: skip
    """As the model reads it. `lists` and `known` are the other files that `reading` is for."""
    paths = [*sources(prefix_file, None), *lists, *known]
    if paths.count(STDIN) > 1:
        raise UsageError("Only one option can read stdin. Give the others a file.")
    if any(map(reading.get, LABELLING)):
        raise UsageError("A sample is new only if no label has it. Leave out --label-column.")
    is_used = {"encoding": True, "encoding_errors": bool(paths)}
    model._files(known, {key: value for key, value in reading.items() if not is_used.get(key)})
    if reading.get("encoding", "utf-8") != "utf-8" and not paths:
        model._note("--encoding has no effect without a file to read.")

    if prefix_file is not None:
        if prefix:
            raise UsageError("--prefix and --prefix-file cannot go together. Choose one.")
        path = path_of(prefix_file)
        if len(prefix := _plain_reader(model, reading).start(path, MAX_PREFIX + 1)) > MAX_PREFIX:
            raise UsageError(f"--prefix-file takes at most {MAX_PREFIX:,} characters. Use the end.")
        if not prefix:
            model._note(f"Warning: {shown_name(path)} is empty.")
        if model.mode == "lines" and prefix.endswith("\n"):
            model._note(f"{shown_name(path)} ends with a line break, so a new example follows it.")
    return model._tokenizer.prefix(prefix, model._note)


def request_for(
    model: "Model", prefix: str, length: int | None, stop: str | Sequence[str], label: str | None
) -> Request:
    options, stops = model._options, [clean(text, "--stop") for text in several(stop)]
    if not all(stops):
        raise UsageError("--stop needs some text to stop at.")
    as_typed = dataclasses.replace(options, lower=False)
    if options.letters_only and stops != list(map(as_typed.apply, stops)):
        raise UsageError("This model writes only letters and spaces. Give --stop only those.")
    length = LENGTHS[model.mode] if length is None else length
    return Request(
        prefix, length, list(map(options.apply, stops)), model._tokenizer.label_id(label)
    )


def constraints_for(
    model: "Model", asked: Steering, request: Request, reading: dict[str, Any]
) -> Constraints:
    """Refuses what cannot be met, before it reads any large file."""
    tokenizer, is_prose = model._tokenizer, model.mode == "text"
    prefix, length, stops, _ = request
    for key in ("min_distance", "max_copy"):
        if getattr(asked, key) is not None and not asked.novel_against:
            raise UsageError(f"{flag(key)} needs --novel-against, the text to compare with.")
    if is_prose and asked.min_distance:
        raise UsageError("--min-distance is for lines and records. For prose, use --max-copy.")
    if asked.min_length > length:
        raise UsageError(f"--min-length {asked.min_length} is over --length {length}. Raise that.")
    automaton = None
    if asked.match is not None:
        pattern, known = Pattern(clean(asked.match, "--match")), tokenizer.vocabulary.characters
        if is_prose and not any(set(stop) <= set(known) for stop in stops):
            raise UsageError(
                "With running text, --match needs a --stop that the model can write, to say where "
                r"a sample ends. Try --stop . or --stop '\n'."
            )
        start = shown(prefix, tokenizer)
        automaton = spellable(pattern, tokenizer, start, stops, asked.min_length, length)

    words = _avoided(model, asked, reading)
    texts = _known(model._options, asked.novel_against, reader_for(model._note, reading, True))
    if asked.novel_against and len(texts) <= is_prose:  # A running text ends with a mark.
        model._note("Warning: --novel-against has no text to compare with.")
    if is_prose and asked.novel_against and asked.max_copy is None:
        model._note(
            "--novel-against drops only a sample that is in the file as a whole. It does not check "
            "for copied passages: add --max-copy 30 for that."
        )
    copies = None
    if asked.max_copy is not None:
        whole = (
            texts if isinstance(texts, RunningText) else RunningText([[RECORD_MARK.join(texts)]])
        )
        copies = Copies(asked.max_copy, whole, tokenizer.vocabulary)
    avoided = Avoided(words, tokenizer.vocabulary) if words else None
    novelty = Novelty(texts, asked.unique, asked.min_distance or 1)
    return Constraints(novelty, automaton, asked.min_length, avoided, copies, asked.max_repeat)


def stream(
    model: "Model", request: Request, count: int, sampler: Sampler, constraints: Constraints,
    backend: str, threads: int | None, precision: str,
) -> Generator[Piece, None, None]:  # fmt: skip
    length = request.length
    rows, typical = min(count, MAX_ROWS), min(length, TYPICAL_LENGTHS.get(model.mode, length))
    streams = model.mode == "text" and not constraints.match
    if constraints.steers and streams:
        rows, typical = prose.WIDTH, typical * prose.WIDTH
    workers = model._workers(count * typical, rows, backend, threads, precision)

    def pieces() -> Generator[Piece, None, None]:
        with workers:
            c = Continuation(model._weights, model._tokenizer, workers, *request)
            if constraints.steers:
                steered = prose.steered_prose if streams else steered_samples
                yield from steered(c, sampler, constraints, count)
            elif constraints.novelty:
                yield from Generation(c, sampler).new_samples(count, constraints.novelty)
            else:
                yield from Generation(c, sampler).pieces(count)

    return pieces()


def complete(
    model: "Model", request: Request, top: int, backend: str, threads: int | None
) -> dict[str, float]:
    with model._workers(len(request.prefix), 1, backend, threads) as workers:
        c = Continuation(model._weights, model._tokenizer, workers, *request)
        return completions(c, top)


def _plain_reader(model: "Model", reading: dict[str, Any]) -> Reader:
    def note(words: str) -> None:  # The options that a hint would name do not reach these files.
        model._note(
            re.sub(r"\. [^.]*--(column|field|gutenberg).*", ", and is read as it is.", words)
        )

    return reader_for(note, {key: reading.get(key) for key in DECODING})


def _avoided(model: "Model", asked: Steering, reading: dict[str, Any]) -> list[str]:
    words, reader = [clean(word, "--avoid") for word in asked.avoid], _plain_reader(model, reading)
    if not all(words):
        raise UsageError("--avoid needs some text to avoid.")
    for path in reader.files(asked.avoid_file):
        listed = [w for group in reader.examples(path, TextOptions("lines")) for w in group.texts]
        if not listed:
            model._note(f"Warning: {shown_name(path)} lists nothing to avoid.")
        words += listed
    # A model of letters alone writes "half-wit" as "half wit".
    return words + [word for word in map(model._options.apply, words) if word.strip()]


def _known(options: TextOptions, paths: Sequence[str], reader: Reader) -> set[str] | RunningText:
    """The examples in these files, or their running texts."""
    files = reader.files(paths)
    groups = (group.texts for path in files for group in reader.examples(path, options))
    if options.boundary:
        return set(itertools.chain.from_iterable(groups))
    if reader.is_table or reader.record_separator:
        return RunningText([RECORD_MARK.join(texts)] for texts in groups)
    return RunningText(options.running(reader.chunks(path)) for path in files)
