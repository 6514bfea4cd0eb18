"""What the shape formulas ask of each region. The backend counts, and its few totals go to the host."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gputex.backends.cpu import enclosures, hulls
from gputex.backends.cpu.ellipsoids import least_ellipsoids
from gputex.backends.geometry import cube_counts, position_sums, value_sums
from gputex.backends.memory import to_host
from gputex.backends.segments import Segments
from gputex.core.caching import cached_property
from gputex.core.types import Array
from gputex.features.shape import cubes
from gputex.features.shape.autocorrelation import autocorrelations
from gputex.pixels.regions import Regions

_FLAT = 1e-12  # of the greatest variance; less is rounding
_PRODUCTS = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])  # among the position sums


class Hulls(NamedTuple):
    """In space, and laid out as `hulls.hulls` says."""

    vertices: tuple[np.ndarray, np.ndarray]
    faces: tuple[np.ndarray, ...]
    volumes: np.ndarray


class Body:
    """The outlines, in `ndim` dimensions. The columns of `steps` are the moves in mm along z, y and x."""

    def __init__(self, regions: Regions, steps: np.ndarray, ndim: int):
        self.regions, self.outline, self.steps, self.ndim = regions, regions.outline, steps, ndim
        self.count = to_host(self.outline.pixels.lengths).astype(float)
        self.voxel = math.prod(steps.diagonal().tolist())

    def _in_space(self, points: np.ndarray) -> np.ndarray:
        return hulls.in_space(np.ascontiguousarray(points, float).reshape(-1, 3), self.steps).reshape(
            points.shape
        )

    @cached_property
    def _metric(self) -> tuple[np.ndarray, np.ndarray]:
        return cubes.metric(tuple(self.steps.ravel().tolist()))

    @cached_property
    def _cases(self) -> Array:
        return cube_counts(self.outline, self.ndim)

    def _total(self, per_case: np.ndarray) -> np.ndarray:
        return to_host((self._cases * self.regions.xp.asarray(per_case)).sum(axis=1))

    @cached_property
    def size(self) -> np.ndarray:
        """The mesh's volume, or in 2D its area."""
        return self.voxel * self._total(cubes.table().volumes if self.ndim == 3 else cubes.square_areas())

    @cached_property
    def boundary(self) -> np.ndarray:
        """The mesh's area, or in 2D its perimeter."""
        if self.ndim == 3:
            return self._total(self._metric[1])
        return self._total(cubes.square_lengths(*self.steps.diagonal()[1:]))

    @cached_property
    def _origins(self) -> Array:
        """Each region's first pixel, from which its sums are exact and owe nothing to its place."""
        return self.outline.places.take(
            np.minimum(self.outline.regions.edges[:-1], self.outline.regions.size - 1), 1
        )

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the pixels' indices."""
        means = to_host(position_sums(self.outline, self._origins)) / np.maximum(self.count, 1)[:, None]
        centre = means[:, :3]
        return centre, means.take(_PRODUCTS, 1) - centre[:, :, None] * centre[:, None]

    @cached_property
    def axes(self) -> np.ndarray:
        """Rows: the principal axes' lengths, longest first. In 3D the covariance is a sample's."""
        covariance = self._in_space(self._in_space(self._moments[1]).swapaxes(1, 2))
        variances = np.linalg.eigvalsh(covariance).T[::-1]
        variances = np.where(variances > _FLAT * variances[0], variances, 0)
        return 4 * np.sqrt(variances * (self.count / np.maximum(self.count - 1, 1) if self.ndim == 3 else 1))

    @cached_property
    def _value_sums(self) -> np.ndarray:
        return to_host(value_sums(self.regions.spans, self._origins, self.regions.values))

    @property
    def mean_intensity(self) -> np.ndarray:
        return self._value_sums[:, 3] / to_host(self.regions.pixels.lengths)

    @property
    def centre_shift(self) -> np.ndarray:
        return _lengths(self._in_space(self._value_sums[:, :3] / self._value_sums[:, 3:] - self._moments[0]))

    @cached_property
    def autocorrelations(self) -> np.ndarray:
        return autocorrelations(self.regions.spans, self.regions.values, self.steps)

    @cached_property
    def aligned_box(self) -> tuple[np.ndarray, np.ndarray]:
        """The volume and the area of the box along the grid's axes."""
        z, y, x = (self.outline.boxes[..., 1] - self.outline.boxes[..., 0]).T.astype(float)
        across_z, across_y, across_x = _lengths(self._metric[0].T).tolist()
        return self.voxel * z * y * x, 2 * (across_z * y * x + across_y * z * x + across_x * z * y)

    @cached_property
    def _hulls(self) -> Hulls:
        """In 2D there are no faces, and the vertices have some company."""
        places = np.ascontiguousarray(to_host(self.outline.places))
        edges, points = hulls.candidates(to_host(self.outline.regions.edges), places, self.ndim == 3)
        if self.ndim == 2:
            return Hulls((edges, self._in_space(points / 2)), (), np.zeros(0))
        edges, points, face_edges, links, normals, volumes = hulls.hulls(edges, points)
        faces = face_edges, links, hulls.in_space(normals, self._metric[0] / 8)
        return Hulls((edges, hulls.in_space(points, self.steps / 2)), faces, volumes * (self.voxel / 48))

    @property
    def diameter(self) -> np.ndarray:
        return enclosures.diameters(*self._hulls.vertices)

    @cached_property
    def hull(self) -> tuple[np.ndarray, np.ndarray]:
        edges, _, normals = self._hulls.faces
        return self._hulls.volumes, Segments(edges).sums(_lengths(normals))

    @cached_property
    def least_box(self) -> tuple[np.ndarray, np.ndarray]:
        a, b, c = enclosures.least_boxes(*self._hulls.faces, self._hulls.vertices[1]).T
        return a * b * c, 2 * (a * b + b * c + c * a)

    @cached_property
    def like_ellipsoid(self) -> tuple[np.ndarray, np.ndarray]:
        return _ellipsoid(*np.where(self.axes[2] > 0, self.axes / 2, np.nan))

    @cached_property
    def least_ellipsoid(self) -> tuple[np.ndarray, np.ndarray]:
        forms = least_ellipsoids(*self._hulls.vertices)
        return _ellipsoid(*np.sqrt(3 / np.linalg.eigvalsh(forms).T))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    z, y, x = vectors.T
    return np.sqrt(z * z + y * y + x * x)


def _ellipsoid(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From falling semi-axes: the volume, and the sum of IBSI's series, which is near the true area."""
    from scipy.special import elliprg

    return 4 * np.pi / 3 * a * b * c, 4 * np.pi * b * elliprg(a * a, b * b, c * c)
