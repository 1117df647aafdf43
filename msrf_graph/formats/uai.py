"""The UAI competition's formats for models and evidence.

Tokens are split by any whitespace: MARKOV or BAYES, the variable count, the cardinalities, the factor
count, each scope (size, then variables), each table (size, then weights, the scope's last variable
changing fastest). Neither pgmpy 1.1.2 nor pyAgrum 3.3.1 reads this correctly, so the reader is our own.
"""

import math
from decimal import Decimal, InvalidOperation

import networkx as nx
import numpy as np

from msrf_graph.errors import FormatError
from msrf_graph.factors import Table
from msrf_graph.formats.weights import LARGEST_COST, terms_of, weights_of
from msrf_graph.model.field import Field
from msrf_graph.model.graph import add_factor

MAX_VARIABLES, MAX_STATES = 5_000_000, 100_000_000
_MOST_AXES = 32  # past it, one-state variables leave a scope: numpy has only 64 axes


class _Tokens:
    def __init__(self, text: str) -> None:
        self.words, self.at = text.split(), 0

    def take(self, count: int, what: str) -> list[str]:
        words = self.words[self.at : self.at + count]
        if len(words) < count:
            raise FormatError(f"it ends early, in {what}: {count - len(words):,} more numbers were expected")
        self.at += count
        return words

    def whole(self, count: int, what: str) -> list[int]:
        words = self.take(count, what)
        for word in words:
            if not (word.isdecimal() and len(word) < 19):
                raise FormatError(f"{what} must be a whole number, 0 or more, and is {word[:30]!r}")
        return list(map(int, words))

    def one(self, what: str) -> int:
        return self.whole(1, what)[0]

    def end(self, what: str) -> None:
        if extra := self.words[self.at :]:
            raise FormatError(
                f"it goes on after {what}, with {len(extra):,} more tokens from {extra[0][:30]!r}"
            )


def parse(text: str, logs: bool) -> nx.Graph:
    """The model in a UAI file. With `logs`, its tables hold natural logs of weights."""
    tokens = _Tokens(text)
    if not tokens.words:
        raise FormatError("it is empty")
    if (kind := tokens.take(1, "the header")[0]).upper() not in ("MARKOV", "BAYES"):
        raise FormatError(f"a UAI model starts with MARKOV or BAYES, and this starts with {kind[:30]!r}")
    cardinalities = tokens.whole(tokens.one("the number of variables"), "a variable's number of states")
    if len(cardinalities) > MAX_VARIABLES or sum(cardinalities) > MAX_STATES:
        raise FormatError(
            f"it has {len(cardinalities):,} variables with {sum(cardinalities):,} states in all, and the "
            f"limits for a file are {MAX_VARIABLES:,} and {MAX_STATES:,}"
        )
    if 0 in cardinalities:
        raise FormatError(f"variable {cardinalities.index(0)} has 0 states")
    scopes = []
    for index in range(tokens.one("the number of factors")):
        scope = tokens.whole(tokens.one(f"the size of scope {index}"), f"a variable of scope {index}")
        if scope and max(scope) >= len(cardinalities):
            raise FormatError(
                f"scope {index} names variable {max(scope)}, but the last is {len(cardinalities) - 1}"
            )
        if len(set(scope)) < len(scope):
            raise FormatError(f"scope {index} names a variable twice")
        scopes.append(scope if len(scope) <= _MOST_AXES else [v for v in scope if cardinalities[v] > 1])
    words, ends = [], [0]
    for index, scope in enumerate(scopes):
        size, needed = tokens.one(f"the size of table {index}"), math.prod(cardinalities[v] for v in scope)
        if size != needed:
            expected = f"{needed:,}" if needed < 10**18 else "more than 10^18"
            raise FormatError(
                f"table {index} claims {size:,} entries, but its scope has {expected} configurations"
            )
        words += tokens.take(size, f"table {index}")
        ends.append(len(words))
    tokens.end("the last table")
    costs = _costs(words, logs)
    if (wrong := np.flatnonzero(~(costs > -np.inf))).size:
        index, what = (
            np.searchsorted(ends, wrong[0], "right") - 1,
            "the log of a weight" if logs else "a weight",
        )
        hint = "" if logs else " (a finite number, 0 or more; a file of logs must end in .LG)"
        raise FormatError(f"table {index} holds {words[wrong[0]][:30]!r}, which is not {what}{hint}")
    graph = nx.Graph()
    graph.add_nodes_from((variable, {"states": count}) for variable, count in enumerate(cardinalities))
    for scope, start, end in zip(scopes, ends, ends[1:]):
        add_factor(graph, Table(costs[start:end].reshape([cardinalities[v] for v in scope])), scope)
    return graph


def _costs(words: list[str], logs: bool) -> np.ndarray:
    """NaN or -inf where a word is not a weight."""
    try:
        values = np.array(words, float)
    except ValueError:
        values = np.array([float(_decimal(word)) for word in words])
    if logs:
        return 0.0 - values
    with np.errstate(divide="ignore", invalid="ignore"):
        costs = 0.0 - np.log(values)
    extreme = np.flatnonzero(
        np.abs(costs) > LARGEST_COST
    ).tolist()  # 1e-400 is a weight, though a float makes it 0
    exact = {word: _decimal(word) for word in {words[at] for at in extreme}}
    logged = {
        word: math.nan if value.is_nan() or value < 0 else -float(value.ln()) for word, value in exact.items()
    }
    costs[extreme] = [logged[words[at]] for at in extreme]
    return costs


def _decimal(word: str) -> Decimal:
    try:
        value = Decimal(word)
    except InvalidOperation:
        return Decimal("NaN")
    return Decimal("NaN") if value.is_nan() else value


def render(field: Field, logs: bool) -> str:
    """The text of a UAI file. Array nodes become their variables, and derived variables come last."""
    terms = [(scope, costs) for scope, costs in terms_of(field) if costs.any() or len(scope) > 1]
    lines = [
        "MARKOV",
        str(len(field.cardinalities)),
        " ".join(map(str, field.cardinalities.tolist())),
        str(len(terms)),
    ]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope, _ in terms]
    for _, costs in terms:
        lines += [
            "",
            str(len(costs)),
            " ".join(map(repr, (0.0 - costs if logs else weights_of(costs)).tolist())),
        ]
    return "\n".join(lines) + "\n"


def parse_evidence(text: str, cardinalities: list[int]) -> list[dict[int, int]]:
    """Rows of variable -> state: `k` and k pairs or, in the 2010 form, a count of such rows first."""
    tokens = _Tokens(text)
    if not tokens.words:
        raise FormatError("it is empty; an evidence file that observes nothing holds 0")
    count = tokens.one("the first count")
    if len(tokens.words) == 1 + 2 * count:
        tokens.at, count = 0, 1
    try:
        rows = [tokens.whole(2 * tokens.one("a count"), "an observation") for _ in range(count)]
        tokens.end("the last observation")
    except FormatError as error:
        raise FormatError(f"evidence is a count k, then k pairs of variable and state, but {error}") from None
    return [_observations(row, cardinalities) for row in rows]


def _observations(numbers: list[int], cardinalities: list[int]) -> dict[int, int]:
    row: dict[int, int] = {}
    for variable, state in zip(numbers[::2], numbers[1::2]):
        if variable >= len(cardinalities):
            raise FormatError(
                f"it observes variable {variable}, but the model's last is {len(cardinalities) - 1}"
            )
        if state >= cardinalities[variable]:
            raise FormatError(
                f"it gives variable {variable} state {state}, but its last is {cardinalities[variable] - 1}"
            )
        if row.setdefault(variable, state) != state:
            raise FormatError(f"it gives variable {variable} two states, {row[variable]} and {state}")
    return row
