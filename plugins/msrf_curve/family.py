"""Curves as an `mg.Family`, a row a curve. Every offer is the dynamic program of `elimination/`."""

from functools import cached_property
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

import msrf_graph as mg
from msrf_curve import tree
from msrf_curve.elimination import Answers, Batch, Form, Side, bytes_needed, eliminate, schedule_for
from msrf_curve.triangle import distance_between, distance_tables, shape_of
from msrf_graph.kernels import in_parallel

_NANOSECONDS_A_MINIMUM = 0.3  # for each term
_NANOSECONDS_A_SUM = 0.8

# Entries of all triangles. On fewer, Gibbs sweeps their tables a hundred times as fast as it moves a curve.
_WORTH_A_MOVE = 1 << 22
_POOL = 32  # the most candidates of a point in one Gibbs move, whose time is cubic in them

_ENTRIES_A_PART = 1 << 14  # of the tables, so that numpy's temporaries stay in the cache


@attrs.frozen(eq=False)
class Curves(mg.Family):
    """B curves of n points, each with K candidates. `MultiscaleCurve` says what they cost."""

    ergodic: ClassVar[bool] = True

    templates: np.ndarray
    """(B, n) complex."""
    candidates: np.ndarray
    """(B, n, K) complex, or (B, 1, K) if a curve's points share them."""
    weights: np.ndarray
    """(B, triangles)."""
    stretches: np.ndarray
    """(B,)."""
    cap: float
    closed: bool = False
    slack: float | None = None

    @property
    def _points(self) -> int:
        return self.templates.shape[1]

    @property
    def _count(self) -> int:
        return self.candidates.shape[2]

    @property
    def _each_points_candidates(self) -> np.ndarray:
        return np.broadcast_to(self.candidates, (len(self), self._points, self._count))

    @cached_property
    def _corners(self) -> np.ndarray:
        """(3, triangles)."""
        return tree.triangles(self._points, self.closed).T % self._points

    @cached_property
    def _shapes(self) -> np.ndarray:
        """(B, triangles, 3), of the templates."""
        return shape_of(*(self.templates[:, corner] for corner in self._corners))

    @cached_property
    def _spans(self) -> np.ndarray:
        """(spans, 2)."""
        return tree.spans(self._points, self.closed) % self._points

    @cached_property
    def _misses(self) -> np.ndarray:
        """(spans, K)."""
        return tree.misses(self._points, self.closed, self._count, self.slack or 0.0)

    def _span_costs(
        self, span: ArrayLike, start: np.ndarray, end: np.ndarray, stretch: ArrayLike
    ) -> np.ndarray:
        """With `slack`, a span's cost for these candidates of its ends. The arguments broadcast."""
        offsets = end.astype(np.int64) - start
        misses = self._misses[np.asarray(span), offsets % self._count]
        allowed = misses < np.inf
        if not self.closed:
            allowed &= offsets >= 0
        return np.where(allowed, np.where(allowed, misses, 0) * stretch, np.inf)  # since 0 * inf is NaN

    def cost(self, states: np.ndarray) -> np.ndarray:
        chosen = self._each_points_candidates[np.arange(len(self))[:, None], np.arange(self._points), states]
        shapes = shape_of(*(chosen[..., corner] for corner in self._corners))
        costs = (self.weights * distance_between(shapes, self._shapes, self.cap)).sum(axis=-1)
        if self.slack is None:
            return costs
        starts, ends = self._spans.T
        spans = np.arange(len(starts))
        stretching = self._span_costs(spans, states[..., starts], states[..., ends], self.stretches[:, None])
        return costs + stretching.sum(axis=-1)

    def expand(self, builder: mg.Builder, minimise: bool) -> None:
        corners = self._corners.T
        triangles = Triangles(
            variables=self.variables[:, corners].reshape(-1, 3),
            templates=self.templates[:, corners].reshape(-1, 3),
            candidates=self._each_points_candidates[:, corners].reshape(-1, 3, self._count),
            weights=self.weights.reshape(-1, 1),
            stretches=np.zeros(self.weights.size),
            cap=self.cap,
        )
        builder.add_family(triangles)
        if self.slack is not None:
            self._add_spans(builder)

    def _add_spans(self, builder: mg.Builder) -> None:
        """Spans of one length share a table, for each value of the stretch."""
        lengths = np.diff(tree.spans(self._points, self.closed)).ravel()
        states = np.arange(self._count)
        for length, example in zip(*np.unique(lengths, return_index=True)):
            scopes = self.variables[:, self._spans[lengths == length]]
            for stretch in np.unique(self.stretches):
                table = mg.Table(self._span_costs(example, states[:, None], states, stretch))
                builder.add(table, scopes[self.stretches == stretch].reshape(-1, 2))

    def weighted(self, weights: np.ndarray) -> "Curves | None":
        if self.slack is not None and (weights <= 0).any():
            return None  # what is out of order would not stay forbidden
        return attrs.evolve(self, weights=self.weights * weights[:, None], stretches=self.stretches * weights)

    def pairs(self) -> list[Side]:
        """The sides of the triangles."""
        return sorted({(min(span), max(span)) for span in self._spans.tolist()})

    def effort(self, minimise: bool) -> mg.Effort:
        schedule = schedule_for(self._form(), not minimise)
        nanoseconds = _NANOSECONDS_A_MINIMUM if minimise else _NANOSECONDS_A_SUM
        work = nanoseconds * len(self) * schedule.work[-1]
        return mg.Effort(float(work), bytes_needed(schedule, len(self), self._points, self._count))

    def least(self, costs: mg.Costs) -> np.ndarray:
        return self._eliminate(costs, minimise=True, draws=1).states[0]

    def draw(self, costs: mg.Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._eliminate(costs, minimise=False, draws=count, rng=rng).states

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        return self._eliminate(mg.Costs(incoming), minimise, outside=True).cavities

    def posterior(self, costs: mg.Costs) -> mg.Posterior:
        answers = self._eliminate(costs, minimise=False, outside=True)
        singles = costs.singles - answers.lowest[..., None]
        beliefs = answers.cavities + singles
        log_z = logsumexp(-beliefs[:, 0], axis=1) - answers.lowest.sum(axis=1)
        pairs = {
            (s, e): _probabilities(cavity + singles[:, s, :, None] + singles[:, e, None, :], axis=(1, 2))
            for (s, e), cavity in zip(costs.pairs, answers.pairs)
        }
        return mg.Posterior(log_z, _probabilities(beliefs, axis=2), pairs)

    def offers(self, method: str) -> bool:
        if method == "move" and self.weights.size * self._count**3 < _WORTH_A_MOVE:
            return False
        return super().offers(method)

    def move(
        self, states: np.ndarray, costs: np.ndarray, temperature: float, rng: np.random.Generator
    ) -> np.ndarray:
        """An exact draw. If the candidates are many, it is among a random pool of them for each point."""
        warmed = attrs.evolve(
            self, weights=self.weights / temperature, stretches=self.stretches / temperature
        )
        singles = costs / temperature
        if self._count <= _POOL:
            pools = np.broadcast_to(np.arange(self._count), costs.shape)
            drawn = warmed.draw(mg.Costs(singles), 1, rng)[0]
        else:
            pools = _random_pools(states, costs, rng)
            drawn = warmed._draw_among(pools, singles, rng)
        new = np.take_along_axis(pools, drawn[..., None], axis=2)[..., 0]
        energies = self.cost(new) + np.take_along_axis(costs, new[..., None], axis=2).sum(axis=(1, 2))
        return np.where(energies[:, None] < np.inf, new, states)

    def _draw_among(self, pools: np.ndarray, singles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Places (B, n) in the pools (B, n, size). A pool has no order, so the spans become pair costs."""
        pairs: dict[Side, np.ndarray] = {}
        if self.slack is not None:
            stretches = self.stretches[:, None, None]
            for span, (start, end) in enumerate(self._spans.tolist()):
                table = self._span_costs(span, pools[:, start, :, None], pools[:, end, None, :], stretches)
                side = min(start, end), max(start, end)
                pairs[side] = pairs.get(side, 0) + (table if start < end else table.swapaxes(1, 2))
        candidates = np.take_along_axis(self._each_points_candidates, pools, axis=2)
        pooled = attrs.evolve(self, candidates=candidates, slack=None)
        return pooled.draw(mg.Costs(np.take_along_axis(singles, pools, axis=2), pairs), 1, rng)[0]

    def _form(self, pairs: tuple[Side, ...] = ()) -> Form:
        return Form(self._points, self.closed, self._count, self.slack, pairs)

    def _eliminate(
        self,
        costs: mg.Costs,
        minimise: bool,
        outside: bool = False,
        draws: int = 0,
        rng: np.random.Generator | None = None,
    ) -> Answers:
        pairs = np.reshape(list(costs.pairs.values()), (-1, len(self), self._count, self._count))
        batch = Batch(
            templates=_for_kernels(self.templates, complex),
            candidates=_for_kernels(self.candidates, complex),
            weights=_for_kernels(self.weights, float),
            stretches=_for_kernels(self.stretches, float),
            singles=_for_kernels(costs.singles, float),
            pairs=_for_kernels(pairs, float),
            cap=self.cap,
            minimise=bool(minimise),
            stream=int(rng.integers(1 << 62)) if rng else 0,
        )
        return eliminate(batch, schedule_for(self._form(tuple(costs.pairs)), outside), draws)


@attrs.frozen(eq=False)
class Triangles(Curves):
    """Open curves of three points, which expand into tables."""

    def expand(self, builder: mg.Builder, minimise: bool) -> None:
        count = self._count
        entries = len(self) * count**3
        if entries > mg.MAX_TABLE_ENTRIES:
            raise mg.TooLarge(
                "this needs the costs of a curve's triangles as tables, which would take "
                f"{8e-9 * entries:,.1f} GB, and the limit is {8e-9 * mg.MAX_TABLE_ENTRIES:.1f} GB"
            )
        tables = np.empty((len(self) * count, count, count))  # a slice for each candidate of a first corner
        step = max(1, _ENTRIES_A_PART // count**2)

        def fill(first: int) -> None:
            rows, states = np.divmod(np.arange(first, min(first + step, len(tables))), count)
            starts = self.candidates[rows, 0, states, None]
            middles = self.candidates[rows, 1] - starts
            ends = self.candidates[rows, 2] - starts
            distances = distance_tables(middles, ends, self.templates[rows], self.cap)
            tables[first : first + step] = self.weights[rows, None] * distances

        in_parallel(fill, range(0, len(tables), step))
        builder.add_tables(tables.reshape(len(self), -1), self.variables)


def _probabilities(costs: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """In proportion to exp(-costs) along the axis, or 0 where nothing is allowed."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(softmax(-costs, axis=axis))


def _random_pools(states: np.ndarray, costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(B, n, `_POOL`): each point's present state, and others that `costs` allow, all equally likely.

    A pool is as likely from any of its allowed states as from another, so a draw within it is a Gibbs step.
    """
    ranks = np.where(costs < np.inf, rng.random(costs.shape), np.inf)
    np.put_along_axis(ranks, states[..., None], -1.0, axis=2)
    return np.argpartition(ranks, _POOL, axis=2)[..., :_POOL]


def _for_kernels(array: np.ndarray, dtype: type) -> np.ndarray:
    """Contiguous and read-only, so that the kernels are compiled for one type of array."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view
