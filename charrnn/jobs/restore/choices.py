"""The choices at every place of an input, and what each costs, as arrays for the search."""

from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import Vocabulary, code_points
from charrnn.files.decoding import JOINERS, is_mark
from charrnn.jobs.restore.damage import CAPITAL, KINDS, SMALL, SPACE, Choice, Origins
from charrnn.system.arrays import Array

WAIT = 0  # the choice of a row that has read this character already, as the second of a pair
HINT = 10.0  # the nats gained by spelling a name as the input does elsewhere
CODE_BITS = 21


class Marked(NamedTuple):
    """An input, with all that is known of each character before a search."""

    codes: Array
    is_kept: Array
    costs: Array  # (character, kind): in nats, of each change. A space goes before it.
    hints: Array  # the code of the character that a name has here, or 0

    def chosen(self, places: Array | slice) -> "Marked":
        return Marked(*(values[places] for values in self))


class Choices:
    """They stand in one list. Those for places that look alike are listed once, and together."""

    def __init__(self, marked: Marked, starts: Array, origins: Origins, vocabulary: Vocabulary):
        """No pair of characters reaches across one of `starts`."""
        self._marked = marked
        codes = marked.codes.astype(np.int64)
        pairs = codes << CODE_BITS | np.roll(codes, -1)
        known_pairs = [ord(pair[0]) << CODE_BITS | ord(pair[1]) for pair in origins.pairs]
        is_pair = np.isin(pairs, known_pairs) & ~np.roll(marked.is_kept, -1)
        is_pair[starts - 1] = False
        keys = np.where(is_pair, pairs, codes << CODE_BITS) * 2 + marked.is_kept
        distinct, self._groups = np.unique(keys, return_inverse=True)

        listed, is_pairs, counts, chars = [Choice(" ", "")], [False], [], []
        for key in distinct.tolist():
            first, second = map(chr, divmod(key // 2, 1 << CODE_BITS))
            singles, doubles = origins.as_it_is(first), []
            if not key % 2:
                others = origins.of(first)
                singles = others if origins.is_gap(first) and others else singles + others
                doubles = origins.of(first + second)
            listed += singles + doubles
            is_pairs += [False] * len(singles) + [True] * len(doubles)
            counts.append(len(singles + doubles))
            chars.append(first)
        self._counts, self.is_pair = np.array(counts), np.array(is_pairs)
        self._firsts = 1 + self._counts.cumsum() - self._counts
        self.ids = vocabulary.encode("".join(one.read for one in listed)).astype(np.intp)
        self.kinds = np.array([[kind in one.kinds for kind in KINDS] for one in listed])
        self.cases = np.array(
            [1 if one.read.isupper() else 2 if one.read.islower() else 0 for one in listed]
        )
        self.has_cases = self.kinds[:, [CAPITAL, SMALL]].any()
        self._own_costs = np.array([one.cost for one in listed])
        self._codes = code_points("".join(one.shown or " " for one in listed))
        texts = {one.shown: 0 for one in listed}
        numbers = {text: number for number, text in enumerate(texts)}
        self.shown = np.array([numbers[one.shown] for one in listed])
        # Twice a choice's number in `shown` gives its text, and one more gives it after a space.
        self.texts = np.array([space + text for text in texts for space in ("", " ")], object)

        # No space goes beside another, or between a letter and what is joined to it.
        is_apart = np.array([not (char.isspace() or char in JOINERS) for char in chars])
        begins_a_word = is_apart & ~np.array(list(map(is_mark, chars)))
        may_follow_space = begins_a_word[self._groups] & np.roll(is_apart[self._groups], 1)
        self.space_costs = np.where(may_follow_space, marked.costs[:, SPACE], np.inf)
        self.has_spaces = np.isfinite(self.space_costs).any()

    def at(self, places: Array, is_ahead: Array) -> tuple[Array, Array]:
        """Every choice of every row, which is at one of these places: the row, and the choice."""
        groups = self._groups[places]
        counts = np.where(is_ahead, 1, self._counts[groups])
        firsts = np.where(is_ahead, WAIT, self._firsts[groups])
        rows = np.repeat(np.arange(len(places)), counts)
        return rows, np.arange(len(rows)) + (firsts - counts.cumsum() + counts)[rows]

    def costs(self, places: Array, choices: Array) -> Array:
        costs = np.where(self.kinds[choices], self._marked.costs[places], 0).sum(axis=1)
        hints = self._marked.hints[places]
        return (
            costs
            + self._own_costs[choices]
            - HINT * ((hints > 0) & (hints == self._codes[choices]))
        )
