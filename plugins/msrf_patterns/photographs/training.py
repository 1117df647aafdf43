"""`learn` from photographs or probabilities: the detector's stages, then the prior, then a trial of both."""

from collections.abc import Generator, Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging.batch.journal import digest
from msrf_imaging.reading.files import Source
from msrf_patterns.factor import Patterns
from msrf_patterns.model import MAX_LEVELS, PatternModel
from msrf_patterns.photographs import cross_fitting, prior, unet_fitting
from msrf_patterns.photographs.detector import Detector
from msrf_patterns.photographs.evidence import SWEEPS, Curves
from msrf_patterns.photographs.examples import Example, prepare
from msrf_patterns.photographs.reading import read_pairs
from msrf_patterns.photographs.scores import Score, score, steady_threshold
from msrf_patterns.restoration import restore

STEPS = 400
_SINGLE_SHARE = 0.4  # of the steps
_UNET_STEPS = 3.75  # of each U-Net, for one of the prior
_STAGE_STEPS = 200  # A stage, or the trial, takes about as long as so many steps. It is for the progress bar
_HARM = 0.003  # to F1. A prior that does more is weakened,
_DOUBLINGS = 2  # by doubling the weight of the evidence, up to so many times
_CHECKPOINT = "checkpoint of msrf learn from photographs", 1


class PhotographTraining:
    """Learning, a step at a time, with a checkpoint after each stage of the detector and of the prior."""

    def __init__(
        self,
        maps: Iterable[Source],
        inputs: Iterable[Source],
        masks: Iterable[Source] | None = None,
        *,
        are_photographs: bool = True,
        levels: int = 4,
        steps: int | None = None,
        rng: int | np.random.Generator | None = 0,
    ) -> None:
        steps = STEPS if steps is None else steps
        if not (1 <= levels <= MAX_LEVELS and steps >= 1):
            raise mg.ModelError(f"levels must be from 1 to {MAX_LEVELS}, and steps at least 1")
        labels, images = read_pairs(maps, inputs, masks, are_photographs)
        self._seed = int(np.random.default_rng(rng).integers(1 << 62))
        self._detector, self._examples = prepare(labels, images, are_photographs, self._rng(0))
        self._stages = 2 if are_photographs else 1
        most = round(_UNET_STEPS * steps) if are_photographs else 0
        self._unet_steps = unet_fitting.steps_for(self._examples, self._detector.scale, most)
        first = max(1, round(steps * _SINGLE_SHARE))
        self._steps = {1: steps} if levels == 1 else {1: first, levels: max(1, steps - first)}
        """For the model of each number of levels."""
        kind = "photographs" if are_photographs else "maps of probabilities"
        self._about = f"learned from {len(labels)} labelled {kind}"
        contents = [digest(own.seen.planes.tobytes(), own.labels.tobytes(2)) for own in self._examples]
        self._saved: dict[str, Any] = {"fingerprint": digest(self._steps, self._seed, self._about, *contents)}
        self.total = (self._stages + 1) * _STAGE_STEPS + sum(self._steps.values())
        self.total += len(unet_fitting.HELD_OUT) * self._unet_steps
        """How many times `run` yields."""
        self.model: PatternModel
        """After `run`."""
        self.maps: list[np.ndarray] = []
        self.draws: list[np.ndarray] = []
        """After `run`: the labels of the held-out trial, and what the model found there."""

    def resume(self, checkpoint: Path) -> None:
        with files.read_arrays(checkpoint, *_CHECKPOINT) as arrays:
            if str(arrays["fingerprint"]) != self._saved["fingerprint"]:
                raise mg.FormatError("it is from other images or settings; drop --resume to start again")
            self._detector = Detector.from_arrays(arrays)
            self._saved |= {name: Patterns(own).costs for name, own in arrays.items() if "costs" in name}

    def run(self, checkpoint: Path | None = None) -> Generator[None, None, None]:
        photographs = self._examples
        yield from self._fit_stages(checkpoint)
        if self._unet_steps:
            yield from self._fit_unets(photographs, checkpoint)
        log_odds = np.concatenate([own.seen.planes[own.known] for own in self._examples])
        on = np.concatenate([own.on[own.known] for own in self._examples])

        # Likelihood makes the samples' area the labels'. So the prior is fitted at the threshold that gives
        # this area, where it has no bias to undo, and is then used at the one that is best for F1.
        yield from self._fit_prior(float(np.quantile(log_odds, 1 - on.mean())), checkpoint)
        self._try_out(steady_threshold(log_odds, on))
        yield from repeat(None, _STAGE_STEPS)

    def _fit_stages(self, checkpoint: Path | None) -> Iterator[None]:
        for stage in range(self._stages):
            if stage == len(self._detector.stages):
                networks = cross_fitting.fit_stage(self._detector, self._examples, self._rng(1, stage))
                self._detector = attrs.evolve(self._detector, stages=(*self._detector.stages, networks))
                self._save(checkpoint)
            networks = self._detector.stages[stage]
            self._examples = cross_fitting.held_out(self._detector, networks, self._examples)
            yield from repeat(None, _STAGE_STEPS)

    def _fit_unets(self, photographs: list[Example], checkpoint: Path | None) -> Iterator[None]:
        for number, fold in enumerate(unet_fitting.HELD_OUT):
            if number < len(self._detector.unet_weights):
                yield from repeat(None, self._unet_steps)
                continue
            fitting = unet_fitting.Fitting(self._detector, photographs, fold, self._seed + fold)
            yield from fitting.run(self._unet_steps)
            weights = fitting.weights.astype(np.float16)  # as a file keeps them
            self._detector = attrs.evolve(
                self._detector, unet_weights=(*self._detector.unet_weights, weights)
            )
            self._save(checkpoint)
        self._examples = [
            unet_fitting.held_out(self._detector, first, last)
            for first, last in zip(photographs, self._examples)
        ]

    def _fit_prior(self, threshold: float, checkpoint: Path | None) -> Iterator[None]:
        """One level first, and then all levels, which start from it."""
        crops = prior.crops_of(self._examples, self._rng(2))
        for levels, steps in self._steps.items():
            if f"costs_{levels}" in self._saved:
                yield from repeat(None, steps)
                continue
            start = Patterns(np.zeros((1, 512)))
            if levels > 1:
                single = self._saved["costs_1"]
                start = Patterns(np.pad(single, [(0, levels - 1), (0, 0)]), proposal=single[0])
            learner = prior.learner(crops, start, threshold, steps, self._seed + levels)
            while not learner.done:
                learner.step()
                yield
            patterns: Any = learner.factors[0]
            self._saved[f"costs_{levels}"] = patterns.costs
            self._save(checkpoint)

    def _try_out(self, threshold: float) -> None:
        """Restore the examples from their held-out log-odds, and put the model together."""
        patterns = PatternModel(self._saved[f"costs_{max(self._steps)}"], self._saved["costs_1"])
        trial = attrs.evolve(patterns, evidence=_Gaps())  # type: ignore[arg-type]
        labels = [own.labels for own in self._examples]
        margins = [threshold - own.seen.planes for own in self._examples]
        without = score([margin < 0 for margin in margins], labels)
        for doublings in range(_DOUBLINGS + 1):
            weight = prior.WEIGHT * 2**doublings
            self.draws = [restore(weight * own, model=trial, sweeps=SWEEPS).image > 0.5 for own in margins]
            with_prior = score(self.draws, labels)
            if with_prior.f1 >= without.f1 - _HARM:
                break
        self.maps = [own.on for own in self._examples]
        evidence = Curves(self._detector, threshold, weight, without, with_prior)
        about = f"{self._about}; {_verdict(without, with_prior)}"
        self.model = attrs.evolve(patterns, about=about, evidence=evidence)

    def _rng(self, *purpose: int) -> np.random.Generator:
        """Each part has numbers of its own, so that a resumed run draws what an unbroken one would."""
        return np.random.default_rng([self._seed, *purpose])

    def _save(self, checkpoint: Path | None) -> None:
        if checkpoint:
            files.write_arrays(checkpoint, *_CHECKPOINT, self._detector.arrays() | self._saved)


class _Gaps(NamedTuple):
    """Evidence for an image that is already its gaps."""

    sweeps: int = SWEEPS

    def gaps(self, image: np.ndarray) -> np.ndarray:
        return image

    def one_level(self) -> "_Gaps":
        return self


def _verdict(without: Score, with_prior: Score) -> str:
    return (
        f"held-out F1 {with_prior.f1:.3f} with the prior and {without.f1:.3f} without, in "
        f"{with_prior.pieces} and {without.pieces} pieces, where the labels have {without.true_pieces}"
    )
