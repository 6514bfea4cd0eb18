"""Specialises and launches `cuda_kernels/slide.cuh`: who owns a window's counts, and where they lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.backends.cuda.launching import launch, strides_of, struct
from gputex.backends.cuda.sources import C_TYPES, THREADS, Source, assemble, plain_source, statements
from gputex.backends.device import Card, current_card
from gputex.backends.memory import settled
from gputex.core.counting import FIXED_BITS, Counting, Histogram
from gputex.core.settings import Offset
from gputex.core.tracing import Program, Step, as_traced, load
from gputex.core.types import Array, ArrayModule

LANES = 32
FEWEST_WARPS = 2  # with fewer to a block, sharing the counts among a warp is faster
ENOUGH_WARPS = 8  # on a multiprocessor: two to a scheduler, so that one runs while the other waits for a bin
SMALL_CARD_BYTES = 100 * 1024  # of shared memory. Larger cards keep the layout that was timed on them.
MOST_SHARED_TABLE_BYTES = 24 * 1024
TEAM_ROUNDS = 8  # a team's track is at most this many times 32 pixels long
SET_BITS = 128  # of a set of pairs in `pairs.cu`
SCRATCH_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class SlideKernel:
    source: Source
    team: bool
    warps: int
    shared_bytes: int
    scratch_bytes: int  # for each block, if its counts do not fit in shared memory
    tables: np.ndarray
    offsets: list[Offset]  # turned as the kernel needs them, group after group
    parts: int = 1  # 2 if each of the `warps` has a second one, which keeps a part of its counts

    @property
    def threads(self) -> int:
        return self.warps * self.parts * LANES


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _histogram_macros(counting: Counting, team: bool) -> tuple[dict[str, str], int]:
    """Each histogram's type, and the bytes that one window's counts take."""
    macros, size = {}, 4 * LANES * team  # a team's first words are for its idle lanes
    for name, (bins, capacity, _) in counting.histograms.items():
        if team and capacity < 2**16 - 1:
            capacity += capacity // counting.window[2]  # a layer may enter before the other has left
        dtype = np.min_scalar_type(capacity)
        macros[f"{name}_histogram"] = f"Histogram<{C_TYPES[dtype]}, {size}>"
        size += round_up(bins * dtype.itemsize, 4 if team else 1)
    return macros, size


def _needs_cell_sets(counting: Counting, shared_limit: int) -> bool:
    """Whether a bin for each kind of pair would leave room for few warps, and the window fits in a set."""
    if counting.counter != "pairs" or "cell" not in counting.histograms:
        return False
    fits = len(counting.groups[0]) == 1 and math.prod(counting.window) <= SET_BITS
    smaller = counting.histograms["cell"].bins > counting.levels * SET_BITS // 2  # at least by half
    return fits and smaller and shared_limit // _histogram_macros(counting, team=True)[1] < ENOUGH_WARPS


def common_macros(counting: Counting) -> tuple[dict[str, Any], np.ndarray]:
    """What every counter is told, and its tables as bytes."""
    macros: dict[str, Any] = {
        "levels": counting.levels,
        "features": len(counting.planes[0]),
        "words": counting.word_count,
        **{f"{name}_word": counting.first_word(name) for name in counting.words},
        **{f"{name}_words": count for name, count in counting.words.items()},
        **counting.constants,
    }
    joined = b""
    for name, table in counting.tables.items():
        macros[f"{name}_table"] = len(joined)
        macros[f"{name}_type"] = C_TYPES[np.dtype("u8") if table.dtype == np.int64 else table.dtype]
        joined += table.tobytes().ljust(round_up(table.nbytes, 16), b"\0")
    return macros, np.frombuffer(joined.ljust(16, b"\0"), np.uint8)


def traced_formulas(counting: Counting, wide: bool) -> str:
    """With `wide`, the features in fixed point are written to `wholes`, and WIDE has their bits."""
    counted, features = counting.formulas(
        lambda name, index: load("words", counting.word_type, counting.first_word(name) + index)
    )
    wholes = [number for number, feature in enumerate(features) if wide and feature.dtype == np.int64]
    stores = [
        ("wholes", number, feature) if number in wholes else ("singles", number, as_traced(feature, "f4"))
        for number, feature in enumerate(features)
    ]
    program = Program.storing([*stores, ("counted", 0, as_traced(counted, bool))])

    def element(step: Step) -> str:
        return "{}[{}]".format(*step.detail)

    outputs = "float* singles" + ", i64* wholes" * wide
    body = "\n    ".join(["bool counted[1];", *statements(program, element), "return counted[0];"])
    return (
        f"typedef {C_TYPES[np.dtype(counting.word_type)]} Word;\n"
        f"constexpr u64 WIDE = {sum(1 << number for number in wholes)}ULL;\n"
        f"__device__ __forceinline__ bool formulas(const Word* words, {outputs}) "
        f"{{\n    {body}\n}}"
    )


def braces(nested: Sequence) -> str:
    return str(np.array(nested).tolist()).replace("[", "{").replace("]", "}")


@lru_cache(maxsize=256)
def specialise(counting: Counting, shared_limit: int) -> SlideKernel:
    """The kernel for a card whose blocks can have `shared_limit` bytes of shared memory."""
    common, tables = common_macros(counting)
    shared_tables = tables.nbytes if tables.nbytes <= min(MOST_SHARED_TABLE_BYTES, shared_limit // 8) else 0
    histogram_macros, state_bytes = _histogram_macros(counting, team=False)
    warps = next((n for n in (4, 2, 1) if n * LANES * state_bytes + shared_tables <= shared_limit), 0)
    team = counting.cooperative or len(counting.groups) > LANES or warps < FEWEST_WARPS
    cell_sets = team and _needs_cell_sets(counting, shared_limit)
    if cell_sets:
        sets = Histogram(2 * (counting.levels + 1) * SET_BITS // 32, 2**32 - 1)
        counting = replace(counting, histograms={**counting.histograms, "cell": sets})
    if team:
        histogram_macros, state_bytes = _histogram_macros(counting, team=True)
        warps, shared_tables = 1, 0
    block_bytes = round_up(state_bytes * (1 if team else warps * LANES), 16)
    fits = block_bytes <= shared_limit
    shared_bytes, parts = block_bytes * fits + shared_tables, 1
    crowded = (
        shared_limit <= SMALL_CARD_BYTES and warps * (shared_limit // max(shared_bytes, 1)) < ENOUGH_WARPS
    )
    if counting.divisible and crowded and not team:
        with_handover = shared_bytes + 8 * counting.word_count * warps * LANES
        if with_handover <= shared_limit:
            shared_bytes, parts = with_handover, 2

    # Threads slide down columns, so that neighbours read and write neighbouring pixels. A team slides
    # along a row, since its lanes write successive windows.
    across, along = (1, 2) if team else (2, 1)

    def forwards(offset: Offset) -> Offset:
        z, y, x = offset
        return offset if (offset[along], z, offset[across]) >= (0, 0, 0) else (-z, -y, -x)

    groups = [[forwards(offset) for offset in group] for group in counting.groups]
    window = counting.window
    macros = {
        "window_z": window[0],
        "window_across": window[across],
        "window_along": window[along],
        "longest_side": max(window),
        "groups": len(groups),
        "group_size": len(groups[0]),
        "offset_list": braces([[(step[0], step[across], step[along]) for step in group] for group in groups]),
        "averaged": int(counting.averaged),
        "plane_list": braces(counting.planes),
        "team": int(team),
        "warps": warps,
        "parts": parts,
        "rounds": TEAM_ROUNDS,
        "fixed_bits": FIXED_BITS,
        "cell_sets": int(cell_sets),
        "state_bytes": state_bytes,
        "state_is_shared": int(fits),
        "table_bytes": tables.nbytes,
        "tables_are_shared": int(shared_tables > 0),
        **histogram_macros,
        **common,
    }
    files = ["window.cuh", "sums.cuh", f"{counting.counter}.cu", "slide.cuh"]
    return SlideKernel(
        assemble("slide", macros, files, traced_formulas(counting, wide=True)),
        team,
        warps,
        shared_bytes=shared_bytes,
        scratch_bytes=0 if fits else block_bytes,
        tables=tables,
        offsets=[offset for group in groups for offset in group],
        parts=parts,
    )


@lru_cache(maxsize=256)
def device_tables(cupy: ArrayModule, device: int, kernel: SlideKernel) -> Any:
    return settled(cupy, cupy.asarray(kernel.tables))


def _mark_runs(cupy: ArrayModule, levels: Array, offsets: list[Offset], longest: int) -> Any:
    marks = cupy.empty((len(offsets), *levels.shape[1:]), np.uint32)
    *_, height, width = levels.shape
    for plane, (z, y, x) in enumerate(offsets):
        step = (z * height + y) * width + x
        steps = (np.int64(levels.size), np.int64(step), np.int32(longest if step else 1))
        arguments = [levels, marks[plane], *steps]
        launch(cupy, plain_source("mark_runs"), -(-levels.size // THREADS), THREADS, arguments)
    return marks


def _track_length(extent: int, lines: int, window_side: int, slots: int, longest: int) -> int:
    """Long tracks spread the cost of the first window; short ones keep all `slots` of the card busy."""

    def time(length: int) -> float:
        waves = lines * -(-extent // length) / slots
        return max(1.0, waves + 0.5) * (length + 0.5 * window_side + 1)

    return min({-(-extent // pieces) for pieces in _pieces(extent, longest)}, key=time)


def _pieces(extent: int, longest: int) -> list[int]:
    fewest = -(-extent // longest)
    return [fewest * factor for factor in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)]


def _grid(kernel: SlideKernel, counting: Counting, shape: tuple[int, ...], card: Card) -> tuple[int, int]:
    """The number of blocks, and the length of a track."""
    resident_warps = min(16, kernel.warps * (card.shared_bytes // max(kernel.shared_bytes, 1)))
    axis = 3 if kernel.team else 2
    extent, lines = shape[axis], math.prod(shape) // shape[axis]
    tracks_per_warp = 1 if kernel.team else LANES // len(counting.groups)
    slots = card.multiprocessors * resident_warps * tracks_per_warp
    length = _track_length(extent, lines, counting.window[axis - 1], slots, LANES * TEAM_ROUNDS)
    if kernel.team:
        length = round_up(length, LANES)
    blocks = -(-lines * -(-extent // length) // (tracks_per_warp * kernel.warps))
    if kernel.scratch_bytes:
        blocks = min(blocks, slots, max(1, SCRATCH_BYTES // kernel.scratch_bytes))
    return blocks, length


def layout_of(texels: Array, shape: tuple[int, ...], plane_stride: int) -> np.ndarray:
    """The `Layout` of a tile of (frame, z, y, x) `shape` in its padded texels."""
    _, _, depth, height, width = texels.shape
    z, y, x = ((padded - own) // 2 for padded, own in zip(texels.shape[2:], shape[1:], strict=True))
    return struct((z * height + y) * width + x, plane_stride, depth * height * width, height * width, width)


def slide(cupy: ArrayModule, counting: Counting, levels: Array, wanted: Array, out: Array) -> None:
    card = current_card(cupy)
    kernel = specialise(counting, card.shared_bytes)
    shape = out.shape[1:]
    texels = (
        _mark_runs(cupy, levels, kernel.offsets, max(counting.window)) if counting.follows_runs else levels
    )
    layout = layout_of(levels, shape, levels.size if counting.follows_runs else 0)

    blocks, length = _grid(kernel, counting, shape, card)
    tables = device_tables(cupy, cupy.cuda.Device().id, kernel)
    scratch = cupy.empty(max(16, blocks * kernel.scratch_bytes), np.uint8)
    result = (wanted, out, strides_of(out), struct(*shape))
    arguments = [texels, layout, *result, np.int32(length), tables, scratch]
    launch(cupy, kernel.source, blocks, kernel.threads, arguments, kernel.shared_bytes)
