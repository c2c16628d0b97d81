"""Typing a passage in the ways that people's files have, so that a model reads them all.

Every book is first brought to one form: curly quotes, "—" for a dash, "..." and a list of
paragraphs. Each passage then draws its own quotes, dash, line breaks and spaces.
"""

import re
import textwrap
from random import Random

NO_BREAK_SPACE = "\xa0"
STRAIGHT = str.maketrans("“”„«»‘’", '"""""\'\'')
CURLY = str.maketrans("«»“”", "“”‘’")
SYMBOLS = (
    *("*{}*", "**{}**", "[{}]", "<{}>", "{{{}}}", "`{}`", "#{}", "@{}", "~{}", "^{}", "• {}"),
    *("{0}/{0}", "{0}\\{0}", "{0}_{0}", "{0} = {0}", "{0} + {0}", "{0} & {0}", "{0} | {0}"),
    *("{}.com", "{}@mail.org", "https://www.{}.net/", "{}©", "§ {}"),
)


def in_one_form(paragraph: str) -> str:
    text = re.sub("[\xad\u0300\u0301]", "", " ".join(paragraph.split()))
    text = text.translate(str.maketrans("‐‑`´―–", "--‘’——")).replace("…", "...")
    text = re.sub(r"-{2,}|(?<!\S)-(?!\S)|^-", "—", text)
    text = re.sub(r" (?=[,;:!?]|\.(?: [^.]|$))", "", text)
    for straight, opening, closing in ('"“”', "'‘’"):
        opens = rf"(?<![^\s(\[“‘]){straight}(?=\S)|(?<=—){straight}(?=\w)"
        text = re.sub(opens, opening, text).replace(straight, closing)
    return text


def styled(paragraphs: list[str], numerals: str, random: Random) -> str:
    """`numerals` is a pattern for the language's words for numbers."""
    text = "\n".join(paragraphs)
    if random.random() < 0.2:
        text = re.sub(rf"\b(?:{numerals})\b", lambda _: _figure(random), text)
    if random.random() < 0.04:
        text = _with_symbols(text, SYMBOLS, 0.006, random)
    elif random.random() < 0.15:
        text = _with_symbols(text, ("_{}_",), 0.004, random)
    return _laid_out(_spaced(_punctuated(text, random), random), random)


def _figure(random: Random) -> str:
    """Novels spell out their numbers, so they hardly teach digits."""
    n, small, cents = int(10 ** random.uniform(0, 3)), random.randint(1, 12), random.randrange(100)
    year = random.randint(1700, 2040)
    if random.random() < 0.7:
        return str(random.choice((n, n, year)))
    forms = (
        *(f"{n}%", f"${n}", f"£{n}", f"€{n}", f"{n}°", f"№ {n}", f"{small}–{small + n}"),
        *(f"{n}.{cents}", f"{n},{cents:02}0", f"{small}:{cents % 60:02}", f"{small}/{year}"),
    )
    return random.choice(forms)


def _with_symbols(text: str, forms: tuple[str, ...], share: float, random: Random) -> str:
    def marked(word: re.Match[str]) -> str:
        return random.choice(forms).format(word[0]) if random.random() < share else word[0]

    return re.sub(r"(?<= )\w{2,}(?=[ ,.])", marked, text)


def _punctuated(text: str, random: Random) -> str:
    if "«" in text:
        text = text.translate(random.choices(({}, STRAIGHT, CURLY), (6, 3, 1))[0])
    elif random.random() < 0.55:
        text = text.translate(STRAIGHT)
    if random.random() < 0.3:
        text = text.replace("...", "…")
    [dash] = random.choices(("—", "--", "–", "-"), (10, 5, 3, 2))
    if dash in ("–", "-") or random.random() < 0.15:  # A short dash between words has spaces.
        text = re.sub(r"(?<=[\w,;])—(?=\w)", " — ", text)
    return text.replace("—", dash)


def _spaced(text: str, random: Random) -> str:
    kind = random.random()
    if kind < 0.12:  # A typesetter ties a dash to its neighbour, and a title to its name.
        text = re.sub(r" (?=[—–])|(?<=^[—–]) |(?<=\b\w[rs]\.) ", NO_BREAK_SPACE, text, flags=re.M)
    if kind < 0.03:  # Some also tie each short word to the next.
        text = re.sub(r"(?<= \w) |(?<= \w\w) ", NO_BREAK_SPACE, text)
    if kind > 0.95:  # A typist leaves two spaces after a sentence.
        text = re.sub(r"(?<=\w{4}[.!?]) |(?<=[.!?][\"”]) (?=[^a-z])", "  ", text)
    return text


def _laid_out(text: str, random: Random) -> str:
    [indent] = random.choices(("", "    ", "  ", "\t"), (94, 2, 2, 2))
    paragraphs = [indent + paragraph for paragraph in text.split("\n")]
    if random.random() < 0.3:
        width = round(random.triangular(60, 82, 72))
        wrapper = textwrap.TextWrapper(width, expand_tabs=False, replace_whitespace=False)
        paragraphs, gap = list(map(wrapper.fill, paragraphs)), "\n" if indent else "\n\n"
    else:
        gap = "\n" if indent or random.random() < 0.25 else "\n\n"
    return gap.join(paragraphs) + gap
