"""How long short commands take, beside importing NumPy, and what compiling costs."""

import statistics
import sys
import tempfile
from pathlib import Path

from measure import CHARRNN, charrnn, heading, measured, row

STORIES = Path(__file__).parent.parent / "corpora" / "stories.txt"
ROUNDS = 11


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model.safetensors"
        # Python's own bytecode is cached too, as it is in an installed package.
        caches = {"NUMBA_CACHE_DIR": scratch, "PYTHONPYCACHEPREFIX": scratch}
        caches["PYTHONDONTWRITEBYTECODE"] = ""

        def one_step(backend: str) -> float:
            options = f"--hidden 256 --steps 1 --val-fraction 0 --backend {backend} --force --out"
            return charrnn(f"train {options}", model, STORIES, **caches).seconds

        one_step("numpy")
        measured(
            [sys.executable, "-c", "import charrnn.engine.backends.compiled.backend"], **caches
        )
        first, *later = (one_step("compiled") for _ in range(6))
        commands = {
            'python -c "import numpy"': [sys.executable, "-c", "import numpy"],
            "--help": [*CHARRNN, "--help"],
            "info": [*CHARRNN, "info", "-m", model],
            "sample --length 200": [*CHARRNN, "sample", "--length", 200, "-m", model],
        }
        rounds = [[measured(c, **caches).seconds for c in commands.values()] for _ in range(ROUNDS)]
    medians = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    medians["train --steps 1, compiling"] = first
    medians["train --steps 1, cached"] = statistics.median(later)
    heading("command", "seconds", "ratio")
    for name, seconds in medians.items():
        row(f"`{name}`", f"{seconds:.2f}", f"{seconds / next(iter(medians.values())):.1f}")


if __name__ == "__main__":
    main()
