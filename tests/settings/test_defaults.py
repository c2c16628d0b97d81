"""The rule of docs/training.md, pinned. Changing it means measuring that page's tables again."""

import numpy as np
import pytest

from charrnn.settings.defaults import complete
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.text.tokenizer import Tokenizer
from charrnn.text.vocabulary import Vocabulary

KEYS = ("hidden", "batch", "seq_len", "steps", "lr", "weight_decay", "dropout", "weight_dropout")


def chosen(characters, **asked):
    ids, vocabulary = np.ones(characters, np.uint8), Vocabulary("".join(map(chr, range(32, 97))))
    corpus = Corpus(Tokenizer(vocabulary), ids, Spans.of([ids[: characters // 9]]))
    return complete({"seed": 1} | asked, corpus, print, None)[0]


@pytest.mark.parametrize(
    ("characters", "expected"),
    [
        (2_700, (64, 16, 16, 349, 0.015, 0.44, 0.15, 0.5)),
        (27_000, (128, 16, 32, 809, 0.015, 0.25, 0.15, 0.31)),
        (161_000, (256, 32, 32, 1330, 0.013, 0.16, 0.1, 0.13)),
        (1_003_854, (288, 32, 64, 2252, 0.011, 0.1, 0.03, 0.0)),
        (50_000_000, (288, 32, 64, 2705, 0.011, 0.038, 0.0, 0.0)),
    ],
)
def test_the_defaults_follow_from_the_length_of_the_text(characters, expected):
    assert tuple(getattr(chosen(characters), key) for key in KEYS) == expected


def test_only_a_dropout_of_zero_turns_weight_dropout_off():
    usual = chosen(27_000)
    assert usual.weight_dropout > 0
    assert chosen(27_000, dropout=usual.dropout) == usual
    assert chosen(27_000, dropout=0.4).weight_dropout == usual.weight_dropout
    assert chosen(27_000, dropout=0.0).weight_dropout == 0
    assert chosen(27_000, dropout=0.0, weight_dropout=0.2).weight_dropout == 0.2
