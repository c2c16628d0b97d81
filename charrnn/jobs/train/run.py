"""A run: everything that changes in training. Saving it is all that resuming exactly takes.

There is no generator state or position in the data: both follow from the seed and the step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.history import History
from charrnn.checkpoint.loading import checking
from charrnn.corpus.batches import Batches
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.imitation import ImitatingBatches
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.network.parameters import Parameters
from charrnn.jobs.train.autosave import Autosave
from charrnn.jobs.train.devices import load_backend, trainer_kind
from charrnn.jobs.train.past_ids import refill_past_ids
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.snapshots import Snapshots
from charrnn.system.arrays import Array
from charrnn.system.outputs import Output

StopReason = Literal["budget", "patience", "asked", "stopped", "diverged"]


class Run:
    """Every run starts from a checkpoint. That of a new run holds only its first weights."""

    def __init__(
        self, request: Request, corpus: Corpus, batches: Batches, saved: Checkpoint
    ) -> None:
        assert saved.log
        log = saved.log
        self.corpus, self.batches, self.log, self.config = corpus, batches, log, saved.config
        self.ranks, self.note, self.others = request.ranks, request.monitor.note, request.others
        backend = load_backend(self.config, log.recipe.settings(), request)
        self.ranks.require_same("checkpoint", (log.step, log.seconds, log.digest))
        self.ranks.require_same("backend", backend.name)
        if log.recipe.backend != "jax":
            log.recipe = replace(log.recipe, backend=backend.name, precision=backend.precision)
        recipe = log.recipe
        if recipe.imitation:
            self.batches = ImitatingBatches(batches, corpus, recipe.imitation, recipe.seed)

        self.weights = saved.weights.copy(backend)  # the latest
        self.best: Parameters | None = saved.weights if log.history.best else None
        self.calibration = saved.calibration  # of `best`, once a run has ended with it
        self.bag = saved.bag
        self.workers = Workers(backend, self.ranks.threads(recipe.threads), request.monitor.stop)
        self.trainer = trainer_kind(recipe.backend, batches)(
            self.weights,
            self.workers,
            optimizer_name=recipe.optimizer,
            weight_decay=recipe.weight_decay,
            clip=recipe.clip,
            dropout=Dropout(recipe.dropout, recipe.weight_dropout, recipe.seed),
            ngram_rate=(recipe.ngram_lr or 0) / recipe.lr,
            ngram_decay=(recipe.ngram_decay or 0) / recipe.copies / recipe.lr,
            ranks=self.ranks,
        )
        # This is the state that each row keeps from one batch to the next.
        self.carry = self.trainer.network.zero_state(recipe.batch * recipe.copies)
        if saved.state:
            with checking(saved.path):
                self._restore(saved.state)
            refill_past_ids(self.carry.past_ids, self.batches, log.step)

        self.autosave: Autosave | None = None
        self.snapshots: Snapshots | None = None
        self.stop_reason: StopReason | None = None
        self.has_just_validated = False
        self.first_weights_may_be_best = False  # They may, if they are a trained model's.

    def _arrays(self) -> dict[str, Array]:
        """Returns the arrays that resuming needs. Only "carry" may be a copy of the run's own."""
        self.trainer.fetch()
        ngram_tables, adagrad = self.weights.ngram_tables, self.trainer.adagrad
        arrays = {"latest": self.weights.flat, "moments": self.trainer.optimizer.moments}
        if ngram_tables and adagrad:
            arrays |= {"ngram_rows": ngram_tables.rows, "ngram_sums": adagrad.sums}
        return arrays | {"carry": self.carry.to_tensor(bool(ngram_tables))}

    def _restore(self, saved: dict[str, Array]) -> None:
        arrays = self._arrays()
        if {k: v.shape for k, v in saved.items()} != {k: v.shape for k, v in arrays.items()}:
            raise ValueError("its training state disagrees with its metadata")
        with np.errstate(invalid="ignore"):  # A context may be NaN, which is found below.
            for name, values in arrays.items():
                values[...] = saved[name]
            self.carry.load(saved["carry"])
        if not (self.is_sound() and np.isfinite(saved["carry"]).all()):
            raise ValueError("its training state is not finite")

    def is_sound(self) -> bool:
        """Whether every number is fit to save and to go on from."""
        self.trainer.fetch()
        slabs, contexts = self.carry.slabs, self.carry.contexts
        adagrad, moments = self.trainer.adagrad, self.trainer.optimizer.moments
        if adagrad:
            are_ngrams = contexts.min() >= 0 and contexts.max() < len(adagrad.sums)
            if not (are_ngrams and adagrad.sums.min() > 0):
                return False
        return all(np.isfinite(x).all() for x in (moments, slabs)) and self.weights.are_sound()

    def save_to(
        self, output: Output, holds_this_run: bool, force: bool, inputs: Sequence[str]
    ) -> None:
        """A snapshot may replace a file only with `force`, and never one of the `inputs`."""
        first = self.checkpoint()
        self.autosave = Autosave(first, self.log, output, self.note, holds_this_run)
        if self.log.recipe.keep_every:
            self.snapshots = Snapshots(first, self.autosave, force, inputs, self.note)

    def checkpoint(self) -> Checkpoint:
        """The run with its best weights. The checkpoint shares its arrays with the run."""
        path = self.autosave.output.path if self.autosave else None
        return Checkpoint(
            network=self.best or self.weights,
            tokenizer=self.corpus.tokenizer,
            log=self.log,
            state=self._arrays(),
            calibration=self.calibration,
            path=path,
            bag=self.bag,
        )

    def snapshot(self) -> Checkpoint:
        """A copy with the latest weights. It leaves out the validations of earlier ones."""
        history, validations = self.log.history, list(self.log.history.validations)
        if history.best and history.best.step != self.log.step:
            validations = [one for one in validations if one.step == self.log.step]
        log = replace(
            self.log, history=History(list(history.intervals), validations, history.last_is_best)
        )
        arrays = {name: values.copy() for name, values in self._arrays().items()}
        weights, tokenizer = self.weights.copy(), self.corpus.tokenizer
        return Checkpoint(weights, tokenizer, log, arrays, bag=self.bag)

    def figures(self) -> dict[str, Any]:
        """The keys of `train --json`, but for the baselines."""
        path = str(self.autosave.output.path) if self.autosave else None
        model = {"checkpoint": path, "cell": self.config.cell, "parameters": self.config.parameters}
        return model | {"device": self.trainer.device} | self.log.summary()
