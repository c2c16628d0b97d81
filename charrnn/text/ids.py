"""Text to ids in one pass, before its alphabet is known, in little more memory than the result."""

import numpy as np

from charrnn.system.arrays import Array
from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory
from charrnn.text.vocabulary import CODE_POINTS, MAX_CHARACTERS, Vocabulary, code_points, id_type

MAX_CORPUS = 16_000_000_000  # characters
BLOCK = 1 << 20
RESERVE = 1 << 27  # A pipe's size is not known ahead, so memory is checked at this interval.
TOO_LARGE = f"The text is over the limit of {MAX_CORPUS:,} characters. Train on a part of it."


class Alphabet:
    """Numbers characters from 1 as they first appear."""

    def __init__(self) -> None:
        self.characters, self._unused = "", set[str]()
        self._ids = np.zeros(CODE_POINTS, np.uint16)

    def encode(self, text: str) -> Array:
        codes = code_points(text)
        ids = self._ids.take(codes)
        if not ids.all():
            new, known = np.unique(codes[ids == 0]), len(self.characters)
            if known + len(new) > MAX_CHARACTERS:
                raise TextError(
                    f"The text has more than {MAX_CHARACTERS:,} distinct characters, which is "
                    "the limit. Check that it is text, and its --encoding."
                )
            self._ids[new] = np.arange(known + 1, known + 1 + len(new))
            self.characters += "".join(map(chr, new))
            ids = self._ids.take(codes)
        return ids.astype(id_type(1 + len(self.characters)), copy=False)

    def keep_only(self, *buffers: "IdBuffer") -> None:
        """Leave out of the vocabulary any character that these no longer hold."""
        used = np.zeros(1 + len(self.characters), bool)
        for ids in buffers:
            for start in range(0, len(ids), BLOCK):
                used[ids.view()[start : start + BLOCK]] = True
        self._unused = {self.characters[i] for i in np.flatnonzero(~used[1:])}

    def used(self) -> set[str]:
        return set(self.characters) - self._unused

    def renumbering(self, vocabulary: Vocabulary) -> Array:
        """For each of this alphabet's ids, the id in `vocabulary`."""
        return np.insert(vocabulary.encode(self.characters), 0, 0)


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
        """It must be gone before the buffer changes size."""
        return np.frombuffer(self._bytes, self._dtype)

    def cut(self, start: int) -> Array:
        """Remove the ids from `start` on, and return them."""
        tail = self.view()[start:].copy()
        del self._bytes[start * self._dtype.itemsize :]
        return tail

    def finish(self, renumbering: Array) -> Array:
        self._widen(renumbering.dtype)
        ids = self.view()
        for start in range(0, len(ids), BLOCK):
            ids[start : start + BLOCK] = renumbering.take(ids[start : start + BLOCK])
        return ids

    def _widen(self, dtype: np.dtype) -> None:
        if dtype.itemsize <= self._dtype.itemsize:
            return
        count = len(self)
        self._bytes *= 2
        narrow, wide = (
            np.frombuffer(self._bytes, np.uint8)[:count],
            np.frombuffer(self._bytes, dtype),
        )
        for start in reversed(range(0, count, BLOCK)):  # From the end, so nothing unread is hit.
            wide[start : start + BLOCK] = narrow[start : start + BLOCK].copy()
        self._dtype = dtype
