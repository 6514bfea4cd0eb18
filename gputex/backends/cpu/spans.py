"""Finding the spans of a label image, and copying the pixels under them."""

from __future__ import annotations

import numpy as np

from gputex.backends.compiling import inlined, keep_alive, kernel, pointer, scalar
from gputex.core.levels import FRACTION_BITS, level_of

_HALF = FRACTION_BITS // 2
_level_of = inlined(level_of)


@inlined
def _any(label: np.ndarray, count: int) -> bool:
    anything = False
    for at in range(count):
        anything |= label[at] != 0
    return anything


@kernel
def find(labels: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """In flat rows, the (row, x, length) of each run of one label other than 0, and that label."""
    rows, most = len(labels) // width, 0
    used, near = np.zeros(rows, np.bool_), False
    for row in range(rows):
        if row % 16 == 0:  # most of a scan has no label, and long loops pass it fastest
            near = _any(pointer(labels, row * width), min(16, rows - row) * width)
        label = pointer(labels, row * width)
        if near and _any(label, width):
            used[row] = True
            changes = np.int32(1)
            for x in range(1, width):
                changes = np.int32(changes + np.int32(label[x] != label[x - 1]))
            most += int(changes)
    places, names, end = np.empty((3, most), np.int32), np.empty(most, labels.dtype), 0
    words = np.zeros(width // 8 + 1, np.uint64)
    flags = words.view(np.uint8)
    flags[width], changed = 1, pointer(flags, 0)
    for row in range(rows):
        if not used[row]:
            continue
        label, start = pointer(labels, row * width), 0
        for x in range(1, width):
            changed[x] = np.uint8(label[x] != label[x - 1])
        for word in range(len(words)):
            if words[word]:  # eight pixels without a change are passed at once
                for x in range(8 * word, 8 * word + 8):
                    if changed[x]:
                        places[0, end], places[1, end], places[2, end] = row, start, x - start
                        names[end] = label[start]
                        end += label[start] != 0
                        start = x
    keep_alive(words)
    return places[:, :end], names[:end]


@kernel
def boxes(places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    found = np.zeros((len(edges) - 1, 3, 2), np.int64)
    for region in range(len(found)):
        for axis in range(3 * (edges[region] < edges[region + 1])):
            start, stop = places[axis, edges[region]], 0
            for span in range(edges[region], edges[region + 1]):
                start = min(start, places[axis, span])
                stop = max(stop, places[axis, span] + (places[3, span] if axis == 2 else 1))
            found[region, axis, 0], found[region, axis, 1] = start, stop
    return found


@kernel
def whole_rows(planes: int, height: int, width: int) -> np.ndarray:
    places = np.zeros((4, planes * height), np.int32)
    for row in range(planes * height):
        places[0, row], places[1, row], places[3, row] = row // height, row % height, width
    return places


@kernel
def gather(dense: np.ndarray, corner: tuple, places: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`dense` is (plane, y, x) from `corner` on. Span k goes to the result from starts[k] on."""
    packed, (_, height, width) = np.empty(starts[-1], dense.dtype), dense.shape
    for span in range(places.shape[1]):
        row = (places[0, span] - corner[0]) * height + places[1, span] - corner[1]
        source = pointer(dense, row * width + places[2, span] - corner[2])
        target = pointer(packed, starts[span])
        for x in range(places[3, span]):
            target[x] = source[x]
    return packed


@inlined
def _halves(number: int) -> tuple:
    return np.int32(scalar(number >> _HALF)), np.int32(scalar(number & (1 << _HALF) - 1))


@kernel
def to_levels_on_line(values: np.ndarray, slope: int, intercept: int, levels: int) -> np.ndarray:
    """`level_on_line`. Bytes take the line in halves, since AVX2 multiplies only 32 bits."""
    found, value = np.empty(len(values), np.uint16), pointer(values, 0)
    (high_slope, low_slope), (high_start, low_start) = _halves(slope), _halves(intercept)
    halved = values.itemsize == 1 and 256 * abs(slope) + abs(intercept) < 1 << 30 + _HALF
    for at in range(len(values) * halved):
        low = np.int32(np.int32(value[at] * low_slope + low_start) >> _HALF)
        level = np.int32(np.int32(value[at] * high_slope + high_start + low) >> _HALF)
        found[at] = min(max(level, np.int32(1)), np.int32(levels))
    for at in range(len(values) * (not halved)):
        level = np.int32(np.int64(value[at]) * slope + intercept >> FRACTION_BITS)
        found[at] = min(max(level, np.int32(1)), np.int32(levels))
    return found


@kernel
def to_levels(edges: np.ndarray, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """`level_of`, with a column of its arguments for each region."""
    levels = np.empty(len(values), np.uint16)
    for region in range(len(edges) - 1):
        low, gain, width, top = scales[0, region], scales[1, region], scales[2, region], scales[3, region]
        value, level = pointer(values, edges[region]), pointer(levels, edges[region])
        for at in range(edges[region + 1] - edges[region]):
            level[at] = np.int32(_level_of(np.float64(value[at]), low, gain, width, top))
    return levels
