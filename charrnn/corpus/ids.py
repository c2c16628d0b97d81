"""A text becomes ids in one pass, in little more memory than the result takes.

The vocabulary is known only at the end, so the ids are temporary until then. The chunks "nb" and
"an" give the alphabet "bna" and the ids 2 1 3 2. The vocabulary is "abn", so `IdBuffer.finish`
rewrites those ids as 3 2 1 3.
"""

import numpy as np

from charrnn.corpus.vocabulary import MAX_CHARACTERS, Vocabulary, code_points
from charrnn.engine.batch import UNKNOWN
from charrnn.files.reading import MAX_CORPUS
from charrnn.system.arrays import Array
from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory

BLOCK = 1 << 20  # Ids are processed this many at a time, so that temporary arrays stay small.
RESERVE = 1 << 27  # A pipe's size is not known ahead, so memory is checked at this interval.
TOO_LARGE = f"The text is over the limit of {MAX_CORPUS:,} characters. Train on a part of it."


def in_blocks(ids: Array, size: int) -> list[Array]:
    """Returns views of `size` ids each. The last one may be shorter."""
    return np.split(ids, range(size, len(ids), size))


class Alphabet:
    """The characters seen so far. A new character gets the next free id."""

    def __init__(self) -> None:
        self.seen = Vocabulary("")
        self.unused = set[str]()  # These occur only in text that was left out.

    def encode(self, text: str) -> Array:
        ids = self.seen.encode(text)
        if ids.all():  # No id is UNKNOWN.
            return ids
        new = np.unique(code_points(text)[ids == UNKNOWN])
        try:
            self.seen = self.seen.extended(map(chr, new))
        except ValueError as error:
            raise TextError(
                f"The text has more than {MAX_CHARACTERS:,} distinct characters, which is "
                "the limit. Check that it is text, and its --encoding."
            ) from error
        return self.seen.encode(text)

    def keep_only(self, *texts: Array) -> None:
        """Marks every character that is not among these ids as unused."""
        self.unused = set(self.seen.characters)
        for ids in texts:
            for block in in_blocks(ids, BLOCK):
                self.unused -= set(self.seen.decode(np.flatnonzero(np.bincount(block))))

    def renumbering(self, vocabulary: Vocabulary) -> Array:
        """Returns the id in `vocabulary` for each of this alphabet's ids."""
        return np.insert(vocabulary.encode(self.seen.characters), 0, UNKNOWN)


class IdBuffer:
    """A growing array of 8-bit ids that widens to 16 bits when it must, never copying itself."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._dtype = np.dtype(np.uint8)

    def __len__(self) -> int:
        return len(self._bytes) // self._dtype.itemsize

    def append(self, ids: Array) -> None:
        if len(self) + len(ids) > MAX_CORPUS:
            raise TextError(TOO_LARGE)
        if (len(self._bytes) + ids.nbytes) // RESERVE > len(self._bytes) // RESERVE:
            require_memory(RESERVE, "Reading more of this text", "Train on a part of it.")
        self._widen(ids.dtype)
        self._bytes += ids.astype(self._dtype, copy=False).tobytes()

    def view(self) -> Array:
        """Returns the ids without copying. The buffer cannot change size while a view exists."""
        return np.frombuffer(self._bytes, self._dtype)

    def cut(self, start: int) -> Array:
        """Removes the ids from `start` on, and returns them."""
        tail = self.view()[start:].copy()
        del self._bytes[start * self._dtype.itemsize :]
        return tail

    def remove(self, chosen: Array) -> Array:
        """Removes the ids where `chosen` is True, and returns them. It covers the last ids."""
        tail = self.cut(len(self) - len(chosen))
        self.append(tail[~chosen])
        return tail[chosen]

    def finish(self, renumbering: Array) -> Array:
        """Replaces each id i with `renumbering[i]`, in place, and returns the ids."""
        self._widen(renumbering.dtype)
        for block in in_blocks(self.view(), BLOCK):
            block[:] = renumbering.take(block)
        return self.view()

    def _widen(self, dtype: np.dtype) -> None:
        if dtype.itemsize <= self._dtype.itemsize:
            return
        self._bytes *= 2
        wide = np.frombuffer(self._bytes, dtype)
        narrow = self.view()[: len(wide)]
        # The two share memory. Going backwards overwrites only the ids that have been read.
        for start in reversed(range(0, len(wide), BLOCK)):
            wide[start : start + BLOCK] = narrow[start : start + BLOCK].copy()
        self._dtype = dtype
