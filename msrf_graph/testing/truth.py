"""What is true of a small family, by enumeration, and the ways in which an offer is compared with that."""

import itertools
import math
from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import logsumexp

import msrf_graph as mg
from msrf_graph.model.configurations import Shape, configurations
from msrf_graph.testing.assertions import DEVIATIONS, STRAYS, require

MAX_CONFIGURATIONS = 1 << 18


def every_configuration(shape: Shape) -> np.ndarray:
    """The states (configurations, arity), in the order of a flat table."""
    if math.prod(shape) > MAX_CONFIGURATIONS:
        raise mg.TooLarge(
            f"check_factor enumerates, up to {MAX_CONFIGURATIONS:,} configurations; give it a smaller case"
        )
    return configurations(shape, np.arange(math.prod(shape)))


def apart(family: mg.Family, rows: np.ndarray) -> mg.Family:
    """These rows, which may repeat, each on variables of its own."""
    chosen = family[rows]
    variables = np.arange(chosen.variables.size, dtype=np.int32).reshape(chosen.variables.shape)
    return attrs.evolve(chosen, variables=variables)


class Truth(NamedTuple):
    """A family of n cliques that share no variable, with the cost of each of their N configurations."""

    family: mg.Family
    shape: Shape
    states: np.ndarray  # (N, arity)
    table: np.ndarray  # (n, N)

    @property
    def name(self) -> str:
        return type(self.family).__name__

    def rows(self, rows: np.ndarray) -> "Truth":
        return self._replace(family=apart(self.family, rows), table=self.table[rows])

    def for_each_row(self, entries: np.ndarray | slice) -> np.ndarray:
        """The same configurations for every clique: states (..., n, arity)."""
        return np.repeat(self.states[entries][..., None, :], len(self.family), axis=-2)

    def present(self) -> np.ndarray:
        """Whether a variable has a state, (arity, K)."""
        return np.arange(max(self.shape)) < np.array(self.shape)[:, None]

    def entries(self, states: np.ndarray, leading: tuple[int, ...], offer: str) -> np.ndarray:
        """Where in the table the states (*leading, arity) that an offer gave are."""
        states = np.asarray(states)
        wanted = (*leading, len(self.shape))
        require(states.shape == wanted, f"{self.name}.{offer} gave shape {states.shape}, not {wanted}")
        require(
            states.dtype.kind in "iu" and states.min() >= 0 and (states < self.shape).all(),
            f"{self.name}.{offer} gave something other than state indices",
        )
        return np.ravel_multi_index(tuple(np.moveaxis(states, -1, 0)), self.shape)

    def random_singles(self, rng: np.random.Generator, scale: float, forbidden: float = 0) -> np.ndarray:
        """Costs (n, arity, K), of which about this share is `inf`. Each variable keeps a state."""
        size = (len(self.family), len(self.shape), max(self.shape))
        spared_state = rng.integers(self.shape, size=size[:2])
        spared = np.arange(max(self.shape)) == spared_state[..., None]
        allowed = self.present() & (spared | (rng.random(size) >= forbidden))
        return np.where(allowed, scale * rng.normal(size=size), np.inf)

    def random_costs(self, rng: np.random.Generator, scale: float, forbidden: float = 0) -> mg.Costs:
        """The same, with costs on about half of the family's `pairs`."""
        present = self.present()
        size = (len(self.family), max(self.shape), max(self.shape))
        pairs = {}
        for first, second in self.family.pairs():
            if rng.random() < 0.5:
                allowed = np.outer(present[first], present[second]) & (rng.random(size) >= forbidden / 2)
                pairs[first, second] = np.where(allowed, scale * rng.normal(size=size), np.inf)
        return mg.Costs(self.random_singles(rng, scale, forbidden), pairs)

    def energies(self, costs: mg.Costs) -> np.ndarray:
        """Each clique's cost plus `costs`, (n, N)."""
        energies = self.table.copy()
        for axis, states in enumerate(self.states.T):
            energies += costs.singles[:, axis, states]
        for (first, second), own in costs.pairs.items():
            energies += own[:, self.states[:, first], self.states[:, second]]
        return energies

    def check_distribution(self, entries: np.ndarray, energies: np.ndarray, complaint: str) -> None:
        """One clique's draws must follow exp(-energies): in each variable, each pair, and the mean energy."""
        p = np.exp(-energies - logsumexp(-energies))

        def compare(drawn: np.ndarray, mean: float, variance: float, span: float) -> None:
            noise = DEVIATIONS * math.sqrt(max(variance, 0) / len(drawn)) + STRAYS * span / len(drawn)
            require(abs(drawn.mean() - mean) <= noise, complaint)

        # Products are summed by einsum, since the threads that `@` wakes take longer than these sums.
        likely = np.where(p > 0, energies, energies.min())
        mean = np.einsum("i,i", p, likely)
        variance = np.einsum("i,i", p, (likely - mean) ** 2)
        compare(energies[entries], mean, variance, span=max(np.ptp(likely), 1))

        # An event is a mask (N,) of configurations: a variable is in some state, or two variables agree.
        columns = self.states.T.astype(np.min_scalar_type(max(self.shape)))
        events = itertools.chain(
            (column == state for column, count in zip(columns, self.shape) for state in range(count)),
            (first == second for first, second in itertools.combinations(columns, 2)),
        )
        for event in events:
            probability = np.einsum("i,i", p, event)
            compare(event[entries], probability, probability * (1 - probability), span=1)
