"""Pipes, terminals, locales, and text that looks like commands."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from charrnn.cli import flags
from charrnn.cli.display import terminal
from tests.support import CORPORA, ROOT, TINY, finish, same_tensors, spawn

HOSTILE = "[/red] [bold]x \x1b]0;title\x07\x1b[2J \x9b \u202e 😀\n" * 40
ASCII_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX terminal or locale")


def on_terminal(words, *arguments, env=None):
    import pty

    ours, theirs = pty.openpty()
    env = {"TERM": "xterm-256color", "COLUMNS": "100"} | (env or {})
    process = spawn(words, *arguments, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    try:
        while block := os.read(ours, 65536):
            screen += block
    except OSError:  # Linux's way of saying that the other end has closed.
        pass
    os.close(ours)
    assert finish(process)[0] == 0, screen
    return screen.decode()


@pytest.mark.slow
def test_stdin_trains_scores_and_resumes_as_a_file_does(cli, story):
    cli(f"train story.txt {TINY} --steps 5 --out from-file")
    assert finish(spawn(f"train - {TINY} --steps 5"), story.encode())[0] == 0
    assert same_tensors("from-file", "checkpoints/stdin-gru.safetensors")
    _, out, _ = finish(spawn("score - --json"), story.encode())
    assert json.loads(out) == cli("score story.txt --json").json
    resume = "train --steps 7 --resume checkpoints/stdin-gru.safetensors"
    assert finish(spawn(resume), story.encode())[0] == 0


@pytest.mark.slow
def test_another_encoding_gives_the_same_model_and_is_not_applied_to_later_text(cli):
    text = (CORPORA / "skazki.txt").read_text(encoding="utf-8")
    Path("old.txt").write_bytes(text.replace("\n", "\r\n").encode("cp1251"))
    assert cli("train old.txt").refused(1, "old.txt", "--encoding")
    cli(f"train old.txt --encoding cp1251 {TINY} --steps 3 --out old")
    cli(f"train {TINY} --steps 3 --out new", CORPORA / "skazki.txt")
    assert same_tensors("old", "new")
    assert cli("score -m old --json", CORPORA / "skazki.txt").json["unknown"] == 0
    assert cli("score -m old old.txt").refused(1, "--encoding")
    assert cli("train --resume old --steps 4").status == 0


@pytest.mark.slow
@posix_only
def test_an_ascii_locale_changes_nothing():
    Path("мой текст.txt").write_bytes((CORPORA / "skazki.txt").read_bytes())
    model = "checkpoints/мой текст-gru.safetensors"
    commands = [
        (f"train {TINY} --steps 3 --json", "мой текст.txt"),
        ("train --steps 5 --json --resume", model),
        ("sample --seed 1 --length 9 --prefix кот --stop ъъ -m", model),
        ("score --worst 1 --json", "мой текст.txt"),
        ("info",),
    ]
    outcomes = [finish(spawn(*command, env=ASCII_LOCALE)) for command in commands]
    assert [status for status, _, _ in outcomes] == [0] * 5, outcomes
    assert json.loads(outcomes[0][1])["checkpoint"] == model
    assert "Warning" not in outcomes[2][2]
    for command, outcome in zip(commands[2:], outcomes[2:], strict=True):
        assert finish(spawn(*command))[1] == outcome[1]


@pytest.mark.slow
def test_sampling_ends_quietly_when_its_reader_has_had_enough(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --out m")
    process = spawn("sample -m m --seed 1 --length 1000000000 --backend numpy")
    assert len(process.stdout.read(10)) == 10
    process.stdout.close()
    assert (process.wait(120), process.stderr.read()) == (0, b"")


@pytest.mark.slow
def test_per_line_scores_come_before_the_input_ends(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    process = spawn("score - --per-line --json")
    process.stdin.write(b"a\n")
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["text"] == "a"
    assert finish(process, b"the second")[0] == 0


@pytest.mark.slow
@posix_only
def test_a_terminal_sees_the_live_display_and_never_the_texts_own_escapes(cli):
    Path("[red].txt").write_text(HOSTILE, encoding="utf-8")
    options = "--hidden 32 --batch 8 --seq-len 16 --lr 0.02 --seed 1 --val-every 20"
    screen = on_terminal(f"train [red].txt {options} --time 3s", env={"NO_COLOR": "1"})
    for words in ("left", "validation loss", "clipped", "characters a second", "sample", "\\x1b"):
        assert words in screen
    assert "\x1b[38" not in screen  # No colours.
    for command in ("sample --length 200", "info", "next --top 30", "score [red].txt --per-line"):
        screen += on_terminal(command)
    assert "[/red] [bold]x \\x1b]0;title\\x07" in screen
    assert not any(raw in screen for raw in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e"))
    assert cli("sample --length 0 --prefix", "\x1b[2J").out == "\x1b[2J\n"  # A pipe gets it as is.


@pytest.mark.slow
@posix_only
def test_the_live_sample_does_not_change_the_training_path(cli, story):
    train = f"train story.txt {TINY} --steps 300 --dropout 0.2"
    on_terminal(f"{train} --out watched")
    cli(f"{train} --out unwatched")
    assert same_tensors("watched", "unwatched")


@pytest.mark.slow
def test_short_commands_do_not_import_numba_or_richs_console(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    script = """
import sys
from charrnn.cli.main import run
for command in ("--help", "info", "sample --length 200", "next"):
    assert run(command.split()) == 0
assert not {"numba", "rich.console", "yaml", "torch"} & sys.modules.keys()
"""
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_a_file_redirected_to_stdin_is_an_input(story):
    with open("story.txt", "rb") as file:
        status, _, err = finish(spawn("train - --steps 1 --out story.txt --force", stdin=file))
    assert (status, "also an input" in err, Path("story.txt").read_text()) == (2, True, story)


@pytest.mark.slow
@posix_only
def test_closed_streams_cost_nothing(cli, story):
    closed = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh"]
    assert finish(spawn(f"train story.txt {TINY} --steps 2 --out m", before=closed))[0] == 0
    assert cli("info -m m --json").json["training"]["steps"] == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_a_memory_cap_too_low_for_numba_is_refused(story):
    capped = ["sh", "-c", 'ulimit -v 500000; exec "$@"', "sh"]
    command, env = "train story.txt --steps 1 --backend compiled", {"OPENBLAS_NUM_THREADS": "1"}
    status, _, err = finish(spawn(command, before=capped, env=env))
    assert (status, "--backend numpy" in err) == (1, True)


@posix_only
def test_resuming_keeps_a_private_checkpoint_private(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --out m")
    os.chmod("m", 0o600)
    assert cli("train --resume m --steps 3").status == 0
    assert os.stat("m").st_mode & 0o777 == 0o600


def test_a_copied_folder_resumes_on_its_own_text(cli, story, monkeypatch):
    cli(f"train story.txt {TINY} --steps 5 --out copy/m")
    Path("copy/story.txt").write_text(story)
    Path("story.txt").write_text(story + "more")
    monkeypatch.chdir("copy")
    assert cli("train --resume m --steps 4").refused(2, "total", "5 steps")
    assert cli("train --resume m --steps 6 --json").json["steps"] == 6


def test_a_letters_only_model_opens_with_a_space_and_refuses_a_stop_that_it_cannot_write(
    cli, story
):
    cli(f"train story.txt story.txt {TINY} --steps 2 --letters-only")
    assert cli("next --json").json == cli("next --json --prefix", " ").json
    assert cli("sample --stop .").refused(2, "--stop")


@pytest.mark.slow
@posix_only
def test_a_deleted_working_folder_matters_only_to_paths_that_are_in_it(story, tmp_path):
    gone = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh"]
    train = f"train {tmp_path}/story.txt {TINY} --steps 2"
    assert finish(spawn(f"{train} --out {tmp_path}/m", before=gone))[0] == 0
    assert finish(spawn(f"train --steps 3 --resume {tmp_path}/m", before=gone))[0] == 0
    for command in (train, f"export -m {tmp_path}/m --format weights --out w"):
        status, _, err = finish(spawn(command, before=gone))
        assert (status, "working folder has been deleted" in err) == (1, True), err


@pytest.mark.slow
def test_a_generic_processor_gets_the_narrowest_tile():
    script = "from charrnn.engine.backends.compiled.host import tile_name; print(tile_name())"
    env = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_CPU_NAME": "generic"}
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True)
    assert result.stdout.split() == [b"neon"], result.stderr


@pytest.mark.slow
def test_a_pipe_gets_line_feeds_on_every_system(cli, story):
    cli(f"train story.txt {TINY} --steps 2")
    out = finish(spawn("sample --count 3 --length 9"))[1]
    assert "---\n" in out and "\r" not in out


def test_on_windows_wildcards_expand_in_files_only_and_commands_have_its_quotes(
    cli, story, monkeypatch
):
    windows = SimpleNamespace(**vars(os) | {"name": "nt"})
    monkeypatch.setattr(flags, "os", windows)
    monkeypatch.setattr(terminal, "os", windows)
    Path("[b].txt").write_text(story)
    outcome = cli(f"train *.txt {TINY} --steps 1 --out", "my model")
    assert "10,80" in outcome.err
    assert outcome.out.endswith(' sample -m "my model"\n')
    assert cli("sample --length 0 --prefix *.txt -m my*").out == "*.txt\n"


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"SLURM_PROCID": "0", "SLURM_PTY_PORT": "1", "PMI_SIZE": "4"}, ""),
        ({"SLURM_PROCID": "0"}, "--no-mpi"),
        ({"SLURM_PROCID": "2"}, "--no-mpi"),
    ],
)
def test_one_command_in_a_slurm_shell_trains(cli, story, monkeypatch, variables, words):
    for name, value in (variables | {"SLURM_STEP_NUM_TASKS": "4"}).items():
        monkeypatch.setenv(name, value)
    outcome = cli(f"train story.txt {TINY} --steps 2 --json")
    assert outcome.json["steps"] == 2
    assert words in outcome.err and ("Warning" in outcome.err) == bool(words)


def test_copies_that_slurm_itself_started_are_refused(cli, story, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    parent = SimpleNamespace(name=lambda: "slurmstepd")
    monkeypatch.setattr("psutil.Process.parent", lambda _: parent)
    assert cli("train story.txt").refused(2, "--mpi")
