"""Options that several commands share, and what they lead to."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from charrnn.api import model as api_model
from charrnn.cli import terminal
from charrnn.errors import CheckpointError
from charrnn.model import checkpoint
from charrnn.model.checkpoint import Checkpoint
from charrnn.model.model import Model
from charrnn.text.reading import ignore
from charrnn.training.recipe import DEFAULTS, OPTIONS, Settings, flag, read_settings

Command = TypeVar("Command", bound=Callable[..., None])


def text_option(*names: str, metavar: str, help: str) -> Any:
    """An option whose value reaches us as typed, even if the locale could not decode it."""
    return typer.Option(*names, metavar=metavar, help=help, parser=str)


MODEL_HELP = "The checkpoint. Otherwise the newest in checkpoints/."
ModelPath = Annotated[str | None, text_option("--model", "-m", metavar="PATH", help=MODEL_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an output that exists.")]
Preset = Annotated[
    str | None, text_option(metavar="NAME", help="Built-in settings: d2l or char-rnn.")
]
Config = Annotated[
    str | None, text_option(metavar="FILE", help="Settings in YAML, named as these options.")
]
Mpi = Annotated[
    bool | None,
    typer.Option(
        "--mpi/--no-mpi", show_default=False, help="Share the work among the ranks of an MPI job."
    ),
]
Prefix = Annotated[str, text_option("--prefix", metavar="TEXT", help="Text to continue.")]


def with_settings(*keys: str) -> Callable[[Command], Command]:
    """Give a command these options of the recipe. It receives their texts as `**flags`."""

    def parameter(key: str) -> inspect.Parameter:
        metavar, _, help = OPTIONS[key]
        if metavar:
            default = DEFAULTS.get(key)
            shown = f"{default:g}" if isinstance(default, float) else default
            help += "" if default is None else f"  [default: {shown}]"
            kind: Any = Annotated[str | None, text_option(flag(key), metavar=metavar, help=help)]
        else:
            names = f"{flag(key)}/--no-{flag(key)[2:]}"
            kind = Annotated[bool | None, typer.Option(names, help=help, show_default=False)]
        return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*own, *map(parameter, keys)])
        return command

    return decorate


def given(flags: dict[str, Any]) -> Settings:
    return read_settings({key: text for key, text in flags.items() if text is not None})


def find_model(path: str | None) -> tuple[Path, Checkpoint] | None:
    if path is not None:
        return Path(path), checkpoint.load(Path(path))
    if found := checkpoint.newest(terminal.note):
        terminal.note(f"Using {found[0]}")
    return found


def require_model(path: str | None) -> tuple[Path, Checkpoint]:
    if found := find_model(path):
        return found
    raise CheckpointError(
        f"There is no checkpoint in {checkpoint.FOLDER}/. "
        "Run `charrnn train corpus.txt` first, or name one with --model."
    )


def use(model: Model, quiet: bool = False) -> api_model.Model:
    """The library's face of a model, with its warnings on stderr."""
    return api_model.Model(Checkpoint(model, None, {}), None, ignore if quiet else terminal.note)
