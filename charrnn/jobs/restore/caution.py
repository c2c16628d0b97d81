"""What each change must be worth, given how damaged the text around it is seen to be.

A wrong change costs a reader more than a missed one, since they have to find it. So a first search
only *proposes* changes. Those, and the signs that have survived, show the rate of each kind of
damage. Where one accent in ten was lost, a change must make the text ten times likelier. Where none
was, there is no change.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import code_points
from charrnn.jobs.restore.damage import ACCENT, CAPITAL, KINDS, SMALL, SPACE, Damage
from charrnn.jobs.restore.kept import Kept
from charrnn.jobs.restore.letters import typed_forms
from charrnn.jobs.restore.odds import TRUST
from charrnn.jobs.restore.rates import NONE_OR_ALL, SOME_OR_ALL, Evidence, RateFinder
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
# The least rate at which the model may change what it often gets wrong
RISKY_RATE = 0.25
SPACELESS = 0.2  # Where more of the spaces are lost, tokens are not judged.
# These count as so much of a survivor: any token, and a small letter inside a word.
ANY_TOKEN, INNER_LETTER = 0.006, 0.012
# The nats that it costs for the rate to change, before a token
NEW_ROW, NEW_LINE, NEW_SENTENCE, NEW_WORD = 3.0, 5.0, 8.0, 12.0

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


class Judgement(NamedTuple):
    """Both are (character, kind)."""

    rates: Array  # the share that was lost around there
    costs: Array  # in nats, of a change


class Caution:
    """It follows one file, which may come in pieces."""

    def __init__(self, damage: Damage) -> None:
        self._kinds = damage.kinds
        self._finders = {k: RateFinder(NONE_OR_ALL if k == SMALL else SOME_OR_ALL) for k in KINDS}

    def judge(self, text: str, gains: Array, kept: Kept, tokens: Array, rows: Array) -> Judgement:
        """`gains` (character, kind) are those of the proposals.

        `tokens` are not language, and join `kept` unless their spaces are lost. `rows` are the
        spans of any separate examples.
        """
        letters, (starts, switch_costs) = Letters(text, rows[:, 0]), _token_starts(text, rows)
        rates, costs = np.zeros(gains.shape), np.full(gains.shape, np.inf)
        for kind in sorted(self._kinds, reverse=True):  # The spaces come first.
            survivors, limits = _signs(kind, letters)
            is_proposed, evidence_limits = gains[:, kind] > DOUBT, limits
            if kind == SPACE:
                _hush(tokens, letters, is_proposed, survivors)
                is_compound = _parts_long_words(letters, gains[:, SPACE] > 0)
                evidence_limits = np.where(is_compound, np.minimum(limits, COMPOUND), limits)
            else:
                survivors[kept.characters], is_proposed[kept.characters] = 0, False
            survivors[starts] += ANY_TOKEN
            nats = gains[:, kind] / TRUST if kind == CAPITAL else gains[:, kind] - DOUBT
            odds = is_proposed * np.expm1(np.minimum(nats, evidence_limits))
            own = rates[:, kind]
            own[:] = self._finders[kind].rates(Evidence(survivors, odds, starts, switch_costs))
            if kind == SPACE:
                kept.add(tokens[own[tokens[:, 0]] <= SPACELESS].tolist())
            if kind == SMALL:  # A row is too short to show it in any other way.
                for start, end in rows.tolist():
                    own[start:end] = text[start:end].isupper() or own[start:end]
            is_possible = own > np.where(limits < LOUD, RISKY_RATE, 0)
            costs[is_possible, kind] = -np.log(own[is_possible]) / TRUST
        costs[kept.characters, :SPACE] = costs[kept.joints, SPACE] = np.inf
        return Judgement(rates, costs)


def _token_starts(text: str, rows: Array) -> tuple[Array, Array]:
    """Where each token starts, with the white space before it, and what a new rate costs there."""
    new_line = NEW_ROW if len(rows) else NEW_LINE
    starts, costs = [0], [new_line]
    for found in re.finditer(r"(?<=\S)\s+(?=\S)", text):
        in_a_line = NEW_SENTENCE if text[found.start() - 1] in ".!?" else NEW_WORD
        starts.append(found.start())
        costs.append(new_line if "\n" in found[0] else in_a_line)
    return np.array(starts), np.array(costs)


def _signs(kind: int, letters: Letters) -> tuple[Array, Array]:
    """For each character, how much of a survivor it is, and the limit of a proposal there."""
    if kind == SMALL:
        survivors = letters.is_small * np.where(letters.is_first, 1, INNER_LETTER)
        is_telling = letters.is_first & ~letters.may_be_a_heading
        return survivors, np.where(is_telling, QUIET, QUIETEST)
    if kind == CAPITAL:
        survivors = letters.is_capital & ~shifted(letters.is_capital)
        is_plain = letters.is_first & ~np.roll(letters.is_letter, -1) & ~letters.starts_a_sentence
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
