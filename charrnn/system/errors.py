"""Failures that a user can put right, and warnings. Each message names the cause and the remedy."""

import os
from collections.abc import Callable

Note = Callable[[str], None]  # It is called with each warning.


def ignore(_: object) -> None:
    """Does nothing. It stands for a callback that the caller has no use for."""


class CharRNNError(Exception):
    """The base of every error that charrnn raises on purpose."""


class UsageError(CharRNNError):
    """An option is impossible, alone or beside another."""


class TextError(CharRNNError):
    """A text cannot be read, or is too small or too large to use."""


class CheckpointError(CharRNNError):
    """A checkpoint cannot be found or opened."""


class ResourceError(CharRNNError):
    """There is not enough memory, an output cannot be written, or an extra is not installed."""


class DivergenceError(CharRNNError):
    """Training blew up, or a cell's state did."""


class Stopped(Exception):
    """Work was abandoned because of a stop request. It is no failure, and no caller sees it."""


def working_folder() -> str:
    """Returns "" if the folder has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def reason(error: OSError) -> str:
    """Returns the system's words for a failure, such as "no space left on device"."""
    if isinstance(error, FileNotFoundError) and not working_folder():
        return "the working folder has been deleted"
    return (error.strerror or str(error)).lower().rstrip(".")


def require_package(name: str, purpose: str) -> None:
    """Call this before importing a package that is not installed with charrnn in a browser."""
    try:
        __import__(name)
    except ModuleNotFoundError as error:
        raise ResourceError(f"{purpose} needs the package {name}, which is missing.") from error


def missing_extra(extra: str, purpose: str) -> ResourceError:
    quote = '"' if os.name == "nt" else "'"
    command = f"pip install {quote}.[{extra}]{quote}"
    return ResourceError(f"{purpose} needs the {extra} extra. In charrnn's folder, run: {command}")
