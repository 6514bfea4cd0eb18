"""Weighted sums along an axis. Every element sees the same operations, wherever it lies in the array."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding as llvm
from numba import types
from numba.extending import intrinsic

from gputex.backends.compiling import inlined, kernel, pointer
from gputex.backends.cpu.lanes import like, load, multiply_add, store
from gputex.core.taps import Taps
from gputex.core.types import Array

# Narrower registers get narrower vectors, so that all the sums stay in registers. No result changes.
VECTOR_BYTES = 64 if llvm.get_host_cpu_features().get("avx512f") else 32
GROUP = 4  # vectors that are summed side by side, to hide the latency of an addition
LONG = 48  # taps, beyond which it pays to turn rows so that their loads are aligned
TURNED = 16  # places at a time: rows of 512 or 1,024 pixels would otherwise evict each other from the cache
Address: TypeAlias = Any
Group: TypeAlias = tuple


@intrinsic
def _lanes_of(typing_context: Any, elements: Any) -> Any:
    count = VECTOR_BYTES * 8 // elements.dtype.bitwidth
    return types.literal(count)(elements), lambda context, *_: context.get_constant(types.int64, count)


# _lanes(array or address): how many of its elements a vector holds, as a constant.
_lanes: Any = _lanes_of


@inlined
def _group_at(source: Address, at: int) -> Group:
    lanes = _lanes(source)
    first, second = load(source, at, lanes), load(source, at + lanes, lanes)
    return first, second, load(source, at + 2 * lanes, lanes), load(source, at + 3 * lanes, lanes)


@inlined
def _added(sums: Group, weight: float, group: Group) -> Group:
    own = like(sums[0], weight)
    first, second = multiply_add(own, group[0], sums[0]), multiply_add(own, group[1], sums[1])
    return first, second, multiply_add(own, group[2], sums[2]), multiply_add(own, group[3], sums[3])


@inlined
def _keep(target: Address, sums: Group) -> None:
    lanes = _lanes(target)
    store(target, 0, sums[0])
    store(target, lanes, sums[1])
    store(target, 2 * lanes, sums[2])
    store(target, 3 * lanes, sums[3])


@inlined
def _sum_group(source: Address, step: int, weights: Address, taps: int, target: Address) -> None:
    """target[:width] = Σ weights[k] · source[k · step :][:width]."""
    zero = like(_group_at(source, 0)[0], 0)
    sums = zero, zero, zero, zero
    for tap in range(taps):
        sums = _added(sums, weights[tap], _group_at(source, tap * step))
    _keep(target, sums)


@inlined
def _sum_two(source: Address, weights: Address, taps: int, target: Address, following: Address) -> None:
    """Like `_sum_group` with a step of `width`, for a place and the next, which share their loads."""
    zero, width = like(_group_at(source, 0)[0], 0), GROUP * _lanes(source)
    second = zero, zero, zero, zero
    first = _added(second, weights[0], _group_at(source, 0))
    for tap in range(1, taps):
        group = _group_at(source, tap * width)
        first, second = _added(first, weights[tap], group), _added(second, weights[tap - 1], group)
    _keep(target, first)
    _keep(following, _added(second, weights[taps - 1], _group_at(source, taps * width)))


@inlined
def _put(sums: Address, count: int, target: Address, step: int, adding: bool) -> None:
    if adding:
        for at in range(count):
            target[at] += sums[at * step]
    else:
        for at in range(count):
            target[at] = sums[at * step]


@inlined
def _turn_in(rows: Address, length: int, count: int, line: Array, strip: Address, width: int) -> None:
    """strip[place, row] = rows[row, line[place]]."""
    for begin in range(0, len(line), TURNED):
        places, copy = pointer(line, begin), pointer(strip, begin * width)
        for row in range(count):
            source = pointer(rows, row * length)
            for at in range(min(TURNED, len(line) - begin)):
                copy[at * width + row] = source[max(places[at], 0)]


@kernel
def _across(
    array: Array, line: Array, starts: Array, weights: Array, out: Array, adding: bool, room: Array
) -> None:
    """Strips of neighbouring lines are copied to `room`, where they stay in the nearest cache."""
    outer, length, inner = array.shape
    lanes, width = _lanes(room), GROUP * _lanes(room)
    taps, row_step = weights.shape[1], weights.shape[1] * (len(weights) > 1)
    strip, sums, outputs = pointer(room, TURNED * width), pointer(room, 0), len(starts)
    # Along the last axis, a strip is made of rows.
    planes, lines, line_step = (outer, inner, 1) if inner > 1 else (1, outer, length)
    for plane in range(planes):
        for first in range(0, lines, width):
            count = min(width, lines - first)
            corner = pointer(array, plane * length * inner + first * line_step)
            if inner == 1:
                _turn_in(corner, length, count, line, strip, width)
            for place in range(len(line)):
                source, copy = pointer(corner, line[place] * inner), pointer(strip, place * width)
                if line[place] < 0:
                    for at in range(width):
                        copy[at] = 0
                elif inner > 1 and count == width:
                    for at in range(0, width, lanes):
                        store(copy, at, load(source, at, lanes))
                elif inner > 1:
                    for at in range(count):
                        copy[at] = source[at]
            result = pointer(out, plane * outputs * inner + first if inner > 1 else first * outputs)
            direct = inner > 1 and count == width and not adding
            for begin in range(0, outputs, TURNED):
                place, end = begin, min(begin + TURNED, outputs)
                while place < end:
                    source, row = pointer(strip, starts[place] * width), pointer(weights, place * row_step)
                    target = (
                        pointer(result, place * inner) if direct else pointer(sums, (place - begin) * width)
                    )
                    together = 2 if row_step == 0 and place + 1 < end else 1
                    if together == 2:
                        _sum_two(source, row, taps, target, pointer(target, inner if direct else width))
                    else:
                        _sum_group(source, width, row, taps, target)
                    place += together
                if inner == 1:
                    for at in range(count):
                        _put(
                            pointer(sums, at),
                            end - begin,
                            pointer(result, at * outputs + begin),
                            width,
                            adding,
                        )
                elif not direct:
                    for at in range(begin, end):
                        _put(
                            pointer(sums, (at - begin) * width), count, pointer(result, at * inner), 1, adding
                        )


@kernel
def _along(
    array: Array, line: Array, starts: Array, weights: Array, out: Array, adding: bool, room: Array
) -> None:
    """Along the last axis, with one row of weights."""
    length, outputs, taps = array.shape[1], len(starts), weights.shape[1]
    width = GROUP * _lanes(room)
    padded, sums = pointer(room, outputs + width), pointer(room, 0)
    # The line runs straight from `begin` to `end`.
    begin = end = len(line) // 2
    while end < len(line) and line[end] >= 0 and line[end] - end == line[begin] - begin:
        end += 1
    while 0 < begin < end and line[begin - 1] >= 0 and line[begin - 1] == line[begin] - 1:
        begin -= 1
    for row in range(len(array)):
        source = pointer(array, row * length)
        straight, copy = pointer(source, line[begin]), pointer(padded, begin)
        for at in range(end - begin):
            copy[at] = straight[at]
        for low, high in ((0, begin), (end, len(line))):
            for at in range(low, high):
                padded[at] = source[line[at]] if line[at] >= 0 else 0
        for at in range(0, outputs, width):
            _sum_group(pointer(padded, at), 1, pointer(weights, 0), taps, pointer(sums, at))
        _put(sums, outputs, pointer(out, row * outputs), 1, adding)


def weigh(array: np.ndarray, axis: int, taps: Taps, out: np.ndarray, adding: bool) -> None:
    outer, inner = math.prod(array.shape[:axis]), math.prod(array.shape[axis + 1 :])
    width = GROUP * VECTOR_BYTES // array.itemsize
    in_rows = inner == 1 and len(taps.weights) == 1 and taps.weights.size <= LONG
    room = np.zeros(
        2 * (len(taps.line) + 2 * width) if in_rows else (len(taps.line) + TURNED + 1) * width, array.dtype
    )
    room = room[-room.ctypes.data % VECTOR_BYTES // array.itemsize :]
    lines = array.reshape(outer, -1, inner).view()
    lines.flags.writeable = False  # so that a read-only array needs no second compilation
    weights = np.array(taps.weights, array.dtype, order="C")
    (_along if in_rows else _across)(lines, taps.line, taps.starts, weights, out.reshape(-1), adding, room)
