"""The loss of any model on a few thousand characters of a corpus, with nothing to compile."""

from dataclasses import replace

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.files.text_options import RECORD_MARK
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import SEGMENT_ROWS, Score, Scorer
from charrnn.settings.hardware import Hardware


def quick_score(saved: Checkpoint, corpus: Corpus, spans: Spans, characters: int) -> Score:
    """Score the first `characters` of these spans, as a validation would."""
    part = _first_part(spans, characters)
    if saved.tokenizer != corpus.tokenizer:
        part = _in_vocabulary_of(saved, corpus, part)
    predictor = Predictor(saved, Hardware("numpy"))
    with predictor.start(characters, SEGMENT_ROWS):
        return Scorer(predictor).held_out(replace(corpus, held_out=part))


def _first_part(spans: Spans, characters: int) -> Spans:
    before = spans.lengths.cumsum() - spans.lengths
    is_needed = before < characters
    lengths = np.minimum(spans.lengths, characters - before)[is_needed]
    needed = replace(spans[is_needed], lengths=lengths)
    return Spans.of(needed.pieces(), needed.labels)


def _in_vocabulary_of(saved: Checkpoint, corpus: Corpus, spans: Spans) -> Spans:
    """The corpus's labels mean nothing to another model. A line break may stand for a boundary."""
    text, vocabulary = corpus.tokenizer.vocabulary.decode(spans.ids), saved.tokenizer.vocabulary
    if RECORD_MARK not in vocabulary.characters:
        text = text.replace(RECORD_MARK, "\n")
    return replace(spans, ids=vocabulary.encode(text), labels=None)
