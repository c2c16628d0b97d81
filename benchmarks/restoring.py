"""`restore` beside a dictionary, on the held-out tenth of each text.

python benchmarks/restoring.py TEXT... [--time 60] [--models FOLDER]
"""

import argparse
import functools
import math
import random
import re
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from measure import charrnn, heading, row

from charrnn.files.decoding import clean
from charrnn.jobs.restore.damage import bare

GAP, WORD = "\u25a1", re.compile(r"\w+")
Change = Callable[[str], str]


def with_gaps(text: str) -> str:
    draw = random.Random(0)
    return "".join(GAP if c != "\n" and draw.random() < 0.05 else c for c in text)


DAMAGES: dict[str, Change] = {
    "--accents": lambda text: "".join(map(bare, text)),
    "--case": str.lower,
    "--spaces": lambda text: text.replace(" ", ""),
    f"--fill {GAP}": with_gaps,
}


def commonest_form(train: str, damage: Change) -> Change:
    forms = {damage(word): word for word, _ in reversed(Counter(WORD.findall(train)).most_common())}
    return lambda text: WORD.sub(lambda word: forms.get(word[0], word[0]), text)


def likeliest_words(train: str) -> Change:
    """Each run of letters is cut into the words whose frequencies have the highest product."""
    counts = Counter(WORD.findall(train))
    total = math.log(counts.total())

    def cut(run: str) -> str:
        best = [(0.0, "")]
        for stop in range(1, len(run) + 1):
            words = ((start, run[start:stop]) for start in range(max(0, stop - 20), stop))
            best.append(max(
                (best[at][0] - total + (math.log(counts[w]) if w in counts else -2 * len(w)),
                 f"{best[at][1]} {w}")
                for at, w in words
            ))  # fmt: skip
        return best[-1][1].strip()

    return lambda text: WORD.sub(lambda run: cut(run[0]), text)


def commonest_filling(train: str) -> Change:
    """A gap gets the character, or the space, that makes the likeliest words around it."""
    counts, chars = Counter(WORD.findall(train)), [c for c, _ in Counter(train).most_common(60)]
    log_p = defaultdict(lambda: -25.0, {w: math.log(n / counts.total()) for w, n in counts.items()})

    @functools.cache
    def filled(run: str) -> str:
        tries = (run.replace(GAP, char) for char in chars if char != "\n")
        return max(tries, key=lambda one: sum(log_p[word] for word in WORD.findall(one)))

    return lambda text: re.sub(rf"[\w{GAP}]*{GAP}[\w{GAP}]*", lambda run: filled(run[0]), text)


def words_right(found: str, text: str) -> float:
    def words(text: str) -> set[tuple[int, str]]:
        """Each has its place among the characters that are not spaces."""
        placed, at = set(), 0
        for piece in text.split():
            placed |= {(at + word.start(), word[0]) for word in WORD.finditer(piece)}
            at += len(piece)
        return placed

    return len(words(found) & words(text)) / len(words(text))


def measure(path: Path, model: Path, scratch: Path) -> None:
    text = clean(path.read_text("utf-8-sig"), str(path))
    train, test = text[: int(0.9 * len(text))], text[int(0.9 * len(text)) :]
    for option, damage in DAMAGES.items():
        if (damaged := damage(test)) == test:
            continue

        def restore(given: str, option: str = option) -> tuple[str, float]:
            (scratch / "in.txt").write_text(given, "utf-8")
            return charrnn(f"restore {option} -m", model, scratch / "in.txt")[:2]

        found, seconds = restore(damaged)
        if GAP in option:
            gaps = [at for at, char in enumerate(damaged) if char == GAP]
            both = found, commonest_filling(train)(damaged)
            shares = [statistics.fmean(one[at] == test[at] for at in gaps) for one in both]
        else:
            peer = likeliest_words(train) if "spaces" in option else commonest_form(train, damage)
            shares = [words_right(one, test) for one in (found, peer(damaged), restore(test)[0])]
        cells = [f"{share:.2%}" for share in shares] + [""] * (3 - len(shares))
        row(path.name, option, *cells, f"{len(damaged) / seconds:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path)
    parser.add_argument("--time", default="60")
    parser.add_argument("--models", type=Path, help="Keep the models here, to use them again.")
    options = parser.parse_args()
    heading(
        "text", "option", "right", "a dictionary", "right text that stays", "characters a second"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for path in options.texts:
            if not (
                model := (options.models or Path(scratch)) / f"{path.stem}.safetensors"
            ).exists():
                charrnn(f"train --preset best --time {options.time} --seed 1 --out", model, path)
            measure(path, model, Path(scratch))


if __name__ == "__main__":
    main()
