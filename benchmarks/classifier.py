"""`classify` beside scikit-learn and fastText, on the public corpora that corpora/README.md lists.

python benchmarks/classifier.py FOLDER [accuracy] [speed] [unsure] [many] [size]
"""

import csv
import pickle
import random
import re
import statistics
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from measure import Bench, heading, measured, row, run_parts
from measure import charrnn as command

import charrnn

CORPORA = ("surnames", "banking", "languages")
COLUMNS = "--column text --label-column label"
Rows = tuple[list[str], list[str]]  # texts, and their labels
Predict = Callable[[list[str]], Any]


# What a user of scikit-learn would write in place of `charrnn classify`.
SCRIPT = """
import csv, pickle, sys
pipeline = pickle.load(open(sys.argv[1], "rb"))
header, *rows = csv.reader(open(sys.argv[2], encoding="utf-8", newline=""))
labels = pipeline.predict([f" {row[0]} " for row in rows])
csv.writer(sys.stdout).writerows([*row, label] for row, label in zip(rows, labels))
"""


# And in place of `charrnn train --classify-only`.
TRAINING_SCRIPT = """
import csv, pickle, sys
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
header, *rows = csv.reader(open(sys.argv[2], encoding="utf-8", newline=""))
tf_idf = TfidfVectorizer(analyzer="char", ngram_range=(1, 5), sublinear_tf=True, min_df=2)
pipeline = make_pipeline(tf_idf, LinearSVC(C=1))
pipeline.fit([f" {text} " for text, _ in rows], [label for _, label in rows])
pickle.dump(pipeline, open(sys.argv[1], "wb"))
"""


def svm(table: Path, out: Path) -> tuple[Predict, float]:
    """Also returns the seconds that the script took."""
    seconds = measured([sys.executable, "-c", TRAINING_SCRIPT, out, table]).seconds
    pipeline = pickle.loads(out.read_bytes())
    return lambda some: pipeline.predict([f" {text} " for text in some]), seconds


def fast_text(texts: list[str], labels: list[str]) -> Predict:
    import fasttext

    def flat(text: str) -> str:
        return " ".join(text.lower().split())

    with tempfile.TemporaryDirectory() as folder:
        lines = [f"__label__{y} {flat(x)}\n" for x, y in zip(texts, labels, strict=True)]
        random.Random(0).shuffle(lines)
        (path := Path(folder) / "train.txt").write_text("".join(lines), "utf-8")
        model = fasttext.train_supervised(str(path), minn=1, maxn=5, epoch=50, lr=1, verbose=0)
    return lambda some: [y[9:] for [y] in model.predict(list(map(flat, some)))[0]]


def share_right(predict: Predict, texts: list[str], labels: list[str]) -> float:
    return statistics.fmean(a == b for a, b in zip(predict(texts), labels, strict=True))


def labels_from(model: charrnn.Model, **options: Any) -> Predict:
    return lambda texts: [found["label"] for found in model.classify(texts, **options)]


def spliced(texts: list[str], count: int) -> list[str]:
    """Different texts, each the start of one text and the end of another."""
    made, draw = dict[str, None](), random.Random(0)
    while len(made) < count:
        first, second = draw.choices(texts, k=2)
        made[" ".join((first[: len(first) // 2] + second[len(second) // 2 :]).split())] = None
    return list(made)


def rows_a_second(count: int, jobs: Sequence[Callable[[], object]]) -> list[str]:
    """The best of three for each job of `count` rows. The jobs take turns."""
    turns = [[timeit.timeit(job, "gc.enable()", number=1) for job in jobs] for _ in range(3)]
    return [f"{count / min(seconds):,.0f}" for seconds in zip(*turns, strict=True)]


def bag_model(pairs: list[tuple[str, str]]) -> charrnn.Model:
    texts, labels = zip(*pairs, strict=True)
    return charrnn.train(text=texts, labels=labels, classify_only=True)


class Classifiers(Bench):
    def rows(self, name: str, part: str) -> Rows:
        with (self.corpora / f"{name}-{part}.csv").open(encoding="utf-8", newline="") as file:
            _, *rows = csv.reader(file)
        return [text for text, _ in rows], [label for _, label in rows]

    def table(self, texts: list[str], labels: list[str]) -> Path:
        with (path := self.scratch / "rows.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
        return path

    def accuracy(self) -> None:
        """The seconds of charrnn and the SVM are the least of three turns, from start to exit."""
        heading(
            "data", "classifier", "seconds", "accuracy", "capitals", "small letters", "as reported",
            "macro recall", "calibration error", "uniform: accuracy", "macro recall", "MB",
        )  # fmt: skip
        for name in CORPORA:
            table, turns = self.table(*self.rows(name, "train")), []
            for _ in range(3):
                run = self.train(table, f"{COLUMNS} --classify-only")
                peer, seconds = svm(table, self.scratch / "peer")
                turns.append((run.seconds, seconds))
            ours, theirs = map(min, zip(*turns, strict=True))

            model, (texts, labels) = charrnn.load(self.model), self.rows(name, "test")
            forms = texts, list(map(str.upper, texts)), list(map(str.lower, texts))
            test = {"files": self.table(texts, labels), "column": "text", "label_column": "label"}
            usual, uniform = (model.evaluate(**test, prior=p) for p in ("counts", "uniform"))
            row(
                name, "charrnn", f"{ours:.1f}",
                *(f"{share_right(labels_from(model), form, labels):.2%}" for form in forms),
                f"{run.json['accuracy']:.1%}",
                f"{usual['macro_recall']:.1%}", f"{usual['calibration_error']:.3f}",
                f"{uniform['accuracy']:.1%}", f"{uniform['macro_recall']:.1%}",
                f"{self.model.stat().st_size / 1e6:.0f}",
            )  # fmt: skip
            row(name, "SVM", f"{theirs:.1f}", f"{share_right(peer, texts, labels):.2%}")
            began, peer = time.perf_counter(), fast_text(*self.rows(name, "train"))
            seconds = time.perf_counter() - began
            row(name, "fastText", f"{seconds:.1f}", f"{share_right(peer, texts, labels):.2%}")

    def speed(self) -> None:
        """Rows a second. The last two columns are whole programs, from start to exit."""
        heading("data", "rows", "Model.classify", "scikit-learn", "fastText", "command", "script")
        for name, count in (("surnames", 200_000), ("banking", 30_000)):
            model, peer = self.model, self.scratch / "peer"
            train, (test, _) = self.rows(name, "train"), self.rows(name, "test")
            self.train(table := self.table(*train), f"{COLUMNS} --classify-only")
            calls = charrnn.load(model).classify, svm(table, peer)[0], fast_text(*train)
            for texts in (list(dict.fromkeys(test)), spliced(test, count)):
                table = self.table(texts, [""] * len(texts))
                jobs = [partial(call, texts) for call in calls]
                jobs.append(partial(command, "classify --column text -m", model, table))
                jobs.append(partial(measured, [sys.executable, "-c", SCRIPT, peer, table]))
                row(name, f"{len(texts):,}", *rows_a_second(len(texts), jobs))

    def unsure(self) -> None:
        """The share of rows that `--unsure 5` leaves without a label."""
        heading(
            "data",
            "its test rows",
            "a novel's sentences",
            "labels left out of training",
            "by label",
        )
        for name, novel in zip(CORPORA, ("timemachine", "timemachine", "turgenev"), strict=True):
            prose = " ".join((self.corpora / f"{novel}.txt").read_text("utf-8").split())
            sentences = [one for one in re.split(r"(?<=[.?!]) ", prose) if 15 < len(one) < 150]
            train, test = (list(zip(*self.rows(name, p), strict=True)) for p in ("train", "test"))
            absent = sorted({label for _, label in train})[::5]
            whole = bag_model(train)
            lacking = bag_model([pair for pair in train if pair[1] not in absent])
            cases = [
                (whole, [text for text, _ in test]),
                (whole, sentences),
                (lacking, [text for text, label in test if label in absent]),
            ]
            found = [labels_from(model, unsure=5)(rows) for model, rows in cases]
            dropped = defaultdict(list)
            for (_, label), answer in zip(test, found[0], strict=True):
                dropped[label].append(answer is None)
            shares = [statistics.fmean(own) for own in dropped.values()]
            by_label = f"mean {statistics.fmean(shares):.1%}, most {max(shares):.0%}"
            row(name, *(f"{own.count(None) / len(own):.1%}" for own in found), by_label)

    def many(self) -> None:
        """Rows a second, with each label cut into parts to make about 150."""
        heading("data", "labels", "Model.classify", "top=1", "scikit-learn")
        for name, parts in (("surnames", 8), ("banking", 2)):
            (texts, labels), draw = self.rows(name, "train"), random.Random(0)
            labels = [f"{label} {draw.randrange(parts)}" for label in labels]
            model = bag_model(list(zip(texts, labels, strict=True)))
            test = spliced(self.rows(name, "test")[0], 30_000)
            peer, _ = svm(self.table(texts, labels), self.scratch / "peer")
            calls = model.classify, partial(model.classify, top=1), peer
            jobs = [partial(call, test) for call in calls]
            row(name, len(set(labels)), *rows_a_second(len(test), jobs))

    def size(self) -> None:
        """Each label of banking is cut into 13, to make 1,000."""
        heading("labels", "MB")
        texts, labels = self.rows("banking", "train")
        names, draw = sorted(set(labels)), random.Random(0)
        many = [str(min(999, 13 * names.index(label) + draw.randrange(13))) for label in labels]
        self.train(self.table(texts, many), f"{COLUMNS} --classify-only")
        row(len(set(many)), f"{self.model.stat().st_size / 1e6:.0f}")


if __name__ == "__main__":
    run_parts(Classifiers, ["accuracy", "speed", "unsure", "many", "size"], __doc__)
