"""`factor_marginals`: the distribution of each factor's scope."""

import numbers
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msrf_graph.backends.shared.backend import Backend
from msrf_graph.display.text import Rows as TextRows
from msrf_graph.display.text import Tabular
from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.model.compiler import Model
from msrf_graph.model.declarations import Declared, declared_in
from msrf_graph.model.factor import scope_text
from msrf_graph.model.field import Field
from msrf_graph.model.graph import Scope
from msrf_graph.queries import signatures
from msrf_graph.queries.examples import taking_examples
from msrf_graph.queries.provenance import Provenance
from msrf_graph.queries.row_by_row import each_row
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import Solver
from msrf_graph.queries.sources import Blank, Source, Tables, check_stack, first_source

_ROWS_SHOWN = 20
_ENTRIES_SHOWN = 8


class FactorMarginals(Tabular, Provenance, Sequence[np.ndarray]):
    """The probabilities of each factor's scope, in the order of `mg.factors_of`.

    `answer[2]` is those of the third factor. `answer["a", "b"]` is those of a factor on these nodes, with
    the axes in the order asked. A scope of one node is `answer["a"]`, or `answer[2,]` for a number.

    A factor on array nodes has a first axis with a row for each clique. `cliques` says which is which.
    `error` is the total variation distance of a clique's table from the truth, on average.
    """

    def __init__(self, source: Source, tables: Tables) -> None:
        """`tables` are those of the eager stacks. The `source` is kept only if there are others."""
        self._declared: Declared = declared_in(source.field)
        self._nodes = source.field.nodes
        self._tables = dict(zip(self._declared.eager, tables))
        self._source = source if len(tables) < len(self._declared.stacks) else None
        source.recorded(self, self._declared.eager_stacks, tables)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_source": None}  # a pickled copy leaves the model behind

    @property
    def scopes(self) -> list[Scope]:
        """The nodes of each factor."""
        return [place.scope for place in self._declared.places]

    def cliques(self, key: Any) -> np.ndarray:
        """For a factor on array nodes, each row's variables (n, arity), by their C-order index in their node.

        A `Grid` lists its directions as its weights do, and each direction's edges in C order. An `Each`
        follows its indices. A factor across several array nodes has a row for each position, in C order.
        A clique keeps its row even if its weight is 0.
        """
        index, axes = self._found(key)
        place = self._declared.places[index]
        variables = self._declared.stacks[place.stack].variables[place.rows]
        own = variables - np.array([self._nodes[name].first for name in place.scope], np.int32)
        return own if axes is None else own[..., axes]

    def __len__(self) -> int:
        return len(self._declared.places)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, key: object) -> bool:
        """Whether a factor has this scope."""
        return self._scope(key) is not None

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[index] for index in range(len(self))[key]]
        index, axes = self._found(key)
        place = self._declared.places[index]
        if place.stack not in self._tables:
            self._tables[place.stack] = self._deferred_tables(place.stack, place.scope)
        table = self._tables[place.stack][place.rows, ...]
        if axes is None:
            return table
        if table.ndim > len(axes):  # on array nodes, where the axis of the cliques stays first
            axes = [0, *(axis + 1 for axis in axes)]
        return table.transpose(axes)

    def _deferred_tables(self, index: int, scope: Scope) -> np.ndarray:
        """The tables of a stack that was left until it is read."""
        variables, shape = self._declared.stacks[index]
        owner = f"the marginal of the factor on {scope_text(scope)}"
        check_stack(shape, len(variables), owner)
        if not variables.size:
            return np.ones((len(variables), *shape))
        if self._source is None:
            raise TooLarge(f"{owner} is found only when it is read, and a pickled answer has no model left")
        (tables,) = self._source.tables([variables])
        if self.exact and not self._source.solution.exact:
            raise TooLarge(f"{owner} is past exact inference; mg.joint approximates it")
        return tables

    def _scope(self, key: Any) -> Scope | None:
        """The key as the scope of some factor. A tuple may also be one node's name."""
        readings = [tuple(key), (key,)] if isinstance(key, tuple | list) else [(key,)]
        for scope in readings:
            try:
                if len(set(scope)) == len(scope) and frozenset(scope) in self._declared.by_nodes:
                    return scope
            except TypeError:  # no node's name
                continue
        return None

    def _found(self, key: Any) -> tuple[int, list[int] | None]:
        """A factor's index, and the order of its axes if the key changes that."""
        if isinstance(key, numbers.Integral):
            if not -len(self) <= operator.index(key) < len(self):
                raise IndexError(f"the model has {len(self):,} factors; the scope of node {key} is [{key},]")
            return operator.index(key), None
        scope = self._scope(key)
        if scope is None:
            raise KeyError(f"no factor has the scope {key!r}; mg.joint takes any nodes")
        indices = self._declared.by_nodes[frozenset(scope)]
        first, *others = indices
        if len(scope) > 1:
            return first, [self._declared.places[first].scope.index(name) for name in scope]
        if not all(np.array_equal(self.cliques(first), self.cliques(other)) for other in others):
            raise ModelError(
                f"node {scope[0]!r} has {len(indices)} factors, on different cliques; ask for one by its "
                f"index in mg.factors_of: {', '.join(map(str, indices[:_ROWS_SHOWN]))}"
            )
        return first, None

    def _table(self) -> tuple[str, TextRows]:
        rows = [["scope", "probabilities"]]
        for index, place in enumerate(self._declared.places[:_ROWS_SHOWN]):
            rows.append([scope_text(place.scope), self._cell(index)])
        if len(self) > _ROWS_SHOWN:
            rows.append(["...", f"{len(self) - _ROWS_SHOWN:,} more factors"])
        return f"Factor marginals ({self.verdict})", rows

    def _cell(self, index: int) -> str:
        if self._declared.places[index].stack not in self._tables:
            return "not yet read"
        table = self[index]
        return str(table.round(4).tolist()) if table.size <= _ENTRIES_SHOWN else f"array {table.shape}"


@signatures.query
@taking_examples
def factor_marginals(
    model: Model,
    backend: str | Backend = "auto",
    *,
    evidence: Rows = None,
    costs: Rows = None,
    rng: Rng = None,
) -> FactorMarginals | list[FactorMarginals]:
    """The joint distribution of each factor's nodes, as `FactorMarginals`.

    The junction tree finds them all in one pass. Past that they are frequencies in draws or, for a backend
    that cannot draw, beliefs as loopy BP has them. A large scope that has no table, such as that of a long
    `Count`, is left until it is read.

    Examples
    --------
    >>> import networkx as nx, msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_nodes_from("ab", states=2)
    >>> _ = mg.add_factor(g, mg.Table.from_weights([[1, 2], [3, 4]]), ["a", "b"])
    >>> factor_marginals(g)["b", "a"]
    array([[0.1, 0.3],
           [0.2, 0.4]])
    """
    solver = Solver(backend, "marginals", rng)

    def answer(field: Field) -> FactorMarginals:
        source, tables = first_source(field, declared_in(field).eager_stacks, solver, of_factors=True)
        return FactorMarginals(source, tables)

    def blank(field: Field, proved: bool) -> FactorMarginals:
        source = Blank(field, solver.impossible(proved))
        return FactorMarginals(source, source.tables(declared_in(field).eager_stacks))

    return each_row(answer, blank, model, evidence, costs)
