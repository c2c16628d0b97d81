"""How fast this machine trains, for a run that is given a time."""

import statistics
import time

import numpy as np

from charrnn.backends.workers import Workers
from charrnn.model.config import ModelConfig
from charrnn.model.parameters import initial_parameters
from charrnn.text.batches import Batches
from charrnn.training.optimizers import OPTIMIZERS
from charrnn.training.step import Method, Stepper

MEASURING_SECONDS = 0.2


def characters_per_second(config: ModelConfig, batches: Batches, workers: Workers) -> float:
    """From the first few steps of a throwaway model."""
    method = Method(OPTIMIZERS["adamw"])
    stepper = Stepper(initial_parameters(config, 0), method, workers)
    moments = np.zeros((method.optimizer.moments, config.count()), np.float32)
    speeds: list[float] = []
    spent = 0.0
    while spent < MEASURING_SECONDS:
        start = time.perf_counter()
        batch, fresh, divisor = batches.at(len(speeds))
        state = np.zeros(config.state_shape(len(fresh)), np.float32)
        stepper.update(stepper.gradient(batch, state, 0, divisor), moments, 0.0, 0)
        seconds = max(workers.ranks.share(time.perf_counter() - start))
        spent += seconds if speeds else 0  # The first step may have had to compile.
        speeds.append(int(batch.real.sum()) / seconds)
    return statistics.median(speeds[1:])
