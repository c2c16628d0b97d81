"""Train, sample, info and score, as a user runs them."""

import math
import re
from pathlib import Path

import pytest

from charrnn import __version__
from charrnn.cli.app import COMMANDS, INSPECT
from charrnn.cli.main import run
from charrnn.engine.cells import BUILT_IN, STANDARD
from tests.support import CORPORA, TINY, finish, same_tensors, spawn

RHYME = "it has been raining on the roof all day.\n"
TRAIN_KEYS = """checkpoint cell parameters backend seed steps seconds chars_per_second train_loss
val_loss last_val_loss clipped_fraction"""


@pytest.mark.parametrize(
    ("cell", "backend"),
    [
        ("gru", "numpy"),
        *(pytest.param(cell, "compiled", marks=pytest.mark.slow) for cell in STANDARD),
    ],
)
def test_every_cell_learns_a_text_and_continues_it(cli, cell, backend):
    Path("rhyme.txt").write_text(RHYME * 60)
    options = "--hidden 32 --steps 150 --batch 8 --seq-len 20 --lr 0.02 --dropout 0 --seed 1"
    result = cli(f"train rhyme.txt --cell {cell} {options} --backend {backend} --json").json
    assert Path(result["checkpoint"]) == Path(f"checkpoints/rhyme-{cell}.safetensors")
    assert result["val_loss"] < 0.2
    sample = cli("sample --temperature 0 --length 33 --prefix", "it has")
    assert sample.out == RHYME[:39] + "\n"
    assert result["checkpoint"] in sample.err


def test_train_prints_its_keys_and_ends_with_what_to_try(cli, story):
    result = cli(f"train story.txt {TINY} --steps 5 --json").json
    assert result.keys() >= set(TRAIN_KEYS.split())
    assert result["parameters"] == cli("info --json").json["parameters"]["total"]
    plain = cli(f"train story.txt {TINY} --steps 200")
    assert "sample -m" in plain.out.splitlines()[-1]
    assert "story-gru-2.safetensors" in plain.out
    assert len(plain.err.splitlines()) < 20
    assert "\x1b" not in plain.err


@pytest.mark.slow
def test_val_loss_is_the_score_of_the_held_out_text_under_the_best_weights(cli):
    text = (CORPORA / "stories.txt").read_text()[:4000]
    Path("all.txt").write_text(text)
    Path("held.txt").write_text(text[2000:])
    options = (
        "--hidden 64 --steps 300 --dropout 0 --weight-decay 0 --lr 0.02 --val-every 20 --seed 1"
    )
    result = cli(f"train all.txt {options} --val-fraction 0.5 --json").json
    assert result["last_val_loss"] > result["val_loss"] + 0.1  # It has overfitted.
    score = cli("score held.txt --json").json
    assert score["loss"] == pytest.approx(result["val_loss"], abs=0.005)
    assert (score["characters"], score["unknown"]) == (2000, 0)
    assert score["bits_per_char"] == pytest.approx(score["loss"] / math.log(2))
    assert score["perplexity"] == pytest.approx(math.exp(score["loss"]))
    assert cli("score held.txt --window 3 --json").json["loss"] != score["loss"]


def test_with_nothing_held_out_the_losses_that_do_not_exist_are_null(cli, story):
    result = cli(f"train story.txt {TINY} --steps 3 --val-fraction 0 --json").json
    assert (result["val_loss"], result["last_val_loss"]) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_a_seed_repeats_weights_and_samples_and_a_drawn_one_is_reported(cli, story, backend):
    train = f"train story.txt --hidden 16 --steps 5 --dropout 0.2 --threads 2 --backend {backend}"
    seed = cli(f"{train} --out a --json").json["seed"]
    cli(f"{train} --out b --seed {seed}")
    cli(f"{train} --out c --seed {seed + 1}")
    assert same_tensors("a", "b")
    assert not same_tensors("a", "c")
    sample = f"sample -m a --count 3 --length 20 --top-k 20 --top-p 0.99 --backend {backend} --json"
    first = cli(sample).json
    assert cli(f"{sample} --seed {first['seed']}").json == first
    assert [len(text) for text in set(first["samples"])] == [20] * 3


def test_a_model_applies_its_text_options_to_prefixes_and_scored_text(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --lower --letters-only")
    assert cli("sample --length 0 --prefix", "It, HAS!").out == "it has \n"
    Path("loud.txt").write_text("THE... END")
    Path("quiet.txt").write_text("the end")
    assert cli("score loud.txt --json").json == cli("score quiet.txt --json").json


def test_an_unknown_character_in_the_prefix_brings_a_warning(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    outcome = cli("sample --length 3 --prefix жa")
    assert outcome.out.startswith("жa")
    assert "'ж'" in outcome.err


def test_info_counts_a_shape_or_sets_all_cells_side_by_side(cli):
    assert cli("info --cell gru --hidden 32 --layers 1 --embed 0 --vocab-size 28 --json").json == {
        "lookback": 0,
        "cell": "gru",
        "hidden": 32,
        "layers": 1,
        "embed": 0,
        "vocab_size": 28,
        "parameters": {"embedding": 0, "recurrent": 5856, "output": 924, "total": 6780},
    }
    for command in ("info --json", "info --hidden 20 --json"):
        counts = {c["cell"]: c["parameters"]["recurrent"] for c in cli(command).json["cells"]}
        assert tuple(counts) == BUILT_IN
        assert 4 * counts["gru"] == 3 * counts["lstm"]
    assert "3(h² + h·d + h)" in cli("info --cell gru").out
    assert "75%" in cli("info").out


def test_info_describes_a_model_by_layer_and_gate(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --cell lstm --layers 2")
    text = cli("info").out
    for words in ("layer 2", "f (keep gate)", "4(h² + h·d + h)", "2,112", "story.txt", "seed 1"):
        assert words in text


def test_patience_stops_a_run_that_no_longer_improves(cli):
    Path("a.txt").write_text("ab" * 200 + "aabb" * 100)
    train = f"train a.txt {TINY} --steps 5000 --val-fraction 0.5 --val-every 10 --patience 3"
    assert cli(f"{train} --backend numpy --json").json["steps"] < 200


@pytest.mark.slow
@pytest.mark.parametrize("text", ["abcdefghij klmnopqrs", "abc", "aaaaaaaaaa"])
@pytest.mark.parametrize("options", ["", "--lines", "--batch 64 --seq-len 100 --steps 3"])
def test_a_tiny_file_still_trains_and_samples(cli, text, options):
    Path("tiny.txt").write_text(text)
    outcome = cli(f"train tiny.txt {options}")
    assert outcome.status == 0, outcome.err
    assert ("to fit" in outcome.err) == ("--batch" in options)
    assert set(cli("sample --length 30").out) <= set(text + "\n")


@pytest.mark.slow
def test_python_dash_m_reports_the_version():
    assert finish(spawn("--version"))[:2] == (0, f"charrnn {__version__}\n")


def test_help_is_short_and_says_how_to_see_the_rest(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli("--help").out.split("Commands:")[1]
    for command in (*COMMANDS, *(f"inspect {name}" for name in INSPECT)):
        short, whole = (cli(f"{command} {flag}").out for flag in ("--help", "--help-all"))
        names = [set(re.findall(r"^  (?:-m, )?(--[\w-]+)", text, re.M)) for text in (short, whole)]
        assert len(short.splitlines()) <= 40 and set() < names[0] <= names[1]
        assert (f"--help-all shows all {len(names[1])} " in short) == (names[0] != names[1])
    text = cli("sample --help-all").out
    assert text.index("--prefix TEXT") < text.index("--match") < text.index("--gutenberg")
    assert not any("<" in cli(f"{c} --help").out for c in ("train", "score", "classify", "import"))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("train --cell l", ["lstm", "lstm-peephole", "lstm-layer-norm"]),
        ("compare --cell rnn,m", ["rnn,mingru"]),
        ("train --preset d", ["d2l"]),
    ],
)
def test_choices_complete(typed, expected, monkeypatch, capsys):
    variables = {"_CHARRNN_COMPLETE": "complete_bash", "COMP_WORDS": f"charrnn {typed}"}
    for name, value in (variables | {"COMP_CWORD": "3"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == expected


def test_the_report_breaks_between_words_and_never_in_a_path(cli, story, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    *sentences, saved, _ = cli(
        f"train story.txt {TINY} --steps 100 --out {'m' * 70}"
    ).out.splitlines()
    assert max(map(len, sentences)) <= 60
    assert "behind the n-gram model. Try a longer run" in " ".join(" ".join(sentences).split())
    assert saved.split() == ["Saved", "m" * 70]


def test_the_last_line_of_a_log_has_the_last_validation(cli, story):
    outcome = cli(f"train story.txt {TINY} --steps 40 --val-every 20 --json")
    last = outcome.err.splitlines()[-1]
    assert last.startswith("100%") and f"validation {outcome.json['last_val_loss']:.3f}" in last
