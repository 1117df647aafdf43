"""An object of a class that files do not know by themselves is stored as its *state*: its fields, by name.

It is rebuilt by setting those fields, and not by calling its class: a converter that is applied twice may
change a value, and `CPT` takes probabilities and keeps costs. So each field comes back bit for bit, and an
array that two factors share is shared again. The class's own checks then run on the result.
"""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from msrf_graph.errors import FormatError, TooLarge
from msrf_graph.extensions import registry
from msrf_graph.factors import Function, Table
from msrf_graph.model.configurations import Shape, check_table_size
from msrf_graph.model.factor import Factor
from msrf_graph.model.generic import Row, Stored

State = dict[str, Any]

_OURS = "msrf-graph"
_HASH = "_attrs_cached_hash"
_TABULATE = "pass tabulate=True to store the factor's costs as an mg.Table"


class Unstorable(Exception):
    """Says what the value is. Whoever catches it can find where in the graph it lies."""

    def __init__(self, value: Any, what: str) -> None:
        super().__init__(what)
        self.value = value


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: Any) -> bool:
    """Whether a class is one whose objects are all in their fields."""
    if not isinstance(cls, type):
        return False
    if cls.__module__.partition(".")[0] == "msrf_graph":  # the engine's own classes change between releases
        return cls is not Function and registry.entry_of("factors", cls) is not None
    declared = attrs.has(cls) or dataclasses.is_dataclass(cls) or is_named_tuple(cls)
    return declared or issubclass(cls, Factor | enum.Enum)


def has_identity(cls: type) -> bool:
    return not issubclass(cls, tuple | enum.Enum)


def check_storable(value: Any) -> None:
    cls = type(value)
    if is_record(cls):
        return
    if cls is Function:
        raise Unstorable(value, f"an mg.Function, which is refused, as a file stores no code; {_TABULATE}")
    if isinstance(value, Factor):
        what = f"a {cls.__name__}, which is the engine's own and has no place in a file"
        raise Unstorable(value, f"{what}; write the graph as it was declared or {_TABULATE}")
    if callable(value):
        name = getattr(value, "__name__", cls.__name__)
        raise Unstorable(
            value, f"{name}, and a file stores no functions or classes; in a factor, {_TABULATE}"
        )
    raise Unstorable(
        value,
        f"a {cls.__module__.partition('.')[0]}.{cls.__name__}, which a .msrf file cannot store; "
        "remove it, or make it numbers, strings, lists, dicts or arrays",
    )


def table_of(factor: Factor, shape: Shape) -> Table:
    check_table_size(shape, 1, f"a {type(factor).__name__}")
    return Table(factor.tabulate(shape).reshape(shape))


class StandIns:
    """Tables for the cliques of a compiled field, which `collapse` puts into the factors that it makes."""

    def __init__(self) -> None:
        self._tables: dict[int, Table] = {}

    def needed(self, classes: Iterable[type]) -> bool:
        return any(cls in (Row, Stored) for cls in classes)

    def of(self, value: Any) -> Any:
        if not isinstance(value, Row | Stored):
            return value
        if id(value) not in self._tables:
            try:
                self._tables[id(value)] = table_of(value, value.shape)
            except TooLarge:
                what = f"a compiled clique of {len(value.shape)} variables, whose table is too large to store"
                raise Unstorable(value, f"{what}; write the graph that it came from") from None
        return self._tables[id(value)]


def _defaults(cls: Any) -> State:
    """The declared fields, each with its default as attrs would give it."""
    if attrs.has(cls):
        return {field.name: field.default for field in attrs.fields(cls)}
    if dataclasses.is_dataclass(cls):
        return {field.name: _dataclass_default(field) for field in dataclasses.fields(cls)}
    return {}


def _dataclass_default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return attrs.Factory(field.default_factory)
    return attrs.NOTHING if field.default is dataclasses.MISSING else field.default


def _slots(cls: type) -> list[str]:
    """Those that are not attrs' own, which are its fields and its caches."""
    bases = [base for base in cls.__mro__ if "__attrs_attrs__" not in vars(base)]
    return [name for base in bases for name, slot in vars(base).items() if inspect.ismemberdescriptor(slot)]


def states_of(values: list[Any]) -> list[State]:
    """For objects of one class. What a `cached_property` remembers is left out."""
    cls = type(values[0])
    if issubclass(cls, enum.Enum):
        return [{"name": member.name} for member in values]
    if is_named_tuple(cls):
        return [value._asdict() | getattr(value, "__dict__", {}) for value in values]
    defaults = _defaults(cls)
    names = list(dict.fromkeys([*defaults, *_slots(cls)]))
    states = [{name: getattr(value, name) for name in names if hasattr(value, name)} for value in values]
    if hasattr(values[0], "__dict__"):
        for value, state in zip(values, states):
            state.update({name: own for name, own in vars(value).items() if not _is_cache(cls, name)})
    for name, default in defaults.items():
        if callable(default):  # code is not stored, and the class has this code itself
            for state in states:
                if state.get(name) is default:
                    del state[name]
    return states


def _is_cache(cls: type, name: str) -> bool:
    return name == _HASH or isinstance(getattr(cls, name, None), functools.cached_property)


def rebuilt(cls: Any, states: list[State]) -> list[Any]:
    """The objects of a class that have these states."""
    try:
        if issubclass(cls, enum.Enum):
            return [cls.__members__[state["name"]] for state in states]
        if is_named_tuple(cls):
            return [_named_tuple(cls, state) for state in states]
        return list(map(_Rebuilder(cls).rebuilt, states))
    except MemoryError:
        raise
    except Exception as error:  # a class's validators may raise anything
        raise FormatError(f"a {cls.__name__} cannot be rebuilt from its stored fields: {error!r}") from error


def _named_tuple(cls: Any, state: State) -> tuple[Any, ...]:
    fields = cls._field_defaults | state
    if fields.keys() != set(cls._fields):
        raise ValueError(f"it has the fields {', '.join(cls._fields)}, and the file has {', '.join(state)}")
    return tuple.__new__(cls, [fields[name] for name in cls._fields])


class _Rebuilder:
    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self._defaults = _defaults(cls)
        self._fields = attrs.fields_dict(cls) if attrs.has(cls) else {}
        # attrs tells that a class has `cache_hash=True` only by the code of its `__hash__`.
        self._caches_hash = _HASH in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ())
        entry = registry.entry_of("factors", cls)
        self._is_ours = entry is not None and registry.distribution(entry) == _OURS

    def rebuilt(self, state: State) -> Any:
        made = object.__new__(self._cls)
        for name, value in state.items():
            object.__setattr__(made, name, value)
        if self._caches_hash:
            object.__setattr__(made, _HASH, None)
        if state.keys() != self._defaults.keys():
            self._complete(made, state)
        if self._is_ours:
            self._check_ours(made)
        elif self._fields:
            attrs.validate(made)
        return made

    def _complete(self, made: Any, state: State) -> None:
        """A field that the class has gained since takes its default, unless it may be an old one renamed."""
        unknown = [name for name in state if name not in self._defaults]
        for name, default in self._defaults.items():
            if name in state:
                continue
            if default is attrs.NOTHING and name in self._fields and not self._fields[name].init:
                continue  # it was never set
            if default is attrs.NOTHING or (unknown and not callable(default)):
                raise ValueError(f"it has the field {name!r}, and the file has {', '.join(state) or 'none'}")
            if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
                default = default.factory(made) if default.takes_self else default.factory()
            converter: Any = self._fields[name].converter if name in self._fields else None
            object.__setattr__(made, name, converter(default) if converter else default)

    def _check_ours(self, made: Any) -> None:
        """Our own classes make the same object again from its fields, so all their checks can be run."""
        again = attrs.evolve(made)
        for name in self._fields:
            if not _same(getattr(again, name), getattr(made, name)):
                raise ValueError(f"its field {name!r} is not as the class keeps it")


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):  # a converter may copy an array, or change its type or shape
        return first.dtype == second.dtype and first.shape == second.shape
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(first == second)
