"""Restoring files and tables, as text to print or to save, and as a list of changes."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from charrnn.files.annotating import Annotator
from charrnn.files.reading import Reader
from charrnn.files.rows import Row
from charrnn.jobs.restore.changes import Place, placed, placed_in_row
from charrnn.jobs.restore.restore import Restored, Restorer
from charrnn.jobs.restore.targets import targets
from charrnn.system.errors import UsageError


class Stretch(NamedTuple):
    """A piece of running text, or else some rows of a table, with a text for each."""

    file: str
    place: Place
    restored: list[Restored]
    output: str  # as it is printed
    rows: Sequence[Row] = ()
    column: str = ""

    def changes(self) -> Iterator[dict[str, Any]]:
        """The keys are those of `--changes --json`."""
        pairs = zip(self.restored, self.rows, strict=False)
        found = (one for own, row in pairs for one in placed_in_row(own, row, self.column))
        for place, change in found if self.rows else placed(self.restored[0], self.place):
            document = {"file": self.file} | place._asdict() | change._asdict()
            del document["start"]
            yield document


def restore_files(
    restorer: Restorer,
    reader: Reader,
    inputs: Sequence[str],
    out: str | None,
    force: bool,
    is_annotated: bool,
) -> Generator[Stretch, None, None]:
    """With `out`, it also saves them, once the last stretch has been taken."""
    if out is None:
        if force:
            raise UsageError("--force replaces the output of --out. Name one, or leave it out.")
        yield from _stretches(restorer, reader, reader.files(inputs), is_annotated)
        return
    with targets(out, inputs, reader, force, restorer.predictor.saved.path) as pairs:
        for path, output in pairs:
            with output.opened() as file:
                for stretch in _stretches(restorer, reader, [path], is_annotated=True):
                    file.write(stretch.output.encode())
                    yield stretch


def _stretches(
    restorer: Restorer, reader: Reader, paths: Sequence[str], is_annotated: bool
) -> Iterator[Stretch]:
    """Each file is judged by itself. If `is_annotated`, all tables must make one."""
    if not reader.is_table:
        for path in paths:
            yield from _running_text(restorer, reader, path)
        return
    annotator, last = Annotator(is_table=True), None
    added = ["restored"] if is_annotated else []
    for path, rows in reader.all_rows(paths, is_annotated, added=added):
        if path != last:
            restorer.start_file()
        restored, last = list(restorer.restore_each([row.text or "" for row in rows])), path
        output = ""
        if is_annotated:
            output = annotator.annotated(rows, {"restored": list(map(str, restored))})
        if rows:
            yield Stretch(
                path, Place(), restored, output, rows, reader.column or reader.field or ""
            )


def _running_text(restorer: Restorer, reader: Reader, path: str) -> Iterator[Stretch]:
    restorer.start_file()
    first_lines, place = [1], None
    for restored in restorer.restore(reader.chunks(path, first_lines.append)):
        place = place or Place(first_lines[-1])
        yield Stretch(path, place, [restored], str(restored))
        place = place.after(restored.text)


def apart(stretches: Iterator[Stretch]) -> Iterator[Stretch]:
    """The same, but with a line break after a file that lacks one, if another follows."""
    is_open = False
    for stretch in stretches:
        starts_a_line = stretch.place.column == 1
        yield (
            stretch._replace(output="\n" + stretch.output) if is_open and starts_a_line else stretch
        )
        is_open = not stretch.rows and not stretch.output.endswith("\n")


def by_line(stretches: Iterator[Stretch]) -> Iterator[list[dict[str, Any]]]:
    """The documents of `--json`. Restoring neither adds nor removes a line break."""
    held: list[dict[str, Any]] = []  # a line that has not ended
    for stretch in stretches:
        file, (line, column) = stretch.file, stretch.place
        if stretch.rows:
            pairs = zip(stretch.rows, stretch.restored, strict=True)
            yield [
                _line(file, row.line, row.text, str(new))
                for row, new in pairs
                if row.text is not None
            ]
            continue
        text, new = stretch.restored[0].text, stretch.output
        if held and column > 1:
            [start], held = held, []
            text, new = start["text"] + text, start["restored"] + new
        lines = enumerate(zip(text.split("\n"), new.split("\n"), strict=True), line)
        *whole, last = (_line(file, number, *pair) for number, pair in lines)
        yield held + whole
        held = [last] if last["text"] else []
    yield held


def _line(file: str, line: int, text: str, restored: str) -> dict[str, Any]:
    return {"text": text, "restored": restored, "file": file, "line": line}
