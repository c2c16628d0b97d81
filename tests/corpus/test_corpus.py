import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.corpus import ids, splitting
from charrnn.corpus import loading as corpus_module
from charrnn.corpus.batches import ExampleBatches, RunningBatches
from charrnn.corpus.loading import load_corpus
from charrnn.corpus.spans import Spans
from charrnn.files import sources
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import TextError
from tests.support import CORPORA

NAMES = (CORPORA / "names.txt").read_text().split()


def load(*texts, mode="text", note=print, **options):
    for index, text in enumerate(texts):
        Path(str(index)).write_bytes(text.encode())
    return load_corpus(
        [str(i) for i in range(len(texts))], TextOptions(mode), Reader(note=note), **options
    )


def sides(corpus):
    decode = corpus.tokenizer.vocabulary.decode
    return decode(corpus.train), [decode(piece) for piece in corpus.held_out.pieces()]


def test_the_end_of_each_file_is_held_out_and_files_never_join_without_a_line_break():
    corpus = load("abcdefghij", "", "klmnopq\nrs", "0123456789", val_fraction=0.2)
    assert sides(corpus) == ("abcdefgh\nklmnopq\n01234567", ["ij", "rs", "89"])


def test_the_vocabulary_is_the_whole_file_in_order_and_nothing_else():
    assert load("banana!", val_fraction=0.1).tokenizer.vocabulary.characters == "!abn"


def test_a_validation_file_holds_nothing_out_and_adds_nothing_to_the_vocabulary():
    Path("val").write_text("abz")
    assert sides(load("abab", val_fraction=0.5, val_file="val")) == ("abab", ["ab\ufffd"])


@pytest.mark.parametrize(
    ("distinct", "dtype"), [(254, np.uint8), (255, np.uint16), (5000, np.uint16)]
)
def test_ids_take_the_smallest_type_even_if_the_alphabet_grows_late(distinct, dtype, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 100)
    monkeypatch.setattr(ids, "BLOCK", 64)
    text = "一丁 " * 500 + "".join(chr(0x4E00 + i) for i in reversed(range(distinct)))
    corpus = load(text)
    assert corpus.train.dtype == dtype
    assert sides(corpus)[0] == text


def test_limits_are_refused(monkeypatch):
    with pytest.raises(TextError, match="65,535 distinct"):
        load("".join(map(chr, range(0xF0000, 0x100000))))
    monkeypatch.setattr(corpus_module, "MAX_CORPUS", 10)
    with pytest.raises(TextError, match="limit"):
        load("x" * 11)


def test_a_large_held_out_part_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_HELD_OUT", 100)
    monkeypatch.setattr(splitting, "HELD_OUT_BLOCK", 10)
    _, held_out = sides(load("x" * 1000 + "a" * 500 + "b" * 500, val_fraction=0.5))
    assert "".join(held_out) == "a" * 50 + "b" * 50
    assert 80 < load("\n".join(NAMES), mode="lines", val_fraction=0.5).held_out_characters <= 100


def test_order_and_duplicates_cannot_leak_examples_into_validation():
    def split(names):
        train, held_out = sides(load("\n".join(names), mode="lines", val_fraction=0.1))
        return set(train.split()), {piece.strip() for piece in held_out}

    train, held_out = split(NAMES)
    assert not train & held_out
    assert train | held_out == set(NAMES)
    assert 0.06 < len(held_out) / len(NAMES) < 0.14
    assert split(random.Random(0).sample(NAMES * 2, 2 * len(NAMES))) == (train, held_out)


def test_running_rows_read_on_from_batch_to_batch_and_cover_the_text():
    batches = RunningBatches(np.arange(5000), rows=4, seq_len=10, seed=0)
    steps = [batches.at(step) for step in range(batches.steps_per_epoch)]
    inputs = np.concatenate([batch.inputs for batch in steps])
    assert (np.diff(inputs, axis=0) == 1).all()
    assert all((batch.targets == batch.inputs + 1).all() for batch in steps)
    assert len(np.unique(inputs)) == inputs.size > 5000 - 41
    assert steps[0].restart.all()
    assert batches.at(batches.steps_per_epoch).restart.all()
    assert 0 < np.mean([batch.restart for batch in steps[1:]]) < 0.1


@pytest.mark.parametrize("seq_len", [3, 100])
def test_an_epoch_teaches_each_example_once_and_whole(seq_len):
    corpus = load("\n".join([*NAMES, "long" * 30]), mode="lines")
    batches = ExampleBatches(corpus.examples, 16, seq_len, seed=0)
    epochs = []
    for epoch in range(2):
        taught = []
        for index in range(batches.steps_per_epoch):
            batch = batches.at(epoch * batches.steps_per_epoch + index)
            fresh = batch.restart
            assert 0 < len(batch.inputs) <= batches.longest
            if fresh.all():
                assert (batch.inputs[0] == corpus.tokenizer.boundary_id).all()
                taught += [""] * len(fresh)
            for row in range(-len(fresh), 0):
                taught[row] += corpus.tokenizer.vocabulary.decode(
                    batch.targets[batch.real[:, row], row]
                )
        assert sorted(taught) == sorted(name + "\n" for name in [*NAMES, "long" * 30])
        epochs.append(taught)
    assert epochs[0] != epochs[1]


def test_padding_wastes_under_a_quarter_of_the_work():
    corpus = load("\n".join(NAMES), mode="lines")
    batches = ExampleBatches(corpus.examples, 32, 100, seed=0)
    real = [batches.at(step).real for step in range(batches.steps_per_epoch)]
    assert sum(r.sum() for r in real) / sum(r.size for r in real) > 0.75


@pytest.mark.parametrize(("mode", "between"), [("lines", "\n"), ("records", "\n\n")])
def test_a_frequent_example_is_never_held_out(mode, between):
    plain = load(between.join(NAMES), mode=mode, val_fraction=0.1)
    name, *others = (piece.strip() for piece in sides(plain)[1])
    train, held_out = sides(load(between.join([name] * 2000 + NAMES), mode=mode, val_fraction=0.1))
    assert train.split().count(name) == 2001
    assert [piece.strip() for piece in held_out] == others
    assert (
        sides(load(between.join([name] * 9), mode=mode, val_fraction=0.1))[0].split() == [name] * 9
    )


@pytest.mark.parametrize("fraction", [0.0001, 0.9])
def test_a_line_far_longer_than_the_rest_is_left_out_with_a_note(fraction):
    notes, prose = [], "It was a dark night; " * 5000
    mixed = "\n".join([*NAMES[:400], prose, *NAMES[400:]])
    with_it = load(mixed, mode="lines", val_fraction=fraction, note=notes.append)
    assert with_it.digest == load("\n".join(NAMES), mode="lines", val_fraction=fraction).digest
    assert "Left out 1 line of over 1,000" in notes[0]


def test_long_examples_stay_where_they_are_usual():
    text = "\n".join([*NAMES[:40], *(name * 999 for name in NAMES[:9])])
    assert len(load(text, mode="lines").examples) == 49
    text = "\n".join([*NAMES[:200], *(name * 999 for name in NAMES[:4])])
    assert len(load(text, mode="lines").examples) == 204


def test_a_line_far_longer_than_the_rest_is_left_out_of_a_validation_file():
    Path("v").write_text("\n".join([*NAMES[:50], "It was a dark night; " * 100]))
    notes = []
    corpus = load("\n".join(NAMES), mode="lines", val_file="v", note=notes.append)
    assert len(corpus.held_out) == 50 and notes[0].startswith("v: Left out 1 line")


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30), st.integers(1, 3), st.integers(1, 9))
def test_no_batch_of_examples_is_empty(lengths, seq_len, rows):
    examples = Spans.of([np.ones(1 + length, int) for length in lengths])
    batches = ExampleBatches(examples, min(rows, len(lengths)), seq_len, seed=1)
    for step in range(3 * batches.steps_per_epoch):
        assert batches.at(step).real.any()


@pytest.mark.slow
def test_the_shortest_sequences_train_on_a_list(cli):
    command = "train --lines --seq-len 1 --batch 8 --hidden 8 --epochs 2 --seed 1"
    assert cli(command, CORPORA / "names.txt").status == 0
