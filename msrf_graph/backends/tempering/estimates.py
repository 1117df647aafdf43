"""From independent ladders to an answer and its errors.

Like ladders differ by their noise. What they have in common shows in other ways. A start that they have not
forgotten shows as a drift from round to round, and as replicas that never travel. A mode that they all miss
shows as a difference between the ladders of the two references, and it can only make Z too small.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.tempering.ladder import Round, mean_log_z, mean_marginals, total_work
from msrf_graph.model.field import Field

_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of a normal variable, in standard deviations
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_DOUBLE_EPSILON = float(np.finfo(np.float64).eps)
_SIGNIFICANT = 3.0  # standard errors
_NOISE = 1.25  # times the distance that noise should make, since that is itself estimated
_UNSEEN = 0.2  # of the distance between the references' marginals, which may be no noise though it looks so

_UNCHECKED = 0.02  # the weight that is taken to be missed past a first-order transition, where nothing checks
_UNSETTLED = 0.5  # nats, between a ladder's rounds
_WEIGHTLESS = 6.0  # nats, between a mode and the whole
_ONE_MODE = 0.05  # a distance between two ladders that is put down to noise

# Where nothing vouches for an answer, its errors are multiplied by the first, and the others are added.
_DOUBT = 2.0
_UNKNOWN_ERROR = 0.25
_UNKNOWN_LOG_Z_ERROR = 1.0


class Estimate(NamedTuple):
    """What the ladders of one reference say."""

    marginals: np.ndarray  # flat
    error: float  # of those, as a `distance`
    log_z: float
    log_z_error: float
    trusted: bool  # whether replicas have travelled from a reference that would find any mode
    shares: np.ndarray  # of each ladder in the marginals

    def doubted(self) -> "Estimate":
        """With the errors that are reported."""
        if self.trusted:
            return self
        return self._replace(
            error=min(math.hypot(_DOUBT * self.error, _UNKNOWN_ERROR), 1.0),
            log_z_error=math.hypot(_DOUBT * self.log_z_error, _UNKNOWN_LOG_Z_ERROR),
        )

    def rounded(self, floor: float) -> "Estimate":
        """With the errors that no work would lessen: those of float32, in the costs above the `floor`."""
        nats = _SINGLE_EPSILON * abs(self.log_z + floor) + _DOUBLE_EPSILON * abs(floor)
        error = math.hypot(self.error, nats / 4)  # odds that are so far off move a probability this much
        return self._replace(error=min(error, 1.0), log_z_error=math.hypot(self.log_z_error, nats))


class Estimates(NamedTuple):
    """Those of the two references."""

    uniform: Estimate
    fitted: Estimate


def distance(field: Field, a: np.ndarray, b: np.ndarray | float) -> float:
    """The mean total variation of the nodes' variables."""
    return float(np.abs(a - b)[: field.offsets[field.shown]].sum()) / (2 * max(field.shown, 1))


def pooled(field: Field, ladders: list[list[Round]]) -> Estimate:
    """The mean of the rounds that some like ladders have kept."""
    rounds = [each for kept in ladders for each in kept]
    log_z = mean_log_z(rounds)

    # Few ladders may agree by chance, and the many rounds are not quite independent. The larger error counts.
    singly = [[each] for each in rounds]
    deviations = np.maximum(_standard_error(ladders, mean_marginals), _standard_error(singly, mean_marginals))
    error = _MEAN_ABSOLUTE * distance(field, deviations, 0.0)
    noise = max(float(_standard_error(ladders, mean_log_z)), float(_standard_error(singly, mean_log_z)))

    # The drift is how far ln Z has moved from the earlier half of the rounds to the later.
    earlier = [each for kept in ladders for each in kept[: (len(kept) + 1) // 2]]
    drift = 2 * (log_z - mean_log_z(earlier))
    unexplained = max(drift**2 - (2 * noise) ** 2, 0)  # the halves differ by twice the noise of the whole
    log_z_error = math.sqrt(noise**2 + unexplained)

    travelled = sum(each.arrivals for each in rounds) >= len(ladders)
    shares = np.full(len(ladders), 1 / len(ladders))
    return Estimate(mean_marginals(rounds), error, log_z, log_z_error, travelled, shares)


def _standard_error(groups: list[list[Round]], mean: Callable[[list[Round]], Any]) -> np.ndarray:
    """Of the mean of all rounds, if the groups are independent."""
    works = np.array([total_work(group) for group in groups])
    means = np.array([mean(group) for group in groups])
    shares = works / works.sum()
    return np.sqrt(shares @ (means - shares @ means) ** 2 / (len(groups) - 1))


def summed_over_modes(field: Field, ladders: list[list[Round]]) -> Estimate:
    """`pooled`, for ladders that may each keep to a mode, and so measure the Z of that alone.

    The Z of different modes add up. Two ladders have at most about 1 - their distance in common.
    So a ladder's Z is divided by the sum of those overlaps: by n, if n ladders share its mode.
    """
    # A ladder that has just come upon a mode which its reference lacks overestimates Z, so it has no say.
    wavering = np.array([_wavering(kept) for kept in ladders])
    heard = np.flatnonzero(wavering <= max(_UNSETTLED, np.sort(wavering)[1]))  # two at least

    marginals = np.array([mean_marginals(ladders[index]) for index in heard])
    distances = np.array([[distance(field, one, other) for other in marginals] for one in marginals])
    overlaps = np.minimum((1 - distances) / (1 - _ONE_MODE), 1).sum(axis=1)
    log_zs = np.array([mean_log_z(ladders[index]) for index in heard]) - np.log(overlaps)
    log_z = float(np.logaddexp.reduce(log_zs))
    weights = np.exp(log_zs - log_zs.max())
    shares = np.zeros(len(ladders))
    shares[heard] = weights / weights.sum()

    # Ladders in modes of no weight tell nothing of the noise. But a mode that only one found is in doubt.
    least = min(log_z - _WEIGHTLESS, np.sort(log_zs)[-2])
    weighty = [ladders[index] for index in heard[log_zs >= least]]
    return pooled(field, weighty)._replace(marginals=shares[heard] @ marginals, log_z=log_z, shares=shares)


def _wavering(kept: list[Round]) -> float:
    """How far a ladder's rounds are from its mean ln Z."""
    log_z = mean_log_z(kept)
    return sum(each.work * abs(each.log_z - log_z) for each in kept) / total_work(kept)


def compared(field: Field, uniform: Estimate, fitted: Estimate) -> Estimates:
    """The estimates from the two references, each with the errors that the other shows it to have."""
    apart = distance(field, uniform.marginals, fitted.marginals)
    return Estimates(_checked_uniform(uniform, fitted, apart), _checked_fitted(uniform, fitted, apart))


def _checked_uniform(uniform: Estimate, fitted: Estimate, apart: float) -> Estimate:
    """A first-order transition hides a mode from the uniform reference, and so do domain walls that stay."""
    least_log_z = fitted.log_z - _SIGNIFICANT * fitted.log_z_error if fitted.trusted else -math.inf
    allowance = min(_SIGNIFICANT * uniform.log_z_error, _UNKNOWN_LOG_Z_ERROR)
    hidden = max(least_log_z - uniform.log_z - allowance, 0.0)  # nats
    hidden_share = -math.expm1(-hidden)  # of the whole weight
    return uniform._replace(
        error=min(uniform.error + apart * hidden_share, 1.0),
        log_z=max(uniform.log_z, least_log_z),
        log_z_error=math.hypot(uniform.log_z_error, hidden),
    )


def _checked_fitted(uniform: Estimate, fitted: Estimate, apart: float) -> Estimate:
    """A fitted reference keeps to the modes that it knows. Others matter by as much as they may weigh."""
    lead = fitted.log_z - uniform.log_z
    noise = _SIGNIFICANT * math.hypot(uniform.log_z_error, fitted.log_z_error)

    # What noise does not explain of the distance `apart` is put down to missed modes, unless the uniform
    # ladders have found much less weight.
    explained = _NOISE * math.hypot(uniform.error, fitted.error)
    missed = math.sqrt(max(apart**2 - explained**2, (_UNSEEN * apart) ** 2))
    if uniform.trusted and lead > noise:
        missed = _UNCHECKED + (missed - _UNCHECKED) * math.exp(noise - lead)
    error = min(math.hypot(fitted.error, missed), 1.0)

    # The uniform ladders may show more weight than the fitted ones have found, or be far from ruling it out.
    headroom = uniform.log_z_error - lead
    shortfall = headroom if -lead > noise or headroom > _UNKNOWN_LOG_Z_ERROR else 0.0
    log_z_error = max(fitted.log_z_error, shortfall, 2 * error)  # a missed weight moves marginals by less

    is_checked = uniform.log_z_error < _UNKNOWN_LOG_Z_ERROR and (uniform.trusted or abs(lead) <= noise)
    return fitted._replace(error=error, log_z_error=log_z_error, trusted=fitted.trusted and is_checked)
