"""What a text has lost, and so what each of its characters may have been."""

import contextlib
import functools
import unicodedata
from dataclasses import dataclass

from charrnn.corpus.tokenizer import Tokenizer
from charrnn.files.decoding import clean
from charrnn.system.errors import UsageError


@functools.cache
def bare(letter: str) -> str:
    """A letter without its marks. Unicode takes ế apart, but ł is only named L WITH STROKE."""
    first, *marks = list(unicodedata.normalize("NFD", letter))
    if not (first.isalpha() and all(map(unicodedata.combining, marks))):
        return letter
    with contextlib.suppress(KeyError):
        return unicodedata.lookup(unicodedata.name(first, "").partition(" WITH ")[0])
    return first


@dataclass
class Damage:
    """These are the options of `restore`."""

    accents: bool = False
    case: bool = False
    spaces: bool = False
    fill: str | None = None

    def __post_init__(self) -> None:
        self.fill = self.fill and clean(self.fill, "--fill")

    def require_ability(self, tokenizer: Tokenizer) -> None:
        known = tokenizer.vocabulary.characters
        if not (self.accents or self.case or self.spaces or self.fill is not None):
            raise UsageError("Say what the text has lost: --accents, --case, --spaces or --fill.")
        if self.fill is not None and (len(self.fill) != 1 or self.fill.isspace()):
            raise UsageError("--fill takes the one character that marks a gap, such as _ or ?.")
        if self.case and tokenizer.options.lower:
            raise UsageError("--case needs a model that knows capitals. Train it without --lower.")
        has_both_cases = known not in (known.lower(), known.upper())
        for is_lacking, option, what in (
            (self.accents and known == "".join(map(bare, known)), "--accents", "accented letters"),
            (self.case and not has_both_cases, "--case", "both capitals and small letters"),
            (self.spaces and " " not in known, "--spaces", "spaces"),
        ):
            if is_lacking:
                raise UsageError(f"{option} needs a model that was trained on a text with {what}.")

    def _may_become(self, letter: str, char: str) -> bool:
        """Whether the damage can turn `letter` into `char`. Both σ and ς become Σ."""
        forms = {letter, bare(letter)} if self.accents else {letter}
        if self.case:  # The small form of İ is an i, and a dot of its own.
            forms |= {other for form in forms for other in (form.upper(), form.lower()[0])}
        return char in forms

    def choices(self, char: str, tokenizer: Tokenizer) -> list[tuple[str, str]]:
        """What `char` may have been: each as the model reads it, and as it is printed."""
        known, options = tokenizer.vocabulary.characters, tokenizer.options
        if char == self.fill:
            origins = [c for c in known if c not in "\r\n"] or [char]
        else:
            letters = known + known.upper() if options.lower else known  # It reads "Á" as "á".
            others = (letter for letter in letters if self._may_become(letter, char))
            origins = [*dict.fromkeys([char, *others])]
        pairs = [(options.apply(one)[:1] or one, one) for one in origins]
        # In running text, a line may have ended at any space.
        if not options.boundary and " " in known and "\n" in known:
            pairs += [(" " if one == "\n" else "\n", one) for one in origins if one in " \n"]
        # To a model of lines, a line break inside a cell is a space.
        return [(" " if read == options.boundary else read, one) for read, one in pairs]

    def signs_of_health(self, text: str) -> int:
        """How much it still has of what it is said to have lost, by the option that finds least."""
        counts = []
        if self.accents:
            counts.append(sum(bare(char) != char for char in text if not char.isascii()))
        if self.case:
            counts.append(min(sum(map(str.isupper, text)), sum(map(str.islower, text))))
        if self.spaces:
            counts.append(text.count(" "))
        return min(counts, default=0)
