"""The fields of patterns of Felzenszwalb and Oberlin (2014): 3x3 windows on an OR pyramid."""

from msrf_patterns.factor import Patterns
from msrf_patterns.pyramid import pattern_codes, pyramid

__all__ = ["Patterns", "pattern_codes", "pyramid"]
