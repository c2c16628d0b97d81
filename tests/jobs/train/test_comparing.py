"""compare --out and --test-file."""

import csv
import os
import pickle
import random
import shutil
from pathlib import Path

import pytest

import charrnn
from tests.support import CORPORA, SMALL, TINY, same_tensors

GRID = f"compare story.txt {TINY} --steps 3"
TABLE = {"column": "town", "label_column": "country"}


@pytest.fixture
def unseen():
    text = (CORPORA / "stories.txt").read_text()[9000:11000]
    Path("test.txt").write_bytes(text.encode())
    return text


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_each_model_is_saved_as_train_would_under_a_telling_name(cli, story):
    command = f"{GRID} --lr 0.01,1 --vary ngrams --out runs --csv runs/t.csv --json"
    paths = [run["checkpoint"] for run in cli(command).json["runs"]]
    names = [f"gru-{n}-lr-{lr}-seed-1" for n in ("no-ngrams", "ngrams") for lr in (0.01, 1)]
    assert paths == [os.path.join("runs", f"{name}.safetensors") for name in names]
    assert [row["checkpoint"] for row in rows_of("runs/t.csv")] == paths
    assert len(os.listdir("runs")) == 5
    cli(f"train story.txt {TINY} --steps 3 --lr 0.01 --out alone")
    assert same_tensors("alone", paths[0])
    assert cli("train --steps 4 --json --resume", paths[2]).json["steps"] == 4


def test_a_name_that_is_taken_stops_the_grid_before_its_first_run(cli, story):
    taken, command = Path("runs/gru-seed-2.safetensors"), f"{GRID} --seeds 2 --out runs"
    taken.parent.mkdir()
    taken.write_text("mine")
    assert cli(command).refused(1, taken.name, "--force")
    assert (os.listdir("runs"), taken.read_text()) == ([taken.name], "mine")
    cli(f"{command} --force")
    assert cli(f"{command} --force --init-from", taken).refused(2, "also an input")


def test_cells_of_one_name_get_a_file_each(story):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "own.cell").write_text("h = tanh(W @ x + U @ h_prev + b)")
    runs = charrnn.compare(text=story, cell=["a/own.cell", "b/own.cell"], steps=1, out="r", **SMALL)
    assert len({run["checkpoint"] for run in runs}) == len(os.listdir("r")) == 2


def test_a_run_that_diverges_has_no_file_and_no_test_loss(cli, story, unseen):
    options = "--cell rnn --optimizer sgd --clip 0 --lr 1e6,0.5 --steps 20 --test-file test.txt"
    cli(f"{GRID} {options} --out runs --csv t.csv")
    bad, good = rows_of("t.csv")
    assert (bad["checkpoint"], bad["test_loss"]) == ("", "")
    assert os.listdir("runs") == [Path(good["checkpoint"]).name]


@pytest.mark.parametrize("backend", ["numpy", pytest.param("jax", marks=pytest.mark.slow)])
def test_the_test_loss_is_the_models_score_and_chooses_nothing(story, unseen, backend):
    pytest.importorskip(backend)
    options = SMALL | {"text": story, "steps": 6, "val_every": 2, "backend": backend}
    runs = charrnn.compare(test_file=Path("test.txt"), out="tested", **options)
    [tested], [plain] = runs, charrnn.compare(out="plain", **options)
    assert same_tensors(tested["checkpoint"], plain["checkpoint"]) and "test_loss" not in plain
    assert tested["test_loss"] == pytest.approx(tested["model"].score(unseen).loss, abs=1e-3)
    assert abs(tested["test_loss"] - tested["val_loss"]) > 1e-3
    assert pickle.loads(pickle.dumps(runs)).test_baselines == runs.test_baselines != runs.baselines


def test_every_report_has_the_test_loss(cli, story, unseen):
    command = f"{GRID} --test-file test.txt --val-fraction 0"
    header, _, *baselines = cli(f"{command} --csv t.csv --html t.html").out.splitlines()
    assert "test perplexity" in header and len(baselines) == 2
    assert "test perplexity" in Path("t.html").read_text("utf-8")
    result = cli(f"{command} --json").json
    assert float(rows_of("t.csv")[0]["test_loss"]) == result["runs"][0]["test_loss"]
    assert result["test_baselines"].keys() == {"unigram", "ngram"}


def test_a_table_is_read_as_in_training_and_without_the_rows_of_the_runs():
    header, *rows = (CORPORA / "towns.csv").read_text("utf-8").splitlines(keepends=True)
    ours = rows[::20]
    towns = {row.split(",")[0].upper() for row in ours}
    new = [row for row in rows[1::40] if row.split(",")[0].upper() not in towns]
    copies = [row[0].lower() + row[1:] for row in ours]
    for name, own in {"train": ours, "new": new, "mixed": new + copies}.items():
        Path(name).write_text(header + "".join(own), "utf-16")
    notes, options = [], SMALL | TABLE | {"steps": 3, "lower": True}
    [run] = charrnn.compare("train", test_file="mixed", out="r", on_note=notes.append, **options)
    assert run["test_loss"] == pytest.approx(run["model"].score(files="new", **TABLE).loss, 1e-5)
    assert sum("out of the test" in note for note in notes) == 1
    assert charrnn.load(run["checkpoint"]).evaluate("new", **TABLE)["accuracy"] > 0.3

    Path("odd").write_text(header + "Nowhere,Atlantis")
    with pytest.raises(charrnn.TextError, match="Atlantis"):
        charrnn.compare("train", test_file="odd", **options)


def test_passages_of_the_runs_own_text_are_left_out_of_the_test(cli, story, unseen):
    Path("mixed.txt").write_bytes((story[1000:] + unseen).encode())
    outcome = cli(f"{GRID} --test-file mixed.txt --json")
    pure = cli(f"{GRID} --test-file test.txt --json").json
    assert "out of the test" in outcome.err
    assert outcome.json["test_baselines"] == pytest.approx(pure["test_baselines"], abs=0.05)


def test_training_lines_in_another_order_are_no_test(cli):
    draw = random.Random(0)
    lines = ["".join(draw.choices("abcdef", k=40)) + "\n" for _ in range(100)]
    Path("story.txt").write_text("".join(lines))
    Path("test.txt").write_text("".join(lines[::-3]))
    assert cli(f"{GRID} --test-file test.txt").refused(1, "100% of test.txt")


def test_a_test_that_the_first_model_has_learned_gets_a_warning(cli, story, unseen):
    cli(f"train test.txt {TINY} --steps 1 --out base")
    assert "test loss is too low" in cli(f"{GRID} --init-from base --test-file test.txt").err


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--test-file missing.txt", 1, "missing.txt"),
        ("--test-file empty.txt", 1, "no text to measure on"),
        ("--test-file latin.txt", 1, "--encoding"),
        ("--test-file story.txt", 1, "100% of story.txt"),
        ("--test-file copy.txt --lines", 1, "100% of copy.txt"),
        ("--test-file test.txt --val-file test.txt", 1, "100% of test.txt"),
        ("--test-file test.txt --csv test.txt --force", 2, "also an input"),
        ("--test-file - --val-file -", 2, "only once"),
        ("--test-file test.txt --train-windows 100", 2, "--train-windows"),
        ("--out story.txt --force", 2, "folder"),
        ("--out runs --csv ./runs", 2, "same name"),
        ("--out m.safetensors", 2, "folder"),
    ],
)
def test_a_mistake_is_reported_before_the_first_run(cli, story, unseen, options, status, words):
    Path("empty.txt").touch()
    Path("latin.txt").write_bytes("café au lait".encode("cp1252"))
    shutil.copy("story.txt", "copy.txt")
    outcome = cli(f"{GRID} {options}")
    assert outcome.refused(status, words)
    assert "1 run" not in outcome.err
