"""The formats of `export`, each with the function that makes its file."""

from collections.abc import Callable

from charrnn.export.to_js import to_html, to_js
from charrnn.export.to_onnx import to_onnx
from charrnn.export.to_torch import to_torch
from charrnn.network.checkpoint import Checkpoint, serialize

FORMATS: dict[str, Callable[[Checkpoint], bytes]] = {
    "js": to_js,
    "html": to_html,
    "onnx": to_onnx,
    "torch": to_torch,
    "weights": lambda saved: serialize(saved._replace(state=None)),
}
