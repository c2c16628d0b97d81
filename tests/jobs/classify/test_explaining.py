"""`classify --explain`"""

import csv
import json
import math
from pathlib import Path

import pytest

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.checkpoint.bag import START
from charrnn.predict.bag_features import Features
from tests.support import ROOT

ROWS = [
    (f"{start} {word} {end}", label)
    for start in ("the parcel was", "my order is", "it came")
    for end in ("today", "again", "at last")
    for label, words in (("good", "lovely großartig"), ("bad", "broken =late"))
    for word in words.split()
]


def trained(**settings):
    texts, labels = zip(*ROWS, strict=True)
    return charrnn.train(text=texts, labels=labels, classify_only=True, **settings)


@pytest.mark.parametrize("settings", [{}, {"lower": True, "letters_only": True}, {"records": True}])
def test_the_reason_is_the_telling_word_as_it_was_typed(settings):
    texts = ["Straße 12, it came  (BROKEN)!", "İt's\nGroßartig, today", "", "broken, is Broken"]
    found = trained(**settings).classify(texts, explain=1)
    words = [[one["text"] for one in row["predicted_because"]] for row in found]
    assert words == [["BROKEN"], ["Großartig"], [], ["broken"]]


def test_the_weights_add_up_to_the_gap_between_the_two_labels():
    model, text = trained(), "broken =late"
    [found] = model.classify(text, explain=9)
    bag = checkpoint_of(model).bag
    features = Features.in_bag(bag)
    vector, gaps = features.counts([text]).weighted(bag.importance), bag.W @ [1, -1]
    # The biases, and the n-grams of nothing but spaces, belong to no word.
    start, space = features.alphabet.encode(START + " ")
    blank = {0, *(int(bag.ngrams.longer(vector.ngram_ids[:1], x)[0]) for x in (start, space))}
    blank.add(int(bag.ngrams.longer(bag.ngrams.longer(vector.ngram_ids[:1], start), space)[0]))
    rest = sum(x * gaps[n] for n, x in zip(*vector[1:], strict=True) if n in blank)
    odds = found["probabilities"]["bad"] / found["probabilities"]["good"]
    weights = [one["weight"] for one in found["predicted_because"]]
    assert len(weights) == 2 and sum(weights) + rest == pytest.approx(math.log(odds), abs=1e-3)


def test_a_single_word_is_cut_into_runs_that_do_not_overlap():
    names = [a + b + end for a in "bdfg" for b in ("ar", "el", "im") for end in ("ovski", "etti")]
    model = charrnn.train(text=names, labels=[1, 2] * 12, classify_only=True)
    pieces = [one["text"] for one in model.classify("Hunovski", explain=9)[0]["predicted_because"]]
    assert pieces[0] == "ovski" and len("".join(pieces)) <= 8


def test_each_kind_of_row_gets_it(cli):
    trained(out="m")
    Path("t.csv").write_text("note\nit is =late\n\n")
    Path("t.jsonl").write_text('{"note": "lovely day"}\n')
    Path("t.txt").write_text("my lovely order\n")
    table = cli("classify t.csv --column note --explain 1").out
    assert next(csv.DictReader(table.splitlines()))["predicted_because"] == "'=late"
    [reason] = json.loads(cli("classify t.jsonl --field note --explain 1").out)["predicted_because"]
    assert reason["text"] == "lovely" and reason["weight"] > 1
    assert cli("classify t.txt --explain 1").out.split("\t")[2:] == ["lovely", "my lovely order\n"]
    assert cli("classify t.txt --explain 1 --unsure 100 --json").json["predicted_because"] == []


def test_it_is_refused_where_there_is_nothing_to_explain(cli):
    trained(out="m")
    Path("t.txt").write_text("lovely\n")
    assert cli("classify t.txt --explain 1 --label good").refused(2, "two labels")
    assert cli("classify t.txt --explain 1 --label-by-file").refused(2, "--explain")
    old = ROOT / "tests" / "data" / "format-2-labels.safetensors"
    assert cli("classify t.txt --explain 1 -m", old).refused(1, "--explain")


@pytest.mark.parametrize("sign", ["👍🏽", "🇫🇷", "ते", "👩\u200d🔬"])
def test_no_piece_ends_inside_what_looks_like_one_character(sign):
    texts = [sign * 2, sign * 3, "aa", "aaa"]
    model = charrnn.train(text=texts, labels=[1, 1, 2, 2], classify_only=True)
    pieces = [one["text"] for one in model.classify(sign * 7, explain=9)[0]["predicted_because"]]
    assert pieces and not any(piece.replace(sign, "") for piece in pieces)
