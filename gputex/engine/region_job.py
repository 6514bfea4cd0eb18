"""A job whose result is a row for each region."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from gputex.backends.base import share_out
from gputex.core.boxes import Region, batch_length, leading_extents, split, whole
from gputex.core.caching import cached_property
from gputex.core.settings import MAX_REGION_LEVELS
from gputex.engine.running import Job, Progress, Result, Runner
from gputex.pixels.levels import MaybeQuantisedError
from gputex.pixels.regions import Regions
from gputex.pixels.rows import PIXEL_BYTES, Batch, Patch, volume
from gputex.pixels.stages import origin
from gputex.pixels.tails import Pair

WORKING_PIXELS = 1 << 24  # of all the CPU's threads together, unless one region is larger


class Part(NamedTuple, Generic[Result]):
    """Some consecutive rows."""

    frames: np.ndarray
    labels: np.ndarray
    results: list[Result]  # for each channel
    extremes: list[Pair]  # each channel's least and greatest value, if levels are used


def row_order(parts: list[Part]) -> tuple[np.ndarray, np.ndarray, np.ndarray | slice]:
    """The rows' frames and labels in rising order, and the index that puts the parts' rows in it."""
    if len(parts) == 1:
        return parts[0].frames, parts[0].labels, slice(None)
    frames, labels = np.concatenate([np.zeros((2, 0), np.int64), *(part[:2] for part in parts)], axis=1)
    order = np.lexsort((labels, frames))
    return frames[order], labels[order], slice(None) if (order[1:] > order[:-1]).all() else order


class RegionJob(Job):
    """It goes through the frames in batches, and through a batch's regions in parts."""

    @cached_property
    def unit_axes(self) -> int:
        """How many axes make up one unit, which has one row for each label."""
        return min(len(self.stack.frame_shape), self.stack.ndim + (self.call.slices != "each"))

    def fix_levels(self) -> None:
        """Leaves `quantiser` None if each row has its own range."""
        if self.call.needs_levels:
            self.quantiser = self.call.rule.fixed(self.stack, MAX_REGION_LEVELS)

    def batches(self, weight: int = 1) -> list[Region]:
        """Whole units, with all their channels. A greater `weight` makes batches smaller."""
        stack = self.stack
        unit_shape, lead_shape = stack.frame_shape[-self.unit_axes :], stack.frame_shape[: -self.unit_axes]
        units = batch_length(PIXEL_BYTES * weight * math.prod(unit_shape), self.backend_name)
        if units >= math.prod(lead_shape):
            return [stack.whole]
        channels = stack.shape[: stack.channel_axis is not None]
        return list(split(whole(stack.shape), (*channels, *leading_extents(lead_shape, units), *unit_shape)))

    def run(
        self, work: Callable[[Regions], Result], runner: Runner, progress: Progress, weight: int = 1
    ) -> list[Part[Result]]:
        """Segments that overlap take a pass each, so see `row_order`."""
        *earlier, last = self.stack.labellings()
        parts = []
        for stack in earlier:
            parts += replace(self, stack=stack)._run(work, runner, Progress(None, stack), weight)
        return parts + (replace(self, stack=last) if earlier else self)._run(work, runner, progress, weight)

    def _run(
        self, work: Callable[[Regions], Result], runner: Runner, progress: Progress, weight: int
    ) -> list[Part[Result]]:
        batches, done = self.batches(weight), dict[int, list[Part[Result]]]()

        def keep(number: int, parts: list[Part[Result]]) -> None:
            done[number] = parts
            progress.add(batches[number])

        unit_pixels = math.prod(self.stack.frame_shape[-self.unit_axes :])
        in_memory = WORKING_PIXELS // max(batch_length(PIXEL_BYTES), weight * unit_pixels)
        allowed = self.allowed_threads
        threads = 1 if self.backend_name == "cuda" else max(1, min(allowed, len(batches), in_memory))
        progress.add()
        runner.run(
            partial(_run_batch, work),
            self if threads == 1 else replace(self, threads=allowed // threads),
            batches,
            keep,
            threads=threads,
        )
        return [part for number in range(len(batches)) for part in done[number]]

    def vet(self, parts: list[Part], runner: Runner) -> None:
        """Refuses levels that hid the texture of the whole input."""
        if not self.call.needs_levels or not parts:
            return
        rule, stack = self.call.rule, self.stack
        channels = zip(*(part.extremes for part in parts), strict=True)
        pairs = [(min(own)[0], max(high for _, high in own)) for own in channels]
        try:
            rule.vet([(low, high) if low <= high else (0.0, 0.0) for low, high in pairs], stack.array.dtype)
        except MaybeQuantisedError:
            if "labels" not in stack.layers:
                raise
            # A dark region of an ordinary picture is no cause for doubt.
            rule.vet_stacks(lambda: [stack.without("labels")], partial(self.scan, runner))


def _run_batch(work: Callable[[Regions], Result], job: RegionJob, region: Region) -> list[Part[Result]]:
    stack, backend, call = job.stack, job.backend, job.call
    unit_shape, lead_shape = stack.frame_shape[-job.unit_axes :], stack.frame_shape[: -job.unit_axes]
    batch = Batch(stack, region[-len(stack.frame_shape) :], math.prod(unit_shape[:-2]), backend)
    first_unit = 0
    for axis, length in zip(batch.region, lead_shape, strict=False):
        first_unit = first_unit * length + axis.start
    sliced = call.slices == "mean" and batch.depth > 1
    with backend.near(origin(stack).array):
        rows = batch.find_rows()
        if not len(rows.units):
            return []
        # A family of whole colour frames reads the batch by itself.
        joined = any(family.joins_channels for family in call.families)
        pieces = [rows.spans] if joined else batch.parts(rows.spans)
        ends = itertools.accumulate([spans.regions.count for spans in pieces], initial=0)
        parts: list[Part[Result]] = [
            Part(first_unit + rows.units[a:b], rows.labels[a:b], [], []) for a, b in itertools.pairwise(ends)
        ]
        threads = 1
        if len(pieces) > 1 and backend.name != "cuda":
            fitting = WORKING_PIXELS // max(1, *(spans.pixels.size for spans in pieces))
            threads = max(1, min(backend.threads, len(pieces), fitting))
            backend.threads //= threads
        together = len(pieces) > 1 and volume(rows.spans.box) <= 2 * sum(volume(own.box) for own in pieces)

        def measure(channel: int, patch: Patch | None, numbers: Iterator[int]) -> None:
            for number in numbers:
                # A copy, so that what is cached on the spans goes when they are done.
                spans = pieces[number] if len(pieces) == 1 else replace(pieces[number])
                regions = Regions(
                    batch, channel, spans, job.settings, call.rule, job.quantiser, sliced, patch
                )
                parts[number].results.append(work(regions))
                if call.needs_levels:
                    least, greatest = regions.row_extremes.tolist()
                    parts[number].extremes.append((min(least), max(greatest)))

        for channel in range(stack.channels):
            patch = batch.read(channel, rows.spans.box) if together else None
            share_out(range(len(pieces)), partial(measure, channel, patch), threads)
    return parts
