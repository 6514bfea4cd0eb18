"""Statistics that need each window's values one by one, and in order."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from gputex.backends.cpu.networks import sorting_network
from gputex.core.counting import Counting, Histogram, WordReader
from gputex.core.settings import Settings
from gputex.core.tracing import Number, Program, is_number, load
from gputex.core.types import Array
from gputex.features.family import Planes, sliding_pass
from gputex.features.formulas import Formula
from gputex.features.window_sums import real_type
from gputex.pixels.filling import Pass
from gputex.pixels.tiles import Tile

PERCENTS = (10, 25, 50, 75, 90)
# The sums of the deviations' second to fourth powers; the sums of the distances from the mean and from the
# median; the robust mean deviation; and the percentiles.
_WORDS = {"count": 1, "power": 3, "from_mean": 1, "from_median": 1, "robust": 1, "percentile": len(PERCENTS)}


class _Ranked:
    def __init__(self, read: WordReader):
        self._read, self.count = read, read("count", 0)
        self.variance = self.central_moment(2)
        self.mean_deviation = read("from_mean", 0) / self.count
        self.median_deviation = read("from_median", 0) / self.count
        self.robust_deviation = read("robust", 0)

    def central_moment(self, order: int) -> Number:
        return self._read("power", order - 2) / self.count

    def percentile(self, percent: int) -> Number:
        return self._read("percentile", PERCENTS.index(percent))


def ranking_pass(formulas: Mapping[str, Formula], settings: Settings, planes: Planes) -> Pass:
    pixels, own_planes = math.prod(settings.window), tuple(planes[f"stats_{name}"] for name in formulas)
    tables = {"network": sorting_network(pixels), "percentile": np.array(PERCENTS, np.uint8)}

    def evaluate(read: WordReader) -> tuple[Number, list[Number]]:
        return True, [formula(_Ranked(read)) for formula in formulas.values()]  # a wanted pixel is valid

    @cache
    def typed(held: type, whole: bool) -> Pass:
        """`whole` values are integers of up to 16 bits."""
        summed = real_type(pixels) if whole else np.float64
        room = {"value": Histogram(pixels, 0, held)}
        value = load("singles" if held is np.float32 else "values", held)
        counting = Counting.recounting("ranks", settings, _WORDS, room, tables, evaluate, own_planes, summed)
        constants = {"comparisons": len(tables["network"]), "whole": int(whole)}
        counting = replace(counting, texel_type=held, constants=constants)
        texel: Number = np.where(is_number(value), value, np.inf)  # invalid pixels sort last
        return sliding_pass(counting, Program.storing([("texels", 0, texel)]))

    def run(tile: Tile, out: Array) -> None:
        held = np.float32 if np.can_cast(tile.dtype, np.float32) else np.float64
        typed(held, held is np.float32 and tile.dtype.kind != "f").run(tile, out)

    return replace(typed(np.float64, False), run=run)
