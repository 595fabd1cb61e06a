"""Memoization in a cache that belongs to the function's first argument."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate


@dataclass(frozen=True, eq=False, repr=False)
class CacheOwner:
    """An immutable value with a cache. A copy from `dataclasses.replace` has an empty one."""

    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)


def cache_on_owner[Owner: CacheOwner, **Parameters, Value](
    function: Callable[Concatenate[Owner, Parameters], Value],
) -> Callable[Concatenate[Owner, Parameters], Value]:
    """Store the results of `function(owner, ...)` in `owner.cache`, by the other arguments."""

    @wraps(function)
    def get_cached(owner: Owner, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
        key = (function.__module__, function.__qualname__, args, tuple(kwargs.items()))
        if key not in owner.cache:
            owner.cache[key] = function(owner, *args, **kwargs)
        value: Value = owner.cache[key]
        return value

    return get_cached
