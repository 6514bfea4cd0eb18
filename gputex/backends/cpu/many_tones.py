"""The two sums of tone difference that have no closed form, without a visit to each pair of many levels.

Their terms are positive, so float32 will do. A level that only other windows have adds exactly 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import Pointer, inlined, pointer
from gputex.backends.cpu.binning import LANES
from gputex.backends.cpu.lanes import (
    Vector,
    aligned_zeros,
    as_reals,
    greatest,
    least,
    like,
    load,
    most,
    multiply_add,
    select,
    store,
)
from gputex.backends.cpu.networks import PART, networks_up_to, sort

SIZE, WEIGHTED, LEVEL, STEP, ROW = 0, LANES, 2 * LANES, 2 * LANES + 1, 2 * LANES + PART


class Levels(NamedTuple):
    rows: np.ndarray  # for each level i that any window has: n, n s, then i and its step from the one before
    leans: np.ndarray  # room for i n
    networks: np.ndarray
    starts: np.ndarray  # of the network for each number of levels


def empty_levels(levels: int) -> Levels:
    rows, leans = (aligned_zeros((levels, width), np.float32) for width in (ROW, PART))
    return Levels(rows, leans, *networks_up_to(levels))


@inlined
def keep(levels: Levels, number: int, level: int, counts: Vector, tones: Vector) -> None:
    row = pointer(levels.rows, number * ROW)
    n = as_reals(counts, load(row, SIZE, LANES))
    store(row, SIZE, n)
    store(row, WEIGHTED, n * as_reals(tones, n))
    row[LEVEL], row[STEP] = level, level - row[LEVEL - ROW] if number else level


@inlined
def swing(levels: Levels, found: int, lane: int) -> Vector:
    """Σ abs(i n(i) − j n(j)). In sorted order, each gap lies between all below it and all above."""
    leans, starts = pointer(levels.leans, 0), pointer(levels.starts, found)
    zero = like(load(leans, 0, PART), 0)
    present, one = zero, like(zero, 1)
    for number in range(found):
        row: Pointer = pointer(levels.rows, number * ROW)
        n = load(row, SIZE + lane, PART)
        store(leans, number * PART, n * like(n, row[LEVEL]))
        present = present + least(n, one)
    sort(leans, pointer(levels.networks, 2 * starts[0]), starts[1] - starts[0])
    result = zero
    for number in range(1, found):
        gap = load(leans, number * PART, PART) - load(leans, (number - 1) * PART, PART)
        above = like(zero, found - number)
        result = multiply_add(gap, above * most(present - above, zero), result)
    return result


@inlined
def mixed(levels: Levels, found: int, lane: int) -> Vector:
    """Σ over j of n(j) s(j) Σ over i of abs(j − i) / (n(i) + n(j)).

    A window of N pixels has under √(2 N) different n(i). For each, Σ abs(j − i) is piecewise linear in j.
    """
    zero = like(load(pointer(levels.rows, 0), 0, PART), 0)
    one, none = like(zero, 1), like(zero, np.inf)
    result, size = zero, one
    while greatest(select(size < none, one, zero)):
        distances, slope, part, larger = zero, zero, zero, none
        for number in range(found):
            row: Pointer = pointer(levels.rows, number * ROW)
            member = select(load(row, SIZE + lane, PART) == size, one, zero)
            distances, slope = distances + member * like(zero, row[LEVEL]), slope - member
        for number in range(found):
            row = pointer(levels.rows, number * ROW)
            n = load(row, SIZE + lane, PART)
            distances = distances + like(zero, row[STEP]) * slope
            part = multiply_add(load(row, WEIGHTED + lane, PART) / (n + size), distances, part)
            slope = slope + select(n == size, one + one, zero)
            larger = least(larger, select(n > size, n, none))
        result, size = result + part, larger
    return result
