"""Exact inference by the junction tree, in its bucket form (Dechter, 1999).

Variables are eliminated one at a time. The *bucket* of x holds the cliques and messages in which x is
the first to go; its *separator* s is their other variables. With c(x, s) the sum of their costs:

    collect      m(s) = -ln sum_x exp(-c(x, s)), or min_x c(x, s), sent to the next bucket of s
    distribute   p(x, s) = p(s) exp(m(s) - c(x, s)), which gives p(x) and each child's p(s)
    backtrack    x given s: a draw from exp(-c(x, s)), or its argmin

Everything stays in float64 costs, so no range of costs can overflow, and only messages are stored.

The three functions below are those passes. They take the buckets in *waves*, within which none waits for
another, so that threads can share them. On a first reading, ignore the steps named `kept`: a model of tables
has none, and has one stage. A clique whose family can eliminate it is *kept* whole where that is possible,
and acts as one bucket for all its variables. A *stage* is some buckets and then some kept cliques.

The plan, which depends on no cost:

    tree, draft     from a field to its schedule, and what that will take
    order           the order of elimination, by `greedy` rules on the `graph`, and by `annealing`
    buckets         from an order to a tree of buckets
    waves           which buckets can run side by side
    conditioning    variables that are fixed at each state in turn, if memory is short

The passes:

    messages        the arrays of one query, and the steps that the functions below call
    kernels         the three formulas above, as loops
    walk, blocks    index arithmetic: a bucket's c(x, s), a cache-sized block at a time
    vectors         `exp` and `log` on SIMD vectors

Families:

    forest          which cliques can be kept; `expansion` replaces the others
    stages          the sequence of buckets and kept cliques
    offers          the three passes through a kept clique; `deliveries` brings it its messages

Other queries on the same passes:

    rows, batches         many rows of evidence
    scopes, holding       joint marginals
    ranking, deviations   the k best assignments
    regions               parts of a wide model that are cheap to eliminate, for other backends
    chains                forward-backward and Viterbi, which need no plan
"""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.junction_tree.batches import batches_of
from msrf_graph.backends.junction_tree.conditioning import cases
from msrf_graph.backends.junction_tree.expansion import own_part
from msrf_graph.backends.junction_tree.messages import Messages
from msrf_graph.backends.junction_tree.tree import MAX_MEMORY, build_tree
from msrf_graph.backends.shared.backend import Backend, Solution, setting
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.model.field import Field


def collect(messages: Messages) -> float:
    """Send each bucket's message, from the leaves to the roots. Returns -ln Z, or the least energy."""
    for stage in messages.schedule.stages:
        for wave in stage.waves:
            messages.collect_buckets(wave)
        messages.collect_kept(stage)
    return messages.cost


def distribute(messages: Messages) -> np.ndarray:
    """Send probabilities from the roots back to the leaves.

    Returns marginals that are laid out like `Field.unary`. Each variable's sum to 1, but for rounding.
    """
    field = messages.field
    marginals = messages.start_distributing()
    for stage in reversed(messages.schedule.stages):
        messages.distribute_kept(stage)
        for wave in reversed(stage.waves):
            messages.distribute_buckets(wave)
    if len(messages.schedule.variables) < len(field.cardinalities):
        marginals[messages.fixed_entries()] = 1
    return marginals[: len(field.unary)]


def backtrack(messages: Messages, draws: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """Fill in the free variables of `draws` (n, V): exact draws or, with no `rng`, the minimiser."""
    for stage in reversed(messages.schedule.stages):
        messages.backtrack_kept(stage, draws, rng)
        messages.backtrack_buckets(stage, draws, rng)
    return draws


class _Case(NamedTuple):
    """The model at one configuration of the cutset, after its collect pass. Most queries have just one."""

    messages: Messages
    cost: float  # this case's -ln Z, or its least energy
    log_z: float  # of this case and all before it

    @property
    def share(self) -> float:
        """This case's share of the weight of all cases so far."""
        return math.exp(-self.cost - self.log_z)

    def draws(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        """States (count, V): exact draws or, with no `rng`, the minimiser."""
        draws = self.messages.state.fixed[None].repeat(count, axis=0)
        return backtrack(self.messages, draws, rng)


@attrs.frozen
class JunctionTree(Backend):
    """All four queries, exactly. Raises `TooLarge` if it cannot be done in `max_memory` bytes."""

    name: ClassVar[str] = "junction-tree"
    takes_families: ClassVar[bool] = True

    max_memory: float = setting(MAX_MEMORY, 0.0)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        log_z = max(case.log_z for case in self._cases(field, "log_partition"))
        return Solution(exact=True, log_z=log_z, backend=self.name)

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        log_z, marginals, _ = self.expectations(field, entries=False)
        return Solution(marginals, exact=True, log_z=log_z, backend=self.name)

    def expectations(self, field: Field, entries: bool = True) -> tuple[float, np.ndarray, np.ndarray]:
        """ln Z, the marginals and, if `entries`, the expected use of each of `cliques.costs`.

        The last two are the gradients of -ln Z in `unary` and in those costs.
        """
        for number, case in enumerate(self._cases(field, "marginals", entries)):
            flat = distribute(case.messages)
            own_marginals = field.normalised(own_part(field, case.messages.field, flat))
            own_uses = case.messages.state.entries[: len(field.cliques.costs)]
            if number == 0:
                marginals = own_marginals
                uses = own_uses
            else:  # a running mean, in which each case counts by its weight
                marginals = marginals + case.share * (own_marginals - marginals)
                uses = uses + case.share * (own_uses - uses)
        return case.log_z, marginals, uses

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        least = math.inf
        for case in self._cases(field, "most_probable"):
            if case.cost < least:
                least = case.cost
                states = case.draws(1, None)[0]
        return Solution(states, exact=True, backend=self.name)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        cases = self._cases(field, "sample")
        draws = next(cases).draws(n, rng)
        for case in cases:  # each takes over its share of the draws, as in reservoir sampling
            replaced = rng.random(n) < case.share
            if replaced.any():
                draws[replaced] = case.draws(int(replaced.sum()), rng)
        return Solution(draws, exact=True, backend=self.name)

    def rows(self, field: Field, unaries: np.ndarray, query: str) -> list[Solution] | None:
        batches = batches_of(field, unaries, query, self.max_memory)
        if batches is None:
            return None
        log_z, values, _ = batches.solve(unaries)
        return [
            Solution(
                row,
                exact=True,
                log_z=None if query == "most_probable" else own,
                backend=self.name,
                impossible=own == -math.inf,
            )
            for row, own in zip(values, log_z.tolist())
        ]

    def _cases(self, field: Field, query: str, entries: bool = False) -> Iterator[_Case]:
        """Plan, and run the collect pass for each configuration of the cutset that is possible."""
        field, schedule = build_tree(field, self.max_memory, query)
        array = None  # of messages, which each case takes over from the last
        log_z = -math.inf
        for case in cases(field, schedule.cutset):
            try:
                messages = Messages(case, schedule, query == "most_probable", entries, array)
                array = messages.state.messages
                cost = collect(messages)
            except ImpossibleEvidence:
                continue
            if cost < math.inf:
                log_z = -cost if log_z == -math.inf else float(np.logaddexp(log_z, -cost))
                yield _Case(messages, cost, log_z)
        if log_z == -math.inf:
            raise ImpossibleEvidence
