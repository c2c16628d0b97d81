"""The model that a command uses if it is given none: the newest of its working folder."""

import hashlib
import os
from pathlib import Path

from charrnn.system import private
from charrnn.system.errors import working_folder

FOLDER = Path("checkpoints")
SUFFIX = ".safetensors"


def remember(path: Path) -> bool:
    """Keep in mind that a model has just been saved. Returns whether that worked."""
    return private.write(_record_name(), str(path))


def newest_first() -> list[Path]:
    """The files in checkpoints/, and the model that was last saved from here, wherever it is."""
    last = private.read(_record_name())
    paths = [Path(last)] if isinstance(last, str) else []
    paths += sorted(FOLDER.glob(f"*{SUFFIX}"), reverse=True)
    files = filter(os.path.isfile, dict.fromkeys(paths))
    return sorted(files, key=lambda path: -path.stat().st_mtime_ns)


def _record_name() -> str:
    return "newest-" + hashlib.sha256(os.fsencode(working_folder())).hexdigest()[:32]
