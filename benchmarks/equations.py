"""Cells from equation files: beside the hand-written ones, and beside PyTorch and JAX.

python benchmarks/equations.py
"""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from measure import heading, row
from steps import Shape
from training import PEERS, label, seconds_a_step

SIZES = [(1, 32, 1024, 32), (2, 128, 50, 50), (1, 256, 32, 64), (1, 512, 32, 64)]
ROUNDS, SECONDS = 5, 0.4


def main() -> None:
    with contextlib.ExitStack() as stack:
        spawn, names = multiprocessing.get_context("spawn"), ("charrnn", "equations", *PEERS)
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}

        def compare(shape: Shape, ours: str, *others: str) -> None:
            """They take turns, and the best turn of each counts."""
            rounds = [
                [
                    pools[n].submit(seconds_a_step, n, shape, SECONDS).result()
                    for n in (ours, *others)
                ]
                for _ in range(ROUNDS)
            ]
            speeds = [shape.batch * shape.time / min(t) / 1000 for t in zip(*rounds, strict=True)]
            ratio = speeds[0] / max(speeds[1:])
            row(label(shape), shape.cell, *(f"{s:,.1f}" for s in speeds), f"{ratio:.2f}")

        heading("layers × hidden, batch × steps", "cell", "equations", "by hand", "ratio")
        for size in SIZES:
            for cell in ("gru", "lstm"):
                compare(Shape(cell, *size), "equations", "charrnn")
        heading("layers × hidden, batch × steps", "cell", "charrnn", *PEERS, "ratio")
        for cell in ("lstm-peephole", "lstm-layer-norm"):
            compare(Shape(cell, 1, 256, 32, 64), "charrnn", *PEERS)
    print("\nThousands of characters a second.")


if __name__ == "__main__":
    main()
