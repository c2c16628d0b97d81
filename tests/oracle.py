"""The six cells, straight from their equations: float64, one character at a time.

This shares no code with the product. It knows only the names and layout of a checkpoint's weights.
"""

import numpy as np


def sigma(x):
    return 1 / (1 + np.exp(-x))


def step(cell, W, U, b, x, h, c):
    def gate(k, seen=h):
        return x @ W[k] + seen @ U[k] + b[k]

    if cell == "rnn":
        return np.tanh(gate(0)), c
    if cell == "lstm":
        c = sigma(gate(1)) * c + sigma(gate(0)) * np.tanh(gate(2))
        return sigma(gate(3)) * np.tanh(c), c
    if cell == "gru":
        z, n = sigma(gate(0)), np.tanh(gate(2, sigma(gate(1)) * h))
    elif cell == "gru-reset-after":
        z, n = sigma(gate(0)), np.tanh(x @ W[2] + b[2] + sigma(gate(1)) * (h @ U[2] + b[3]))
    elif cell == "gru-reset-only":
        z, n = 0, np.tanh(gate(1, sigma(gate(0)) * h))
    elif cell == "gru-update-only":
        z, n = sigma(gate(0)), np.tanh(gate(1))
    return z * h + (1 - z) * n, c


def run(weights, ids, state=None, label=None):
    """Logits (time, vocab) for one row of ids, and its last state (layer, h or c, hidden)."""
    config, p = weights.config, {k: v.astype("f8") for k, v in weights.named.items()}
    carried = 2 if config.cell == "lstm" else 1
    both = np.zeros((config.layers, 2, config.hidden))
    both[:, :carried] = 0 if state is None else state
    logits = []
    for symbol in ids:
        x = p["embedding"][symbol] if config.embed else np.eye(config.vocab_size)[symbol]
        x = x if label is None else x + p["label_embedding"][label]
        for layer in range(config.layers):
            W, U, b = (p[f"layers.{layer}.{name}"] for name in "WUb")
            both[layer] = step(config.cell, W, U, b, x, *both[layer])
            x = both[layer, 0]
        logits.append(p["output.W"] @ x + p["output.b"])
    return np.array(logits).reshape(-1, config.vocab_size), both[:, :carried]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def nats(weights, context, targets, label=None):
    """The loss of `targets` after `context`. With no context, the first follows id 1, "\\n"."""
    first = run(weights, [1])[0][0]
    logits = [first, *run(weights, [*context, *targets[:-1]], None, label)[0]][len(context) :]
    return sum(
        np.log(1_114_112) if target == 0 else -np.log(softmax(row)[target])
        for row, target in zip(logits, targets, strict=True)
    )
