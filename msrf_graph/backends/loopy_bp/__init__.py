"""Loopy belief propagation on the factor graph, with all messages updated at once.

In costs, with b_v = unary_v + sum_f m_fv the belief of variable v:

    m_fv(x) = -ln sum exp(-(cost_f + sum over f's other variables u of (b_u - m_fu)))

Max-product takes the minimum in place of -ln sum exp. On a tree the fixed point is exact.

A run serves several *rows* of evidence at once: models that differ only in their unary costs.

    messages, layout   the messages and beliefs, and how they lie in memory
    tables, odds       the update for cliques with tables; `odds` is quicker for binary pairs
    families           the update for families that send their own messages
    damping            how a message moves towards its new value
    convergence        when to stop, judged by the model's `couplings`
    stability          whether the fixed point can be trusted
    answers            marginals, ln Z by `bethe`, and an assignment by `decoding` or after `rescaling`
"""

import functools
from typing import ClassVar, Self

import attrs
import numpy as np

from msrf_graph.backends.loopy_bp import answers, stability
from msrf_graph.backends.loopy_bp.answers import Answer
from msrf_graph.backends.loopy_bp.convergence import Progress, stopping_rule
from msrf_graph.backends.loopy_bp.couplings import couplings_of
from msrf_graph.backends.loopy_bp.families import FamilyPart
from msrf_graph.backends.loopy_bp.layout import layout_of
from msrf_graph.backends.loopy_bp.messages import Messages
from msrf_graph.backends.loopy_bp.tables import TablePart
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.backends.shared.lanes.parts import each_part
from msrf_graph.kernels import checkpoint, in_parallel
from msrf_graph.model.evidence import ByNode, starting_weights
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

ITERATIONS = 1000

_STEP_WORK = 3e4  # the Python around an iteration
_ENTRY_WORK = 2  # for each table entry that it reads


def update(messages: Messages, rows: np.ndarray, damping: float) -> list[float]:
    """One iteration, for some rows of evidence. Returns each row's largest change of a message."""
    layout = messages.layout

    def renew(part: FamilyPart | TablePart) -> np.ndarray:
        if isinstance(part, TablePart):  # blocks of tables, which take the same three steps in one kernel
            return messages.renew_tables(part, rows, damping)
        incoming = part.incoming(messages.beliefs, messages.sent, rows)  # b_u - m_fu
        outgoing = part.repeated(len(rows)).messages(incoming, layout.minimise)  # the new m_fv
        return part.damp(incoming, outgoing, damping, messages.limits, messages.sent, rows)

    changes = each_part(renew, layout.parts, layout.work)
    messages.add_up(rows)  # b_v = unary_v + sum_f m_fv
    if not changes:  # there are no cliques
        return [0.0] * len(rows)
    return functools.reduce(np.maximum, changes).tolist()


@attrs.frozen
class LoopyBP(Iterative):
    """Sum-product (marginals, Bethe log Z) and max-product (MAP). Its trace is the messages' change.

    A message becomes `damping * old + (1 - damping) * new`, in costs. The run stops when the beliefs are
    within an estimated `tolerance` of their fixed point: by default 1e-9, or 1e-4 on large models.
    `tolerance=0` runs every iteration. By default there are up to 1,000 `iterations`, and if those do not
    suffice on a graph with no loop, one pass inwards and one outwards finish the work.
    An unstable fixed point is returned as it is, but does not count as converged.
    """

    name: ClassVar[str] = "loopy-bp"
    takes_families: ClassVar[bool] = True

    iterations: int | None = setting(None, 1)
    damping: float = setting(0.5, 0.0, below=1)
    tolerance: float | None = setting(None, 0.0)
    init: ByNode | None = attrs.field(default=None, eq=False, repr=False)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        return _Propagation(self, [field], query)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.start(field, "log_partition", rng).finish()

    def rows(self, field: Field, unaries: np.ndarray, query: str) -> list[Solution] | None:
        minimise = query == "most_probable"
        expanded = field.expanded(sends_messages, minimise)
        if couplings_of(expanded).is_large_and_soft:
            return None  # each row then has its own precision, and enough work for all threads
        layout = layout_of(expanded, minimise, np.float64, 1.0)
        batches = np.array_split(unaries, layout.count_batches(len(unaries)))

        def solve(batch: np.ndarray) -> list[Solution]:
            return _Propagation(self, list(map(field.with_unary, batch)), query).run().solutions()

        solutions = [solution for solved in in_parallel(solve, batches) for solution in solved]
        if expanded is field:
            return solutions
        kept = len(field.cardinalities) if minimise else len(field.unary)  # the rest are the expansion's
        return [attrs.evolve(solution, values=solution.values[:kept]) for solution in solutions]


def sends_messages(family: Family) -> bool:
    return family.offers("messages")


class _Propagation(Run):
    """BP on fields that differ only in their unary costs. Each is a row, which stops on its own."""

    def __init__(self, settings: LoopyBP, fields: list[Field], query: str) -> None:
        self.settings = settings
        self.query = query
        self.minimise = query == "most_probable"
        self.fields = [_pruned(field.expanded(sends_messages, self.minimise)) for field in fields]
        self.rules = [stopping_rule(field, self.minimise, settings.tolerance) for field in self.fields]
        self.messages = Messages(self.fields, self.rules, self.minimise)
        if settings.init is not None:
            self.messages.lean_towards(starting_weights(self.fields[0], settings.init))
        self.running = np.arange(len(fields))  # the rows that have not stopped
        self.progress = list(map(Progress, self.fields, self.rules, self.messages.sent))
        self.iteration = 0

    def step(self) -> None:
        settings = self.settings
        changes = update(self.messages, self.running, float(settings.damping))
        self.iteration += 1
        self.work += _STEP_WORK + _ENTRY_WORK * len(changes) * self.messages.layout.work
        is_leaning = settings.init is not None and self.iteration == 1  # the beliefs still held `init`
        going_on = []
        for row, change in zip(self.running.tolist(), changes):
            self.progress[row].note(change, settings.damping, may_converge=not is_leaning)
            if not self.progress[row].converged or settings.tolerance == 0:
                going_on.append(row)
        if len(going_on) < len(changes):
            self.running = np.array(going_on, np.int64)
        self.done = not going_on or self.iteration == (settings.iterations or ITERATIONS)

    def solution(self) -> Solution:
        return self.solutions()[0]

    def solutions(self) -> list[Solution]:
        """One for each row. Where two passes have found a row's fixed point, they replace its messages."""
        exact_answers = [self._by_two_passes(row) for row in range(len(self.fields))]
        approximate = self._answers() if None in exact_answers else []
        solutions = []
        for row, (exact, progress) in enumerate(zip(exact_answers, self.progress)):
            answer = exact or approximate[row]
            solutions.append(
                Solution(
                    answer.values,
                    converged=exact is not None or (progress.converged and not answer.doubt),
                    log_z=answer.log_z,
                    trace=tuple(progress.trace),
                    advice=answer.doubt or _advice(progress.trace[-1]),
                )
            )
        return solutions

    def _answers(self) -> list[Answer]:
        if not self.minimise:
            return self._with_doubts(answers.marginals(self.fields, self.messages, self.query))
        second_try = self._sum_product if self.done else None
        converged = [progress.converged for progress in self.progress]
        return answers.assignments(self.fields, self.messages, self.rules, converged, second_try)

    def _with_doubts(self, found: list[Answer]) -> list[Answer]:
        """Marks the rows that have converged to an unstable fixed point."""
        for row, (field, rule, progress) in enumerate(zip(self.fields, self.rules, self.progress)):
            if not progress.converged:
                continue
            variables = stability.symmetric_variables(field, found[row].values, rule)
            if not len(variables):
                continue
            iterate = functools.partial(self._iterate, row)
            noise = max(progress.trace[-1], rule.noise)
            if not stability.is_stable(self.messages, row, variables, noise, iterate):
                found[row] = found[row]._replace(doubt=stability.UNSTABLE)
        return found

    def _iterate(self, row: int, least_damping: float) -> float:
        damping = max(float(self.settings.damping), least_damping)
        return update(self.messages, np.array([row]), damping)[0]

    def _by_two_passes(self, row: int) -> Answer | None:
        """The exact answer, if the default iterations did not suffice and the graph has no loop."""
        if self.done and self.settings.iterations is None and not self.progress[row].converged:
            return answers.by_two_passes(self.fields[row], self.query)
        return None

    def run(self) -> Self:
        while not self.done:
            checkpoint()
            self.step()
        return self

    def _sum_product(self, fields: list[Field]) -> Messages:
        return _Propagation(self.settings, fields, "marginals").run().messages


def _advice(change: float) -> str:
    if change:
        return f"messages still change by {change:.2g}; raise iterations or damping"
    return "unlikely states may still be gaining; raise iterations"


def _pruned(field: Field) -> Field:
    """The field without the states that its hard tables and evidence rule out.

    Families with nothing but soft evidence, as in a code, seldom have a state to lose, and are not tried.
    """
    if field.ranges().hard.any() or field.unary.max(initial=0) == np.inf:
        return prune(field)
    return field
