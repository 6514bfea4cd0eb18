"""The runs of windows that lie too far apart to slide from one to the next.

Each pixel adds the row of the table of `runs.py` for its level and its place in its run.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from gputex.backends.compiling import keep_alive, kernel, pointer, scalar
from gputex.backends.cpu.lanes import least, like, load, splat, store, widen
from gputex.backends.cpu.run_corners import level_repeats, write_words
from gputex.backends.cpu.run_marks import LANES, Marks, longest_runs
from gputex.backends.cpu.sliding import anchor_box, cut_rows
from gputex.core.settings import Offset, Window


@lru_cache(maxsize=256)
def _shapes(steps: tuple[Offset, ...], window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Kept apart from the strides, which differ from tile to tile where windows are scattered."""
    rows = cut_rows(anchor_box((0, 0, 0), window), LANES)
    pixels = rows[:, None, :3] + np.array(window) // 2 + np.outer(np.arange(LANES), (0, 0, 1))
    return rows, longest_runs(pixels, np.array(steps)[:, None, None], window).astype(np.uint16)


def _stretches(offsets: tuple[Offset, ...], window: Window, strides: tuple[int, ...], size: int) -> tuple:
    """Rows of (place from the centre, the same in the marks' lengths, pixels); and each pixel's longest run.

    Runs are followed towards lower addresses, as far as the window reaches.
    """
    steps = tuple((-z, -y, -x) if np.dot(strides, (z, y, x)) > 0 else (z, y, x) for z, y, x in offsets)
    rows, rooms = _shapes(steps, window)
    stretches = np.empty((len(offsets), len(rows), 3), np.int64)
    stretches[..., 0], stretches[..., 2] = rows[:, :3] @ strides, rows[:, 3]
    stretches[..., 1] = stretches[..., 0] + 2 * size * np.arange(len(offsets))[:, None]
    return stretches.reshape(-1, 3), rooms.reshape(-1, LANES)


@cache
def _kernel(lanes: int, level_lanes: int) -> Any:
    row, count_lanes = lanes + level_lanes // 4, level_lanes or 1

    @kernel
    def count_lone_runs(
        marks: Marks, centres: np.ndarray, stretches: np.ndarray, rooms: np.ndarray, table: np.ndarray,
        narrow_table: np.ndarray, out: np.ndarray,
    ) -> None:  # fmt: skip
        listed, spill = np.empty(len(stretches) * LANES, np.uint16), np.empty(lanes, np.int64)
        weights, new_runs = pointer(table, -row), pointer(narrow_table, 4 * (lanes - row))
        cells, weight_words, pitch = pointer(listed, 0), len(out) - (level_lanes > 0), out.shape[1]
        for window in range(len(centres)):
            level, length = pointer(marks.levels, centres[window]), pointer(marks.lengths, centres[window])
            pixels = 0
            for number in range(len(stretches)):  # what passes a stretch's end, the next one replaces
                stretch = pointer(stretches, 3 * number)
                own = load(level, stretch[0], LANES)
                run = least(
                    widen(load(length, stretch[1], LANES)), load(pointer(rooms, 0), number * LANES, LANES)
                )
                store(cells, pixels, own * like(own, table.shape[1]) + run)
                pixels += stretch[2]
            totals, counts = splat(0, lanes), splat(np.uint16(0), count_lanes)
            for pixel in range(pixels):
                totals = totals + load(weights, scalar(cells[pixel]) * row, lanes)
                if level_lanes:
                    counts = counts + load(new_runs, scalar(cells[pixel]) * row * 4, count_lanes)
            write_words(totals, spill, weight_words, pointer(out, window), pitch)
            if level_lanes:
                pointer(out, window)[weight_words * pitch] = level_repeats(counts)
        keep_alive(listed, spill)

    return count_lone_runs


def count_lone_runs(
    marks: Marks, centres: np.ndarray, offsets: tuple[Offset, ...], window: Window, strides: tuple[int, ...],
    table: np.ndarray, lanes: int, out: np.ndarray,
) -> None:  # fmt: skip
    stretches = _stretches(offsets, window, strides, len(marks.levels))
    count = _kernel(lanes, 4 * (table.shape[2] - lanes))
    count(marks, centres, *stretches, table, table.view(np.uint16), out)
