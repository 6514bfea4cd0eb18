"""A box of a stack on a backend. Each layer is read at most once, and only if it is needed."""

from __future__ import annotations

from functools import cache

import numpy as np

from gputex.backends.base import Backend
from gputex.backends.memory import to_host
from gputex.core.boxes import Region, moved
from gputex.core.caching import cached_property
from gputex.core.types import Array
from gputex.pixels.stack import Stack


def both(first: Array | None, second: Array | None) -> Array | None:
    """Where both are true. None stands for everywhere."""
    return second if first is None else first if second is None else first & second


@cache
def _kernel_type(dtype: np.dtype) -> np.dtype:
    """Kernels take neither another byte order nor the rarer floats."""
    return np.dtype(float) if dtype.kind == "f" and dtype.itemsize not in (4, 8) else dtype.newbyteorder("=")


class Block:
    """Its arrays are contiguous, and (frames, z, y, x) with channels counted among the frames."""

    def __init__(self, stack: Stack, region: Region, backend: Backend):
        self.stack, self.region, self.backend = stack, region, backend
        self._read: dict[str, Array] = {}

    def layer(self, name: str) -> Array:
        if name not in self._read:
            array = self.stack.gather(self.stack.layers[name], self.region)
            dtype = _kernel_type(array.dtype)
            if self.backend.name != "cuda":
                array = to_host(array)
            array = self.backend.asarray(array.astype(dtype, order="C", copy=False))
            self._read[name] = array.reshape(self.stack.block_shape(self.region))
        return self._read[name]

    def flags(self, name: str) -> Array | None:
        """Where a layer is neither 0 nor NaN, or None if the stack lacks it."""
        if name not in self.stack.layers:
            return None
        layer = self.layer(name)
        return self.backend.xp.abs(layer) > 0 if layer.dtype.kind == "f" else layer.astype(bool, copy=False)

    @property
    def values(self) -> Array:
        return self.layer("values")

    @cached_property
    def exists(self) -> Array | None:
        """Which pixels the layers leave in, whatever their values; None if all."""
        missing = self.flags("missing")
        return both(both(self.flags("mask"), self.flags("labels")), None if missing is None else ~missing)

    @cached_property
    def valid(self) -> Array | None:
        """Which pixels exist and are finite; None if all must be."""
        floating = self.stack.array.dtype.kind == "f"
        return both(self.exists, self.backend.xp.isfinite(self.values) if floating else None)

    def index_of(self, region: Region) -> Region:
        """Where a region of the same frames lies in this block's arrays."""
        ndim = self.stack.ndim
        return (slice(None), *(slice(0, 1), *moved(region[-ndim:], self.region[-ndim:], -1))[-3:])

    def cropped(self, region: Region) -> Block:
        """A smaller block of the same frames, which keeps what this one has read."""
        other, index = Block(self.stack, region, self.backend), self.index_of(region)
        other._read = {name: array[index].copy() for name, array in self._read.items()}
        return other
