"""Lets a query take a template, and the `features` and `lengths` that complete it."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast

import networkx as nx

from msrf_graph.errors import ModelError
from msrf_graph.model import compiler
from msrf_graph.model.field import Field
from msrf_graph.model.frames import Numbered
from msrf_graph.queries import sequences
from msrf_graph.templates.binding import Bound
from msrf_graph.templates.examples import Examples
from msrf_graph.templates.template import Template, is_open, template_of

Function = TypeVar("Function", bound=Callable[..., Any])


def compile(model: compiler.Model | Template) -> Field | Any:
    """Check a graph and freeze it as a `Field`, to answer many queries without reading it again.

    A graph with a `Linear`, or with None in a shape, gives a `Template`, which the queries take as well.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.path_graph(3)
    >>> nx.set_node_attributes(g, 2, "states")
    >>> nx.set_edge_attributes(g, mg.Potts(1.0), "factor")
    >>> compile(g)
    <Field: 3 nodes, 3 variables, 2 cliques>
    """
    try:
        return compiler.compile(model)
    except ModelError:  # looking first would slow every other model down
        if not is_open(model):
            raise
    return template_of(model)


def bind(
    model: nx.Graph | Template,
    features: Mapping[Any, Any] | None = None,
    *,
    lengths: int | None = None,
) -> nx.Graph:
    """The ordinary graph of one example: its nodes have their sizes, and the costs that its features give.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_node("tags", states=2, shape=[None])
    >>> _ = mg.add_factor(g, mg.Linear([[0, 1]]), ["tags"])
    >>> mg.energy(bind(g, {"tags": [[2.0], [3.0]]}), {"tags": [1, 1]})
    5.0
    """
    template = template_of(model)
    examples = Examples(template, features, None, None, lengths)
    if examples.is_list:
        raise ModelError("bind takes one example")
    bound = Bound(template, next(iter(examples)))
    graph = bound.graph()
    for name, costs in bound.costs().items():
        own = graph.nodes[name].get("cost")
        graph.nodes[name]["cost"] = costs if own is None else costs + bound.node(name).numbers(own, "cost")
    return graph


def taking_examples(query: Function) -> Function:
    """A decorator that gives `features` and `lengths` to a query that takes rows of `evidence` and `costs`.

    A complete model goes straight to the query. For a template, each example is bound to it first, unless it
    is a chain that `sequences` can answer.
    """
    signature = inspect.signature(query)

    @functools.wraps(query)
    def asking(model: Any, *arguments: Any, features: Any = None, lengths: Any = None, **options: Any) -> Any:
        if features is None and lengths is None:
            model = compile(model)
            if isinstance(model, Field):
                return query(model, *arguments, **options)
        settings = signature.bind(model, *arguments, **options).arguments
        template = template_of(settings.pop("model"))
        evidence = settings.pop("evidence", None)
        examples = Examples(template, features, evidence, settings.pop("costs", None), lengths)
        # The query may be called several times, and the first would use an iterator up.
        settings = {name: list(own) if isinstance(own, Iterator) else own for name, own in settings.items()}
        answers = sequences.answers(query.__name__, examples, **settings)
        if answers is None:
            answers = _by_structure(functools.partial(query, **settings), examples)
        return answers if examples.is_list else answers[0]

    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    added = [keyword("features"), keyword("lengths")]
    asking.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    return cast(Function, asking)


def _by_structure(query: Callable[..., Any], examples: Examples) -> list[Any]:
    """Examples that differ only in their nodes' costs are rows of one field, and are solved together."""
    groups: dict[Hashable, dict[int, Bound]] = defaultdict(dict)
    for number, example in enumerate(examples):
        with examples.naming(number):
            bound = Bound(examples.template, example)
        groups[bound.structure][number] = bound
    answers: list[Any] = [None] * len(examples)
    for group in groups.values():
        first, bound = next(iter(group.items()))
        with examples.naming(first):
            field = bound.field()
        if not examples.is_list:
            return [query(field, evidence=bound.example.evidence, costs=bound.costs())]
        evidence = Numbered({number: own.example.evidence for number, own in group.items()})
        costs = [own.costs() for own in group.values()]
        for number, answer in zip(group, query(field, evidence=evidence, costs=costs)):
            answers[number] = answer
    return answers
