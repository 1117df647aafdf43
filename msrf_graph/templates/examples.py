"""What a user gives with a template: one example, a list of them, or sequences that lie end to end."""

import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.factors import Grid
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.compiler import MAX_STATES
from msrf_graph.model.evidence import ByNode, Likelihood
from msrf_graph.model.frames import is_frame
from msrf_graph.model.observations import Draws
from msrf_graph.templates.features import is_sparse
from msrf_graph.templates.template import Template


class Example(NamedTuple):
    features: Mapping[Hashable, Any]
    evidence: ByNode
    costs: ByNode
    length: int | None = None  # of the open nodes, if it was given


class Examples:
    """The arguments `features`, `evidence`, `costs` and `lengths`. One mapping beside a list serves all."""

    def __init__(self, template: Template, features: Any, evidence: Any, costs: Any, lengths: Any) -> None:
        self.template = template
        self.lengths: np.ndarray | None = None
        """Those of the sequences, if they were given end to end. Their arrays are then in `whole`."""
        given = [_read(features, "features"), _read(evidence, "evidence"), _read(costs, "costs")]
        self.is_list = any(isinstance(own, list) for own in given)
        """Whether the answer is a list."""
        self._examples = listed(*given)
        if lengths is not None:
            if self.is_list:
                raise ModelError(
                    "with lengths, give one mapping whose arrays hold all the sequences end to end"
                )
            self.lengths = _read_lengths(template, lengths)
            self.is_list = not isinstance(lengths, numbers.Integral)

    @property
    def whole(self) -> Example:
        """All the sequences end to end."""
        assert self.lengths is not None
        return self._examples[0]._replace(length=int(self.lengths.sum()))

    def __len__(self) -> int:
        return len(self._examples if self.lengths is None else self.lengths)

    def __iter__(self) -> Iterator[Example]:
        if self.lengths is None:
            return iter(self._examples)
        return _cut(self.template, self.whole, self.lengths)

    def naming(self, number: int) -> AbstractContextManager[None]:
        """An error in the block is about this example, and says so if there are several."""
        return naming(number) if self.is_list else nullcontext()


@contextmanager
def naming(number: int) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"example {number}: {error}") from error


def listed(features: Any, evidence: Any, costs: Any) -> list[Example]:
    """Each argument is a list with a mapping for each example, or one mapping that serves them all."""
    given = [_read(features, "features"), _read(evidence, "evidence"), _read(costs, "costs")]
    counts = sorted({len(own) for own in given if isinstance(own, list)})
    if len(counts) > 1:
        raise ModelError(f"the features, evidence and costs are for different numbers of examples: {counts}")
    columns = [own if isinstance(own, list) else [own] * max(counts, default=1) for own in given]
    return list(map(Example, *columns))


def _read(given: Any, what: str) -> Mapping[Hashable, Any] | list[Mapping[Hashable, Any]]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and not isinstance(given, Draws):
        return given
    if is_frame(given):
        return given.to_dict("records")
    if isinstance(given, Draws):
        drawn: Any = given
        return [dict(zip(drawn, draw)) for draw in zip(*drawn.values())]
    rows = list(given) if isinstance(given, Iterable) and not is_sparse(given) else [given]
    if not all(isinstance(row, Mapping) for row in rows):
        raise ModelError(
            f"{what} must be a mapping such as {{node: array}}, or a list of them, one an example"
        )
    return rows


def check_keys(template: Template, features: Mapping[Hashable, Any]) -> None:
    if features.keys() == template.keys:
        return
    needed = ", ".join(sorted(map(repr, template.keys))[:8])
    if unknown := [key for key in features if key not in template.keys]:
        takes = f"it takes {needed}" if needed else "it has no mg.Linear"
        raise ModelError(f"the model takes no features {unknown[0]!r}; {takes}")
    missing = sorted(map(repr, template.keys - features.keys()))[0]
    raise ModelError(f"the model needs features={{{missing}: ...}}")


def _read_lengths(template: Template, lengths: Any) -> np.ndarray:
    array = np.atleast_1d(lengths)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ModelError("lengths are whole numbers from 0, one a sequence")
    if any(len(shape) != 1 for shape in template.shapes.values()):
        raise ModelError("lengths are for a model whose nodes are all sequences; give a list of examples")
    if (steps := array.sum(dtype=float)) * sum(node.states for node in template.nodes.values()) > MAX_STATES:
        raise TooLarge(f"{steps:,.0f} steps have more states in all than the limit of {MAX_STATES:,}")
    return array.astype(np.int64)


def _cut(template: Template, whole: Example, lengths: np.ndarray) -> Iterator[Example]:
    """Sequences that lie end to end, as one example each."""
    check_keys(template, whole.features)
    if any(slot.factor is not slot.linear and not isinstance(slot.factor, Grid) for slot in template.slots):
        raise ModelError("lengths cannot tell how many cliques an Each has; give a list of examples")
    steps = starts_of(lengths)
    pairs = starts_of(np.maximum(lengths - 1, 0))
    starts = {slot.key: steps if slot.is_unary else pairs for slot in template.slots}
    features = {
        key: _pieces(value, starts[key], f"features {key!r}") for key, value in whole.features.items()
    }
    evidence = {
        name: _pieces(value, steps, f"evidence on {name!r}") for name, value in whole.evidence.items()
    }
    costs = {name: _pieces(value, steps, f"costs of {name!r}") for name, value in whole.costs.items()}
    for number, length in enumerate(lengths.tolist()):
        yield Example(
            features={key: pieces[number] for key, pieces in features.items()},
            evidence={name: pieces[number] for name, pieces in evidence.items()},
            costs={name: pieces[number] for name, pieces in costs.items()},
            length=length,
        )


def _pieces(value: Any, starts: np.ndarray, what: str) -> list[Any]:
    if isinstance(value, Likelihood):
        return list(map(Likelihood, _pieces(value.weights, starts, what)))
    rows = value.tocsr() if is_sparse(value) else np.atleast_1d(np.asanyarray(value))
    if rows.shape[0] != starts[-1]:
        raise ModelError(f"the lengths need {starts[-1]:,} rows of {what}, and there are {rows.shape[0]:,}")
    return [rows[first:last] for first, last in pairwise(starts)]
