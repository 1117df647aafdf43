"""What a batch has finished, kept in `OUTPUT.partial` until all is done, for `--resume`."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msrf_graph as mg
from msrf_graph import batches, files


def digest(*things: object) -> str:
    """A short fingerprint of bytes, and of the `repr` of anything else."""
    state = hashlib.sha256()
    for thing in things:
        state.update(thing if isinstance(thing, bytes) else ascii(thing).encode())
    return state.hexdigest()[:32]


class Journal:
    """JSON Lines: the fingerprint of the settings, then [key, result] for each task as it ends."""

    def __init__(self, output: Path | None, settings: object, resume: bool) -> None:
        if resume and not output:
            raise mg.Error("--resume needs -o FILE, beside which the finished work is kept")
        self.done: dict[str, Any] = {}
        self._path = None if not output or files.is_stream(output) else Path(f"{output}.partial")
        self._heading = json.dumps(digest(mg.__version__, settings))
        if resume and self._path and self._path.exists():
            heading, *lines = self._path.read_text("ascii", "replace").split("\n")
            if heading != self._heading:
                raise mg.Error(
                    f"{self._path} is from a run with other settings or drawings; "
                    "drop --resume to start again"
                )
            for line in lines:
                with suppress(ValueError):  # a line that was cut short
                    self.done.update([json.loads(line)])
            batches.note(f"resuming after {len(self.done):,} finished tasks")

    @staticmethod
    def key(path: str) -> str:
        """Names a file as it is now, so that one which has changed is done again."""
        status = os.stat(path) if os.path.exists(path) else None
        return digest(path, status and (status.st_size, status.st_mtime_ns))

    def add(self, key: str, result: Any) -> None:
        if self._path:
            if not self.done:
                self._path.write_text(self._heading, "ascii")
            with self._path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([key, result], default=list))
        self.done[key] = result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *details: Any) -> None:
        if self._path and kind is None:
            self._path.unlink(missing_ok=True)
