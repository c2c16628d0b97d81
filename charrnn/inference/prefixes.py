"""Reading a prefix: the state that it leaves, and the probability of each next character."""

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.inference.sampler import probabilities
from charrnn.network.loss import surprise
from charrnn.network.network import Network, require_finite
from charrnn.system.arrays import Array
from charrnn.text.tokenizer import Tokenizer

POSITIONS = 1024  # in one forward pass


def label_rows(tokenizer: Tokenizer, label: int | None) -> tuple[Array | None, Array]:
    """The labels to read a text under, one for each row, and the probability of each."""
    if not tokenizer.labels:
        return None, np.ones(1)
    if label is None:
        return np.arange(len(tokenizer.labels)), tokenizer.prior
    return np.array([label]), np.ones(1)


def read_prefix(
    network: Network, tokenizer: Tokenizer, prefix: str, labels: Array | None
) -> tuple[Array, int, Array]:
    """The state before the prefix's last character, that character's id, and the prefix's nats.

    The state and the nats have a row for each label. An example opens with the boundary. Running
    text with no prefix opens as a new line does.
    """
    if boundary := tokenizer.options.boundary:
        prefix = boundary + prefix.rpartition(boundary)[2]
    rows = 1 if labels is None else len(labels)
    ids = tokenizer.vocabulary.encode(prefix or tokenizer.opening)[:, None].repeat(rows, axis=1)
    state, scratch, nats = network.zero_state(rows), Scratch(network.backend), np.zeros(rows)
    steps = max(1, POSITIONS // rows)
    for start in range(0, len(ids) - 1, steps):
        part = ids[start : start + steps + 1]
        logits, state, *_ = network.forward(part[:-1], state, scratch, None, labels)
        if rows > 1:  # Otherwise there is nothing to weigh.
            nats += (
                surprise(network.backend, logits, part[1:].ravel()).reshape(-1, rows).sum(axis=0)
            )
    return state, int(ids[-1, 0]), nats


def first_logits(network: Network, tokenizer: Tokenizer) -> Array:
    """(vocab,), for the first character of running text."""
    ids = tokenizer.vocabulary.encode(tokenizer.opening)[:, None]
    return network.forward(ids, network.zero_state(1), Scratch(network.backend)).logits[0]


def next_probabilities(
    network: Network, tokenizer: Tokenizer, prefix: str, label: int | None
) -> Array:
    """(vocab,). With no label, each counts by its probability given the prefix."""
    labels, prior = label_rows(tokenizer, label)
    state, last, nats = read_prefix(network, tokenizer, prefix, labels)
    ids = np.full((1, len(prior)), last)
    logits = network.forward(ids, state, Scratch(network.backend), None, labels).logits
    require_finite(logits)
    weights = prior * np.exp(nats.min() - nats)
    return np.average(probabilities(logits), axis=0, weights=weights)
