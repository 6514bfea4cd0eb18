"""Counting in regions on the CPU.

One region at a time is painted on a canvas of zeros that has the shape of its own box, counted there, and
wiped for the next. No neighbour then needs a test for the edge or for another label, and only painted pixels
are visited.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import inlined, keep_alive, kernel, pointer, scalar
from gputex.backends.cpu.lanes import load, store

STRETCH = 256  # pixels of the canvas whose neighbours are compared as vectors


class Layout(NamedTuple):
    edges: np.ndarray  # of each region's pixels
    starts: np.ndarray  # of each span's
    firsts: np.ndarray  # each span's place on its region's canvas
    shapes: np.ndarray  # for each region: depth, height, width, and the steps to the next plane and row
    size: int  # of the largest canvas
    at: np.ndarray = np.empty(0, np.uint32)  # each pixel's place, for the kernels that go pixel by pixel


@kernel
def lay_out(places: np.ndarray, edges: np.ndarray, boxes: np.ndarray, halo: tuple) -> tuple:
    """A row's or a plane's border of zeros serves the next one too."""
    firsts, shapes, largest = np.empty(places.shape[1], np.int64), np.empty((len(boxes), 5), np.int64), 0
    for region in range(len(boxes)):
        box, shape = boxes[region], shapes[region]
        for axis in range(3):
            shape[axis] = box[axis, 1] - box[axis, 0]
        z, y, x = min(halo[0], shape[0]), min(halo[1], shape[1]), min(halo[2], shape[2])
        row = shape[4] = shape[2] + x
        plane = shape[3] = row * (shape[1] + y)
        margin = z * plane + y * row + x
        largest = max(largest, shape[0] * plane + 2 * margin)
        origin = margin - box[0, 0] * plane - box[1, 0] * row - box[2, 0]
        for span in range(edges[region], edges[region + 1]):
            firsts[span] = origin + places[0, span] * plane + places[1, span] * row + places[2, span]
    return firsts, shapes, largest + STRETCH


@kernel
def pixel_places(starts: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    at = np.empty(starts[-1], np.uint32)
    for span in range(len(firsts)):
        first, target = firsts[span], pointer(at, starts[span])
        for step in range(starts[span + 1] - starts[span]):
            target[step] = first + step
    return at


@inlined
def _paint(canvas: np.ndarray, place: np.ndarray, level: np.ndarray, count: int, keep: int) -> None:
    for pixel in range(count):
        canvas[place[pixel]] = level[pixel] * keep


@inlined
def step_of(offsets: np.ndarray, number: int, shapes: np.ndarray, region: int) -> int:
    return (
        offsets[number, 0] * shapes[region, 3] + offsets[number, 1] * shapes[region, 4] + offsets[number, 2]
    )


@inlined
def fits(offsets: np.ndarray, number: int, shapes: np.ndarray, region: int) -> bool:
    return (
        (abs(offsets[number, 0]) < shapes[region, 0])
        & (abs(offsets[number, 1]) < shapes[region, 1])
        & (abs(offsets[number, 2]) < shapes[region, 2])
    )


@kernel
def runs(layout: Layout, levels: np.ndarray, tops: np.ndarray, offsets: np.ndarray, scratch: tuple) -> tuple:
    """For each region and offset, the level, length and count of each kind of run.

    A pixel's state is its level and its number within its run, so the table counts the runs that are at
    least so long, and no pixel need know whether it is the last.
    """
    canvas, table, shift = pointer(scratch[0], 0), pointer(scratch[1], 0), scratch[2]
    size, longer = 1, 1 << shift
    for region in range(len(tops)):
        most = tops[region] * max(
            layout.shapes[region, 0], layout.shapes[region, 1], layout.shapes[region, 2]
        )
        size += min(layout.edges[region + 1] - layout.edges[region], most) * len(offsets)
    edges, values, counts = (
        np.zeros(len(tops) * len(offsets) + 1, np.int64),
        np.empty((2, size), np.int32),
        np.empty(size),
    )
    greys, lengths, found, end = pointer(values, 0), pointer(values, size), pointer(counts, 0), 0
    for region in range(len(tops)):
        first = layout.edges[region]
        count, place, level = (
            layout.edges[region + 1] - first,
            pointer(layout.at, first),
            pointer(levels, first),
        )
        for number in range(len(offsets)):
            earlier = pointer(canvas, -abs(step_of(offsets, number, layout.shapes, region)))
            for pixel in range(count):
                own, state = np.int64(level[pixel]), np.int64(earlier[place[pixel]])
                goes_on = scalar(-np.int64(state & longer - 1 == own))  # a branch would be mispredicted
                state = own + ((state - own) & goes_on) + longer
                canvas[place[pixel]] = state
                table[state] += 1
            for grey in range(1, tops[region] + 1):
                state = grey + longer
                while table[state]:
                    total = table[state] - table[state + longer]
                    greys[end], lengths[end], found[end] = grey, state >> shift, total
                    end += total != 0
                    table[state] = 0
                    state += longer
            edges[region * len(offsets) + number + 1] = end
        _paint(canvas, place, level, count * (region + 1 < len(layout.shapes)), 0)
    return edges, values[0, :end], values[1, :end], counts[:end]


@kernel
def neighbours(
    layout: Layout,
    levels: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    tolerance: int,
    zeros: np.ndarray,
) -> np.ndarray:
    """Rows: Σ weight over a pixel's neighbours within `tolerance` of it; Σ level over all; their number."""
    result, work = np.empty((3, len(levels)), np.uint16), np.empty(5 * STRETCH, np.uint16)
    canvas, near, total = pointer(zeros, 0), pointer(work, 0), pointer(work, STRETCH)
    low, width, present = pointer(work, 2 * STRETCH), pointer(work, 3 * STRETCH), pointer(work, 4 * STRETCH)
    for region in range(len(layout.shapes)):
        first = layout.edges[region]
        count, place, level = (
            layout.edges[region + 1] - first,
            pointer(layout.at, first),
            pointer(levels, first),
        )
        nears, totals = pointer(result, first), pointer(result, len(levels) + first)
        numbers = pointer(result, 2 * len(levels) + first)
        _paint(canvas, place, level, count, 1)
        pixel = 0
        while pixel < count:
            start = np.int64(place[pixel])
            own = pointer(canvas, start)
            for x in range(STRETCH):
                near[x] = total[x] = present[x] = 0
                low[x] = max(np.int16(np.int16(own[x]) - np.int16(tolerance)), np.int16(1))
                width[x] = own[x] + tolerance - low[x]
            for number in range(len(offsets)):
                if fits(offsets, number, layout.shapes, region):
                    other, weight = (
                        pointer(own, step_of(offsets, number, layout.shapes, region)),
                        weights[number],
                    )
                    for x in range(STRETCH):
                        value = other[x]
                        near[x] += weight if np.uint16(value - low[x]) <= width[x] else np.uint16(0)
                        total[x] += value
                        present[x] += min(value, np.uint16(1))
            while pixel < count and place[pixel] - start < STRETCH:
                x = place[pixel] - start
                if pixel + 8 <= count and x + 8 <= STRETCH and place[pixel + 7] - place[pixel] == 7:
                    store(nears, pixel, load(near, x, 8))
                    store(totals, pixel, load(total, x, 8))
                    store(numbers, pixel, load(present, x, 8))
                    pixel += 8
                    continue
                nears[pixel], totals[pixel], numbers[pixel] = near[x], total[x], present[x]
                pixel += 1
        _paint(canvas, place, level, count * (region + 1 < len(layout.shapes)), 0)
    keep_alive(work)
    return result


@kernel
def edge_distances(layout: Layout, in_depth: bool, zeros: np.ndarray) -> np.ndarray:
    """The city-block steps from each pixel to the nearest one outside: along its span, then in two sweeps."""
    distances, canvas, span = np.empty(len(layout.at), np.int32), pointer(zeros, 0), 0
    starts = layout.starts
    for region in range(len(layout.shapes)):
        first, row = span, layout.shapes[region, 4]
        plane = layout.shapes[region, 3] if in_depth else row
        while starts[span] < layout.edges[region + 1]:
            start, length = layout.firsts[span], np.int32(starts[span + 1] - starts[span])
            own, above, before = (
                pointer(canvas, start),
                pointer(canvas, start - row),
                pointer(canvas, start - plane),
            )
            for x in range(length):
                along = min(np.int32(x), np.int32(length - 1 - x))
                own[x] = 1 + min(along, min(above[x], before[x]))
            span += 1
        for back in range(span - 1, first - 1, -1):
            start, found = layout.firsts[back], pointer(distances, starts[back])
            own, below, after = (
                pointer(canvas, start),
                pointer(canvas, start + row),
                pointer(canvas, start + plane),
            )
            for x in range(starts[back + 1] - starts[back]):
                found[x] = own[x] = min(own[x], np.int32(1 + min(below[x], after[x])))
        pixel = layout.edges[region]
        _paint(
            canvas, pointer(layout.at, pixel), pointer(distances, pixel), layout.edges[region + 1] - pixel, 0
        )
    return distances


@kernel
def tones(edges: np.ndarray, levels: np.ndarray, around: np.ndarray, top: int) -> tuple:
    """From `neighbours`, each region's levels with their pixels and their Σ abs(level − neighbours' mean)."""
    size, sums = min(len(levels), (len(edges) - 1) * top) + 1, np.zeros(2 * top + 2)
    new_edges, greys, found = np.zeros_like(edges), np.empty(size, np.int32), np.empty((2, size))
    level, total, near = pointer(levels, 0), pointer(around, len(levels)), pointer(around, 2 * len(levels))
    table, met, end = pointer(sums, 0), pointer(greys, 0), 0
    for region in range(len(edges) - 1):
        for pixel in range(edges[region], edges[region + 1]):
            if near[pixel]:
                own = met[end] = np.int64(level[pixel])
                end += table[2 * own] == 0
                table[2 * own] += 1
                table[2 * own + 1] += abs(own - total[pixel] / near[pixel])
        for entry in range(new_edges[region], end):
            own = met[entry]
            found[0, entry], found[1, entry] = table[2 * own], table[2 * own + 1]
            table[2 * own] = table[2 * own + 1] = 0
        new_edges[region + 1] = end
    keep_alive(sums)
    return new_edges, greys[:end], found[0, :end], found[1, :end]
