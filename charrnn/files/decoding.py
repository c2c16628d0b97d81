"""Bytes are decoded a chunk at a time, and then cleaned. Clean text has LF line ends and is NFC."""

import codecs
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator

import webencodings

from charrnn.system.errors import TextError, UsageError

BOM = "\ufeff"
LONGEST_WORD = 1 << 20  # Text with no space in this many characters is cut without one.
MAX_MARKS = 1000  # The time to normalise a run of combining marks grows with its length squared.
JOINERS = "\u200c\u200d\u180e"  # They are part of the spelling of Persian, Hindi and Mongolian.


def decoded(blocks: Iterator[bytes], encoding: str, errors: str, source: str) -> Iterator[str]:
    """Yields the text with its own line ends and any BOM. A BOM overrides `encoding`."""
    codec, head, held, line = codecs.lookup(encoding), b"", "", 1
    while len(head) < 3 and b"\n" not in head and (block := next(blocks, b"")):
        head += block
    try:
        if not codec.name.startswith("utf-32"):  # Its BOM starts as that of UTF-16 does.
            named = webencodings.Encoding(codec.name, codec)
            codec = webencodings.decode(head[:3], named, "ignore")[1].codec_info
        decoder = codec.incrementaldecoder(errors)
        for block in itertools.chain([head], blocks, [b""]):
            text = held + decoder.decode(block, final=not block)
            text.encode()  # A few codecs can produce half a surrogate pair, which is not text.
            held = "\r" if block and text.endswith("\r") else ""  # An LF may follow it.
            if text := text.removesuffix(held):
                yield text
                line += _line_breaks(text)
    except UnicodeError as error:
        place = ""
        if isinstance(error, UnicodeDecodeError):
            line += _line_breaks(held + codec.decode(error.object[: error.start], "ignore")[0])
            place = f": line {line:,} has the byte 0x{error.object[error.start]:02X}"
        others = [name for name in ("cp1252", "mac-roman", "cp1251") if name != codec.name][:2]
        raise TextError(
            f"{source} is not valid {codec.name}{place}. Name its --encoding, such as "
            f"{' or '.join(others)}, or add --encoding-errors replace or ignore."
        ) from error


def _line_breaks(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns


def cleaned(chunks: Iterable[str], source: str) -> Iterator[str]:
    """Yields clean text, cut only where NFC and lower-casing cannot reach across the cut."""
    newlines, held = io.IncrementalNewlineDecoder(None, translate=True), ""
    for chunk in chunks:
        text = held + newlines.decode(chunk, final=True)
        cut = max(text.rfind("\n") + 1, text.rfind(" "), 0)
        if len(text) - cut > LONGEST_WORD:  # This is one endless word, such as a genome.
            last = range(len(text) - 1, len(text) - 100, -1)
            cut = next((at for at in last if not _may_combine(text[at])), len(text))
        held = text[cut:]
        if cut:
            yield _normalized(text[:cut], source)
    if held:
        yield _normalized(held, source)


def clean(text: str, what: str) -> str:
    """Cleans a string in the same way as the text of a file. `what` names it in errors."""
    if not isinstance(text, str):
        raise UsageError(f"{what} must be a string, not {text!r:.60}.")
    if text.isascii() and "\r" not in text:  # This is fast, for the many rows of a table.
        return str(text)
    try:  # In an ASCII locale, Python gives the UTF-8 bytes of an argument as surrogates.
        text = text.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise UsageError(f"{what} is not valid UTF-8. Set the terminal to UTF-8.") from error
    return _normalized(text.replace("\r\n", "\n").replace("\r", "\n"), what)


def as_label(text: str, what: str) -> str:
    """A label is clean, and has single spaces between its words."""
    return " ".join(clean(text, what).split())


def _normalized(text: str, source: str) -> str:
    """Returns the text in NFC. Refuses a run of too many combining marks."""
    if text.isascii():
        return text
    # Such a run must fill one of these pieces, so most pieces need only one character tested.
    for at in range(0, len(text), MAX_MARKS // 2):
        if all(map(is_mark, text[at : at + MAX_MARKS // 2])):
            around = text[max(0, at - MAX_MARKS) : at + MAX_MARKS]
            if b"\1" * (MAX_MARKS + 1) in bytes(map(is_mark, around)):
                raise TextError(
                    f"{source} has over {MAX_MARKS:,} combining marks in a row, which is the "
                    "limit. Check that it is text."
                )
    return unicodedata.normalize("NFC", text)


def is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def _may_combine(character: str) -> bool:
    """Marks and joiners belong to the character before, as do Hangul's vowels and finals."""
    return is_mark(character) or character in JOINERS or "\u1160" <= character <= "\u11ff"
