"""What each adjustment of the defaults is worth: the same runs with and without it.

python benchmarks/defaults.py FOLDER [NAME ...]

FOLDER has the public corpora that corpora/README.md lists. NAME is a constant of defaults.py.
"""

import argparse
import math
from pathlib import Path
from typing import Any
from unittest.mock import patch

from measure import heading, row, summary

import charrnn
from charrnn.settings import defaults

BUNDLED = Path(__file__).parent.parent / "corpora"
# For each constant: the value that switches it off, a text, how much of it, and options.
TRIALS: dict[str, tuple[float, str | Path, int | None, dict[str, Any]]] = {
    "SMALL_TEXT": (0, "quijote.txt", 80_000, {}),
    "NARROWEST_WITH_TABLES": (1, "quijote.txt", None, {"ngrams": True, "time": 10}),
    "WIDEST_EMBEDDING": (64, "sanguo.txt", None, {}),
    "HIGHEST_RATE": (math.inf, BUNDLED / "names.txt", None, {"lines": True}),
    "FEWEST_STEPS": (1, "sanguo.txt", None, {"time": 10}),
}


def losses(text: str, options: dict[str, Any], seeds: int) -> str:
    models = (charrnn.train(text=text, seed=seed, **options) for seed in range(1, seeds + 1))
    return summary([model.training["val_loss"] for model in models])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(TRIALS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - TRIALS.keys():
        parser.error(f"there is no trial of {min(unknown)}")
    heading("adjustment", "text", "with it", "without")
    for name in arguments.names:
        off, file, size, options = TRIALS[name]
        text = (arguments.folder / file).read_text("utf-8-sig")[:size]
        with_it = losses(text, options, arguments.seeds)
        with patch.object(defaults, name, off):
            row(name, Path(file).name, with_it, losses(text, options, arguments.seeds))


if __name__ == "__main__":
    main()
