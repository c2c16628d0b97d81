"""Restoring what a text has lost. A long one is cut into parts, which overlap a little."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from charrnn.engine.backends.workers import single_threaded
from charrnn.jobs.restore.damage import Damage
from charrnn.jobs.restore.lattice import Lattice, Part
from charrnn.predict.predictor import Predictor
from charrnn.predict.prompt import Prompt
from charrnn.system.arrays import Array

PART, BEFORE, AFTER = 300, 60, 20  # characters: a part's own, and those that it reads around them
BATCH, MOST_PARTS = 128_000, 512  # characters and parts in one beam
USUAL_ROWS = 3  # of a part, for choosing the backend
LEAST_COST = 3.0  # in nats, of a change in a text that has lost little


class Restorer:
    def __init__(
        self, predictor: Predictor, damage: Damage, labels_of: Callable[[Sequence[str]], Array]
    ) -> None:
        """`labels_of` gives the id of the label to read each of some texts under."""
        damage.require_ability(predictor.tokenizer)
        self._predictor, self._damage, self._labels_of = predictor, damage, labels_of

    def restore(self, chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yields pieces of a whole text, as they came and restored. Most end with a line."""
        options, before = self._predictor.options, ""
        blank = re.escape(options.record_separator or "")
        between = rf"(?m)(^[^\S\n]*{blank}[^\S\n]*\n)" if options.mode == "records" else r"(\n)"
        for piece in _pieces(chunks, re.compile(between)):
            if options.boundary:
                texts = re.split(between, piece)  # Every other one stands between two examples.
                texts[::2] = self.restore_each(texts[::2])
                yield piece, "".join(texts)
            else:
                yield piece, _joined(self._restored([before + piece])[0][len(before) :])
                before = (before + piece)[-BEFORE:]

    def restore_each(self, texts: Sequence[str]) -> list[str]:
        """Restore each text by itself. Spaces around an example stay as they are."""
        distinct = list(dict.fromkeys(filter(None, map(str.strip, texts))))
        found = dict(zip(distinct, map(_joined, self._restored(distinct)), strict=True))
        return [text.replace(text.strip(), found.get(text.strip(), ""), 1) for text in texts]

    def _restored(self, texts: Sequence[str]) -> list[list[str]]:
        """What each character of each text becomes."""
        labels, parts, places = self._labels_of(texts), [], []
        for number, text in enumerate(texts):
            for start in range(0, len(text), PART):
                first, stop = max(0, start - BEFORE), start + PART + AFTER
                parts.append(Part(text[first:stop], labels[number], stop >= len(text)))
                places.append((number, slice(start - first, start - first + PART)))
        count = min(MOST_PARTS, BATCH // max((len(part.text) for part in parts), default=1))
        batches = (parts[at : at + count] for at in range(0, len(parts), count))
        found = (new for batch in batches for new in self._with_caution(batch))
        results: list[list[str]] = [[] for _ in texts]
        for (number, own), new in zip(places, found, strict=True):
            results[number] += new[own]
        return results

    def _with_caution(self, parts: list[Part]) -> list[list[str]]:
        """A part that has lost little is searched again, with a cost on every change.

        If it has kept 9 accents for each one that the first search adds, then at most one in 10 was
        lost. That adds ln 10 to the cost.
        """
        found, again = self._search(parts), {}
        for number, (part, new) in enumerate(zip(parts, found, strict=True)):
            if kept := self._damage.signs_of_health(part.text):
                pairs = zip(part.text, new, strict=True)
                changes = sum(old not in (one, self._damage.fill) for old, one in pairs)
                if 0 < changes <= 2 * kept:
                    again[number] = part._replace(cost=LEAST_COST + np.log1p(kept / changes))
        for number, new in zip(again, self._search([*again.values()]), strict=True):
            found[number] = new
        return found

    @single_threaded()
    def _search(self, parts: list[Part]) -> list[list[str]]:
        if not parts:
            return []
        lengths = [len(part.text) for part in parts]
        predictor = self._predictor
        longest = 2 * max(lengths) if self._damage.spaces else max(lengths)
        with predictor.start_writing(USUAL_ROWS * sum(lengths), USUAL_ROWS * len(parts)):
            return Lattice(Prompt(predictor, "", longest), self._damage, parts).likeliest()


def _joined(characters: list[str]) -> str:
    """A filled gap may have a mark after it, so the text is composed again."""
    return unicodedata.normalize("NFC", "".join(characters))


def _pieces(chunks: Iterable[str], between: re.Pattern[str]) -> Iterator[str]:
    """Whole lines or records, as soon as they have come. One longer than a batch is cut."""
    held = ""
    for chunk in chunks:
        held, start = held + chunk, 0
        while True:
            ends = [found.end() for found in between.finditer(held, start, start + BATCH)]
            if not ends and len(held) - start <= BATCH:
                break
            stop = ends[-1] if ends else start + BATCH
            yield held[start:stop]
            start = stop
        held = held[start:]
    if held:
        yield held
