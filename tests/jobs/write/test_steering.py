import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from charrnn import UsageError
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.files.text_options import TextOptions
from charrnn.jobs.write.novelty import RunningText
from charrnn.jobs.write.steering import bans, examples
from tests import oracle
from tests.support import as_model, random_model

LINES = TextOptions("lines")


@pytest.fixture
def searching(monkeypatch):
    """A search at once, and so narrow that it has to drop most texts."""
    monkeypatch.setattr(examples, "SEARCH_COST", 1e-9)
    monkeypatch.setattr(examples, "NARROWEST", 128)
    monkeypatch.setattr(examples, "WIDEST", 128)


def chance(model, prefix, text, temperature=1.0, top_k=None, may_be_empty=False):
    """That `text` follows, by the oracle."""
    ids = model.vocabulary.encode("\n" + prefix + text)
    total, is_first = 1.0, model.tokenizer.options.boundary and not (prefix or may_be_empty)
    for row, i in zip(
        oracle.run(model.weights, ids[:-1])[0][len(prefix) :], ids[len(prefix) + 1 :], strict=True
    ):
        p = oracle.softmax(row[1:] / temperature)
        if is_first:  # No example is empty.
            p[0], is_first = 0, False
        p[np.argsort(-p)[top_k or len(p) :]] = 0
        total *= p[i - 1] / p.sum()
    return total


def texts(alphabet, longest):
    return ["".join(t) for n in range(longest + 1) for t in itertools.product(alphabet, repeat=n)]


def distance(drawn, weights):
    counts, total = Counter(drawn), sum(weights.values())
    assert counts.keys() <= {key for key, weight in weights.items() if weight}
    return sum(abs(counts[key] / len(drawn) - w / total) for key, w in weights.items()) / 2


def edits(a, b):
    if not a or not b:
        return len(a + b)
    return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))


def repeats(text, most):
    runs = [text[at : at + most + 1] for at in range(len(text) - most)]
    return len(runs) > len(set(runs))


@pytest.mark.slow
@pytest.mark.parametrize("is_searched", [False, True])
@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"match": ".*cb"}, lambda t: t.endswith("cb")),
        ({"match": "b.*c.?", "prefix": "b", "temperature": 0.6}, lambda t: "c" in t[-2:]),
        ({"match": ".*", "min_length": 4, "avoid": "AB"}, lambda t: len(t) > 3 and "ab" not in t),
        ({"match": ".*[bc]", "top_k": 3}, lambda t: t[-1:] in ("b", "c")),
        ({"match": ".+", "max_repeat": 0}, lambda t: t and not repeats(t, 0)),
        (
            {"match": ".*", "min_distance": 3, "novel_against": "known.txt"},
            lambda t: t and min(edits(t, "ab"), edits(t, "ccab")) > 2,
        ),
    ],
)  # fmt: skip
def test_examples_follow_the_models_distribution_given_the_constraint(
    request, options, holds, is_searched
):
    if is_searched:
        request.getfixturevalue("searching")
    Path("known.txt").write_text("ab\nccab\n")
    model, options = random_model("\nabc", LINES), {"temperature": 1, "prefix": ""} | options
    model.weights.flat[:] *= 2
    prefix, sampling = options["prefix"], (options["temperature"], options.get("top_k"))
    exact = {
        prefix + t: chance(model, prefix, t + "\n", *sampling) for t in texts("abc", 5) if holds(t)
    }
    drawn = as_model(model).samples(12_000, length=5, seed=1, **options)
    assert distance(drawn, exact) < 0.05


@pytest.mark.slow
def test_a_search_keeps_the_lengths_and_labels_that_throwing_away_does(searching):
    parts = random_model("\nabcdef", LINES, labels={"x": 9, "y": 1})
    parts.weights["label_embedding"][:] *= 6
    model = as_model(parts)
    plain = [s for s in model.samples(80_000, length=14, seed=1) if s.endswith("fa")]
    plain = [s for s in plain if s.ending == "stop"]
    drawn = model.samples(4000, length=14, match=".*fa", seed=2)
    for key in (lambda s: min(len(s) // 2, 8), lambda s: s.label):
        assert distance(list(map(key, drawn)), Counter(map(key, plain))) < 0.05
    assert {s.label for s in model.samples(50, match=".*fa", label="y", seed=1)} == {"y"}


@pytest.mark.slow
@pytest.mark.parametrize("stops", [["."], ["..", "b."], ["ab.", "b"]])
@pytest.mark.parametrize("options", [{"match": ".*a.*"}, {"min_length": 2, "avoid": "aaa"}])
def test_running_text_is_steered_up_to_its_stop(searching, stops, options):
    model, exact = random_model("\nab."), Counter()
    model.weights["output.b"][1] = -50  # It writes no line break.
    for text in texts("ab.", 5)[-(3**5) :]:
        ends = [(text.find(s) + len(s), text.find(s)) for s in stops if s in text]
        new, ending = (text[: min(ends)[1]], "stop") if ends else (text, "length")
        if ("a" in new and ends) if "match" in options else (len(new) > 1 and "aaa" not in new):
            exact[new, ending] += chance(model, "", text)
    count = 6000 if "match" in options else 800
    drawn = as_model(model).samples(count, length=5, stop=stops, temperature=1, seed=1, **options)
    lengths = Counter()
    for (new, ending), p in exact.items():
        lengths[len(new), ending] += p
    assert {(s, s.ending) for s in drawn} <= exact.keys()
    assert distance([(len(s), s.ending) for s in drawn], lengths) < 0.05


def test_a_rare_pattern_is_met_by_different_samples():
    model = as_model(random_model("\nabcdef", LINES))
    drawn = model.samples(20, match=".*fedcbafedcba.?", unique=True, seed=1)
    assert len(set(drawn)) == 20
    assert all(re.fullmatch(".*fedcbafedcba.?", s) and s.ending == "stop" for s in drawn)


@pytest.mark.slow
def test_long_samples_from_one_search_do_not_share_their_starts(searching):
    drawn = as_model(random_model("\nabcdef", LINES)).samples(40, match=".{60}fedc", seed=1)
    assert len({sample[:40] for sample in drawn}) == 40


def test_unique_samples_stop_when_there_are_no_more():
    model = as_model(random_model("\nabc", LINES))
    assert sorted(model.samples(99, match="[ab]{2}", unique=True)) == ["aa", "ab", "ba", "bb"]


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 0.8},
        *(
            pytest.param(greedy, marks=pytest.mark.slow)
            for greedy in ({"temperature": 0}, {"top_k": 1})
        ),
    ],
)
def test_prose_copies_and_repeats_no_long_run(sampling):
    model = as_model(random_model("\n abcdefgh"))
    known = model.sample(length=3000, seed=5, **sampling) + model.sample(length=300, seed=6)
    Path("known.txt").write_bytes(known.encode())
    options = {"max_copy": 4, "max_repeat": 5, "avoid": "A B", "novel_against": "known.txt"}
    pieces = list(model.stream("abcabc", length=200, seed=1, **options, **sampling))
    text = "".join(pieces)
    assert (len(text), len(pieces) > 5, repeats(text, 5)) == (206, True, False)
    assert "a b" not in text[6:]
    assert not any(text[at : at + 5] in known for at in range(6, 202))
    assert any(text[at : at + 4] in known for at in range(6, 202))


def test_greedy_prose_is_unchanged_where_no_constraint_touches_it():
    model = as_model(random_model())
    assert model.sample(length=99, temperature=0, avoid="?") == model.sample(
        length=99, temperature=0
    )


def test_short_prose_that_must_be_new_gets_more_than_one_try():
    model = as_model(random_model())
    assert len(set(model.samples(120, length=3, unique=True, avoid="?", seed=1))) == 120


def test_a_model_of_letters_avoids_a_word_as_it_would_spell_it():
    model = as_model(random_model(" ab", TextOptions(letters_only=True)))
    assert "a a" in model.sample(seed=1, length=99, avoid="?")
    assert "a a" not in model.sample(seed=1, length=99, avoid="a-a")


def test_prose_that_cannot_go_on_says_so():
    with pytest.raises(UsageError, match="--max-repeat left no way"):
        as_model(random_model()).sample(max_repeat=1)


@pytest.mark.parametrize("most", [0, 1, 3, 9])
def test_the_index_of_copies_finds_every_follower_and_no_other(monkeypatch, most):
    monkeypatch.setattr(bans, "CHUNK", 16)
    random = np.random.default_rng(0)
    known = ["".join(random.choice(list("ab€"), size)) for size in (2, 300, 15, 16, 1, 40)]
    tails = [t[at - 12 : at] for t in known for at in range(12, len(t))] + texts("ab", 3)
    tails = [tail for tail in tails if "€" not in tail] + [t[:9] for t in known if "€" not in t[:9]]
    for tail, banned in zip(
        tails, bans.Copies(most, RunningText(zip(known)), Vocabulary("ab"))(tails), strict=True
    ):
        runs = {c: (tail + c)[-most - 1 :] for c in "ab" if len(tail) >= most}
        assert set(banned) & set("ab") == {c for c in runs if any(runs[c] in t for t in known)}


@pytest.mark.parametrize(
    ("word", "text", "banned"),
    [
        ("ASS", "a", "ß"),
        ("aß", "As", "sSß"),
        ("ος", "Ο", "σςΣ"),
        ("si", "S", "iIİı"),
        ("sa", "ß", "aA"),
    ],
)
def test_a_word_is_avoided_in_every_letter_case(word, text, banned):
    [found] = bans.Avoided([word], Vocabulary("aAsSßσςΣΟiIİı"))([text])
    assert set(found) == set(banned)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"match": ".*z"}, "cannot spell.*never seen 'z'"),
        ({"match": "A.*"}, "Use lower case"),
        ({"match": "[A-Z].*"}, "Use lower case"),
        ({"match": ".*ab.*", "stop": "ab"}, "ends before --stop"),
        ({"match": r"\d+"}, "cannot spell"),
        ({"match": "b.*", "prefix": "a"}, "starts with the prefix"),
        ({"match": ".*c", "stop": "c"}, "ends a sample"),
        ({"match": "a{3}", "min_length": 4}, "as long as --min-length"),
        ({"match": "a{9}", "length": 8}, "needs 9 new characters"),
        ({"min_length": 9, "length": 8}, "over --length"),
        ({"match": "ab|ba|cab", "top_k": 1}, "--top-k rules out"),
        ({"match": ".*ab", "avoid": "AB"}, "--avoid rules out.*for --match"),
        ({"min_distance": 2}, "needs --novel-against"),
        ({"max_copy": 2}, "needs --novel-against"),
        ({"avoid": ""}, "needs some text"),
    ],
)
def test_what_cannot_be_met_is_refused_with_the_cause(options, words):
    with pytest.raises(UsageError, match=words):
        as_model(random_model("\nabc", LINES)).samples(50, seed=1, **options)


@pytest.mark.parametrize("prefix", ["", "b"])
def test_completions_are_the_likeliest_examples_with_their_probabilities(prefix):
    model = random_model("\nabc", LINES)
    exact = Counter(
        {prefix + t: chance(model, prefix, t + "\n", may_be_empty=True) for t in texts("abc", 4)}
    )
    del exact[""]  # Nothing is not an example.
    found = as_model(model).complete(prefix, top=12, length=4)
    assert list(found) == [text for text, _ in exact.most_common(12)]
    assert list(found.values()) == pytest.approx([exact[text] for text in found], rel=1e-4)


@pytest.mark.parametrize("label", [None, "y"])
def test_completions_average_over_labels_as_next_does(label):
    parts = random_model("\nabc", LINES, labels={"x": 3, "y": 1, "z": 2})
    parts.weights["label_embedding"][:] *= 6
    parts.weights["output.b"][0] = -100  # As in a trained model, the unknown symbol has no chance.
    model = as_model(parts)
    for text, p in model.complete("ab", label=label).items():
        steps = [
            model.next(text[:n], label=label)[(text + "\n")[n]] for n in range(2, len(text) + 1)
        ]
        assert p == pytest.approx(np.prod(steps), rel=1e-4)


def test_running_text_is_completed_to_the_end_of_the_word_or_to_the_stop():
    parts = random_model("\n ab.")
    model = as_model(parts)
    for stop, endings in (((), "\n ."), ([".", "  "], [".", "  "])):
        found = model.complete("\na", stop=stop, top=5)
        assert len(found) == 5
        for text, p in found.items():
            own = [end for end in endings if not (stop and text[-1] == end[0] == " ")]
            assert p == pytest.approx(sum(chance(parts, "a", text[2:] + e) for e in own), rel=1e-4)
    assert all(re.fullmatch("a [ab]+", text) for text in model.complete("a "))
