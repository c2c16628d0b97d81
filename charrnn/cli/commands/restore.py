"""charrnn restore"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from charrnn.api.model import restorer_for
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_predictor, open_reader
from charrnn.files.annotating import Annotator
from charrnn.jobs.restore.damage import Damage
from charrnn.settings.recipe import READING

KEYS = ("backend", "threads", *(key for key in READING if key != "record_separator"))
HELPS = {"label": "One of the model's labels. Otherwise the likeliest, for each example."}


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
    json: bool = False,
    **options: Any,
) -> None:
    """Put back accents, capitals, spaces or lost characters.

    It prints the likeliest text that its input could have come from. A table or JSON Lines come
    back with `restored` added.
    """
    reader = open_reader(files, options)
    damage = Damage(accents, case, spaces, fill)
    restorer = restorer_for(open_predictor(model, options), damage, label)
    if reader.is_table:
        annotator = Annotator(is_table=True)
        added = () if json else ["restored"]
        for _, rows in reader.all_rows(reader.files(files), not json, added=added):
            restored = restorer.restore_each([row.text or "" for row in rows])
            if json:
                _write_json(zip((row.text for row in rows), restored, strict=True))
            else:
                terminal.write_rows(annotator.annotated(rows, {"restored": restored}))
        return
    last = "\n"  # that was printed
    for path in reader.files(files):
        pieces = restorer.restore(reader.chunks(path))
        if json:
            for pairs in _by_line(pieces):
                _write_json(pairs)
        else:
            gap = "" if last == "\n" else "\n"  # Two files do not share a line.
            for _, new in pieces:
                terminal.write(gap + new)
                gap, last = "", new[-1]


def _by_line(pieces: Iterable[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    """Restoring neither adds nor removes a line break, so the lines pair up."""
    text, restored = "", ""  # a line that has not ended
    for old, new in pieces:
        *whole, (text, restored) = zip(
            (text + old).split("\n"), (restored + new).split("\n"), strict=True
        )
        yield whole
    if text:
        yield [(text, restored)]


def _write_json(pairs: Iterable[tuple[str | None, str]]) -> None:
    documents = ({"text": text, "restored": new} for text, new in pairs if text is not None)
    terminal.write("".join(map(terminal.to_json, documents)))
