"""What one language's sources need before they are fit to learn from.

Each function takes the paragraphs of a book, and returns better ones.
"""

import html
import re
import statistics

OLD_ACCENTS = re.compile(r"\b(?:[áéóú]|fu[éí]|fuése|[dv]ió|[vt]í|fé|piés?)\b", re.IGNORECASE)
PLAIN = str.maketrans("áéíóúÁÉÍÓÚ", "aeiouAEIOU")


def as_it_is(paragraphs: list[str]) -> list[str]:
    return paragraphs


def spanish(paragraphs: list[str]) -> list[str]:
    """Today's accents, and a real dash in dialogue.

    A book that writes "habia" is left out. Its "hacia" may be either of two words today.
    """
    text = "\n".join(paragraphs)
    if 5 * text.count(" habia ") > text.count(" había "):
        return []
    text = OLD_ACCENTS.sub(lambda word: word[0].translate(PLAIN), text)
    text = re.sub(r"(?<=[\s!?.,])-(?=\S)|(?<=\S)-(?=[\s.,;:])", "—", text)
    return _with_guillemets(re.sub("(?<=[¡¿]) ", "", text)).split("\n")


def russian(paragraphs: list[str]) -> list[str]:
    """Whole paragraphs, with no HTML entity, footnote or editor's remark."""
    if statistics.mean(paragraph[:1].islower() for paragraph in paragraphs) > 0.4:
        paragraphs = _unwrapped(paragraphs)
    text = html.unescape("\n".join(paragraphs))
    text = re.sub(r" ?\[[^]\n]*\]| ?\{[^}\n]*\}|[<>]", "", text)
    return _with_guillemets(text).split("\n")


def _unwrapped(lines: list[str]) -> list[str]:
    """A paragraph ends with a sentence, in a short line or before a line of dialogue."""
    full, paragraphs = statistics.median(map(len, lines)), [""]
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        paragraphs[-1] += f" {line}"
        ends_sentence = line.rstrip().endswith(tuple('.!?…:"»'))
        if ends_sentence and (len(line) < 0.85 * full or following.startswith(tuple("-–—"))):
            paragraphs.append("")
    return paragraphs


def _with_guillemets(text: str) -> str:
    return re.sub(r'(?<![^\s(—])"(?=\S)', "«", text).replace('"', "»")
