"""The Gaussian, its derivatives, and their sum, the Laplacian."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gputex.core.boxes import Region
from gputex.core.errors import InputError
from gputex.core.types import Array
from gputex.pixels.filters.base import Filter, in_pixels, positive, words
from gputex.pixels.filters.separable import Kernel, apply_products
from gputex.pixels.patches import Patch

NARROWEST = 0.1  # in pixels; below this the kernels are plain differences already


@lru_cache(maxsize=256)
def _kernel(sigma: float, radius: int, order: int, unit: float) -> Kernel:
    """A derivative by `unit` pixels of the sampled Gaussian."""
    sigma, places = max(sigma, NARROWEST), np.arange(-radius, radius + 1.0)
    kernel = np.exp(-0.5 * (places / sigma) ** 2)
    kernel /= kernel.sum()
    # Samples of a narrower curve miss its moments, and its second derivative would answer to a flat image.
    variance = sigma**2 if sigma >= 1 else kernel @ places**2
    if order == 1:
        kernel *= -places / variance
    elif order == 2:
        kernel *= places**2 - variance
        kernel /= variance**2 if sigma >= 1 else kernel @ places**2 / 2
    return tuple((kernel * unit**order).tolist())


def laplacian(
    patch: Patch, kernels: Sequence[tuple[np.ndarray, np.ndarray]], box: Region, boundary: str
) -> Array:
    """From a smoothing kernel and a second derivative for each of the last axes, in 3 n − 2 passes."""
    smooth, total = patch, None
    for axis, (smoothing, curving) in enumerate(kernels, 3 - len(kernels)):
        total = total and total.convolved(axis, smoothing, box, boundary)
        total = smooth.convolved(axis, curving, box, boundary, total)
        if axis < 2:
            smooth = smooth.convolved(axis, smoothing, box, boundary)
    return (total or patch).array


class _Bell(Filter):
    sigma: float
    truncate: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle(sigma=positive(self.sigma, "sigma"), truncate=positive(self.truncate, "truncate"))

    def radii(self, steps: tuple[float, ...]) -> tuple[int, ...]:
        reaches = (in_pixels(self.truncate * self.sigma, step) for step in steps)
        return tuple(max(1, int(reach + 0.5)) for reach in reaches)

    def kernels(self, steps: tuple[float, ...], order: int) -> list[Kernel]:
        """For each filtered axis. Derivatives are by the pixel's shortest side, along any axis."""
        axes = zip(steps, self.radii(steps), strict=True)
        return [_kernel(self.sigma / step, radius, order, min(steps) / step) for step, radius in axes]


@dataclass(frozen=True)
class Gaussian(_Bell):
    """Gaussian smoothing, or derivatives of the smoothed image.

    Args:
        sigma: In mm, or in pixels if the spacing is unknown.
        derivatives: One or several, as the axes along which they are taken: "x", "xy", "zz". "" is none.
        truncate: Where the kernel ends, in sigmas.

    Examples:
        >>> gputex.Gaussian(2, ["", "x", "xy"]).names(ndim=2)
        ('gaussian-2', 'gaussian-2-x', 'gaussian-2-xy')
    """

    sigma: float
    derivatives: str | tuple[str, ...] | list[str] = ""
    truncate: float = 4.0
    kind = "gaussian"
    in_no_name = ("derivatives",)

    def __post_init__(self) -> None:
        super().__post_init__()
        spelt = tuple("".join(sorted(word.lower())) for word in words(self.derivatives, "derivatives"))
        if not all(re.fullmatch("x{0,2}y{0,2}z{0,2}", word) for word in spelt):
            raise InputError(f"a derivative names x, y and z, each at most twice, not {self.derivatives!r}")
        self.settle(derivatives=spelt)

    def parts(self, ndim: int) -> tuple[str, ...]:
        if ndim == 2 and "z" in "".join(self.derivatives):
            raise InputError("a derivative along z needs ndim=3")
        return tuple(self.derivatives)

    def respond(self, patch: Patch, box: Region) -> Iterator[Array]:
        steps = patch.grid.steps(self.axes(patch.grid.ndim))
        kernels = [self.kernels(steps, order)[::-1] for order in range(3)]
        axes = list(enumerate("xyz"[: len(kernels[0])]))
        products = [tuple((kernels[word.count(x)][axis],) for axis, x in axes) for word in self.derivatives]
        return apply_products(patch, products, box, self.boundary)


@dataclass(frozen=True)
class LoG(_Bell):
    """The Laplacian of Gaussian.

    Args:
        sigma: In mm, or in pixels if the spacing is unknown.
        truncate: Where the kernel ends, in sigmas.

    References:
        Depeursinge and others, "Standardised convolutional filtering for radiomics", arXiv:2006.05470.

    Examples:
        >>> gputex.LoG(1.5).names(ndim=3)
        ('log-1.5',)
    """

    sigma: float
    truncate: float = 4.0
    kind = "log"

    def respond(self, patch: Patch, box: Region) -> Iterator[Array]:
        steps = patch.grid.steps(self.axes(patch.grid.ndim))
        pairs = zip(self.kernels(steps, 0), self.kernels(steps, 2), strict=True)
        yield laplacian(patch, [(np.array(a), np.array(b)) for a, b in pairs], box, self.boundary)
