"""charrnn play"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from charrnn.cli.display import terminal
from charrnn.cli.flags import with_flags
from charrnn.cli.models import open_checkpoint
from charrnn.jobs.export.to_js import to_html
from charrnn.system.errors import ResourceError, reason


@with_flags()
def command(*, model: str | None = None, json: bool = False) -> None:
    """Try a model in your browser, and look inside it.

    The page works offline. To keep it or share it, use `export --format html`.
    """
    import webbrowser  # It is slow to import, and `charrnn --help` loads every command.

    page = to_html(open_checkpoint(model))
    try:  # Only this user can read the file. It stays, since a browser may open it at any time.
        with tempfile.NamedTemporaryFile(prefix="charrnn-", suffix=".html", delete=False) as file:
            file.write(page)
    except OSError as error:
        raise ResourceError(
            f"Cannot write a temporary file: {reason(error)}. Use `export --format html`."
        ) from error
    path = Path(file.name)
    terminal.write(terminal.to_json({"path": str(path)}) if json else f"{path}\n")
    with _stdout_to_stderr():  # A browser prints to what it inherits, and holds it open.
        is_started = webbrowser.open(path.as_uri())
    terminal.note(
        ("" if is_started else "No browser was found. Open that file in one. ")
        + "If the page does not open, as when a browser cannot read the temporary folder, "
        "use `charrnn export --format html --out play.html`."
    )


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
