"""Everything that changes in training. Saving it is all that resuming exactly takes.

There is no generator state or position in the data: both follow from the seed and the step.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from charrnn.arrays import Array, aligned_zeros
from charrnn.errors import CheckpointError
from charrnn.model.checkpoint import Checkpoint, damaged
from charrnn.model.model import Model
from charrnn.model.parameters import Parameters, is_sound
from charrnn.training.optimizers import OPTIMIZERS
from charrnn.training.record import Record


@dataclass
class TrainingState:
    record: Record
    model: Model  # with the latest weights
    best: Parameters | None  # None until a validation
    moments: Array  # (moment, parameter): the optimiser's running averages
    carry: Array  # (layer, carried slab, rows, hidden): the recurrent state after the last batch

    @classmethod
    def starting(cls, record: Record, model: Model) -> Self:
        moments, dtype = OPTIMIZERS[record.recipe.optimizer].moments, model.weights.flat.dtype
        return cls(
            record,
            model,
            best=None,
            moments=aligned_zeros((moments, model.config.count()), dtype),
            carry=np.zeros(model.config.state_shape(record.recipe.batch), dtype),
        )

    def best_model(self) -> Model:
        return replace(self.model, weights=self.best or self.model.weights)

    def figures(self) -> dict[str, Any]:
        """The keys of `train --json`, but for the checkpoint's path and the baselines."""
        config = self.model.config
        return {"cell": config.cell, "parameters": config.count()} | self.record.summary()

    def is_sound(self) -> bool:
        finite = all(np.isfinite(values).all() for values in (self.moments, self.carry))
        return finite and is_sound(self.model.weights.flat)

    def _tensors(self) -> dict[str, Array]:
        return {"latest": self.model.weights.flat, "moments": self.moments, "carry": self.carry}

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.best_model(), self.record.to_json(), self._tensors())

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path) -> Self:
        if checkpoint.training is None or not checkpoint.state:
            raise CheckpointError(
                f"{path} holds weights but no training state. Train on from it with --init-from."
            )
        record, best = Record.from_json(checkpoint.training, path), checkpoint.model
        recipe, config = record.recipe, best.config
        shapes = {
            "latest": (config.count(),),
            "moments": (OPTIMIZERS[recipe.optimizer].moments, config.count()),
            "carry": config.state_shape(recipe.batch),
        }
        found = {name: values.shape for name, values in checkpoint.state.items()}
        if found != shapes or recipe.model_config(config.vocab_size) != config:
            raise damaged(path, ValueError("its training state disagrees with its metadata"))

        state = cls.starting(record, replace(best, weights=Parameters(config)))
        for name, values in state._tensors().items():
            values[...] = checkpoint.state[name]
        if not state.is_sound():
            raise damaged(path, ValueError("its training state is not finite"))
        state.best = best.weights if record.history.best else None
        return state
