"""The Gabor filter, as a short sum of separable ones, which gives the same bits in any tile."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gputex.core.boxes import Region
from gputex.core.errors import InputError
from gputex.core.settings import finite_number, one_of
from gputex.core.types import Array
from gputex.pixels.filters.base import POOLINGS, Filter, in_pixels, pooled, positive
from gputex.pixels.patches import Patch

TRUNCATE = 4.5  # in sigmas, where the envelope is 4e-5
LEAST_TERM = 1e-6  # of the envelope's first singular value
PLANES = ((1, 2), (0, 2), (0, 1))  # the axes of rows and of columns


@dataclass(frozen=True)
class Gabor(Filter):
    """The magnitude of the response to a complex wave in a Gaussian envelope, within a plane.

    Args:
        sigma: The envelope's width along the wave, in mm, or in pixels if the spacing is unknown.
        wavelength: In the same unit.
        gamma: How many times narrower the envelope is across the wave.
        angle: The wave's direction, in degrees from x towards y.
        angle_step: If given, the responses are pooled over angles this far apart, which must divide 360.
        pooling: "average", "max" or "min", over the angles.
        planes: 1 filters each slice; 3 averages the results of the three orthogonal planes.

    References:
        Depeursinge and others, "Standardised convolutional filtering for radiomics", arXiv:2006.05470.

    Examples:
        >>> gputex.Gabor(5, 2, gamma=1.5, angle_step=22.5).names(ndim=2)
        ('gabor-5-2-gamma1.5-step22.5',)
    """

    sigma: float
    wavelength: float
    gamma: float = 1.0
    angle: float = 0.0
    angle_step: float | None = None
    pooling: str = "average"
    planes: int = 1
    kind = "gabor"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle(
            **{name: positive(getattr(self, name), name) for name in ("sigma", "wavelength", "gamma")}
        )
        self.settle(angle=finite_number(self.angle, "angle"))
        one_of(self.pooling, "pooling", POOLINGS)
        if self.angle_step is not None:
            self.settle(angle_step=(step := positive(self.angle_step, "angle_step")))
            if step < 1 or not math.isclose(360 / step, round(360 / step), rel_tol=1e-4):
                raise InputError(f"angle_step must be at least 1 degree and divide 360, not {step:g}")
        if self.planes not in (1, 3) or self.ndim not in (None, self.axes(2)):
            raise InputError("a Gabor filter takes planes=1 for slices, or planes=3 for a volume")

    def axes(self, ndim: int) -> int:
        return 3 if self.planes == 3 else 2

    def radii(self, steps: tuple[float, ...]) -> tuple[int, ...]:
        return tuple(math.ceil(in_pixels(TRUNCATE * self.sigma / min(self.gamma, 1), step)) for step in steps)

    def respond(self, patch: Patch, box: Region) -> Iterator[Array]:
        count = round(360 / (self.angle_step or 360))
        # Opposite directions give the same magnitude.
        turns = range(count if count % 2 else count // 2)
        angles = [math.radians(self.angle + 360 * turn / count) for turn in turns]

        def in_plane(plane: tuple[int, int]) -> Array:
            own = patch.cut(tuple(patch.box[axis] if axis in plane else box[axis] for axis in range(3)))
            return pooled((self._magnitude(own, plane, angle, box) for angle in angles), self.pooling, xp)

        xp = patch.backend.xp
        yield pooled(map(in_plane, PLANES[: self.planes]), "average", xp)

    def _magnitude(self, patch: Patch, plane: tuple[int, int], angle: float, box: Region) -> Array:
        steps, reach = (1, *patch.grid.steps(self.axes(2)))[-3:], self.reach(patch.grid)
        terms = _terms(self, angle, *((reach[axis], steps[axis]) for axis in plane))
        real = imaginary = None
        for down, right in terms:
            for part, factor in ((down.real, right), (down.imag, 1j * right)):
                half = patch.convolved(plane[0], part, box, self.boundary)
                real = half.convolved(plane[1], factor.real, box, self.boundary, real)
                imaginary = half.convolved(plane[1], factor.imag, box, self.boundary, imaginary)
        assert real
        assert imaginary
        return patch.backend.xp.sqrt(real.array * real.array + imaginary.array * imaginary.array)


@lru_cache(maxsize=256)
def _terms(gabor: Gabor, angle: float, *axes: tuple[int, float]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of kernels whose products add up to the filter. Each axis is a reach and a step."""
    y, x = (np.arange(-reach, reach + 1) * step for reach, step in axes)
    cos, sin = math.cos(angle), math.sin(angle)
    along, across = x * cos + y[:, None] * sin, y[:, None] * cos - x * sin
    lefts, sizes, rights = np.linalg.svd(
        np.exp(-(along**2 + (gabor.gamma * across) ** 2) / (2 * gabor.sigma**2))
    )
    wave_y, wave_x = (np.exp(2j * np.pi * phase / gabor.wavelength) for phase in (y * sin, x * cos))
    kept = np.flatnonzero(sizes > LEAST_TERM * sizes[0])
    return [(sizes[term] * lefts[:, term] * wave_y, rights[term] * wave_x) for term in kept]
