"""The multiscale curve model of Felzenszwalb and Schwartz (2007), which has tree-width 2."""

from msrf_curve.curve import MultiscaleCurve, triangles
from msrf_curve.triangle import Triangle

__all__ = ["MultiscaleCurve", "Triangle", "triangles"]
