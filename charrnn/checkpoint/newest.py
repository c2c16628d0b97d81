"""The model that a command uses if it is given none: the newest of its working folder."""

import hashlib
import os
import re
from pathlib import Path

from charrnn.checkpoint.layout import SUFFIX
from charrnn.checkpoint.log import are_paths
from charrnn.system import private
from charrnn.system.errors import working_folder

FOLDER = Path("checkpoints")
MOST_REMEMBERED = 100
SNAPSHOT_NAME = re.compile(rf"(.*)-step-([1-9][0-9]*){re.escape(SUFFIX)}")  # of --keep-every


def remember(path: Path) -> bool:
    """Keep in mind that a model has just been saved. Returns whether that worked."""
    paths = dict.fromkeys([str(path), *filter(os.path.isfile, _remembered())])
    return private.write(_record_name(), list(paths)[:MOST_REMEMBERED])


def newest_first() -> list[Path]:
    """The models that were saved from here, and the files in checkpoints/, but for snapshots."""
    in_folder = sorted(FOLDER.glob(f"*{SUFFIX}"), reverse=True)
    paths = list(map(Path, _remembered()))
    paths += [path for path in in_folder if not SNAPSHOT_NAME.fullmatch(path.name)]
    files = filter(os.path.isfile, dict.fromkeys(paths))
    return sorted(files, key=lambda path: -path.stat().st_mtime_ns)


def _remembered() -> list[str]:
    paths = private.read(_record_name())
    return paths if are_paths(paths) else []


def _record_name() -> str:
    return "newest-" + hashlib.sha256(os.fsencode(working_folder())).hexdigest()[:32]
