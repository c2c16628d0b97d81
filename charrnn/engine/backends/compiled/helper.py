"""A second process shares the work of compiling, since Numba's compiler uses only one core.

Both know the job's rehearsal. This process builds its kernels in their order, and the helper builds
them from the last one back. They meet in the cache, where this process finds the rest done. So the
helper changes no result, and if it cannot start or fails, compiling only takes longer.
"""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from threading import Thread
from typing import Any, Self, cast

from charrnn.engine.backends.backend import Backend, Kernel
from charrnn.engine.backends.compiled import kernels, linking
from charrnn.engine.backends.compiled.backend import BACKENDS, build_for
from charrnn.system.errors import Note, ignore
from charrnn.system.limits import core_count


class Helper:
    """Inside `with`, it starts its process as soon as `note` hears that a kernel is compiling."""

    def __init__(self, rehearse: Callable[[Backend], object], note: Note) -> None:
        self._rehearse, self._note = rehearse, note
        self._process: subprocess.Popen[bytes] | None = None
        self.precision = ""  # of the backend that is rehearsing, if one is

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.precision = ""
        if self._process:
            with contextlib.suppress(OSError), self._process:  # This closes its pipe, and waits.
                self._process.kill()

    def note(self, words: str) -> None:
        self._note(words)
        # In a program that embeds Python, the executable may be that program.
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")
        if words == kernels.COMPILING and self.precision and is_python and core_count() > 1:
            with contextlib.suppress(OSError):
                self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        assert self._process.stdin
        pickle.dump((self._rehearse, self.precision), self._process.stdin)
        self._process.stdin.flush()


def compile_backwards(rehearse: Callable[[Backend], object], precision: str) -> None:
    """It lists the kernels by a rehearsal in which none of them runs."""
    calls: list[tuple[Any, ...]] = []

    class Listing(BACKENDS[precision]):  # type: ignore[misc,valid-type]
        def compile(self, kernel: Kernel) -> Kernel:
            return cast(Kernel, lambda *arguments: calls.append((kernel, *arguments)))

    rehearse(Listing(ignore))
    linking.pretend_to_link()
    firsts = {(call[0], *map(type, call)): call for call in calls}  # in the order of first use
    for kernel, *arguments in reversed(firsts.values()):
        build_for(kernel, tuple(arguments), ignore)


def _end_with_parent() -> None:
    os.read(0, 1)  # It returns when the pipe closes, as it does even if the parent is killed.
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    job = pickle.load(sys.stdin.buffer)
    Thread(target=_end_with_parent, daemon=True).start()
    compile_backwards(*job)
