"""Calls that NumPy takes, but that CuPy refuses or answers differently."""

import numpy as np

# What has an atomic on a GPU.
ATOMIC_TYPES = {"add": "iILQefd", "minimum": "iILQfd", "maximum": "iILQfd"}


def _require(condition, message):
    if not condition:
        raise TypeError(f"unlike NumPy, CuPy {message}")


def _is_array(value):
    return isinstance(value, np.ndarray)


def _scatter(target, index, value):
    parts = index if isinstance(index, tuple) else (index,)
    if np.ndim(value) and any(np.ndim(part) and np.asarray(part).dtype != bool for part in parts):
        places = np.arange(target.size).reshape(target.shape)[index]
        values = np.broadcast_to(value, places.shape)
        written = np.empty(target.size, values.dtype)
        written[places] = values
        agree = np.array_equal(written[places], values, equal_nan=True)
        _require(agree, "keeps any one of the values that are written to the same element")


def _astype(array, dtype, *_, **__):
    """Infinities and NaN are let through, since such elements are usually dropped later."""
    if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        whole, limits = np.trunc(array[np.isfinite(array)]), np.iinfo(dtype)
        _require(((whole >= limits.min) & (whole <= limits.max)).all(), "does not wrap floats into integers")


def _floor_divide(first, second, *_, **__):
    if np.result_type(first, second).kind == "f":
        agree = np.array_equal(np.floor(np.divide(first, second)), first // second, equal_nan=True)
        _require(agree, "takes the floor of the rounded quotient")


_CHECKS = {
    "setitem": _scatter,
    "astype": _astype,
    "floor_divide": _floor_divide,
    "__floordiv__": _floor_divide,
    "where": lambda condition, *_: _require(_is_array(condition), "needs an array as the condition"),
    "searchsorted": lambda ordered, sought, *_, **__: _require(
        _is_array(ordered) and (_is_array(sought) or isinstance(sought, int | float)),
        "searches an array, for an array or a Python number",
    ),
    "lexsort": lambda keys: _require(_is_array(keys) and keys.ndim == 2, "needs the keys as one 2D array"),
}


def check(function, args, kwargs):
    """Raises a TypeError for such a call. The arrays are the host's."""
    if function.__name__ == "at":
        name, dtype = function.__self__.__name__, args[0].dtype
        _require(dtype.char in ATOMIC_TYPES.get(name, ""), f"has no {name}.at for {dtype}")
    elif function.__name__ in _CHECKS:
        _CHECKS[function.__name__](*args, **kwargs)
