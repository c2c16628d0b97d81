"""The rule for the defaults, pinned. Changing it means measuring docs/measurements.md again."""

import itertools

import numpy as np
import pytest

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.settings.defaults import _cost, complete

KEYS = ("hidden", "batch", "seq_len", "steps", "lr", "weight_decay", "dropout", "weight_dropout")
NOISE = np.random.default_rng(0).integers(1, 66, 200_000, np.uint8)  # as varied as any prose


def chosen(characters, symbols=65, ids=NOISE, speed=lambda *_: 1e5, strength=1, rows=0, **asked):
    ids, vocabulary = (
        np.resize(ids, characters),
        Vocabulary("".join(map(chr, range(32, 32 + symbols)))),
    )
    corpus = Corpus(Tokenizer(vocabulary), ids, Spans.of([ids[: 1 + characters // 9]]))
    return complete({"seed": 1} | asked, corpus, print, speed, strength=strength, row_size=rows)[0]


@pytest.mark.parametrize(
    ("characters", "imitation", "expected"),
    [
        (900, 0.6, (96, 16, 16, 1047, 0.015, 0.29, 0.3, 0.5)),
        (2_700, 0.6, (160, 16, 32, 1089, 0.015, 0.22, 0.28, 0.5)),
        (27_000, 0.35, (192, 32, 32, 957, 0.014, 0.18, 0.19, 0.28)),
        (161_000, None, (256, 32, 32, 1330, 0.013, 0.16, 0.13, 0.13)),
        (1_003_854, None, (288, 32, 64, 2252, 0.012, 0.1, 0.02, 0.0)),
        (50_000_000, None, (288, 32, 64, 2705, 0.012, 0.038, 0.0, 0.0)),
    ],
)
def test_the_defaults_follow_from_the_length_of_the_text(characters, imitation, expected):
    recipe = chosen(characters)
    assert (recipe.imitation, *(getattr(recipe, key) for key in KEYS)) == (imitation, *expected)


def test_a_large_alphabet_gets_a_wider_embedding():
    assert [chosen(200_000, symbols).embed for symbols in (27, 300, 600, 4000)] == [64, 64, 96, 128]


def test_a_timed_run_is_compiled_unless_it_is_too_short_to_load_numba():
    backends = [chosen(200_000, time=seconds).backend for seconds in (0.2, 1, 3)]
    assert backends == ["numpy", "compiled", "compiled"]


def assert_smooth(recipes):
    for before, after in itertools.pairwise(recipes):
        assert abs(after.hidden - before.hidden) <= 32 and abs(after.embed - before.embed) <= 32
        for key in ("dropout", "weight_dropout", "imitation"):
            assert abs((getattr(after, key) or 0) - (getattr(before, key) or 0)) < 0.07, key
        if after.steps:
            seen = [one.steps * one.batch * one.seq_len for one in (before, after)]
            assert seen[1] == pytest.approx(seen[0], rel=0.25)


OTHER_RUNS = [{"ngrams": True}, {"time": 30}, {"ngrams": True, "time": 30}, {"init_from": "m"}]


@pytest.mark.parametrize(
    "asked", [{}, *(pytest.param(one, marks=pytest.mark.slow) for one in OTHER_RUNS)]
)
def test_a_little_more_text_never_changes_the_run_by_much(asked):
    assert_smooth(chosen(int(n), **asked) for n in np.geomspace(300, 2e6, 90))


@pytest.mark.slow
def test_nor_do_a_few_more_symbols_or_repeats():
    assert_smooth(chosen(20_000, int(symbols)) for symbols in np.geomspace(65, 5000, 40))
    by_variety = [chosen(20_000, ids=NOISE[:period]) for period in range(4000, 12_000, 200)]
    assert_smooth(by_variety)
    assert (by_variety[0].imitation, by_variety[-1].imitation) == (None, chosen(20_000).imitation)


def test_tables_narrow_the_net_only_while_the_budget_is_small_for_the_text():
    def widths(characters):
        return [chosen(characters, time=20, ngrams=on).hidden for on in (False, True)]

    (plain, with_tables), (plain_short, short_with_tables) = widths(5_000_000), widths(100_000)
    assert with_tables <= plain / 2 and short_with_tables == plain_short


def test_only_a_dropout_of_zero_turns_weight_dropout_off():
    usual = chosen(27_000, imitation=0)
    assert usual.weight_dropout > 0
    assert chosen(27_000, imitation=0, dropout=usual.dropout) == usual
    assert chosen(27_000, imitation=0, dropout=0.4).weight_dropout == usual.weight_dropout
    assert chosen(27_000, dropout=0.0).weight_dropout == 0
    assert chosen(27_000, dropout=0.0, weight_dropout=0.2).weight_dropout == 0.2


@pytest.mark.parametrize(
    "seconds", [8, *(pytest.param(n, marks=pytest.mark.slow) for n in (720, 8 * 3600))]
)
@pytest.mark.parametrize("preset", [{}, {"preset": "best"}])
def test_a_flag_of_the_shape_changes_no_other_part_of_it(seconds, preset):
    def speed(config, *_):
        return 5e10 / _cost(config)

    def shape(**asked):
        recipe = chosen(20_000_000, speed=speed, time=seconds, **preset, **asked)
        return {key: getattr(recipe, key) for key in ("hidden", "layers", "embed", "lookback")}

    usual = shape()
    assert usual["layers"] == (2 if preset and seconds > 8 else 1)
    for change in {"hidden": 384}, {"layers": 1}, {"layers": 3}, {"embed": 20}:
        asked = shape(**change)
        assert asked == usual | change


def best(characters=4_500_000, time=300, **asked):
    def speed(config, *_):
        return 1.5e11 / _cost(config)

    return chosen(characters, speed=speed, preset="best", time=time, **asked)


def test_the_preset_spends_a_long_run_on_two_layers_and_on_tables_that_forget():
    keys = "layers", "hidden", "lr", "ngram_width", "ngram_lr", "ngram_decay"
    assert [getattr(best(), key) for key in keys] == [2, 288, 0.0072, 64, 1.5, 8.3]
    assert [best(n).ngram_decay for n in (2_000_000, 30_000_000)] == [9, 3.5]


@pytest.mark.parametrize("asked", [{"time": 120}, {"characters": 1_000_000}, {"init_from": "m"}])
def test_no_other_run_is_long(asked):
    recipe = best(**asked)
    assert (recipe.layers, recipe.ngram_width) == (1, 32)


def test_flags_win_in_a_long_run():
    own = {"lr": 0.5, "ngram_width": 8, "ngram_lr": 3, "ngram_decay": 0}
    recipe = best(**own)
    assert {key: getattr(recipe, key) for key in own} == own
    assert best(hidden=32).ngram_width == 32
    assert best(ngrams=False).ngram_decay is None


@pytest.mark.parametrize(
    ("characters", "hidden", "strength", "epochs", "ngram_lr"),
    [
        (20_000, 448, 0.05, 2.9, 0.25),
        (160_000, 448, 0.05, 1.1, 1.58),
        (160_000, 448, 0.25, 2.9, 0.25),
        (2_000_000, 448, 0.05, 0.4, 1.98),
        (160_000, 96, 0.2, 3.8, 0.25),
    ],
)
def test_a_large_base_reads_a_familiar_book_about_once_and_only_then_do_its_rows_learn_fast(
    characters, hidden, strength, epochs, ngram_lr
):
    base = {"init_from": "m", "hidden": hidden, "layers": 2, "ngrams": True}
    recipe = chosen(characters, strength=strength, rows=0.36, **base)
    seen = recipe.steps * recipe.batch * recipe.seq_len
    assert (round(seen / characters, 1), recipe.ngram_lr) == (epochs, ngram_lr)


def test_the_small_rows_of_a_briefly_trained_base_learn_slowly_even_in_one_pass():
    base = {"init_from": "m", "ngrams": True, "epochs": 1, "strength": 0.2}
    assert [chosen(30_000, rows=size, **base).ngram_lr for size in (0, 0.04, 0.2)] == [
        0.25,
        0.25,
        1.1,
    ]
