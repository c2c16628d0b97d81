"""Restoring, against trying every text that the input could have come from."""

import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import charrnn
from charrnn.api.restoring import restorer_for
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.backends.backend import NUMPY
from charrnn.files.text_options import TextOptions
from charrnn.jobs.restore import lattice, names, odds
from charrnn.jobs.restore import restore as restorer
from charrnn.jobs.restore.damage import Damage, Origins
from charrnn.jobs.restore.letters import bare, typed_forms
from charrnn.predict.decoder import Decoder
from charrnn.settings import hardware
from charrnn.settings.hardware import Hardware
from tests.support import (
    CORPORA,
    SMALL,
    as_model,
    finish,
    random_model,
    spawn,
    with_lookback,
    with_tables,
)

LETTERS = "\n aáAlł"
FORMS = {"accents": {"a": "aá", "l": "lł"}, "case": {"a": "aA", "A": "aA"}}
FORMS["fill"] = {"_": LETTERS[1:]}


def model_of(mode="lines", characters=LETTERS, labels=(), **options):
    parts = with_lookback(
        with_tables(random_model(characters, TextOptions(mode, **options), labels))
    )
    parts.weights["output.W"][...] *= 6
    parts.weights["output.b"][0] = -100  # The search gives the unknown symbol no share.
    if labels:
        parts.weights["label_embedding"][...] *= 2
    return as_model(parts)


@pytest.fixture
def exact_search(monkeypatch):
    monkeypatch.setattr(lattice, "WIDTH", 10_000)
    monkeypatch.setattr(lattice, "MARGIN", 1000)
    monkeypatch.setattr(lattice, "_case_costs", lambda _: (0, 0, 0))
    monkeypatch.setattr(restorer, "SLIGHT", np.inf)  # The first search stands.
    monkeypatch.setattr(names.Names, "_remember", lambda *_: None)


def test_a_bare_letter_has_lost_its_marks_and_its_stroke():
    assert "".join(map(bare, "ếłĐøñйǿß한7≠")) == "elDonиoß한7≠"


@pytest.mark.parametrize("label", [None, "x", "y"])
@pytest.mark.parametrize(
    "options",
    [
        {"accents": True},
        {"case": True},
        {"fill": "_"},
        {"spaces": True, "accents": True, "fill": "_"},
    ],
)
def test_it_finds_the_likeliest_example_that_the_input_allows(exact_search, options, label):
    model = model_of(labels={"x": 1, "y": 1} if label else ())
    forms = {old: new for key in options for old, new in FORMS.get(key, {}).items()}
    lines = ["al_a", "laal", "a", "l_l"] if "fill" in options else ["al la", "laal", "a", "l l"]
    for line, found in zip(
        lines, model.restore("\n".join(lines), label=label, **options).split("\n"), strict=True
    ):
        gaps = [[""]] + [["", " "][: 1 + ("spaces" in options)]] * (len(line) - 1)
        choices = [
            [gap + new for gap in own for new in forms.get(old, old)]
            for own, old in zip(gaps, line, strict=True)
        ]
        texts = list(map("".join, itertools.product(*choices)))
        nats = [score.nats for score in model.score_lines(texts, label=label)]
        assert nats[texts.index(found)] == pytest.approx(min(nats), abs=1e-3)


@given(
    st.text("aál Ał_7\n\t😀", max_size=40),
    st.sampled_from(["text", "lines", "records"]),
    st.sets(st.sampled_from(["accents", "case", "spaces"]), min_size=1),
)
def test_it_changes_only_what_its_options_name(text, mode, options):
    def essence(text):
        text = "".join(map(bare, text)) if "accents" in options else text
        text = text.lower() if "case" in options else text
        return text.replace(" ", "") if "spaces" in options else text

    found = model_of(mode, LETTERS + "\r" * (mode == "records")).restore(
        text, **dict.fromkeys(options, True)
    )
    assert essence(found) == essence(text)
    assert all(found.count(kept) >= text.count(kept) for kept in " áł")


@pytest.fixture(scope="module")
def spanish(tmp_path_factory):
    """A model that knows a few lines by heart."""
    lines = (CORPORA / "cuentos.txt").read_text("utf-8")[:700].rpartition(" ")[0]
    path = tmp_path_factory.mktemp("restoring") / "m"
    options = {"hidden": 48, "steps": 150, "lr": 0.02, "dropout": 0, "seed": 1, "backend": "numpy"}
    charrnn.train(text=f"{lines}\n" * 10, ngrams=True, out=path, **options)
    return path, lines + "\n"


def damaged(text):
    return "".join(map(bare, text)).lower().replace(" ", "")


@pytest.mark.slow
def test_a_long_text_comes_back_whole_across_parts_and_batches(spanish, monkeypatch):
    model, text = charrnn.load(spanish[0]), spanish[1] * 3
    monkeypatch.setattr(restorer, "BATCH", 1000)
    assert damaged(text) != text.lower().replace(" ", "")
    assert model.restore(damaged(text), accents=True, case=True, spaces=True) == text
    gaps = "".join("_" if at % 20 == 7 and c != "\n" else c for at, c in enumerate(text))
    assert model.restore(gaps, fill="_") == text


def test_a_change_has_a_cost_only_in_a_text_that_has_lost_little():
    parts = random_model(LETTERS)
    parts.weights["output.W"][...], parts.weights["output.b"][...] = 0, 0
    parts.weights["output.b"][parts.vocabulary.encode("á")] = 1
    assert as_model(parts).restore("aa", accents=True) == "áá"
    assert as_model(parts).restore("aáá", accents=True) == "aáá"


def test_a_model_of_small_letters_keeps_the_capitals_of_its_input():
    parts = random_model("\n aá", TextOptions(lower=True))
    parts.weights["output.b"][parts.vocabulary.encode("á")] = 30
    assert as_model(parts).restore("A a", accents=True) == "Á á"


def test_case_follows_the_letters_that_the_model_knows():
    def origins(char):
        tokenizer = random_model("σςΣΜiIİı", TextOptions("lines")).tokenizer
        return {one.shown for one in Origins(Damage(case=True), tokenizer, dots_count).of(char)}

    dots_count = False
    assert [*map(origins, "ΣµİiI")] == [set("σς"), set(), {"i"}, set("Iİ"), set("iı")]
    dots_count = True
    assert origins("I") == {"ı"}


def test_letters_as_people_type_them():
    forms = ["".join(sorted(typed_forms(letter), key=len)) for letter in "ıİßäøæĳa7"]
    assert forms == ["i", "I", "ss", "aae", "ooe", "ae", "ij", "", ""]
    assert typed_forms("Ü") == {"U", "UE", "Ue"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "typed", "option"),
    [
        ("Die Köchin grüßt Äpfel.", "Die Koechin gruesst Aepfel.", "accents"),
        ("Die Köchin grüßt Äpfel.", "Die Kochin grusst Apfel.", "accents"),
        ("Die Köchin grüßt Äpfel.", "DIE KÖCHIN GRÜSST ÄPFEL.", "case"),
        ("Işıl İzmir kapıyı açtı.", "Isil Izmir kapiyi acti.", "accents"),
        ("Işıl İzmir kapıyı açtı.", "IŞIL İZMİR KAPIYI AÇTI.", "case"),
        ("Işıl İzmir kapıyı açtı.", "işıl i\u0307zmir kapıyı açtı.", "case"),
    ],
)
def test_german_and_turkish(text, typed, option):
    model = charrnn.train(text=f"{text}\n" * 40, steps=100, lr=0.03, val_fraction=0, **SMALL)
    assert model.restore(typed, **{option: True}) == text


def test_the_probability_of_a_change_is_its_share_of_the_readings(exact_search, monkeypatch):
    monkeypatch.setattr(odds, "SURENESS", 1)
    parts, texts = random_model(LETTERS, TextOptions("lines")), ["A a A", "A á A"]
    parts.weights["output.b"][[0, *parts.vocabulary.encode("á")]] = -100, 2
    model = as_model(parts)
    shares = np.exp([-score.nats for score in model.score_lines(texts)])
    shares /= shares.sum()
    [change] = model.restore(texts[0], accents=True, changes=True)
    assert 0.55 < shares[1] < 0.99 and change["probability"] == pytest.approx(shares[1], abs=1e-3)


def test_no_space_parts_a_letter_from_its_mark_and_no_record_is_cut(monkeypatch):
    parts = random_model("\r\n a", TextOptions("records"))
    # Every space adds to the score, so one goes wherever it may.
    monkeypatch.setattr(
        lattice, "_log_probabilities", lambda logits, _: 0 * logits + [0, 0, 0, 1, 0]
    )
    assert as_model(parts).restore("xx\u0301a\u200da", spaces=True) == "x x\u0301 a\u200da"
    spacer = restorer_for(Checkpoint(*parts), Hardware(), print, Damage(spaces=True), None)
    pieces = spacer.restore(["a\n", "a\n", "\na"])
    assert [piece.text for piece in pieces] == ["a\na\n\n", "a"]


@pytest.mark.slow
def test_a_long_input_moves_the_search_to_the_compiled_backend(monkeypatch):
    monkeypatch.setattr(hardware, "STEPS_WORTH_COMPILING", 30)
    used, generate = [], Decoder.generate

    def spy(self, state, *arguments):
        if state.slabs.shape[-1] > 1:  # A rehearsal has one unit.
            used.append(self._network.backend.name)
        generate(self, state, *arguments)

    monkeypatch.setattr(Decoder, "generate", spy)
    saved = Checkpoint(*random_model(LETTERS, dtype="f4"))
    restorer = restorer_for(saved, Hardware(), print, Damage(accents=True), None)
    assert len([*restorer.restore(["la al\n"] * 5)]) == 5
    assert (used[0], used[-1]) == ("numpy", "compiled")


def test_only_restoring_leaves_its_precision_to_the_processor(monkeypatch):
    asked, model = [], as_model(random_model(LETTERS, dtype="f4"))
    monkeypatch.setattr(
        Hardware, "load", lambda _, name, precision, *rest: asked.append(precision) or NUMPY
    )
    model.restore("la al", accents=True)
    assert set(asked) == {"auto"}
    asked.clear()
    model.restore("la al", accents=True, precision="float32")
    model.score("la al")
    model.sample(length=2)
    assert set(asked) == {"float32"}


def test_each_example_is_read_under_its_likeliest_label():
    texts, labels = ["áxx", "ayy", "áx", "ay"] * 8, ["x", "y"] * 16
    model = charrnn.train(text=texts, labels=labels, steps=150, lr=0.03, val_fraction=0, **SMALL)
    assert model.restore("axx\nayy", accents=True) == "áxx\nayy"
    assert model.restore("a", accents=True, label="x") != model.restore(
        "a", accents=True, label="y"
    )


@pytest.mark.slow
def test_files_tables_and_json(cli, spanish):
    path, text = spanish
    plain, options = "".join(map(bare, text)), f"--accents -m {path}"
    Path("a.txt").write_bytes(plain.replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli(f"restore a.txt {options}").out == text
    Path("7.txt").write_text("7")
    assert cli(f"restore 7.txt 7.txt {options}").out == "7\n7"
    lines = cli(f"restore a.txt --json {options}").json_lines
    assert [[line["text"], line["restored"]] for line in lines] == [
        list(pair) for pair in zip(plain.splitlines(), text.splitlines(), strict=True)
    ]
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "t"], [1, plain], [2, ""], [3, "=7"]])
    out = cli(f"restore a.csv --column t {options}").out
    assert [row[2] for row in csv.reader(io.StringIO(out))] == ["restored", text, "", "'=7"]
    Path("b.csv").write_text(out, "utf-8")
    assert cli(f"restore b.csv --column t {options}").refused(1, "restored already")
    Path("a.jsonl").write_text(json.dumps({"t": plain}))
    assert cli(f"restore a.jsonl --field t {options}").json == {"t": plain, "restored": text}
    assert cli(f"restore a.jsonl --field t --json {options}").json["text"] == plain


@pytest.mark.slow
def test_a_pipe_gets_each_line_back_as_it_comes_on_the_compiled_backend(spanish):
    process = spawn("restore - --accents --backend compiled -m", spanish[0])
    for line in spanish[1].splitlines(keepends=True):
        process.stdin.write("".join(map(bare, line)).encode())
        process.stdin.flush()
        assert process.stdout.readline().decode() == line
    assert finish(process)[:2] == (0, "")


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ({}, {}, "Say what the text has lost"),
        ({}, {"fill": "ab"}, "one character"),
        ({}, {"accents": True, "label": "x"}, "no labels"),
        ({"lower": True}, {"case": True}, "without --lower"),
        ({"characters": "\nab"}, {"case": True}, "both capitals"),
        ({"characters": "\nab"}, {"accents": True}, "accented letters"),
        ({"characters": "\nab"}, {"spaces": True}, "with spaces"),
    ],
)
def test_a_job_that_the_model_cannot_do_is_refused(model, options, words):
    with pytest.raises(charrnn.UsageError, match=words):
        model_of(**model).restore("", **options)
