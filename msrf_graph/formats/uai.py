"""The UAI competition's format for models.

Tokens are split by any whitespace: MARKOV or BAYES, the variable count, the cardinalities, the factor
count, each scope (size, then variables), each table (size, then weights, the scope's last variable
changing fastest). Neither pgmpy 1.1.2 nor pyAgrum 3.3.1 reads this correctly, so the reader is our own.
Both also write tables in other orders. Such files look valid, so the reader watches for their signs.
"""

import math
from decimal import Decimal, InvalidOperation

import networkx as nx
import numpy as np

from msrf_graph.errors import FormatError
from msrf_graph.factors import CPT, Table
from msrf_graph.formats.uai_tokens import SHOWN, Tokens
from msrf_graph.formats.weights import LARGEST_COST, terms_of, weights_of
from msrf_graph.model.field import Field
from msrf_graph.model.graph import add_factor
from msrf_graph.model.network import sums_to_one

MAX_VARIABLES = 5_000_000
MAX_STATES = 100_000_000
_MOST_AXES = 32  # past it, one-state variables leave a scope: numpy has only 64 axes


def parse(text: str, logs: bool) -> nx.Graph:
    """The model in a UAI file. With `logs`, its tables hold natural logs of weights."""
    tokens = Tokens(text)
    if not tokens.words:
        raise FormatError("it is empty")
    kind = tokens.take(1, "the header")[0]
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise FormatError(f"a UAI model starts with MARKOV or BAYES, and this starts with {kind[:SHOWN]!r}")
    bayesian = kind.upper() == "BAYES"
    cardinalities = _cardinalities(tokens)
    scopes = _scopes(tokens, cardinalities, bayesian)
    tables = _tables(tokens, [[cardinalities[variable] for variable in scope] for scope in scopes], logs)
    if bayesian:
        _refuse_pgmpy_order(tables)
    graph = nx.Graph()
    graph.add_nodes_from((variable, {"states": count}) for variable, count in enumerate(cardinalities))
    for scope, costs in zip(scopes, tables):
        add_factor(graph, _conditional(costs) if bayesian else Table(costs), scope)
    return graph


def _conditional(costs: np.ndarray) -> Table:
    """A `CPT`, unless the table has evidence built in, or a probability too small for a float."""
    if costs.ndim and np.abs(costs[costs < np.inf]).max(initial=0) <= LARGEST_COST:
        weights = np.exp(-costs)
        if sums_to_one(weights).all():
            return CPT(weights)
    return Table(costs)


def _cardinalities(tokens: Tokens) -> list[int]:
    count = tokens.one("the number of variables")
    if tokens.comment() == "# nbr Nodes":  # pyAgrum's heading of a Markov network
        raise FormatError(
            "pyAgrum wrote it ('# nbr Nodes'), and does not list a scope's variables in the order of its "
            "table's axes, so the tables cannot be read; pass them to mg.add_factor instead"
        )
    cardinalities = tokens.whole(count, "a variable's number of states")
    if len(cardinalities) > MAX_VARIABLES or sum(cardinalities) > MAX_STATES:
        raise FormatError(
            f"it has {len(cardinalities):,} variables with {sum(cardinalities):,} states in all, and the "
            f"limits for a file are {MAX_VARIABLES:,} and {MAX_STATES:,}"
        )
    if 0 in cardinalities:
        raise FormatError(f"variable {cardinalities.index(0)} has 0 states")
    return cardinalities


def _scopes(tokens: Tokens, cardinalities: list[int], bayesian: bool) -> list[list[int]]:
    scopes = []
    for index in range(tokens.one("the number of factors")):
        scope = tokens.whole(tokens.one(f"the size of scope {index}"), f"a variable of scope {index}")
        if scope and max(scope) >= len(cardinalities):
            raise FormatError(
                f"scope {index} names variable {max(scope)}, but the last is {len(cardinalities) - 1}"
            )
        if len(set(scope)) < len(scope):
            raise FormatError(f"scope {index} names a variable twice")
        parents = scope[:-1]
        if bayesian and len(parents) > 1 and tokens.comment().startswith("#"):
            raise FormatError(
                f"scope {index} ends in a # comment, as in pyAgrum's files, and pyAgrum orders a table's "
                "parents otherwise than UAI does; from pyAgrum save .bif, and if the file is "
                "not pyAgrum's, delete the comments on its scopes"
            )
        if len(scope) > _MOST_AXES:
            scope = [variable for variable in scope if cardinalities[variable] > 1]
        scopes.append(scope)
    return scopes


def _tables(tokens: Tokens, shapes: list[list[int]], logs: bool) -> list[np.ndarray]:
    """The costs of each table. All their words become numbers in one call, for speed."""
    words = []
    ends = [0]
    for index, shape in enumerate(shapes):
        size = tokens.one(f"the size of table {index}")
        needed = math.prod(shape)
        if size != needed:
            expected = f"{needed:,}" if needed < 10**18 else "more than 10^18"
            raise FormatError(
                f"table {index} claims {size:,} entries, but its scope has {expected} configurations"
            )
        words += tokens.take(size, f"table {index}")
        ends.append(len(words))
    tokens.end("the last table")
    costs = _costs(words, logs)
    wrong = np.flatnonzero(np.isnan(costs) | (costs == -np.inf))
    if wrong.size:
        table = np.searchsorted(ends, wrong[0], "right") - 1
        what = "a weight (a finite number, 0 or more; a file of logs must end in .LG)"
        if logs:
            what = "the log of a weight"
        raise FormatError(f"table {table} holds {words[wrong[0]][:SHOWN]!r}, which is not {what}")
    return [costs[start:end].reshape(shape) for shape, start, end in zip(shapes, ends, ends[1:])]


def _refuse_pgmpy_order(tables: list[np.ndarray]) -> None:
    """pgmpy writes a Bayesian network's tables with the first variable changing fastest.

    Rows that do not sum to 1 are no sign alone, since the competition's networks have evidence built in.
    """
    with np.errstate(over="ignore"):
        weights = [np.exp(-costs) for costs in tables if costs.ndim > 1]
    if all(sums_to_one(table).all() for table in weights):
        return
    if all(sums_to_one(table.ravel().reshape(table.shape, order="F")).all() for table in weights):
        raise FormatError(
            "its tables sum to 1 only if a scope's first variable changes fastest, as pgmpy writes them, "
            "and in UAI the last does; from pgmpy save .bif or use mg.from_pgmpy, and if the order is "
            "right, change BAYES to MARKOV"
        )


def _costs(words: list[str], logs: bool) -> np.ndarray:
    """NaN or -inf where a word is not a weight."""
    try:
        values = np.array(words, float)
    except ValueError:
        values = np.array([float(_decimal(word)) for word in words])
    if logs:
        return 0.0 - values  # and not -values, which would turn 0 into -0
    with np.errstate(divide="ignore", invalid="ignore"):
        costs = 0.0 - np.log(values)
    # 1e-400 is a weight, though a float makes it 0.
    extreme = np.flatnonzero(np.abs(costs) > LARGEST_COST).tolist()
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
        entries = 0.0 - costs if logs else weights_of(costs)
        lines += ["", str(len(entries)), " ".join(map(repr, entries.tolist()))]
    return "\n".join(lines) + "\n"
