"""The run-length counter. `gputex/features/glrlm/runs.py` says what its words mean.

An entering pixel makes a run of length b − 1 one of length b, and a leaving pixel does the reverse.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer, scalar
from gputex.backends.cpu.lanes import aligned_zeros, load, splat
from gputex.backends.cpu.lone_runs import count_lone_runs
from gputex.backends.cpu.run_corners import corners_are_faster, count_corners, level_repeats, write_words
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
from gputex.backends.cpu.sliding import LoneCounter, Spread, Sweep, wide_logs
from gputex.core.counting import Counting

LONE_COST, CORNER_COST = 0.6, 14  # of a lone window's pixel, and of a tile's when it is counted by corners


@inlined
def _count(change: Pointer, sign: int, sums: tuple, state: tuple, needs: tuple) -> tuple:
    """Updates (Σ n (n − 1) / 2 over the levels, Σ c log c over the cells, runs)."""
    repeats, logs, runs = sums
    level_counts, cell_counts, steps = state
    cell, level, alone = np.int64(change[CELL]), change[LEVEL], np.int64(change[ALONE])
    if needs[0]:
        before = level_counts[level]
        level_counts[level] = after = before + sign * alone
        repeats += before * alone if sign > 0 else -after * alone
    if needs[1] and level:
        runs += sign * alone
        gains, loses = (cell, cell - 1) if sign > 0 else (cell - 1, cell)
        if sign > 0 or not alone:
            logs += steps[cell_counts[gains]]
            cell_counts[gains] += 1
        if sign < 0 or not alone:
            cell_counts[loses] -= 1
            logs -= steps[cell_counts[loses]]
    return repeats, logs, runs


@cache
def _run_kernel(lanes: int, level_lanes: int, needs: tuple[bool, bool]) -> Any:
    """A cell's `lanes` words are added as one vector. `needs` asks for the repeats, and the entropy.

    With `level_lanes`, the words are followed by so many 16-bit counts of runs, one for each level.
    """
    row = lanes + level_lanes // 4
    binned = (needs[0] and not level_lanes, needs[1])
    count_lanes = level_lanes or 1

    @kernel
    def slide_runs(
        marks: Marks, spans: np.ndarray, table: np.ndarray, narrow_table: np.ndarray, log_table: np.ndarray,
        step_table: np.ndarray, level_bins: np.ndarray, cell_bins: np.ndarray, spill: np.ndarray,
        out: np.ndarray,
    ) -> None:  # fmt: skip
        weight_words, pitch = len(out) - needs[0] - needs[1], out.shape[1]
        weights = pointer(table, -row)  # lengths count from 1
        new_runs = pointer(narrow_table, 4 * (lanes - row))
        state = (pointer(level_bins, 0), pointer(cell_bins, -1), pointer(step_table, 0))
        for span in range(len(spans)):
            level_bins[:] = 0
            cell_bins[:] = 0
            totals, counts, sums = splat(0, lanes), splat(np.uint16(0), count_lanes), (0, 0, 0)
            for first in range(1 - marks.width, spans[span, 2], STRETCH):
                end = min(first + STRETCH, spans[span, 2])
                list_changes(marks, spans[span, 0], first, end, table.shape[1])
                for x in range(first, end):
                    changes = pointer(marks.changes, x - first)
                    for edge in range(len(marks.edges) if x > 0 else 0):
                        change = pointer(changes, edge * CHANGES + LEAVING)
                        totals = totals - load(weights, scalar(change[CELL]) * row, lanes)
                        if level_lanes:
                            counts = counts - load(new_runs, scalar(change[CELL]) * row * 4, count_lanes)
                        sums = _count(change, -1, sums, state, binned)
                    for edge in range(len(marks.edges)):
                        change = pointer(changes, edge * CHANGES + ENTERING)
                        totals = totals + load(weights, scalar(change[CELL]) * row, lanes)
                        if level_lanes:
                            counts = counts + load(new_runs, scalar(change[CELL]) * row * 4, count_lanes)
                        sums = _count(change, 1, sums, state, binned)
                    if x < 0:
                        continue
                    result = pointer(out, spans[span, 1] + x)
                    write_words(totals, spill, weight_words, result, pitch)
                    if needs[0]:
                        result[weight_words * pitch] = level_repeats(counts) if level_lanes else sums[0]
                    if needs[1]:
                        result[(len(out) - 1) * pitch] = log_table[sums[2]] - sums[1]

    return slide_runs


@lru_cache(maxsize=256)
def _padded_table(counting: Counting) -> tuple[np.ndarray, int, int]:
    """The table, its vectors' lanes, and the lanes of level counts after them.

    While the levels fit in a few registers, counting them there beats a histogram in memory.
    """
    *keys, count = counting.tables["run"].shape
    lanes, level_lanes = 1 << (count - 1).bit_length(), 0
    histogram = counting.histograms.get("level")
    if histogram and counting.levels <= 64 and histogram.capacity < 2**16:
        level_lanes = 32 if counting.levels <= 32 else 64
    table = aligned_zeros((*keys, lanes + level_lanes // 4), np.int64)
    table[..., :count] = counting.tables["run"]
    if level_lanes:
        table[1:, 0, lanes:].view(np.uint16)[...] = np.eye(counting.levels, level_lanes)
    return table, lanes, level_lanes


def _is_linear(counting: Counting) -> bool:
    """Whether the rows of the table give every word, so that no histogram need be kept."""
    in_rows = "level_repeats" not in counting.words or _padded_table(counting)[2] > 0
    return in_rows and "cell_entropy" not in counting.words


def lone_counter(counting: Counting, spread: Spread) -> LoneCounter | None:
    """Costs are in pixels that join or leave a sliding window."""
    depth, height, width = counting.window
    together = 2 * depth * height * min(spread.pixels, spread.windows + width // 2 * spread.stretches)
    if depth == 1 and len(counting.groups[0]) == 1:
        together = min(together, CORNER_COST * spread.pixels)
    is_faster = LONE_COST * spread.windows * (depth * height * width + 16) < together
    return _count_lone if is_faster and _is_linear(counting) else None


def _count_lone(counting: Counting, sweep: Sweep, centres: np.ndarray, words: np.ndarray) -> None:
    table, lanes, _ = _padded_table(counting)
    for group, offsets in enumerate(counting.groups):
        marks = mark_runs(sweep, offsets, counting.window)
        count_lone_runs(marks, centres, offsets, counting.window, sweep.strides, table, lanes, words[group])


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    table, lanes, level_lanes = _padded_table(counting)
    needs = ("level_repeats" in counting.words, "cell_entropy" in counting.words)
    level_bins = np.empty(counting.levels + 1, np.int64)
    cell_bins = np.empty(table[..., 0].size * needs[1], np.int32)
    spill = np.empty(lanes, np.int64)
    workspace = (table, table.view(np.uint16), *wide_logs(counting), level_bins, cell_bins, spill)
    cornered = counting.window[0] == 1 and _is_linear(counting)
    for group, offsets in enumerate(counting.groups):
        marks = mark_runs(sweep, offsets, counting.window)
        if cornered and corners_are_faster(sweep, marks, offsets, counting.window):
            count_corners(sweep, marks, offsets[0], counting.window, table, lanes, words[group])
        else:
            _run_kernel(lanes, level_lanes, needs)(marks, sweep.spans, *workspace, words[group])
