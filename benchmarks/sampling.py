"""One stream of text from a GRU of 256 units, beside ONNX Runtime stepping the same model."""

import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from charrnn import Model
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.config import ModelConfig
from charrnn.network.parameters import Parameters, initial_parameters
from charrnn.text.tokenizer import Tokenizer
from charrnn.text.vocabulary import Vocabulary

CONFIG = ModelConfig("gru", vocab_size=66, hidden=256, layers=1, embed=64)
VOCABULARY = Vocabulary("".join(map(chr, range(48, 113))))
LENGTH, ROUNDS = 10_000, 7
Sample = Callable[[int, float], str]  # length and temperature to text


def as_onnx(weights: Parameters) -> bytes:
    W, U, b = weights.layer(0)
    constants = {
        "embedding": weights["embedding"],
        "W": np.concatenate(W, axis=1).T[None],
        "R": np.concatenate(U, axis=1).T[None],
        "B": np.concatenate([b, 0 * b]).reshape(1, -1),
        "output": weights["output.W"].T,
        "bias": weights["output.b"],
    }
    nodes = [
        helper.make_node("Gather", ["embedding", "ids"], ["x"]),
        helper.make_node("GRU", ["x", "W", "R", "B", "", "h0"], ["", "h"], hidden_size=len(U[0])),
        helper.make_node("MatMul", ["h", "output"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["logits"]),
    ]
    value, state = helper.make_tensor_value_info, [1, 1, CONFIG.hidden]
    graph = helper.make_graph(
        nodes,
        "gru",
        [value("ids", TensorProto.INT64, [1, 1]), value("h0", TensorProto.FLOAT, state)],
        [value("logits", TensorProto.FLOAT, None), value("h", TensorProto.FLOAT, state)],
        [numpy_helper.from_array(np.ascontiguousarray(v), name) for name, v in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def onnx_sampler(weights: Parameters, threads: int) -> Sample:
    """It too gets its random numbers ahead of time, and so does as little in Python as it can."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(as_onnx(weights), options)

    def sample(length: int, temperature: float) -> str:
        noise = temperature * np.random.default_rng(0).gumbel(size=(length, CONFIG.vocab_size))
        noise[:, 0] = -np.inf
        ids, h = np.ones((length + 1, 1, 1), np.int64), np.zeros((1, 1, CONFIG.hidden), "f4")
        for t in range(length):
            logits, h = session.run(None, {"ids": ids[t], "h0": h})
            ids[t + 1] = (logits + noise[t]).argmax()
        return VOCABULARY.decode(ids.ravel())

    return sample


def charrnn_sampler(weights: Parameters) -> Sample:
    model = Model(Checkpoint(weights, Tokenizer(VOCABULARY)), None, print)
    return lambda length, temperature: model.sample(
        VOCABULARY.characters[0], length=length, temperature=temperature, backend="compiled"
    )


def main() -> None:
    weights = initial_parameters(CONFIG, seed=0)
    samplers = {"charrnn": charrnn_sampler(weights)}
    samplers |= {f"ONNX Runtime, {n} thread(s)": onnx_sampler(weights, n) for n in (1, 2)}
    if len({sample(50, 0.0) for sample in samplers.values()}) != 1:
        raise SystemExit("The greedy samples differ, so these are not the same model.")
    seconds: dict[str, list[float]] = {name: [] for name in samplers}
    for _ in range(ROUNDS):
        for name, sample in samplers.items():
            start = time.perf_counter()
            sample(LENGTH, 1.0)
            seconds[name].append(time.perf_counter() - start)
            time.sleep(0.1)
    ours, *theirs = rates = [LENGTH / np.median(times) for times in seconds.values()]
    for name, rate in zip(samplers, rates, strict=True):
        print(f"{name:28} {rate:8,.0f} characters a second")
    print(f"ratio to the faster peer: {ours / max(theirs):.2f}")


if __name__ == "__main__":
    main()
