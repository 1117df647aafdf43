"""A second try for max-product, on models that are nothing but unary costs and hard constraints.

Sum-product decodes words of a code on which max-product never settles, if it runs at about the right
temperature. A most probable state does not depend on the unit of cost, so that temperature cannot be taken as
given. But words on which the two differ are close to the limit of decoding, where the variables' own
uncertainty nearly uses up what the constraints can tell. So the costs are scaled to make it so.
"""

import attrs
import numpy as np

from msrf_graph.backends.loopy_bp import bethe
from msrf_graph.backends.loopy_bp.convergence import stopping_rule
from msrf_graph.backends.loopy_bp.couplings import couplings_of, only_forbids
from msrf_graph.backends.loopy_bp.messages import Messages, normalised, take_off_minima
from msrf_graph.backends.shared.scale import typical_cost
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

_USABLE = 0.8  # about the share of its checks' information at which BP on a regular code begins to fail
_FAINTEST, _STRONGEST = 0.5, 32.0  # what a typical cost may become, in nats
_HALVINGS = 6  # of that range, which finds the scale to within 4%


def rescaled(field: Field) -> Field | None:
    """The field with its unary costs scaled for sum-product, or None if it is not of that form."""
    information = _information(field)
    costs = field.unary[None].copy()
    _, (total_range,) = take_off_minima(field.offsets, costs)
    if information is None or not total_range:
        return None
    costs /= typical_cost(field)
    faint, strong = _FAINTEST, _STRONGEST  # a bisection, in logs
    for _ in range(_HALVINGS):
        middle = np.sqrt(faint * strong)
        if _entropy(field, middle * costs) > _USABLE * information:
            faint = middle
        else:
            strong = middle
    return field.with_unary(np.sqrt(faint * strong) * costs[0])


def _entropy(field: Field, costs: np.ndarray) -> float:
    """Of independent variables with these costs (1, states), less their minima."""
    probabilities, log_totals = normalised(field.offsets, costs)
    return float(log_totals.sum() + (probabilities * np.where(probabilities > 0, costs, 0)).sum())


@remembered
def _information(field: Field) -> float | None:
    """-ln of the share of configurations that the constraints allow, if they were independent."""
    if not field.structured or not all(map(only_forbids, field.structured)):
        return None
    if couplings_of(field).total_range:  # some table is soft
        return None

    # With no costs and no messages, the Bethe ln Z counts the configurations in just that way.
    blank = attrs.evolve(field, unary=np.zeros(len(field.unary)), constant=-field.ranges().low.sum())
    messages = Messages([blank], [stopping_rule(blank, False, None)], minimise=False)
    log_states = np.log(field.cardinalities)
    log_allowed = bethe.log_partition(messages, log_states[None], is_asked_for=False)
    return None if log_allowed is None else float(log_states.sum() - log_allowed[0])
