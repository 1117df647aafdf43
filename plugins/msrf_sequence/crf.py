"""A linear-chain conditional random field (Lafferty, McCallum and Pereira, 2001).

    p(labels | features) is proportional to exp(-sum_t (features_t . W[:, label_t] + T[label_t-1, label_t]))

Besides, each label has a cost of its own for being first, last, inside or alone.
"""

import itertools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

import msrf_graph as mg
from msrf_sequence.estimator import STATE, SequenceEstimator, as_array, chain, in_order, read_sequences
from msrf_sequence.lexicon import Lexicon
from msrf_sequence.vocabulary import matrix_of

MAX_WEIGHTS = 1 << 28
"""Features times labels."""

_PLACE = "place"  # the name of the features that say where a step is
_FIRST = 1  # a step's place is 0, plus this if it is first,
_LAST = 2  # plus this if it is last
_PLACES = 4
_MANY_FEATURES = 1024  # from which the rare ones do not get a weight for every label
_OFTEN = 10  # occurrences, which can show that a feature speaks against a label


class ChainCRF(SequenceEstimator):
    """Labels each step of a sequence from its features and its neighbours' labels.

    A sequence is a list of dicts, as in sklearn-crfsuite, where a string value is a category. Or it is an
    array, dense or sparse, with a row a step. A feature that training never saw is ignored.

    Parameters
    ----------
    l1, l2 : the penalty is l1 * sum |w| + l2 / 2 * sum w^2, beside the summed log-likelihood
    iterations : the most iterations of L-BFGS
    tolerance : it stops when five iterations gain less than this, in nats for each labelled step

    Examples
    --------
    >>> X = [[{"word": word} for word in text.split()] for text in ("we can fish", "the can rusts")]
    >>> crf = ChainCRF(l2=0.1).fit(X, [["pron", "aux", "verb"], ["det", "noun", "verb"]])
    >>> crf.predict([[{"word": "the"}, {"word": "can"}, {"word": "leaks"}]])
    [['det', 'noun', 'verb']]
    """

    classes_: np.ndarray
    """The labels, in the order of `predict_proba`'s columns."""

    def __init__(
        self, *, l1: float = 0.0, l2: float = 1.0, iterations: int = 1000, tolerance: float = 1e-5
    ) -> None:
        self.l1 = l1
        self.l2 = l2
        self.iterations = iterations
        self.tolerance = tolerance

    def fit(self, X: Any, y: Any) -> Self:
        """`y` has a sequence of labels for each of `X`. None or NaN is a step with no label."""
        sequences, lengths = _read_steps(X)
        labels = _labels_for(y, lengths)
        classes = in_order(label for label in dict.fromkeys(labels) if not mg.is_missing(label))
        if not classes:
            raise mg.ModelError("y has no labels")
        state_of = {label: state for state, label in enumerate(classes)}
        states = np.fromiter(map(state_of.get, labels, itertools.repeat(np.nan)), float, len(labels))
        lexicon = Lexicon() if _has_named_features(sequences, lengths) else None
        rows = _rows(sequences, lengths, lexicon, grow=True)
        shape = rows.shape[1], len(classes)
        if shape[0] * shape[1] > MAX_WEIGHTS:
            raise mg.TooLarge(
                f"{shape[0]:,} features times {shape[1]:,} labels pass the limit of {MAX_WEIGHTS:,} weights"
            )

        graph = chain(len(classes))
        learn = _worth_learning(rows, states, shape)
        mg.add_factor(graph, mg.Linear(np.broadcast_to(0.0, shape), learn=learn), [STATE])
        mg.add_factor(graph, mg.Grid(mg.Table(np.zeros((len(classes), len(classes))))), [STATE])
        mg.add_factor(graph, mg.Linear(np.zeros((_PLACES, len(classes))), _PLACE), [STATE])
        fitted = mg.fit(
            graph,
            {STATE: states},
            **_inputs(rows, lengths),
            l1=self.l1,
            l2=self.l2,
            steps=self.iterations,
            tolerance=self.tolerance,
        )

        self._adopt(fitted)
        self._set_classes(classes)
        self._lexicon = lexicon
        return self

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled steps that `predict` gets right."""
        predicted = self.predict(X)
        labels = _labels_for(y, np.array(list(map(len, predicted)), int))
        pairs = zip(itertools.chain.from_iterable(predicted), labels)
        right = [found == label for found, label in pairs if not mg.is_missing(label)]
        if not right:
            raise mg.ModelError("y has no labels")
        return float(np.mean(right))

    def inputs(self, X: Any) -> dict[str, Any]:
        sequences, lengths = _read_steps(X)
        if not lengths.any():
            return _inputs(np.zeros(0, int), lengths)
        if _has_named_features(sequences, lengths) != (self._lexicon is not None):
            form = "rows of numbers" if self._lexicon is None else "dicts"
            raise mg.ModelError(f"this ChainCRF was fitted to steps that are {form}, and these are not")
        return _inputs(_rows(sequences, lengths, self._lexicon, grow=False), lengths)

    @property
    def features_(self) -> list[tuple[str, str | None]] | None:
        """If the steps were dicts: for each row of `weights_`, its name, and its category or None."""
        return None if self._lexicon is None else list(zip(*self._lexicon.features()))

    @property
    def weights_(self) -> np.ndarray:
        """(features, labels). They are costs, so a feature speaks for the label with its lowest weight."""
        linear: Any = mg.factors_of(self.graph_)[0][0]
        return linear.weights

    @property
    def transitions_(self) -> np.ndarray:
        """(labels, labels): the cost of one label and then another."""
        grid: Any = mg.factors_of(self.graph_)[1][0]
        return grid.pair_factor.costs

    def _set_classes(self, classes: list[Any]) -> None:
        self._labels = np.fromiter(classes, object)  # the very objects, which `predict` gives back
        self.classes_ = as_array(classes)

    def _labelled(self, states: np.ndarray) -> list[Any]:
        return self._labels[states].tolist()

    def _names(self) -> dict[str, Any]:
        names: dict[str, Any] = {"classes": self._labels.tolist()}
        if self._lexicon is not None:
            names["features"], names["categories"] = self._lexicon.features()
        return names

    def _restore(self, saved: dict[str, Any]) -> None:
        self._set_classes(saved["classes"])
        self._lexicon = Lexicon.of(saved["features"], saved["categories"]) if "features" in saved else None
        width = len(self.weights_) if self._lexicon is None else max(len(self._lexicon), 1)
        if self.weights_.shape != (width, len(self.classes_)):
            raise ValueError("its names do not fit its weights")


def _read_steps(X: Any) -> tuple[list[Any], np.ndarray]:
    """A data frame's columns go by their names, as a dict's entries do."""
    sequences, lengths = read_sequences(X, "X")
    if any(hasattr(kind, "to_dict") for kind in set(map(type, sequences))):
        sequences = [own.to_dict("records") if hasattr(own, "columns") else own for own in sequences]
    return sequences, lengths


def _inputs(rows: Any, lengths: np.ndarray) -> dict[str, Any]:
    """The arguments of a query: the steps' own features, and the category of each step's place."""
    ends = lengths[lengths > 0].cumsum()
    places = np.zeros(lengths.sum(), int)
    places[ends - lengths[lengths > 0]] += _FIRST
    places[ends - 1] += _LAST
    return {"features": {STATE: rows, _PLACE: places}, "lengths": lengths}


def _labels_for(y: Any, lengths: np.ndarray) -> list[Any]:
    """The labels of all sequences, end to end, if there is one for each step."""
    sequences, found = read_sequences(y, "y")
    if len(found) != len(lengths):
        raise mg.ModelError(f"X has {len(lengths):,} sequences, and y has {len(found):,}")
    if (found != lengths).any():
        number = (found != lengths).argmax()
        raise mg.ModelError(f"sequence {number} has {lengths[number]} steps, and {found[number]} labels")
    as_lists = (labels.tolist() if isinstance(labels, np.ndarray) else labels for labels in sequences)
    return list(itertools.chain.from_iterable(as_lists))


def _has_named_features(sequences: list[Any], lengths: np.ndarray) -> bool:
    """Whether the steps name their features, and are not rows of numbers. The first that has any decides."""
    for sequence in itertools.compress(sequences, lengths):
        if sparse.issparse(sequence):
            return False
        for step in sequence:
            if isinstance(step, Mapping):
                return True
            if isinstance(step, str) or not hasattr(step, "__len__"):
                raise mg.ModelError(
                    f"a step is a dict of features or a row of numbers, not {step!r:.40}; "
                    "and X is a list of sequences"
                )
            if len(step):
                return isinstance(next(iter(step)), str)
    return True


def _rows(sequences: list[Any], lengths: np.ndarray, lexicon: Lexicon | None, grow: bool) -> Any:
    """The features of all steps, (N, F)."""
    if lexicon is not None:
        return matrix_of(list(itertools.chain.from_iterable(sequences)), lexicon, grow)
    sequences = list(itertools.compress(sequences, lengths))
    try:
        if any(map(sparse.issparse, sequences)):
            return sparse.vstack(
                [own if sparse.issparse(own) else sparse.csr_array(own) for own in sequences], "csr"
            )
        rows = np.concatenate(sequences)
    except (TypeError, ValueError) as error:
        raise mg.ModelError(f"every step needs the same number of features: {error}") from None
    if rows.ndim != 2:
        raise mg.ModelError(f"a sequence is (steps, features), and together these have shape {rows.shape}")
    return rows


def _worth_learning(rows: Any, states: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """Which weights (features, labels) to learn, or None for all.

    Most features of a text are rare. Such a one has weights only for the labels that it is seen with.
    """
    if not sparse.issparse(rows) or shape[0] < _MANY_FEATURES:
        return None
    learn = np.zeros(shape, bool)
    seen_with = states.repeat(np.diff(rows.indptr))
    labelled = ~np.isnan(seen_with)
    learn[rows.indices[labelled], seen_with[labelled].astype(int)] = True
    learn[np.bincount(rows.indices, minlength=shape[0]) >= _OFTEN] = True
    return learn
