"""Texts become vectors with a value for each of their n-grams.

"Anna" is spelled "∎ ANNA ", where ∎ marks the start. Its n-grams are "∎", " ", "A", ..., "∎ ANN",
" ANNA" and "ANNA ". "A" comes twice, so its value is (1 + ln 2) × its *importance*. Then the vector
is scaled to length 1. With idf as the importance, this would be the usual tf-idf.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.checkpoint.bag import LONGEST_TEXT, ORDER, START, Bag
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.batch import UNKNOWN
from charrnn.engine.ngrams.numbering import MAX_NGRAMS, Ngrams
from charrnn.system.arrays import Array

BLOCK = 20_000  # So many characters are turned into vectors at a time, which keeps them in cache.


class Vectors(NamedTuple):
    """Text i has the next sizes[i] of the values, for the n-grams that `ngram_ids` has there.

    Each text has the empty n-gram first. Its weights are the biases.
    """

    sizes: Array
    ngram_ids: Array
    values: Array

    @property
    def starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    def sums(self, values: Array) -> Array:
        """Add up each text's part of an array that is laid out like the values."""
        return np.add.reduceat(values, self.starts)

    def chosen(self, is_chosen: Array) -> "Vectors":
        places = is_chosen.repeat(self.sizes)
        return Vectors(self.sizes[is_chosen], self.ngram_ids[places], self.values[places])

    def parts(self, size: int) -> Iterator[tuple[slice, "Vectors"]]:
        """Cut them into runs of so many texts."""
        starts = np.append(0, self.sizes.cumsum())
        for first in range(0, len(self.sizes), size):
            texts = slice(first, min(first + size, len(self.sizes)))
            places = slice(starts[texts.start], starts[texts.stop])
            yield texts, Vectors(self.sizes[texts], self.ngram_ids[places], self.values[places])

    def weighted(self, importance: Array) -> "Vectors":
        """From counts to the values above. That of the empty n-gram is 1."""
        values = (1 + np.log(self.values)) * importance[self.ngram_ids]
        values /= np.sqrt(self.sums(values**2) + 1e-12).repeat(self.sizes)
        values[self.starts] = 1
        return self._replace(values=values)

    def product(self, W: Array) -> Array:
        """Returns (text, label): the sum of value × W[n-gram] over each text's n-grams."""
        product, starts = np.empty((len(self.sizes), W.shape[1]), W.dtype), self.starts
        for size in np.unique(self.sizes):  # Texts of one size form one stack of products.
            texts = np.flatnonzero(self.sizes == size)
            places = starts[texts, None] + np.arange(size)
            values = self.values[places][:, None]  # (texts, 1, size)
            weights = W.take(self.ngram_ids[places], axis=0)  # (texts, size, labels)
            product[texts] = (values @ weights)[:, 0]
        return product


class Features(NamedTuple):
    alphabet: Vocabulary
    ngrams: Ngrams
    importance: Array  # (n-gram,). That of the empty one is 0.
    merges_i: bool = True

    @classmethod
    def in_bag(cls, bag: Bag) -> Self:
        return cls(bag.alphabet, bag.ngrams, bag.importance, bag.merges_i)

    def occurrences(self, texts: Sequence[str]) -> Iterator[tuple[Array, Array, Array]]:
        """For each length from 0 up, yield the known n-grams: their texts, places and ids.

        A place is where the n-gram starts, in the spelling of all the texts.
        """
        ids = self.alphabet.encode(spelled(texts, self.merges_i))
        owners = np.cumsum(ids == self.alphabet.encode(START), dtype=np.int64) - 1
        following = np.append(ids, np.full(ORDER, UNKNOWN, ids.dtype))

        # Every place starts with the empty n-gram, which grows for as long as it stays known.
        places, ngram_ids = np.arange(len(ids)), np.zeros(len(ids), np.int64)
        yield owners, places, ngram_ids
        for offset in range(ORDER):
            alike = following[places + offset].argsort(kind="stable")  # Runs are quick to search.
            places = places[alike]
            ngram_ids = self.ngrams.longer(ngram_ids[alike], following[places + offset])
            places, ngram_ids = places[ngram_ids > 0], ngram_ids[ngram_ids > 0]
            yield owners[places], places, ngram_ids

    def counts(self, texts: Sequence[str]) -> Vectors:
        """How often each text has each known n-gram."""
        found = [owners * MAX_NGRAMS + ids for owners, _, ids in self.occurrences(texts)]
        pairs, counts = np.unique(np.concatenate(found), return_counts=True)
        owners, ngram_ids = np.divmod(pairs, MAX_NGRAMS)
        return Vectors(np.bincount(owners), ngram_ids.astype(np.int32), counts.astype(np.float32))


def as_read(text: str, merges_i: bool = True) -> str:
    return in_capitals(text[:LONGEST_TEXT], merges_i)


def in_capitals(text: str, merges_i: bool = True) -> str:
    """Not small letters, since "ß", "ı" and "ς" do not come back from capitals as they were."""
    capitals = text.upper()
    # Python's small form of İ is an i with a dot of its own.
    return capitals.replace("İ", "I").replace("I\u0307", "I") if merges_i else capitals


def spelled(texts: Sequence[str], merges_i: bool = True) -> str:
    return "".join([f"{START} {as_read(text, merges_i)} " for text in texts])


def blocks(texts: Sequence[str], characters: int = BLOCK) -> Iterator[slice]:
    """Cuts the texts into runs of about this many characters."""
    ends = np.cumsum(list(map(len, texts)))
    starts = np.unique(ends // characters, return_index=True)[1].tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(texts)]))
