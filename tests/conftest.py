import json
from typing import NamedTuple

import pytest
from hypothesis import settings

from charrnn.backends.backend import NumpyBackend
from charrnn.backends.choice import load_backend
from charrnn.backends.workers import Workers
from charrnn.cli.main import run
from tests.support import CORPORA

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def json_lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, status, *words):
        """A mistake gets its status, nothing on stdout, and at most two lines that say why."""
        message = self.err[self.err.index("Error: ") :]
        assert (self.status, self.out) == (status, ""), self.err
        assert len(message.splitlines()) <= 2
        assert all(word in message for word in words), message
        return True


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. The first argument is split at spaces; no other is."""

    def invoke(words, *arguments):
        status = run([*words.split(), *map(str, arguments)])
        return Outcome(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def story(tmp_path):
    """story.txt in the working folder."""
    text = (CORPORA / "stories.txt").read_text()[:6000]
    (tmp_path / "story.txt").write_bytes(text.encode())
    return text


@pytest.fixture
def compiled():
    return load_backend("compiled")


@pytest.fixture
def exact():
    """Two NumPy threads in float64."""
    with Workers(NumpyBackend("f8"), 2) as workers:
        yield workers
