import numpy as np
import pytest

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.loading import compiled_backend
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.network import Network
from charrnn.engine.network.state import State
from tests.support import random_batch, random_weights, stepped, trainer_for

pytestmark = pytest.mark.slow

# PyTorch's layer, and our gates in its order.
PEERS = {"rnn": ("RNN", [0]), "lstm": ("LSTM", [0, 1, 2, 3]), "gru-reset-after": ("GRU", [1, 0, 2])}
TIME, ROWS, VOCAB, HIDDEN, EMBED = 7, 5, 11, 19, 6


@pytest.fixture(autouse=True)
def import_torch():
    global torch  # Not at collection, which takes seconds for those who skip these tests.
    torch = pytest.importorskip("torch")


def as_pytorch(weights):
    """Our weights or gradients under PyTorch's names."""
    order = PEERS[weights.config.cell][1]
    named = {"embedding.weight": weights["embedding"]}
    named |= {"output.weight": weights["output.W"], "output.bias": weights["output.b"]}
    for layer in range(weights.config.layers):
        W, U, b = weights.layer(layer)
        second = np.zeros_like(b[order])
        if len(b) > len(order):
            second[-1] = b[-1]
        named[f"rnn.weight_ih_l{layer}"] = np.concatenate(W[order], axis=1).T
        named[f"rnn.weight_hh_l{layer}"] = np.concatenate(U[order], axis=1).T
        named[f"rnn.bias_ih_l{layer}"] = b[order].ravel()
        named[f"rnn.bias_hh_l{layer}"] = second.ravel()
    return {
        name: torch.tensor(values.copy(), dtype=torch.float64) for name, values in named.items()
    }


def peer_of(weights):
    cell = weights.config.cell
    layers = {
        "embedding": torch.nn.Embedding(VOCAB, EMBED),
        "rnn": getattr(torch.nn, PEERS[cell][0])(EMBED, HIDDEN, 2),
        "output": torch.nn.Linear(HIDDEN, VOCAB),
    }
    peer = torch.nn.ModuleDict(layers).double()
    peer.load_state_dict(as_pytorch(weights))
    trained = torch.arange(len(peer.rnn.bias_hh_l0)) >= 2 * HIDDEN
    for name, bias in peer.named_parameters():
        if "bias_hh" in name:  # We have one bias a gate, so PyTorch's second stays at zero.
            bias.register_hook(lambda grad: grad * (trained & (cell == "gru-reset-after")))
    return peer


@pytest.mark.parametrize("cell", PEERS)
@pytest.mark.parametrize(("backend", "tolerance"), [("float64", 1e-9), ("compiled", 2e-5)])
def test_outputs_gradients_and_ten_clipped_adamw_steps(cell, backend, tolerance):
    backend = Backend("f8") if backend == "float64" else compiled_backend()
    weights = random_weights(cell, VOCAB, HIDDEN, 2, EMBED, backend.dtype)
    peer = peer_of(weights)
    groups = [
        {"params": [p for p in peer.parameters() if p.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.99))
    state, peer_state = np.zeros(weights.config.state_shape(ROWS), backend.dtype), None

    def close(ours, theirs, slack=1):
        np.testing.assert_allclose(
            np.asarray(ours), theirs.detach().numpy(), atol=slack * tolerance
        )

    with Workers(backend, 2) as workers:
        trainer = trainer_for(weights, workers, weight_decay=0.1, clip=0.1)
        for step in range(10):
            batch = random_batch(TIME, ROWS, VOCAB, seed=step)
            outputs, peer_state = peer.rnn(peer.embedding(torch.tensor(batch.inputs)), peer_state)
            logits = peer.output(outputs).flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, torch.tensor(batch.targets).flatten())
            optimizer.zero_grad()
            loss.backward()

            network = Network(weights, backend)
            close(
                network.forward(batch.inputs, State.start(state), Scratch(backend)).logits, logits
            )
            gradient = stepped(trainer, batch, state, 0.01, step)
            close(gradient.nats / (TIME * ROWS), loss)
            ours = weights.copy(backend)
            ours.flat[:] = gradient.flat
            for name, values in as_pytorch(ours).items():
                close(values, peer.get_parameter(name).grad)

            norm = torch.nn.utils.get_total_norm([p.grad for p in peer.parameters()])
            assert gradient.norm == pytest.approx(float(norm), abs=tolerance)
            assert norm > trainer.clip
            # PyTorch divides by norm + 1e-6; this limit cancels that.
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 0.1 * float((norm + 1e-6) / norm))
            optimizer.step()
            is_pair = isinstance(peer_state, tuple)
            peer_state = tuple(s.detach() for s in peer_state) if is_pair else peer_state.detach()

    for name, values in as_pytorch(weights).items():
        close(values, peer.get_parameter(name), slack=5)
