"""Lets a backend keep what it has worked out about a model, for later queries on that model."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_KEPT = 3  # results of one function, such as layouts for marginals and for MAP


class Memory(NamedTuple):
    """A field's two caches. Each maps a function to its latest results, by their other arguments."""

    of_costs: dict[Any, dict[Any, Any]]  # shared by the fields that `with_unary` makes
    of_scopes: dict[Any, dict[Any, Any]]  # shared by those of `with_tables` too

    @classmethod
    def empty(cls) -> "Memory":
        return cls({}, {})


def _remembering(cache: str) -> Callable[[Function], Function]:
    """A decorator that keeps a function's results in the cache of this name, in its field's `Memory`."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def remembering(field: Any, *arguments: Any) -> Any:
            results = getattr(field.memory, cache).setdefault(function, {})
            try:
                return results[arguments]
            except KeyError:
                pass
            result = function(field, *arguments)
            for oldest in list(results)[: -(_MOST_KEPT - 1)]:  # make way for the new one
                results.pop(oldest, None)  # another thread may have removed it already
            results[arguments] = result
            return result

        return cast(Function, remembering)

    return decorate


remembered = _remembering("of_costs")
"""For `function(field, *hashable)` whose result does not depend on the field's unary costs."""

remembered_by_scopes = _remembering("of_scopes")
"""For one whose result depends on no finite cost at all, as a plan of elimination does not."""
