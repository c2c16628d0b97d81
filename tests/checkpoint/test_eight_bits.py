import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import charrnn
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.saving import serialize
from tests.support import ROOT

DATA = ROOT / "tests" / "data"
PACKED = DATA / "format-6-eight-bits.safetensors"


@pytest.mark.parametrize("name", ["format-1", "format-6", "format-6-labels"])
def test_each_weight_comes_back_within_half_a_step(name):
    saved = load_checkpoint(DATA / f"{name}.safetensors")
    Path("packed").write_bytes(serialize(saved, in_eight_bits=True))
    before, after = charrnn.load(saved.path).weights, charrnn.load("packed").weights
    for key, values in before.items():
        step = 0 if key.endswith(".b") else np.abs(values).max() / 127
        assert np.abs(after[key] - values).max() <= 0.501 * step
    if tables := saved.weights.ngram_tables:
        ngrams = load_checkpoint("packed").weights.ngram_tables.ngrams
        np.testing.assert_array_equal(ngrams.keys, tables.ngrams.keys)
        np.testing.assert_allclose(ngrams.counts, tables.ngrams.counts, rtol=1e-3)


def test_a_stored_one_still_scores_as_it_did():
    expected = json.loads(PACKED.with_suffix(".json").read_text())
    model = charrnn.load(PACKED)
    assert model.score(files=DATA / "rhyme.txt").loss == pytest.approx(expected["loss"], abs=1e-5)
    assert model.sample("the", temperature=0, length=40) == expected["greedy"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m, t: m.pop("eight_bits"), "should be F32"),
        (lambda m, t: t.pop("weights/output.W.scales"), "shapes"),
        (lambda m, t: t["weights/output.W.scales"].fill(np.inf), "not finite"),
        (lambda m, t: t["weights/output.W"][0].fill(1), "checksum"),
        (lambda m, t: t["weights/ngrams.keys"].fill(65535), "out of order"),
    ],
)
def test_a_damaged_one_is_refused_with_its_fault(cli, change, words):
    with safe_open(PACKED, "numpy") as file:
        metadata, tensors = json.loads(file.metadata()["charrnn"]), load_file(PACKED)
    change(metadata, tensors)
    save_file(tensors, "bad", {"charrnn": json.dumps(metadata)})
    assert cli("sample -m bad").refused(1, "damaged", words)
