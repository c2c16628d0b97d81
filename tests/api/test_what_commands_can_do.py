"""Python can do all that the commands can, and gets the same results."""

import csv
import os
from collections import UserList
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import charrnn
from charrnn.files.text_options import TextOptions
from tests.support import SMALL, TINY, as_model, random_model, same_tensors


@pytest.fixture
def model(story):
    return charrnn.train("story.txt", steps=30, val_every=7, cell="lstm", out="m", **SMALL)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--prefix é", {"prefix": "é"}),
        ("--length 2", {"length": 2}),
        ("--temperature 3", {"temperature": 3}),
        ("--top-k 2", {"top_k": 2}),
        ("--top-p 0.5", {"top_p": 0.5}),
        ("--stop a", {"stop": "a"}),
        ("--unique", {"unique": True}),
        ("--novel-against old --encoding cp1252", {"novel_against": "old", "encoding": "cp1252"}),
    ],
)
def test_an_option_changes_the_samples_as_its_flag_does(cli, flags, options):
    Path("old").write_text("a\nb\né\n", "cp1252")
    (model := as_model(random_model("\nabé", TextOptions("lines")))).save(path="m")
    printed = cli(f"sample -m m --count 30 --seed 1 --json {flags}").json["samples"]
    assert model.samples(count=30, seed=1, **options) == printed != model.samples(30, seed=1)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--window 3", {"window": 3}),
        ("--adapt", {"adapt": True}),
        ("--encoding cp1252", {"encoding": "cp1252"}),
    ],
)
def test_an_option_changes_the_score_as_its_flag_does(cli, flags, options):
    Path("t").write_text(text := "abé ba " * 20, "utf-8")
    as_model(random_model("\n abé")).save("m")
    model, printed = charrnn.load(path="m"), cli(f"score t -m m --json {flags}").json["loss"]
    assert model.score(files="t", **options).loss == printed != model.score(text=text).loss


@pytest.mark.parametrize(
    ("method", "arguments", "flag"),
    [
        ("stream", {"backend": "gpu"}, "--backend"),
        ("stream", {"threads": 0}, "--threads"),
        ("next", {"prefix": "a", "backend": "gpu"}, "--backend"),
        ("score", {"text": "a", "backend": "gpu"}, "--backend"),
        ("score", {"text": "a", "threads": 0}, "--threads"),
        ("score_lines", {"lines": ["a"], "backend": "gpu"}, "--backend"),
        ("score_lines", {"lines": ["a"], "threads": 0}, "--threads"),
    ],
)
def test_a_method_checks_its_hardware_as_the_command_does(method, arguments, flag):
    with pytest.raises(charrnn.UsageError, match=f"{flag}.* must be"):
        getattr(as_model(random_model()), method)(**arguments)


def test_force_replaces_a_checkpoint(model):
    charrnn.train(files="story.txt", steps=2, out="m", force=True, **SMALL)
    assert charrnn.load("m").training["steps"] == 2
    model.save("m", force=True)
    assert charrnn.load("m").training["steps"] == 30


def test_compare_gives_the_commands_runs_with_their_models(cli, story):
    grid = {"cell": ["rnn", "gru"], "lr": (0.01, 1e30), "layers": range(1, 2), "steps": 9}
    runs = charrnn.compare("story.txt", seeds=2, prefix="it", **grid, **SMALL)
    flags = "--cell rnn,gru --lr 0.01,1e30 --layers 1 --steps 9 --seeds 2 --prefix it"
    printed = cli(f"compare story.txt {TINY} {flags} --json").json
    assert (len(runs), runs.baselines) == (8, printed["baselines"])
    for ours, theirs in zip(runs, printed["runs"], strict=True):
        assert ours.keys() == theirs.keys() | {"model"}
        assert all(ours[key] == theirs[key] for key in theirs if "second" not in key)
        assert (ours["model"] is None) == bool(ours["error"])
    assert runs[-3]["model"].training["val_loss"] == runs[5:6][0]["val_loss"]
    assert os.listdir() == ["story.txt"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lower": [True, False]}, "--lower"),
        ({"val_fraction": [0.1, 0.2]}, "held-out"),
        ({"cell": []}, "empty"),
        ({"hidden": [8, "big"]}, "big"),
        ({"resume": "m"}, "--resume"),
        ({"save_every": 5}, "--save-every"),
        ({"seeds": 0}, "--seeds"),
    ],
)
def test_compare_refuses_by_name(story, options, words):
    with pytest.raises(charrnn.UsageError, match=words):
        charrnn.compare(text=story, **options)


def test_in_a_grid_stop_ends_one_run_and_ctrl_c_keeps_those_that_finished(story):
    def stop_early(progress):
        if progress.step == 4:
            progress.stop()

    def interrupt(progress):
        if progress.step == 6:
            raise KeyboardInterrupt

    runs = charrnn.compare(text=story, steps=[9, 3, 8], on_progress=stop_early, **SMALL)
    assert [run["steps"] for run in runs] == [4, 3, 4]
    with pytest.raises(charrnn.Interrupted) as raised:
        charrnn.compare(text=story, steps=[2, 5, 9, 3], on_progress=interrupt, **SMALL)
    assert [run["steps"] for run in raised.value.runs] == [2, 5]
    assert raised.value.model.training["steps"] == 6


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["onnx", "torch", "weights"])
def test_export_writes_what_the_command_does(cli, model, kind):
    if kind == "onnx":
        pytest.importorskip("onnx")
    model.export(Path("ours"), format=kind)
    assert cli(f"export -m m --format {kind} --out theirs").status == 0
    if kind == "onnx":
        assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    else:
        assert same_tensors("ours", "theirs")
    with pytest.raises(charrnn.ResourceError, match="--force"):
        model.export("ours", format=kind)
    with pytest.raises(charrnn.UsageError, match="input"):
        model.export("m", format=kind, force=True)


@pytest.mark.slow
def test_from_torch_takes_a_file_or_a_state_dict(model):
    model.export("state", format="torch")
    expected, state = model.next("the"), load_file("state")
    assert charrnn.from_torch("state").next("the") == expected
    assert charrnn.from_torch(state, model.vocabulary).next("the") == expected
    assert charrnn.from_torch(state, UserList(model.vocabulary)).next("the") == expected
    with pytest.raises(charrnn.CheckpointError, match="'a' twice"):
        charrnn.from_torch(state, [*model.vocabulary[:-1], "a"])
    assert charrnn.from_torch("state").history is None
    with pytest.raises(charrnn.UsageError, match="vocab"):
        charrnn.from_torch(state)
    with pytest.raises(charrnn.CheckpointError, match="epoch"):
        charrnn.from_torch(state | {"epoch": "five"}, model.vocabulary)
    torch = pytest.importorskip("torch")
    tensors = {name: torch.tensor(values, requires_grad=True) for name, values in state.items()}
    assert charrnn.from_torch(tensors, vocab=model.vocabulary).next("the") == expected


def test_init_from_takes_a_model_and_leaves_it_alone(story):
    base = charrnn.train(text=story, steps=5, **SMALL)
    base.save("base")
    for name, start in (("a", base), ("b", Path("base"))):
        charrnn.train(text=story + "ñ", init_from=start, steps=5, seed=2, out=name)
    assert same_tensors("a", "b")
    base.save("after")
    assert same_tensors("base", "after")
    assert charrnn.train(text=story + "ñ", resume="a", steps=6).training["steps"] == 6


def test_history_and_weights_are_those_of_the_checkpoint(cli, model):
    assert model.history == cli("inspect training -m m --json").json
    stored = {k[8:]: v for k, v in load_file("m").items() if k.startswith("weights/")}
    assert model.weights.keys() == stored.keys()
    for name, values in model.weights.items():
        np.testing.assert_array_equal(values, stored[name], strict=True)
        with pytest.raises(ValueError, match="read-only"):
            values[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            values.flags.writeable = True


@pytest.mark.slow
def test_the_history_as_csv_has_every_point(cli, story):
    cli(f"train story.txt {TINY} --steps 901 --val-every 301 --out m")
    curves = cli("inspect training -m m --json --csv t.csv").json
    with open("t.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    for key in curves.keys() - {"step", "val_step", "clip"}:
        steps = curves["val_step" if key == "val_loss" else "step"]
        points = [(int(row["step"]), float(row[key])) for row in rows if row[key]]
        assert points == list(zip(steps, curves[key], strict=True))
    assert cli("inspect training -m m --csv t.csv").refused(1, "--force")


def test_a_snapshot_is_the_model_of_its_step_and_resumes_exactly(story):
    options = SMALL | {"steps": 12, "val_every": 4, "lr": 0.5}
    seen, snapshots = [], {}

    def keep(progress):
        seen.append(progress)
        snapshots[progress.step] = progress.model()

    charrnn.train("story.txt", out="whole", on_progress=keep, **options)
    assert len({m.weights["output.W"].tobytes() for m in snapshots.values()}) == 12
    assert [snapshots[n].training["steps"] for n in (1, 6)] == [1, 6]
    assert snapshots[6].training["val_loss"] is None  # These weights were never validated.
    snapshots[6].save("half")
    assert charrnn.load("half").next("a") == snapshots[6].next("a")
    charrnn.train(resume="half")
    assert (load_file("half")["state/latest"] == load_file("whole")["state/latest"]).all()
    with pytest.raises(charrnn.UsageError, match="on_progress"):
        seen[0].model()


def test_the_bar_is_plain_text_on_stderr_and_ends_full(story, capsys):
    steps = []
    model = charrnn.train(text=story, steps=9, progress=True, on_progress=steps.append, **SMALL)
    out, err = capsys.readouterr()
    last = err.split("\r")[-1]
    assert (out, "\x1b" in err, steps[-1].step) == ("", False, 9)
    assert "100%" in last and f"validation {model.training['val_loss']:.3f}" in last
    charrnn.compare(text=story, steps=2, cell=["rnn", "gru"], progress=True, **SMALL)
    assert capsys.readouterr().err.count("\n") == 2


def test_reprs_fit_on_a_line(model, story):
    seen = []
    runs = charrnn.compare(text=story, steps=2, seeds=3, on_progress=seen.append, **SMALL)
    for thing in (model, model.gates(story[:500]), model.score("ab"), seen[-1], runs):
        assert len(repr(thing)) < 100, repr(thing)


def test_ctrl_c_between_two_runs_of_a_comparison_keeps_those_that_finished(story, monkeypatch):
    samples = [charrnn.Model.sample]

    def sample_once(*arguments, **options):
        if not samples:
            raise KeyboardInterrupt
        return samples.pop()(*arguments, **options)

    monkeypatch.setattr(charrnn.Model, "sample", sample_once)
    with pytest.raises(charrnn.Interrupted) as raised:
        charrnn.compare(text=story, steps=[2, 3], **SMALL)
    assert [run["model"] for run in raised.value.runs] == [raised.value.model]


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        ("train", {"val_file": "v", "val_fraction": 0.5}, "--val-fraction has no effect"),
        ("train", {"save_every": 1}, "--save-every has no effect"),
        ("train", {"force": True}, "--force has no effect"),
        ("compare", {"config": "c.yaml"}, "--save-every has no effect"),
        ("compare", {"prefix": "Ω"}, "never seen 'Ω'"),
    ],
)
def test_what_has_no_effect_gets_a_note(story, function, options, words):
    Path("v").write_text(story[:99])
    Path("c.yaml").write_text("save-every: 5s")
    notes = []
    getattr(charrnn, function)(text=story, steps=1, on_note=notes.append, **SMALL | options)
    assert sum(words in note for note in notes) == 1


def test_any_real_number_is_a_number(model):
    assert model.sample(temperature=Fraction(1, 2), seed=1) == model.sample(temperature=0.5, seed=1)
