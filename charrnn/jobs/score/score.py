"""The loss of a model on whole files."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from charrnn.engine.backends.workers import single_threaded
from charrnn.files.reading import LABELLING, Examples, Reader
from charrnn.files.sources import total_bytes
from charrnn.jobs.score.adapting import AdaptingScorer
from charrnn.predict.learned import LearnedText
from charrnn.predict.passes import READ_ROWS
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Score, Scorer, total_of
from charrnn.predict.shortlist import shortlist_size
from charrnn.system.errors import UsageError
from charrnn.system.words import flag

LONG_PIPE = 16_000  # A pipe with this many characters waiting at the start is taken to be long.


@single_threaded()
def score(
    predictor: Predictor,
    paths: Sequence[str],
    reader: Reader,
    label: str | None = None,
    window: int | None = None,
    adapt: bool = False,
) -> Score:
    """Score all these files together. Each file, line or record starts from the zero state."""
    # 1. Check the options.
    reader = predictor.saved.reader_to_measure(reader)
    options, files = predictor.options, reader.files(paths)
    is_running = not (options.boundary or reader.is_table or reader.record_separator)
    has_label = label is not None or reader.is_labelled
    if adapt and predictor.tokenizer.labels and not has_label:
        raise UsageError("--adapt must know which label to learn. Give --label or --label-column.")
    if adapt and not (options.boundary or is_running):
        raise UsageError("With a model of running text, --adapt reads plain text only.")
    require_one_source_of_labels(predictor, reader, label)
    if window and not is_running:
        raise UsageError("--window is for running text: each line or record starts afresh.")

    # 2. Load a backend that suits the size of the text.
    texts: list[Iterator[Any]] = [
        reader.chunks(path) if is_running else reader.examples(path, options) for path in files
    ]
    size = total_bytes(files)
    if size is None:
        size, texts[0] = _size_of_pipe(texts[0])
    if not has_label:
        size *= shortlist_size(predictor.saved)
    scorer: Scorer
    if adapt:
        scorer = AdaptingScorer(predictor)
        workers = scorer.start(size)
    else:
        scorer = Scorer(predictor)
        workers = predictor.start(size, rows=1 if is_running and not window else READ_ROWS)

    # 3. Score it.
    total, learned = Score(), LearnedText.of(predictor.saved, files)

    def watched(chunks: Iterable[str]) -> Iterator[str]:
        for chunk in chunks:
            learned.add([options.apply(chunk)])
            yield chunk

    with workers:
        if is_running:
            for chunks in texts:
                total += scorer.text(watched(chunks), window)
        else:
            for examples, labels in itertools.chain(*texts):
                learned.add(examples)
                total += total_of(scorer.examples(examples, labels or [label] * len(examples)))
    learned.warn(predictor.saved, predictor.note)
    return total


def _size_of_pipe(parts: Iterator[str | Examples]) -> tuple[int, Iterator[Any]]:
    """Guess it from the first part. Also returns all the parts, with that one put back."""
    first = list(itertools.islice(parts, 1))
    size = sum(len(part) if isinstance(part, str) else sum(map(len, part.texts)) for part in first)
    return 10**9 if size > LONG_PIPE else size, itertools.chain(first, parts)


def require_one_source_of_labels(predictor: Predictor, reader: Reader, label: str | None) -> None:
    if reader.is_labelled and not predictor.tokenizer.labels:
        [given] = [flag(key) for key in LABELLING if getattr(reader, key)]
        raise UsageError(f"This model has no labels. Leave out {given}.")
    if predictor.tokenizer.label_id(label) is not None and reader.is_labelled:
        raise UsageError("The rows have labels of their own. Leave out --label.")
