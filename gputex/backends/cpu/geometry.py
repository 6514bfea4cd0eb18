"""The CPU's side of `backends/geometry.py`."""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import keep_alive, kernel, pointer

_NEVER = 1 << 40


@kernel
def count_cubes(
    edges: np.ndarray, keys: np.ndarray, places: np.ndarray, rows: int, counts: np.ndarray
) -> None:
    """A line of cubes lies between `rows` rows of pixels, and changes only where one of their spans ends."""
    key, x, length = pointer(keys, 0), pointer(places, 2 * len(keys)), pointer(places, 3 * len(keys))
    scratch = np.empty(26, np.int64)
    firsts, ends = pointer(scratch, 0), pointer(scratch, 9)  # of the spans of the 3×3 rows around one
    at, stop = pointer(scratch, 18), pointer(scratch, 22)  # twice a span's number, plus 1 once it has begun
    for region in range(len(edges) - 1):
        span, last, count = edges[region], edges[region + 1], pointer(counts, region * counts.shape[1])
        for near in range(9):
            firsts[near] = span
        while span < last:
            for near in range(0 if rows == 4 else 3, 9 if rows == 4 else 6):
                wanted, found = key[span] + ((near // 3 - 1) << 32) + near % 3 - 1, firsts[near]
                while found < last and key[found] < wanted:
                    found += 1
                firsts[near] = found
                while found < last and key[found] == wanted:
                    found += 1
                ends[near] = found
            for own in range(rows):
                is_first = True  # a line is counted by the first of its rows that has pixels
                for row in range(rows):
                    near = 4 + 3 * ((row >> 1) - (own >> 1)) + (row & 1) - (own & 1)
                    at[row], stop[row] = 2 * firsts[near], 2 * ends[near]
                    is_first &= row >= own or at[row] == stop[row]
                state, before = 0, 0
                while is_first:
                    here, which = _NEVER, 0
                    for row in range(rows):
                        if at[row] < stop[row]:
                            change = x[at[row] >> 1] + (at[row] & 1) * length[at[row] >> 1]
                            which = 1 << row if change < here else which | (change == here) << row
                            here = min(here, change)
                    if which == 0:
                        break
                    for row in range(rows):
                        at[row] += which >> row & 1
                    if state:
                        count[state | state << rows] += here - before - 1
                    count[state | (state ^ which) << rows] += 1
                    state, before = state ^ which, here
            span = ends[4]
    keep_alive(scratch)


@kernel
def position_sums(edges: np.ndarray, places: np.ndarray, origins: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(edges) - 1, 9))
    for region in range(len(sums)):
        total = pointer(sums, 9 * region)
        for span in range(edges[region], edges[region + 1]):
            z, y = places[0, span] - origins[0, region], places[1, span] - origins[1, region]
            length = float(places[3, span])
            x = places[2, span] - origins[2, region] + (length - 1) / 2
            terms = (
                1.0 * z,
                1.0 * y,
                x,
                1.0 * z * z,
                1.0 * z * y,
                z * x,
                1.0 * y * y,
                y * x,
                x * x + (length**2 - 1) / 12,
            )
            for k in range(9):
                total[k] += length * terms[k]
    return sums


@kernel
def value_sums(edges: np.ndarray, places: np.ndarray, origins: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums, value = np.zeros((len(edges) - 1, 4)), pointer(values, 0)
    for region in range(len(sums)):
        for span in range(edges[region], edges[region + 1]):
            total = moment = 0.0
            for at in range(places[3, span] - 1, -1, -1):
                moment += total
                total += value[at]
            value = pointer(value, places[3, span])
            for axis in range(3):
                sums[region, axis] += total * (places[axis, span] - origins[axis, region])
            sums[region, 2] += moment
            sums[region, 3] += total
    return sums


@kernel
def ball_sums(
    dense: np.ndarray, places: np.ndarray, lines: np.ndarray, first_z: int, depth: int, sums: np.ndarray
) -> None:
    """Adds a ball's lines from the longest down, so that each is read once for a whole span."""
    planes, height, width = dense.shape
    reach, scratch, done = lines[0, 2], np.empty(width), 0
    column = pointer(scratch, 0)
    for span in range(places.shape[1]):
        plane, y, x, length = places[0, span], places[1, span], places[2, span], places[3, span]
        total, z, line = pointer(sums, done), (plane + first_z) % depth, 0
        for at in range(length + 2 * reach):
            column[at] = 0
        for half in range(reach, -1, -1):
            while line < len(lines) and lines[line, 2] == half:
                up, down = lines[line, 0], lines[line, 1]
                if 0 <= z + up < depth and 0 <= plane + up < planes and 0 <= y + down < height:
                    source = pointer(dense, ((plane + up) * height + y + down) * width + x - reach)
                    for at in range(reach - half, length + reach + half):
                        column[at] += source[at]
                line += 1
            left, right = pointer(column, reach - half), pointer(column, reach + half)
            for at in range(length):
                total[at] += left[at] + right[at] if half else left[at]
        done += length
    keep_alive(scratch)


@kernel
def inverse_distances(edges: np.ndarray, points: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    size = len(values)
    z, y, x = pointer(points, 0), pointer(points, size), pointer(points, 2 * size)
    plain, weighted = pointer(sums, 0), pointer(sums, size)
    for region in range(len(edges) - 1):
        for other in range(edges[region], edges[region + 1]):
            other_z, other_y, other_x, value = z[other], y[other], x[other], values[other]
            for at in range(edges[region], edges[region + 1]):
                square = (z[at] - other_z) ** 2 + (y[at] - other_y) ** 2 + (x[at] - other_x) ** 2
                weight = 1 / math.sqrt(square) if square > 0 else 0.0
                plain[at] += weight
                weighted[at] += weight * value
