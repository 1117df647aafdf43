"""Cut a large image into overlapping tiles, so that the memory of a job does not grow with it."""

import itertools
from typing import NamedTuple


class Tile(NamedTuple):
    """Each is a pair of slices, for rows and columns."""

    padded: tuple[slice, ...]  # the tile and its margin, in the image
    inner: tuple[slice, ...]  # the tile, in `padded`
    place: tuple[slice, ...]  # the tile, in the image


def tiles_of(shape: tuple[int, ...], side: int, margin: int) -> list[Tile]:
    """An image that is no larger than one tile with its margins stays whole."""
    rows, columns = (_cuts(size, side, margin) for size in shape)
    return [Tile(*zip(row, column)) for row, column in itertools.product(rows, columns)]


def _cuts(size: int, side: int, margin: int) -> list[tuple[slice, slice, slice]]:
    if size <= side + 2 * margin:
        side = size
    cuts = []
    for first in range(0, size, side):
        start = max(first - margin, 0)
        padded = slice(start, first + side + margin)
        inner = slice(first - start, first - start + side)
        cuts.append((padded, inner, slice(first, first + side)))
    return cuts
