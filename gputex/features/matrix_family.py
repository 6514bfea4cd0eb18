"""Families whose formulas sum over a matrix of counts."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from gputex.backends.segments import stacked
from gputex.backends.tally import Tally
from gputex.core.caching import cached_property
from gputex.core.settings import Groups, Settings
from gputex.core.types import Array
from gputex.features.family import Family
from gputex.pixels.regions import Columns, Regions


class RegionCounts:
    """The runs, zones or dependences of regions, as the formulas of `emphases.py` see them."""

    def __init__(self, tally: Tally, pixels: Array | None = None):
        """The tally's values are the level and the length. Where lengths are no sizes, give `pixels`."""
        self.cell, self.count, self.pixels = tally, tally.count, pixels

    @cached_property
    def level(self) -> Tally:
        return self.cell.of(self.cell.values[0])

    @cached_property
    def length(self) -> Tally:
        return self.cell.of(self.cell.values[1])


@dataclass(frozen=True)
class MatrixFamily(Family):
    volumes = True
    symmetric: ClassVar[bool] = False  # whether the matrix is levels by levels
    least_columns: ClassVar[int] = 1
    matrix_type: ClassVar[type] = np.int64

    def groups(self, settings: Settings) -> Groups:
        """The offsets of each matrix. A family without directions has one matrix."""
        return ((),)

    def window_groups(self, settings: Settings) -> Groups:
        return self.groups(settings)

    @abstractmethod
    def tally(self, regions: Regions, groups: Groups) -> Tally:
        """The matrix of each region and group, by row and column from 1."""

    def summarise(self, regions: Regions, groups: Groups) -> Any:
        """What the formulas take. Its `count` is 0 where nothing was counted."""
        return RegionCounts(self.tally(regions, groups))

    def measure(self, regions: Regions) -> Columns:
        groups, names = _groups_and_names(self, regions.settings)
        with np.errstate(invalid="ignore", divide="ignore"):
            counts = self.summarise(regions, groups)
            values = stacked([self.formulas[feature].compute(counts) for feature in self.features])
        counted = (counts.count > 0).reshape(-1, len(groups)).T
        values = values.reshape(len(values), -1, len(groups)).swapaxes(1, 2)
        if len(names) > len(self.features):  # each group has columns of its own
            values, counted = values[:, :, None], counted[:, None]
        rows = regions.average(values, counted)
        rows = rows.reshape(len(names), -1)
        return {name: rows[number] for number, name in enumerate(names)}


@lru_cache(maxsize=256)
def _groups_and_names(family: MatrixFamily, settings: Settings) -> tuple[Groups, list[str]]:
    return family.groups(settings), family.column_names(settings)
