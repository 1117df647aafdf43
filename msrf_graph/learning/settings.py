"""What every way of fitting is told, and what it gives back."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.queries.signatures import Rng

L2 = 0.01
"""It keeps a parameter finite where the likelihood has no maximum, and hardly matters elsewhere."""

TOLERANCE = 1e-8
"""Nats for each observed value."""

Watch = Callable[[float, str], None]
"""Is told the share of the work that is done, and the method's name."""


def _not_negative(_: Any, attribute: Any, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < np.inf):
        raise ModelError(f"{attribute.name} must be 0 or more, not {value!r}")


def _from_one(_: Any, attribute: Any, value: Any) -> None:
    if not (isinstance(value, numbers.Integral) and int(value) >= 1):
        raise ModelError(f"{attribute.name} must be a whole number from 1, not {value!r}")


def _a_method(_: Any, attribute: Any, value: Any) -> None:
    if value not in ("auto", "exact", "pseudo-likelihood", "chains"):
        raise ModelError(f"the method is 'auto', 'exact', 'pseudo-likelihood' or 'chains', not {value!r}")


@attrs.frozen(kw_only=True)
class Settings:
    """Arguments of `mg.fit`, checked."""

    l2: float = attrs.field(validator=_not_negative)
    l1: float = attrs.field(default=0.0, validator=_not_negative)
    steps: int = attrs.field(validator=_from_one)
    method: str = attrs.field(default="auto", validator=_a_method)
    starts: int | None = attrs.field(default=None, validator=attrs.validators.optional(_from_one))
    tolerance: float = attrs.field(default=TOLERANCE, validator=_not_negative)
    rng: Rng = None


class Fitted(NamedTuple):
    """What a method has found."""

    method: str
    exact: bool
    converged: bool
    iterations: int
    log_likelihood: float | None  # None if it is not known
    replacements: dict[int, Any]  # each new factor, by the id of the old one
    graphs: Sequence[nx.Graph] = ()  # copies of the models with those factors, once they have been made

    @property
    def is_counted(self) -> bool:
        """Whether the model was fitted as a Bayesian network, and not by gradients."""
        return self.method in ("counting", "em")


def share_done(iterations: int, gain: float, values_seen: float, settings: Settings) -> float:
    """For a progress bar. Gains fall about geometrically, from a nat an observed value to the tolerance."""
    share = iterations / settings.steps
    if 0 < settings.tolerance < 1 and 0 < gain < values_seen:
        share = max(share, math.log(gain / values_seen) / math.log(settings.tolerance))
    return min(share, 1.0)
