"""Each case's own warnings, while others are worked on beside it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

_heard: ContextVar[list[str]] = ContextVar("heard")


def _show(otherwise: Callable[..., None], message: object, *rest: object, **named: object) -> None:
    if (heard := _heard.get(None)) is None:
        otherwise(message, *rest, **named)
    elif str(message) not in heard:
        heard.append(str(message))


@contextmanager
def hearing() -> Iterator[list[str]]:
    """Gathers the warnings of this thread and of its helpers, in place of showing them."""
    if getattr(warnings.showwarning, "func", None) is not _show:  # once in each process
        warnings.showwarning = partial(_show, warnings.showwarning)
        warnings.simplefilter("always", append=True)  # or only the first case with a fault would have it
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)
