import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import charrnn
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import CHECKED, FORMAT, checksum_of
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.saving import serialize
from charrnn.engine.cells import STANDARD
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import CheckpointError
from tests.support import ROOT, TINY, random_model, same_tensors

DATA = ROOT / "tests" / "data"
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def trained(cli, story):
    cli(f"train story.txt {TINY} --steps 6 --val-every 2 --out good")
    with safe_open("good", "numpy") as file:
        return json.loads(file.metadata()["charrnn"]), load_file("good")


def write(metadata, tensors):
    save_file(tensors, "bad", {"charrnn": json.dumps(metadata)})


@pytest.mark.parametrize("cell", STANDARD)
def test_a_model_comes_back_as_it_was_saved(cell):
    text = TextOptions("records", lower=True)
    model = random_model('\0\r"é😀', text, cell=cell, dtype="f4")
    Path("m").write_bytes(serialize(Checkpoint(*model)))
    loaded = load_checkpoint(Path("m"))
    assert (loaded.weights.config, loaded.tokenizer) == (model.weights.config, model.tokenizer)
    np.testing.assert_array_equal(loaded.weights.flat, model.weights.flat)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_released_format_still_samples_scores_and_resumes(cli, version, backend):
    path, text = DATA / f"format-{version}.safetensors", DATA / "rhyme.txt"
    expected = json.loads(path.with_suffix(".json").read_text())
    options = f"--backend {backend} --json"
    sample = cli(f"sample --temperature 0 --length 40 --prefix the {options} -m", path)
    assert sample.json["samples"] == [expected["greedy"]]
    score = cli(f"score {options} -m", path, text).json
    assert score["loss"] == pytest.approx(expected["loss"], abs=1e-5)
    assert cli("info --json -m", path).json["training"]["steps"] == expected["steps"]
    more = cli(f"train --steps {expected['steps'] + 5} {options} --out m --resume", path, text)
    assert more.json["last_val_loss"] == pytest.approx(expected["five_steps_on"], abs=1e-4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m, t: m.update(format=FORMAT + 1), "Upgrade"),
        (lambda m, t: m["model"].update(hidden=17), "shapes"),
        (lambda m, t: m["model"].update(hidden=10**12), "hidden"),
        (lambda m, t: m["model"].update(hidden=16384, layers=64), "limit"),
        (lambda m, t: m["model"].update(cell="transformer"), "does not have"),
        (lambda m, t: t["weights/embedding"][3:5].fill(0), "checksum"),
        (lambda m, t: m["vocabulary"].__setitem__(2, "ж"), "checksum"),
        (lambda m, t: m["vocabulary"].pop(), "vocabulary"),
        (lambda m, t: m["vocabulary"].__setitem__(2, m["vocabulary"][1]), "twice"),
        (lambda m, t: m["vocabulary"].__setitem__(2, "\ud800"), "damaged"),
        (lambda m, t: m["text"].update(mode="records"), "boundary"),
        (lambda m, t: t.pop("weights/output.b"), "shapes"),
        (lambda m, t: t["weights/output.b"].fill(np.nan), "not finite"),
        (lambda m, t: t["weights/embedding"].fill(3e38), "large"),
        (
            lambda m, t: t.update({"weights/output.b": t["weights/output.b"].astype("f2")}),
            "should be F32",
        ),
    ],
)
@pytest.mark.slow
def test_a_bad_checkpoint_is_refused_with_its_fault(cli, trained, change, words):
    change(*trained)
    write(*trained)
    for command in ("sample -m", "info -m", "score story.txt -m", "train --resume"):
        assert cli(f"{command} bad").refused(1, "bad", words)


@pytest.mark.parametrize(
    "change",
    [
        lambda m, t: t["state/latest"].fill(np.inf),
        lambda m, t: t["state/moments"].fill(np.nan),
        lambda m, t: t.pop("state/carry"),
        lambda m, t: t["state/latest"][:99].fill(0),
        lambda m, t: m["training"].update(step=5),
        lambda m, t: m["training"]["recipe"].update(batch=10**6),
        lambda m, t: m["training"].update(step=-1),
    ],
)
@pytest.mark.slow
def test_a_bad_training_state_stops_resuming_but_not_sampling(cli, trained, change):
    change(*trained)
    write(*trained)
    assert cli("train --resume bad").refused(1, "damaged")
    assert cli("sample -m bad --length 3").status == 0
    notes = []
    charrnn.load("bad", on_note=notes.append).save("again")
    assert "damaged" in notes[0]
    assert cli("train --resume again").refused(1, "no training state")


def test_format_1_keeps_its_split_and_its_reading_of_joiners(cli):
    """Its list has a frequent name that is held out, a very long line, and Persian words."""
    path = DATA / "format-1-list.safetensors"
    expected = json.loads(path.with_suffix(".json").read_text())
    nats = charrnn.load(path).score("می\u200cروم").nats
    assert nats == pytest.approx(expected["persian_nats"], abs=1e-4)
    stopped = charrnn.train(
        DATA / "list.txt", resume=path, out="m", on_progress=lambda p: p.step == 45 and p.stop()
    )
    assert stopped.training["steps"] == 45  # It is now in the newest format, and goes on from that.
    result = cli("train --resume m --json").json
    for key in ("train_loss", "last_val_loss"):
        assert result[key] == pytest.approx(expected[key], abs=1e-4)

    tuned = charrnn.train(DATA / "list.txt", init_from=path, steps=1)
    fresh = charrnn.train(DATA / "list.txt", lines=True, letters_only=True, steps=1)
    assert ["\u200c" in model.vocabulary for model in (tuned, fresh)] == [False, True]


def test_files_that_are_no_checkpoint_are_refused(cli, story):
    save_file({"weight": np.zeros(3)}, "foreign")
    Path("empty").touch()
    Path("huge-header").write_bytes((2**62).to_bytes(8, "little") + b"{}")
    save_file({"weight": np.zeros(3)}, "deep", {"charrnn": "[" * 100_000})
    for name, words in [
        ("foreign", "another program"),
        ("story.txt", "not a checkpoint"),
        ("empty", "not a checkpoint"),
        ("huge-header", "not a checkpoint"),
        ("deep", "damaged"),
        ("missing", "does not exist"),
        (".", "not a file"),
    ]:
        assert cli("sample -m", name).refused(1, name, words)


@in_one_folder
@given(data=st.data())
def test_a_checkpoint_cut_anywhere_is_refused(trained, data):
    content = Path("good").read_bytes()
    Path("bad").write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(CheckpointError):
        load_checkpoint(Path("bad"))


def places(node):
    """Every (container, key) in a JSON document, but only the first few of a list."""
    for key in node if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


ODD = [
    None,
    True,
    -1,
    0,
    1,
    2.5,
    10**30,
    10**400,
    float("nan"),
    "",
    "x",
    "\0",
    "\ud800",
    [],
    [[]],
    {},
]


@pytest.mark.slow
@settings(in_one_folder, max_examples=120)
@given(data=st.data())
def test_any_change_to_the_metadata_works_or_is_refused_in_words(cli, trained, data):
    metadata = json.loads(json.dumps(trained[0]))
    metadata["format"] = data.draw(st.sampled_from([1, FORMAT]))
    metadata["training"]["folder"] = "."
    spots = list(places(metadata))
    container, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 9)):
        container[key] = data.draw(st.sampled_from(ODD))
    else:
        del container[key]
    if data.draw(st.booleans()):
        parts = CHECKED
        metadata["checksums"] = {p: checksum_of(p, metadata, trained[1]) for p in parts}
    write(metadata, trained[1])
    for command in (
        "info -m",
        "info --json -m",
        "inspect training -m",
        "sample --length 2 -m",
        "train --steps 7 --resume",
    ):
        outcome = cli(f"{command} bad")
        assert outcome.status == 0 or outcome.refused(outcome.status)


def test_the_default_model_is_the_newest_whole_one(cli, story):
    for _ in range(3):
        cli(f"train story.txt {TINY} --steps 2")
    first, second, third = (f"checkpoints/story-gru{n}.safetensors" for n in ("", "-2", "-3"))
    assert same_tensors(first, second)
    Path("checkpoints/.story-gru-4.safetensors.partial").write_bytes(Path(third).read_bytes())
    os.truncate(third, 1000)
    for age, path in enumerate((third, second, first)):
        os.utime(path, (1000 - age, 1000 - age))
    outcome = cli("info --json")
    assert Path(outcome.json["checkpoint"]) == Path(second)
    assert "story-gru-3" in outcome.err


def test_the_default_model_is_the_last_one_saved_from_this_folder(cli, story, monkeypatch):
    def used():
        return Path(cli("info --json").json["checkpoint"])

    first = Path(cli(f"train story.txt {TINY} --steps 2 --json").json["checkpoint"])
    cli(f"train story.txt {TINY} --steps 2 --out models/x.safetensors")
    assert used() == Path("models/x.safetensors")
    charrnn.load(first).save("y")
    assert used() == Path("y")
    cli("train --steps 3 --resume", first)
    assert used() == first
    for name in "kept", "gone":
        cli(f"train story.txt {TINY} --steps 2 --out {name}")
    os.remove("gone")
    assert used() == Path("kept")
    monkeypatch.chdir("models")
    assert cli("sample").refused(1, "no checkpoint")
