"""What a run knows of the user's folders and text is kept out of its checkpoint, in a *record*.

The record is a private file. The checkpoint holds only its random id, and the last part of each
file's name. Opening the checkpoint on the same machine puts the two together again.
"""

import os
import re
from dataclasses import replace
from typing import NamedTuple

from charrnn import ready
from charrnn.checkpoint.log import RunLog, are_paths
from charrnn.corpus.fingerprints import Fingerprint
from charrnn.files.sources import INLINE, STDIN
from charrnn.settings.cell_files import cell_name, is_file
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import Settings
from charrnn.system import private
from charrnn.system.errors import UsageError

# These stand in a checkpoint for names that it may not hold.
A_PATH, A_MODEL, A_PATTERN = "<path>", "<model>", "<pattern>"
PRIVATE_SETTINGS = ("val_file", "init_from", "cell", "include")
SUFFIX_PATTERN = re.compile(r"(\*\*/)?\*\.[\w.]+")  # such as *.txt


class Record(NamedTuple):
    folder: str
    files: list[str]
    settings: Settings
    fingerprints: list[Fingerprint]

    def checked(self) -> "Record":
        """Returns it with its proper types, after it has been read from JSON."""
        if not (are_paths([self.folder]) and are_paths(self.files)):
            raise ValueError("its paths are impossible")
        fingerprints = [Fingerprint(*one) for one in self.fingerprints]
        return self._replace(settings=read_settings(self.settings), fingerprints=fingerprints)


def record_of(log: RunLog) -> Record | None:
    """The private part of a log, or None if it has none."""
    if log.folder is None:
        return None
    settings = {k: v for k, v in log.recipe.settings().items() if k in PRIVATE_SETTINGS}
    return Record(log.folder, log.files, settings, log.fingerprints)


def with_record(log: RunLog, record: Record | None) -> RunLog:
    if not record:
        return log
    log = _with_settings(log, record.settings)
    return replace(log, folder=record.folder, files=record.files, fingerprints=record.fingerprints)


def without_record(log: RunLog) -> RunLog:
    """The part of a log that may be shared."""
    if log.folder is None:
        return log
    recipe, settings = log.recipe, Settings()
    if recipe.init_from not in (None, *ready.names()):  # A model may be named after a folder.
        settings["init_from"] = A_MODEL
    if recipe.val_file:
        settings["val_file"] = _file_name(recipe.val_file, log.folder)
    if is_file(recipe.cell):
        settings["cell"] = cell_name(recipe.cell)
    if recipe.include:
        settings["include"] = [
            x if SUFFIX_PATTERN.fullmatch(x) else A_PATTERN for x in recipe.include
        ]
    files = [_file_name(path, log.folder) for path in log.files]
    return replace(_with_settings(log, settings), folder=None, files=files, fingerprints=[])


def _with_settings(log: RunLog, settings: Settings) -> RunLog:
    asked = {key: settings.get(key, value) for key, value in log.asked.items()}
    return replace(log, recipe=replace(log.recipe, **settings), asked=asked)


def _file_name(path: str, folder: str) -> str:
    """The last part of a path, unless that may be the name of a folder."""
    if path in (STDIN, INLINE):
        return path
    return os.path.basename(path) if os.path.isfile(os.path.join(folder, path)) else A_PATH


def save_record(log: RunLog) -> bool:
    """Returns False if there is a record, and it could not be saved."""
    record = record_of(log)
    return not record or private.write(log.id, record._asdict())


def load_record(id: str) -> Record | None:
    try:
        return Record(**private.read(id)).checked()
    except (AttributeError, TypeError, ValueError, UsageError):  # It is missing or damaged.
        return None
