"""The co-occurrence counter. `gputex/features/glcm/pairs.py` says what its words mean.

Sums of weights are box sums, whatever the window. The histograms are in `pair_histograms.py`.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from gputex.backends.compiling import kernel, pointer
from gputex.backends.cpu.lone_pairs import count_lone, lone_cost
from gputex.backends.cpu.pair_bins import DIFFERENCE, FIELDS, FIRST_BIN, LANES, LOW, SUM
from gputex.backends.cpu.pair_histograms import histogram_slider
from gputex.backends.cpu.sliding import LoneCounter, Spread, Sweep, anchor_box
from gputex.core.counting import Counting

_INVALID = sum(first << 16 * field for field, first in enumerate(FIRST_BIN))  # the first four fields
# Roughly in cycles: a pixel's share of a box sum, and a pair that slides through one histogram's lanes.
BOX_COST, SLIDING_COST = 2.5, 14


@kernel
def _describe(levels: np.ndarray, distance: int, level_count: int, pairs: np.ndarray) -> None:
    """The pair that starts at each pixel. Invalid ones get the first bin of each histogram."""
    first = max(0, -distance)
    own, partner = pointer(levels, first), pointer(levels, first + distance)
    halves = pointer(pairs, 2 * first)
    for at in range(len(levels) - abs(distance)):
        low = np.int64(min(own[at], partner[at]))
        valid = np.int64(low > 0)
        high = np.int64(max(own[at], partner[at])) if valid else 0
        gap = high - low
        # Ordered by distance from the diagonal, the cells that images use lie close together.
        cell = (np.int32(gap) * np.int32(2 * level_count + 1 - gap) >> 1) + low
        halves[2 * at] = _INVALID + cell + ((low + high) << 16) + ((gap + valid) << 32) + (low << 48)
        halves[2 * at + 1] = FIRST_BIN[LOW] + high | (valid << (gap == 0)) << 16
    for at in range(abs(distance)):
        edge = pointer(pairs, 2 * (at if distance < 0 else len(levels) - 1 - at))
        edge[0], edge[1] = _INVALID, FIRST_BIN[LOW]


@kernel
def _add_box_sums(
    pairs: np.ndarray, field: int, weights: np.ndarray, box: np.ndarray,
    spans: np.ndarray, running: np.ndarray, out: np.ndarray, overwrite: bool,
) -> None:  # fmt: skip
    """Sums weights over each window's box of pairs, from an unsigned integral image, which may wrap."""
    corner, depth, height, width, z_stride, y_stride = box[0], box[1], box[2], box[3], box[4], box[5]
    keys, table = pointer(pairs, field), pointer(weights, -FIRST_BIN[field])
    above, below = pointer(running, 0), pointer(running, y_stride)
    for at in range(y_stride):
        above[at] = 0
    # Each sum stops before its own pixel. It runs on from row to row, since the corners subtract that part.
    size, before = len(pairs) // FIELDS, np.uint64(0)
    for at in range(size):
        below[at] = above[at] + before
        before += table[keys[at * FIELDS]]
    below[size] = above[size] + before
    for span in range(len(spans)):
        result = pointer(out, spans[span, 1])
        for z in range(max(depth, 1)):
            top = pointer(running, spans[span, 0] + corner + z * z_stride)
            bottom = pointer(top, height * y_stride)
            for x in range(spans[span, 2]):
                total = bottom[x + width] - bottom[x] - top[x + width] + top[x]
                result[x] = total if overwrite and z == 0 else result[x] + total


@lru_cache(maxsize=1024)
def _geometry(
    counting: Counting, group: int, strides: tuple[int, int, int], size: int
) -> tuple[list, np.ndarray]:
    """Each offset's box of pairs, and (corner, height, width) of every slice of those boxes."""
    boxes, sheets = [], []
    for member, offset in enumerate(counting.groups[group]):
        zs, ys, xs = anchor_box(offset, counting.window)
        if not (zs and ys and xs):
            boxes.append(np.array([0, 1, 0, 1, *strides[:2]]))  # of no height, so that its sums are 0
            continue
        corners = [z * strides[0] + ys.start * strides[1] + xs.start for z in zs]
        boxes.append(np.array([corners[0], len(zs), len(ys), len(xs), *strides[:2]]))
        sheets += [(member * size + corner, len(ys), len(xs)) for corner in corners]
    return boxes, np.array(sheets, np.int64).reshape(-1, 3)


def lone_counter(counting: Counting, spread: Spread) -> LoneCounter | None:
    depth, height, width = counting.window
    words = counting.words["sum"] + counting.words["difference"]
    overlap = 1 + (width - 1) / LANES
    slid = min(overlap * spread.pixels, overlap * spread.windows + spread.stretches * height * width)
    together = BOX_COST * (2 + depth * words) * spread.pixels
    together += SLIDING_COST * len(counting.histograms) * depth * slid
    return count_lone if spread.windows * lone_cost(counting) < together else None


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    size = len(sweep.levels)
    pairs = np.empty((len(counting.groups[0]), size * FIELDS), np.uint16)
    running = np.empty(size + sweep.strides[1] + 1, np.uint64)
    linear = [
        (field, np.ascontiguousarray(weights).view(np.uint64))
        for name, field in (("sum", SUM), ("difference", DIFFERENCE))
        for weights in counting.tables[name].T
    ]
    slide_histograms = histogram_slider(counting, sweep) if counting.histograms else None
    for group, offsets in enumerate(counting.groups):
        boxes, sheets = _geometry(counting, group, sweep.strides, size)
        for member, offset in enumerate(offsets):
            distance = max(-size, min(size, sweep.distance(offset)))
            _describe(sweep.levels, distance, counting.levels, pairs[member].view(np.int64))
            for word, lookup in enumerate(linear):
                sums = words[group, word].view(np.uint64)
                _add_box_sums(pairs[member], *lookup, boxes[member], sweep.spans, running, sums, member == 0)
        if slide_histograms:
            slide_histograms(pairs, sheets, words[group, len(linear) :])
