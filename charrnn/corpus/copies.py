"""Keeping held-out text apart: whatever both sides of a split have is taken out of one of them.

A validation file is taken out of the training text. The held-out end of a file is not, since with
several drafts of a book that would take much of it. There the copy leaves the held-out part.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.ids import in_blocks
from charrnn.corpus.passages import BLOCK, WINDOW, Range, shared_passages
from charrnn.corpus.spans import Spans
from charrnn.files.sources import OTHER_VALIDATION, shown_name
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, TextError
from charrnn.system.words import counted

DECODED_AT_ONCE = 100_000  # examples


def without_copies(corpus: Corpus, val_file: str | None, note: Note) -> Corpus:
    """Examples that were held out by their hash have no copies on the other side."""
    if corpus.tokenizer.options.boundary:
        return _examples_apart(corpus, shown_name(val_file), note) if val_file else corpus
    vocabulary = corpus.tokenizer.vocabulary
    shared = shared_passages(
        corpus.train, corpus.held_out, vocabulary, with_patterns=bool(val_file)
    )
    if val_file:
        copies = shared.in_text + _shared_lines(corpus)
        return _cut_from_training(corpus, copies, shown_name(val_file), note) if copies else corpus
    return _cut_from_held_out(corpus, shared.in_pieces, note) if shared.in_pieces else corpus


def _shared_lines(corpus: Corpus) -> list[Range]:
    """Find the training lines that a validation file has too, as when it took every tenth line.

    Short lines, and those of which training has more copies, recur by nature.
    """
    lines = (line for text in corpus.texts(corpus.held_out) for line in text.split("\n"))
    in_validation = Counter(line for line in lines if len(line) >= WINDOW)
    places = defaultdict[str, list[Range]](list)
    start, unfinished = 0, ""
    for block in in_blocks(corpus.train, BLOCK):
        *whole, unfinished = (unfinished + corpus.tokenizer.vocabulary.decode(block)).split("\n")
        for line in whole:
            if line in in_validation:
                places[line].append((start, start + len(line) + 1))
            start += len(line) + 1
        if len(unfinished) > BLOCK:  # It is long enough to be found as a passage.
            start, unfinished = start + len(unfinished), ""
    return [one for line, own in places.items() if len(own) <= in_validation[line] for one in own]


def _cut_from_training(corpus: Corpus, copies: list[Range], val_name: str, note: Note) -> Corpus:
    firsts, parts = _parts_between(corpus.train, corpus.file_starts, copies)
    left = sum(map(len, parts))
    if left < 2 + len(corpus.train) / 100:
        raise TextError(
            f"{val_name} has all of the text that there is to train on. {OTHER_VALIDATION}"
        )
    note(f"Left {len(corpus.train) - left:,} characters out of training, as {val_name} has them.")
    # A file now starts after all that is left of those before it.
    edges, before = np.cumsum([0, *map(len, parts)]), np.searchsorted(firsts, corpus.file_starts)
    return replace(corpus, train=np.concatenate(parts), file_starts=edges[before].tolist())


def _cut_from_held_out(corpus: Corpus, copies: list[Range], note: Note) -> Corpus:
    spans = corpus.held_out
    _, parts = _parts_between(spans.ids, spans.starts.tolist(), copies)
    kept = Spans.of(parts)
    note(
        f"Left {len(spans.ids) - len(kept.ids):,} characters out of validation, as the training "
        "text has them too."
    )
    return replace(corpus, held_out=kept)


def _parts_between(
    ids: Array, starts: Sequence[int], copies: list[Range]
) -> tuple[Array, list[Array]]:
    """Cut the copies out of texts that begin at `starts`. Returns the places and ids left."""
    edges = np.unique(np.clip([0, *starts, *np.ravel(copies), len(ids)], 0, len(ids)))
    opened, closed = (
        np.sort(ends).searchsorted(edges[:-1], "right") for ends in np.array(copies).T
    )
    is_kept = opened == closed
    firsts, stops = edges[:-1][is_kept], edges[1:][is_kept]
    return firsts, [ids[first:stop] for first, stop in zip(firsts, stops, strict=True)]


def _examples_apart(corpus: Corpus, val_name: str, note: Note) -> Corpus:
    """An example that both sides have stays on the one with more copies. Validation wins a tie.

    So a list keeps its commonest examples, though any validation file would have some of them.
    """
    held_out = list(as_told_apart(corpus, corpus.held_out))
    in_validation = Counter(held_out)
    examples = enumerate(as_told_apart(corpus, corpus.examples))
    shared = {number: text for number, text in examples if text in in_validation}
    if not shared:
        return corpus
    in_training = Counter(shared.values())

    is_familiar = np.array([in_training[text] > in_validation[text] for text in held_out])
    if is_familiar.all():
        raise TextError(f"The training text has every example of {val_name}. {OTHER_VALIDATION}")
    if is_familiar.any():
        count = counted(int(is_familiar.sum()), "example")
        note(f"Left {count} out of validation, as the training text has more copies of each.")
        kept, familiar = corpus.held_out[~is_familiar], corpus.held_out[is_familiar]
        corpus = replace(corpus, held_out=Spans.of(kept.pieces(), kept.labels), familiar=familiar)

    copies = [number for number, text in shared.items() if in_training[text] <= in_validation[text]]
    if copies:
        corpus = _without_examples(corpus, copies, val_name)
        note(f"Left {counted(len(copies), 'example')} out of training, as {val_name} has each.")
    return corpus


def as_told_apart(corpus: Corpus, spans: Spans) -> Iterator[str]:
    """Yields each example. A model with labels classifies without regard to letter case."""
    for start in range(0, len(spans), DECODED_AT_ONCE):
        texts = corpus.texts(spans[start : start + DECODED_AT_ONCE])
        yield from map(str.upper, texts) if corpus.tokenizer.labels else texts


def _without_examples(corpus: Corpus, numbers: list[int], val_name: str) -> Corpus:
    is_kept = np.ones(len(corpus.examples), bool)
    is_kept[numbers] = False
    if not is_kept.any():
        raise TextError(
            f"{val_name} has every example that there is to train on. {OTHER_VALIDATION}"
        )
    train = corpus.train[np.append(True, is_kept.repeat(corpus.examples.lengths))]
    if corpus.labels is None:
        return replace(corpus, train=train)

    names = np.array(list(corpus.tokenizer.labels), object)
    counts = Counter(corpus.tokenizer.labels)
    counts.subtract(names[corpus.labels[numbers]].tolist())
    if lost := [name for name, count in counts.items() if not count]:
        raise TextError(f"{val_name} has every example of the label {lost[0]}. {OTHER_VALIDATION}")
    tokenizer = replace(corpus.tokenizer, labels=dict(counts))
    return replace(corpus, tokenizer=tokenizer, train=train, labels=corpus.labels[is_kept])
