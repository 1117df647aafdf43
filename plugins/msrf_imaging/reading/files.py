"""Images from files and arrays, as float32 from 0 (black) to 1 (white)."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

import msrf_graph as mg
from msrf_graph import files
from msrf_imaging.reading.decoding import decode_image, of_pillow
from msrf_imaging.reading.samples import FEW_BITS, WHITE_8_BITS, WHITE_16_BITS, Samples, of_array

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

_OVERSHOOT = 0.25  # of white: resampling and sharpening leave values this far past black and white
_LIGHT_INK = 0.6  # of white: what is lighter on average would be lost on a white ground


class File(NamedTuple):
    """A file's contents, which can travel to a worker that does not have the file."""

    path: str
    data: bytes

    @classmethod
    def read(cls, path: "files.PathLike | File") -> "File":
        if isinstance(path, File):
            return path
        with files.about(path):
            return cls(os.fspath(path), files.read_bytes(path))


Source: TypeAlias = files.PathLike | File | np.ndarray | Image.Image


def named(source: object) -> AbstractContextManager[None]:
    """Put the name of a source that has one in front of complaints about it."""
    path = source.path if isinstance(source, File) else source
    return files.about(path) if isinstance(path, str | os.PathLike) else nullcontext()


def read_image(source: Source) -> np.ndarray:
    """A grey (H, W) or colour (H, W, 3) image, from a path, a Pillow image or an array.

    A rotation tag is applied. Transparency is laid over white, or over black if the rest is light.
    White is the largest value of 8 or 16 unsigned bits, and 1 for every other type. Values a little past
    black or white are clipped, and those far past are an error.
    """
    stored = read_samples(source)
    with named(source):
        return scaled(stored, stored.white or 1)


def read_photograph(source: Source) -> np.ndarray:
    """`read_image` for work that depends on brightness, and would find nothing in a nearly black image."""
    stored = read_samples(source)
    with named(source):
        image = scaled(stored, stored.white or 1)
        brightest = round(float(image.max()) * WHITE_16_BITS)
        if stored.white == WHITE_16_BITS and 0 < brightest < 2**FEW_BITS:
            raise mg.ModelError(
                f"its white is {WHITE_16_BITS:,}, and its values reach only {brightest:,}; if the camera "
                "has fewer than 16 bits, scale the image so that white is white"
            )
    return image


def read_contrast(source: Source) -> np.ndarray:
    """`read_image` for work that only compares an image's pixels with each other, and so takes any scale.

    Unless the image has 8 bits or already runs from 0 to 1, it is given relative to its brightest pixel.
    """
    stored = read_samples(source)
    with named(source):
        image = scaled(stored, stored.white or max(float(stored.values.max()), 1))
    if stored.white and stored.white > WHITE_8_BITS and image.any():
        image /= image.max()
    return image


def read_samples(source: Source) -> Samples:
    """The numbers as they are stored, upright."""
    if isinstance(source, str | os.PathLike | File):
        file = File.read(source)
        with named(file):
            return decode_image(file.data)
    if isinstance(source, Image.Image):
        return of_pillow(source)
    return of_array(source)


def scaled(stored: Samples, white: float) -> np.ndarray:
    """A grey or colour image from 0 to 1, without transparency."""
    lowest = float(stored.values.min())
    highest = float(stored.values.max())
    if lowest < -_OVERSHOOT * white:
        raise mg.ModelError(f"an image's black is 0, and its values go down to {lowest:g}; shift them")
    if highest > (1 + _OVERSHOOT) * white:
        raise mg.ModelError(
            f"its {stored.values.dtype.name} values reach {highest:g}, and that type does not say which is "
            "white; divide them so that white is 1, or store them as uint8 or uint16"
        )
    image = stored.values.astype(np.float32)
    image /= white
    image.clip(0, 1, out=image)
    if stored.has_opacity:
        image = _on_a_ground(image[..., :-1], image[..., -1:])
    if image.shape[2] == 1:
        return image[..., 0]
    return image


def _on_a_ground(colour: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    on_black = colour * opacity
    if on_black.mean() > _LIGHT_INK * opacity.mean():
        return on_black
    return on_black + (1 - opacity)


def grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else image.mean(axis=2)


def image_paths(
    given: Iterable[str],
    suffixes: Collection[str] = SUFFIXES,
    is_stray: Callable[[str], bool] = lambda path: False,
) -> list[str]:
    """The paths as given, with each folder replaced by its images, by name.

    A file that `is_stray` has such a suffix and is no image. It is listed, but hides no subfolder.
    """
    paths = []
    for path in given:
        found = _inside(path, suffixes, is_stray) if os.path.isdir(path) else [path]
        if not found:
            raise mg.FormatError(f"{path}: the folder holds no image")
        paths += found
    return paths


def visible(folder: files.PathLike) -> list[str]:
    """The paths in a folder, by name, without those that are hidden or that macOS adds to an archive."""
    names = sorted(name for name in os.listdir(folder) if name[0] != "." and name != "__MACOSX")
    return [os.path.join(folder, name) for name in names]


def _inside(folder: str, suffixes: Collection[str], is_stray: Callable[[str], bool]) -> list[str]:
    """A folder with no image of its own gives those of its subfolders."""
    paths = visible(folder)
    own = [path for path in paths if Path(path).suffix.lower() in suffixes and not os.path.isdir(path)]
    if not all(map(is_stray, own)):
        return own
    folders = [path for path in paths if os.path.isdir(path) and not os.path.islink(path)]
    return own + [path for each in folders for path in _inside(each, suffixes, is_stray)]
