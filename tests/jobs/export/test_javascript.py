"""`export --format js`, run by Node where that is installed."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.engine.cells import BUILT_IN
from charrnn.files.text_options import TextOptions
from charrnn.predict import passages
from tests.support import (
    CORPORA,
    ROOT,
    SMALL,
    as_model,
    random_model,
    town_rows,
    with_lookback,
    with_tables,
)

NODE = shutil.which("node")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not NODE, reason="needs Node")]
# Each call is [name, ...arguments]. An error comes back as its message.
CALLER = """
import * as model from "./model.mjs";
import { readFileSync } from "node:fs";
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(([name, ...given]) => {
  try { return given.length ? model[name](...given) : model[name]; }
  catch (error) { return { error: error.message }; }
})));
"""
AWKWARD = "\ufeffAb, c😀e\u0301 ΟΔΟΣ\r\n \r\n a\u00adb\u200cc \u200d!\x1c\n%\nb a\n\n\n%\n  ab"


def in_node(model, *calls):
    model.export("model.mjs", "js", force=True)
    Path("caller.mjs").write_text(CALLER)
    done = subprocess.run(
        [NODE, "caller.mjs"], input=json.dumps(calls).encode(), capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return json.loads(done.stdout)


def require_agreement(model, text, **label):
    greedy = {"length": 12, "temperature": 0} | label
    *nexts, score, sample = in_node(
        model,
        *(["next", prefix, label] for prefix in ("", text)),
        ["score", text, label],
        ["sample", {"prefix": text} | greedy],
    )
    for prefix, entries in zip(("", text), nexts, strict=True):
        found = {entry["char"]: entry["probability"] for entry in entries}
        assert found == pytest.approx(model.next(prefix, **label), abs=3e-4)
        assert [*found.values()] == sorted(found.values(), reverse=True)
        assert sum(entry["end"] for entry in entries) == (model.mode != "text")
    expected = model.score(text, **label)
    assert score == pytest.approx({key: getattr(expected, key) for key in score}, abs=1e-3)
    assert (model.labels and not label) or sample == model.sample(text, **greedy)


@pytest.mark.parametrize("cell", BUILT_IN)
def test_every_cell_with_layers_and_tables(cell):
    require_agreement(as_model(with_tables(random_model(cell=cell, hidden=9))), "abc dab?\ncab ba")


@pytest.mark.parametrize("alphabet", ["", "".join(map(chr, range(0x4E00, 0x4F20)))])
@pytest.mark.parametrize("lookback", [1, 25, 500])
def test_looking_back(alphabet, lookback):
    parts = with_lookback(with_tables(random_model("\n abcd" + alphabet)), lookback)
    require_agreement(as_model(parts), "abc dab?\ncab ba" * 4 + "a" * 30 + "?? a")


@pytest.mark.parametrize("temperature", [0.5, 0.9])
@pytest.mark.parametrize("prefix", ["ab cd ac", "abcd " * 5])
def test_a_temperature_treats_the_votes_as_in_python(prefix, temperature):
    model = as_model(with_lookback(random_model()))
    options = {"length": 3, "temperature": temperature}
    calls = (["sample", options | {"prefix": prefix, "seed": seed}] for seed in range(4000))
    drawn, expected = in_node(model, *calls), model.samples(40_000, prefix, seed=1, **options)
    for place in (-3, -2, -1):
        shares = [
            [np.mean([text[place] == char for text in texts]) for char in "\n abcd"]
            for texts in (drawn, expected)
        ]
        assert shares[0] == pytest.approx(shares[1], abs=0.03)


@pytest.mark.parametrize("alphabet", ["\n aA.?”", "\n a", "a。」", "\n\tab.,;:xyz0123456789"])
@pytest.mark.parametrize("seed", range(3))
def test_a_passage_starts_and_ends_as_in_python(alphabet, seed):
    model = as_model(random_model(alphabet, seed=seed))
    greedy, *texts = in_node(
        model,
        ["sample", {"temperature": 0}],
        *(["sample", {"temperature": 3, "seed": seed}] for seed in range(20)),
        *(
            ["sample", {"temperature": 3, "seed": n, "length": 1300, "prefix": "a"}]
            for n in range(20)
        ),
        *(["sample", {"temperature": 3, "seed": n, "prefix": "a"}] for n in range(20)),
    )
    assert greedy == model.sample(temperature=0)
    assert all(len(text) >= 500 and text[0] != "\n" for text in texts[:20])
    for long, passage in zip(texts[20:40], texts[40:], strict=True):
        end = passages.passage_end(long[1 : 1 + passages.LONGEST], 0, alphabet) or passages.LONGEST
        assert passage == long[: 1 + end]


def test_the_people_of_a_prefix_are_lifted_as_in_python():
    model = as_model(with_lookback(random_model("\n ,.ABab")))
    options = {"prefix": "b, Abb a. Baa Bab, Aab. a", "length": 250}
    drawn = in_node(model, *(["sample", options | {"seed": seed}] for seed in range(300)))
    expected = model.samples(600, seed=1, **options)
    for name in "Abb", "Baa", "Bab", "Aab":
        counts = [np.mean([text.count(name) for text in texts]) for texts in (drawn, expected)]
        assert counts[0] == pytest.approx(counts[1], rel=0.1)


@pytest.mark.parametrize(
    "options", [{"label": "Japan"}, {"label": "Japan", "guidance": 0}, {"prefix": "Ka"}]
)
def test_guidance_and_the_label_of_a_prefix_are_as_in_python(options):
    names, countries = town_rows()
    model = charrnn.train(text=names, labels=countries, steps=150, **SMALL | {"batch": 32})
    drawn = in_node(model, *(["sample", options | {"seed": seed}] for seed in range(1500)))
    shares = [
        np.mean([answer["label"] == "Japan" for answer in model.classify(texts)])
        for texts in (drawn, model.samples(3000, seed=1, **options))
    ]
    assert all(drawn) and shares[0] == pytest.approx(shares[1], abs=0.05)


def test_every_operation_of_an_equation_file():
    Path("odd.cell").write_text(
        "a = relu(Wa @ x - (Ua @ h_prev - ba)) / (1 + exp(-m_prev) * k1)\n"
        "m = tanh(norm(a) - -sqrt(1 + a ** 2)) - max(m_prev - 0.5, softplus(-a)) * 0.25\n"
        "h = tanh(m * (2 + m) ** -2 + Uh @ (m * h_prev) + bh)\n"
    )
    model = charrnn.train(CORPORA / "cuentos.txt", cell="odd.cell", steps=5, layers=2, **SMALL)
    require_agreement(model, "la casa")
    assert "odd" not in Path("model.mjs").read_text()


@pytest.mark.parametrize(
    "options",
    [
        TextOptions(),
        TextOptions("text", True, True, True),
        TextOptions("text", False, True),
        TextOptions("lines", lower=True),
        TextOptions("records"),
        TextOptions("records", letters_only=True, whole_words=True),
        TextOptions("records", record_separator="%"),
    ],
)
def test_text_is_read_as_in_python(options):
    characters = "\n\r Aabcéς\u200c😀"
    characters = characters if options.mode == "records" else characters.replace("\r", "")
    require_agreement(as_model(random_model(characters, options, embed=0)), AWKWARD)


@pytest.mark.parametrize("embed", [0, 8])
def test_labels(embed):
    options = SMALL | {"embed": embed, "column": "town", "label_column": "country"}
    model = charrnn.train(CORPORA / "towns.csv", ngrams=True, steps=60, **options)
    require_agreement(model, "Turku\nKa")
    require_agreement(model, "Ka", label="Japan")
    names, found, empty = in_node(model, ["labels"], ["classify", " Kemi\n"], ["classify", " "])
    assert (names, empty) == (list(model.labels), [])
    expected = model.classify(" Kemi\n")[0]["probabilities"]
    assert {e["label"]: e["probability"] for e in found} == pytest.approx(expected, abs=3e-4)
    assert found[0]["label"] == next(iter(expected))


@pytest.mark.parametrize("is_old", [False, True])
def test_it_classifies_as_python_does(is_old):
    names, countries = town_rows()
    model = charrnn.load(ROOT / "tests" / "data" / "format-2-labels.safetensors")
    if not is_old:
        texts, labels = [*names[::2], "ßΟΣ😀", "ßΟΣ😀 a"], [*countries[::2], "Italy", "Italy"]
        model = charrnn.train(text=texts, labels=labels, steps=60, **SMALL)
    texts = [*names[1::8], "KEMI", "kemi", "ßος😀", "面", "Ka 1" * 8, "Ka 1" * 8 + "a", AWKWARD]
    calls = (["classify", text] for text in texts)
    for found, expected in zip(in_node(model, *calls), model.classify(texts), strict=True):
        by_label = {entry["label"]: entry["probability"] for entry in found}
        assert by_label == pytest.approx(expected["probabilities"], abs=1e-3)


def test_a_sample_draws_its_label_by_how_likely_it_is_after_the_prefix():
    parts = random_model(text=TextOptions("lines"), labels={"x": 1, "y": 1})
    parts.weights["label_embedding"][...] *= 10  # So the two labels write different texts.
    parts.weights["output.W"][...] *= 10
    model, prefix, draws = as_model(parts), "aaaa", 2000
    options = {"prefix": prefix, "length": 1, "temperature": 1}
    samples = in_node(model, *(["sample", options | {"seed": seed}] for seed in range(draws)))
    found = np.array([samples.count(prefix + char) for char in "abcd"]) / draws

    def expected(**label):
        return np.array([model.next(prefix, **label)[char] for char in "abcd"])

    by_count = (expected(label="x") + expected(label="y")) / 2
    assert np.abs(found - expected()).max() < 0.04 < np.abs(found - by_count).max()


def test_samples_follow_the_distribution_and_their_seeds():
    model = as_model(random_model("\n😀𝄞abc"))
    options = {"prefix": "a😀", "length": 1, "temperature": 0.5, "topK": 4, "topP": 0.9}
    drawn = in_node(model, *(["sample", options | {"seed": seed}] for seed in [*range(3000), 7]))
    assert drawn[-1] == drawn[7]
    expected = model.samples(20_000, "a😀", length=1, temperature=0.5, top_k=4, top_p=0.9, seed=1)
    assert set(drawn) == set(expected) and 1 < len(set(drawn)) <= 4
    for text in set(drawn):
        assert drawn.count(text) / 3001 == pytest.approx(expected.count(text) / 20_000, abs=0.03)
    whole, cut = in_node(model, *(["sample", {"seed": 1, "stop": s}] for s in (None, ["😀a", "?"])))
    assert 500 <= len(whole) < 700 and cut == whole[: whole.index("😀a")]


def test_mistakes_are_refused_by_name():
    mistakes = {"top_k": 3, "topK": 0, "topP": 2, "length": 1.5, "temperature": -1, "seed": "a"}
    mistakes |= {"stop": "", "label": "x", "prefix": 3}
    calls = [["sample", {key: value}] for key, value in mistakes.items()]
    found = in_node(as_model(random_model()), *calls, ["classify", "a"], ["sample", "it has"])
    for word, result in zip([*mistakes, "labels", "object"], found, strict=True):
        assert word in result["error"]


def test_it_takes_three_bytes_a_parameter_and_holds_no_path(cli, story):
    Path("secret").mkdir()
    shutil.copy("story.txt", "secret/diary.txt")
    cli("train secret/diary.txt --hidden 256 --ngrams --steps 1 --out secret/m")
    for kind in ("html", "js"):
        cli(f"export -m secret/m --format {kind} --out out --force")
        text = Path("out").read_text("utf-8")
        assert not any(word in text for word in ("secret", "diary", str(Path.cwd())))
    assert len(text.encode()) < 3 * charrnn.load("secret/m").parameters
    as_model(random_model()).export("least", "js")
    assert Path("least").stat().st_size < 35_000


def test_a_ready_model_keeps_its_eight_bits_and_loses_nothing(ready_models):
    require_agreement(model := charrnn.load("english"), "It was a dark night, and Mr. Holmes")
    assert Path("model.mjs").stat().st_size < 1.5 * model.parameters


def test_weights_of_any_size_survive():
    parts = random_model()
    parts.weights["layers.1.U"][...], parts.weights["output.b"][1] = 0, -1e3
    parts.weights["layers.0.b"][...] = np.float32(1e-42)
    [entries] = in_node(as_model(parts), ["next", "ab"])
    found = {entry["char"]: entry["probability"] for entry in entries}
    assert found == pytest.approx(as_model(parts).next("ab"), abs=3e-4)


def test_a_model_with_no_network_classifies_and_refuses_the_rest_by_name():
    names, countries = town_rows()
    model = charrnn.train(text=names[::4], labels=countries[::4], classify_only=True, lower=True)
    found, *refusals = in_node(
        model, ["classify", "KEMIJOKI"], ["sample", {}], ["next", "a"], ["score", "a"]
    )
    expected = model.classify("KEMIJOKI")[0]["probabilities"]
    assert {one["label"]: one["probability"] for one in found} == pytest.approx(expected, abs=3e-4)
    assert all("--classify-only" in one["error"] for one in refusals)
