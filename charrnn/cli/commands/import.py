"""charrnn import"""

from typing import Annotated

from charrnn.checkpoint.description import title
from charrnn.checkpoint.saving import save_checkpoint
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.jobs.export.from_torch import imported
from charrnn.system.outputs import claim


@with_flags()
def command(
    state: Annotated[str, argument("STATE", "A state dict in safetensors.")],
    *,
    out: str,
    vocab: str | None = None,
    nonlinearity: str | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Make a checkpoint from a PyTorch model with `embedding`, `rnn` and `output`."""
    with claim(out, force, [state, vocab]) as output:
        saved = imported(state, vocab, nonlinearity, terminal.note)
        save_checkpoint(saved, output)
    terminal.note(f"Wrote {out}")
    config = saved.config
    document = {"checkpoint": out, "cell": config.cell, "parameters": config.parameters}
    words = f"{title(config)}\nTry  {terminal.command('sample', '-m', out)}\n"
    terminal.write(terminal.to_json(document) if json else words)
