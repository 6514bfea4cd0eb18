"""Some regions in one channel, and what can be counted in each. All arrays stay on the backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import numpy as np

from gputex.backends.base import Backend
from gputex.backends.cpu.spans import to_levels, to_levels_on_line
from gputex.backends.memory import to_host
from gputex.backends.region_counts import RegionCounter, Zones
from gputex.backends.segments import Segments, equal_neighbours, stacked
from gputex.backends.spans import Spans
from gputex.backends.tally import Tally
from gputex.core.boxes import Region, extents_of, whole
from gputex.core.caching import cached_property
from gputex.core.errors import InputError
from gputex.core.levels import level_of, level_on_line
from gputex.core.settings import MAX_LEVELS, MAX_REGION_LEVELS, Groups, Settings
from gputex.core.types import Array, ArrayModule
from gputex.pixels.colouring import far_apart
from gputex.pixels.filling import Filler, MapPlan
from gputex.pixels.levels import LevelRule, Quantiser, each_range
from gputex.pixels.moments import Moments
from gputex.pixels.rows import Batch, Patch, volume
from gputex.pixels.stack import Stack
from gputex.pixels.tails import trim_outliers

Columns = dict[str, Array]  # a value for each row


@dataclass
class Regions:
    """A region is a row of the table or, if `sliced`, one slice of a row, whose range its slices share.

    The outline holds the valid pixels, of which those that are `kept` are the intensity mask. The outline
    `as_drawn` is the morphological mask.
    """

    batch: Batch
    channel: int
    rows: Spans  # before invalid pixels are taken out
    settings: Settings  # for the number of levels, see `level_counts`
    rule: LevelRule
    quantiser: Quantiser | None  # None if each row has its own range
    sliced: bool = False
    patch: Patch | None = None  # the values, if they are at hand
    kept: Array | None = None
    unfiltered: Regions | None = None  # with the stack's own values, if `patch` takes their place

    @property
    def backend(self) -> Backend:
        return self.batch.backend

    @property
    def xp(self) -> ArrayModule:
        return self.backend.xp

    @property
    def stack(self) -> Stack:
        return self.batch.stack

    @property
    def volumes(self) -> bool:
        """Whether a row is a volume rather than a frame."""
        return self.stack.ndim == 3 or self.batch.depth > 1

    @cached_property
    def _patch(self) -> Patch:
        return self.patch or self.batch.read(self.channel, self.rows.box)

    @cached_property
    def _row_outline(self) -> Spans:
        _, valid, box = self._patch
        return (
            self.rows
            if valid is None or self.rows.pixels.size == 0
            else self.rows.keeping(self.rows.gather(valid, box))
        )

    @cached_property
    def _row_spans(self) -> Spans:
        return self._row_outline if self.kept is None else self._row_outline.keeping(self.kept)

    @property
    def row_pixels(self) -> Segments:
        return self._row_spans.pixels

    @cached_property
    def _slices(self) -> tuple[Spans, Segments]:
        """The outline slice by slice, and each row's slices."""
        rows = self._row_outline
        slices = equal_neighbours(rows.regions.owners, rows.places[0])
        return Spans(rows.places, slices), Segments(self.xp.searchsorted(slices.edges, rows.regions.edges))

    @property
    def outline(self) -> Spans:
        return self._slices[0] if self.sliced else self._row_outline

    @cached_property
    def spans(self) -> Spans:
        """The intensity mask."""
        return self.outline if self.kept is None else self.outline.keeping(self.kept)

    @property
    def pixels(self) -> Segments:
        return self.spans.pixels

    @property
    def count(self) -> int:
        return self.outline.regions.count

    @property
    def merged(self) -> Regions:
        """With each row one region."""
        return self._merged if self.sliced else self  # caching `self` would leave it to the cycle collector

    @cached_property
    def _merged(self) -> Regions:
        return replace(
            self, sliced=False, patch=self._patch, unfiltered=self.unfiltered and self.unfiltered.merged
        )

    def showing(self, image: Array, box: Region) -> Regions:
        """The same regions with other values, from a (plane, y, x) image of `box`, and their own ranges."""
        quantiser = None if self.rule.value_range is None else self.quantiser
        other = replace(self, rows=self._row_outline, quantiser=quantiser, patch=Patch(image, None, box))
        other._row_spans, other.spans, other._counter = self._row_spans, self.spans, self._counter
        other.unfiltered = self.unfiltered or self
        return other

    def keeping(self, flags: Array) -> Regions:
        """Re-segmented, by a flag for each pixel of the outline."""
        return replace(self, patch=self._patch, kept=flags)

    def as_drawn(self) -> Regions:
        """With the outlines that the labels and the mask give, in which a missing value makes no hole."""
        rows, valid = self.rows, self._row_outline
        if valid.pixels.size == rows.pixels.size or not {"labels", "mask"} & set(self.stack.layers):
            return self
        batch, channel = self.batch, slice(self.channel, self.channel + 1)
        is_drawn = rows.pixels.spread(valid.pixels.lengths > 0)
        if (mask := batch.block(channel, batch.region).flags("mask")) is not None:
            is_drawn &= rows.gather(mask, whole(batch.shape))
        drawn, counted = rows.keeping(is_drawn), self._row_spans
        patch = Patch(counted.paint(self.raw, drawn.box), None, drawn.box)
        kept = drawn.gather(counted.paint(True, drawn.box), drawn.box)
        return replace(self, rows=drawn, patch=patch, kept=kept)

    def grown(self, margin: Sequence[int]) -> Region:
        """The regions' box with a (z, y, x) margin, as far as the batch reaches."""
        axes = zip(self._row_outline.box, margin, self.batch.shape, self.stack.wrapped, strict=True)
        return tuple(
            slice(0, n) if wraps else slice(max(own.start - by, 0), min(own.stop + by, n))
            for own, by, n, wraps in axes
        )

    def around(self, margin: Sequence[int]) -> Patch:
        """The values in and around the regions, whatever their labels."""
        return (
            self._patch
            if self.unfiltered
            else self.batch.read(self.channel, self.grown(margin), outlined=False)
        )

    @cached_property
    def raw(self) -> Array:
        """The intensity mask's values in their own dtype, region after region."""
        return self._row_spans.gather(self._patch.values, self._patch.box)

    @cached_property
    def values(self) -> Array:
        return self.raw.astype(float, copy=False)

    @cached_property
    def row_extremes(self) -> np.ndarray:
        """The least and the greatest value of each row, on the host; +inf and −inf if it has none."""
        return to_host(stacked(self.row_pixels.extremes(self.raw)))

    @cached_property
    def _given(self) -> Quantiser | None:
        return self.quantiser and self.quantiser.of_channel(self.channel)

    @cached_property
    def row_ranges(self) -> np.ndarray:
        """What the levels divide: the low and the high end of each row, on the host."""
        if self._given:
            ends = each_range(self._given.value_range)
            return np.array(ends).T.repeat(self.rows.regions.count, axis=1)
        low, high = np.where(np.isfinite(self.row_extremes), self.row_extremes, 0.0)
        if self.rule.bin_width is None and "labels" not in self.stack.layers:
            trim_outliers(self.raw, self.row_pixels, low, high)
        return np.array([np.where(self.row_extremes[0] < np.inf, self.rule.start(low), 0.0), high])

    @cached_property
    def _row_scales(self) -> np.ndarray:
        if self._given:
            return np.array([*self._given.parameters.values()])[:, None].repeat(self.rows.regions.count, 1)
        low, high = self.row_ranges
        return self.rule.scales(low, high, MAX_REGION_LEVELS)

    @cached_property
    def row_level_counts(self) -> np.ndarray:
        return self._row_scales[3].astype(np.int64)

    def _of_regions(self, of_rows: np.ndarray) -> np.ndarray:
        return of_rows.repeat(to_host(self._slices[1].lengths), axis=-1) if self.sliced else of_rows

    @cached_property
    def _tops(self) -> np.ndarray:
        return self._of_regions(self.row_level_counts)

    @property
    def most_levels(self) -> int:
        return max(self.row_level_counts.tolist())

    @cached_property
    def level_counts(self) -> Array:
        """Each region's own number of levels."""
        return self.backend.asarray(self._tops)

    @cached_property
    def pixel_levels(self) -> Array:
        """uint16, from 1."""
        if self._given and (line := self._given.line(self.raw.dtype)):
            on_line = to_levels_on_line if self.xp is np else level_on_line
            return on_line(self.raw, *line.values()).astype(np.uint16, copy=False)
        if self.xp is np:
            return to_levels(self.row_pixels.edges, self.raw, self._row_scales)
        scales = self.backend.asarray(self._row_scales)
        return level_of(self.values, *(self.row_pixels.spread(row) for row in scales)).astype(np.uint16)

    @cached_property
    def _counter(self) -> RegionCounter:
        return RegionCounter.of(self.spans, self.batch.grid)

    @cached_property
    def _distances(self) -> Array:
        """Of the intensity mask's pixels, from the edge of the morphological mask."""
        if self.unfiltered:
            return self.unfiltered._distances
        drawn = self.as_drawn()
        if drawn.kept is None:
            return self._counter.distances
        return RegionCounter.of(drawn.outline, self.batch.grid).distances[drawn.kept]

    @cached_property
    def _histogram(self) -> Tally:
        return Tally.counting(self.pixels, (self.pixel_levels,))

    def levels(self) -> Tally:
        return self._histogram

    def pairs(self, groups: Groups, weights: Sequence[float] | None = None) -> Tally:
        """For each region, then each group: how often each lower and higher level make a pair."""
        offsets = [offset for group in groups for offset in group]
        return self._counter.pairs(self.pixel_levels, self._tops, offsets).merged(len(groups[0]), weights)

    def runs(self, groups: Groups, weights: Sequence[float] | None = None) -> Tally:
        """For each region, then each group: how many runs have each level and length."""
        offsets = [offset for group in groups for offset in group]
        return self._counter.runs(self.pixel_levels, self._tops, offsets).merged(len(groups[0]), weights)

    @cached_property
    def _zones(self) -> Zones:
        return self._counter.zones(self.pixel_levels)

    def zones(self) -> Tally:
        """How many connected zones have each level and size."""
        return self._counter.zone_tally(self.pixel_levels, self._zones, self._zones.sizes)

    def distance_zones(self) -> Tally:
        """How many zones have each level and distance from the drawn edge, which is 1 on it."""
        return self._counter.zone_tally(self.pixel_levels, self._zones, self._zones.least(self._distances))

    @cached_property
    def _neighbours(self) -> Callable[[int, int], Array]:
        return cache(partial(self._counter.neighbours, self.pixel_levels, self._tops))

    def dependences(self, distance: int, tolerance: int) -> Tally:
        """How many pixels have each level and size: 1 more than their neighbours within `tolerance`."""
        near = self._neighbours(distance, tolerance)[0]
        return Tally.counting(self.pixels, (self.pixel_levels, near + near.dtype.type(1)))

    def tones(self, distance: int) -> tuple[Tally, Array]:
        """The levels of the pixels that have neighbours, and each one's Σ abs(level − their mean)."""
        return self._counter.tones(self.pixel_levels, self._tops, self._neighbours(distance, 0))

    def colours(self, family: str) -> tuple[Array, Array | None]:
        """(3, frames, rows, columns) RGB values, and which pixels are valid, or None if all are."""
        stack = self.stack
        if stack.channel_axis is None or stack.channels not in (3, 4):
            raise InputError(
                f"{family} needs RGB frames, not shape {stack.input_shape} with "
                f"channel_axis={stack.channel_axis}; pass (frames, rows, columns, 3) with channel_axis=-1"
            )
        if "labels" in stack.layers or self.batch.depth > 1 or any(stack.wrapped):
            raise InputError(
                f"{family} gives one row for each whole frame; leave out labels, slices and wrap"
            )
        block = self.batch.block(slice(0, 3), self.batch.region)
        values, valid = block.values.reshape(3, *self.batch.shape), block.valid
        return values, None if valid is None else reduce(np.bitwise_and, valid.reshape(values.shape))

    def apart(
        self, plan: Callable[[Settings], MapPlan], measure: Callable[[Regions, MapPlan], Columns]
    ) -> Columns:
        """Calls `measure` on groups of rows that have as many levels, and that no map lets see each other."""
        rough, count = plan(self.settings), self.rows.regions.count
        if rough.uses_window:
            self.stack.check_wrap_fits(self.settings.window)
        present = np.flatnonzero(to_host(self.row_pixels.lengths))
        levels = (
            self.row_level_counts[present]
            if rough.needs_levels
            else np.full(len(present), self.settings.levels)
        )
        if levels.max() > MAX_LEVELS:
            raise InputError(
                f"{rough.names[0]} is counted in windows, which take {MAX_LEVELS} levels, not {levels.max()}"
            )
        groups = np.zeros(len(present), np.int64)
        if "labels" in self.stack.layers and count > 1:
            groups = far_apart(
                self._row_spans.boxes[present], self.batch.shape, rough.halo, self.stack.wrapped
            )
        columns: Columns = {}
        for group, level_count in sorted(set(zip(groups.tolist(), levels.tolist(), strict=True))):
            rows = self.backend.asarray(present[(groups == group) & (levels == level_count)])
            own = self if len(rows) == count else self._of_rows(rows)
            for name, values in measure(own, plan(replace(self.settings, levels=level_count))).items():
                if name not in columns:
                    columns[name] = self.xp.full(count, np.nan)
                columns[name][rows] = values
        return columns

    def _of_rows(self, rows: Array) -> Regions:
        return replace(
            self, rows=self._row_spans.take(rows), patch=self._patch._replace(valid=None), kept=None
        )

    def maps(self, plan: MapPlan) -> Iterator[tuple[str, Array]]:
        """Each 2D map at the regions' pixels, for a plan from `apart` that reads either values or levels."""
        spans, box, levels = self._row_spans, self.grown(plan.halo), None
        if plan.needs_levels:
            levels = Quantiser(count := int(self.row_level_counts.max()), (1.0, count + 1.0))
        values = self.pixel_levels if levels else self.raw
        if spans.pixels.size == volume(box) and "labels" not in self.stack.layers:
            layers = {"values": values.reshape(extents_of(box))}
        else:
            layers = {"values": spans.paint(values, box), "mask": spans.paint(True, box)}
        stack = Stack(layers["values"], 2, None).holding(dict(layers))
        stack.wrapped = self.stack.wrapped
        each = Filler(stack, plan, levels, self.backend).each_map()
        return zip(plan.names, (spans.gather(own, box) for own in each), strict=True)

    def moments(self, values: Array | None = None) -> Moments:
        """Of a value for each pixel; by default of the pixels' own."""
        return Moments(self.values if values is None else values, self.pixels)

    def histogram(self, values: Array, bins: int) -> Array:
        """(regions, bins) counts of a whole number for each pixel."""
        tally, counts = (
            Tally.counting(self.pixels, (values.astype(np.int32),)),
            self.xp.zeros((self.count, bins)),
        )
        counts[tally.segments.owners, tally.values[0]] = tally.counts
        return counts

    def average(self, values: Array, counted: Array) -> Array:
        """From (..., groups, regions) values, (..., rows) means over the groups and regions that counted."""
        xp = self.xp
        values, counted = (own[None] if own.ndim == 1 else own for own in (values, counted))
        if values.shape[-2] == 1 and not self.sliced:
            return xp.where(counted, values, np.nan)[..., 0, :]
        # In a fixed order: NumPy's own would depend on how many regions the batch has.
        totals, counts = xp.where(counted, values, 0.0).cumsum(axis=-2)[..., -1, :], counted.sum(axis=-2)
        if self.sliced:
            totals, counts = (self._row_sums(sums) for sums in (totals, counts))
        return totals / xp.where(counts, counts, np.nan)

    def _row_sums(self, values: Array) -> Array:
        rows = Segments.of_lengths(self.xp.tile(self._slices[1].lengths, values.size // self.count))
        return rows.sums(values.ravel()).reshape(*values.shape[:-1], -1)
