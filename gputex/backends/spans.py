"""Regions as runs of pixels along x, so that time and memory follow their pixels and not their boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gputex.backends.cpu import spans as on_cpu
from gputex.backends.memory import to_host
from gputex.backends.segments import Segments, equal_neighbours, module_of
from gputex.core.boxes import Region, extents_of
from gputex.core.caching import cached_property
from gputex.core.types import Array


def find_spans(labels: Array) -> tuple[Array, Array]:
    """In (plane, y, x) labels, the `Spans.places` of each run of a label other than 0, and that label."""
    xp, flat, (_, height, width) = module_of(labels), labels.ravel(), labels.shape
    if xp is np:
        (rows, x, lengths), names = on_cpu.find(flat.view(np.uint8) if flat.dtype == bool else flat, width)
    else:
        runs = equal_neighbours(flat, xp.arange(flat.size // width, dtype=np.int32).repeat(width))
        labelled = xp.flatnonzero(flat[runs.edges[:-1]] != 0)
        firsts, lengths = runs.edges[labelled], runs.lengths[labelled]
        (rows, x), names = divmod(firsts, width), flat[firsts]
    return xp.stack([*divmod(rows, height), x, lengths]).astype(np.int32, copy=False), names


@dataclass
class Spans:
    """Pixels are numbered region after region, and within one in reading order."""

    places: Array  # int32 rows: each span's plane, y, first x and length
    regions: Segments  # of the spans

    @cached_property
    def _spans(self) -> Segments:
        return Segments.of_lengths(self.places[3])

    @property
    def starts(self) -> Array:
        """The number of each span's first pixel, and then the number of pixels."""
        return self._spans.edges

    @cached_property
    def pixels(self) -> Segments:
        return Segments(self.starts[self.regions.edges])

    @cached_property
    def boxes(self) -> np.ndarray:
        """(regions, 3, 2) starts and stops on the host; all 0 for an empty region."""
        if self.regions.xp is np:
            return on_cpu.boxes(self.places, self.regions.edges)
        plane, y, x, length = self.places
        extremes = self.regions.extremes
        ends = [*extremes(plane), *extremes(y), extremes(x)[0], extremes(x + length - 1)[1]]
        boxes = to_host(self.regions.xp.stack(ends)).T.reshape(-1, 3, 2) + np.array([0, 1])
        return np.where(np.isfinite(boxes), boxes, 0).astype(np.int64)

    @cached_property
    def box(self) -> Region:
        """Of all regions together; one pixel if they are empty."""
        if self.regions.count == 1 and self.boxes[0, 0, 1]:
            return tuple(slice(*ends) for ends in self.boxes[0].tolist())
        used = self.boxes[self.boxes[:, 0, 1] > 0]
        if not len(used):
            return (slice(0, 1),) * 3
        return tuple(map(slice, used[..., 0].min(axis=0).tolist(), used[..., 1].max(axis=0).tolist()))

    @cached_property
    def coordinates(self) -> Array:
        """Each pixel's plane, y and x, as rows."""
        spans, (plane, y, x, _) = self._spans, self.places
        return spans.xp.stack([spans.spread(plane), spans.spread(y), spans.counting_from(x)])

    def indices(self, box: Region) -> Array:
        """Where each pixel lies in a flat array of `box`."""
        (plane, y, x, _), (_, height, width) = self.places, extents_of(box)
        rows = (plane - np.int64(box[0].start)) * height + (y - box[1].start)
        return self._spans.counting_from(rows * width + (x - box[2].start))

    def gather(self, dense: Array, box: Region) -> Array:
        """Each pixel's element of an array that covers `box`."""
        flat = dense.ravel()
        if self.regions.xp is not np:
            return flat[self.indices(box)]
        bits, corner = flat.view(f"u{flat.itemsize}"), (box[0].start, box[1].start, box[2].start)
        return on_cpu.gather(bits.reshape(extents_of(box)), corner, self.places, self.starts).view(flat.dtype)

    def paint(self, values: Array | float, box: Region, fill: float = 0) -> Array:
        """The reverse of `gather`."""
        dense = self.regions.xp.full(extents_of(box), fill, getattr(values, "dtype", type(values)))
        dense.ravel()[self.indices(box)] = values
        return dense

    def take(self, regions: Array) -> Spans:
        taken, index = self.regions.take(regions)
        return Spans(self.places.take(index, axis=1), taken)

    def keeping(self, flags: Array) -> Spans:
        """The same regions, less the pixels whose flag is false."""
        xp = self.regions.xp
        breaks = xp.ones(len(flags) + 1, bool)
        breaks[1:-1] = flags[1:] != flags[:-1]
        breaks[self.starts] = True
        pieces = Segments(xp.flatnonzero(breaks))
        kept = xp.flatnonzero(flags[pieces.edges[:-1]])
        firsts = pieces.edges[kept]
        old = xp.searchsorted(self.starts, firsts, "right") - 1
        places = self.places.take(old, axis=1)
        places[2], places[3] = places[2] + (firsts - self.starts[old]), pieces.lengths[kept]
        return Spans(places, Segments(xp.searchsorted(old, self.regions.edges)))
