"""The finest scale of the uniform discrete curvelet transform, with the windows of `curvelets`."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.base import Backend
from gputex.backends.memory import settled
from gputex.core.types import Array, ArrayModule

SCALES = 3
MULTIPLE = 4  # on other sides, the windows are silently wrong


class Wedges(NamedTuple):
    """The bands of one direction. A band's spectrum is `weights` times the image's at `sources`.

    The weights include the inverse transform's scale, which saves a pass.
    """

    steps: tuple[int, ...]  # rows and columns from one coefficient to the next
    sources: Array  # (bands, rows, columns)
    weights: Array


@lru_cache(maxsize=8)
def _wedges(shape: tuple[int, ...]) -> list[Wedges]:
    from curvelets.numpy import UDCT

    transform = UDCT(shape, num_scales=SCALES, wedges_per_direction=3)
    directions = []
    for windows, ratios in zip(transform.windows[-1], transform.decimation_ratios[-1], strict=True):
        steps = tuple(ratios.tolist())
        rows, columns = shape[0] // steps[0], shape[1] // steps[1]
        sources = np.zeros((len(windows), rows, columns), np.intp)
        weights = np.zeros(sources.shape, np.complex64)
        for band, window in enumerate(windows):
            # Decimation folds the spectrum, and a wedge is narrow enough never to land on itself.
            down, across = np.unravel_index(window.indices, shape)
            folded = (band, down % rows, across % columns)
            sources[folded] = window.indices
            weights[folded] = window.values * math.sqrt(2 / math.prod(steps)) / (rows * columns)
        directions.append(Wedges(steps, sources, weights))
    return directions


@lru_cache(maxsize=8)
def _wedges_on(xp: ArrayModule, device: int | None, shape: tuple[int, ...]) -> list[Wedges]:
    return settled(xp, [Wedges(steps, *map(xp.asarray, tables)) for steps, *tables in _wedges(shape)])


def finest_bands(images: Array, backend: Backend) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each of two directions, its steps and its (..., 6 bands, rows, columns) complex coefficients.

    `images` are float32 (..., rows, columns), and are mirrored at their far edges up to a multiple of 4.
    """
    import scipy.fft

    xp, on_cuda = backend.xp, backend.name == "cuda"
    fft = xp.fft if on_cuda else scipy.fft  # NumPy's own is five times slower in float32
    # The bands ignore a constant, and without it a flat image gives exact zeros.
    images = images - images[..., :1, :1]
    missing = [(0, 0)] * (images.ndim - 2) + [(0, -side % MULTIPLE) for side in images.shape[-2:]]
    if any(after for _, after in missing):
        images = xp.pad(images, missing, mode="symmetric")
    spectra = fft.fft2(images).reshape(*images.shape[:-2], -1)
    for steps, sources, weights in _wedges_on(xp, images.device.id if on_cuda else None, images.shape[-2:]):
        bands = spectra.take(sources, axis=-1)
        bands *= weights
        yield steps, fft.ifft2(bands, norm="forward", **({} if on_cuda else {"overwrite_x": True}))
