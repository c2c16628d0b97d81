"""A classifier that follows scikit-learn's protocol for estimators, and works without it."""

import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from numbers import Number, Real
from typing import Any, Self

import numpy as np

from charrnn.api.model import Model, checkpoint_of
from charrnn.api.training import train
from charrnn.jobs.classify.classify import Labeller, classify_at_once
from charrnn.jobs.classify.predictions import Predictions
from charrnn.predict.predictor import Predictor
from charrnn.settings.arguments import label_name, several, texts_of
from charrnn.settings.hardware import hardware_in
from charrnn.settings.options import read_option, read_settings
from charrnn.settings.recipe import SETTINGS, WITHOUT_NETWORK
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

PREDICTING = ("unsure", "prior")
OF_FIT = ("files", "text", "labels", "sample_weight", "settings")  # among the arguments of `train`
KEYS = {*SETTINGS, *PREDICTING, *inspect.signature(train).parameters} - {*OF_FIT}
OF_A_NETWORK = KEYS - {*WITHOUT_NETWORK, *PREDICTING, "out", "force", "progress", "on_note"}


class InvalidArgument(UsageError, ValueError):
    """scikit-learn expects a ValueError."""


class Classifier:
    """`settings` are `unsure`, `prior`, and the keyword arguments of `train`, such as `lower=True`.

    It fits a network only if it is given a setting of one, such as `hidden=64`.
    """

    _estimator_type = "classifier"  # for scikit-learn before 1.6
    model_: Model
    classes_: Array
    """The labels in sorted order, of the type that `fit` was given."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self._routing: dict[str, Any] = {"fit": None, "score": None}

    def __repr__(self) -> str:
        return f"Classifier({', '.join(f'{k}={v!r}' for k, v in self._settings.items())})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, **settings: Any) -> Self:
        _require_known(settings)
        self._settings = self._settings | settings
        return self

    def fit(self, X: Iterable[str], y: Iterable[Any], sample_weight: Any = None) -> Self:
        """X has one text for each label in y. A row that lacks either is skipped."""
        _require_known(self._settings)
        settings = {key: value for key, value in self._settings.items() if value is not None}
        settings.setdefault("classify_only", OF_A_NETWORK.isdisjoint(settings))
        texts, labels = _rows(X, y)
        names = _names_of(labels)
        named = [names.get(label) for label in labels]
        with _as_value_errors():
            for key in settings.keys() & PREDICTING:
                read_option(key, settings.pop(key))
            model = train(text=texts, labels=named, sample_weight=sample_weight, **settings)

        given = {name: label for label, name in names.items()}
        classes = [given.get(name, name) for name in model.labels]
        if len({isinstance(one, str) for one in classes}) > 1:  # They could not be sorted.
            classes = list(model.labels)
        self._order = np.argsort(classes)  # The model has "10" before "2".
        self.model_, self.classes_ = model, np.array(classes)[self._order]
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """An array (text, class). An empty text gets the share that each class is expected at."""
        return self._predictions(X).probabilities

    def predict(self, X: Iterable[str]) -> Array:
        """With `unsure`, it is an array of objects, and has None for a text that fits no label."""
        found = self._predictions(X)
        labels = self.classes_[found.probabilities.argmax(axis=1)]
        if self._settings.get("unsure") is not None:
            labels = labels.astype(object)
            labels[found.is_unsure] = None
        return labels

    def score(self, X: Iterable[str], y: Iterable[Any], sample_weight: Any = None) -> float:
        """The accuracy. A row with no true label is skipped, and an unsure one counts as wrong."""
        texts, labels = _rows(X, y)
        pairs = zip(self.predict(texts).tolist(), labels, strict=True)
        is_right = np.array([found in (true, str(true)) for found, true in pairs])
        has_label = [label is not None for label in labels]
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        if weights.shape != is_right.shape:
            raise InvalidArgument("sample_weight needs one number for each text.")
        return float(np.average(is_right, weights=weights * has_label))

    def _predictions(self, X: Iterable[str]) -> Predictions:
        if not hasattr(self, "model_"):
            raise _not_fitted()
        settings = {key: self._settings.get(key) for key in ("backend", "threads", *PREDICTING)}
        if settings["backend"] == "jax":  # That only trains.
            settings["backend"] = None
        settings = read_settings(settings, also=PREDICTING)
        predictor = Predictor(checkpoint_of(self.model_), hardware_in(settings))
        labeller = Labeller(predictor, settings.get("prior", "counts"), (), settings.get("unsure"))
        found = classify_at_once(labeller, texts_of(X))
        in_order = found.probabilities[:, self._order]
        return found._replace(names=self.classes_.tolist(), probabilities=in_order)

    # Only scikit-learn, or a program that uses it, calls the rest. So it is there to be imported.

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        self._routing["fit"] = sample_weight
        return self

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        self._routing["score"] = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method, alias in self._routing.items():
            getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**self._settings)
        clone._routing = dict(self._routing)
        return clone

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        texts = InputTags(one_d_array=True, two_d_array=False, string=True, allow_nan=True)
        return Tags(
            "classifier", TargetTags(required=True), None, ClassifierTags(), input_tags=texts
        )


@contextlib.contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise InvalidArgument(str(error)) from None


@_as_value_errors()
def _require_known(settings: Mapping[str, Any]) -> None:
    read_settings(dict.fromkeys(settings), also=KEYS)


@_as_value_errors()
def _rows(X: Iterable[str], y: Iterable[Any]) -> tuple[list[str], list[Any]]:
    """The texts and their labels, with None for each label that is missing."""
    if y is None:
        raise UsageError("Classifier requires y to be passed, but the target y is None.")
    if hasattr(X, "toarray"):
        raise UsageError("Give the texts themselves, not a sparse matrix from a vectorizer.")
    texts, labels = texts_of(X), [one if label_name(one) else None for one in several(y)]
    if len(texts) != len(labels):
        raise UsageError(f"There are {len(texts):,} texts, but {len(labels):,} labels.")
    if all(label is None for label in labels) or not any(texts):
        raise UsageError("No row has both a text and a label.")
    for label in labels:
        if isinstance(label, Real) and not float(label).is_integer():
            raise UsageError(f"Unknown label type: continuous, as in {label}. Give categories.")
        if not isinstance(label, str | bytes | Number | np.generic | date | None):
            raise UsageError(f"Unknown label type: {label!r:.60}. Give one label, such as a str.")
    return texts, labels


def _names_of(labels: list[Any]) -> dict[Any, str]:
    """A model tidies a label's spaces. Labels that would then be one are told apart by a number."""
    names, spellings = {}, dict[str, str]()
    for label in dict.fromkeys(one for one in labels if one is not None):
        name, number = label_name(label), 1
        while spellings.setdefault(name, str(label)) != str(label):
            number += 1
            name = f"{label_name(label)} ({number})"
        names[label] = name
    return names


def _not_fitted() -> Exception:
    """A program can expect scikit-learn's NotFittedError only if it has imported that."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", AttributeError)
    kind = type("NotFittedError", (InvalidArgument, theirs), {})
    return kind("This Classifier has not been fitted. Call fit(texts, labels) first.")
