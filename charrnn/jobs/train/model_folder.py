"""compare --out: the file that each run of a grid is saved in."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from charrnn.checkpoint.layout import SUFFIX
from charrnn.jobs.train.material import Material
from charrnn.jobs.train.request import Request
from charrnn.settings.cell_files import cell_name
from charrnn.settings.recipe import DEFAULTS, Settings
from charrnn.system.errors import UsageError
from charrnn.system.outputs import Outputs, require_free
from charrnn.system.words import flag


def require_folder(out: str, reports: Outputs) -> None:
    if os.path.realpath(out) in [os.path.realpath(path) for path, _ in reports.files]:
        raise UsageError("Two outputs have the same name. Give each its own.")
    if not os.path.isdir(out) and (os.path.lexists(out) or out.endswith(SUFFIX)):
        raise UsageError(f"compare saves a model for each run. Give --out a folder, not {out}.")


def model_paths(
    request: Request,
    material: Material,
    runs: Sequence[tuple[Settings, Settings]],
    inputs: Sequence[str],
) -> list[str]:
    """With --out, a free path for each run, such as FOLDER/gru-hidden-64-seed-1.safetensors."""
    if not request.out:
        return []
    paths, uses = [], Counter[str]()
    for point, asked in runs:
        cell = material.base.config.cell if material.base else cell_name((DEFAULTS | asked)["cell"])
        varied = [_in_words(key, value) for key, value in point.items() if key != "cell"]
        name = "-".join([cell.lstrip(".-"), *varied, _in_words("seed", asked["seed"])])
        # Two folders may have cells of one name, and some disks ignore letter case.
        uses[name.lower()] += 1
        if uses[name.lower()] > 1:
            name += f"-{uses[name.lower()]}"
        paths.append(Path(request.out, name + SUFFIX))
    require_free(paths, request.force, inputs)
    return list(map(str, paths))


def _in_words(key: str, value: object) -> str:
    name = flag(key).removeprefix("--")
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    return f"{name}-{str(value).removesuffix('.0')}"
