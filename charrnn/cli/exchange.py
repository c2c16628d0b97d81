"""charrnn export and charrnn import"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from charrnn.cli import terminal
from charrnn.cli.figures import sizes
from charrnn.cli.options import Force, Json, ModelPath, require_model, text_option
from charrnn.cli.views.saving import saving
from charrnn.errors import UsageError
from charrnn.export.from_torch import from_torch
from charrnn.export.to_onnx import to_onnx
from charrnn.export.to_torch import to_torch
from charrnn.model.checkpoint import Checkpoint, serialize

WRITERS: dict[str, Callable[[Checkpoint], bytes]] = {
    "onnx": lambda saved: to_onnx(saved.model),
    "torch": lambda saved: to_torch(saved.model),
    "weights": lambda saved: serialize(saved._replace(state={})),
}
Out = Annotated[str, text_option(metavar="PATH", help="The file to write.")]
FORMAT_HELP = (
    "onnx; torch, a state dict in safetensors; or weights, a checkpoint that cannot resume."
)


def export(
    kind: Annotated[str, text_option("--format", metavar="NAME", help=FORMAT_HELP)],
    out: Out,
    model: ModelPath = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model for ONNX or PyTorch, or without its training state."""
    if kind not in WRITERS:
        raise UsageError(f"--format must be one of {', '.join(WRITERS)}, not {kind!r}.")
    path, saved = require_model(model)
    with saving([out], force, [str(path)]) as save:
        save(out, lambda: WRITERS[kind](saved))
    if as_json:
        terminal.write(terminal.to_json({"path": out, "format": kind}))


def import_state(
    state: Annotated[
        str, typer.Argument(metavar="STATE", parser=str, help="A state dict in safetensors.")
    ],
    out: Out,
    vocab: Annotated[
        str | None, text_option(metavar="FILE", help="A JSON list of the characters by index.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make a checkpoint from a PyTorch model with `embedding`, `rnn` and `output`."""
    with saving([out], force, filter(None, [state, vocab])) as save:
        model = from_torch(Path(state), vocab)
        save(out, lambda: serialize(Checkpoint(model, None, {})))
    config = model.config
    document = {"checkpoint": out, "cell": config.cell, "parameters": config.count()}
    words = f"{config.cell}, {sizes(config)}\nTry  {terminal.command('sample', '-m', out)}\n"
    terminal.write(terminal.to_json(document) if as_json else words)
