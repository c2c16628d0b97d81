"""Checking a cell from Python."""

from typing import Any

from charrnn.jobs.inspect.cell_report import cell_report
from charrnn.settings.arguments import PathLike
from charrnn.settings.cell_files import config_for
from charrnn.settings.options import read_option
from charrnn.system.errors import Note, ignore


def check_cell(cell: PathLike, *, on_note: Note | None = None) -> dict[str, Any]:
    """The keys of `charrnn cell --json`, for a built-in name, a FILE.cell, or the equations."""
    return cell_report(config_for(read_option("cell", cell)), on_note or ignore)
