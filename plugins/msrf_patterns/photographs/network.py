"""A small neural network from a pixel's features to its log-odds. scikit-learn fits it; numpy applies it."""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import checkpoint

HIDDEN = 48, 24
_BATCH = 256
_RATE = 4e-3
_ROUNDS = 20  # calls of scikit-learn. The weights after the later half of them are averaged
_UPDATES = 2500  # in all, or
_EPOCHS = 12  # so many passes over the pixels, if that is less
_CONSTANT = 1e-6  # a feature with a smaller deviation is left out, as colour is for grey photographs


class Network(NamedTuple):
    layers: tuple[np.ndarray, ...]
    """Each is (inputs + 1, outputs): the weights, and a last row of biases."""

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        """(n,) from features (n, F)."""
        values = features
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return values @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0]


def fit_network(features: np.ndarray, on: np.ndarray, decay: float, seed: int) -> Network:
    """Stochastic gradients leave the weights jittering about their best values, so their path is averaged."""
    from sklearn.neural_network import MLPClassifier

    mean = features.mean(axis=0)
    deviation = features.std(axis=0)
    deviation[deviation < _CONSTANT] = np.inf
    size = max(min(_UPDATES * _BATCH, _EPOCHS * len(on)) // _ROUNDS, _BATCH)
    order = np.resize(np.random.default_rng(seed).permutation(len(on)), (_ROUNDS, size))
    classifier = MLPClassifier(
        HIDDEN, alpha=decay, batch_size=_BATCH, learning_rate_init=_RATE, shuffle=False, random_state=seed
    )
    path = []
    for rows in order:
        checkpoint()
        classifier.partial_fit((features[rows] - mean) / deviation, on[rows], classes=[False, True])
        path.append([np.vstack(layer) for layer in zip(classifier.coefs_, classifier.intercepts_)])
        if len(classifier.loss_curve_) < len(path):  # scikit-learn catches Ctrl-C, and returns early
            raise KeyboardInterrupt
    layers = [np.mean(versions, axis=0) for versions in zip(*path[_ROUNDS // 2 :])]

    # The first layer takes over the standardising of the features.
    layers[0][:-1] /= deviation[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return Network(tuple(layers))
