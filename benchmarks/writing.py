"""How samples read, beside markovify's and the real text.

python benchmarks/writing.py FOLDER [markov] [temperatures] [people] [labels] [words]

FOLDER has the public texts of corpora/README.md. The words of the novels, in ../novels/NAME beside
it, serve as a dictionary. The part `markov` downloads distilgpt2, as a judge.
"""

import csv
import functools
import lzma
import random
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from measure import Bench, heading, row, run_parts

from charrnn import load

OWN = Path(__file__).parent.parent / "corpora"
BOOK = 40_000  # characters to fine-tune on
MODELS = [  # the text, its language, and how to train
    ("timemachine.txt", "english", "--init-from english"),
    (OWN / "stories.txt", "english", "--init-from english"),
    ("quijote.txt", "spanish", "--init-from spanish"),
    ("turgenev.txt", "russian", "--init-from russian"),
    ("timemachine.txt", "english", ""),
    ("tinyshakespeare.txt", "english", "--preset best --time 20"),
]
# None of these was used to choose the lift. Each has two invented names, marked here with < and >.
PROMPTS = [
    "<Halvessa> shut the gate behind her, and waited for <Torrimund>.",
    "It was past midnight when <Obrecht> knocked, and <Sennava> let him in.",
    "“You are late again, <Wistan>,” said <Corvella>.\n\n",
    "The ferry brought <Ulmerin> and his sister <Jessamy> to the island in October. ",
    "<Nerith> hated the mill. So did <Dovran>, but he never said so.",
    "Doctor <Pravin> looked at the map, and then at young <Eskeld>.",
    "For three days the snow fell. On the fourth, <Marwenna> sent for <Gaddock>",
    "<Xanthe> and <Ruvio> were the last of the robots on the station.",
    "Everyone knew that <Bramwold> owed money to <Lisquet>, and nobody expected him to pay.\n\n",
    "'Is that you, <Ivrane>?' whispered <Thessick> from the cellar.",
    "<Ketterly> had a plan. <Azmina> had a better one.",
    "In the kingdom of salt there lived a weaver named <Florimond>, who loved the miller's "
    "daughter <Hestrid>. Every morning he carried a basket of cloth past her window. ",
]


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def variety(texts: Sequence[str]) -> float:
    """The share of different words among 2,000."""
    words = words_in(" ".join(texts))
    starts = range(0, len(words) - 1999, 2000)
    return statistics.fmean(len(set(words[at : at + 2000])) / 2000 for at in starts)


def repeated(text: str, size: int = 20) -> float:
    """The share of its runs of this size that have come before."""
    runs = [text[start : start + size] for start in range(len(text) - size + 1)]
    return 1 - len(set(runs)) / len(runs)


def in_one_line(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans("“”‘’", "\"\"''"))


def longest_copy(text: str, book: str) -> int:
    longest = 0
    for start in range(len(text)):
        while start + longest < len(text) and text[start : start + longest + 1] in book:
            longest += 1
    return longest


def judged(texts: Sequence[str]) -> float:
    """distilgpt2's loss, in nats a character. It reads each text by itself."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name, nats = "distilbert/distilgpt2", 0.0
    tokenizer, judge = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name),
    )
    with torch.no_grad():
        for text in texts:
            ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text).input_ids]])
            nats += judge(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
    return nats / sum(map(len, texts))


def passages_of(sentences: Sequence[str]) -> list[str]:
    """The sentences, joined until they are as long as our samples."""
    passages = [""]
    for sentence in sentences:
        if len(passages[-1]) > 550:
            passages.append("")
        passages[-1] += f"{sentence} "
    return [passage.strip() for passage in passages[:-1]]


@functools.cache
def dictionary(novels: Path) -> set[str]:
    texts = (lzma.decompress(path.read_bytes()).decode() for path in novels.glob("*.xz"))
    return set().union(*(words_in(text) for text in texts))


class Writing(Bench):
    def non_words(self, texts: Sequence[str], book: str, language: str) -> str:
        known = dictionary(self.corpora.parent / "novels" / language) | set(words_in(book))
        return f"{statistics.fmean(word not in known for word in words_in(' '.join(texts))):.2%}"

    def markov(self) -> None:
        import markovify

        file = self.cut("timemachine.txt", BOOK)
        self.train(file, "--init-from english")
        book, model = in_one_line(file.read_text("utf-8")), load(self.model)
        chain = markovify.Text(book)
        random.seed(1)
        writers = {
            "charrnn": model.samples(100, seed=1),
            "at temperature 0.8": model.samples(100, temperature=0.8, seed=1),
            "markovify": passages_of([chain.make_sentence(tries=1000) for _ in range(700)])[:100],
            "the book": passages_of(chain.sentence_split(book)),
        }
        heading("writer", "judge", "non-words", "variety", "longest copy", "samples that copy 40")
        for name, samples in writers.items():
            texts = list(map(in_one_line, samples))
            copies = [longest_copy(text, book) for text in texts]
            figures = f"{judged(texts):.3f}", self.non_words(texts, book, "english")
            share = statistics.fmean(length >= 40 for length in copies)
            row(name, *figures, f"{variety(texts):.3f}", max(copies), f"{share:.0%}")

    def temperatures(self) -> None:
        """Each cell has the non-words, the variety over the text's own, and the most repeats."""
        temperatures = 0.5, 0.6, 0.7, 0.8
        heading("text", "options", *map(str, temperatures))
        for name, language, options in MODELS:
            file = self.cut(name, BOOK) if "init-from" in options else self.corpora / name
            self.train(file, options)
            book, cells = file.read_text("utf-8"), []
            for temperature in temperatures:
                texts = load(self.model).samples(100, temperature=temperature, seed=1)
                varied, worst = variety(texts) / variety([book]), max(map(repeated, texts))
                cells.append(f"{self.non_words(texts, book, language)}, {varied:.2f}, {worst:.0%}")
            row(Path(name).name, options, *cells)

    def people(self) -> None:
        heading("temperature", "use a name", "least", "most", "each other long word comes back")
        model = load("english")
        for temperature in None, 1:
            shares, others = [], []
            for marked in PROMPTS:
                names, prompt = re.findall(r"<(\w+)>", marked), re.sub("[<>]", "", marked)
                words = {w for w in words_in(prompt) if len(w) > 4} - set(words_in(" ".join(names)))
                samples = model.samples(100, prompt, length=300, temperature=temperature, seed=1)
                texts = [sample[len(prompt) :] for sample in samples]
                shares.append(statistics.fmean(any(n in text for n in names) for text in texts))
                others += [word in words_in(text) for text in texts for word in words]
            figures = statistics.fmean(shares), min(shares), max(shares), statistics.fmean(others)
            row(temperature or "default", *(f"{figure:.0%}" for figure in figures))

    def labels(self) -> None:
        """The judge is scikit-learn's, with all labels equally likely."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        files = [self.corpora / f"surnames-{part}.csv" for part in ("train", "test")]
        train, test = (list(csv.reader(f.read_text("utf-8").splitlines()))[1:] for f in files)
        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4))
        judge = make_pipeline(vectorizer, LogisticRegression(class_weight="balanced", C=3))
        judge.fit(*zip(*train, strict=True))
        self.train(files[0], "--column surname --label-column language")
        model, known, lists = load(self.model), {name for name, _ in train}, {"real": test}
        for guidance in 0, 1, 2:
            samples = model.samples(500, each_label=True, guidance=guidance, seed=1)
            lists[f"guidance {guidance}"] = [[sample, sample.label] for sample in samples]
        heading("names", "true to their label", "new and distinct", "Irish with O'")
        for title, rows in lists.items():
            new = {
                label: list({name for name, its in rows if its == label} - known)
                for label in model.labels
            }
            true = statistics.fmean((judge.predict(new[label]) == label).mean() for label in new)
            irish = statistics.fmean(name.startswith("O'") for name in new["Irish"])
            shares = true, sum(map(len, new.values())) / len(rows), irish
            row(title, *(f"{share:.0%}" for share in shares))

    def words(self) -> None:
        """Characters a second with --words-from, over those without it."""
        draw, million = random.Random(0), self.scratch / "million.txt"
        words = set(dictionary(self.corpora.parent / "novels" / "english"))
        real = sorted(words)
        while len(words) < 1_000_000:
            words.add(draw.choice(real)[:5] + draw.choice(real)[-4:])
        million.write_text("\n".join(words), "utf-8")
        heading(
            "model", "samples", "a million words", "the text's words", "seconds to read the million"
        )
        whole, start = self.corpora / "timemachine.txt", self.cut("timemachine.txt", BOOK)
        for file, options, length in (whole, "", 60_000), (start, "--init-from english", 10_000):
            self.train(file, options)
            for count, share in (1, 1), (100, 20):
                seconds, loading = [], []
                for lists in (), (), million, file:  # The first is to compile.
                    start_time = time.perf_counter()
                    pieces = load(self.model).stream(
                        count=count,
                        length=length // share,
                        words_from=lists,
                        seed=1,
                        backend="compiled",
                    )
                    loading.append(time.perf_counter() - start_time)
                    size = sum(map(len, pieces))
                    seconds.append((time.perf_counter() - start_time - loading[-1]) / size)
                ratios = (f"{seconds[1] / own:.2f}" for own in seconds[2:])
                row(options or "from nothing", count, *ratios, f"{loading[2]:.1f}")


if __name__ == "__main__":
    parts = ["markov", "temperatures", "people", "labels", "words"]
    run_parts(Writing, parts, __doc__, "--init-from english")
