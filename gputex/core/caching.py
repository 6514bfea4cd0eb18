"""A cached property that takes no lock, and a cache for settings as callers write them."""

import pickle
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_set = object.__setattr__

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances, so threads would count their regions in turn."""

        def __init__(self, compute: Callable[..., object]):
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance: object, owner: type) -> Any:
            if instance is None:
                return self
            # Touching the instance's __dict__ would slow all of its attributes.
            _set(instance, self._name, value := self._compute(instance))
            return value


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `lru_cache`, by the arguments' pickled bytes: lists will do, and (1,) differs from (True,)."""
    slot = lru_cache(maxsize=64)(lambda key: list[Result]())

    @wraps(function)
    def recall(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            results = slot(pickle.dumps((arguments, named)))
        except Exception:  # as for a generator; `function` says whether that is a mistake
            results = []
        if not results:
            results.append(function(*arguments, **named))
        return results[0]

    return recall
