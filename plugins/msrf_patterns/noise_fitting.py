"""Fit a noise to one image, by expectation-maximisation.

    E step    under the present noise, find roughly how probable it is that each pixel is on
    M step    take the noise that makes the values seen most likely, if those probabilities are right

The first guess counts as so many pixels of evidence, its `trust`. So what the image says little about,
such as the grey of a few faint lines, stays near the guess.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import erfcx

from msrf_patterns.observations import Flip, Gaussian, Noise

Rough: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""From each pixel's own gap (H, W), a quick estimate of p(pixel on)."""

LEAST_RATE = 1e-4  # given to a clean image, as a rate must be above 0
MOST_RATE = 0.45
LEAST_SIGMA = 0.01  # of the distance between the means; likewise

_ROUNDS = 12
_SETTLED = 0.01  # a round that changes the gaps by a smaller share is the last
_SURE = 6.0  # nats, beyond which a gap's size changes no answer
_ENOUGH = 3.0  # nats a pixel, which show a line. To have stated that much for a cleaner image does no harm


def fit(values: np.ndarray, guesses: Sequence[Noise], trust: float, rough: Rough) -> Noise:
    """EM, from the guess under which most is found."""
    posteriors = [rough(guess.gaps_of(values)) for guess in guesses]
    found = [np.square(posterior).sum() for posterior in posteriors]  # squares leave out a haze of doubt
    found[0] += trust
    best = int(np.argmax(found))
    guess = noise = guesses[best]
    posterior = posteriors[best]
    for _ in range(_ROUNDS):
        before = noise
        noise = _most_likely(values, posterior, before, guess, trust)
        if disagreement(values, before, noise) < _SETTLED:
            break
        posterior = rough(noise.gaps_of(values))
    return _rounded(noise)


def _rounded(noise: Noise) -> Noise:
    """To the digits that an image can tell, so that what is reported is what was used."""
    if isinstance(noise, Flip):
        return Flip(float(f"{noise.rate:.2g}"))
    digits = 1 - math.floor(math.log10(min(noise.sigma, abs(noise.on - noise.off)) / 2))
    return Gaussian(round(noise.off, digits), round(noise.on, digits), round(noise.sigma, digits))


def disagreement(values: np.ndarray, stated: Noise, found: Noise) -> float:
    """By what share the gaps of these values differ under two noises, where their size matters."""
    stated_gaps = stated.gaps_of(values).clip(-_SURE, _SURE)
    limit = np.maximum(np.abs(stated_gaps), _ENOUGH)
    found_gaps = found.gaps_of(values).clip(-limit, limit)
    smaller = min(np.linalg.norm(stated_gaps), np.linalg.norm(found_gaps))
    return float(np.linalg.norm(stated_gaps - found_gaps) / max(smaller, np.finfo(np.float32).eps))


def _most_likely(
    values: np.ndarray, posterior: np.ndarray, noise: Noise, guess: Noise, trust: float
) -> Noise:
    """The M step."""
    if isinstance(guess, Flip):
        flipped = np.where(values, 1 - posterior, posterior).sum(dtype=float)
        rate = (flipped + trust * guess.rate) / (values.size + trust)
        return Flip(np.clip(rate, LEAST_RATE, MOST_RATE))

    assert isinstance(noise, Gaussian)
    means = []
    squares = trust * guess.sigma**2
    for weights, mean, guessed in ((1 - posterior, noise.off, guess.off), (posterior, noise.on, guess.on)):
        residuals, squared = _residuals(values, mean, noise.sigma)
        pixels = weights.sum(dtype=float)
        move = (np.vdot(weights, residuals) + trust * (guessed - mean)) / (pixels + trust)
        means.append(mean + move)
        squares += np.vdot(weights, squared - 2 * move * residuals) + pixels * move**2
    off, on = means
    return Gaussian(off, on, max(math.sqrt(squares / (values.size + trust)), LEAST_SIGMA * abs(on - off)))


def _residuals(values: np.ndarray, mean: float, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Each value less the mean, and the square of that.

    A file cuts noise off at black and white. So the darkest and the lightest value stand for all beyond them,
    and get what is expected of a normal variable in that tail.
    """
    residuals = values.astype(float) - mean
    squared = residuals**2
    for end, outward in ((values.min(), -1), (values.max(), 1)):
        start = outward * (float(end) - mean) / sigma
        tail_mean = math.sqrt(2 / math.pi) / erfcx(start / math.sqrt(2))
        residuals[values == end] = outward * sigma * tail_mean
        squared[values == end] = sigma**2 * (1 + start * tail_mean)
    return residuals, squared
