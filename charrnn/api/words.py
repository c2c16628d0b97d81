"""Numbers and settings in words."""

from typing import Any

from charrnn.inference.scoring import Score
from charrnn.network.config import ModelConfig
from charrnn.training.state import RunLog

BASELINES = {"unigram": "character frequencies", "ngram": "6-gram model"}


def loss_keys(loss: float | None) -> dict[str, Any]:
    score = Score() if loss is None else Score(1, 0, loss)
    return {key: getattr(score, key) for key in ("loss", "bits_per_char", "perplexity")}


def loss_in_words(loss: float | None) -> str:
    words = "{loss:.4f} nats a character ({bits_per_char:.3f} bits, perplexity {perplexity:.4g})"
    return words.format(**loss_keys(loss))


def clock(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def sizes(config: ModelConfig) -> str:
    source = f"embedding {config.embed}" if config.embed else "one-hot input"
    labels = f", {counted(config.label_count, 'label')}" if config.label_count else ""
    layers = f"{counted(config.layers, 'layer')} of {counted(config.hidden, 'unit')}"
    tables = f", {counted(config.ngram_rows - 1, 'n-gram')}" if config.ngram_rows else ""
    return f"{layers}, {source}, {config.vocab_size:,} symbols{labels}{tables}"


def method(log: RunLog, steps: int | None) -> list[str]:
    """Three lines on how a run trains. `steps` is None while only its time is known."""
    r = log.recipe
    length = clock(r.time or 0)
    if steps is not None:
        length = f"{counted(steps, 'step')} ({steps / log.steps_per_epoch:,.1f} epochs)"
    penalties = f"decay {r.weight_decay:g}, dropout {r.dropout:g}"
    penalties += f", weight dropout {r.weight_dropout:g}" if r.weight_dropout else ""
    penalties += f", {r.imitation:.0%} imitation" if r.imitation else ""
    negatives = f", {counted(r.negatives, 'negative label')}" if r.negatives else ""
    mixed = "mixed precision, " * (r.precision == "mixed")
    return [
        f"{length}, batch {r.batch} × {r.seq_len}{negatives}",
        f"{r.optimizer}, rate {r.lr:g}, {penalties}, clip {r.clip:g}",
        f"{r.backend} backend, {mixed}{counted(r.threads, 'thread')}, seed {r.seed}",
    ]
