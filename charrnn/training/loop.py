"""The training loop: validate, save and step, until the budget is spent."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from charrnn.inference.calibration import calibrate, characters_to_read
from charrnn.inference.scoring import Scorer
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.dropout import Dropout
from charrnn.network.network import Network
from charrnn.system.errors import DivergenceError, Stopped
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus
from charrnn.training.adagrad import Adagrad
from charrnn.training.autosave import Autosave
from charrnn.training.clock import Clock
from charrnn.training.history import Interval, Validation
from charrnn.training.optimizers import Optimizer
from charrnn.training.parallel import Parallel
from charrnn.training.progress import Progress
from charrnn.training.state import TrainingState
from charrnn.training.step import Trainer

if TYPE_CHECKING:
    import charrnn

# tanh bounds the state, so a diverged model's loss can stay finite for ever. A loss this many times
# that of uniform guessing, or of the first steps if they were worse, counts as divergence too.
DIVERGED = 50
VALIDATION_COST = 0.45  # the time to validate on a character, over the time to train on one
REPORT_SECONDS = 1.0  # for start-up and the closing baselines, on a large text

Ending = Literal["budget", "patience", "asked", "stopped", "diverged"]


@dataclass
class Run:
    """A run that is ready to train. `setup.py` and `resume.py` make one."""

    state: TrainingState
    corpus: Corpus
    batches: Batches
    parallel: Parallel
    autosave: Autosave | None = None
    ending: Ending | None = None


def training_loop(
    run: Run, as_model: Callable[[Checkpoint], "charrnn.Model"], note: Callable[[str], None]
) -> Generator[Progress, None, None]:
    """Yields after each step and validation, when the state is whole. The caller saves last."""
    log, recipe, parallel = run.state.log, run.state.log.recipe, run.parallel
    clock = Clock(log, note)
    try:
        with parallel.running():
            [trainer] = parallel.workers.map(_trainer, [run])  # A stop does not wait for compiling.
            while True:
                clock.tick()
                fraction = parallel.agreed(_fraction_spent(run))
                finished = log.step > 0 and fraction == 1

                is_best = False
                if _validation_is_due(run, finished) and not run.ending:
                    is_best = _validate(run)
                    yield _progress(run, as_model)
                    clock.tick()

                if finished or log.is_out_of_patience or run.ending:
                    run.ending = run.ending or ("budget" if finished else "patience")
                    _calibrate(run)
                    return

                if run.autosave and run.autosave.is_due(recipe.save_every, is_best):
                    require_sound(run)
                    run.autosave.try_to_save()
                    clock.tick(waiting_is_work=True)

                _step(run, trainer, log.learning_rate(fraction))
                yield _progress(run, as_model)
    except Stopped:
        run.ending = "stopped"


def _trainer(run: Run) -> Trainer:
    state, recipe, backend = run.state, run.state.log.recipe, run.parallel.workers.backend
    network = Network(state.weights, backend)
    optimizer = Optimizer(recipe.optimizer, network, recipe.weight_decay, state.moments)
    dropout = Dropout(recipe.dropout, recipe.weight_dropout, recipe.seed)
    adagrad = None
    if tables := state.weights.tables:
        rate, decay = recipe.ngram_lr or 0, (recipe.ngram_decay or 0) / recipe.copies
        adagrad = Adagrad(
            tables, run.parallel.workers, state.sums, rate / recipe.lr, decay / recipe.lr
        )
    return Trainer(network, optimizer, run.parallel, dropout, recipe.clip, adagrad)


def _step(run: Run, trainer: Trainer, rate: float) -> None:
    log, backend = run.state.log, trainer.network.backend
    began = time.perf_counter() - backend.seconds_compiling

    batch = run.batches.at(log.step)
    _, norm, nats, *_ = trainer.step(batch, run.state.carry, rate, log.step)

    characters = batch.characters
    _require_sound_loss(run, "training loss", nats / characters)
    if not math.isfinite(norm):
        raise _diverged(run, "the gradient is not finite")
    log.step += 1
    log.history.add(Interval(1, characters, nats, rate, norm, norm, int(0 < trainer.clip < norm)))
    log.seconds_stepping += time.perf_counter() - backend.seconds_compiling - began


def _validation_is_due(run: Run, finished: bool) -> bool:
    log = run.state.log
    last = log.history.validations[-1].step if log.history.validations else 0
    on_time = finished or log.step % log.recipe.val_every == 0
    return on_time and log.step > last and len(run.corpus.held_out) > 0


def _validate(run: Run) -> bool:
    """Returns whether these are the best weights so far."""
    state, history = run.state, run.state.log.history
    require_sound(run)
    loss = run.parallel.validate(state.weights, run.corpus)
    _require_sound_loss(run, "validation loss", loss)
    history.add_validation(Validation(state.log.step, loss))
    if history.validations_since_best == 0:
        state.best, state.calibration = state.weights.copy(), None
    return history.validations_since_best == 0


def _calibrate(run: Run) -> None:
    state, recipe = run.state, run.state.log.recipe
    if state.best and not state.calibration:
        scorer = Scorer(state.best, state.tokenizer, run.parallel.workers)
        by_line = not (recipe.column or recipe.field or recipe.record_separator)
        calibration = calibrate(scorer, run.corpus, state.best.config.count(), by_line)
        state.calibration = calibration._asdict()


def _fraction_spent(run: Run) -> float:
    log, held_out = run.state.log, run.corpus.held_out_characters
    if not (seconds := log.recipe.time):
        return min(1.0, log.step / (log.total_steps or 1))
    # Leave time for the last validation, the calibration, the save and the report.
    a_character = log.seconds_stepping / max(1, log.step) / run.batches.characters_per_step
    a_character /= log.recipe.copies
    scored = held_out + characters_to_read(run.corpus, run.state.weights.config.count())
    closing = VALIDATION_COST * a_character * scored
    closing += REPORT_SECONDS * min(1, len(run.corpus.train) / 1e6) * (held_out > 0)
    closing += run.autosave.seconds if run.autosave else 0
    return min(1.0, log.seconds / max(seconds - closing, 0.75 * seconds))


def require_sound(run: Run) -> None:
    if not run.state.is_sound():
        raise _diverged(run, "the weights have overflowed")


def _require_sound_loss(run: Run, name: str, loss: float) -> None:
    if not math.isfinite(loss):
        raise _diverged(run, f"the {name} is not finite")
    intervals = run.state.log.history.intervals
    guessing = math.log(run.state.weights.config.vocab_size)
    if intervals and loss > DIVERGED * max(guessing, intervals[0].loss):
        raise _diverged(run, f"the {name} is {loss:,.4g}, where guessing gives {guessing:.2f}")


def _diverged(run: Run, symptom: str) -> DivergenceError:
    log, run.ending = run.state.log, "diverged"
    advice = f"a lower rate than --lr {log.recipe.lr:g}"
    advice += "" if 0 < log.recipe.clip <= 5 else ", and --clip 1"
    if run.state.weights.config.equations:
        advice += (
            ", or a cell whose values are bounded, and which never divides by 0 or takes its sqrt"
        )
    message = f"Training diverged after step {log.step:,}: {symptom}. Try {advice}."
    return DivergenceError(message + (f"\n{run.autosave.describe()}" if run.autosave else ""))


def _progress(run: Run, as_model: Callable[[Checkpoint], "charrnn.Model"]) -> Progress:
    log, history = run.state.log, run.state.log.history

    def snapshot(step: int) -> "charrnn.Model | None":
        if step != log.step or run.ending == "diverged":
            return None
        require_sound(run)
        return as_model(run.state.snapshot())

    def stop() -> None:
        run.ending = run.ending or "asked"

    recent = history.recent() or history.overall
    return Progress(
        log.step,
        _fraction_spent(run),
        log.seconds,
        recent.loss,
        history.validations[-1].loss if history.validations else None,
        recent.norm_sum / recent.steps,
        history.overall.clipped / history.overall.steps,
        history.overall.characters / (log.seconds_stepping or 1),
        stop,
        snapshot,
    )
