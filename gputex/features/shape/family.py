"""The families of shape, for volumes and for frames."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from gputex.core.errors import InputError, option
from gputex.features.columns import columns_of, steps_of
from gputex.features.family import Family
from gputex.features.shape.body import Body
from gputex.features.shape.formulas import PLANE, SOLID
from gputex.pixels.regions import Columns, Regions


class Geometric(Family):
    """A family whose formulas take a `Body`."""

    mapped = False
    of_outline = True

    @property
    def needs_levels(self) -> bool:
        return False

    def _measure(self, regions: Regions, ndim: int, kind: type[Body] = Body) -> Columns:
        regions, steps = regions.as_drawn(), steps_of(regions, self.prefix, ndim == 3)
        if steps is None:
            warnings.warn(
                f"the input has no spacing, so shape is in pixels; for mm, pass {option('spacing')}",
                stacklevel=1,
            )

        def compute() -> np.ndarray:
            body = kind(regions, np.eye(3) if steps is None else steps, ndim)
            found = np.array([self.formulas[name](body) for name in self.features])
            return np.where(np.isfinite(found), found, np.nan)

        return columns_of(self, regions, compute, regions.outline.pixels)


@dataclass(frozen=True)
class Shape(Geometric):
    """IBSI's morphological features of a volume, in mm. For frames, the whole family stands for `Shape2D`.

    Args:
        features: Names from the manual, or "all". By default, all but "moran_i" and "geary_c".

    References:
        Zwanenburg and others, "Image biomarker standardisation initiative", arXiv:1612.07003.

    Examples:
        >>> table = gputex.measure(np.ones((2, 5, 5)), gputex.Shape("voxel_volume"), ndim=3, spacing=2)
        >>> table["shape_voxel_volume"].tolist()
        [400.0]
    """

    prefix = "shape"
    formulas = SOLID
    known = tuple(SOLID)
    usual = 27
    volumes = True

    def for_rows(self, volumes: bool) -> Family:
        if volumes:
            return self
        if self.features in (self.known, self.known[: self.usual]):
            return Shape2D()
        raise InputError(
            f"shape_{self.features[0]} describes a volume; pass {option('ndim', 3)}, or ask for shape2d to "
            "describe each frame"
        )

    def measure(self, regions: Regions) -> Columns:
        return self._measure(regions.merged, 3)


@dataclass(frozen=True)
class Shape2D(Geometric):
    """PyRadiomics' shape of plane figures such as cells, in mm.

    Args:
        features: Names from the manual. By default, all ten.

    Examples:
        >>> gputex.measure(np.ones((2, 5)), gputex.Shape2D("area"), spacing=1)["shape2d_area"].tolist()
        [9.5]
    """

    prefix = "shape2d"
    formulas = PLANE
    known = tuple(PLANE)

    def measure(self, regions: Regions) -> Columns:
        if regions.volumes and not regions.sliced:
            raise InputError(
                f"shape2d describes slices, which cannot be merged; pass {option('slices', 'mean')}, "
                "or ask for shape"
            )
        return self._measure(regions, 2)
