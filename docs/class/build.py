"""Builds the page for a class: `python docs/class/build.py OUT`. It needs npm and pip.

OUT then holds all that the page loads, so any static host can serve it.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# NumPy's wheel must be for this Pyodide. Its pyodide-lock.json gives the Python and the ABI.
PYODIDE, PYTHON, PLATFORM = "314.0.8", "3.14", "pyemscripten_2026_0_wasm32"
PACKAGES = ["numpy==2.6.0", "webencodings==0.6.1"]
RUNTIME = [
    "pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip",
]  # fmt: skip
PAGE = ["index.html", "class.css", "lesson.py", *(path.name for path in HERE.glob("*.js"))]
CELLS = ["gru", "lstm", "rnn", "mingru"]
CHARACTERS = 4000

PYODIDE_NOTICE = f"""Pyodide {PYODIDE}, in ../pyodide, is under the Mozilla Public License 2.0:
https://mozilla.org/MPL/2.0/. Its source is at https://github.com/pyodide/pyodide.
It includes Python, under the PSF License: https://docs.python.org/3/license.html.
"""


def run(program: str, *arguments: str | Path, folder: Path) -> None:
    if not (path := shutil.which(program)):
        sys.exit(f"Error: the build needs {program}. Install it, and try again.")
    command = [path, *map(str, arguments)]
    if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode:
        sys.exit(f"Error: this command failed: {' '.join(command)}")


def add_pyodide(out: Path, scratch: Path) -> None:
    run("npm", "pack", "--loglevel=error", f"pyodide@{PYODIDE}", folder=scratch)
    with tarfile.open(scratch / f"pyodide-{PYODIDE}.tgz") as package:
        for name in RUNTIME:
            file = package.extractfile(f"package/{name}")
            assert file
            # Some hosts do not serve .mjs as JavaScript, and a browser then refuses to run it.
            (out / "pyodide" / name.replace(".mjs", ".js")).write_bytes(file.read())
    # The npm package has no licence file.
    (out / "licences" / "pyodide.txt").write_text(PYODIDE_NOTICE, "utf-8")


def add_wheels(out: Path, scratch: Path) -> list[str]:
    """Returns their paths inside `out`."""
    # It is built from a copy, since setuptools leaves files in the source, and reuses them.
    source = scratch / "source"
    ready_models = shutil.ignore_patterns("*.safetensors")  # The page has no use for them.
    shutil.copytree(ROOT / "charrnn", source / "charrnn", ignore=ready_models)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", source, folder=scratch)
    target = "--only-binary=:all:", f"--python-version={PYTHON}", f"--platform={PLATFORM}"
    run(*pip, "download", "--no-deps", *target, *PACKAGES, folder=scratch)

    wheels = sorted(scratch.glob("*.whl"))
    for wheel in wheels:
        shutil.copy(wheel, out / "wheels")
        with zipfile.ZipFile(wheel) as archive:
            licences = [name for name in archive.namelist() if "license" in name.lower()]
            archive.extractall(out / "licences", licences)
    return [f"wheels/{wheel.name}" for wheel in wheels]


def first_text() -> str:
    """Returns the start of the stories, up to the end of a paragraph."""
    text = (ROOT / "corpora" / "stories.txt").read_text("utf-8")
    return text[: text.index("\n\n", CHARACTERS) + 1]


def equations(cell: str) -> str:
    lines = (
        (ROOT / "charrnn" / "engine" / "cells" / "files" / f"{cell}.cell")
        .read_text("utf-8")
        .splitlines()
    )
    return "\n".join(line for line in lines if not line.startswith("#"))


def build(out: Path) -> None:
    for folder in ("pyodide", "wheels", "licences"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        add_pyodide(out, Path(scratch))
        wheels = add_wheels(out, Path(scratch))
    for path in [*(HERE / name for name in PAGE), ROOT / "charrnn" / "web" / "page.css"]:
        shutil.copy(path, out)
    # Some hosts refuse to serve a .py file, or try to run it.
    (out / "lesson.py").replace(out / "lesson.txt")
    cells = {cell: equations(cell) for cell in CELLS}
    setup = {"wheels": wheels, "text": first_text(), "cells": cells}
    (out / "setup.json").write_text(json.dumps(setup), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="a new folder, or an earlier build")
    out = parser.parse_args().out
    if (out / "index.html").exists() and not (out / "pyodide").is_dir():
        parser.error(f"{out} holds another page. Name a new folder.")
    try:
        build(out)
    except OSError as error:
        sys.exit(f"Error: {error}")
    print(f"Built {out}. To try it: python -m http.server --bind 127.0.0.1 --directory {out}")


if __name__ == "__main__":
    main()
