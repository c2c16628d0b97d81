"""What is not language, and so stays as it is.

A *token* is all that stands between two spaces. It is not language if it has a digit, a capital
after a small letter, or a sign such as . / or _ between two letters. Nor is a unit after a number,
or a short line with a token such as = or {. Where the spaces are lost there are no tokens,
and only addresses and numbers can be told.
"""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from charrnn.files.decoding import clean
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

_SIGN = r"[/\\_@#$%&*+=<>|~^]"
_IS_CODE = re.compile(
    rf"\d|[^\W_](?:\.|::?|[.:]?-?{_SIGN}+\.*|[(\[{{])[^\W_]"  # as in a.b, a://b, a->b or f(x)
    r"|\A\W*[/\\@#$<{]\w|\A\.\w|\w\(\)|\A[\W_]+\Z"  # as in /tmp, <b>, .bashrc, f() or ====
)
_UNIT = re.compile(
    r"(?i)(?<=\d[ \xa0\u202f])"
    r"(?:[kmgtµμn]?(?:g|m|l|s|w|wh|v|hz|b|bps|j|pa)|[cd][ml]|mah?|db|ph|[kr]pm|mph|k?cal|oz|lbs?|ft)"
    r"(?![\w'’-])"
)
_CODE_LINE = re.compile(r"(?m)^(?=.{0,200}$).*(?<!\S)(?:[{}];?|[=!+:-]?=|=>|&&|\|\|)(?!\S).*")
_HOST = r"(?:[\w-]{1,63}\.){1,4}?(?:com|org|net|edu|gov|[a-z]{2}\b)(?:\.[a-z]{2}\b)?"
_PATH = r"[\w./:?#@!$&*+=%~-]*"
_UNMISTAKABLE = re.compile(
    rf"(?ai)(?:https?|s?ftp|file)://{_PATH}"
    rf"|www\.{_HOST}(?:[/:?]{_PATH})?"
    rf"|[\w.+-]{{1,20}}@{_HOST}"
    r"|\w\.(?:com|org|net|edu|gov)\b"
    r"|\d+(?:[.,:/-]\d+)*"
)


def patterns_of(keep: Iterable[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(clean(pattern, "--keep"), re.MULTILINE) for pattern in keep]
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"--keep has a mistake in its regular expression: {error}.") from error


class Kept:
    """Stretches of a text in which nothing may change."""

    def __init__(self, length: int) -> None:
        self.characters = np.zeros(length, bool)
        self.joints = np.zeros(length, bool)  # whether no space may go before each character

    def add(self, spans: Iterable[tuple[int, int]]) -> None:
        for start, end in spans:
            self.characters[start:end] = self.joints[start + 1 : end] = True


def surely_kept(text: str, keep: Sequence[re.Pattern[str]]) -> list[tuple[int, int]]:
    """The stretches that stay even where the spaces are lost."""
    return [found.span() for pattern in (_UNMISTAKABLE, *keep) for found in pattern.finditer(text)]


def not_language(text: str, gap: str | None) -> Array:
    """(token, 2): where each starts and ends. A gap may have been a space, so it ends a token."""
    token_pattern = re.compile(rf"[^\s{re.escape(gap or '')}]+")
    spans = [found.span() for found in _UNIT.finditer(text)]
    for line in _CODE_LINE.finditer(text):
        spans += [found.span() for found in token_pattern.finditer(text, *line.span())]
    for found in token_pattern.finditer(text):
        token = found[0]
        if not token.islower() or not token.isalpha():
            pairs = itertools.pairwise(token)
            if _IS_CODE.search(token) or any(a.islower() and b.isupper() for a, b in pairs):
                spans.append(found.span())
    return np.array(spans, np.intp).reshape(-1, 2)
