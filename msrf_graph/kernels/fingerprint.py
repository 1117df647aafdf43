"""A digest of all that is compiled into a kernel, which changes when any of it does.

It starts at the kernel and its argument types, and follows what their code names: other functions, their
overloads, classes and constants, in any file. It reads the loaded bytecode and not the source files, which
may have changed since the import. So an edit to a comment, or to a function that is not called, is no change.
"""

import enum
import hashlib
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite
import numba
import numpy as np
from numba.core.datamodel import default_manager
from numba.core.typing.templates import builtin_registry

# These are known by their versions, so their code is not followed.
_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)

# The NUMBA_* environment variables that change the machine code. The processor's are in `magic_tuple`.
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")

_DIGEST_BYTES = 16  # too many for a collision, and few enough for a file name on Windows

_seen: WeakKeyDictionary[FunctionType, set[str]] = WeakKeyDictionary()
"""Every description that each function has had in this process."""


class Fingerprint:
    """The digest of a numba dispatcher, as it is compiled for a signature in a target context.

    Attributes
    ----------
    digest : hexadecimal, and the same in every process
    trusted : False if a global has been changed while the program ran. numba keeps the value that it saw
        when it compiled a callee, so the kernel may then hold another value than the digest says
    """

    def __init__(self, dispatcher: Any, signature: Any, context: Any) -> None:
        self.trusted = True
        self._overloads = _overloads_among((*builtin_registry.functions, *builtin_registry.attributes))
        self._mentioned: list[Any] = []  # the functions and classes, in order and with repeats

        settings = [getattr(numba.config, name) for name in _SETTINGS]
        processor = context.codegen().magic_tuple()
        lines = [self._value((_VERSIONS, settings, processor, dispatcher, signature))]

        numbers: dict[int, int] = {}  # they tell apart two functions of one name
        for definition in self._mentioned:  # it grows as we go
            if id(definition) not in numbers:
                numbers[id(definition)] = len(numbers)
                lines.append(self._definition(definition))
            lines.append(str(numbers[id(definition)]))
        self.digest = hashlib.blake2b("\n".join(lines).encode(), digest_size=_DIGEST_BYTES).hexdigest()

    def _value(self, value: Any) -> str:
        """A value as text. A function or a class gives its name, and is described later."""
        match value:
            case enum.Enum():
                return self._value([type(value), value.name, value.value])
            case None | int() | float() | str() | bytes():
                return ascii(value)
            case tuple() | list():
                return f"{self._value(type(value))}({', '.join(map(self._value, value))})"
            case set() | frozenset():  # their order differs from one process to the next
                return self._value(sorted(value, key=repr))
            case dict():
                return self._value(list(value.items()))
            case np.ndarray() | np.generic():
                contents = hashlib.blake2b(value.tobytes()).hexdigest()
                return ascii((value.dtype, value.shape, contents))
            case CodeType():
                arguments = (value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames)
                steps = (value.co_code, value.co_exceptiontable, value.co_names, value.co_freevars)
                return ascii((arguments, steps)) + self._value(value.co_consts)
            case ModuleType():
                return value.__name__
            case FunctionType() | type():
                if not _in_library(value):
                    self._mentioned.append(value)
                return f"{value.__module__}.{value.__qualname__}"
            case numba.types.Type():  # of an argument, which may be a NamedTuple or hold one
                parts = [getattr(value, name, None) for name in ("instance_class", "types", "dtype")]
                return self._value([type(value), value.name, *parts])
            case partial():
                return self._value([value.func, value.args, value.keywords])
        if hasattr(value, "__wrapped__"):  # a jitted function or an intrinsic
            options = [getattr(value, name, None) for name in ("targetoptions", "locals")]
            return self._value([value.__wrapped__, *options])
        return ascii(value)

    def _definition(self, definition: FunctionType | type) -> str:
        if isinstance(definition, type):
            return self._value(self._parts_of_class(definition))
        text = self._value(self._parts_of_function(definition))
        descriptions = _seen.setdefault(definition, set())
        descriptions.add(text)
        if len(descriptions) > 1:
            self.trusted = False
        return text

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        names = sorted(set(_names(function.__code__)))
        values = [cell.cell_contents for cell in function.__closure__ or ()]
        values += _looked_up(function.__globals__, names)
        opened = set()
        for value in values:  # it grows as we go, for `package.module.name`
            if isinstance(value, ModuleType) and not _in_library(value) and value not in opened:
                opened.add(value)
                values += _looked_up(vars(value), names)
        overloads = [each for each in self._overloads if _applies(each, values, names)]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [function.__code__, defaults, values, list(map(_parts_of_overload, overloads))]

    def _parts_of_class(self, kind: type) -> list[Any]:
        if hasattr(kind, "_fields"):  # a kernel cannot call a NamedTuple's methods
            return [kind._fields, getattr(kind, "_field_defaults", None)]
        if issubclass(kind, enum.Enum):
            return list(kind)
        parts: list[Any] = [kind.__bases__]
        for name, member in vars(kind).items():
            if isinstance(member, FunctionType | int | float | str | tuple):
                parts.append((name, member))
        if issubclass(kind, numba.types.Type):
            # No code names the layout of a new type, such as simd's vector, or what `+` does to it.
            parts.append(default_manager._handlers.get(kind))
            for overload in self._overloads:
                if overload._overload_func.__module__ == kind.__module__:
                    parts.append(_parts_of_overload(overload))
        return parts


def _in_library(value: Any) -> bool:
    """Whether a module, function or class belongs to Python, numba or numpy."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that the code uses, with those of the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _looked_up(namespace: dict[str, Any], names: list[str]) -> list[Any]:
    return [namespace[name] for name in names if name in namespace]


@lru_cache(maxsize=1)
def _overloads_among(templates: tuple[Any, ...]) -> list[Any]:
    """numba's record of each `@overload`, `@overload_method` and `@overload_attribute` but its own."""
    overloads = [template for template in templates if "_overload_func" in vars(template)]
    return [overload for overload in overloads if not _in_library(overload._overload_func)]


def _applies(overload: Any, values: list[Any], names: list[str]) -> bool:
    """Whether code that uses these values and names may call the overload."""
    if hasattr(overload, "_attr"):  # of a method or an attribute
        return overload._attr in names
    if _in_library(overload.key) and getattr(overload.key, "__name__", None) in names:  # as in `np.name`
        return True
    return any(value is overload.key for value in values)


def _parts_of_overload(overload: Any) -> list[Any]:
    return [overload.key, overload._overload_func, getattr(overload, "_jit_options", None)]
