"""Damped Newton steps from noisy gradients, and their average.

The curvature of the log-likelihood is the covariance of the counts, so each batch of chains gives both it and
the gradient. The answer averages the second half of the steps, in which the noise cancels.
"""

import numpy as np

_FULL_MATRIX = 1500  # parameters up to which the curvature is a matrix, and not its diagonal
_RATE = 0.1  # the share of Newton's step that is taken
_LAST_RATE = 0.2  # of that, at the end. It starts to fall when _STEADY of the steps are taken
_STEADY = 0.6
_LONGEST_STEP = 0.2  # nats, so that the chains keep up with the model

# The share of a running average that each step keeps.
_CURVATURE_MEMORY = 0.98
_SIZE_MEMORY = 0.9

# The damping, which is added to the curvature's diagonal.
_FLOOR = 1e-3  # for a feature that is never seen at all
_UNSEEN = 0.5  # of the gradient's size. A feature that the chains never show has no variance to go by
_SHRINKAGE = 0.01  # of the diagonal itself, as a covariance from few chains is nearly singular

# A count agrees with the data's if its mean mismatch, squared, is under this share of its mean square,
# which is half a deviation; or is negligible.
_AGREEMENT = 0.2
_NEGLIGIBLE = 1e-4


class Newton:
    """Maximises a likelihood less `penalty / 2 * |parameters - start|^2`, in so many steps."""

    def __init__(self, start: np.ndarray, penalty: np.ndarray, steps: int) -> None:
        self.start = start
        self.penalty = penalty
        self.steps = steps
        count = len(start)
        self.taken = 0
        self.current = start.copy()
        self.curvature = np.zeros((count, count) if count <= _FULL_MATRIX else count)
        self.size = np.zeros(count)  # of recent gradients
        self.total = np.zeros(count)  # the averaged steps' parameters, summed
        self.drift = np.zeros((2, count))  # their gradients and mean square mismatches, summed

    @property
    def averaged(self) -> int:
        """The number of steps so far that count towards the answer."""
        return max(self.taken - self.steps // 2, 0)

    @property
    def parameters(self) -> np.ndarray:
        return self.total / self.averaged if self.averaged else self.current

    @property
    def agrees(self) -> bool:
        """Whether the model's counts have matched the data's, over the averaged steps."""
        mean, square = self.drift / max(self.averaged, 1)
        return bool((mean**2 <= _AGREEMENT * square + _NEGLIGIBLE).all())

    def step(self, mismatches: np.ndarray) -> None:
        """`mismatches` (chains, parameters) are the model's counts less the data's."""
        mean = mismatches.mean(axis=0)
        gradient = mean - self.penalty * (self.current - self.start)
        centred = mismatches - mean
        squares = centred.T @ centred if self.curvature.ndim == 2 else (centred**2).sum(axis=0)
        covariance = squares / (len(mismatches) - 1)
        # The step's scale comes from earlier batches: one that shared this batch's noise would bias it.
        curvature = self.curvature if self.taken else covariance
        size = self.size if self.taken else np.abs(gradient)
        change = self._rate() * self._direction(gradient, curvature, size)
        longest = np.abs(change).max()
        if longest > _LONGEST_STEP:
            change *= _LONGEST_STEP / longest

        self.taken += 1
        self.current = self.current + change
        self.curvature = curvature + max(1 - _CURVATURE_MEMORY, 1 / self.taken) * (covariance - curvature)
        self.size = size + (1 - _SIZE_MEMORY) * (np.abs(gradient) - size)
        if self.averaged:
            self.total += self.current
            self.drift[0] += gradient
            self.drift[1] += gradient**2 + centred.var(axis=0)

    def _rate(self) -> float:
        late = max(self.taken / self.steps - _STEADY, 0) / (1 - _STEADY)
        return _RATE * (1 - late * (1 - _LAST_RATE))

    def _direction(self, gradient: np.ndarray, curvature: np.ndarray, size: np.ndarray) -> np.ndarray:
        damping = self.penalty + _FLOOR + _UNSEEN * size
        if curvature.ndim == 1:
            return gradient / (curvature + damping)
        shrinkage = _SHRINKAGE + 1 / (self.taken + 1)  # more at first, when there have been few batches
        return np.linalg.solve(curvature + np.diag(damping + shrinkage * np.diag(curvature)), gradient)
