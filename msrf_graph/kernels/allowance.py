"""How long kernels may still be interpreted, before it is better to compile them once and for all.

The time is added up over all runs, beside the cached kernels. Otherwise a small program that is run every day
would never reach its full speed.
"""

import math
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msrf_graph.errors import ModelError
from msrf_graph.kernels.cache import SUFFIX, folder_of

_SECONDS = 5.0  # about half of what it takes to compile the kernels of an exact query
_BYTES_A_SECOND = 1000  # the record's length is the time spent, so that processes can add to it at once


class Allowance:
    """The seconds for which kernels may be interpreted on this machine, and how many have been spent."""

    def __init__(self) -> None:
        self._is_withdrawn = False
        self._unrecorded = 0.0  # seconds

    @cached_property
    def seconds(self) -> float:
        """The whole allowance, spent or not."""
        setting = os.environ.get("MSRF_INTERPRET")
        if not setting:
            return _SECONDS
        if not setting.strip().isdecimal():
            raise ModelError(f"MSRF_INTERPRET must be a whole number of seconds, such as 0, not {setting!r}")
        return float(setting)

    @property
    def is_left(self) -> bool:
        return not self._is_withdrawn and self._recorded() + self._unrecorded < self.seconds

    def withdraw(self) -> None:
        """For the rest of this process."""
        self._is_withdrawn = True

    def spend(self, seconds: float) -> None:
        if self._record is not None:
            with suppress(OSError), self._record.open("ab") as record:
                record.write(b"." * math.ceil(seconds * _BYTES_A_SECOND))
                return
        self._unrecorded += seconds

    def _recorded(self) -> float:
        if self._record is not None:
            with suppress(OSError):
                return self._record.stat().st_size / _BYTES_A_SECOND
        return 0.0

    @cached_property
    def _record(self) -> Path | None:
        folder = folder_of(Allowance.spend)
        return None if folder is None else folder / f"time-interpreted{SUFFIX}"
