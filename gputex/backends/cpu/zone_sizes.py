"""The size-zone counter. `gputex/features/window_counts.py` says what its words mean.

Each pixel of a window starts with its own number as its label, and takes the least label among its neighbours
of the same level until none changes. That has no branches, so it is done for many windows at once. Wide
windows that lie close together share their work instead, in `wide_zones.py`.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer, scalar
from gputex.backends.cpu import wide_zones
from gputex.backends.cpu.gathering import LANES, Windows, gather, wanted_windows
from gputex.backends.cpu.lanes import aligned_zeros, any_set, least, like, load, select, store
from gputex.backends.cpu.sliding import Sweep, wide_logs
from gputex.backends.cpu.wide_zones import SUMS, Cells
from gputex.core.counting import Counting
from gputex.core.settings import VOLUME_DIRECTIONS, Window

FEWEST_SHARING = 6  # windows to a seam, for it to be worth growing


class _Work(NamedTuple):
    labels: np.ndarray  # (pixel, lane)
    sizes: np.ndarray  # (label, lane)
    zones: np.ndarray  # one window's: first where each is in `sizes`, then its cell
    bins: np.ndarray  # by level, then by size, then by both
    spill: np.ndarray


@lru_cache(maxsize=64)
def _links(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel's links start, and the earlier neighbours that they lead to, the nearest last."""
    numbers = np.arange(np.prod(window)).reshape(window)
    padded, places = np.pad(numbers, 1, constant_values=-1), np.indices(window).reshape(3, -1).T + 1
    steps = sorted(min(step, (-step[0], -step[1], -step[2])) for step in VOLUME_DIRECTIONS)
    neighbours = padded[tuple(np.moveaxis(places[:, None] + steps, -1, 0))]
    return np.cumulative_sum((neighbours >= 0).sum(axis=1), include_initial=True), neighbours[neighbours >= 0]


@inlined
def _spread(level: Pointer, label: Pointer, links: tuple, first: int, step: int) -> bool:
    """One pass from the window's first pixel or, mirrored, from its last. Returns whether a label fell."""
    starts, neighbours = pointer(links[0], 0), pointer(links[1], 0)
    changes = like(load(label, 0, LANES), 0)
    for pixel in range(len(links[0]) - 1):
        at = first + step * pixel
        own, before = load(level, at, LANES), load(label, at, LANES)
        after = before
        for link in range(starts[pixel], starts[pixel + 1]):
            other = first + step * neighbours[link]
            after = least(after, select(load(level, other, LANES) == own, load(label, other, LANES), before))
        store(label, at, after)
        changes = changes | (before - after)
    return any_set(changes)


@inlined
def _measure_zones(level: Pointer, pixels: int, count: int, links: tuple, work: _Work) -> None:
    """Leaves each zone's size at its first pixel. Invalid pixels get a label past all others."""
    label, sizes = pointer(work.labels, 0), pointer(work.sizes, 0)
    zero = like(load(label, 0, LANES), 0)
    for pixel in range(pixels):
        valid = load(level, pixel * LANES, LANES) > zero
        store(label, pixel * LANES, select(valid, like(zero, pixel), like(zero, pixels)))
        store(sizes, pixel * LANES, zero)
    first, step, passes = 0, LANES, 0
    while _spread(level, label, links, first, step) or passes == 0:
        first, step, passes = (pixels - 1) * LANES - first, -step, passes + 1
    for pixel in range(pixels):
        labels = pointer(label, pixel * LANES)
        for lane in range(count):
            sizes[np.int64(labels[lane]) * LANES + lane] += 1


@kernel
def _count_zones(
    windows: Windows, links: tuple, cells: Cells | None, factors: np.ndarray, sums: int, logs: tuple,
    work: _Work, out: np.ndarray,
) -> None:  # fmt: skip
    pixels = len(windows.pixels)
    levels = len(factors) - pixels
    of_level, of_size = pointer(factors, -SUMS), pointer(factors, (levels - 1) * SUMS)  # both count from 1
    sizes, zones, spill = pointer(work.sizes, 0), pointer(work.zones, 0), pointer(work.spill, 0)
    by_level, by_size, steps = pointer(work.bins, 0), pointer(work.bins, levels), pointer(logs[1], 0)
    by_cell = pointer(by_size, pixels)
    for first in range(0, len(windows.places), LANES):
        copies, count = gather(windows, first)
        _measure_zones(copies, pixels, count, links, work)
        for lane in range(count):
            found, place = 0, windows.places[first + lane]
            for at in range(lane, pixels * LANES, LANES):
                zones[found] = at
                found += sizes[at] != 0
            if cells is not None:
                for change in (1, -1):
                    for zone in range(found):
                        wide_zones.add(cells, scalar(sizes[zones[zone]]), copies[zones[zone]], change)
                    if change > 0:
                        totals, binned = wide_zones.add_up(cells, factors, logs[0])
                        wide_zones.write(totals, binned, work.spill, sums, place, out)
                continue
            totals = like(load(spill, 0, SUMS), 0)
            level_repeats = size_repeats = cell_repeats = log_sum = 0
            for zone in range(found):
                level, size = scalar(copies[zones[zone]]), scalar(sizes[zones[zone]])
                totals = totals + load(of_level, level * SUMS, SUMS) * load(of_size, size * SUMS, SUMS)
                zones[zone] = cell = size * levels + level
                of_a_level, of_a_size, of_a_cell = by_level[level], by_size[size], by_cell[cell]
                by_level[level], by_size[size], by_cell[cell] = of_a_level + 1, of_a_size + 1, of_a_cell + 1
                level_repeats, size_repeats = level_repeats + of_a_level, size_repeats + of_a_size
                cell_repeats, log_sum = cell_repeats + of_a_cell, log_sum + steps[of_a_cell]
            for zone in range(found):
                by_cell[scalar(zones[zone])] = 0
            for number in range(levels + pixels + 1):
                by_level[number] = 0
            binned = (level_repeats, size_repeats, cell_repeats, logs[0][found] - log_sum)
            wide_zones.write(totals, binned, work.spill, sums, place, out)


def is_wide(window: Window) -> bool:
    """The tile has no say, since the sums of wide windows round differently."""
    return math.prod(window) > 600 and window[2] >= 15


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    table, pixels = counting.tables["factor"], math.prod(counting.window)
    narrow = np.uint8 if max(pixels, counting.levels) < 256 else np.uint16
    factors = aligned_zeros((len(table), SUMS), counting.word_type)
    factors[:, : table.shape[1]] = table
    spill: np.ndarray = np.zeros(SUMS, counting.word_type)
    (depth, height, side), sums, logs = counting.window, table.shape[1], wide_logs(counting)
    cells = wide_zones.empty_cells(pixels, counting.levels) if is_wide(counting.window) else None
    if cells:
        wanted = sweep.wanted_windows()
        seams = 1 + np.count_nonzero(np.diff(wanted[0] // side))
        if len(wanted[0]) >= FEWEST_SHARING * seams:
            rows = sweep.window_pixels(counting.window)[..., 0].flatten()
            growing = rows, _links((side, depth, height)), wide_zones.empty_halves(counting.window), cells
            wide_zones.count_zones(sweep.levels, wanted, *growing, factors, sums, logs[0], spill, words[0])
            return
    work = _Work(
        aligned_zeros((pixels, LANES), narrow),
        aligned_zeros((pixels + 1, LANES), narrow),
        np.empty(pixels + 1, np.int32),
        np.zeros(0 if cells else (pixels + 2) * (counting.levels + 2), np.int32),
        spill,
    )
    windows, links = wanted_windows(sweep, counting.window, narrow), _links(counting.window)
    _count_zones(windows, links, cells, factors, sums, logs, work, words[0])
