"""What BP prepares once for a model, whatever its unary costs."""

import math

import numpy as np

from msrf_graph.backends.loopy_bp import odds, tables
from msrf_graph.backends.loopy_bp.families import FamilyPart
from msrf_graph.backends.loopy_bp.tables import Contents, TablePart
from msrf_graph.backends.shared.lanes.blocks import ARITY, SHAPES, STATES
from msrf_graph.backends.shared.lanes.columns import Columns
from msrf_graph.backends.shared.lanes.delivery import Delivery
from msrf_graph.backends.shared.lanes.packing import pack
from msrf_graph.backends.shared.lanes.parts import count_parts, cut, cut_evenly
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered

_WORK_OF_AN_ENTRY = 3  # the least that an entry of a family's messages takes, in table entries

# Rows of evidence go together in batches: enough to hide the calls from Python, and few enough for the cache.
_BATCH_ENTRIES = 130_000
_BATCH_ROWS = 128


class Layout:
    """The tables in lanes and the families, cut into parts. Messages are stored as costs over `scale`."""

    def __init__(self, field: Field, minimise: bool, real: type, scale: float) -> None:
        self.minimise = minimise
        self.real = real
        self.scale = scale
        self.columns = Columns(field)
        low = field.ranges().low

        def as_stored(costs: np.ndarray, cliques: np.ndarray) -> np.ndarray:
            return (costs - low[cliques]) / scale

        self.tables = pack(field, self.columns, as_stored, real)
        self.contents = self._contents(field)
        by_odds = self._by_odds()
        self.delivery = Delivery(field, self.columns, self.tables, from_state_one=by_odds)
        self.size = self.delivery.starts[-1]
        """The entries of all messages."""
        self.work = float(self.tables.work.sum())
        """Of one iteration."""
        self.family_parts: list[FamilyPart] = []
        for family, start in zip(field.structured, self.delivery.starts):
            self._add_family(field, family, start)
        self.parts: list[FamilyPart | TablePart] = [*self.family_parts]
        for chosen, renew in ((~by_odds, tables.renew), (by_odds, odds.renew)):
            blocks = chosen.nonzero()[0]
            self.parts += [TablePart(blocks[part], renew) for part in cut(self.tables.work[blocks])]

    def count_batches(self, rows: int) -> int:
        """The number of batches for so many rows of evidence. It is even, if they are worth two threads."""
        entries = self.size + len(self.columns.first)
        count = math.ceil(max(rows * entries / _BATCH_ENTRIES, rows / _BATCH_ROWS))
        if count_parts(rows * self.work) > 1:
            count += count % 2
        return max(min(count, rows), 1)

    def _contents(self, field: Field) -> Contents:
        low, high, hard = field.ranges()
        firsts = self.tables.firsts()
        values = self.tables.lanes.values
        return Contents(
            weights=values if self.minimise else np.exp(-values),
            spreads=np.maximum.reduceat((high - low).take(self.tables.cliques), firsts),
            hard=np.logical_or.reduceat(hard.take(self.tables.cliques), firsts),
            minimise=self.minimise,
        )

    def _by_odds(self) -> np.ndarray:
        """(blocks,): those that `odds` can do."""
        blocks = self.tables.lanes.blocks
        if self.minimise:
            return np.zeros(len(blocks), bool)
        first_states = self.tables.lanes.shapes[blocks[:, SHAPES]]
        second_states = blocks[:, STATES] - first_states  # if it is a pair
        is_binary_pair = (blocks[:, ARITY] == 2) & (first_states == 2) & (second_states == 2)
        return is_binary_pair & ~self.contents.hard & (self.contents.spreads < odds.SAFE_RANGE)

    def _add_family(self, field: Field, family: Family, start: int) -> None:
        """Cut a family, whose messages begin at `start`, into parts."""
        entries = family.variables.shape[1] * int(field.cardinalities[family.variables[0]].max())
        work = max(family.effort(self.minimise).work, _WORK_OF_AN_ENTRY * entries * len(family))
        self.work += work
        for rows in cut_evenly(len(family), work):
            part = family if rows == slice(0, len(family)) else family[rows]
            self.family_parts.append(FamilyPart(field, self.columns, part, start + rows.start * entries))


@remembered
def layout_of(field: Field, minimise: bool, real: type, scale: float) -> Layout:
    return Layout(field, minimise, real, scale)
