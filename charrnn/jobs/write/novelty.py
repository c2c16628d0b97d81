"""Whether a sample is new: unlike the texts of --novel-against, and unlike earlier samples."""

import codecs
import copy
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from charrnn.files.text_options import RECORD_MARK
from charrnn.system.arrays import Array
from charrnn.system.errors import require_package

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
    """It is asked about the new text of samples, all of which follow the same `own_prefix`."""

    def __init__(
        self,
        own_prefix: str = "",
        known: Collection[str] | RunningText = (),
        unique: bool = False,
        min_distance: int = 1,
    ) -> None:
        """`known` is a set of examples, unless the samples are running text."""
        self.known, self.unique, self.min_distance = known, unique, min_distance
        self._own_prefix, self._are_examples = own_prefix, not isinstance(known, RunningText)
        self._taken = set[str]()
        # For --min-distance, in small letters: the known examples by length, and the samples so far
        self._by_length, self._given = dict[int, list[str]](), list[str]()
        if min_distance > 1 and not isinstance(known, RunningText):
            for example in {one.casefold() for one in known}:
                self._by_length.setdefault(len(example), []).append(example)

    def afresh(self) -> Self:
        """A copy that has given no sample yet."""
        fresh = copy.copy(self)
        fresh._taken, fresh._given = set(), []
        return fresh

    def __bool__(self) -> bool:
        """It is true if anything has to be new."""
        return self.unique or bool(self.known)

    def may_be_new(self, new_texts: Sequence[str]) -> Array:
        """Whether each passes the checks that suit many at once. `claim` does the rest."""
        if not self:
            return np.ones(len(new_texts), bool)
        texts = list(map(self._whole, new_texts))
        new = np.array([text not in self._taken for text in texts], bool)
        if self._are_examples:
            new &= np.array([bool(text) and text not in self.known for text in texts], bool)
        if self.min_distance > 1:
            new[new] = self._are_far(list(itertools.compress(texts, new)), self._by_length)
            new[new] = self._are_far(list(itertools.compress(texts, new)), {None: self._given})
        return new

    def claim(self, new_text: str) -> bool:
        """Whether a sample that may be new is so. Call it just before giving the sample out.

        Searching a running text is slow, so it is left until now.
        """
        text = self._whole(new_text)
        is_known = text in self._taken or (not self._are_examples and text in self.known)
        if self.unique and self.min_distance > 1 and not is_known:
            if not self._are_far([text], {None: self._given})[0]:
                return False
            self._given.append(text.casefold())
        if is_known or self.unique:
            self._taken.add(text)
        return not is_known

    def _whole(self, new_text: str) -> str:
        text = self._own_prefix + new_text
        return text.strip() if self._are_examples else text

    def _are_far(self, texts: Sequence[str], others: Mapping[Any, list[str]]) -> Array:
        """Whether each is `min_distance` edits or more from all the others, case aside.

        Those are in groups, each under the length that its texts have, or else under None.
        """
        require_package("rapidfuzz", "--min-distance")
        from rapidfuzz import distance, process

        most, texts = self.min_distance - 1, [text.casefold() for text in texts]
        lengths, far = np.array(list(map(len, texts))), np.ones(len(texts), bool)
        for length, group in others.items():
            within_reach = length is None or abs(lengths - length) <= most
            for start in range(0, len(group), COMPARED_AT_ONCE):
                rows = (far & within_reach).nonzero()[0]
                if not len(rows):
                    break
                edits = process.cdist(
                    [texts[row] for row in rows.tolist()],
                    group[start : start + COMPARED_AT_ONCE],
                    scorer=distance.Levenshtein.distance,
                    score_cutoff=most,
                )
                far[rows] = edits.min(axis=1) > most
        return far
