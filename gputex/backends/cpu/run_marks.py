"""Runs of equal levels: how they pass through a window's edges, and their lengths in a whole frame."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer
from gputex.backends.cpu.lanes import lane_numbers, like, load, select, splat, store, widen
from gputex.backends.cpu.sliding import Sweep, forwards
from gputex.core.settings import Offset, Window

LANES, BYTES = 16, 32
STRETCH = 64  # layers whose changes are listed at a time, with vector instructions
_ROW = STRETCH + LANES
# What is listed for each pixel: its run's cell, its level, and whether it is the only pixel of the run.
CELL, LEVEL, ALONE = 0, _ROW, 2 * _ROW
LEAVING, ENTERING, CHANGES = 0, 3 * _ROW, 6 * _ROW


@inlined
def _measure(level: Pointer, size: int, step: int, longest: int, length: Pointer) -> None:
    """How far each pixel's run goes by `step`, itself included; or any length from `longest` up.

    Each pass doubles the steps that have been followed, and reads only what it has not yet changed.
    """
    reach = abs(step)
    for at in range(0, size - reach, BYTES):
        same = load(level, at, BYTES) == load(level, at + reach, BYTES)
        one = splat(np.uint8(1), BYTES)
        store(length, at + reach * (step < 0), select(same, one + one, one))
    followed = 1
    while followed + 1 < longest and followed * reach < size:
        for done in range(0, size - followed * reach, BYTES):
            at = (
                done if step > 0 else (size - followed * reach - 1) // BYTES * BYTES - done + followed * reach
            )
            own, further = load(length, at, BYTES), load(length, at + followed * step, BYTES)
            store(length, at, select(own > like(own, followed), further + like(own, followed), own))
        followed *= 2


@kernel
def _mark(levels: np.ndarray, size: int, reach: int, longest: int, lengths: np.ndarray) -> None:
    """The lengths of runs towards lower addresses, and towards higher ones.

    A run may be followed past the end of a row; no window reaches there.
    """
    lengths[:] = 1
    for side in range(2 if reach else 0):
        found = pointer(lengths, side * lengths.shape[1])
        _measure(pointer(levels, 0), size, reach if side else -reach, longest, found)


def longest_runs(pixels: np.ndarray, steps: np.ndarray, window: Window) -> np.ndarray:
    """How many pixels a window has from each of `pixels` on, by its step. The last axis is (z, y[, x])."""
    sides = window[: pixels.shape[-1]]
    return np.where(steps, np.where(steps > 0, sides - pixels, pixels + 1), max(window)).min(axis=-1)


@lru_cache(maxsize=256)
def _edges(
    offsets: tuple[Offset, ...], window: Window, strides: tuple[int, int, int], size: int
) -> np.ndarray:
    """A row for each offset and pixel of a layer, which `list_changes` takes apart."""
    steps = np.array([forwards(offset) for offset in offsets])[:, None]
    pixels, members = np.indices(window[:2]).reshape(2, -1).T, 2 * np.arange(len(offsets))[:, None]
    edges, rises = np.empty((len(offsets), len(pixels), 6), np.int64), steps @ strides > 0
    edges[..., 0] = (pixels - np.array(window[:2]) // 2) @ strides[:2]
    edges[..., 1], edges[..., 2] = (members + ~rises) * size, (members + rises) * size
    edges[..., 3], edges[..., 4] = (longest_runs(pixels, sign * steps[..., :2], window) for sign in (-1, 1))
    edges[..., 5] = steps[..., 2]
    return edges.reshape(-1, 6)


class Marks(NamedTuple):
    levels: np.ndarray
    lengths: np.ndarray
    edges: np.ndarray
    changes: np.ndarray  # for each edge, CHANGES numbers
    width: int


def mark_runs(sweep: Sweep, offsets: tuple[Offset, ...], window: Window) -> Marks:
    levels = np.concatenate([sweep.levels, np.zeros(BYTES, np.uint16)])  # a last vector may pass the end
    lengths = np.empty((len(offsets), 2, len(levels)), np.uint8)
    for member, offset in enumerate(offsets):
        _mark(levels, len(sweep.levels), abs(sweep.distance(offset)), max(window), lengths[member])
    edges = _edges(offsets, window, sweep.strides, len(levels))
    return Marks(levels, lengths, edges, np.empty((len(edges), CHANGES), np.uint16), window[2])


@inlined
def _list(
    level: Pointer, run: Pointer, room: int, layers: int, count: int, cells_a_level: int, changes: Pointer
) -> None:
    for at in range(0, count, LANES):
        levels, length = load(level, at, LANES), widen(load(run, at, LANES))
        zero, one = like(levels, 0), like(levels, 1)
        for limit in (like(length, room), like(length, layers + at) + lane_numbers(length)):
            length = select(limit < length, limit, length)
        store(changes, CELL + at, levels * like(levels, cells_a_level) + length)
        store(changes, LEVEL + at, levels)
        store(changes, ALONE + at, select(length > one, zero, select(levels > zero, one, zero)))


@inlined
def list_changes(marks: Marks, centre: int, first: int, end: int, cells_a_level: int) -> None:
    """Lists the pixels that enter and leave as the window reaches each place from `first` to `end`.

    Places count from `centre`. The window starts empty at place −width, and nothing leaves until place 1.
    A cell is level × `cells_a_level` + the length in the window of the run that the pixel joins or leaves.
    """
    width, skipped = marks.width, max(0, 1 - first)
    for number in range(len(marks.edges)):
        edge, changes = pointer(marks.edges, 6 * number), pointer(marks.changes, CHANGES * number)
        place, back, ahead, crosses = edge[0], edge[1], edge[2], edge[5]
        longest = width if crosses else 255
        room_back, room_ahead = min(edge[3], longest), min(edge[4], longest)
        entering, leaving = pointer(changes, ENTERING), pointer(changes, LEAVING + skipped)
        at = centre + place + first + width // 2
        level, run = pointer(marks.levels, at), pointer(marks.lengths, back + at)
        layers = min(first + width, 255) if crosses else 255
        _list(level, run, room_back, layers, end - first, cells_a_level, entering)
        at += skipped - width
        level, run = pointer(marks.levels, at), pointer(marks.lengths, ahead + at)
        _list(level, run, room_ahead, 255, end - first - skipped, cells_a_level, leaving)
