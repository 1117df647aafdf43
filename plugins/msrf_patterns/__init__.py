"""The fields of patterns of Felzenszwalb and Oberlin (2014): 3x3 windows on an OR pyramid."""

from msrf_patterns.estimate import Estimate
from msrf_patterns.factor import Patterns, pattern_counts
from msrf_patterns.learning import learn
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import Flip, Gaussian
from msrf_patterns.plots import draw_patterns
from msrf_patterns.pyramid import pattern_codes, pyramid
from msrf_patterns.restoration import complete, dream, restoration_graph, restore

__all__ = [
    "Estimate",
    "Flip",
    "Gaussian",
    "PatternModel",
    "Patterns",
    "complete",
    "draw_patterns",
    "dream",
    "learn",
    "pattern_codes",
    "pattern_counts",
    "pyramid",
    "restoration_graph",
    "restore",
]
