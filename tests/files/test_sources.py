"""Folders, compressed files, and files that are not text."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from charrnn.files import sources
from charrnn.files.reading import Reader
from charrnn.files.sources import expand
from charrnn.system.errors import TextError
from tests.support import TINY, same_tensors

PACKERS = pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])


@PACKERS
def test_a_compressed_file_trains_the_same_model(cli, story, module, suffix):
    halves = story[:3000].encode("utf-8-sig"), story[3000:].replace("\n", "\r\n").encode()
    Path(f"story.txt.{suffix}").write_bytes(b"".join(map(module.compress, halves)))
    cli(f"train story.txt {TINY} --steps 2 --out plain")
    cli(f"train story.txt.{suffix} {TINY} --steps 2")
    assert same_tensors("plain", "checkpoints/story-gru.safetensors")


@PACKERS
def test_a_damaged_compressed_file_is_called_that(story, module, suffix):
    packed = module.compress(story.encode())
    for content in (packed[:-30], packed[:40] + bytes(50) + packed[90:]):
        Path("file").write_bytes(content)
        with pytest.raises(TextError, match="damaged or cut short"):
            list(Reader("latin-1").chunks("file"))


@PACKERS
@pytest.mark.parametrize(("limit", "words"), [(10**8, "over the limit"), (10**10, "memory")])
@pytest.mark.slow
def test_a_small_file_that_unpacks_too_far_is_refused_early(
    cli, module, suffix, limit, words, monkeypatch
):
    monkeypatch.setattr("charrnn.files.reading.MAX_CORPUS", limit)
    monkeypatch.setattr(sources, "SUSPECT_SIZE", 2 << 20)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("", (), {"available": 5 * 10**8}))
    Path("bomb").write_bytes(module.compress(b"a few words " * 100_000) * 2000)
    read, blocks = [], sources.blocks
    monkeypatch.setattr(
        sources, "blocks", lambda *a: (read.append(len(b)) or b for b in blocks(*a))
    )
    assert cli("train bomb").refused(1, "unpacks to", words)
    assert sum(read) < 5e7


@pytest.mark.slow
def test_such_a_table_is_refused_before_its_rows_are_read():
    Path("bomb").write_bytes(gzip.compress(b"anna,girl\n" * 10**6) * 2000)
    with pytest.raises(TextError, match="unpacks to"):
        for rows in Reader(column="anna").rows("bomb"):
            assert rows[-1].line < 10_000


def test_a_folder_is_its_files_in_order_without_hidden_ones_or_models(cli, story):
    for name in ("b.txt", "a/z.md", "a/b/c.txt", "a.txt", ".hidden.txt", ".git/x.txt"):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(story[:300])

    def found(*include):
        return [Path(path).as_posix()[5:] for path in expand(["data"], include)]

    cli(f"train data --include *.txt --include m* {TINY} --steps 2 --out data/m.safetensors")
    assert found() == ["a/b/c.txt", "a/z.md", "a.txt", "b.txt"]
    assert found("*.txt") == found("**/*.txt") == ["a/b/c.txt", "a.txt", "b.txt"]
    assert found("z.*", "a/b/*") == ["a/b/c.txt", "a/z.md"]
    assert cli("train --resume data/m.safetensors --steps 3 --json").json["steps"] == 3
    assert cli("score data -m data/m.safetensors --json").json["characters"] == 1200
    assert cli("train data --out data/b.txt --force").refused(2, "input")
    assert cli("train data --include *.csv").refused(1, "no file that matches *.csv")
    assert cli("train story.txt --include *.txt").refused(2, "--include")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.zip", "zip archive"),
        ("a.xlsx", "workbook"),
        ("a.docx", "Word"),
        ("a.doc", "old Word"),
        ("a.pdf", "PDF"),
        ("a.tar.gz", "tar archive"),
    ],
)
def test_a_file_that_is_not_text_is_called_what_it_is(cli, story, name, words):
    if name.endswith(("zip", "x")):
        with zipfile.ZipFile(name, "w") as file:
            file.writestr("inside.xml", story)
    elif name.endswith("gz"):
        with tarfile.open(name, "w:gz") as file:
            file.addfile(tarfile.TarInfo("empty"), io.BytesIO())
    else:
        Path(name).write_bytes({"a.doc": b"\xd0\xcf\x11\xe0\xa1", "a.pdf": b"%PDF-1.7\n"}[name])
    assert cli("train", name).refused(1, name, words)
    assert "checkpoints" not in os.listdir()
