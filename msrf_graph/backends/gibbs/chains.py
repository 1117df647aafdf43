"""Markov chains on a field: where they start, and which kernels and moves make up a sweep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from msrf_graph.backends.arrays import incidence, lowest, stream
from msrf_graph.backends.feasibility import allowed_states, no_way_in, prune
from msrf_graph.backends.gibbs import kernels, spins
from msrf_graph.backends.gibbs.blocks import MAX_BLOCK, find_blocks
from msrf_graph.errors import ModelError, NoSolutionFound, TooLarge
from msrf_graph.kernels import checkpoint
from msrf_graph.model.evidence import ByNode, starting_weights, states_of
from msrf_graph.model.factor import Factor, evaluate
from msrf_graph.model.field import Field, Whole

_TABLE_BUDGET = 1 << 26  # beyond it, costs come from `Factor.cost`, one variable at a time
_PENALTY = 1e9  # stands for inf while a chain looks for a way in
_NO_DRAW = np.array([-1])


class Sampler:
    """What all chains on a field share."""

    def __init__(self, field: Field, moves: bool = True) -> None:
        kinds = sorted(field.untabulated(), key=lambda kind: field.kinds[kind].size)
        fitting = np.cumsum([float(min(field.kinds[kind].size, 1 << 62)) for kind in kinds]) <= _TABLE_BUDGET
        self.field = field = prune(field.tabulated(kinds[: fitting.sum()]))
        self.movers = field.offering("move") if moves else []
        alone = field.alone("move") if moves else []
        covered = sum(mover.variables.size for mover in alone if mover.factor.thorough)
        self.only_moves = 0 < covered == field.declared
        self.free = field.allowed()[: field.declared] > 1
        self.blocks = find_blocks(field)
        self.untabulated: dict[int, list[int]] = defaultdict(list)  # variable -> its cliques with no table
        if field.untabulated():
            for clique in np.flatnonzero(field.cliques.tables[field.cliques.kinds] < 0).tolist():
                if field.scope(clique).max() >= field.declared:
                    raise TooLarge(
                        f"{field.kinds[field.cliques.kinds[clique]]} has derived variables, and no table"
                    )
                for variable in field.scope(clique)[self.free[field.scope(clique)]].tolist():
                    self.untabulated[variable].append(clique)
        self.work = (
            len(field.cliques.variables) * int(field.cardinalities.max(initial=0)) + len(field.unary) + 1
        )
        self.threaded = (
            field.declared > 500 if self.movers else self.work > 2000 or len(self.blocks.variables) > 50
        )

    @cached_property
    def sites(self) -> kernels.Sites:
        field, compiled = self.field, self.free.copy()
        compiled[list(self.untabulated)] = False
        defines, feeds = (
            np.full(len(field.cliques.kinds), -1, np.int32),
            np.zeros(len(field.cardinalities), bool),
        )
        for derivation in field.derivations:
            defines[derivation.cliques.start : derivation.cliques.stop] = derivation.outputs
            feeds[derivation.inputs] = True
        return kernels.Sites(np.flatnonzero(compiled).astype(np.uint32), *self.blocks[:2], defines, feeds)

    @cached_property
    def pinned(self) -> list[np.ndarray]:
        """For each mover, which of its variables other factors touch."""
        cliques, result = self.field.cliques, []
        for mover in self.movers:
            own = slice(cliques.starts[mover.cliques.start], cliques.starts[mover.cliques.stop])
            result.append(np.isin(mover.variables, np.delete(cliques.variables, own)))
        return result

    def start(
        self, count: int, init: ByNode | Sequence[ByNode] | None, draws: int, rng: np.random.Generator
    ) -> list["Chain"]:
        """Chains with a random stream each. They start in opposite pairs, so that sticking shows."""
        if isinstance(init, Sequence) and init and all(isinstance(own, Mapping) for own in init):
            starts = [states_of(self.field, own) for own in init]
            if len(starts) != count or max(map(self.field.energy, starts)) == np.inf:
                raise ModelError(
                    f"a list for init needs an allowed assignment for each of the {count} chains"
                )
            return [self.chain(states, np.random.default_rng(stream(rng)), draws) for states in starts]
        weights = starting_weights(self.field, init)  # type: ignore[arg-type]
        leaning = np.zeros(1) if init is None else -np.log(np.maximum(weights, 1e-300))
        failure = None
        chains: list[Chain] = []
        for index in range(count):
            own = np.random.default_rng(stream(rng))
            if init is not None:
                noise = -own.gumbel(size=len(weights))
            else:
                noise = -noise if index % 2 else own.random(len(weights))
            try:
                states = self.way_in(leaning + noise, own)
            except NoSolutionFound as error:
                failure = error
                continue
            chains.append(self.chain(states, own, draws))
        if failure and not chains:
            raise failure
        while len(chains) < count:  # where the search is hard, chains share a start
            chains.append(self.chain(chains[0].states.copy(), np.random.default_rng(stream(rng)), draws))
        return chains

    def chain(self, states: np.ndarray, rng: np.random.Generator, draws: int) -> "Chain":
        """The fastest kind of chain for this model."""
        if self.only_moves:
            return MoveChain(self, states, rng, draws)
        if not self.movers and (layout := spins.spins_of(self.field)):
            return SpinChain(self, layout, states, rng, draws)
        return TableChain(self, states, rng, draws)

    def way_in(self, preferences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Allowed states. The search reads only tables; constraints without one are met by sampling."""
        states = allowed_states(self.field, preferences)
        if self.field.untabulated():
            chain = TableChain(self, states, rng, 0, ceiling=_PENALTY)
            for _ in range(200):
                if self.field.energy(chain.states) < np.inf:
                    return chain.states
                chain.sweep(np.ones(1), _NO_DRAW, keep=False)
            raise no_way_in()
        return states

    def descend(self, states: np.ndarray) -> np.ndarray:
        """Iterated conditional modes: take every move that lowers the energy, until none does."""
        chain = TableChain(self, states, np.random.default_rng(0), 0)
        for _ in range(100):
            if not chain.sweep(np.array([np.inf]), _NO_DRAW, keep=False):
                break
        return chain.states

    def batch(self, total: int) -> int:
        """Sweeps for one kernel call: a hundredth of the run, long enough to repay it, under a second."""
        return max(1, min(max(total // 100, 100 * (self.work > 50_000)), 200_000_000 // self.work))

    def typical_cost(self) -> float:
        """The median range of a clique's costs, which sets the scale of annealing."""
        low, high, _ = self.field.ranges()
        spreads = (high - low)[high > low]
        if not len(spreads) or self.field.untabulated():
            finite = np.where(self.field.unary < np.inf, self.field.unary, -np.inf)
            spreads = np.append(spreads, -lowest(self.field, -finite) - lowest(self.field, self.field.unary))
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0

    def confined_states(self) -> np.ndarray:
        """The allowed states that hard constraints might keep a chain from."""
        confined = self.blocks.confined.copy()
        confined[list(self.untabulated)] = True
        confined[self.field.declared :] = False
        return confined.repeat(self.field.cardinalities) & (self.field.unary < np.inf)


class Chain:
    """One Markov chain."""

    states: np.ndarray

    def __init__(self, sampler: Sampler, rng: np.random.Generator, draws: int) -> None:
        self.sampler, self.field, self.rng, self.position = sampler, sampler.field, rng, stream(rng)
        self.draws = np.empty((draws, len(self.field.cardinalities)), np.int32)

    def sweep(self, betas: np.ndarray, slots: np.ndarray, keep: bool) -> int:
        """A sweep at each inverse temperature, saved in draws[slot] unless that is -1."""
        raise NotImplementedError

    def sums(self, sweeps: int) -> np.ndarray:
        """Flat conditional probabilities, summed over the `sweeps` kept since `forget`."""
        raise NotImplementedError

    def forget(self) -> None:
        raise NotImplementedError


class TableChain(Chain):
    """A chain on any model."""

    def __init__(
        self,
        sampler: Sampler,
        states: np.ndarray,
        rng: np.random.Generator,
        draws: int,
        ceiling: float = np.inf,
    ) -> None:
        super().__init__(sampler, rng, draws)
        field, self.ceiling = self.field, ceiling
        self.states, codes = np.array(states, np.int32), np.zeros(len(field.cliques.kinds), np.int64)
        room = len(codes) + len(states) if field.derivations or len(sampler.blocks.variables) else 0
        self.memory = kernels.Memory(
            field.unary.copy(),
            self.states,
            codes,
            np.zeros(len(field.unary)),
            np.empty(max(MAX_BLOCK, field.cardinalities.max(initial=0))),
            np.empty((room, 2), np.int64),
            np.zeros(room, bool),
        )
        kernels.encode(field.cliques, self.states, codes)

    def _run(self, sites: kernels.Sites, betas: np.ndarray, slots: np.ndarray, keep: bool) -> int:
        arrays = self.field.cliques, incidence(self.field), sites, self.memory
        changes = kernels.sweep(*arrays, betas, slots, self.draws, keep, self.position)
        self.position += len(betas) * (len(sites.singles) + len(sites.block_starts))
        return changes

    def sweep(self, betas: np.ndarray, slots: np.ndarray, keep: bool) -> int:
        sampler = self.sampler
        if not (sampler.untabulated or sampler.movers):
            return self._run(sampler.sites, betas, slots, keep)
        changes = 0
        for turn, beta in enumerate(betas):
            if beta < np.inf and self.ceiling == np.inf:
                for mover, pinned in zip(sampler.movers, sampler.pinned):
                    self._move(mover, pinned, 1 / beta)
            changes += sum(
                self._redraw(variable, betas[turn : turn + 1], keep) for variable in sampler.untabulated
            )
            changes += self._run(sampler.sites, betas[turn : turn + 1], slots[turn : turn + 1], keep)
        return changes

    def _redraw(self, variable: int, beta: np.ndarray, keep: bool) -> int:
        """Update a variable, with its untabulated cliques standing in as unary costs."""
        field, own = self.field, slice(self.field.offsets[variable], self.field.offsets[variable + 1])
        costs = self.memory.unary[own]
        for clique in self.sampler.untabulated[variable]:
            scope = field.scope(clique)
            options = np.where(scope == variable, np.arange(len(costs))[:, None], self.states[scope])
            factor = field.kinds[field.cliques.kinds[clique]].factor
            costs += np.minimum(field.cliques.weights[clique] * evaluate(factor, options), self.ceiling)
        alone = self.sampler.sites._replace(
            singles=np.array([variable], np.uint32), block_starts=np.zeros(1, np.int64)
        )
        changes = self._run(alone, beta, _NO_DRAW, keep)
        costs[:] = field.unary[own]
        return changes

    def _move(self, mover: Whole, pinned: np.ndarray, temperature: float) -> None:
        field, states = self.field, self.states[mover.variables]
        costs = field.costs_of(mover.variables).copy()
        costs[pinned[..., None] & (np.arange(costs.shape[-1]) != states[..., None])] = np.inf
        self.states[mover.variables] = moved(mover.factor, states, costs, temperature, self.rng)
        kernels.encode(field.cliques, field.derive(self.states), self.memory.codes)

    def sums(self, sweeps: int) -> np.ndarray:
        fixed = np.flatnonzero(~self.sampler.free)
        self.memory.sums[self.field.offsets[fixed] + self.states[fixed]] = sweeps
        return self.memory.sums

    def forget(self) -> None:
        self.memory.sums[:] = 0


def moved(
    factor: Factor, states: np.ndarray, costs: np.ndarray, temperature: float, rng: np.random.Generator
) -> np.ndarray:
    """`factor.move`, checked."""
    checkpoint()
    new = np.asarray(factor.move(states.astype(np.int64), costs, temperature, rng))
    if new.shape != states.shape or new.min() < 0 or new.max() >= costs.shape[-1]:
        raise ModelError(f"{type(factor).__name__}.move must return state indices, shaped as it got them")
    return new


class MoveChain(Chain):
    """A chain on a model whose factors do all the moving. Its marginals count draws."""

    def __init__(self, sampler: Sampler, states: np.ndarray, rng: np.random.Generator, draws: int) -> None:
        super().__init__(sampler, rng, draws)
        self.states, self.counts = np.array(states, np.int32), np.zeros(len(self.field.unary), np.int32)

    def sweep(self, betas: np.ndarray, slots: np.ndarray, keep: bool) -> int:
        for mover in self.sampler.movers:  # they share no variable, so each may run ahead of the next
            own, costs = self.states[mover.variables], self.field.costs_of(mover.variables)
            offsets = self.field.offsets[mover.variables].ravel()
            for beta, slot in zip(betas, slots):
                own = moved(mover.factor, own, costs, 1 / beta, self.rng)
                if keep:
                    kernels.tally(offsets, own.ravel(), self.counts)
                if slot >= 0:
                    self.draws[slot, mover.variables] = own
            self.states[mover.variables] = own
        self.draws[slots[slots >= 0]] = self.field.derive(self.draws[slots[slots >= 0]])
        return len(self.field.derive(self.states))

    def sums(self, sweeps: int) -> np.ndarray:
        return self.counts.astype(float)

    def forget(self) -> None:
        self.counts[:] = 0


class SpinChain(Chain):
    """A chain on a binary pairwise model."""

    def __init__(
        self, sampler: Sampler, layout: spins.Spins, states: np.ndarray, rng: np.random.Generator, draws: int
    ) -> None:
        super().__init__(sampler, rng, draws)
        self.layout, self.states, self.on = layout, states, np.zeros(len(states))
        gaps = (self.field.unary[1::2] - self.field.unary[::2])[layout.order] + layout.biases
        self.biases, self.values = (
            gaps.clip(-1e30, 1e30).astype(np.float32),
            states[layout.order].astype(np.float32),
        )
        self.scratch = np.empty(spins.WIDTH, np.float32)

    def sweep(self, betas: np.ndarray, slots: np.ndarray, keep: bool) -> int:
        arrays = self.biases, self.values, self.on, self.scratch
        spins.sweep(self.layout, *arrays, betas, slots, self.draws, keep, self.position)
        self.position += len(betas) * len(self.values)
        self.states[self.layout.order] = self.values
        return len(self.values)

    def sums(self, sweeps: int) -> np.ndarray:
        on = np.empty(len(self.on))
        on[self.layout.order] = self.on
        return np.stack([sweeps - on, on], axis=1).ravel()

    def forget(self) -> None:
        self.on[:] = 0
