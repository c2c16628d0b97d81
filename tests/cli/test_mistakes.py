import os
from pathlib import Path

import pytest

from tests.support import TINY


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("train", 2, "text file"),
        ("train missing.txt", 1, "missing.txt"),
        ("train story.txt --val-file missing.txt", 1, "missing.txt"),
        ("train empty.txt", 1, "empty.txt"),
        ("train blank.txt --lines", 1, "blank.txt"),
        ("train one.txt", 1, "at least 2"),
        ("train story.txt --val-fraction 0.9999", 1, "--val-fraction"),
        ("train folder", 1, "folder"),
        ("train - -", 2, "once"),
        ("train story.txt --cell transformer", 2, "gru-reset-after"),
        ("train story.txt --hidden 0", 2, "--hidden"),
        ("train story.txt --hidden many", 2, "whole number"),
        ("train story.txt --hidden 16000 --layers 60", 2, "limit"),
        ("train story.txt --dropout 1", 2, "--dropout"),
        ("train story.txt --lr nan", 2, "--lr"),
        ("train story.txt --clip -1", 2, "--clip"),
        ("train story.txt --time soon", 2, "90s"),
        ("train story.txt --seed -1", 2, "--seed"),
        ("train story.txt --steps 5 --epochs 1", 2, "Choose one"),
        ("train story.txt --lines --records", 2, "Choose one"),
        ("train story.txt --patience 2 --val-fraction 0", 2, "--val-fraction"),
        ("train story.txt --encoding klingon", 2, "klingon"),
        ("train story.txt --preset none", 2, "char-rnn"),
        ("train story.txt --config missing.yaml", 1, "missing.yaml"),
        ("train story.txt --no-such-option", 2, "--no-such-option"),
        ("train story.txt --out one.txt", 1, "--force"),
        ("train story.txt --out story.txt --force", 2, "input"),
        ("train story.txt --out ./folder/../story.txt --force", 2, "input"),
        ("train story.txt --out folder --force", 2, "file name"),
        ("train story.txt --out one.txt/model", 1, "Cannot write"),
        (f"train story.txt --out {'n' * 300}", 1, "Cannot write"),
        ("sample", 1, "charrnn train"),
        ("sample --temperature -1", 2, "--temperature"),
        ("sample --temperature nan", 2, "--temperature"),
        ("sample --top-k 0", 2, "--top-k"),
        ("sample --top-p 1.5", 2, "--top-p"),
        ("sample --count 0", 2, "--count"),
        ("sample --length -1", 2, "--length"),
        ("sample --length many", 2, "--length"),
        ("score story.txt", 1, "no checkpoint"),
        ("score story.txt --window 0", 2, "--window"),
        ("score missing.txt", 1, "missing.txt"),
        ("score story.txt -m a -m b", 2, "--per-line"),
        ("next --top 0", 2, "--top"),
        ("info --vocab-size 0", 2, "--vocab-size"),
        ("info -m model --hidden 3", 2, "--hidden"),
        ("info --show-config", 1, "no checkpoint"),
        ("dance", 2, "dance"),
    ],
)
def test_a_mistake_gets_a_clear_line_and_changes_nothing(cli, story, command, status, words):
    for name, text in {"empty.txt": "", "blank.txt": " \n\n", "one.txt": "a"}.items():
        Path(name).write_text(text)
    os.mkdir("folder")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert cli(command).refused(status, words)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    assert not Path("checkpoints").exists()


@pytest.mark.skipif(os.name != "posix", reason="on Windows, links need a privilege")
def test_force_replaces_an_output_and_writes_through_a_link(cli, story):
    Path("old").write_text("old")
    os.symlink("old", "link")
    assert cli(f"train story.txt {TINY} --steps 2 --out link --force").status == 0
    assert Path("link").is_symlink()
    assert cli("info -m old").status == 0


def test_a_run_too_large_for_memory_is_refused_before_it_starts(cli, story, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("", (), {"available": 10**8}))
    assert cli("train story.txt --hidden 4000").refused(1, "memory", "--hidden")


def test_an_empty_text_cannot_be_scored(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    Path("empty.txt").touch()
    assert cli("score empty.txt").refused(1, "empty.txt")
