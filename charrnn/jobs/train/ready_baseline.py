"""Whether a ready model predicts a run's held-out text better than the run itself does."""

import contextlib
from typing import NamedTuple

from charrnn import ready
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.jobs.train.quick_loss import quick_score
from charrnn.jobs.train.run import Run
from charrnn.system.errors import CheckpointError, ResourceError

# To stay within a second, each ready model gets a glance, and only a promising one reads on.
GLANCE, MOST_CHARACTERS = 380, 4000
PROMISING = 1.1  # This and the next are times the run's own loss.
CLEARLY_BETTER = 0.95


class ReadyBaseline(NamedTuple):
    name: str
    loss: float
    own_loss: float  # the run's, on the same characters
    characters: int  # from the start of the held-out text


def better_ready_model(run: Run) -> ReadyBaseline | None:
    """The ready model that is clearly better, if there is one and the run could start from it."""
    corpus, best = run.corpus, run.log.history.best
    options = corpus.tokenizer.options
    if not (best and run.best) or corpus.held_out_is_unlike:
        return None
    if options.lower or options.letters_only or corpus.window:
        return None

    def loss_of(saved: Checkpoint, characters: int) -> float:
        return quick_score(saved, corpus, corpus.held_out, characters).loss or 0.0

    models = _ready_models(leaving_out=run.log.recipe.init_from)
    glances = {name: loss_of(saved, GLANCE) for name, saved in models.items()}
    name = min(glances, key=glances.__getitem__, default=None)
    if name is None or glances[name] > PROMISING * best.loss:
        return None

    characters = min(MOST_CHARACTERS, corpus.held_out_characters)
    loss, own_loss = loss_of(models[name], characters), best.loss
    if characters < corpus.held_out_characters:
        own_loss = loss_of(Checkpoint(run.best, corpus.tokenizer), characters)
    if loss > CLEARLY_BETTER * own_loss:
        return None
    return ReadyBaseline(name, loss, own_loss, characters)


def _ready_models(leaving_out: str | None) -> dict[str, Checkpoint]:
    """A run has succeeded by now, so one that cannot be opened is no error."""
    models = {}
    for name in ready.names():
        if name != leaving_out and ready.file_meant_by(name) == ready.file_of(name):
            with contextlib.suppress(CheckpointError, ResourceError):
                models[name] = load_checkpoint(name)
    return models
