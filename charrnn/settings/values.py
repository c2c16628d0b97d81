"""Readers of an option's value: the one check for flags, YAML, Python and checkpoints.

Each takes the value as text, and raises a ValueError that says what it would accept.
"""

import math
import re
from collections.abc import Callable
from numbers import Integral, Rational
from typing import Any, NamedTuple

from charrnn.files.decoding import clean
from charrnn.system.errors import UsageError

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Option(NamedTuple):
    metavar: str  # empty for a switch
    read: Callable[[str], Any]
    help: str
    default: Any = None


def read_value(subject: str, read: Callable[[str], Any], value: object) -> Any:
    """`subject` names the value in the error."""
    if isinstance(value, Rational) and not isinstance(value, Integral):
        value = float(value)
    try:
        return read(str(value))
    except ValueError as error:
        raise UsageError(f"{subject} must be {error}, not {str(value)[:60]!r}.") from None


def whole(low: int, high: int = 10**12) -> Callable[[str], int]:
    def read(text: str) -> int:
        if match := re.fullmatch(r"([+-]?\d[\d_]{0,30})(\.0+)?", text.strip()):
            value = int(match[1].replace("_", ""))
            if low <= value <= high:
                return value
        raise ValueError(f"a whole number from {low} to {high:,}")

    return read


def number(low: float, high: float, *, ends: str = "[]") -> Callable[[str], float]:
    """`ends` marks each limit as included, with a bracket, or not, with a parenthesis."""
    lower = f"at least {low:g}" if ends[0] == "[" else f"above {low:g}"
    upper = f"at most {high:g}" if ends[1] == "]" else f"below {high:g}"

    def read(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if low < value < high or (value, ends[0]) == (low, "[") or (value, ends[1]) == (high, "]"):
            return value
        raise ValueError(f"a number, {lower}" + ("" if high == math.inf else f" and {upper}"))

    return read


class OneOf:
    def __init__(self, *choices: str) -> None:
        self.choices = choices  # The shell completes these.

    def __call__(self, text: str) -> str:
        if text in self.choices:
            return text
        raise ValueError(f"one of {', '.join(self.choices)}")


def switch(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return text.lower() in ("true", "yes", "on")
    raise ValueError("true or false")


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?(?:e-\d+)?|\.\d+) ?([smhd]?)", text.strip())
    seconds = float(match[1]) * SECONDS[match[2]] if match else 0
    if 0 < seconds < 1e15:
        return seconds
    raise ValueError("a time such as 45, 90s, 10m or 8h")


def name(text: str) -> str:
    if text and "\0" not in text:
        return text
    raise ValueError("a name")


def line(text: str) -> str:
    if len(text.strip().splitlines()) == 1 and "\0" not in text:
        return clean(text, "--record-separator").strip()
    raise ValueError("one line that is not blank")


def delimiter(text: str) -> str:
    text = "\t" if text in (r"\t", "tab") else text
    if len(text) == 1 and text not in '"\r\n\0':
        return text
    raise ValueError(r"one character, such as ; or | or \t")
