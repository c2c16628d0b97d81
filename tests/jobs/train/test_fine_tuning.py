from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.engine.network.parameters import grown
from tests import oracle
from tests.support import CORPORA, TINY, random_weights


@pytest.mark.parametrize("embed", [0, 3])
def test_growing_the_vocabulary_leaves_the_probabilities_among_old_characters_unchanged(embed):
    old = random_weights("lstm", embed=embed, dtype="f4")
    new = grown(old, replace(old.config, vocab_size=10), seed=0)
    before, after = (oracle.run(weights, [1, 5, 2, 6, 0, 3])[0] for weights in (old, new))
    np.testing.assert_allclose(after[:, :7], before, atol=1e-12)
    assert oracle.softmax(after[-1])[7:].sum() < 0.05
    assert not np.allclose(oracle.run(new, [8])[0], oracle.run(new, [9])[0])


def test_a_new_character_does_not_inherit_the_unknown_symbols_bias():
    old, biases = random_weights(dtype="f4"), []
    for unknown in (0, -1000):
        old["output.b"][0] = unknown
        biases.append(grown(old, replace(old.config, vocab_size=8), seed=0)["output.b"][7])
    assert biases[0] == biases[1] < old["output.b"][1:].min()


def test_init_from_appends_new_characters_and_starts_a_new_file(cli, story):
    cli(f"train story.txt {TINY} --steps 5 --lower --out base")
    base, content = cli("info -m base --json").json, Path("base").read_bytes()
    Path("new.txt").write_text("ÑA é " * 50, encoding="utf-8")
    assert cli("train new.txt --init-from base --steps 3 --json").json["steps"] == 3
    tuned = cli("info --json").json
    assert tuned["vocabulary"] == [*base["vocabulary"], "é", "ñ"]
    assert (tuned["hidden"], tuned["text"]) == (16, base["text"])
    assert Path("base").read_bytes() == content
    assert cli("train --steps 6 --json --resume", tuned["checkpoint"]).json["steps"] == 6


def test_init_from_refuses_another_shape_and_never_overwrites_its_model(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --out base")
    assert cli("train story.txt --init-from base --hidden 32").refused(2, "--hidden", "16")
    assert cli("train story.txt --init-from base --out base --force").refused(2, "input")


@pytest.mark.parametrize("kind", ["", "--lines"])
def test_fine_tuning_never_ends_worse_than_it_began(cli, story, kind):
    cli(f"train story.txt {TINY} {kind} --steps 60 --out base")
    result = cli("train story.txt --init-from base --lr 5 --steps 3 --out tuned")
    base, tuned = charrnn.load("base"), charrnn.load("tuned")
    assert "first weights were the best" in " ".join(result.out.split())
    assert tuned.history["val_step"][0] == 0
    assert tuned.training["val_loss"] < tuned.training["last_val_loss"]
    assert tuned.next("the") == base.next("the")

    assert cli("train --resume tuned --steps 4 --json").json["steps"] == 4
    assert charrnn.load("tuned").next("the") == base.next("the")
    cli("inspect training -m tuned --csv curves.csv")
    assert Path("curves.csv").read_text().splitlines()[1].startswith("0,")


def test_the_base_is_no_candidate_if_it_learned_the_held_out_text_or_lacks_labels(story):
    base = charrnn.train("story.txt", val_fraction=0, hidden=8, steps=2)
    assert charrnn.train("story.txt", init_from=base, steps=2).history["val_step"] == [2]
    table = {"column": "town", "label_column": "country"}
    tuned = charrnn.train(CORPORA / "towns.csv", init_from=base, steps=2, **table)
    assert tuned.history["val_step"] == [2]
    assert tuned.weights["label_embedding"].std() > base.weights["embedding"].std() / 2


@pytest.mark.slow
def test_fine_tuning_beats_training_from_nothing(cli, story):
    Path("big.txt").write_text((CORPORA / "stories.txt").read_text()[6000:])
    cli("train big.txt --hidden 64 --steps 500 --seed 1 --out base")
    tuned = cli("train story.txt --init-from base --seed 1 --json").json
    scratch = cli("train story.txt --hidden 64 --seed 1 --json").json
    assert tuned["val_loss"] < scratch["val_loss"] - 0.1
