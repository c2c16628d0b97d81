"""An ONNX graph made of ONNX's own RNN, LSTM and GRU operators."""

from typing import Any

import numpy as np

from charrnn import __version__
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.jobs.export.standard_layers import family_of, metadata, standard_layer
from charrnn.system.errors import UsageError, missing_extra

ORDERS = {"RNN": "a", "LSTM": "iofg", "GRU": "zrn"}
OPSET, IR_VERSION = 17, 8  # Old enough for any runtime since 2022.
MAX_PARAMETERS = 300_000_000  # One ONNX file holds 2 GB.


def to_onnx(saved: Checkpoint) -> bytes:
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError as error:
        raise missing_extra("onnx", "Exporting to ONNX") from error
    config, weights = saved.config, saved.weights
    if config.count() > MAX_PARAMETERS:
        raise UsageError("This model is too large for one ONNX file. Use --format weights.")
    family, carried = family_of(config, "ONNX"), config.definition.carried
    nodes, constants = [], []

    def constant(name: str, values: Any) -> str:
        constants.append(numpy_helper.from_array(np.array(values, order="C"), name))
        return name

    def node(operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    if config.embed:
        x = node("Gather", [constant("embedding", weights["embedding"]), "ids"], "x")
    else:
        depth = constant("depth", np.int64(config.vocab_size))
        x = node("OneHot", ["ids", depth, constant("off_on", np.array([0, 1], "f4"))], "x")

    label = []
    if config.label_count:
        label = [helper.make_tensor_value_info("label", TensorProto.INT64, ["batch"])]
        table = constant("label_embedding", weights["label_embedding"])
        x = node("Add", [x, node("Gather", [table, "label"], "label.x")], "x.labelled")

    layers = range(config.layers)
    for state in carried:
        node("Split", [f"{state}0"], *(f"{state}0.{layer}" for layer in layers), axis=0)
    attributes = {"hidden_size": config.hidden}
    if config.cell == "gru-reset-after":
        attributes["linear_before_reset"] = 1
    direction = constant("direction_axis", np.array([1], "i8"))
    for layer in layers:
        W, U, *biases = standard_layer(weights, layer, ORDERS[family])
        parts = {"W": W, "R": U, "B": np.concatenate(biases)}
        inputs = [x, *(constant(f"{name}.{layer}", part[None]) for name, part in parts.items()), ""]
        firsts, lasts = ([f"{state}{end}.{layer}" for state in carried] for end in "0n")
        y = node(family, inputs + firsts, f"y.{layer}", *lasts, **attributes)
        x = node("Squeeze", [y, direction], f"x.{layer}")
    for state in carried:
        node("Concat", [f"{state}n.{layer}" for layer in layers], f"{state}n", axis=0)
    product = node("MatMul", [x, constant("output.W", weights["output.W"].T)], "product")
    node("Add", [product, constant("output.b", weights["output.b"])], "logits")

    def states(end: str) -> list[Any]:
        shape: list[Any] = [config.layers, "batch", config.hidden]
        return [helper.make_tensor_value_info(s + end, TensorProto.FLOAT, shape) for s in carried]

    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["time", "batch"])
    shape: list[Any] = ["time", "batch", config.vocab_size]
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape)
    proto = helper.make_model(
        helper.make_graph(
            nodes, config.cell, [ids, *states("0"), *label], [logits, *states("n")], constants
        ),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="charrnn",
        producer_version=__version__,
    )
    helper.set_model_props(proto, metadata(saved))
    return proto.SerializeToString()
