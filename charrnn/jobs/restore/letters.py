"""How people type a letter that their keyboard lacks, and what a change of case makes of it."""

import contextlib
import functools
import unicodedata

# Unicode does not have these. They are in small letters.
SPELLINGS = {
    "ä": ["ae"],
    "ö": ["oe"],
    "ü": ["ue"],
    "å": ["aa"],
    "ø": ["oe"],
    "æ": ["ae"],
    "œ": ["oe"],
    "þ": ["th"],
    "ð": ["d", "dh"],
    "đ": ["dj"],
    "ə": ["e"],
    "ŋ": ["n", "ng"],
}
DOTTED_I = {"i": "İ", "İ": "i", "ı": "I", "I": "ı"}  # the other case in Turkish and Azeri


@functools.cache
def bare(letter: str) -> str:
    """A letter without its marks. Unicode takes ế apart, but ł is only named L WITH STROKE."""
    first, *marks = list(unicodedata.normalize("NFD", letter))
    if not (first.isalpha() and all(map(unicodedata.combining, marks))):
        return letter
    with contextlib.suppress(KeyError):
        return unicodedata.lookup(unicodedata.name(first, "").partition(" WITH ")[0])
    return first


@functools.cache
def typed_forms(letter: str) -> frozenset[str]:
    """What may be typed for it, such as a and ae for ä. A plain letter has no such form."""
    small = letter.lower()
    spellings = [*SPELLINGS.get(small, [])]
    # By way of its capital, ı becomes i, and ß ss. A ligature comes apart.
    plain = unicodedata.normalize("NFKC", small).upper().lower()
    if plain.isascii() and letter.isalpha() and len(plain) <= 2:
        spellings.append(plain)
    if letter != small:
        spellings = [case(one) for one in spellings for case in (str.upper, str.capitalize)]
    return frozenset({bare(letter), *spellings} - {letter})


def other_cases(text: str) -> set[str]:
    """It in capitals and in small letters, also by the rules of Turkish."""
    return {text.upper(), text.lower(), DOTTED_I.get(text, text)} - {text}
