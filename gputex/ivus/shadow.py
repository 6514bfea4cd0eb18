"""Acoustic shadow: rays that go dark behind calcium, where tissue labels are guesses."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with
from gputex.classify.models.batches import move
from gputex.core.types import Array, ArrayModule, ImageLike, ValueRange
from gputex.ivus.catheter import CatheterLike
from gputex.ivus.polar import ANGLES, PolarGrid, grid_of
from gputex.ivus.pullback import Pullback
from gputex.ivus.tissues import DENSE_CALCIUM

# The stretch of a ray behind the calcium that is judged, as shares of the frame's side.
_STRETCH = (0.02, 0.17)
_SHARE_OF_OTHER_RAYS = 0.5
_SHARE_OF_CALCIUM = 0.08  # catches a ring of calcium, which leaves no other rays to compare with
_NARROWEST_ARC, _NARROWEST_GAP = 5, 9  # degrees


class Shadow(NamedTuple):
    mask: Array  # boolean, of the frames' shape
    degrees: Array  # of shadow in each frame


def find_shadow(
    frames: ImageLike,
    labels: ImageLike,
    catheter: CatheterLike | None = None,
    *,
    value_range: ValueRange | None = None,
    backend: str = "auto",
) -> Shadow:
    """Finds the shadow behind the dense calcium of `labels`, which have the frames' shape.

    Returns:
        A boolean mask of the frames' shape, and each frame's arc in degrees.

    Examples:
        >>> phantom = gputex.ivus.simulate(1, size=128)
        >>> bool(find_shadow(phantom.frames, phantom.labels).degrees[0] > 30)
        True
    """
    pullback = Pullback(frames, value_range)
    labels_of = pullback.layer("labels", labels)
    engine, home = resolve(backend, pullback.array), home_of(pullback.array)
    with finishing_with(frames, labels), engine.near(pullback.array):
        grid = grid_of(pullback, catheter, engine.name)
        mask, degrees = home.xp.empty(pullback.shape, bool), home.xp.empty(len(pullback), np.int64)
        for batch in pullback.batches(engine):
            found = shadow_on(grid, pullback.grey(batch, engine), move(labels_of(batch), engine))
            mask[batch], degrees[batch] = (move(each, home) for each in found)
    return Shadow(mask[0], degrees[0]) if pullback.single else Shadow(mask, degrees)


def shadow_on(grid: PolarGrid, grey: Array, labels: Array) -> Shadow:
    """`find_shadow` for a batch that is in the grid's memory."""
    xp, side = grid.xp, min(grid.frame_shape)
    steps = xp.arange(grid.shape[1])
    in_view = int(np.searchsorted(grid.radii, side / 2))
    echo, calcium = grid.to_polar(grey)[..., :in_view], labels == DENSE_CALCIUM
    reflections = xp.where(grid.to_polar(calcium, nearest=True)[..., :in_view], echo, 0)
    reflector, brightness = reflections.argmax(axis=-1), reflections.max(axis=-1)
    near, far = (xp.minimum(reflector + round(share * side), in_view)[..., None] for share in _STRETCH)
    stretch = (steps[:in_view] >= near) & (steps[:in_view] < far)

    usual = xp.sort(echo, axis=1)[:, 3 * ANGLES // 4, None]
    limit = xp.maximum(_SHARE_OF_OTHER_RAYS * usual, _SHARE_OF_CALCIUM * brightness[..., None])
    dark = (brightness > 0) & (((echo - limit) * stretch).sum(axis=-1) < 0)

    dark = _wide_arcs(~_wide_arcs(~dark, _NARROWEST_GAP, xp), _NARROWEST_ARC, xp)
    # A ray in a closed gap may cross no calcium, and then starts its shadow where its neighbours do.
    turns = range(1 - _NARROWEST_GAP, _NARROWEST_GAP)
    nearby = reduce(xp.maximum, (xp.roll(reflector, turn, axis=1) for turn in turns))
    start = xp.where(brightness > 0, reflector, nearby)
    behind = dark[..., None] & (steps > start[..., None]) & (steps < in_view)
    return Shadow(grid.to_cartesian(behind, nearest=True) & ~calcium, dark.sum(axis=1))


def _wide_arcs(rays: Array, degrees: int, xp: ArrayModule) -> Array:
    """(frames, angles) flags without the arcs of fewer than `degrees`."""
    starts = reduce(xp.logical_and, (xp.roll(rays, -turn, axis=1) for turn in range(degrees)))
    return reduce(xp.logical_or, (xp.roll(starts, turn, axis=1) for turn in range(degrees)))
