"""A solver at work in a process of its own. Arrays go in by a file, and a log comes out."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from msrf_graph.backends.shared.arrays import table_sizes
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.errors import TooLarge, Unsupported
from msrf_graph.kernels import checkpoint
from msrf_graph.model.field import Field

_PROGRAMS = Path(__file__).parent / "programs"
_NAP = 0.005  # seconds between looks at the process
_BYTES_AN_ENTRY = 50  # of a table, here and in the solver
_LAST_WORDS = 200  # characters of the log that an error quotes

Reader = Callable[[str, str], Solution]
"""(the log's whole lines, why the solver was cut short if it was) -> the answer."""


class Job:
    """A query in the background. Use it in a `with` block, or `close` it.

    In place of an answer, its methods raise `ImpossibleEvidence`, `NoSolutionFound` or `TooLarge`.
    """

    def __init__(
        self, program: str, arguments: dict[str, Any], deadline: float, memory: float, read: Reader
    ) -> None:
        self._deadline = deadline
        self._read = read
        self._outcome: tuple[str, str] | None = None  # once it is closed: the log, and any trouble
        folder = Path(tempfile.mkdtemp(prefix="msrf-"))
        started: list[subprocess.Popen] = []
        self._clean_up = weakref.finalize(self, _clean_up, os.getpid(), started, folder)
        self._log = folder / "log"
        np.savez(folder / "arguments.npz", **arguments)
        seconds = max(deadline - time.monotonic(), 0)
        command = [_PROGRAMS / "confined.py", _PROGRAMS / program, folder / "arguments.npz", seconds, memory]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", *map(str, command)],
                stdin=subprocess.PIPE,  # it closes if this process dies, and then the child does too
                stdout=log,
                stderr=log,
                cwd=folder,
                env=_environment(),
            )
        started.append(self._process)

    def poll(self) -> Solution | None:
        """The answer, if the solver has ended or its time is up, and else None."""
        if self._outcome is None and self._process.poll() is None and time.monotonic() < self._deadline:
            return None
        return self.stop()

    def wait(self, seconds: float) -> Solution | None:
        """`poll` for up to so many seconds."""
        end = time.monotonic() + seconds
        while (solution := self.poll()) is None and time.monotonic() < end:
            checkpoint()
            time.sleep(_NAP)
        return solution

    def peek(self) -> Solution:
        """The best that the solver has found so far. It goes on."""
        log, trouble = self._outcome or (self._log.read_text(errors="replace"), "it is still at work")
        return self._read(log[: log.rfind("\n") + 1], trouble)

    def stop(self) -> Solution:
        """End the solver now, and give the best that it has found."""
        self.close()
        return self.peek()

    def close(self) -> None:
        """End the solver, and remove its files."""
        if self._outcome is not None:
            return
        status = self._process.poll()
        _kill(self._process)
        log = self._log.read_text(errors="replace")
        self._clean_up()
        trouble = ""
        if status is None or (status and time.monotonic() >= self._deadline):
            trouble = "it ran out of time; raise seconds"
        elif status:
            last_words = " ".join(log[-_LAST_WORDS:].split())
            trouble = f"it failed, perhaps for want of max_memory (status {status}: {last_words})"
        self._outcome = log, trouble

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


class External(Backend):
    """A backend that hands one kind of query to a solver from another package."""

    __slots__ = ()

    package: ClassVar[str]
    program: ClassVar[str]  # its file in `programs`
    takes_families: ClassVar[bool] = True

    seconds: float
    max_memory: float

    @classmethod
    def installed(cls) -> bool:
        """Whether the solver is there. This does not import it."""
        return find_spec(cls.package) is not None

    def launch(self, field: Field, query: str) -> Job:
        """Start on the query, and return at once."""
        if not self.answers(query):
            raise Unsupported(f"backend {self.name!r} does not answer {query}")
        if not self.installed():
            raise Unsupported(
                f"backend {self.name!r} needs {self.package}, which comes with "
                '`pip install ".[solvers]"` in the project\'s folder'
            )
        deadline = time.monotonic() + self.seconds
        tables = field.expanded(minimise=query == "most_probable")
        entries = len(tables.unary) + int(table_sizes(tables).sum())
        if entries * _BYTES_AN_ENTRY > self.max_memory:
            raise TooLarge(
                f"{self.name} needs a table for each clique, and {entries:,} entries pass max_memory"
            )
        arguments, read = self._prepare(field, tables)
        return Job(self.program, arguments, deadline, self.max_memory, read)

    def _prepare(self, field: Field, tables: Field) -> tuple[dict[str, Any], Reader]:
        """The program's arguments, and the reader of its log. `tables` is the field without families."""
        raise NotImplementedError

    def _solve(self, field: Field, query: str) -> Solution:
        with self.launch(field, query) as job:
            return job.wait(self.seconds) or job.stop()


def _environment() -> dict[str, str]:
    """The child finds the packages that this process does, and numpy starts no threads in it."""
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    return {**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}


def _kill(process: subprocess.Popen) -> None:
    process.kill()
    process.communicate()


def _clean_up(owner: int, started: list[subprocess.Popen], folder: Path) -> None:
    if os.getpid() != owner:  # a forked copy of the job
        return
    for process in started:
        if process.returncode is None:
            _kill(process)
    shutil.rmtree(folder, ignore_errors=True)
