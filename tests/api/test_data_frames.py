"""Texts and labels from lists, NumPy and pandas, and the estimator for scikit-learn."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.files.text_options import TextOptions
from tests.support import (
    CORPORA,
    SMALL,
    as_model,
    random_model,
    same_tensors,
    town_rows,
    with_lookback,
    with_tables,
)

NAMES, COUNTRIES = town_rows()
QUICK = SMALL | {"steps": 5}
WORDS, SIZES = ["aa", "aaa", "bb", "bbb", "cc", "ccc"], [10, 10, 2, 2, 1, 1]


def test_texts_and_labels_train_as_their_table_does():
    header, *rows = (CORPORA / "towns.csv").read_bytes().splitlines(keepends=True)
    Path("t.csv").write_bytes(b"".join([header, *rows[::10]]))
    charrnn.train("t.csv", column="town", label_column="country", out="a", **QUICK)
    notes, texts = [], [*NAMES[::10], None, np.nan, "Lima"]
    labels = [*COUNTRIES[::10], "Peru", "Peru", np.nan]
    charrnn.train(
        text=np.array(texts, object), labels=labels, out="b", on_note=notes.append, **QUICK
    )
    assert same_tensors("a", "b") and any("1 row(s)" in note for note in notes)
    assert charrnn.train(text=texts, labels=labels, resume="b", steps=6).training["steps"] == 6


def test_a_string_with_line_breaks_or_quotes_is_one_example():
    model = charrnn.train(text=['a\r\n\n"b"', "e\u0301\u2028,"], labels=[True, " x  y"], **QUICK)
    assert (model.mode, model.labels) == ("records", {"True": 1, "x y": 1})
    assert "é" in model.vocabulary
    runs = charrnn.compare(text=WORDS, labels=SIZES, cell=["rnn", "gru"], **QUICK)
    assert [run["model"].classify("bb")[0]["label"] for run in runs] == ["2", "2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"text": ["a", "b"], "labels": ["x"]}, "2 texts, but 1 labels"),
        ({"files": "a.txt", "labels": ["x"]}, "Leave out files"),
        ({"text": ["a"], "labels": ["x"], "val_file": "a"}, "Leave out val_file"),
        ({"text": [3], "labels": ["x"]}, "must be a string"),
        ({"text": np.array([["a", "b"]]), "labels": ["x"]}, "one column"),
    ],
)
def test_mistakes_with_texts_and_labels(arguments, words):
    with pytest.raises(charrnn.UsageError, match=words):
        charrnn.train(**arguments)


@pytest.mark.slow
def test_the_empty_cells_of_pandas_are_empty_texts():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"word": [*WORDS, None], "size": [*SIZES, 1]}, index=range(7, 0, -1))
    model = charrnn.train(text=frame["word"], labels=frame["size"], **QUICK)
    for column in (frame["word"], frame["word"].astype("string"), frame[["word"]]):
        assert [one["label"] for one in model.classify(column)] == [*map(str, SIZES), None]
        assert [one.characters for one in model.score_lines(column)] == [3, 4] * 3 + [0]


def test_the_estimator_gives_labels_back_as_it_got_them():
    fitted = pickle.loads(pickle.dumps(charrnn.Classifier(**QUICK).fit(WORDS, SIZES)))
    assert fitted.classes_.tolist() == [1, 2, 10] and fitted.predict(WORDS).tolist() == SIZES
    known, empty = fitted.predict_proba(["aab", None])
    by_name = fitted.model_.classify("aab")[0]["probabilities"]
    assert known.tolist() == pytest.approx([by_name[name] for name in ("1", "2", "10")])
    assert empty.tolist() == pytest.approx([1 / 3] * 3)
    assert fitted.predict_proba([]).shape == (0, 3)
    assert fitted.score(WORDS, [10, 10, 2, 1, 1, 2]) == pytest.approx(4 / 6)
    with pytest.raises(charrnn.UsageError, match="fit"):
        charrnn.Classifier().predict(["a"])


@pytest.mark.slow
def test_the_estimator_does_not_import_scikit_learn():
    code = "import charrnn, sys; charrnn.Classifier(steps=1).fit(['a', 'b'], [0, 1]).predict(['a'])"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules"], check=True
    )


@pytest.mark.slow
def test_the_estimator_works_in_a_pipeline_under_cross_validation():
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("sklearn")
    from sklearn.base import is_classifier
    from sklearn.compose import make_column_transformer
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline

    frame, estimator = pandas.read_csv(CORPORA / "towns.csv"), charrnn.Classifier(**QUICK)
    assert is_classifier(estimator)
    assert cross_val_score(estimator, frame["town"], frame["country"], cv=2).min() > 0.55
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["town"])), estimator)
    search = GridSearchCV(pipeline, {"classifier__hidden": [8]}, scoring="neg_log_loss", cv=2)
    assert search.fit(frame, frame["country"]).best_score_ > -1.3
    assert search.best_estimator_[-1].model_.training["settings"]["hidden"] == 8
    assert search.score(frame, frame["country"]) > search.best_score_


@pytest.mark.parametrize("mode", ["text", "lines"])
@pytest.mark.parametrize("cell", ["lstm", "gru-residual"])
def test_states_are_the_last_h_of_the_top_layer(cell, mode):
    parts = with_lookback(with_tables(random_model(text=TextOptions(mode), cell=cell)))
    random, model = np.random.default_rng(0), as_model(parts)
    texts = ["".join(random.choice([*"abcd?"], size)) for size in random.integers(1, 40, 300)]
    states = model.states([*texts, None], threads=2)
    assert states.shape == (301, 5) and states[-1].any() == (mode == "lines")
    for text, state in zip(texts[::10], states[::10], strict=False):
        np.testing.assert_allclose(state, model.gates(text).layers[-1]["h"][-1], atol=1e-4)
    assert model.states([]).shape == (0, 5)


def test_states_are_read_under_the_likeliest_label_unless_one_is_given():
    model = charrnn.train(text=WORDS, labels=SIZES, **QUICK)
    for word, size, state in zip(WORDS, SIZES, model.states(WORDS), strict=True):
        own, other = (
            model.states(word, label=label)[0] for label in (size, 2 if size == 10 else 10)
        )
        expected = model.gates(word, label=size).layers[-1]["h"][-1]
        np.testing.assert_allclose([state, own], [expected] * 2, atol=1e-4)
        assert np.abs(other - own).max() > 1e-3
