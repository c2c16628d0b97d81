"""`restore` beside a dictionary.

python benchmarks/restoring.py FOLDER [ready] [right] [partly] [own] [calibration]

FOLDER has the public texts of corpora/README.md, and ../novels/NAME beside it the novels. The part
`own` also uses those of OWN that it finds there, and `right` any news-*.txt.
docs/measurements.md says what they were.
"""

import csv
import difflib
import functools
import math
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from measure import Bench, heading, row, run_parts

from charrnn import Model, load
from charrnn.files.decoding import clean
from charrnn.jobs.restore.letters import bare

sys.path.insert(0, str(Path(__file__).parent.parent / "ready_models"))
import text as novel_text
from languages import LANGUAGES
from sources import read_books

GAP, WORD = "\u25a1", re.compile(r"\w+")
Change = Callable[[str], str]
GERMAN = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "ß": "ss"}
)


def in_part(change: Change, share: float, unit: str = "(?s).") -> Change:
    def damaged(text: str) -> str:
        draw = random.Random(0)
        return re.sub(unit, lambda one: change(one[0]) if draw.random() < share else one[0], text)

    return damaged


DAMAGES: dict[str, tuple[Change, dict]] = {
    "no accents": (lambda text: "".join(map(bare, text)).replace("ı", "i"), {"accents": True}),
    "ae for ä": (lambda text: text.translate(GERMAN), {"accents": True}),
    "small letters": (str.lower, {"case": True}),
    "capitals": (str.upper, {"case": True}),
    "Turkish capitals": (lambda text: text.replace("i", "İ").upper(), {"case": True}),
    "no spaces": (lambda text: text.replace(" ", ""), {"spaces": True}),
    "gaps": (in_part(lambda _: GAP, 0.05, "."), {"fill": GAP}),
}
OWN = {
    "quijote.txt": ["no accents", "small letters", "no spaces", "gaps"],
    "timemachine.txt": ["small letters", "no spaces", "gaps"],
    "alice.txt": ["capitals"],
    "moby-dick.txt": ["capitals"],
    "tinyshakespeare.txt": ["capitals"],
    "vietnamese.txt": ["no accents"],
    "turkish.txt": ["no accents", "Turkish capitals"],
    "german.txt": ["ae for ä", "capitals"],
}


def commonest_form(counts: Counter[str], damage: Change) -> Change:
    forms = {damage(word): word for word, _ in reversed(counts.most_common())}
    return lambda text: WORD.sub(lambda word: forms.get(word[0], word[0]), text)


def commonest_case(counts: Counter[str], damage: Change) -> Change:
    """An unknown word gets small letters, and the first of a sentence a capital."""
    forms = {damage(word): word for word, _ in reversed(counts.most_common())}
    is_turkish = damage("i") == "İ"
    small = str.maketrans("İI", "iı" if is_turkish else "ii")

    def restored(text: str) -> str:
        text = WORD.sub(lambda word: forms.get(word[0], word[0].translate(small).lower()), text)
        capital = damage if is_turkish else str.upper
        return re.sub(r"(\A|[.!?]\W*\s|\n\n)\W*\w", lambda found: capital(found[0]), text)

    return restored


def likeliest_words(counts: Counter[str]) -> Change:
    """Each run of letters is cut into the words whose frequencies have the highest product."""
    total = math.log(counts.total())

    def log_p(word: str) -> float:
        return (math.log(counts[word]) if word in counts else -2 * len(word)) - total

    def cut(run: str) -> str:
        best = [(0.0, "")]
        for stop in range(1, len(run) + 1):
            words = ((best[start], run[start:stop]) for start in range(max(0, stop - 20), stop))
            best.append(
                max((score + log_p(word), f"{text} {word}") for (score, text), word in words)
            )
        return best[-1][1].strip()

    return lambda text: WORD.sub(lambda run: cut(run[0]), text)


def commonest_filling(counts: Counter[str]) -> Change:
    """A gap gets the character, or the space, that makes the likeliest words around it."""
    chars = " ,." + "".join(char for char, _ in Counter("".join(counts)).most_common(60))
    log_p = {word: math.log(n / counts.total()) for word, n in counts.items()}

    @functools.cache
    def filled(run: str) -> str:
        tries = (run.replace(GAP, char) for char in chars)
        return max(tries, key=lambda one: sum(log_p.get(w, -25) for w in WORD.findall(one)))

    return lambda text: re.sub(rf"[\w{GAP}]*{GAP}[\w{GAP}]*", lambda run: filled(run[0]), text)


def dictionary(counts: Counter[str], name: str) -> Change:
    damage, options = DAMAGES[name]
    if "spaces" in options or "fill" in options:
        return likeliest_words(counts) if "spaces" in options else commonest_filling(counts)
    return (commonest_case if "case" in options else commonest_form)(counts, damage)


def share_right(found: str, text: str, damaged: str = "") -> float:
    """Of the words or, if `damaged` has any, of the gaps."""
    if gaps := [at for at, char in enumerate(damaged) if char == GAP]:
        return sum(found[at] == text[at] for at in gaps) / len(gaps)
    right = 0
    for ours, true in zip(found.split("\n"), text.split("\n"), strict=True):
        matcher = difflib.SequenceMatcher(None, WORD.findall(ours), WORD.findall(true), False)
        right += sum(block.size for block in matcher.get_matching_blocks())
    return right / len(WORD.findall(text))


def compare(title: str, model: Model, counts: Counter[str], text: str, name: str) -> None:
    damage, options = DAMAGES[name]
    damaged, start = damage(text), time.perf_counter()
    found = model.restore(damaged, **options)
    speed = len(damaged) / (time.perf_counter() - start)
    ours, theirs = (
        share_right(x, text, damaged) for x in (found, dictionary(counts, name)(damaged))
    )
    row(
        title,
        name,
        f"{ours:.2%}",
        f"{theirs:.2%}",
        f"{(1 - ours) / (1 - theirs):.2f}",
        f"{speed:,.0f}",
    )


class Restoring(Bench):
    def text(self, name: str) -> str:
        return clean((self.corpora / name).read_text("utf-8-sig"), name)

    @functools.cache  # noqa: B019
    def novels(self, name: str) -> tuple[Counter[str], list[str]]:
        """The words of a ready model's training books, and the books that it held out."""
        language = LANGUAGES[name]
        books = read_books(language, self.corpora.parent / "novels" / name)
        training, held_out = novel_text.split([novel_text.cleaned(b, language) for b in books])
        counts = Counter(w for book in training for w in WORD.findall(" ".join(book.paragraphs)))
        return counts, ["\n\n".join(book.paragraphs) for book in held_out if book.paragraphs]

    def news(self, label: str) -> str:
        rows = csv.reader(self.text("languages-train.csv").splitlines())
        return "\n".join(text for text, its in rows if its == label)

    def ready(self) -> None:
        heading(
            "text", "damage", "right", "a dictionary", "mistakes over its", "characters a second"
        )
        counts, books = self.novels("spanish")
        for number, book in enumerate(books, 1):
            compare(f"Spanish novel {number}", load("spanish"), counts, book[:60_000], "no accents")
        counts, text = self.novels("english")[0], self.text("timemachine.txt")
        for name in "no spaces", "small letters":
            compare("timemachine.txt", load("english"), counts, text, name)

    def right(self) -> None:
        """Every option is on, and the text has lost nothing."""
        heading("text", "words", "changed")
        for title, name, text in (
            ("timemachine.txt", "english", self.text("timemachine.txt")[:60_000]),
            ("English news", "english", self.news("en")),
            *((path.name, "english", self.text(path.name)) for path in self.corpora.glob("news-*")),
            ("a Spanish novel", "spanish", self.novels("spanish")[1][0][:60_000]),
        ):
            changes = load(name).restore(text, accents=True, case=True, spaces=True, changes=True)
            row(title, f"{len(WORD.findall(text)):,}", [one["after"] for one in changes])

    def partly(self) -> None:
        """Each cell is the share of words that are right: as they come, and restored."""
        heading("damage", "of half the paragraphs", "of 30% of the characters", "of 3%")
        english, spanish = self.text("timemachine.txt")[:30_000], self.novels("spanish")[1][0]
        for name in "no accents", "small letters", "capitals", "no spaces":
            damage, options = DAMAGES[name]
            model, text = (
                ("spanish", spanish[:30_000]) if "accents" in options else ("english", english)
            )
            ways, cells = [in_part(damage, 0.5, r"(?:.+\n)+")], []
            if name != "capitals":
                ways += [in_part(damage, 0.3), in_part(damage, 0.03)]
            for damaged in (way(text) for way in ways):
                found = load(model).restore(damaged, **options)
                cells.append(f"{share_right(damaged, text):.1%}, {share_right(found, text):.1%}")
            row(name, *cells)

    def own(self) -> None:
        """Each model has 20 seconds on nine tenths of its text, and restores some of the rest."""
        heading(
            "text", "damage", "right", "a dictionary", "mistakes over its", "characters a second"
        )
        for file, damages in OWN.items():
            if (self.corpora / file).exists():
                self.train(self.corpora / file, "--preset best --time 20")
                text = self.text(file)
                cut = text.index("\n", int(0.9 * len(text)))
                counts = Counter(WORD.findall(text[:cut]))
                for name in damages:
                    compare(file, load(self.model), counts, text[cut:][:60_000], name)

    def calibration(self) -> None:
        """Each cell has the share of changes that were right, and their number."""
        edges = [0, 0.6, 0.7, 0.8, 0.9, 0.97, 1]
        heading("model", "damage", *(f"up to {edge}" for edge in edges[1:]))
        text, book = self.text("timemachine.txt"), self.novels("spanish")[1][0][:60_000]
        self.train(self.corpora / "quijote.txt", "--preset best --time 20")
        quijote = self.text("quijote.txt")[-60_000:]
        for model, true, name in (
            ("spanish", book, "no accents"),
            ("english", text[:60_000], "small letters"),
            ("english", text[:60_000], "no spaces"),
            ("english", text[:60_000], "gaps"),
            (self.model, quijote, "no accents"),
            (self.model, quijote, "no spaces"),
        ):
            damage, options = DAMAGES[name]
            bins, lines = [[] for _ in edges[1:]], true.split("\n")
            for one in load(model).restore(damage(true), changes=True, **options):
                line, at = lines[one["line"] - 1], one["column"] - 1
                if "spaces" in options and at:  # Find the place again, in the line with its spaces.
                    at = [found.end() for found in re.finditer("[^ ]", line)][at - 1]
                place = sum(one["probability"] > edge for edge in edges[1:])
                bins[place].append(line.startswith(one["after"], at))
            cells = (f"{sum(own) / len(own):.0%} of {len(own)}" if own else "" for own in bins)
            row(model if isinstance(model, str) else "quijote.txt", name, *cells)


if __name__ == "__main__":
    parts = ["ready", "right", "partly", "own", "calibration"]
    run_parts(Restoring, parts, __doc__, "--init-from english")
