"""`Classifier`, alone and in scikit-learn."""

import numpy as np
import pytest

import charrnn
from charrnn import Classifier
from tests.support import town_rows

WORDS, SIZES = ["aa", "aaa", "bb", "bbb", "cc", "ccc"], [10, 10, 2, 2, 1, 1]
NAMES, COUNTRIES = (np.array(column[::3]) for column in town_rows())


def test_it_fits_a_network_only_if_it_is_given_a_setting_of_one():
    for settings in ({}, {"lower": True, "seed": 1, "hidden": None, "prior": "uniform"}):
        with pytest.raises(charrnn.UsageError, match="--classify-only"):
            Classifier(**settings).fit(WORDS, SIZES).model_.sample()
    assert Classifier(steps=1).fit(WORDS, SIZES).model_.sample(seed=1, length=3)


def test_labels_that_differ_in_spacing_stay_apart():
    labels = ["a b", "a b", "a  b", "a  b", " a b", " a b"]
    assert Classifier().fit(WORDS, labels).predict(WORDS).tolist() == labels


def test_score_skips_a_row_with_no_label():
    fitted = Classifier().fit(WORDS, [10.0, 10.0, 2.0, 2.0, 1.0, np.nan])
    assert fitted.score(WORDS, [10, np.nan, None, 2, 1, 2]) == 3 / 4
    assert fitted.score(WORDS, [10, np.nan, None, 2, 1, 2], [1, 9, 9, 1, 1, 3]) == 1 / 2


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Classifier().set_params(hiden=3), "Did you mean hidden"),
        (lambda: Classifier(hiden=3).fit(WORDS, SIZES), "Did you mean hidden"),
        (lambda: Classifier(unsure=101).fit(WORDS, SIZES), "--unsure"),
        (lambda: Classifier().fit(["a", "b"], [0.5, 1.5]), "continuous"),
        (lambda: Classifier().fit(["a", "b"], [[0, 1], [1, 0]]), "one label"),
        (lambda: Classifier().fit([], []), "No row"),
        (lambda: Classifier().fit(WORDS, SIZES, [1]), "one number for each"),
        (lambda: Classifier().fit(WORDS, SIZES, [-1] * 6), "none negative"),
        (lambda: Classifier().fit(WORDS, SIZES).score(WORDS, SIZES, [1]), "one number for each"),
        (lambda: Classifier().fit(["a", "b"], [object(), object()]), "one label"),
        (lambda: Classifier().predict(WORDS), "not been fitted"),
    ],
)
def test_a_mistake_is_a_usage_error_and_a_value_error(mistake, words):
    with pytest.raises(ValueError, match=words) as caught:
        mistake()
    assert isinstance(caught.value, charrnn.UsageError)


def test_unsure_and_prior_act_as_in_classify():
    texts, fitted = ["Kemijoki", "4471 0092"], Classifier(unsure=5).fit(NAMES[30:], COUNTRIES[30:])
    assert fitted.predict(texts).tolist() == ["Finland", None]
    assert fitted.score(texts, ["Finland", "Italy"]) == 0.5
    found = fitted.set_params(prior="uniform").predict_proba(["Kemi", ""])
    expected = fitted.model_.classify("Kemi", prior="uniform")[0]["probabilities"]
    np.testing.assert_allclose(found, [[expected[x] for x in fitted.classes_], [1 / 6] * 6])


def test_a_heavier_row_wins_and_one_of_no_weight_is_not_learned():
    texts, labels = ["Anna", "Anna", "Bert", "Bert", "Carl"] * 2, ["x", "y", "x", "y", "z"] * 2
    fitted = Classifier(lower=True).fit(texts, labels, [9, 1, 1, 9, 0] * 2)
    assert fitted.predict(["Anna", "Bert"]).tolist() == fitted.classes_.tolist() == ["x", "y"]


def test_weights_that_even_the_labels_leave_a_uniform_prior_nothing_to_do():
    fitted = Classifier().fit(["aa", "aab", "aac", "bb"], [1, 1, 1, 2], [1, 1, 1, 3])
    usual = fitted.predict_proba(["ab"])
    np.testing.assert_allclose(
        fitted.set_params(prior="uniform").predict_proba(["ab"]), usual, 1e-5
    )


@pytest.mark.slow
def test_pandas_and_polars_give_what_lists_do():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    fitted = Classifier().fit(polars.DataFrame({"word": WORDS}), polars.Series(SIZES))
    assert fitted.predict(polars.DataFrame({"word": WORDS})).tolist() == SIZES
    assert fitted.score(WORDS, pandas.array([10, None, 2, 2, 1, 2], "Int64")) == 4 / 5


@pytest.mark.slow
def test_weights_are_routed_through_a_pipeline_in_a_grid_search():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.exceptions import NotFittedError
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    with pytest.raises(NotFittedError):
        Classifier().predict(WORDS)
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = Classifier().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(estimator.set_score_request(sample_weight=True))
        search = GridSearchCV(pipeline, {"classifier__prior": ["counts", "uniform"]}, cv=2)
        search.fit(NAMES, COUNTRIES, sample_weight=COUNTRIES != "Italy")
    assert "Italy" not in search.classes_ and search.best_score_ > 0.5


class OfNumbers(Classifier):
    """scikit-learn's checks give rows of numbers. This spells each row as a text."""

    @staticmethod
    def spelled(X):
        if hasattr(X, "toarray") or np.asarray(X).dtype.kind == "U":
            return X
        rows = np.nan_to_num(np.asarray(X).astype(float)).reshape(len(np.asarray(X)), -1)
        words = (
            [f"{chr(97 + n) * 2}{2 * x:.0f}{chr(97 + n)}" for n, x in enumerate(r)] for r in rows
        )
        return list(map(" ".join, words))

    def fit(self, X, y, sample_weight=None):
        return super().fit(self.spelled(X), y, sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(self.spelled(X), y, sample_weight)

    def _predictions(self, X):
        return super()._predictions(self.spelled(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = type(tags.input_tags)(allow_nan=True)
        return tags


NOT_FOR_TEXT = {
    *("check_n_features_in", "check_n_features_in_after_fitting", "check_classifiers_train"),
    *("check_fit1d", "check_fit2d_predict1d", "check_estimators_empty_data_messages"),
    "check_complex_data",
    "check_do_not_raise_errors_in_init_or_set_params",  # It takes **settings for a setting.
    "check_supervised_y_2d",  # One column of labels gets no warning.
    "check_sample_weight_equivalence_on_dense_data",  # A weight of 2 is not quite two copies.
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks_pass_as_far_as_they_apply_to_text():
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    results = checks.check_estimator(OfNumbers(), on_fail=None, on_skip=None)
    assert sum(one["status"] == "passed" for one in results) > 40
    assert {one["check_name"] for one in results if one["status"] == "failed"} <= NOT_FOR_TEXT
