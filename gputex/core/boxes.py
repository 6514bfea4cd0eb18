"""Boxes in an array, and the ways to cut one into batches."""

import itertools
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from gputex.core.types import Array

Region = tuple[slice, ...]  # one slice, with a start and a stop, for each axis


BATCH_BYTES = {"numpy": 32 << 20, "cuda": 512 << 20}  # of working memory, for each backend
# Of a block that is passed over several times: it fits the CPU's level-2 cache, or hides a launch's cost.
CACHE_BYTES = {"numpy": 512 << 10, "cuda": 256 << 20}
BLOCK_BYTES = 64 << 20  # of the maps that are written, or sent between processes, as one
MOST_BLOCK_PIXELS = 1 << 22


def split(region: Region, extents: tuple[int, ...]) -> Iterator[Region]:
    """Cuts `region` into nearly equal pieces of at most `extents`, in reading order."""
    cuts = []
    for axis, most in zip(region, extents, strict=True):
        length = axis.stop - axis.start
        pieces = -(-length // most)
        edges = [axis.start + length * piece // pieces for piece in range(pieces + 1)]
        cuts.append([slice(start, stop) for start, stop in itertools.pairwise(edges)])
    return itertools.product(*cuts)


def extents_of(region: Region) -> tuple[int, ...]:
    return tuple([axis.stop - axis.start for axis in region])


def leading_extents(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The extents of a contiguous block of at most `size` elements of an array."""
    extents: list[int] = []
    for length in reversed(shape):
        extents.insert(0, max(1, min(length, size)))
        size //= length
    return tuple(extents)


def block_extents(frame_shape: tuple[int, ...], maps: int, ndim: int) -> tuple[int, ...]:
    """Whole frames or a tile of one, with `maps` values a pixel. The same on any machine, for resuming."""
    pixels = max(1, min(MOST_BLOCK_PIXELS, BLOCK_BYTES // (4 * maps)))
    most = [1] * (len(frame_shape) - ndim) + list(frame_shape[-ndim:])
    if math.prod(most) <= pixels:
        most = list(leading_extents(frame_shape, pixels))
    while math.prod(most) > pixels:
        # Thin in z, since slices are often decoded whole.
        axis = max(range(-ndim, 0), key=lambda axis: (most[axis] - 1) * (3 if axis == -3 else 1))
        most[axis] = most[axis] * 7 // 8
    # Nearly equal blocks, since a store pads the last one.
    return tuple(-(-length // -(-length // side)) for length, side in zip(frame_shape, most, strict=True))


def grid(shape: tuple[int, ...], extents: tuple[int, ...]) -> list[Region]:
    """Cuts an array at the multiples of `extents`, in reading order."""
    axes = zip(shape, extents, strict=True)
    return list(
        itertools.product(*([slice(at, min(at + step, n)) for at in range(0, n, step)] for n, step in axes))
    )


def whole(shape: tuple[int, ...]) -> Region:
    return tuple(slice(0, length) for length in shape)


def moved(box: Region, origin: Region, sign: int = 1) -> Region:
    """A box that is given from the corner of `origin`, in the whole array; with a sign of -1, the reverse."""
    shifts = (sign * axis.start for axis in origin)
    return tuple(slice(own.start + by, own.stop + by) for own, by in zip(box, shifts, strict=True))


def overlap(first: Region, second: Region) -> Region | None:
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return box if all(axis.start < axis.stop for axis in box) else None


def batch_length(item_bytes: int, backend: str = "numpy") -> int:
    """How many pixels, rows or frames make a batch, if each takes `item_bytes` of working memory."""
    return max(1, BATCH_BYTES[backend] // item_bytes)


def cache_length(item_bytes: int, backend: str = "numpy") -> int:
    """How many items make a block that can be passed over several times at full speed."""
    return max(1, CACHE_BYTES[backend] // item_bytes)


def batches(shape: tuple[int, ...], item_bytes: int, backend: str = "numpy") -> Iterator[Region]:
    """Cuts an array into contiguous batches, in reading order."""
    return split(whole(shape), leading_extents(shape, batch_length(item_bytes, backend)))


def bounding_box(wanted: Array) -> Region | None:
    """The least box that holds every true element, or None if there is none."""
    box = []
    while wanted.ndim:
        used = np.flatnonzero(wanted.reshape(len(wanted), -1).any(axis=1)).tolist()
        if not used:
            return None
        box.append(slice(used[0], used[-1] + 1))
        wanted = cast(Array, wanted[box[-1]].any(axis=0))
    return tuple(box)
