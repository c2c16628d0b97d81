"""charrnn export"""

from charrnn.api.loading import open_model
from charrnn.cli.display import terminal
from charrnn.cli.flags import with_flags


@with_flags()
def command(
    *, format: str, out: str, model: str | None = None, force: bool = False, json: bool = False
) -> None:
    """Write a model as JavaScript or a page, for ONNX or PyTorch, or as weights alone."""
    open_model(model, terminal.note).export(out, format, force=force)
    terminal.note(f"Wrote {out}")
    if json:
        terminal.write(terminal.to_json({"path": out, "format": format}))
