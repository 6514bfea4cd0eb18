"""Reductions over the pieces of an array, and counts of keys, on the GPU."""

import numpy as np

from gputex.backends.cuda.launching import launch
from gputex.backends.cuda.sources import KEYS_A_THREAD, THREADS, plain_source
from gputex.core.types import Array, ArrayModule

_OPERATIONS = {"sum": (0, 0.0), "least": (1, np.inf), "greatest": (2, -np.inf)}
_WARP_LOAD = 4096  # the most values that one warp takes


def _launch(cupy: ArrayModule, operation: str, edges: Array, values: Array) -> Array:
    code, neutral = _OPERATIONS[operation]
    out = cupy.empty(len(edges) - 1)
    if out.size:
        arguments = [edges, np.int64(out.size), values, np.int32(code), np.float64(neutral), out]
        launch(cupy, plain_source("segments"), -(-out.size * 32 // THREADS), THREADS, arguments)
    return out


def stages(cupy: ArrayModule, edges: Array, size: int) -> list[Array]:
    """The edges of each launch. Long pieces are shared among warps; a short one has the same bits anyway."""
    if size <= _WARP_LOAD:
        return [edges]
    shares = (cupy.diff(edges) + _WARP_LOAD - 1) // _WARP_LOAD
    firsts = cupy.concatenate([cupy.zeros(1, np.int64), cupy.cumsum(shares)])
    numbers = cupy.arange(int(firsts[-1]))
    pieces = cupy.searchsorted(firsts, numbers, "right") - 1
    return [cupy.concatenate([edges[pieces] + (numbers - firsts[pieces]) * _WARP_LOAD, edges[-1:]]), firsts]


def reduce(cupy: ArrayModule, operation: str, stages: list[Array], values: Array) -> Array:
    values = cupy.ascontiguousarray(values, np.float64)
    for edges in stages:
        values = _launch(cupy, operation, edges, values)
    return values


def count_keys(cupy: ArrayModule, keys: Array, bins: int) -> Array:
    counts = cupy.zeros(bins, np.uint64)
    blocks = -(-keys.size // (THREADS * KEYS_A_THREAD))
    launch(cupy, plain_source("tally", keys.dtype), blocks, THREADS, [keys, np.int64(keys.size), counts])
    return counts
