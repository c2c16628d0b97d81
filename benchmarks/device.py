"""Whole steps of `--backend jax`, beside plain JAX and PyTorch on the same device.

python benchmarks/device.py [--cell gru lstm] [--hidden 32 256]

With a GPU, install the CUDA builds of both. PyTorch's layers are then those of cuDNN.
"""

import argparse
import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from measure import heading, row
from steps import Shape
from training import label, seconds_a_step

SIZES = [(1, 32, 1024, 32), (1, 256, 64, 64), (2, 1024, 128, 128)]
NAMES = "--backend jax", "JAX", "PyTorch on the device"
ROUNDS, SECONDS = 5, 0.4


def devices() -> str:
    import jax
    import torch

    theirs = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    return f"JAX is on {jax.devices()[0].device_kind}, and PyTorch on {theirs}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", nargs="+", default=["gru", "lstm", "rnn"])
    parser.add_argument("--hidden", nargs="+", type=int, default=[size[1] for size in SIZES])
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Three processes share the device.
    shapes = [Shape(c, *size) for size in SIZES for c in options.cell if size[1] in options.hidden]
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in NAMES}
        heading("layers × hidden, batch × steps", "cell", *NAMES, "over JAX", "over PyTorch")
        for shape in shapes:
            rounds = [
                [
                    pool.submit(seconds_a_step, n, shape, SECONDS).result()
                    for n, pool in pools.items()
                ]
                for _ in range(ROUNDS)
            ]
            speeds = [shape.batch * shape.time / min(t) / 1000 for t in zip(*rounds, strict=True)]
            ratios = (f"{speeds[0] / peer:.2f}" for peer in speeds[1:])
            row(label(shape), shape.cell, *(f"{speed:,.1f}" for speed in speeds), *ratios)
        print("\nThousands of characters a second.", pools[NAMES[2]].submit(devices).result())


if __name__ == "__main__":
    main()
