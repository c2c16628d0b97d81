"""Texts become tf-idf vectors of their n-grams.

"Anna" is spelled "∎ ANNA ", where ∎ marks the start. Its n-grams are "∎", " ", "A", ..., "∎ ANN",
" ANNA" and "ANNA ". "A" comes twice, so its value is (1 + ln 2) × idf, where idf is higher for an
n-gram that fewer training texts have. Then the vector is scaled to length 1.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from charrnn.backends.primitives import SYMBOL_BITS
from charrnn.ngrams.counting import count_ngrams
from charrnn.ngrams.numbering import MAX_NGRAMS, Ngrams
from charrnn.system.arrays import Array
from charrnn.text.tokenizer import RECORD_MARK
from charrnn.text.vocabulary import MAX_CHARACTERS, UNKNOWN, Vocabulary

ORDER = 5  # the characters in the longest n-gram
LEAST_OCCURRENCES = 2
START = RECORD_MARK  # No clean text holds it.
BLOCK = 20_000  # So many characters are turned into vectors at a time, which keeps them in cache.


class Vectors(NamedTuple):
    """Text i has values[starts[i] : starts[i + 1]], for the n-grams that `numbers` has there.

    Each text has the empty n-gram first, with the value 1. So its weights are the biases.
    """

    starts: Array
    numbers: Array
    values: Array

    def rows(self) -> list[tuple[Array, Array]]:
        pairs = itertools.pairwise(self.starts.tolist())
        return [(self.numbers[start:stop], self.values[start:stop]) for start, stop in pairs]

    def times(self, W: Array) -> Array:
        """The product (text, column) with W (n-gram, column)."""
        sizes = np.diff(self.starts)
        product = np.empty((len(sizes), W.shape[1]), W.dtype)
        for size in np.unique(sizes):  # Texts with equally many n-grams form one stack of products.
            texts = np.flatnonzero(sizes == size)
            places = self.starts[texts, None] + np.arange(size)
            product[texts] = (self.values[places][:, None] @ W.take(self.numbers[places], 0))[:, 0]
        return product


@dataclass(frozen=True)
class Features:
    """`ngrams.counts` holds the number of training texts that have each n-gram."""

    alphabet: Vocabulary
    ngrams: Ngrams

    @classmethod
    def of(cls, texts: Sequence[str], most: int) -> Self:
        """The `most` commonest n-grams of these texts."""
        spelling = _spelled(texts)
        alphabet = Vocabulary("".join(sorted({START, *spelling})[:MAX_CHARACTERS]))
        start = int(alphabet.encode(START)[0])
        ngrams = count_ngrams(alphabet.encode(spelling), most, ORDER, LEAST_OCCURRENCES, start)
        counts = np.zeros_like(ngrams.counts)
        for block in blocks(texts):
            found = cls(alphabet, ngrams)._counted(block)[1]
            counts += np.bincount(found, minlength=len(counts))
        return cls(alphabet, ngrams._replace(counts=np.maximum(counts, 1)))

    @functools.cached_property
    def idf(self) -> Array:
        counts = self.ngrams.counts
        return 1 + np.log((1 + counts[0]) / (1 + counts))

    @property
    def unknown_idf(self) -> float:
        return 1 + float(np.log(1 + self.ngrams.counts[0]))

    def vectors(self, texts: Sequence[str]) -> Vectors:
        """Unknown n-grams count in the length. So a text that has many gets a shorter vector."""
        owners, numbers, times, unknown = self._counted(texts)
        values = (1 + np.log(times, dtype=np.float32)) * self.idf[numbers]
        starts = np.flatnonzero(numbers == 0)
        squares = np.add.reduceat(values**2, starts) - 1 + unknown * self.unknown_idf**2
        values /= np.sqrt(squares, dtype=np.float32)[owners]
        values[starts] = 1
        return Vectors(np.append(starts, len(values)), numbers.astype(np.int32), values)

    def _counted(self, texts: Sequence[str]) -> tuple[Array, Array, Array, Array]:
        """For each n-gram of each text: the text, the n-gram, and how often it is there.

        The fourth array has each text's number of unknown n-grams.
        """
        keys, ids = self.ngrams.keys, self.alphabet.encode(_spelled(texts))
        owners = np.cumsum(ids == self.alphabet.encode(START)) - 1
        following = np.append(ids, np.full(ORDER, UNKNOWN))

        # 1. Every place starts with the empty n-gram. It goes on for as long as that stays known.
        found = [np.arange(len(texts)) * MAX_NGRAMS]
        places, numbers = np.arange(len(ids)), np.zeros(len(ids), np.int64)
        for offset in range(ORDER):
            wanted = numbers << SYMBOL_BITS | following[places + offset]
            numbers = keys.searchsorted(wanted)
            is_known = (keys.take(numbers, mode="clip") == wanted) & (numbers > 0)
            places, numbers = places[is_known], numbers[is_known]
            found.append(owners[places] * MAX_NGRAMS + numbers)

        # 2. Count them. A text of n ≥ 4 characters has n + (n − 1) + ... + (n − 4) n-grams in all.
        pairs, times = np.unique(np.concatenate(found), return_counts=True)
        total = ORDER * np.bincount(owners) - sum(range(ORDER))
        owners, numbers = np.divmod(pairs, MAX_NGRAMS)
        return owners, numbers, times, total - (np.bincount(owners, times) - 1)


def _spelled(texts: Sequence[str]) -> str:
    """In capitals, since "ß", "ı" and "ς" do not come back from them as they were."""
    return "".join([f"{START} {text} " for text in texts]).upper()


def blocks(texts: Sequence[str], characters: int = BLOCK) -> Iterator[Sequence[str]]:
    """Cuts the texts into runs of about this many characters."""
    ends = np.cumsum(list(map(len, texts)))
    starts = np.unique(ends // characters, return_index=True)[1].tolist()
    return (texts[start:stop] for start, stop in itertools.pairwise([*starts, len(texts)]))
