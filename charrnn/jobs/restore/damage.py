"""What a text has lost, and so what each of its characters may have been."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from charrnn.corpus.tokenizer import Tokenizer
from charrnn.files.decoding import clean
from charrnn.jobs.restore.letters import other_cases, typed_forms
from charrnn.system.errors import UsageError

# The kinds of thing that may have been lost. A text in capitals has lost its small letters.
KINDS = ACCENT, CAPITAL, SMALL, SPACE = range(4)
# The nats for reading a line break as a space, or the reverse. For less, verse loses its capitals.
REWRAPPING = 4.0


@dataclass
class Damage:
    """These are the options of `restore`."""

    accents: bool = False
    case: bool = False
    spaces: bool = False
    fill: str | None = None

    def __post_init__(self) -> None:
        self.fill = self.fill and clean(self.fill, "--fill")

    @property
    def kinds(self) -> list[int]:
        return [kind for kind in KINDS if (self.accents, self.case, self.case, self.spaces)[kind]]

    def require_ability(self, tokenizer: Tokenizer) -> None:
        known = tokenizer.vocabulary.characters
        if not (self.kinds or self.fill is not None):
            raise UsageError("Say what the text has lost: --accents, --case, --spaces or --fill.")
        if self.fill is not None and (len(self.fill) != 1 or self.fill.isspace()):
            raise UsageError("--fill takes the one character that marks a gap, such as _ or ?.")
        if self.case and tokenizer.options.lower:
            raise UsageError("--case needs a model that knows capitals. Train it without --lower.")
        has_both_cases = known not in (known.lower(), known.upper())
        for is_lacking, option, what in (
            (self.accents and not any(map(typed_forms, known)), "--accents", "accented letters"),
            (self.case and not has_both_cases, "--case", "both capitals and small letters"),
            (self.spaces and " " not in known, "--spaces", "spaces"),
        ):
            if is_lacking:
                raise UsageError(f"{option} needs a model that was trained on a text with {what}.")


class Choice(NamedTuple):
    """One thing that may have stood where the input has one or two characters."""

    read: str  # by the model
    shown: str  # in the output
    kinds: frozenset[int] = frozenset()  # of what it puts back
    cost: float = 0.0


class Origins:
    """It says which of the model's letters the damage could have turned into some characters."""

    def __init__(self, damage: Damage, tokenizer: Tokenizer, dots_count: bool) -> None:
        """`dots_count` if the input has made İ of i, so that its I can only have been ı."""
        self._fill, self._options = damage.fill, tokenizer.options
        self._known = known = tokenizer.vocabulary.characters
        self._letters = defaultdict[str, dict[str, frozenset[int]]](dict)  # by what they became
        dots_count = dots_count and "ı" in known and not damage.accents
        # A model of small letters reads "Á" as "á".
        for letter in known + known.upper() if self._options.lower else known:
            forms = dict.fromkeys(typed_forms(letter) if damage.accents else (), (ACCENT,))
            for form, kinds in [*forms.items(), (letter, ())]:
                cases = other_cases(form) if damage.case else set()
                if form == "i":
                    cases -= {"I"} if dots_count else set() if "ı" in known else {"İ"}
                for other in cases:
                    lost = SMALL if other.isupper() else CAPITAL
                    self._letters[other][letter] = frozenset((*kinds, lost))
            for form, kinds in forms.items():
                self._letters[form][letter] = frozenset(kinds)
        self.pairs = [typed for typed in self._letters if len(typed) == 2]

    def is_gap(self, char: str) -> bool:
        return char == self._fill

    def as_it_is(self, char: str) -> list[Choice]:
        """The choices that change nothing."""
        return self._readings(char, frozenset())

    def of(self, typed: str) -> list[Choice]:
        """The choices that change this character, or this pair."""
        if typed == self._fill:
            letters = {char: frozenset[int]() for char in self._known if char not in "\r\n"}
        else:
            letters = self._letters.get(typed, {})
        return [one for letter, kinds in letters.items() for one in self._readings(letter, kinds)]

    def _readings(self, shown: str, kinds: frozenset[int]) -> list[Choice]:
        options = self._options
        read = options.apply(shown)[:1] or shown
        # To a model of lines, a line break inside a cell is a space.
        choices = [Choice(" " if read == options.boundary else read, shown, kinds)]
        # In running text, a line may have ended at any space.
        if shown in " \n" and not options.boundary and {" ", "\n"} <= set(self._known):
            choices.append(Choice(" " if shown == "\n" else "\n", shown, kinds, REWRAPPING))
        return choices
