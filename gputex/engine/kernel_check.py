"""Finds the kernels that a call needs, and compiles them for a GPU that need not be there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from gputex.backends.base import Arrays
from gputex.backends.cpu.backend import CpuBackend
from gputex.backends.cuda.compiling import KernelReport, compile_work
from gputex.core.counting import Counting
from gputex.core.settings import DEFAULT_LEVELS, Settings, check_window
from gputex.core.taps import Taps
from gputex.core.tracing import Program
from gputex.core.types import Array, Integers
from gputex.features.family import plan_maps
from gputex.features.registry import FAMILIES, Features, parse_features
from gputex.pixels.levels import Quantiser
from gputex.pixels.stack import Stack
from gputex.pixels.tiles import Tile

_MAPPED = [family for family in FAMILIES.values() if family.mapped]
USUAL_FEATURES = tuple(name for family in _MAPPED for name in (family.prefix, *family.apart))


class _Recorder(CpuBackend):
    """Notes the work that it is given, and does none."""

    weighs_integers = True

    def __init__(self) -> None:
        self.work: list[Program | Counting] = []

    def run(self, program: Program, arrays: Arrays, scalars: dict[str, float] | None = None) -> None:
        self.work.append(program)

    def slide(self, counting: Counting, levels: Array, wanted: Array, out: Array) -> None:
        self.work.append(counting)

    def weigh(self, array: Array, axis: int, taps: Taps, out: Array, adding: bool) -> None:
        out.fill(0)


def work_of(
    features: Features, window: Integers = 11, levels: int = DEFAULT_LEVELS, dtype: type = np.float32
) -> list[Program | Counting]:
    """What `extract` gives a backend to do, for frames of `dtype`."""
    window, ndim = check_window(window, None)
    stack = Stack(np.zeros((2,) * ndim, dtype), ndim)
    plan = plan_maps(parse_features(features), Settings(ndim, window, levels, stack.flat_axes))
    recorder = _Recorder()
    tile = Tile.read(stack, stack.whole, plan.halo, recorder, Quantiser(levels, (0.0, 255.0)))
    for step in plan.passes:
        step.run(tile, tile.scratch(len(plan.names), np.float32))
    return recorder.work


def compile_kernels(architecture: str, features: Iterable[str] = USUAL_FEATURES) -> Iterator[KernelReport]:
    """Compiles the kernels of each feature or family, at the default settings, for a name such as "sm_90".

    They are those of uint8 frames, and then those that float32 frames need in their place.
    """
    names: dict[Program | Counting, str] = {}
    for (dtype, remark), feature in product([(np.uint8, ""), (np.float32, ", for floats")], features):
        for item in work_of(feature, dtype=dtype):
            task = f"slide {item.counter}" if isinstance(item, Counting) else f"write {item.written[0]}"
            names.setdefault(item, f"{feature}: {task}{remark}")
    return compile_work(((name, item) for item, name in names.items()), architecture)
