"""Finding the catheter: the flat, dark disc that scanners draw over its dead zone."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import ndimage

from gputex.core.errors import InputError
from gputex.core.settings import finite_number
from gputex.core.types import ValueRange
from gputex.ivus.pullback import FramesLike, Pullback, as_pullback

_FLAT_WITHIN = 4  # greys between neighbours, which leaves room for JPEG's ripples
_BRIGHTEST = 128
_LEAST_RADIUS = 4
_LEAST_ROUNDNESS = 0.97


class Catheter(NamedTuple):
    """The centre, and the radius of the dead zone around it, in pixels."""

    row: float
    column: float
    radius: float = 0.0


CatheterLike: TypeAlias = Sequence[float]  # (row, column), or (row, column, radius)


def find_catheter(
    frames: FramesLike,
    centre: Sequence[float] | None = None,
    radius: float | None = None,
    *,
    value_range: ValueRange | None = None,
) -> Catheter:
    """Finds a pullback's catheter. Without a disc, it is a point at the frame's centre, with a warning.

    Args:
        frames: (frames, rows, columns), or a path.
        centre, radius: A (row, column) or a dead zone that is known, and is kept.
        value_range: The values of black and white, for frames that are not uint8.

    Returns:
        Its centre, and its dead zone's radius.

    Examples:
        >>> find_catheter(gputex.ivus.simulate(1, size=128).frames)[:2]
        (63.5, 63.5)
    """
    pullback = as_pullback(frames, value_range)
    height, width = pullback.shape[1:]
    found = checked(((height - 1) / 2, (width - 1) / 2) if centre is None else centre, pullback.shape)
    if centre is None or radius is None:
        discs = [(math.dist(disc[:2], found[:2]), disc) for disc in _flat_discs(pullback)]
        distance, disc = min(discs, default=(math.inf, found))
        if centre is None and distance <= min(height, width) / 4:
            found = disc
        elif centre is not None and distance < disc.radius:
            found = found._replace(radius=disc.radius)
        elif centre is None:
            warnings.warn(
                f"{pullback.prefix}no catheter's disc was found, so the frame's centre is used; if it lies "
                "elsewhere, give its centre and its dead zone's radius",
                stacklevel=2,
            )
    return checked(found if radius is None else found._replace(radius=radius), pullback.shape)


def checked(catheter: CatheterLike, shape: tuple[int, ...]) -> Catheter:
    """`catheter` as a `Catheter` that fits frames of `shape`."""
    if np.shape(catheter) not in ((2,), (3,)):
        raise InputError(f"catheter must be (row, column) or (row, column, radius), not {catheter!r}")
    row, column, radius = Catheter(*(finite_number(value, "each part of the catheter") for value in catheter))
    height, width = shape[-2:]
    if not (0 <= row <= height - 1 and 0 <= column <= width - 1):
        raise InputError(
            f"the catheter's centre, row {row:g} and column {column:g}, is outside the {height}×{width} frame"
        )
    if not 0 <= radius <= min(height, width) / 3:
        raise InputError(f"the dead zone's radius must be from 0 to a third of the frame, not {radius:g}")
    return Catheter(row, column, radius)


def _flat_discs(pullback: Pullback) -> list[Catheter]:
    grey = pullback.sample().mean(axis=0, dtype=np.float32)
    flat = np.asarray(grey < _BRIGHTEST)
    for view, values in ((flat, grey), (flat.T, grey.T)):
        level = np.abs(np.diff(values, axis=0)) <= _FLAT_WITHIN
        view[1:] &= level
        view[:-1] &= level
    patches = ndimage.label(flat)[0]
    boxes = ndimage.find_objects(patches)
    discs = []
    for patch in np.flatnonzero(np.bincount(patches.ravel())[1:] >= math.pi * _LEAST_RADIUS**2):
        box = boxes[patch]
        if max(patches[box].shape) > min(1.5 * min(patches[box].shape), min(grey.shape) / 2):
            continue  # too long or too large to be worth measuring
        # Filled, since some scanners mark the centre.
        rows, columns = np.nonzero(ndimage.binary_fill_holes(patches[box] == patch + 1))
        # Of all shapes of one area, the disc has the least variance: area / 2π.
        roundness = len(rows) / (2 * math.pi * (rows.var() + columns.var()))
        radius = math.sqrt(len(rows) / math.pi) + 1  # the disc's rim is not flat
        if roundness >= _LEAST_ROUNDNESS:
            # To half a pixel, so that it seldom matters which frames were sampled.
            exact = box[0].start + rows.mean(), box[1].start + columns.mean(), radius
            discs.append(Catheter(*(round(2 * value) / 2 for value in exact)))
    return discs
