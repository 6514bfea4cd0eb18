"""The counter that orders each window's values. `gputex/features/stats/ranks.py` says what its words mean.

A sorting network has no branches, so it sorts many small windows at once. Invalid pixels are +inf, and end up
last. A large window slides, and keeps its values in a tree of counts.
"""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import Pointer, inlined, kernel, pointer
from gputex.backends.cpu import count_tree
from gputex.backends.cpu.gathering import LANES, Windows, gather, wanted_windows
from gputex.backends.cpu.lanes import (
    Vector,
    absolute,
    aligned_zeros,
    as_reals,
    like,
    load,
    most,
    select,
    store,
    total,
)
from gputex.backends.cpu.networks import PART, sort
from gputex.backends.cpu.sliding import Sweep
from gputex.core.counting import Counting
from gputex.core.settings import Window

ACROSS = 8  # lanes that share one window
COUNT, MOMENTS, PERCENTILES, WORDS = 0, 1, 7, 12
MEDIAN, LOW, HIGH = PERCENTILES + 2, WORDS, WORDS + 1  # the last two bound the robust deviation's values


@inlined
def _sort(copies: Pointer, pixels: int, network: np.ndarray, values: Pointer) -> None:
    for pixel in range(pixels):
        store(values, pixel * PART, load(copies, pixel * LANES, PART))
    sort(values, pointer(network, 0), len(network))


@inlined
def _between(below: float, above: float, twentieths: int) -> float:
    """Exact between integers, and at a value itself, which a factor of 20 could round."""
    step = (above - below) * twentieths
    return (below * 20 + step) / 20 if step else below


@inlined
def _pick(values: Pointer, pixels: int, percentiles: np.ndarray, words: Pointer) -> None:
    """Writes each lane's count and percentiles, which are multiples of 5."""
    count = like(load(words, 0, PART), 0)
    for pixel in range(pixels):
        valid = as_reals(load(values, pixel * PART, PART), count) < like(count, np.inf)
        count = count + select(valid, like(count, 1), like(count, 0))
    store(words, COUNT * PART, count)
    for lane in range(PART):
        own, word = pointer(values, lane), pointer(words, lane)
        last = max(int(word[COUNT * PART]) - 1, 0)
        for number in range(len(percentiles)):
            rank, part = divmod(last * percentiles[number] // 5, 20)
            below, above = np.float64(own[rank * PART]), np.float64(own[min(rank + 1, last) * PART])
            word[(PERCENTILES + number) * PART] = _between(below, above, part)
        word[LOW * PART], word[HIGH * PART] = own[(last + 9) // 10 * PART], own[9 * last // 10 * PART]


@inlined
def _plus(sums: tuple[Vector, Vector], term: Vector, plain: bool) -> tuple[Vector, Vector]:
    """Kahan's sum and its excess. Equal terms round alike, which the kurtosis could not bear in float32."""
    if plain:
        return sums[0] + term, sums[1]
    term = term - sums[1]
    after = sums[0] + term
    return after, after - sums[0] - term


@inlined
def _joined(sums: Vector, shared: bool) -> Vector:
    return like(sums, total(sums)) if shared else sums


@inlined
def _add_up(values: Pointer, rows: int, words: Pointer, lanes: int) -> None:
    """Values are measured from the median, so that a flat window has no deviation at all.

    Each of PART lanes is a window, or ACROSS lanes share one.
    """
    median, shared = load(words, MEDIAN * lanes, lanes), lanes == ACROSS
    low, high = load(words, LOW * lanes, lanes), load(words, HIGH * lanes, lanes)
    zero, one, infinity = like(median, 0), like(median, 1), like(median, np.inf)
    whole_total = from_median = inner_total = inner_count = zero
    for row in range(rows):
        value = as_reals(load(values, row * lanes, lanes), zero)
        shifted, outer = select(value < infinity, value - median, zero), (value < low) | (value > high)
        whole_total, from_median = whole_total + shifted, from_median + absolute(shifted)
        inner_total = inner_total + select(outer, zero, shifted)
        inner_count = inner_count + select(outer, zero, one)
    inner_count = most(_joined(inner_count, shared), one)
    mean = _joined(whole_total, shared) / load(words, COUNT * lanes, lanes)
    inner_mean = _joined(inner_total, shared) / inner_count
    squares = cubes = fourths = zero, zero
    from_mean = robust = zero
    for row in range(rows):
        value = as_reals(load(values, row * lanes, lanes), zero)
        deviation = select(value < infinity, value - median - mean, zero)
        square = deviation * deviation
        squares, cubes = _plus(squares, square, shared), _plus(cubes, square * deviation, shared)
        fourths, from_mean = _plus(fourths, square * square, shared), from_mean + absolute(deviation)
        robust = robust + select((value < low) | (value > high), zero, absolute(value - median - inner_mean))
    robust = robust / inner_count
    for number, sums in enumerate((squares[0], cubes[0], fourths[0], from_mean, from_median, robust)):
        store(words, (MOMENTS + number) * lanes, _joined(sums, shared))


@kernel
def _rank_windows(
    windows: Windows, network: np.ndarray, percentiles: np.ndarray, room: tuple, out: np.ndarray
) -> None:
    pixels, pitch = len(windows.pixels), out.shape[1]
    values, words = pointer(room[0], 0), pointer(room[1], 0)
    for first in range(0, len(windows.places), LANES):
        copies, count = gather(windows, first)
        for start in range(0, count, PART):
            _sort(pointer(copies, start), pixels, network, values)
            _pick(values, pixels, percentiles, words)
            _add_up(values, pixels, words, PART)
            for lane in range(min(PART, count - start)):
                result = pointer(out, windows.places[first + start + lane])
                for word in range(WORDS):
                    result[word * pitch] = words[word * PART + lane]


@inlined
def _add_up_reals(texels: Pointer, rows: np.ndarray, side: int, room: np.ndarray, words: Pointer) -> None:
    """Running sums of floats would depend on where the window set out, so it is added up anew."""
    values = pointer(room, 0)
    for row in range(len(rows)):
        source = pointer(texels, rows[row])
        for at in range(0, side, ACROSS):  # what a copy writes too much, the next one replaces
            store(values, row * side + at, load(source, at, ACROSS))
    store(values, len(rows) * side, like(load(values, 0, ACROSS), np.inf))
    _add_up(values, -(-len(rows) * side // ACROSS), words, ACROSS)


@kernel
def _slide_windows(
    tree: count_tree.Tree, wanted: tuple, percentiles: np.ndarray, reals: tuple | None, room: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    words, (centres, places) = pointer(room, 0), wanted
    lanes, values = load(words, 0, ACROSS), pointer(tree.values, 0)
    for window in range(len(centres)):
        count = count_tree.move(tree, centres[window - 1] if window else -1, centres[window])
        low = high = middle = 0
        for number in range(len(percentiles)):
            rank, part = divmod(max(count - 1, 0) * percentiles[number] // 5, 20)
            below = above = count_tree.key_at(tree, rank)
            if part:
                above = count_tree.key_at(tree, rank + 1)
            percentile = _between(values[below], values[above], part)
            store(words, (PERCENTILES + number) * ACROSS, like(lanes, percentile))
            low, high = low if number else above, below
            middle = below + above if PERCENTILES + number == MEDIAN else middle
        for word, known in ((COUNT, float(count)), (LOW, values[low]), (HIGH, values[high])):
            store(words, word * ACROSS, like(lanes, known))
        if reals is None:
            for number, exact in enumerate(count_tree.deviations(tree, middle, low, high)):
                words[(MOMENTS + number) * ACROSS] = exact
        else:
            _add_up_reals(pointer(reals[0], centres[window]), tree.rows, tree.side, reals[1], words)
        for word in range(WORDS):
            out[word, places[window]] = words[word * ACROSS]


def slides(window: Window) -> bool:
    """Whether that costs less than sorting. The tile has no say, since the two ways round differently."""
    return math.prod(window) > 256 and window[2] >= 5


def count(counting: Counting, sweep: Sweep, words: np.ndarray) -> None:
    percentiles, whole = counting.tables["percentile"], bool(counting.constants["whole"])
    if slides(counting.window):
        tree = count_tree.empty_tree(sweep, counting.window, whole)
        copy = aligned_zeros((math.prod(counting.window) + ACROSS,), counting.texel_type)
        reals = None if whole else (np.pad(sweep.levels, (0, ACROSS)), copy)
        shared = aligned_zeros((HIGH + 1, ACROSS), np.float64)
        _slide_windows(tree, sweep.wanted_windows(), percentiles, reals, shared, words[0])
        return
    windows = wanted_windows(sweep, counting.window, counting.texel_type)
    values = aligned_zeros((len(windows.pixels), PART), counting.texel_type)
    room = values, aligned_zeros((HIGH + 1, PART), counting.word_type)
    _rank_windows(windows, counting.tables["network"], percentiles, room, words[0])
