"""What --avoid, --max-repeat and --max-copy forbid as the next character of a text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from charrnn.corpus.vocabulary import Vocabulary
from charrnn.jobs.write.novelty import RunningText
from charrnn.predict.beam import Words
from charrnn.system.arrays import Array
from charrnn.system.limits import require_memory

CHUNK = 1 << 16  # characters hashed at once
BASE = 0x9E3779B97F4A7C15  # of the hash. It is odd, so it has an inverse modulo 2⁶⁴.
FOLLOWER = np.uint64(0xFFFF)  # the bits of a key that hold an id


def folded(text: str) -> str:
    """One form for all letter cases. Turkish İ and ı count as cases of i, as they do in `re`."""
    return text.replace("İ", "I").upper().casefold()


class Avoided:
    """Words that the text must not hold, in any letter case."""

    def __init__(self, words: Iterable[str], vocabulary: Vocabulary) -> None:
        avoided = set(map(folded, words))
        self._words, self._reach = Words(avoided), max(map(len, avoided))
        self._cases = defaultdict[str, str](str)
        self._expanding = dict[str, str]()  # such as ß, which is SS in capitals
        for character in vocabulary.characters:
            form = folded(character)
            if len(form) == 1:
                self._cases[form] += character
            else:
                self._expanding[character] = form

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return [self._after(folded(text[-self._reach :])) for text in texts]

    def _after(self, text: str) -> str:
        banned = [self._cases[form] for form in self._words.completing(text)]
        for character, form in self._expanding.items():
            if any(form[at] in self._words.completing(text + form[:at]) for at in range(len(form))):
                banned.append(character)
        return "".join(banned)


class Repeats:
    """Runs of more than `most` characters that the sample, with its prefix, holds already."""

    def __init__(self, most: int, prefix: str) -> None:
        self._most, self._runs = most, Words()
        self._tail, self._settled = "", 0
        self._add(prefix)

    def settle(self, start: str) -> None:
        """From now on, every text starts with this. So its runs need not be searched for."""
        self._add(start[self._settled :])
        self._settled = len(start)

    def _add(self, text: str) -> None:
        text, size = self._tail + text, self._most + 1
        self._runs.add(text[at : at + size] for at in range(len(text) - self._most))
        self._tail = text[max(0, len(text) - self._most) :]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return [self._after(self._tail + text[self._settled :]) for text in texts]

    def _after(self, text: str) -> str:
        banned, last, at = self._runs.completing(text), len(text) - self._most, -1
        while last > 0 and (at := text.find(text[last:], at + 1)) < last:
            banned += text[at + self._most]
        return banned


class Copies:
    """Runs of more than `most` characters that a known text holds.

    Each position of the known texts becomes a 64-bit key: 48 bits of a hash of `most` characters,
    then the id of the character that follows them. So the keys of one run sort side by side. A
    collision of hashes would ban a character for no reason, and never lets a copy through.
    """

    def __init__(self, most: int, known: RunningText, vocabulary: Vocabulary) -> None:
        self._most, self._vocabulary = most, vocabulary
        require_memory(8 * len(known), "--max-copy", "Give --novel-against a part of the text.")
        self._powers = _powers(BASE, CHUNK + most + 1)
        self._inverses = _powers(pow(BASE, -1, 1 << 64), CHUNK + most + 1)
        keys, filled, ids = np.empty(len(known), np.uint64), 0, vocabulary.encode("")
        for chunk in known.chunks(CHUNK):
            ids = np.append(ids[max(0, len(ids) - most) :], vocabulary.encode(chunk))
            count = len(ids) - most
            if count > 0:
                keys[filled : filled + count] = self._hashes(ids)[:count] | ids[most:]
                filled += count
        self._keys = keys[:filled]
        self._keys.sort()

    def _hashes(self, ids: Array) -> Array:
        """The hash of every run of `most` ids is Σ id × BASEᵏ, with k counting from 1 in each."""
        sums = np.zeros(len(ids) + 1, np.uint64)
        np.cumsum(ids * self._powers[: len(ids)], out=sums[1:])
        count = len(sums) - self._most
        return (sums[self._most :] - sums[:count]) * self._inverses[:count] * BASE & ~FOLLOWER

    def __call__(self, texts: Sequence[str]) -> list[str]:
        most, keys, banned = self._most, self._keys, [""] * len(texts)
        rows = np.array([row for row, text in enumerate(texts) if len(text) >= most], int)
        tails = "".join([texts[row][len(texts[row]) - most :] for row in rows.tolist()])
        ids = self._vocabulary.encode(tails).reshape(len(rows), most)
        low = (ids * self._powers[:most]).sum(axis=1) & ~FOLLOWER
        at, end = keys.searchsorted(low), keys.searchsorted(low | FOLLOWER, "right")
        while (more := at < end).any():  # One pass for each distinct follower.
            rows, at, end = rows[more], at[more], end[more]
            followers = self._vocabulary.decode(keys[at] & FOLLOWER)
            for row, follower in zip(rows.tolist(), followers, strict=True):
                banned[row] += follower
            at = keys.searchsorted(keys[at], "right")
        return banned


def _powers(base: int, count: int) -> Array:
    """base¹, base², and so on, modulo 2⁶⁴."""
    return np.full(count, base, np.uint64).cumprod()
