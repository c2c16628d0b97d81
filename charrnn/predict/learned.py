"""Finding out whether a model is being measured on text that it learned from."""

from collections.abc import Sequence
from typing import Self

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.fingerprints import Fingerprint, Overlap, file_marks
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.files.sources import WORKBOOK, binary_table
from charrnn.system.errors import Note
from charrnn.system.words import first_few

WORTH_A_WARNING = 0.15  # of the text
MOST_COMPARED = 5_000_000  # characters. The start of a longer text stands for all of it.
MANY_FILES = 20  # Among more, some have the name and the size of a training file by chance.


class LearnedText:
    """It is given the text piece by piece, and then says how much of that had been learned.

    Fingerprints stay on the machine that trained the model. Elsewhere, a training file is still
    known by its mark.
    """

    def __init__(
        self,
        fingerprints: Sequence[Fingerprint],
        marks: Sequence[int],
        vocabulary: Vocabulary,
        files: Sequence[str],
    ) -> None:
        self._overlaps, self._characters = [Overlap(one, vocabulary) for one in fingerprints], 0
        known = set(marks)
        same = (path for path in files if known.intersection(file_marks([path])))
        # A workbook may have been read at another sheet.
        self._same_files = [path for path in same if binary_table(path) != WORKBOOK]
        if len(files) > MANY_FILES and len(self._same_files) < min(len(files), len(known)) / 2:
            self._same_files = []

    @classmethod
    def of(cls, saved: Checkpoint, files: Sequence[str], by_bag: bool = False) -> Self:
        """Compare with what the model's network has learned, or else its bag."""
        log = saved.log
        fingerprints = [one for one in log.fingerprints if one.is_of_bag == by_bag] if log else []
        return cls(fingerprints, log.file_marks if log else [], saved.tokenizer.vocabulary, files)

    def add(self, texts: Sequence[str]) -> None:
        """`texts` are examples, or pieces of running text, after the text options."""
        if self._characters < MOST_COMPARED:
            self._characters += sum(map(len, texts))
            for overlap in self._overlaps:
                overlap.add(texts)

    def in_words(self, subject: str) -> str:
        """Name the part that was learned. It is empty if that was little or none."""
        share = max((overlap.share() for overlap in self._overlaps), default=0.0)
        if share >= WORTH_A_WARNING:
            return f"about {round(share * 20) / 20:.0%} of {subject}"
        return first_few(self._same_files, 3)

    def warn(self, saved: Checkpoint, note: Note) -> None:
        if what := self.in_words("this text"):
            model = saved.path or "the model"
            note(f"Warning: {model} was trained on {what}, so new text would do worse.")
