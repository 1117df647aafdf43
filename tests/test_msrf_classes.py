"""A `.msrf` file holds objects of a user's own classes, and finds those classes again."""

import dataclasses
import functools
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import attrs
import networkx as nx
import numpy as np
import pytest
from saved_models import (
    SHIPPED,
    Mode,
    again,
    check_round_trip,
    described,
    energies,
    on_nodes,
    only_factor,
    sealed,
)

import msrf_graph as mg
from msrf_graph.extensions import registry
from msrf_graph.formats import msrf
from msrf_graph.formats.msrf import container


class Span(NamedTuple):
    low: int
    high: int = 9


@attrs.frozen(cache_hash=True)
class Settings:
    mode: Mode
    spans: "tuple[Span, ...]"


@attrs.frozen(eq=False)
class Awkward(mg.Factor):
    costs: np.ndarray = attrs.field(alias="weights", converter=lambda weights: -np.log(weights))
    settings: Settings | None
    _offset: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    total: float = attrs.field(init=False)
    never_set: int = attrs.field(init=False)
    reduce_by: object = np.sum

    def __attrs_post_init__(self):
        object.__setattr__(self, "total", self.costs.sum())
        object.__setattr__(self, "_offset", self._offset * 2)

    @functools.cached_property
    def remembered(self):
        return lambda: None

    def cost(self, states):
        return self.costs[self.reduce_by(states, -1)] + self._offset + self.total


@dataclasses.dataclass(frozen=True)
class Data(mg.Factor):
    penalties: list = dataclasses.field(default_factory=list)

    def cost(self, states):
        return np.take(self.penalties, states.sum(-1))


class Plain(mg.Potts):
    def __init__(self, cost):
        super().__init__(cost)
        self.__dict__["extra"] = 2 * cost

    @functools.cached_property
    def remembered(self):
        return lambda: None

    def cost(self, states):
        return super().cost(states) + self.extra * states[..., 0]


def test_a_strangers_classes():
    awkward = Awkward([0.5, 0.25, 2.0], Settings(Mode.HARD, (Span(1),)), offset=3.0)
    for factor in (awkward, Data([0, 1, 5]), Plain(1.0)):
        getattr(factor, "remembered", None)
        graph = on_nodes(factor, 2, 2)
        assert energies(check_round_trip(graph)) == energies(graph)
    assert only_factor(again(on_nodes(awkward, 2, 2))).settings in {awkward.settings}


def test_a_class_that_no_factor_declares_must_be_passed(tmp_path):
    graph = nx.Graph()
    graph.add_node(Span(0), states=list(Mode))
    mg.write(graph, tmp_path / "m.msrf")
    with pytest.raises(mg.FormatError, match=r"Span \(from test_msrf_classes\).*types=\[Span\]"):
        mg.read(tmp_path / "m.msrf")
    assert described(mg.read(tmp_path / "m.msrf", types=[Span])) == described(graph)
    with pytest.raises(mg.ModelError, match="`types` lists"):
        mg.read(tmp_path / "m.msrf", types=[Path])


def named(name, module, **fields):
    cls = attrs.make_class(name, fields, bases=(mg.Factor,), frozen=True)
    cls.__module__ = module
    return cls


def test_a_class_that_has_moved_or_changed():
    old = named("Mine", "__main__", a=attrs.field())
    data = msrf.render(on_nodes(old(1), 2))
    gained = named("Mine", "elsewhere", a=attrs.field(), b=attrs.field(default="2", converter=int))
    assert only_factor(msrf.parse(data, [gained])) == gained(1, 2)
    for fields in ({"renamed": attrs.field(default=0)}, {"a": attrs.field(), "b": attrs.field()}):
        with pytest.raises(mg.FormatError, match=r"a Mine cannot be rebuilt.*the file has a"):
            msrf.parse(data, [named("Mine", "elsewhere", **fields)])
    with pytest.raises(mg.FormatError, match="must be > 5"):
        msrf.parse(data, [named("Mine", "elsewhere", a=attrs.field(validator=attrs.validators.gt(5)))])

    redefined = named("Mine", "__main__", a=attrs.field())
    assert type(only_factor(msrf.parse(data))) is redefined
    graph = on_nodes(old(1), 2)
    mg.add_factor(graph, redefined(1), [0])
    with pytest.raises(mg.FormatError, match=r"two classes called __main__\.Mine"):
        msrf.render(graph)


def test_a_plugin_is_found_by_its_entry_point_or_named(tmp_path, monkeypatch):
    source = "import attrs, msrf_graph as mg\n@attrs.frozen\nclass Far(mg.Factor):\n    a: int\n"
    (tmp_path / "far_away.py").write_text(source)
    (info := tmp_path / "far_factors-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: far-factors\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[msrf_graph.factors]\nfar = far_away:Far\n")
    (entry,) = metadata.PathDistribution(info).entry_points
    monkeypatch.syspath_prepend(tmp_path)
    with monkeypatch.context() as installed:
        installed.setitem(registry.entries("factors"), "far", entry)
        far = entry.load()
        data = msrf.render(on_nodes(far(3), 2))
        far.__qualname__ = "Renamed"
        assert only_factor(msrf.parse(data)) == far(3)
    del sys.modules["far_away"]
    monkeypatch.setattr(msrf.classes, "_defined", lambda name: None)  # as in another process
    with pytest.raises(
        mg.FormatError, match=r"factor type 'far' \(Far\) of far-factors, which is not installed"
    ):
        msrf.parse(data)
    assert "far_away" not in sys.modules


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "Path", "module": "pathlib"},
        {"name": "s", "module": "this"},
        {"name": "Potts", "module": "this", "plugin": "potts", "distribution": "another"},
        {"name": "Function", "module": "msrf_graph.factors.function", "plugin": "function"},
        {"name": "Definition", "module": "msrf_graph.model.generic"},
    ],
    ids=lambda entry: entry["name"],
)
def test_a_file_cannot_choose_other_classes(entry):
    _, body = container.unpack(msrf.render(SHIPPED["potts"]()))
    with pytest.raises(mg.FormatError, match="it needs"):
        msrf.parse(sealed(body, {"graph": "Graph", "classes": [entry]}))
    assert "this" not in sys.modules
