"""Learn a pattern model with `mg.Learner`: one level first, and then all levels, which start from it."""

import time
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging.batch.journal import digest
from msrf_imaging.reading.files import Source
from msrf_patterns.factor import Patterns, graph_of, pattern_counts
from msrf_patterns.model import MAX_LEVELS, PatternModel
from msrf_patterns.observations import Noise, read_binary, with_gaps
from msrf_patterns.photographs.training import PhotographTraining
from msrf_patterns.pyramid import CLASSES

STEPS = 1500
MAX_PIXELS = 400_000_000
_SINGLE_SHARE = 0.3  # of the steps
_UNSEEN = 2.0  # nats
_WEAR, _PRIOR_WEAR, _PATCH = 0.15, 0.05, 5
_SWEEPS, _L2 = 5, 1.0
_CHECKPOINT = "checkpoint of msrf learn", 1
_SAVE_SECONDS = 30


def learn(
    maps: Iterable[Source],
    levels: int = 4,
    *,
    noise: Noise | Sequence[Noise] = (),
    inputs: Iterable[Source] | None = None,
    probabilities: Iterable[Source] | None = None,
    masks: Iterable[Source] | None = None,
    wear: float | None = None,
    steps: int | None = None,
    rng: int | np.random.Generator | None = 0,
) -> PatternModel:
    """A model of binary maps, in which white is on.

    By default it is the prior p(x). With `noise` it is p(x | y), which restores better; several noises take
    turns.

    With `inputs`, a photograph for each map, it learns to find the maps' curves in photographs. With
    `probabilities` in their place, it learns to mend the output of your own detector. The maps may then be
    partial: a pixel is unknown if it is grey, transparent or masked, or black in its image among `masks`.
    The model's `about` gives its held-out F1, with the prior and without.

    `wear` is the share of each map that is first rubbed out, in patches of 5 x 5. Whole contours hardly ever
    end, so a model of them makes it too costly to start one, and its chains miss faint contours. By default
    it is 0.15 for thin lines with `noise`, 0.05 without, and 0 for solid shapes.
    """
    check_kind(noise, inputs, probabilities, masks, wear)
    given = probabilities if inputs is None else inputs
    training: Training | PhotographTraining
    if given is None:
        training = Training(maps, levels, noise, wear, steps, rng)
    else:
        training = PhotographTraining(
            maps, given, masks, are_photographs=inputs is not None, levels=levels, steps=steps, rng=rng
        )
    for _ in training.run():
        pass
    return training.model


def check_kind(noise: object, inputs: object, probabilities: object, masks: object, wear: object) -> None:
    """Refuse arguments of `learn` that belong to different kinds of model."""
    pairs = (inputs is not None) + (probabilities is not None)
    if pairs + bool(noise) > 1:
        raise mg.ModelError("give only one of noise, inputs and probabilities")
    if pairs and wear:
        raise mg.ModelError("wear is only for maps that have no inputs or probabilities")
    if masks is not None and not pairs:
        raise mg.ModelError("masks are only for maps that have inputs or probabilities")


def _first_guess(maps: list[np.ndarray]) -> np.ndarray:
    """Kikuchi's approximation: a window's frequency, over those of the parts that it shares with others."""
    counts = np.sum([pattern_counts(image, 1)[0] for image in maps], axis=0) + 0.1
    p = (np.bincount(CLASSES, counts) / np.bincount(CLASSES))[CLASSES].reshape((2,) * 9)
    rows, columns = [{0, 1, 2}, {6, 7, 8}], [{0, 3, 6}, {2, 5, 8}]
    costs = -np.log(p) + sum(np.log(p.sum(tuple(side), keepdims=True)) for side in rows + columns) / 2
    costs -= sum(np.log(p.sum(tuple(row | column), keepdims=True)) for row in rows for column in columns) / 4
    # It leaves unseen patterns cheap, and a chain that strayed into them would stay there.
    return (
        costs.ravel() - costs.flat[0] + _UNSEEN / (1 + p.ravel() / (1e-4 * np.sort(counts)[:-2].sum() + 0.1))
    )


def _worn(image: np.ndarray, wear: float, rng: np.random.Generator) -> np.ndarray:
    return image & ~ndimage.maximum_filter(rng.random(image.shape) < wear / _PATCH**2, _PATCH)


def _is_thin(maps: list[np.ndarray]) -> bool:
    return bool(sum(ndimage.binary_erosion(image).sum() for image in maps) < 0.1 * sum(map(np.sum, maps)))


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
    ) -> None:
        noises, generator = (
            list(noise) if isinstance(noise, Sequence) else [noise],
            np.random.default_rng(rng),
        )
        steps = STEPS if steps is None else steps
        if not (1 <= levels <= MAX_LEVELS and steps >= 1 and 0 <= (wear or 0) <= 0.5):
            raise mg.ModelError(
                f"levels must be from 1 to {MAX_LEVELS}, wear from 0 to 0.5, and steps at least 1"
            )
        self.maps: list[np.ndarray] = []
        for source in maps:
            self.maps.append(read_binary(source))
            if sum(image.size for image in self.maps) > MAX_PIXELS:
                raise mg.TooLarge(f"the maps have more than the limit of {MAX_PIXELS:,} pixels in all")
        if not any(image.any() and not image.all() for image in self.maps):
            raise mg.ModelError("there is nothing to learn: no map has both black and white pixels")
        if wear is None:
            wear = (_WEAR if noises else _PRIOR_WEAR) * _is_thin(self.maps)
        self.maps = [_worn(image, wear, generator) for image in self.maps]
        # Transposing changes no count, and leaves fewer shapes of model.
        self.maps = [image.T.copy() if len(image) > image.shape[1] else image for image in self.maps]
        self.costs = [
            {"x": with_gaps(own.gaps(own.corrupt(image, generator)))}
            for image, own in zip(self.maps, noises * len(self.maps))
        ]
        self.levels, self.seed = levels, int(generator.integers(1 << 62))
        self.draws: list[np.ndarray] = []
        """After `run`: where each chain ended."""
        first = max(1, round(steps * (_SINGLE_SHARE if levels > 1 else 1)))
        self.stages = [first] + [max(1, steps - first)] * (levels > 1)
        self.total = sum(self.stages)
        given = " and ".join(map(repr, noises))
        about = f"learned from {len(self.maps)} maps" + f", given {given}" * bool(given)
        guess = _first_guess(self.maps)
        about += f", with wear {wear:g}" * bool(wear)
        self.model = PatternModel(guess[None], guess, about)
        contents = (array.tobytes() for array in self.maps)
        self.fingerprint = digest((levels, steps, self.seed, about), *contents)
        self.stage, self._saved = 0, dict[str, Any]()

    def _learner(self) -> mg.Learner:
        model = self.model
        costs = np.pad(model.single_costs[None], [(0, (self.levels - 1) * self.stage), (0, 0)])
        patterns, graphs = (
            Patterns(costs, proposal=model.single_costs if self.stage else None),
            dict[Any, nx.Graph](),
        )
        models = [graphs.setdefault(image.shape, graph_of(patterns, image.shape)) for image in self.maps]
        examples, steps = [{"x": image} for image in self.maps], self.stages[self.stage]
        settings: dict[str, Any] = {
            "l2": _L2,
            "steps": steps,
            "sweeps": _SWEEPS,
            "rng": self.seed + self.stage,
        }
        return mg.Learner(models, examples, costs=self.costs or None, **settings)

    def _take(self, learner: mg.Learner) -> None:
        patterns: Any = learner.factors[0]
        single = self.model.single_costs if self.stage else patterns.costs[0]
        self.model = PatternModel(patterns.costs, single, self.model.about)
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
            if str(arrays["fingerprint"]) != self.fingerprint:
                raise mg.FormatError("it is from other maps or settings; drop --resume to start again")
            self.model = PatternModel(arrays["costs"], arrays["single_costs"], self.model.about)
            self.stage, self._saved = int(arrays["stage"]), arrays

    def run(self, checkpoint: Path | None = None) -> Generator[None, None, None]:
        """Yields once for each step, those before a checkpoint included."""
        yield from [None] * sum(self.stages[: self.stage])
        for self.stage in range(self.stage, len(self.stages)):  # noqa: B020
            learner, saved_at = self._learner(), time.monotonic()
            if self._saved:
                learner.restore(self._saved)
                self._saved = {}
            yield from [None] * learner.taken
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

    def _save(self, learner: mg.Learner, checkpoint: Path | None) -> None:
        if checkpoint:
            own = {"fingerprint": self.fingerprint, "stage": self.stage}
            files.write_arrays(checkpoint, *_CHECKPOINT, {**self.model.arrays(), **learner.state(), **own})
