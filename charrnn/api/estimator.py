"""A classifier that follows scikit-learn's protocol for estimators, without importing it."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from charrnn.api.model import Model, checkpoint_of
from charrnn.api.training import train
from charrnn.jobs.classify.classify import probabilities_of
from charrnn.predict.predictor import Predictor
from charrnn.settings.arguments import label_name, several, texts_of
from charrnn.settings.hardware import hardware_in
from charrnn.settings.options import read_settings
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError


class Classifier:
    """`settings` are the keyword arguments of `train`, such as `hidden=64` or `seed=1`."""

    _estimator_type = "classifier"  # for scikit-learn before 1.6
    model_: Model
    classes_: Array
    """The labels in sorted order, of the type that `fit` was given."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def __repr__(self) -> str:
        return f"Classifier({', '.join(f'{k}={v!r}' for k, v in self._settings.items())})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, **settings: Any) -> Self:
        self._settings = self._settings | settings
        return self

    def fit(self, X: Iterable[str], y: Iterable[Any]) -> Self:
        """X has one text for each label in y. A row that lacks either is skipped."""
        labels = several(y)
        model = train(text=X, labels=labels, **self._settings)
        given = {label_name(label): label for label in labels}
        classes = [given.get(name, name) for name in model.labels]
        if len({isinstance(one, str) for one in classes}) > 1:  # They could not be sorted.
            classes = list(model.labels)
        self._order = np.argsort(classes)  # The model has "10" before "2".
        self.model_, self.classes_ = model, np.array(classes)[self._order]
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """An array (text, class). An empty text gets the share that each class had in training."""
        if not hasattr(self, "model_"):
            raise UsageError("This Classifier has not been fitted. Call fit(texts, labels) first.")
        settings = {key: self._settings.get(key) for key in ("backend", "threads")}
        if settings["backend"] == "jax":  # That only trains.
            settings["backend"] = None
        predictor = Predictor(checkpoint_of(self.model_), hardware_in(read_settings(settings)))
        return probabilities_of(predictor, texts_of(X))[:, self._order]

    def predict(self, X: Iterable[str]) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Iterable[str], y: Iterable[Any], sample_weight: Any = None) -> float:
        """The accuracy."""
        pairs = zip(self.predict(X), several(y), strict=True)
        is_right = [found == true or found == label_name(true) for found, true in pairs]
        return float(np.average(is_right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is there to be imported."""
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        texts = InputTags(one_d_array=True, two_d_array=False, string=True, allow_nan=True)
        return Tags(
            "classifier", TargetTags(required=True), None, ClassifierTags(), input_tags=texts
        )
