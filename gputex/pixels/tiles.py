"""Tiles: blocks of the frames with a halo around them, so that kernels need no edge cases."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from gputex.backends.base import Backend, Workload
from gputex.core.boxes import Region, leading_extents, split, whole
from gputex.core.caching import cached_property
from gputex.core.levels import level_of, level_on_line
from gputex.core.tracing import Program, load, scalar
from gputex.core.types import Array
from gputex.pixels.blocks import Block
from gputex.pixels.levels import Quantiser
from gputex.pixels.stack import Stack

NO_INTEGER = -(2**30)
_INVALID: dict[type, float] = {np.uint16: 0, np.int32: NO_INTEGER, np.float32: np.nan, np.float64: np.nan}


def cut_tiles(extents: tuple[int, ...], ndim: int, pixels: int, workload: Workload) -> Iterator[Region]:
    """Cuts an array into tiles of at most `pixels`: several whole frames, or part of one."""
    if math.prod(workload.shape) <= pixels:
        return split(whole(extents), leading_extents(extents, pixels))
    return split(whole(extents), (*[1] * (len(extents) - ndim), *workload.tile_extents(pixels)[-ndim:]))


@cache
def _padding_program(raw: np.dtype, all_valid: bool, dtype: type, scalars: tuple[str, ...]) -> Program:
    value = load("raw", raw)
    if "slope" in scalars:
        line = scalar("slope", np.int64), scalar("intercept", np.int64), scalar("levels", np.int32)
        value = level_on_line(value, *line)
    elif scalars:
        value = level_of(value.astype(float), *map(scalar, ("low", "gain", "width", "levels"))).astype(
            np.int32
        )
    else:
        value = value.astype(dtype)
    if not all_valid:
        value = np.where(load("valid", bool), value, _INVALID[dtype])
    return Program.storing([("padded", 0, value.astype(dtype))])


class Tile:
    """Its arrays are (1, frame, z, y, x), on the backend; all but `wanted` include the halo."""

    def __init__(self, block: Block, region: Region, halo: tuple[int, ...], quantiser: Quantiser | None):
        """`block` is of `region` with its halo."""
        self.backend, self.shape, self.halo = block.backend, block.stack.block_shape(region), halo
        self._block, self._quantiser, self._core = block, quantiser, block.index_of(region)
        self._raw, self._valid, self.dtype = block.values, block.valid, block.values.dtype
        #: For z, y and x, the part of the padded arrays that lies inside the image.
        self.inside = tuple(
            slice(reach - core.start, reach - core.start + length)
            for reach, core, length in zip(halo, self._core[1:], self._raw.shape[1:], strict=True)
        )

    @classmethod
    def read(
        cls,
        stack: Stack,
        region: Region,
        halo: tuple[int, ...],
        backend: Backend,
        quantiser: Quantiser | None,
    ) -> Tile:
        return cls(Block(stack, stack.with_halo(region, halo), backend), region, halo, quantiser)

    @property
    def has_holes(self) -> bool:
        """Whether a pixel inside the image may be invalid."""
        return self._valid is not None

    @property
    def is_short(self) -> bool:
        """Whether the values are integers of 8 or 16 bits, whose sums can be exact."""
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2

    def scratch(self, planes: int, dtype: type, halo: tuple[int, ...] = (0, 0, 0)) -> Array:
        """Unset planes of this tile's shape, with a halo of their own."""
        frames, *spatial = self.shape
        padded = (length + 2 * reach for length, reach in zip(spatial, halo, strict=True))
        return self.backend.xp.empty((planes, frames, *padded), dtype)

    def _padded(self, dtype: type, scalars: dict[str, float] | None = None) -> Array:
        padded = self.scratch(1, dtype, self.halo)
        if padded.size > self._raw.size:
            padded.fill(_INVALID[dtype])
        arrays = {"padded": padded[:, :, *self.inside], "raw": self._raw[None]}
        if self._valid is not None:
            arrays["valid"] = self._valid[None]
        program = _padding_program(self._raw.dtype, self._valid is None, dtype, tuple(scalars or ()))
        self.backend.run(program, arrays, scalars)
        return padded

    @cached_property
    def levels(self) -> Array:
        """uint16 grey levels from 1, and 0 where a pixel is invalid or outside the image."""
        assert self._quantiser is not None
        return self._padded(np.uint16, self._quantiser.line(self.dtype) or self._quantiser.parameters)

    @cached_property
    def values(self) -> Array:
        """float64 values, and NaN where a pixel is invalid or outside the image."""
        return self._padded(np.float64)

    @cached_property
    def singles(self) -> Array:
        """Like `values`, in float32."""
        return self._padded(np.float32)

    @cached_property
    def integers(self) -> Array:
        """Like `values`, in int32 and with NO_INTEGER, for a tile that `is_short`."""
        return self._padded(np.int32)

    @cached_property
    def wanted(self) -> Array:
        """Which of the tile's own pixels get a result."""
        wanted = self.backend.xp.ones((1, *self.shape), bool)
        for flags in (self._valid, self._block.flags("where")):
            if flags is not None:
                wanted &= flags[self._core]
        return wanted
