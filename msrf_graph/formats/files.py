"""Text in and out of files, gzipped if the name says so."""

import gzip
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msrf_graph.errors import FormatError, ModelError


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name in front of a complaint about its contents."""
    try:
        yield
    except (FormatError, ModelError) as error:
        raise FormatError(f"{path}: {error}") from error


def read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise FormatError(
            "it is not UTF-8 text; save it as UTF-8 or, if it is gzipped, end its name in .gz"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"it cannot be read as gzip: {error}") from None


def write_text(path: Path, text: str) -> None:
    """Write the whole file or, on failure, leave what was there."""
    data = gzip.compress(text.encode(), 6, mtime=0) if path.suffix.lower() == ".gz" else text.encode()
    if path.is_symlink() or (
        path.exists() and not path.is_file()
    ):  # such as /dev/stdout: not ours to replace
        path.write_bytes(data)
        return
    temporary = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
