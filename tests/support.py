"""Small models, recipes and processes for the tests."""

import csv
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from charrnn import Model
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.backends.backend import Backend
from charrnn.engine.batch import Batch
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.engine.ngrams.counting import count_ngrams
from charrnn.engine.ngrams.tables import NgramTables
from charrnn.engine.step import Trainer
from charrnn.files.text_options import TextOptions
from charrnn.predict.decoder import Decoder
from charrnn.predict.predictor import Predictor
from charrnn.settings.cell_files import equations_of
from charrnn.settings.hardware import Hardware
from charrnn.settings.recipe import Recipe

ROOT = Path(__file__).parent.parent
CORPORA = ROOT / "corpora"
TINY = "--hidden 16 --embed 8 --batch 4 --seq-len 16 --dropout 0 --seed 1"
SMALL = {"hidden": 16, "embed": 8, "batch": 4, "seq_len": 16, "dropout": 0, "seed": 1}


def random_weights(cell="gru", vocab=7, hidden=5, layers=2, embed=3, dtype="f8", seed=0, labels=0):
    """Biases are random too, so that a test notices one in the wrong place."""
    weights = Parameters(
        ModelConfig(cell, vocab, hidden, layers, embed, labels, equations_of(cell)),
        Backend(dtype),
    )
    weights.flat[:] = np.random.default_rng(seed).normal(0, hidden**-0.5, weights.flat.shape)
    return weights


class Parts(NamedTuple):
    """The first two fields of a Checkpoint, so `Checkpoint(*parts)` makes one."""

    weights: Parameters
    tokenizer: Tokenizer

    @property
    def vocabulary(self):
        return self.tokenizer.vocabulary


def random_model(characters="\n abcd", text=None, labels=(), **shape):
    weights = random_weights(vocab=len(characters) + 1, labels=len(labels), **shape)
    return Parts(weights, Tokenizer(Vocabulary(characters), text or TextOptions(), dict(labels)))


def with_tables(parts, width=3, order=4):
    """Random rows for the commonest n-grams of a random text."""
    weights, random = parts.weights, np.random.default_rng(1)
    ids = random.integers(1, weights.config.vocab_size, 3000)
    ngrams = count_ngrams(ids, 600, order, 1, parts.tokenizer.boundary_id)
    config = replace(weights.config, ngram_rows=len(ngrams.keys), ngram_width=width)
    rows = random.normal(0, 0.5, (len(ngrams.keys), width)).astype(weights.flat.dtype)
    new = Parameters(config, Backend(rows.dtype), NgramTables(ngrams, rows))
    new.flat[:] = weights.flat
    return Parts(new, parts.tokenizer)


def with_lookback(parts, lookback=30):
    """Random gates, with any tables kept."""
    old = parts.weights
    new = Parameters(
        replace(old.config, lookback=lookback), Backend(old.flat.dtype), old.ngram_tables
    )
    new.flat[:] = np.random.default_rng(2).normal(0, 0.3, new.flat.shape)
    for name, values in old.named.items():
        new[name][...] = values
    return Parts(new, parts.tokenizer)


def as_model(parts):
    return Model(Checkpoint(parts.weights.copy(), parts.tokenizer))


def town_rows():
    """The towns that come with charrnn, and their countries."""
    _, *rows = csv.reader((CORPORA / "towns.csv").read_text("utf-8").splitlines())
    return [town for town, _ in rows], [country for _, country in rows]


def random_batch(time, rows, vocab, seed=0):
    ids = np.random.default_rng(seed).integers(vocab, size=(time + 1, rows))
    return Batch(ids[:-1], ids[1:], np.ones((time, rows), bool), time * rows)


def recipe_for(config, **changes):
    sizes = {key: getattr(config, key) for key in ("cell", "hidden", "layers", "embed")}
    rest = {
        "dropout": 0.0,
        "weight_dropout": 0.0,
        "steps": 10,
        "lr": 0.01,
        "warmup": 0,
        "weight_decay": 0.0,
        "seed": 0,
    }
    rest |= {"batch": 64, "seq_len": 8, "threads": 1, "val_every": 5, "backend": "numpy"}
    rest |= {"precision": "float32"}
    return Recipe(**sizes | rest | changes)


def trainer_for(weights, workers, optimizer="adamw", dropout=(), **more):
    return Trainer(weights, workers, optimizer, dropout=Dropout(*dropout), **more)


class Stepped(NamedTuple):
    nats: float
    norm: float
    flat: np.ndarray  # the gradient
    state: np.ndarray


def stepped(trainer, batch, slabs=None, rate=0.0, step=0):
    """One training step. `slabs` is the carried state, which it updates, or else zeros."""
    carry = (
        trainer.network.zero_state(batch.inputs.shape[1]) if slabs is None else State.start(slabs)
    )
    return Stepped(*trainer.step(batch, carry, rate, step), trainer.parallel.gradient, carry.slabs)


def predictor_for(parts, workers):
    predictor = Predictor(Checkpoint(*parts), Hardware())
    predictor.run_on(Network(parts.weights, workers.backend), workers)
    predictor.decoder = Decoder(predictor.network)
    return predictor


def same_tensors(first, second):
    a, b = load_file(first), load_file(second)
    return a.keys() == b.keys() and all(a[name].tobytes() == b[name].tobytes() for name in a)


def spawn(words, *arguments, env=None, before=(), **options):
    """charrnn as a process of its own, with pipes for whichever streams are not given."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*before, sys.executable, "-m", "charrnn", *words.split(), *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    return subprocess.Popen(command, env=env, **streams | options)


def finish(process, given=None):
    """(status, stdout, stderr)"""
    try:
        out, err = process.communicate(given, timeout=120)
    finally:
        process.kill()
    out, err = ((stream or b"").decode(errors="replace") for stream in (out, err))
    assert "Traceback" not in err, err
    return process.returncode, out, err


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
