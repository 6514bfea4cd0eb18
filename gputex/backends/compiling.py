"""How CPU kernels are compiled and cached, and the raw pointers that they index."""

from __future__ import annotations

import hashlib
import inspect
import os
import pickle
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gputex.core.errors import changed_inside

try:
    from numba.core.base import BaseContext
    from numba.core.caching import FunctionCache, NullCache
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.typing import Context, Signature
except ImportError as error:
    raise ImportError(changed_inside("numba", f"its compiler's inner parts ({error})")) from error

Pointer: TypeAlias = np.ndarray  # what `pointer` gives: it is indexed like an array of one axis

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _OptionalCache(FunctionCache):
    """A full disk or a damaged file costs only a compilation."""

    def load_overload(self, sig: tuple, target_context: BaseContext) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: tuple, data: object) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Delivers Ctrl-C afterwards. LLVM's callbacks would swallow it, and leave the kernel broken."""
    if threading.current_thread() is not threading.main_thread() or not signal.getsignal(signal.SIGINT):
        yield
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@cache
def _digest(module: ModuleType) -> bytes:
    """Of what a module's kernels are made from: its text, its constants, and the compiled code it imports."""
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for name, value in list(vars(module).items()):
        home = inspect.getmodule(value) if callable(value) or inspect.ismodule(value) else None
        if home and home is not module and home.__name__.startswith("gputex."):
            compiles = vars(home).keys() & {"kernel", "inlined", "intrinsic"}
            digest.update(_digest(home) if compiles else repr(getattr(value, "_fields", ())).encode())
        elif name.isupper() and isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif name.isupper() and isinstance(value, int | float | str | tuple | dict):
            digest.update(re.sub(" at 0x[0-9a-fA-F]+", "", repr(value)).encode())
    return digest.digest()


def kernel(function: Callable) -> Any:
    """Compiles `function` without the GIL, and caches it on disk if there is anywhere to write.

    Its name gets a digest of its module and of the constants that it closes over. Otherwise Numba would
    miss a change in a helper, and processes compiling different variants would race for one cache file.
    """
    constants = repr([cell.cell_contents for cell in function.__closure__ or ()])
    digest = hashlib.sha256(_digest(sys.modules[function.__module__]) + constants.encode()).hexdigest()[:20]
    function.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    if isinstance(getattr(dispatcher, "_cache", None), NullCache):
        with suppress(RuntimeError):  # no writable folder for the cache
            dispatcher._cache = _OptionalCache(function)
    else:
        warnings.warn(changed_inside("numba", "its cache, so every run compiles afresh"), stacklevel=1)
    dispatcher.compile = _holding_ctrl_c()(dispatcher.compile)
    return dispatcher


# For parts of kernels. Once inlined, their constant arguments cost nothing.
_INLINING: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined: Any = numba.njit(**_OPTIONS, **_INLINING)


@intrinsic
def _pointer(typing: Context, source: types.Array | types.CPointer, index: types.Integer) -> Any:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list) -> Any:
        start = arguments[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [context.cast(builder, arguments[1], index, types.int64)])

    return types.CPointer(source.dtype)(source, index), generate


# pointer(source, index): the address of an element of a contiguous array, or an offset from another pointer.
# Indexing it has none of the arithmetic for negative indices. An array that the kernel makes itself must be
# returned, or named in `keep_alive` at its end: Numba frees it after the last use of its name.
pointer: Any = _pointer


@intrinsic
def _keep_alive(typing: Context, *arrays: types.Array) -> Any:
    return types.none(types.StarArgTuple(arrays)), lambda context, *_: context.get_dummy_value()


keep_alive: Any = _keep_alive


@intrinsic
def _scalar(typing: Context, value: types.Integer) -> Any:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list) -> Any:
        (number,) = arguments
        return builder.asm(
            ir.FunctionType(number.type, [number.type]), "", "=r,0", [number], side_effect=False
        )

    return types.int64(types.int64), generate


# scalar(integer): the same integer, hidden from LLVM's vectoriser, whose gathers are slower than plain loads.
scalar: Any = _scalar
