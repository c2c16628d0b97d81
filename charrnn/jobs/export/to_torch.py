"""A state dict, as safetensors, for a PyTorch module with `embedding`, `rnn` and `output`."""

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.jobs.export.standard_layers import family_of, metadata, standard_layer
from charrnn.system.errors import UsageError, require_package
from charrnn.system.limits import require_memory

ORDERS = {"RNN": "a", "LSTM": "ifgo", "GRU": "rzn"}
NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def to_torch(saved: Checkpoint) -> bytes:
    require_package("safetensors", "Exporting to PyTorch")
    from safetensors.numpy import save

    config, weights = saved.config, saved.weights
    order = ORDERS[family_of(config, "PyTorch")]
    if not all(product.is_previous for product in config.definition.products):
        raise UsageError(
            f"PyTorch's nn.GRU resets after the recurrent product and {config.cell} before it, so "
            "it would compute something else.\n"
            "Train with --cell gru-reset-after, or export this model to ONNX with --format onnx."
        )
    tensors = {"output.weight": weights["output.W"], "output.bias": weights["output.b"]}
    if config.embed:
        tensors["embedding.weight"] = weights["embedding"]
    else:
        require_memory(12 * config.vocab_size**2, "A one-hot embedding", "Use --format onnx.")
        tensors["embedding.weight"] = np.eye(config.vocab_size, dtype=np.float32)
    if config.label_count:
        tensors["label_embedding.weight"] = weights["label_embedding"]
    for layer in range(config.layers):
        standard = standard_layer(weights, layer, order)
        tensors |= {f"rnn.{name}_l{layer}": v for name, v in zip(NAMES, standard, strict=True)}
    tensors = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
    return save(tensors, metadata(saved) | {"format": "pt"})
