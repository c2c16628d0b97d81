"""Restoring what a text has lost.

1. `kept.py` marks what is not language.
2. `lattice.py` searches for the likeliest text, as if everything had been lost.
3. `caution.py` sees from that how damaged each place really is, and puts a cost on each change.
4. `names.py` finds the names that the text spells in full elsewhere.
5. Where the costs or the names may alter the result, the search runs again.

A long text is cut into parts, which overlap a little, and are searched side by side.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.corpus.vocabulary import code_points
from charrnn.engine.backends.workers import single_threaded
from charrnn.jobs.restore.caution import Caution
from charrnn.jobs.restore.choices import HINT, Marked
from charrnn.jobs.restore.damage import KINDS, SPACE, Damage, Origins
from charrnn.jobs.restore.kept import Kept, not_language, patterns_of, surely_kept
from charrnn.jobs.restore.lattice import WIDTH, Lattice, Part, Reading
from charrnn.jobs.restore.names import Hints, Names
from charrnn.predict.predictor import Predictor
from charrnn.predict.prompt import Prompt
from charrnn.system.arrays import Array
from charrnn.system.errors import ignore

PART, BEFORE, AFTER = 300, 60, 20  # characters: a part's own, and those that it reads around them
BATCH = 128_000  # characters that are judged together
MOST_PARTS, MOST_LOGITS = 512, 1_000_000  # in one beam, which bounds its memory
USUAL_ROWS = 3  # of a part, for choosing the backend
SLIGHT = 0.3  # nats. A smaller cost is not worth a second search.

LabelsOf = Callable[[Sequence[str]], Array]  # the id of the label to read each of some texts under


class Restored(NamedTuple):
    text: str  # as it came
    shown: Array  # what each of its characters has become
    sure: Array  # the probability that each of those is right

    def __str__(self) -> str:
        """A filled gap may have a mark after it, so the text is composed again."""
        return unicodedata.normalize("NFC", "".join(self.shown))

    def cut(self, start: int, stop: int | None = None) -> "Restored":
        return Restored(self.text[start:stop], self.shown[start:stop], self.sure[start:stop])


class Restorer:
    def __init__(
        self, predictor: Predictor, damage: Damage, keep: Sequence[str], labels_of: LabelsOf
    ) -> None:
        damage.require_ability(predictor.tokenizer)
        self.predictor, self._damage, self._labels_of = predictor, damage, labels_of
        self._keep = patterns_of(keep)
        self.advance: Callable[[float], None] = ignore  # It is told of the bytes that are searched.
        self.start_file()

    def start_file(self) -> None:
        """Forget what the text so far has shown."""
        self._caution = Caution(self._damage)
        self._names = Names(self.predictor)
        self._dotted_lead = 0  # Turkish in capitals has more İ than I, if they were made rightly.

    def restore(self, chunks: Iterable[str]) -> Iterator[Restored]:
        """Yields pieces of a whole text. Most end with a line."""
        options, before = self.predictor.options, ""
        blank = re.escape(options.record_separator or "")
        between = rf"(?m)^[^\S\n]*{blank}[^\S\n]*\n" if options.mode == "records" else r"\n"
        for piece in _pieces(chunks, re.compile(between)):
            if options.boundary:
                edges = [at for found in re.finditer(between, piece) for at in found.span()]
                yield self._restored(piece, np.reshape([0, *edges, len(piece)], (-1, 2)))
            else:
                restored = self._restored(piece, None, before)
                yield restored
                before = (before + str(restored.cut(-BEFORE)))[-BEFORE:]

    def restore_each(self, texts: Sequence[str]) -> Iterator[Restored]:
        """Restore these rows of a table. The model reads each by itself."""
        ends = np.cumsum([len(text) + 1 for text in texts], dtype=np.intp)
        for batch in np.split(np.arange(len(texts)), 1 + np.flatnonzero(np.diff(ends // BATCH))):
            own = [texts[row] for row in batch]
            lengths = np.array(list(map(len, own)), np.intp)
            stops = (lengths + 1).cumsum() - 1
            spans = np.stack([stops - lengths, stops], axis=1)
            restored = self._restored("\n".join(own), spans)
            yield from (restored.cut(start, stop) for start, stop in spans.tolist())

    def _restored(self, text: str, rows: Array | None, before: str = "") -> Restored:
        """`rows` are the spans of separate examples. Running text may have some `before` it."""
        spans = _stripped(text, rows) if rows is not None else np.array([[0, len(text)]])
        if not text.strip() or not len(spans):
            return Restored(text, np.array(list(text), object), np.ones(len(text)))
        damage, kept = self._damage, Kept(len(text))
        self._dotted_lead += 3 * text.count("İ") - text.count("I")
        kept.add(surely_kept(text, self._keep))
        tokens = not_language(text, damage.fill)
        if not damage.spaces:
            kept.add(tokens.tolist())

        free = np.tile(np.where(np.isin(KINDS, damage.kinds), 0, np.inf), (len(text), 1))
        marked = _marked(text, before, kept, Hints.none(len(text)), free)
        parts, reading = self._parts(text, spans, len(before)), _unchanged(text)
        self._search(marked, parts, reading, len(text.encode()))

        gains, examples = reading.changes * reading.gains, spans[:0] if rows is None else spans
        rates, costs = self._caution.judge(text, gains, kept, tokens, examples)
        hints = self._names.hints(text, rates, reading)

        again = self._settle(text, parts, reading, hints, costs)
        self._search(_marked(text, before, kept, hints, costs), again, reading, 0)
        return Restored(text, reading.shown, reading.sure)

    def _settle(
        self, text: str, parts: dict[Part, slice], reading: Reading, hints: Hints, costs: Array
    ) -> dict[Part, slice]:
        """Put back a part in which no proposal is allowed. Returns those to search again."""
        is_dear = np.max(reading.changes & (costs > SLIGHT), axis=1)
        may_stay = np.max(reading.changes & np.isfinite(costs), axis=1)
        may_stay |= code_points(text) == ord(self._damage.fill or "\r")
        is_unheeded = hints.joints & reading.changes[:, SPACE] & np.isfinite(costs[:, SPACE])
        for at in np.flatnonzero(hints.letters).tolist():
            is_unheeded[at] |= not reading.shown[at].endswith(chr(hints.letters[at]))
        again = {}
        for part, own in parts.items():
            if is_unheeded[own].any() or (is_dear[own].any() and may_stay[own].any()):
                again[part] = own
            elif is_dear[own].any():
                reading.shown[own] = list(text[own])
        return again

    def _parts(self, text: str, spans: Array, before: int) -> dict[Part, slice]:
        """Each part, whose places count the characters `before`, with its own share of the text."""
        labels, parts = self._labels_of([text[start:end] for start, end in spans.tolist()]), {}
        for (first, end), label in zip(spans.tolist(), labels.tolist(), strict=True):
            for start in range(first, end, PART):
                stop = min(end, start + PART + AFTER)
                earliest = max(first, start - BEFORE + before)
                part = Part(earliest, stop + before, label, stop == end)
                parts[part] = slice(start, min(end, start + PART))
        return parts

    @single_threaded()
    def _search(self, marked: Marked, parts: dict[Part, slice], out: Reading, size: int) -> None:
        """Put the best reading of each part into `out`. They stand for `size` bytes of input."""
        predictor, before = self.predictor, len(marked.codes) - len(out.shown)
        twins = dict[tuple[object, ...], list[Part]]()  # A table may have the same row many times.
        for part in parts:
            own = marked.chosen(slice(part.start, part.stop))
            twins.setdefault((*part[2:], *map(np.ndarray.tobytes, own)), []).append(part)
        origins = Origins(self._damage, predictor.tokenizer, dots_count=self._dotted_lead > 0)
        groups = [*twins.values()]
        most = max(1, min(MOST_PARTS, MOST_LOGITS // (WIDTH * len(predictor.tokenizer.vocabulary))))
        for batch in (groups[at : at + most] for at in range(0, len(groups), most)):
            lengths = [group[0].stop - group[0].start for group in batch]
            longest = max(lengths) * (2 if self._damage.spaces else 1)
            prompt = Prompt(predictor, "", longest, is_passage=not predictor.options.boundary)
            lattice = Lattice(prompt, origins, marked, [group[0] for group in batch])
            with predictor.start_writing(USUAL_ROWS * sum(lengths), USUAL_ROWS * len(batch)):
                reading = lattice.likeliest(self.advance, size * len(batch) / len(groups))
            for group, offset in zip(batch, np.cumsum([0, *lengths]).tolist(), strict=False):
                for part in group:
                    own_share, shift = parts[part], offset + before - part.start
                    for values, found in zip(out, reading, strict=True):
                        values[own_share] = found[own_share.start + shift : own_share.stop + shift]


def _unchanged(text: str) -> Reading:
    shape = len(text), len(KINDS)
    shown = np.array(list(text), object)
    return Reading(shown, np.zeros(shape, bool), np.ones(len(text)), np.zeros(shape))


def _marked(text: str, before: str, kept: Kept, hints: Hints, costs: Array) -> Marked:
    """The characters `before` have been restored already, so they stay."""
    costs = np.concatenate([np.full((len(before), len(KINDS)), np.inf), costs]).astype(np.float32)
    costs[len(before) :, SPACE] += np.where(kept.joints, np.inf, HINT * hints.joints)
    is_kept = np.append(np.ones(len(before), bool), kept.characters)
    return Marked(
        code_points(before + text), is_kept, costs, np.pad(hints.letters, (len(before), 0))
    )


def _stripped(text: str, spans: Array) -> Array:
    """The spans without the white space at their ends, and without those that have nothing else."""
    stripped = []
    for start, end in spans.tolist():
        own = text[start:end]
        if own.strip():
            stripped.append((end - len(own.lstrip()), start + len(own.rstrip())))
    return np.array(stripped, np.intp).reshape(-1, 2)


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
