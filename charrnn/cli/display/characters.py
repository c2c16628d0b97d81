"""Single characters, made visible."""

import unicodedata

END = "\r"  # Texts are read with LF line ends, so this can only be the end of a record.
SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥", END: "∎"}
NAMES = {" ": "space", "\n": "newline", "\t": "tab"}


def name(char: str, boundary: str | None = None) -> str:
    """For a table's row."""
    if char in (boundary, END):
        return "∎ end"
    if char in NAMES:
        return f"{SIGNS[char]} {NAMES[char]}"
    return sign(char) if char.isprintable() else f"U+{ord(char):04X}"


def sign(char: str) -> str:
    """For a line of text in which each character must keep a place of its own."""
    if unicodedata.category(char)[0] == "M":
        return "◌" + char
    return char if char.isprintable() else SIGNS.get(char, "�")
