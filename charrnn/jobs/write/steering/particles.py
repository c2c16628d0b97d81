"""Sequential Monte Carlo: a beam of weighted texts that stands for all those that could be written.

At each step, every text is extended by every character that the constraints allow. Its weight is
multiplied by the model's probability of that character, and is not scaled up to make good the
banned ones: so a text that had little chance of meeting the constraints counts for little. Then
most extensions are dropped at random. One that had a chance π of being kept has its weight divided
by π, so the expected weight of every text stays its probability (Fearnhead and Clifford, 2003).

Say that there is space for two, and the extensions weigh 0.6, 0.3 and 0.1. The first is kept for
certain. The second has a chance of 3/4 and the third of 1/4, and either would then weigh 0.4.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from charrnn.jobs.write.drafts import Ending, Piece
from charrnn.jobs.write.steering.automaton import START
from charrnn.jobs.write.steering.constraints import Constraints
from charrnn.jobs.write.writer import Writer
from charrnn.predict.beam import Beam
from charrnn.predict.sampler import log_sum
from charrnn.system.arrays import Array


class Ended(NamedTuple):
    """A text that meets the constraints."""

    sample: Piece  # without the prefix
    log_weight: float
    log_p: float  # The weight is larger by as much as it stands for texts that were dropped.


class Particles:
    def __init__(
        self, writer: Writer, constraints: Constraints, truncation_cost: float = np.inf
    ) -> None:
        self._random, self._guidance = writer.sampler.random, writer.guidance
        self._constraints, self.bans, prompt = constraints, constraints.bans(), constraints.prompt
        self.beam = Beam.start(prompt, partial(writer.log_probabilities, cost=truncation_cost))
        self.log_weights = self._log_p = prompt.start.log_posterior
        self._states = np.full(len(self._log_p), START)  # of the automaton

    @np.errstate(under="ignore")
    def ended(self, floor: float = -np.inf) -> list[Ended]:
        """The texts that may end here. A weight below `floor` is raised to it, or else dropped."""
        beam, constraints = self.beam, self._constraints
        prompt, match = beam.prompt, constraints.match
        if beam.step < (constraints.min_length if prompt.stops else prompt.length):
            return []
        may_end = self.log_weights > -np.inf
        if match:
            may_end &= match.distances[self._states] == 0
        rows = np.flatnonzero(may_end)

        def ended_by(ending: Ending, log_chances: Array) -> list[Ended]:
            weights, log_p = self.log_weights[rows] + log_chances, self._log_p[rows] + log_chances
            kept = np.flatnonzero(weights > floor - self._random.exponential(size=len(rows)))
            kept = kept[constraints.novelty.may_be_new([beam.texts[row] for row in rows[kept]])]
            found = []
            for place in kept.tolist():
                row = rows[place]
                label = prompt.label_names[beam.state.labels[row]]
                text = self._in_whole_words(beam.texts[row], ending)
                if text is not None:
                    sample = Piece(text, ending, label)
                    found.append(Ended(sample, max(weights[place], floor), log_p[place]))
            return found

        ended = ended_by("stop", beam.stopping(rows))
        if not match:
            ended += ended_by("length", beam.cut_off(rows))
        if self._guidance and ended:
            changes = self._guidance.log_weights(prompt, [one.sample for one in ended])
            for place, (sample, log_weight, log_p) in enumerate(ended):
                ended[place] = Ended(sample, log_weight + changes[place], log_p + changes[place])
        return ended

    def _in_whole_words(self, text: str, ending: Ending) -> str | None:
        """None if it ends in part of a word. But running text drops one that had no room."""
        constraints = self._constraints
        part = constraints.unfinished_word(text)
        if not part:
            return text
        text = text[: max(0, len(text) - len(part))]
        is_cut_prose = ending == "length" and not constraints.prompt.boundary
        return text if is_cut_prose and len(text) >= constraints.min_length else None

    @np.errstate(under="ignore")
    def advance(self, width: int, floor: float = -np.inf) -> bool:
        """Keep about `width` extensions, and fewer below `floor`. Returns whether there are any."""
        beam, match = self.beam, self._constraints.match

        # 1. Weigh every extension that the constraints allow: (text, vocab).
        priorities = weights = beam.going_on(self.bans) + self.log_weights[:, None]
        if match:
            states = match.after(self._states)
            distances = match.distances[states]
            weights[distances >= beam.prompt.length - beam.step] = -np.inf
            # Texts that are near a rare match are far lighter than the rest. So groups get equal
            # numbers of places, however light they are.
            nearness = np.where(weights > -np.inf, distances, 0).astype(np.intp)
            priorities = np.maximum(_shares(weights, states), _shares(weights, nearness))
            priorities = np.maximum(priorities, weights - log_sum(weights).clip(-1e300))

        # 2. Give each a chance of being kept.
        chances = _log_chances(priorities, width)
        if floor > -np.inf:
            chances = np.minimum(chances, weights - floor)

        # 3. Draw. Each text gets within one of its expected number, so few die out by luck.
        marks = np.exp(chances).cumsum(axis=1) + self._random.random((len(weights), 1))
        rows, ids = np.diff(np.floor(marks), axis=1, prepend=0).nonzero()
        if not len(rows):
            return False

        # 4. Divide the weights of those that were kept by their chances.
        self.log_weights = weights[rows, ids] - chances[rows, ids]
        self._log_p = self._log_p[rows] + beam.next[rows, ids]
        self._states = states[rows, ids] if match else self._states[rows]
        self.beam = beam.grown(rows, ids)
        return True


def _shares(log_weights: Array, groups: Array) -> Array:
    """The log of each weight's share of its group, over the number of groups."""
    weights, groups = log_weights.ravel(), groups.ravel()
    tops = np.full(groups.max() + 1, -1e300)
    np.maximum.at(tops, groups, weights)
    relative = weights - tops[groups]
    totals = np.bincount(groups, np.exp(relative))
    scales = np.log(np.maximum(totals, 1) * max(1, np.count_nonzero(totals)))
    return (relative - scales[groups]).reshape(log_weights.shape)


def _log_chances(log_priorities: Array, total: int) -> Array:
    """ln min(1, priority / threshold), with the threshold at which those chances add to `total`."""
    ranked = np.sort(log_priorities[log_priorities > -np.inf])
    if len(ranked) <= total:
        return np.where(log_priorities > -np.inf, 0, -np.inf)
    # If the k highest are certain, the threshold is the sum of the others over the places left.
    sums = np.logaddexp.accumulate(np.append(log_sum(ranked[:-total]), ranked[-total:]))[1:]
    threshold = (sums - np.log(np.arange(1, total + 1))).min()
    return np.minimum(0, log_priorities - threshold)
