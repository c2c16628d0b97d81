"""Ctrl-C at moments other than in the middle of training."""

import _thread
import itertools
import os
import subprocess
import sys
import threading
import traceback

import pytest

import charrnn
from charrnn.engine.backends.compiled import backend as compiled_backend
from charrnn.engine.backends.compiled import kernels
from tests.support import ROOT, SMALL, TINY, finish, wait_until

# Sends Ctrl-C at the first import of a module: plainly, from a finaliser, where Python drops the
# exception, or inside a handler that turns it into another error.
SCRIPT = """
import signal, sys
module, how = sys.argv.pop(1), sys.argv.pop(1)

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Hook:
    def find_spec(self, name, *_):
        if name == module:
            sys.meta_path.remove(self)
            try:
                Finaliser() if how == "dropped" else signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if how == "changed":
                    raise RuntimeError
                raise

sys.meta_path.insert(0, Hook())
from charrnn.cli.main import main
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("typer", "plain"),
        ("numpy", "dropped"),
        ("rich", "plain"),
        ("rich", "changed"),
        ("filelock", "dropped"),
    ],
)
def test_during_start_up_it_ends_the_program_quietly(story, module, how):
    train = f"train story.txt {TINY} --steps 1000000000 --backend numpy".split()
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT, module, how, *train],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )
    status, _, err = finish(process)
    assert (status, "Exception" in err) == (130, False), err


def test_during_the_baselines_it_says_where_the_model_is(cli, story, monkeypatch):
    def is_awaited():
        stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
        inner_first = [frame.f_code.co_name for frame, _ in stack]
        return ("result", "command") in itertools.pairwise(inner_first)

    def baselines(_):
        wait_until(is_awaited)  # The run has ended, and its summary now waits for this thread.
        _thread.interrupt_main()

    monkeypatch.setattr("charrnn.cli.commands.train.baselines", baselines)
    outcome = cli(f"train story.txt {TINY} --steps 2 --out m")
    assert (outcome.status, outcome.err.endswith("saved in m\n")) == (130, True)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["pack", "adamw", "backward_through_time"])
def test_it_does_not_wait_for_a_kernel_to_compile(story, monkeypatch, kernel):
    build, release, finished = kernels.build, threading.Event(), threading.Event()

    def slowly(function, *arguments, **options):
        if function.__name__ == kernel:
            _thread.interrupt_main()
            release.wait(20)
            finished.set()
        return build(function, *arguments, **options)

    charrnn.train(text=story, steps=1, backend="compiled", **SMALL)
    built = {
        key: code
        for key, code in compiled_backend._built.items()
        if not (isinstance(key, tuple) and key[0].__name__ == kernel)
    }
    monkeypatch.setattr(compiled_backend, "_built", built)
    monkeypatch.setattr(kernels, "build", slowly)
    with pytest.raises(KeyboardInterrupt):
        charrnn.train(text=story, steps=1, backend="compiled", **SMALL)
    assert not finished.is_set()
    release.set()
