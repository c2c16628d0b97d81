"""Whether a sample is new: unlike the texts of --novel-against, and unlike earlier samples."""

import codecs
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from charrnn.system.arrays import Array
from charrnn.text.tokenizer import RECORD_MARK

COMPARED_AT_ONCE = 1024  # known examples, after which the samples that are too near drop out


class RunningText:
    """Several texts as one, with a mark that no sample holds after each.

    It is kept in UTF-8, since one emoji would make a string four bytes a character.
    """

    def __init__(self, texts: Iterable[Iterable[str]]) -> None:
        """Each text comes in chunks."""
        self._utf8, self._size = bytearray(), 0
        for chunks in texts:
            for chunk in itertools.chain(chunks, RECORD_MARK):
                self._utf8 += chunk.encode()
                self._size += len(chunk)

    def __len__(self) -> int:
        return self._size

    def __contains__(self, part: str) -> bool:
        return self._size > 0 and part.encode() in self._utf8

    def chunks(self, most: int) -> Iterator[str]:
        blocks = (bytes(self._utf8[at : at + most]) for at in range(0, len(self._utf8), most))
        return codecs.iterdecode(blocks, "utf-8")


class Novelty:
    def __init__(
        self, known: Collection[str] | RunningText, unique: bool, min_distance: int = 1
    ) -> None:
        """`known` is a set of examples, unless the samples are running text."""
        self.known, self.are_examples = known, not isinstance(known, RunningText)
        self.unique, self.min_distance = unique, min_distance
        self._taken = set[str]()

    def __bool__(self) -> bool:
        """Whether anything has to be new."""
        return self.unique or bool(self.known)

    def may_be_new(self, opening: str, endings: Sequence[str]) -> Array:
        """For each of the samples that start with `opening`. `claim` has the last word."""
        if not self:
            return np.ones(len(endings), bool)
        texts = [self._judged(opening + ending) for ending in endings]
        new = np.array([text not in self._taken for text in texts], bool)
        if self.are_examples:
            new &= np.array([bool(text) and text not in self.known for text in texts], bool)
        if self.min_distance > 1:
            new[new] = self._are_far(list(itertools.compress(texts, new)))
        return new

    def claim(self, opening: str, ending: str) -> bool:
        """Whether a sample that may be new is so. Call it just before giving the sample out.

        Searching a running text is slow, so it is left until now.
        """
        text = self._judged(opening + ending)
        is_known = text in self._taken or (not self.are_examples and text in self.known)
        if is_known or self.unique:
            self._taken.add(text)
        return not is_known

    def _judged(self, sample: str) -> str:
        return sample.strip() if self.are_examples else sample

    @functools.cached_property
    def _by_length(self) -> list[tuple[int, list[str]]]:
        assert not isinstance(self.known, RunningText)
        groups = itertools.groupby(sorted(self.known, key=len), len)
        return [(length, list(group)) for length, group in groups]

    def _are_far(self, texts: Sequence[str]) -> Array:
        """Whether each is `min_distance` edits or more from every known example."""
        from rapidfuzz import distance, process

        most = self.min_distance - 1
        lengths, far = np.array(list(map(len, texts))), np.ones(len(texts), bool)
        for length, group in self._by_length:
            within_reach = abs(lengths - length) <= most
            for start in range(0, len(group), COMPARED_AT_ONCE):
                if not len(rows := (far & within_reach).nonzero()[0]):
                    break
                edits = process.cdist(
                    [texts[row] for row in rows.tolist()],
                    group[start : start + COMPARED_AT_ONCE],
                    scorer=distance.Levenshtein.distance,
                    score_cutoff=most,
                )
                far[rows] = edits.min(axis=1) > most
        return far
