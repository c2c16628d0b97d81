"""Tables and JSON Lines, as people and spreadsheets save them."""

import csv
import io
import json
import unicodedata
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import charrnn
from charrnn.files import sources
from charrnn.files.annotating import Annotator
from charrnn.files.reading import Reader, Rules
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import CharRNNError
from tests.support import SMALL, TINY, same_tensors

ROWS = [
    ["id", "Name", "kind"],
    ["1", "Zoë, jr", "a"],
    ["2", 'two\n"lines"', "b"],
    ["3", "x;y", "a"],
]
EXPECTED = [(name, kind) for _, name, kind in ROWS[1:]]


def table(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def examples(content, **options):
    Path("t").write_bytes(content if isinstance(content, bytes) else content.encode())
    groups = list(Reader(**options).examples("t", TextOptions("records")))
    return [pair for g in groups for pair in zip(g.texts, g.labels or g.texts, strict=True)]


SAVED = {
    "clean": table(),
    "bom": table().encode("utf-8-sig"),
    "utf-16 tabs": table(delimiter="\t").encode("utf-16"),
    "semicolons": table(delimiter=";"),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "no final newline": table().rstrip(),
    "decomposed": unicodedata.normalize("NFD", table()),
    "empty rows": table(
        [[], ROWS[0], ["", "", ""], ROWS[1], [], *ROWS[2:], ["4", " ", "a"], ["5"]]
    ),
    "empty columns": table([["", *row, "", ""] for row in ROWS]),
    "title": "Names, as of March\n\n" + table(delimiter=";"),
    "padded title": table([["Name", "", ""], ["", "", ""], *ROWS]),
    "title with the name": "Name\nExported\nby Bo\n\n" + table(),
    "title with the name first": table([["Name", "All of them", ""], ["", "", ""], *ROWS]),
    "wide title": "From, us, to you\n\n" + table(),
    "joined with boms": table(ROWS[:2]).encode("utf-8-sig")
    + table([["ID", "name", "kind"], *ROWS[2:]], quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "sep line": "sep=;\n" + table(delimiter=";"),
    "other case": table([[" ID", " NAME ", "KIND"], *ROWS[1:]]),
    "spaces": 'id, Name, kind\n1, "Zoë, jr", a\n2, "two\n""lines""", b \n3, x;y, a\n',
    "joined": table(ROWS[:2]) + table([ROWS[0], *ROWS[2:]]),
    "break in header": table([["the\nid", "Name", "kind"], *ROWS[1:]]),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("chunk", [4, 1 << 20])
def test_a_table_as_it_is_saved_reads_as_the_clean_one(form, chunk, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    assert examples(SAVED[form], column="Name", label_column="kind") == EXPECTED


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_with_no_header_columns_have_numbers(delimiter):
    given = {"delimiter": "|"} if delimiter == "|" else {}
    content = table(ROWS[1:], delimiter=delimiter)
    assert examples(content, column="2", label_column="3", no_header=True, **given) == EXPECTED


def test_a_table_of_one_column_keeps_its_commas_and_a_tsv_its_quotes():
    found = examples('name\nLee, Ann\n"Kim; Bo"\n', column="name")
    assert [text for text, _ in found] == ["Lee, Ann", "Kim; Bo"]
    assert examples('a\tb\n"Hi," I said\tx\n', column="a", label_column="b") == [
        ('"Hi," I said', "x")
    ]


def test_a_cell_may_be_longer_than_the_csv_modules_limit_which_is_put_back():
    limit = csv.field_size_limit()
    assert len(examples("a,b\n1," + "x" * 200_000, column="b")[0][0]) == 200_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (table(), {"column": "nome"}, "no column nome. It has: id, Name, kind"),
        (table(), {"column": "x;y"}, "no column x;y in its first row, but line 5"),
        ("Source:,us\na,b\n1,2\n", {"column": "a"}, "line 2 has one"),
        (table(), {"column": "id", "label_column": "type"}, "no column type"),
        ("a,A,a\n1,2,3\n", {"column": "a"}, "more than one column"),
        ("a,b\n1,2\n3,4,5\n", {"column": "a"}, "Line 3 of t has 3 cells"),
        ('a,b\n1,2\n"3,4\n5,6\n', {"column": "a"}, "Line 3 of t has a quote"),
        ('{"a": 1, "b": 2}\n', {"column": "a"}, "--field"),
        ('{"a": "x"}\n{"a": \n', {"field": "a"}, "Line 2 of t is not valid JSON"),
        ('[{"a": "x"}]', {"field": "a"}, "ends in .json"),
        ('{"a": "x", "b": 1}', {"field": "c"}, "no field c. It has: a, b"),
        ('{"a": ["x"]}', {"field": "a"}, "Line 1 of t has a a that is a list"),
        ('{"a": "\\ud83d"}', {"field": "a"}, "surrogate"),
        ("", {"column": "a", "field": "a"}, "Choose one"),
        ("", {"no_header": True}, "--column"),
        ("", {"label_column": "a"}, "--column or --field"),
    ],
)
def test_a_table_that_cannot_be_read_gets_its_cause_and_line(content, options, words):
    with pytest.raises(CharRNNError, match=words):
        examples(content, **options)


def test_json_lines_read_as_the_table_does():
    objects = [{"id": 0}, *(dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:])]
    content = "\r\n\r\n".join(map(json.dumps, [*objects, {"Name": None}, {"Name": "no label"}]))
    notes = []
    found = examples(
        content.encode("utf-8-sig"), field="name", label_column="kind", note=notes.append
    )
    assert found == EXPECTED
    assert "1 row(s) of t with no label" in notes[0]
    assert examples('{"a": "x\u2028y", "b": 0}', field="a", label_column="b") == [("x\u2028y", "0")]


cells = st.text('ab ,;\t"\n\ré', max_size=6)


@given(st.lists(st.lists(cells, min_size=2, max_size=2), max_size=5), st.sampled_from(",;\t"))
def test_any_table_comes_back_with_its_own_cells_and_the_new_ones(rows, delimiter):
    content = table([["one", "two"], *rows], delimiter=delimiter, lineterminator="\r\n")
    with mock.patch.object(sources, "blocks", lambda *_: iter([content.encode()])):
        read = [row for group in Reader(column="two").rows("t") for row in group]
    assert "".join(row.raw for row in read) == content
    extended = Annotator(is_table=True).annotated(read, {"new": ['a,;"'] * len(read)})
    back = list(csv.reader(io.StringIO(extended, newline=""), delimiter=delimiter))
    assert back == [["one", "two", "new"], *([*row, 'a,;"'] for row in rows)]


def test_a_column_trains_as_its_lines_do_and_as_records_if_a_cell_has_a_line_break(cli):
    names = [f"{a}{b}" for a in "abcdefgh" for b in ("ta", "no", "ri", "ku")]
    Path("a.txt").write_text("\n".join(names))
    Path("a.csv").write_text(table([["n", "name"], *enumerate(names)]))
    cli(f"train a.txt --lines {TINY} --steps 3 --out lines")
    cli(f"train a.csv --column name {TINY} --steps 3 --out column")
    assert same_tensors("lines", "column")
    Path("c.yaml").write_text(cli("info -m column --show-config").out)
    cli("train a.csv --config c.yaml --out again")
    assert same_tensors("column", "again")
    assert cli("train --resume column --steps 4").status == 0
    model = charrnn.load("lines")
    cells, lines = model.score(files="a.csv", column="name"), model.score(files="a.txt")
    assert (cells.characters, cells.nats) == (lines.characters, pytest.approx(lines.nats))
    new = model.samples(20, match="a[tn][ao]", novel_against="a.csv", column="name", seed=1)
    assert set(new) == {"ato", "ana"}  # The table has the other two.
    assert cli("sample -m lines --column name").refused(2, "--column")
    Path("b.csv").write_text("name\n" + names[0][::-1])
    assert cli("train a.csv --val-file b.csv --column name --steps 1 --json").json["val_loss"]
    assert charrnn.train(text=table(), column="name", steps=1, **SMALL).mode == "records"


def test_a_record_separator_keeps_verses_together_in_training_samples_and_scores(cli):
    song = "la la\n\nho ho"
    Path("songs.txt").write_text(f"{song}\n===== \n\n" * 30)
    options = "--hidden 24 --steps 120 --lr 0.03 --dropout 0 --seed 1"
    cli(f"train songs.txt --record-separator ===== {options}")
    assert cli("sample --count 2 --temperature 0").out == f"{song}\n=====\n{song}\n"
    assert cli("sample --temperature 0 --prefix", "ho\n=====\n").out == f"ho\n=====\n{song}\n"
    assert cli("score songs.txt --json").json["characters"] == 30 * (len(song) + 1)
    assert cli("sample --temperature 0 --novel-against songs.txt").status == 1
    assert cli("train songs.txt --record-separator ===== --lines").refused(2, "--lines")


def test_a_row_that_holds_the_columns_name_or_a_quoted_delimiter_is_just_a_row():
    rows = ["Hello", "Call, text, or write", "a, b, c", "text"]
    assert [text for text, _ in examples("\n".join(["text", *rows]), column="text")] == rows
    assert examples('pos,"good; cheap"', column="2", no_header=True)[0][0] == "good; cheap"


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ('a,b\n1,"Big\n2,plain\n3,5"\n', {"column": "b"}, "line 2 of t joins several rows"),
        ("a\nb\n", {"record_separator": "%"}, "No line of t is %"),
    ],
)
def test_a_file_that_may_not_be_what_it_seems_gets_a_note(content, options, words):
    notes = []
    examples(content, note=notes.append, **options)
    assert [words in note for note in notes] == [True]


def test_a_stray_quote_that_would_join_rows_of_tsv_is_refused():
    content = 'a\tb\n1\t"Big\n2\tplain\n3\t5"\n'
    with pytest.raises(charrnn.TextError, match=r"line 2 of t joins several rows.*--no-quotes"):
        examples(content, column="b")
    assert len(examples(content, column="b", no_quotes=True)) == 3
    assert (
        len(examples(content, column="b", rules=Rules(refuses_stray_quotes=False))) == 1
    )  # An old run still resumes.


def test_an_open_quote_in_a_slow_pipe_is_not_parsed_again_for_every_line(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 8)
    with mock.patch.object(csv, "reader", wraps=csv.reader) as reader:
        [(text, _)] = examples('a,b\n1,"' + "a line\n" * 500 + '"\n', column="b")
    assert text.count("a line") == 500 and reader.call_count < 150


def test_json_numbers_keep_their_digits_and_a_key_may_come_late(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 4)
    assert examples('{"id": 1}\n\ufeff{"a": 1.10}\n', field="a") == [("1.10", "1.10")]


@pytest.mark.parametrize(
    "odd",
    [
        "",
        "ID, NAME ,Kind\r\n",
        "\ufeffid,Name,kind\r\n",
        '7,"two\r\nlines",a\r\n',
        "7,short\r\n",
        "7,,a\r\n",
        "7,no label,\r\n",
        "\r\n",
        '7,Zoe\u0308,"  a  b"\r\n',
    ],
)
def test_an_odd_row_far_down_a_table_is_read_as_one_near_its_top(odd):
    """Groups of plain rows take a shorter way through the reader."""
    plain = "".join(f"{n},name {n},kind {n % 3}\r\n" for n in range(3000))
    options = {"column": "Name", "label_column": "kind", "in_memory": True}
    near = examples("id,Name,kind\r\n" + odd + plain, **options)
    far = examples("id,Name,kind\r\n" + plain + odd + plain, **options)
    assert far == near[-3000:] + near
    rows = [row for group in Reader(**options).rows("t") for row in group]
    assert "".join(row.raw for row in rows).encode() == Path("t").read_bytes()
    assert [(row.text, row.label) for row in rows if row.text and row.label] == far
    assert rows[-1].line == 6001 + odd.count("\n")


@pytest.mark.parametrize("chunk", [4, 1 << 20])
def test_a_space_after_a_delimiter_is_kept_unless_a_quote_follows_it(chunk, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk)
    Path("t").write_text('a, b, c\n 1,  x , y\n"2""", "p, q",  z\n3, "r\ns", \n')
    rows = [row.cells for group in Reader(column="b").rows("t") for row in group]
    assert rows[1:] == [[" 1", "  x ", " y"], ['2"', "p, q", "  z"], ["3", "r\ns", " "]]


@given(st.lists(st.lists(cells, min_size=2, max_size=2), max_size=5), st.sampled_from(",;"))
def test_any_table_has_the_cells_that_were_written(rows, delimiter):
    content = table([["one", "two"], *rows], delimiter=delimiter, lineterminator="\r\n")
    with mock.patch.object(sources, "blocks", lambda *_: iter([content.encode()])):
        read = [row.cells for group in Reader(column="two").rows("t") for row in group]
    assert read[1:] == rows


def test_spaces_after_delimiters_change_no_example_so_an_older_run_resumes():
    spaced = 'id, Name, kind\n1,  Ann, a\n2, "Lee, Bo", b\n3, , a\n'
    assert examples(spaced, column="Name", label_column="kind") == [("Ann", "a"), ("Lee, Bo", "b")]


@pytest.mark.parametrize("row", ["NA,x", "Ann,NA"])
@pytest.mark.parametrize("before", [0, 9000])
def test_the_na_of_r_is_text_and_gets_one_note(row, before):
    notes, content = [], "a,b\n" + "Bo,y\n" * before + f"{row}\nBo,y\n" * 3000
    found = examples(content, column="a", label_column="b", note=notes.append, in_memory=True)
    assert found.count(tuple(row.split(","))) == 3000
    assert [f"NA, as at line {before + 2:,} of t" in note for note in notes] == [True]


def test_a_restored_cell_keeps_its_space_and_a_change_has_its_place(cli):
    text = "\n".join(["Anna", "Berta", "Clara"] * 20)
    options = {"lines": True, "hidden": 16, "steps": 60, "lr": 0.03, "seed": 1, "out": "m"}
    charrnn.train(text=text, **options)
    Path("t").write_text('n, name\n1, ANNA\n2, "BERTA"\n')
    restore = "restore t --column name --case -m m"
    assert cli(restore).out == 'n, name,restored\n1, ANNA, Anna\n2, "BERTA",Berta\n'
    changes = cli(f"{restore} --changes --json").json_lines
    assert [(one["line"], one["column"]) for one in changes] == [(2, 4), (3, 5)]
