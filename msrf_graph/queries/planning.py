"""`plan`: what exact inference would cost, before any of it is done."""

from collections.abc import Hashable, Iterable

import attrs

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.auto.budget import WORK
from msrf_graph.backends.auto.networks import ByParts, without_barren
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.shared.backend import QUERIES
from msrf_graph.display.text import Rows, Tabular, amount
from msrf_graph.model.compiler import Model
from msrf_graph.model.evidence import ByNode
from msrf_graph.queries.pruning import list_of_nodes, needed_for
from msrf_graph.queries.solving import one_row

_WORK_A_SECOND = 2e9  # table entries, at about a nanosecond each on each of two cores


@attrs.frozen(repr=False)
class Plan(Tabular):
    """What exact inference would cost, and what `auto` would run.

    If the search for an elimination order was not `complete`, that order's tree-width, work and memory are
    more than those given here.
    """

    variables: int
    cliques: int
    treewidth: int
    """The width of the best elimination order found; the true tree-width may be less."""
    work: float
    """The table entries that one pass of the junction tree visits."""
    memory: float
    """In bytes."""
    complete: bool
    backends: dict[str, tuple[str, ...]]
    """For each query, what `auto` runs, in order. It stops early once an answer is good."""
    seconds: float | None = None
    """The time that `auto` may take. Without one, it counts its work."""
    barren: int = 0
    """The variables that ln Z does without, as they are no ancestors of the evidence."""

    @property
    def backend(self) -> str:
        """What `auto` starts with for marginals."""
        return self.backends["marginals"][0]

    @property
    def exact(self) -> bool:
        return self.backend in ("junction-tree", ByParts.name, "constraint-search")

    def _table(self) -> tuple[str, Rows]:
        more = "" if self.complete else "more than "
        rows = [
            ["exact inference", "within reach" if self.exact else "out of reach"],
            ["tree-width found", f"{more}{self.treewidth}"],
            ["work", f"{more}{self.work:.3g} table entries"],
            ["memory", f"{more}{amount(self.memory)}"],
            *([f"auto, {query}", ", then ".join(names)] for query, names in self.backends.items()),
        ]
        if self.barren:
            rows.append(["pruned for ln Z", f"to {self.variables - self.barren:,} variables"])
        if self.backend == ByParts.name:
            rows.append(["by parts", "each variable with its ancestors, in place of the whole tree above"])
        if not self.exact:
            if self.seconds is None:
                limit = f"about {WORK / _WORK_A_SECOND:.0f} s of two cores"
            else:
                limit = f"{self.seconds:g} s"
            rows.append(["auto stops", f"once the answer is good, or after {limit}"])
        return f"Plan for {self.variables:,} variables and {self.cliques:,} cliques", rows


def plan(
    model: Model,
    *,
    evidence: ByNode | None = None,
    auto: Auto | None = None,
    nodes: Iterable[Hashable] | None = None,
) -> Plan:
    """The tree-width found, the memory and work of exact inference, and what `auto` picks.

    With `nodes`, it is the plan for the part of the model that `marginals` needs for those.
    """
    field = one_row(model, evidence)
    if nodes is not None:
        field, _ = needed_for(field, list_of_nodes(field, nodes))
    auto = auto or Auto()
    cost = estimate(field, auto.max_memory)
    backends = {query: auto.candidates(field, query) for query in QUERIES}
    return Plan(
        variables=len(field.cardinalities),
        cliques=len(field.cliques.kinds) + sum(map(len, field.structured)),
        treewidth=cost.width,
        work=cost.work,
        memory=cost.memory,
        complete=cost.complete,
        backends=backends,
        seconds=auto.seconds,
        barren=len(field.cardinalities) - len(without_barren(field, auto.max_memory).cardinalities),
    )
