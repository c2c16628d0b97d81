"""Files that lose rows, or get the wrong column, under a reader that guesses."""

import bz2
import csv
import gzip
import json
import lzma
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import charrnn
from charrnn.checkpoint.log import SPLITS
from charrnn.corpus.loading import load_corpus
from charrnn.files import sources
from charrnn.files.annotating import Annotator
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import CharRNNError
from tests.support import SMALL, TINY

LONG, POEM = "word " * 1200 + "end", "\n".join(["a line"] * 25)
NO_HEADER = {"column": "1", "label_column": "2", "no_header": True}


def rows_of(content, name="t", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for group in Reader(**options).rows(name) for row in group]


def texts_of(content, name="t", **options):
    rows = rows_of(content, name, **options)
    return [row.text + (row.label and f"|{row.label}") for row in rows if row.text]


@pytest.mark.parametrize("chunk", [3, 1 << 20])
@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (",0\n0,Ann\n1,Bo\n", {"column": "0"}, ["Ann", "Bo"]),  # a Series, from pandas
        (",0,1\n0,,1\n1,Bo,b\n", {"column": "1"}, ["1", "b"]),
        ("text,kind,form\nAnn,text,text\n", {"column": "text"}, ["Ann"]),
        ('"a"\t"b"\n"1"\t"Ann"\t"x"\n', {"column": "a", "label_column": "b"}, ["Ann|x"]),  # from R
        ('"a","b"\n"Ann","x",\n', {"column": "a"}, ["Ann"]),
        ("a\nid,a\n1,Ann\n", {"column": "a"}, ["Ann"]),
        ("a\nx\nA,y\nz\n", {"column": "a"}, ["x", "A,y", "z"]),
        ("a,b,\nx,1,\ny,a,n\nz,2,\n", {"column": "a"}, ["x", "y", "z"]),
        ("Sorted by:,a\n\nid,a,b\n1,Ann,x\n", {"column": "a"}, ["Ann"]),
        ("\n" * 30 + '"a"\n"1"\t"Ann"\n', {"column": "a"}, ["Ann"]),
        ('"6"" nail","3"" bolt"\n', NO_HEADER, ['6" nail|3" bolt']),
        (
            '[{"a": 1.10, "b": "}{\\ud83d"},\n {"a": 1e3}]',
            {"field": "a", "name": "t.json"},
            ["1.10", "1e3"],
        ),
        (f"{LONG}\tx\n" * 2, NO_HEADER, [f"{LONG}|x"] * 2),
        (f'"{POEM}",x\n"{POEM}",y\n', NO_HEADER, [f"{POEM}|x", f"{POEM}|y"]),
        ('a; b,x\nc,y\n\ufeff"d",z\n', NO_HEADER, ["a; b|x", "c|y", "d|z"]),
        ('"Hi," I said\tx\n', NO_HEADER, ['"Hi," I said|x']),
        ('a\tb\n"Big\tx\n"c"\ty\n', {"column": "a", "no_quotes": True}, ['"Big', '"c"']),
        ('{"a": "x", "b": NaN}\n{"a": NaN}\n', {"field": "a", "label_column": "b"}, ["x"]),
        ("\ufeffzz\r\n\ufeffan\r\n", {}, ["zz", "an"]),
    ],
    ids=range(19),
)
def test_a_file_and_a_slow_pipe_give_the_same_right_rows(
    content, options, expected, chunk, monkeypatch
):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    assert texts_of(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ('a\n"Big\nplain\n5"\n', {"column": "a"}, "--no-quotes"),
        ("a;b,c\n", {"column": "1", "no_header": True}, "--delimiter"),
        ('"a"\t"b"\n"1"\t"Ann"\t"x"\n', {"column": "a"}, "starts with its name"),
        ('{"a": 1}\n' * 2500 + '{"b": 2}\n', {"field": "b"}, "first 1,000 rows"),
        ("__label__en a text\n", {}, "fastText"),
        ('[\n"a"\n]\n', {"name": "t.json"}, "--field"),
    ],
    ids=range(6),
)
def test_a_file_that_may_be_misread_gets_a_note(content, options, words):
    notes = []
    assert texts_of(content, note=notes.append, **options)
    assert [words in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ('a\tb\n"Big\tx\nc\ty\n', {"column": "a"}, "Line 2 .* --no-quotes"),
        ("a\tb\n1\tAnn\tx\n", {"column": "a"}, "row.names = FALSE"),
        ('{"a": 1}\n' * 1500, {"field": "b"}, "no field b. It has: a"),
        ('["a"]', {"field": "a", "name": "t.json"}, r"--field \.$"),
        ('{\n"a": [1,]}', {"field": "a", "name": "t.json"}, "not valid JSON at line 2"),
        ("a\n", {"no_quotes": True}, "--no-quotes is for a table"),
        ('"a","b"\n"Hi","all",x\n"Bye",y\n', {"column": "a"}, "Line 3 .* fewer cells"),
        ('{"d": [{"a": "x"}]}', {"field": "d", "name": "t.json"}, "jq -c '.d"),
    ],
    ids=range(8),
)
def test_a_refusal_has_advice_that_fits(content, options, words):
    with pytest.raises(CharRNNError, match=words):
        texts_of(content, **options)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "key"),
    [
        ([{"a": "é"}, {}, {"a": "y"}], "a"),
        ({"n": 1, "A": ["é", "y"]}, "a"),
        (["é", None, "y"], "."),
    ],
)
def test_a_json_document_reads_as_json_lines_do(document, key, indent):
    content = json.dumps(document, indent=indent).encode("utf-8-sig")
    assert texts_of(gzip.compress(content), "t.json.gz", field=key) == ["é", "y"]
    assert texts_of('{"a": 1.10}\n' * (indent or 1), "t.json", field="a")[-1] == "1.10"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('\ufeffa\r\n  x\r\ny, z\r\n"q,"\r\n', {}, '\ufeffa,n\r\n  x,1\r\n"y, z",1\r\n"q,",1\r\n'),
        ("a;b\né;\n".encode("cp1252"), {"encoding": "cp1252"}, "\ufeffa;b;n\né;;1\n"),
        ('a\n"x, y\n', {"no_quotes": True}, 'a\tn\n"x, y\t1\n'),
        ('"a","b"\n"1","x","y"\n', {}, '"a","b",n\n"1","x","y",1\n'),
    ],
)
def test_rows_come_back_with_their_bom_spaces_and_quotes(content, options, expected):
    rows = rows_of(content, column="a", **options)
    assert Annotator(is_table=True).annotated(rows, {"n": [1] * len(rows)}) == expected


def test_a_table_with_an_index_is_not_one_with_a_table_that_has_none():
    Path("a").write_text(",t,k\n0,Ann,x\n")
    Path("b").write_text("t,k\nBo,y\n")
    with pytest.raises(CharRNNError, match="other columns"):
        list(Reader(column="t").all_rows(["a", "b"], as_one_table=True))


@pytest.mark.slow
def test_threads_can_read_long_cells_at_once():
    Path("t").write_text("a,b\n" + f"1,{'x' * 200_000}\n" * 20)
    limit = csv.field_size_limit()
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: sum(map(len, Reader(column="b").rows("t"))), range(24))
    assert set(counts) == {21} and csv.field_size_limit() == limit


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
@pytest.mark.slow
def test_joined_streams_are_all_read_or_else_refused(module):
    first, second = module.compress(b"Ann\n"), module.compress(b"Bob Bobson Bobsonson\n" * 70_000)
    assert len(texts_of(first + bytes(4) + second + bytes(8))) == 70_001
    for damaged in (b"junk" + second, second[:-9], second[:7] + b"xxxx" + second[11:]):
        with pytest.raises(CharRNNError, match="damaged"):
            texts_of(first + damaged)


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz"])
def test_a_small_packed_archive_is_refused(kind):
    with tarfile.open("t", f"w:{kind}") as archive:
        archive.add(__file__, "a.txt")
    with pytest.raises(CharRNNError, match="tar archive"):
        texts_of(Path("t").read_bytes())


def test_a_python_that_cannot_unpack_a_file_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "lzma", None)
    with pytest.raises(CharRNNError, match="no lzma module"):
        texts_of(lzma.compress(b"a"))


def test_two_stars_stand_for_whole_folders():
    names = ["d/train.txt", "d/pretrain.txt", "d/a/b/train.txt", "d/a/pretrain.txt"]
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a")
    found = sources.expand(["d"], ["**/train.txt"])
    assert set(map(Path, found)) == {Path(names[0]), Path(names[2])}


def test_letters_only_joins_files_with_a_space_and_an_older_run_as_it_did():
    Path("a").write_text("one")
    Path("b").write_text("two")
    options = TextOptions(letters_only=True)
    for version, expected in ((3, "one two"), (2, "one\ntwo")):
        corpus = load_corpus(["a", "b"], options, Reader(rules=SPLITS[version - 1]))
        assert corpus.tokenizer.vocabulary.decode(corpus.train) == expected
    Path("c").write_text("a\n\ufeffb")
    old = load_corpus(["c"], TextOptions("lines"), Reader(rules=SPLITS[1]))
    assert "\ufeff" in old.tokenizer.vocabulary.characters


def test_notes_on_labels_and_on_options_given_twice(cli):
    Path("t.csv").write_text("text,tags\nab,leak\nba,leak|heat\n")
    err = cli(f"train t.csv --column x --column text --label-column tags --steps 1 {TINY}").err
    assert "one --column, and uses text" in err and "leak|heat is one label" in err
    assert "one --match" in cli("sample --match a.* --match b.* --seed 1").err
    for folder in "de":
        Path(folder).mkdir()
        for name in "xy":
            Path(folder, name).write_text("ab\n")
    assert cli(f"train d e --label-by-file --steps 1 {TINY}").err.count("get the same label") == 2


def test_a_file_without_the_models_own_separator_gets_a_note():
    notes = []
    model = charrnn.train(
        text="a\n%\nb\n", record_separator="%", steps=1, on_note=notes.append, **SMALL
    )
    Path("t").write_text("a\nb\n")
    model.score(files="t")
    assert "No line of t is %" in notes[-1]
