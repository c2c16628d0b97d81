"""Training, from start to end.

- `request.py` checks the options.
- `material.py` reads the text.
- `start.py` chooses the defaults and builds a `Run`. `resume.py` builds a saved one.
- `loop.py` validates, saves and steps, until the budget is spent.
- `without_network.py` takes the place of all this for --classify-only.

One step is in `engine/step.py`. It calls `network/network.py`, whose `layers.py` calls a cell such
as `cells/gru.py`, and then `optimizers.py`.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.jobs.train.loop import require_sound, training_loop
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.resume import resumed_run
from charrnn.jobs.train.run import Run
from charrnn.jobs.train.start import new_run
from charrnn.jobs.train.verdict import warn_if_unlike
from charrnn.system.errors import DivergenceError, ResourceError
from charrnn.system.limits import IN_BROWSER


class RunInterrupted(KeyboardInterrupt):
    """A KeyboardInterrupt has stopped a run between two steps. `saved` is what it had learned."""

    def __init__(self, saved: Checkpoint) -> None:
        self.saved = saved


def train(request: Request, always_save: bool = False) -> Run:
    """`always_save` gives a new run that has no output a name in checkpoints/."""
    if request.resume:
        run = resumed_run(request, Path(request.resume))
    else:
        run = new_run(request, always_save)
    warn_if_unlike(run.corpus, request.note)
    finish(run, request.monitor)
    request.monitor.share_signals(request.ranks)
    return run


def finish(run: Run, monitor: Monitor) -> None:
    """Take a run to its end and save it, whatever ends it, unless it has diverged."""
    monitor.starting(run)
    failure = None
    try:
        _take_all_steps(run, monitor)
    except DivergenceError:
        raise
    except BaseException as error:
        failure = error

    try:
        require_sound(run)
    except ResourceError as error:  # A device that failed has taken the weights with it.
        if run.autosave:
            monitor.note(run.autosave.describe())
        raise failure or error from None
    if run.autosave:
        run.autosave.save_last(run.checkpoint())
    if isinstance(failure, KeyboardInterrupt):
        raise RunInterrupted(run.checkpoint()) from None
    if failure:
        if run.autosave and run.log.step:
            path = run.autosave.output.path
            monitor.note(f"The run failed after step {run.log.step:,}, and was saved in {path}.")
        raise failure


def _take_all_steps(run: Run, monitor: Monitor) -> None:
    """A KeyboardInterrupt must not land in the middle of an update.

    So unless the caller catches signals, each step runs on another thread, while this one waits.
    """
    steps = training_loop(run)
    on_this_thread = monitor.signals is not None or IN_BROWSER  # A browser has no other.
    with contextlib.closing(steps), ThreadPoolExecutor(1) as pool:

        def advance() -> bool:
            """Take the next step or validation. Returns False once the run has ended."""
            if on_this_thread:
                return next(steps, None) is not None
            return pool.submit(next, steps, None).result() is not None

        try:
            while advance():
                monitor.progress(run)
        except DivergenceError:  # A grid goes on to its next run.
            raise
        except BaseException:
            monitor.stop.set()
            raise
