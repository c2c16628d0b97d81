"""Starting from another model's weights."""

import numpy as np

from charrnn.errors import UsageError
from charrnn.model.config import ModelConfig
from charrnn.model.model import Model
from charrnn.model.parameters import Parameters, initial_parameters, symbol_inputs
from charrnn.text.vocabulary import UNKNOWN
from charrnn.training.recipe import MODES, Settings, flag

NEW_CHARACTER_HANDICAP = 3.0  # nats below the average old character, until training lifts it


def inherited(base: Model, asked: Settings) -> Settings:
    """The settings that `base` fixes. Asking for anything else there is refused."""
    config, text = base.config, base.text
    fixed = {key: getattr(config, key) for key in ("cell", "hidden", "layers", "embed")}
    fixed |= {"lower": text.lower, "letters_only": text.letters_only}
    if not any(map(asked.get, MODES)):  # Prose can go on to a list: that only adds a boundary.
        fixed |= {mode: text.mode == mode for mode in MODES}
    for key, value in fixed.items():
        if asked.get(key, value) != value:
            raise UsageError(
                f"--init-from takes {flag(key)} from the model, where it is {value}. "
                f"Leave {flag(key)} out, or train from nothing."
            )
    return fixed


def grown(old: Parameters, config: ModelConfig, seed: int) -> Parameters:
    """`old` with room for more symbols. The logits of the old ones stay exactly as they were."""
    weights, known = initial_parameters(config, seed), old.config.vocab_size
    symbol_inputs(weights)[known:] *= np.std(symbol_inputs(old)) / np.std(symbol_inputs(weights))
    # A new character starts as the average old one, made rarer, so that it takes little from them.
    for name, handicap in (("output.W", 0), ("output.b", NEW_CHARACTER_HANDICAP)):
        weights[name][known:] = np.delete(old[name], UNKNOWN, axis=0).mean(axis=0) - handicap
    for name, values in old.named.items():
        weights[name][tuple(map(slice, values.shape))] = values
    return weights
