"""Filling maps tile by tile, from a plan of passes."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from gputex.backends.base import Backend, Workload
from gputex.backends.memory import on_gpu
from gputex.core.boxes import Region, bounding_box, extents_of, leading_extents, moved, split
from gputex.core.types import Array
from gputex.pixels.blocks import Block, both
from gputex.pixels.levels import Quantiser
from gputex.pixels.stack import Stack
from gputex.pixels.tiles import Tile, cut_tiles

MOST_HELD_BYTES = 128 << 20  # of maps that are only wanted one at a time


@dataclass(frozen=True)
class Pass:
    """One visit to a tile: `run(tile, out)` writes some planes of the (plane, frame, z, y, x) result."""

    run: Callable[[Tile, Array], None]
    halo: tuple[int, ...]
    scratch_bytes: int  # for each pixel of a tile and of its halo
    own_bytes: int = 0  # further, for each of the tile's own pixels


@dataclass(frozen=True)
class MapPlan:
    names: tuple[str, ...]
    passes: tuple[Pass, ...]
    halo: tuple[int, ...]
    scratch_bytes: int
    own_bytes: int
    needs_levels: bool
    uses_window: bool


@dataclass(frozen=True)
class Filler:
    """Computes any region of a stack's maps, always with the same bits."""

    stack: Stack
    plan: MapPlan
    quantiser: Quantiser | None
    backend: Backend

    def fill(self, out: Array, region: Region, on_tile: Callable[[Region], object] | None = None) -> None:
        """Writes to `out`, which is (features, *region) in the stack's axis order."""
        stack, plan, backend = self.stack, self.plan, self.backend

        def compute(piece: Region, target: Array) -> None:
            piece = moved(piece, region)
            self._fill_tile(piece, target.reshape(len(plan.names), *stack.block_shape(piece)))
            if on_tile:
                on_tile(piece)

        extents, shape = extents_of(region), stack.block_shape(region)[1:]
        resident = on_gpu(out) == (backend.name == "cuda")
        work = Workload(
            math.prod(extents),
            len(plan.names),
            plan.scratch_bytes,
            shape,
            plan.halo,
            resident,
            plan.own_bytes,
            self._share(region),
        )
        backend.fill(out, cut_tiles(extents, stack.ndim, backend.tile_pixels(work), work), compute, work)

    def _share(self, region: Region) -> float:
        if not isinstance(where := self.stack.layers.get("where"), np.ndarray):
            return 1.0
        own = where[self.stack.index_of(where, region)]
        return np.count_nonzero(own) / own.size

    def _fill_tile(self, region: Region, planes: Array) -> None:
        """Only the box around the wanted pixels is computed."""
        stack, halo, ndim = self.stack, self.plan.halo, self.stack.ndim
        block = Block(stack, stack.with_halo(region, halo), self.backend)
        if (wanted := both(block.exists, block.flags("where"))) is not None:
            box = bounding_box(cast(Array, wanted[block.index_of(region)].any(axis=0)))
            if box is None or extents_of(box) != planes.shape[2:]:
                planes.fill(np.nan)
                if box is None:
                    return
                planes, region = planes[:, :, *box], (*region[:-ndim], *moved(box[-ndim:], region[-ndim:]))
                block = block.cropped(stack.with_halo(region, halo))
        tile = Tile(block, region, halo, self.quantiser)
        for step in self.plan.passes:
            step.run(tile, planes)

    def each_map(self) -> Iterator[Array]:
        """The whole maps in turn. If they are large together, they wait in a temporary file."""
        backend, shape, count = self.backend, self.stack.shape, len(self.plan.names)
        pixels = math.prod(shape)
        room = backend.available_bytes() // 2 if backend.name == "cuda" else 0
        if count == 1 or 4 * count * pixels <= max(MOST_HELD_BYTES, room):
            maps = backend.allocate((count, *shape), np.float32, "pass fewer features")
            self.fill(maps, self.stack.whole)
            yield from (maps[plane] for plane in range(count))
            return
        with tempfile.TemporaryFile() as file:
            written = 0
            for band in split(self.stack.whole, leading_extents(shape, MOST_HELD_BYTES // (4 * count))):
                self.fill(maps := np.empty((count, *extents_of(band)), np.float32), band)
                for plane in range(count):
                    file.seek(4 * (plane * pixels + written))
                    file.write(maps[plane].data)
                written += maps[0].size
            del maps
            file.seek(0)
            for _ in range(count):
                yield backend.asarray(np.fromfile(file, np.float32, pixels).reshape(shape))
