"""The files that go with sampling: a prefix, lists of words to avoid, and text not to repeat."""

import itertools
from typing import Any

from charrnn.inference.novelty import RunningText
from charrnn.inference.predictor import Predictor
from charrnn.settings.arguments import PathLike, Paths, Texts, path_of, reader_for, several, sources
from charrnn.settings.recipe import LABELLING
from charrnn.system.errors import UsageError
from charrnn.text.decoding import clean
from charrnn.text.sources import STDIN, shown_name
from charrnn.text.tokenizer import RECORD_MARK, TextOptions

MAX_PREFIX = 1_000_000  # characters in a file


class SideFiles:
    """The encoding applies to all of them. The other options for reading are for `known` alone."""

    def __init__(
        self, predictor: Predictor, prefix_file: PathLike | None, lists: Paths = (),
        known: Paths | None = None, encoding: str = "utf-8", **reading: Any,
    ) -> None:  # fmt: skip
        self._tokenizer, self._note = predictor.tokenizer, predictor.note
        self._prefix_file = [] if prefix_file is None else [path_of(prefix_file)]
        self._lists, self.known = sources(lists), sources(known)
        paths = [*self._prefix_file, *self._lists, *self.known]
        if paths.count(STDIN) > 1:
            raise UsageError("Only one option can read stdin. Give the others a file.")
        if any(map(reading.get, LABELLING)):
            raise UsageError("A sample is new only if no label has it. Leave out --label-column.")
        decoding = {"encoding": encoding, "encoding_errors": reading.get("encoding_errors")}
        if paths and not self.known:
            reading.pop("encoding_errors", None)
        if self.known:
            reading |= decoding
        self._reader = reader_for(self._note, reading, bool(self.known), in_memory=True)
        self._plain_reader = reader_for(self._note, decoding, takes_options=False)
        if encoding != "utf-8" and not paths:
            self._note("--encoding has no effect without a file to read.")

    def prefix(self, text: str) -> str:
        """`text`, or else that of the prefix file, as the model reads it."""
        for path in self._prefix_file:
            if text:
                raise UsageError("--prefix and --prefix-file cannot go together. Choose one.")
            if len(text := self._plain_reader.start(path, MAX_PREFIX + 1)) > MAX_PREFIX:
                raise UsageError(
                    f"--prefix-file takes at most {MAX_PREFIX:,} characters. Use the end."
                )
            if not text:
                self._note(f"Warning: {shown_name(path)} is empty.")
            if self._tokenizer.options.mode == "lines" and text.endswith("\n"):
                self._note(
                    f"{shown_name(path)} ends with a line break, so a new example follows it."
                )
        return self._tokenizer.prefix(text, self._note)

    def avoided(self, avoid: Texts) -> list[str]:
        """These words, and those in the lists."""
        words, reader = [clean(word, "--avoid") for word in several(avoid)], self._plain_reader
        if not all(words):
            raise UsageError("--avoid needs some text to avoid.")
        for path in reader.files(self._lists):
            listed = [
                w for group in reader.examples(path, TextOptions("lines")) for w in group.texts
            ]
            if not listed:
                self._note(f"Warning: {shown_name(path)} lists nothing to avoid.")
            words += listed
        # A model of letters alone writes "half-wit" as "half wit".
        return words + [word for word in map(self._tokenizer.options.apply, words) if word.strip()]

    def known_text(self) -> set[str] | RunningText:
        """The examples in the files of --novel-against, or their running texts."""
        reader, options = self._reader, self._tokenizer.options
        files = reader.files(self.known)
        groups = (group.texts for path in files for group in reader.examples(path, options))
        if options.boundary:
            return set(itertools.chain.from_iterable(groups))
        if reader.is_table or reader.record_separator:
            return RunningText([RECORD_MARK.join(texts)] for texts in groups)
        return RunningText(options.running(reader.chunks(path)) for path in files)
