"""Names that a text shows only by using them again and again, since it has lost all its capitals.

Each "the caterpillar" is likelier in small letters. But a model that looks back pays only once for
"Caterpillar", and gains each time that it stands where a name would, as in "said the". So the model
reads several places of a word together, once in each letter case.
"""

import re
from collections import Counter, defaultdict

import numpy as np

from charrnn.predict.people import WORD
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import NATS, Scorer
from charrnn.system.arrays import Array

SHORTEST = 3  # letters in a name
FEWEST, MOST = 4, 10  # places of a word: that it must have, and that are read
BEFORE, AFTER = 40, 25  # characters that are read at each
HOPELESS = -4.5  # A word is not tried if the log-odds of its capital are lower, on average.
TOGETHER = 0.3  # Two words are tried as one name if they make up this share of the rarer one.
MARGIN = 3.0  # nats by which the capitals must win
# In text that is unlike its own, the model takes any new word for a name.
FAMILIAR, SAMPLE = 1.25, 4000  # times its validation loss, on so many characters


def recurring_names(text: str, log_odds: Array, predictor: Predictor) -> list[str]:
    """`log_odds` are those of a capital at each character of `text`, or −∞ if it was not lost."""
    saved = predictor.saved
    val_loss = saved.log and saved.log.summary()["val_loss"]
    if not (val_loss and saved.config.lookback) or predictor.options.boundary:
        return []
    places = _places(text, log_odds)
    sample = text[max(0, len(text) - SAMPLE) // 2 :][:SAMPLE]
    if not places or _nats([sample], predictor)[0] > FAMILIAR * val_loss * len(sample):
        return []
    pairs = _winners(text, {key: starts for key, starts in places.items() if " " in key}, predictor)
    # "Time Traveller" says nothing about "time" in other places.
    taken = {at for key in pairs for one in places[key] for at in (one, one + key.index(" ") + 1)}
    rest = {key: [at for at in places[key] if at not in taken] for key in places if " " not in key}
    singles = _winners(
        text, {key: own for key, own in rest.items() if len(own) >= FEWEST}, predictor
    )
    return [words.title() for words in pairs + singles]


def is_inside_a_sentence(text: str, start: int) -> bool:
    """Whether the word at `start` follows another, or a comma."""
    return re.fullmatch(r"[\w,]\s", text[max(0, start - 2) : start]) is not None


def _winners(text: str, places: dict[str, list[int]], predictor: Predictor) -> list[str]:
    trials = [_passages(text, words, starts) for words, starts in places.items()]
    nats, winners = iter(_nats([one for passages in trials for one in passages], predictor)), []
    for words, passages in zip(places, trials, strict=True):
        as_a_name, *others = (next(nats) for _ in passages)
        if as_a_name + MARGIN < min(others):
            winners.append(words)
    return winners


def _nats(texts: list[str], predictor: Predictor) -> list[float]:
    if not texts:
        return []
    with predictor.start(sum(map(len, texts)), len(texts)):
        return Scorer(predictor).examples(texts, [None] * len(texts))[:, NATS].tolist()


def _places(text: str, log_odds: Array) -> dict[str, list[int]]:
    """Where each word, or pair of words, that is worth trying stands inside a sentence."""
    found = [
        (one[0].lower(), one.start()) for one in WORD.finditer(text) if len(one[0]) >= SHORTEST
    ]
    counts, places = Counter(word for word, _ in found), defaultdict[str, list[int]](list)
    for (word, start), (following, its_start) in zip(found, [*found[1:], ("", 0)], strict=False):
        if is_inside_a_sentence(text, start) and log_odds[start] > -np.inf:
            places[word].append(start)
            if text[start + len(word) : its_start] in (" ", "\n"):
                places[f"{word} {following}"].append(start)

    def is_worth_trying(words: str, starts: list[int]) -> bool:
        if len(starts) < max(FEWEST, TOGETHER * min(counts[word] for word in words.split())):
            return False
        odds = [log_odds[np.add(starts, at)] for at in {0, words.find(" ") + 1}]
        return min(own.mean() for own in odds) > HOPELESS

    return {words: starts for words, starts in places.items() if is_worth_trying(words, starts)}


def _passages(text: str, words: str, starts: list[int]) -> list[str]:
    """Its places, joined: first with every word a name, and then in each other way."""
    chosen = [starts[at] for at in np.unique(np.linspace(0, len(starts) - 1, MOST).astype(int))]
    befores = [text[max(0, start - BEFORE) : start].partition(" ")[2] for start in chosen]
    afters = [
        text[start + len(words) : start + len(words) + AFTER].rpartition(" ")[0] for start in chosen
    ]
    first, space, second = words.partition(" ")
    forms = [words.title(), words, words.capitalize(), first + space + second.title()]
    return [
        " ".join(before + form + after for before, after in zip(befores, afters, strict=True))
        for form in dict.fromkeys(forms)
    ]
