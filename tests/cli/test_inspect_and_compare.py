import csv
import json
import math
import os
import re
import signal
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import STANDARD, cell_for
from charrnn.jobs.inspect import gradient_flow
from tests.support import TINY, finish, spawn, wait_until

HOSTILE = "</script><script>alert(1)</script> $\\frac$ <!-- 三\x1b"
PNG = b"\x89PNG"
needs_plot = pytest.mark.skipif(not find_spec("matplotlib"), reason="needs the plot extra")


@pytest.mark.slow
@pytest.mark.parametrize(("bias", "share"), [(0, 0.03), (3, 0.78)])
def test_an_untrained_grus_direct_path_follows_its_keep_bias(cli, bias, share):
    result = cli(
        f"inspect memory --cell gru --hidden 16 --init-std 0.01 --keep-bias {bias} --json"
    ).json
    assert result["direct_path"][5] == pytest.approx(share, abs=0.005)
    assert result["gradient"][5] == pytest.approx(share, rel=0.05)
    assert (result["direct_path"][0], result["gradient"][0], len(result["gradient"])) == (1, 1, 41)


@pytest.mark.slow
@needs_plot
def test_a_vanilla_rnns_gradient_vanishes_where_the_gated_cells_last(cli):
    command = "inspect memory --cell rnn,lstm,gru --hidden 16 --keep-bias 3 --span 20"
    rnn, lstm, gru = cli(f"{command} --json --plot m.png --html m.html").json["models"]
    assert rnn["direct_path"] is None
    assert rnn["gradient"][20] < 1e-3 * min(lstm["gradient"][20], gru["gradient"][20])
    assert Path("m.png").read_bytes().startswith(PNG)
    assert Path("m.html").read_text(encoding="utf-8").count("direct path") == 2
    assert "untrained lstm, keep bias 3: direct path" in cli(command).out
    assert cli(f"{command} --plot m.png").refused(1, "--force")


@pytest.mark.slow
def test_memory_leaves_out_folders_and_numbers_equal_names(cli, story):
    first, second = os.path.join("checkpoints", "story-gru.safetensors"), "story-gru.safetensors"
    cli(f"train story.txt {TINY} --steps 3")
    cli(f"train story.txt {TINY} --steps 3 --out {second}")
    assert "\nstory-gru  " in cli(f"inspect memory -m {first}").out
    assert "\n2. story-gru  " in cli(f"inspect memory -m {first} -m {second}").out
    assert cli(f"inspect memory -m {first} --json").json["model"] == first


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--layers 2", "--lines"])
def test_memory_reads_a_text_a_file_or_the_models_own_writing(cli, story, options):
    cli(f"train story.txt {TINY} --steps 3 {options}")
    assert 5 < len(cli("inspect memory --json").json["gradient"]) <= 41
    assert len(cli("inspect memory --json --text abcdef").json["gradient"]) == 6
    Path("short.txt").write_text("the end")
    from_file = cli("inspect memory --json --span 3 --file short.txt").json
    assert from_file == cli("inspect memory --json --span 3 --text", "the end").json
    assert cli("inspect memory --span 9 --file short.txt").refused(2, "--span")


@pytest.mark.parametrize("cell", STANDARD)
def test_gates_shows_every_cell(cli, cell):
    command = f"inspect gates --cell {cell} --hidden 9 --layers 2 --text abc"
    [layer] = cli(f"{command} --layer 2 --unit 8 --json").json["layers"]
    assert layer["saturation"].keys() == cell_for(cell, None).gates.keys()
    assert {len(values) for values in layer["values"].values()} == {3}
    assert len(layer["longest_memory"]) == (5 if cell_for(cell, None).keep else 0)
    assert re.search(r"layer 2 h state size, 0 to 1 +[▁-█]{3}\n", cli(command).out)


@pytest.mark.parametrize("command", ["inspect gates --text ab", "next --prefix ab"])
def test_one_text_is_read_on_one_thread_and_more_get_a_note(cli, story, command):
    cli(f"train story.txt {TINY} --steps 1")
    one, two = (cli(f"{command} --threads {count}") for count in (1, 2))
    assert one.out == two.out
    assert "--threads" not in one.err and "--threads 2 has no effect" in two.err


def test_memory_gives_the_same_on_any_number_of_threads(cli, monkeypatch):
    counts = []
    monkeypatch.setattr(gradient_flow, "Workers", lambda b, n: counts.append(n) or Workers(b, n))
    command = "inspect memory --cell lstm --hidden 8 --span 3 --text abcdefghij --json --threads"
    assert cli(command, 1).json == cli(command, 3).json
    assert counts == [1, 3]


@pytest.mark.slow
@needs_plot
def test_pages_and_pictures_stand_alone_and_keep_text_as_text(cli, story):
    cli(f"train story.txt {TINY} --steps 3 --out a&lt;m")
    outcome = cli("inspect gates -m a&lt;m --html g.html --plot g.svg --text", HOSTILE)
    assert outcome.status == 0
    assert "\x1b" not in outcome.out
    page = Path("g.html").read_text(encoding="utf-8")
    assert page.count("</script>") == 1
    assert "a&lt;m" not in page and "a&amp;lt;m" in page
    assert not re.search(r"https?:|src=|innerHTML", page)
    steps = json.loads(re.search(r"\)\((\[.*\]), 0\);", page)[1])
    assert "".join(step["char"] for step in steps) == HOSTILE
    ElementTree.parse("g.svg")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["--steps 900 --val-every 300", "--steps 1 --val-fraction 0 --clip 0"]
)
@needs_plot
def test_training_draws_the_history_in_the_checkpoint(cli, story, options):
    result = cli(f"train story.txt {TINY} {options} --json").json
    curves = cli("inspect training --json --plot t.png --html t.html").json
    assert curves["step"][-1] == result["steps"]
    assert min(curves["val_loss"], default=None) == result["val_loss"]
    assert Path("t.png").read_bytes().startswith(PNG)
    assert Path("t.html").read_text(encoding="utf-8").count('role="img"') == 3
    assert ("clip threshold" in cli("inspect training").out) == (curves["clip"] == 1)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("inspect gates --cell gru", "--text"),
        ("inspect gates --cell gru --text=", "--text"),
        ("inspect gates --cell gru --text a --unit 64", "--unit"),
        ("inspect gates --cell gru --text a --layer 2", "--layer"),
        ("inspect gates --cell gru,rnn --text a", "one model"),
        ("inspect gates --cell gru --text a --plot a.jpg", ".png"),
        ("compare story.txt --csv a --html ./a", "same name"),
        ("inspect memory --cell gru --html new/", "folder"),
        ("inspect memory --cell gru --span 0", "--span"),
        ("inspect memory --cell gru --text ab --file story.txt", "Choose one"),
        ("inspect memory --cell gru --file story.txt --html story.txt --force", "input"),
        ("compare story.txt --hidden 8,big", "big"),
        ("compare story.txt --val-fraction 0.1,0.2", "held-out"),
        ("compare story.txt --seeds 0", "--seeds"),
        ("compare story.txt --steps 1,2 --epochs 1", "Choose one"),
        ("compare story.txt --hidden 8,16000 --layers 60", "limit"),
        ("compare story.txt --csv story.txt --force", "input"),
    ],
)
def test_mistakes(cli, story, command, words):
    assert cli(command).refused(2, words)
    assert os.listdir() == ["story.txt"]


@pytest.mark.slow
def test_compare_gives_each_run_what_train_would_and_saves_no_model(cli, story):
    shared = "story.txt --batch 4 --seq-len 16 --steps 10 --backend numpy"
    result = cli(f"compare {shared} --cell rnn,gru --hidden 8,12 --seeds 2 --seed 5 --json").json
    assert os.listdir() == ["story.txt"]
    grid = [
        tuple(run["settings"][key] for key in ("cell", "hidden", "seed")) for run in result["runs"]
    ]
    assert grid == [(c, h, s) for c in ("rnn", "gru") for h in (8, 12) for s in (5, 6)]
    alone = cli(f"train {shared} --cell gru --hidden 12 --seed 6 --json").json
    assert result["runs"][-1]["val_loss"] == alone["val_loss"]
    assert result["baselines"] | {"ready": None} == alone.pop("baselines")
    assert result["runs"][-1].keys() >= alone.keys() | {"sample"}


def test_a_run_that_diverges_is_a_row_and_a_sample_is_never_a_formula(cli, story):
    options = "--cell rnn --optimizer sgd --clip 0 --lr 1e6,0.5 --steps 20 --seeds 2"
    outcome = cli(
        f"compare story.txt {TINY} {options} --csv c.csv --html c.html --prefix", "=1+é<i>"
    )
    assert outcome.status == 0
    assert re.search(r"lr 1e\+06 .* diverged\n.*lr 0.5 .* ± ", outcome.out)
    with open("c.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["error"]) for row in rows] == [True, True, False, False]
    assert rows[-1]["sample"].startswith("'=1+é")
    assert "<i>" not in Path("c.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_table_fits_the_terminal_and_names_what_really_ran(cli, story, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    grid = cli(
        "compare story.txt --hidden 8 --steps 2 --cell rnn,gru --batch 4,9999 --seed 1,2 --seeds 2"
    )
    assert "12 runs, with seed 1, 2, 3\n" in grid.err
    assert "9999" not in grid.out
    assert "Defaults differ between rows: " in grid.out and "--val-every" in grid.out
    memory = cli("inspect memory --cell rnn,lstm --hidden 8 --layers 3 --keep-bias 0,3")
    assert "rnn, keep bias" not in memory.out
    assert max(map(len, (grid.out + memory.out).splitlines())) <= 80


def test_an_lstms_memory_is_drawn_on_a_scale_that_holds_it(cli):
    command = f"inspect gates --cell lstm --keep-bias 9 --unit 0 --text {'a' * 40}"
    top = max(map(abs, cli(f"{command} --json").json["layers"][0]["values"]["c"]))
    assert top > 1
    assert f"c memory, -{math.ceil(top)} to" in cli(command).out


@pytest.mark.slow
@needs_plot
def test_a_png_that_lacks_a_script_says_so(cli):
    assert ".svg" in cli("inspect gates --cell gru --text 三 --plot g.png").err
    assert "Warning" not in cli("inspect gates --cell gru --text 三 --plot g.svg").err
    assert "三" in Path("g.svg").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_finished_rows_survive_ctrl_c(story):
    Path("test.txt").write_text(story[::-1])
    options = "--backend numpy --csv c.csv --json --out runs --test-file test.txt"
    process = spawn(f"compare story.txt {TINY} --steps 3,100000000 {options}")
    wait_until(Path("c.csv").exists)
    process.send_signal(signal.SIGINT)
    status, out, _ = finish(process)
    assert (status, [run["steps"] for run in json.loads(out)["runs"]]) == (130, [3])
    assert len(Path("c.csv").read_bytes().splitlines()) == 2
    assert os.listdir("runs") == ["gru-steps-3-seed-1.safetensors"]


@pytest.mark.slow
def test_a_comparison_shows_the_value_of_each_default_that_differs(cli, story):
    command = "compare story.txt --cell rnn,lstm --hidden 16 --epochs 9 --seed 1 --backend numpy"
    dropouts = [str(run["settings"]["dropout"]) for run in cli(f"{command} --json").json["runs"]]
    assert dropouts[0] != dropouts[1]
    text = cli(f"{command} --csv t.csv --html t.html").out
    header, *rows = map(str.split, text.partition("Defaults differ")[2].splitlines()[1:])
    assert [row[header.index("--dropout")] for row in rows] == dropouts
    assert [
        row["dropout"] for row in csv.DictReader(Path("t.csv").read_text().splitlines())
    ] == dropouts
    assert all(f"<td>{value}</td>" in Path("t.html").read_text("utf-8") for value in dropouts)
