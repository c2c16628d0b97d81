"""Many continuations of one prefix, which grow side by side by one character at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.engine.network.state import State
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import log_sum
from charrnn.system.arrays import Array

Ban = Callable[[Sequence[str]], list[str]]  # For each text, the characters that may not come next.
# The log-probabilities, from logits and texts.
Distribution = Callable[[Array, Sequence[str]], Array]


class Words:
    """Texts that must not be completed."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._last_characters = defaultdict[str, str](str)  # by all of a word but its last
        self._reaches = set[int]()  # the lengths of those keys
        self.add(words)

    def add(self, words: Iterable[str]) -> None:
        for word in words:
            if word[-1] not in self._last_characters[word[:-1]]:
                self._last_characters[word[:-1]] += word[-1]
                self._reaches.add(len(word) - 1)

    def completing(self, text: str) -> str:
        """The characters that would complete one of them at the end of `text`."""
        find, end = self._last_characters.get, len(text)
        return "".join([find(text[end - reach :], "") for reach in self._reaches if reach <= end])

    def __call__(self, texts: Sequence[str]) -> list[str]:
        if self._reaches <= {0}:
            return [self.completing("")] * len(texts)
        return list(map(self.completing, texts))


class Beam(NamedTuple):
    """Each row is one text under one label. Except in restoring, the texts are equally long."""

    prompt: Prompt
    distribution: Distribution
    texts: list[str]  # the new characters
    state: State  # after the text
    next: Array  # (rows, vocab): the log-probability of each character that may follow

    @classmethod
    def start(cls, prompt: Prompt, distribution: Distribution) -> Self:
        """The beam starts with the empty text, under each label that the prompt allows."""
        prefix = prompt.start
        state, rows = prefix.state.copy(), len(prefix.log_posterior)
        logits = prompt.predictor.step(state, np.full(rows, prefix.last))
        return cls(prompt, distribution, [""] * rows, state, distribution(logits, [""] * rows))

    @property
    def step(self) -> int:
        return len(self.texts[0])

    def grown(self, rows: Array, ids: Array) -> Self:
        """Add one character to each of these rows. They may come in any order, and may repeat."""
        pairs = zip(rows.tolist(), self.prompt.vocabulary.decode(ids), strict=True)
        texts, state = [self.texts[row] + new for row, new in pairs], self.state.rows(rows)
        logits = self.prompt.predictor.step(state, ids)
        return self._replace(texts=texts, state=state, next=self.distribution(logits, texts))

    def chosen(self, rows: Array) -> Self:
        texts = [self.texts[row] for row in rows.tolist()]
        return self._replace(texts=texts, state=self.state.rows(rows), next=self.next[rows])

    def joined(self, other: "Beam") -> Self:
        state, next = self.state.joined(other.state), np.concatenate([self.next, other.next])
        return self._replace(texts=self.texts + other.texts, state=state, next=next)

    def going_on(self, bans: Sequence[Ban] = ()) -> Array:
        """Returns `next`, with −∞ for a character that would end the text or is banned."""
        prompt = self.prompt
        if self.step == prompt.length:
            return np.full(self.next.shape, -np.inf)
        scores = self.next.copy()
        stops: Ban = Words(prompt.stops)
        for ban in (stops, *bans):
            banned = ban(self.texts)
            rows = np.repeat(np.arange(len(banned)), list(map(len, banned)))
            scores[rows, prompt.vocabulary.encode("".join(banned))] = -np.inf
        return scores

    def stopping(self, rows: Array) -> Array:
        """For these rows, the log-probability that a stop comes next, and ends the text there."""
        prompt, total = self.prompt, np.full(len(rows), -np.inf)
        for stop in prompt.stops:
            if self.step + len(stop) > prompt.length and stop != prompt.boundary:
                continue
            first, *others = prompt.vocabulary.encode(stop)
            places = np.arange(len(rows))
            if prompt.longest_stop > 1:
                tails = (self.texts[row][-prompt.longest_stop :] for row in rows)
                places = places[[prompt.ends_at(stop, tail) for tail in tails]]
            beam, own, last = self, rows[places], first
            scores = self.next[own, first]
            for following in others:
                beam, own = beam.grown(own, np.full(len(own), last)), np.arange(len(own))
                scores, last = scores + beam.next[:, following], following
            total[places] = np.logaddexp(total[places], scores)
        return total

    def cut_off(self, rows: Array) -> Array:
        """Returns the log-probability that the length limit ends each of these texts here."""
        prompt = self.prompt
        if self.step < prompt.length:
            return np.full(len(rows), -np.inf)
        boundary = prompt.vocabulary.encode(prompt.boundary or "")
        return log_sum(np.delete(self.next[rows], boundary, axis=1), axis=1)
