"""Keeping held-out text apart: whatever both sides of a split have is taken out of one of them.

A validation file is taken out of the training text. The held-out end of a file is not, since with
several drafts of a book that would take much of it. There the copy leaves the held-out part.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from charrnn.system.arrays import Array
from charrnn.system.errors import Note, TextError
from charrnn.system.words import counted
from charrnn.text.corpus import MIN_CHARACTERS, Corpus
from charrnn.text.passages import Range, shared_passages
from charrnn.text.sources import OTHER_VALIDATION, shown_name
from charrnn.text.spans import Spans

DECODED_AT_ONCE = 100_000  # examples


def without_copies(corpus: Corpus, val_file: str | None, note: Note) -> Corpus:
    """Examples that were held out by their hash have no copies on the other side."""
    if corpus.tokenizer.options.boundary:
        return _examples_apart(corpus, shown_name(val_file), note) if val_file else corpus
    shared = shared_passages(corpus.train, corpus.held_out, corpus.tokenizer.vocabulary)
    if val_file and shared.in_text:
        return _cut_from_training(corpus, shared.in_text, shown_name(val_file), note)
    if shared.in_pieces:
        return _cut_from_held_out(corpus, shared.in_pieces, note)
    return corpus


def _cut_from_training(corpus: Corpus, copies: list[Range], val_name: str, note: Note) -> Corpus:
    parts = _parts_between(corpus.train, corpus.file_starts, copies)
    if (left := sum(map(len, parts))) < max(MIN_CHARACTERS, len(corpus.train) / 100):
        raise TextError(
            f"{val_name} has all of the text that there is to train on. {OTHER_VALIDATION}"
        )
    note(f"Left {len(corpus.train) - left:,} characters out of training, as {val_name} has them.")
    text = Spans.of(parts)
    return replace(corpus, train=text.ids, file_starts=text.starts.tolist())


def _cut_from_held_out(corpus: Corpus, copies: list[Range], note: Note) -> Corpus:
    spans = corpus.held_out
    kept = Spans.of(_parts_between(spans.ids, spans.starts.tolist(), copies))
    note(
        f"Left {len(spans.ids) - len(kept.ids):,} characters out of validation, as the training "
        "text has them too."
    )
    return replace(corpus, held_out=kept)


def _parts_between(ids: Array, starts: Sequence[int], copies: list[Range]) -> list[Array]:
    """What is left of texts that begin at `starts`, once the copies have been cut out of them."""
    edges = np.unique(np.clip([0, *starts, *np.ravel(copies), len(ids)], 0, len(ids)))
    opened, closed = (
        np.sort(ends).searchsorted(edges[:-1], "right") for ends in np.array(copies).T
    )
    is_kept = opened == closed
    pairs = zip(edges[:-1][is_kept], edges[1:][is_kept], strict=True)
    return [ids[start:stop] for start, stop in pairs]


def _examples_apart(corpus: Corpus, val_name: str, note: Note) -> Corpus:
    """An example that both sides have stays on the one with more copies. Validation wins a tie.

    So a list keeps its commonest examples, though any validation file would have some of them.
    """
    held_out = list(_as_told_apart(corpus, corpus.held_out))
    in_validation = Counter(held_out)
    examples = enumerate(_as_told_apart(corpus, corpus.examples))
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


def _as_told_apart(corpus: Corpus, spans: Spans) -> Iterator[str]:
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
