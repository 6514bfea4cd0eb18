"""Where an array lies, and bringing it to the host."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from gputex.backends import device

if TYPE_CHECKING:  # `import gputex` does without NumPy
    from gputex.core.types import Array, ArrayModule

Value = TypeVar("Value")
_PLAIN = (int, float, type(None))
_DLPACK_CUDA_DEVICES = (2, 13)  # plain and managed device memory


def on_gpu(array: object) -> bool:
    """Whether `array` is a CuPy array or another library's array in CUDA memory."""
    locate = getattr(array, "__dlpack_device__", None)
    return locate is not None and locate()[0] in _DLPACK_CUDA_DEVICES


def as_cupy(array: Array) -> Array:
    """A GPU array of any library as a CuPy array, on whichever device it lies."""
    cupy = device.load_cupy()
    with cupy.cuda.Device(array.__dlpack_device__()[1]):
        return array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)


def _foreign_devices(given: object) -> set[int]:
    if isinstance(given, list | tuple):
        return set().union(*[_foreign_devices(item) for item in given if not isinstance(item, _PLAIN)])
    foreign = on_gpu(given) and not isinstance(given, device.load_cupy().ndarray)
    return {given.__dlpack_device__()[1]} if foreign else set()  # type: ignore[attr-defined]


@contextmanager
def finishing_with(*arrays: object) -> Iterator[None]:
    """Waits at the end for the work on GPU arrays of other libraries, whose streams DLPack does not show.

    Their owner may then change or free them at once.
    """
    try:
        yield
    finally:
        for number in _foreign_devices(arrays):
            device.load_cupy().cuda.get_current_stream(number).synchronize()


def settled(xp: ArrayModule, value: Value) -> Value:
    """`value`, once the arrays in it are written, so that it can be kept for calls on other streams."""
    if xp.__name__ == "cupy":
        xp.cuda.get_current_stream().synchronize()
    return value


def to_host(array: object) -> Array:
    """A GPU array as a NumPy array. Anything else is returned as it is."""
    return as_cupy(array).get() if on_gpu(array) else array  # type: ignore[attr-defined, arg-type, return-value]


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "numblocks")
