import copy
import gc
import json
import os
import pickle
import signal

import pytest
from hypothesis import settings

from charrnn import ready
from charrnn.cli.main import run
from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.loading import compiled_backend
from charrnn.engine.backends.workers import Workers
from charrnn.jobs.classify import from_corpus
from charrnn.system.limits import core_count
from tests.support import CORPORA, ROOT

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(100_000)  # as in the program. At Python's 700, collecting takes a sixth of a run.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """For `-n auto`, which would otherwise count the cores that a container may not use."""
    return min(core_count(), 6)


class Outcome:
    def __init__(self, status, out, err):
        self._status, self.out, self.err, self.was_checked = status, out, err, False

    @property
    def status(self):
        self.was_checked = True
        return self._status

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


@pytest.fixture(autouse=True, scope="session")
def own_records(tmp_path_factory):
    """The records of the tests' runs stay out of the user's folders."""
    keep_records_in(tmp_path_factory.mktemp("records"), os.environ.__setitem__)


@pytest.fixture(autouse=True, scope="session")
def no_ready_models(tmp_path_factory):
    """Setting them beside every run would take minutes. `ready_models` brings them back."""
    ready.FOLDER = tmp_path_factory.mktemp("ready")


@pytest.fixture
def ready_models(monkeypatch):
    monkeypatch.setattr(ready, "FOLDER", ROOT / "charrnn" / "ready")


@pytest.fixture
def other_machine(tmp_path_factory, monkeypatch):
    """Call it to go on with none of the records so far."""
    return lambda: keep_records_in(tmp_path_factory.mktemp("records"), monkeypatch.setenv)


def keep_records_in(folder, set_variable):
    set_variable("XDG_STATE_HOME", str(folder))
    set_variable("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(folder))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def each_bag_is_fitted_once():
    """Many tests train on the same rows. test_bag.py checks that fitting again gives the same."""
    fit_bag, fitted = from_corpus.fit_bag, {}

    def remembering(*arguments):
        if (key := pickle.dumps(arguments)) not in fitted:
            fitted[key] = fit_bag(*arguments)
        return copy.deepcopy(fitted[key])

    from_corpus.fit_bag = remembering


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. The first argument is split at spaces; no other is.

    A command must succeed, unless the test looks at its status.
    """
    outcomes = []

    def invoke(words, *arguments):
        status = run([*words.split(), *map(str, arguments)])
        outcomes.append(Outcome(status, *capsys.readouterr()))
        return outcomes[-1]

    yield invoke
    assert [o.err for o in outcomes if not o.was_checked and o.status] == []


@pytest.fixture
def story(tmp_path):
    """story.txt in the working folder."""
    text = (CORPORA / "stories.txt").read_text()[:6000]
    (tmp_path / "story.txt").write_bytes(text.encode())
    return text


@pytest.fixture
def compiled():
    return compiled_backend()


@pytest.fixture
def exact():
    """Two NumPy threads in float64."""
    with Workers(Backend("f8"), 2) as workers:
        yield workers
