"""The interface of a backend."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from msrf_graph.errors import ModelError, Unsupported
from msrf_graph.extensions import registry
from msrf_graph.model.family import overrides
from msrf_graph.model.field import Field

QUERIES = ("marginals", "most_probable", "sample", "log_partition")


@attrs.frozen(eq=False)
class Solution:
    """What a backend returns. The queries key it by node.

    `values` holds flat marginals laid out like `Field.unary`, or state indices (V,) for
    `most_probable`, or draws (n, V). `log_partition` needs only `log_z`.
    """

    values: np.ndarray = attrs.field(factory=lambda: np.empty(0))
    exact: bool = False  # proved, but for rounding
    converged: bool = True  # if not, the query warns
    log_z: float | None = None
    lower_bound: float | None = None  # proved: on the least energy for `most_probable`, and else on ln Z
    r_hat: float | None = None  # how far a sampler's chains disagree; near 1 if they mix
    trace: Sequence[float] = ()  # the method's own measure of progress, step by step
    advice: str = ""  # for the warning, if it did not converge
    backend: str = ""  # set by a backend that hands the work to another
    ends: np.ndarray | None = None  # (chains, V) where a sampler's chains stopped
    upper_bound: float | None = None  # proved, on ln Z
    # Estimates from independent evidence, never from a stopping rule. None leaves it to the query to measure.
    error: float | None = None  # of marginals or draws: the mean total variation of the nodes' variables
    log_z_error: float | None = None  # in nats
    impossible: bool = False  # marks one of many rows, which then needs no values. `exact` says it is proved


class Backend:
    """An inference method. Subclass it and override the queries that it can answer.

    The field that it gets has the evidence in its unary costs.
    """

    __slots__ = ()

    name: ClassVar[str] = ""

    takes_families: ClassVar[bool] = False
    """True says that it calls `Field.expanded` itself. Otherwise it gets tables, where they fit."""

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def rows(self, field: Field, unaries: np.ndarray, query: str) -> list[Solution] | None:
        """Optional: the solutions for many rows (R, states) of unary costs at once. None: ask row by row."""
        return None

    @classmethod
    def suits(cls, field: Field) -> bool:
        """A backend for special models says False of the others, and `mg.compare` then leaves it out."""
        return True

    @classmethod
    def answers(cls, query: str) -> bool:
        """Whether the backend overrides this query."""
        return overrides(cls, Backend, query)


class Run:
    """An iterative method in progress."""

    done: bool = False

    work: float = 0.0
    """For a backend that has a budget: what it has done so far, counted in about nanoseconds of one core."""

    def step(self) -> None:
        """One iteration."""
        raise NotImplementedError

    def solution(self) -> Solution:
        """The answer so far."""
        raise NotImplementedError

    def finish(self) -> Solution:
        """Step until it is done, and return the answer."""
        while not self.done:
            self.step()
        return self.solution()


class Iterative(Backend):
    """A backend that `mg.steps` can run one iteration at a time. Subclasses write `start`."""

    __slots__ = ()

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        """A run of "marginals" or "most_probable", before its first iteration."""
        raise NotImplementedError

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.start(field, "marginals", rng).finish()

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.start(field, "most_probable", rng).finish()


def resolve(backend: str | Backend) -> tuple[str, Backend]:
    """The name and the object of a backend that is given as either."""
    if isinstance(backend, Backend):
        return backend.name or type(backend).__name__, backend
    if isinstance(backend, dict):
        raise Unsupported(f"{backend!r} stands in the place of the backend; write evidence= before it")
    if not isinstance(backend, str):
        raise Unsupported(f"a backend is a name, or an object such as mg.Gibbs(), not {backend!r}")
    found = registry.load("backends", backend)
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise Unsupported(f"plugin {backend!r} is not a subclass of mg.Backend")
    return backend, found()


def installed(query: str) -> list[str]:
    """The names of the backends that answer a query."""
    return [name for name, found in registry.load_all("backends", Backend).items() if found.answers(query)]


def setting(default: Any, low: float, below: float = math.inf) -> Any:
    """A numeric setting in [low, below). It must be a whole number if `low` is an int."""
    is_whole = isinstance(low, int)

    def is_valid(value: Any) -> bool:
        if value is None:
            return default is None
        if not isinstance(value, numbers.Integral if is_whole else numbers.Real):
            return False
        return low <= float(value) and (float(value) < below or below == math.inf)

    def check(backend: Backend, attribute: Any, value: Any) -> None:
        if is_valid(value):
            return
        wanted = "a whole number" if is_whole else "a number"
        wanted += f" at least {low:g}"
        if below < math.inf:
            wanted += f" and below {below:g}"
        raise ModelError(f"{type(backend).__name__}'s {attribute.name} must be {wanted}, not {value!r}")

    validator: Callable[..., None] = check
    return attrs.field(default=default, validator=validator)
