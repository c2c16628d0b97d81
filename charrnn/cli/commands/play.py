"""charrnn play"""

from charrnn.api.exporting import temporary_page
from charrnn.api.loading import open_model
from charrnn.cli.display import terminal
from charrnn.cli.flags import with_flags


@with_flags()
def command(*, model: str | None = None, json: bool = False) -> None:
    """Try a model in your browser, and look inside it.

    The page works offline. To keep it or share it, use `export --format html`.
    """
    import webbrowser  # It is slow to import, and `charrnn --help` loads every command.

    path = temporary_page(open_model(model, terminal.note))
    terminal.write(terminal.to_json({"path": str(path)}) if json else f"{path}\n")
    if not webbrowser.open(path.as_uri()):
        terminal.note("No browser was found. Open that file in one.")
