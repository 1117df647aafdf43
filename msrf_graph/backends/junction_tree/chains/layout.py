"""Chains laid end to end, and their tables as the kernels read them."""

from collections.abc import Iterator, Sized
from functools import cached_property

import attrs
import numpy as np

from msrf_graph.backends.junction_tree.vectors import WIDTH
from msrf_graph.kernels import checkpoint

_ENTRIES_A_CALL = 1 << 26  # of tables, which a kernel gets through in well under a second
_MOST_UNROLLED = 4  # states. Up to here a loop costs more than its work; each number is compiled anew


@attrs.frozen(eq=False, slots=False)
class Chains:
    """N steps of K states, in chains of one step or more."""

    unary: np.ndarray
    """(N, K)."""
    pair: np.ndarray
    """(1, K, K), which all neighbours share; or (N, K, K), where table t is on the steps t - 1 and t."""
    starts: np.ndarray
    """(chains + 1,): each chain's first step, and then N."""

    @property
    def shares_a_table(self) -> bool:
        return len(self.pair) == 1

    @property
    def each_state(self) -> Sized:
        """Something of length K. A tuple's length is known when a kernel is compiled, so its loops unroll."""
        states = self.unary.shape[1]
        return (0,) * states if states <= _MOST_UNROLLED else np.empty(states)

    @cached_property
    def is_first(self) -> np.ndarray:
        """(N,): whether a chain starts at this step."""
        return self.is_bound[:-1]

    @cached_property
    def is_bound(self) -> np.ndarray:
        """`is_first`, and then True for the step after the last."""
        flags = np.zeros(len(self.unary) + 1, bool)
        flags[self.starts] = True
        return flags

    def reversed(self) -> "Chains":
        """The same chains, from the last step of the last to the first step of the first."""
        pair = np.roll(self.pair[::-1], 1, axis=0).swapaxes(1, 2)
        return Chains(self.unary[::-1].copy(), pair.copy(), len(self.unary) - self.starts[::-1])

    def stretches(self, backwards: bool = False) -> Iterator[tuple[int, int]]:
        """Ranges of steps for one call of a kernel each, between which Ctrl-C can stop the work."""
        size = max(_ENTRIES_A_CALL // self.pair[0].size, 1)
        firsts = range(0, len(self.unary), size)
        for first in reversed(firsts) if backwards else firsts:
            checkpoint()
            yield first, min(first + size, len(self.unary))


def in_vectors(tables: np.ndarray, filling: float) -> np.ndarray:
    """Tables (..., K, K), flat, with each row filled up to whole vectors."""
    states = tables.shape[-1]
    spare = -states % WIDTH
    padded = np.full((*tables.shape[:-1], states + spare), filling)
    padded[..., :states] = tables
    return padded.ravel()
