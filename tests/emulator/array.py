"""A device array: NumPy inside, but as closed to the host as CuPy's."""

import functools
import inspect
import operator
import re
from types import SimpleNamespace

import cupy as real_cupy
import numpy as np

from tests.emulator import differences
from tests.emulator.cuda import Device

DEVICE_TYPE_CODES = "?bhilqBHILQefdFD"
UFUNC_KEYWORDS = {"out", "dtype", "casting"}
# NumPy answers these with a Python scalar, and CuPy with a device array.
SCALAR_ANSWERS = {"allclose", "array_equal", "array_equiv", "count_nonzero"}


def unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array is mixed with device arrays; move it with cupy.asarray")
    if type(value) in (list, tuple):
        return type(value)(map(unwrap, value))
    return value


def wrap(card, value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(card, np.asarray(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return value._make(wrap(card, item) for item in value)
    if type(value) in (list, tuple):
        return type(value)(wrap(card, item) for item in value)
    return value


def _check_operands(operands):
    for operand in operands:
        if not isinstance(operand, ndarray | np.ndarray | np.generic | int | float | complex):
            raise TypeError(f"Unsupported type {type(operand)}")


def compute(card, function, *args, **kwargs):
    """Call a NumPy function on device arrays. A GPU gives no floating-point warnings."""
    host_args, host_kwargs = unwrap(args), {name: unwrap(value) for name, value in kwargs.items()}
    with np.errstate(all="ignore"):
        differences.check(function, host_args, host_kwargs)
        result = function(*host_args, **host_kwargs)
    if isinstance(kwargs.get("out"), ndarray):
        return kwargs["out"]
    for argument in args:
        if isinstance(argument, ndarray) and result is argument._host:
            return argument
    return wrap(card, np.asarray(result) if function.__name__ in SCALAR_ANSWERS else result)


@functools.cache
def _signature(real):
    """Some compiled functions publish no signature, and are then allowed any arguments."""
    try:
        return inspect.signature(real)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def call_like(real, card, function, /, *args, **kwargs):
    """`compute`, with only the arguments that CuPy's function `real` takes."""
    if isinstance(function, np.ufunc) and not function.signature:
        _check_operands(args)
        if unknown := kwargs.keys() - UFUNC_KEYWORDS:
            raise TypeError(f"CuPy's {function.__name__} does not take {sorted(unknown)}")
    else:
        _signature(real).bind(*args, **kwargs)
    return compute(card, function, *args, **kwargs)


def _check_transfer(device, host):
    if not isinstance(host, np.ndarray):
        raise TypeError("only a numpy.ndarray can be copied to or from a device array")
    if host.dtype != device.dtype:
        raise TypeError(f"{host.dtype} on the host does not match {device.dtype} on the device")
    if host.shape != device.shape:
        raise ValueError(f"shape {host.shape} on the host does not match {device.shape} on the device")


class ndarray:
    __slots__ = ("__weakref__", "_card", "_host")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, card, host):
        if host.dtype.char not in DEVICE_TYPE_CODES:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        card.hold(host)
        self._card, self._host = card, host

    @property
    def device(self):
        return Device(self._card)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0)

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            return self._host.copy(order)
        _check_transfer(self, out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = self._host
        return out

    def set(self, arr, stream=None):
        _check_transfer(self, arr)
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        self._host[...] = arr

    def __getitem__(self, index):
        index = unwrap(index if isinstance(index, tuple) else (index,))
        # With an ellipsis, a single element is a view too, as in CuPy.
        return wrap(self._card, self._host[index if any(i is ... for i in index) else (*index, ...)])

    def __setitem__(self, index, value):
        _check_operands([value])
        compute(self._card, operator.setitem, self, index, value)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """Not a capsule, so that only the stand-in's `from_dlpack` can open it."""
        return SimpleNamespace(_array=self)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        real = getattr(real_cupy, ufunc.__name__, None)
        if not hasattr(real, method):
            return NotImplemented
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        if method != "__call__":
            return compute(self._card, getattr(ufunc, method), *inputs, **kwargs)
        # A NumPy scalar on the left of a comparison arrives as an array.
        inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        return call_like(real, self._card, ufunc, *inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        real = real_cupy
        for name in (*function.__module__.split(".")[1:], function.__name__):
            real = getattr(real, name, None)
        if real is None:
            return NotImplemented
        return call_like(real, self._card, function, *args, **kwargs)


def _method(name):
    real, function = getattr(real_cupy.ndarray, name), getattr(np.ndarray, name)
    # A compiled method states its signature only in the first line of its docstring.
    keywords = set(re.findall(r"(\w+)[=,)]", real.__doc__.partition("\n")[0]))

    def call(self, *args, **kwargs):
        if unknown := kwargs.keys() - keywords:
            raise TypeError(f"CuPy's ndarray.{name} does not take {sorted(unknown)}")
        return compute(self._card, function, self, *args, **kwargs)

    return call


def _operator(name):
    def apply(self, *others):
        _check_operands(others)
        return compute(self._card, getattr(np.ndarray, name), self, *others)

    return apply


def _host_answer(name):
    return lambda self, *args, **kwargs: getattr(self._host, name)(*args, **kwargs)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OPERATORS = [
    *(side + name for name in _ARITHMETIC.split() for side in ("", "r", "i") if side + name != "imatmul"),
    *("divmod", "rdivmod", "eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"),
]
_METHODS = """all any argmax argmin argpartition argsort astype clip conj conjugate copy cumprod cumsum
    diagonal dot fill flatten max mean min nonzero partition prod put ravel repeat reshape round
    searchsorted sort squeeze std sum swapaxes take trace transpose var view"""
_HOST_ANSWERS = (
    "item tolist tobytes __len__ __bool__ __int__ __float__ __complex__ __format__ __repr__ __str__"
)

for _name in _OPERATORS:
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _name in _METHODS.split():
    setattr(ndarray, _name, _method(_name))
for _name in _HOST_ANSWERS.split():
    setattr(ndarray, _name, _host_answer(_name))
for _name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_host.{_name}")))
for _name in ("T", "mT", "real", "imag"):
    setattr(ndarray, _name, property(lambda self, name=_name: wrap(self._card, getattr(self._host, name))))
