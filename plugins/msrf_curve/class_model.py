"""p(features | class): a Gaussian for each class, all with one shrunken covariance.

The features are many and far from independent, which makes Bayes' rule too sure of itself. So the log
likelihoods are divided by a temperature, chosen to give the best posterior on held-out examples.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

import msrf_graph as mg
from msrf_graph import files

KIND, VERSION = "shape classifier", 1
_PRIOR_EXAMPLES = 150  # what the guess of independent features is worth
_TEMPERATURES = np.geomspace(1, 1000, 61)
_USUAL_TEMPERATURE = 100.0  # where no example can be held out


class ClassModel(NamedTuple):
    """The log posterior is features @ weights + biases, up to a constant. Classes are equally likely."""

    classes: np.ndarray  # (C,) ascending
    weights: np.ndarray  # (F, C)
    biases: np.ndarray  # (C,)

    def posterior(self, features: np.ndarray) -> np.ndarray:
        return softmax(features @ self.weights + self.biases, axis=-1)

    def save(self, path: files.PathLike) -> None:
        classes = np.array(self.classes.tolist())
        if classes.dtype == object:
            raise mg.FormatError("only classes named by strings or numbers can be saved")
        files.write_arrays(path, KIND, VERSION, self._replace(classes=classes)._asdict())

    @classmethod
    def load(cls, path: files.PathLike, features: int) -> "ClassModel":
        with files.read_arrays(path, KIND, VERSION) as arrays:
            classes = arrays["classes"].ravel()
            weights, biases = (mg.frozen_array(arrays[name], name) for name in ("weights", "biases"))
            return cls(classes, weights.reshape(features, len(classes)), biases.reshape(len(classes)))


def train(features: np.ndarray, labels: np.ndarray) -> ClassModel:
    if (count := len(np.unique(labels))) < 2:
        raise mg.ModelError(f"a classifier needs examples of 2 or more classes, and has {count}")
    model, scores, truths = _gaussians(features, labels), [], []
    for held in _folds(labels, 5):
        part = _gaussians(features[~held], labels[~held])
        scores.append(features[held] @ part.weights + part.biases)
        truths.append(labels[held, None] == model.classes)
    temperature = _USUAL_TEMPERATURE
    if scores:
        score, truth = np.concatenate(scores), np.concatenate(truths)
        wanted = truth + 0.5 / truth.size  # half a mistake, or a clean record would give certainty
        temperature = max(_TEMPERATURES, key=lambda t: (wanted * log_softmax(score / t, axis=1)).sum())
    return ClassModel(model.classes, model.weights / temperature, model.biases / temperature)


def _gaussians(features: np.ndarray, labels: np.ndarray) -> ClassModel:
    classes, which = np.unique(labels, return_inverse=True)
    means = np.array([features[which == index].mean(axis=0) for index in range(len(classes))])
    residuals, freedom = features - means[which], len(features) - len(classes)
    # With few examples, a feature's spread within a class is guessed from its spread over all.
    scale = np.sqrt(((residuals**2).sum(axis=0) + 0.5 * features.var(axis=0)) / (freedom + 2) + 1e-4)
    shrinkage = max(_PRIOR_EXAMPLES / (_PRIOR_EXAMPLES + freedom), 0.1)
    residuals, centre = residuals / scale, means.mean(axis=0)
    covariance = (1 - shrinkage) / max(freedom, 1) * residuals.T @ residuals + shrinkage * np.eye(len(scale))
    weights = np.linalg.solve(covariance, ((means - centre) / scale).T) / scale[:, None]
    return ClassModel(classes, weights, -0.5 * ((means + centre).T * weights).sum(axis=0))


def _folds(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks of the examples to hold out, even over the classes. A class's only example is never held out."""
    _, which, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    fold = np.empty(len(labels), int)
    fold[np.argsort(which, kind="stable")] = np.arange(len(labels)) % count
    return filter(np.any, ((fold == index) & (sizes[which] > 1) for index in range(count)))


def confusion(features: np.ndarray, labels: np.ndarray, folds: int = 10) -> np.ndarray:
    """Cross-validated counts (C, C), with a row for each true class and a column for each answer."""
    classes, which = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(classes), len(classes)), int)
    for held in _folds(labels, folds):
        answers = _gaussians(features[~held], labels[~held]).posterior(features[held]).argmax(axis=1)
        np.add.at(counts, (which[held], answers), 1)
    return counts
