"""Where a sample of running text starts and ends, when it was given no length.

It starts as if a paragraph had just ended. Once it is long enough, it ends at the first good place.
The longer it has run, the more places are good enough.
"""

import re
from collections.abc import Iterator

from charrnn.predict.predictor import Predictor
from charrnn.predict.sampler import probabilities
from charrnn.settings.options import LENGTHS

# From so many characters on, a passage may end with:
SPEECH = LENGTHS["text"]  # a sentence that also ends its line or its quotation
SENTENCE = SPEECH + 100  # any sentence, or any paragraph
LINE = 2 * SPEECH
WORD = LINE + 100
LONGEST = WORD + 100

BEHIND = AHEAD = 8  # characters around a place, which decide whether it is an end
LIKELY = 0.1  # If a blank line follows so many sentences that end a line, it parts the paragraphs.

MARKS, WIDE_MARKS = ".!?…।؟", "。！？"  # No space follows the wide ones.
CLOSERS = "\"'”’»)_」』"
_SHORT_WORD = re.compile(r"(?<![^\W_])[^\W_]{1,3}\.\Z")
_SENTENCE_END = re.compile(
    rf"[{MARKS}][{CLOSERS}]*(?=\s)|[{WIDE_MARKS}][{CLOSERS}]*(?![{CLOSERS}{WIDE_MARKS}])"
)


def opening(predictor: Predictor) -> str:
    """The end of a sentence, and what this model expects between two paragraphs."""
    tokenizer = predictor.tokenizer
    marks = [mark for mark in "。." if mark in tokenizer.vocabulary.characters]
    if not marks:
        return ""
    text = marks[0] + tokenizer.opening
    following = probabilities(predictor.logits_after(predictor.read(text, None)))[0]
    return text + "\n" if following[tokenizer.vocabulary.encode("\n")[0]] > LIKELY else text


def passage_end(text: str, before: int, known: str) -> int | None:
    """The first place in `text` where a passage may end. It had `before` more characters ahead.

    The first BEHIND and the last AHEAD characters only serve to judge the others. `known` is the
    model's alphabet.
    """
    if before + len(text) < SPEECH:
        return None
    has_sentences = any(mark in known for mark in MARKS + WIDE_MARKS)
    sooner = 0 if has_sentences else LINE - SPEECH
    ends = [
        *_sentence_ends(text),
        *((found.end(), SENTENCE) for found in re.finditer(r"\S(?=\n\n)", text)),
        *((found.end(), LINE - sooner) for found in re.finditer(r"\S(?=\n)", text)),
        *((found.end(), WORD - sooner) for found in re.finditer(r"\S(?=\s)", text)),
    ]
    places = (at for at, least in ends if max(BEHIND, least - before) <= at <= len(text) - AHEAD)
    return min(places, default=None)


def ends_in_title(text: str) -> bool:
    """Whether it ends as "Mr." or an initial does."""
    found = _SHORT_WORD.search(text)
    return found is not None and found[0][0].isupper()


def _sentence_ends(text: str) -> Iterator[tuple[int, int]]:
    """The place after each sentence, and the least length of a passage that ends there."""
    for found in _SENTENCE_END.finditer(text):
        at, last = found.end(), found[0][-1]
        following = text[at : at + AHEAD]
        goes_on = last != "." and following.lstrip()[:1].islower()  # as in: "Why?" he asked.
        if not goes_on and not ends_in_title(text[max(0, at - BEHIND) : at]):
            yield at, SPEECH if last in CLOSERS or following[:1] == "\n" else SENTENCE
