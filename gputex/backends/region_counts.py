"""What is counted in regions. `RegionCounter` does it with arrays, on any backend and around wrapped axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cpu import region_counts as kernels
from gputex.backends.cpu import region_pairs, wide_runs
from gputex.backends.cpu import zones as zone_kernels
from gputex.backends.segments import Segments, module_of
from gputex.backends.spans import Spans
from gputex.backends.tally import Tally
from gputex.core.boxes import extents_of
from gputex.core.caching import cached_property
from gputex.core.settings import MAX_REGION_LEVELS, Offset
from gputex.core.types import Array

_FAR = 1 << 30
_MOST_RUN_STATES = 1 << 28


class Grid(NamedTuple):
    shape: tuple[int, ...]  # (z, y, x) of one unit; planes run on through the units
    wrapped: tuple[bool, ...]
    axes: tuple[int, ...]  # those along which pixels are neighbours

    def ball(self, distance: int) -> list[Offset]:
        """The offsets within a Chebyshev distance, in reading order."""
        most = [
            distance if wraps else min(distance, n - 1)
            for n, wraps in zip(self.shape, self.wrapped, strict=True)
        ]
        reaches = [most[axis] if axis in self.axes else 0 for axis in range(3)]
        steps = itertools.product(*(range(-reach, reach + 1) for reach in reaches))
        return [(z, y, x) for z, y, x in steps if z or y or x]

    def unit_steps(self) -> list[Offset]:
        return [(int(axis == 0), int(axis == 1), int(axis == 2)) for axis in self.axes]


class Zones(NamedTuple):
    numbers: Array  # each pixel's zone
    firsts: Array  # each zone's first pixel, rising
    sizes: Array

    def least(self, values: Array) -> Array:
        """Each zone's least value, given each pixel's."""
        xp, least = module_of(values), values[self.firsts]
        (zone_kernels.lower if xp is np else xp.minimum.at)(least, self.numbers, values)
        return least


def connect(count: int, firsts: Array, seconds: Array) -> Zones:
    """The zones that links between pairs of pixels make."""
    xp = module_of(firsts)
    if xp is np:
        return Zones(*zone_kernels.number_zones(zone_kernels.join_links(count, firsts, seconds)))
    roots = xp.arange(count, dtype=np.int32)
    while firsts.size:
        # Each root takes the least that it is linked to, and paths are halved until none is left.
        xp.minimum.at(roots, xp.maximum(firsts, seconds), xp.minimum(firsts, seconds).astype(np.int32))
        while not ((further := roots[roots]) == roots).all():
            roots = further[further]
        firsts, seconds = roots[firsts], roots[seconds]
        apart = xp.flatnonzero(firsts != seconds)
        firsts, seconds = firsts[apart], seconds[apart]
    is_first = roots == xp.arange(count)
    numbers, firsts = (is_first.cumsum() - 1)[roots], xp.flatnonzero(is_first)
    sizes = xp.zeros(len(firsts), np.int32)
    xp.add.at(sizes, numbers, np.int32(1))
    return Zones(numbers, firsts, sizes)


@dataclass
class RegionCounter:
    """Its methods take each pixel's level from 1, and on the host each region's number of levels."""

    spans: Spans
    grid: Grid

    @staticmethod
    def of(spans: Spans, grid: Grid) -> RegionCounter:
        painted = spans.regions.xp is np and not any(grid.wrapped)
        return (_CanvasCounter if painted else RegionCounter)(spans, grid)

    def _finder(self, offsets: Sequence[Offset]) -> Callable[[Offset], Array]:
        """Gives each pixel's neighbour in its own region at an offset, or −1."""
        spans, grid, xp, depth = self.spans, self.grid, self.spans.regions.xp, self.grid.shape[0]
        box = [
            slice(0, n) if wraps else own
            for own, n, wraps in zip(spans.box, grid.shape, grid.wrapped, strict=True)
        ]
        by_unit = grid.wrapped[0]  # then each unit needs a border of its own
        if by_unit:
            box[0] = slice(spans.box[0].start // depth * depth, -(-spans.box[0].stop // depth) * depth)
        numbers = spans.paint(xp.arange(spans.pixels.size, dtype=np.int32), tuple(box), -1)
        shape = (depth if by_unit else len(numbers), *extents_of(tuple(box))[1:])
        reaches = [
            min(max(abs(step[axis]) for step in [(0, 0, 0), *offsets]), shape[axis]) for axis in range(3)
        ]
        numbers = numbers.reshape(-1, *shape)
        for axis, (reach, wraps) in enumerate(zip(reaches, grid.wrapped, strict=True), 1):
            widths = [(reach, reach) if own == axis else (0, 0) for own in range(4)]
            numbers = (
                xp.pad(numbers, widths, "wrap") if wraps else xp.pad(numbers, widths, constant_values=-1)
            )
        (_, planes, rows, columns), numbers = numbers.shape, numbers.ravel()
        z, y, x = (own - axis.start for own, axis in zip(spans.coordinates, box, strict=True))
        z = z // shape[0] * planes + z % shape[0]
        places = ((z + reaches[0]) * rows + y + reaches[1]) * columns + x + reaches[2]
        first, end = (
            spans.pixels.spread(edges) for edges in (spans.pixels.edges[:-1], spans.pixels.edges[1:])
        )

        def find(offset: Offset) -> Array:
            z, y, x = (
                (step + n // 2) % n - n // 2 if wraps else max(-n, min(step, n))
                for step, n, wraps in zip(offset, shape, grid.wrapped, strict=True)
            )
            found = numbers[places + ((z * rows + y) * columns + x)]
            return xp.where((found >= first) & (found < end), found, np.int32(-1))

        return find

    def _among(self, pixels: Array) -> Segments:
        """How a rising list of pixels falls into the regions."""
        return Segments(self.spans.regions.xp.searchsorted(pixels, self.spans.pixels.edges))

    def pairs(self, levels: Array, tops: np.ndarray, offsets: Sequence[Offset]) -> Tally:
        xp, tallies = self.spans.regions.xp, []
        for found in map(self._finder(offsets), offsets):
            paired = xp.flatnonzero(found >= 0)
            own, other = levels[paired], levels[found[paired]]
            tallies.append(
                Tally.counting(self._among(paired), (xp.minimum(own, other), xp.maximum(own, other)))
            )
        return Tally.side_by_side(tallies)

    def _links(self, levels: Array, found: Array) -> tuple[Array, Array]:
        linked = self.spans.regions.xp.flatnonzero((found >= 0) & (levels[found] == levels))
        return linked.astype(np.int32), found[linked]

    def zone_tally(self, levels: Array, zones: Zones, sizes: Array) -> Tally:
        return Tally.counting(self._among(zones.firsts), (levels[zones.firsts], sizes))

    def runs(self, levels: Array, tops: np.ndarray, offsets: Sequence[Offset]) -> Tally:
        """A run is a zone along one offset, which also holds for a closed ring."""
        each = (
            connect(len(levels), *self._links(levels, found)) for found in map(self._finder(offsets), offsets)
        )
        return Tally.side_by_side([self.zone_tally(levels, zones, zones.sizes) for zones in each])

    def zones(self, levels: Array) -> Zones:
        ball = self.grid.ball(1)
        earlier = ball[: len(ball) // 2] or [(0, 0, 0)]
        links = [self._links(levels, found) for found in map(self._finder(earlier), earlier)]
        return connect(len(levels), *map(self.spans.regions.xp.concatenate, zip(*links, strict=True)))

    def neighbours(self, levels: Array, tops: np.ndarray, distance: int, tolerance: int) -> Array:
        """Rows: a pixel's neighbours within `tolerance` of it; the sum of them all; their number."""
        xp, offsets, own = self.spans.regions.xp, self.grid.ball(distance), levels.astype(np.int32)
        around = xp.zeros((3, len(own)), np.int32)
        for found in map(self._finder(offsets), offsets):
            other = own[found] * (there := found >= 0)
            around[0] += there & (xp.abs(other - own) <= tolerance)
            around[1] += other
            around[2] += there
        return around

    def tones(self, levels: Array, tops: np.ndarray, around: Array) -> tuple[Tally, Array]:
        """The levels of the pixels that have `neighbours`, and each one's Σ abs(level − their mean)."""
        xp, pixels = self.spans.regions.xp, self.spans.pixels
        if xp is np:
            edges, greys, counts, differences = kernels.tones(pixels.edges, levels, around, int(tops.max()))
            return Tally(Segments(edges), (greys,), counts), differences
        pixels = self._among(counted := xp.flatnonzero(around[2]))
        levels, means = levels[counted], around[1][counted] / around[2][counted]
        tally = Tally.counting(pixels, (levels,))
        return tally, Tally.gathering(pixels.owners, pixels.count, (levels,), xp.abs(levels - means)).counts

    @cached_property
    def distances(self) -> Array:
        """The city-block steps from each pixel to the nearest one outside its region."""
        return self._find_distances()

    def _find_distances(self) -> Array:
        xp, grid = self.spans.regions.xp, self.grid
        distances = xp.full(self.spans.pixels.size + 1, _FAR, np.int32)  # the last is the outside
        distances[-1] = 0
        find = self._finder(grid.unit_steps())
        for axis, (z, y, x) in zip(grid.axes, grid.unit_steps(), strict=True):
            for offset in ((z, y, x), (-z, -y, -x)):
                ahead = xp.concatenate([find(offset), xp.full(1, -1, np.int32)])
                for doubling in range(grid.shape[axis].bit_length()):
                    distances, ahead = xp.minimum(distances, distances[ahead] + (1 << doubling)), ahead[ahead]
        return xp.where(distances < _FAR, distances, np.int32(1))[:-1]  # a whole torus has no edge


@lru_cache(maxsize=64)
def _as_rows(offsets: tuple[Offset, ...]) -> np.ndarray:
    return np.array(offsets, np.int64).reshape(-1, 3)


@lru_cache(maxsize=64)
def _reach(offsets: tuple[Offset, ...]) -> tuple[int, ...]:
    return tuple(abs(_as_rows(offsets)).max(axis=0, initial=0).tolist())


class _CanvasCounter(RegionCounter):
    """The same counts from compiled loops."""

    def _span_layout(self, halo: Sequence[int]) -> kernels.Layout:
        spans = self.spans
        found = kernels.lay_out(spans.places, spans.regions.edges, spans.boxes, tuple(halo))
        return kernels.Layout(spans.pixels.edges, spans.starts, *found)

    def _lay_out(self, halo: Sequence[int]) -> kernels.Layout:
        layout = self._span_layout(halo)
        return layout._replace(at=kernels.pixel_places(layout.starts, layout.firsts))

    @cached_property
    def _near(self) -> kernels.Layout:
        return self._lay_out([int(0 in self.grid.axes), 1, 1])

    def _layout(self, offsets: Sequence[Offset]) -> kernels.Layout:
        halo = _reach(tuple(offsets))
        return self._near if max(halo) <= 1 and (0 in self.grid.axes or not halo[0]) else self._lay_out(halo)

    def pairs(self, levels: Array, tops: np.ndarray, offsets: Sequence[Offset]) -> Tally:
        layout = self._span_layout(_reach(tuple(offsets)))
        scratch = region_pairs.scratch_for(layout, max(tops.tolist()))
        edges, low, high, counts = region_pairs.pairs(layout, levels, tops, _as_rows(tuple(offsets)), scratch)
        return Tally(Segments(edges), (low, high), counts)

    def runs(self, levels: Array, tops: np.ndarray, offsets: Sequence[Offset]) -> Tally:
        layout, steps, shift = self._layout(offsets), _as_rows(tuple(offsets)), int(tops.max()).bit_length()
        if (states := int(layout.shapes[:, :3].max()) + 2 << shift) > _MOST_RUN_STATES:
            return super().runs(levels, tops, offsets)
        table = np.zeros(states, np.uint32), shift
        if wide_runs.suits(layout, tops, steps):
            room = *np.zeros((2, layout.size), np.uint16), np.empty(layout.size, np.uint32)
            edges, level, length, counts = wide_runs.runs(layout, levels, tops, steps, (*room, *table))
        else:
            scratch = np.zeros(layout.size, np.uint32), *table
            edges, level, length, counts = kernels.runs(layout, levels, tops, steps, scratch)
        return Tally(Segments(edges), (level, length), counts)

    def _compare(self, levels: Array, offsets: Sequence[Offset], weights: Array, tolerance: int) -> Array:
        layout, steps = self._layout(offsets), _as_rows(tuple(offsets))
        canvas = np.zeros(layout.size, np.uint16)
        return kernels.neighbours(layout, levels, steps, weights.astype(np.uint16), tolerance, canvas)

    def zones(self, levels: Array) -> Zones:
        ball = self.grid.ball(1)
        if not (earlier := tuple(ball[: len(ball) // 2])):
            return super().zones(levels)
        equal = self._compare(levels, earlier, 1 << np.arange(len(earlier)), 0)[0]
        needed = zone_kernels.needed_links(earlier)
        parents = zone_kernels.join_neighbours(self._near, equal, np.array(earlier), needed)
        return Zones(*zone_kernels.number_zones(parents))

    def neighbours(self, levels: Array, tops: np.ndarray, distance: int, tolerance: int) -> Array:
        offsets = self.grid.ball(distance)
        if len(offsets) * tops.max() >= 1 << 16:  # the kernel adds in 16 bits
            return super().neighbours(levels, tops, distance, tolerance)
        return self._compare(levels, offsets, np.ones(len(offsets)), min(tolerance, MAX_REGION_LEVELS))

    def _find_distances(self) -> Array:
        canvas = np.zeros(self._near.size, np.int32)
        return kernels.edge_distances(self._near, 0 in self.grid.axes, canvas)
