"""charrnn sample"""

import contextlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from charrnn import Model, Piece
from charrnn.cli.display import terminal
from charrnn.cli.flags import keywords, with_flags
from charrnn.cli.models import open_checkpoint
from charrnn.jobs.write.generation import TRIES_PER_SAMPLE
from charrnn.settings.options import LENGTHS, draw_seed
from charrnn.settings.recipe import READING
from charrnn.system.errors import CharRNNError
from charrnn.system.words import counted

STEERING = {  # Each steers, unless it has this value.
    "match": None,
    "avoid": None,
    "avoid_file": None,
    "max_copy": None,
    "max_repeat": None,
    "min_length": 0,
    "min_distance": 1,
}


# Each parameter of `Model.stream`, such as `prefix`, becomes a flag, and arrives in `options`.
@with_flags(*keywords(Model.stream), *READING)
def command(
    *, model: str | None = None, count: int = 1, json: bool = False, **options: Any
) -> None:
    """Write text with a trained model."""
    saved = open_checkpoint(model)
    loaded = Model(saved, terminal.note)
    if "seed" not in options:
        options["seed"] = draw_seed()
        if options.get("temperature") != 0 and not json:
            terminal.note(f"Seed {options['seed']}")
    between = options.get("record_separator") or saved.tokenizer.options.record_separator or ""
    separators = {"text": "---\n", "lines": "", "records": between + "\n"}
    if "record_separator" in options:
        separators[loaded.mode] = between + "\n"
        if "novel_against" not in options:  # Then it says only how to print.
            del options["record_separator"]

    if json:
        samples = loaded.samples(count, **options)
        labels = {"labels": [text.label for text in samples]} if loaded.labels else {}
        result = {
            "seed": options["seed"],
            "samples": samples,
            "endings": [s.ending for s in samples],
        }
        terminal.write(terminal.to_json(result | labels))
        endings = Counter[Any](text.ending for text in samples)
        endings["empty"] = sum(not text for text in samples)
    else:
        with contextlib.closing(loaded.stream(count=count, **options)) as pieces:
            endings = _write(pieces, separators[loaded.mode])

    is_steered = any(options.get(key, plain) != plain for key, plain in STEERING.items())
    cut, found = endings["length"], endings["length"] + endings["stop"]
    if cut and (loaded.mode != "text" or "stop" in options):
        terminal.note(
            f"--length {options.get('length', LENGTHS[loaded.mode])} cut off {cut:,} of "
            f"{counted(found, 'sample')}. Raise it to let them end."
        )
    if is_steered and endings["empty"]:
        terminal.note(f"{endings['empty']:,} of the samples are empty. Add --min-length 1.")
    if found < count:
        why = (
            f" in up to {TRIES_PER_SAMPLE * count:,} tries. Raise --temperature, or ask for fewer."
        )
        if is_steered:
            why = ": a search found no more. Allow more, or ask for fewer."
        elif options.get("temperature") == 0 or options.get("top_k") == 1:
            why = ": all are the same. Use a --temperature above 0, and no --top-k 1."
        raise CharRNNError(f"Found only {found:,} of {counted(count, 'new sample')}{why}")


def _write(pieces: Iterable[Piece], separator: str) -> Counter[Any]:
    """Returns how many samples had each ending, and how many were "empty"."""
    endings, lead, is_open = Counter[Any](), "", False
    try:
        for piece in pieces:
            terminal.write(lead + piece + ("\n" if piece.ending else ""))
            if not piece and not is_open:
                endings["empty"] += 1
            is_open = not piece.ending
            lead = "" if is_open else separator
            endings[piece.ending] += 1
    except CharRNNError:
        if is_open:
            terminal.write("\n")
        raise
    return endings
