"""Sums over the pieces of an array, and the distinct keys of each."""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import inlined, kernel, pointer
from gputex.backends.cpu.lanes import like, load
from gputex.backends.cpu.lanes import total as total_of

_LANES, _LONG = 16, 64  # a piece of so many is summed in vectors
SUMMARY = 5  # rows: the count, mean, variance, entropy and Σ count² of each piece
_LOGS = np.log2(np.maximum(np.arange(4096), 1))


@kernel
def sums(edges: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    totals = np.empty(len(edges) - 1)
    value = pointer(values, 0)
    for piece in range(len(totals)):
        at, end, even, odd = edges[piece], edges[piece + 1], 0.0, 0.0
        if end - at >= _LONG:
            vector = like(load(value, at, _LANES), 0)
            while at + _LANES <= end:
                terms = load(value, at, _LANES)
                vector = vector + (
                    terms if weights is None else terms * load(pointer(weights, 0), at, _LANES)
                )
                at += _LANES
            even = total_of(vector)
        while at + 1 < end:  # two chains of additions run side by side
            even += value[at] if weights is None else value[at] * pointer(weights, 0)[at]
            odd += value[at + 1] if weights is None else value[at + 1] * pointer(weights, 0)[at + 1]
            at += 2
        if at < end:
            even += value[at] if weights is None else value[at] * pointer(weights, 0)[at]
        totals[piece] = even + odd
    return totals


@inlined
def summarise_into(edges: np.ndarray, values: np.ndarray, counts: np.ndarray, found: np.ndarray) -> None:
    """Most counts are small whole numbers, whose logarithms are looked up."""
    value, count = pointer(values, 0), pointer(counts, 0)
    for piece in range(len(edges) - 1):
        total = first = squares = 0.0
        for at in range(edges[piece], edges[piece + 1]):
            total += count[at]
            first += count[at] * value[at]
            squares += count[at] * count[at]
        mean, whole, second, bits = first / total, math.log2(total), 0.0, 0.0
        for at in range(edges[piece], edges[piece + 1]):
            near = min(int(count[at]), len(_LOGS) - 1)
            bits += count[at] * (whole - (_LOGS[near] if near == count[at] else math.log2(count[at])))
            second += count[at] * (value[at] - mean) ** 2
        found[0, piece], found[1, piece], found[2, piece] = total, mean, second / total
        found[3, piece] = 0.0 if edges[piece + 1] - edges[piece] == 1 else bits / total
        found[4, piece] = squares


@kernel
def summarise(edges: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    found = np.empty((SUMMARY, len(edges) - 1))
    summarise_into(edges, values, counts, found)
    return found


@kernel
def distinct(edges: np.ndarray, keys: np.ndarray, counts: np.ndarray | None, totals: np.ndarray) -> tuple:
    """Each piece's keys in the order met, and their total counts, which are above 0. `totals` is zeros."""
    size = min(len(keys), (len(edges) - 1) * len(totals)) + 1
    new_edges, new_keys, new_counts = np.zeros_like(edges), np.empty(size, np.int32), np.empty(size)
    key, total, met, end = pointer(keys, 0), pointer(totals, 0), pointer(new_keys, 0), 0
    for piece in range(len(edges) - 1):
        for at in range(edges[piece], edges[piece + 1]):
            own = key[at]
            met[end] = own
            end += total[own] == 0
            total[own] += 1.0 if counts is None else pointer(counts, 0)[at]
        for at in range(new_edges[piece], end):
            pointer(new_counts, 0)[at] = total[met[at]]
            total[met[at]] = 0
        new_edges[piece + 1] = end
    return new_edges, new_keys[:end], new_counts[:end]
