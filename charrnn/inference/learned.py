"""Saying so when a model is measured on text that it learned from."""

from collections.abc import Sequence

from charrnn.network.checkpoint import Checkpoint, checking
from charrnn.network.records import file_sizes
from charrnn.system.errors import Note
from charrnn.text.fingerprints import Fingerprint, Overlap

WORTH_A_WARNING = 0.15  # of the text


def fingerprints_of(saved: Checkpoint) -> list[Fingerprint]:
    """Those of its own training text, and of the models that it began from, if they are known."""
    with checking(saved.path):
        return [Fingerprint(*one) for one in (saved.training or {}).get("fingerprints", ())]


def in_words(share: float) -> str:
    return f"about {round(share * 20) / 20:.0%}"


class LearnedText(Overlap):
    """Add the text that is being measured, and then call `warn`.

    Fingerprints stay on the machine that trained the model. Elsewhere, a training file is still
    known by its name and size.
    """

    def __init__(self, saved: Checkpoint, files: Sequence[str]) -> None:
        super().__init__(fingerprints_of(saved), saved.tokenizer.vocabulary)
        with checking(saved.path):
            trained_on = dict((saved.training or {}).get("file_sizes", ()))
        sizes = file_sizes(list(files)).items()
        self._same_files = [name for name, size in sizes if trained_on.get(name) == size]
        self._subject = str(saved.path or "the model")

    def warn(self, note: Note) -> None:
        if (share := self.share()) >= WORTH_A_WARNING:
            what = f"{in_words(share)} of this text"
        elif self._same_files:
            what = self._same_files[0]
        else:
            return
        note(f"Warning: {self._subject} was trained on {what}, so new text would do worse.")
