"""A sample while it is being written, and the pieces in which it is handed over."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal, Self

from charrnn.predict import passages, people
from charrnn.predict.prompt import Prompt

Ending = Literal["stop", "length"]


class Piece(str):
    """Some text of a sample."""

    __slots__ = ("ending", "label")
    ending: Ending | None
    """None while the sample goes on. On its last piece, "stop" if it reached a stop text or the
    end of a line or record, and "length" if it was long enough."""
    label: str | None
    """The sample's label, if the model has them."""

    def __new__(cls, text: str, ending: Ending | None = None, label: str | None = None) -> Self:
        self = super().__new__(cls, text)
        self.ending, self.label = ending, label
        return self


def whole_samples(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join the pieces, so that there is one for each sample."""
    parts: list[str] = []
    for piece in pieces:
        parts.append(piece)
        if piece.ending:
            yield Piece("".join(parts), piece.ending, piece.label)
            parts = []


class Draft:
    """One sample being written. It holds back any text in which it may yet turn out to end."""

    def __init__(self, prompt: Prompt, label: int) -> None:
        self._prompt, self._label = prompt, prompt.label_names[label]
        self._ready, self._held = [prompt.prefix], ""
        self._most_held = prompt.longest_stop - 1
        if prompt.is_passage:
            self._most_held = max(self._most_held, passages.BEHIND + passages.AHEAD)
        self.written, self.recent = 0, ""  # the number of new characters, and the last of them
        self.ending: Ending | None = None

    def extend(self, new: str, is_last: bool) -> None:
        text, before = self._held + new, self.written - len(self._held)
        self.written += len(new)
        self.recent = (self.recent + new)[-people.RISING :]
        stop, end = self._prompt.first_stop(text), self._prompt.passage_end(text, before)
        if stop is not None and (end is None or stop <= end):
            self.ending, cut = "stop", stop
        elif is_last or end is not None:
            self.ending, cut = "length", end or len(text)
        else:
            cut = max(0, len(text) - self._most_held)
        self._ready.append(text[:cut])
        self._held = text[cut:]

    def take(self) -> Piece:
        text, self._ready = "".join(self._ready), []
        return Piece(text, self.ending, self._label)


def ready_pieces(waiting: deque[Draft]) -> Iterator[Piece]:
    """What can be handed over without breaking the order. A draft that has ended leaves."""
    while waiting:
        piece = waiting[0].take()
        if piece or piece.ending:
            yield piece
        if not piece.ending:
            return
        waiting.popleft()
