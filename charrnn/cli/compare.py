"""charrnn compare"""

from typing import Annotated, Any

import typer

from charrnn.api.arguments import whole
from charrnn.cli.inspect.subjects import Html
from charrnn.cli.launch import launched
from charrnn.cli.options import Config, Force, Json, Mpi, Prefix, Preset, text_option, with_settings
from charrnn.training.recipe import OPTIONS


@with_settings(*(key for key in OPTIONS if key != "save_every"))
def compare(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", parser=str, help="Text to learn from.")
    ],
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs of each, from --seed up.")] = 1,
    prefix: Prefix = "",
    csv: Annotated[str | None, text_option(metavar="FILE", help="Save a row for each run.")] = None,
    html: Html = None,
    force: Force = False,
    preset: Preset = None,
    config: Config = None,
    mpi: Mpi = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Train a grid of models on the same text and seeds, and tabulate them.

    Commas make the grid, as in --cell rnn,gru,lstm --hidden 32,64. No model is saved. Ctrl-C
    prints the rows that have finished.
    """
    from charrnn.cli.grid_session import Outputs, run_grid  # Rich and YAML are slow to import.

    outputs = Outputs(csv, html, force, as_json)
    with launched(mpi) as ranks:
        run_grid(files, preset, config, flags, whole("--seeds", seeds, 1), prefix, outputs, ranks)
