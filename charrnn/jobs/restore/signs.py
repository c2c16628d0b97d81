"""The signs that a text has lost something, and the signs that it has not.

A *survivor* is an accent, a capital, a small letter or a space that is still there. A *proposal* is
one that the model would put back. Some proposals deserve far more trust than others.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import code_points
from charrnn.jobs.restore.damage import ACCENT, CAPITAL, SMALL, SPACE
from charrnn.jobs.restore.letters import typed_forms
from charrnn.jobs.restore.odds import TRUST
from charrnn.system.arrays import Array

# A proposal is evidence of damage for as many nats as it gains, up to a limit. There is a doubt
# about all but a capital that starts a sentence.
DOUBT = 0.5
LOUD = 7.0
QUIET = 0.7  # where the model often errs: in a name, or in taking an unknown word for one
COMPOUND = 2.0  # for a space between two long words, as in "smart phone"
SHORT_WORD = 3  # letters
CLOSE = 40  # characters
# A heading or an acronym is right in capitals. It takes about ten words to show a lost passage.
QUIETEST = 0.1
INNER_LETTER = 0.012  # A small letter inside a word counts as so much of a survivor.

_UNPUNCTUATED_LINE = re.compile(r"(?m)^[^\n.,;!?]+$")
_SENTENCE_START = re.compile(r"(?:\A|\n\n|(?<!\.\w)[.!?][^\w\s]*\s)[\W_]{0,20}(?=\w)")


class Letters:
    """Facts about each character of a text."""

    def __init__(self, text: str, row_starts: Array) -> None:
        distinct, kinds = np.unique(code_points(text), return_inverse=True)

        def where(test: Callable[[str], object]) -> Array:
            return np.array([bool(test(chr(code))) for code in distinct], bool)[kinds]

        self.is_capital, self.is_small = where(str.isupper), where(str.islower)
        self.is_accented, self.is_space = where(typed_forms), where(_is_a_space)
        self.is_letter = where(str.isalpha)
        self.is_first = self.is_letter & ~shifted(self.is_letter)  # of its word
        self.is_alone = self.is_first & np.roll(where(lambda char: char in " \n'’"), -1)
        self.starts_a_sentence = np.zeros(len(text), bool)
        self.starts_a_sentence[[found.end() for found in _SENTENCE_START.finditer(text)]] = True
        self.starts_a_sentence[row_starts] = True
        # In "It costs approx. ten", the capital close before says that none is lost.
        places = np.arange(len(text))
        last_capital = np.maximum.accumulate(np.where(self.is_capital, places, -CLOSE))
        after_a_dot = shifted(self.is_space) & shifted(shifted(where(".".__eq__)))
        self.may_follow_an_abbreviation = after_a_dot & (places - last_capital < CLOSE)
        self.may_be_a_heading = np.zeros(len(text), bool)
        for found in _UNPUNCTUATED_LINE.finditer(text):
            self.may_be_a_heading[found.start() : found.end()] = True
        # A name is a word with one capital, in the middle of a sentence.
        is_title = self.is_first & self.is_capital & np.roll(self.is_small, -1)
        word = np.maximum.accumulate(np.where(self.is_first, places, 0))
        self.is_in_name = (is_title & ~self.starts_a_sentence)[word] & self.is_letter


def _is_a_space(char: str) -> bool:
    return char.isspace() and char != "\n"


def shifted(flags: Array) -> Array:
    """For each character, the flag of the one before."""
    return np.append(False, flags[:-1])


class Signs(NamedTuple):
    """Each has a value for every character."""

    survivors: Array  # how many signs of this kind are still there
    odds: Array  # how many times likelier a proposal makes the text, less 1
    is_risky: Array  # whether the model often gets a change wrong here


def signs_of(kind: int, letters: Letters, gains: Array, tokens: Array, is_kept: Array) -> Signs:
    """`gains` are those of the proposals of this kind. `tokens` are not language."""
    survivors, limits = _survivors_and_limits(kind, letters)
    is_proposed, is_risky = gains > DOUBT, limits < LOUD
    if kind == SPACE:
        _hush(tokens, letters, is_proposed, survivors)
        limits = np.minimum(limits, np.where(_parts_long_words(letters, gains > 0), COMPOUND, LOUD))
    else:
        survivors[is_kept], is_proposed[is_kept] = 0, False
    nats = gains / TRUST if kind == CAPITAL else gains - DOUBT
    return Signs(survivors, is_proposed * np.expm1(np.minimum(nats, limits)), is_risky)


def _survivors_and_limits(kind: int, letters: Letters) -> tuple[Array, Array]:
    """For each character, how much of a survivor it is, and the limit of a proposal there."""
    if kind == SMALL:
        survivors = letters.is_small * np.where(letters.is_first, 1, INNER_LETTER)
        is_telling = letters.is_first & ~letters.may_be_a_heading
        return survivors, np.where(is_telling, QUIET, QUIETEST)
    if kind == CAPITAL:
        survivors = letters.is_capital & ~shifted(letters.is_capital)
        is_plain = letters.is_alone & ~letters.starts_a_sentence
        is_plain |= letters.starts_a_sentence & ~letters.may_follow_an_abbreviation
        limits = np.where(is_plain, LOUD, QUIET * letters.is_first)  # "i" is as plain as ". the".
        return survivors.astype(float), limits
    survivors = letters.is_space & ~shifted(letters.is_space)
    if kind == ACCENT:
        survivors = letters.is_accented
    return survivors.astype(float), np.where(letters.is_in_name, QUIET, LOUD)


def _hush(tokens: Array, letters: Letters, is_proposed: Array, survivors: Array) -> None:
    """The model would part example.com at its dot, which must not count as a lost space.

    In a token that is not language, only a space between two letters of one case counts. If none is
    proposed, the token is a sign that no space was lost.
    """
    is_inner = letters.is_small & shifted(letters.is_small)
    is_inner |= letters.is_capital & shifted(letters.is_capital)
    for start, end in tokens.tolist():
        is_proposed[start:end] &= is_inner[start:end]
        survivors[start] += not is_proposed[start:end].any()


def _parts_long_words(letters: Letters, has_space: Array) -> Array:
    """Whether each of these spaces has a long word on both sides."""
    starts = has_space | letters.is_first | ~letters.is_letter
    word = starts.cumsum()
    is_long = np.bincount(word, letters.is_letter)[word] > SHORT_WORD
    return has_space & is_long & shifted(is_long)
