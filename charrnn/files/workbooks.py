"""A sheet of a workbook, as CSV. python-calamine reads .xlsx, .xls and .ods."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from charrnn.files.cell_text import cell_text, csv_chunks
from charrnn.files.headers import MOST_LINES
from charrnn.files.lines import split_lines
from charrnn.files.rows import Row, folded, listed
from charrnn.files.spreadsheets import never_a_formula
from charrnn.files.tables import Layout, table_rows
from charrnn.files.workbook_size import require_small_workbook, too_large
from charrnn.system.errors import Note, TextError, UsageError, ignore, require_package

# XML's error is a SyntaxError. A panic in Rust is an error whose class cannot be imported.
DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, ValueError)
PANIC = "PanicException"


def workbook_chunks(
    path: str, sheet: str | None, wanted: Sequence[str], layout: Layout, note: Note
) -> list[str]:
    """The sheet of this name, or else the first that has the `wanted` columns."""
    require_package("python_calamine", "Reading a workbook")
    import python_calamine as calamine

    try:
        require_small_workbook(path)
        with open(path, "rb") as file, calamine.load_workbook(file) as book:
            # A hidden sheet is seldom the one that was meant.
            visible = calamine.SheetVisibleEnum.Visible
            sheets = sorted(book.sheets_metadata, key=lambda one: one.visible != visible)
            names = [one.name for one in sheets if one.typ == calamine.SheetTypeEnum.WorkSheet]
            if sheet:
                found = _sheet(book, _named(sheet, names, path))
            else:
                found = _first_with_columns(book, names, path, wanted, layout, note)
            return list(csv_chunks(_rows(found))) if found else []
    except calamine.PasswordError as error:
        raise TextError(f"{path} has a password. Save a copy without one.") from error
    except BaseException as error:
        if not (isinstance(error, (calamine.CalamineError, *DAMAGED)) or PANIC in str(type(error))):
            raise
        if "limit exceeded" in str(error):
            raise too_large(path) from error
        raise TextError(f"{path} is damaged, cut short or no workbook. Save it again.") from error


def without_formulas(row: Row) -> Row:
    """A cell such as =1+1 was text in the workbook. It must stay so when its row is printed."""
    cells = list(map(never_a_formula, row.cells or ()))
    return row._replace(raw="".join(csv_chunks([cells]))) if cells != (row.cells or []) else row


def _named(sheet: str, names: Sequence[str], path: str) -> str:
    matches = [name for name in names if folded(name) == folded(sheet)]
    if not matches:
        raise UsageError(f"{path} has no sheet {sheet}. It has: {listed(names)}.")
    return sheet if sheet in matches else matches[0]


def _first_with_columns(
    book: Any, names: Sequence[str], path: str, wanted: Sequence[str], layout: Layout, note: Note
) -> Any:
    """Returns None if every sheet is empty."""
    filled = (one for one in map(partial(_sheet, book), names) if one.height)
    errors = []
    for sheet in filled:
        lines = split_lines(csv_chunks(islice(_rows(sheet), MOST_LINES)), path)
        source = f"The sheet {sheet.name} of {path}"
        try:
            next(table_rows(lines, source, wanted, layout, ignore), None)
        except UsageError as error:
            errors.append(error)
            continue
        if errors or any(filled):
            note(f"Reading the sheet {sheet.name} of {path}. For another, add --sheet.")
        return sheet
    if len(errors) > 1:
        raise UsageError(f"{errors[0]}\nNo other sheet will do. The sheets are: {listed(names)}.")
    if errors:
        raise errors[0]
    return None


def _sheet(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: Any) -> Iterator[list[str]]:
    """They start at A1, so that column B is number 2. An error, such as #N/A, is its own text."""
    from python_calamine import CellError

    margin = [""] * (sheet.start[1] if sheet.start else 0)
    for row in sheet.iter_rows(preserve_errors=True):
        if row.count("") < len(row):
            row = [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row]
        yield margin + row
