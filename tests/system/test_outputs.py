"""Saving on systems other than this one, which are mocked."""

import errno
import os
import sys
import threading
from pathlib import Path

import pytest

from charrnn.system.errors import ResourceError, UsageError
from charrnn.system.outputs import Outputs, claim, claim_numbered


def test_a_file_system_with_no_locks_still_saves_and_keeps_runs_apart(monkeypatch):
    fcntl = pytest.importorskip("fcntl")

    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with claim("m", force=False) as output:
        with claim_numbered(Path("m")) as other:
            assert other.path == Path("m-2")
        with pytest.raises(ResourceError, match="Another run"), claim("m", force=True):
            pass
        output.write(b"saved")
    assert (os.listdir(), Path("m").read_bytes()) == (["m"], b"saved")


def test_on_macos_the_drive_is_told_to_flush(monkeypatch):
    fcntl, calls = pytest.importorskip("fcntl"), []
    with claim("m", force=False) as output, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
        output.write(b"saved")
    assert calls == [51]


def test_on_windows_a_save_waits_for_a_reader_to_close_the_file(monkeypatch):
    Path("m").write_bytes(b"old")
    reader, replace = open("m", "rb"), os.replace  # noqa: SIM115

    def as_on_windows(source, target):
        if not reader.closed:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    with claim("m", force=True) as output, monkeypatch.context() as patch:
        if os.name != "nt":
            patch.setattr(sys, "platform", "win32")
            patch.setattr(os, "replace", as_on_windows)
        threading.Timer(0.1, reader.close).start()
        output.write(b"new")
    assert Path("m").read_bytes() == b"new"


def test_the_root_folder_is_refused_as_any_other_is():
    with pytest.raises(UsageError, match="is a folder"), Outputs([("/", bytes)]).claimed([]):
        pass
