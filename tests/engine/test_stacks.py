"""Several layers learn at the defaults, and a run that learns nothing is told why."""

import re
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.engine.backends.backend import NUMPY, Scratch
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import initial_parameters
from charrnn.settings.cell_files import config_for
from tests.support import CORPORA, random_batch

STORIES = CORPORA / "stories.txt"


@pytest.mark.parametrize("cell", BUILT_IN)
def test_the_input_reaches_the_top_of_four_new_layers(cell):
    network = Network(initial_parameters(config_for(cell, 30, hidden=64, layers=4), seed=0), NUMPY)
    inputs = random_batch(40, 8, 30).inputs
    first, *_, top = network.forward(inputs, network.zero_state(8), Scratch(NUMPY)).outputs
    assert 0.7 < top.std(axis=0).mean() / first.std(axis=0).mean() < 10


@pytest.mark.slow
@pytest.mark.parametrize(("cell", "layers"), [("gru", 4), ("lstm", 4), ("gru-residual", 8)])
def test_a_stack_learns_about_as_well_as_one_layer(cell, layers):
    options = {"hidden": 48, "steps": 200, "batch": 16, "seed": 1, "backend": "compiled"}
    runs = charrnn.compare(STORIES, cell=cell, layers=[1, layers], **options)
    assert runs[1]["val_loss"] < runs[0]["val_loss"] + 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "advice", "mended"),
    [
        ("--layers 24 --steps 300", "--cell gru-residual or at most --layers 4", "--layers 4"),
        ("--init-std 0 --steps 300", "use the default --init-std.", ""),
        ("--lr 1e-6 --steps 300", "use the default --lr.", ""),
        ("--steps 2", "at least --steps 300", ""),
    ],
)
def test_a_run_that_learns_nothing_gets_advice_that_works(cli, story, mistake, advice, mended):
    def verdict(options):
        out = cli(f"train story.txt --hidden 24 --seed 1 --backend compiled {options}").out
        return " ".join(re.search(r"Verdict(.*)Saved", out, re.DOTALL)[1].split())

    words = verdict(mistake)
    assert words.startswith("No better than character frequencies") and advice in words
    assert "No better" not in verdict(f"--steps 300 {mended}")


def test_on_random_text_it_blames_the_text(cli):
    Path("noise.txt").write_text("".join(np.random.default_rng(0).choice(list("abcdef"), 5000)))
    assert "no pattern" in cli("train noise.txt --hidden 8 --steps 30").out
