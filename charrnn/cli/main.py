"""Starting and ending the `charrnn` program. It imports little, so that Ctrl-C works at once."""

import _thread
import gc
import os
import signal
import sys
import time

INTERRUPTED = 130
CLEAN_UP_SECONDS = 1.0


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    from charrnn.cli.app import invoke, make_app

    return invoke(make_app("".join(arguments[:1])), arguments)


def main() -> None:
    started = time.perf_counter()
    gc.set_threshold(100_000)  # At Python's 700, collecting slows imports, and tables by half.
    is_heeded = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    interrupted = []

    def on_ctrl_c(handler: object) -> None:
        if is_heeded:  # A shell makes its background jobs ignore it.
            signal.signal(signal.SIGINT, handler)  # type: ignore[arg-type]

    def interrupt(*_: object) -> None:
        # Python drops an exception that lands in a finaliser or a C callback. So exit regardless.
        interrupted.append(True)
        on_ctrl_c(signal.SIG_IGN)
        sys.unraisablehook = lambda _: None
        _thread.start_new_thread(_exit_soon, ())
        raise KeyboardInterrupt

    on_ctrl_c(_exit)  # While importing, there is nothing to clean up.
    from charrnn.cli.app import invoke, make_app
    from charrnn.cli.display import terminal

    app = make_app("".join(sys.argv[1:2]))
    terminal.use_utf8()
    terminal.started = started
    try:
        on_ctrl_c(interrupt)
        status = invoke(app, sys.argv[1:])
        on_ctrl_c(lambda *_: os._exit(status))
    except BaseException:  # An import may have turned the KeyboardInterrupt into another error.
        if not interrupted:
            raise
    if interrupted:
        _exit()
    if status > 128:
        # Stopped by a signal, with everything saved and written. A thread may still be deep in an
        # abandoned step, and an ordinary exit would wait for it.
        os._exit(status)
    gc.freeze()  # Otherwise Python spends up to half a second on freeing Numba's objects.
    sys.exit(status)


def _exit(*_: object) -> None:
    os._exit(INTERRUPTED)


def _exit_soon() -> None:
    time.sleep(CLEAN_UP_SECONDS)
    _exit()
