"""Images from files and arrays, as float32 from 0 (black) to 1 (white)."""

import io
import os
import warnings
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, ImageOps

import msrf_graph as mg
from msrf_graph import files

MAX_PIXELS = 120_000_000
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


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
    An array's white is 1 for floats and booleans, and the largest value of its type for 8 and 16 bits.
    """
    if isinstance(source, str | os.PathLike | File):
        file = File.read(source)
        with named(file):
            return read_image(_open(file.data))
    array = _pixels(source) if isinstance(source, Image.Image) else np.asarray(source)
    if (
        array.dtype.kind not in "biuf"
        or not array.size
        or array.ndim < 2
        or array.shape[2:] > (4,)
        or array.ndim > 3
    ):
        raise mg.ModelError(
            f"an image is numbers shaped (H, W) or (H, W, 1 to 4), not {array.dtype} {array.shape}"
        )
    image = array.astype(np.float32)
    if not np.isfinite(top := image.max()) or image.min() < 0:
        raise mg.ModelError("an image's values must be finite and not negative")
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        image /= np.iinfo(array.dtype).max
    elif top > 1:
        image /= 255 if top <= 255 else max(top, 65535)
    if image.ndim == 3 and image.shape[2] in (2, 4):
        colour, alpha = image[..., :-1], image[..., -1:]
        light = (colour * alpha).mean() > 0.6 * alpha.mean()
        image = colour * alpha + (0 if light else 1 - alpha)
    return image[..., 0] if image.shape[2:] == (1,) else image


def _open(data: bytes) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
        try:
            image = Image.open(io.BytesIO(data))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            return image
        except Image.DecompressionBombError:
            raise mg.TooLarge(f"it has more than {MAX_PIXELS:,} pixels") from None
        except Image.UnidentifiedImageError:
            raise mg.FormatError("it is not an image in a known format") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise mg.FormatError(f"the image is damaged ({error})") from None


def _pixels(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode in ("F", "I") or image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits
        return np.asarray(image)
    return np.asarray(
        image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB")
    )


def grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else image.mean(axis=2)


def image_paths(given: Iterable[str], suffixes: Collection[str] = SUFFIXES) -> list[str]:
    """The paths as given, with each folder replaced by its images, by name."""
    paths = []
    for path in given:
        if not (found := _inside(path, suffixes) if os.path.isdir(path) else [path]):
            raise mg.FormatError(f"{path}: the folder holds no image")
        paths += found
    return paths


def visible(folder: files.PathLike) -> list[str]:
    """The paths in a folder, by name, without those that are hidden or that macOS adds to an archive."""
    names = sorted(name for name in os.listdir(folder) if name[0] != "." and name != "__MACOSX")
    return [os.path.join(folder, name) for name in names]


def _inside(folder: str, suffixes: Collection[str]) -> list[str]:
    """A folder with no image of its own gives those of its subfolders."""
    paths = visible(folder)
    own = [path for path in paths if Path(path).suffix.lower() in suffixes and not os.path.isdir(path)]
    folders = [path for path in paths if os.path.isdir(path) and not os.path.islink(path)]
    return own or [path for each in folders for path in _inside(each, suffixes)]
