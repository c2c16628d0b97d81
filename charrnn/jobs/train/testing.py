"""compare --test-file: a text that no run learns from, or chooses its best weights by.

What the runs' own text has too is taken out of the test, and never out of training. So the runs
are the same with a test file as without.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from charrnn.corpus.copies import as_told_apart
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.ids import in_blocks
from charrnn.corpus.loading import spans_of
from charrnn.corpus.passages import BLOCK, WINDOW, shared_passages
from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import Workers
from charrnn.files.sources import expand, shown_name
from charrnn.jobs.train.fine_tuning import inherited_settings
from charrnn.jobs.train.loop import scorer_for
from charrnn.jobs.train.material import Material
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.run import Run
from charrnn.predict.learned import LearnedText
from charrnn.settings.recipe import reading_in
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError, Stopped, TextError, UsageError

LEAST_NEW = 0.1  # of a test file. Less than this may be only the scraps between its copies.


def read_test(request: Request, material: Material, path: str) -> Corpus:
    """Returns the runs' corpus, with the new part of the test file as its held-out text."""
    corpus, name = material.corpus, shown_name(path)
    if corpus.window:
        raise UsageError("--test-file and --train-windows cannot go together. Choose one.")
    files = expand([path], request.asked.get("include", ()))
    whole = replace(corpus, held_out=_read(request, material, files, name))
    new_part = _new_passages if corpus.is_running else _new_examples
    test = replace(corpus, held_out=new_part(whole.held_out, corpus))

    total, left = whole.held_out_characters, test.held_out_characters
    if left < LEAST_NEW * total:
        raise TextError(
            f"The runs train or validate on {1 - left / total:.0%} of {name}, so it cannot test "
            "them. Give --test-file a text that they do not read."
        )
    if left < total:
        request.note(
            f"Left {total - left:,} of the {total:,} characters of {name} out of the test, as the "
            "runs train or validate on the same text."
        )
    if material.base:
        learned = LearnedText.of(material.base, files)
        learned.add(test.texts(test.held_out))
        if what := learned.in_words(name):
            request.note(
                f"Warning: the model of --init-from was trained on {what}, so the test loss is "
                "too low."
            )
    return test


def loss_on(test: Corpus, run: Run) -> float | None:
    """The loss of a run's best weights. None if a signal came, or if their state overflowed."""
    try:
        with Workers(run.workers.backend, run.workers.count, run.workers.stop) as workers:
            return scorer_for(run, run.best or run.weights, workers).held_out(test).loss
    except (DivergenceError, Stopped):
        return None


def _read(request: Request, material: Material, files: list[str], name: str) -> Spans:
    """Read it with the options of the training text."""
    settings = request.asked | inherited_settings(material.base, request.asked)
    reader = replace(request.reader, in_memory=True, **reading_in(settings))
    return spans_of(name, files, reader, material.corpus.tokenizer)


def _new_examples(test: Spans, corpus: Corpus) -> Spans:
    texts = list(as_told_apart(corpus, test))
    new = set(texts)
    for known in (corpus.examples, corpus.held_out):
        new.difference_update(as_told_apart(corpus, known))
    return test[np.array([text in new for text in texts])]


def _new_passages(test: Spans, corpus: Corpus) -> Spans:
    is_copy = _in_shared_line(test, corpus)
    for known in (corpus.train, corpus.held_out.ids):
        shared = shared_passages(known, test, corpus.tokenizer.vocabulary, with_patterns=True)
        for start, stop in shared.in_pieces:
            is_copy[start:stop] = True
    edges = np.union1d(test.starts, 1 + np.flatnonzero(np.diff(is_copy)))
    parts = zip(edges, np.split(test.ids, edges[1:]), strict=True)
    return Spans.of([part for start, part in parts if not is_copy[start]])


def _in_shared_line(test: Spans, corpus: Corpus) -> Array:
    """Whether each character is in a line that the runs read too, as after a shuffle of lines.

    Short lines, and those of which the runs have more copies, recur by nature.
    """
    decode = corpus.tokenizer.vocabulary.decode
    lines = decode(test.ids).splitlines(keepends=True)
    in_test, in_runs = Counter(line for line in lines if len(line) > WINDOW), Counter[str]()
    for block in [*in_blocks(corpus.train, BLOCK), corpus.held_out.ids]:
        in_runs.update(line for line in decode(block).splitlines(keepends=True) if line in in_test)
    is_shared = [0 < in_runs[line] <= in_test[line] for line in lines]
    return np.repeat(is_shared, [len(line) for line in lines])
