"""Finding a table's rows in a batch of frames: which pixels each has, and how to read only around them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from gputex.backends.base import Backend
from gputex.backends.cpu.spans import whole_rows
from gputex.backends.memory import to_host
from gputex.backends.region_counts import Grid
from gputex.backends.segments import Segments, equal_neighbours
from gputex.backends.spans import Spans, find_spans
from gputex.core.boxes import Region, batch_length, extents_of, moved, whole
from gputex.core.caching import cached_property
from gputex.core.errors import InputError
from gputex.core.types import Array
from gputex.pixels.blocks import Block, both
from gputex.pixels.stack import Stack

PIXEL_BYTES = 32  # of working memory
_SMALL_REGION = 4096  # pixels
_MOST_READ_APART = 64  # regions that are read one by one if they lie far from each other


class Patch(NamedTuple):
    """One channel's (plane, y, x) values in a box, and which of them are valid, or None if all are."""

    values: Array
    valid: Array | None
    box: Region


class Rows(NamedTuple):
    spans: Spans
    units: np.ndarray
    labels: np.ndarray


@dataclass
class Batch:
    """Whole units, seen as (plane, y, x). A unit is a frame or a volume, and has a row for each label."""

    stack: Stack
    region: Region  # in the frames' shape, without channels
    depth: int  # the planes of a unit
    backend: Backend
    _memo: tuple[int, dict] | None = None

    def memo(self, channel: int) -> dict:
        """For what one part of a channel leaves to the next."""
        if self._memo is None or self._memo[0] != channel:
            self._memo = channel, {}
        return self._memo[1]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        *leading, height, width = extents_of(self.region)
        return math.prod(leading), height, width

    @cached_property
    def grid(self) -> Grid:
        return Grid((self.depth, *self.shape[1:]), self.stack.wrapped, (0, 1, 2)[-self.stack.ndim :])

    @cached_property
    def _outliner(self) -> str | None:
        """The layer that gives the regions' outlines in every channel."""
        layers, channels = self.stack.layers, self.stack.channel_axis is not None
        if "mask" in layers and "labels" not in layers:
            return None if channels and len(layers["mask"].shape) == len(self.stack.shape) else "mask"
        return "labels" if "labels" in layers else None

    def block(self, channels: slice, region: Region, without: str | None = None) -> Block:
        stack = self.stack.without(without) if without in self.stack.layers else self.stack
        return Block(stack, region if stack.channel_axis is None else (channels, *region), self.backend)

    def read(self, channel: int, box: Region, outlined: bool = True) -> Patch:
        """At least `box`. Labels hide no pixel; nor does a mask, if the outlines have it already."""
        extents = extents_of(self.region)
        long = [axis for axis, length in enumerate(extents[:-2]) if length > 1]
        box = box if len(long) == 1 else (slice(0, self.shape[0]), *box[1:])
        region, shape = self.region, extents_of(box)
        if shape != self.shape:
            inner = [*whole(extents[:-2]), *box[1:]]
            if len(long) == 1:
                inner[long[0]] = box[0]
            region = moved(tuple(inner), region)
        without = self._outliner if outlined else "labels"
        block = self.block(slice(channel, channel + 1), region, without)
        valid = block.exists
        if block.values.dtype.kind == "f" and not (finite := self.backend.xp.isfinite(block.values)).all():
            valid = both(valid, finite)
        return Patch(block.values.reshape(shape), None if valid is None else valid.reshape(shape), box)

    def find_rows(self) -> Rows:
        xp, (planes, height, width) = self.backend.xp, self.shape
        units = np.arange(planes // self.depth)
        if self._outliner is None:
            places = self.backend.asarray(whole_rows(planes, height, width))
            edges = xp.arange(0, planes * height + 1, self.depth * height)
        elif self._outliner == "labels":
            labels = self.block(slice(0, 1), self.region).layer("labels")
            return self._labelled_rows(*find_spans(labels.reshape(self.shape)))
        else:
            mask = cast(Array, self.block(slice(0, 1), self.region).flags("mask"))
            places = find_spans(mask.reshape(self.shape))[0]
            edges = xp.searchsorted(places[0], xp.arange(0, planes + 1, self.depth, dtype=np.int32))
        return Rows(Spans(places, Segments(edges)), units, np.zeros(len(units), np.int64))

    def _labelled_rows(self, places: Array, labels: Array) -> Rows:
        xp = self.backend.xp
        if labels.dtype.kind == "f" and not (xp.isfinite(labels) & (labels == xp.floor(labels))).all():
            raise InputError("labels must be whole numbers; these hold fractions or NaN")
        least, most = (int(labels.min()), int(labels.max())) if labels.size else (0, 0)
        if not -(2**63) <= least <= most < 2**63:
            raise InputError(f"labels must fit in int64; these reach from {least} to {most}")
        short = 0 <= least <= most < 1 << 16  # which NumPy sorts by radix
        order = xp.argsort(labels.astype(np.uint16) if short else labels, kind="stable")
        if self.shape[0] > self.depth:
            order = order[xp.argsort(places[0][order] // self.depth, kind="stable")]
        places, labels = places.take(order, axis=1), labels[order]
        rows = equal_neighbours(units := places[0] // self.depth, labels)
        units, labels = (to_host(own[rows.edges[:-1]]).astype(np.int64) for own in (units, labels))
        return Rows(Spans(places, rows), units, labels)

    def parts(self, spans: Spans) -> list[Spans]:
        """Consecutive rows that are few enough to be worked on together."""
        count, most = spans.regions.count, batch_length(PIXEL_BYTES, self.backend.name)
        if count == 1:
            return [spans]
        if self.backend.name != "cuda" and spans.pixels.size < _SMALL_REGION * count:
            most //= 4  # nearly every pixel then has cells of its own, which should stay in the cache
        own_boxes = np.diff(spans.boxes).prod(axis=(1, 2)).sum()
        if count <= _MOST_READ_APART and volume(spans.box) > max(most, 4 * own_boxes):
            cuts = list(range(count))
        else:
            cuts = np.unique(to_host(spans.pixels.edges[:-1]) // most, return_index=True)[1].tolist()
        if len(cuts) == 1:
            return [spans]
        return [spans.take(self.backend.xp.arange(*ends)) for ends in pairwise([*cuts, count])]


def volume(box: Region) -> int:
    return math.prod(extents_of(box))
