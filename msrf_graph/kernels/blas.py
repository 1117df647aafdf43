"""Holds numpy's and scipy's matrix products to one thread each, while our own threads share the work.

BLAS's idle threads spin, and so take cores from ours. And its sums would depend on their number.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any


class _Limit:
    """The limit holds for the whole process, so the first thread to enter sets it, and the last lifts it."""

    lock = threading.Lock()
    holders = 0
    undo = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Within the block, each matrix product of numpy or scipy runs on one thread."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.undo.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.undo.close()


@cache
def _libraries(with_scipy: bool) -> Any:
    """The loaded BLAS libraries. Finding them is slow, so it is done again only once scipy adds its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
