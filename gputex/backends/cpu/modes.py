"""The modified run-length counter. `gputex/features/mrl.py` says what its words mean.

It slides a run-length matrix and its signal. Only the stretch of levels that the window holds is filtered.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer, scalar
from gputex.backends.cpu.lanes import aligned_zeros, greatest, load, multiply_add, select, splat, store, total
from gputex.backends.cpu.run_marks import (
    ALONE,
    CELL,
    CHANGES,
    ENTERING,
    LEAVING,
    LEVEL,
    STRETCH,
    Marks,
    list_changes,
    mark_runs,
)
from gputex.backends.cpu.sliding import Sweep
from gputex.core.counting import Counting

LANES = 8
MARGIN = 64  # zeros before and after a signal's halves, for the longest filter
ROW = 128 + 2 * MARGIN + LANES


@inlined
def _change_run(cells: Pointer, change: Pointer, sign: int) -> None:
    """A cell holds 256 × count + 255 − length, so that the greatest is the commonest and shortest."""
    cell = np.int64(change[CELL])
    cells[cell] += 256 * sign
    cells[cell - 1] -= 256 * sign * (1 - change[ALONE])


@inlined
def _place(level: int) -> int:
    """A signal's even and odd samples lie in two rows, so that decimating reads whole vectors."""
    return (level - 1 & 1) * ROW + (level - 1 >> 1)


@inlined
def _filter(
    samples: Pointer, filters: Pointer, taps: int, first: int, end: int, approx: Pointer, detail: Pointer
) -> None:
    zero = splat(0.0, LANES)
    store(approx, first - LANES, zero)
    store(detail, first - LANES, zero)
    for at in range(first, end, LANES):
        low = high = zero
        for tap in range(taps):
            sample = load(samples, _place(2 * at + 2 - tap), LANES)
            low = multiply_add(splat(filters[tap], LANES), sample, low)
            high = multiply_add(splat(filters[taps + tap], LANES), sample, high)
        store(approx, at, low)
        store(detail, at, high)


@inlined
def _summarise(
    band: Pointer, first: int, end: int, length: int, tie: float, numbers: Pointer, words: Pointer, pitch: int
) -> None:
    """`band` holds F from `first` to `end`, which are multiples of LANES; it is zero elsewhere."""
    zero = splat(0.0, LANES)
    moment = squared_moment = lag0 = lag1 = lag2 = lag3 = lag4 = lag5 = zero
    peaks, last = splat(-np.inf, LANES), splat(length + 0.5, LANES)
    for at in range(first, end, LANES):
        value, u = load(band, at, LANES), load(numbers, at, LANES)
        weighted = u * value
        moment = moment + weighted
        squared_moment = multiply_add(weighted, weighted, squared_moment)
        peaks = select(u < last, select(value > peaks, value, peaks), peaks)
        lag0 = multiply_add(value, value, lag0)
        lag1 = multiply_add(value, load(band, at - 1, LANES), lag1)
        lag2 = multiply_add(value, load(band, at - 2, LANES), lag2)
        lag3 = multiply_add(value, load(band, at - 3, LANES), lag3)
        lag4 = multiply_add(value, load(band, at - 4, LANES), lag4)
        lag5 = multiply_add(value, load(band, at - 5, LANES), lag5)

    peak = greatest(peaks)
    if first > 0 or end < length:
        peak = max(peak, 0.0)
    threshold, earliest = (
        splat(peak - tie, LANES),
        splat(-(end + 1.0), LANES),
    )  # negated, to take the greatest
    for at in range(end - LANES, first - 1, -LANES):
        earliest = select(load(band, at, LANES) > threshold, zero - load(numbers, at, LANES), earliest)
    peak_at = 1.0 if first > 0 and peak < tie else -greatest(earliest)

    sums = (total(moment), total(squared_moment), peak, peak_at)
    lags = (total(lag0), total(lag1), total(lag2), total(lag3), total(lag4), total(lag5))
    for word, value in enumerate(sums + lags):
        words[word * pitch] = value


@cache
def _mode_kernel(lanes: int, taps: int, tie: float) -> Any:
    """A level's cells are one vector of `lanes`, by length; place 0 is unused."""

    @kernel
    def slide_modes(
        marks: Marks, spans: np.ndarray, bank: np.ndarray, empty_cells: np.ndarray, cell_bins: np.ndarray,
        work: np.ndarray, out: np.ndarray,
    ) -> None:  # fmt: skip
        levels, pitch = len(cell_bins) - 1, out.shape[1]
        length = (levels + taps - 1) // 2
        cells, samples, numbers = (
            pointer(cell_bins, 0),
            pointer(work, MARGIN),
            pointer(work, 4 * ROW + MARGIN),
        )
        approx, detail = pointer(work, 2 * ROW + MARGIN), pointer(work, 3 * ROW + MARGIN)
        for span in range(len(spans)):
            for level in range(levels + 1):
                store(cells, level * lanes, load(pointer(empty_cells, 0), 0, lanes))
            work[:2] = 0
            lowest, highest = levels, 0
            for x in range(1 - marks.width, spans[span, 2]):
                step = (x + marks.width - 1) % STRETCH
                if step == 0:
                    list_changes(marks, spans[span, 0], x, min(x + STRETCH, spans[span, 2]), lanes)
                for edge in range(len(marks.edges)):
                    if x > 0:
                        _change_run(cells, pointer(marks.changes, edge * CHANGES + LEAVING + step), -1)
                    _change_run(cells, pointer(marks.changes, edge * CHANGES + ENTERING + step), 1)
                for side in range(LEAVING if x > 0 else ENTERING, CHANGES, ENTERING):
                    for edge in range(len(marks.edges)):
                        level = scalar(pointer(marks.changes, edge * CHANGES + side + step)[LEVEL])
                        if level:
                            best = greatest(load(cells, level * lanes, lanes))
                            samples[_place(level)] = (best >> 8) * (255 - (best & 255))
                            lowest, highest = min(lowest, level), max(highest, level)
                if x < 0:
                    continue

                while lowest < highest and samples[_place(lowest)] == 0:
                    lowest += 1
                while lowest < highest and samples[_place(highest)] == 0:
                    highest -= 1
                first = (lowest - 1) // 2 // LANES * LANES
                end = (min(length, (highest + taps - 1) // 2) + LANES - 1) // LANES * LANES
                _filter(samples, pointer(bank, 0), taps, first, end, approx, detail)
                words = pointer(out, spans[span, 1] + x)
                _summarise(approx, first, end, length, tie, numbers, words, pitch)
                _summarise(
                    detail, first, end, length, tie, numbers, pointer(words, len(out) // 2 * pitch), pitch
                )

    return slide_modes


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    bank = counting.tables["filter"].astype(float)  # in which whole sums are exact too
    lanes = 1 << max(counting.window).bit_length()
    empty_cells = (255 - np.arange(lanes)).astype(np.int32)
    cells = aligned_zeros((counting.levels + 1, lanes), np.int32)
    work = aligned_zeros((5, ROW), np.float64)  # the signal's two rows, the two bands, and u
    work[4] = np.arange(ROW) - MARGIN + 1
    slide = _mode_kernel(lanes, bank.shape[1], counting.constants["tie"])
    for group, offsets in enumerate(counting.groups):
        slide(
            mark_runs(sweep, offsets, counting.window),
            sweep.spans,
            bank,
            empty_cells,
            cells,
            work,
            words[group],
        )
