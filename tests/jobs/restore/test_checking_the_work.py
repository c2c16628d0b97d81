import gzip
import os
import sys
import tracemalloc
from pathlib import Path

import pytest

from charrnn.cli.display import progress
from charrnn.files.text_options import TextOptions
from charrnn.jobs.restore import restore
from charrnn.jobs.restore.files import Stretch
from tests.jobs.restore.test_doing_no_harm import eager_model
from tests.support import as_model, random_model

RESTORE = "restore --accents -m m"


@pytest.fixture(autouse=True)
def model(empty_folder):
    eager_model().save("m")
    Path("in/deep").mkdir(parents=True)
    Path("in/a.txt").write_bytes("\ufeffb bab\r\n\r\n😀 (a)".encode())
    Path("in/deep/b.txt.gz").write_bytes(gzip.compress(b"a\n"))
    return eager_model()


def files_under(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_changes_have_their_place_and_probability(cli, model, monkeypatch):
    monkeypatch.setattr(restore, "BATCH", 6)
    name = os.path.join("in", "a.txt")
    assert (
        cli(f"{RESTORE} --changes", name).out
        == f"{name}:1:3\tbab\tbáb\t1.00\n{name}:3:4\ta\tá\t1.00\n"
    )
    documents = cli(f"{RESTORE} --changes --json", name).json_lines
    assert list(documents[0]) == ["file", "line", "column", "before", "after", "probability"]
    assert documents == model.restore(files=name, accents=True, changes=True)
    lines = cli(f"{RESTORE} --json", name, name).json_lines
    assert [(one["line"], one["restored"]) for one in lines] == [
        (1, "b báb"),
        (2, ""),
        (3, "😀 (á)"),
    ] * 2


@pytest.mark.parametrize(
    ("name", "option", "content"),
    [
        ("t.csv", "--column t", 'x,t\n"a ""a"" a",b\n"b\nb","""b"" a\nba"\n'),
        ("t.jsonl", "--field t", '{"x": "a"}\n{"x": "a a", "t": "\\"b\\"\\n a ba"}\n'),
        ("t.csv", "--column t", 'x,t\n"""""""""ba", b a ba\n'),
        ("t.jsonl", "--field t", '\n{"x": {"t": "a ba"}, "t": "\\u2014\\ud83d\\ude00\\n aB a ba"}'),
        ("book.txt", "--gutenberg", "a\n*** START OF THE PROJECT GUTENBERG\nb a ba\n"),
    ],
)
def test_a_place_is_that_in_the_file(cli, name, option, content):
    Path(name).write_text(content)
    changes, lines = (
        cli(f"{RESTORE} {name} {option} --changes --json").json_lines,
        content.split("\n"),
    )
    assert [one["before"] for one in changes] == ["a", "ba"]
    for one in changes:
        assert lines[one["line"] - 1][one["column"] - 1 :].startswith(one["before"])
        assert one["line"] > 1


def test_a_terminal_sees_the_changes_marked(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    Path("t.txt").write_text("b \x1b ba")
    assert cli(f"{RESTORE} t.txt").out == "b \\x1b \x1b[32m\x1b[4mbá\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert cli(f"{RESTORE} t.txt").out == "b \\x1b bá"


def test_a_table_gives_control_characters_back_as_they_came(cli):
    Path("t.csv").write_text('t\n"a\x0cb \x1b \u202e"\n', "utf-8")
    assert cli(f"{RESTORE} t.csv --column t").out.endswith(",á\x0cb \x1b \u202e\n")


def test_out_writes_a_file_or_a_folder_and_leaves_the_input(cli, model):
    before = files_under("in")
    assert cli(f"{RESTORE} in --out new").out == ""
    expected = {"a.txt": "b báb\n\n😀 (á)".encode(), "deep/b.txt": "á\n".encode()}
    assert files_under("new") == expected
    assert cli(f"{RESTORE} in --out new").refused(1, "a.txt exists", "--force")
    Path("new/mine.txt").write_text("mine")
    assert len(cli(f"{RESTORE} in --out new --force --changes").out.splitlines()) == 3
    assert files_under("new") == expected | {"mine.txt": b"mine"}
    assert model.restore(files="in/a.txt", accents=True, out="one.txt") is None
    assert Path("one.txt").read_bytes() == expected["a.txt"]
    assert files_under("in") == before


def test_out_is_never_an_input(cli):
    Path("other").mkdir()
    Path("other/a.txt").write_text("a")
    before = files_under(".")
    for given, words in {
        "in/a.txt --out in/a.txt": "also an input",
        "in/a.txt --out in": "also an input",
        "in/a.txt --out m": "also an input",
        "in/a.txt --out -": "needs a name",
        "in --out in": "inside the input",
        "in --out in/new": "inside the input",
        "in/a.txt other/a.txt --out new": "would both be",
        "in/a.txt - --out new": "has no name",
        "in/a.txt --json --out new": "plain text",
        "in/a.txt": "--force replaces",
    }.items():
        assert cli(f"{RESTORE} {given} --force").refused(2, words)
    assert files_under(".") == before


def test_a_failure_leaves_the_output_as_it_was(cli):
    Path("in/z.txt").write_bytes(b"a \xff")
    Path("old").mkdir()
    Path("old/a.txt").write_text("old")
    before = files_under(".")
    for given in "in --out new", "in --out old", "in/z.txt --out old/a.txt":
        assert cli(f"{RESTORE} {given} --force").refused(1, "not valid utf-8")
    assert files_under(".") == before and not Path("new").exists()


def test_an_interrupted_list_of_changes_leaves_no_output(model, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Stretch, "changes", interrupt)
    before = files_under(".")
    with pytest.raises(KeyboardInterrupt) as caught:  # A notebook keeps its frames alive too.
        model.restore(files="in", accents=True, changes=True, out="new")
    assert caught.traceback and files_under(".") == before


def test_a_long_job_shows_its_progress(cli, monkeypatch):
    clock = iter(range(0, 10**9, 2))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    Path("t.txt").write_text("a b " * 1000)
    assert "Restoring: 2 of 4 kB" in cli(f"{RESTORE} t.txt").err


@pytest.mark.slow
def test_memory_does_not_grow_with_the_input_or_with_the_alphabet(model, monkeypatch):
    def peak(job):
        tracemalloc.start()
        job()
        return [tracemalloc.get_traced_memory()[1], tracemalloc.stop()][0]

    alphabet = "\n" + "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    wide = as_model(random_model(alphabet, TextOptions("lines")))
    rows = "\n".join(f"{alphabet[n]}_{alphabet[n]}" for n in range(1, 501))
    assert peak(lambda: wide.restore(rows, fill="_", backend="numpy")) < 250e6

    monkeypatch.setattr("charrnn.files.sources.CHUNK_BYTES", 10_000)
    peaks = []
    for size in 4000, 16_000:
        Path("t.txt").write_text("".join(f"a b {n}\n" for n in range(size)))
        options = {"accents": True, "out": "out.txt", "force": True, "backend": "numpy"}
        peaks.append(peak(lambda options=options: model.restore(files="t.txt", **options)))
    assert peaks[1] < 1.3 * peaks[0]
