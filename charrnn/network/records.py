"""What a run knows of the user's folders and text is kept out of its checkpoint, in a *record*.

The record is a private file. The checkpoint holds only its random id, and the last part of each
file's name. Opening the checkpoint on the same machine puts the two together again.
"""

import os
import re
import secrets
from typing import Any

from charrnn.system import private
from charrnn.text.sources import INLINE, STDIN

Log = dict[str, Any]  # a run's log, as JSON

# These stand in a checkpoint for names that it may not hold.
A_PATH, A_MODEL, A_PATTERN = "<path>", "<model>", "<pattern>"
PRIVATE_KEYS = ("folder", "files", "fingerprints")
PRIVATE_SETTINGS = ("val_file", "init_from", "cell", "include")
NO_RECORD: Log = {"folder": None, "fingerprints": []}
SUFFIX_PATTERN = re.compile(r"(\*\*/)?\*\.[\w.]+")  # such as *.txt


def new_id() -> str:
    return secrets.token_hex(16)


def record_of(log: Log | None) -> Log | None:
    """The private part of a log, or None if it has none."""
    if not log or log.get("folder") is None:
        return None
    settings = {key: log["recipe"][key] for key in PRIVATE_SETTINGS if key in log["recipe"]}
    return {key: log[key] for key in PRIVATE_KEYS} | {"settings": settings}


def without_record(log: Log | None) -> Log | None:
    """The part of a log that may be shared."""
    if not log or log.get("folder") is None:
        return log
    folder, recipe = log["folder"], log["recipe"]
    settings: Log = {"init_from": A_MODEL}  # A model may be named after a folder.
    if "val_file" in recipe:
        settings["val_file"] = file_name(recipe["val_file"], folder)
    if recipe["cell"].lower().endswith(".cell"):
        settings["cell"] = os.path.basename(recipe["cell"])
    patterns = recipe.get("include", ())
    settings["include"] = [one if SUFFIX_PATTERN.fullmatch(one) else A_PATTERN for one in patterns]
    files = [file_name(path, folder) for path in log["files"]]
    return _with_settings(log, settings) | NO_RECORD | {"files": files}


def with_record(log: Log, record: Log | None) -> Log:
    if not record:
        return log
    return _with_settings(log, record["settings"]) | {key: record[key] for key in PRIVATE_KEYS}


def _with_settings(log: Log, settings: Log) -> Log:
    """A setting is replaced where the log has it, and is added nowhere."""
    return log | {
        part: {key: settings.get(key, value) for key, value in dict(log[part]).items()}
        for part in ("recipe", "asked")
    }


def file_name(path: str, folder: str = "") -> str:
    """The last part of a path, unless that may be the name of a folder."""
    if path in (STDIN, INLINE):
        return path
    return os.path.basename(path) if os.path.isfile(os.path.join(folder, path)) else A_PATH


def file_sizes(paths: list[str], folder: str = "") -> dict[str, int]:
    """The bytes in each of these that is a file, by its name."""
    whole = (os.path.join(folder, path) for path in paths)
    return {os.path.basename(path): os.path.getsize(path) for path in filter(os.path.isfile, whole)}


def save_record(log: Log | None) -> bool:
    """Returns False if there is a record, and it could not be saved."""
    record = record_of(log)
    return not (log and record) or private.write(log["id"], record)


def load_record(log: Log) -> Log | None:
    if not re.fullmatch("[0-9a-f]{32}", log["id"]):
        raise ValueError("its run's id is impossible")
    match record := private.read(log["id"]):
        case {"folder": str(), "files": list(), "fingerprints": list(), "settings": dict()}:
            return record
    return None
