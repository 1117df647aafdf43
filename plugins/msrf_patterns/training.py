"""Learn a model of binary maps, in stages, by maximum likelihood.

    one level              from Kikuchi's approximation. It will propose the band moves
    all levels             from the one-level model
    context alone          if it is asked for: the network that reads a pixel's surroundings
    context with patterns  the network goes on, and learns what the patterns miss

`mg.Learner` moves the costs until chains on the model hold each pattern as often as the maps do. Given a
noise, each chain runs on the posterior of a noisy copy of its map, so the costs are those that restore best.
"""

import time
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging.batch.journal import digest
from msrf_imaging.reading.files import Source
from msrf_patterns.context import ContextLearner
from msrf_patterns.factor import Patterns, graph_of, pattern_counts
from msrf_patterns.model import MAX_LEVELS, PatternModel
from msrf_patterns.observations import Noise, read_binary, with_gaps
from msrf_patterns.pyramid import CLASSES

STEPS = 1500
MAX_PIXELS = 400_000_000

_ONE_LEVEL = "one level"
_ALL_LEVELS = "all levels"
_CONTEXT_ALONE = "context alone"
_CONTEXT_WITH_PATTERNS = "context with patterns"
_ONE_LEVEL_SHARE = 0.3  # of the steps
_WITH_PATTERNS_SHARE = 1 / 6  # of the context's steps
_SWEEPS = 5  # of each chain, in a step
_L2 = 1.0

_NOISE_WEAR = 0.15
_PRIOR_WEAR = 0.05
_MOST_WEAR = 0.5
_PATCH = 5  # pixels across, that are rubbed out together
_THIN = 0.1  # maps are of thin lines if erosion leaves less of them than this

_PSEUDO_COUNT = 0.1
_UNSEEN = 2.0  # nats
_RARE = 1e-4  # of the windows that are not blank: a pattern that is rarer counts as unseen

_CHECKPOINT = "checkpoint of msrf learn", 1
_SAVE_SECONDS = 30
_DRAW = "last_draw_"  # in a checkpoint, the start of the name of each of `draws`


class Training:
    """`learn`, a step at a time, with a checkpoint."""

    def __init__(
        self,
        maps: Iterable[Source],
        levels: int,
        noise: Noise | Sequence[Noise],
        wear: float | None,
        steps: int | None,
        rng: int | np.random.Generator | None,
        context: int = 0,
    ) -> None:
        self._noises = list(noise) if isinstance(noise, Sequence) else [noise]
        self._levels = levels
        steps = STEPS if steps is None else steps
        _check(levels, wear, steps)
        self._whole_maps = _read(maps)
        if wear is None:
            wear = _usual_wear(self._whole_maps, self._noises)

        generator = np.random.default_rng(rng)
        self.maps = _examples(self._whole_maps, wear, generator)
        """What the patterns are learned from."""
        self.draws: list[np.ndarray] = []
        """After `run`: where each chain ended."""
        self._gaps = [
            noise.gaps(noise.corrupt(image, generator))
            for image, noise in zip(self.maps, self._noises * len(self.maps))
        ]
        self._seed = int(generator.integers(1 << 62))
        self._context_seed = rng if isinstance(rng, int) else self._seed

        self._stages = _stages(levels, steps, context)
        self.total = sum(steps for _, steps in self._stages)
        """How many times `run` yields."""
        self._stage = 0
        self._saved: dict[str, Any] = {}

        guess = _first_guess(self.maps)
        about = _about(len(self._whole_maps), self._noises, wear, context)
        self.model = PatternModel(guess[None], guess, about)
        contents = (image.tobytes() for image in self.maps)
        self._fingerprint = digest((levels, steps, self._seed, about), *contents)

    def run(self, checkpoint: Path | None = None) -> Generator[None, None, None]:
        """Yields once for each step, those before a checkpoint included."""
        yield from [None] * sum(steps for _, steps in self._stages[: self._stage])
        while self._stage < len(self._stages):
            learner = self._learner(*self._stages[self._stage])
            if self._saved:
                learner.restore(self._saved)
                self._saved = {}
            yield from [None] * learner.taken
            saved_at = time.monotonic()
            try:
                while not learner.done:
                    learner.step()
                    if time.monotonic() > saved_at + _SAVE_SECONDS:
                        self._save(learner, checkpoint)
                        saved_at = time.monotonic()
                    yield
            except (KeyboardInterrupt, GeneratorExit):
                self._save(learner, checkpoint)
                raise
            self._take(learner)
            self._stage += 1

    def _learner(self, stage: str, steps: int) -> mg.Learner | ContextLearner:
        if stage == _CONTEXT_ALONE:
            return ContextLearner(self._whole_maps, self._noises, steps, self._context_seed)
        if stage == _CONTEXT_WITH_PATTERNS:
            assert self.model.context is not None
            learner = ContextLearner(self._whole_maps, self._noises, steps, self._context_seed + 1)
            learner.join(self.model.factor_beside_context, self.model.context)
            return learner
        single = self.model.single_costs
        patterns = Patterns(single[None])
        if stage == _ALL_LEVELS:
            patterns = Patterns(np.pad(single[None], [(0, self._levels - 1), (0, 0)]), proposal=single)
        graphs = {image.shape: graph_of(patterns, image.shape) for image in self.maps}
        return mg.Learner(
            [graphs[image.shape] for image in self.maps],
            [{"x": image} for image in self.maps],
            costs=[{"x": with_gaps(gaps)} for gaps in self._gaps] or None,
            l2=_L2,
            steps=steps,
            sweeps=_SWEEPS,
            rng=self._seed + self._stage,
        )

    def _take(self, learner: mg.Learner | ContextLearner) -> None:
        """Put what a stage learned into the model."""
        if isinstance(learner, ContextLearner):
            self.model = attrs.evolve(self.model, context=learner.context)
            return
        patterns: Any = learner.factors[0]
        self.model = attrs.evolve(self.model, costs=patterns.costs)
        if len(patterns.costs) == 1:
            self.model = attrs.evolve(self.model, single_costs=patterns.costs[0])
        self.draws = [draw["x"] for draw in learner.draws]

    def mismatch(self) -> float:
        """The share of the data's windows, blank ones aside, by which the chains' pattern counts differ."""
        seen, drawn = (
            np.mean([self.model.factor.counts(image[None], np.ones(1)) for image in images], axis=0)
            for images in (self.maps, self.draws)
        )
        shown = np.arange(len(seen)) % (CLASSES.max() + 1) > 0
        return float(np.abs(seen - drawn)[shown].sum() / 2 / seen[shown].sum())

    def resume(self, checkpoint: Path) -> None:
        with files.read_arrays(checkpoint, *_CHECKPOINT) as arrays:
            if str(arrays["fingerprint"]) != self._fingerprint:
                raise mg.FormatError("it is from other maps or settings; drop --resume to start again")
            self.model = PatternModel.from_arrays(arrays)
            self._stage = int(arrays["stage"])
            self.draws = [draw for name, draw in arrays.items() if name.startswith(_DRAW)]
            self._saved = arrays

    def _save(self, learner: mg.Learner | ContextLearner, checkpoint: Path | None) -> None:
        if checkpoint:
            place: dict[str, Any] = {"fingerprint": self._fingerprint, "stage": self._stage}
            place |= {f"{_DRAW}{number}": draw for number, draw in enumerate(self.draws)}
            files.write_arrays(checkpoint, *_CHECKPOINT, {**self.model.arrays(), **learner.state(), **place})


def _check(levels: int, wear: float | None, steps: int) -> None:
    if not (1 <= levels <= MAX_LEVELS and steps >= 1 and 0 <= (wear or 0) <= _MOST_WEAR):
        raise mg.ModelError(
            f"levels must be from 1 to {MAX_LEVELS}, wear from 0 to {_MOST_WEAR}, and steps at least 1"
        )


def _read(sources: Iterable[Source]) -> list[np.ndarray]:
    maps = []
    pixels = 0
    for source in sources:
        maps.append(read_binary(source))
        pixels += maps[-1].size
        if pixels > MAX_PIXELS:
            raise mg.TooLarge(f"the maps have more than the limit of {MAX_PIXELS:,} pixels in all")
    if not any(image.any() and not image.all() for image in maps):
        raise mg.ModelError("there is nothing to learn: no map has both black and white pixels")
    return maps


def _usual_wear(maps: list[np.ndarray], noises: list[Noise]) -> float:
    eroded = sum(ndimage.binary_erosion(image).sum() for image in maps)
    if eroded >= _THIN * sum(image.sum() for image in maps):
        return 0
    return _NOISE_WEAR if noises else _PRIOR_WEAR


def _examples(maps: list[np.ndarray], wear: float, rng: np.random.Generator) -> list[np.ndarray]:
    worn = [
        image & ~ndimage.maximum_filter(rng.random(image.shape) < wear / _PATCH**2, _PATCH) for image in maps
    ]
    # Transposing changes no count, and leaves fewer shapes of model.
    return [image.T.copy() if len(image) > image.shape[1] else image for image in worn]


def _stages(levels: int, steps: int, context: int) -> list[tuple[str, int]]:
    """Each stage, with its steps."""
    stages = [(_ONE_LEVEL, steps)]
    if levels > 1:
        stages = _split(steps, _ONE_LEVEL, _ONE_LEVEL_SHARE, _ALL_LEVELS)
    if context:
        stages += _split(context, _CONTEXT_ALONE, 1 - _WITH_PATTERNS_SHARE, _CONTEXT_WITH_PATTERNS)
    return stages


def _split(steps: int, first: str, share: float, second: str) -> list[tuple[str, int]]:
    """Two stages, of a step at least."""
    taken = max(1, round(steps * share))
    return [(first, taken), (second, max(1, steps - taken))]


def _about(count: int, noises: list[Noise], wear: float, context: int) -> str:
    about = f"learned from {count} maps"
    if noises:
        about += ", given " + " and ".join(map(repr, noises))
    if wear:
        about += f", with wear {wear:g}"
    if context:
        about += f", with a context network of {context} steps"
    return about


def _first_guess(maps: list[np.ndarray]) -> np.ndarray:
    """Kikuchi's approximation: a window's frequency, over those of the parts that it shares with others."""
    counts = np.sum([pattern_counts(image, 1)[0] for image in maps], axis=0) + _PSEUDO_COUNT
    counts = (np.bincount(CLASSES, counts) / np.bincount(CLASSES))[CLASSES]  # alike when turned or mirrored
    by_pixel = counts.reshape((2,) * 9)

    def log_counts_without(pixels: set[int]) -> np.ndarray:
        return np.log(by_pixel.sum(tuple(pixels), keepdims=True))

    # A window shares six pixels with each of its four neighbours, and four with each diagonal one.
    outer_rows = [{0, 1, 2}, {6, 7, 8}]
    outer_columns = [{0, 3, 6}, {2, 5, 8}]
    costs = -np.log(by_pixel)
    for side in outer_rows + outer_columns:
        costs = costs + log_counts_without(side) / 2
    for row in outer_rows:
        for column in outer_columns:
            costs = costs - log_counts_without(row | column) / 4
    costs = costs.ravel() - costs.flat[0]

    # It leaves unseen patterns cheap, and a chain that strayed into them would stay there.
    not_blank = np.sort(counts)[:-2].sum()  # the two commonest may be all off and all on
    return costs + _UNSEEN / (1 + counts / (_RARE * not_blank + _PSEUDO_COUNT))
