"""What the engine needs from a backend."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from threading import Event, Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gputex.core.counting import Counting
from gputex.core.taps import Taps
from gputex.core.tracing import Program
from gputex.core.types import Array, ArrayModule

Item = TypeVar("Item")
Arrays = dict[str, Array]  # by the names that a program knows them by
Compute = Callable[[tuple, Array], None]  # writes the maps of a region to an array


class Workload(NamedTuple):
    """What a backend must know to size the tiles of a job."""

    pixels: int
    maps: int
    scratch_bytes: int  # for each pixel of a tile and of its halo
    shape: tuple[int, ...]  # z, y, x
    halo: tuple[int, ...]
    resident: bool  # whether the result stays in this backend's memory
    own_bytes: int = 0  # further, for each of a tile's own pixels
    share: float = 1.0  # of the pixels that are wanted, as far as is known

    def tile_extents(self, pixels: int) -> tuple[int, ...]:
        """The (z, y, x) of a tile of at most `pixels` that has little halo for its size."""
        costs = [2 * reach + 1 for reach in self.halo]
        costs[2] *= 2 if self.shape[0] == 1 else 4  # memory runs along rows
        counts, sides = [1, 1, 1], self.shape
        while math.prod(sides) > pixels:
            axis = max(range(3), key=lambda axis: (sides[axis] - 1) / costs[axis])
            counts[axis] += 1 + counts[axis] // 16
            sides = tuple(-(-length // count) for length, count in zip(self.shape, counts, strict=True))
        return sides

    def tile_bytes(self, pixels: int) -> int:
        sides = self.tile_extents(pixels)
        padded = math.prod(side + 2 * reach for side, reach in zip(sides, self.halo, strict=True))
        frames = max(1, pixels // math.prod(sides))
        return frames * padded * (self.scratch_bytes + 20) + pixels * (self.own_bytes + 4 * self.maps)

    def fitting(self, pixels: int, budget: int) -> int:
        """`pixels`, or fewer if a tile would need more than `budget` bytes, until halving saves little."""
        while pixels > 256 and (size := self.tile_bytes(pixels)) > budget:
            if self.tile_bytes(pixels // 2) > 0.85 * size:
                break
            pixels = pixels * 3 // 4
        return pixels


class Backend(ABC):
    name: str
    xp: Any  # numpy or cupy
    threads: int  # how many host threads it may use
    weighs_integers = False  # whether `weigh` takes int64, because float64 may be slow

    @abstractmethod
    def asarray(self, array: Array) -> Any:
        """`array` in this backend's memory, not copied if it is there already."""

    @abstractmethod
    def run(self, program: Program, arrays: Arrays, scalars: dict[str, float] | None = None) -> None:
        """Runs a traced program at every pixel of the arrays that it writes."""

    @abstractmethod
    def slide(self, counting: Counting, levels: Array, wanted: Array, out: Array) -> None:
        """Counts in the window of each wanted pixel, and writes the features, or NaN, to `out`.

        All arrays are (plane, frame, z, y, x). `levels` has a halo, and is uint16 with 0 where invalid
        unless the counting has texels of its own.
        """

    @abstractmethod
    def weigh(self, array: Array, axis: int, taps: Taps, out: Array, adding: bool) -> None:
        """Writes or adds to `out` the sums along `axis`. Both are contiguous, of one type of float.

        With `weighs_integers`, they may be int64 below 2^61, for a mean of up to 255 taps, which is rounded.
        """

    @abstractmethod
    def tile_pixels(self, workload: Workload) -> int:
        """How many pixels a tile should have."""

    @abstractmethod
    def fill(self, out: Array, regions: Iterable[tuple], compute: Compute, workload: Workload) -> None:
        """Has `compute(region, target)` write each region to an array that ends up in out[:, *region]."""

    @abstractmethod
    def available_bytes(self) -> int:
        """Memory that is free for a result."""

    def allocate(self, shape: tuple[int, ...], dtype: type, advice: str) -> Any:
        """An unset result, or at once a MemoryError that gives its size."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > 1 << 26 and size > (free := self.available_bytes()):
            memory = "GPU memory" if self.name == "cuda" else "memory"
            raise MemoryError(
                f"a result of shape {shape} takes {size / 1e9:,.1f} GB, "
                f"but {free / 1e9:,.1f} GB of {memory} is free; {advice}"
            )
        return self.xp.empty(shape, dtype)

    def near(self, array: object) -> AbstractContextManager[None]:
        """Inside this, work is done on the device that holds `array`."""
        return nullcontext()


def fill_in_place(xp: ArrayModule, out: Array, regions: Iterable[tuple], compute: Compute) -> None:
    """For an `out` in the backend's own memory. Kernels write straight to it if its layout allows."""
    direct = out[0].flags.c_contiguous and isinstance(out, xp.ndarray)
    for region in regions:
        if direct:
            compute(region, out[:, *region])
        else:
            result = xp.empty(out[:, *region].shape, out.dtype)
            compute(region, result)
            out[:, *region] = result


def share_out(items: Iterable[Item], work: Callable[[Iterator[Item]], None], threads: int) -> None:
    """Calls `work` on several threads, each with an iterator that takes the next free item.

    After an error or Ctrl-C, no further item is started.
    """
    if threads == 1:
        work(iter(items))
        return
    queue, lock, stop = iter(items), Lock(), Event()

    def take() -> Iterator[Item]:
        while not stop.is_set():
            with lock:
                item = next(queue, None)
            if item is None:
                return
            yield item

    def work_until_error() -> None:
        try:
            work(take())
        except BaseException:
            stop.set()
            raise

    # A pool of the call's own leaves no thread behind for a later fork to lose.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(copy_context().run, work_until_error) for _ in range(threads - 1)]
        work_until_error()
    for other in others:
        other.result()
