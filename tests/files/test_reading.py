import codecs
import itertools
import unicodedata
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.batch import UNKNOWN
from charrnn.files import decoding, sources
from charrnn.files import lines as lines_module
from charrnn.files.decoding import clean
from charrnn.files.lines import split_lines, split_records
from charrnn.files.reading import Reader
from charrnn.files.sources import Inline
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import TextError, UsageError
from tests.support import CORPORA

TEXT = "¿Qué año?\nЁлка 한글 😀\n\nΟΔΟΣ end\n"
NFD = unicodedata.normalize("NFD", TEXT)


def read(content, encoding="utf-8", **options):
    Path("file").write_bytes(content)
    return list(Reader(encoding, **options).chunks("file"))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (TEXT.encode(), "utf-8"),
        (TEXT.encode("utf-8-sig"), "utf-8"),
        (TEXT.encode("utf-8-sig"), "cp1251"),
        (TEXT.encode("utf-16"), "utf-8"),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), "utf-8"),
        (TEXT.encode("utf-16-le"), "utf-16-le"),
        (TEXT.encode("utf-32"), "utf-32"),
        (TEXT.encode("gb18030"), "gb18030"),
        (TEXT.replace("\n", "\r\n").encode(), "utf-8"),
        (TEXT.replace("\n", "\r").encode(), "utf-8"),
        (NFD.encode(), "utf-8"),
    ],
)
@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_a_file_as_people_save_it_reads_as_the_clean_one(content, encoding, chunk, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    assert "".join(read(content, encoding)) == TEXT


def test_latin_1_means_latin_1_and_not_the_webs_windows_1252():
    assert read(b"\x80\xe9", "latin-1") == ["\x80é"]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("Пушкин".encode("cp1251"), "utf-8"), (b"cut \xd0", "utf-8"), (b"+2AA-", "utf-7")],
)
def test_undecodable_bytes_name_the_file_and_the_option(content, encoding):
    with pytest.raises(TextError, match=r"file is not valid.*--encoding"):
        read(content, encoding)


def test_nul_characters_bring_one_warning():
    notes = []
    read("plain text\n".encode("utf-16-le") * 3, note=notes.append)
    assert len(notes) == 1
    assert "--encoding" in notes[0]


@pytest.mark.parametrize("name", ["klingon", "hex", "rot13", "", "a\0"])
def test_only_text_encodings_are_accepted(name):
    with pytest.raises(UsageError, match="--encoding"):
        Reader(name)


def test_a_file_with_no_spaces_still_comes_in_chunks(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 128)
    monkeypatch.setattr(decoding, "LONGEST_WORD", 128)
    chunks = read(unicodedata.normalize("NFD", "é한" * 2000).encode())
    assert "".join(chunks) == "é한" * 2000
    assert max(map(len, chunks)) < 400


awkward = st.text("aeAΣσ\u0301\u1100\u1161\u11a8İ \n\r\t.,1😀\u200c\u00ad", max_size=60)


@given(awkward, st.booleans(), st.booleans(), st.integers(1, 9))
def test_where_the_chunks_fall_changes_nothing(text, lower, letters_only, size):
    options, content = TextOptions("text", lower, letters_only, letters_only), text.encode()
    blocks = [content[start : start + size] for start in range(0, len(content), size)]
    with mock.patch.object(sources, "blocks", lambda *_: iter(blocks)):
        chunks, groups = list(Reader().chunks("file")), list(Reader().rows("file"))
    assert "".join(options.running(chunks)) == options.apply(clean(text, "text"))
    expected = clean(text, "text").removesuffix("\n").split("\n") if text else []
    assert [row.text for rows in groups for row in rows] == expected
    assert "".join(row.raw for rows in groups for row in rows) == text


def test_letters_only_keeps_every_scripts_letters_and_marks():
    options = TextOptions(lower=True, letters_only=True)
    assert options.apply("It's 9:30,\n¡Niño! हिन्दी_三国") == "it s niño हिन्दी 三国"


def test_examples_are_stripped_and_blank_ones_skipped():
    file = Inline("\n X:1\nabc \n \t\n\nX:2\n--\nd")
    for options, expected in [
        (TextOptions("lines"), ["X:1", "abc", "X:2", "--", "d"]),
        (TextOptions("records"), ["X:1\nabc", "X:2\n--\nd"]),
        (TextOptions("records", letters_only=True), ["X abc", "X d"]),
    ]:
        assert [
            text for group in Reader().examples(file, options) for text in group.texts
        ] == expected


@given(st.text(), st.text())
def test_the_vocabulary_round_trips_and_marks_the_rest_unknown(text, other):
    vocabulary = Vocabulary("").extended(text)
    assert list(vocabulary.characters) == sorted(set(text))
    assert vocabulary.decode(vocabulary.encode(text)) == text
    assert (vocabulary.encode(other) == UNKNOWN).tolist() == [c not in text for c in other]
    assert vocabulary.extended(other).encode(text).tolist() == vocabulary.encode(text).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("می\u200cروم، خانه\u200cها", "می\u200cروم خانه\u200cها"),
        ("അവന്\u200d!", "അവന്\u200d "),
        ("a 👩\u200d🚀 b", "a b"),
        ("hy\u00adphen\u200e, one\u200btwo", "hyphen one two"),
    ],
)
def test_letters_only_keeps_words_whole(text, expected):
    assert TextOptions(letters_only=True, whole_words=True).apply(text) == expected


@pytest.mark.parametrize("before", [0, 1, 499, 500, 777])
def test_endless_combining_marks_are_refused_wherever_they_start(before):
    assert read(("x" * before + "\u0316" * 1000 + "y").encode())
    for marks in ("\u0316" * 1001, "\u0316\u0301" * 150_000):
        with pytest.raises(TextError, match="1,000 combining marks"):
            read(("x" * before + marks + "y").encode())
        with pytest.raises(TextError, match="1,000 combining marks"):
            clean("x" * before + marks, "--prefix")


def test_an_endless_line_or_record_is_refused_before_it_is_all_read(monkeypatch):
    monkeypatch.setattr(lines_module, "MAX_EXAMPLE", 100)
    assert list(split_lines(["a\n", "x" * 60, "x" * 40, "\n"], "f"))[-1] == (2, ["x" * 100 + "\n"])
    with pytest.raises(TextError, match="Line 3 of f is over the limit"):
        list(split_lines(itertools.chain(["a\nb\n"], itertools.repeat("xxx")), "f"))
    with pytest.raises(TextError, match="record at line 3 of f is over the limit"):
        lines = split_lines(itertools.chain(["a\n\n"], itertools.repeat("xxx\n")), "f")
        list(split_records(lines, None, "f", print))


@pytest.mark.parametrize("blocks", [[b"a\n"], [b"\n"], [b"a", b"\n"]])
def test_a_short_first_line_does_not_wait_for_more(blocks):
    def pipe(*_):
        yield from blocks
        raise AssertionError("it asked for more")

    with mock.patch.object(sources, "blocks", pipe):
        assert next(Reader().chunks("-")) == b"".join(blocks).decode()


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("chunk", [5, 1 << 20])
def test_a_bad_byte_is_placed_or_replaced_or_ignored(end, chunk, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    content = ("é".encode() + end) * 41 + b"it\x92s"
    with pytest.raises(TextError, match=r"line 42 has the byte 0x92.*--encoding-errors"):
        read(content)
    assert "".join(read(content, encoding_errors="replace")).endswith("é\nit\ufffds")
    assert "".join(read(content, encoding_errors="ignore")).endswith("é\nits")


def test_the_advice_never_names_the_encoding_that_has_just_failed():
    with pytest.raises(TextError, match="0x8D") as raised:
        read(b"Fran\x8dois", "windows-1252")
    assert str(raised.value).count("1252") == 1


BOOK = """The licence
*** START OF THE PROJECT GUTENBERG EBOOK A TITLE THAT IS
TOO LONG ***
One.

Two.
***END OF THIS PROJECT GUTENBERG EBOOK A TITLE***
The licence again
"""


@pytest.mark.parametrize("chunk", [9, 1 << 20])
def test_gutenberg_keeps_what_is_between_the_markers_of_each_book(chunk, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    content = (BOOK * 2).replace("\n", "\r\n").encode("utf-8-sig")
    assert "".join(read(content, gutenberg=True)) == "One.\n\nTwo.\n" * 2
    numbers = [row.line for rows in Reader(gutenberg=True).rows("file") for row in rows]
    assert numbers == [4, 5, 6, 12, 13, 14]
    with pytest.raises(TextError, match="START OF"):
        read(b"no markers", gutenberg=True)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (BOOK, "--gutenberg"),
        ('{"id": 1, "text": "a"}\n' * 3, "--field"),
        ("id;text\n" + '1;"a, b"\n2;c\n' * 3, "--column"),
        ((CORPORA / "names.txt").read_text(), "--lines"),
        *(((CORPORA / name).read_text("utf-8"), None) for name in ("stories.txt", "skazki.txt")),
        ("One, two,\nbuckle my shoe, and\nthree, four,\nshut the door, and\n" * 5, None),
    ],
    ids=lambda value: str(value)[:12].encode().hex(),
)
def test_a_likely_mistake_gets_one_note_and_prose_gets_none(text, option):
    notes = []
    assert "".join(read(text.encode(), note=notes.append, learns_prose=True)) == text
    assert [option in note for note in notes] == [True] * bool(option)
