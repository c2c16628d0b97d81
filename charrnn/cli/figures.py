"""Numbers as people read them."""

import math

from charrnn.model.config import ModelConfig


def loss_keys(loss: float | None) -> dict[str, float | None]:
    if loss is None:
        return dict.fromkeys(("loss", "bits_per_char", "perplexity"))
    perplexity = math.exp(loss) if loss < 700 else math.inf
    return {"loss": loss, "bits_per_char": loss / math.log(2), "perplexity": perplexity}


def loss_in_words(loss: float) -> str:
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
    layers = f"{counted(config.layers, 'layer')} of {counted(config.hidden, 'unit')}"
    return f"{layers}, {source}, {config.vocab_size:,} symbols"
