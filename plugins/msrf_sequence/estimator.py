"""What a tagger and a hidden Markov model share: a graph with one chain, and the queries on it."""

import math
import os
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NamedTuple, Self

import networkx as nx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import msrf_graph as mg

STATE = "state"
"""The graph's one node. It has a variable for each step of a sequence."""

_FILE_KEY = "msrf_sequence"  # the graph's attribute that holds the rest of a saved estimator
_VERSION = 1


class Ranked(NamedTuple):
    """One of the best sequences of states, and its probability given the input."""

    states: Any
    probability: float
    log_probability: float  # which a long sequence needs, as its probability is 0 in floating point


class SequenceEstimator(BaseEstimator):
    """Every `X` is a list of sequences, which may differ in length."""

    graph_: nx.Graph
    """The fitted model, for any of `msrf_graph`'s queries: `mg.marginals(m.graph_, **m.inputs(X))`."""

    def inputs(self, X: Any) -> dict[str, Any]:
        """The `features` and `lengths` that a query on `graph_` takes for these sequences."""
        raise NotImplementedError

    def predict(self, X: Any) -> list[Any]:
        """Each sequence's most probable states, by Viterbi's algorithm."""
        return [self._labelled(best[STATE]) for best in self._ask(mg.most_probable, X)]

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """For each sequence (steps, states): each step's distribution, given the whole sequence."""
        return [marginals[STATE] for marginals in self._ask(mg.marginals, X)]

    def predict_top(self, X: Any, k: int) -> list[list[Ranked]]:
        """Each sequence's `k` most probable sequences of states, the best first."""
        check_is_fitted(self)
        inputs = self.inputs(X)
        totals = mg.log_partition(self._model, **inputs)
        lengths = inputs.pop("lengths")
        found = iter(mg.top(self._model, k, **inputs, lengths=lengths[lengths > 0]))

        def ranked(states: np.ndarray, log_probability: float) -> Ranked:
            return Ranked(self._labelled(states), math.exp(log_probability), log_probability)

        rankings = []
        for length, log_z in zip(lengths, totals):
            if length:
                possible = [best for best in next(found) if not best.impossible]
                rankings.append([ranked(best[STATE], -best.energy - log_z) for best in possible])
            else:  # an empty sequence has one labelling, which is empty
                rankings.append([ranked(np.zeros(0, int), 0.0)])
        return rankings

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.msrf` file: the graph, with the settings and the names among its attributes."""
        check_is_fitted(self)
        _check_suffix(path)
        settings = self.get_params()
        if isinstance(settings.get("rng"), np.random.Generator):  # it has moved on, and has no value to keep
            settings["rng"] = None
        graph = self.graph_.copy()
        kind = type(self).__name__
        graph.graph[_FILE_KEY] = {"version": _VERSION, "kind": kind, "settings": settings, **self._names()}
        mg.write(graph, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        _check_suffix(path)
        graph = mg.read(path)
        saved = graph.graph.pop(_FILE_KEY, None)
        if not isinstance(saved, dict) or saved.get("kind") != cls.__name__:
            raise mg.FormatError(f"{path}: it holds no saved {cls.__name__}")
        if saved.get("version") != _VERSION:
            raise mg.FormatError(
                f"{path}: it has version {saved.get('version')!r}, and this release reads {_VERSION}"
            )
        try:
            estimator = cls(**saved["settings"])
            estimator._adopt(graph)
            estimator._restore(saved)
        except (KeyError, TypeError, ValueError, AttributeError, mg.ModelError) as error:
            raise mg.FormatError(f"{path}: its {cls.__name__} is damaged: {error!r}") from error
        return estimator

    def _adopt(self, graph: nx.Graph) -> None:
        self._model = mg.compile(graph)
        self.graph_ = graph

    def _ask(self, query: Any, X: Any, **options: Any) -> list[Any]:
        check_is_fitted(self)
        return query(self._model, **self.inputs(X), **options)

    def _labelled(self, states: np.ndarray) -> Any:
        """State indices, as the user gets them."""
        return states

    def _names(self) -> dict[str, Any]:
        """What a file must hold besides the graph and the settings."""
        raise NotImplementedError

    def _restore(self, saved: dict[str, Any]) -> None:
        """The way back from `_names`."""
        raise NotImplementedError


def chain(states: int) -> nx.Graph:
    """A graph whose one node is a sequence of any length, with no factors yet."""
    graph = nx.Graph()
    graph.add_node(STATE, states=states, shape=[None])
    return graph


def read_sequences(given: Any, what: str) -> tuple[list[Any], np.ndarray]:
    """The sequences as a list, and their lengths. `what` is the argument's name, for a message."""
    advice = f"{what} is a list of sequences; put a single one in a list of its own"
    if (
        isinstance(given, str | bytes | Mapping)
        or hasattr(given, "columns")
        or not isinstance(given, Iterable)
    ):
        raise mg.ModelError(advice)
    sequences = list(given)
    kinds = set(map(type, sequences))
    if not all(issubclass(kind, Sized) and not issubclass(kind, Mapping) for kind in kinds):
        raise mg.ModelError(advice)
    if any(hasattr(kind, "tocsr") for kind in kinds):  # a sparse matrix has no len
        return sequences, np.array([np.shape(sequence)[0] for sequence in sequences], int)
    return sequences, np.fromiter(map(len, sequences), int, len(sequences))


def in_order(names: Iterable[Any]) -> list[Any]:
    """Sorted, or as they come if they cannot be."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    try:
        return sorted(plain)
    except TypeError:
        return plain


def as_array(names: list[Any]) -> np.ndarray:
    """Labels or symbols as an array. Left to itself, numpy would convert mixed ones and unpack tuples."""
    if len(set(map(type, names))) == 1 and np.isscalar(names[0]):
        return np.array(names)
    return np.fromiter(names, object)


def _check_suffix(path: str | os.PathLike[str]) -> None:
    if not os.fspath(path).lower().endswith(".msrf"):
        raise mg.FormatError(f"{path}: an estimator's file must end in .msrf")
