"""A checkpoint, an export or a page holds no passage of the text, and no folder's name."""

import json
import os
import pickle
import shutil
import stat
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import charrnn
from tests.support import CORPORA, ROOT, SMALL, TINY, same_tensors

DATA = ROOT / "tests" / "data"
RUN = 12  # So many characters in a row count as a passage.


def passages_in(path, text):
    """Decode every tensor with the vocabulary, along each of its axes, and read the metadata."""
    with safe_open(path, "numpy") as file:
        header = file.metadata()["charrnn"]
    symbols = np.array([char or "\0" for char in json.loads(header)["vocabulary"]])
    decoded = [header]
    for tensor in load_file(path).values():
        for values in tensor.ravel("C"), tensor.ravel("F"):
            ids = np.where(np.isin(values, range(len(symbols))), values, 0).astype(int)
            decoded.append(symbols[ids].tobytes().decode("utf-32-le"))
    everything = "\0".join(decoded)
    return {
        text[at : at + RUN] for at in range(len(text) - RUN) if text[at : at + RUN] in everything
    }


@pytest.mark.parametrize(
    "options", ["--preset best", "--lookback 300 --records", "--lookback 64 --imitation 0.5"]
)
def test_no_tensor_decodes_to_a_passage(cli, story, options):
    cli(f"train story.txt {TINY} --steps 12 {options} --out m")
    cli("export -m m --format weights --out w")
    assert passages_in("m", story) == passages_in("w", story) == set()


@pytest.mark.parametrize(("version", "has_text"), [(4, True), (5, False)])
def test_an_old_checkpoint_holds_no_text_after_its_next_save(cli, version, has_text):
    old, text = DATA / f"format-{version}.safetensors", (DATA / "rhyme.txt").read_text()
    assert bool(passages_in(old, text)) == has_text
    charrnn.load(old).save("saved")
    cli("export --format weights --out exported -m", old)
    cli("train --steps 62 --out resumed --resume", old, DATA / "rhyme.txt")
    assert [passages_in(path, text) for path in ("saved", "exported", "resumed")] == [set()] * 3


def test_an_old_checkpoint_loses_its_paths_and_still_finds_its_text(cli, monkeypatch):
    Path("secret").mkdir()
    shutil.copy(DATA / "rhyme.txt", "secret")
    with safe_open(DATA / "format-1.safetensors", "numpy") as file:  # It has no checksums.
        metadata = json.loads(file.metadata()["charrnn"])
    metadata["training"] |= {"files": ["secret/rhyme.txt"], "folder": os.getcwd()}
    save_file(load_file(DATA / "format-1.safetensors"), "old", {"charrnn": json.dumps(metadata)})
    cli("export -m old --format weights --out exported")
    charrnn.load("old").save("saved")
    for name in "exported", "saved":
        content = Path(name).read_bytes()
        assert b"secret" not in content and Path.cwd().name.encode() not in content
    monkeypatch.chdir("secret")
    assert cli("train --resume ../saved --steps 402 --backend numpy --json").json["steps"] == 402


@pytest.fixture
def in_secret_folders(cli, story, monkeypatch):
    """The options of a run in which every path has a folder's name."""
    Path("secret-home/secret-texts/secret-part").mkdir(parents=True)
    monkeypatch.chdir("secret-home")
    Path("secret-texts/secret-part/a.txt").write_text(story[:5000])
    Path("secret-texts/v.txt").write_text(story[5000:])
    Path("secret-texts/own.cell").write_text("h = tanh(W @ x + U @ h_prev + b)")
    options = f"secret-texts --include secret-part/* --cell secret-texts/own.cell {TINY} --steps 2"
    cli(f"train {options}")
    base = "checkpoints/secret-texts-own.safetensors"
    return f"{options} --val-file secret-texts/v.txt --init-from {base}"


@pytest.mark.slow
def test_nothing_that_is_written_has_a_folders_name(cli, in_secret_folders):
    model = Path(cli(f"train {in_secret_folders} --json").json["checkpoint"])
    Path("out").mkdir()
    shutil.copy(model, "out")
    Path("out/pickle").write_bytes(pickle.dumps(charrnn.load(model.absolute())))
    for format in "weights", "js", "html":
        cli(f"export --format {format} --out out/{format} -m", model.absolute())
    for number, view in enumerate(["training", "gates --text the", "memory --span 3"]):
        cli(f"inspect {view} --html out/{number}.html --plot out/{number}.svg -m", model.absolute())
    cli(f"compare {in_secret_folders} --csv out/grid.csv --html out/grid.html")
    assert [path.name for path in Path("out").iterdir() if b"secret" in path.read_bytes()] == []


def test_the_same_machine_knows_the_paths_and_another_asks_for_them(
    cli, in_secret_folders, other_machine, monkeypatch
):
    cli(f"train {in_secret_folders} --out ../m")
    monkeypatch.chdir("..")
    config = cli("info -m m --show-config").out
    assert all(word in config for word in ("secret-part/*", "secret-texts/v.txt", "checkpoints"))
    cli("train --resume m --steps 4 --out here")

    other_machine()
    assert "secret" not in cli("info -m m --show-config").out + cli("info -m m").out
    refusal = cli("train --resume m --steps 4")
    assert refusal.refused(1, "no record", "train <path> --val-file v.txt --include <pattern>")
    monkeypatch.chdir("secret-home")
    cli(f"train {in_secret_folders} --steps 4 --resume ../m")
    assert same_tensors("../m", "../here")
    assert cli("train --resume ../m --steps 5 --json").json["steps"] == 5  # It now has a record.


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes.")
def test_no_other_user_can_open_the_records(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    folder = platformdirs.user_state_path("charrnn", appauthor=False) / "records"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and any(folder.iterdir())


def test_a_run_is_saved_even_if_its_record_cannot_be(cli, story, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_state_path", lambda *_, **__: Path("story.txt"))
    assert "cannot keep its records" in cli(f"train story.txt {TINY} --steps 2 --out m").err
    assert cli("train --resume m --steps 3").refused(1, "train story.txt --resume")
    assert cli("train story.txt --resume m --steps 3 --json").json["steps"] == 3


@pytest.mark.parametrize(
    "options",
    [
        {"lookback": 700},
        {"lookback": 20, "ngrams": True},
        pytest.param(  # Its rounds have 15 steps.
            {"lookback": 100, "imitation": 0.5, "batch": 64, "seq_len": 128}, marks=pytest.mark.slow
        ),
        {"lookback": 100, "records": True},
    ],
)
@pytest.mark.parametrize("stop", [15, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 23))])
def test_a_resumed_run_reads_its_history_again_bit_for_bit(options, stop):
    text = (CORPORA / "stories.txt").read_text()
    texts = [text[:333], text[333:12_000]]  # One file ends in a short piece.
    options = SMALL | {"hidden": 4, "steps": 26, "backend": "numpy"} | options
    charrnn.train(text=texts, out="whole", **options)
    charrnn.train(text=texts, out="m", on_progress=lambda p: p.step == stop and p.stop(), **options)
    charrnn.train(text=texts, resume="m")
    assert same_tensors("m", "whole")


def test_resuming_into_a_copy_leaves_the_record_of_the_original(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --out m")
    shutil.copy("story.txt", "moved.txt")
    cli("train moved.txt --resume m --steps 3 --out copy")
    os.remove("moved.txt")
    assert cli("train --resume m --steps 3 --json").json["steps"] == 3
