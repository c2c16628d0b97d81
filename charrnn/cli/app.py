"""The commands of the `charrnn` program, and the status that each error ends it with."""

from importlib import import_module
from typing import Annotated

import typer

from charrnn import __version__
from charrnn.cli.display import terminal
from charrnn.cli.help import ALL, GroupedHelp
from charrnn.system.errors import CharRNNError, UsageError

COMMANDS = (
    "train",
    "sample",
    "play",
    "complete",
    "next",
    "score",
    "classify",
    "restore",
    "info",
    "cell",
    "compare",
    "export",
    "import",
)
INSPECT = ("gates", "memory", "training")


def make_app(wanted: str = "") -> typer.Typer:
    """If `wanted` is a command, the app has only that one, since the others take time to load."""
    app = typer.Typer(
        name="charrnn",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(root)
    if wanted != "inspect":
        for name in [wanted] if wanted in COMMANDS else COMMANDS:
            _add(app, name, name)
    if wanted not in COMMANDS:
        inspect = typer.Typer(help="Look inside a model.", rich_markup_mode=None)
        app.add_typer(inspect, name="inspect")
        for name in INSPECT:
            _add(inspect, name, f"inspect_{name}")
    return app


def _add(app: typer.Typer, name: str, module: str) -> None:
    command = import_module(f"charrnn.cli.commands.{module}").command
    # Typer would cut a summary of its own making off at the line's end.
    summary = (command.__doc__ or "").partition("\n")[0]
    helps = {"help_option_names": ["--help", "-h", ALL]}
    app.command(name, cls=GroupedHelp, short_help=summary, context_settings=helps)(command)


def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Train character language models (RNN, LSTM, GRU) on any text, and write with them.

    Start with `charrnn train corpus.txt`, then `charrnn sample`.
    """
    if version or not context.invoked_subcommand:
        terminal.write(f"charrnn {__version__}\n" if version else context.get_help() + "\n")
        raise typer.Exit


def invoke(app: typer.Typer, arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        return app(arguments, prog_name="charrnn", standalone_mode=False) or 0
    except typer.TyperException as error:
        terminal.note(f"Error: {error.format_message()}\nAdd --help to see the options.")
        return error.exit_code
    except CharRNNError as error:
        terminal.note(f"Error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        terminal.note("Error: Out of memory. Use a smaller model or text, or free some memory.")
        return 1
