"""Runs a counter over the wanted stretches of a tile's rows, then the formulas over its words."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from itertools import chain
from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import inlined, kernel, pointer
from gputex.backends.cpu.pointwise import run_program
from gputex.core.counting import FIXED_BITS, Counting
from gputex.core.settings import Offset, Window
from gputex.core.tracing import Number, Program, as_traced, load

_NO_SPANS = np.empty((0, 3), np.int64)


class Sweep(NamedTuple):
    """What a counter slides over. Each counter module has `count(counting, sweep, words)`.

    It may also have `lone_counter(counting, spread)`, which gives a `LoneCounter` if that is faster.
    """

    levels: np.ndarray  # flat and padded
    spans: np.ndarray  # (first window's centre in `levels`, its place in the tile, number of windows)
    strides: tuple[int, int, int]  # of z, y and x in `levels`
    wanted: np.ndarray  # (frame, z, y, x)
    padded_shape: tuple[int, ...]  # z, y, x

    def distance(self, offset: Offset) -> int:
        return offset[0] * self.strides[0] + offset[1] * self.strides[1] + offset[2]

    def wanted_windows(self) -> tuple[np.ndarray, np.ndarray]:
        """Their centres in `levels` and their places in the tile, if the spans bridge no gap."""
        (centres, places, lengths), wanted = self.spans.T, np.flatnonzero(self.wanted)
        return wanted + np.repeat(centres - places, lengths), wanted

    def window_pixels(self, window: Window) -> np.ndarray:
        """For each (z, y, x) of a window, how far it lies from the centre."""
        return np.tensordot(self.strides, np.indices(window), 1) - np.dot(self.strides, np.array(window) // 2)


class Spread(NamedTuple):
    """How the wanted windows of a tile lie."""

    windows: int
    stretches: int  # of neighbours along x
    pixels: int  # of the tile with its halo


# Writes the same words as `count`, for windows with the given centres, side by side.
LoneCounter = Callable[[Counting, Sweep, np.ndarray, np.ndarray], None]


@inlined
def row_origin(frame: int, z: int, y: int, shape: tuple, padded: tuple) -> int:
    """Where a row of a tile starts in its flat, padded levels."""
    slice_at = frame * padded[0] + z + (padded[0] - shape[1]) // 2
    return (slice_at * padded[1] + y + (padded[1] - shape[2]) // 2) * padded[2] + (padded[2] - shape[3]) // 2


@kernel
def _find_spans(wanted: np.ndarray, padded: tuple, longest_gap: int) -> np.ndarray:
    """Sliding over a short gap is cheaper than filling a new window after it."""
    frames, depth, height, width = wanted.shape
    spans = np.empty((frames * depth * height * (width // (longest_gap + 2) + 1), 3), np.int64)
    count = 0
    for row in range(frames * depth * height):
        frame, z, y = row // (depth * height), row // height % depth, row % height
        line = wanted[frame, z, y]
        origin = row_origin(frame, z, y, wanted.shape, padded)
        start, last = -1, -longest_gap - 2
        for x in range(width):
            if line[x]:
                if x - last > longest_gap + 1:
                    start = x
                    spans[count, 0], spans[count, 1] = origin + x, row * width + x
                    count += 1
                last = x
                spans[count - 1, 2] = x - start + 1
    return spans[:count]


@kernel
def find_tracks(wanted: np.ndarray, padded: tuple, longest_gap: int, columns: int) -> np.ndarray:
    """Blocks that cover `wanted`: (first centre in the levels, its place in the tile, columns, rows)."""
    frames, depth, height, width = wanted.shape
    tracks = np.empty(
        (frames * depth * -(-width // columns) * (height // (longest_gap + 2) + 1), 4), np.int64
    )
    count = 0
    for slice_at in range(frames * depth):
        frame, z = slice_at // depth, slice_at % depth
        for start in range(0, width, columns):
            top, bottom, left, right = 0, -longest_gap - 2, 0, 0
            for y in range(height):
                line = wanted[frame, z, y]
                first, last = start, min(start + columns, width) - 1
                while first <= last and not line[first]:
                    first += 1
                while first < last and not line[last]:
                    last -= 1
                if first > last:
                    continue
                if y - bottom > longest_gap + 1:
                    top, left, right = y, first, last
                    count += 1
                bottom, left, right = y, min(left, first), max(right, last)
                tracks[count - 1, 0] = row_origin(frame, z, top, wanted.shape, padded) + left
                tracks[count - 1, 1] = (slice_at * height + top) * width + left
                tracks[count - 1, 2], tracks[count - 1, 3] = right - left + 1, bottom - top + 1
    return tracks[:count]


def forwards(offset: Offset) -> Offset:
    """The offset or its opposite: the one along which a window slides, or else its layers are read."""
    z, y, x = offset
    return offset if (x, z, y) >= (0, 0, 0) else (-z, -y, -x)


def anchor_box(offset: Offset, window: Window) -> list[range]:
    """For z, y and x, the places from a window's centre at which a pair with this offset can start."""
    return [
        range(max(0, -step) - side // 2, side // 2 + 1 - max(0, step))
        for step, side in zip(offset, window, strict=True)
    ]


def cut_rows(box: list[range], longest: int) -> np.ndarray:
    """A box as stretches along x: the (z, y, x) at which each starts, and its length."""
    zs, ys, xs = (np.arange(own.start, own.stop) for own in box)
    starts = np.stack(np.meshgrid(zs, ys, xs[::longest], indexing="ij"), -1).reshape(-1, 3)
    return np.column_stack([starts, np.minimum(longest, box[2].stop - starts[:, 2])])


@lru_cache(maxsize=256)
def wide_logs(counting: Counting) -> tuple[np.ndarray, np.ndarray]:
    """The tables of c·log c and of its steps as int64. In 32 bits the first may wrap around."""
    steps = np.array(counting.tables.get("log_step", []), np.int64)
    return np.cumulative_sum(steps, include_initial=True), steps


@lru_cache(maxsize=256)
def _finishing_program(counting: Counting) -> Program:
    def evaluate(group: int) -> tuple[Number, list[Number]]:
        first = group * counting.word_count
        counted, features = counting.formulas(
            lambda name, index: load("words", counting.word_type, first + counting.first_word(name) + index)
        )
        reals = [own * 2.0**-FIXED_BITS if own.dtype == np.int64 else own for own in features]
        return as_traced(counted, bool), reals

    if counting.averaged:
        count: Number = 0.0
        totals: list[Number] = [0.0] * len(counting.planes[0])
        for counted, features in map(evaluate, range(len(counting.groups))):
            count = count + counted.astype(np.float32)
            totals = [
                total + np.where(counted, value, 0.0) for total, value in zip(totals, features, strict=True)
            ]
        rows = [[total / count for total in totals]]
    else:
        groups = map(evaluate, range(len(counting.groups)))
        rows = [[np.where(counted, value, np.nan) for value in features] for counted, features in groups]
    stores = zip(chain(*counting.planes), chain(*rows), strict=True)
    return Program.storing(
        (("out", plane, as_traced(value, np.float32)) for plane, value in stores if plane >= 0), True
    )


@kernel
def _centres(places: np.ndarray, shape: tuple, padded: tuple) -> np.ndarray:
    centres = np.empty_like(places)
    for number, place in enumerate(places):
        row, x = divmod(place, shape[3])
        frame, z = divmod(row // shape[2], shape[1])
        centres[number] = row_origin(frame, z, row % shape[2], shape, padded) + x
    return centres


@kernel
def _spread(values: np.ndarray, places: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    """Writes `values` to their rising `places` in some planes, and NaN elsewhere."""
    _, frames, depth, height, width = out.shape
    for plane in planes:
        value, number, first = pointer(values, plane * values.shape[1]), 0, 0
        for frame, z, y in np.ndindex(frames, depth, height):
            at = plane * out.strides[0] + frame * out.strides[1] + z * out.strides[2] + y * out.strides[3]
            row = pointer(out, at // out.itemsize)
            for x in range(width):
                row[x] = np.nan
            while number < len(places) and places[number] < first + width:
                row[places[number] - first] = value[number]
                number += 1
            first += width


def _room_for_words(counting: Counting, windows: int) -> np.ndarray:
    # An odd number of cache lines to a plane keeps the planes of one pixel out of each other's way.
    pitch = (-(-windows // 8) | 1) * 8
    return np.empty((len(counting.groups), counting.word_count, pitch), counting.word_type)


def _count_apart(count: LoneCounter, counting: Counting, sweep: Sweep, out: np.ndarray) -> None:
    """The wanted windows' words and features lie side by side, and only then go to their places."""
    places = np.flatnonzero(sweep.wanted)
    words = _room_for_words(counting, len(places))
    count(counting, sweep, _centres(places, sweep.wanted.shape, sweep.padded_shape), words)
    planes, row = [plane for plane in chain(*counting.planes) if plane >= 0], (-1, 1, 1, 1, words.shape[2])
    features = np.empty((max(planes) + 1, words.shape[2]), np.float32)
    arrays = {"words": words, "wanted": np.arange(words.shape[2]) < len(places), "out": features}
    run_program(_finishing_program(counting), {name: own.reshape(row) for name, own in arrays.items()}, {})
    _spread(features, places, np.array(planes), out)


def slide(counting: Counting, levels: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    *_, height, width = levels.shape
    counter = import_module(f"gputex.backends.cpu.{counting.counter}")
    sweep = Sweep(levels.reshape(-1), _NO_SPANS, (height * width, width, 1), wanted[0], levels.shape[2:])
    if hasattr(counter, "lone_counter") and (windows := np.count_nonzero(flat := wanted.ravel())) < flat.size:
        spread = Spread(int(windows), int(np.count_nonzero(flat[1:] > flat[:-1])) + 1, levels.size)
        if count := counter.lone_counter(counting, spread):
            _count_apart(count, counting, sweep, out)
            return
    spans = _find_spans(wanted[0], levels.shape[2:], counting.window[2] // 2 * counting.incremental)
    counter.count(counting, sweep._replace(spans=spans), words := _room_for_words(counting, wanted.size))
    planes = words.reshape(-1, words.shape[2])[:, : wanted.size].reshape(-1, *wanted.shape[1:])
    run_program(_finishing_program(counting), {"words": planes, "wanted": wanted, "out": out}, {})
