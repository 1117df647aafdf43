"""A learned pattern model, and its `.npz` file."""

from functools import cache
from importlib import resources
from typing import Self

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph import files
from msrf_patterns.data_model import SCALES
from msrf_patterns.factor import Patterns

KIND, VERSION = "pattern model", 1
MAX_LEVELS = 8


def _levels(costs: np.ndarray) -> np.ndarray:
    return Patterns(costs).costs


def _level(costs: np.ndarray) -> np.ndarray:
    return mg.frozen_array(costs, "the one-level costs").reshape(512)


def _data(costs: np.ndarray | None) -> np.ndarray | None:
    return None if costs is None else mg.frozen_array(costs, "the data costs").reshape(SCALES, 256)


@attrs.frozen(eq=False, repr=False)
class PatternModel:
    """Pattern costs (levels, 512), with the one-level model that was learned on the way to them.

    That one proposes the band moves. A model that was learned from pairs has costs (4, 256) of grey values.
    """

    costs: np.ndarray = attrs.field(converter=_levels)
    single_costs: np.ndarray = attrs.field(converter=_level)
    data: np.ndarray | None = attrs.field(default=None, converter=_data)
    single_data: np.ndarray | None = attrs.field(default=None, converter=_data)
    about: str = attrs.field(default="", converter=str)

    @costs.validator
    def _check(self, *_: object) -> None:
        if len(self.costs) > MAX_LEVELS:
            raise mg.ModelError(f"a pattern model has at most {MAX_LEVELS} levels, not {len(self.costs)}")

    @property
    def factor(self) -> Patterns:
        return Patterns(self.costs, proposal=self.single_costs)

    def one_level(self) -> Self:
        return attrs.evolve(self, costs=self.single_costs[None], data=self.single_data)

    def save(self, path: files.PathLike) -> None:
        files.write_arrays(path, KIND, VERSION, self.arrays())

    def arrays(self) -> dict[str, np.ndarray | str]:
        return {name: value for name, value in attrs.asdict(self).items() if value is not None}

    @classmethod
    def load(cls, path: files.PathLike) -> Self:
        with files.read_arrays(path, KIND, VERSION) as arrays:
            optional = {name: arrays[name] for name in ("data", "single_data", "about") if name in arrays}
            return cls(arrays["costs"], arrays["single_costs"], **optional)

    @staticmethod
    @cache
    def shipped(name: str) -> "PatternModel":
        """The contour models: "posterior", for noisy images, and "prior", for `complete` and `dream`."""
        if name not in ("posterior", "prior"):
            raise mg.ModelError(f"the shipped models are 'posterior' and 'prior', not {name!r}")
        with resources.as_file(resources.files("msrf_patterns") / "models" / f"{name}.npz") as path:
            return PatternModel.load(path)

    def __repr__(self) -> str:
        return f"<PatternModel: {len(self.costs)} levels; {self.about}>"
