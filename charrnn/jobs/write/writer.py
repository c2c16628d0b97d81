"""How the next character of a sample is chosen. Every way of sampling goes through this."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from charrnn.engine.network.state import State
from charrnn.jobs.write.guidance import Guidance
from charrnn.predict.decoder import Trail
from charrnn.predict.people import People, names_in
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler, log_sum
from charrnn.predict.tempering import Tempering
from charrnn.system.arrays import Array

ROWS_FOR_A_THREAD = 16


@dataclass
class Writer:
    prompt: Prompt
    sampler: Sampler
    guidance: Guidance | None = None
    may_write: Callable[[str], bool] = bool  # whether the constraints allow a name of the prefix

    @functools.cached_property
    def unfit_first(self) -> Array:
        """The ids that cannot come first. So an example is never empty."""
        prompt, unfit = self.prompt, ""
        if prompt.boundary and not prompt.own_prefix:
            known = prompt.vocabulary.characters
            unfit = "".join(char for char in known if char.isspace() or char in prompt.stops)
        elif prompt.is_passage and not prompt.prefix:
            unfit = "\n"
        if set(prompt.vocabulary.characters) <= set(unfit):
            unfit = ""
        return prompt.vocabulary.encode(unfit)

    @functools.cached_property
    def _people(self) -> People | None:
        """Only a model that looks back can finish a name that it has never met."""
        prompt, predictor = self.prompt, self.prompt.predictor
        strength = Tempering.at(self.sampler.temperature).strength
        if prompt.boundary or not (strength and predictor.saved.config.lookback):
            return None
        names = list(filter(self.may_write, names_in(prompt.prefix, predictor)))
        return People(names, prompt.prefix, prompt.vocabulary, strength) if names else None

    def draw(
        self, state: State, ids: Array, noise: Array, texts: list[str], trail: Trail | None = None
    ) -> Array:
        """Returns `ids` and then the new ones, as (1 + time, rows). `state` moves on in place.

        `noise` is the sampler's, and `texts` has the end of what each row has written.
        """
        block = np.empty((1 + len(noise), len(ids)), np.intp)
        block[0] = ids
        scores = noise.astype(state.slabs.dtype, copy=False)

        def generate(first: int, last: int) -> None:
            self.prompt.predictor.generate_on_threads(
                state,
                block[first : last + 1],
                scores[first:last],
                ROWS_FOR_A_THREAD,
                self.sampler.draw_settings,
                trail.part(slice(first, last), slice(None)) if trail else None,
            )

        if not self._people:
            generate(0, len(scores))
            return block
        for t in range(len(scores)):  # A lift depends on the characters before it.
            scores[t] += self.sampler.temperature * self._people.lifts(texts)
            generate(t, t + 1)
            texts = list(map(str.__add__, texts, self.prompt.vocabulary.decode(block[t + 1])))
        return block

    def log_probabilities(self, logits: Array, texts: Sequence[str], cost: float = np.inf) -> Array:
        """(text, vocab): the chances that `draw` gives. What top-k or top-p cuts loses `cost`."""
        if texts and not texts[0]:
            logits[:, self.unfit_first] = -np.inf
        log_p = self.sampler.log_probabilities(logits, cost)
        if self._people:
            log_p += self._people.lifts(texts)
            log_p -= log_sum(log_p, axis=1)[:, None]
        return log_p
