"""Files in and out. Public: plugins read and write through it too.

What is written is whole or absent, and what is read is bounded before it is unpacked.
"""

import errno
import gzip
import io
import math
import os
import re
import secrets
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from msrf_graph.display.text import amount
from msrf_graph.errors import Error, FormatError, ModelError, TooLarge

__all__ = [
    "PathLike",
    "about",
    "check_outputs",
    "csv_cell",
    "csv_text",
    "decode",
    "emit",
    "emitting",
    "is_stream",
    "read_arrays",
    "read_buffer",
    "read_bytes",
    "read_text",
    "reading_text",
    "write_arrays",
    "write_bytes",
    "write_text",
]

PathLike: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 10**9
"""The most that a file may hold once it is decompressed."""
MAX_TEXT = 250_000_000
"""The same for a text file."""

_PIECE = 1 << 24  # bytes that are read between two checks of the limit
_GZIP_LEVEL = 6  # the gzip command's default. Python's is 9, which is slower and saves little
_FORMULA = re.compile(r"\s*(?!-\d+\.?\d*$)[=+@-]")  # how a spreadsheet's starts, unless it is just a number
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')

# zipfile raises RuntimeError for a member that looks encrypted, and OSError from a decompressor.
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OSError


@contextmanager
def about(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of a complaint about its contents."""
    try:
        yield
    except (FormatError, ModelError) as error:
        raise FormatError(f"{path}: {error}") from error
    except TooLarge as error:
        raise TooLarge(f"{path}: {error}") from error


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"it holds more than the limit of {amount(limit)}")


def _is_gzipped(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"it cannot be read as gzip: {error}") from None
    except UnicodeDecodeError:
        raise FormatError(
            "it is not UTF-8 text; save it as UTF-8 or, if it is gzipped, end its name in .gz"
        ) from None


def read_bytes(path: PathLike, limit: int = MAX_BYTES) -> bytes:
    """The contents, decompressed if the name ends in `.gz`."""
    _check_size(os.path.getsize(path), limit)
    if not _is_gzipped(path):
        with open(path, "rb") as plain:  # a pipe or a device has no size to check beforehand
            return b"".join(_pieces(plain, limit))
    with _unpacking(), gzip.open(path) as packed:
        size = sum(map(len, _pieces(packed, limit)))  # measured before any of it is kept
        packed.seek(0)
        return packed.read(size)


def read_buffer(path: PathLike, limit: int = MAX_BYTES) -> memoryview:
    """What `read_bytes` gives, in memory that can be written to. A plain file is not copied on the way."""
    if _is_gzipped(path) or not os.path.isfile(path):
        return memoryview(bytearray(read_bytes(path, limit)))
    _check_size(os.path.getsize(path), limit)
    return np.fromfile(path, np.uint8).data


def _pieces(file: Any, limit: int) -> Iterator[bytes]:
    size = 0
    while piece := file.read(_PIECE):
        size += len(piece)
        _check_size(size, limit)
        yield piece


def decode(data: bytes) -> str:
    """UTF-8 text, with any byte-order mark dropped and any line ending made a newline."""
    _check_size(len(data), MAX_TEXT)
    with _unpacking():
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()


def read_text(path: PathLike) -> str:
    """The contents as `decode` gives them, decompressed if the name ends in `.gz`."""
    return decode(read_bytes(path, MAX_TEXT))


@contextmanager
def reading_text(path: PathLike) -> Iterator[IO[str]]:
    """The text of `read_text` as a stream, for a file of any size."""
    opener: Any = gzip.open if _is_gzipped(path) else open
    with _unpacking(), opener(path, "rt", encoding="utf-8-sig") as text:
        yield text


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write the whole file or, on failure, leave what was there. A name that ends in `.gz` is gzipped."""
    with _replacing(path) as target:
        target.write_bytes(gzip.compress(data, _GZIP_LEVEL, mtime=0) if _is_gzipped(path) else data)


@contextmanager
def _replacing(path: PathLike) -> Iterator[Path]:
    """Where to write, so that the file takes the place of `path` once it is whole."""
    given = Path(path)
    target = given.resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        if is_stream(given):
            yield given
            return
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, such as /dev/stdout, and so not ours to replace."""
    return (path.exists() and not path.is_file()) or str(path.parent) in ("/dev", "/dev/fd")


def write_text(path: PathLike, text: str) -> None:
    """As `write_bytes`, in UTF-8."""
    write_bytes(path, text.encode(errors="surrogateescape"))  # a file name need not be valid Unicode


def emit(text: str, output: PathLike | None) -> None:
    """A command's result: to the file, or to stdout."""
    if output:
        write_text(output, text)
    else:
        sys.stdout.write(text)


@contextmanager
def emitting(output: PathLike | None) -> Iterator[IO[str]]:
    """As `emit`, for a result that is too long to hold. If the block fails, none of it is given out."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        yield spool
        spool.seek(0)
        if not output:
            shutil.copyfileobj(spool, sys.stdout)
            return
        with (
            _replacing(output) as target,
            target.open("wb") as file,
            gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if _is_gzipped(output) else file as sink,
        ):
            shutil.copyfileobj(spool.buffer, sink)  # type: ignore[type-var]


def csv_cell(text: str) -> str:
    """Quoted if need be. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if _FORMULA.match(text):
        text = f"'{text}"
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """A line for each row. Its strings go through `csv_cell`, and None is an empty cell."""

    def cell(value: object) -> str:
        if isinstance(value, str):
            return csv_cell(value)
        return "" if value is None else str(value)

    return "".join(",".join(map(cell, row)) + "\n" for row in rows)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[PathLike | None], size: int = 1) -> None:
    """Raise, before any work, if an output is an input, or its folder cannot take `size` bytes."""
    protected = {_identity(path) for path in inputs if path and os.path.exists(path)}
    folders = {}
    for output in filter(None, outputs):
        if output.is_dir():
            raise Error(f"{output} is a folder; give the name of a file")
        if is_stream(output):
            continue
        if output.exists() and _identity(output) in protected:
            raise Error(f"{output} is an input, and would be overwritten; write somewhere else")
        folders[output.parent] = output
    for folder, output in folders.items():
        if not folder.is_dir():
            raise Error(f"{output}: the folder {folder} does not exist")
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(error.errno, f"cannot write there ({error.strerror})", str(folder)) from None
        if shutil.disk_usage(folder).free < size:
            raise OSError(errno.ENOSPC, f"the disk is full; {amount(size)} are needed", str(folder))


def _identity(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def write_arrays(path: PathLike, kind: str, version: int, arrays: dict[str, Any]) -> None:
    """An `.npz` file that says what kind of thing it holds, and in which version of its format."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, kind=kind, version=version, **arrays)
    write_bytes(path, buffer.getvalue())


@contextmanager
def read_arrays(path: PathLike, kind: str, *versions: int) -> Iterator[dict[str, np.ndarray]]:
    """What `write_arrays` wrote. Nothing is unpickled. An error in the block is blamed on the file."""
    with about(path):
        data = read_bytes(path)
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()), MAX_BYTES)
                arrays = {Path(name).stem: _array(archive.read(name)) for name in archive.namelist()}
            if str(arrays.get("kind")) != kind:
                raise FormatError(f"it is not a {kind}")
            if (found := int(arrays["version"])) not in versions:
                known = " or ".join(map(str, versions))
                advice = "; upgrade msrf-graph" if found > max(versions) else ""
                raise FormatError(
                    f"it has format version {found}, and this release reads version {known}{advice}"
                )
            yield arrays
        except FormatError:
            raise
        except _DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FormatError(f"it is damaged, or not a {kind} ({cause})") from None


def _array(data: bytes) -> np.ndarray:
    """The array in an `.npy` file. Its header is checked first, since numpy allocates what that asks for."""
    buffer = io.BytesIO(data)
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    if math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError("an array claims more than the file holds")
    return np.load(io.BytesIO(data), allow_pickle=False)
