"""Explains the pause of a first run."""

from contextlib import AbstractContextManager
from typing import Any

from numba.core import event

from msrf_graph.batches import note
from msrf_graph.kernels.interpreting import is_interpreting


def compile_notice() -> AbstractContextManager[Any]:
    """Within the block, a note comes before the first kernel that this process compiles."""
    return event.install_listener("numba:compile", _Notice())


class _Notice(event.Listener):
    """A kernel that comes from the cache raises no event."""

    is_given = False

    def on_start(self, compiling: Any) -> None:
        if is_interpreting():  # then it is a line or two of arithmetic, which makes no pause
            return
        if not _Notice.is_given and compiling.data["dispatcher"].py_func.__module__.startswith("msrf_"):
            _Notice.is_given = True
            note("compiling kernels for this machine; they are cached, so the next run is quicker")

    def on_end(self, _: Any) -> None:
        pass
