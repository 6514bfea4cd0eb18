"""Sorting networks. They have no branches, so they sort each lane of some vectors at once."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from gputex.backends.compiling import Pointer, inlined, pointer
from gputex.backends.cpu.lanes import load, ordered, store

PART = 16  # lanes whose values stay in the first cache while they are sorted, and whose sums fit in registers


def sorting_network(size: int) -> np.ndarray:
    """Batcher's merge exchange: the (lower, upper) places to put in order, one pair after another."""
    top, stages = 1 << (size - 1).bit_length() - 1, []
    for bit in (top >> shift for shift in range(top.bit_length())):
        gaps = [(top >> shift) - bit for shift in range(top.bit_length()) if top >> shift > bit]
        for gap, side in [(bit, 0), *((gap, bit) for gap in gaps)]:
            lower = np.flatnonzero(np.arange(size - gap) & bit == side)
            stages.append(np.stack([lower, lower + gap], axis=1).astype(np.uint16))
    return np.concatenate(stages)


@lru_cache(maxsize=16)
def networks_up_to(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The networks for 0 to `size` places, one after another, and where each starts."""
    pairs = sorting_network(size)
    each = [pairs[pairs[:, 1] < places] for places in range(size + 1)]  # as if the others held +inf
    return np.concatenate(each), np.cumulative_sum([len(own) for own in each], include_initial=True)


@inlined
def sort(values: Pointer, network: Pointer, pairs: int) -> None:
    """Puts vectors of PART floats in rising order."""
    for pair in range(pairs):
        lower, upper = (
            pointer(values, network[2 * pair] * PART),
            pointer(values, network[2 * pair + 1] * PART),
        )
        lesser, greater = ordered(load(lower, 0, PART), load(upper, 0, PART))
        store(lower, 0, lesser)
        store(upper, 0, greater)
