"""One whole training step in each framework: forward, loss, backward, clip and AdamW.

Each function builds a model, and returns a function that takes one step and waits for its end.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

EMBED, RATE, DECAY = 64, 1e-3, 0.1
GATES = {"rnn": 1, "gru": 3, "lstm": 4, "lstm-peephole": 4, "lstm-layer-norm": 4}
Step = Callable[[], object]


class Shape(NamedTuple):
    cell: str
    layers: int
    hidden: int
    batch: int
    time: int
    vocab: int = 66

    def ids(self) -> np.ndarray:
        """(time + 1, batch), with Zipf's frequencies, as characters have."""
        p = 1 / np.arange(1, self.vocab + 1)
        size = (self.time + 1, self.batch)
        return np.random.default_rng(0).choice(self.vocab, size, p=p / p.sum())

    def flops(self) -> float:
        """In a step's matrix products, leaving out the first layer's input: that is a look-up."""
        weights = (2 * self.layers - 1) * GATES[self.cell] * self.hidden**2
        return 6 * (weights + self.vocab * self.hidden) * self.batch * self.time


def charrnn_step(
    shape: Shape,
    backend_name: str = "compiled",
    from_file: bool = False,
    precision: str = "auto",
) -> Step:
    """`from_file` takes a hand-written cell from its equations instead."""
    from charrnn.engine.backends.backend import NUMPY
    from charrnn.engine.backends.loading import compiled_backend
    from charrnn.engine.backends.workers import Workers
    from charrnn.engine.batch import Batch
    from charrnn.engine.network.config import ModelConfig
    from charrnn.engine.network.parameters import initial_parameters
    from charrnn.engine.step import Trainer
    from charrnn.settings.cell_files import equations_of, read_equations
    from charrnn.settings.hardware import threads_for

    if backend_name == "jax":
        from charrnn.jobs.train.xla.trainer import XlaTrainer as Trainer

    equations = (read_equations if from_file else equations_of)(shape.cell)
    name = shape.cell + ".cell" * from_file
    config = ModelConfig(name, shape.vocab, shape.hidden, shape.layers, EMBED, 0, equations)
    threads = threads_for(backend_name, config.count(), shape.batch, shape.time)
    backend = NUMPY
    if backend_name == "compiled":
        backend = compiled_backend(precision, hidden=shape.hidden)
    workers = Workers(backend, threads).__enter__()
    trainer = Trainer(initial_parameters(config, 0), workers, weight_decay=DECAY, clip=1.0)
    ids, carry, counter = shape.ids(), trainer.network.zero_state(shape.batch), itertools.count()
    batch = Batch(ids[:-1], ids[1:], np.ones(ids[1:].shape, bool), ids[1:].size)
    return lambda: trainer.step(batch, carry, RATE, next(counter))


def numpy_step(shape: Shape) -> Step:
    return charrnn_step(shape, "numpy")


def equations_step(shape: Shape) -> Step:
    return charrnn_step(shape, from_file=True)


def pytorch_loop(shape: Shape) -> Any:
    """One layer of an LSTM that nn.LSTM cannot compute. Wx comes first, and U is one product."""
    import torch
    from torch.nn.functional import layer_norm

    class Loop(torch.nn.Module):
        def __init__(self, size: int) -> None:
            super().__init__()
            self.W = torch.nn.Linear(EMBED, 4 * size, bias=shape.cell == "lstm-peephole")
            self.U = torch.nn.Parameter(torch.randn(size, 4 * size) * (3 * size) ** -0.5)
            self.k = torch.nn.Parameter(torch.ones(5, size))
            self.b = torch.nn.Parameter(torch.zeros(5, size))

        def forward(self, xs: Any, state: Any) -> Any:
            h, c = state or torch.zeros(2, shape.batch, shape.hidden)
            k, b, size, hs = self.k.unbind(), self.b.unbind(), (shape.hidden,), []
            for x in self.W(xs):
                i, f, g, o = torch.addmm(x, h, self.U).chunk(4, 1)
                if shape.cell == "lstm-peephole":
                    c = f.addcmul(k[1], c).sigmoid() * c + i.addcmul(k[0], c).sigmoid() * g.tanh()
                    h = o.addcmul(k[2], c).sigmoid() * c.tanh()
                else:
                    i, f, g, o = (
                        layer_norm(v, size, k[n], b[n]) for n, v in enumerate((i, f, g, o))
                    )
                    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                    h = o.sigmoid() * layer_norm(c, size, k[4], b[4]).tanh()
                hs.append(h)
            return torch.stack(hs), (h, c)

    assert shape.layers == 1
    return Loop(shape.hidden)


def pytorch_step(shape: Shape, in_bfloat16: bool = False, on_gpu: bool = False) -> Step:
    """`on_gpu` takes one if there is one, in full float32."""
    import torch

    torch.set_default_device("cuda" if on_gpu and torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.allow_tf32 = False
    torch.set_flush_denormal(True)
    embedding = torch.nn.Embedding(shape.vocab, EMBED)
    layer = getattr(torch.nn, shape.cell.upper(), None)
    rnn = layer(EMBED, shape.hidden, shape.layers) if layer else pytorch_loop(shape)
    output = torch.nn.Linear(shape.hidden, shape.vocab)
    weights = [*embedding.parameters(), *rnn.parameters(), *output.parameters()]
    optimizer = torch.optim.AdamW(weights, RATE, (0.9, 0.99), weight_decay=DECAY, fused=True)
    ids, state = torch.tensor(shape.ids()), None

    def step() -> None:
        nonlocal state
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            h, state = rnn(embedding(ids[:-1]), state)
            loss = torch.nn.functional.cross_entropy(output(h).flatten(0, 1), ids[1:].flatten())
        state = tuple(s.detach() for s in state) if "lstm" in shape.cell else state.detach()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        loss.item()  # It waits for a GPU.

    return step


def jax_step(shape: Shape) -> Step:
    """Input products before the scan, and all gates in one product, as PyTorch's GRU allows."""
    import jax
    import jax.numpy as jnp
    from jax.nn import sigmoid

    jax.config.update("jax_default_matmul_precision", "highest")
    random, h, width = np.random.default_rng(0), shape.hidden, GATES[shape.cell] * shape.hidden

    def matrix(rows: int, columns: int) -> Any:
        return jnp.asarray(random.normal(0, (3 * rows) ** -0.5, (rows, columns)), jnp.float32)

    def norm(v: Any) -> Any:
        return (v - v.mean(1, keepdims=True)) * jax.lax.rsqrt(v.var(1, keepdims=True) + 1e-5)

    def cell(U: Any, vectors: Any, state: Any, x: Any) -> Any:
        (h, c), (k, b) = state, vectors or (None, None)
        u = h @ U
        if shape.cell == "rnn":
            h = jnp.tanh(x + u)
        elif shape.cell == "lstm":
            i, f, g, o = jnp.split(x + u, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(c)
        elif shape.cell == "lstm-peephole":
            i, f, g, o = jnp.split(x + u, 4, axis=1)
            c = sigmoid(f + k[1] * c) * c + sigmoid(i + k[0] * c) * jnp.tanh(g)
            h = sigmoid(o + k[2] * c) * jnp.tanh(c)
        elif shape.cell == "lstm-layer-norm":
            i, f, g, o = (k[n] * norm(v) + b[n] for n, v in enumerate(jnp.split(x + u, 4, axis=1)))
            c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(k[4] * norm(c) + b[4])
        else:
            (xz, xr, xn), (uz, ur, un) = jnp.split(x, 3, axis=1), jnp.split(u, 3, axis=1)
            z = sigmoid(xz + uz)
            h = z * h + (1 - z) * jnp.tanh(xn + sigmoid(xr + ur) * un)
        return (h, c), h

    def loss(weights: Any, states: Any, ids: Any) -> Any:
        embedding, layers, (output, bias) = weights
        x, after = embedding[ids[:-1]], []
        for (W, U, b, vectors), state in zip(layers, states, strict=True):
            state, x = jax.lax.scan(functools.partial(cell, U, vectors), state, x @ W + b)
            after.append(state)
        log_p = jax.nn.log_softmax(x.reshape(-1, h) @ output + bias)
        return -jnp.take_along_axis(log_p, ids[1:].reshape(-1, 1), axis=1).mean(), after

    def update(everything: Any, ids: Any) -> Any:
        weights, m, v, states, count = everything
        gradients, states = jax.grad(loss, has_aux=True)(weights, states, ids)
        norm = jnp.sqrt(sum(jnp.vdot(g, g) for g in jax.tree.leaves(gradients)))
        gradients = jax.tree.map(lambda g: g * jnp.minimum(1, 1 / norm), gradients)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradients)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, gradients)

        def move(w: Any, m: Any, v: Any) -> Any:
            change = m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.99**count)) + 1e-8)
            return w - RATE * (change + DECAY * w)

        return jax.tree.map(move, weights, m, v), m, v, states, count + 1

    inputs = [EMBED] + [h] * (shape.layers - 1)
    vectors = (
        ([jnp.ones(h) for _ in range(5)], [jnp.zeros(h) for _ in range(5)])
        if "-" in shape.cell
        else None
    )
    layers = [(matrix(d, width), matrix(h, width), jnp.zeros(width), vectors) for d in inputs]
    weights = matrix(shape.vocab, EMBED), layers, (matrix(h, shape.vocab), jnp.zeros(shape.vocab))
    zeros = [jax.tree.map(jnp.zeros_like, weights) for _ in range(2)]
    states = [
        (jnp.zeros((shape.batch, h)), jnp.zeros((shape.batch, h)) if "lstm" in shape.cell else None)
        for _ in inputs
    ]
    everything = weights, *zeros, states, jnp.ones(())
    compiled, ids = jax.jit(update, donate_argnums=0), jnp.asarray(shape.ids())

    def step() -> None:
        nonlocal everything
        everything = jax.block_until_ready(compiled(everything, ids))

    return step


def sgemm_step(shape: Shape) -> Step:
    """One large product on all cores, to compare with. `shape.hidden` is its side."""
    square = np.ones((shape.hidden, shape.hidden), np.float32)
    return lambda: square @ square


STEPS: dict[str, Callable[[Shape], Step]] = {
    "charrnn": charrnn_step,
    "float32": functools.partial(charrnn_step, precision="float32"),
    "numpy": numpy_step,
    "equations": equations_step,
    "PyTorch": pytorch_step,
    "PyTorch bfloat16": functools.partial(pytorch_step, in_bfloat16=True),
    "PyTorch on the device": functools.partial(pytorch_step, on_gpu=True),
    "--backend jax": functools.partial(charrnn_step, backend_name="jax"),
    "JAX": jax_step,
    "sgemm": sgemm_step,
}
