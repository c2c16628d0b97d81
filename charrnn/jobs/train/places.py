"""Finding the text of a saved run again, from its private record or from what the user names."""

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from charrnn.checkpoint.log import RunLog
from charrnn.checkpoint.records import A_PATTERN
from charrnn.files.sources import INLINE, STDIN
from charrnn.settings.recipe import Settings
from charrnn.system.errors import TextError, UsageError, working_folder


class Place(NamedTuple):
    files: tuple[str, ...]
    val_file: str | None


def places_to_try(log: RunLog, files: Sequence[str], asked: Settings) -> list[Place]:
    """Look for the files where they were typed, and then in this folder.

    The whole folder may have been moved or copied.
    """
    if not files and INLINE in log.files:
        raise UsageError("This run was given its text as a string. Give the same text again.")
    if not files and STDIN in log.files and stat.S_ISCHR(os.fstat(0).st_mode):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")

    if log.folder is None:
        return [_named_again(log, files, asked)]

    typed_in = "" if log.folder == working_folder() else log.folder
    stored = log.recipe.val_file

    def find(name: str, folders: Sequence[str]) -> str:
        paths = [os.path.join(folder, name) for folder in folders if name != STDIN]
        return next(filter(os.path.exists, paths), name)

    places = []
    for folders in ([typed_in], ["", typed_in]):
        texts = tuple(files or (find(name, folders) for name in log.files))
        places.append(Place(texts, asked.get("val_file", stored and find(stored, folders))))
    last, unnamed = places[-1], {}
    if not files:
        unnamed = dict.fromkeys(last.files, "as in `charrnn train FILE --resume MODEL`")
    if last.val_file and "val_file" not in asked:
        unnamed[last.val_file] = "with --val-file"
    for name, how in unnamed.items():
        if name != STDIN and not os.path.exists(name):
            raise TextError(f"This run's text, {name}, has moved. Name it, {how}.")
    return list(dict.fromkeys(places))


def _named_again(log: RunLog, files: Sequence[str], asked: Settings) -> Place:
    """Without its record, a run knows no path. So the user must give each one."""
    recipe, missing = log.recipe, []
    if not files and log.files != [STDIN]:
        missing += log.files[:5]
    if recipe.val_file not in (None, STDIN) and "val_file" not in asked:
        missing.append(f"--val-file {recipe.val_file}")
    if A_PATTERN in (recipe.include or ()) and "include" not in asked:
        missing.append(f"--include {A_PATTERN}")
    if missing:
        raise TextError(
            "This machine has no record of where this run's text is. Name it, as in "
            f"`charrnn train {' '.join(missing)} --resume MODEL`."
        )
    return Place(tuple(files or log.files), asked.get("val_file", recipe.val_file))
