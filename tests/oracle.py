"""The cells, straight from their equations: float64, one character at a time.

This shares no code with the product. It knows only the names and layout of a checkpoint's weights.
"""

import re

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


FUNCTIONS = {
    "sigmoid": sigma,
    "tanh": np.tanh,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "relu": lambda v: np.maximum(v, 0),
    "softplus": lambda v: np.logaddexp(0, v),
    "max": np.maximum,
    "norm": lambda v: (v - np.mean(v)) / np.sqrt(np.var(v) + 1e-5),
}


class Matrix:
    """For U @ v where v is a plain number, and for r * U @ v."""

    __array_ufunc__ = None

    def __init__(self, array):
        self.array = array

    def __matmul__(self, v):
        if isinstance(v, Matrix):
            return Matrix(self.array @ v.array)
        return self.array @ (v * np.ones(self.array.shape[1]))

    def __rmul__(self, r):
        return Matrix(np.reshape(r, (-1, 1)) * self.array)

    def __neg__(self):
        return -1 * self


def equations_step(text, given):
    """Python itself runs the lines. Returns `given` with every name that they assign."""
    names = {name: Matrix(v) if v.ndim == 2 else v for name, v in given.items()}
    exec(text, dict(FUNCTIONS), names)
    return {
        name: value * np.ones(len(given["h_prev"]))
        for name, value in names.items()
        if name not in given
    } | given


def equations_layer(text, W, U, b, x, state):
    """Parameters are stored in the order in which the text first names them."""
    assigned = re.findall(r"^(\w+) =", text, re.MULTILINE)
    free = [
        w
        for w in dict.fromkeys(re.findall(r"\w+", text))
        if w.removesuffix("_prev") not in assigned
    ]
    given = {"x": x} | {f"{name}_prev": state.get(name, np.zeros(W.shape[2])) for name in assigned}
    for letters, stack in (("W", W), ("U", U), ("bk", b)):
        given |= zip([w for w in free if w[0] in letters], [p.T for p in stack], strict=True)
    return equations_step(text, given)


CANDIDATES = {"rnn": 0, "gru": 2, "gru-reset-after": 2, "gru-reset-only": 1, "gru-update-only": 1}
CANDIDATES |= {"lstm": 2, "lstm-peephole": 2, "lstm-layer-norm": 2, "mingru": 1, "gru-residual": 2}


def spelled(ngrams):
    """Each n-gram as a tuple of ids, in the order of their rows."""
    grams = [()]
    for key in ngrams.keys[1:].tolist():
        grams.append((*grams[key // 65536], key % 65536))
    return grams


def ngram_sum(ngram_tables, ids):
    ends = {tuple(map(int, ids[start:])) for start in range(len(ids))}
    return ngram_tables.rows[[gram in ends for gram in spelled(ngram_tables.ngrams)]].sum(axis=0)


def votes(ids, lookback, vocab):
    """(symbol, class, distance) for each vote after these ids."""
    window, lengths = list(ids[-1 - lookback :]), [0, 1, 2, 3, 4, 5, 6, 8, 11, 16]
    recent = min(vocab // 256 * 16, 256, lookback, len(window))
    found, nearer = [(window[-d], 0, d) for d in range(1, recent + 1)], []
    for d in range(1, len(window)):
        earlier = window[:-d]
        fits = [n <= len(earlier) and earlier[-n:] == window[-n:] for n in lengths[1:]]
        k = sum(fit and 0 not in window[-n:] for fit, n in zip(fits, lengths[1:], strict=True))
        if k and sum(other >= k for other in nearer) < 8:
            found.append((window[-d], k, d))
        nearer += [k] * bool(k)
    return [vote for vote in found if vote[0]]


def looked_back(logits, gates, ids, lookback):
    boost, copy = np.zeros((2, len(logits)))
    for symbol, k, distance in votes(ids, lookback, len(logits)):
        w = 1 / np.sqrt(1 + distance / 64)
        boost[symbol] += w * gates[k]
        copy[symbol] += w * np.exp(gates[10 + k])
    return np.log(np.exp(logits + boost) + copy)


def run(weights, ids, state=None, label=None):
    """Logits (time, vocab) for one row of ids, and its last state (layer, h or c, hidden)."""
    config, p = weights.config, {k: v.astype("f8") for k, v in weights.named.items()}
    carried = 2 if config.cell == "lstm" else 1
    both = np.zeros((config.layers, 2, config.hidden))
    both[:, :carried] = 0 if state is None else state
    logits, states = [], [{} for _ in range(config.layers)]
    for t, symbol in enumerate(ids):
        x = p["embedding"][symbol] if config.embed else np.eye(config.vocab_size)[symbol]
        x = x if label is None else x + p["label_embedding"][label]
        for layer in range(config.layers):
            W, U, b = (p[f"layers.{layer}.{name}"] for name in "WUb")
            if layer == 0 and weights.ngram_tables:  # As one more input, which is always 1.
                W, x = np.insert(W, len(x), 0, axis=1), np.append(x, 1)
                candidate = CANDIDATES[config.cell]
                W[candidate, -1, : config.ngram_width] = ngram_sum(
                    weights.ngram_tables, ids[: t + 1]
                )
            if config.equations:
                states[layer] = equations_layer(config.equations, W, U, b, x, states[layer])
                both[layer, 0] = states[layer]["h"]
            else:
                both[layer] = step(config.cell, W, U, b, x, *both[layer])
            x = both[layer, 0]
        logits.append(p["output.W"] @ x + p["output.b"])
        if config.lookback:
            gates = p["lookback.W"] @ x + p["lookback.b"]
            logits[-1] = looked_back(logits[-1], gates, ids[: t + 1], config.lookback)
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
