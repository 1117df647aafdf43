"""A hidden Markov model: a Markov chain of states, each of which emits a symbol or a Gaussian vector."""

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

import msrf_graph as mg
from msrf_sequence import observations, starts
from msrf_sequence.emissions import Categorical, Gaussian
from msrf_sequence.estimator import STATE, SequenceEstimator, as_array, chain

MAX_FEATURES = 1 << 30
"""Steps times the features of a Gaussian, which are 1 + 2 D, or about D^2 / 2 for a full covariance."""

Rng = int | np.random.Generator | None

_TRIAL = 25  # iterations, after which the better starts mostly lead
_WORTH_TRIALS = 200  # iterations. With fewer, trials would take as long as the fit
_EMISSIONS = "auto", "categorical", "gaussian"
_COVARIANCES = "diagonal", "full"


class HMM(SequenceEstimator):
    """Finds hidden states in sequences, by EM.

    A sequence is a list, an array or a string of symbols; or numbers (steps,) or vectors (steps, D). A step
    that is None or NaN, or a symbol that training never saw, says nothing about its state.

    Parameters
    ----------
    states : the number of hidden states
    iterations : the most iterations of EM
    tolerance : it stops at a gain below this, in nats for each step. With 0 it takes all its iterations
    emission : "categorical", "gaussian", or "auto": Gaussian for floats and vectors
    covariance : of a Gaussian, "diagonal" or "full"
    prior : imaginary examples of each start, transition and symbol, which keep unseen ones possible
    starts : EM finds a local maximum. So with 200 iterations or more, it first tries this many random starts,
        briefly and on part of the data
    warm_start : `fit` goes on from the present parameters

    Examples
    --------
    >>> hmm = HMM(2, rng=0).fit(["aaaaaaaaxyxxyyxyaaaaaaaa", "yxxyaaaaaa"])
    >>> first, second = hmm.predict(["aaxy"])[0][[0, 3]]
    >>> bool(first != second)
    True
    """

    symbols_: list[Any] | None
    """In the order of `emissions_`' columns. None for Gaussians."""

    def __init__(
        self,
        states: int = 2,
        *,
        iterations: int = 1000,
        tolerance: float = 1e-6,
        emission: str = "auto",
        covariance: str = "diagonal",
        prior: float = 0.01,
        starts: int = 8,
        warm_start: bool = False,
        rng: Rng = None,
    ) -> None:
        self.states = states
        self.iterations = iterations
        self.tolerance = tolerance
        self.emission = emission
        self.covariance = covariance
        self.prior = prior
        self.starts = starts
        self.warm_start = warm_start
        self.rng = rng

    @classmethod
    def from_parameters(
        cls,
        start: ArrayLike,
        transitions: ArrayLike,
        emissions: ArrayLike | None = None,
        *,
        symbols: Sequence[Any] | None = None,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """A model that is ready for queries, and from which `fit` goes on.

        Give `emissions` (states, symbols), whose `symbols` are by default 0, 1, ... Or give `means`
        (states, D) with `covariances` (states, D, D), or only their diagonals (states, D).
        """
        if (emissions is None) == (means is None) or (means is None) != (covariances is None):
            raise mg.ModelError("give either the emissions, or the means and the covariances")
        emission = starts.given_emission(emissions, means, covariances)
        if isinstance(emission, Gaussian) and emission.full:
            settings.setdefault("covariance", "full")
        hmm = cls(np.size(start), **{"warm_start": True, **settings})
        hmm._adopt(_graph(start, transitions, emission))
        if isinstance(emission, Categorical) and symbols is None:
            symbols = range(len(emission.weights) - 1)
        hmm._restore({"symbols": None if symbols is None else list(symbols), "unseen": 0})
        mg.log_partition(hmm._model, **hmm.inputs([]))  # which checks that the shapes agree
        return hmm

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored, as in scikit-learn's other unsupervised estimators."""
        self._check_settings()
        steps, lengths = observations.read(X)
        if self.warm_start and hasattr(self, "graph_"):
            symbols = self.symbols_
            graph = _graph(self.start_, self.transitions_, starts.with_prior(self._emission, self.prior))
            features = _features(steps, self._emission, symbols)
        else:
            symbols, graph, features = self._best_start(steps, lengths)
        fitted = self._em(graph, features, lengths, self.iterations)
        if self.tolerance and not fitted.graph["fit"]["converged"]:
            warnings.warn(
                "EM did not converge; raise iterations, or tolerance", mg.ConvergenceWarning, stacklevel=2
            )
        self._adopt(fitted)
        self.symbols_ = symbols
        self._unseen = self.prior / (lengths.sum() + self.prior)  # the probability of a new symbol
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-likelihood of the sequences."""
        return float(self.score_samples(X).sum())

    def score_samples(self, X: Any) -> np.ndarray:
        """Each sequence's log-likelihood. A symbol that training never saw has probability prior / steps."""
        check_is_fitted(self)
        steps, lengths = observations.read(X)
        features = _features(steps, self._emission, self.symbols_)
        scores = np.array(mg.log_partition(self._model, features={STATE: features}, lengths=lengths), float)
        if self.symbols_ is not None:
            unknown = np.flatnonzero(features == len(self.symbols_)).tolist()
            unseen = [step for step in unknown if np.ndim(steps[step]) or not mg.is_missing(steps[step])]
            sequences = np.searchsorted(lengths.cumsum(), unseen, side="right")
            np.add.at(scores, sequences, math.log(self._unseen) if self._unseen else -math.inf)
        return scores

    def filter(self, X: Any) -> list[np.ndarray]:
        """For each sequence (steps, states): each step's distribution, given the steps up to it."""
        return [marginals[STATE] for marginals in self._ask(mg.filtered, X)]

    def sample_states(self, X: Any, n: int = 1, rng: Rng = None) -> list[np.ndarray]:
        """For each sequence (n, steps): draws of its states, given its observations."""
        return [draws[STATE] for draws in self._ask(mg.sample, X, n=n, rng=rng)]

    def sample(self, length: int, rng: Rng = None) -> tuple[np.ndarray, np.ndarray]:
        """A new sequence, and the states that emitted it."""
        check_is_fitted(self)
        rng = np.random.default_rng(rng)
        markov = _graph(self.start_, self.transitions_, None)
        states = mg.sample(markov, lengths=length, rng=rng)[STATE][0]
        drawn = self._emission.draw(states, rng)
        if self.symbols_ is None:
            return drawn, states
        return as_array(self.symbols_)[drawn], states

    def inputs(self, X: Any) -> dict[str, Any]:
        steps, lengths = observations.read(X)
        return {"features": {STATE: _features(steps, self._emission, self.symbols_)}, "lengths": lengths}

    @property
    def start_(self) -> np.ndarray:
        """(states,): the distribution of the first state."""
        return self._factors[0].factor.probabilities

    @property
    def transitions_(self) -> np.ndarray:
        """(states, states): row i is the distribution of the state after state i."""
        return self._factors[1].pair_factor.probabilities

    @property
    def emissions_(self) -> np.ndarray:
        """(states, symbols)."""
        return self._emission.probabilities

    @property
    def means_(self) -> np.ndarray:
        """(states, D)."""
        return self._emission.means

    @property
    def covariances_(self) -> np.ndarray:
        """(states, D, D)."""
        return self._emission.covariances

    @property
    def _factors(self) -> list[Any]:
        return [factor for factor, _ in mg.factors_of(self.graph_)]

    @property
    def _emission(self) -> Any:
        return self._factors[2]

    def _check_settings(self) -> None:
        for name in "states", "starts", "iterations":
            if not isinstance(value := getattr(self, name), numbers.Integral) or int(value) < 1:
                raise mg.ModelError(f"{name} must be a whole number from 1, not {value!r}")
        for name, allowed in ("emission", _EMISSIONS), ("covariance", _COVARIANCES):
            if getattr(self, name) not in allowed:
                raise mg.ModelError(f"{name} is one of {allowed}, not {getattr(self, name)!r}")

    def _em(self, graph: nx.Graph, features: np.ndarray, lengths: np.ndarray, iterations: int) -> nx.Graph:
        settings: Any = {"steps": iterations, "tolerance": self.tolerance, "prior": self.prior}
        with warnings.catch_warnings():
            # Its advice names the arguments of `mg.fit`, so `fit` gives a warning of its own.
            warnings.simplefilter("ignore", mg.ConvergenceWarning)
            return mg.fit(graph, {}, features={STATE: features}, lengths=lengths, **settings)

    def _best_start(self, steps: Any, lengths: np.ndarray) -> tuple[list[Any] | None, nx.Graph, np.ndarray]:
        """The symbols, the graph from which to run EM, and its features."""
        rng = np.random.default_rng(self.rng)
        count = self.starts if self.iterations >= _WORTH_TRIALS else 1
        symbols = None
        emissions: list[Any]
        if self.emission == "gaussian" or (self.emission == "auto" and observations.are_vectors(steps)):
            steps = observations.as_vectors(steps)
            emissions = [
                starts.gaussian(steps, self.states, self.covariance == "full", rng) for _ in range(count)
            ]
        else:
            symbols = observations.symbols_in(steps)
            steps = observations.as_categories(steps, symbols)
            counts = np.bincount(steps, minlength=len(symbols))[: len(symbols)]
            emissions = [starts.categorical(counts, self.states, self.prior, rng) for _ in range(count)]
        first = np.full(self.states, 1 / self.states)
        graphs = [
            _graph(first, starts.transitions(self.states, lasting=number % 2 == 0, rng=rng), emission)
            for number, emission in enumerate(emissions)
        ]

        def features(number: int, own: np.ndarray) -> np.ndarray:
            return _features(own, emissions[number], None) if symbols is None else own

        best = 0
        if count > 1:
            some, their_lengths = starts.excerpt(lengths)
            trials = [
                self._em(graphs[number], features(number, steps[some]), their_lengths, _TRIAL)
                for number in range(count)
            ]
            best = int(np.argmax([trial.graph["log_likelihood"] for trial in trials]))
        return symbols, graphs[best], features(best, steps)

    def _names(self) -> dict[str, Any]:
        return {"symbols": self.symbols_, "unseen": float(self._unseen)}

    def _restore(self, saved: dict[str, Any]) -> None:
        self.symbols_ = saved["symbols"]
        self._unseen = float(saved["unseen"])
        needed = len(self._emission.weights) - 1 if isinstance(self._emission, Categorical) else None
        if needed != (None if self.symbols_ is None else len(set(self.symbols_))):
            raise mg.ModelError("the symbols must all differ, and be one for each column of the emissions")


def _graph(start: ArrayLike, transitions: ArrayLike, emission: mg.Linear | None) -> nx.Graph:
    graph = chain(np.size(start))
    mg.add_factor(graph, mg.Each(mg.CPT(start), [[0]]), [STATE])
    mg.add_factor(graph, mg.Grid(mg.CPT(transitions)), [STATE])
    if emission is not None:
        mg.add_factor(graph, emission, [STATE])
    return graph


def _features(steps: Any, emission: Any, symbols: list[Any] | None) -> np.ndarray:
    if symbols is not None:
        return observations.as_categories(steps, symbols)
    if len(steps) * len(emission.weights) > MAX_FEATURES:
        raise mg.TooLarge(
            f"{len(steps):,} steps with {len(emission.weights):,} features each pass the limit of "
            f"{MAX_FEATURES:,}; use fewer steps at a time, or covariance='diagonal'"
        )
    return emission.features(observations.as_vectors(steps, len(emission.centre)))
