"""charrnn import"""

from typing import Annotated

from charrnn.api.describing import describe
from charrnn.api.loading import import_file
from charrnn.api.words import sizes
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags


@with_flags()
def command(
    state: Annotated[str, argument("STATE", "A state dict in safetensors.")],
    *,
    out: str,
    vocab: str | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Make a checkpoint from a PyTorch model with `embedding`, `rnn` and `output`."""
    model = import_file(state, vocab, out, force, terminal.note)
    document = {"checkpoint": out, "cell": model.cell, "parameters": model.parameters}
    words = f"{model.cell}, {sizes(describe(model).config)}\n"
    words += f"Try  {terminal.command('sample', '-m', out)}\n"
    terminal.write(terminal.to_json(document) if json else words)
