"""The consecutive pieces of a flat array, on either backend."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gputex.backends import device
from gputex.backends.cpu import segments as on_cpu
from gputex.backends.cuda import segments as on_cuda
from gputex.core.caching import cached_property
from gputex.core.types import Array, ArrayModule


def module_of(array: Array) -> ArrayModule:
    return np if isinstance(array, np.ndarray) else device.load_cupy()


def stacked(arrays: Sequence[Array]) -> Array:
    """`stack`, which in NumPy is slow for many short arrays."""
    xp = module_of(arrays[0])
    return np.array(arrays) if xp is np else xp.stack(arrays)


class Segments:
    """Piece k runs from edges[k] to edges[k + 1]. Its results do not depend on the other pieces."""

    def __init__(self, edges: Array):
        self.edges, self.count, self.xp = edges, len(edges) - 1, module_of(edges)

    @classmethod
    def of_lengths(cls, lengths: Array) -> Segments:
        edges = module_of(lengths).zeros(len(lengths) + 1, np.int64)
        edges[1:] = lengths
        return cls(edges.cumsum())

    @cached_property
    def size(self) -> int:
        return int(self.edges[-1])

    @cached_property
    def lengths(self) -> Array:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def owners(self) -> Array:
        """The piece of each element."""
        if self.xp is np:
            return self.spread(np.arange(self.count))
        return self.xp.searchsorted(self.edges, self.xp.arange(self.size), "right") - 1

    @cached_property
    def _stages(self) -> list[Array]:
        """Kept, since finding them makes the host wait for the GPU."""
        return on_cuda.stages(self.xp, self.edges, self.size)

    def spread(self, values: Array) -> Array:
        """From a value for each piece, one for each element."""
        return values.repeat(self.lengths) if self.xp is np else values[self.owners]

    def counting_from(self, firsts: Array) -> Array:
        """For each element, its piece's number in `firsts`, plus its place in the piece."""
        return self.spread(firsts - self.edges[:-1]) + self.xp.arange(self.size)

    def take(self, pieces: Array) -> tuple[Segments, Array]:
        """Some of the pieces, and where their elements lie among all."""
        taken = Segments.of_lengths(self.lengths[pieces])
        return taken, taken.counting_from(self.edges[pieces])

    def sums(self, values: Array, weights: Array | None = None) -> Array:
        if self.xp is not np:
            return on_cuda.reduce(
                self.xp, "sum", self._stages, values if weights is None else values * weights
            )
        weights = None if weights is None else np.ascontiguousarray(weights, float)
        return on_cpu.sums(self.edges, np.ascontiguousarray(values, float), weights)

    def extremes(self, values: Array) -> tuple[Array, Array]:
        """The least and the greatest value in float64; +inf and −inf for an empty piece."""
        if self.xp is not np:
            least, greatest = (
                on_cuda.reduce(self.xp, end, self._stages, values) for end in ("least", "greatest")
            )
            return least, greatest
        starts = self.edges[:-1][used := self.lengths > 0]
        found = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        if len(starts) == self.count:
            return found[0].astype(float), found[1].astype(float)
        least, greatest = np.full(self.count, np.inf), np.full(self.count, -np.inf)
        least[used], greatest[used] = found
        return least, greatest


def equal_neighbours(*keys: Array) -> Segments:
    """The runs of elements that agree in all of `keys`."""
    xp = module_of(keys[0])
    changes = xp.ones(len(keys[0]) + 1, bool)
    changes[1:-1] = keys[0][1:] != keys[0][:-1]
    for own in keys[1:]:
        changes[1:-1] |= own[1:] != own[:-1]
    return Segments(xp.flatnonzero(changes))
