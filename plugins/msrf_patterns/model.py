"""A learned pattern model, and its `.npz` file."""

from functools import cache
from importlib import resources
from typing import Self

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging.batch.journal import digest
from msrf_patterns.context.network import CONTEXT_SHARE, PATTERNS_SHARE, Context
from msrf_patterns.evidence import Evidence
from msrf_patterns.factor import Patterns
from msrf_patterns.grey_levels import GreyLevels
from msrf_patterns.photographs.evidence import Curves

KIND = "pattern model"
MAX_LEVELS = 8
BLEND = 0.25  # it lowers the cost of starting a contour, which chains are otherwise slow to pay
_SMALL = 32  # pixels across. Under it, chains mix with no blend, and a pixel has hardly any context
_FORMAT_1 = {"costs", "single_costs", "about", "data", "single_data"}  # its arrays
_EVIDENCE: dict[str, type[Evidence]] = {kind.kind: kind for kind in [Curves]}


def _levels(costs: np.ndarray) -> np.ndarray:
    return Patterns(costs).costs


def _level(costs: np.ndarray) -> np.ndarray:
    return mg.frozen_array(costs, "the one-level costs").reshape(512)


@attrs.frozen(eq=False, repr=False)
class PatternModel:
    """Pattern costs (levels, 512), with the one-level model that was learned on the way to them.

    That one proposes the band moves. A model that was learned from pairs also has `evidence`, whose
    `gaps(image)` says how much more each pixel of an input costs on than off. A model of noisy maps may
    have a `context` network instead. Without one, `restore` gives the one-level model the share `blend`.
    """

    costs: np.ndarray = attrs.field(converter=_levels)
    single_costs: np.ndarray = attrs.field(converter=_level)
    about: str = attrs.field(default="", converter=str)
    evidence: Evidence | None = None
    context: Context | None = attrs.field(default=None, kw_only=True)
    blend: float = attrs.field(default=BLEND, converter=float, kw_only=True)

    @costs.validator
    def _check(self, *_: object) -> None:
        if len(self.costs) > MAX_LEVELS:
            raise mg.ModelError(f"a pattern model has at most {MAX_LEVELS} levels, not {len(self.costs)}")
        if not 0 <= self.blend <= 1:
            raise mg.ModelError(f"a pattern model's blend is from 0 to 1, not {self.blend:g}")

    @property
    def factor(self) -> Patterns:
        return Patterns(self.costs, proposal=self.single_costs)

    @property
    def factor_beside_context(self) -> Patterns:
        """One level. The network sees as far as the coarse levels do, and chains mix faster without them."""
        costs = PATTERNS_SHARE * self.single_costs
        return Patterns(costs[None], proposal=costs)

    def field_of(self, gaps: np.ndarray) -> tuple[Patterns, np.ndarray]:
        """The patterns and the gaps (H, W) under which an image is restored, from its pixels' own gaps."""
        if min(gaps.shape) < _SMALL:
            return self.factor, gaps
        if self.context:
            return self.factor_beside_context, gaps + CONTEXT_SHARE * self.context.of(gaps)
        if len(self.costs) == 1:
            return self.factor, gaps
        blended = (1 - self.blend) * self.costs
        blended[0] += self.blend * self.single_costs
        return Patterns(blended, proposal=self.single_costs), gaps

    @property
    def data(self) -> np.ndarray | None:
        """The costs (4, 256) of grey values, if the model was learned from pairs by release 0.2.0."""
        return self.evidence.data if isinstance(self.evidence, GreyLevels) else None

    @property
    def single_data(self) -> np.ndarray | None:
        """The `data` of the one-level model."""
        return self.one_level().data

    def one_level(self) -> Self:
        """The one-level model on its own, with no context."""
        evidence = self.evidence.one_level() if self.evidence else None
        return attrs.evolve(self, costs=self.single_costs[None], evidence=evidence, context=None)

    def without_context(self) -> Self:
        return attrs.evolve(self, context=None)

    def arrays(self) -> dict[str, np.ndarray | str]:
        arrays: dict[str, np.ndarray | str] = {
            "costs": self.costs,
            "single_costs": self.single_costs,
            "about": self.about,
        }
        if self.evidence:
            arrays |= self.evidence.arrays()
            if not isinstance(self.evidence, GreyLevels):  # the only kind in format 1, where it has no name
                arrays["evidence"] = self.evidence.kind
        if self.context:
            arrays["context"] = self.context.weights
        if self.blend != BLEND:
            arrays["blend"] = np.array(self.blend)
        return arrays

    def fingerprint(self) -> str:
        """Changes if anything in the model does."""
        return digest(*(np.asarray(value).tobytes() for value in self.arrays().values()))

    def save(self, path: files.PathLike) -> None:
        """Write the oldest format that holds the whole model, which earlier releases may then read."""
        arrays = self.arrays()
        files.write_arrays(path, KIND, 1 if arrays.keys() <= _FORMAT_1 else 2, arrays)

    @classmethod
    def load(cls, path: files.PathLike) -> Self:
        with files.read_arrays(path, KIND, 1, 2) as arrays:
            return cls.from_arrays(arrays)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(
            arrays["costs"],
            arrays["single_costs"],
            arrays.get("about", ""),
            _evidence_in(arrays),
            context=Context(arrays["context"]) if "context" in arrays else None,
            blend=arrays.get("blend", BLEND),
        )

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


def _evidence_in(arrays: dict[str, np.ndarray]) -> Evidence | None:
    if "data" in arrays:
        return GreyLevels.from_arrays(arrays)
    if "evidence" not in arrays:
        return None
    kind = str(arrays["evidence"])
    if kind not in _EVIDENCE:
        raise mg.FormatError(f"its evidence is of an unknown kind, {kind!r}")
    return _EVIDENCE[kind].from_arrays(arrays)
