"""Where `restore --out` writes. Nothing appears there until every file has been restored."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from charrnn.files.reading import Reader
from charrnn.files.sources import STDIN, WORKBOOK_SUFFIXES, Inline, shown_name
from charrnn.files.suffixes import unpacked_name
from charrnn.system.errors import ResourceError, UsageError
from charrnn.system.outputs import Output, claim, claim_folder, require_free

CONVERTED = (*WORKBOOK_SUFFIXES, ".parquet")  # Their rows come back as CSV.


@contextlib.contextmanager
def targets(
    out: str, inputs: Sequence[str], reader: Reader, force: bool, model: object
) -> Iterator[list[tuple[str, Output]]]:
    """Yields each file of `inputs`, with its output. The file of `model` is an input too."""
    if out == STDIN:
        raise UsageError("--out needs a name. To print the text, leave it out.")
    listed = {given: reader.files([given], others=inputs) for given in inputs}
    files = list(itertools.chain(*listed.values()))
    if len(inputs) == 1 and not os.path.isdir(inputs[0]) and not _is_folder(out):
        if out.lower().endswith(CONVERTED):
            raise UsageError(f"Rows are saved as CSV, so {out} would not open. End --out in .csv.")
        with claim(out, force, [*files, model]) as output:
            yield [(files[0], output)]
        return

    folder, names = Path(out), dict[Path, str]()
    for given in inputs:
        if given == STDIN or isinstance(given, Inline):
            raise UsageError(
                f"{shown_name(given)} has no name for the folder {out}. Restore it alone."
            )
        if os.path.isdir(given) and folder.resolve().is_relative_to(Path(given).resolve()):
            raise UsageError(f"{out} is inside the input {given}. Give --out another folder.")
        for file in listed[given]:
            name = Path(file).relative_to(given) if os.path.isdir(given) else Path(Path(file).name)
            name = name.with_name(unpacked_name(name.name))  # The output is plain text.
            if name.suffix.lower() in CONVERTED:
                name = name.with_suffix(".csv")
            if names.setdefault(name, file) != file:
                raise UsageError(
                    f"{names[name]} and {file} would both be {folder / name}. Restore them apart."
                )
    if folder.exists() and not folder.is_dir():
        raise ResourceError(f"{out} is a file. For several inputs or a folder, --out is a folder.")
    require_free([folder / name for name in names], force, [*files, model])
    with claim_folder(folder) as staging:
        yield [(file, Output(staging / name, folder / name)) for name, file in names.items()]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) or path.endswith(("/", os.sep))
