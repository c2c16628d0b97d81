"""The bag of n-grams as it is stored. `jobs/classify/` fits it and uses it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from charrnn.checkpoint.layout import WEIGHTS, Tensors
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.network.parameters import is_sound
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.files.text_options import RECORD_MARK
from charrnn.system.arrays import Array

BAG = WEIGHTS + "bag."  # The names of its tensors start so.

# Every stored bag reads a text in this way.
ORDER = 5  # the characters in the longest n-gram
LONGEST_TEXT = 100_000  # The rest of a longer one is not read, which bounds the memory.
START = RECORD_MARK  # It stands before each text. No clean text holds it.


class Accuracy(NamedTuple):
    """It is measured on examples that the bag had not seen."""

    examples: int
    right: float  # the fraction of them that got their label
    commonest: float  # the fraction that have the commonest label


class Bag(NamedTuple):
    alphabet: Vocabulary
    ngrams: Ngrams
    importance: Array  # (n-gram,)
    W: Array  # (n-gram, label): a text's vector times this gives its logits
    counts: Array  # (label,): the examples of each. After fine-tuning, the network's differ.
    familiarity: Array  # (examples,): that of some which it had not learned, for --unsure
    # A bag that an earlier version stored has none of these three.
    merges_i: bool  # It reads İ as I.
    is_even: bool  # Its familiarity does not favour the common labels.
    accuracy: Accuracy | None

    def facts(self) -> dict[str, Any]:
        return {
            "characters": self.alphabet.characters,
            "merges_i": self.merges_i,
            "is_even": self.is_even,
            "accuracy": self.accuracy,
        }

    def to_tensors(self) -> Tensors:
        named = {
            "importance": self.importance,
            "W": self.W,
            "counts": self.counts,
            "familiarity": self.familiarity,
        }
        named["keys"] = self.ngrams.to_tensor()
        return {BAG + name: values for name, values in named.items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors, facts: Mapping[str, Any], labels: int) -> Self:
        """Raises a ValueError, unless `to_tensors` and `facts` gave these."""
        characters = facts["characters"]
        arrays = [
            tensors[BAG + name] for name in ("keys", "importance", "W", "counts", "familiarity")
        ]
        keys, importance, W, counts, familiarity = arrays
        rows = len(keys)
        if not (
            [x.shape for x in arrays]
            == [(rows, 3), (rows,), (rows, labels), (labels,), (familiarity.size,)]
            and counts.min() >= 1
            and all(map(is_sound, arrays))
            and START in characters
        ):
            raise ValueError("its bag of n-grams holds an impossible value")
        alphabet = Vocabulary(characters)
        ngrams = Ngrams.from_tensor(keys, len(alphabet))
        merges_i, is_even = bool(facts.get("merges_i")), bool(facts.get("is_even"))
        accuracy = Accuracy(*facts["accuracy"]) if facts.get("accuracy") else None
        if accuracy and not (accuracy.examples > 0 and all(0 <= x <= 1 for x in accuracy[1:])):
            raise ValueError("its accuracy is impossible")
        return cls(
            alphabet, ngrams, importance, W, counts, familiarity, merges_i, is_even, accuracy
        )
