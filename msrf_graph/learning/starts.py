"""Where EM starts.

EM never tells apart two states of a latent node that start alike, so a table that is *blank* in this way
needs random starts. Only such tables change, so what was given on purpose keeps its meaning.
"""

from collections import defaultdict

import numpy as np

from msrf_graph.factors.noisy_or import NoisyOr
from msrf_graph.learning.examples import Group
from msrf_graph.learning.layout import NetworkLayout
from msrf_graph.learning.settings import Settings
from msrf_graph.learning.tables import Tables, TiedTable

_STARTS = 16  # by default, if a table is blank. Most are dropped after a few steps
_NOISE = 1.0  # nats: the deviation of what a random start adds to a cost
_STAYING = 0.5  # the chance that a latent chain is made to keep its state, in every other start


def starts_for(
    groups: list[Group], layout: NetworkLayout, tables: Tables, frequencies: np.ndarray, settings: Settings
) -> list[np.ndarray]:
    """Blank tables begin near the `frequencies`, which one step from the given parameters finds."""
    blank, chains = _blank_tables(groups, layout)
    count = settings.starts or (_STARTS if blank else 1)
    rng = np.random.default_rng(settings.rng)
    starts = [] if blank and count == 1 else [tables.given]
    while len(starts) < count:
        costs = tables.given.copy()
        for number in blank or range(len(layout.tied)):
            own = tables.view(number, costs)
            if blank:
                own[...] = tables.view(number, frequencies)
            if number in chains and len(starts) % 2:  # most real chains linger, and few random ones do
                own[...] = -np.log(_STAYING * np.eye(len(own)) + (1 - _STAYING) / len(own))
            else:
                own += rng.normal(0, _NOISE, own.shape)
        starts.append(tables.at(tables.coordinates(costs)))
    return starts


def _blank_tables(groups: list[Group], layout: NetworkLayout) -> tuple[list[int], set[int]]:
    """The numbers of the blank tables, and of those among them that are the transitions of a latent chain.

    Transitions lead from one latent variable to another with as many states.
    """
    latent_parents: dict[int, set[int]] = defaultdict(set)  # the axes, for each table
    chains = set()
    for group, uses in zip(groups, layout.uses):
        is_latent = _latent(group)
        for number, scopes, _ in uses:
            axes = is_latent[scopes].any(axis=0)
            latent_parents[number].update(np.flatnonzero(axes[:-1]).tolist())
            owner, costs, _ = layout.tied[number]
            if axes.all() and costs.shape == (len(costs), len(costs)) and not isinstance(owner, NoisyOr):
                chains.add(number)
    blank = [
        number
        for number, axes in latent_parents.items()
        if layout.tied[number].learned and _is_blank(layout.tied[number], sorted(axes))
    ]
    return blank, chains.intersection(blank)


def _latent(group: Group) -> np.ndarray:
    """For each variable, whether its node is mostly hidden, and has two states that are never seen."""
    is_latent = np.ones(len(group.field.cardinalities), bool)
    for node in group.field.nodes.values():
        columns = np.searchsorted(group.observed.variables, [node.first, node.first + node.size])
        states = group.observed.states[:, slice(*columns)]
        seen = states[states >= 0]
        is_mostly_seen = 2 * len(seen) > node.size * len(states)
        if is_mostly_seen or node.states - len(np.unique(seen)) < 2:
            node.per_variable(is_latent)[...] = False
    return is_latent


def _is_blank(table: TiedTable, axes: list[int]) -> bool:
    """Whether it treats two states on one of these axes alike, or as a noisy-OR, two of these causes."""
    if isinstance(table.owner, NoisyOr):
        return len(np.unique(table.owner.strengths[axes])) < len(axes)
    by_state = [np.moveaxis(table.costs, axis, 0).reshape(table.costs.shape[axis], -1) for axis in axes]
    return any(len(np.unique(own, axis=0)) < len(own) for own in by_state)
