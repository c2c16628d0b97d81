"""Letter case alone should not make a line gibberish, so it is also read in its *usual case*.

"VAN DYKE" could be "Van dyke", "van dyke", "Van Dyke" or "VAN DYKE". The model reads the start of
each, and the likeliest is the usual case. It is the same however the line was typed.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from charrnn.corpus.tokenizer import Tokenizer
from charrnn.predict.bag_features import in_capitals
from charrnn.predict.scorer import NATS, Scorer
from charrnn.predict.shortlist import shortlist
from charrnn.system.arrays import Array

START = 24  # So many characters decide the case of a line.
_OPENING = re.compile(r"(?:^|[.!?]\s|\n)\W*\w")  # of a sentence, up to its first letter


def as_sentences(text: str) -> str:
    return _OPENING.sub(lambda opening: opening[0].upper(), text)


def cases_of(tokenizer: Tokenizer) -> list[Callable[[str], str]]:
    """The cases that this model could find usual. Each is made from a text in small letters."""
    known = tokenizer.vocabulary.characters
    has_small, has_capitals = known != known.upper(), known != known.lower()
    if tokenizer.options.lower or not (has_small or has_capitals):
        return []
    if has_small and has_capitals:
        return [as_sentences, str.lower, str.title, str.upper]
    return [str.lower if has_small else str.upper]


def in_usual_case(scorer: Scorer, texts: Sequence[str]) -> list[str]:
    """Each text in its usual case. A model with labels tries them under the likeliest label."""
    saved = scorer.predictor.saved
    cases = cases_of(saved.tokenizer)
    if not cases:
        return list(texts)
    smalls = [in_capitals(text).lower() for text in texts]
    starts = [[case(small[:START]) for case in cases] for small in smalls]
    chosen = [cases[0]] * len(texts)
    if rows := [row for row, own in enumerate(starts) if len(set(own)) > 1]:
        labels = shortlist(saved, [smalls[row] for row in rows])[:, 0].tolist()
        label_of = dict(zip(rows, labels, strict=True))
        trials = list(dict.fromkeys((one, label_of[row]) for row in rows for one in starts[row]))
        tallies = scorer.under_labels(
            [start for start, _ in trials], np.array([[label] for _, label in trials])
        )
        nats = dict(zip(trials, tallies[:, 0, NATS].tolist(), strict=True))
        for row in rows:
            own = [nats[start, label_of[row]] for start in starts[row]]
            chosen[row] = cases[own.index(min(own))]
    return [
        unicodedata.normalize("NFC", case(small))
        for case, small in zip(chosen, smalls, strict=True)
    ]


def in_both_cases(
    scorer: Scorer, texts: Sequence[str], usual: Sequence[str], labels: Sequence[str | None]
) -> tuple[Array, Array]:
    """A tally for each text as it is typed, and one for it in its usual case."""
    typed = scorer.examples(texts, labels)
    rows = [row for row, text in enumerate(texts) if text != usual[row]]
    recased = typed.copy()
    recased[rows] = scorer.examples([usual[row] for row in rows], [labels[row] for row in rows])
    return typed, recased
