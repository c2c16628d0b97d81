"""Whether a ready model predicts a run's held-out text better than the run itself does."""

from typing import NamedTuple

from charrnn import ready
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.corpus.corpus import Corpus
from charrnn.jobs.train.quick_loss import quick_score
from charrnn.jobs.train.run import Run
from charrnn.predict.scorer import Score
from charrnn.system.errors import CheckpointError, ResourceError

# To stay within a second, each ready model gets a glance, and only a promising one reads on.
GLANCE, MOST_CHARACTERS = 200, 2000
PROMISING = 1.2  # This and the next are times the run's own loss.
CLEARLY_BETTER = 0.95


class ReadyBaseline(NamedTuple):
    name: str
    loss: float
    own_loss: float  # the run's, on the same characters
    characters: int  # of the held-out text


def better_ready_model(run: Run) -> ReadyBaseline | None:
    """The ready model that is clearly better, if there is one and the run could start from it."""
    corpus, best = run.corpus, run.log.history.best
    options = corpus.tokenizer.options
    if not (best and run.best) or corpus.held_out_is_unlike:
        return None
    if options.lower or options.letters_only or corpus.window:
        return None
    names = [name for name in ready.names() if ready.file_meant_by(name) == ready.file_of(name)]
    names = [name for name in names if name != run.log.recipe.init_from]
    try:
        return _best_of(names, corpus, Checkpoint(run.best, corpus.tokenizer), best.loss)
    except (CheckpointError, ResourceError, MemoryError):  # The run itself has succeeded.
        return None


def _best_of(
    names: list[str], corpus: Corpus, own: Checkpoint, own_loss: float
) -> ReadyBaseline | None:
    def score(saved: Checkpoint, characters: int) -> Score:
        return quick_score(saved, corpus, corpus.held_out, characters)

    models = {name: load_checkpoint(name) for name in names}
    glances = {name: score(saved, GLANCE).loss or 0.0 for name, saved in models.items()}
    name = min(glances, key=glances.__getitem__, default=None)
    if name is None or glances[name] > PROMISING * own_loss:
        return None

    theirs = score(models[name], MOST_CHARACTERS)
    if theirs.characters < corpus.held_out_characters:
        own_loss = score(own, MOST_CHARACTERS).loss or 0.0
    if theirs.loss and theirs.loss < CLEARLY_BETTER * own_loss:
        return ReadyBaseline(name, theirs.loss, own_loss, theirs.characters)
    return None
