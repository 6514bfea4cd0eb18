"""The CPU backend: NumPy arrays, and Numba kernels that run without the GIL on a pool of threads."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterable
from functools import cache

import numpy as np

from gputex.backends import device
from gputex.backends.base import Arrays, Backend, Compute, Workload, fill_in_place, share_out
from gputex.backends.cpu import pointwise, sliding, weighing
from gputex.backends.machine import host_threads
from gputex.backends.memory import on_gpu, to_host
from gputex.core.caching import cached_property
from gputex.core.counting import Counting
from gputex.core.taps import Taps
from gputex.core.tracing import Program
from gputex.core.types import Array

TILE_PIXELS = 1 << 15  # enough to hide the calls from Python, and few enough to stay in cache
FEWEST_TILE_PIXELS = 1 << 12
WORKING_BYTES = 160 << 20  # for the tiles of all threads together
_KEPT_BYTES, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 30 << 20, -1, -3


@cache
def _keep_freed_pages() -> None:
    """glibc keeps twice the largest block yet freed. Without this, every tile's scratch faults in anew."""
    np.empty(_KEPT_BYTES, np.uint8)
    # Dask starts its workers with this setting, which stops glibc from adapting.
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)


class CpuBackend(Backend):
    name = "numpy"
    xp = np

    def __init__(self) -> None:
        _keep_freed_pages()

    @cached_property
    def threads(self) -> int:  # type: ignore[override]
        return host_threads()

    def asarray(self, array: Array) -> np.ndarray:
        return np.asarray(to_host(array))

    def run(self, program: Program, arrays: Arrays, scalars: dict[str, float] | None = None) -> None:
        pointwise.run_program(program, arrays, scalars or {})

    def slide(self, counting: Counting, levels: Array, wanted: Array, out: Array) -> None:
        sliding.slide(counting, levels, wanted, out)

    def weigh(self, array: Array, axis: int, taps: Taps, out: Array, adding: bool) -> None:
        weighing.weigh(array, axis, taps, out, adding)

    def available_bytes(self) -> int:
        import psutil

        return psutil.virtual_memory().available

    def tile_pixels(self, workload: Workload) -> int:
        # Wide or few windows get larger tiles, and small jobs smaller ones, so that each thread has several.
        usual = int(TILE_PIXELS / max(4 * workload.share, 1 / 8)) if workload.share < 1 / 4 else TILE_PIXELS
        pixels = max(usual, 32 * workload.halo[1] * workload.halo[2] * max(1, workload.halo[0]))
        if self.threads > 1:
            fewest = max(FEWEST_TILE_PIXELS, 8 * workload.halo[1] * workload.halo[2])
            pixels = min(pixels, max(fewest, workload.pixels // (4 * self.threads)))
        alone = workload.fitting(pixels, WORKING_BYTES)
        return max(workload.fitting(pixels, WORKING_BYTES // self.threads), min(alone, FEWEST_TILE_PIXELS))

    def fill(self, out: Array, regions: Iterable[tuple], compute: Compute, workload: Workload) -> None:
        if on_gpu(out):
            on_host = np.empty(out.shape, out.dtype)
            self.fill(on_host, regions, compute, workload)
            out[...] = device.load_cupy().asarray(on_host)
            return
        pixels = self.tile_pixels(workload)
        threads = min(
            self.threads, -(-workload.pixels // pixels), max(1, WORKING_BYTES // workload.tile_bytes(pixels))
        )
        share_out(regions, lambda queue: fill_in_place(np, out, queue, compute), threads)
