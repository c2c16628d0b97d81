"""Whole steps of `--backend jax`, beside plain JAX and PyTorch on the same device.

python benchmarks/device.py [--cell gru lstm] [--hidden 32 256] [--processor]

With a GPU, install the CUDA builds of both. PyTorch's layers are then those of cuDNN. With
--processor, it measures only what the processor does for each step, which needs no GPU.
"""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import heading, row
from steps import Shape
from training import label, seconds_a_step

SIZES = [(1, 32, 1024, 32), (1, 256, 64, 64), (1, 512, 128, 128), (2, 1024, 128, 128)]
NAMES = "--backend jax", "JAX", "PyTorch on the device"
ROUNDS, SECONDS = 5, 0.4


class Measured(Exception):
    """It ends a run before the device has taken a step."""


def devices() -> str:
    import jax
    import torch

    theirs = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    return f"JAX is on {jax.devices()[0].device_kind}, and PyTorch on {theirs}."


def processors_share() -> None:
    """Each run has 2 × 1024 units, a batch of 128 × 128, and both dropouts."""
    import jax

    from charrnn import train
    from charrnn.jobs.train.xla.trainer import XlaTrainer

    def measuring(trainer: XlaTrainer, batch_at: Any, carry: Any, *_: Any) -> None:
        seconds = []
        for step in range(8):
            start = time.perf_counter()
            prepared = trainer.prepare(batch_at(step), carry, step)
            seconds.append(time.perf_counter() - start)
            carry = prepared.carry
        sent = sum(np.asarray(one).nbytes for one in jax.tree.leaves(prepared.feed))
        raise Measured(f"{1000 * statistics.median(seconds):.1f}", f"{sent / 1e6:.2f}")

    XlaTrainer.step_on = measuring
    heading("with", "milliseconds", "MB sent")
    sizes = {"layers": 2, "hidden": 1024, "batch": 128, "seq_len": 128, "steps": 8}
    sizes |= {"dropout": 0.1, "weight_dropout": 0.1, "backend": "jax"}
    for more in {}, {"ngrams": True}, {"ngrams": True, "lookback": 4096}:
        try:
            train(Path(__file__).parent.parent / "corpora" / "stories.txt", **sizes, **more)
        except Measured as figures:
            row(", ".join(more) or "nothing more", *figures.args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", nargs="+", default=["gru", "lstm", "rnn"])
    parser.add_argument("--hidden", nargs="+", type=int, default=[size[1] for size in SIZES])
    parser.add_argument("--processor", action="store_true")
    options = parser.parse_args()
    if options.processor:
        processors_share()
        return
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
