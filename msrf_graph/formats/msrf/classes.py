"""How a file's header names a class, and how the reader finds it again.

The names are only compared with those of classes that the reader has. In order, these are: the `types` that
were passed, the installed factor plugins, the factor classes and enums that are defined by now, and whatever
the fields of any class so found are annotated with. So a file cannot choose anything to import or to call.
"""

import enum
import sys
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import attrs

from msrf_graph.errors import FormatError, ModelError, Unsupported
from msrf_graph.extensions import registry
from msrf_graph.formats.msrf.records import is_record
from msrf_graph.model.factor import Factor

MAX_CLASSES = 1000
"""In one file."""


class Name(NamedTuple):
    name: str
    module: str
    plugin: str | None = None  # its entry point, which stays the same if the class moves or is renamed
    distribution: str | None = None

    @classmethod
    def of(cls, own: type) -> "Name":
        entry = registry.entry_of("factors", own)
        if entry is None:
            return cls(own.__qualname__, own.__module__)
        return cls(own.__qualname__, own.__module__, entry.name, registry.distribution(entry))

    def is_of(self, cls: type) -> bool:
        return cls.__qualname__ == self.name and cls.__module__ == self.module


def describe(classes: Iterable[type]) -> list[dict[str, Any]]:
    """The header's list."""
    names = list(map(Name.of, classes))
    for name in names:
        if names.count(name) > 1:
            raise FormatError(
                f"the model has objects of two classes called {name.module}.{name.name}, which would be read "
                "as one; if the class was defined again, make its older objects again"
            )
    return [{key: text for key, text in name._asdict().items() if text is not None} for name in names]


def checked(types: Iterable[type]) -> list[type]:
    given: list[type] = [types] if isinstance(types, type) else list(types)
    for cls in given:
        if not is_record(cls):
            raise ModelError(
                "`types` lists factor classes, attrs classes, dataclasses, named tuples and enums, "
                f"not {cls!r}"
            )
    return given


def find(described: list[dict[str, Any]], given: list[type]) -> list[type]:
    """The class for each of the header's list."""
    names = [Name(**entry) for entry in described]
    found = {name: _among(given, name, names) or _plugin(name) or _defined(name) for name in names}
    if None in found.values():
        held = _held_by([*given, *filter(None, found.values())])
        found = {name: cls or _among(held, name, names) for name, cls in found.items()}
    missing = [name for name in names if found[name] is None]
    if missing:
        raise FormatError(_advice(missing))
    return [found[name] for name in names]  # type: ignore[misc]


def _advice(missing: list[Name]) -> str:
    plugins = [name for name in missing if name.plugin]
    if plugins:  # the other classes are probably theirs
        needs = [f"the factor type {name.plugin!r} ({name.name}) of {name.distribution}" for name in plugins]
        distributions = " ".join(dict.fromkeys(str(name.distribution) for name in plugins))
        return f"it needs {' and '.join(needs)}, which is not installed; install or upgrade {distributions}"
    needs = [f"{name.name} (from {name.module})" for name in missing]
    listed = ", ".join(_short(name.name) for name in missing)
    return (
        f"it needs {' and '.join(needs)}, which no installed plugin provides; "
        f"import or define that, and call mg.read(path, types=[{listed}])"
    )


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _among(classes: list[type], name: Name, names: list[Name]) -> type | None:
    """The one with that name. It may have moved to another module, unless that leaves a doubt."""
    alike = [cls for cls in dict.fromkeys(classes) if cls.__name__ == _short(name.name)]
    for cls in alike:
        if name.is_of(cls):
            return cls
    namesakes = [other for other in names if _short(other.name) == _short(name.name)]
    return alike[0] if len(alike) == len(namesakes) == 1 else None


def _plugin(name: Name) -> type | None:
    entry = registry.entries("factors").get(name.plugin or "")
    if entry is None:
        return None
    same_package = entry.module.partition(".")[0] == name.module.partition(".")[0]
    if not same_package and registry.distribution(entry) != name.distribution:
        return None  # another author's, with the same name
    try:
        cls = registry.load("factors", entry.name)
    except Unsupported as error:
        raise FormatError(f"it needs a factor type of {name.distribution}, whose {error}") from error
    return cls if is_record(cls) else None


def _defined(name: Name) -> type | None:
    """The factor class or the enum with that name and module. Of several, as in a notebook, the latest."""
    defined = [*_subclasses(Factor), *_subclasses(enum.Enum)]
    alike = [cls for cls in defined if name.is_of(cls) and is_record(cls)]
    if not alike:
        return None
    current = getattr(sys.modules.get(name.module), "__dict__", {}).get(name.name)
    return current if current in alike else alike[-1]


def _subclasses(cls: type) -> Iterator[type]:
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield subclass
        yield from _subclasses(subclass)


def _held_by(classes: list[type]) -> list[type]:
    """These classes, those that their fields are declared to hold, and so on."""
    found = list(classes)
    for cls in found:  # it grows as it is read
        declared = [hint for base in cls.__mro__ for hint in vars(base).get("__annotations__", {}).values()]
        with suppress(Exception):  # annotations in quotes may name what was never imported
            declared += typing.get_type_hints(cls).values()
        for field in attrs.fields(cls) if attrs.has(cls) else ():
            declared += [field.type, field.converter, type(field.default)]
        for hint in declared:  # which grows too: `list[Relation]` gives `Relation`
            declared += typing.get_args(hint)
            if is_record(hint) and hint not in found:
                found.append(hint)
    return found
