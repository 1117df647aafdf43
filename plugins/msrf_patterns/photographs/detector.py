"""From a photograph, or from another detector's probabilities, to each pixel's log-odds of being on a curve.

The first stage reads the photograph. Each later one reads only the map that the last one drew, and so learns
what curves look like whatever their colour: it fills gaps and rubs out specks. A stage is the mean of several
networks, one for each fold of the examples. The last stage's map is averaged with that of the U-Nets, if any.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np
from scipy import special

import msrf_graph as mg
from msrf_graph.kernels import in_parallel
from msrf_imaging.reading.files import Source, read_contrast
from msrf_patterns.photographs import features, lighting, unets
from msrf_patterns.photographs.network import HIDDEN, Network
from msrf_patterns.photographs.reading import read_probabilities
from msrf_patterns.photographs.window import Tile, tiles, with_margin

MAX_SCALE = 6.0
SURE = 12.0  # log-odds are kept within this
_LEAST = 1e-3  # a smaller probability of a user's counts as this: forests and 8-bit files give exact zeros


class Seen(NamedTuple):
    """What a stage reads."""

    planes: np.ndarray
    """A photograph's flattened channels (C, H, W), or a map of log-odds (H, W)."""
    outside: np.ndarray
    """(H, W): the black surround, where there is no curve."""


@attrs.frozen(eq=False)
class Detector:
    scale: float
    """By which all filters are enlarged, for wide curves."""
    mix: np.ndarray | None
    """The weights (3,) of the channels in which curves are clearest. None if it takes probabilities."""
    has_surround: bool
    """Whether wide black regions at the border lie outside the view. If not, they are ordinary ground."""
    stages: tuple[tuple[Network, ...], ...] = ()
    unet_weights: tuple[np.ndarray, ...] = ()

    def log_odds(self, image: Source) -> np.ndarray:
        first = self.look(read_probabilities(image) if self.mix is None else read_contrast(image))
        last = first
        for networks in self.stages:
            last = self.apply(networks, last)
        if not self.unet_weights:
            return last.planes
        return self.with_unets(self.unet_weights, first, last).planes

    def look(self, image: np.ndarray) -> Seen:
        """What the first stage reads."""
        outside = np.zeros(image.shape[:2], bool)
        if self.mix is None:
            return Seen(special.logit(image.clip(_LEAST, 1 - _LEAST)), outside)
        if self.has_surround:
            outside = lighting.surround(image, self.scale)
        return Seen(lighting.flatten(image, outside, self.scale), outside)

    def features(self, seen: Seen, tile: Tile, chosen: np.ndarray) -> np.ndarray:
        """(n, F), for the pixels of the tile that `chosen` marks."""
        planes = with_margin(seen.planes, tile, self.scale)
        if self.mix is None or planes.ndim == 2:
            return features.of_map(planes, chosen, self.scale)
        return features.of_photograph(planes, self.mix, chosen, self.scale)

    def apply(self, networks: Sequence[Network], seen: Seen, folds: np.ndarray | None = None) -> Seen:
        """One stage: the mean of the networks or, with `folds` (H, W), the network that each pixel names."""
        log_odds = np.full(seen.outside.shape, -SURE, np.float32)

        def fill(tile: Tile) -> None:
            inside = ~seen.outside[tile]
            table = self.features(seen, tile, inside)
            if folds is None:
                found = np.mean([network.log_odds(table) for network in networks], axis=0)
            else:
                found = np.empty(len(table), np.float32)
                own = folds[tile][inside]
                for fold in np.unique(own):
                    found[own == fold] = networks[fold].log_odds(table[own == fold])
            log_odds[tile][inside] = found.clip(-SURE, SURE)

        in_parallel(fill, tiles(log_odds.shape))
        return Seen(log_odds, seen.outside)

    def unet_inputs(self, first: Seen) -> np.ndarray:
        assert self.mix is not None
        return unets.inputs_of(first.planes, first.outside, self.mix, self.scale)

    def with_unets(self, weights: Sequence[np.ndarray], first: Seen, last: Seen) -> Seen:
        """The mean of the `last` stage's map, and of what these U-Nets make of the `first` stage's input."""
        inputs = self.unet_inputs(first)
        theirs = np.mean([unets.log_odds(own, inputs, last.outside.shape) for own in weights], axis=0)
        log_odds = (last.planes + theirs.clip(-SURE, SURE)) / 2
        log_odds[last.outside] = -SURE
        return Seen(log_odds, last.outside)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"scale": np.array(self.scale), "has_surround": np.array(self.has_surround)}
        arrays["stages"] = np.array(len(self.stages))
        if self.mix is not None:
            arrays["mix"] = self.mix
        if self.unet_weights:
            arrays["unets"] = np.array(self.unet_weights, np.float16)
        for stage, networks in enumerate(self.stages):
            for depth, layers in enumerate(zip(*(network.layers for network in networks))):
                arrays[f"layer_{stage}_{depth}"] = np.array(layers)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        scale = float(arrays["scale"])
        if not (1 <= scale <= MAX_SCALE and arrays["stages"] >= 1):
            raise ValueError("its scale or its number of stages is out of range")
        mix = _numbers(arrays["mix"]).reshape(3) if "mix" in arrays else None
        stages = []
        for stage in range(int(arrays["stages"])):
            reads_photographs = mix is not None and stage == 0
            sizes = [features.PHOTOGRAPH_FEATURES if reads_photographs else features.MAP_FEATURES, *HIDDEN, 1]
            count = max(len(arrays[f"layer_{stage}_0"]), 1)
            layers = [
                _numbers(arrays[f"layer_{stage}_{depth}"]).reshape(count, sizes[depth] + 1, sizes[depth + 1])
                for depth in range(len(sizes) - 1)
            ]
            stages.append(tuple(map(Network, zip(*layers))))
        unet_weights = _numbers(arrays.get("unets", np.empty(0))).reshape(-1, unets.SHAPE.size)
        if len(unet_weights) and mix is None:
            raise ValueError("it has U-Nets, and does not read photographs")
        return cls(scale, mix, bool(arrays["has_surround"]), tuple(stages), tuple(unet_weights))


def _numbers(array: np.ndarray) -> np.ndarray:
    return mg.frozen_array(array, "the detector's weights").astype(np.float32)
