"""What a model's own held-out text says about its scores. It is measured when training ends.

It keeps the losses that `percentiles.py` ranks a line among, and what `classify` needs.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from charrnn.network.checkpoint import Checkpoint, checking
from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus

MAX_LINES = 10_000
MAX_WORK = 4e11  # Multiply-adds to spend: a few seconds.
ENOUGH_LINES, FEWEST_LINES = 1000, 20  # With fewer, a percentile is rough, and there is none.
TIMED_WORK = 4e9  # for each second of --time: about a tenth of it
OVERHEAD = 40_000  # The rest of reading a character takes as long as this many multiply-adds.
MOST_SEARCHED = 5_000_000  # characters of the training text, for examples that repeat


class Calibration(NamedTuple):
    lengths: Sequence[int] = ()  # of each held-out line, as `Score.characters` counts it
    losses: Sequence[float] = ()  # with no label given
    labels: Sequence[int] = ()  # the id of each line's label, if the model has them
    label_losses: Sequence[float] = ()  # given that label
    temperature: float = 1.0  # in Bayes' rule. Only a model from before format 5 has another.
    close_calls: dict[str, Any] | None = None  # a `close_calls.CloseCalls`, as JSON
    different: int = MAX_LINES  # of the lines. Before format 5, copies were not counted.

    @classmethod
    def of(cls, saved: Checkpoint) -> Self:
        """It is empty if the checkpoint has none."""
        with checking(saved.path):
            self = cls(**saved.calibration or {})
            columns = np.array([column for column in self[:4] if len(column)], float)
            if not (np.isfinite(columns).all() and 0.1 < self.temperature < 100):
                raise ValueError("its calibration holds an impossible number")
            if type(self.different) is not int:
                raise ValueError("its calibration holds an impossible count")
            if len(self.lengths) != len(self.losses) or len(self.labels) != len(self.label_losses):
                raise ValueError("its calibration is incomplete")
        return self


def bayes(nats: Array, prior: Array, temperature: float = 1.0) -> tuple[Array, Array]:
    """Returns ln P(label | text) and −ln P(text). `nats` is −ln P(text | label), as (..., label).

    A temperature makes the answer less sure (Guo et al., 2017). It is the model that is too sure,
    more than the prior, so that is divided by less. Leaving the prior whole is a little more
    accurate again, but misses many more rare labels.
    """
    joint = np.log(prior) / np.sqrt(temperature) - nats / temperature
    total = np.logaddexp.reduce(joint, axis=-1)
    return joint - total[..., None], -total


def characters_to_read(corpus: Corpus, parameters: int, seconds: float | None) -> float:
    """Each held-out character counts once for every label. `seconds` is the run's --time."""
    whole = corpus.held_out_characters * len(corpus.tokenizer.prior)
    timed = TIMED_WORK * seconds / (parameters + OVERHEAD) if seconds else whole
    few_lines = whole * min(1, 2 * FEWEST_LINES / max(1, len(corpus.held_out)))
    return min(whole, MAX_WORK / parameters, max(timed, few_lines, corpus.held_out_characters))


def calibrate(
    tallies_of: Callable[[list[str]], Array],
    corpus: Corpus,
    characters: float,
    by_line: bool,
    is_apart: bool,
) -> Calibration:
    """`tallies_of` is a scorer's `under_each_label`.

    `by_line` says that a held-out record is scored a line at a time, as `score` reads it.
    `is_apart` says that the held-out text is a file of its own.
    """
    tokenizer, spans = corpus.tokenizer, corpus.held_out
    is_example = bool(tokenizer.options.boundary)
    # Windows overlap, so take the text that they cover.
    texts = [tokenizer.vocabulary.decode(spans.ids)] if corpus.window else corpus.texts(spans)
    examples = _with_labels(texts, spans.labels)
    if corpus.familiar:  # New text will have such examples too.
        examples += _with_labels(corpus.texts(corpus.familiar), corpus.familiar.labels)
    elif is_example and not is_apart:
        examples = _with_familiar(examples, corpus)
    lines = [
        (line.strip() if is_example else line, label)
        for text, label in examples
        for line in (text.split("\n") if by_line else [text])
        if line.strip()
    ]
    most = characters / len(tokenizer.prior)
    texts, own = _some(lines, most)
    tallies = tallies_of(texts)
    lengths, nats = tallies[:, 0, 0].astype(int), tallies[:, :, 2]
    both = bayes(nats, tokenizer.prior)[1], nats[np.arange(len(own)), own]
    losses, label_losses = ((total / lengths).round(3).tolist() for total in both)
    found = Calibration(lengths.tolist(), losses, different=len(set(texts)))
    if tokenizer.labels:
        return found._replace(labels=own.tolist(), label_losses=label_losses)
    return found


def _with_labels(texts: list[str], labels: Array | None) -> list[tuple[str, int]]:
    ids = [0] * len(texts) if labels is None else labels[: len(texts)].tolist()
    return list(zip(texts, ids, strict=True))


def _with_familiar(held_out: list[tuple[str, int]], corpus: Corpus) -> list[tuple[str, int]]:
    """Held-out examples that have copies give way to repeated ones from the whole text.

    All the copies of an example are on one side. But where examples repeat, the next one to come is
    most often one that the model has learned, and it must be ranked among its like.
    """
    copies = Counter(held_out)
    once = [example for example in held_out if copies[example] == 1]
    if len(once) == len(held_out):
        return held_out
    start = corpus.tokenizer.vocabulary.decode(corpus.train[:MOST_SEARCHED])
    texts = start.split(corpus.tokenizer.options.boundary)[1:-1]
    copies.update(_with_labels(texts, corpus.labels))
    repeated = [example for example in copies.elements() if copies[example] > 1]
    chosen = np.random.default_rng(0).permutation(len(repeated))[: len(held_out) - len(once)]
    return once + [repeated[at] for at in chosen]


def _some(pairs: list[tuple[str, int]], characters: float) -> tuple[list[str], Array]:
    """A fixed random choice of texts within the limits, and their labels."""
    order = np.random.default_rng(0).permutation(len(pairs))[:MAX_LINES]
    fits = np.cumsum([len(pairs[i][0]) for i in order]) <= characters
    return [pairs[i][0] for i in order[fits]], np.array([pairs[i][1] for i in order[fits]], int)
