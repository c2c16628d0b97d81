"""The one reader. Every command reads text through it: as chunks, as examples, or as rows."""

import codecs
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from charrnn.files import sources
from charrnn.files.decoding import BOM, clean, cleaned, decoded
from charrnn.files.hints import likely_mistakes
from charrnn.files.json_rows import as_json_lines, json_rows
from charrnn.files.labels import (
    beside_the_folders,
    folder_of,
    label_first_rows,
    label_of_file,
    label_of_folder,
)
from charrnn.files.lines import Lines, split_lines, split_records, within_gutenberg
from charrnn.files.parquet import parquet_chunks
from charrnn.files.rows import Row, cleaned_cells, require_absent
from charrnn.files.sources import STDIN, WORKBOOK, Inline, binary_table, is_file, shown_name
from charrnn.files.suffixes import has_suffix
from charrnn.files.tables import Layout, PlainRows, table_rows
from charrnn.files.text_options import TextOptions
from charrnn.files.whole_files import END_OF_FILE, whole_file_rows
from charrnn.files.workbooks import without_formulas, workbook_chunks
from charrnn.system.errors import Note, TextError, UsageError, ignore
from charrnn.system.limits import require_memory
from charrnn.system.words import first_few, flag

MAX_CORPUS = 16_000_000_000  # characters
EXAMPLE_BYTES = 30  # In training, each example takes this much memory besides its characters.
LABELLING = ("label_column", "label_by_file", "label_by_folder", "label_first")
LABEL_FLAGS = "--label-column, --label-by-file, --label-by-folder or --label-first"
TEXT_ONLY = ("encoding", "encoding_errors", "delimiter", "no_quotes")  # Workbooks need none.
_SMALL_PART = re.compile(r"(?s).{1,16384}\n?")  # It never ends between a CR and its LF.


class Rules(NamedTuple):
    """Rules for reading and splitting a text. An old run goes on without those that it lacked."""

    trims_examples: bool = True  # Frequent ones are never held out, and outliers are left out.
    skips_non_text: bool = True  # NaN in JSON and a BOM inside a list are no text.
    separates_copies: bool = True  # No copy is on both sides of the split.
    refuses_stray_quotes: bool = True  # in TSV, where they would join rows


class Examples(NamedTuple):
    texts: list[str]  # The text options have been applied. Each is stripped, and none is empty.
    labels: list[str] | None


@dataclass(frozen=True)
class Reader:
    # These are options, which settings/recipe.py describes.
    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    include: Sequence[str] = ()
    gutenberg: bool = False
    record_separator: str | None = None
    column: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    no_header: bool = False
    no_quotes: bool = False
    field: str | None = None
    label_column: str | None = None
    label_by_file: bool = False
    label_by_folder: bool = False
    label_first: bool = False

    note: Note = ignore
    advance: Callable[[int], None] = ignore  # called with the number of bytes just read
    in_memory: bool = False  # whether all that is read will be held in memory
    takes_options: bool = True  # whether --column and the like would reach this reader
    learns_prose: bool = False  # whether a list of examples would be learned as running text
    rules: Rules = Rules()  # noqa: RUF009
    _noted: set[str] = dataclasses.field(default_factory=set)  # the subjects of notes so far
    _file_of_label: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)  # Refuses codecs such as "hex" too, which are not for text.
        except (LookupError, ValueError) as error:
            raise UsageError(
                f"--encoding {self.encoding} is not a text encoding that Python knows. "
                "Try utf-8 or cp1252."
            ) from error
        if self.column and self.field:
            raise UsageError("--column and --field cannot go together. Choose one.")
        if len(given := [flag(key) for key in LABELLING if getattr(self, key)]) > 1:
            raise UsageError(f"{given[0]} and {given[1]} cannot go together. Choose one.")
        if self.label_first and self.is_table:
            raise UsageError("--label-first reads plain lines. For a table, use --label-column.")
        if self.label_first and self.record_separator and not self.in_memory:
            raise UsageError("--label-first reads lines. Leave out --record-separator.")
        for key in ("sheet", "delimiter", "no_header", "no_quotes"):
            if getattr(self, key) and not self.column:
                raise UsageError(f"{flag(key)} is for a table. Name its --column.")
        if self.record_separator and self.is_table and not self.in_memory:
            raise UsageError("A table's cells need no --record-separator. Leave it out.")
        if self.label_column and not self.is_table:
            raise UsageError("--label-column needs the text's own --column or --field too.")

    @property
    def is_table(self) -> bool:
        return bool(self.column or self.field)

    @property
    def is_labelled(self) -> bool:
        return any(getattr(self, key) for key in LABELLING)

    def files(self, paths: Sequence[str], others: Sequence[str] = ()) -> list[str]:
        """Replaces each folder with its files. --include may be meant for a folder in `others`."""
        files = sources.expand(paths, self.include)
        if self.include and not any(map(os.path.isdir, [*paths, *others])):
            raise UsageError("--include chooses among the files of a folder. Name a folder.")
        if self.label_by_file and len(set(map(folder_of, files))) > 1:
            self._note_once(
                "folders",
                "These files lie in several folders, and each gets its own name as its label. "
                "For its folder's name, use --label-by-folder.",
            )
        if self.label_by_folder and (beside := beside_the_folders(files)):
            words = f"Skipped, as in no label's folder: {first_few(sorted(beside), 5)}."
            self._note_once(words, words)
            return [path for path in files if path not in beside]
        return files

    def chunks(self, path: str, on_start: Callable[[int], None] = ignore) -> Iterator[str]:
        """Yields a file as clean running text. If it skips lines, `on_start` is told the first."""

        def book() -> Iterator[str]:
            for group, (first, lines) in enumerate(self._lines(path)):
                if not group:
                    on_start(first)
                yield "".join(lines)

        return cleaned(book() if self.gutenberg else self._decoded(path), shown_name(path))

    def start(self, path: str, characters: int) -> str:
        """Returns the first characters of a file, without reading the rest."""
        if os.path.isdir(path):
            raise TextError(f"{path} is a folder. Name a file.")
        text = ""
        for chunk in self.chunks(self.files([path])[0]):
            text += chunk
            if len(text) >= characters:
                break
        return text[:characters]

    def rows(
        self, path: str, records: bool = False, separator: str | None = None
    ) -> Iterator[list[Row]]:
        """Yields every row of a table, or else every line or record, with its text clean.

        If a table starts with a BOM, so does the raw text of its first row.
        """
        name, file_label = shown_name(path), self._label_of(path)
        # It is printed in UTF-8, which Excel knows only by a BOM.
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "ascii")
        kind = binary_table(path)
        boms, is_workbook = [] if is_utf8 or kind else [BOM], kind == WORKBOOK
        for group in filter(None, map(list, self._raw_rows(path, records, separator, boms.append))):
            if is_workbook:
                group = list(map(without_formulas, group))
            if self.column and boms:
                group[0] = group[0]._replace(raw=BOM + group[0].raw)
                boms.clear()
            texts, labels = [row.text for row in group], [row.label for row in group]
            new_texts, new_labels = cleaned_cells(texts, labels, file_label, name)
            if (new_texts, new_labels) != (texts, labels):
                group = [
                    type(row)(row.line, row.raw, text, label, row.cells, row.table)
                    for row, text, label in zip(group, new_texts, new_labels, strict=True)
                ]
            yield group

    def _raw_rows(
        self,
        path: str,
        records: bool,
        separator: str | None,
        on_bom: Callable[[str], None] = ignore,
        every_column: bool = True,
    ) -> Iterator[Iterable[Row]]:
        name, lines = shown_name(path), self._lines(path, on_bom)
        wanted = [key for key in (self.column, self.field, self.label_column) if key]
        if self.column:
            kind = binary_table(path)
            if self.sheet and kind != WORKBOOK:
                self._note_once("sheet", f"--sheet has no effect on {name}, which is no workbook.")
            if kind:
                return self._converted_rows(path, kind, wanted, on_bom, every_column)
            is_strict = self.rules.refuses_stray_quotes
            layout = Layout(self.delimiter, self.no_header, self.no_quotes, is_strict)
            return table_rows(lines, name, wanted, layout, self.note)
        if self.field:
            return json_rows(
                lines, name, wanted, self.note, "" if self.rules.skips_non_text else "NaN"
            )
        if self.label_first:
            return label_first_rows(lines, name)
        numbered: Iterable[Iterable[tuple[int, str]]]
        if records or self.record_separator:
            separator = self.record_separator or separator
            on_none = functools.partial(self._note_no_separator, separator)
            numbered = split_records(lines, separator, name, on_none)
            if separator == END_OF_FILE and is_file(path):
                return whole_file_rows(path, itertools.chain.from_iterable(numbered))
        else:
            numbered = (enumerate(group, first) for first, group in lines)
        return ([Row(line, raw, raw.strip("\r\n")) for line, raw in group] for group in numbered)

    def _converted_rows(
        self,
        path: str,
        kind: str,
        wanted: list[str],
        on_bom: Callable[[str], None],
        every_column: bool,
    ) -> Iterator[Iterable[Row]]:
        """A workbook or a Parquet file becomes CSV, and is then read as any other table is."""
        for key in TEXT_ONLY:
            if getattr(self, key) != getattr(Reader, key):
                self._note_once(key, f"{flag(key)} has no effect on {path}, which is {kind}.")
        layout = Layout(",", self.no_header, no_quotes=False, is_strict=False, is_converted=True)
        chunks: Iterable[str]
        if kind == WORKBOOK:
            chunks = workbook_chunks(path, self.sheet, wanted, layout, self.note)
            self.advance(os.path.getsize(path))
            if not all(map(str.isascii, chunks)):
                on_bom(BOM)
        else:
            require_space = functools.partial(self._require_space, path)
            chunks = parquet_chunks(
                path, wanted, self.no_header, every_column, self.advance, require_space
            )
        return table_rows(self._split(chunks, path), path, wanted, layout, self.note)

    def all_rows(
        self,
        files: Sequence[str],
        as_one_table: bool,
        records: bool = False,
        separator: str | None = None,
        added: Sequence[str] = (),
    ) -> Iterator[tuple[str, list[Row]]]:
        """Yields the `rows` of several files, with the header of only the first table.

        With `as_one_table`, the other tables must have the same columns and delimiter. None may
        have the columns or keys that will be `added`.
        """
        first, first_path = None, ""
        for path in files:
            follows_a_table = first is not None
            for rows in self.rows(path, records, separator):
                table = next((row.table for row in rows if row.table), None)
                if not first:
                    first, first_path = table, path
                elif as_one_table and table and not first.is_like(table):
                    raise TextError(
                        f"{shown_name(path)} has other columns or another delimiter than "
                        f"{shown_name(first_path)}, so they are not one table. Give one at a time."
                    )
                require_absent(added, rows, shown_name(path))
                if follows_a_table:
                    rows = [
                        row._replace(raw=row.raw.removeprefix(BOM))
                        for row in rows
                        if row.text is not None
                    ]
                yield path, rows

    def examples(self, path: str, options: TextOptions) -> Iterator[Examples]:
        """Yields the cells, records or lines of a file, with the text options applied."""
        name, file_label = shown_name(path), self._label_of(path)
        is_records = options.mode == "records"
        if not (self.is_table or self.label_first or self.record_separator or is_records):
            # The general loop below would give the same lines, but making a Row for each is slow.
            for _, lines in self._lines(path):
                whole = clean("".join(lines), name).split("\n")
                if texts := list(filter(None, options.examples(whole))):
                    yield Examples(texts, [file_label] * len(texts) if file_label else None)
            return
        unlabelled, first = 0, 0
        for rows in self._raw_rows(path, is_records, options.record_separator, every_column=False):
            if isinstance(rows, PlainRows):
                texts, labels = rows.texts, rows.labels
            else:
                texts, labels = [row.text or "" for row in rows], [row.label for row in rows]
            texts, labels = cleaned_cells(texts, labels, file_label, name)
            texts = options.examples(texts)
            if self.is_labelled and not (all(texts) and all(labels)):
                both = zip(rows, texts, labels, strict=True)
                skipped = [row.line for row, text, label in both if text and not label]
                unlabelled, first = unlabelled + len(skipped), first or min(skipped, default=0)
                texts = [text if label else "" for text, label in zip(texts, labels, strict=True)]
                labels = list(itertools.compress(labels, texts))
            if texts := list(filter(None, texts)):
                yield Examples(texts, labels if self.is_labelled else None)
        if unlabelled:
            self.note(
                f"Skipped {unlabelled:,} row(s) of {name} with no label. "
                f"The first is at line {first:,}."
            )

    def _label_of(self, path: str) -> str | None:
        if not (self.label_by_file or self.label_by_folder):
            return None
        if path == STDIN or isinstance(path, Inline):
            option = "--label-by-file" if self.label_by_file else "--label-by-folder"
            raise UsageError(f"{option} needs files that have names.")
        if self.label_by_folder:
            return label_of_folder(path)
        label = label_of_file(path)
        other = self._file_of_label.setdefault(label, path)
        if other != path:
            self._note_once(f"label {label}", f"{other} and {path} get the same label, {label}.")
        return label

    def _lines(self, path: str, on_bom: Callable[[str], None] = ignore) -> Iterator[Lines]:
        name, chunks = shown_name(path), self._decoded(path, on_bom)
        if self.field and has_suffix(path, ".json"):
            chunks = iter(as_json_lines(chunks, name, self.field))
        return self._split(chunks, name)

    def _split(self, chunks: Iterable[str], name: str) -> Iterator[Lines]:
        if self.in_memory:  # Rows are made much faster in groups that fit the processor's cache.
            chunks = (part for chunk in chunks for part in _SMALL_PART.findall(chunk))
        lines = split_lines(chunks, name)
        if not self.is_table and self.rules.skips_non_text:
            # Files that were joined each bring their BOM.
            lines = ((first, [one.removeprefix(BOM) for one in group]) for first, group in lines)
        return within_gutenberg(lines, name) if self.gutenberg else lines

    def _decoded(self, path: str, on_bom: Callable[[str], None] = ignore) -> Iterator[str]:
        name = shown_name(path)
        if kind := binary_table(path):
            remedy = "Name the --column to read" if self.takes_options else "Save it as plain text"
            raise TextError(f"{name} is {kind}. {remedy}.")
        blocks = sources.blocks(path, self.advance, functools.partial(self._require_space, name))
        chunks = decoded(blocks, self.encoding, self.encoding_errors, name)
        first = next(chunks, "")
        if first.startswith(BOM):
            first = first[1:]
            on_bom(BOM)
        if not self.is_table and not isinstance(path, Inline):
            for option, words, advice in likely_mistakes(name, first, self.learns_prose):
                is_tabbed = option == "column" and self.label_first and "\t" in first
                if not (getattr(self, option, False) or is_tabbed):
                    end = f". {advice}" if self.takes_options else ", and is read as it is."
                    self._note_once(option, f"{name} {words}{end}")
        for chunk in itertools.chain([first], chunks):
            if "\0" in chunk:
                self._note_once(
                    "NUL",
                    f"{name} holds NUL characters. If it is UTF-16 or UTF-32 text, say so with "
                    "--encoding, as in --encoding utf-16-le.",
                )
            yield chunk

    def _require_space(self, name: str, size: float, lines: float) -> None:
        subject = f"At its rate so far, {name} unpacks to {size / 1e9:,.1f} GB, which"
        if size > MAX_CORPUS:
            raise TextError(f"{subject} is over the limit of {MAX_CORPUS / 1e9:g}. Use a part.")
        if self.in_memory:
            require_memory(size + EXAMPLE_BYTES * lines, subject, "Use a part of it.")

    def _note_no_separator(self, separator: str | None, source: str) -> None:
        if separator not in (None, END_OF_FILE) and not isinstance(source, Inline):
            self._note_once(
                "separator", f"No line of {source} is {separator}, so it is one record."
            )

    def _note_once(self, subject: str, words: str) -> None:
        if subject not in self._noted:
            self._noted.add(subject)
            self.note(words)
