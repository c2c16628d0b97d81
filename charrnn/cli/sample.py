"""charrnn sample"""

import contextlib
import re
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from charrnn.api.arguments import whole
from charrnn.api.model import LENGTHS, TEMPERATURE
from charrnn.cli import terminal
from charrnn.cli.figures import counted
from charrnn.cli.options import (
    Json,
    ModelPath,
    Prefix,
    given,
    require_model,
    text_option,
    use,
    with_settings,
)
from charrnn.errors import CharRNNError
from charrnn.inference.choosing import Chooser
from charrnn.inference.sampling import TRIES_PER_SAMPLE, Piece, whole_samples
from charrnn.training.defaults import draw_seed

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
    ] = TEMPERATURE,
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
    settings = given(flags)
    Chooser(temperature, top_k, top_p)  # A mistake here is reported before a missing model is.
    whole("--count", count, 1)
    whole("--length", length or 0, 0)
    loaded = use(require_model(model)[1].model)
    if "seed" not in settings:
        settings["seed"] = draw_seed()
        if temperature and not as_json:
            terminal.note(f"Seed {settings['seed']}")
    mode, stops = loaded.mode, [_unescaped(text) for text in stop or ()]
    length = LENGTHS[mode] if length is None else length
    pieces = loaded.stream(
        prefix, count=count, length=length, temperature=temperature, top_k=top_k, top_p=top_p,
        stop=stops, unique=unique, novel_against=novel_against, **settings,
    )  # fmt: skip
    with contextlib.closing(pieces):
        if as_json:
            samples = list(whole_samples(pieces))
            found, cut = len(samples), sum(text.ending == "length" for text in samples)
            terminal.write(terminal.to_json({"seed": settings["seed"], "samples": samples}))
        else:
            found, cut = _stream(pieces, SEPARATORS[mode])

    if cut and (mode != "text" or stops):
        terminal.note(
            f"--length {length} cut off {cut:,} of {counted(found, 'sample')}. "
            "Raise it to let them end."
        )
    if found < count:
        raise CharRNNError(
            f"Found only {found:,} of {counted(count, 'new sample')} in "
            f"{TRIES_PER_SAMPLE * count:,} tries. Raise --temperature, or ask for fewer."
        )


def _stream(pieces: Iterable[Piece], separator: str) -> tuple[int, int]:
    """Returns how many samples there were, and how many of them the length limit ended."""
    found, cut, lead = 0, 0, ""
    for piece in pieces:
        terminal.write(lead + piece + ("\n" if piece.ending else ""))
        lead = separator if piece.ending else ""
        found += piece.ending is not None
        cut += piece.ending == "length"
    return found, cut


def _unescaped(typed: str) -> str:
    return re.sub(r"\\([nt\\])", lambda match: ESCAPES[match[1]], typed)
