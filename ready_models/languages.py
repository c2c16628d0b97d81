"""What differs between the languages: their sources, letters, numbers, names and slurs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mending


class Language(NamedTuple):
    repository: str  # on GitHub
    commit: str
    files: str  # a pattern for its books
    test_authors: tuple[str, ...]  # They are left out, so that their books can serve as tests.
    mend: Callable[[list[str]], list[str]]
    letters: str  # beyond ASCII. A paragraph that has any other is left out.
    numerals: str  # a pattern for the words that may be typed as digits
    kinds_of_name: dict[str, str]  # for renaming.py
    slurs: str  # a pattern, in lower case. A paragraph that matches it is left out.
    settings: dict[str, Any]  # of its run, beyond those that all share


# The slurs include harmless words that contain one, since a model could cut such a word short, and
# words that these novels mostly use as insults.
ENGLISH = Language(
    repository="COST-ELTeC/ELTeC-eng",
    commit="3db3b67",
    files="level1/*.xml",
    test_authors=("Carroll", "Nesbit", "Wells"),
    mend=mending.as_it_is,
    letters="áàâäæçéèêëíîïñóôöœúûüÉ£",
    numerals=(
        r"(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:-\w+)?|three|four|five|six|seven|eight"
        r"|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen)(?: hundred| thousand)?"
    ),
    kinds_of_name={
        "noun": r"\b(?:[Tt]he|[Aa]n?) NAME",
        "surname": r"\b(?:Mrs?\.?|Dr\.|Lord|Captain) NAME",
        "man": r"(?<!\. )NAME(?=[^.!?A-Z]{1,40}\b(?:he|his|himself)\b)",
        "woman": r"(?<!\. )(?<!Miss )(?<!Lady )NAME(?=[^.!?A-Z]{1,40}\b(?:she|her|herself)\b)",
        "place": r"\b(?:at|in) NAME(?!’)",
    },
    slurs=(
        r"nigg|\b(?:negr(?:o|ess)|darke?y|darkies|coons?\b|chinks?\b|chinam[ae]n|coolie|kaff?ir"
        r"|caffre|hottentot|squaws?\b|red-?skin|g[iy]ps(?:y|ie)|jews?\b|jewess|yids?\b"
        r"|sheen(?:y|ies)|dago|wops?\b|mulatt|quadroon|octoroon|half-(?:breed|caste)"
        r"|pi(?:ck|cc)aninn|sambo|blackamoor|fagg?ot|fags?\b|japs?\b|wogs?\b|goll[iy]wog|kike"
        r"|injuns?\b|whor(?:e|ing)|slut|bitch)"
    ),
    settings={"hidden": 448, "time": "90m"},
)

SPANISH = Language(
    repository="COST-ELTeC/ELTeC-spa",
    commit="83e2a22",
    files="level1/*.xml",
    test_authors=("Unamuno", "Valera"),
    mend=mending.spanish,
    letters="áéíóúüñÁÉÍÓÚÜÑ¡¿ªºàèòç",
    numerals=(
        r"(?:trei|cuare|cincue|sese|sete|oche|nove)nta(?: y \w+)?|veint\w+|cuatro|cinco|seis|siete"
        r"|ocho|nueve|diez|once|doce|trece|catorce|quince|\w+cient[oa]s"
    ),
    kinds_of_name={
        "noun": r"\b(?:[Ee]l|[Ll]as?|[Ll]os|del|al) NAME",
        "man": r"\b(?:[Dd]on|D\.|[Ss]eñor|tío) NAME",
        "woman": r"\b(?:[Dd]oña|señorita|tía) NAME",
        "place": r"\ben NAME",
    },
    slurs=(
        r"\b(?:negr(?:ata|az[oa]|it[oa]|ad[oa])|mulat|zamb[oa]|sudaca|moraco|morisma|judí[oa]|judiad"
        r"|gitan|gabach|franchut|maric(?:a|ón|on)|tortillera|put(?:[ao]s?\b|ill|er)|hideputa|ramera)"
    ),
    settings={"hidden": 384, "ngram_rows": 135_000, "time": "45m"},
)

RUSSIAN = Language(
    repository="d0rj/RusLit",
    commit="4509680",
    files="prose/*/*.txt",
    test_authors=("Lermontov", "Pushkin", "Turgenev"),
    mend=mending.russian,
    letters="а-яА-ЯёЁ№éèêàâôçüöä",
    numerals=(
        r"(?:\w+дцать|сорок|\w+десят|девяносто)(?: (?:два|три|пять))?|пять|шесть|семь|восемь|десять"
    ),
    kinds_of_name={},  # A Russian name has many endings, which another name would not match.
    slurs=(
        r"\b(?:жид|хох(?:ол|л)|кацап|москал|чухн|чухон|негр(?!ам|ом\w)|арап"
        r"|татарв|армяшк|поляч(?:и|к[аоу])|лях|немчур|б[ау]сурман|цыган|шлюх|бляд|сук[аиу]\b|сукин|потаску)"
    ),
    settings={"hidden": 384, "ngram_rows": 135_000, "time": "45m"},
)

LANGUAGES = {"english": ENGLISH, "spanish": SPANISH, "russian": RUSSIAN}
