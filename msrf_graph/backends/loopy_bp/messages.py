"""The state of BP for R rows of evidence on one layout: messages, and the beliefs that they add up to."""

import numpy as np

from msrf_graph.backends.loopy_bp.convergence import StoppingRule
from msrf_graph.backends.loopy_bp.couplings import couplings_of, family_ranges
from msrf_graph.backends.loopy_bp.damping import CEILING, NEGLIGIBLE, UNIT
from msrf_graph.backends.loopy_bp.layout import layout_of
from msrf_graph.backends.loopy_bp.tables import TablePart, scratch_size
from msrf_graph.backends.shared.lanes.parts import Scratch
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import exp, kernel, log
from msrf_graph.model.field import Field
from msrf_graph.simd import aligned

_HEADROOM = 1e4  # units by which a message may pass the sum of all ranges
# Many messages as high as this add up without overflow.
_HIGHEST_CEILING: dict[type, float] = {np.float32: 1e30, np.float64: 1e290}
_LEAST_LEANING = 1e-9  # an `init` forbids nothing


class Messages:
    """`sent` (R, entries) is laid out as `Delivery` says, and `beliefs` (R, states) as `Columns` does.

    The `fields` differ only in their unary costs, and each has its stopping rule.
    """

    def __init__(self, fields: list[Field], rules: list[StoppingRule], minimise: bool) -> None:
        field = fields[0]
        real = rules[0].real
        scale = rules[0].unit if real is np.float32 else 1.0  # float64 has the range for any unit
        self.field = field
        layout = layout_of(field, minimise, real, scale)
        self.layout = layout

        unary = np.array([row.unary for row in fields])
        lows, ranges = take_off_minima(field.offsets, unary)
        self.unary_minima = lows.sum(axis=1)
        """For each row, what has been taken off its unary costs."""
        if not self.unary_minima.max() + field.constant < np.inf:
            raise ImpossibleEvidence
        self.limits = self._limits(rules, ranges)
        if scale != 1:
            unary /= scale
        if ranges.max() / scale > _HIGHEST_CEILING[real]:
            np.minimum(unary, _HIGHEST_CEILING[real], out=unary, where=unary < np.inf)

        self.unary: np.ndarray = layout.columns.to_lanes(unary).astype(real, copy=False)
        self.beliefs = self.unary.copy()
        self.sent = aligned(len(fields) * layout.size, real).reshape(len(fields), layout.size)
        self.sent[:] = 0  # a fresh page that is read before it is written is mapped twice
        self._scratch = Scratch(scratch_size(layout.tables.largest, layout.tables.scratch), real)

    def _limits(self, rules: list[StoppingRule], unary_ranges: np.ndarray) -> np.ndarray:
        """(R, 3): each row's UNIT, CEILING and NEGLIGIBLE, as the messages store costs.

        The ceiling is above the sum of all ranges, which no message on a tree can pass. In a loop of hard
        constraints they would grow until they overflowed, which would forbid a state that is possible.
        """
        layout = self.layout
        couplings = couplings_of(self.field)
        ranges = couplings.total_range
        if self.field.structured:  # whose ranges can only be guessed, which will not do on a tree
            ranges += np.inf if couplings.may_be_forest else family_ranges(self.field, layout.minimise).sum()
        limits: np.ndarray = np.empty((len(rules), 3), layout.real)
        for row, rule, unary_range in zip(limits, rules, unary_ranges.tolist()):
            unit = rule.unit / layout.scale
            ceiling = _HEADROOM * unit + (ranges + unary_range) / layout.scale
            row[UNIT] = unit
            row[CEILING] = min(ceiling, _HIGHEST_CEILING[layout.real])
            row[NEGLIGIBLE] = rule.negligible * unit
        return limits

    def lean_towards(self, weights: np.ndarray, rows: int | slice = slice(None)) -> None:
        """Let the next iteration see beliefs that are multiplied by these flat weights."""
        costs = self.layout.columns.to_lanes(-np.log(np.maximum(weights, _LEAST_LEANING)))
        self.beliefs[rows] += costs * self.limits[rows, UNIT, None]

    def renew_tables(self, part: TablePart, rows: np.ndarray, damping: float) -> np.ndarray:
        """The update of some blocks. Returns each row's largest change."""
        changes, _ = self._through_tables(part, rows, damping, measure=False)
        return changes.view(self.layout.real)

    def measure_tables(self, part: TablePart, rows: np.ndarray) -> np.ndarray:
        """For each row, the sum of the ln Z of some blocks' cliques."""
        _, log_zs = self._through_tables(part, rows, 0.0, measure=True)
        return log_zs

    def _through_tables(
        self, part: TablePart, rows: np.ndarray, damping: float, measure: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        layout = self.layout
        changes = np.zeros(len(rows), np.int32 if layout.real is np.float32 else np.int64)  # `as_bits`
        log_zs = np.zeros(len(rows))
        part.renew(
            layout.tables.lanes,
            layout.contents,
            part.blocks,
            damping,
            measure,
            self.limits,
            self.beliefs,
            self.sent,
            rows,
            self._scratch.own(),
            changes,
            log_zs,
        )
        return changes, log_zs

    def add_up(self, rows: np.ndarray) -> None:
        """Make each belief the sum of its unary costs and its messages."""
        self.layout.delivery.add_up(self.unary, self.sent, self.beliefs, rows)

    def flat_beliefs(self, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Costs (R, states) like `Field.unary`, with each variable's minimum (R, V) taken off."""
        beliefs = self.layout.columns.to_flat(self.beliefs[rows])
        if self.layout.scale != 1:
            beliefs *= self.layout.scale
        lows, _ = take_off_minima(self.field.offsets, beliefs)
        if lows.max(initial=0) == np.inf:
            raise ImpossibleEvidence
        return beliefs, lows


@kernel
def take_off_minima(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take each variable's minimum off flat costs (R, states), in place.

    Returns those minima (R, V), and for each row the sum of the finite costs that are left.
    """
    lows = np.empty((len(rows), len(offsets) - 1))
    sums = np.empty(len(rows))
    for row in range(len(rows)):
        costs = rows[row]
        finite = 0.0
        for variable in range(len(offsets) - 1):
            states = range(np.uint64(offsets[variable]), np.uint64(offsets[variable + 1]))
            low = np.inf
            for state in states:
                low = costs[state] if costs[state] < low else low
            for state in states:
                costs[state] -= low
                finite += costs[state] if costs[state] < np.inf else 0.0
            lows[row, variable] = low
        sums[row] = finite
    return lows, sums


@kernel
def normalised(offsets: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(-beliefs) (R, states) over each variable's total, and the logs (R, V) of those totals."""
    marginals = np.empty(beliefs.shape)
    log_totals = np.empty((len(beliefs), len(offsets) - 1))
    for row in range(len(beliefs)):
        costs = beliefs[row]
        weights = marginals[row]
        totals = log_totals[row]
        for state in range(len(costs)):
            weights[state] = exp(-costs[state])
        for variable in range(len(totals)):
            states = range(np.uint64(offsets[variable]), np.uint64(offsets[variable + 1]))
            total = 0.0
            for state in states:
                total += weights[state]
            for state in states:
                weights[state] /= total
            totals[variable] = total
        for variable in range(len(totals)):
            totals[variable] = log(totals[variable])
    return marginals, log_totals
