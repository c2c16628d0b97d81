"""Whether mixed precision learns as well as float32, at equal steps and at equal time.

python benchmarks/precision.py FOLDER [--steps 600] [--seeds 3]
"""

import argparse
import statistics
from pathlib import Path

from measure import heading, row

import charrnn

CORPORA = {"tinyshakespeare.txt": {}, "turgenev.txt": {}, "names.txt": {"lines": True}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--hidden", type=int, default=128)
    options = parser.parse_args()
    heading("text", "cell", "float32", "mixed, equal steps", "mixed, equal time", "speed")
    for name, reading in CORPORA.items():
        for cell in ("gru", "lstm", "rnn"):
            fixed = {"cell": cell, "hidden": options.hidden, "backend": "compiled"} | reading
            fixed |= {"batch": 128 if reading else 32, "seq_len": 32, "val_every": 10**6}
            rows = []
            for seed in range(1, options.seeds + 1):
                runs = []
                for precision in ("float32", "mixed", "mixed"):
                    speed = (
                        runs[1]["chars_per_second"] / runs[0]["chars_per_second"] if runs[1:] else 1
                    )
                    steps = round(options.steps * speed)
                    model = charrnn.train(
                        options.folder / name, precision=precision, steps=steps, seed=seed, **fixed
                    )
                    runs.append(model.training)
                rows.append([*(run["val_loss"] for run in runs), speed])
            exact, *others, speed = map(statistics.fmean, zip(*rows, strict=True))
            row(name, cell, f"{exact:.4f}", *(f"{x - exact:+.4f}" for x in others), f"{speed:.2f}")


if __name__ == "__main__":
    main()
