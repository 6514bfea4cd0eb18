"""The values of a sliding window, in a tree of counts, so that a step costs as much as the window's side.

A value's key is its rank in the tile or, for integers of up to 16 bits, its distance from the tile's least. A
node packs the number of the pixels under it with the sum of their keys. All is in integers, so no result
depends on the tile, or on the way that the window came.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gputex.backends.compiling import inlined, pointer, scalar
from gputex.backends.cpu.sliding import Sweep
from gputex.core.settings import Window

BITS, CHILDREN = 4, 16  # of a node
CLEARED = 16  # nodes, in the time that it takes to remove one pixel
SUM_BITS = 46  # the count lies above
ONE = 1 << SUM_BITS


class Tree(NamedTuple):
    keys: np.ndarray  # of the tile's pixels; -1 if invalid
    values: np.ndarray  # of each key
    rows: np.ndarray  # where each row of a window starts, from its centre
    side: int  # the length of a row
    nodes: np.ndarray
    tiers: np.ndarray  # where each starts in `nodes`, from the leaves up
    sums: np.ndarray  # the root; Σ key², Σ key³ and Σ key⁴, which may wrap around; about Σ key⁴ / 2¹⁶


def empty_tree(sweep: Sweep, window: Window, whole: bool) -> Tree:
    valid = sweep.levels < np.inf
    keys, found = np.full(len(valid), -1, np.int32), sweep.levels[valid]
    if whole and found.size:
        values = np.arange(int(found.min()), int(found.max()) + 1)
        keys[valid] = found - found.min()
    else:
        values, keys[valid] = np.unique(found + 0, return_inverse=True)  # that makes -0 into 0
    depth = max(1, -(-(len(values) - 1).bit_length() // BITS))
    sizes = ((len(values) >> BITS * np.arange(1, depth + 1)) + 1) * CHILDREN
    edges, rows = np.cumulative_sum(sizes, include_initial=True), sweep.window_pixels(window)[..., 0]
    nodes, sums = np.zeros(edges[-1], np.int64), np.zeros(5, np.int64)
    return Tree(keys, values.astype(float), rows.flatten(), window[2], nodes, edges[:-1], sums)


@inlined
def _add_columns(tree: Tree, first: int, columns: int, sign: int) -> None:
    keys, rows, nodes = pointer(tree.keys, first), pointer(tree.rows, 0), pointer(tree.nodes, 0)
    tiers, root, squares, cubes, fourths, rough = pointer(tree.tiers, 0), 0, 0, 0, 0, 0
    for column in range(columns):
        for row in range(len(tree.rows)):
            key = scalar(keys[rows[row] + column])
            if key >= 0:
                weight, square = sign * (ONE + key), key * key
                root, squares, cubes = root + ONE + key, squares + square, cubes + square * key
                fourths, rough = fourths + square * square, rough + (square >> 8) * (square >> 8)
                for tier in range(len(tree.tiers)):
                    nodes[tiers[tier] + key] += weight
                    key = scalar(key >> BITS)
    sums = pointer(tree.sums, 0)
    for number, change in enumerate((root, squares, cubes, fourths, rough)):
        sums[number] += sign * change


@inlined
def move(tree: Tree, start: int, end: int) -> int:
    """Takes the window from one centre, or from -1, to a later one. Returns its number of valid pixels."""
    columns = tree.side if start < 0 else min(end - start, tree.side)
    if 2 * columns > tree.side and len(tree.nodes) < CLEARED * len(tree.rows) * tree.side:
        tree.nodes[:], tree.sums[:], start, columns = 0, 0, -1, tree.side
    for first, sign in ((start, -1), (end + tree.side - columns, 1)):
        if first >= 0:
            _add_columns(tree, first, columns, sign)
    return tree.sums[0] >> SUM_BITS


@inlined
def key_at(tree: Tree, rank: int) -> int:
    """The key of the pixel that has `rank` others before it."""
    key, limit = 0, (rank + 1) * ONE
    for tier in range(len(tree.tiers) - 1, -1, -1):
        key *= CHILDREN
        children, running, before = pointer(tree.nodes, tree.tiers[tier] + key), 0, 0
        for child in range(CHILDREN - 1):
            running += children[child]
            key, before = key + (running < limit), running if running < limit else before
        limit -= before & -ONE
    return key


@inlined
def _below(tree: Tree, key: int) -> int:
    """The packed count and sum of the keys below one of the tile's."""
    packed = 0
    for tier in range(len(tree.tiers)):
        children = pointer(tree.nodes, tree.tiers[tier] + (key & -CHILDREN))
        for child in range(CHILDREN):
            packed += children[child] & -(child < key % CHILDREN)
        key >>= BITS
    return packed


@inlined
def _distances(tree: Tree, start: int, end: int, above: int, under: int) -> float:
    """Σ abs(key − above / under) over the pixels between two results of `_below`."""
    split = _below(tree, -(-above // under))
    upper, lower = end - split, split - start
    sums, counts = upper % ONE - lower % ONE, (upper >> SUM_BITS) - (lower >> SUM_BITS)
    return (sums * under - counts * above) / under


@inlined
def _moved_powers(count: float, first: float, second: float, third: float, fourth: float, by: float) -> tuple:
    """From the sums of the powers of x, those of the second to fourth of x − by."""
    return (
        second - by * (2 * first - by * count),
        third - by * (3 * second - by * (3 * first - by * count)),
        fourth - by * (4 * third - by * (6 * second - by * (4 * first - by * count))),
    )


@inlined
def deviations(tree: Tree, middle: int, low: int, high: int) -> tuple:
    """For integers: the sums of the deviations' second to fourth powers, those of the distances from the mean
    and from `middle` / 2, and the mean deviation of the keys from `low` to `high`.
    """
    root, squares, cubes, fourths, rough = tree.sums
    count, total = divmod(root, ONE)
    near = (2 * total + count) // (2 * count)  # from this integer to the mean, little cancels
    second, third, wrapped = _moved_powers(count, total, squares, cubes, fourths, near)
    about = _moved_powers(count, total, squares, float(cubes), rough * 2.0**16, float(near))[2]
    fourth, first = wrapped + np.rint((about - wrapped) / 2.0**64) * 2.0**64, total - near * count
    powers = _moved_powers(count, first, second, float(third), fourth, first / count)

    start, end = _below(tree, low), _below(tree, high) + tree.nodes[high]
    inner, inner_total = divmod(end - start, ONE)
    robust = _distances(tree, start, end, inner_total, inner) / inner if inner > 0 else 0.0
    return (*powers, _distances(tree, 0, root, total, count), _distances(tree, 0, root, middle, 2), robust)
