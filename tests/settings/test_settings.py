import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from charrnn.checkpoint.log import RunLog
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import SETTINGS, Recipe, overridden
from charrnn.settings.yaml_files import PRESETS, dump_config, parse_config, read_config
from charrnn.system.errors import UsageError
from tests.support import TINY, random_weights, recipe_for, same_tensors


def read(text):
    return read_settings(parse_config(text, "c.yaml"), "c.yaml")


def test_yaml_values_are_read_as_flags_are():
    text = "lr: 1e-3\nseq-len: 010\nweight_decay: '0.5'\nlower: yes\ntime: 1.5m  # note\n"
    assert read(text) == {
        "lr": 0.001,
        "seq_len": 10,
        "weight_decay": 0.5,
        "lower": True,
        "time": 90,
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hiden: 3", "Did you mean hidden"),
        ("hidden: 2.5", "whole number"),
        ("hidden:", "whole number"),
        ("lr: .nan", "number"),
        ("lr: inf", "number"),
        ("time: " + "9" * 400, "a time"),
        ("hidden: [1, 2]", "one value"),
        ("hidden: 1\nhidden: 2", "second time"),
        ("- hidden", "one setting a line"),
        ("hidden: 'open", "not valid YAML"),
        pytest.param("[" * 5000, "not valid YAML", marks=pytest.mark.slow),
        ("steps: 5\nepochs: 1", "cannot go together"),
        ("cell: !!python/object/apply:print [x]", "one value"),
    ],
)
def test_a_bad_config_names_the_file_and_the_fault(text, words):
    with pytest.raises(UsageError, match=words) as raised:
        read(text)
    assert "c.yaml" in str(raised.value)


def test_a_config_has_a_size_limit():
    Path("big.yaml").write_text("# padding\n" * 20_000)
    with pytest.raises(UsageError, match="100,000"):
        read_config("big.yaml")


texts = st.one_of(st.text(max_size=8), st.integers().map(str), st.floats().map(str))


@given(st.text() | st.text("hiden: -[]{}&*!'\"\n#?|>1"))
def test_any_config_is_read_or_refused_in_words(text):
    with contextlib.suppress(UsageError):
        assert read(text).keys() <= SETTINGS.keys()


@given(st.lists(st.tuples(st.sampled_from(list(SETTINGS)), texts | st.just("true")), max_size=20))
def test_whatever_is_accepted_survives_a_trip_through_yaml(pairs):
    asked = {}
    for key, text in pairs:
        with contextlib.suppress(UsageError):
            asked = overridden(asked, read_settings({key: text}))
    assert read(dump_config(asked)) == asked


@pytest.mark.parametrize("path", sorted(PRESETS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_preset_is_an_ordinary_config(path):
    assert read(path.read_text())


def test_flags_override_the_config_which_overrides_the_preset(cli, story):
    Path("c.yaml").write_bytes(
        b"\xef\xbb\xbfhidden: 12\r\nlayers: 3\r\nepochs: 50\r\nlower: true\r\nout: m"
    )
    cli("train story.txt --preset char-rnn --config c.yaml --layers 1 --steps 2 --no-lower")
    info = cli("info -m m --json").json
    assert (info["cell"], info["hidden"], info["layers"]) == ("lstm", 12, 1)
    assert (info["training"]["steps"], info["text"]["lower"]) == (2, False)


@pytest.mark.parametrize(
    "options", ["--epochs 0.3 --lower", f"{TINY} --lines --steps 9 --dropout 0.3"]
)
def test_show_config_repeats_the_run(cli, story, options):
    cli(f"train story.txt {options} --out first")
    Path("c.yaml").write_text(cli("info -m first --show-config").out)
    cli("train story.txt --config c.yaml --out second")
    assert same_tensors("first", "second")


@pytest.mark.parametrize("null", ["null", "~", "NULL"])
def test_null_in_yaml_means_the_default(cli, story, null):
    Path("c.yaml").write_text(f"out: {null}\nval-file: {null}\ncell: {null}\nsteps: 1")
    result = cli("train story.txt --preset char-rnn --config c.yaml --hidden 8 --json").json
    assert (Path(result["checkpoint"]).parent.name, result["cell"]) == ("checkpoints", "gru")
    assert read("val-file: 'null'") == {"val_file": "null"}


ODD_VALUES = ["0", "1", "1e-300", "0.0000000001", "0.999999", "1e9", "9" * 30, "true", "1.5h"]
ODD_VALUES += ["99999d", "9" * 9 + "d", "sgd", "lstm", "constant", "numpy", "replace", "mixed"]


def reads_back(key, text):
    """Returns whether the setting is accepted. If it is, a checkpoint must give it back."""
    base = recipe_for(random_weights().config).settings()
    try:
        asked = read_settings({key: text})
        recipe = Recipe(**overridden(base, asked))
    except UsageError:
        return False
    if "auto" not in (recipe.backend, recipe.precision):  # A run resolves these before it starts.
        if recipe.classify_only:  # It keeps no setting of a network.
            recipe = Recipe.of(recipe.settings())
        log = RunLog(recipe, asked, ["a.txt"], "0", 100, 10)
        assert RunLog.from_json(json.loads(json.dumps(log.to_json()))) == log
    return True


@pytest.mark.parametrize("key", SETTINGS)
def test_every_setting_that_is_accepted_reads_back_from_a_checkpoint(key):
    assert [text for text in ODD_VALUES if reads_back(key, text)]


@pytest.mark.slow
@pytest.mark.parametrize("key", SETTINGS)
@settings(max_examples=15)
@given(text=texts)
def test_so_does_any_other_value_that_is_accepted(key, text):
    reads_back(key, text)


def test_a_run_with_a_huge_interval_opens_and_resumes(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --save-every 99999d --out m")
    assert cli("train --resume m --steps 3 --json").json["steps"] == 3
