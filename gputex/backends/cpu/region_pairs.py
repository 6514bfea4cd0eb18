"""The pairs of regions on the CPU, on the canvas of `region_counts.py`, and their marginals.

Vectors list the cell of each pixel's pair, span by span. Counting is then one addition a pair.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, keep_alive, kernel, pointer
from gputex.backends.cpu.lanes import lane_numbers, least, like, load, most, select, store, total, widen
from gputex.backends.cpu.region_counts import Layout, fits, step_of
from gputex.backends.cpu.segments import SUMMARY, summarise_into

_LANES = 16
_LISTED = 2048  # pairs at a time
_COPIES = 4  # of each cell, taken in turn, so that neighbouring pairs need not wait for each other
_MOST_COPIED = 127  # levels, whose cells and copies are then numbered in 16 bits


class Scratch(NamedTuple):
    canvas: np.ndarray
    table: np.ndarray
    cells: np.ndarray  # of the listed pairs
    copies: np.ndarray  # the same, where cells are copied


def scratch_for(layout: Layout, top: int) -> Scratch:
    cells = max(top + 1 << top.bit_length(), _COPIES * (min(top, _MOST_COPIED) + 1) ** 2)
    listed = np.empty(_LISTED + _LANES, np.uint32)
    return Scratch(
        np.zeros(layout.size, np.uint16), np.zeros(cells, np.uint32), listed, listed.view(np.uint16)
    )


@inlined
def _paint(canvas: Pointer, layout: Layout, levels: np.ndarray, span: int, end: int, keep: int) -> int:
    """From `span` up to the pixel `end`; with a `keep` of 0, it wipes. Returns the next span."""
    starts = pointer(layout.starts, 0)
    while starts[span] < end:
        first, length = starts[span], starts[span + 1] - starts[span]
        source, target = pointer(levels, first), pointer(canvas, pointer(layout.firsts, 0)[span])
        if first + length + _LANES > len(levels):
            for x in range(length):
                target[x] = source[x] * keep
        else:
            for x in range(0, length, _LANES):  # zeros pass the span's end, where nothing is painted yet
                own = load(source, x, _LANES)
                inside = lane_numbers(own) < like(own, min(length - x, _LANES) * keep)
                store(target, x, select(inside, own, like(own, 0)))
        span += 1
    return span


@inlined
def _list(
    canvas: Pointer, layout: Layout, span: int, first: int, end: int, step: int, row: int, scratch: Scratch,
    copied: bool,
) -> int:  # fmt: skip
    """The cells of the pairs of the pixels from `first` to `end`. Returns the span that holds `end`."""
    starts, pixel = pointer(layout.starts, 0), first
    while pixel < end:
        own = pointer(canvas, pointer(layout.firsts, 0)[span] + pixel - starts[span])
        length = min(starts[span + 1], end) - pixel
        for x in range(0, length, _LANES):  # what passes the span's end, the next one replaces
            level, partner = load(own, x, _LANES), load(own, x + step, _LANES)
            low, high = least(level, partner), most(level, partner)
            if copied:
                copy = lane_numbers(low) & like(low, _COPIES - 1)
                cell = (low * like(low, row) + high) * like(low, _COPIES) + copy
                store(pointer(scratch.copies, 0), pixel - first + x, cell)
            else:
                wide_cell = widen(low) * like(widen(low), row) + widen(high)
                store(pointer(scratch.cells, 0), pixel - first + x, wide_cell)
        pixel += length
        span += pixel == starts[span + 1]
    return span


@inlined
def _take(table: Pointer, cell: int, copied: bool) -> int:
    """A cell's count, which is then 0."""
    if copied:
        copies = load(table, cell * _COPIES, _COPIES)
        store(table, cell * _COPIES, like(copies, 0))
        return total(copies)
    count, table[cell] = table[cell], 0
    return count


@kernel
def pairs(
    layout: Layout, levels: np.ndarray, tops: np.ndarray, offsets: np.ndarray, scratch: Scratch
) -> tuple:
    """For each region and offset, the lower level, higher level and count of each kind of pair."""
    canvas, table = pointer(scratch.canvas, 0), pointer(scratch.table, 0)
    cells, copies, size = pointer(scratch.cells, 0), pointer(scratch.copies, 0), 1
    for region in range(len(tops)):
        size += min(layout.edges[region + 1] - layout.edges[region], (tops[region] + 1) ** 2) * len(offsets)
    edges, values = np.zeros(len(tops) * len(offsets) + 1, np.int64), np.empty((2, size), np.int32)
    counts = np.empty(size)
    lows, highs, found, end, next_span = pointer(values, 0), pointer(values, size), pointer(counts, 0), 0, 0
    for region in range(len(tops)):
        first, stop, top, first_span = layout.edges[region], layout.edges[region + 1], tops[region], next_span
        next_span, shift = _paint(canvas, layout, levels, first_span, stop, 1), 1
        while top >> shift:
            shift += 1
        dense = stop - first > top * top  # with fewer pixels than cells, the cells are noted as they are met
        copied = dense and top <= _MOST_COPIED
        row = top + 1 if dense else 1 << shift
        for number in range(len(offsets)):
            step, span, met = step_of(offsets, number, layout.shapes, region), first_span, end
            for start in range(first, stop * fits(offsets, number, layout.shapes, region), _LISTED):
                count = min(_LISTED, stop - start)
                if copied:
                    span = _list(canvas, layout, span, start, start + count, step, row, scratch, True)
                    for pair in range(count):
                        table[copies[pair]] += 1
                    continue
                span = _list(canvas, layout, span, start, start + count, step, row, scratch, False)
                for pair in range(count * dense):
                    table[cells[pair]] += 1
                for pair in range(count * (not dense)):
                    cell = lows[met] = cells[pair]
                    met += table[cell] == 0
                    table[cell] += 1
            for entry in range(end, met):
                cell = lows[entry]
                lows[end], highs[end], found[end] = cell >> shift, cell & (1 << shift) - 1, table[cell]
                table[cell] = 0
                end += cell >> shift != 0
            for low in range(row * dense):
                for high in range(low, row):
                    lows[end], highs[end], found[end] = low, high, _take(table, low * row + high, copied)
                    end += (found[end] != 0) & (low != 0)
            edges[region * len(offsets) + number + 1] = end
        _paint(canvas, layout, levels, first_span, stop * (region + 1 < len(tops)), 0)
    return edges, values[0, :end], values[1, :end], counts[:end]


@inlined
def _add(totals: Pointer, met: Pointer, end: int, value: int, count: float) -> int:
    met[end] = value
    end += totals[value] == 0
    totals[value] += count
    return end


@kernel
def marginals(edges: np.ndarray, lows: np.ndarray, highs: np.ndarray, counts: np.ndarray, top: int) -> tuple:
    """Edges, values, counts and summaries, of the sum, the difference, either level, and equal levels."""
    owners, room = len(edges) - 1, 2 * top + 1
    size = min(2 * len(counts), owners * room) + 1
    ends, bins = np.zeros((4, owners + 1), np.int64), np.zeros((3, room))
    values, found = np.empty((4, size), np.int32), np.empty((4, size))
    for owner in range(owners):
        sums, differences, levels, equals = ends[0, owner], ends[1, owner], ends[2, owner], ends[3, owner]
        for at in range(edges[owner], edges[owner + 1]):
            low, high, count = pointer(lows, 0)[at], pointer(highs, 0)[at], pointer(counts, 0)[at]
            sums = _add(pointer(bins, 0), pointer(values, 0), sums, low + high, count)
            differences = _add(pointer(bins, room), pointer(values, size), differences, high - low, count)
            levels = _add(pointer(bins, 2 * room), pointer(values, 2 * size), levels, low, count)
            levels = _add(pointer(bins, 2 * room), pointer(values, 2 * size), levels, high, count)
            pointer(values, 3 * size)[equals], pointer(found, 3 * size)[equals] = low, count
            equals += low == high
        for kind, end in enumerate((sums, differences, levels, equals)):
            for at in range(ends[kind, owner], end * (kind < 3)):
                found[kind, at], bins[kind, values[kind, at]] = bins[kind, values[kind, at]], 0
            ends[kind, owner + 1] = end
    summaries = np.empty((4, SUMMARY, owners))
    for kind in range(4):
        summarise_into(ends[kind], values[kind], found[kind], summaries[kind])
    keep_alive(bins)
    return ends, values, found, summaries
