"""Names that the input itself shows, and that the model does not know.

If it has "with Weena" once, then each "weena" is *hinted* to have a capital, and no space inside.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import code_points
from charrnn.jobs.restore.caution import RISKY_RATE, SPACELESS
from charrnn.jobs.restore.damage import ACCENT, CAPITAL, SMALL, SPACE
from charrnn.jobs.restore.lattice import Reading
from charrnn.jobs.restore.letters import bare
from charrnn.jobs.restore.recurring import SHORTEST, is_inside_a_sentence, recurring_names
from charrnn.predict.people import WORD, strangeness
from charrnn.predict.predictor import Predictor
from charrnn.system.arrays import Array

MOST_NAMES = 500  # Those that came last are remembered.
UNKNOWN = 2.0  # nats a character. A word that the model knows costs it less.
SHORTEST_INSIDE = 5  # letters in a name that is sought inside a longer run


class Hints(NamedTuple):
    letters: Array  # for each character, the code of the one that a name has there, or 0
    joints: Array  # whether a name has no space before each character

    @classmethod
    def none(cls, length: int) -> "Hints":
        return cls(np.zeros(length, np.uint32), np.zeros(length, bool))


class Names:
    """It follows one file, which may come in pieces."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._names = predictor, dict[str, str]()  # by their plain form

    def hints(self, text: str, rates: Array, reading: Reading) -> Hints:
        """Learn the names of this piece, and find those known so far where it is damaged."""
        self._remember([*self._recurring(text, rates, reading), *self._spelt_in_full(text, rates)])
        hints = Hints.none(len(text))
        if not rates.any():
            return hints
        plain_text = plain(text)
        for key, name in self._names.items():
            signs, start = code_points(name) * (code_points(name) != code_points(key)), -1
            while (start := plain_text.find(key, start + 1)) >= 0:
                end = start + len(key)
                is_whole = not any(map(str.isalpha, text[start - 1 : start] + text[end : end + 1]))
                if is_whole or (rates[start, SPACE] > SPACELESS and len(key) >= SHORTEST_INSIDE):
                    hints.letters[start:end] = np.maximum(hints.letters[start:end], signs)
                    hints.joints[start + 1 : end] = True
        hints.letters[rates[:, [ACCENT, CAPITAL, SMALL]].max(axis=1) <= RISKY_RATE] = 0
        return hints

    def _spelt_in_full(self, text: str, rates: Array) -> list[str]:
        """A name has a capital inside a sentence, or an accent. It is never in small letters."""
        words, phrases, small, last = Counter[str](), Counter[str](), set[str](), None
        for found in WORD.finditer(text):
            word, start = found[0], found.start()
            if len(word) < SHORTEST or rates[start, SPACE] or rates[start, SMALL]:
                continue
            if word.islower() and rates[start, CAPITAL] <= RISKY_RATE:
                small.add(word)
            elif word.istitle():
                is_inside = is_inside_a_sentence(text, start)
                words[word] += is_inside or _accents(word) > 0
                if last and last.end() + 1 == start and is_inside:
                    phrases[f"{last[0]} {word}"] += 1
                last = found if is_inside else None

        often = [word for word, _ in (+words).most_common(2 * MOST_NAMES)]
        new = [w for w in often if w.lower() not in small and self._names.get(plain(w)) != w]
        with self._predictor.start(sum(map(len, new)), 1 + len(new)):
            by_case = [strangeness(own, self._predictor) for own in (new, [*map(str.lower, new)])]
        unknown = [word for word, *costs in zip(new, *by_case, strict=True) if min(costs) > UNKNOWN]
        return [*phrases, *reversed(unknown)]

    def _recurring(self, text: str, rates: Array, reading: Reading) -> list[str]:
        log_odds = np.where(rates[:, CAPITAL] > 0.5, reading.gains[:, CAPITAL], -np.inf)
        is_raised = (rates[:, SMALL] > 0.5) & np.array(list(map(str.isupper, text)))
        log_odds = np.where(is_raised, -reading.gains[:, SMALL], log_odds)
        if log_odds.max() == -np.inf:
            return []
        lengths = list(map(len, reading.shown))
        return recurring_names("".join(reading.shown), log_odds.repeat(lengths), self._predictor)

    def _remember(self, names: list[str]) -> None:
        for name in names:
            old = self._names.pop(plain(name), name)
            self._names[plain(name)] = max(name, old, key=_accents)
        self._names = dict([*self._names.items()][-MOST_NAMES:])


def plain(text: str) -> str:
    """In small letters, with no accents and no line breaks. It keeps its length."""
    return text.translate({ord(c): bare(c).lower()[0] for c in set(text)} | {ord("\n"): " "})


def _accents(name: str) -> int:
    return sum(bare(letter) != letter for letter in name)
