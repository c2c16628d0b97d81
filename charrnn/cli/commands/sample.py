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
from charrnn.system.words import counted, first_few

STEERING = {  # Each steers, unless it has this value.
    "match": None,
    "avoid": None,
    "avoid_file": None,
    "words_from": None,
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

    tally = Tally()
    if json:
        samples = loaded.samples(count, **options)
        labels = {"labels": [text.label for text in samples]} if loaded.labels else {}
        result = {
            "seed": options["seed"],
            "samples": samples,
            "endings": [s.ending for s in samples],
        }
        terminal.write(terminal.to_json(result | labels))
        for text in samples:
            tally.add(text, is_empty=not text)
    else:
        with contextlib.closing(loaded.stream(count=count, **options)) as pieces:
            _write(pieces, separators[loaded.mode], "each_label" in options, tally)
    _report(tally, loaded, count, options)


class Tally:
    def __init__(self) -> None:
        self.by_label, self.cut, self.empty = Counter[str | None](), 0, 0

    def add(self, last_piece: Piece, is_empty: bool) -> None:
        self.by_label[last_piece.label] += 1
        self.cut += last_piece.ending == "length"
        self.empty += is_empty


def _write(pieces: Iterable[Piece], separator: str, shows_labels: bool, tally: Tally) -> None:
    lead, is_open = "", False
    try:
        for piece in pieces:
            if shows_labels and not is_open:
                lead += f"{piece.label}\t"
            terminal.write(lead + piece + ("\n" if piece.ending else ""))
            if piece.ending:
                tally.add(piece, is_empty=not (piece or is_open))
            is_open = not piece.ending
            lead = "" if is_open else separator
    except CharRNNError:
        if is_open:
            terminal.write("\n")
        raise


def _report(tally: Tally, model: Model, count: int, options: dict[str, Any]) -> None:
    """Say if samples were cut off or empty, and fail if there were too few."""
    is_steered = any(options.get(key, plain) != plain for key, plain in STEERING.items())
    found = tally.by_label.total()
    if tally.cut and (model.mode != "text" or "stop" in options):
        terminal.note(
            f"--length {options.get('length', LENGTHS[model.mode])} cut off {tally.cut:,} of "
            f"{counted(found, 'sample')}. Raise it to let them end."
        )
    if is_steered and tally.empty:
        terminal.note(f"{tally.empty:,} of the samples are empty. Add --min-length 1.")

    shortfall = f"{found:,} of {counted(count, 'new sample')}" if found < count else ""
    if "each_label" in options:
        short = [
            f"{tally.by_label[x]:,} for {x}" for x in model.labels if tally.by_label[x] < count
        ]
        wanted = counted(count, "new sample")
        shortfall = f"{first_few(short, 5)}, of {wanted} each" if short else ""
    if shortfall:
        why = (
            f" in up to {TRIES_PER_SAMPLE * count:,} tries. Raise --temperature, or ask for fewer."
        )
        if is_steered:
            why = ": a search found no more. Allow more, or ask for fewer."
        elif options.get("temperature") == 0 or options.get("top_k") == 1:
            why = ": all are the same. Use a --temperature above 0, and no --top-k 1."
        raise CharRNNError(f"Found only {shortfall}{why}")
