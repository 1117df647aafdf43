"""From independent filters to ln Z, marginals and draws, with their errors.

Each filter's estimate of Z is unbiased, so they are averaged, by their widths. A filter's marginals count by
its *share* of that sum. The errors come from how the filters differ.
"""

import math

import numpy as np

from msrf_graph.backends.mini_bucket.filters import Outcome, soft_minimum
from msrf_graph.backends.mini_bucket.tables import Reduced

UNKNOWN = 0.5  # the error of marginals about which nothing is known
_MEAN_OF_NORMAL = math.sqrt(2 / math.pi)  # the mean size of a normal error, in standard deviations
_ONE_DEVIATION_UP = 0.84  # the quantile of a normal distribution
_FEW_FILTERS = 3.0  # an effective number, below which they cannot show how they differ


class Pool:
    """The filters of one size of mini-buckets. Marginals lie beside `Reduced.states`."""

    def __init__(self, model: Reduced, draws: int) -> None:
        self.model = model
        self.estimates: list[float] = []  # of -ln Z
        self.widths: list[int] = []
        self.marginals = np.zeros(len(model.states))
        self.draws = np.zeros((len(model.order), draws), np.int32)
        self._cost = math.inf  # -ln of the sum of width * Z
        self._squares = 0.0  # the sums over filters of share^2,
        self._firsts = np.zeros(len(model.states))  # of share^2 * marginal,
        self._seconds = np.zeros(len(model.states))  # and of (share * marginal)^2

    def add(self, outcome: Outcome, width: int, rng: np.random.Generator) -> None:
        """Take in one filter's outcome. The sums are running means, in which it counts by its share."""
        self.estimates.append(outcome.estimate)
        self.widths.append(width)
        if not len(outcome.shares):
            return
        cost = outcome.estimate - math.log(width)
        self._cost = soft_minimum(np.array([self._cost, cost]))
        share = math.exp(self._cost - cost)

        entries = outcome.states + self.model.tables.places[: len(outcome.states), None]
        shares = np.broadcast_to(outcome.shares, entries.shape)
        own = np.bincount(entries.ravel(), shares.ravel(), len(self.marginals))
        self.marginals += share * (own - self.marginals)
        self._squares = (1 - share) ** 2 * self._squares + share**2
        self._firsts = (1 - share) ** 2 * self._firsts + share**2 * own
        self._seconds = (1 - share) ** 2 * self._seconds + (share * own) ** 2

        replaced = np.flatnonzero(rng.random(self.draws.shape[1]) < share)
        chosen = rng.choice(len(outcome.shares), len(replaced), p=outcome.shares)
        self.draws[:, replaced] = outcome.states[:, chosen]

    @property
    def is_empty(self) -> bool:
        """Whether no particle has come through."""
        return self._cost == math.inf

    @property
    def log_z(self) -> float:
        return -self._cost - math.log(sum(self.widths))

    def log_z_error(self) -> float:
        """The jackknife's standard error, and what the filters' tail may hide.

        Over many variables a filter's ln Z is about normal. If it varies much, most of the mean of Z lies
        with filters that are too rare to have been seen, and that mean is exp(median + variance / 2).
        """
        estimates = np.array(self.estimates)
        widths = np.array(self.widths)
        shares = np.exp(self._cost - estimates + np.log(widths))
        if shares.max() >= 1:
            return math.inf
        changes = np.log1p(-shares) - np.log1p(-widths / widths.sum())  # if each were left out
        unseen = 1 / widths.sum()  # the weight that so many particles may all miss
        jackknife = math.sqrt((len(changes) - 1) * changes.var()) + unseen
        jackknife *= 1 + jackknife  # where it is large, the filters that were seen are the low ones

        is_widest = widths == widths.max()
        widest = -estimates[is_widest & (estimates < np.inf)]  # the ln Z of those that came through
        if not len(widest):
            return math.inf
        median, high = np.quantile(widest, [0.5, _ONE_DEVIATION_UP])
        deviation = high - median
        hidden = median + deviation**2 / 2 + math.log(len(widest) / np.sum(is_widest))
        return max(jackknife, hidden - max(self.log_z, widest.max()))

    def variation(self, counted: np.ndarray) -> float:
        """The expected total variation from the truth, summed over the variables of the `counted` states."""
        if self._squares * _FEW_FILTERS > 1:
            return math.inf
        return _MEAN_OF_NORMAL * float(np.sqrt(self._variances()[counted]).sum()) / 2

    def drawn_towards(self, guess: np.ndarray) -> np.ndarray:
        """The marginals, each moved towards a guess by the share of their distance that chance explains.

        That is the estimator of James and Stein.
        """
        places = self.model.tables.places[: len(self.model.order)]
        noise = np.add.reduceat(self._variances(), places)
        distance = np.add.reduceat((guess - self.marginals) ** 2, places)
        share = np.divide(noise, distance, out=np.ones(len(places)), where=distance > noise)
        return self.marginals + share.repeat(self.model.tables.cardinalities) * (guess - self.marginals)

    def _variances(self) -> np.ndarray:
        mean = self.marginals
        spread = self._seconds - 2 * mean * self._firsts + mean**2 * self._squares
        return np.maximum(spread, 0) / (1 - self._squares)
