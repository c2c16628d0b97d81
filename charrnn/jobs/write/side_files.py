"""The files that go with sampling: a prefix, lists of words, and text not to repeat."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from charrnn.files.decoding import clean
from charrnn.files.hints import SAMPLE, likely_mistakes
from charrnn.files.reading import LABELLING, Examples, Reader
from charrnn.files.sources import STDIN, Inline, binary_table, shown_name
from charrnn.files.text_options import RECORD_MARK, TextOptions
from charrnn.jobs.write.novelty import RunningText
from charrnn.jobs.write.steering.words import words_of
from charrnn.predict.predictor import Predictor
from charrnn.settings.arguments import PathLike, Paths, Texts, path_of, reader_for, several, sources
from charrnn.system.errors import UsageError, ignore
from charrnn.system.words import flag

MAX_PREFIX = 1_000_000  # characters in a file
TABLE = ("column", "delimiter", "no_header", "no_quotes", "field")


class SideFiles:
    """The encoding applies to all of them. The other options for reading are for `known` alone."""

    def __init__(
        self,
        predictor: Predictor,
        prefix_file: PathLike | None,
        lists: Paths = (),
        known: Paths | None = None,
        words: Paths = (),
        encoding: str = "utf-8",
        **reading: Any,
    ) -> None:
        self._tokenizer, self._note = predictor.tokenizer, predictor.note
        self._log = predictor.saved.log
        self._prefix_file = [] if prefix_file is None else [path_of(prefix_file)]
        self._lists, self.known, self._words = sources(lists), sources(known), sources(words)
        paths = [*self._prefix_file, *self._lists, *self.known, *self._words]
        if paths.count(STDIN) > 1:
            raise UsageError("Only one option can read stdin. Give the others a file.")
        for key in filter(reading.get, LABELLING):
            raise UsageError(f"A sample is new only if no label has it. Leave out {flag(key)}.")
        decoding = {"encoding": encoding, "encoding_errors": reading.get("encoding_errors")}
        if self.known:
            reading |= decoding
        elif paths:
            reading.pop("encoding_errors", None)
        self._reader = reader_for(self._note, reading, bool(self.known), in_memory=True)
        self._plain_reader = reader_for(self._note, decoding, takes_options=False)
        if encoding != "utf-8" and not paths:
            self._note("--encoding has no effect without a file to read.")

    def prefix(self, text: str) -> str:
        """`text`, or else that of the prefix file, as the model reads it."""
        for path in self._prefix_file:
            if text:
                raise UsageError("--prefix and --prefix-file cannot go together. Choose one.")
            text = self._plain_reader.start(path, MAX_PREFIX + 1)
            if len(text) > MAX_PREFIX:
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

    def listed_words(self) -> set[str] | None:
        """The words of --words-from, or None if that was not given."""
        if not self._words:
            return None
        reader = self._plain_reader
        return set[str]().union(*(words_of(reader.chunks(p)) for p in reader.files(self._words)))

    def known_text(self) -> set[str] | RunningText:
        """The examples in the files of --novel-against, or their running texts."""
        reader, options = self._reader, self._tokenizer.options
        files = reader.files(self.known)
        groups = (group.texts for path in files for group in self._examples(path))
        if options.boundary:
            return set(itertools.chain.from_iterable(groups))
        if reader.is_table or reader.record_separator:
            return RunningText([RECORD_MARK.join(texts)] for texts in groups)
        return RunningText(options.running(reader.chunks(path)) for path in files)

    def _examples(self, path: str) -> Iterator[Examples]:
        """A table that has the model's own column is read by that, unless another is named."""
        reader, options, log = self._reader, self._tokenizer.options, self._log
        settings = log.recipe.settings() if log else {}
        own = {key: value for key, value in settings.items() if key in TABLE}
        if not (log and (own or log.recipe.label_first)) or reader.is_table:
            return reader.examples(path, options)

        is_own_file = os.path.basename(path) in map(os.path.basename, log.files)
        if binary_table(path):
            sheet = log.recipe.sheet if is_own_file else None
            own = {key: own[key] for key in ("column", "no_header") if key in own}
            return replace(reader, sheet=sheet, **own).examples(path, options)

        if not os.path.isfile(path):  # A pipe can be read only once.
            path = Inline("".join(Reader(reader.encoding, reader.encoding_errors).chunks(path)))
        if log.recipe.label_first:
            return self._with_and_without_labels(path)
        start = Reader(reader.encoding, "replace").start(path, SAMPLE)
        if _is_table(path, start) or "delimiter" in own or is_own_file:
            try:
                groups = replace(reader, **own).examples(path, options)
                return itertools.chain(list(itertools.islice(groups, 1)), groups)
            except UsageError as error:  # It has no such column, so it may be a list.
                if _is_table("", start):  # No sample would ever equal one of its whole rows.
                    raise UsageError(f"{error}\nGive --novel-against its --column.") from error
        return reader.examples(path, options)

    def _with_and_without_labels(self, path: str) -> Iterator[Examples]:
        """Each line, and also the rest of each line that starts with one of the model's labels."""
        options, known = self._tokenizer.options, self._tokenizer.labels
        yield from replace(self._reader, note=ignore).examples(path, options)
        for texts, labels in replace(self._reader, label_first=True).examples(path, options):
            is_labelled = [label in known for label in labels or ()]
            yield Examples(list(itertools.compress(texts, is_labelled)), None)


def _is_table(name: str, start: str) -> bool:
    return any(hint[0] in ("column", "field") for hint in likely_mistakes(name, start, False))
