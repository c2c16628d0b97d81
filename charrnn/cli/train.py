"""charrnn train"""

from typing import Annotated, Any

import typer

from charrnn.cli.launch import launched
from charrnn.cli.options import Config, Force, Json, Mpi, Preset, text_option, with_settings
from charrnn.training.recipe import OPTIONS


@with_settings(*OPTIONS)
def train(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", parser=str, help="Text to learn from; - is stdin."),
    ] = None,
    preset: Preset = None,
    config: Config = None,
    out: Annotated[
        str | None,
        text_option(metavar="PATH", help="Where to save. Otherwise a new file in checkpoints/."),
    ] = None,
    force: Force = False,
    resume: Annotated[
        str | None,
        text_option(metavar="MODEL", help="Finish this run, in place. A new budget is a total."),
    ] = None,
    mpi: Mpi = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Train a model on text files.

    Flags override --config, which overrides --preset. Sizes, rates and the budget that are left
    out are chosen from the length and alphabet of the text. Ctrl-C saves and stops.
    """
    from charrnn.cli.session import run_session  # Rich and YAML are slow to import.

    flags |= {"out": out, "force": force or None, "resume": resume}
    with launched(mpi) as ranks:
        run_session(files or [], preset, config, flags, as_json, ranks)
