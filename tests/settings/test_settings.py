import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.settings.options import read_settings
from charrnn.settings.recipe import SETTINGS, overridden
from charrnn.settings.yaml_files import PRESETS, dump_config, parse_config, read_config
from charrnn.system.errors import UsageError
from tests.support import TINY, same_tensors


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
        ("[" * 5000, "not valid YAML"),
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
    settings = {}
    for key, text in pairs:
        with contextlib.suppress(UsageError):
            settings = overridden(settings, read_settings({key: text}))
    assert read(dump_config(settings)) == settings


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
