"""The least sum of a model's terms, by toulbar2, whose costs are integers.

Costs are rounded *down* to whole units, so a bound on the rounded model holds for the true one. The unit is a
fixed share of the ceiling: the highest sum that is still of interest. If the best sum turns out to be far
below that, as where a huge cost stands for a constraint, it becomes the ceiling of another pass.

The log has toulbar2's own lines, "unit U" before each pass, and "bound B" (in units) after it. Its last line
is "proved", "impossible" or "limited", unless the costs are too far apart for a proof.
"""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from msrf_graph.backends.solvers.programs.confined import Model

_BITS = 52  # of the ceiling, in units: all that float64 has, and well within toulbar2's 58
_WORTH_A_PASS = 16  # the factor by which the unit must shrink

# Rounding may leave a gap in a proof: up to this share of a small cost among those that the assignment pays.
_NEGLIGIBLE = 1e-6
_SMALL = 0.1  # the quantile of that small cost
_MOST_DENSE_ARITY = 3  # a larger table goes to toulbar2 as its commonest cost and a list of the others


def main(model: "Model", start: np.ndarray, backtracks: np.ndarray) -> None:
    """`start` is an allowed assignment, or empty. `backtracks` is negative for no limit."""
    sys.modules["mpi4py"] = None  # type: ignore[assignment]  # pytoulbar2 would start MPI
    best = start.tolist() or None
    if best is None:
        finite = np.where(model.costs < np.inf, model.costs, 0)
        ceiling = math.fsum(np.maximum.reduceat(finite, model.starts[:-1]))
    else:
        ceiling = math.fsum(_paid(model, best))

    unit = math.inf
    while _unit(ceiling) * _WORTH_A_PASS <= unit:
        unit = _unit(ceiling)
        print("unit", unit)
        best, is_complete = _search(model, unit, ceiling, best, int(backtracks))
        if not is_complete:
            print("limited")
            return
        if best is None:
            print("impossible")
            return
        paid = _paid(model, best)
        gap = (paid % unit).sum()
        if not gap or gap <= _NEGLIGIBLE * np.quantile(paid[paid > 0], _SMALL, method="lower"):
            print("proved")
            return
        ceiling = math.fsum(paid)


def _unit(ceiling: float) -> float:
    """A power of two, so that dividing by it rounds nothing."""
    return max(math.ldexp(1, math.frexp(ceiling)[1] - _BITS), sys.float_info.min)


def _paid(model: "Model", states: list[int]) -> np.ndarray:
    """What each term costs at these states."""
    return np.array(
        [table[tuple(states[v] for v in scope)] for table, scope in zip(model.tables, model.scopes)]
    )


def _search(
    model: "Model", unit: float, ceiling: float, best: list[int] | None, backtracks: int
) -> tuple[list[int] | None, bool]:
    """The best assignment, which may still be `best`, and whether the search was complete."""
    import pytoulbar2

    # The search is for a sum of fewer units than this.
    to_beat = math.ceil(ceiling / unit) + 1 if best is None else int((_paid(model, best) // unit).sum())
    if to_beat == 0:
        return best, True
    # Virtual arc consistency at the root is what proves models of many states, such as protein side chains.
    network = pytoulbar2.CFN(to_beat, verbose=0, vac=1)
    if backtracks >= 0:
        network.Option.backtrackLimit = backtracks
    try:
        for variable, count in enumerate(model.cardinalities):
            network.CFN.wcsp.makeEnumeratedVariable(str(variable), 0, count - 1)
        for scope, table in zip(model.scopes, model.tables):
            if table.any():
                _add(network, scope, np.floor(np.where(table > ceiling, np.inf, table) / unit))
        for variable, state in enumerate(best or []):
            network.CFN.wcsp.setBestValue(variable, state)
        found = network.Solve(showSolutions=1)
    except network.Contradiction:
        found = None
    if found is not None:
        best, to_beat, _ = found
    is_complete = not network.Option.limited
    print("\nbound", int(to_beat if is_complete else network.GetDDualBound()))
    return best, is_complete


def _add(network: Any, scope: list[int], table: np.ndarray) -> None:
    if len(scope) <= _MOST_DENSE_ARITY:
        network.AddFunction(scope, table.ravel().tolist())
        return
    costs, counts = np.unique(table, return_counts=True)
    usual = costs[counts.argmax()]
    others = table != usual
    network.AddCompactFunction(scope, float(usual), np.argwhere(others).tolist(), table[others].tolist())
