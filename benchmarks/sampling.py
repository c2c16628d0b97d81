"""A GRU of 256 units beside ONNX Runtime: one stream of text, and scores of many lines."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import measure
import numpy as np
import onnxruntime

from charrnn import Model
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import initial_parameters
from charrnn.files.text_options import TextOptions
from charrnn.jobs.export.to_onnx import to_onnx

STORIES = (Path(__file__).parent.parent / "corpora" / "stories.txt").read_text("utf-8")
LINES = [word for word in STORIES.split() if len(word) > 3]
VOCABULARY = Vocabulary("".join(sorted(set(STORIES))))
CONFIG = ModelConfig("gru", len(VOCABULARY), hidden=256, layers=1, embed=64)
LENGTH, ROUNDS, BATCH = 10_000, 9, 512


def session(saved: Checkpoint, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(to_onnx(saved), options)


def onnx_sample(runtime: Any, length: int, temperature: float) -> str:
    """It too gets its random numbers ahead of time, and so does as little in Python as it can."""
    noise = temperature * np.random.default_rng(0).gumbel(size=(length, CONFIG.vocab_size))
    noise[:, 0] = -np.inf
    ids, h = np.ones((length + 1, 1, 1), np.int64), np.zeros((1, 1, CONFIG.hidden), "f4")
    for t in range(length):
        logits, h = runtime.run(None, {"ids": ids[t], "h0": h})
        ids[t + 1] = (logits + noise[t]).argmax()
    return VOCABULARY.decode(ids.ravel())


def onnx_scores(runtime: Any) -> np.ndarray:
    """The nats of each line. A batch has lines of one length, so that none is padded."""
    ids = VOCABULARY.encode("\n".join(["", *LINES, ""])).astype(np.int64)
    marks, nats = np.flatnonzero(ids == ids[0]), np.zeros(len(LINES))
    for length in np.unique(lengths := np.diff(marks)):
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, -(-len(alike) // BATCH)):
            batch = ids[marks[rows] + np.arange(length + 1)[:, None]]
            h = np.zeros((1, len(rows), CONFIG.hidden), "f4")
            [logits] = runtime.run(["logits"], {"ids": batch[:-1], "h0": h})
            logits -= logits.max(axis=2, keepdims=True)
            chosen = np.take_along_axis(logits, batch[1:, :, None], axis=2)[..., 0]
            nats[rows] = (np.log(np.exp(logits).sum(axis=2)) - chosen).sum(axis=0)
    return nats


def race(title: str, characters: int, ours: dict[str, Any], peers: list[Callable[[], Any]]) -> None:
    jobs = ours | {f"ONNX Runtime, {n} thread(s)": job for n, job in enumerate(peers, 1)}
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
            time.sleep(0.1)
    rates = {name: characters / statistics.median(times) for name, times in seconds.items()}
    peer = max(rate for name, rate in rates.items() if name not in ours)
    measure.heading(title, "characters a second", "ratio")
    for name, rate in rates.items():
        measure.row(name, f"{rate:,.0f}", f"{rate / peer:.2f}")


def main() -> None:
    weights = initial_parameters(CONFIG, seed=0)
    saved = Checkpoint(weights, Tokenizer(VOCABULARY))
    runtimes = [session(saved, threads) for threads in (1, 2)]
    sample = partial(Model(saved, print).sample, "\n", backend="compiled")
    listed = Checkpoint(weights, Tokenizer(VOCABULARY, TextOptions("lines")))
    # The peer reads each line once, as it is typed.
    score = partial(Model(listed, print).score_lines, LINES, exact_case=True, backend="compiled")
    if sample(length=50, temperature=0) != onnx_sample(runtimes[0], 50, 0):
        raise SystemExit("The greedy samples differ, so these are not the same model.")
    np.testing.assert_allclose([line.nats for line in score()], onnx_scores(runtimes[0]), 1e-4)

    ours = {p: partial(sample, length=LENGTH, precision=p) for p in ("float32", "mixed")}
    cuts = {"top_k": 10, "top_p": 0.9}
    cut = {key: partial(sample, length=LENGTH, **{key: limit}) for key, limit in cuts.items()}
    race("one stream", LENGTH, ours | cut, [partial(onnx_sample, r, LENGTH, 1.0) for r in runtimes])
    ours = {p: partial(score, precision=p) for p in ours}
    characters = sum(map(len, LINES)) + len(LINES)
    race("each line", characters, ours, [partial(onnx_scores, r) for r in runtimes])


if __name__ == "__main__":
    main()
