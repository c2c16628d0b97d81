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
from charrnn.corpus.vocabulary import MAX_CHARACTERS, Vocabulary
from charrnn.engine.batch import UNKNOWN
from charrnn.engine.ngrams.counting import count_ngrams
from charrnn.engine.ngrams.numbering import MAX_NGRAMS, Ngrams
from charrnn.system.arrays import Array

LEAST_OCCURRENCES = 2
BLOCK = 20_000  # So many characters are turned into vectors at a time, which keeps them in cache.
IMAGINED_TEXTS = 3  # Each n-gram counts as being in so many more, with the usual shares of labels.


class Vectors(NamedTuple):
    """Text i has values[starts[i] : starts[i + 1]], for the n-grams that `ngram_ids` has there.

    Each text has the empty n-gram first, with the value 1. So its weights are the biases.
    """

    starts: Array
    ngram_ids: Array
    values: Array
    known: Array  # (text,): the fraction of its n-grams that have a number
    lengths: Array  # (text,): its characters

    def rows(self) -> list[tuple[Array, Array]]:
        pairs = itertools.pairwise(self.starts.tolist())
        return [(self.ngram_ids[start:stop], self.values[start:stop]) for start, stop in pairs]

    def product(self, W: Array) -> Array:
        """Returns (text, label): the sum of value × W[n-gram] over each text's n-grams."""
        sizes = np.diff(self.starts)
        product = np.empty((len(sizes), W.shape[1]), W.dtype)
        for size in np.unique(sizes):  # Texts with equally many n-grams form one stack of products.
            texts = np.flatnonzero(sizes == size)
            places = self.starts[texts, None] + np.arange(size)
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

    @classmethod
    def of(cls, texts: Sequence[str], labels: Array, most: int) -> Self:
        """The `most` commonest n-grams of these texts."""
        spelling = _spelled(texts)
        alphabet = Vocabulary("".join(sorted({START, *spelling})[:MAX_CHARACTERS]))
        start = int(alphabet.encode(START)[0])
        ngrams = count_ngrams(alphabet.encode(spelling), most, ORDER, LEAST_OCCURRENCES, start)
        ngrams = ngrams._replace(counts=np.maximum(ngrams.counts, 1))  # There may be no text.
        having = np.zeros((labels.max(initial=0) + 1, len(ngrams.keys)), np.float32)
        for block in blocks(texts):
            owners, ngram_ids, _ = _counted(texts[block], alphabet, ngrams)
            np.add.at(
                having.ravel(), labels[block][owners] * len(ngrams.keys) + ngram_ids, np.float32(1)
            )
        return cls(alphabet, ngrams, _importance(ngrams, having))

    def vectors(self, texts: Sequence[str]) -> Vectors:
        owners, ngram_ids, counts = _counted(texts, self.alphabet, self.ngrams, self.merges_i)
        starts = np.flatnonzero(ngram_ids == 0)
        values = (1 + np.log(counts, dtype=np.float32)) * self.importance[ngram_ids]
        values /= np.sqrt(np.add.reduceat(values**2, starts) + 1e-12)[owners]
        values[starts] = 1
        # The empty n-gram comes at each of the n places of a spelled text. Of the others, known or
        # not, it has n of one character, n − 1 of two, and so on.
        spelled = counts[starts]  # n
        possible = sum(spelled - shorter for shorter in range(ORDER))
        known = (np.add.reduceat(counts, starts) - spelled) / possible
        lengths = spelled - 3  # without START and the two spaces
        return Vectors(
            np.append(starts, len(values)), ngram_ids.astype("i4"), values, known, lengths
        )


def _counted(
    texts: Sequence[str], alphabet: Vocabulary, ngrams: Ngrams, merges_i: bool = True
) -> tuple[Array, ...]:
    """For each known n-gram of each text: the text, the n-gram, and how often it is there."""
    ids = alphabet.encode(_spelled(texts, merges_i))
    owners = np.cumsum(ids == alphabet.encode(START), dtype=np.int64) - 1
    following = np.append(ids, np.full(ORDER, UNKNOWN, ids.dtype))

    # Every place starts with the empty n-gram, which grows for as long as it stays known.
    places, ngram_ids = np.arange(len(ids)), np.zeros(len(ids), np.int64)
    found = [owners * MAX_NGRAMS]
    for offset in range(ORDER):
        alike = following[places + offset].argsort(kind="stable")  # In runs, the search is faster.
        places = places[alike]
        ngram_ids = ngrams.longer(ngram_ids[alike], following[places + offset])
        places, ngram_ids = places[ngram_ids > 0], ngram_ids[ngram_ids > 0]
        found.append(owners[places] * MAX_NGRAMS + ngram_ids)
    pairs, counts = np.unique(np.concatenate(found), return_counts=True)
    return *np.divmod(pairs, MAX_NGRAMS), counts


def _importance(ngrams: Ngrams, having: Array) -> Array:
    """`having` (label, n-gram) counts the texts that have each n-gram.

    An n-gram is important if few texts have it (idf), if it is short, and if the labels of those
    texts are unlike the labels of all texts (Kullback-Leibler divergence).
    """
    totals = having.sum(axis=0)
    idf, divergence = 1 + np.log((1 + totals[0]) / (1 + totals)), np.zeros_like(totals)
    for own in having[having[:, 0] > 0]:
        usual = own[0] / totals[0]
        shares = (own + IMAGINED_TEXTS * usual) / (totals + IMAGINED_TEXTS)
        divergence += shares * np.log(shares / usual)
    lengths = np.count_nonzero(ngrams.suffixes, axis=1)
    # The fourth root keeps the labels from mattering much, since the learners will use them again.
    telling = (0.1 + divergence / max(1e-3, divergence.mean())) ** 0.25
    return np.append(0, idf[1:] * telling[1:] / lengths[1:]).astype(np.float32)


def as_read(text: str, merges_i: bool = True) -> str:
    """In capitals, since "ß", "ı" and "ς" do not come back from them as they were."""
    capitals = text[:LONGEST_TEXT].upper()
    # Python's small form of İ is an i with a dot of its own.
    return capitals.replace("İ", "I").replace("I\u0307", "I") if merges_i else capitals


def _spelled(texts: Sequence[str], merges_i: bool = True) -> str:
    return "".join([f"{START} {as_read(text, merges_i)} " for text in texts])


def blocks(texts: Sequence[str], characters: int = BLOCK) -> Iterator[slice]:
    """Cuts the texts into runs of about this many characters."""
    ends = np.cumsum(list(map(len, texts)))
    starts = np.unique(ends // characters, return_index=True)[1].tolist()
    return itertools.starmap(slice, itertools.pairwise([*starts, len(texts)]))
