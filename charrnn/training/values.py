"""Readers for the text of an option. Each raises a ValueError that says what it would accept."""

import math
import re
from collections.abc import Callable, Iterable

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def whole(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if re.fullmatch(r"[+-]?\d[\d_]{0,30}", text.strip()):
            value = int(text.replace("_", ""))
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


def one_of(names: Iterable[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text in names:
            return text
        raise ValueError(f"one of {', '.join(names)}")

    return read


def switch(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return text.lower() in ("true", "yes", "on")
    raise ValueError("true or false")


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d*)?(?:e-\d+)?|\.\d+) ?([smhd]?)", text.strip())
    if match and float(match[1]) > 0:
        return float(match[1]) * SECONDS[match[2]]
    raise ValueError("a time such as 45, 90s, 10m or 8h")


def name(text: str) -> str:
    if text and "\0" not in text:
        return text
    raise ValueError("a name")
