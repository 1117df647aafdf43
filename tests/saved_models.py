"""Models for the tests of `.msrf` files, and a description of a graph that leaves nothing out."""

import datetime
import enum
import functools
import json
import struct
import zlib
from decimal import Decimal
from fractions import Fraction

import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append import Tables, collapse
from msrf_curve import MultiscaleCurve, Triangle
from msrf_graph.formats import msrf
from msrf_graph.model.graph import FactorNode
from msrf_patterns import Patterns
from msrf_sequence import Categorical, Gaussian

GRAPHS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
NAMES = [1, "1", 1.5, b"1", (1,), (1, (True, None)), frozenset([1, "a", (2, 3)]), (), "", range(2, 9, 3)]
NAMES += [-(2**63), 2**63, 10**40, np.inf, np.nan, 2j, Fraction(1, 3), Decimal("2.50")]
NAMES += ["Größe 大 😀", "\ud83d\ude00", "\udc80", "a\0b\r\n", np.str_("numpy\0"), np.bytes_(b"\xff")]
NAMES += [np.int8(7), np.uint64(2**64 - 1), np.float32(0.1), np.datetime64("2021-03")]
NAMES += [datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)]
NAMES += [datetime.timedelta(1, 2), np.timedelta64(5, "ms")]


def ramp(*shape):
    """Numbers that are the same on every machine, and have no pattern that would hide a transposition."""
    return (np.arange(np.prod(shape)) * 7 % 11 / 8).reshape(shape)


def described(graph):
    """Equal only for graphs with the same orders, types, bits and shared objects."""
    numbers = {}

    def of(value):
        kind = type(value).__name__
        if isinstance(value, FactorNode):
            return kind, value.kind, numbers.setdefault(value, len(numbers))
        if isinstance(value, np.ndarray):
            entries = of(value.tolist()) if value.dtype == object else value.tobytes()
            number = numbers.setdefault(id(value), len(numbers))
            return kind, number, value.dtype.str, value.shape, value.flags.writeable, entries
        if isinstance(value, dict):
            return kind, [(of(key), of(own)) for key, own in value.items()]
        if isinstance(value, list | tuple):
            return kind, list(map(of, value))
        if isinstance(value, set | frozenset):
            return kind, sorted(repr(of(own)) for own in value)
        if attrs.has(type(value)):
            fields = {field.name: getattr(value, field.name, "unset") for field in attrs.fields(type(value))}
            return kind, numbers.setdefault(id(value), len(numbers)), of(fields)
        if isinstance(value, enum.Enum):
            return value
        return kind, struct.pack("d", value) if type(value) is float else repr(value)

    lists = [graph.adj, graph.pred] if graph.is_directed() else [graph.adj]
    orders = [[list(own[node]) for node in graph] for own in lists]
    keys = {"keys": True} if graph.is_multigraph() else {}
    return type(graph), of(
        [graph.graph, list(graph.nodes(data=True)), orders, list(graph.edges(data=True, **keys))]
    )


def on_nodes(factor, *states):
    graph = nx.Graph()
    graph.add_nodes_from((node, {"states": count, "cost": ramp(count)}) for node, count in enumerate(states))
    mg.add_factor(graph, factor, range(len(states)))
    return graph


def on_array(factor, shape, states=2):
    graph = nx.Graph()
    graph.add_node("x", states=states, shape=shape, cost=ramp(*filter(None, shape), states))
    mg.add_factor(graph, factor, ["x"])
    return graph


def on_arrays(factor, shape):
    graph = nx.Graph()
    graph.add_nodes_from("ab", states=2, shape=shape)
    mg.add_factor(graph, factor, "ab")
    return graph


def appended(factor):
    graph = on_nodes(factor, 2, 2)
    graph.add_node("part", states=["a", "b", "c"], parent=0)
    mg.add_factor(graph, mg.Table(ramp(2, 3)), [1, "part"])
    return collapse(graph)


# By entry point. The released file was written from these, so change none: add others under new names.
SHIPPED = {
    "table": lambda: on_nodes(mg.Table([[0, np.inf, 1], [2, -3, 0.1]]), 2, 3),
    "cpt": lambda: on_nodes(mg.CPT(costs=[[2.3026, 1.6094, 0.3567], [np.inf, 1.0986, 0.4055]]), 2, 3),
    "potts": lambda: on_nodes(mg.Potts(2), 3, 3),
    "truncated-linear": lambda: on_nodes(mg.TruncatedLinear(0.5, np.inf), 3, 4),
    "truncated-quadratic": lambda: on_nodes(mg.TruncatedQuadratic(np.float32(0.5), 1.5), 3, 4),
    "grid": lambda: on_array(mg.Grid(mg.Potts(1.0), (ramp(1, 3), ramp(2, 2), 0.5, 2), diagonal=True), (2, 3)),
    "each": lambda: on_array(mg.Each(mg.Table(ramp(2, 2)), [[0, 3], [2, 1]], [1, 0.5]), (2, 2)),
    "count": lambda: on_nodes(mg.Count([np.inf, 0, 1, 3]), 2, 3, 2),
    "parity": lambda: on_nodes(mg.Parity(odd=True), 2, 2, 2),
    "clause": lambda: on_nodes(mg.Clause([2, 0]), 3, 2),
    "all-different": lambda: on_nodes(mg.AllDifferent(), 3, 3, 3),
    "noisy-or": lambda: on_nodes(mg.NoisyOr([0.8, 0.3], leak=0.1), 2, 2, 2),
    "append": lambda: appended(mg.Potts(1.5)),
    "tables": lambda: on_arrays(Tables(ramp(3, 2, 2)), (3,)),
    "multiscale-curve": lambda: on_nodes(
        MultiscaleCurve(ramp(3, 2), ramp(4, 2), stiffness=3, cap=1), 4, 4, 4
    ),
    "triangle": lambda: on_nodes(Triangle(ramp(3, 2) + 1j * ramp(2, 3).T, np.eye(3)[0], 2.0, 0.75), 2, 2, 2),
    "linear": lambda: on_array(mg.Linear(ramp(3, 2), learn=ramp(3, 2) > 0.5), (None,)),
    "categorical-emission": lambda: on_array(Categorical.of(np.array([[0.2, 0.8], [1, 0]]), 0.5), (None,)),
    "gaussian-emission": lambda: on_array(Gaussian.of(ramp(2, 1), np.ones((2, 1, 1)), True), (None,)),
    "patterns": lambda: on_array(Patterns(ramp(1, 512), tied=False), (2, 2)),
}


def odd_values(kind=nx.Graph):
    """Every kind of value, as a name, a label and an attribute."""
    graph = kind(
        fit={"exact": True, "log likelihood": -3.5, "steps": [1, [2.0, {"three": None}]], 1: {2, "3"}}
    )
    graph.add_nodes_from(NAMES, states=[True, None, 2, "2", 2.5])
    graph.add_node("labels", states=NAMES, pos=np.array([0.5, 1], ">f4"), cost=list(range(len(NAMES))))
    graph.add_node("ranged", states=range(3), shape="box")
    graph.graph["arrays"] = [
        np.array(["a", "大😀"]),
        np.array([b"ab"]),
        np.array(True),
        np.zeros((0, 3), np.int16),
        np.array([[None, "a"], [1, 2.0]], object),
        ramp(2, 3).T.astype(np.complex64),
        np.array(["2020-01-01"], "M8[D]"),
    ]
    graph.graph["numbers"] = [0, False, 0.0, -0.0, np.False_, np.float64(0), np.float16(1), 127, 128, -129]
    potts = mg.Potts(1.0)
    graph.add_edge((1,), "1", factor=potts, label="first")
    graph.add_edge(1, "1", factor=potts)
    graph.add_edge(1.5, 1.5, weight=2)
    graph.graph["handle"] = mg.add_factor(graph, mg.Table(ramp(3, 5)), ["ranged", 1])
    mg.add_factor(graph, mg.Table(0.25), [])
    return graph


def side_by_side(names):
    """The models of these factor types, as one graph whose nodes are (type, node)."""
    graph = nx.Graph(types=names)
    for name in names:
        part = SHIPPED[name]()
        graph.update(nx.relabel_nodes(part, {node: (name, node) for node in mg.variables(part)}))
    return graph


def sealed(body, header=None, version=1):
    """A file with a true checksum, whatever it holds."""
    text = json.dumps(header or {"graph": "Graph", "classes": []}).encode()
    text += b" " * (-len(text) % 8)
    data = b"\x89MSRF\r\n\x1a" + struct.pack("<IIQ", version, len(text), len(body)) + text + bytes(body)
    return data + struct.pack("<I", zlib.crc32(data))


def check_round_trip(graph, types=()):
    data = msrf.render(graph)
    back = msrf.parse(data, types)
    assert described(back) == described(graph)
    assert msrf.render(back) == data
    return back


def only_factor(graph):
    ((factor, _),) = mg.factors_of(graph)
    return factor


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


def again(graph, types=(), **options):
    return msrf.parse(msrf.render(graph, **options), types)


def energies(graph):
    field = mg.compile(graph)
    if isinstance(field, mg.Template):
        field = mg.compile(mg.bind(field, {"x": [0, 2, 1]}))
    states = np.random.default_rng(0).integers(field.cardinalities, size=(20, len(field.cardinalities)))
    return [field.energy(row) for row in field.derive(states)]


class Mode(enum.Enum):
    SOFT = 1
    HARD = 2
