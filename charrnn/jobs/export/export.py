"""The formats of `export`, each with the function that makes its file."""

from collections.abc import Callable

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.saving import serialize
from charrnn.jobs.export.to_js import to_html, to_js
from charrnn.jobs.export.to_onnx import to_onnx
from charrnn.jobs.export.to_torch import to_torch
from charrnn.system.errors import Note
from charrnn.system.outputs import claim

FORMATS: dict[str, Callable[[Checkpoint], bytes]] = {
    "js": to_js,
    "html": to_html,
    "onnx": to_onnx,
    "torch": to_torch,
    "weights": lambda saved: serialize(saved._replace(state=None)),
}


def export(saved: Checkpoint, path: str, format: str, force: bool, note: Note) -> None:
    """Write the file, and say what this format leaves behind."""
    with claim(path, force, [saved.path]) as output:
        output.write(FORMATS[format](saved))
    if saved.calibration and format == "torch":
        note("The held-out scores are left out, so an import will have no percentiles.")
    if saved.bag and format in ("onnx", "torch"):
        note(
            "This is the network alone. The bag of n-grams that `classify` uses stays behind, "
            "and Bayes' rule on the network is less accurate. --format js has both."
        )
