"""The Bethe estimate: ln Z = sum over cliques of ln Z_f - sum over variables of (degree_v - 1) ln Z_v.

Z_v sums exp(-belief) over a variable's states. Z_f sums exp(-(cost + incoming)) over a clique's
configurations. For a family, Z_f is found in the first of these ways that it allows:

1. From its `posterior`.
2. From one message, which holds all of that sum but one variable. A family may add constants to its
   messages, so this is trusted only after a trial against the third way.
3. By the chain rule of probability, which takes a call for each variable of the clique.
"""

import numpy as np

from msrf_graph.backends.loopy_bp.couplings import couplings_of
from msrf_graph.backends.loopy_bp.families import FamilyPart
from msrf_graph.backends.loopy_bp.messages import Messages
from msrf_graph.backends.loopy_bp.tables import TablePart
from msrf_graph.backends.shared.lanes.parts import each_part
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.model.family import Costs, Family

_AXES_TRIED = 3  # the trial leaves so many axes open, so that it takes a few calls at any arity
_AGREEMENT = 1e-9  # relative; a larger difference between the two ways is no rounding
_CHEAP_CHAIN = 32  # axes; the chain rule takes a call for each, and a run of BP about so many


def log_partition(messages: Messages, log_normalisers: np.ndarray, is_asked_for: bool) -> np.ndarray | None:
    """For each row, given the ln Z_v (R, V) of its beliefs. None if it is costly, and not `is_asked_for`."""
    field = messages.field
    layout = messages.layout
    rows = np.arange(len(log_normalisers))

    def measure(part: FamilyPart | TablePart) -> np.ndarray | None:
        if isinstance(part, TablePart):
            return messages.measure_tables(part, rows)
        incoming = part.incoming(messages.beliefs, messages.sent, rows, normalised=False)
        log_zs = _of_family(part, part.repeated(len(rows)), incoming, is_asked_for)
        return None if log_zs is None else log_zs.reshape(len(rows), -1).sum(axis=1)

    cliques = np.zeros(len(rows))
    for log_zs in each_part(measure, layout.parts, layout.work):
        if log_zs is None:
            return None
        cliques += log_zs
    if cliques.min() == -np.inf:  # a clique allows nothing that its variables do
        raise ImpossibleEvidence
    variables = ((couplings_of(field).degrees - 1) * log_normalisers).sum(axis=1)
    taken_off = field.constant + messages.unary_minima + field.ranges().low.sum()
    return cliques - variables - taken_off


def _of_family(
    part: FamilyPart, family: Family, incoming: np.ndarray, is_asked_for: bool
) -> np.ndarray | None:
    """ln Z_f (n,)."""
    if family.offers("posterior"):
        return family.posterior(Costs(incoming)).log_z
    if part.is_exact is None:
        part.is_exact = _passes_trial(part.family, part.lacking())
    if part.is_exact:
        return _through_first_axis(family, incoming)
    if is_asked_for or incoming.shape[1] <= _CHEAP_CHAIN:
        return _by_chain_rule(family, incoming)
    return None


def _through_first_axis(family: Family, incoming: np.ndarray) -> np.ndarray:
    return _log_sum(_beliefs(family, incoming, 0))


def _by_chain_rule(family: Family, incoming: np.ndarray) -> np.ndarray:
    """ln Z_f (n,), given `incoming` (n, arity, K). Z = exp(-cost(x)) / p(x) for any x.

    Each variable in turn is pinned at its best state, whose probability given those before is in its message.
    """
    count = len(incoming)
    cliques = np.arange(count)
    pinned = incoming.copy()
    log_p = np.zeros(count)
    is_open = (np.count_nonzero(incoming < np.inf, axis=2) > 1).any(axis=0)
    for axis in np.flatnonzero(is_open).tolist():
        beliefs = _beliefs(family, pinned, axis)
        best = beliefs.argmin(axis=1)
        least = beliefs[cliques, best]
        log_p -= np.where(least < np.inf, _log_sum(beliefs - _or_zero(least)[:, None]), 0)
        pinned[:, axis] = np.inf
        pinned[cliques, axis, best] = incoming[cliques, axis, best]
    return -family.cost(pinned.argmin(axis=2)) - pinned.min(axis=2).sum(axis=1) - log_p


def _passes_trial(family: Family, lacking: np.ndarray) -> bool:
    """Whether the two ways agree on random costs. Most variables are pinned, at an allowed configuration."""
    incoming = np.where(lacking, np.inf, np.random.default_rng(0).random(lacking.shape))
    best = (family.messages(incoming, True) + incoming).argmin(axis=2)
    is_other = best[..., None] != np.arange(incoming.shape[2])
    is_other[:, :_AXES_TRIED] = False
    incoming[is_other] = np.inf
    truth = _by_chain_rule(family, incoming)
    quick = _through_first_axis(family, incoming)
    return bool(np.isfinite(truth).all() and (abs(quick - truth) < _AGREEMENT * (1 + abs(truth))).all())


def _beliefs(family: Family, incoming: np.ndarray, axis: int) -> np.ndarray:
    """Costs (n, K) of one axis's states."""
    received = incoming[:, axis]
    return np.where(received < np.inf, family.messages(incoming, False)[:, axis], 0) + received


def _log_sum(costs: np.ndarray) -> np.ndarray:
    """ln sum exp(-costs), along the second axis."""
    return np.logaddexp.reduce(-costs.T.copy())


def _or_zero(costs: np.ndarray) -> np.ndarray:
    return np.where(costs < np.inf, costs, 0)
