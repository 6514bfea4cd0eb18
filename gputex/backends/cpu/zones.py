"""Connected zones on the CPU, by union and find. A zone is known by its first pixel."""

from __future__ import annotations

from functools import cache

import numpy as np

from gputex.backends.compiling import inlined, keep_alive, kernel, pointer
from gputex.backends.cpu.region_counts import Layout
from gputex.core.settings import Offset


@cache
def needed_links(offsets: tuple[Offset, ...]) -> np.ndarray:
    """For each set of equal earlier neighbours, as bits, the numbers from 1 of those to join, 4 bits each.

    Neighbours that touch each other are joined already, so one of each cluster will do.
    """
    steps, sets = np.array(offsets), np.arange(1 << len(offsets))
    touching = (abs(steps[:, None] - steps).max(axis=2) <= 1) @ (1 << np.arange(len(steps)))
    grown = np.bitwise_or.reduce([(sets >> bit & 1) * own for bit, own in enumerate(touching)])
    links, left = np.zeros(len(sets), np.int64), sets.copy()
    while left.any():
        cluster = left & -left
        links = np.where(left > 0, links << 4 | np.bitwise_count(cluster - 1) + 1, links)
        for _ in offsets:
            cluster = grown[cluster] & left
        left &= ~cluster
    return links.astype(np.uint16)


@inlined
def _join(parent: np.ndarray, first: int, second: int) -> None:
    while parent[first] != first:
        parent[first] = parent[parent[first]]
        first = parent[first]
    while parent[second] != second:
        parent[second] = parent[parent[second]]
        second = parent[second]
    parent[max(first, second)] = min(first, second)


@kernel
def join_neighbours(layout: Layout, equal: np.ndarray, offsets: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Each pixel's parent, given the set of its equal neighbours at the earlier `offsets`."""
    parents, numbers = np.empty(len(equal), np.int32), np.empty(layout.size, np.int32)
    steps = np.zeros(16, np.int64)
    parent, canvas, step, place = (
        pointer(parents, 0),
        pointer(numbers, 0),
        pointer(steps, 0),
        pointer(layout.at, 0),
    )
    for region in range(len(layout.shapes)):
        plane, row = layout.shapes[region, 3], layout.shapes[region, 4]
        for number in range(len(offsets)):
            step[number + 1] = offsets[number, 0] * plane + offsets[number, 1] * row + offsets[number, 2]
        for pixel in range(layout.edges[region], layout.edges[region + 1]):
            own, links = pointer(canvas, place[pixel]), pointer(needed, 0)[pointer(equal, 0)[pixel]]
            own[0] = pixel
            parent[pixel] = own[0] = own[step[links & 15]]
            while links > 15:
                links >>= 4
                _join(parent, own[0], own[step[links & 15]])
    keep_alive(numbers, steps)
    return parents


@kernel
def join_links(count: int, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Each pixel's parent, given pairs of pixels that belong together."""
    parents = np.arange(count, dtype=np.int32)
    for link in range(len(firsts)):
        _join(pointer(parents, 0), firsts[link], seconds[link])
    return parents


@kernel
def number_zones(parents: np.ndarray) -> tuple:
    """Turns parents into zones' numbers, and adds each zone's first pixel and size."""
    firsts, sizes, count = np.empty(len(parents), np.int64), np.zeros(len(parents), np.int32), 0
    zone, first, size = pointer(parents, 0), pointer(firsts, 0), pointer(sizes, 0)
    for pixel in range(len(parents)):
        parent = zone[pixel]
        zone[pixel], first[count] = count, pixel
        zone[pixel] = zone[parent]
        size[zone[pixel]] += 1
        count += parent == pixel
    return parents, firsts[:count], sizes[:count]


@kernel
def lower(least: np.ndarray, numbers: np.ndarray, values: np.ndarray) -> None:
    """np.minimum.at, several times as fast."""
    own, number, value = pointer(least, 0), pointer(numbers, 0), pointer(values, 0)
    for pixel in range(len(numbers)):
        own[number[pixel]] = min(own[number[pixel]], value[pixel])
