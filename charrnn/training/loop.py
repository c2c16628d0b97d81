"""The training loop: validate, save and step, until the budget is spent."""

import math
import time
from collections.abc import Generator

from charrnn.backends.hardware import Hardware
from charrnn.inference.calibration import calibrate, characters_to_read
from charrnn.inference.close_calls import fit_close_calls
from charrnn.inference.predictor import Predictor
from charrnn.inference.scoring import Score, Scorer
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters
from charrnn.system.errors import DivergenceError, Stopped
from charrnn.training.history import Interval, Validation
from charrnn.training.log import Clock
from charrnn.training.run import Run

# tanh bounds the state, so a diverged model's loss can stay finite for ever. A loss this many times
# that of uniform guessing, or of the first steps if they were worse, counts as divergence too.
DIVERGED = 50
VALIDATION_COST = 0.45  # the time to validate on a character, over the time to train on one
REPORT_SECONDS = 0.4  # that the closing baselines and the exit add, on a large text


def training_loop(run: Run) -> Generator[Run, None, None]:
    """Yields after each step and validation, when the run is whole. The caller saves last."""
    log, recipe, clock = run.log, run.log.recipe, Clock(run.log, run.note)
    waits_for_device = run.trainer.device != "cpu"
    try:
        with run.workers, run.ranks.together():
            while True:
                clock.tick(waits_for_device)
                fraction = run.ranks.agreed(fraction_spent(run))
                finished = log.step > 0 and fraction == 1

                is_best = False
                if validation_is_due(run, finished) and not run.ending:
                    is_best, run.has_just_validated = _validate(run), True
                    yield run
                    run.has_just_validated = False
                    clock.tick(waits_for_device)

                if finished or log.is_out_of_patience or run.ending:
                    run.ending = run.ending or ("budget" if finished else "patience")
                    _calibrate(run)
                    return

                if run.autosave and run.autosave.is_due(recipe.save_every, is_best):
                    require_sound(run)
                    run.autosave.try_to_save(run.checkpoint())
                    clock.tick(waiting_is_work=True)

                began, rate = time.perf_counter(), log.learning_rate(fraction)
                batch = run.batches.at(log.step)
                nats, norm = run.trainer.step(batch, run.carry, rate, log.step)
                clock.leave_out(compiling := run.trainer.seconds_compiling)

                _require_sound_loss(run, "training loss", nats / batch.characters)
                if not math.isfinite(norm):
                    raise _diverged(run, "the gradient is not finite")
                is_clipped = int(0 < recipe.clip < norm)
                figures = batch.characters, nats, rate, norm, norm, is_clipped, log.seconds
                log.history.add(Interval(1, *figures))
                log.step += 1
                log.seconds_stepping += time.perf_counter() - began - compiling
                yield run
    except Stopped:
        run.ending = "stopped"


def validation_is_due(run: Run, finished: bool) -> bool:
    log = run.log
    last = log.history.validations[-1].step if log.history.validations else 0
    on_time = finished or log.step % log.recipe.val_every == 0
    return on_time and log.step > last and len(run.corpus.held_out) > 0


def _scorer(run: Run, weights: Parameters) -> Scorer:
    predictor = Predictor(Checkpoint(weights, run.corpus.tokenizer), Hardware())
    predictor.run_on(Network(weights, run.workers.backend), run.workers)
    return run.trainer.scorer(predictor)


def _validate(run: Run) -> bool:
    """Returns whether these are the best weights so far."""
    require_sound(run)
    try:
        ours = _scorer(run, run.weights).held_out(run.corpus, run.ranks.rank, run.ranks.size)
    except DivergenceError:  # The state has overflowed. Every rank must learn of that.
        ours = Score(1, 0, math.inf)
    loss = sum(run.ranks.allgather(ours), Score()).loss or 0.0
    _require_sound_loss(run, "validation loss", loss)
    run.log.history.add_validation(Validation(run.log.step, loss))
    if is_best := run.log.history.validations_since_best == 0:
        run.best, run.calibration = run.weights.copy(), None
    return is_best


def _calibrate(run: Run) -> None:
    if run.best and not run.calibration:
        recipe, scorer = run.log.recipe, _scorer(run, run.best)
        by_line = not (recipe.column or recipe.field or recipe.record_separator)
        characters = characters_to_read(run.corpus, run.config.count(), recipe.time)
        found = calibrate(
            scorer.under_each_label, run.corpus, characters, by_line, bool(recipe.val_file)
        )
        calls = fit_close_calls(scorer, run.bag, run.corpus)._asdict() if run.bag else None
        run.calibration = found._replace(close_calls=calls)._asdict()


def fraction_spent(run: Run) -> float:
    log, held_out = run.log, run.corpus.held_out_characters
    if not (seconds := log.recipe.time):
        return log.fraction_spent()
    # Leave time for the last validation, the calibration, the save and the report.
    a_character = log.seconds_stepping / max(1, log.step) / run.batches.characters_per_step
    scored = held_out + characters_to_read(run.corpus, run.config.count(), seconds)
    closing = VALIDATION_COST * a_character / log.recipe.copies * scored
    report = REPORT_SECONDS * min(1, len(run.corpus.train) / 1e6) * (held_out > 0)
    closing += report + (run.autosave.seconds if run.autosave else 0)
    return min(1.0, log.seconds / max(seconds - closing, 0.75 * seconds))


def require_sound(run: Run) -> None:
    if not run.is_sound():
        raise _diverged(run, "the weights have overflowed")


def _require_sound_loss(run: Run, name: str, loss: float) -> None:
    if not math.isfinite(loss):
        raise _diverged(run, f"the {name} is not finite")
    intervals, guessing = run.log.history.intervals, math.log(run.config.vocab_size)
    if intervals and loss > DIVERGED * max(guessing, intervals[0].loss):
        raise _diverged(run, f"the {name} is {loss:,.4g}, where guessing gives {guessing:.2f}")


def _diverged(run: Run, symptom: str) -> DivergenceError:
    log, run.ending = run.log, "diverged"
    advice = f"a lower rate than --lr {log.recipe.lr:g}"
    advice += "" if 0 < log.recipe.clip <= 5 else ", and --clip 1"
    if run.config.equations:
        advice += (
            ", or a cell whose values are bounded, and which never divides by 0 or takes its sqrt"
        )
    message = f"Training diverged after step {log.step:,}: {symptom}. Try {advice}."
    return DivergenceError(message + (f"\n{run.autosave.describe()}" if run.autosave else ""))
