"""The ready models: as they come, fine-tuned, and what they write.

python benchmarks/ready.py FOLDER [PART ...]

FOLDER has the public texts of corpora/README.md. The part `writing` also needs the novels, in
../novels/NAME beside it, as ready_models/make.py leaves them.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from measure import Bench, charrnn, heading, row, run_parts

from charrnn import load, ready

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "ready_models"))
from languages import LANGUAGES  # noqa: E402
from sources import read_books  # noqa: E402
from styles import in_one_form  # noqa: E402

TESTS = {
    "english": "timemachine.txt",
    "spanish": ROOT / "corpora" / "cuentos.txt",
    "russian": "turgenev.txt",
}
STORIES = ROOT / "corpora" / "stories.txt"
TO_FINE_TUNE = [
    *(("english", "timemachine.txt", size) for size in (1000, 4000, 30_000, 150_000)),
    ("english", STORIES, 30_000),
    ("english", "tinyshakespeare.txt", 30_000),
    ("english", "tinyshakespeare.txt", 1_000_000),
    ("spanish", "quijote.txt", 30_000),
    ("russian", "turgenev.txt", 30_000),
]
FOLLOWING = 15_000  # characters after the user's text, on which a model is scored
RUN = 5  # words. No shorter copy is looked for.


def names_in(text: str) -> Counter[str]:
    """Words that have a capital in the middle of a sentence."""
    return Counter(re.findall(r"(?<=[a-z,;][ \n])[A-Z][a-z]{2,}", text))


def words_of(text: str) -> list[str]:
    return in_one_form(text).split()


def longest_copy(words: list[str], books: list[list[str]]) -> str:
    """The longest run of whole words that is also in a book, with its punctuation."""
    places: dict[tuple[str, ...], list[int]] = {}
    for at in range(len(words) - RUN):
        places.setdefault(tuple(words[at : at + RUN]), []).append(at)
    longest = ""
    for book in books:
        for start, run in enumerate(zip(*(book[n:] for n in range(RUN)), strict=False)):
            for at in places.get(run, ()):
                n, most = RUN, min(len(words) - at, len(book) - start)
                while n < most and words[at + n] == book[start + n]:
                    n += 1
                longest = max(longest, " ".join(words[at : at + n]), key=len)
    return longest


class Ready(Bench):
    def score(self, model: object, file: Path) -> float:
        return charrnn("score --json -m", model, file).json["loss"]

    def losses(self) -> None:
        heading("model", "MB", "text", "loss", "seconds to sample 200")
        for name in ready.names():
            file, size = self.corpora / TESTS[name], ready.file_of(name).stat().st_size
            seconds = min(charrnn(f"sample -m {name} --length 200").seconds for _ in range(3))
            loss = self.score(name, file)
            row(name, f"{size / 1e6:.1f}", file.name, f"{loss:.3f}", f"{seconds:.2f}")

    def fine_tuning(self) -> None:
        heading("text", "characters", "ready model", "fine-tuned", "seconds")
        for base, name, size in TO_FINE_TUNE:
            text, following = (self.corpora / name).read_text("utf-8"), self.scratch / "next.txt"
            following.write_text(text[size : size + FOLLOWING], "utf-8")
            run = self.train(self.cut(name, size), f"--init-from {base}")
            losses = (f"{self.score(model, following):.3f}" for model in (base, self.model))
            row(Path(name).name, f"{size:,}", *losses, f"{run.seconds:.1f}")

    def names(self) -> None:
        """Of the names in samples, the share that the user's text has."""
        heading("text", "english", "fine-tuned", "with a passage as its prefix")
        for name in ("timemachine.txt", STORIES):
            file = self.cut(name, 30_000)
            self.train(file, "--init-from english")
            text, shares = file.read_text("utf-8"), []
            passage = text[: text.index("\n\n", 4000) + 2]
            for model, prefix in ("english", ""), (self.model, ""), (self.model, passage):
                samples = load(model).samples(100, prefix, length=500, seed=1)
                found = names_in("\n".join(sample[len(prefix) :] for sample in samples))
                own = sum(n for word, n in found.items() if re.search(rf"\b{word}\b", text))
                shares.append(f"{own / found.total():.0%}")
            row(Path(name).name, *shares)

    def writing(self) -> None:
        """A million characters at each temperature."""
        heading("model", "temperature", "words on the list of slurs", "longest copy")
        for name in ready.names():
            language = LANGUAGES[name]
            novels = read_books(language, self.corpora.parent / "novels" / name)
            books = [words_of(" ".join(language.mend(book.paragraphs))) for book in novels]
            if not books:
                raise SystemExit(f"There are no novels for {name}.")
            for temperature in 0.6, 1:
                text = "\n".join(
                    load(name).samples(500, length=2000, temperature=temperature, seed=1)
                )
                slurs = Counter(re.findall(rf"\w*(?:{language.slurs})\w*", text.lower()))
                copy = longest_copy(words_of(text), books)
                row(name, temperature, dict(slurs) or "none", f"{len(copy)}: {copy}")


if __name__ == "__main__":
    run_parts(Ready, ["losses", "fine_tuning", "names", "writing"], __doc__, "--init-from english")
