"""A cell of one's own works wherever a built-in one does, or is refused by name."""

import re
from pathlib import Path

import pytest

import charrnn
from charrnn.engine.cells import BUILT_IN
from tests.support import SMALL, TINY, finish, same_tensors, spawn

MINE = """\
z = sigmoid(Wz @ x + Uz @ h_prev + bz)  # 1 writes
n = tanh(kn * norm(Wn @ x + Un @ h_prev))
c = (1 - z) * c_prev + z * n
h = tanh(c)
keep = 1 - z
candidate = n
"""
BARE = "h = 0.5 * h_prev + W @ x"


@pytest.fixture(autouse=True)
def mine(empty_folder):
    Path("cells").mkdir()
    Path("cells/mine.cell").write_text(MINE)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_it_trains_and_resumes_bit_for_bit_without_its_file(cli, story, backend):
    options = {"cell": Path("cells/mine.cell"), "layers": 2, "weight_dropout": 0.1, "threads": 2}
    options |= SMALL | {"steps": 60, "backend": backend, "val_every": 30}
    assert charrnn.train("story.txt", out="whole", **options).training["val_loss"] < 3

    def halfway(progress):
        if progress.step == 25:
            progress.model().save("half")

    charrnn.train("story.txt", on_progress=halfway, **options)
    Path("cells/mine.cell").unlink()
    assert cli("train --resume half --json").json["cell"] == "mine.cell"
    assert same_tensors("half", "whole")
    assert len(cli(f"sample -m half --length 9 --backend {backend}").out) == 10
    assert cli("train story.txt --init-from half --steps 5 --out tuned --json").json["val_loss"] < 3
    assert cli("cell -m tuned --json").json["equations"][0] == MINE.partition("  #")[0]


@pytest.mark.slow
def test_its_machine_code_is_found_again_by_a_later_process(story):
    """It has a cache of its own, since other tests write to the usual one meanwhile."""
    command = f"train story.txt {TINY} --cell cells/mine.cell --steps 1 --backend compiled"
    for must_compile in True, False:
        status, _, err = finish(spawn(command, env={"NUMBA_CACHE_DIR": "kernels"}))
        assert (status, "Compiling" in err) == (0, must_compile), err
    # Numba numbers each version that it compiles.
    assert {path.suffixes[-2] for path in Path("kernels").rglob("*.nbc")} == {".1"}


def test_a_file_that_was_edited_is_not_silently_ignored(cli, story):
    cli(f"train story.txt {TINY} --cell cells/mine.cell --steps 2 --out m")
    Path("copy.cell").write_text(MINE.replace(" ", "  "))
    cli("train --resume m --cell copy.cell --steps 3")
    Path("cells/mine.cell").write_text(BARE)
    for option in ("--resume", "story.txt --init-from"):
        assert cli(f"train {option} m --cell cells/mine.cell").refused(2, "now has others")
        assert cli(f"train {option} m --cell gru").refused(2, "--cell")
    assert cli("train story.txt --cell copy.cell --out copy.cell --force").refused(2, "input")


@pytest.mark.slow
def test_it_can_be_described_inspected_and_compared(cli, story):
    cli(f"train story.txt {TINY} --cell cells/mine.cell --steps 2 --keep-bias 4")
    assert Path("checkpoints/story-mine.safetensors").exists()
    assert re.search(r"bz, kn +2 × 16 +32", cli("info").out)
    adapted, plain = (cli(f"score story.txt {way} --json").json["loss"] for way in ("--adapt", ""))
    assert adapted < plain - 0.01
    assert "z gate (1 - keep)" in cli("inspect gates --text abc --html page.html").out
    [layer] = cli("inspect gates --text abc --json").json["layers"]
    assert list(layer["values"]) == ["z", "n", "c", "h"]
    assert layer["longest_memory"][0]["half_life"] > 10
    memory = cli("inspect memory --json").json
    assert memory["direct_path"][1] > 0.9 and len(memory["spectral_radius"]) == 1
    runs = cli(f"compare story.txt {TINY} --cell gru,cells/mine.cell --steps 2 --json").json["runs"]
    assert [run["cell"] for run in runs] == ["gru", "mine.cell"]
    assert cli("export --format torch --out x").refused(2, "mine.cell")
    cli("export --format weights --out x")
    assert charrnn.load("x").cell == "mine.cell"
    pytest.importorskip("onnx")
    assert cli("export --format onnx --out y").refused(2, "mine.cell")


@pytest.mark.parametrize("text", [BARE, "h = W @ x"])
def test_without_keep_or_candidate_their_figures_are_null(cli, story, text):
    Path("bare.cell").write_text(text)
    options = "--cell bare.cell --layers 2 --weight-dropout 0.1 --keep-bias 1 --steps 2"
    assert "no keep gate" in cli(f"train story.txt {TINY} {options}").err
    memory = cli("inspect memory --json").json
    assert memory["direct_path"] is memory["spectral_radius"] is memory["singular_value"] is None
    assert "gradient" in cli("inspect memory --html page.html").out
    assert "h state" in cli("inspect gates --cell bare.cell --text abc").out


def test_a_state_that_overflows_is_an_error_and_never_a_result(cli, story):
    Path("wild.cell").write_text("c = 3 * c_prev + W @ x\nh = tanh(c - c + W @ x)")
    options = f"train story.txt {TINY} --cell wild.cell"
    assert cli(f"{options} --steps 30").refused(1, "diverged", "bounded")
    cli(f"{options} --steps 1 --val-fraction 0 --out m")
    long = ["a" * 900]
    for command, *text in (["sample --json"], ["score story.txt"], ["next --prefix", *long]):
        assert cli(command, *text, "-m", "m").refused(1, "overflowed")
    assert cli("inspect gates -m m --text", *long).refused(1, "overflowed")


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_cell_passes_its_gradient_check(cli, name):
    result = cli("cell --json", name).json
    assert 0 < max(result["gradient_errors"].values()) < 1e-5
    for parameter in result["gradient_errors"]:
        assert any(line.startswith(f"δ{parameter} += ") for line in result["derivatives"])


def test_cell_reads_a_file_as_people_save_it_and_reports_what_is_wrong(cli):
    Path("windows.cell").write_bytes(b"\xef\xbb\xbf\r\n" + MINE.replace("\n", " \r\n\t").encode())
    out = cli("cell windows.cell").out
    assert out.replace("windows", "mine") == cli("cell cells/mine.cell").out
    assert "δz_sum = δz * z * (1 - z)" in out and "2(h² + h·d + h)" in out
    Path("a.cell").write_text("r = sigmoid(Wr @ x)\nh = W @ x")
    assert "r cannot affect h" in cli("cell a.cell").err
    Path("a.cell").write_text("h = sqrt(W @ x)")
    outcome = cli("cell a.cell")
    assert (outcome.status, "FAILS" in outcome.out) == (1, True)
    Path("a.cell").write_text("\nh = W @ x ^ 2")
    for command in ("cell", "train story.txt --cell", "info --cell"):
        Path("story.txt").write_text("abc")
        assert cli(command, "a.cell").refused(2, "a.cell, line 2", "**")
    assert cli("cell missing.cell").refused(1, "missing.cell")
    assert cli("cell grue").refused(2, ".cell", "gru")
