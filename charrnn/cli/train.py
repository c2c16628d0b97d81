"""charrnn train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from charrnn.cli.options import Json, given, text_option, with_settings
from charrnn.errors import UsageError
from charrnn.training import values
from charrnn.training.recipe import OPTIONS, Settings, flag, overridden, read_settings

# A config may say where the run goes as well as what it is.
DESTINATIONS = {"out": values.name, "force": values.switch, "resume": values.name}


@with_settings(*OPTIONS)
def train(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", parser=str, help="Text to learn from; - is stdin."),
    ] = None,
    preset: Annotated[
        str | None, text_option(metavar="NAME", help="Built-in settings: d2l or char-rnn.")
    ] = None,
    config: Annotated[
        str | None, text_option(metavar="FILE", help="Settings in YAML, named as these options.")
    ] = None,
    out: Annotated[
        str | None,
        text_option(metavar="PATH", help="Where to save. Otherwise a new file in checkpoints/."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")] = False,
    resume: Annotated[
        str | None,
        text_option(metavar="MODEL", help="Finish this run, in place. A new budget is a total."),
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Train a model on text files.

    Flags override --config, which overrides --preset. Sizes, rates and the budget that are left
    out are chosen from the length and alphabet of the text. Ctrl-C saves and stops.
    """
    # Imported here so that the other commands, and --help, do not wait for Rich and YAML.
    from charrnn.cli.session import run_session
    from charrnn.training.configs import preset_path, read_config

    asked: Settings = {}
    where: dict[str, Any] = {"out": None, "force": False, "resume": None}
    configs = [
        *([] if preset is None else [preset_path(preset)]),
        *([] if config is None else [config]),
    ]
    for path in configs:
        texts = read_config(path)
        where |= _destinations({key: texts.pop(key) for key in DESTINATIONS if key in texts})
        asked = overridden(asked, read_settings(texts, path))
    asked = overridden(asked, given(flags))
    typed = {"out": out, "force": "true" if force else None, "resume": resume}
    where |= _destinations({key: text for key, text in typed.items() if text is not None})

    if not files and not where["resume"]:
        raise UsageError("Name a text file to train on, as in `charrnn train corpus.txt`.")
    if where["out"] and where["out"].endswith(("/", "\\")):
        raise UsageError(f"--out needs a file name, as in {where['out']}model.safetensors.")
    out_path, resume_path = (Path(where[k]) if where[k] else None for k in ("out", "resume"))
    run_session(files or [], asked, out_path, where["force"], resume_path, configs, as_json)


def _destinations(texts: dict[str, str]) -> dict[str, Any]:
    read = {}
    for key, text in texts.items():
        try:
            read[key] = DESTINATIONS[key](text)
        except ValueError as error:
            raise UsageError(f"{flag(key)} must be {error}, not {text!r}.") from None
    return read
