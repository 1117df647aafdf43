"""Labels that may be partial, and the probabilities that another detector gave."""

import io
import os
from collections.abc import Iterable
from itertools import repeat, zip_longest
from pathlib import Path

import numpy as np

import msrf_graph as mg
from msrf_imaging.reading.files import SUFFIXES, File, Source, named, read_contrast, read_samples
from msrf_imaging.reading.samples import Samples, check_size, of_array
from msrf_patterns.observations import read_binary

PROBABILITY_SUFFIXES = SUFFIXES | {".npy"}
MAX_PIXELS = 400_000_000  # in all the examples

_DARK, _LIGHT = 0.25, 0.75  # of white. A label between them is grey
_FLAT = 0.1  # of white: paint stays this near to its value, even in a JPEG
_BLURRED = 0.25  # the share of a label image that may be soft edges
_FEW_CLASSES = 4
_ROUNDING = 1e-3  # by which a probability may pass 0 or 1


def read_pairs(
    maps: Iterable[Source], inputs: Iterable[Source], masks: Iterable[Source] | None, are_photographs: bool
) -> tuple[list[np.ma.MaskedArray], list[np.ndarray]]:
    """The labels, and the photograph or the probabilities that go with each."""
    labels: list[np.ma.MaskedArray] = []
    images = []
    pixels = 0
    each_mask = repeat(None) if masks is None else iter(masks)
    for source, given in zip_longest(maps, inputs):
        mask = next(each_mask, None)
        if source is None or given is None or (mask is None and masks is not None):
            raise mg.ModelError("each map needs one input and, if there are masks, one mask")
        labels.append(read_labels(source, mask))
        images.append(read_contrast(given) if are_photographs else read_probabilities(given))
        if images[-1].shape[:2] != labels[-1].shape:
            with named(given):
                raise mg.ModelError(
                    f"an input's shape is {images[-1].shape[:2]}, and that of its map is {labels[-1].shape}"
                )
        pixels += labels[-1].size
        check_total(pixels)
    return labels, images


def check_total(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise mg.TooLarge(f"the examples have more than the limit of {MAX_PIXELS:,} pixels in all")


def read_labels(source: Source, mask: Source | None = None) -> np.ma.MaskedArray:
    """Booleans (H, W), in which white or any strong colour is on. They are masked where nothing is known.

    That is where the labels are grey, transparent, masked or NaN, and where `mask` is black.
    """
    stored, unknown = _samples_with_holes(source)
    with named(source):
        on, grey = _on_and_grey(stored, unknown)
        unknown |= grey
        if mask is not None:
            inside = read_binary(mask)
            if inside.shape != on.shape:
                raise mg.ModelError(f"its shape is {on.shape}, and that of its mask is {inside.shape}")
            unknown |= ~inside
    return np.ma.array(on & ~unknown, mask=unknown)


def _samples_with_holes(source: Source) -> tuple[Samples, np.ndarray]:
    """The samples without opacity, and which pixels (H, W) have no value."""
    if isinstance(source, np.ndarray) and source.dtype.kind in "biuf":
        holed = np.ma.masked_invalid(source)
        stored = of_array(holed.filled(0))
        holes = np.asarray(np.ma.getmaskarray(holed).reshape(stored.values.shape).any(axis=2))
    else:
        stored = read_samples(source)
        holes = np.zeros(stored.values.shape[:2], bool)
    if stored.has_opacity:
        opacity = stored.values[..., -1]
        holes |= opacity <= opacity.max() / 2
        stored = Samples(stored.values[..., :-1], stored.white)
    return stored, holes


def _on_and_grey(stored: Samples, holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    brightest = np.where(holes, 0, stored.values.max(axis=2)).astype(np.float32)
    values = np.unique(brightest)
    are_class_numbers = 2 < len(values) <= _FEW_CLASSES and values[1] in (1, 2)
    if values[0] < -_DARK or are_class_numbers:
        raise mg.ModelError(
            f"its values run {', '.join(f'{value:g}' for value in values[:_FEW_CLASSES])}; labels must be "
            "white on the curves, black off them, and grey or transparent where nothing is known"
        )
    white = stored.white or max(values[-1], 1)
    if 0 < values[-1] < _DARK * white:  # such as zeros and ones in 8 bits
        white = values[-1]
    is_coloured = brightest - stored.values.min(axis=2) > _DARK * white
    on = (brightest >= _LIGHT * white) | is_coloured
    grey = ~on & (brightest > _DARK * white)
    if grey.any():
        shades = brightest[grey] / white
        if np.count_nonzero(np.abs(shades - np.median(shades)) > _FLAT / 2) > _BLURRED * grey.size:
            raise mg.ModelError("it has many shades of grey, as a photograph has, and so cannot be labels")
    return on, grey


def read_probabilities(source: Source) -> np.ndarray:
    """Numbers (H, W) from 0 to 1, from an array, a `.npy` file or a grey image, in which white is 1."""
    with named(source):
        if isinstance(source, str | os.PathLike | File):
            source = File.read(source)
    if isinstance(source, File) and Path(source.path).suffix.lower() == ".npy":
        with named(source):
            stored = of_array(_load_array(source.data))
    else:
        stored = read_samples(source)
    with named(source):
        return _as_probabilities(stored)


def _as_probabilities(stored: Samples) -> np.ndarray:
    values = stored.values
    if values.shape[2] == 2 and stored.white is None:
        raise mg.ModelError("it has two numbers a pixel; give only the curves' probability, as array[..., 1]")
    if stored.has_opacity:
        values = values[..., :-1]
    if (values != values[..., :1]).any():
        raise mg.ModelError("it is in colour, and probabilities are one number a pixel")
    white = 1 if stored.white is None or values.max() == 1 else stored.white
    probabilities = values[..., 0].astype(np.float32) / np.float32(white)
    low, high = probabilities.min(), probabilities.max()
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        raise mg.ModelError(
            f"probabilities run from 0 to 1, and its values from {low:.4g} to {high:.4g}; if they are "
            "log-odds, pass them through scipy.special.expit"
        )
    return probabilities.clip(0, 1)


def _load_array(data: bytes) -> np.ndarray:
    """The array of a `.npy` file, in place, so that a header cannot claim more memory than the file has."""
    file = io.BytesIO(data)
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, by_columns, dtype = np.lib.format.read_array_header_2_0(file)
        array = np.frombuffer(data, dtype, offset=file.tell()).reshape(
            shape, order="F" if by_columns else "C"
        )
    except Exception as error:  # numpy does not limit what a damaged header may raise
        raise mg.FormatError(f"it is damaged, or not an array of numbers ({error})") from None
    array = array.squeeze() if array.ndim > 2 else array  # networks add axes for the batch and the channel
    check_size(array.size, 1)
    return array
