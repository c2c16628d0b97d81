"""A beam search in which an input limits each step to a few characters.

With --accents, the "a" of "esta" may have been "a" or "á". So the beam grows by those two alone,
and keeps both until the next words show which is likelier. Many parts of text share one beam. Each
of its rows is one way to read one part so far. A row that reads "ae" as "ä" is then *ahead*, and
waits for one step.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST
from charrnn.jobs.restore.choices import WAIT, Choices, Marked
from charrnn.jobs.restore.damage import SPACE, Origins
from charrnn.jobs.restore.odds import FARTHEST, Candidates, odds_of
from charrnn.predict.beam import Beam
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import log_sum
from charrnn.system.arrays import Array

WIDTH = 12  # the most rows for one part
MARGIN = 7.0  # in nats. A row that is further behind the best one of its part is dropped.
ODD_CASE = 6.0  # nats, for a word such as "goldFish" or "HOng"
NAME = 1.0  # nats, for a capital inside a sentence. A model takes any new word for a name.
TAIL = 10  # Of rows that end in the same so many characters, only the best is kept.


class Part(NamedTuple):
    start: int  # in the input
    stop: int
    label: int
    is_last: bool  # of its text, so that an example ends here


class Reading(NamedTuple):
    """The best way to read some characters."""

    shown: Array  # what each becomes, as a string
    changes: Array  # (character, kind): whether that puts back something of that kind
    sure: Array  # the probability that each is restored rightly
    gains: Array  # (character, kind): ln of the odds for a change of that kind


class Rows(NamedTuple):
    beam: Beam
    parts: Array  # (rows,): the part that each reads
    scores: Array  # (rows,): the log-probability of its text, less the costs
    is_ahead: Array

    def chosen(self, rows: Array) -> "Rows":
        return Rows(self.beam.chosen(rows), *(values[rows] for values in self[1:]))


class Lattice:
    """The parts' characters stand one after another, and a *place* is an index into them."""

    def __init__(
        self, prompt: Prompt, origins: Origins, marked: Marked, parts: Sequence[Part]
    ) -> None:
        self._prompt, self._parts = prompt, parts
        self._lengths = np.array([part.stop - part.start for part in parts])
        self._starts = self._lengths.cumsum() - self._lengths
        own = marked.chosen(np.concatenate([np.arange(part.start, part.stop) for part in parts]))
        self._choices = Choices(own, self._starts, origins, prompt.vocabulary)
        self._spaces = prompt.vocabulary.encode(" " if prompt.boundary else " \n")

    def likeliest(self, advance: Callable[[float], None], size: float) -> Reading:
        """`advance` is called after each step, with that step's share of `size`."""
        beam, count = Beam.start(self._prompt, _log_probabilities), len(self._parts)
        labels = np.array([part.label for part in self._parts])
        rows = Rows(beam.chosen(labels), np.arange(count), np.zeros(count), np.zeros(count, bool))
        steps, endings, winners = list[Candidates](), list[Array](), np.zeros(count, np.intp)
        for t in range(self._lengths.max()):
            going = np.flatnonzero(self._lengths[rows.parts] > t)
            rows, step = self._grown(
                rows if len(going) == len(rows.parts) else rows.chosen(going), t
            )
            steps.append(step._replace(parents=going[step.parents]))
            endings.append(np.full(len(rows.parts), np.inf))
            ended = np.flatnonzero(self._lengths[rows.parts] == t + 1)
            if len(ended):
                scores = self._final_scores(rows, ended)
                endings[t][ended] = _tops(rows.parts[ended], scores) - scores
                rising = ended[np.argsort(scores)]
                winners[rows.parts[rising]] = rising  # The last of a part is its best.
            advance(size / self._lengths.max())

        shown = np.empty(self._lengths.sum(), np.intp)
        changes = np.empty((len(shown), steps[0].kinds.shape[1]), bool)
        for t, step in reversed(list(enumerate(steps))):
            parts = np.flatnonzero(self._lengths > t)
            best = winners[parts]
            shown[step.places[best]], changes[step.places[best]] = (
                step.shown[best],
                step.kinds[best],
            )
            winners[parts] = step.parents[best]
        sure, gains = odds_of(steps, endings, shown)
        return Reading(self._choices.texts[shown], changes, sure, gains)

    def _grown(self, rows: Rows, t: int) -> tuple[Rows, Candidates]:
        """Every row reads character t of its part, in each of the ways that it may have been."""
        # 1. A row that may have had a space here gets a twin that has read one.
        origins, has_space = np.arange(len(rows.parts)), np.zeros(len(rows.parts), bool)
        if t and self._choices.has_spaces:
            spaced, parents = self._with_space(rows, t)
            if len(parents):
                rows = Rows(rows.beam.joined(spaced.beam), *map(np.append, rows[1:], spaced[1:]))
                origins = np.append(origins, parents)
                has_space = np.append(has_space, np.ones(len(parents), bool))

        # 2. Score every choice of every row, and forget those that are far behind.
        table, places = self._choices, self._starts[rows.parts] + t
        parents, choices, scores = self._scored(rows, places)
        deficits = _tops(rows.parts[parents], scores) - scores
        near = np.flatnonzero(deficits < max(MARGIN, FARTHEST))
        parents, choices, scores, deficits = (x[near] for x in (parents, choices, scores, deficits))
        parts = rows.parts[parents]

        # 3. Keep the best. Those that wait come last.
        tails = dict[tuple[int, str], int]()  # a number for each
        texts = zip(rows.parts.tolist(), rows.beam.texts, strict=True)
        endings = np.array(
            [tails.setdefault((part, text[1 - TAIL :]), len(tails)) for part, text in texts]
        )
        kept, leaders = _best(parts, deficits, endings[parents] * len(table.ids) + choices)
        kept = kept[np.argsort(choices[kept] == WAIT, kind="stable")]
        reading, waiting = np.split(kept, [np.count_nonzero(choices[kept] != WAIT)])
        beam = rows.beam.grown(parents[reading], table.ids[choices[reading]])
        if len(waiting):
            beam = beam.joined(rows.beam.chosen(parents[waiting]))
        grown = Rows(beam, parts[kept], scores[kept], table.is_pair[choices[kept]])

        # 4. Note what became of each candidate.
        heirs = np.full(len(parts), -1)
        heirs[kept] = np.arange(len(kept))
        order = np.append(kept, np.flatnonzero(heirs < 0))
        heirs = heirs[leaders]
        deficits -= np.where(heirs < 0, 0, deficits[leaders])
        kinds = table.kinds[choices]
        kinds[:, SPACE] = has_space[parents]
        shown = 2 * table.shown[choices] + has_space[parents]
        fields = origins[parents], places[parents], shown, kinds, heirs, deficits
        return grown, Candidates(*(values[order] for values in fields))

    def _scored(self, rows: Rows, places: Array) -> tuple[Array, Array, Array]:
        """Every choice of every row: the row, the choice, and the score after it."""
        table = self._choices
        parents, choices = table.at(places, rows.is_ahead)
        scores = np.where(choices == WAIT, 0, rows.beam.next[parents, table.ids[choices]])
        scores += rows.scores[parents] - table.costs(places[parents], choices)
        if table.has_cases:
            by_case = np.array([_case_costs(text[-2:]) for text in rows.beam.texts])
            scores -= by_case[parents, table.cases[choices]]
        return parents, choices, scores

    def _with_space(self, rows: Rows, t: int) -> tuple[Rows, Array]:
        """The rows that could have had a space before character t, with it, and where each was."""
        beam, parts, _, is_ahead = rows
        ids = self._spaces[beam.next[:, self._spaces].argmax(axis=1)]
        costs = self._choices.space_costs[self._starts[parts] + t]
        scores = rows.scores + beam.next[np.arange(len(ids)), ids] - costs
        # Its next character can only lower its score. So set it beside the others after theirs.
        parents, _, without = self._scored(rows, self._starts[parts] + t)
        tops = np.full(len(self._parts), -np.inf)
        np.maximum.at(tops, parts[parents], without)
        is_near = scores > tops[parts] - MARGIN
        parents = np.flatnonzero(is_near & ~is_ahead & np.isfinite(costs))
        beam = beam.grown(parents, ids[parents]) if len(parents) else beam
        return Rows(beam, parts[parents], scores[parents], is_ahead[parents]), parents

    def _final_scores(self, rows: Rows, ended: Array) -> Array:
        boundary = self._prompt.predictor.tokenizer.boundary_id
        if boundary is None:
            return rows.scores[ended]
        is_last = np.array([self._parts[part].is_last for part in rows.parts[ended]])
        return rows.scores[ended] + np.where(is_last, rows.beam.next[ended, boundary], 0)


def _log_probabilities(logits: Array, _: Sequence[str]) -> Array:
    """A character that the model lacks must still be able to stay. It overwrites `logits`."""
    logits[:, UNKNOWN] = -np.inf
    log_p = logits - log_sum(logits, axis=1)[:, None]  # in float32, where eˣ is far quicker
    log_p[:, UNKNOWN] = -UNKNOWN_COST
    return log_p


@functools.lru_cache(4096)
def _case_costs(last_two: str) -> tuple[float, float, float]:
    """The costs of what follows: a character with no case, a capital, and a small letter."""
    if last_two[-1:].islower():
        return 0, ODD_CASE, 0
    if len(last_two) == 2 and all(map(str.isupper, last_two)):
        return 0, 0, ODD_CASE
    is_inside = last_two[1:] == " " and (last_two[0].isalpha() or last_two[0] == ",")
    return 0, NAME if is_inside else 0, 0


def _tops(parts: Array, scores: Array) -> Array:
    """For each row, the best score of its part."""
    tops = np.full(parts.max() + 1, -np.inf)
    np.maximum.at(tops, parts, scores)
    return tops[parts]


def _best(parts: Array, deficits: Array, endings: Array) -> tuple[Array, Array]:
    """The candidates to keep, and for each candidate the best one that has its ending."""
    ranked = np.lexsort([deficits, parts])
    _, firsts, groups = np.unique(endings[ranked], return_index=True, return_inverse=True)
    leaders = np.empty_like(ranked)
    leaders[ranked] = ranked[firsts[groups]]
    best = ranked[np.sort(firsts)]
    best = best[deficits[best] <= MARGIN]
    ranks = np.arange(len(best)) - parts[best].searchsorted(parts[best])
    return best[ranks < WIDTH], leaders
