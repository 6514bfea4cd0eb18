"""Resampling as IBSI defines it: the grids' centres meet, and the new one covers the old."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gputex.core.boxes import Region
from gputex.core.errors import InputError, option
from gputex.core.settings import finite_number, whole_number
from gputex.core.taps import Taps
from gputex.core.types import Array
from gputex.io.geometry import Geometry
from gputex.pixels.filters.base import positive
from gputex.pixels.patches import Grid, Patch, Picture, extended

# A cubic spline's coefficients are the pixels convolved with √3 (√3 − 2)^|k|, which is 1e-13 at this end.
_SPLINE = math.sqrt(3) * (math.sqrt(3) - 2) ** abs(np.arange(-23, 24))
_SPLINE /= _SPLINE.sum()
ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
MOST_GROWTH = 1 << 12  # of the number of pixels; more is a mistake of units
SLACK = 1e-6  # in pixels: files hold spacings in float32


class Axis(NamedTuple):
    """New pixel i lies at `first` + i · `step`, counted in old pixels."""

    first: float
    step: float
    length: int

    def places(self, own: slice) -> np.ndarray:
        return self.first + np.arange(own.start, own.stop) * self.step

    def ends(self, own: slice) -> tuple[int, int]:
        """The first and the last old pixel beside some new ones."""
        return math.floor(self.first + own.start * self.step), math.floor(
            self.first + (own.stop - 1) * self.step
        ) + 1

    def touching(self, old: slice) -> slice:
        """The new pixels that lie less than one old pixel from some old ones."""
        start, stop = (old.start - 1 - self.first) / self.step, (old.stop - self.first) / self.step
        start = min(max(math.floor(start) + 1, 0), self.length - 1)
        return slice(start, min(max(math.ceil(stop), start + 1), self.length))


def _as_meant(step: float) -> float:
    """The simple fraction, if it is one but for a file's rounding, which would otherwise decide ties.

    From 3 mm to 2, new pixels lie halfway between old ones, where a mask is exactly at its threshold.
    """
    simple = float(Fraction(step).limit_denominator(128)) if math.isfinite(step) else step
    return simple if math.isclose(simple, step, rel_tol=5 * SLACK) else step


def _taps(places: np.ndarray, order: int) -> tuple[slice, np.ndarray, np.ndarray]:
    """The old pixels that are read, where each new pixel's taps start among them, and their weights."""
    below = np.floor(places + 0.5 if order == 0 else places)
    t = (places - below)[:, None]
    if order == 3:
        weights = np.hstack([(1 - t) ** 3, 4 - 3 * t * t * (2 - t), 1 + 3 * t * (1 + t * (1 - t)), t**3]) / 6
    else:
        weights = np.hstack([1 - t, t]) if order else np.ones_like(t)
    starts = below.astype(np.int64) - (order == 3)
    return slice(int(starts[0]), int(starts[-1]) + order + 1), starts - starts[0], weights


def _read_for(
    grid: Grid, axes: Sequence[Axis | None], box: Region, order: int
) -> tuple[Region, tuple[int, ...]]:
    """The old pixels under a new box, and how far around them it looks."""
    ends = [
        axis.ends(own) if axis else (own.start, own.stop - 1) for axis, own in zip(axes, box, strict=True)
    ]
    inside = [np.clip(own, 0, length - 1).tolist() for own, length in zip(ends, grid.shape, strict=True)]
    reach = {0: 0, 1: 1, 3: len(_SPLINE) // 2 + 3}[order]
    return tuple(slice(first, last + 1) for first, last in inside), tuple(reach * bool(axis) for axis in axes)


def interpolated(
    picture: Picture, axes: Sequence[Axis | None], box: Region, order: int, boundary: str = "nearest"
) -> tuple[Array, bool]:
    """A box of the new grid, and whether invalid pixels had to be filled. None leaves an axis as it is."""
    grid = picture.grid
    plans = {n: _taps(axis.places(box[n]), order) for n, axis in enumerate(axes) if axis}
    patch, holes = picture.around(*_read_for(grid, axes, box, order), boundary, 3 if axes[0] else 2)
    patch = patch.cut(patch.box, np.float64)
    # The axes that shrink most go first.
    for n in sorted(plans, key=lambda n: -(axes[n] or Axis(0, 1, 0)).step):
        own, starts, weights = plans[n]
        if order == 3:
            patch = patch.convolved(n, _SPLINE, (own,) * 3, boundary)
            patch = Patch(
                patch.array,
                (*patch.box[:n], slice(0, own.stop - own.start), *patch.box[n + 1 :]),
                grid,
                patch.backend,
            )
            line = np.arange(own.stop - own.start)
        else:
            line = extended(own.start, own.stop, grid.shape[n], grid.boundary(n, boundary))
        patch = patch.weighed(n, Taps(line, starts, weights), box[n])
    return patch.array, holes is not None


@dataclass(frozen=True)
class Resample:
    """Resampling to pixels of another size, before anything else is computed.

    Args:
        spacing: In mm. One number serves every axis of the call; (y, x) or (z, y, x) names them. In those,
            None keeps an axis as it is.
        order: 0 or "nearest", 1 or "linear", 3 or "cubic" (a spline).
        round: Whether to round the new values to whole numbers, as for Hounsfield units.
        mask_order: For labels and masks: 0, or 1, which keeps pixels that are at least `threshold` inside.
        threshold: Above 0, and at most 1.

    References:
        Zwanenburg and others, "Image biomarker standardisation initiative", arXiv:1612.07003.

    Examples:
        >>> ramp = np.arange(8.0).reshape(2, 4)
        >>> gputex.extract(ramp, "response", spacing=1, resample=gputex.Resample(2))["response"].tolist()
        [[2.5, 4.5]]
    """

    spacing: float | Sequence[float | None]
    order: int | str = 1
    round: bool = False
    mask_order: int | str = 1
    threshold: float = 0.5

    def __post_init__(self) -> None:
        name, spacing = "the spacing to resample to", self.spacing
        if isinstance(spacing, list | tuple | np.ndarray):
            if len(spacing) not in (1, 2, 3):
                raise InputError(f"{name} must be one number, (y, x) or (z, y, x), not {spacing!r}")
            steps = tuple(None if step is None else positive(step, name) for step in spacing)
            vars(self)["spacing"] = steps if len(steps) > 1 else positive(steps[0], name)
        else:
            vars(self)["spacing"] = positive(spacing, name)
        for field, allowed in (("order", (0, 1, 3)), ("mask_order", (0, 1))):
            value = getattr(self, field)
            order = ORDERS.get(value.lower()) if isinstance(value, str) else whole_number(value, field)
            if order not in allowed:
                choices = ", ".join(f"{own} ({word})" for word, own in ORDERS.items() if own in allowed)
                raise InputError(f"{field} must be one of {choices}, not {value!r}")
            vars(self)[field] = order
        if not isinstance(self.round, bool | np.bool_):
            raise InputError(f"round must be True or False, not {self.round!r}")
        if not 0 < finite_number(self.threshold, "threshold") <= 1:
            raise InputError(f"threshold must be above 0 and at most 1, not {self.threshold}")

    def of(self, grid: Grid) -> Resampling:
        asked = self.spacing if isinstance(self.spacing, tuple) else (self.spacing,) * grid.ndim
        axes: list[Axis | None] = []
        spacing = list(grid.spacing)
        for n, (new, old, length) in enumerate(
            zip((None, *asked)[-3:], grid.spacing, grid.shape, strict=True)
        ):
            if new is not None and old is None:
                raise InputError(
                    f"the image's spacing along {'zyx'[n]} is unknown; pass {option('spacing')}, in mm"
                )
            if new is None or old is None or abs(new / old - 1) * length < 100 * SLACK:
                axes.append(None)
                continue
            if grid.wrapped[n]:
                raise InputError(f"an axis in {option('wrap')} cannot be resampled; give None as its spacing")
            step = _as_meant(new / old)
            count = max(1, math.ceil(min(length / step, 1e15) * (1 - SLACK / 8)))
            axes.append(None if step == 1 else Axis((length - 1 - (count - 1) * step) / 2, step, count))
            spacing[n] = new
        shape = tuple(axis.length if axis else length for axis, length in zip(axes, grid.shape, strict=True))
        if math.prod(shape) > max(MOST_GROWTH * math.prod(grid.shape), 1 << 20):
            raise InputError(
                f"resampling from {grid.spacing} to {self.spacing} mm would give {shape}; check the units"
            )
        return Resampling(self, tuple(axes), grid._replace(shape=shape, spacing=tuple(spacing)))


@dataclass(frozen=True)
class Resampling:
    """From one grid to another."""

    settings: Resample
    axes: tuple[Axis | None, ...]
    grid: Grid  # the new one

    def touching(self, old: Region) -> Region:
        return tuple(axis.touching(own) if axis else own for axis, own in zip(self.axes, old, strict=True))

    def needs(self, old: Grid, box: Region) -> Region:
        under, reach = _read_for(old, self.axes, box, max(int(self.settings.order), 1))
        return old.with_fill(under, reach, "nearest", 3 if self.axes[0] else 2)

    def values(self, picture: Picture, box: Region) -> Array:
        """A new pixel is valid if it would lie in a mask of the valid ones."""
        xp = picture.backend.xp
        values, filled = interpolated(picture, self.axes, box, int(self.settings.order))
        # Rounding errors would scatter a flat region over many levels, and decide ties. This keeps 36 bits.
        larger = values * (2.0**17 + 1)
        values = larger - (larger - values)
        values = xp.rint(values) if self.settings.round else values
        if not filled:
            return values
        valid = self.mask(replace(picture, read=lambda own: xp.isfinite(picture.read(own))), box)
        return xp.where(valid, values, np.nan)

    def mask(self, inside: Picture, box: Region) -> Array:
        """Which pixels of a box lie in a mask of booleans."""
        shares, _ = interpolated(inside, self.axes, box, int(self.settings.mask_order))
        return shares >= self.settings.threshold - 1e-9

    def geometry(self, old: Geometry) -> Geometry:
        first, step = zip(
            *((axis.first, axis.step) if axis else (0, 1) for axis in self.axes[::-1]), strict=True
        )
        if old.transform:
            x, y = (first[n] - (step[n] - 1) / 2 for n in range(2))  # the new corner, from the old one
            a, b, c, d, e, f = old.transform
            turned = a * step[0], b * step[1], c + a * x + b * y, d * step[0], e * step[1], f + d * x + e * y
            return Geometry.from_transform(turned, old.crs)
        origin = (old.affine @ (*first, 1))[:3]
        return Geometry(tuple(origin.tolist()), tuple((np.array(old.spacing) * step).tolist()), old.direction)
