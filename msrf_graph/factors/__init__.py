"""The core factor types."""

from msrf_graph.factors.distance import Potts, TruncatedLinear, TruncatedQuadratic
from msrf_graph.factors.function import Function
from msrf_graph.factors.grid import Grid
from msrf_graph.factors.table import Table

__all__ = ["Function", "Grid", "Potts", "Table", "TruncatedLinear", "TruncatedQuadratic"]
