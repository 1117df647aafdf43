"""Finds plugins through entry points, ours exactly as a stranger's, and imports each on first use."""

import warnings
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from msrf_graph.errors import PluginWarning, Unsupported


@cache
def entries(group: str) -> dict[str, metadata.EntryPoint]:
    """The entry points of `msrf_graph.<group>`, by name. Nothing is imported."""
    found: dict[str, metadata.EntryPoint] = {}
    listed = _everything().select(group=f"msrf_graph.{group}")
    # Ours come first, so that no plugin can take their names.
    for entry in sorted(listed, key=lambda entry: (not entry.value.startswith("msrf_graph."), entry.name)):
        if found.setdefault(entry.name, entry).value != entry.value:
            message = f"plugin {entry.value} is left out: the name {entry.name!r} is taken"
            warnings.warn(message, PluginWarning, stacklevel=2)
    return found


@cache
def _everything() -> Any:
    return metadata.entry_points()


@cache
def load(group: str, name: str) -> Any:
    """The object behind a name."""
    known = entries(group)
    if name not in known:
        raise Unsupported(f"there is no {name!r} among the {group}: {', '.join(known)}")
    try:
        return known[name].load()
    except Exception as error:
        raise Unsupported(f"plugin {name!r} ({known[name].value}) failed to load: {error!r}") from error


def entry_of(group: str, plugin: type) -> metadata.EntryPoint | None:
    """The entry point of a class, if it has one. Only those of the class's own package are loaded."""
    package = plugin.__module__.partition(".")[0]
    for name, entry in entries(group).items():
        if entry.module.partition(".")[0] != package:
            continue
        with suppress(Unsupported):
            if load(group, name) is plugin:
                return entry
    return None


def distribution(entry: metadata.EntryPoint) -> str:
    """The name by which pip knows the entry point's package."""
    return _name_of(entry.dist) if entry.dist else entry.module.partition(".")[0]


@cache
def _name_of(distribution: metadata.Distribution) -> str:
    return distribution.name  # which reads and parses a file


def load_all(group: str, base: type | None = None) -> dict[str, Any]:
    """Every plugin that loads and, if `base` is given, subclasses it. The others only warn."""
    loaded = {}
    for name in entries(group):
        try:
            plugin = load(group, name)
            if base is not None and not (isinstance(plugin, type) and issubclass(plugin, base)):
                raise Unsupported(f"plugin {name!r} is not a subclass of mg.{base.__name__}")
            loaded[name] = plugin
        except Unsupported as error:
            warnings.warn(str(error), PluginWarning, stacklevel=2)
    return loaded
