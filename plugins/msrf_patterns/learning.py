"""`learn`: one call for a prior, for a model of noisy maps, and for one of photographs."""

from collections.abc import Iterable, Sequence

import numpy as np

import msrf_graph as mg
from msrf_imaging.reading.files import Source
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import Noise
from msrf_patterns.photographs.training import PhotographTraining
from msrf_patterns.training import Training


def learn(
    maps: Iterable[Source],
    levels: int = 4,
    *,
    noise: Noise | Sequence[Noise] = (),
    context: int = 0,
    inputs: Iterable[Source] | None = None,
    probabilities: Iterable[Source] | None = None,
    masks: Iterable[Source] | None = None,
    wear: float | None = None,
    steps: int | None = None,
    rng: int | np.random.Generator | None = 0,
) -> PatternModel:
    """A model of binary maps, in which white is on.

    By default it is the prior p(x). With `noise` it is p(x | y), which restores better; several noises take
    turns. `context` is a number of steps for which to learn a network that reads each pixel's surroundings.
    Under heavy noise it finds fainter curves. It needs a hundred maps or so, and some thousands of steps.

    With `inputs`, a photograph for each map, it learns to find the maps' curves in photographs. With
    `probabilities` in their place, it learns to mend the output of your own detector. The maps may then be
    partial: a pixel is unknown if it is grey, transparent or masked, or black in its image among `masks`.
    The model's `about` gives its held-out F1, with the prior and without.

    `wear` is the share of each map that is first rubbed out, in patches of 5 x 5. Whole contours hardly ever
    end, so a model of them makes it too costly to start one, and its chains miss faint contours. By default
    it is 0.15 for thin lines with `noise`, 0.05 without, and 0 for solid shapes.
    """
    check_kind(noise, context, inputs, probabilities, masks, wear)
    given = probabilities if inputs is None else inputs
    training: Training | PhotographTraining
    if given is None:
        training = Training(maps, levels, noise, wear, steps, rng, context)
    else:
        training = PhotographTraining(
            maps, given, masks, are_photographs=inputs is not None, levels=levels, steps=steps, rng=rng
        )
    for _ in training.run():
        pass
    return training.model


def check_kind(
    noise: object, context: int, inputs: object, probabilities: object, masks: object, wear: object
) -> None:
    """Refuse arguments of `learn` that belong to different kinds of model."""
    pairs = (inputs is not None) + (probabilities is not None)
    if pairs + bool(noise) > 1:
        raise mg.ModelError("give only one of noise, inputs and probabilities")
    if context < 0 or (context and not noise):
        raise mg.ModelError("a context network needs a noise to learn under, and at least 1 step")
    if pairs and wear:
        raise mg.ModelError("wear is only for maps that have no inputs or probabilities")
    if masks is not None and not pairs:
        raise mg.ModelError("masks are only for maps that have inputs or probabilities")
