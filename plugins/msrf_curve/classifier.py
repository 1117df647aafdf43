"""Shape classification, as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

import msrf_graph as mg
from msrf_curve.classification import format_1, model
from msrf_curve.classification.resolution import Example, Versions
from msrf_curve.collection import each_of
from msrf_graph.files import PathLike
from msrf_imaging.reading.outlines import Shape


class ShapeClassifier(ClassifierMixin, BaseEstimator):
    """Labels shapes by their outlines, and says how sure it is. `X` lists anything that `read_outline` takes.

    Examples
    --------
    >>> square, triangle = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [2, 0], [1, 2]]
    >>> classifier = ShapeClassifier().fit([square, triangle], ["square", "triangle"])
    >>> classifier.predict([[[0, 0], [5, 1], [2, 4]]]).tolist()
    ['triangle']
    >>> star = [[0, 0], [2, 6], [4, 0], [-1, 4], [5, 4], [0, 0]]
    >>> (classifier.confidences([triangle, star]).max(axis=1) > 0.5).tolist()
    [True, False]
    """

    model_: model.Model

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes

    def fit(self, X: Iterable[Shape], y: Any) -> Self:
        examples = each_of(Example.of, _checked(X))
        labels = np.asarray(y)
        if labels.shape != (len(examples),) or not examples:
            raise mg.ModelError(f"each shape needs one label; there are {len(examples)} and {labels.size}")
        self.model_ = model.train(examples, labels)
        return self

    def predict(self, X: Iterable[Shape]) -> np.ndarray:
        """The likeliest of `classes_` for each shape, however unlike them all it is."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Iterable[Shape]) -> np.ndarray:
        """The probability of each of `classes_`, given that the shape is one of them. A row sums to 1."""
        return self._judge(X)[0]

    def confidences(self, X: Iterable[Shape]) -> np.ndarray:
        """The probability of each of `classes_`, where the shape may also be none of them.

        A row is that of `predict_proba`, times the probability that the shape is of a known class. Its
        largest entry is the confidence in `predict`'s label, and what it lacks of 1 is "none of these".
        """
        posteriors, known = self._judge(X)
        if isinstance(self.model_, format_1.LinearModel):
            warnings.warn(format_1.WARNING, stacklevel=2)
        return posteriors * known[:, None]

    def save(self, path: PathLike) -> None:
        """Write the `.npz` file that `load` and `msrf classify` read."""
        check_is_fitted(self)
        model.save(self.model_, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        classifier = cls()
        classifier.model_ = model.load(path)
        return classifier

    def _judge(self, X: Iterable[Shape]) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        answers = [self.model_.judge(Versions.of(shape)) for shape in _checked(X)]
        posteriors = np.reshape([posterior for posterior, _ in answers], (-1, len(self.classes_)))
        return posteriors, np.array([known for _, known in answers])


def _checked(shapes: Iterable[Shape]) -> Iterable[Shape]:
    if isinstance(shapes, str):
        raise mg.ModelError("X is a list of shapes; put a single path in a list")
    return shapes
