"""The zones of wide windows, at a cost that follows their side.

Neighbouring windows all hold one column, the seam. Zones grow from it to the left and to the right, a column
at a time, by union and find, and each change is noted. A window is then some columns of each half: it takes
over their changes, and joins only the zones that touch the seam. The counts are integers, and are added up in
a fixed order, so a window has the same bits however its zones were found.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer, scalar
from gputex.backends.cpu.lanes import any_set, like, load, store
from gputex.core.settings import Window

SUMS = 16  # at most, of weights
SCANNED = 32  # sizes at a time


class Cells(NamedTuple):
    counts: np.ndarray  # of zones, by size and level
    by_size: np.ndarray
    room: np.ndarray  # for the counts by level, and the levels that a size has


def empty_cells(pixels: int, levels: int) -> Cells:
    counts, by_size = np.zeros((pixels + 1, levels), np.uint16), np.zeros(pixels + SCANNED, np.uint16)
    return Cells(counts, by_size, np.zeros(2 * levels + 1, np.int64))


@inlined
def add(cells: Cells, size: int, level: int, change: int) -> None:
    pointer(cells.counts, -1)[size * cells.counts.shape[1] + level] += change
    pointer(cells.by_size, 0)[size] += change


@inlined
def add_up(cells: Cells, factors: np.ndarray, logs: np.ndarray) -> tuple:
    """The weighted sums, and then the four words that need counts."""
    (sizes, levels), by_size, weights = cells.counts.shape, pointer(cells.by_size, 0), pointer(factors, 0)
    by_level, present = pointer(cells.room, 0), pointer(cells.room, levels)
    totals = zero = like(load(weights, 0, SUMS), 0)
    zones = level_squares = size_squares = cell_squares = log_sum = 0
    for first in range(0, sizes, SCANNED):
        for size in range(first, first + SCANNED * any_set(load(by_size, first, SCANNED))):
            if by_size[size]:
                counts, found, part = pointer(cells.counts, size * levels), 0, zero
                for level in range(levels):
                    present[found] = level
                    found += counts[level] != 0
                for number in range(found):
                    level = present[number]
                    count = scalar(counts[level])
                    part = part + like(zero, count) * load(weights, level * SUMS, SUMS)
                    cell_squares, log_sum = cell_squares + count * count, log_sum + pointer(logs, 0)[count]
                    by_level[level] += count
                totals = totals + part * load(weights, (levels + size - 1) * SUMS, SUMS)
                count = scalar(by_size[size])
                zones, size_squares = zones + count, size_squares + count * count
    for level in range(levels):
        level_squares, by_level[level] = level_squares + by_level[level] * by_level[level], 0
    repeats = (level_squares - zones) // 2, (size_squares - zones) // 2, (cell_squares - zones) // 2
    return totals, (*repeats, logs[zones] - log_sum)


@inlined
def write(
    totals: np.ndarray, binned: tuple, spill: np.ndarray, sums: int, place: int, out: np.ndarray
) -> None:
    result, pitch = pointer(out, place), out.shape[1]
    store(pointer(spill, 0), 0, totals)
    for word in range(sums):
        result[word * pitch] = pointer(spill, 0)[word]
    if len(out) > sums:
        for word in range(4):
            result[(sums + word) * pitch] = binned[word]


class Half(NamedTuple):
    """Its pixels are numbered column by column from the seam, and a zone's root is its first."""

    pixels: np.ndarray  # the levels, the parents, and each root's size
    changes: np.ndarray  # (size, level, 1 or -1) of zones that do not touch the seam
    ends: np.ndarray  # where each column's changes start, in the flat `changes`
    seams: np.ndarray  # after each column, the seam's parents and sizes


def empty_halves(window: Window) -> tuple[Half, ...]:
    pixels = math.prod(window)
    shapes = (3, pixels), (2 * pixels + 1, 3), window[2] + 1, (window[2], 2 * pixels // window[2])
    return tuple(Half(*(np.zeros(shape, np.int32) for shape in shapes)) for _ in range(2))


@inlined
def _root(parents: Pointer, pixel: int) -> int:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@inlined
def _grow(half: Half, seam: Pointer, rows: np.ndarray, step: int, columns: int, links: tuple) -> None:
    height, pitch = len(rows), half.pixels.shape[1]
    levels, changes = pointer(half.pixels, 0), pointer(half.changes, 0)
    parents, sizes, end = pointer(levels, pitch), pointer(levels, 2 * pitch), 0
    starts, neighbours = pointer(links[0], 0), pointer(links[1], 0)
    for column in range(columns):
        for row in range(height):
            root = pixel = column * height + row
            level = seam[pointer(rows, 0)[row] + step * column]
            levels[pixel], parents[pixel], sizes[pixel] = level, pixel, 1
            if not level:
                continue
            for link in range(starts[pixel], starts[pixel + 1]):
                other = _root(parents, neighbours[link]) if levels[neighbours[link]] == level else root
                if other != root:
                    changes[end], changes[end + 1], changes[end + 2] = sizes[other], level, -1
                    end, root, other = end + 3 * (other >= height), min(root, other), max(root, other)
                    parents[other], sizes[root] = root, sizes[root] + sizes[other]
            changes[end], changes[end + 1], changes[end + 2] = sizes[root], level, 1
            end += 3 * (root >= height)
        half.ends[column + 1], kept = end, pointer(half.seams, 2 * height * column)
        for row in range(height):
            kept[row], kept[height + row] = parents[row], sizes[row] * (parents[row] == row)


@inlined
def _replay(cells: Cells, half: Half, start: int, stop: int) -> None:
    """Takes the counts from those of `start` columns to those of `stop`."""
    changes, sign = pointer(half.changes, 0), 1 if start < stop else -1
    for at in range(half.ends[min(start, stop)], half.ends[max(start, stop)], 3):
        add(cells, scalar(changes[at]), changes[at + 1], sign * changes[at + 2])


@inlined
def _join(left: Pointer, right: Pointer, height: int, parents: Pointer, sizes: Pointer) -> None:
    """Leaves the size of each zone on the seam at its first pixel, and 0 at the others."""
    for row in range(height):
        parents[row], sizes[row] = left[row], left[height + row] + right[height + row] - 1
        if right[row] != row:
            first, second = _root(parents, row), _root(parents, right[row])
            parents[max(first, second)] = min(first, second)
    for row in range(height - 1, -1, -1):
        size, sizes[row] = sizes[row], 0
        sizes[parents[row]] += size


@kernel
def count_zones(
    texels: np.ndarray, wanted: tuple, rows: np.ndarray, links: tuple, halves: tuple, cells: Cells,
    factors: np.ndarray, sums: int, logs: np.ndarray, spill: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    (centres, places), (left, right), height = wanted, halves, len(rows)
    side, levels = len(left.seams), pointer(left.pixels, 0)
    parents, sizes = pointer(right.pixels, 0), pointer(right.pixels, height)  # free once it has grown
    first = 0
    while first < len(centres):
        stop = first + 1
        while stop < len(centres) and centres[stop] < centres[first] + side:
            stop += 1
        seam = pointer(texels, centres[first] + side - 1)
        for half, step, columns in ((left, -1, side), (right, 1, centres[stop - 1] - centres[first] + 1)):
            _grow(half, seam, rows, step, columns, links)
        held = 0, 0  # columns of each half
        for window in range(first, stop + 1):  # the last round empties the counts
            shift = centres[min(window, stop - 1)] - centres[first]
            needed = (side - shift, shift + 1) if window < stop else (0, 0)
            for number in range(2):
                _replay(cells, halves[number], held[number], needed[number])
            if window == stop:
                break
            held = needed
            seams = pointer(left.seams, 2 * height * (held[0] - 1)), pointer(right.seams, 2 * height * shift)
            _join(*seams, height, parents, sizes)
            for change in (1, -1):
                for row in range(height):
                    if levels[row]:
                        add(cells, sizes[row], levels[row], change * (sizes[row] > 0))
                if change > 0:
                    write(*add_up(cells, factors, logs), spill, sums, places[window], out)
        first = stop
