"""Samples that are true to their label.

The labels share one network, so the names of a small label come to sound like those of the large
ones. The model's classifier is better at telling them apart. So each sample is drawn from among
several candidates, and one that the classifier takes for another label has less chance.

Say that an Irish candidate gets 0.1 for Irish and 0.4 for English, with all labels equally likely.
It weighs (0.1 / 0.4) to the power of the guidance. One that gets most for Irish weighs 1, however
much it gets. So nothing is gained by caricature, such as an O' in every name.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.jobs.write.drafts import Piece
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler
from charrnn.settings.options import CANDIDATES, GUIDANCE
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

Classifier = Callable[[Sequence[str]], Array]  # the probabilities, as (text, label)
LEAST_RATIO = 1e-30


class Guidance(NamedTuple):
    strength: float
    classifier: Classifier

    def log_weights(self, prompt: Prompt, new_texts: Sequence[Piece]) -> Array:
        probabilities = self.classifier([prompt.own_prefix + text for text in new_texts])
        likelihoods = probabilities / prompt.predictor.prior
        ids = {name: place for place, name in enumerate(prompt.label_names)}
        own = likelihoods[np.arange(len(new_texts)), [ids[text.label] for text in new_texts]]
        return self.strength * np.log(np.maximum(own / likelihoods.max(axis=1), LEAST_RATIO))

    def chosen(self, prompt: Prompt, sampler: Sampler, samples: list[Piece]) -> list[Piece]:
        """One of each run of CANDIDATES samples, which have the same label."""
        new_texts = [Piece(one[len(prompt.prefix) :], one.ending, one.label) for one in samples]
        log_weights = self.log_weights(prompt, new_texts).reshape(-1, CANDIDATES)
        places = (log_weights + sampler.random.gumbel(size=log_weights.shape)).argmax(axis=1)
        return [samples[CANDIDATES * run + place] for run, place in enumerate(places.tolist())]


def guidance_for(
    asked: float | None, prompt: Prompt, each_label: bool, sampler: Sampler, classifier: Classifier
) -> Guidance | None:
    """`asked` is the value of --guidance."""
    if asked and not prompt.predictor.tokenizer.labels:
        raise UsageError("This model has no labels. Leave out --guidance.")
    if asked and sampler.is_greedy:
        raise UsageError(
            "--guidance chooses among several samples, and these would all be the same. "
            "Use a --temperature above 0, and no --top-k 1."
        )
    has_label = each_label or prompt.label is not None
    if asked is None and has_label and sampler.temperature not in (0, 1):
        asked = GUIDANCE
    return Guidance(min(asked, 1e30), classifier) if asked else None
