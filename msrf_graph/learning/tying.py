"""One vector for the parameters of many factors.

A factor object, or an array, has one place in it however often it is used. That is what *ties* its uses.

Any vector of *free* numbers w must give a valid model. So a conditional table's costs are, row by row,
c = w + ln sum exp(-w), and a gradient g in its costs is g - p sum(g) in w, where p = exp(-c).
"""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors.table import Table
from msrf_graph.learning.choices import Choices, members_of
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.factor import Factor, replaced
from msrf_graph.model.family import overrides

NOT_LEARNED = -1
"""In place of the index of a parameter that is fixed or infinite."""


def _is_by_field(factor: Factor) -> bool:
    """Whether its parameters are just its `learned` fields, one after another."""
    holds_factors_alone = len(members_of(factor)) == len(factor.learned)
    return holds_factors_alone or not overrides(type(factor), Factor, "parameters")


def _arrays_of(factor: Factor) -> list[int]:
    """The ids of the arrays in its `learned` fields."""
    return [id(own) for name in factor.learned if isinstance(own := getattr(factor, name), np.ndarray)]


class Tying:
    """The way from factors to the vector, and back.

    `conditional` holds the tables whose rows must go on summing to 1.
    """

    start: np.ndarray  # the parameters as they were given
    prior: np.ndarray  # the imaginary examples for each parameter
    penalised: np.ndarray  # the parameters that have no such prior

    def __init__(self, choices: Choices, conditional: Collection[Table]) -> None:
        self._choices = choices
        fixed = [factor for factor in choices.factors.values() if choices.is_fixed(factor)]
        self._fixed_arrays = {key for factor in fixed for key in _arrays_of(factor)}
        self._indices: dict[int, np.ndarray] = {}  # of factors, by their ids
        self._shared: dict[Hashable, np.ndarray] = {}  # of arrays
        self._values: list[np.ndarray] = []
        self.size = 0
        for factor in choices.factors.values():
            self._place(factor)
        self.start = np.concatenate([[], *self._values])
        if not self.size:
            raise ModelError(
                "the model has nothing to learn; Table, Potts and Patterns have parameters, and a factor "
                "of your own names its own in `learned`"
            )

        self.prior = np.zeros(self.size)
        members = [np.zeros(0, int)]
        widths = [np.zeros(0, int)]
        for table in filter(self.learns, conditional):
            indices = self.indices(table).reshape(table.costs.shape)
            members.append(indices[indices >= 0])
            widths.append(np.count_nonzero(indices >= 0, axis=-1, keepdims=True).ravel())
            self.prior[members[-1]] = choices.prior(table, indices.shape)[indices >= 0]
        self._in_rows = np.concatenate(members)  # the parameters of conditional tables, row after row
        self._widths = np.concatenate(widths)
        self._rows = starts_of(self._widths)[:-1]
        self.penalised = np.ones(self.size, bool)
        self.penalised[self._in_rows] = False

    def normalised(self, free: np.ndarray) -> np.ndarray:
        """The parameters for which these free numbers stand."""
        parameters = free.copy()
        log_sums = np.logaddexp.reduceat(-free[self._in_rows], self._rows)
        parameters[self._in_rows] += log_sums.repeat(self._widths)
        return parameters

    def in_free_numbers(self, gradients: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Gradients (..., size) in the parameters, as gradients in the free numbers."""
        sums = np.add.reduceat(gradients[..., self._in_rows], self._rows, axis=-1)
        sums = sums.repeat(self._widths, axis=-1)
        gradients = gradients.copy()
        gradients[..., self._in_rows] -= np.exp(-parameters[self._in_rows]) * sums
        return gradients

    def learns(self, factor: Factor) -> bool:
        """Whether it is one of the models' factors, or held by one, and has a parameter to learn."""
        return id(factor) in self._indices and self._indices[id(factor)].max(initial=NOT_LEARNED) >= 0

    def indices(self, factor: Factor) -> np.ndarray:
        """Where each of its parameters is in the vector, or NOT_LEARNED."""
        return self._indices[id(factor)]

    def sizes(self) -> np.ndarray:
        """For each parameter, how many there are in its array."""
        sizes = np.array(list(map(len, self._values)), int)
        return sizes.repeat(sizes)

    def all_rebuilt(self, vector: np.ndarray) -> dict[int, Any]:
        """Each factor with these parameters, by the id of the old one."""
        made: dict[int, Any] = {}
        for factor in self._choices.factors.values():
            self.rebuilt(factor, vector, made)
        return made

    def rebuilt(self, factor: Factor, vector: np.ndarray, made: dict[int, Any]) -> Factor:
        """The factor with these parameters. `made` remembers, so that what was one object stays one."""
        if id(factor) in made:
            return made[id(factor)]
        new = factor
        if self.learns(factor):
            members = members_of(factor) if _is_by_field(factor) else {}
            changes = {name: self.rebuilt(member, vector, made) for name, member in members.items()}
            if len(members) < len(factor.learned):
                indices = self.indices(factor)
                new = factor.with_parameters(np.where(indices >= 0, vector[indices], factor.parameters()))
            for name in factor.learned:
                if isinstance(old := getattr(factor, name), np.ndarray):
                    first = made.setdefault(id(old), getattr(new, name))
                    if first is not getattr(new, name):
                        changes[name] = first
            if changes:
                new = replaced(new, changes)
        made[id(factor)] = new
        return new

    def _place(self, factor: Factor) -> np.ndarray:
        if id(factor) not in self._indices:
            if _is_by_field(factor):
                indices = [self._place_field(factor, getattr(factor, name)) for name in factor.learned]
                self._indices[id(factor)] = np.concatenate([np.zeros(0, int), *indices])
            else:  # it lays out its parameters in its own way, which only its own type shares
                arrays = _arrays_of(factor)
                key = (type(factor), *arrays) if len(arrays) == len(factor.learned) else None
                is_fixed = self._choices.is_fixed(factor) or not self._fixed_arrays.isdisjoint(arrays)
                self._indices[id(factor)] = self._place_values(key, factor.parameters(), is_fixed)
        return self._indices[id(factor)]

    def _place_field(self, factor: Factor, value: Any) -> np.ndarray:
        if isinstance(value, Factor):
            return self._place(value)
        if isinstance(value, np.ndarray):
            return self._place_values(id(value), value.ravel(), id(value) in self._fixed_arrays)
        return self._place_values(None, np.ravel(value), self._choices.is_fixed(factor))

    def _place_values(self, key: Hashable, values: np.ndarray, is_fixed: bool) -> np.ndarray:
        """Values with the same key, unless it is None, get the same indices."""
        if key is None or key not in self._shared:
            free = np.zeros(values.shape, bool) if is_fixed else np.isfinite(values)
            self._shared[key] = np.where(free, self.size + np.cumsum(free) - 1, NOT_LEARNED)
            self._values.append(values[free])
            self.size += int(free.sum())
        return self._shared[key]
