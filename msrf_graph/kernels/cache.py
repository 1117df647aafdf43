"""Compiled kernels on disk, one file for each kernel and signature.

A file is named by the fingerprint of all that was compiled into it, so a stale one is never looked for.
numba's own cache checks only the kernel's own source file, and so misses a change to a callee elsewhere.
"""

import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

from msrf_graph.files import write_bytes
from msrf_graph.kernels.fingerprint import Fingerprint

SUFFIX = ".kernel"
_CHECKSUM_BYTES = 4

# Past this, a folder's least recently used kernels go. Our largest folder needs about a fifth of it.
_FOLDER_BYTES = 25_000_000


class KernelCache(caching.NullCache):
    """What a numba dispatcher asks before it compiles a signature, and tells afterwards."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._lacking: set[Any] = set()

    @cached_property
    def _numba(self) -> Any:
        return _numbas_part(self._dispatcher.py_func)

    @property
    def cache_path(self) -> str | None:
        if self._numba is None:
            return None
        return self._numba.locator.get_cache_path()

    def lacks(self, signature: Any) -> bool:
        """Whether it had no such kernel when first asked. To look again would slow each interpreted call."""
        if self._numba is None or signature in self._lacking:
            return True
        if self._path(Fingerprint(self._dispatcher, signature, self._dispatcher.targetctx)).exists():
            return False
        self._lacking.add(signature)
        return True

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it must be compiled."""
        if self._numba is None:
            return None
        context.refresh()
        data = _read(self._path(Fingerprint(self._dispatcher, signature, context)))
        if data is None:
            return None
        saved_signature, compiled = pickle.loads(data)
        if saved_signature != signature:  # a class of a script is unpickled as a copy, which is another type
            return None
        return self._numba.rebuild(context, compiled)

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._numba is None or not self._numba.check_cachable(result):
            return
        fingerprint = Fingerprint(self._dispatcher, signature, result.target_context)
        if not fingerprint.trusted:
            return
        data = serialize.dumps((signature, self._numba.reduce(result)))
        path = self._path(fingerprint)
        with suppress(OSError):  # a full disk costs only the next run's time
            self._numba.locator.ensure_cache_path()
            write_bytes(path, _checksum(data) + data)
            _prune(path.parent)

    def _path(self, fingerprint: Fingerprint) -> Path:
        name = self._dispatcher.__name__.strip("<>")  # Windows allows no file to be called <lambda>
        return Path(self._numba.locator.get_cache_path(), f"{name}-{fingerprint.digest}{SUFFIX}")


def folder_of(function: Callable[..., Any]) -> Path | None:
    """Where the kernels of a function's package are cached, if anywhere."""
    part = _numbas_part(function)
    return None if part is None else Path(part.locator.get_cache_path())


def _numbas_part(function: Callable[..., Any]) -> Any:
    """The part of numba's cache that we keep: it chooses a folder, and makes machine code picklable."""
    try:
        return caching.CompileResultCacheImpl(function)
    except RuntimeError:  # there is nowhere to write, or the function has no source file
        return None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _read(path: Path) -> bytes | None:
    """What was saved there, or None if it is absent or damaged."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    data = contents[_CHECKSUM_BYTES:]
    if not data or _checksum(data) != contents[:_CHECKSUM_BYTES]:
        return None
    with suppress(OSError):  # it may be another user's
        os.utime(path)  # marks it as used, for `_prune`
    return data


def _prune(folder: Path) -> None:
    statuses = {path: path.stat() for path in folder.glob(f"*{SUFFIX}")}
    latest_first = sorted(statuses, key=lambda path: statuses[path].st_mtime, reverse=True)
    size = 0
    for path in latest_first:
        size += statuses[path].st_size
        if size > _FOLDER_BYTES:
            path.unlink(missing_ok=True)
