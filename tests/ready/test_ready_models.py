"""The models that come with charrnn, as a user meets them."""

import json
import shlex
import shutil
import textwrap
from pathlib import Path
from random import Random

import pytest

import charrnn
from charrnn import ready
from tests.support import CORPORA, ROOT, TINY

pytestmark = pytest.mark.usefixtures("ready_models")
TEXTS = {
    name: (CORPORA / f"{file}.txt").read_text("utf-8")
    for name, file in {"english": "stories", "russian": "skazki", "spanish": "cuentos"}.items()
}
STORIES = TEXTS["english"]


def test_each_is_small_and_holds_no_folder():
    assert ready.names() == list(TEXTS)
    for name in ready.names():
        content = ready.file_of(name).read_bytes()
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        training = json.loads(json.loads(header)["__metadata__"]["charrnn"])["training"]
        assert len(content) <= 7_000_000
        assert training["files"] == [f"{name}-novels.txt"]
        assert "/" not in json.dumps(training)


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: text,
        lambda text: text.replace(' "', " “").replace('\n"', "\n“").replace('"', "”"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace(", and", " – and").replace(" –", "\xa0–"),
    ],
)
def test_english_reads_text_however_it_is_typed(retyped):
    score = charrnn.load("english").score(retyped(STORIES[:1500]), backend="numpy")
    assert score.unknown == 0 and score.loss < 1.2


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: text,
        lambda text: text.replace("—", "-").replace("«", '"').replace("»", '"'),
        lambda text: text.replace(" —", "\xa0–").replace("— ", "–\xa0").replace("—", "–"),
        lambda text: "\n\n".join(map(textwrap.fill, text.split("\n\n"))),
    ],
    ids=["as it is", "typewriter", "no-break spaces", "wrapped"],
)
@pytest.mark.parametrize(("name", "most"), [("spanish", 1.25), ("russian", 1.55)])
def test_so_do_the_others(name, most, retyped):
    score = charrnn.load(name).score(retyped(TEXTS[name][:1500]), backend="numpy")
    assert score.unknown == 0 and score.loss < most


@pytest.mark.parametrize(
    ("name", "letters"), [("english", "é£"), ("spanish", "áéíóúüñÑ¿¡"), ("russian", "ёЁъЭЮЯ№")]
)
def test_each_knows_every_key_of_a_keyboard(name, letters):
    assert {*map(chr, range(32, 127)), *letters} <= set(charrnn.load(name).vocabulary)


def test_spanish_restores_todays_accents():
    typed = "Fue a casa y vio que el nino no sabia que camino tomar."
    restored = charrnn.load("spanish").restore(typed, accents=True)
    assert restored == "Fue a casa y vio que el niño no sabía qué camino tomar."


def test_together_they_tell_the_language_of_a_line(cli):
    Path("mixed.txt").write_text(
        "The door was open.\nДверь была открыта.\nAbrió la puerta.\n", "utf-8"
    )
    lines = cli("score -m english -m spanish -m russian --per-line mixed.txt").out.splitlines()
    assert [name for line in lines for name in TEXTS if name in line] == list(TEXTS)


@pytest.mark.parametrize("name", ["russian", "spanish"])
def test_the_verdict_names_the_model_of_the_texts_language(cli, name):
    Path("text.txt").write_text(TEXTS[name][:3000], "utf-8")
    result = cli(f"train text.txt {TINY} --steps 2 --json").json
    assert result["baselines"]["ready"]["name"] == name


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sample --length 5 --prefix Once", "Once"),
        ("next --prefix Englan --top 1", "d"),
        ("complete --prefix beautif --top 1 --length 3", "beautiful"),
        ("score in.txt", "nats"),
        ("restore in.txt --spaces", "the old man"),
        ("inspect gates --text hello", "reset"),
        ("inspect training", "validation"),
        ("info", "english-novels.txt"),
    ],
)
def test_a_name_works_where_a_path_does(cli, command, expected):
    Path("in.txt").write_text("theoldman\n")
    assert expected in cli(f"{command} -m english").out


@pytest.mark.slow
def test_it_is_exported_and_played(cli, monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda *_: True)
    cli("export -m english --format weights --out copy")
    assert charrnn.load("copy").next("It was") == charrnn.load("english").next("It was")
    assert "<title>english" in Path(cli("play -m english --json").json["path"]).read_text("utf-8")


def test_a_file_of_that_name_wins_and_a_folder_does_not():
    Path("english").mkdir()
    assert charrnn.load("english").parameters > 1e6
    Path("english").rmdir()
    shutil.copy(ROOT / "tests" / "data" / "format-6.safetensors", "english")
    assert charrnn.load("english").parameters < 1e5


@pytest.mark.parametrize(
    "command",
    ["sample", "sample -m English", "info -m ./english", "train story.txt --init-from en"],
)
def test_an_error_for_a_missing_model_names_them(cli, story, command):
    assert cli(command).refused(1, "ready model: english, russian, spanish.")


def test_a_damaged_one_is_refused_and_spoils_no_run(cli, story, monkeypatch, tmp_path):
    content = bytearray(ready.file_of("english").read_bytes())
    content[-1000] ^= 1
    monkeypatch.setattr(ready, "FOLDER", tmp_path)
    ready.file_of("english").write_bytes(content)
    assert cli("sample -m english").refused(1, "checksum")
    assert cli(f"train story.txt {TINY} --steps 2 --json").json["baselines"]["ready"] is None


def test_the_verdict_gives_both_figures_and_a_command_that_works(cli):
    rows = [line for line in STORIES[:6000].splitlines() if line]
    Path("my rows.txt").write_text("\n%\n".join(rows), "utf-16-le")
    command = f"train {TINY} --steps 3 --record-separator % --encoding utf-16-le"
    result = cli(f"{command} --seed 1 --json", "my rows.txt").json
    better = result["baselines"]["ready"]
    assert better["name"] == "english" and 0.8 < better["loss"] < 1.5 < result["val_loss"]

    out = cli(f"{command} --seed 1", "my rows.txt").out
    assert f"{better['loss']:.2f}" in out and f"{result['val_loss']:.2f}" in out
    assert "No better than character frequencies" in out
    words = shlex.split(out.splitlines()[-1])
    assert words[-2:] == ["--init-from", "english"]
    tuned = cli("train --steps 1 --json", *words[words.index("train") + 1 :]).json
    assert tuned["val_loss"] < better["loss"] + 0.2 and tuned["baselines"]["ready"] is None
    assert charrnn.load(tuned["checkpoint"]).mode == "records"


def test_its_figure_is_what_score_gives(cli, story):
    Path("val.txt").write_text(STORIES[7000:7300])
    result = cli(f"train story.txt {TINY} --steps 2 --val-file val.txt --json").json
    alone = cli("score val.txt -m english --json").json
    assert result["baselines"]["ready"]["loss"] == pytest.approx(alone["loss"], abs=0.05)


@pytest.mark.parametrize(
    ("text", "options"),
    [("".join(Random(0).choices("acgt", k=2000)), "--steps 60"), (STORIES[:3000], "--lower")],
    ids=["worse", "lower"],
)
def test_none_is_named_if_it_is_worse_or_cannot_be_started_from(cli, text, options):
    Path("text.txt").write_text(text)
    result = cli(f"train text.txt {TINY} --steps 2 {options} --json").json
    assert result["val_loss"] and result["baselines"]["ready"] is None


def test_a_fine_tuned_model_says_where_it_began_on_any_machine(cli, story, other_machine):
    cli("train story.txt --init-from english --steps 1 --out tuned")
    other_machine()
    assert charrnn.load("tuned").training["settings"]["init_from"] == "english"


def test_fine_tuning_is_gentle_on_prose_and_strong_on_a_list(story):
    def rate(file, **options):
        model = charrnn.train(file, init_from="english", steps=1, **options)
        return model.training["settings"]["lr"]

    assert 10 * rate("story.txt") < rate(CORPORA / "names.txt", lines=True)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1000, 12_000])
def test_fine_tuning_with_no_flag_helps_on_the_text_that_follows(size):
    following = STORIES[size : size + 8000]
    tuned = charrnn.train(text=STORIES[:size], init_from="english", seed=1)
    assert tuned.score(following).loss < charrnn.load("english").score(following).loss + 1e-4
    assert tuned.training["last_val_loss"] < tuned.history["val_loss"][0] + 0.01
