"""The vocabulary turns characters into ids, and ids back into characters."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np

from charrnn.engine.network.config import MAX_VOCAB
from charrnn.system.arrays import Array

MAX_CHARACTERS = MAX_VOCAB - 1  # The other symbol stands for unknown ones.


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


class Vocabulary:
    """Id 0 stands for every unknown character, and id i for `characters[i - 1]`."""

    def __init__(self, characters: str) -> None:
        if len(set(characters)) != len(characters):
            repeated, _ = Counter(characters).most_common()[0]
            raise ValueError(f"its vocabulary has {repeated!r} twice")
        if len(characters) > MAX_CHARACTERS:
            raise ValueError(f"a vocabulary is at most {MAX_CHARACTERS:,} distinct characters")
        self.characters = characters
        self._codes = code_points("\ufffd" + characters)
        # The last entry lies beyond every known character, so `encode` can clip to it.
        self._ids = np.zeros(int(self._codes.max()) + 2, np.min_scalar_type(len(characters)))
        self._ids[self._codes[1:]] = np.arange(1, len(self))

    def __len__(self) -> int:
        return 1 + len(self.characters)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and other.characters == self.characters

    def extended(self, characters: Iterable[str]) -> Self:
        """Returns a copy that has any new characters at its end, in code-point order."""
        return type(self)(self.characters + "".join(sorted(set(characters) - set(self.characters))))

    def encode(self, text: str) -> Array:
        return self._ids.take(code_points(text), mode="clip")

    def decode(self, ids: Array) -> str:
        return self._codes[ids].tobytes().decode("utf-32-le")
