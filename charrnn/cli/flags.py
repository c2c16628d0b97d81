"""The flags of a command, made from the list of options."""

import glob
import inspect
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import typer

from charrnn.cli.display import pictures, terminal
from charrnn.settings.options import OPTIONS, REPEATABLE, read_option
from charrnn.settings.recipe import SETTINGS
from charrnn.system.outputs import Outputs
from charrnn.system.words import flag

Command = Callable[..., None]
PATHS = ("files", "model", "avoid_file", "words_from", "novel_against")
# One might expect several of these to add up. The last one wins, as always, but with a warning.
ONE_ONLY = ("model", "column", "field", "label_column", "label", "match", "val_file")
ESCAPED, ESCAPES = ("stop", "avoid"), {"n": "\n", "t": "\t", "\\": "\\"}


def argument(metavar: str, help: str) -> Any:
    # With `parser`, a value reaches us as typed, even if the locale could not decode it.
    return typer.Argument(metavar=metavar, help=help, parser=str)


def keywords(function: Callable[..., object]) -> list[str]:
    """The parameters of an API function that are options."""
    return [key for key in inspect.signature(function).parameters if key in OPTIONS]


def with_flags(
    *keys: str,
    repeated: Collection[str] = (),
    lists: Collection[str] = (),
    helps: Mapping[str, str] | None = None,
) -> Callable[[Command], Command]:
    """Give a command a flag for each of its keyword-only parameters, and for each of `keys`.

    It is called with the checked values of the flags that were given. One that is `repeated` may
    come several times, and one in `lists` may have commas. Both then give a list.
    """

    repeated = (*repeated, *REPEATABLE)

    def parameter(key: str, required: bool) -> inspect.Parameter:
        metavar, reader, help, default = OPTIONS[key]
        help = (helps or {}).get(key, help) + (" Repeatable." if key in repeated else "")
        names = [flag(key), "-m"] if key == "model" else [flag(key)]
        kind: dict[str, Any] = {"show_default": False}
        value: Any = bool
        if metavar:
            value = list[str] if key in (*repeated, *ONE_ONLY) else str
            kind |= {"metavar": metavar, "parser": str}
            if choices := getattr(reader, "choices", None):
                kind["autocompletion"] = lambda incomplete: _completions(choices, incomplete)
            shown = f"{default:g}" if isinstance(default, float) else default
            help += "" if default is None or "[default" in help else f"  [default: {shown}]"
        elif key in (*SETTINGS, "mpi") and not key.startswith("no_"):
            # --no-lower can override a config's `lower: true`.
            names = [f"{flag(key)}/--no-{flag(key)[2:]}"]
        return inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if required else None,
            annotation=Annotated[value | None, typer.Option(*names, help=help, **kind)],
        )

    def read(key: str, given: Any) -> Any:
        if key in PATHS and isinstance(given, list):
            given = [path for pattern in given for path in _expanded(pattern)]
        if key in ESCAPED:
            return [re.sub(r"\\([nt\\])", lambda match: ESCAPES[match[1]], s) for s in given]
        if key in ONE_ONLY and key not in repeated:
            if len(set(given)) > 1:
                terminal.note(f"Warning: this command takes one {flag(key)}, and uses {given[-1]}.")
            given = given[-1]
        if key in lists and "," in given:
            return [read_option(key, text.strip()) for text in given.split(",")]
        return given if key in repeated or key not in OPTIONS else read_option(key, given)

    def decorate(command: Command) -> Command:
        def run(**flags: Any) -> None:
            command(**{key: read(key, given) for key, given in flags.items() if given is not None})

        own = inspect.signature(command).parameters.values()
        arguments = [p for p in own if p.kind is p.POSITIONAL_OR_KEYWORD]
        required = {p.name: p.default is p.empty for p in own if p.kind is p.KEYWORD_ONLY}
        flags = [parameter(k, required.get(k, False)) for k in OPTIONS if k in (*required, *keys)]
        run.__signature__ = inspect.Signature([*arguments, *flags])  # type: ignore[attr-defined]
        run.__doc__, run.__annotations__ = command.__doc__, {}
        return run

    return decorate


def outputs(options: dict[str, Any], **contents: Callable[..., bytes]) -> Outputs:
    """Takes --force, and the flags that name files to write, out of `options`.

    `contents` has a function of the result for each such flag. That of --plot also gets a format.
    """
    if "plot" in options:
        draw, kind = contents["plot"], pictures.picture_format(options["plot"])
        contents["plot"] = lambda result: draw(result, kind)
    files = [(options.pop(key), content) for key, content in contents.items() if key in options]
    return Outputs(files, options.pop("force", False), terminal.note)


def _completions(choices: Collection[str], incomplete: str) -> list[str]:
    """`compare` takes several, with commas between."""
    done = incomplete[: incomplete.rfind(",") + 1]
    return [done + choice for choice in choices if (done + choice).startswith(incomplete)]


def _expanded(pattern: str) -> list[str]:
    """A Windows shell leaves * and ? to the program. Typer would expand them in --prefix too."""
    if os.name != "nt" or not set("*?") & set(pattern):
        return [pattern]
    return sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern]
