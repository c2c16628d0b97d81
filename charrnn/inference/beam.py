"""Many continuations of one prefix, which grow side by side by one character at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.inference.continuation import Continuation
from charrnn.inference.sampler import log_sum
from charrnn.network.state import State
from charrnn.system.arrays import Array
from charrnn.text.vocabulary import Vocabulary

Ban = Callable[[Sequence[str]], list[str]]  # For each text, the characters that may not come next.


class Words:
    """Texts that must not be completed."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._last_characters = defaultdict[str, str](str)
        self._reaches = set[int]()
        self.add(words)

    def add(self, words: Iterable[str]) -> None:
        for word in words:
            if word[-1] not in self._last_characters[word[:-1]]:
                self._last_characters[word[:-1]] += word[-1]
                self._reaches.add(len(word) - 1)

    def completing(self, text: str) -> str:
        """The characters that would complete one of them at the end of `text`."""
        find, end = self._last_characters.get, len(text)
        return "".join([find(text[end - n :], "") for n in self._reaches if n <= end])

    def __call__(self, texts: Sequence[str]) -> list[str]:
        if self._reaches <= {0}:
            return [self.completing("")] * len(texts)
        return list(map(self.completing, texts))


class Beam(NamedTuple):
    """Each row is one text under one label. All the texts are equally long."""

    continuation: Continuation
    distribution: Callable[[Array], Array]  # from logits to log-probabilities
    texts: list[str]  # the new characters
    state: State  # after the text
    next: Array  # (rows, vocab): the log-probability of each character that may follow

    @classmethod
    def start(cls, continuation: Continuation, distribution: Callable[[Array], Array]) -> Self:
        """The empty text, under each label of the continuation."""
        state, rows = continuation.start.state.copy(), len(continuation.start.log_posterior)
        logits = continuation.predictor.step(state, np.full(rows, continuation.start.last))
        return cls(continuation, distribution, [""] * rows, state, distribution(logits))

    @property
    def step(self) -> int:
        return len(self.texts[0])

    def grown(self, rows: Array, ids: Array) -> Self:
        """These rows, in any order and any number of times, each with one more character."""
        pairs = zip(rows.tolist(), self.continuation.vocabulary.decode(ids), strict=True)
        texts, state = [self.texts[row] + new for row, new in pairs], self.state.rows(rows)
        following = self.distribution(self.continuation.predictor.step(state, ids))
        return self._replace(texts=texts, state=state, next=following)

    def going_on(self, bans: Sequence[Ban] = ()) -> Array:
        """`next`, with −∞ for a character that would end the text or is banned."""
        continuation = self.continuation
        if self.step == continuation.length:
            return np.full(self.next.shape, -np.inf)
        scores = self.next.copy()
        stops: Ban = Words(continuation.stops)
        for ban in (stops, *bans):
            scores[_positions(ban(self.texts), continuation.vocabulary)] = -np.inf
        return scores

    def stopping(self, rows: Array) -> Array:
        """For these rows, the log-probability that a stop comes next, and ends the text there."""
        continuation, total = self.continuation, np.full(len(rows), -np.inf)
        reach = max(map(len, continuation.stops), default=0)
        for stop in continuation.stops:
            if self.step + len(stop) > continuation.length and stop != continuation.boundary:
                continue
            first, *others = continuation.vocabulary.encode(stop)
            places = np.arange(len(rows))
            if reach > 1:  # Another stop may be completed before this one, or together with it.
                tails = (self.texts[row][-reach:] for row in rows)
                places = places[[_ends_before(stop, tail, continuation) for tail in tails]]
            beam, own, last = self, rows[places], first
            scores = self.next[own, first]
            for following in others:
                beam, own = beam.grown(own, np.full(len(own), last)), np.arange(len(own))
                scores, last = scores + beam.next[:, following], following
            total[places] = np.logaddexp(total[places], scores)
        return total

    def cut_off(self, rows: Array) -> Array:
        """For these rows, the log-probability that the length limit ends the text here."""
        continuation = self.continuation
        if self.step < continuation.length:
            return np.full(len(rows), -np.inf)
        return log_sum(
            np.delete(
                self.next[rows], continuation.vocabulary.encode(continuation.boundary or ""), 1
            ),
            axis=1,
        )


def _ends_before(stop: str, text: str, continuation: Continuation) -> bool:
    return (
        continuation.first_stop(text + stop) == len(text)
        and continuation.first_stop(text + stop[:-1]) is None
    )


def _positions(characters: Sequence[str], vocabulary: Vocabulary) -> tuple[Array, Array]:
    """(rows, ids), given some characters for each row."""
    rows = np.repeat(np.arange(len(characters)), list(map(len, characters)))
    return rows, vocabulary.encode("".join(characters))
