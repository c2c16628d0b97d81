"""A beam search in which an input limits each step to a few characters.

With --accents, the "a" of "esta" may have been "a" or "á". So the beam grows by those two alone,
and keeps both until the next words show which is likelier. Many parts of text share one beam. Each
of its rows is one way to read one part so far.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import code_points
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST
from charrnn.files.decoding import JOINERS, is_mark
from charrnn.jobs.restore.damage import Damage
from charrnn.predict.beam import Beam
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import PLAIN
from charrnn.system.arrays import Array

WIDTH = 12  # the most rows for one part
MARGIN = 7.0  # in nats. A row that is further behind the best one of its part is dropped.
TAIL = 10  # Of rows that end in the same so many characters, only the best is kept.


class Part(NamedTuple):
    text: str
    label: int
    is_last: bool  # of its text, so that an example ends here
    cost: float = 0.0  # of each change, in nats


class Rows(NamedTuple):
    beam: Beam
    parts: Array  # (rows,): the part that each reads
    scores: Array  # (rows,): the log-probability of its text, less the costs

    def chosen(self, rows: Array) -> "Rows":
        return Rows(self.beam.chosen(rows), self.parts[rows], self.scores[rows])


class Step(NamedTuple):
    """How each row came about, from which the best text is read backwards."""

    parents: Array
    has_space: Array
    choices: Array


class Lattice:
    """The *choices* of all the input's characters stand in one list, each character's together."""

    def __init__(self, prompt: Prompt, damage: Damage, parts: Sequence[Part]) -> None:
        self._prompt, self._damage, self._parts = prompt, damage, parts
        self._costs = np.array([part.cost for part in parts])
        self._lengths = np.array([len(part.text) for part in parts])
        self._starts = self._lengths.cumsum() - self._lengths
        codes = code_points("".join(part.text for part in parts))
        distinct, self._kinds = np.unique(codes, return_inverse=True)
        chars, tokenizer = list(map(chr, distinct)), prompt.predictor.tokenizer
        by_kind = [damage.choices(char, tokenizer) for char in chars]
        self._counts = np.array(list(map(len, by_kind)))
        self._firsts = self._counts.cumsum() - self._counts
        read, self._shown = zip(*(pair for own in by_kind for pair in own), strict=True)
        self._ids = tokenizer.vocabulary.encode("".join(read)).astype(np.intp)
        olds = np.repeat(np.array(chars, object), self._counts)
        self._is_change = (olds != np.array(self._shown, object)) & (olds != damage.fill)
        # No space goes beside another, or between a letter and what is joined to it.
        is_apart = np.array([not (char.isspace() or char in JOINERS) for char in chars])
        begins_a_word = is_apart & ~np.array(list(map(is_mark, chars)))
        self._may_follow_space = begins_a_word[self._kinds] & np.roll(is_apart[self._kinds], 1)
        self._spaces = tokenizer.vocabulary.encode(" " if prompt.boundary else " \n")

    def likeliest(self) -> list[list[str]]:
        """For each part, what each of its characters becomes."""
        beam = Beam.start(self._prompt, _log_probabilities)
        count = len(self._parts)
        rows = Rows(
            beam.chosen(np.array([p.label for p in self._parts])), np.arange(count), np.zeros(count)
        )
        steps, winners = list[Step](), np.zeros(count, np.intp)
        for t in range(self._lengths.max()):
            going = np.flatnonzero(self._lengths[rows.parts] > t)
            rows, step = self._grown(
                rows if len(going) == len(rows.parts) else rows.chosen(going), t
            )
            steps.append(step._replace(parents=going[step.parents]))
            ended = np.flatnonzero(self._lengths[rows.parts] == t + 1)
            if len(ended):
                rising = ended[np.argsort(self._final_scores(rows, ended))]
                winners[rows.parts[rising]] = rising  # The last of a part is its best.

        found = np.empty(len(self._kinds), object)
        shown = np.array([[one, " " + one] for one in self._shown], object)
        for t, step in reversed(list(enumerate(steps))):
            parts = np.flatnonzero(self._lengths > t)
            best = winners[parts]
            found[self._starts[parts] + t] = shown[step.choices[best], step.has_space[best]]
            winners[parts] = step.parents[best]
        return [own.tolist() for own in np.split(found, self._starts[1:])]

    def _grown(self, rows: Rows, t: int) -> tuple[Rows, Step]:
        """Every row reads character t of its part, in each of the ways that it may have been."""
        origins, has_space = np.arange(len(rows.parts)), np.zeros(len(rows.parts), np.intp)
        if self._damage.spaces and t:
            spaced, parents = self._with_space(rows, t)
            rows = Rows(rows.beam.joined(spaced.beam), *map(np.append, rows[1:], spaced[1:]))
            origins = np.append(origins, parents)
            has_space = np.append(has_space, np.ones_like(parents))

        kinds = self._kinds[self._starts[rows.parts] + t]
        counts = self._counts[kinds]
        parents = np.repeat(np.arange(len(kinds)), counts)
        choices = (
            np.arange(len(parents)) + (self._firsts[kinds] - counts.cumsum() + counts)[parents]
        )
        parts, ids = rows.parts[parents], self._ids[choices]
        scores = rows.scores[parents] + rows.beam.next[parents, ids]
        scores -= np.where(self._is_change[choices], self._costs[parts], 0)

        tails = dict[tuple[int, str], int]()  # a number for each
        texts = zip(rows.parts.tolist(), rows.beam.texts, strict=True)
        endings = np.array(
            [tails.setdefault((part, text[1 - TAIL :]), len(tails)) for part, text in texts]
        )
        kept = _best(parts, scores, endings[parents] * rows.beam.next.shape[1] + ids)
        parents = parents[kept]
        grown = Rows(rows.beam.grown(parents, ids[kept]), parts[kept], scores[kept])
        return grown, Step(origins[parents], has_space[parents], choices[kept])

    def _with_space(self, rows: Rows, t: int) -> tuple[Rows, Array]:
        """The rows that could have had a space before character t, with it, and where each was."""
        beam, parts, _ = rows
        ids = self._spaces[beam.next[:, self._spaces].argmax(axis=1)]
        scores = rows.scores + beam.next[np.arange(len(ids)), ids] - self._costs[parts]
        # It is one character ahead of the others, and the next may still cost those much more.
        is_near = scores > _tops(parts, rows.scores) - 2 * MARGIN
        parents = np.flatnonzero(is_near & self._may_follow_space[self._starts[parts] + t])
        return Rows(beam.grown(parents, ids[parents]), parts[parents], scores[parents]), parents

    def _final_scores(self, rows: Rows, ended: Array) -> Array:
        boundary = self._prompt.predictor.tokenizer.boundary_id
        if boundary is None:
            return rows.scores[ended]
        is_last = np.array([self._parts[part].is_last for part in rows.parts[ended]])
        return rows.scores[ended] + np.where(is_last, rows.beam.next[ended, boundary], 0)


def _log_probabilities(logits: Array, _: Sequence[str]) -> Array:
    """A character that the model lacks must still be able to stay."""
    log_p = PLAIN.log_probabilities(logits)
    log_p[:, UNKNOWN] = -UNKNOWN_COST
    return log_p


def _tops(parts: Array, scores: Array) -> Array:
    """For each row, the best score of its part."""
    tops = np.full(parts.max() + 1, -np.inf)
    np.maximum.at(tops, parts, scores)
    return tops[parts]


def _best(parts: Array, scores: Array, endings: Array) -> Array:
    """The places of the rows to keep, by part, and in each part from the best down."""
    near = np.flatnonzero(scores >= _tops(parts, scores) - MARGIN)
    near = near[np.lexsort([-scores[near], parts[near]])]
    near = near[np.sort(np.unique(endings[near], return_index=True)[1])]
    ranks = np.arange(len(near)) - parts[near].searchsorted(parts[near])
    return near[ranks < WIDTH]
