"""The distinct values of each piece of an array, in rising order, with their counts."""

from __future__ import annotations

import numpy as np

from gputex.backends.compiling import keep_alive, kernel, pointer


@kernel
def by_counting(edges: np.ndarray, values: np.ndarray, least: np.ndarray, spans: np.ndarray) -> tuple:
    """Also says whether that worked: it does if each piece's values are whole steps from its least."""
    size, widest = 0, 0
    for piece in range(len(spans)):
        size += min(spans[piece], edges[piece + 1] - edges[piece])
        widest = max(widest, spans[piece])
    new_edges, found, counts, bins = (
        np.zeros_like(edges),
        np.empty(size),
        np.empty(size),
        np.zeros(widest, np.int64),
    )
    value, count, end = pointer(values, 0), pointer(bins, 0), 0
    for piece in range(len(spans)):
        low = least[piece]
        for at in range(edges[piece], edges[piece + 1]):
            step = int(value[at] - low)
            if low + step != value[at]:
                return False, new_edges, found, counts
            count[step] += 1
        for step in range(spans[piece]):
            if count[step]:
                found[end], counts[end], count[step] = low + step, count[step], 0
                end += 1
        new_edges[piece + 1] = end
    keep_alive(bins)
    return True, new_edges, found[:end], counts[:end]


@kernel
def of_sorted(edges: np.ndarray, values: np.ndarray) -> tuple:
    """Overwrites `values`."""
    new_edges, counts = np.zeros_like(edges), np.empty(len(values))
    value, count, end = pointer(values, 0), pointer(counts, 0), 0
    for piece in range(len(edges) - 1):
        last, run = np.nan, 0.0
        for at in range(edges[piece], edges[piece + 1]):
            is_new = value[at] != last
            end += is_new
            last, run = value[at], 1.0 if is_new else run + 1
            value[end - 1], count[end - 1] = last, run
        new_edges[piece + 1] = end
    return new_edges, values[:end], counts[:end]
