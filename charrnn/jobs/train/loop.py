"""The training loop: validate, save and step, until the budget is spent."""

import math
from collections.abc import Generator

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.history import Interval, Validation
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.jobs.train.clock import Clock
from charrnn.jobs.train.run import Run
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Score, Scorer
from charrnn.settings.hardware import Hardware
from charrnn.system.errors import DivergenceError, Stopped

# tanh bounds the state, so a diverged model's loss can stay finite for ever. A loss this many times
# that of uniform guessing, or of the first steps if they were worse, counts as divergence too.
DIVERGED = 50
VALIDATION_COST = 0.45  # the time to validate on a character, over the time to train on one
REPORT_SECONDS = 0.4  # that the closing baselines and the exit add, on a large text


def training_loop(run: Run) -> Generator[Run, None, None]:
    """Yields after each step and validation, when the run is whole. The caller saves last."""
    log, recipe = run.log, run.log.recipe
    clock = Clock(log, run.note, lambda: run.trainer.seconds_compiling)
    waits_for_device = run.trainer.device != "cpu"
    try:
        with run.workers, run.ranks.together():
            if run.first_weights_may_be_best:
                _validate(run)
            while True:
                clock.tick(waits_for_device)
                fraction = run.ranks.agreed(fraction_spent(run))
                finished = log.step > 0 and fraction == 1

                is_best = False
                if validation_is_due(run, finished) and not run.stop_reason:
                    is_best, run.has_just_validated = _validate(run), True
                    yield run
                    run.has_just_validated = False
                    clock.tick(waits_for_device)

                if run.snapshots and run.snapshots.is_due(log.step):
                    require_sound(run)
                    run.snapshots.try_to_keep(run.checkpoint(), run.snapshot())
                    clock.tick(waiting_is_work=True)

                if finished or log.is_out_of_patience or run.stop_reason:
                    run.stop_reason = run.stop_reason or ("budget" if finished else "patience")
                    _calibrate(run)
                    return

                if run.autosave and run.autosave.is_due(recipe.save_every, is_best):
                    require_sound(run)
                    run.autosave.try_to_save(run.checkpoint())
                    clock.tick(waiting_is_work=True)

                _take_step(run, log.learning_rate(fraction), clock)
                yield run
    except Stopped:
        run.stop_reason = "stopped"


def _take_step(run: Run, rate: float, clock: Clock) -> None:
    """Learn from the next batch, and write the step's figures in the log."""
    log, began = run.log, clock.now()
    batch, nats, norm = run.trainer.step_on(run.batches.at, run.carry, rate, log.step)

    _require_sound_loss(run, "training loss", nats / batch.characters)
    if not math.isfinite(norm):
        raise _diverged(run, "the gradient is not finite")
    log.history.add(
        Interval(
            steps=1,
            characters=batch.characters,
            nats=nats,
            rate_sum=rate,
            norm_sum=norm,
            norm_max=norm,
            clipped=1 if 0 < log.recipe.clip < norm else 0,
            seconds=log.seconds,
        )
    )
    log.step += 1
    log.seconds_stepping += clock.now() - began


def validation_is_due(run: Run, finished: bool) -> bool:
    log = run.log
    last = log.history.validations[-1].step if log.history.validations else 0
    on_time = finished or log.step % log.recipe.val_every == 0
    return on_time and log.step > last and len(run.corpus.held_out) > 0


def scorer_for(run: Run, weights: Parameters, workers: Workers) -> Scorer:
    predictor = Predictor(Checkpoint(weights, run.corpus.tokenizer, bag=run.bag), Hardware())
    predictor.run_on(Network(weights, workers.backend), workers)
    if run.log.recipe.backend != "jax":
        return Scorer(predictor)
    from charrnn.jobs.train.xla.trainer import XlaScorer, XlaTrainer

    assert isinstance(run.trainer, XlaTrainer)
    return XlaScorer(predictor, run.trainer)


def _validate(run: Run) -> bool:
    """Score the held-out text, and keep the weights if they are the best. Returns whether so."""
    require_sound(run)
    try:
        scorer = scorer_for(run, run.weights, run.workers)
        ours = scorer.held_out(run.corpus, run.ranks.rank, run.ranks.size)
    except DivergenceError:  # The state has overflowed. Every rank must learn of that.
        ours = Score(1, 0, math.inf)
    loss = sum(run.ranks.allgather(ours), Score()).loss or 0.0
    _require_sound_loss(run, "validation loss", loss)
    run.log.history.add_validation(Validation(run.log.step, loss))
    is_best = run.log.history.validations_since_best == 0
    if is_best:
        run.best, run.calibration = run.weights.copy(), None
    return is_best


def _calibrate(run: Run) -> None:
    if run.best and not run.calibration:
        scorer = scorer_for(run, run.best, run.workers)
        run.calibration = run.others.calibrate(scorer, run.corpus, run.log.recipe)


def fraction_spent(run: Run) -> float:
    """Returns how much of the budget is spent, from 0 to 1."""
    log, held_out, seconds = run.log, run.corpus.held_out_characters, run.log.recipe.time
    if not seconds:
        return log.fraction_spent()
    # Leave time for the last validation, the calibration, the save and the report.
    a_character = log.seconds_stepping / max(1, log.step) / run.batches.characters_per_step
    scored = held_out + run.others.characters_to_calibrate(run.corpus, run.config, seconds)
    closing = VALIDATION_COST * a_character / log.recipe.copies * scored
    if held_out:
        closing += REPORT_SECONDS * min(1, len(run.corpus.train) / 1e6)
    if run.autosave:
        closing += run.autosave.seconds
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
    log, run.stop_reason = run.log, "diverged"
    advice = f"a lower rate than --lr {log.recipe.lr:g}"
    advice += "" if 0 < log.recipe.clip <= 5 else ", and --clip 1"
    if run.config.equations:
        advice += (
            ", or a cell whose values are bounded, and which never divides by 0 or takes its sqrt"
        )
        if log.recipe.precision == "mixed":  # In integers, a value above 1e19 overflows.
            advice += ", or --precision float32"
    message = f"Training diverged after step {log.step:,}: {symptom}. Try {advice}."
    return DivergenceError(message + (f"\n{run.autosave.describe()}" if run.autosave else ""))
