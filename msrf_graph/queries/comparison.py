"""`compare`: one query on several backends, side by side."""

import copy
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np
from numba.core import event

from msrf_graph.backends.shared.backend import QUERIES, Backend, Solution, installed, resolve
from msrf_graph.backends.shared.distances import shown_marginals
from msrf_graph.display.text import Rows, Tabular
from msrf_graph.errors import ConvergenceWarning, Error, ImpossibleEvidence, Unsupported
from msrf_graph.kernels.interpreting import stop_interpreting
from msrf_graph.model.compiler import Model
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.field import Field
from msrf_graph.queries import asking
from msrf_graph.queries.signatures import Rng
from msrf_graph.queries.solving import one_row

_TOO_SLOW_TO_REPEAT = 1  # seconds, beside which a first run's cold caches hardly count
_SLOWEST_IMPORT = 60  # seconds, with room to spare: pgmpy's takes many, until its bytecode is cached
_ERRORS = {
    "marginals": "the largest difference in a probability",
    "most_probable": "the energy above the least",
    "sample": "the largest difference between a frequency and its probability",
    "log_partition": "the difference in ln Z",
}
_ESTIMATES = {
    "marginals": "of the mean total variation",
    "most_probable": "the energy above a proved bound",
    "sample": "of the mean total variation",
    "log_partition": "in nats",
}
_BLANK = "-"


@attrs.frozen(eq=False)
class Entry:
    """One backend's part of a `Comparison`. If it refused, `answer` is None and `note` says why.

    `error` is measured against an exact answer. `estimate` is what the backend itself says of its error or,
    where no answer is exact, what the most accurate of the others shows.
    """

    backend: str
    answer: Any = None
    seconds: float | None = None
    energy: float | None = None
    error: float | None = None
    note: str = ""
    estimate: float | None = None


@attrs.frozen(eq=False, repr=False)
class Comparison(Tabular, Mapping[str, Entry]):
    """Backend name -> `Entry`. Errors are against an exact answer, and None if that is out of reach."""

    query: str
    entries: dict[str, Entry]

    def __getitem__(self, name: str) -> Entry:
        return self.entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def _table(self) -> tuple[str, Rows]:
        heading = "energy" if self.query == "most_probable" else "ln Z"
        columns = ["backend", "ms", heading, "at least", "at most", "error", "estimate", "answer"]
        rows = [[name, *self._figures(entry), entry.note] for name, entry in self.entries.items()]
        # A column with nothing in it is left out.
        used = [at for at in range(len(columns)) if any(row[at] != _BLANK for row in rows)]
        return self._title(), [[row[at] for at in used] for row in [columns, *rows]]

    def _title(self) -> str:
        entries = self.entries.values()
        known = any(entry.error is not None for entry in entries)
        title = f"{self.query}; error is {_ERRORS[self.query] if known else 'unknown, with no exact answer'}"
        if any(entry.estimate is not None for entry in entries):
            title += f"; estimate is {_ESTIMATES[self.query]}"
        return title

    def _figures(self, entry: Entry) -> list[str]:
        answer = entry.answer
        value = answer if self.query == "log_partition" else getattr(answer, "log_z", entry.energy)
        lower = upper = None
        if answer is not None and not answer.exact:
            lower = answer._accuracy.solution.lower_bound
            upper = answer._accuracy.solution.upper_bound
        return [
            _shown(None if entry.seconds is None else 1000 * entry.seconds, ".1f"),
            *(_shown(figure, ".6g") for figure in (value, lower, upper)),
            *(_shown(figure, ".2g") for figure in (entry.error, entry.estimate)),
        ]


def _shown(value: float | None, form: str) -> str:
    return _BLANK if value is None else format(value, form)


def compare(
    model: Model,
    query: str | Callable[..., Any] = "marginals",
    backends: Iterable[str | Backend] | None = None,
    *,
    evidence: ByNode | None = None,
    n: int = 1000,
    rng: Rng = None,
) -> Comparison:
    """Time one query on each backend (default: all that suit the model), and measure each one's error.

    Times include each backend's planning, and leave out imports and the compilation of kernels.
    `n` is the number of draws, if the query is "sample".
    """
    query = getattr(query, "__name__", query)
    if not isinstance(query, str) or query not in QUERIES:
        raise Unsupported(f"there is no query {query!r}; the queries are {', '.join(QUERIES)}")
    field = one_row(model, evidence)
    seed = int(np.random.default_rng(rng).integers(1 << 62))  # one for every run of every backend
    ask = partial(getattr(asking, query), rng=seed)
    if query == "sample":
        ask = partial(ask, n=n)
    if backends is None:
        backends = [name for name in installed(query) if name != "auto" and resolve(name)[1].suits(field)]
    elif isinstance(backends, str | Backend):
        backends = [backends]
    entries: dict[str, Entry] = {}
    for backend in backends:
        name, _ = resolve(backend)
        if name in entries:  # the same backend, with other settings
            name = f"{name} ({len(entries) + 1})"
        entries[name] = _entry(name, partial(ask, backend=backend), field)
    _add_errors(field, query, entries)
    return Comparison(query, entries)


def _entry(name: str, ask: Callable[[Field], Any], field: Field) -> Entry:
    """One backend's answer and time, or why it has none."""
    try:
        answer, seconds = _timed(ask, field)
    except ImpossibleEvidence:
        raise
    except Exception as error:  # one backend's fault, a stranger's too, must not hide the others' answers
        return Entry(name, note=" ".join(f"{type(error).__name__}: {error}".split()))
    status = answer.status.removeprefix(f"{name}, ")
    return Entry(name, answer, seconds, getattr(answer, "energy", None), note=status)


def _add_errors(field: Field, query: str, entries: dict[str, Entry]) -> None:
    """Give each entry that has an answer its `error` and its `estimate`."""
    exact = _exact_answer(field, query, entries.values())
    answered = {name: entry.answer for name, entry in entries.items() if entry.answer is not None}
    witness = _most_accurate(answered.values()) if exact is None else None
    for name, answer in answered.items():
        off_by = None if exact is None else _error(field, query, answer, exact)
        estimate = None if answer.exact else answer._accuracy.known_error
        if estimate is None and witness is not None and not answer.exact:
            estimate = answer._accuracy.error_beside(witness)
        entries[name] = attrs.evolve(entries[name], error=off_by, estimate=estimate)


def _most_accurate(answers: Iterable[Any]) -> Solution | None:
    """The approximate solution that reports the least error."""
    accuracies = [answer._accuracy for answer in answers if not answer.exact]
    known = [accuracy for accuracy in accuracies if accuracy.known_error is not None]
    return min(known, key=lambda accuracy: accuracy.known_error).solution if known else None


def _timed(ask: Callable[[Field], Any], field: Field) -> tuple[Any, float]:
    """A run that was quick, or that imported a module, is repeated, and the second run is timed."""
    stop_interpreting()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the table says it
        for _ in range(2):
            compiling: list[float] = []
            fresh = copy.copy(field)  # a copy remembers no plan
            modules = len(sys.modules)
            start = time.perf_counter()
            with event.install_timer("numba:compiler_lock", compiling.append):
                answer = ask(fresh)
            seconds = time.perf_counter() - start - sum(compiling)
            has_imported = len(sys.modules) > modules
            if seconds > (_SLOWEST_IMPORT if has_imported else _TOO_SLOW_TO_REPEAT):
                break
    return answer, seconds


def _exact_answer(field: Field, query: str, entries: Iterable[Entry]) -> Any:
    """The truth to measure against, or None if it is out of reach. For draws, it is the marginals."""
    if query != "sample":
        for entry in sorted(entries, key=lambda entry: entry.backend != "junction-tree"):  # that one first
            if entry.answer is not None and entry.answer.exact:
                return entry.answer
    try:
        return getattr(asking, "marginals" if query == "sample" else query)(field, "junction-tree")
    except Error:
        return None


def _error(field: Field, query: str, answer: Any, exact: Any) -> float:
    if query == "log_partition":
        return abs(answer - exact)
    if query == "most_probable":
        return max(0.0, answer.energy - exact.energy)
    difference = shown_marginals(field, answer._values) - shown_marginals(field, exact._values)
    return float(np.abs(difference).max(initial=0))
