"""The CUDA backend: CuPy arrays, and the kernels of `cuda_kernels/`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gputex.backends import device
from gputex.backends.base import Arrays, Backend, Compute, Workload, fill_in_place
from gputex.backends.cuda import pointwise, recounting, sliding, transfers
from gputex.backends.cuda.launching import launch, struct
from gputex.backends.cuda.sources import THREADS, plain_source
from gputex.backends.machine import host_threads
from gputex.backends.memory import on_gpu
from gputex.core.counting import Counting
from gputex.core.errors import InputError
from gputex.core.taps import Taps
from gputex.core.tracing import Program
from gputex.core.types import Array

MOST_TILE_PIXELS = 1 << 25  # fills any card, and keeps indices within a tile in 32 bits


def _weights_for(dtype: np.dtype, weights: np.ndarray) -> np.ndarray:
    """As `weigh.cu` reads them."""
    if dtype.kind == "f":
        return np.array(weights, dtype, order="C")
    upper = np.rint(weights * 2**30)
    lower = np.rint((weights * 2**30 - upper) * 2**24)
    return np.stack([lower, upper], axis=-1).astype(np.int32, order="C").view(np.int64)[..., 0]


class CudaBackend(Backend):
    name = "cuda"
    weighs_integers = True

    def __init__(self) -> None:
        self.xp = device.load_cupy()
        self.threads = host_threads()

    def asarray(self, array: Any) -> Any:
        if not on_gpu(array):
            return self.xp.asarray(array)
        if (holder := array.__dlpack_device__()[1]) != (current := self.xp.cuda.Device().id):
            raise InputError(
                f"an array lies on GPU {holder}, but the work is on GPU {current}; "
                f"put all arrays on one GPU, and call inside `with cupy.cuda.Device({holder}):`"
            )
        return array if isinstance(array, self.xp.ndarray) else self.xp.from_dlpack(array)

    @contextmanager
    def near(self, array: Any) -> Iterator[None]:
        with self.xp.cuda.Device(array.__dlpack_device__()[1] if on_gpu(array) else None):
            yield

    def run(self, program: Program, arrays: Arrays, scalars: dict[str, float] | None = None) -> None:
        pointwise.run_program(self.xp, program, arrays, scalars or {})

    def slide(self, counting: Counting, levels: Array, wanted: Array, out: Array) -> None:
        (recounting.recount if counting.recounted else sliding.slide)(self.xp, counting, levels, wanted, out)

    def weigh(self, array: Array, axis: int, taps: Taps, out: Array, adding: bool) -> None:
        rows, count = taps.weights.shape
        around = math.prod(array.shape[:axis]), array.shape[axis], math.prod(array.shape[axis + 1 :])
        tables = map(self.xp.asarray, (taps.line, taps.starts, _weights_for(array.dtype, taps.weights)))
        arguments = [
            array,
            *tables,
            out,
            struct(*around, len(taps.starts), count, count * (rows > 1), adding),
        ]
        launch(self.xp, plain_source("weigh", array.dtype), -(-out.size // THREADS), THREADS, arguments)

    def available_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.Device().mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def tile_pixels(self, workload: Workload) -> int:
        pixels, in_flight = MOST_TILE_PIXELS, 1
        if not workload.resident:
            pixels = transfers.stage_pixels(workload, self.threads)
            in_flight = transfers.stream_count(self.threads)
        pixels = min(pixels, workload.pixels)
        if in_flight * workload.tile_bytes(pixels) > 1 << 24:
            pixels = workload.fitting(pixels, self.available_bytes() // (2 * in_flight))
        return pixels

    def fill(self, out: Array, regions: Iterable[tuple], compute: Compute, workload: Workload) -> None:
        if workload.resident:
            fill_in_place(self.xp, out, regions, compute)
        else:
            transfers.fill_host_array(self.xp, out, list(regions), compute, self.threads)
