"""--backend jax, on whichever device JAX has. The NumPy engine is the reference."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import charrnn
from charrnn.engine.backends.backend import NUMPY
from charrnn.engine.backends.votes import CLASSES, NEAREST, recent_votes
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.config import MAX_LOOKBACK
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.step import Trainer
from tests import oracle
from tests.support import (
    CORPORA,
    ROOT,
    SMALL,
    TINY,
    finish,
    random_batch,
    random_model,
    random_weights,
    same_tensors,
    spawn,
    town_rows,
    with_lookback,
    with_tables,
)

TOWNS = {"files": CORPORA / "towns.csv", "column": "town", "label_column": "country"}
# It has enough symbols for the votes of class 0.
LARGE_ALPHABET = "".join(chr(0x4E00 + n) for n in np.random.default_rng(0).zipf(1.2, 4000) % 400)


@pytest.fixture
def xla():
    """Optimising these tiny programs would take most of the time, so only one test does."""
    pytest.importorskip("jax").config.update("jax_disable_most_optimizations", True)
    from charrnn.jobs.train.xla import trainer

    return trainer


def assert_close(first, second):
    a, b = load_file(first), load_file(second)
    assert a.keys() == b.keys()
    for name in a.keys() - {"state/carry", "state/history"}:  # Unused rows of those may differ.
        np.testing.assert_allclose(a[name], b[name], rtol=2e-3, atol=5e-4, err_msg=name)


@pytest.mark.slow
class TestOnTheDevice:
    @pytest.mark.parametrize("cell", BUILT_IN)
    def test_the_loss_gradient_and_state_of_every_cell_match(self, xla, cell):
        """A step of plain SGD at a rate of 1 takes exactly the gradient from the weights."""
        start, batch, found = random_weights(cell, dtype="f4"), random_batch(5, 3, 7), []
        for kind in (Trainer, lambda *a: xla.XlaTrainer(*a, longest=8)):
            with Workers(NUMPY, 1) as workers:
                trainer = kind(start.copy(), workers, "sgd")
                if isinstance(trainer, xla.XlaTrainer):  # as on a GPU
                    trainer.plan = trainer.plan._replace(unroll=3 if cell == "lstm" else 1)
                carry = trainer.network.zero_state(3)
                carry.slabs[...] = np.random.default_rng(0).normal(0, 0.5, carry.slabs.shape)
                figures = trainer.step(batch, carry, 1.0, 0)
            trainer.fetch()
            found.append([figures, start.flat - trainer.weights.flat, carry.slabs])
        assert np.abs(found[0][1]).max() > 0.01
        for ours, theirs in zip(*found, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)

    @pytest.mark.parametrize(
        "options",
        [
            {"cell": "lstm", "layers": 2, "clip": 0.1},
            {"optimizer": "sgd", "embed": 0, "ngrams": True, "lookback": 100, "weight_decay": 0.01},
            {"cell": "h = tanh(W @ x + relu(U @ h_prev + b) + softplus(U2 @ h_prev + b2))\n"},
            {"files": (), "text": LARGE_ALPHABET, "lookback": 300},
            TOWNS | {"ngrams": True, "lookback": 8, "seq_len": 5, "batch": 30},
        ],
    )
    def test_ten_steps_and_their_validation_match(self, xla, story, options):
        options = {"files": "story.txt"} | SMALL | {"steps": 10, "val_every": 5} | options
        models = [charrnn.train(**options, backend=name, out=name) for name in ("numpy", "jax")]
        for key in ("train_loss", "val_loss", "gradient_norm"):
            assert models[1].history[key] == pytest.approx(models[0].history[key], rel=1e-3)
        assert_close("numpy", "jax")

    def test_a_run_resumes_and_moves_between_backends(self, xla, cli, story):
        xla.jax.config.update("jax_disable_most_optimizations", False)
        options = SMALL | {"steps": 9, "ngrams": True, "lookback": 50, "val_every": 3}

        def train(out, *backends):
            stop = {"on_progress": lambda p: p.step % 3 or p.stop()}
            charrnn.train("story.txt", out=out, backend=backends[0], **stop, **options)
            charrnn.train(resume=out, backend=backends[1], **stop)
            return cli(f"train --json --resume {out} --backend {backends[2]}").json

        charrnn.train("story.txt", out="whole", backend="jax", **options)
        device = train("same", "jax", "jax", "jax")["device"]
        assert device == xla.jax.default_backend()
        if device == "cpu":  # A GPU adds in no fixed order.
            assert same_tensors("whole", "same")
        assert train("there", "numpy", "jax", "numpy")["backend"] == "numpy"
        assert train("back", "jax", "numpy", "jax")["backend"] == "jax"
        for name in ("same", "there", "back"):
            assert_close("whole", name)

    @pytest.mark.parametrize("dropout", [Dropout(0.25, 0), Dropout(0, 0.25)])
    def test_masks_are_drawn_on_the_device_from_the_seed_and_the_step(self, xla, dropout):
        """What was dropped has no gradient, and the rest is scaled up."""
        start, batch = (
            random_weights("rnn", hidden=200, layers=1, dtype="f4"),
            random_batch(1, 1, 7),
        )
        name = "output.W" if dropout.outputs else "layers.0.U"

        def moved(seed, step):
            with Workers(NUMPY, 1) as workers:
                trainer = xla.XlaTrainer(
                    start.copy(), workers, "sgd", dropout=dropout._replace(seed=seed)
                )
                carry = trainer.network.zero_state(1)
                carry.slabs[...] = 0.1
                trainer.step(batch, carry, 1.0, step)
            trainer.fetch()
            return trainer.weights[name] != start[name]

        first = moved(1, 0)
        assert first.mean() == pytest.approx(0.75, abs=0.09)
        assert [(first == moved(*key)).all() for key in ((1, 0), (1, 1), (2, 0))] == [
            True,
            False,
            False,
        ]
        assert xla.programs._dropped(np.ones(99), 0.5, xla.jax.random.key(0)).max() == 2

    def test_a_run_with_dropout_resumes_to_the_same_weights(self, xla, story):
        options = SMALL | {"steps": 6, "dropout": 0.2, "weight_dropout": 0.2, "backend": "jax"}
        charrnn.train("story.txt", out="whole", **options)
        charrnn.train(
            "story.txt", out="m", on_progress=lambda p: p.step == 3 and p.stop(), **options
        )
        charrnn.train(resume="m")
        assert_close("whole", "m")

    def test_the_next_batch_is_prepared_once_while_the_device_works(self, xla, monkeypatch):
        events, real = [], xla.programs.train

        def train(*arguments):
            events.append("step")
            return real(*arguments)

        train.lower = real.lower
        monkeypatch.setattr(xla.programs, "train", train)
        with Workers(NUMPY, 1) as workers:
            trainer = xla.XlaTrainer(random_weights(dtype="f4"), workers)
            carry = trainer.network.zero_state(3)
            for step in range(2):
                trainer.step_on(
                    lambda n: events.append(n) or random_batch(5, 3, 7), carry, 0.1, step
                )
                events.append("done")
            assert events == [0, "step", 1, "done", "step", 2, "done"]
            trainer.step_on(lambda n: 1 / 0, carry, 0.1, 2)  # The fault belongs to the next step.
            with pytest.raises(ZeroDivisionError):
                trainer.step_on(lambda n: 1 / 0, carry, 0.1, 3)

    def test_it_uses_the_callers_default_device(self, xla, story):
        code = """
import jax, charrnn
from charrnn.jobs.train.xla import trainer
made, real = [], trainer.XlaTrainer.fetch
trainer.XlaTrainer.fetch = lambda self: made.append(self) or real(self)
with jax.default_device(jax.devices("cpu")[1]):
    charrnn.train("story.txt", hidden=4, steps=2, backend="jax")
assert made[-1].learned.state.slabs.devices() == {jax.devices("cpu")[1]}
"""
        env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, "-c", code], env=env, check=True)

    def test_lines_of_many_lengths_need_few_programs(self, xla):
        programs = xla.programs.train, xla.programs.score
        before = [program._cache_size() for program in programs]
        lines = "\n".join(("ab" * n)[: 1 + n % 60] + str(n) for n in range(240))
        options = {"hidden": 9, "batch": 8, "seq_len": 64, "epochs": 1, "backend": "jax"}
        charrnn.train(text=lines, lines=True, **options)
        new = [program._cache_size() - n for program, n in zip(programs, before, strict=True)]
        assert 2 <= new[0] <= 4 and new[1] == 1

    def test_the_step_lowers_for_cuda_with_no_call_back_to_the_host(self, xla):
        parts = with_lookback(with_tables(random_model(labels={"a": 1, "b": 1}, dtype="f4")))
        with Workers(NUMPY, 1) as workers:
            trainer = xla.XlaTrainer(parts.weights, workers, dropout=Dropout(0.1, 0.1))
            carry = trainer.network.zero_state(3)
            prepared = trainer.prepare(random_batch(5, 3, 7), carry, 0)
            traced = xla.programs.train.trace(*trainer.arguments(prepared, carry, 1))
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
        assert "stablehlo.while" in text and "stablehlo.dot_general" in text
        assert not any(word in text for word in ("callback", "custom_call", "infeed", "outfeed"))

    @pytest.mark.parametrize(("lookback", "vocab"), [(1, 5), (15, 5), (64, 300), (1100, 5)])
    def test_the_device_finds_the_votes_of_a_naive_search(self, xla, lookback, vocab):
        from charrnn.jobs.train.xla.searching import find_slots

        draw, recent = np.random.default_rng(lookback), recent_votes(vocab, lookback)
        # Repeated pieces make long matches, and a rare id has only far ones. The id 0 is unknown.
        pieces = [draw.choice([0, 1, 1, 1, 2, 2, 3], size) for size in (1, 2, 3, 9, 20)]
        text = np.concatenate([pieces[n] for n in draw.integers(5, size=900)])
        text = text[: 3 * (lookback + 20)].reshape(3, -1)
        text[0, ::97], text[1, : lookback // 2] = 4, 0
        text[0, -1] = 4
        classes = [0] * recent + [k for k in range(1, CLASSES) for _ in range(NEAREST)]
        symbols, distances = np.reshape(find_slots(text, lookback, recent), (2, 20, 3, -1))
        assert symbols.any()
        for t, row in np.ndindex(20, 3):
            slots = zip(symbols[t, row], classes, distances[t, row], strict=True)
            wanted = oracle.votes(list(text[row, : lookback + t + 1]), lookback, vocab)
            assert sorted(vote for vote in slots if vote[0]) == sorted(wanted)

    def test_the_device_looks_back_to_the_farthest_distance(self, xla):
        from charrnn.jobs.train.xla.searching import find_slots

        text = np.zeros((1, MAX_LOOKBACK + 1), np.uint16)
        text[0, [0, 1, -1]] = 2, 3, 2
        symbols, distances = find_slots(text, MAX_LOOKBACK, 0)
        assert (symbols[symbols > 0].tolist(), distances.max()) == ([3], MAX_LOOKBACK)

    def test_looking_back_sends_nothing_more(self, xla):
        def sent(weights):
            with Workers(NUMPY, 1) as workers:
                trainer = xla.XlaTrainer(weights, workers)
                carry = trainer.network.zero_state(3)
                prepared = trainer.prepare(random_batch(50, 3, 7), carry, 0)
                leaves = xla.jax.tree.leaves(trainer.arguments(prepared, carry, 1)[1:])
            return sum(one.nbytes for one in leaves if isinstance(one, np.ndarray))

        model = random_model(dtype="f4")
        assert 0 < sent(with_lookback(model, 4096).weights) == sent(model.weights) < 16 * 50 * 3

    @pytest.mark.parametrize("loses_the_weights", [False, True])
    def test_too_little_memory_is_explained(self, xla, cli, story, monkeypatch, loses_the_weights):
        words = f"train story.txt {TINY} --batch 16 --ngrams --backend jax --steps 6"
        cli(f"{words} --out whole")
        real, steps = xla.programs.train, iter(range(3))

        def train(*arguments):
            if next(steps, None) is None:
                if loses_the_weights:
                    real(*arguments)
                raise xla.jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while ...")
            return real(*arguments)

        train.lower = real.lower
        monkeypatch.setattr(xla.programs, "train", train)
        outcome = cli(f"{words} --out m")
        assert outcome.refused(1, "too little memory", "--batch") and "Device" in outcome.err
        if loses_the_weights:
            assert "Nothing was saved" in outcome.err or "last good save" in outcome.err
        else:
            assert cli("train --resume m --backend auto --json").json["backend"] != "jax"
            assert_close("whole", "m")

    def test_a_labelled_model_is_fine_tuned_and_predicts(self, xla):
        towns, countries = town_rows()
        fitted = charrnn.Classifier(**SMALL, steps=1, backend="jax").fit(towns, countries)
        assert list(fitted.predict(["Castelfiorentino"])) == ["Italy"]
        options = {"init_from": fitted.model_, "batch": 4, "steps": 1, "backend": "jax"}
        assert len(charrnn.train(**TOWNS, **options).labels) == 6

    def test_compiling_does_not_use_up_a_timed_run(self, xla, story, monkeypatch):
        hours, now = [], time.perf_counter
        for name in "train", "score":
            real = getattr(xla.programs, name)
            slow = functools.partial(real)
            slow.lower = lambda *arguments, real=real: hours.append(3600) or real.lower(*arguments)
            monkeypatch.setattr(xla.programs, name, slow)
        monkeypatch.setattr(time, "perf_counter", lambda: now() + sum(hours))
        notes, stop = [], lambda progress: progress.step == 3 and progress.stop()
        options = {"on_note": notes.append, "on_progress": stop, "backend": "jax", "time": 3000}
        model = charrnn.train(
            "story.txt", val_every=1, batch=4, **options
        )  # It measures its speed.
        assert model.training["seconds"] < 100 and len(hours) >= 3
        assert model.training["steps"] == 3 and not any("Paused" in note for note in notes)

    def test_a_platform_that_is_missing_is_explained(self, xla, story):
        process = spawn(f"train story.txt {TINY} --backend jax", env={"JAX_PLATFORMS": "rocm"})
        status, _, err = finish(process)
        assert status == 1 and "JAX finds no device" in err


def test_what_it_lacks_is_refused_by_name(cli, story):
    towns = f"{CORPORA / 'towns.csv'}"
    assert cli("train story.txt --backend jax --precision mixed").refused(2, "--precision mixed")
    words = "train --column town --label-column country --backend jax --negatives 2"
    assert cli(words, towns).refused(2, "--negatives")
    assert not Path("checkpoints").exists()
    assert cli(f"train story.txt {TINY} --steps 1 --json").json["device"] == "cpu"
    for command in ("sample", "next", "score story.txt", "restore --case story.txt"):
        assert cli(f"{command} --backend jax").refused(2, "only for train and compare")


def test_without_jax_it_names_the_extra(cli, story, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    assert cli("train story.txt --backend jax").refused(1, "[jax]")
