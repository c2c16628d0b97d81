"""charrnn restore"""

import contextlib
import sys
from typing import Annotated, Any

from charrnn.api.restoring import restorer_for
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_checkpoint, open_reader
from charrnn.files.sources import total_bytes
from charrnn.jobs.restore.changes import changes_in
from charrnn.jobs.restore.damage import Damage
from charrnn.jobs.restore.files import Stretch, apart, by_line, restore_files
from charrnn.settings.hardware import hardware_in
from charrnn.settings.recipe import READING
from charrnn.system.errors import UsageError

KEYS = ("backend", "precision", "threads", *(key for key in READING if key != "record_separator"))
HELPS = {
    "label": "One of the model's labels. Otherwise the likeliest, for each example.",
    "out": "The file to write or, for several inputs or a folder, the folder.",
}


@with_flags(*KEYS, helps=HELPS)
def command(
    files: Annotated[list[str], argument("FILE", "Text to repair, or a folder; - is stdin.")],
    *,
    model: str | None = None,
    label: str | None = None,
    accents: bool = False,
    case: bool = False,
    spaces: bool = False,
    fill: str | None = None,
    keep: list[str] | None = None,
    changes: bool = False,
    out: str | None = None,
    force: bool = False,
    json: bool = False,
    **options: Any,
) -> None:
    """Put back accents, capitals, spaces or lost characters.

    It prints the likeliest text that its input could have come from. Text that is right, addresses
    and numbers stay as they are. A table or JSON Lines come back with `restored` added.
    """
    from charrnn.cli.display.progress import ProgressDisplay  # Rich is slow to import.

    if json and out and not changes:
        raise UsageError("--out saves plain text. Add --changes, or leave out --json or --out.")
    reader, damage = open_reader(files, options), Damage(accents, case, spaces, fill)
    saved, hardware = open_checkpoint(model), hardware_in(options)
    restorer = restorer_for(saved, hardware, terminal.note, damage, label, keep or ())
    display = ProgressDisplay(log_lines=0)
    restorer.advance = display.reading(total_bytes(reader.files(files)), "Restoring", delay=3)
    stretches = restore_files(restorer, reader, files, out, force, not (changes or json))

    def make_way() -> None:
        if sys.stdout.isatty():
            display.close()

    with contextlib.closing(display), contextlib.closing(stretches):
        if json:
            for documents in map(Stretch.changes, stretches) if changes else by_line(stretches):
                make_way()
                terminal.write("".join(map(terminal.to_json, documents)))
        else:
            for stretch in apart(stretches):
                make_way()
                if changes:
                    terminal.write("".join(map(_as_line, stretch.changes())))
                elif not out:
                    _write_text(stretch)
    if out:
        terminal.note(f"Wrote {out}")


def _write_text(stretch: Stretch) -> None:
    if stretch.rows:
        terminal.write_rows(stretch.output)
    elif not terminal.has_colour():
        terminal.write(stretch.output)
    else:
        [restored], done = stretch.restored, 0
        parts = [(stretch.output.removesuffix(str(restored)), False)]
        for change in changes_in(restored):
            parts += [(restored.text[done : change.start], False), (change.after, True)]
            done = change.start + len(change.before)
        terminal.write_marked([*parts, (restored.text[done:], False)])


def _as_line(change: dict[str, Any]) -> str:
    texts = "{file}:{line}:{column}".format(**change), change["before"], change["after"]
    cells = [terminal.escaped(text, one_line=True) for text in texts]
    return "\t".join([*cells, f"{change['probability']:.2f}\n"])
