"""The factor of a Bayesian network: the distribution of a node, given its parents."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.factors.table import ENTRIES_SHOWN, Table
from msrf_graph.model.factor import frozen_array
from msrf_graph.model.network import sums_to_one

_DIGITS_SHOWN = 12  # further ones are the noise of turning a cost back into a probability


@attrs.frozen(eq=False, repr=False, init=False)
class CPT(Table):
    """A conditional probability table, on the parents and then the child. Its last axis sums to 1.

    It still does after `mg.fit`, in any model. It is a `Table`, and may be given by its `costs` too.

    Examples
    --------
    >>> CPT([[0.9, 0.1], [0.2, 0.8]]).probabilities[1]
    array([0.2, 0.8])
    >>> CPT.from_weights([[3, 1], [0, 5]])
    CPT([[0.75, 0.25], [0.0, 1.0]])
    """

    def __init__(self, probabilities: ArrayLike | None = None, *, costs: ArrayLike | None = None) -> None:
        if (probabilities is None) == (costs is None):
            raise ModelError("a CPT takes either its probabilities or its costs")
        if probabilities is not None:
            costs = Table.from_weights(_not_negative(probabilities, "probabilities")).costs
        super().__init__(costs)  # type: ignore[arg-type]
        _check_has_rows(self.costs)
        if not (is_right := sums_to_one(self.probabilities)).all():
            row = _first(~is_right)
            hint = "CPT.from_weights scales them"
            if sums_to_one(self.probabilities.T).all():
                hint = "the child's axis comes last, and here the first sums to 1"
            raise ModelError(
                f"a CPT's probabilities must sum to 1 along the last axis, and{_in_row(row)} they sum to "
                f"{self.probabilities[row].sum():g}; {hint}"
            )

    @classmethod
    def from_weights(cls, weights: ArrayLike) -> "CPT":
        """The CPT whose rows are proportional to these, which may be counts."""
        array = _not_negative(weights, "weights")
        _check_has_rows(array)
        largest = array.max(axis=-1, keepdims=True)
        if not largest.all():
            raise ModelError(f"a CPT's weights{_in_row(_first(largest[..., 0] == 0))} are all 0")
        array = array / largest  # so that no sum overflows
        return cls(array / array.sum(axis=-1, keepdims=True))

    @property
    def probabilities(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(-self.costs)

    def with_parameters(self, vector: np.ndarray) -> Any:
        """A copy with these costs. It is a plain `Table` unless its rows still sum to 1."""
        table = Table(np.reshape(vector, self.costs.shape))
        with np.errstate(over="ignore"):
            is_conditional = sums_to_one(np.exp(-table.costs)).all()
        return attrs.evolve(self, costs=table.costs) if is_conditional else table

    def __repr__(self) -> str:
        if self.costs.size > ENTRIES_SHOWN:
            return f"CPT(<shape {self.costs.shape}>)"
        return f"CPT({self.probabilities.round(_DIGITS_SHOWN).tolist()})"


def _not_negative(numbers: ArrayLike, what: str) -> np.ndarray:
    array = frozen_array(numbers, f"a CPT's {what}", separate=True)
    if array.min(initial=0) < 0:
        place = _first(array < 0)
        raise ModelError(
            f"a CPT's {what} must not be negative, and{_in_row(place[:-1])} one is {array[place]:g}"
        )
    return array


def _check_has_rows(array: np.ndarray) -> None:
    if not array.ndim or not array.size:
        raise ModelError(
            f"a CPT has an axis for each parent and one for the child, not the shape {array.shape}"
        )


def _first(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def _in_row(parents: tuple[int, ...]) -> str:
    return f" in row {list(parents)}" if parents else ""
