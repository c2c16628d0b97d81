"""The ready models. Each is a checkpoint in this folder, whose name can stand for its path.

docs/ready.md describes them, and ready_models/ in the repository rebuilds them.
"""

import os
from pathlib import Path

FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def file_of(name: str) -> Path:
    return FOLDER / f"{name}.safetensors"


def file_meant_by(typed: str) -> Path:
    """A file of a ready model's name wins. A folder does not, since it cannot be a model."""
    if typed in names() and not os.path.isfile(typed):
        return file_of(typed)
    return Path(typed)


def in_words() -> str:
    """A sentence that names them, to end an error with. It is empty if there are none."""
    return f" Or name a ready model: {', '.join(names())}." if names() else ""
