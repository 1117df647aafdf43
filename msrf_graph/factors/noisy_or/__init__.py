"""An effect that any of many causes can bring about, each on its own (Pearl, 1988)."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.factors.noisy_or.family import MOST_IN_A_TABLE, LongNoisyOrs, NoisyOrs, cost_of
from msrf_graph.factors.shared.flat import OnAList
from msrf_graph.model.factor import frozen_array
from msrf_graph.model.family import Family


def _strengths(strengths: ArrayLike) -> np.ndarray:
    array = frozen_array(strengths, "a NoisyOr's strengths")
    if array.ndim != 1 or array.min(initial=0) < 0 or array.max(initial=0) > 1:
        raise ModelError("a NoisyOr's strengths are a list of probabilities, one for each cause")
    return array


@attrs.frozen(eq=False)
class NoisyOr(OnAList):
    """On binary causes and then their effect.

    The effect is off with probability (1 - leak), times (1 - strength) for each cause that is on.

    Examples
    --------
    >>> np.exp(-NoisyOr([0.8], leak=0.5).tabulate((2, 2))).round(2)
    array([0.5, 0.5, 0.1, 0.9])
    """

    strengths: np.ndarray = attrs.field(converter=_strengths)
    leak: float = attrs.field(default=0.0)

    @leak.validator
    def _check_leak(self, _: Any, leak: Any) -> None:
        if not (isinstance(leak, int | float | np.number) and 0 <= leak <= 1):
            raise ModelError(f"a NoisyOr's leak is a probability, not {leak!r}")

    def cost(self, states: np.ndarray) -> np.ndarray:
        return cost_of(states, self.strengths, float(self.leak))

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) != len(self.strengths) + 1:
            raise ModelError(
                f"it needs {len(self.strengths)} causes and then the effect, not {len(shape)} variables"
            )
        wrong = set(shape) - {2}
        if wrong:
            raise ModelError(f"its variables need 2 states, off and on, and one has {wrong.pop()}")

    def family(self, variables: np.ndarray, shape: tuple[int, ...]) -> Family:
        count = len(variables)
        strengths = np.broadcast_to(self.strengths, (count, len(self.strengths)))
        family_type = NoisyOrs if len(self.strengths) <= MOST_IN_A_TABLE else LongNoisyOrs
        return family_type(variables, strengths, np.full(count, float(self.leak)))
