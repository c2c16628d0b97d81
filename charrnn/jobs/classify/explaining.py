"""`--explain`: the pieces of a text that favour its label over the next.

The gap between two logits is a sum over the text's n-grams. Each n-gram shares its part equally
among its characters, other than spaces. In "Kowalski", the "k" of "ski" gets a third of that
n-gram's part. A piece's *weight* is what its characters got, so it is a part of the gap too.

The pieces are words. A word that stands alone, or is very long, is cut into runs of characters.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypedDict

import numpy as np

from charrnn.checkpoint.bag import LONGEST_TEXT, ORDER, Bag
from charrnn.engine.ngrams.numbering import MAX_NGRAMS
from charrnn.files.decoding import is_mark
from charrnn.files.text_options import TextOptions
from charrnn.predict.bag_features import Features, as_read, blocks, spelled
from charrnn.system.arrays import Array

LONGEST_WORD = 16
FLAG_OR_ANY = re.compile("[\U0001f1e6-\U0001f1ff]{2}|.(\u200d.)*")  # with all that is joined to it


class Reason(TypedDict):
    text: str
    weight: float


def reasons(
    bag: Bag, options: TextOptions, texts: Sequence[str], rivals: Array, count: int
) -> Iterator[list[Reason]]:
    """Yield the best pieces of each text. `rivals` (text, 2) has its label's id, and the next."""
    for block in blocks(texts):
        examples = options.examples(list(texts[block]))
        weights = _character_weights(bag, examples, rivals[block])
        for text, own in zip(texts[block], weights, strict=True):
            totals, spelling = Counter[str](), dict[str, str]()
            for piece, weight in _pieces(text[:LONGEST_TEXT].split(), own, options, count):
                totals[spelling.setdefault(as_read(piece), piece)] += weight  # type: ignore[assignment]
            best = totals.most_common(count)
            yield [Reason(text=piece, weight=round(x, 4)) for piece, x in best if x > 0]


def _character_weights(bag: Bag, examples: list[str], rivals: Array) -> list[Array]:
    """For each example, a weight for each character of its spelling that is no space."""
    features = Features.in_bag(bag)
    counts = features.counts(examples)
    texts = np.arange(len(examples), dtype=np.int64).repeat(counts.sizes)
    gaps = bag.W[counts.ngram_ids, rivals[texts, 0]] - bag.W[counts.ngram_ids, rivals[texts, 1]]
    parts = gaps * counts.weighted(bag.importance).values / counts.values  # of one occurrence
    keys = texts * MAX_NGRAMS + counts.ngram_ids

    # So many characters, other than spaces, come before each place.
    before = np.cumsum([0, *(not char.isspace() for char in spelled(examples, bag.merges_i))])
    rises = np.zeros(before[-1] + 1)  # from each character's weight to the next one's
    for length, (owners, places, ids) in enumerate(features.occurrences(examples)):
        first, stop = before[places], before[places + length]
        shares = parts[keys.searchsorted(owners * MAX_NGRAMS + ids)] / np.maximum(1, stop - first)
        np.add.at(rises, first, shares)
        np.add.at(rises, stop, -shares)
    ends = counts.values[counts.starts].astype(int).cumsum()
    return np.split(rises.cumsum(), before[ends])[:-1]


def _pieces(
    words: list[str], weights: Array, options: TextOptions, count: int
) -> Iterator[tuple[str, float]]:
    """The words are as they were typed. The bag may have read more characters, or fewer."""
    start, sums = 0, np.append(0, weights.cumsum())
    for word in words:
        size = len("".join(as_read(options.apply(word)).split()))
        if len(words) > 1 and len(word) <= LONGEST_WORD:
            first, stop = sums.take([start, start + size], mode="clip").tolist()
            yield _without_punctuation(word), stop - first
        else:
            edges = start + np.arange(len(word) + 1) * size // len(word)
            yield from islice(_runs(word, sums.take(edges, mode="clip")), count)
        start += size


def _runs(word: str, sums: Array) -> Iterator[tuple[str, float]]:
    """Runs that do not overlap, the best first. A longer one must weigh more to come first."""
    starts = (one.start() for one in FLAG_OR_ANY.finditer(word))
    cuts = np.array([*(at for at in starts if not (at and _is_attached(word[at]))), len(word)])
    firsts, lengths = np.divmod(np.arange(ORDER * (len(cuts) - 1)), ORDER)
    stops = np.minimum(firsts + lengths + 1, len(cuts) - 1)
    weights, taken = sums[cuts[stops]] - sums[cuts[firsts]], set[int]()
    for run in np.argsort(-weights / (stops - firsts) ** 0.25, kind="stable"):
        if taken.isdisjoint(own := range(firsts[run], stops[run])):
            taken.update(own)
            yield word[cuts[own.start] : cuts[own.stop]], float(weights[run])


def _is_attached(character: str) -> bool:
    """A mark, or an emoji's skin tone, belongs to the character before it."""
    return is_mark(character) or unicodedata.category(character) == "Sk"


def _without_punctuation(word: str) -> str:
    marks = "".join(char for char in word if unicodedata.category(char)[0] == "P")
    return word.strip(marks) or word
