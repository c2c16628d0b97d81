import json
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import charrnn
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.saving import serialize
from charrnn.engine.cells import STANDARD, cell_for
from charrnn.files.text_options import TextOptions
from tests import oracle
from tests.support import TINY, random_batch, random_model

IN_PYTORCH = ["rnn", "lstm", "gru-reset-after", "gru-update-only"]
both_inputs = pytest.mark.parametrize("embed", [0, 3], ids=["one-hot", "embedding"])


def saved(**shape):
    model = random_model(dtype="f4", **shape)
    Path("m").write_bytes(serialize(Checkpoint(*model)))
    return model


def expected(model, ids):
    """Logits (time, batch, vocab) and states (h or c, layer, batch, hidden)."""
    logits, states = zip(*(oracle.run(model.weights, row) for row in ids.T), strict=True)
    return np.stack(logits, axis=1), np.stack(states, axis=2).swapaxes(0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("cell", STANDARD)
@pytest.mark.parametrize(("layers", "embed"), [(1, 0), (3, 4)])
def test_onnx_runtime_matches_whole_and_step_by_step(cli, cell, layers, embed):
    onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
    model = saved(cell=cell, layers=layers, embed=embed)
    assert cli("export -m m --format onnx --out m.onnx").status == 0
    onnx.checker.check_model("m.onnx", full_check=True)
    operators = [node.op_type for node in onnx.load("m.onnx").graph.node]
    assert sum(map(operators.count, ("RNN", "LSTM", "GRU"))) == layers
    session, names = onnxruntime.InferenceSession("m.onnx"), cell_for(cell, None).carried
    assert json.loads(session.get_modelmeta().custom_metadata_map["vocab"]) == [None, *"\n abcd"]
    for rows, pieces in ((3, 1), (2, 30)):
        ids = random_batch(30, rows, 7).inputs
        logits, states = [], np.zeros((len(names), layers, rows, 5), "f4")
        for piece in np.split(ids, pieces):
            feed = {"ids": piece} | {f"{n}0": s for n, s in zip(names, states, strict=True)}
            part, *states = session.run(["logits", *(f"{n}n" for n in names)], feed)
            logits.append(part)
        for ours, theirs in zip(
            expected(model, ids), (np.concatenate(logits), states), strict=True
        ):
            np.testing.assert_allclose(theirs, ours, atol=1e-5)


def stock_module(layer, vocab, embed, hidden, **options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    parts = {"embedding": nn.Embedding(vocab, embed), "output": nn.Linear(hidden, vocab)}
    return nn.ModuleDict(parts | {"rnn": getattr(nn, layer)(embed, hidden, **options)})


def logits_of(module, ids):
    import torch

    return module.output(module.rnn(module.embedding(torch.tensor(ids)))[0]).detach().numpy()


@pytest.mark.slow
@pytest.mark.parametrize("cell", IN_PYTORCH)
@both_inputs
def test_a_stock_pytorch_module_loads_the_export(cli, cell, embed):
    module = stock_module(cell.split("-")[0].upper(), 7, embed or 7, 5, num_layers=2)
    from safetensors.torch import load_file

    model, ids = saved(cell=cell, embed=embed), random_batch(30, 2, 7).inputs
    cli("export -m m --format torch --out state")
    module.load_state_dict(load_file("state"))
    np.testing.assert_allclose(logits_of(module, ids), expected(model, ids)[0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize(
    "vocab", [[*"dcb a"], {"b": 1, "a": 0, " ": 4, "c": 2, "d": 3}, [*"ab", None, *" c"]]
)
def test_a_pytorch_model_imports_samples_fine_tunes_and_can_be_inspected(cli, layer, vocab):
    module = stock_module(layer, 5, 3, 6, num_layers=2, bias=isinstance(vocab, list))
    save_file({name: tensor.numpy() for name, tensor in module.state_dict().items()}, "state")
    Path("vocab.json").write_text(json.dumps(vocab), encoding="utf-8-sig")
    cli(
        "import state --vocab vocab.json --out m"
        + (" --nonlinearity tanh" if layer == "RNN" else "")
    )

    symbols = vocab if isinstance(vocab, list) else sorted(vocab, key=vocab.get)
    logits = logits_of(module, np.array([[symbols.index(c)] for c in "ab c"]))[-1, 0]
    known = {c: logit for c, logit in zip(symbols, logits, strict=True) if c}
    probabilities = dict(zip(known, oracle.softmax(np.array([*known.values()])), strict=True))
    ours = cli("next -m m --json --prefix", "ab c").json["next"]
    assert {entry["char"]: entry["probability"] for entry in ours} == pytest.approx(
        probabilities, abs=1e-6
    )
    Path("new.txt").write_text("abz " * 100)
    for command in ("sample", "info", "inspect gates --text ab", "inspect memory --span 5"):
        assert cli(f"{command} -m m").status == 0
    tuned = cli(
        "train new.txt --init-from m --seq-len 4 --steps 150 --lr 0.05 --seed 1 --json"
    ).json
    assert tuned["val_loss"] < 0.5


@pytest.mark.parametrize("cell", IN_PYTORCH[:3])
@both_inputs
def test_export_then_import_changes_nothing_and_needs_no_pytorch(cli, cell, embed, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    text = TextOptions("records", lower=True)
    model = saved(characters="\n\rab", text=text, cell=cell, embed=embed)
    cli("export -m m --format torch --out state")
    with safe_open("state", "numpy") as file:
        assert file.metadata()["boundary"] == "2"
    cli("import state --out again")
    again = load_checkpoint(Path("again"))
    assert (again.weights.config, again.tokenizer) == (model.weights.config, model.tokenizer)
    np.testing.assert_array_equal(again.weights.flat, model.weights.flat)


@pytest.mark.parametrize("cell", ["gru", "gru-reset-only"])
def test_a_cell_that_pytorch_would_get_wrong_is_refused(cli, cell):
    saved(cell=cell)
    assert cli("export -m m --format torch --out state").refused(2, "gru-reset-after", "ONNX")
    assert not Path("state").exists()


@pytest.mark.parametrize(
    ("change", "vocab", "words"),
    [
        (lambda t: t.pop("output.weight"), None, "output.weight"),
        (lambda t: t.pop("embedding.weight"), None, "embedding.weight"),
        (lambda t: t.update({"rnn.weight_hh_l0_reverse": t["output.bias"]}), None, "_reverse"),
        (lambda t: t.update({"rnn.weight_hh_l1": t["output.weight"]}), None, "shape"),
        (lambda t: t.update({"output.weight": t["output.bias"]}), None, "matrix"),
        (lambda t: t["output.bias"].fill(np.inf), None, "finite"),
        (lambda t: t.update(steps=np.zeros(1, int)), None, "floats"),
        (lambda t: None, '["a"]', "7 symbols"),
        (lambda t: None, '["<unk>", "a"]', "null"),
        (lambda t: None, json.dumps([*"abcdeff"]), "twice"),
        (lambda t: None, "abc", "JSON list"),
        (lambda t: None, '["a",\n"b"\n"c"]', "line 3"),
    ],
)
def test_a_state_dict_that_does_not_fit_is_refused(cli, change, vocab, words):
    saved(cell="lstm")
    cli("export -m m --format torch --out state")
    tensors = load_file("state")
    change(tensors)
    save_file(tensors, "bad")
    Path("vocab").write_text(vocab or json.dumps([*"abcdefg"]))
    assert cli("import bad --vocab vocab --out new").refused(1, words)
    assert cli("import bad --out new").status in (1, 2)
    assert not Path("new").exists()


def test_weights_are_a_smaller_checkpoint_that_cannot_resume(cli, story):
    cli(f"train story.txt {TINY} --steps 3 --out m")
    cli("export -m m --format weights --out small")
    assert not any(name.startswith("state/") for name in load_file("small"))
    assert cli("sample -m small --seed 1").out == cli("sample -m m --seed 1").out
    assert cli("train --resume small").refused(1, "--init-from")
    assert cli("export -m m --format weights --out m --force").refused(2, "input")
    assert cli("export -m m --format pickle --out p").refused(2, "onnx")
    assert cli("import m --out again").refused(2, "already")


@pytest.mark.slow
def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    saved()
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert cli("export -m m --format onnx --out o").refused(1, ".[onnx]")
    assert cli("inspect memory -m m --plot p.png").refused(1, ".[plot]")


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod."])
def test_the_prefixes_of_wrapped_modules_are_taken_off(prefix):
    saved(cell="lstm")
    (model := charrnn.load("m")).export("state", "torch")
    state = {prefix + name: values for name, values in load_file("state").items()}
    assert charrnn.from_torch(state, model.vocabulary).next("ab") == model.next("ab")


@pytest.mark.slow
def test_tied_weights_and_bfloat16_import_as_pytorch_computes_them(cli):
    module = stock_module("GRU", 5, 6, 6)
    from safetensors.torch import save_model

    module.output.weight = module.embedding.weight
    save_model(module.bfloat16(), "state")
    Path("vocab").write_text(json.dumps([*"abcde"]))
    assert "tied" in cli("import state --vocab vocab --out m").err
    expected = oracle.softmax(logits_of(module.float(), np.array([[0], [1]]))[-1, 0])
    found = charrnn.load("m").next("ab")
    assert [found[c] for c in "abcde"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"), [({"proj_size": 2}, "proj_size"), ({"bidirectional": True}, "direction")]
)
def test_a_feature_that_cannot_be_imported_is_named(options, words):
    with pytest.raises(charrnn.CheckpointError, match=words):
        charrnn.from_torch(stock_module("LSTM", 5, 3, 6, **options).state_dict(), [*"abcde"])


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
@pytest.mark.slow
def test_a_plain_rnn_is_imported_only_with_its_nonlinearity(cli, nonlinearity):
    module = stock_module("RNN", 5, 3, 6, num_layers=2, nonlinearity=nonlinearity)
    save_file({name: tensor.numpy() for name, tensor in module.state_dict().items()}, "state")
    Path("vocab.json").write_text(json.dumps([*"abcd "]))
    command = "import state --vocab vocab.json --out m"
    assert cli(command).refused(2, "--nonlinearity tanh", "--nonlinearity relu")
    with pytest.raises(charrnn.UsageError, match="--nonlinearity"):
        charrnn.from_torch("state", "vocab.json")
    cli(f"{command} --nonlinearity {nonlinearity}")

    expected = oracle.softmax(logits_of(module, np.array([[0], [1], [4], [2]]))[-1, 0])
    for model in (
        charrnn.load("m"),
        charrnn.from_torch("state", "vocab.json", nonlinearity=nonlinearity),
    ):
        assert [model.next("ab c")[c] for c in "abcd "] == pytest.approx(expected, abs=1e-6)
    Path("new.txt").write_text("abz " * 100)
    cli("train new.txt --init-from m --steps 2 --out tuned")
    assert cli("train --resume tuned --steps 3 --json").json["steps"] == 3


def test_a_gated_cell_refuses_a_nonlinearity():
    saved(cell="lstm")
    (model := charrnn.load("m")).export("state", "torch")
    with pytest.raises(charrnn.UsageError, match="plain RNN"):
        charrnn.from_torch(load_file("state"), model.vocabulary, nonlinearity="tanh")
