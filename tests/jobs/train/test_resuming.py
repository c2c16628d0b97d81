"""Larger budgets, pauses, moved texts, and failures that nobody foresaw."""

import os
import time
from pathlib import Path

import pytest

import charrnn
from charrnn.corpus.batches import RunningBatches
from charrnn.jobs.train import clock
from tests.support import SMALL, TINY, same_tensors


@pytest.mark.parametrize("warmup", [0, 10])
@pytest.mark.slow
def test_a_larger_budget_warms_the_rate_up_again_and_says_so(cli, story, warmup):
    cli(f"train story.txt {TINY} --steps 40 --warmup {warmup} --lr 0.01 --out m")
    assert "warms up again" in cli("train --resume m --steps 200 --out longer").err
    rates = cli("inspect training -m longer --json").json["rate"]
    assert rates[40:51] == pytest.approx(
        [0.01 * (1 - step / 200) * min(1, (step - 39) / 40) for step in range(40, 51)]
    )
    charrnn.train(resume="m", steps=200, on_progress=lambda p: p.step == 44 and p.stop())
    assert "warms up" not in cli("train --resume m --steps 200").err
    assert same_tensors("m", "longer")


def test_a_constant_rate_needs_no_second_warm_up(cli, story):
    cli(f"train story.txt {TINY} --steps 20 --warmup 5 --schedule constant --out m")
    assert "warms up" not in cli("train --resume m --steps 30").err
    assert len(set(cli("inspect training -m m --json").json["rate"][5:])) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "seconds"), [([5], 1), ([5, 6], 3)], ids=["once", "twice running"]
)
def test_a_pause_is_announced_and_does_not_spend_the_time(story, monkeypatch, steps, seconds):
    skipped, notes, now = [0], [], time.perf_counter

    def pause(progress):
        if progress.step in steps:
            skipped[0] += 3600

    fake = type("", (), {"perf_counter": lambda: now() + skipped[0]})
    fake.process_time = time.process_time
    monkeypatch.setattr(clock, "time", fake)
    options = SMALL | {"time": seconds, "backend": "numpy", "val_every": 10_000}
    model = charrnn.train(text=story, on_progress=pause, on_note=notes.append, **options)
    assert notes[0] == "Paused for 3,600 s, which does not count towards --time."
    assert len(notes) == len(steps)
    assert model.training["steps"] > 7 and model.training["seconds"] < 60


@pytest.mark.parametrize(("moved", "words"), [("story.txt", "train FILE"), ("v.txt", "--val-file")])
def test_resuming_without_its_text_says_how_to_name_it(cli, story, moved, words):
    with open("v.txt", "w") as file:
        file.write("the end")
    cli(f"train story.txt --val-file v.txt {TINY} --steps 2 --out m")
    os.rename(moved, "new.txt")
    assert cli("train --resume m --steps 3").refused(1, moved, words)
    named = "new.txt" if moved == "story.txt" else "--val-file new.txt"
    assert cli(f"train {named} --resume m --steps 3").status == 0


def test_an_unforeseen_exception_saves_the_run_first(cli, story, monkeypatch, capsys):
    at = RunningBatches.at
    monkeypatch.setattr(RunningBatches, "at", lambda self, step: at(self, step + 0 // (step - 7)))
    with pytest.raises(ZeroDivisionError):
        cli(f"train story.txt {TINY} --steps 20 --out m")
    assert "saved in m" in capsys.readouterr().err
    assert charrnn.load("m").training["steps"] == 7


def test_a_run_that_is_out_of_patience_says_how_to_go_on(cli, story):
    ended = cli(f"train story.txt {TINY} --steps 200 --lr 0.9 --patience 1 --val-every 1 --out m")
    assert "--lr" in ended.out and "verfitting" not in ended.out  # It has seen no text twice.
    steps, notes = charrnn.load("m").training["steps"], cli("train --resume m --steps 400").err
    assert "--patience 1" in notes and "warms up" not in notes
    assert cli("train --resume m --patience 3 --json").json["steps"] > steps


def test_a_model_with_no_file_is_never_taken_for_another(cli, story):
    base = charrnn.train("story.txt", steps=1, **SMALL)
    charrnn.train("story.txt", init_from=base, steps=1, out="m")
    with pytest.raises(charrnn.UsageError, match="own weights"):
        charrnn.train(resume="m", init_from=base)
    Path("c.yaml").write_text(cli("info -m m --show-config").out)
    assert cli("train story.txt --config c.yaml").refused(2, "unsaved", "--init-from")
