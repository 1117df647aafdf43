"""Band moves: redraw three whole rows at once, which can grow, bend or shift a thin curve.

Given the rest, a band of a one-level model is a chain whose state is two columns, 64 values. A forward
pass and backward draws sample it exactly, and that draw is the *proposal*.

Wherever the proposal and the current band agree on two columns in a row, they can be cut, and the pieces
between two cuts exchanged, at no change in the pair's probability under the proposing model. So each piece
is a Metropolis-Hastings move of its own, judged by the *residual*: the true cost less the proposing model's.
That is 0 for one level, and every piece is taken.

`sweep`, at the end, is the loop: for each band it calls `_propose` and then `_exchange`. A *column* is a
band's three pixels at one x, as a number from 0 to 7. Random numbers are `uniform(position)`, of a counter.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import exp, inline, kernel, loop, uniform
from msrf_graph.simd import aligned, load, splat, store, summed
from msrf_patterns.pyramid import WINDOWS, codes_of

ROWS = 3  # in a band

# The proposing model's costs are cut to these ranges, so that four columns' weights stay above 1e-308.
_WINDOW_RANGE = 24.0
_PIXEL_RANGE = 18.0
_FORBIDDEN = 1e9  # in place of inf, which could not be subtracted again
_CENTRE = 0b000010000  # in a pattern: its own pixel
_BLOCK = 0b110110000  # and the 2x2 block of which that is the top left
_EDGE = 64  # the context of a band that has no row beyond it
_OFF = 1.0 - (np.arange(8) >> np.arange(3)[:, None] & 1).ravel()  # (3, 8): which pixels of a column are off
_SIGN = 1 - 2 * _OFF
_BAND = codes_of(WINDOWS[:, ::-1].swapaxes(1, 2))  # the pattern of three columns (a, b, c)


class Tables(NamedTuple):
    """For bands along rows. A *context* is the six pixels beside a band, above or below three columns."""

    upper: np.ndarray  # (65, 512) by context and columns (a, b, c): the weight of the first three windows
    lower: np.ndarray  # (65, 512) that of the other two
    blank: np.ndarray  # (512,) their product where both contexts are empty, as most are
    residuals: np.ndarray  # (levels, 512)


def proposing(costs: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For an image of this many rows: `Tables.upper` and `lower`, and the costs that they amount to."""
    lowest = costs.min() if costs.min() < np.inf else 0.0
    costs = np.minimum(costs - lowest, _WINDOW_RANGE)
    upper, lower = aligned(2 * 65 * 512).reshape(2, 65, 512)
    weights = np.exp(-costs)
    context = np.arange(64)[:, None]
    middle = weights[_BAND] if height > 1 else 1.0
    upper[:_EDGE] = weights[context | (_BAND & 7) << 6] * weights[context >> 3 | (_BAND & 63) << 3] * middle
    lower[:_EDGE] = weights[_BAND >> 3 | (context & 7) << 6] * weights[_BAND >> 6 | context << 3]
    upper[_EDGE] = weights[(_BAND & 63) << 3] * middle
    lower[_EDGE] = weights[_BAND >> 3] if height > 2 else 1.0
    return upper, lower, costs + lowest


def tables_of(costs: np.ndarray, upper: np.ndarray, lower: np.ndarray, proposed: np.ndarray) -> Tables:
    """Any temperature is already in the costs."""
    residuals = np.minimum(costs, _FORBIDDEN)
    residuals[0] -= proposed
    return Tables(upper, lower, np.multiply(upper[0], lower[0], out=aligned(512)), residuals)


@kernel
def encode(image: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The pattern codes of every level, end to end, and each level's (start, height, width)."""
    layout = np.empty((levels, 3), np.int64)
    size = 0
    height, width = image.shape
    for level in range(levels):
        layout[level, 0] = size
        layout[level, 1] = height
        layout[level, 2] = width
        size = size + height * width
        height = (height + 1) // 2
        width = (width + 1) // 2
    codes = np.empty(size, np.uint16)
    padded = np.zeros((len(image) + 2, image.shape[1] + 2), np.uint16)
    for y in range(len(image)):
        row = padded[y + 1, 1:]
        given = image[y]
        for x in range(len(given)):
            row[x] = given[x]
    for level in range(levels):
        start = layout[level, 0]
        height = layout[level, 1]
        width = layout[level, 2]
        for y in range(height):
            out = codes[start + y * width : start + (y + 1) * width]
            out[:] = 0
            for r in range(3):
                a = padded[y + r]
                b = padded[y + r, 1:]
                c = padded[y + r, 2:]
                for x in range(width):
                    out[x] |= (a[x] | b[x] << 1 | c[x] << 2) << 3 * r
        padded = np.zeros(((height + 1) // 2 + 2, (width + 1) // 2 + 2), np.uint16)
        for y in range((height + 1) // 2):
            row = padded[y + 1, 1:]
            fine = codes[start + 2 * y * width :]
            for x in range((width + 1) // 2):
                row[x] = fine[2 * x] & _BLOCK != 0
    return codes, layout


@loop
def _flip(codes: np.ndarray, layout: np.ndarray, residuals: np.ndarray, y: int, x: int) -> float:
    """Flip a pixel, and the coarser ones whose OR it changes. Returns the change in the residual."""
    change = 0.0
    for level in range(len(layout)):
        start = layout[level, 0]
        height = layout[level, 1]
        width = layout[level, 2]
        costs = residuals[level]
        block = np.uint64(start + (y & ~1) * width + (x & ~1))
        was = codes[block] & _BLOCK != 0
        for v in range(max(y - 1, 0), min(y + 2, height)):
            for u in range(max(x - 1, 0), min(x + 2, width)):
                at = np.uint64(start + v * width + u)
                old = codes[at]
                codes[at] = old ^ 1 << 3 * (y - v + 1) + x - u + 1
                change += costs[codes[at]] - costs[old]
        if was == (codes[block] & _BLOCK != 0):
            break
        y = y >> 1
        x = x >> 1
    return change


@inline
def _own(column: int, first: float, second: float, third: float) -> float:
    """A column's probability by its pixels' own costs, from the chance that each is on."""
    return (
        (first if column & 1 else 1 - first)
        * (second if column & 2 else 1 - second)
        * (third if column & 4 else 1 - third)
    )


@inline
def _forward(
    before: np.ndarray,
    tables: Tables,
    above: int,
    below: int,
    chances: tuple,
    scale: float,
    after: np.ndarray,
) -> float:
    """after[b, c] = scale * own[c] * sum over a of before[a, b] * weight[a, b, c]. Returns its sum."""
    own = splat(after, 1.0)
    sums = splat(after, 0.0)
    upper = tables.upper[above]
    lower = tables.lower[below]
    for row in range(3):
        own = own * (load(_OFF, 8 * row) + load(_SIGN, 8 * row) * splat(after, chances[row]))
    own = own * splat(after, scale)
    for b in range(8):
        weights = splat(after, 0.0)
        if above or below:
            for a in range(8):
                weight = load(upper, 64 * a + 8 * b) * load(lower, 64 * a + 8 * b)
                weights = weights + weight * splat(after, before[8 * a + b])
        else:
            for a in range(8):
                weights = weights + load(tables.blank, 64 * a + 8 * b) * splat(after, before[8 * a + b])
        store(after, 8 * b, weights * own)
        sums = sums + weights * own
    return summed(sums)


@loop
def _propose(
    tables: Tables,
    above: np.ndarray,
    below: np.ndarray,
    chances: np.ndarray,
    forward: np.ndarray,
    scales: np.ndarray,
    position: int,
    columns: np.ndarray,
) -> None:
    """Draw `columns` (W,), given the contexts and each pixel's `chances` (3, W + 1) by its own cost."""
    width = len(columns)
    first = chances[0]
    second = chances[1]
    third = chances[2]

    # The forward pass. Each step is scaled by the last one's total, so that nothing underflows.
    total = 1.0
    forward[0] = 0.0
    for column in range(8):
        forward[0, column] = _own(column, first[0], second[0], third[0])
    for x in range(width):  # forward[x + 1] is over the columns x and x + 1
        scales[x] = 1 / total
        own = (first[x + 1], second[x + 1], third[x + 1])
        total = _forward(forward[x], tables, above[x], below[x], own, scales[x], forward[x + 1])

    # Draw the last column b, beside the blank one c that lies outside the image.
    b = 0
    c = 0
    target = uniform(position + width) * total
    for column in range(8):
        b = column if target >= 0 and forward[width, 8 * column] > 0 else b
        target -= forward[width, 8 * column]

    # Draw each column a, given the two after it.
    for x in range(width - 1, -1, -1):
        columns[x] = b
        upper = tables.upper[above[x]]
        lower = tables.lower[below[x]]
        factor = scales[x] * _own(c, first[x + 1], second[x + 1], third[x + 1])
        target = uniform(position + x) * forward[x + 1, np.uint64(8 * b + c)]
        a = 0
        for column in range(8):
            at = np.uint64(64 * column + 8 * b + c)
            weight = forward[x, at >> np.uint64(3)] * upper[at] * lower[at] * factor
            a = column if weight > 0 else a
            target = target - weight
            if target < 0:
                break
        b, c = a, b


@loop
def _exchange(
    codes: np.ndarray,
    layout: np.ndarray,
    residuals: np.ndarray,
    gaps: np.ndarray,
    top: int,
    changes: np.ndarray,
    position: int,
) -> None:
    """Accept or refuse each piece of `changes` (W,), the pixels in which the proposal differs."""
    width = len(changes)
    first = 0
    while first < width:
        if not changes[np.uint64(first)]:
            first += 1
            continue
        last = first + 1
        rise = 0.0
        while last < width and (changes[last] or (last + 1 < width and changes[last + 1])):
            last += 1
        for _ in range(2):  # the second time undoes the first
            for x in range(first, last):
                for row in range(3):
                    if changes[x] >> row & 1:
                        rise += _flip(codes, layout, residuals, top + row, x)
                        gap = gaps[top + row, x]
                        # The proposal saw only so much of a large gap, and the rest is residual too.
                        beyond = gap - min(max(gap, -_PIXEL_RANGE), _PIXEL_RANGE)
                        rise += beyond if codes[(top + row) * width + x] & _CENTRE else -beyond
            if uniform(position + first) < exp(-max(rise, 0.0)):
                break
        first = last


@kernel
def _chances(gaps: np.ndarray) -> np.ndarray:
    """Each pixel's probability of being on by its own cost, with zeros beyond the last row and column."""
    chances = np.zeros((max(len(gaps), 3), gaps.shape[1] + 1))
    for y in range(len(gaps)):
        row = chances[y]
        own = gaps[y]
        for x in range(len(own)):
            gap = own[x] if own[x] < _PIXEL_RANGE else _PIXEL_RANGE
            odds = exp(gap if gap > -_PIXEL_RANGE else -_PIXEL_RANGE)
            chance = 1 / (1 + odds)
            if own[x] == np.inf:
                chance = 0.0
            elif own[x] == -np.inf:
                chance = 1.0
            row[x] = chance
    return chances


@kernel
def sweep(image: np.ndarray, tables: Tables, gaps: np.ndarray, position: int) -> np.ndarray:
    """The image, transposed, after a move of each band of rows. `gaps` is each pixel's cost on less off."""
    chances = _chances(gaps)
    height, width = image.shape
    codes, layout = encode(image, len(tables.residuals))
    room = np.empty(64 * width + 72)
    scales = np.empty(width)
    skipped = -np.int64(room.ctypes.data) % 64 // 8  # to start on a cache line
    forward = room[skipped : skipped + 64 * width + 64].reshape(width + 1, 64)
    above = np.empty(width, np.uint8)
    below = np.empty(width, np.uint8)
    columns = np.empty(width, np.uint8)
    # The bands begin at a random row, so that no seam between them stays put.
    for start in range(-int(3 * uniform(position)), height, 3):
        top = max(min(start, height - 3), 0)
        over = codes[max(top - 1, 0) * width :]
        own = codes[top * width :]
        under = codes[min(top + 3, height - 1) * width :]
        for x in range(width):
            above[x] = over[x] & 63 if top else _EDGE
            below[x] = under[x] >> 3 if top + 3 < height else _EDGE
        _propose(tables, above, below, chances[top : top + 3], forward, scales, position + 1, columns)
        for row in range(min(3, height)):  # leaves in `columns` the pixels that would change
            pixels = own[row * width :]
            for x in range(width):
                columns[x] ^= (pixels[x] >> 4 & 1) << row
        _exchange(codes, layout, tables.residuals, gaps, top, columns, position + width + 2)
        position += 2 * width + 2
    result = np.zeros((width, height), np.uint8)
    for y in range(height):
        row = codes[y * width :]
        for x in range(width):
            if row[x] & _CENTRE:
                result[x, y] = 1
    return result
