"""The training loop."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from charrnn.backends.ranks import ALONE, Ranks
from charrnn.backends.workers import Workers
from charrnn.errors import DivergenceError, ResourceError, Stopped
from charrnn.inference.scoring import Scorer
from charrnn.model.checkpoint import serialize
from charrnn.outputs import Output
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus
from charrnn.training.history import Stretch, Validation
from charrnn.training.schedule import Schedule
from charrnn.training.state import TrainingState
from charrnn.training.step import Stepper

# tanh bounds the state, so a ruined model's loss can stay finite for ever. A loss this many times
# that of blind guessing, or of the first steps if they were worse, counts as divergence too.
RUINED = 50
VALIDATION_COST = 0.45  # of a character validated, beside one learned
REPORT_SECONDS = 1.0  # for start-up and the closing baselines, on a large text
BEST_SAVED_AFTER = 2.0  # A new best is saved at once, unless the last save is fewer seconds old.


class Stepped(NamedTuple):
    step: int


class Validated(NamedTuple):
    loss: float


class SaveFailed(NamedTuple):
    """Training goes on, and tries again at the next save."""

    message: str


class Ended(Enum):
    BUDGET = "budget"
    PATIENCE = "patience"
    STOPPED = "stopped"


Event = Stepped | Validated | SaveFailed | Ended


@dataclass
class Run:
    """A run that is ready to go: `start.py` makes one."""

    state: TrainingState
    corpus: Corpus
    batches: Batches
    ranks: Ranks = ALONE
    output: Output | None = None
    saved_step: int | None = None  # of the last save that this run made or resumed from
    seconds_compiling: float = 0.0

    @property
    def schedule(self) -> Schedule:
        record, held_out = self.state.record, self.corpus.held_out_characters
        a_step = record.seconds_stepping / max(1, record.step)
        validating = VALIDATION_COST * a_step * held_out / self.batches.characters_per_step
        reporting = REPORT_SECONDS * min(1, len(self.corpus.train) / 1e6) * (held_out > 0)
        return Schedule(record.recipe, self.batches.steps_per_epoch, validating + reporting)

    def train(self, workers: Workers) -> Iterator[Event]:
        """Train until the budget is spent or `workers.stop` is set. The last event says which.

        The caller makes the final save. Between events the state is always whole.
        """
        try:
            with self.ranks.together():
                ending = yield from self._steps(workers)
        except Stopped:
            ending = Ended.STOPPED
        yield ending

    def _steps(self, workers: Workers) -> Generator[Event, None, Ended]:
        record = self.state.record
        stepper = Stepper(self.state.model.weights, record.recipe.method(), workers)
        last_save = time.perf_counter()
        origin = last_save - record.seconds
        while True:
            schedule, record.seconds = self.schedule, time.perf_counter() - origin
            progress = self.ranks.share(schedule.progress(record.step, record.seconds))[0]
            finished = record.step > 0 and progress == 1
            save_every = record.recipe.save_every
            if self._validation_due(finished):
                yield self._validate(workers)
                record.seconds = time.perf_counter() - origin
                if record.history.validations_since_best == 0:
                    save_every = min(save_every, BEST_SAVED_AFTER)
            self.seconds_compiling = workers.backend.seconds_compiling
            if finished or self._out_of_patience():
                return Ended.BUDGET if finished else Ended.PATIENCE
            if self.output and time.perf_counter() - last_save >= save_every:
                try:
                    self.save()
                except ResourceError as error:
                    yield SaveFailed(str(error))
                last_save = time.perf_counter()
            self._step(stepper, workers, schedule.rate(record.step, progress))
            yield Stepped(record.step)

    def _step(self, stepper: Stepper, workers: Workers, rate: float) -> None:
        state, record = self.state, self.state.record
        began = time.perf_counter() - workers.backend.seconds_compiling

        batch, fresh, divisor = self.batches.at(record.step)
        carry = state.carry[:, :, : len(fresh)].copy()
        carry[:, :, fresh] = 0
        gradient = stepper.gradient(batch, carry, record.step, divisor)
        characters = int(batch.real.sum())
        self._check("training loss", gradient.nats / characters)
        if not math.isfinite(gradient.norm):
            raise self._diverged("the gradient is not finite")

        stepper.update(gradient, state.moments, rate, record.step)
        state.carry[:, :, : len(fresh)] = gradient.state
        record.step += 1
        norm, clipped = gradient.norm, int(0 < record.recipe.clip < gradient.norm)
        record.history.add(Stretch(1, characters, gradient.nats, rate, norm, norm, clipped))
        record.seconds_stepping += time.perf_counter() - workers.backend.seconds_compiling - began

    def _validation_due(self, finished: bool) -> bool:
        record = self.state.record
        validations = record.history.validations
        done = validations[-1].step if validations else 0
        on_time = finished or record.step % record.recipe.val_every == 0
        return on_time and record.step > done and len(self.corpus.held_out) > 0

    def _validate(self, workers: Workers) -> Validated:
        state, history = self.state, self.state.record.history
        self._require_sound()
        loss = Scorer(state.model, workers).held_out(self.corpus).loss or 0.0
        self._check("validation loss", loss)
        history.add_validation(Validation(state.record.step, loss))
        if history.validations_since_best == 0:
            state.best = state.model.weights.copy()
        return Validated(loss)

    def _out_of_patience(self) -> bool:
        record = self.state.record
        return record.history.validations_since_best >= (record.recipe.patience or math.inf)

    def save(self) -> None:
        if self.state.record.step == 0:  # Untrained weights must never replace a model.
            return
        self._require_sound()
        if self.output:
            self.output.write(serialize(self.state.checkpoint()))
            self.saved_step = self.state.record.step

    def _check(self, name: str, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged(f"the {name} is not finite")
        stretches = self.state.record.history.stretches
        blind = math.log(len(self.corpus.vocabulary))
        if stretches and loss > RUINED * max(blind, stretches[0].loss):
            raise self._diverged(f"the {name} is {loss:,.4g}, where guessing gives {blind:.2f}")

    def _require_sound(self) -> None:
        if not self.state.is_sound():
            raise self._diverged("the weights have overflowed")

    def _diverged(self, symptom: str) -> DivergenceError:
        recipe = self.state.record.recipe
        advice = f"a lower rate than --lr {recipe.lr:g}"
        advice += "" if 0 < recipe.clip <= 5 else ", and --clip 1"
        step = self.state.record.step
        message = f"Training diverged after step {step:,}: {symptom}. Try {advice}."
        if self.output and self.saved_step is None:
            message += "\nNothing was saved."
        elif self.output:
            save = f"The last good save, from step {self.saved_step:,},"
            message += f"\n{save} stays in {self.output.path}."
        return DivergenceError(message)
