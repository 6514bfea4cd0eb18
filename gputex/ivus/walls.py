"""The wall between lumen and vessel: its two borders, and the band of media along the outer one."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from gputex.core.boxes import Region, bounding_box
from gputex.ivus.contours import LUMEN, VESSEL, fill
from gputex.ivus.tissues import FIBROUS, MEDIA, corners_of

_LEAST_LUMEN = 0.03  # of the vessel; smaller holes are flaws in a mask
_SECTORS, _LEAST_WALLED = 36, 27  # around a lumen, that a wall with gaps must still reach
_BESIDE_GAP = 10  # degrees, since the ends of a wall need not lie along a ray
_LEAST_OVERLAP = 0.6  # of a label with the lumen, which may leave the catheter out
_FULL_OVERLAP = 0.95  # or a ring of one tissue inside the media would pass for a lumen
_LEAST_SOLIDITY = 0.9  # a vessel fills its convex hull; plaque with a pool in it does not
_MOST_LAYERS = 8  # of a segmentation
_TRACED_POINTS = 90
_DEEPEST = 256  # pixels of wall that are told apart


class Borders(NamedTuple):
    """A frame's filled lumen, and the filled vessel that holds it."""

    lumen: np.ndarray
    vessel: np.ndarray

    @property
    def box(self) -> Region:
        return bounding_box(self.vessel) or np.s_[0:1, 0:1]

    def segmentation(self) -> np.ndarray:
        """0 outside, 1 lumen, 2 wall."""
        return self.vessel * np.uint8(2) - self.lumen

    def traced(self) -> dict[str, np.ndarray]:
        """As contours: points on rays from the middle of the lumen."""
        fan = Fan(self.middle(), self.box, _TRACED_POINTS)
        reach = {kind: fan.reach(own)[:, None] for kind, own in zip((LUMEN, VESSEL), self, strict=True)}
        return {kind: (fan.centre + own * fan.directions)[:, ::-1].round(2) for kind, own in reach.items()}

    def middle(self, region: np.ndarray | None = None) -> np.ndarray:
        """The centre of mass of the lumen, or of another `region` of the vessel, as (row, column)."""
        box, region = self.box, self.lumen if region is None else region
        inside = region[box] if region.any() else np.ones_like(region[box])
        return np.mean(np.nonzero(inside), axis=1) + [axis.start for axis in box]


class Fan:
    """Rays from a (row, column) through a box, in half pixels. `aspect` is their height over width."""

    STEP = 0.5

    def __init__(self, centre: np.ndarray, box: Region, rays: int, aspect: float = 1.0) -> None:
        angles = np.arange(rays) * (2 * math.pi / rays)
        self.centre, self.box = centre, box
        self.directions = np.column_stack([np.sin(angles) / aspect, np.cos(angles)])
        sides = [
            (at - axis.start + 1, axis.stop - axis.start + 1) for at, axis in zip(centre, box, strict=True)
        ]
        down, right = (max(at, last - at) for at, last in sides)
        steps = np.arange(self.STEP / 2, math.hypot(down * aspect, right), self.STEP, dtype=np.float32)
        rows, columns = (
            np.rint(np.float32(at) + along[:, None] * steps).astype(np.int32).clip(0, last)
            for (at, last), along in zip(sides, self.directions.T.astype(np.float32), strict=True)
        )
        self._cells = rows * (sides[1][1] + 1) + columns

    def read(self, picture: np.ndarray) -> np.ndarray:
        """(rays, steps), with 0 outside the box."""
        return np.pad(picture[self.box], 1).take(self._cells)

    def reach(self, region: np.ndarray) -> np.ndarray:
        """How far each ray runs inside `region`, in pixel widths."""
        return np.count_nonzero(self.read(region), axis=1) * self.STEP


def borders_of(wall: np.ndarray, bridge: bool = False) -> Borders | None:
    """The borders of a wall that closes around a lumen. With `bridge`, gaps in it are closed."""
    if (box := bounding_box(wall)) is None:
        return None
    crop = np.pad(wall[box], 1)
    vessel = ndimage.label(~crop)[0] != 1
    lumen = largest_part(vessel & ~crop)
    if is_open := lumen.sum() < _LEAST_LUMEN * vessel.sum():
        if not bridge or (straight := _closed(crop)) is None:
            return None
        lumen, vessel = straight
        if lumen.sum() < _LEAST_LUMEN * vessel.sum():
            return None
        down, right = (np.argwhere(crop) - np.argwhere(lumen).mean(axis=0)).T
        if len(np.unique(np.arctan2(down, right) // (2 * math.pi / _SECTORS))) < _LEAST_WALLED:
            return None
    found = Borders(np.zeros_like(wall), np.zeros_like(wall))
    found.lumen[box], found.vessel[box] = lumen[1:-1, 1:-1], vessel[1:-1, 1:-1]
    return _curved(found, wall) if is_open else found


def rim_of(wall: np.ndarray) -> Borders | None:
    """Borders for the media of a wall that is too open to be measured: right only where there is wall."""
    return _closed(wall, bulge=0.5)


def _closed(wall: np.ndarray, bulge: float = 0.0) -> Borders | None:
    """With a chord across each gap, which counts as lumen. The longest bulges by that share of itself."""
    points = np.argwhere(wall)[:, ::-1]
    if not len(points) or np.linalg.matrix_rank(points - points[0]) < 2:
        return None
    hull = points[spatial.ConvexHull(points).vertices].astype(float)
    if bulge:
        sides = np.roll(hull, -1, axis=0) - hull
        x, y = sides[at := np.hypot(*sides.T).argmax()]
        hull = np.insert(hull, at + 1, hull[at] + (x / 2 + bulge * y, y / 2 - bulge * x), axis=0)
    lumen = largest_part(fill(hull, wall.shape) & ~wall)
    return Borders(lumen, filled(wall | lumen))


def _curved(straight: Borders, wall: np.ndarray) -> Borders:
    """With each border running on across the gaps, as it does on either side."""
    chords = straight.lumen & ~ndimage.binary_erosion(straight.vessel)

    def continued(region: np.ndarray) -> np.ndarray:
        box = straight.box
        depths = ndimage.distance_transform_edt(np.pad(region[box], 1))
        centre = np.add(np.unravel_index(depths.argmax(), depths.shape), [axis.start - 1 for axis in box])
        down, right = np.indices(wall.shape) - centre[:, None, None]
        degrees = np.rint(np.degrees(np.arctan2(down, right))).astype(int) % 360
        fan = Fan(centre, box, 360)
        is_open = fan.reach(wall) == 0
        is_open[degrees[chords]] = True  # a slit may lie between two rays
        is_open = ndimage.maximum_filter1d(is_open, 2 * _BESIDE_GAP + 1, mode="wrap")
        if not len(walled := np.flatnonzero(~is_open)):
            return region
        reach = np.interp(np.arange(360), walled, fan.reach(region)[walled], period=360)
        return np.where(is_open[degrees], np.hypot(down, right) <= reach[degrees], region)

    vessel = continued(straight.vessel) | straight.vessel
    return Borders(largest_part(continued(straight.lumen) & vessel & ~wall), vessel)


def open_degrees(wall: np.ndarray) -> int:
    """How much of the way around its lumen the wall is missing; 360 if it has no lumen."""
    if (borders := borders_of(wall, bridge=True)) is None:
        return 360
    return int(np.sum(Fan(borders.middle(), borders.box, 360).reach(wall) == 0))


def is_darker_outside(wall: np.ndarray, borders: Borders, echo: np.ndarray, depth: float) -> bool:
    """Whether the echo falls across the outer edge: it does into the media, and rises into the adventitia."""
    inside = wall & (ndimage.distance_transform_edt(borders.vessel) <= depth)
    outside = ~borders.vessel & (ndimage.distance_transform_edt(~wall) <= depth)
    return bool(inside.any() and outside.any() and echo[outside].mean() < echo[inside].mean())


def largest_part(region: np.ndarray, diagonal: bool = False) -> np.ndarray:
    """The largest connected part. With `diagonal`, pixels that touch at a corner are connected."""
    parts, count = ndimage.label(region, np.ones((3, 3)) if diagonal else None)
    return parts == 1 + np.bincount(parts.ravel())[1:].argmax() if count else region


def filled(region: np.ndarray) -> np.ndarray:
    return ndimage.label(np.pad(~region, 1, constant_values=True))[0][1:-1, 1:-1] != 1


def lumen_value(picture: np.ndarray) -> float | None:
    """The lumen's value, if the picture is a segmentation: one value, which the others surround.

    Where the values could as well be tissues, it must have no hole, and hold the middle of the frame.
    """
    values = np.unique(picture[picture != 0]).tolist()
    if not 2 <= len(values) <= _MOST_LAYERS:
        return None
    usual = values == [1, 2] or (len(values) == 2 and max(values) > FIBROUS)
    overlap = _LEAST_OVERLAP if usual else _FULL_OVERLAP
    for inner in values:
        own, wall = picture == inner, (picture != inner) & (picture != 0)
        if not usual and not own[picture.shape[0] // 2, picture.shape[1] // 2]:
            continue
        found = borders_of(wall, bridge=True)
        fits = found and (own & found.lumen).sum() > overlap * (own | found.lumen).sum()
        if fits and _is_solid(filled(own) | wall):
            return inner
    return None


def is_filled_vessel(region: np.ndarray) -> bool:
    """Whether it is a disc over the middle of the frame, clear of the frame's corners."""
    middle = tuple(slice(side // 2 - 1, side // 2 + 1) for side in region.shape)
    return bool(region[middle].all() and not corners_of(region).any()) and _is_solid(region)


def _is_solid(region: np.ndarray) -> bool:
    return bool(region.sum() > _LEAST_SOLIDITY * spatial.ConvexHull(np.argwhere(region)).volume)


def media_of(borders: Borders, band: tuple[float, float]) -> np.ndarray:
    """The wall within `band[0]` pixels of the vessel's border, and all of it where under `band[1]` thick."""
    box, media = borders.box, np.zeros_like(borders.vessel)
    depth, thickness = _depths(borders, box)
    media[box] = (depth <= band[0]) | (thickness <= band[1])
    return media & borders.vessel & ~borders.lumen


def fit_band(examples: Iterable[tuple[Borders, np.ndarray]]) -> tuple[float, float] | None:
    """The `band` that mislabels the fewest pixels of these label maps. None unless they show media."""
    edges = np.arange(0, _DEEPEST + 1, 0.5)
    gains = np.zeros((len(edges), len(edges)), np.int64)
    for borders, labels in examples:
        box = borders.box
        known = (labels[box] > 0) & borders.vessel[box] & ~borders.lumen[box]
        cells = tuple(np.searchsorted(edges[:-1], each[known]) for each in _depths(borders, box))
        np.add.at(gains, cells, np.where(labels[box][known] == MEDIA, -1, 1))
    # What is left as plaque lies beyond both limits.
    beyond = gains[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1][1:, 1:]
    if beyond.max() <= gains.sum():
        return None
    depth, thickness = np.unravel_index(beyond.argmax(), beyond.shape)
    return float(edges[depth]), float(edges[thickness])


def _depths(borders: Borders, box: Region) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from outside the vessel, and the wall's thickness there."""
    depth = ndimage.distance_transform_edt(np.pad(borders.vessel[box], 1))[1:-1, 1:-1]
    return depth, depth + ndimage.distance_transform_edt(~borders.lumen[box])
