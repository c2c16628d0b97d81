"""The formats of `export`, and the page of `play`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from charrnn.api.model import Model
from charrnn.api.words import sizes
from charrnn.export.to_js import to_html, to_js
from charrnn.export.to_onnx import to_onnx
from charrnn.export.to_torch import to_torch
from charrnn.network.checkpoint import SUFFIX, serialize
from charrnn.system.errors import ResourceError, reason


def _label_temperature(model: Model) -> float:
    return calibration.temperature if (calibration := model._calibration()) else 1.0


def _page(model: Model) -> bytes:
    title = model._path.name.removesuffix(SUFFIX) if model._path else "A character language model"
    subtitle = f"{model.cell}, {sizes(model._config)}: {model.parameters:,} parameters"
    return to_html(model._saved, _label_temperature(model), title, subtitle)


EXPORTS: dict[str, Callable[[Model], bytes]] = {
    "js": lambda model: to_js(model._saved, _label_temperature(model)),
    "html": _page,
    "onnx": lambda model: to_onnx(model._saved),
    "torch": lambda model: to_torch(model._saved),
    "weights": lambda model: serialize(model._saved._replace(state=None)),
}


def temporary_page(model: Model) -> Path:
    """Only this user can read it. It stays, since a browser may open it at any time."""
    page = _page(model)
    try:
        with tempfile.NamedTemporaryFile(prefix="charrnn-", suffix=".html", delete=False) as file:
            file.write(page)
    except OSError as error:
        raise ResourceError(
            f"Cannot write a temporary file: {reason(error)}. Use `export --format html`."
        ) from error
    return Path(file.name)
