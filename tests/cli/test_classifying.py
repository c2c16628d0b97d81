"""Training with labels, sampling by label and classifying, as a user runs them."""

import csv
import io
import json
import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import charrnn
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.files.reading import Reader
from charrnn.files.rows import Row
from charrnn.jobs.classify.accuracy import evaluate
from charrnn.jobs.classify.predictions import Predictions
from charrnn.predict.predictor import Predictor
from charrnn.settings.hardware import Hardware
from tests.support import CORPORA, ROOT, SMALL, TINY, random_model, same_tensors

TOWNS = CORPORA / "towns.csv"
COLUMNS = "--column town --label-column country"
PAIRS = [(a + b + c, "=1+1") for a in "abc" for b in "abc" for c in "abc"]
PAIRS += [(a + b + c, "-1") for a in "xyz" for b in "xyz" for c in "xy"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "m"
    table = "w,kind\n" + "".join(f"{word},{kind}\n" for word, kind in PAIRS)
    charrnn.train(text=table, column="w", label_column="kind", steps=150, out=path, **SMALL)
    return path


@pytest.mark.slow
def test_the_towns_that_come_with_it_can_be_told_apart(cli):
    header, *rows = TOWNS.read_text("utf-8").splitlines(keepends=True)
    Path("test.csv").write_text("".join([header, *rows[::4]]), "utf-8")
    del rows[::4]
    Path("train.csv").write_text("".join([header, *rows]), "utf-8")
    cli(f"train train.csv {COLUMNS} --seed 1")
    figures = cli(f"classify test.csv {COLUMNS} --json").json
    assert figures["accuracy"] > 0.6 and figures["calibration_error"] < 0.15
    assert "mistaken for" in cli(f"classify test.csv {COLUMNS}").out


def test_a_sample_follows_its_label_and_never_holds_it(cli, trained):
    assert cli("info --json -m", trained).json["labels"] == {"-1": 18, "=1+1": 27}
    result = cli("sample --count 200 --top-p 0.8 --seed 1 --json -m", trained).json
    for text, label in zip(result["samples"], result["labels"], strict=True):
        assert set(text) <= set("xyz" if label == "-1" else "abc")
    assert set("".join(result["samples"])) == set("abcxyz")
    assert 95 < result["labels"].count("=1+1") < 145
    assert cli("sample --label=-1 --count 5 --json -m", trained).json["labels"] == ["-1"] * 5
    assert cli("next --label=-1 --top 1 --json -m", trained).json["next"][0]["char"] in "xyz"
    assert cli("sample --label other -m", trained).refused(2, "no label other", "=1+1")


def test_a_table_comes_back_as_it_was_with_two_more_columns(cli, trained):
    rows = ["Title;;", "id;W;note", '007; abc;"e\u0301\r\n=x"', ";;", "", '"8";zyx']
    Path("in.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    out = cli("classify in.csv --column w -m", trained).out
    assert out.startswith("\ufeffTitle;;\r\nid;W;note;predicted_label;predicted_probability\r\n")
    found = list(csv.reader(io.StringIO(out, newline=""), delimiter=";"))[2:]
    assert [row[:4] for row in found] == [
        ["007", " abc", "e\u0301\r\n=x", "'=1+1"], ["", "", "", ""], [], ["8", "zyx", "", "-1"],
    ]  # fmt: skip
    assert float(found[0][4].replace(",", ".")) > 0.9
    Path("out.csv").write_bytes(out.encode())
    assert cli("classify out.csv --column w -m", trained).refused(1, "predicted_label")
    assert len(cli("classify out.csv --column w --json -m", trained).json_lines) == 4


def test_several_tables_come_back_under_one_header(cli, trained):
    for name, text in {"a": "w\na, b", "b": "w\nxx\n", "c": "w,n\nxx,1\n"}.items():
        Path(name).write_text(text)
    rows = list(csv.reader(cli("classify a b --column w -m", trained).out.splitlines()))
    assert [row[:2] for row in rows] == [["w", "predicted_label"], ["a, b", "'=1+1"], ["xx", "-1"]]
    outcome = cli("classify a c --column w -m", trained)
    assert (outcome.status, "other columns" in outcome.err) == (1, True)


def test_lines_and_json_lines_get_a_row_for_every_row(cli, trained):
    Path("in.txt").write_text("abc\n\n zy\tx\n")
    rows = [line.split("\t", 2) for line in cli("classify in.txt -m", trained).out.splitlines()]
    assert [(row[0], row[2]) for row in rows] == [("'=1+1", "abc"), ("", ""), ("-1", " zy\tx")]
    documents = cli("classify in.txt --json -m", trained).json_lines
    assert documents == charrnn.load(trained).classify(files="in.txt")
    assert sum(documents[0]["probabilities"].values()) == pytest.approx(1)
    assert (documents[0]["label"], documents[1]["label"]) == ("=1+1", None)

    Path("in.jsonl").write_text('{"w":"abc", "n": 1.50} \n{}\n')
    first, second = cli("classify in.jsonl --field w -m", trained).out.splitlines()
    assert first.startswith('{"w":"abc", "n": 1.50, "predicted_label": "=1+1", ')
    assert json.loads(second) == {"predicted_label": None, "predicted_probability": None}
    Path("again.jsonl").write_text(first)
    assert cli("classify again.jsonl --field w -m", trained).refused(1, "predicted_label")


def test_measuring_counts_an_unknown_label_as_wrong(cli, trained):
    Path("t.csv").write_text("w,k\nabc,=1+1\nxyz,=1+1\nxx,-1\nxy,new\nab,\n")
    outcome = cli("classify t.csv --column w --label-column k --json -m", trained)
    assert outcome.json["recall"] == {"-1": 1, "=1+1": 0.5, "new": 0}
    assert [outcome.json[key] for key in ("examples", "accuracy", "macro_recall")] == [4, 0.5, 0.5]
    assert outcome.json["precision"] == {"-1": pytest.approx(1 / 3), "=1+1": 1, "new": 0}
    assert outcome.json["f1"] == {"-1": 0.5, "=1+1": pytest.approx(2 / 3), "new": 0}
    assert outcome.json["macro_f1"] == pytest.approx(7 / 18) and outcome.json["unsure"] == 0
    assert "no label new" in outcome.err and "1 row(s) with no label" in outcome.err


def test_the_calibration_error_is_the_mean_gap_in_ten_bins(monkeypatch):
    p = np.array([[0.95, 0.05, 0], [0, 1, 0], [0.55, 0.45, 0], [0.45, 0.3, 0.25], [0.9, 0.1, 0]])
    predictions = Predictions(["x"] * 5, [*"abc"], p, is_unsure=np.arange(5) == 4)
    groups, labeller = [([Row(1, "", "x", "a")] * 5, predictions)], Mock()
    monkeypatch.setattr("charrnn.jobs.classify.accuracy.classify_files", lambda *_: groups)
    saved = Checkpoint(*random_model(labels={"a": 1, "b": 1}))
    labeller.predictor = Predictor(saved, Hardware())
    figures = evaluate(labeller, [], Reader(label_by_file=True))
    assert figures["calibration_error"] == pytest.approx((0.95 + 0.45 + 0.55) / 4)
    assert (figures["accuracy"], figures["unsure"]) == (0.6, 0.2)
    assert (figures["precision"], figures["f1"]) == ({"a": 1, "b": 0}, {"a": 0.75, "b": 0})
    assert figures["confusions"] == [{"label": "a", "predicted_label": "b", "count": 1}]


def test_top_adds_a_pair_of_columns_for_each_rank(cli, trained):
    Path("in.csv").write_text("w,n\nabc,1\n,2\n42,3\n")
    outcome = cli("classify in.csv --column w --top 3 --unsure 5 -m", trained)
    header, known, empty, strange = csv.reader(outcome.out.splitlines())
    assert (
        header[4:] == ["predicted_label_2", "predicted_probability_2"] and "2 label" in outcome.err
    )
    assert (known[2], known[4], empty[2:], strange[2]) == ("'=1+1", "-1", [""] * 4, "")
    for row in (known, strange):
        assert float(row[3]) + float(row[5]) == pytest.approx(1, abs=2e-4)
    Path("again.csv").write_text("w,predicted_label_2\nabc,x\n")
    assert cli("classify again.csv --column w --top 2 -m", trained).refused(1, "predicted_label_2")

    Path("in.txt").write_text("xyz\n")
    assert cli("classify in.txt --top 2 -m", trained).out.split("\t")[::2] == [
        "-1",
        "'=1+1",
        "xyz\n",
    ]
    assert cli("classify in.txt --label =1+1 -m", trained).out == "'=1+1\t1.0000\txyz\n"
    assert cli("classify in.txt --label other -m", trained).refused(2, "no label other")
    assert "no effect" in cli("classify in.txt --top 2 --json -m", trained).err
    Path("in.jsonl").write_text('{"w": "abc"}')
    assert cli("classify in.jsonl --field w --top 2 -m", trained).json["predicted_label_2"] == "-1"


def test_score_gives_rows_back_with_the_figures_of_per_line(cli, trained):
    words = [a + b + c for a in "abcx" for b in "abcdefgh" for c in "abcdefgh"]
    charrnn.train(text="\n".join(words), lines=True, steps=30, out="=m", **SMALL)
    Path("in.csv").write_text('id;w\r\n1;"abc"\r\n2;\r\n3;qqq\r\n', newline="")
    command = "score in.csv --column w -m =m"
    first, _, last = cli(f"{command} --per-line --json").json_lines
    header, *rows = cli(f"{command} --annotate").out.split("\r\n")
    assert header == "id;w;score_loss;score_percentile"
    assert rows[:2] == [
        f'1;"abc";{round(first["loss"], 4)};{round(first["percentile"], 4)}'.replace(".", ","),
        "2;;;",
    ]
    for option in ("--above 99", "--worst 1"):
        assert cli(f"{command} --annotate {option}").out.split("\r\n") == [header, *rows[2:]]
    both = list(
        csv.DictReader(cli(f"{command} --annotate -m", trained).out.splitlines(), delimiter=";")
    )
    best = cli(f"{command} --per-line --json -m", trained).json_lines
    assert [row["score_model"].lstrip("'") for row in both] == [one["model"] or "" for one in best]

    Path("in.txt").write_text("qqq\n")
    assert cli("score in.txt --annotate -m =m").out == f"{last['loss']:.4f}\t100.0000\tqqq\n"
    Path("again.csv").write_text("w,score_loss\nabc,1\n")
    assert cli("score again.csv --column w --annotate -m =m").refused(1, "score_loss")
    assert cli(f"{command} --annotate --json").refused(2, "--per-line")
    assert cli("score in.txt --annotate --adapt -m =m").refused(2, "--adapt")


@pytest.mark.slow
def test_files_give_labels_and_fine_tuning_adds_more(cli, trained):
    Path("lists").mkdir()
    Path("lists/St.Ives.txt").write_text("\n".join(a + b for a in "pqr" for b in "pqr"))
    Path("lists/-1.list.txt").write_text(
        "\n".join(a + b + c for a in "xyz" for b in "xy" for c in "xz")
    )
    assert cli("train lists --label-by-file --init-from", trained).refused(2, "=1+1", "old text")
    Path("lists/=1+1.txt").write_text(
        "\n".join(a + b + c for a in "abc" for b in "abc" for c in "ab")
    )
    cli("train lists --label-by-file --steps 200 --lr 0.01 --seed 1 --out m --init-from", trained)
    model = charrnn.load("m")
    assert model.labels == {"-1": 30, "=1+1": 45, "St.Ives": 9}
    assert model.evaluate("lists", label_by_file=True)["accuracy"] == 1
    assert cli("train --resume m --steps 201 --json").json["steps"] == 201
    assert charrnn.load("m").labels == model.labels
    assert cli("train lists --init-from m").refused(2, "--label-by-file")
    assert (
        cli("score lists --label-by-file -m m --json").json["loss"]
        < model.score(files="lists").loss
    )
    assert cli("score lists --adapt -m m").refused(2, "--label")
    assert cli("score lists --adapt --label-by-file -m m").status == 0
    for command in ("inspect gates --text pq", "inspect memory"):
        assert "commonest" in cli(f"{command} -m m").err
        assert cli(f"{command} -m m --json").json != cli(f"{command} -m m --json --label=-1").json


@pytest.mark.parametrize("negatives", [0, 2, 9])
@pytest.mark.slow
def test_a_labelled_run_resumes_bit_for_bit_even_in_the_middle_of_an_example(negatives):
    options = SMALL | {"seq_len": 3, "batch": 8, "dropout": 0.2, "steps": 30, "threads": 2}
    options |= {"column": "town", "label_column": "country", "negatives": negatives}
    charrnn.train(TOWNS, out="whole", **options)
    charrnn.train(TOWNS, out="m", on_progress=lambda p: p.step == 7 and p.stop(), **options)
    for step in (8, 9, 99):
        charrnn.train(resume="m", on_progress=lambda p, step=step: p.step == step and p.stop())
    assert same_tensors("whole", "m")
    assert charrnn.load("m").classify("Turku") == charrnn.load("whole").classify("Turku")


def test_every_label_is_trained_even_if_its_one_example_would_be_held_out():
    table = "w,k\n" + "".join(f"{word},{word}\n" for word, _ in PAIRS)
    model = charrnn.train(text=table, column="w", label_column="k", steps=30, **SMALL)
    assert len(model.labels) == 45 and model.weights["label_embedding"].any(axis=1).all()


def test_a_labelled_checkpoint_of_format_2_still_classifies_and_resumes(cli):
    path = ROOT / "tests" / "data" / "format-2-labels.safetensors"
    expected, model = json.loads(path.with_suffix(".json").read_text()), charrnn.load(path)
    assert model.classify("Kemijoki")[0]["probabilities"] == pytest.approx(
        expected["probabilities"], abs=1e-5
    )
    assert model.score_lines(["Kemijoki"])[0].percentile == pytest.approx(
        expected["percentile"], abs=0.01
    )
    resumed = charrnn.train(path.with_name("towns.csv"), resume=path, out="m").training
    assert resumed["last_val_loss"] == pytest.approx(expected["last_val_loss"], abs=1e-4)


def test_mistakes_with_labels(cli, story, trained):
    Path("ids.csv").write_text("w,id\n" + "".join(f"ab,{n}\n" for n in range(1001)))
    assert cli("train ids.csv --column w --label-column id").refused(1, "look wrong", "1,000")
    cli(f"train story.txt {TINY} --steps 1 --out plain")
    for command in ("classify story.txt", "sample --label a", "score story.txt --label-by-file"):
        assert cli(f"{command} -m plain").refused(2, "no labels")
    Path("twins.csv").write_text("w,k\nab,Italy\nba,ITALY.\n")
    assert "two labels" in cli("train twins.csv --column w --label-column k --steps 1").err
    assert cli("train story.txt --negatives 2").refused(2, "--negatives")
    Path("v.csv").write_text("town,country\nLima,Peru\n")
    assert cli(f"train {COLUMNS} --val-file v.csv", TOWNS).refused(1, "Peru")


@pytest.mark.parametrize(
    ("table", "mark"),
    [
        ("sep=;\nw;sum\nabc;3\nzyx;1,50\n", ","),
        ("w;day\nabc;31.12.2024\n", ","),
        ("w;sum\nabc;1'250.50\n", "."),
        ("w\tsum\nabc\t1.250,50 €\n", ","),
        ("w\tsum\nabc\t1,250\n", "."),
        ("w\tids\nabc\t6,22\nzyx\t1,2,3\n", "."),
        ('w,sum\nabc,"2,5"\n', ","),
        ("w,sum\nabc,2.5\n", "."),
        ("w;sum\nabc;0.125\n", "."),
        ("w;sum\nabc;$1.50\nzyx;n/a\n", "."),
        ("w\tsum\nabc\t1,500\nzyx\t0,125 EUR\n", ","),
    ],
)
@pytest.mark.parametrize("command", ["classify", "score --annotate"])
def test_added_numbers_have_the_tables_own_decimal_mark(cli, trained, table, mark, command):
    Path("in.csv").write_text(table, encoding="utf-8")
    lines = cli(f"{command} in.csv --column w -m", trained).out.removeprefix("sep=;\n").splitlines()
    header, first, *_ = csv.reader(lines, delimiter=lines[0][1])
    assert len(first) == len(header) == 4
    number = first[3 if command == "classify" else 2]
    assert re.fullmatch(rf"\d+[{mark}]\d+", number)
