"""charrnn sample"""

import re
from collections.abc import Container, Iterable
from typing import Annotated, Any

import typer

from charrnn.cli import terminal
from charrnn.cli.figures import counted
from charrnn.cli.options import (
    Json,
    ModelPath,
    Prefix,
    given,
    prepared_prefix,
    require_model,
    text_option,
    with_settings,
    workers_for,
)
from charrnn.errors import CharRNNError, UsageError
from charrnn.inference.choosing import Chooser
from charrnn.inference.sampling import MAX_ROWS, Ending, Piece, Request, Sampler, whole
from charrnn.model.model import Model
from charrnn.text.reading import Reader, clean, total_bytes
from charrnn.training.defaults import draw_seed

LENGTHS = {"text": 500, "lines": 1_000, "records": 10_000}
TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # Examples end by themselves, well short of those.
SEPARATORS = {"text": "---\n", "lines": "", "records": "\n"}
ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}

LENGTH_HELP = (
    "Most new characters in a sample.  [default: {text}; {lines} a line, {records} a record]"
)


@with_settings("encoding", "seed", "backend", "threads")
def sample(
    model: ModelPath = None,
    prefix: Prefix = "",
    length: Annotated[
        int | None, typer.Option(metavar="N", help=LENGTH_HELP.format(**LENGTHS))
    ] = None,
    temperature: Annotated[
        float, typer.Option(metavar="X", help="Higher is bolder; 0 always takes the likeliest.")
    ] = 0.8,
    top_k: Annotated[
        int | None, typer.Option(metavar="N", help="Choose among the N likeliest only.")
    ] = None,
    top_p: Annotated[
        float | None,
        typer.Option(metavar="P", help="Choose among the fewest whose chances add up to P."),
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="Samples to write.")] = 1,
    stop: Annotated[
        list[str] | None,
        text_option(metavar="TEXT", help=r"End a sample before this. Repeatable; knows \n \t \\."),
    ] = None,
    unique: Annotated[bool, typer.Option("--unique", help="Print no sample twice.")] = False,
    novel_against: Annotated[
        str | None, text_option(metavar="FILE", help="Print no sample that is in this file.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Write text with a trained model."""
    settings, chooser = given(flags), Chooser(temperature, top_k, top_p)
    if not 1 <= count <= 10**12:
        raise UsageError(f"--count must be from 1 to {10**12:,}, not {count}.")
    if length is not None and length < 0:
        raise UsageError(f"--length must be 0 or more, not {length}.")
    loaded = require_model(model)[1].model
    mode = loaded.text.mode
    request = Request(
        prepared_prefix(loaded, prefix),
        LENGTHS[mode] if length is None else length,
        tuple(_stop_text(loaded, text) for text in stop or ()),
        chooser,
    )
    reader = Reader(settings.get("encoding", "utf-8"), terminal.note)
    known = _known(loaded, reader, novel_against) if novel_against is not None else ()
    seed = settings.get("seed", draw_seed())
    if "seed" not in settings and temperature and not as_json:
        terminal.note(f"Seed {seed}")

    expected = count * min(request.length, TYPICAL_LENGTHS.get(mode, request.length))
    with workers_for(settings, loaded, expected, min(count, MAX_ROWS)) as workers:
        sampler = Sampler(loaded, request, workers, seed)
        picky = unique or novel_against is not None
        pieces = sampler.accepted(count, unique, known) if picky else sampler.pieces(count)
        if as_json:
            samples = list(whole(pieces))
            found, cut = len(samples), sum(s.ending is Ending.LENGTH for s in samples)
            document = {"seed": seed, "samples": [s.text for s in samples]}
            terminal.write(terminal.to_json(document))
        else:
            found, cut = _stream(pieces, SEPARATORS[mode])

    if cut and (mode != "text" or request.stops):
        terminal.note(
            f"--length {request.length} cut off {cut:,} of {counted(found, 'sample')}. "
            "Raise it to let them end."
        )
    if found < count:
        raise CharRNNError(
            f"Found only {found:,} of {counted(count, 'new sample')} in {100 * count:,} tries. "
            "Raise --temperature, shorten --prefix, or ask for fewer."
        )


def _stream(pieces: Iterable[Piece], separator: str) -> tuple[int, int]:
    """Returns how many samples there were, and how many of them the length limit ended."""
    found, cut, lead = 0, 0, ""
    for text, ending in pieces:
        terminal.write(lead + text + ("\n" if ending else ""))
        lead = separator if ending else ""
        found += ending is not None
        cut += ending is Ending.LENGTH
    return found, cut


def _stop_text(model: Model, typed: str) -> str:
    text = re.sub(r"\\([nt\\])", lambda match: ESCAPES[match[1]], clean(typed, "--stop"))
    return model.text.apply(text)


def _known(model: Model, reader: Reader, path: str) -> Container[str]:
    """The file's examples or, for running text, the whole of it, in which to look for a sample."""
    total_bytes([path])
    if model.text.boundary:
        return {text for group in model.text.examples(reader.chunks(path)) for text in group}
    return "".join(model.text.running(reader.chunks(path)))
