"""A workbook or a Parquet file gives what the same table gives as CSV."""

import csv
import datetime
import decimal
import gzip
import sys
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

import charrnn
from charrnn.files import parquet, workbook_size
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import CharRNNError
from tests.support import SMALL, TINY, same_tensors

WORKBOOKS = ["t.xlsx", "t.xls", "t.ods"]
NAMES = [f"{a}{b}" for a in "abcdefgh" for b in ("ta", "no", 'r, "i"', " Ku")]
ROWS = [["id", "name", "kind"], *([n, name, n % 2] for n, name in enumerate(NAMES))]
COLUMNS = "--column name --label-column kind"


def ods_row(values, times=1, copies=1):
    row = TableRow(numberrowsrepeated=times)
    for value in values:
        kind = {"valuetype": "string"} if isinstance(value, str) else {"valuetype": "float"}
        if value is not None and not isinstance(value, str):
            kind["value"] = value
        cell = TableCell(numbercolumnsrepeated=copies, **({} if value is None else kind))
        if value is not None:
            cell.addElement(P(text=str(value)))
        row.addElement(cell)
    return row


def save(path, rows=ROWS, **more_sheets):
    """`more_sheets` come first. A row of .ods may be one from `ods_row`."""
    sheets, suffix = {**more_sheets, "Data": rows}, Path(path).suffix.lower()
    if suffix == ".csv":
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
    elif suffix == ".parquet":
        columns = {name: cells for name, *cells in zip(*rows, strict=True)}
        pyarrow.parquet.write_table(pyarrow.table(columns), path)
    elif suffix == ".ods":
        book = OpenDocumentSpreadsheet()
        for name, own in sheets.items():
            book.spreadsheet.addElement(sheet := Table(name=name))
            for row in own:
                sheet.addElement(ods_row(row or [None]) if isinstance(row, list) else row)
        book.save(path)
    elif suffix == ".xls":
        book = xlwt.Workbook()
        for name, own in sheets.items():
            sheet = book.add_sheet(name)
            for number, row in enumerate(own):
                for column, value in enumerate(row):
                    sheet.write(number, column, value)
        book.save(path)
    else:
        book = openpyxl.Workbook(write_only=True)
        for name, own in sheets.items():
            sheet = book.create_sheet(name)
            for row in own:
                sheet.append(row)
        book.save(path)
    return path


def rows_of(path, **options):
    return [row for group in Reader(**{"column": "name"} | options).rows(path) for row in group]


def texts_of(path, **options):
    return [row.text for row in rows_of(path, **options) if row.text]


@pytest.fixture
def model():
    options = {"column": "name", "label_column": "kind", "steps": 2, "out": "m"}
    return charrnn.train(save("t.csv"), **options | SMALL)


@pytest.mark.parametrize("path", [*WORKBOOKS, "t.parquet"])
def test_it_trains_and_resumes_as_csv_does(cli, path):
    for name in save("t.csv"), save(path):
        val_file = save("v" + name, [ROWS[0], [1, "tano", 1]])
        cli(f"train {name} --val-file {val_file} {COLUMNS} {TINY} --steps 2 --out {name}.model")
        cli(f"train --resume {name}.model --steps 3")
    assert same_tensors("t.csv.model", f"{path}.model")


@pytest.mark.parametrize("path", [*WORKBOOKS, "t.parquet"])
def test_every_job_prints_what_it_prints_for_csv(cli, model, path):
    save(path)
    for job in "classify", "classify --label-column kind", "score --annotate", "restore --case":
        own, as_csv = (cli(f"{job} {name} --column name -m m").out for name in (path, "t.csv"))
        assert own == as_csv != ""
    assert model.classify(files=path, column="name") == model.classify(NAMES)
    assert set(model.samples(9, match="at[ao]", novel_against=path, seed=1)) == {"ato"}


@pytest.mark.parametrize("path", WORKBOOKS)
def test_titles_margins_and_empty_rows_are_as_in_csv(path):
    empty = [None] * 3
    rows = [empty, [None, "Names", None], empty, [None, "name", "n"], [None, "Zoë", 1.0], empty]
    rows.append([None, "Bo", 2.5])
    expected = "\ufeff,,\n,Names,\n,,\n,name,n\n,Zoë,1\n,,\n,Bo,2.5\n"  # Excel needs the BOM.
    assert "".join(row.raw for row in rows_of(save(path, rows))) == expected
    assert texts_of(path) == ["Zoë", "Bo"]
    assert texts_of(path, column="3", no_header=True) == ["n", "1", "2.5"]


def test_a_workbooks_text_does_not_come_back_as_a_formula(cli, model):
    save("t.xls", [["name", "size"], ["=1+1", -1e-05]])
    assert cli("classify t.xls --column name -m m").out.splitlines()[1].startswith("'=1+1,-1e-05,")
    assert model.classify(files="t.xls", column="name") == model.classify("=1+1")


def test_a_workbooks_values_become_plain_text():
    values = {
        "1": 1.0,
        "-0.25": -0.25,
        "123456789012345": 123456789012345,
        "1e+20": 1e20,
        "007": "007",
        "TRUE": True,
        "2024-01-02": datetime.date(2024, 1, 2),
        "2024-01-02 03:04:05": datetime.datetime(2024, 1, 2, 3, 4, 5),
        "03:04:00": datetime.time(3, 4),
        "30:00:10": datetime.timedelta(hours=30, seconds=10),
        "#N/A": "#N/A",
        " two\nlines": " two\nlines",
    }
    notes, rows = [], [["name"], *([value] for value in values.values())]
    assert texts_of(save("t.XLSX", rows), note=notes.append) == list(values)
    assert notes == []


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (1.0, "float64", "1"),
        (0.1, "float32", "0.1"),
        (float("nan"), "float64", ""),
        (2**62 + 1, "int64", str(2**62 + 1)),
        (True, "bool", "TRUE"),
        (decimal.Decimal("1.50"), None, "1.50"),
        (datetime.date(2024, 1, 2), None, "2024-01-02"),
        (datetime.datetime(2024, 1, 2), None, "2024-01-02"),
        (datetime.datetime(2024, 1, 2, 3, 4, 10), None, "2024-01-02 03:04:10"),
        (1, "timestamp[ns]", "1970-01-01 00:00:00.000000001"),
        (datetime.time(3, 4), None, "03:04:00"),
        (datetime.timedelta(seconds=-90), None, "-0:01:30"),
        ("é".encode(), "binary", "é"),
        ("a", pyarrow.dictionary("int8", "string"), "a"),
        ([{"é": 1}], None, '[{"é": 1}]'),
        (None, "null", ""),
    ],
)
def test_the_values_of_parquet_become_plain_text(value, kind, text):
    table = pyarrow.table({"name": pyarrow.array([value, None], kind)})
    pyarrow.parquet.write_table(table, "t")
    assert [row.text for row in rows_of("t")] == [None, text, ""]


@pytest.mark.parametrize("path", WORKBOOKS)
def test_the_sheet_is_the_one_named_or_the_first_with_the_columns(path):
    key = [["column", "meaning"], ["name", "a name"]]
    save(path, Empty=[], About=[["Hello"]], Key=key, Old=[["name"], ["Ann"]])
    notes = []
    assert texts_of(path, note=notes.append) == ["Ann"]
    assert notes == [f"Reading the sheet Old of {path}. For another, add --sheet."]
    assert texts_of(path, label_column="kind") == texts_of(path, sheet="data") == NAMES
    assert texts_of(path, sheet="Empty") == []
    with pytest.raises(CharRNNError, match=r"no sheet New. It has: Empty, About, Key, Old, Data"):
        texts_of(path, sheet="New")
    with pytest.raises(CharRNNError, match=r"About .* no column town.*\n.*Key, Old, Data"):
        texts_of(path, column="town")


def test_a_hidden_sheet_comes_last():
    book = openpyxl.load_workbook(save("t.xlsx", Old=[["name"], ["Ann"]]))
    book["Old"].sheet_state, book.active = "hidden", 1
    book.save("t.xlsx")
    assert texts_of("t.xlsx") == NAMES


def test_parquet_comes_in_pieces_and_training_reads_only_its_columns(monkeypatch):
    monkeypatch.setattr(parquet, "PIECE", 24)
    texts, converted = parquet._texts, []
    monkeypatch.setattr(parquet, "_texts", lambda one: converted.append(len(one)) or texts(one))
    groups = Reader(column="name").examples(save("t.parquet"), TextOptions("lines"))
    assert next(groups).texts == NAMES[:24] and converted == [24]
    assert texts_of("t.parquet", column="2", no_header=True) == NAMES


def test_a_folder_of_several_kinds_is_one_table(cli, model):
    Path("d").mkdir()
    for name in "a.csv", "b.xlsx", "c.parquet":
        save(f"d/{name}")
    Path("d/~$b.xlsx").write_bytes(b"\x03\xff")
    header, *rows = cli("classify t.csv --column name -m m").out.splitlines()
    assert cli("classify d --column name -m m").out.splitlines() == [header, *rows * 3]
    cli("restore d --column name --case -m m --out new")
    assert {path.read_text() for path in Path("new").glob("[bc].csv")} == {
        Path("new/a.csv").read_text()
    }
    assert cli("restore d/b.xlsx --column name --case -m m --out new.xlsx").refused(2, ".csv")


@pytest.mark.parametrize(
    ("path", "options", "flag"),
    [
        ("t.xlsx", {"delimiter": ";"}, "--delimiter"),
        ("t.xlsx", {"no_quotes": True}, "--no-quotes"),
        ("t.parquet", {"encoding": "cp1252"}, "--encoding"),
        ("t.parquet", {"encoding_errors": "ignore"}, "--encoding-errors"),
        ("t.parquet", {"sheet": "Data"}, "--sheet"),
        ("t.csv", {"sheet": "Data"}, "--sheet"),
    ],
)
def test_an_option_that_cannot_apply_is_named_and_changes_nothing(path, options, flag):
    notes = []
    assert rows_of(save(path), note=notes.append, **options) == rows_of(path)
    assert [note.startswith(f"{flag} has no effect on {path}") for note in notes] == [True]


@pytest.mark.parametrize("path", [*WORKBOOKS, "t.parquet"])
def test_what_cannot_be_read_gets_its_cause(cli, path):
    content = Path(save(path)).read_bytes()
    assert cli("train", path).refused(1, path, "--column")
    assert cli("train --field name", path).refused(1, path, "--column")
    assert cli("train --sheet Data", path).refused(2, "--sheet", "--column")
    assert cli("train --column town", path).refused(2, "It has: id, name, kind")
    Path(path + ".gz").write_bytes(gzip.compress(content))
    assert cli("train --column name", path + ".gz").refused(1, "not compressed")
    Path(path).write_bytes(content[: len(content) // 2])
    assert cli("train --column name", path).refused(1, path, "cut short")


def test_text_that_is_named_as_a_workbook_is_read_as_text():
    assert texts_of(str(Path(save("t.csv")).rename("t.xls"))) == NAMES


def test_parquet_names_its_extra(cli, monkeypatch):
    save("t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert cli("train t.parquet --column name").refused(1, "[parquet]")


@pytest.fixture
def never_opened(monkeypatch):
    monkeypatch.setattr("python_calamine.load_workbook", lambda _: pytest.fail("It was opened."))


@pytest.mark.parametrize("place", ["XFD1048576", "CA1000000"])
def test_one_far_off_cell_is_refused_unless_it_is_empty(place, request):
    book = openpyxl.load_workbook(save("t.xlsx"))
    book.active[place].number_format = "0.0"
    book.save("empty.xlsx")
    book.active[place] = "x"
    book.save("filled.xlsx")
    assert texts_of("empty.xlsx") == NAMES
    request.getfixturevalue("never_opened")
    with pytest.raises(CharRNNError, match="20,000,000 cells"):
        texts_of("filled.xlsx")


def test_repeated_cells_of_ods_count_unless_they_are_the_empty_end(request):
    assert texts_of(save("t.ods", [*ROWS, ods_row([None], 1_000_000, 1000)])) == NAMES
    request.getfixturevalue("never_opened")
    for rows in (
        [ods_row(["x"], 90_000, 1000)],
        [ods_row([None], 90_000), ods_row([None, "x"], copies=500)],
        [ods_row(["x" * 2000], 1_000_000)],
    ):
        with pytest.raises(CharRNNError, match="over the limit"):
            texts_of(save("t.ods", [*ROWS, *rows]))


@pytest.mark.parametrize(("length", "copies"), [(200_000, 1), (20_000, 10)])
def test_a_small_workbook_with_much_text_is_refused(length, copies, monkeypatch, never_opened):
    monkeypatch.setattr(workbook_size, "MAX_BYTES", 100_000)
    cells = '<c r="A1" t="s"><v>1</v></c>' * copies
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/sharedStrings.xml", f"<sst><si/><si><t>{'a' * length}</t></si></sst>")
        file.writestr("xl/worksheets/sheet1.xml", f"<row>{cells}</row>")
    with pytest.raises(CharRNNError, match="over the limit"):
        texts_of("t.xlsx")


def test_a_small_parquet_file_with_too_much_text_is_refused_at_its_first_piece(monkeypatch):
    monkeypatch.setattr("charrnn.files.reading.MAX_CORPUS", 10**7)
    column = pyarrow.DictionaryArray.from_arrays([0] * 50_000, ["a" * 1000])
    pyarrow.parquet.write_table(pyarrow.table({"name": column}), "t")
    with pytest.raises(CharRNNError, match="unpacks to"):
        texts_of("t")


def test_another_sheet_is_not_taken_for_the_training_text(cli):
    save("t.xlsx", [ROWS[0], [1, "zuzu", 1]], first=ROWS)
    cli(f"train t.xlsx {COLUMNS} --classify-only")
    assert "trained on" not in cli(f"classify t.xlsx --sheet Data {COLUMNS}").err
    assert "trained on" in cli(f"classify t.xlsx {COLUMNS}").err
