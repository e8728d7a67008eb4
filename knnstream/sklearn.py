"""For notebooks: the classifier as an estimator of scikit-learn, and results as a data frame."""

from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np

from knnstream.classifier import Classifier
from knnstream.errors import SettingsError, needs_extra
from knnstream.results import Result

with needs_extra("sklearn", "knnstream.sklearn"):
    import pandas
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import unique_labels
    from sklearn.utils.validation import check_is_fitted, column_or_1d

_ABOUT_LABELS = {"categories", "descriptions", "multi_label", "questions", "rules"}


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """It takes raw texts, and gives each one class. The keywords are those of `Classifier`.

    >>> TextClassifier().fit(["late parcel", "wrong password"], [7, 8]).predict(["my parcel"])
    array([7])
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.settings)

    def set_params(self, **settings: Any) -> Self:
        self.settings = self.settings | settings
        return self

    def fit(self, X: Any, y: Any) -> Self:
        self.__dict__.pop("classes_", None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more. New classes may come at any time, so `classes` is optional."""
        for key in sorted(_ABOUT_LABELS & self.settings.keys()):
            raise SettingsError(f"TextClassifier takes no {key}: use knnstream.Classifier")
        if not hasattr(self, "classes_"):
            self.classifier_ = Classifier(**{"closed": True} | self.settings)
            self._numbers: dict[Any, int] = {}  # The model's labels, so any value can be a class.
        y = column_or_1d(y)
        known = unique_labels(
            *(x for x in (y, classes, vars(self).get("classes_")) if x is not None)
        )
        self.classifier_.learn_many(X, [self._numbers.setdefault(x, len(self._numbers)) for x in y])
        self.classes_ = known
        return self

    def predict_proba(self, X: Any) -> Any:
        """The classes that are no candidates share what is left, but none passes the best."""
        check_is_fitted(self, "classes_")
        results, size = self.classifier_.tag_many(X), len(self.classes_)
        column_of = {str(self._numbers.get(label)): at for at, label in enumerate(self.classes_)}
        chances = np.empty((len(results), size))
        for row, ranked in zip(chances, (each.candidates for each in results), strict=True):
            share = (1 - sum(x.confidence for x in ranked)) / max(size - len(ranked), 1)
            row[:] = max(min(share, ranked[0].confidence if ranked else 1), 1e-6)
            for place, each in enumerate(ranked):  # Confidences are rounded, and so may tie.
                row[column_of[each.label]] = each.confidence + 1e-4 / (1 + place)
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def to_frame(results: Iterable[Result], index: Any = None) -> Any:
    """A pandas data frame with a row a result. Pass the `index` of the texts to join the two."""
    return pandas.DataFrame(msgspec.to_builtins([*results]), index, list(Result.__struct_fields__))
