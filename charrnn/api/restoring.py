"""Restoring, for `Model.restore` and for the command."""

import functools
from collections.abc import Sequence

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.jobs.classify.classify import likeliest_labels
from charrnn.jobs.restore.damage import Damage
from charrnn.jobs.restore.restore import Restorer
from charrnn.predict.predictor import Predictor
from charrnn.settings.hardware import Hardware
from charrnn.system.errors import Note


def restorer_for(
    saved: Checkpoint,
    hardware: Hardware,
    note: Note,
    damage: Damage,
    label: str | None,
    keep: Sequence[str] = (),
) -> Restorer:
    """With no `label`, it reads each text under the one that `classify` gives it."""
    predictor = Predictor(saved, hardware, note, may_mix=True)
    predictor.tokenizer.label_id(label)  # A wrong one is refused before any text is read.
    return Restorer(predictor, damage, keep, functools.partial(likeliest_labels, predictor, label))
