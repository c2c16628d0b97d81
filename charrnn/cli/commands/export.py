"""charrnn export"""

from charrnn.cli.display import terminal
from charrnn.cli.flags import with_flags
from charrnn.cli.models import open_model


@with_flags()
def command(
    *, format: str, out: str, model: str | None = None, force: bool = False, json: bool = False
) -> None:
    """Write a model as JavaScript or a page, for ONNX or PyTorch, or as weights alone."""
    open_model(model).export(out, format, force=force)
    terminal.note(f"Wrote {out}")
    if json:
        terminal.write(terminal.to_json({"path": out, "format": format}))
