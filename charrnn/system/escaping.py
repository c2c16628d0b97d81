"""Making users' text safe to show."""

import re
import unicodedata

END = "\r"  # Texts are read with LF line ends, so this can only be the end of a record.
SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥", END: "∎"}
NAMES = {" ": "space", "\n": "newline", "\t": "tab"}
# Control characters, line and paragraph separators, and those that reorder what follows them.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"


def escaped(text: str, one_line: bool = False) -> str:
    """Writes unsafe characters as Python escapes. In one line, tabs and line breaks are unsafe."""
    unsafe = rf"[\t\n{_UNSAFE}]" if one_line else f"[{_UNSAFE}]"
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text)


def character_name(char: str, boundary: str | None = None) -> str:
    """Returns a readable name for a character that is shown by itself, such as "␣ space"."""
    if char in (boundary, END):
        return "∎ end"
    if char in NAMES:
        return f"{SIGNS[char]} {NAMES[char]}"
    return sign(char) if char.isprintable() else f"U+{ord(char):04X}"


def sign(char: str) -> str:
    """Returns a visible sign, for a line in which each character needs a place of its own."""
    if unicodedata.category(char)[0] == "M":
        return "◌" + char
    return char if char.isprintable() else SIGNS.get(char, "�")
