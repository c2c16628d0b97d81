"""A prefix that the network has read, and the rules for where a text that continues it ends."""

from collections.abc import Callable, Sequence

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.backends.workers import Workers, single_threaded, split
from charrnn.inference.decoder import Decoder
from charrnn.inference.prefixes import label_rows, read_prefix
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.text.tokenizer import RECORD_MARK, Tokenizer

MAX_ROWS = 1024  # in one pass through the network


class Continuation:
    """The prefix and the stops have been through the model's text options."""

    @single_threaded()
    def __init__(
        self, weights: Parameters, tokenizer: Tokenizer, workers: Workers,
        prefix: str, length: int, stops: Sequence[str], label: int | None = None,
    ) -> None:  # fmt: skip
        self.vocabulary, self.boundary = tokenizer.vocabulary, tokenizer.options.boundary
        self.workers, self.length = workers, length
        self.prefix = shown(prefix, tokenizer)
        # A prefix may hold whole examples. Only the one that a sample finishes is its own.
        self.opening = prefix.rpartition(self.boundary)[2] if self.boundary else prefix
        self.stops = tuple(dict.fromkeys((*stops, self.boundary) if self.boundary else stops))
        self.cost = weights.config.count() + 100 * len(self.vocabulary) + 100_000  # of a character

        network = Network(weights, workers.backend)
        self.decoder = Decoder(network)
        self.labels, self.prior = label_rows(tokenizer, label)
        self.label_names = list(tokenizer.labels)
        # For each of `labels`: the state before the prefix's last character, and the prefix's loss.
        self.states, self.last, self.nats = read_prefix(network, tokenizer, prefix, self.labels)
        self._scratch = [Scratch(workers.backend) for _ in range(workers.count)]

    def in_threads(self, rows: int, least: int, work: Callable[[slice, Scratch], None]) -> None:
        """`least` rows are worth waking a thread for."""
        parts = split(rows, min(self.workers.count, rows // least))
        self.workers.complete(lambda job: work(*job), zip(parts, self._scratch, strict=False))

    def logits(self, state: Array, ids: Array, labels: Array | None) -> Array:
        """(rows, vocab), after one more character in each row. `state` is updated in place."""
        logits = np.zeros((1, len(ids), len(self.vocabulary)), self.workers.backend.dtype)
        block = np.stack([ids, ids]).astype(np.intp)

        def run(mine: slice, scratch: Scratch) -> None:
            for rows in split(size := mine.stop - mine.start, -(-size // MAX_ROWS), mine.start):
                own = None if labels is None else labels[rows]
                self.decoder.decode(
                    state[:, :, rows], block[:, rows], own, logits[:, rows], scratch
                )

        if len(ids):
            self.in_threads(len(ids), 128, run)
        return logits[0]

    def first_stop(self, text: str) -> int | None:
        """Where the stop begins that is completed first."""
        found = [(at + len(stop), at) for stop in self.stops if (at := text.find(stop)) >= 0]
        return min(found)[1] if found else None


def shown(prefix: str, tokenizer: Tokenizer) -> str:
    """The prefix as a sample has it."""
    return prefix.replace(RECORD_MARK, tokenizer.options.between_records)
