"""Keeping the people of a prefix in the story.

A temperature below 1 favours what is likely, and the first letter of a name never is. So after
"Ysolde was asleep. ", a sample would talk only of "she" and "the Doctor". To make up for that, the
Y at the start of a word is *lifted*, and so is each further letter of the name. The lift grows
while none of the names is used, and falls back when one is.
"""

import re
from collections.abc import Sequence

import numpy as np

from charrnn.corpus.vocabulary import Vocabulary
from charrnn.predict.passages import BEHIND, ends_in_title
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import NATS, Scorer
from charrnn.system.arrays import Array

REACH = 1000  # The names are those in so many characters, at the end of the prefix.
HIGHEST, RISING = 8.0, 300  # The lift rises to so many nats, over so many characters.
STRANGE = 2.5  # nats a character. In small letters, a common word costs the model less.

WORD = re.compile(r"[^\W\d_]+")
_LAST_LETTERS = re.compile(r"(?<![^\W\d_])[^\W\d_]*\Z")


def strangeness(words: Sequence[str], predictor: Predictor) -> list[float]:
    """What each word and the space after it cost the model, in nats a character."""
    if not words:
        return []
    texts = [" ", *(f" {predictor.options.apply(word)} " for word in words)]
    first, *losses = Scorer(predictor).examples(texts, [None] * len(texts))[:, NATS]
    return [(nats - first) / (len(word) + 1) for word, nats in zip(words, losses, strict=True)]


def names_in(prefix: str, predictor: Predictor) -> list[str]:
    """The words with a capital, but for titles and for common words that start a sentence."""
    text, sure, unsure = prefix[-REACH:], list[str](), list[str]()
    for found in WORD.finditer(text):
        word, following = found[0], text[found.end() : found.end() + 2]
        before = text[: found.start()].rstrip(" ")[-BEHIND:]
        # Of "Captain Vorlane" or "Mr. Grey", only the last word counts.
        is_before_a_name = following[:1] == " " and following[1:].isupper()
        is_title = is_before_a_name or ends_in_title(word + following[:1])
        is_inside = before[-1:].islower() or before[-1:] == "," or ends_in_title(before)
        if word.istitle() and len(word) > 2 and not is_title:
            (sure if is_inside else unsure).append(word)
    costs = strangeness([word.lower() for word in unsure], predictor)
    sure += [word for word, cost in zip(unsure, costs, strict=True) if cost > STRANGE]
    known = set(predictor.tokenizer.vocabulary.characters)
    return [name for name in dict.fromkeys(sure) if known.issuperset(name)]


class People:
    def __init__(
        self, names: Sequence[str], prefix: str, vocabulary: Vocabulary, strength: float
    ) -> None:
        self._names, self._prefix, self._strength = names, prefix[-RISING:], strength
        self._symbols, self._longest = len(vocabulary), max(map(len, names))
        self._next = dict[str, list[int]]()  # For each start of a name, the ids that go on with it.
        endings = vocabulary.encode(WORD.sub("", vocabulary.characters)).tolist()
        for name in names:
            self._next.setdefault(name, []).extend(endings)  # or Ilsabet would become Ilsabetter
            for length, letter in enumerate(vocabulary.encode(name).tolist()):
                self._next.setdefault(name[:length], []).append(letter)

    def lifts(self, texts: Sequence[str]) -> Array:
        """(text, vocab): the nats to add for the character after each of these new texts."""
        lifts = np.zeros((len(texts), self._symbols), np.float32)
        for row, new in enumerate(texts):
            text = (self._prefix + new[-RISING:])[-RISING:]
            begun = _LAST_LETTERS.search(text, max(0, len(text) - self._longest))
            if begun and begun[0] in self._next:
                since = len(text) - max(0, *map(text.rfind, self._names))
                # "Th" may still be "The", but "Thori" can only be Thorin.
                lift = HIGHEST * (since / RISING) ** 2 + len(begun[0]) ** 2
                lifts[row, self._next[begun[0]]] = lift
        return self._strength * lifts
