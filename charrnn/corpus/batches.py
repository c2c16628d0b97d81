"""Cuts the batch for each training step.

A batch depends only on the seed and the step's number, so a resumed run needs no position in the
data.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.negatives import Negatives
from charrnn.corpus.spans import Spans
from charrnn.engine.batch import Batch
from charrnn.system.arrays import Array
from charrnn.system.errors import TextError

ORDER = 1  # This keeps our random numbers apart from others that come from one seed.


class Batches(Protocol):
    rows: int  # the most rows in any batch
    steps_per_epoch: int
    characters_per_step: float  # the average, not counting padding
    longest: int  # the most time steps in any batch

    def at(self, step: int) -> Batch: ...


def make_batches(corpus: Corpus, settings: Mapping[str, Any]) -> Batches:
    rows, seq_len, seed = settings["batch"], settings["seq_len"], settings["seed"]
    if corpus.window:
        return WindowBatches(corpus.train, rows, seq_len, seed)
    if not corpus.tokenizer.options.boundary:
        if lookback := settings.get("lookback"):
            return FileBatches(corpus.train, corpus.file_starts, rows, seq_len, seed, lookback)
        return RunningBatches(corpus.train, rows, seq_len, seed)
    count = settings.get("negatives")
    negatives = Negatives(corpus.tokenizer.prior, count, seed) if count else None
    return ExampleBatches(corpus.examples, rows, seq_len, seed, negatives)


class RunningBatches:
    """Each row reads on through its own part of the text, carrying its state from step to step."""

    # Sampling and scoring start from the zero state, so the model must meet it often enough to
    # learn it. Rows take turns to restart, each after this many characters.
    RESTART_EVERY = 1024

    def __init__(self, ids: Array, rows: int, seq_len: int, seed: int) -> None:
        self._ids, self.rows, self._seed = ids, rows, seed
        self.longest = seq_len
        self.characters_per_step: float = rows * seq_len
        self.steps_per_epoch = (len(ids) - 1) // (rows * seq_len)
        self._epoch = functools.lru_cache(1)(self._plan)

    def _plan(self, epoch: int) -> Spans:
        """Returns each row's text. What is left over falls between the rows, at random."""
        length = self.steps_per_epoch * self.longest
        spare = len(self._ids) - 1 - self.rows * length
        random = np.random.default_rng([self._seed, ORDER, epoch])
        shifts = np.sort(random.integers(spare + 1, size=self.rows))
        starts = np.arange(self.rows) * length + shifts
        return Spans(self._ids, starts, np.full(self.rows, length))

    def at(self, step: int) -> Batch:
        epoch, index = divmod(step, self.steps_per_epoch)
        has_turn = (step + np.arange(self.rows)) % max(4, self.RESTART_EVERY // self.longest) == 0
        batch = self._epoch(epoch).batch(index * self.longest, (index + 1) * self.longest)
        return batch._replace(divisor=batch.real.size, restart=has_turn | (index == 0))


class FileBatches:
    """Running text for a model that looks back, which must not see from one file into the next.

    Each file is cut into pieces of `seq_len`, of which the last may be short. All the pieces form a
    ring. The rows stand evenly around it, and each moves on by one piece a step.
    """

    # A model must learn to go on from a short prefix, and from a full lookback. So every other row
    # restarts after this many characters, and the rest after this many times the lookback.
    SHORT, LONG = 512, 4

    def __init__(
        self, ids: Array, starts: Sequence[int], rows: int, seq_len: int, seed: int, lookback: int
    ) -> None:
        self._files = Spans(ids, np.array(starts), np.maximum(np.diff([*starts, len(ids)]) - 1, 0))
        self._edges = np.cumsum([0, *-(-self._files.lengths // seq_len)])  # of files, in pieces
        self.rows, self.longest, self.lookback, pieces = rows, seq_len, lookback, self._edges[-1]
        if not pieces:
            raise TextError("With --lookback, some file must have two characters to train on.")
        self.steps_per_epoch = max(1, int(pieces // rows))
        self.characters_per_step = float(rows * self._files.lengths.sum() / pieces)
        numbers, first = np.arange(rows), np.random.default_rng([seed, ORDER]).integers(pieces)
        self._firsts = first + numbers * pieces // rows
        periods = np.where(numbers % 2, self.SHORT, max(self.SHORT, self.LONG * lookback))
        self._periods = np.maximum(4, periods // seq_len)  # in steps
        self._phases = numbers * self._periods // rows

    def at(self, step: int) -> Batch:
        pieces = (self._firsts + step) % self._edges[-1]
        numbers = np.searchsorted(self._edges, pieces, side="right") - 1
        files, done = self._files[numbers], (pieces - self._edges[numbers]) * self.longest
        batch = Spans(files.ids, files.starts + done, files.lengths - done).batch(0, self.longest)
        has_turn = (step + self._phases) % self._periods == 0
        restart = has_turn | (done == 0) | (step == 0)
        return batch._replace(divisor=self.characters_per_step, restart=restart)


class ExampleBatches:
    """Each row holds one example. A batch is cut from a group of examples of about one length.

    Examples longer than `seq_len` are learned over several steps, with the state carried.
    With 2 rows and a `seq_len` of 4, the lengths 3, 9, 2 and 7 form the groups (2, 3) and (7, 9).
    The first takes one step and the second takes three, so an epoch has four steps.
    """

    # Lengths are blurred by up to this factor before sorting. Sorted exactly, every row of a batch
    # would end at the same step, and the same examples would meet in every epoch.
    BLUR = 1.3

    def __init__(
        self,
        examples: Spans,
        rows: int,
        seq_len: int,
        seed: int,
        negatives: Negatives | None = None,
    ) -> None:
        self._examples, self._group_size, self._seed = examples, rows, seed
        self._negatives, self.rows = negatives, rows * (negatives.copies if negatives else 1)
        group_starts = range(0, len(examples), rows)
        longest = np.maximum.reduceat(np.sort(examples.lengths), group_starts)  # in each group
        self._steps = -(-longest // seq_len)  # the number of steps that each group takes
        self.longest = int(min(longest[-1], np.ceil(seq_len * self.BLUR)))
        self.steps_per_epoch = int(self._steps.sum())
        self.characters_per_step = float(examples.lengths.sum() / self.steps_per_epoch)
        self._epoch = functools.lru_cache(1)(self._plan)

    def _plan(self, epoch: int) -> tuple[Array, Array, Array]:
        """Returns the examples by length, the order of their groups, and the step after each."""
        random = np.random.default_rng([self._seed, ORDER, epoch])
        blurred = random.random(len(self._examples), np.float32)
        blurred *= self.BLUR - 1
        blurred += 1
        blurred *= self._examples.lengths
        groups = random.permutation(len(self._steps))
        return np.argsort(blurred, kind="stable"), groups, np.cumsum(self._steps[groups])

    def at(self, step: int) -> Batch:
        epoch, index = divmod(step, self.steps_per_epoch)
        by_length, groups, ends = self._epoch(epoch)
        place = np.searchsorted(ends, index, side="right")
        group = groups[place]
        start = group * self._group_size
        spans = self._examples[by_length[start : start + self._group_size]]
        # The group is cut along time into equal parts, one for each of its steps.
        parts, length = self._steps[group], spans.lengths.max()
        part = index - (ends[place] - parts)
        if parts > length:  # Blurring put shorter examples here. They fill the steps by repeating.
            part, parts = part % length, length
        batch = spans.batch(length * part // parts, length * (part + 1) // parts)
        # Dividing by the average batch, not this one, stops short examples counting for more.
        restart = np.full(len(spans), part == 0)
        batch = batch._replace(divisor=self.characters_per_step, restart=restart)
        return self._negatives.added_to(batch, epoch, group) if self._negatives else batch


class WindowBatches:
    """A window starts at every character. They come shuffled, each from the zero state."""

    def __init__(self, ids: Array, rows: int, seq_len: int, seed: int) -> None:
        self._ids, self.rows, self._seed, self.longest = ids, rows, seed, seq_len
        self._count = len(ids) - seq_len
        self.steps_per_epoch = -(-self._count // rows)
        self.characters_per_step = self._count * seq_len / self.steps_per_epoch
        self._epoch = functools.lru_cache(1)(self._plan)

    def _plan(self, epoch: int) -> Array:
        return np.random.default_rng([self._seed, ORDER, epoch]).permutation(self._count)

    def at(self, step: int) -> Batch:
        epoch, index = divmod(step, self.steps_per_epoch)
        starts = self._epoch(epoch)[index * self.rows : (index + 1) * self.rows]
        batch = Spans(self._ids, starts, np.full(len(starts), self.longest)).batch(0, self.longest)
        return batch._replace(divisor=batch.real.size, restart=np.ones(len(starts), bool))
