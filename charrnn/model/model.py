"""All that it takes to use a trained model."""

from dataclasses import dataclass

from charrnn.model.config import ModelConfig
from charrnn.model.parameters import Parameters
from charrnn.text.options import TextOptions
from charrnn.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Model:
    weights: Parameters
    vocabulary: Vocabulary
    text: TextOptions

    @property
    def config(self) -> ModelConfig:
        return self.weights.config
