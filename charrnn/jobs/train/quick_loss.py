"""The loss of any model on a few thousand characters of a corpus, with nothing to compile."""

import math
from dataclasses import replace

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.files.text_options import RECORD_MARK
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import SEGMENT_ROWS, Score, Scorer
from charrnn.settings.hardware import Hardware

SHORTEST_CUT = 400  # characters


def quick_score(saved: Checkpoint, corpus: Corpus, spans: Spans, characters: int) -> Score:
    """Score about this many characters of these spans, as a validation would."""
    part = _part_of(spans, characters)
    if saved.tokenizer != corpus.tokenizer:
        part = _in_vocabulary_of(saved, corpus, part)
    predictor = Predictor(saved, Hardware("numpy"))
    with predictor.start(characters, SEGMENT_ROWS):
        return Scorer(predictor).held_out(replace(corpus, held_out=part))


def _part_of(spans: Spans, characters: int) -> Spans:
    """Long spans are cut short, and then evenly spaced ones are taken."""
    if spans.lengths.sum() > characters:
        longest = max(min(SHORTEST_CUT, characters), characters // len(spans))
        spans = replace(spans, lengths=np.minimum(spans.lengths, longest))
        spans = spans[:: math.ceil(spans.lengths.sum() / characters)]
    return Spans.of(spans.pieces(), spans.labels)


def _in_vocabulary_of(saved: Checkpoint, corpus: Corpus, spans: Spans) -> Spans:
    """The corpus's labels mean nothing to another model. A line break may stand for a boundary."""
    text, vocabulary = corpus.tokenizer.vocabulary.decode(spans.ids), saved.tokenizer.vocabulary
    if RECORD_MARK not in vocabulary.characters:
        text = text.replace(RECORD_MARK, "\n")
    return replace(spans, ids=vocabulary.encode(text), labels=None)
