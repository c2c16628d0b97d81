"""Formats numbers, names and lists for messages and reports."""

import math
from collections.abc import Sequence
from typing import Any

BASELINES = {"unigram": "character frequencies", "ngram": "6-gram model"}


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def first_few(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def clock(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def loss_keys(loss: float | None) -> dict[str, Any]:
    """Returns a loss in each of its three units, under their JSON keys."""
    if loss is None:
        return dict.fromkeys(("loss", "bits_per_char", "perplexity"))
    perplexity = math.exp(loss) if loss < 700 else math.inf
    return {"loss": loss, "bits_per_char": loss / math.log(2), "perplexity": perplexity}


def loss_in_words(loss: float | None) -> str:
    words = "{loss:.4f} nats a character ({bits_per_char:.3f} bits, perplexity {perplexity:.4g})"
    return words.format(**loss_keys(loss))
