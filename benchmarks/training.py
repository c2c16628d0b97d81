"""Whole training steps beside PyTorch and JAX, as a Markdown table.

    python benchmarks/training.py [--cell gru] [--hidden 256]

Each framework runs in a process of its own, and they take turns on the same cores.
"""

import argparse
import contextlib
import functools
import importlib.util
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from steps import STEPS, Shape, Step

from charrnn.engine.backends.compiled.host import HAS_BFLOAT16

SIZES = [
    (1, 32, 1024, 32, 66),
    (2, 128, 50, 50, 66),
    (1, 256, 32, 64, 66),
    (1, 512, 32, 64, 66),
    (1, 100, 21, 50, 66),
    (1, 256, 32, 64, 3966),
]
YARDSTICK = Shape("rnn", 1, 2048, 1, 1)
PEERS = {"PyTorch": "torch", "JAX": "jax"}
if HAS_BFLOAT16:  # Elsewhere PyTorch's bfloat16 is far slower, and with AVX2 its LSTM fails.
    PEERS["PyTorch bfloat16"] = "torch"


@functools.lru_cache(1)
def warm(name: str, shape: Shape) -> Step:
    step = STEPS[name](shape)
    step()
    step()
    return step


def seconds_a_step(name: str, shape: Shape, patience: float) -> float:
    step, times = warm(name, shape), list[float]()
    while sum(times) < patience or len(times) < 3:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    time.sleep(0.15)  # Lets this framework's threads stop spinning before the next has its turn.
    return statistics.median(times)


def label(shape: Shape) -> str:
    symbols = "" if shape.vocab == 66 else f", {shape.vocab:,} symbols"
    return f"{shape.layers} × {shape.hidden}, {shape.batch} × {shape.time}{symbols}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", nargs="+", default=["gru", "lstm", "rnn"])
    parser.add_argument("--hidden", nargs="+", type=int, help="only the rows with these sizes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each turn")
    parser.add_argument("--numpy", action="store_true", help="time the plain backend too")
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They can force a slower kernel.
        os.environ.pop(name, None)

    peers = [name for name, package in PEERS.items() if importlib.util.find_spec(package)]
    if not peers:
        parser.error('there is no peer to compare with: pip install ".[bench]"')
    names = ["charrnn", "float32", *["numpy"] * options.numpy, *peers]
    shapes = [Shape(cell, *size) for size in SIZES for cell in options.cell]
    gigaflops = 0.0
    print("| layers × hidden, batch × steps | cell |", " | ".join(names), "| ratio | of sgemm |")
    print("|---|---|" + "--:|" * (len(names) + 2))
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {n: stack.enter_context(ProcessPoolExecutor(1, spawn)) for n in (*names, "sgemm")}

        def turn(name: str, shape: Shape) -> float:
            return pools[name].submit(seconds_a_step, name, shape, options.seconds).result()

        for shape in shapes:
            if options.hidden and shape.hidden not in options.hidden:
                continue
            jobs = dict.fromkeys(names, shape) | {"sgemm": YARDSTICK}
            rounds = [[turn(*job) for job in jobs.items()] for _ in range(options.rounds)]
            best = dict(zip(jobs, map(min, zip(*rounds, strict=True)), strict=True))
            # The best so far, since a slow moment for the yardstick would overstate the fraction.
            gigaflops = max(gigaflops, 2 * YARDSTICK.hidden**3 / best["sgemm"] / 1e9)
            ratio = min(best[peer] for peer in peers) / best["charrnn"]
            fraction = shape.flops() / best["charrnn"] / 1e9 / gigaflops
            speeds = [f"{shape.batch * shape.time / best[name] / 1000:,.1f}" for name in names]
            cells = [label(shape), shape.cell, *speeds, f"{ratio:.2f}", f"{fraction:.0%}"]
            print("|", " | ".join(cells), "|", flush=True)
    print(f"\nThousands of characters a second. sgemm: {gigaflops:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
