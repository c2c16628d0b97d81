"""A run: everything that changes in training. Saving it is all that resuming exactly takes.

There is no generator state or position in the data: both follow from the seed and the step.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from charrnn.backends.workers import Workers
from charrnn.network.checkpoint import Checkpoint, checking
from charrnn.network.dropout import Dropout
from charrnn.network.parameters import Parameters
from charrnn.ngrams.imitation import ImitatingBatches
from charrnn.system.arrays import Array
from charrnn.system.outputs import Output
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus
from charrnn.training.autosave import Autosave
from charrnn.training.carry import refill_history
from charrnn.training.devices import trainer_kind
from charrnn.training.history import History
from charrnn.training.job import Job
from charrnn.training.log import RunLog

Ending = Literal["budget", "patience", "asked", "stopped", "diverged"]


class Run:
    """Every run starts from a checkpoint. That of a new run holds only its first weights."""

    def __init__(
        self, job: Job, corpus: Corpus, batches: Batches, log: RunLog, saved: Checkpoint
    ) -> None:
        self.corpus, self.batches, self.log = corpus, batches, log
        self.config, self.ranks, self.note = saved.weights.config, job.ranks, job.reader.note
        backend = job.load_backend(self.config, log.recipe.settings())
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
        self.workers = Workers(backend, self.ranks.threads(recipe.threads), job.stop)
        self.trainer = trainer_kind(recipe.backend, batches)(
            self.weights,
            self.workers,
            recipe.optimizer,
            recipe.weight_decay,
            recipe.clip,
            Dropout(recipe.dropout, recipe.weight_dropout, recipe.seed),
            row_rate=(recipe.ngram_lr or 0) / recipe.lr,
            row_decay=(recipe.ngram_decay or 0) / recipe.copies / recipe.lr,
            ranks=self.ranks,
        )
        self.carry = self.trainer.network.zero_state(recipe.batch * recipe.copies)
        if saved.state:
            with checking(saved.path):
                self._restore(saved.state)
            refill_history(self.carry.history, self.batches, log.step)

        self.autosave: Autosave | None = None
        self.ending: Ending | None = None
        self.has_just_validated = False

    def _arrays(self) -> dict[str, Array]:
        """A checkpoint's state. These are the run's own arrays, but for the carry with tables."""
        self.trainer.fetch()
        tables, adagrad = self.weights.tables, self.trainer.adagrad
        arrays = {"latest": self.weights.flat, "moments": self.trainer.optimizer.moments}
        if tables and adagrad:
            arrays |= {"ngram_rows": tables.rows, "ngram_sums": adagrad.sums}
        return arrays | {"carry": self.carry.to_tensor(bool(tables))}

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
        self.trainer.fetch()
        slabs, contexts, *_ = self.carry
        adagrad, moments = self.trainer.adagrad, self.trainer.optimizer.moments
        if adagrad:
            are_ngrams = contexts.min() >= 0 and contexts.max() < len(adagrad.sums)
            if not (are_ngrams and adagrad.sums.min() > 0):
                return False
        return all(np.isfinite(x).all() for x in (moments, slabs)) and self.weights.are_sound()

    def save_to(self, output: Output, holds_this_run: bool) -> None:
        self.autosave = Autosave(self.checkpoint(), self.log, output, self.note, holds_this_run)

    def checkpoint(self) -> Checkpoint:
        """The run with its best weights. The checkpoint shares its arrays with the run."""
        path = self.autosave.output.path if self.autosave else None
        parts = self.log.to_json(), self._arrays(), self.calibration, path, self.bag
        return Checkpoint(self.best or self.weights, self.corpus.tokenizer, *parts)

    def snapshot(self) -> Checkpoint:
        """A copy with the latest weights. It leaves out the validations of earlier ones."""
        log, history = self.log, self.log.history
        if history.best and history.best.step != log.step:
            now = [one for one in history.validations if one.step == log.step]
            log = replace(log, history=History(history.intervals, now))
        arrays = {name: values.copy() for name, values in self._arrays().items()}
        weights, tokenizer = self.weights.copy(), self.corpus.tokenizer
        return Checkpoint(weights, tokenizer, log.to_json(), arrays, bag=self.bag)

    def figures(self) -> dict[str, Any]:
        """The keys of `train --json`, but for the baselines."""
        path = str(self.autosave.output.path) if self.autosave else None
        model = {"checkpoint": path, "cell": self.config.cell, "parameters": self.config.parameters}
        return model | {"device": self.trainer.device} | self.log.summary()
