"""What a feature family asks a backend to count in each window."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputex.core.settings import MAX_LEVELS, MAX_WINDOW_PIXELS, Offset, Settings, Window
from gputex.core.tracing import Number

# Gives word number `index` of the sums called `name`, for one window and one group of offsets.
WordReader = Callable[[str, int], Number]
Evaluate = Callable[[WordReader], tuple[Number, list[Number]]]  # gives (counted anything, features)
LEVEL_BITS, COUNT_BITS = MAX_LEVELS.bit_length(), MAX_WINDOW_PIXELS.bit_length()  # to pack them in a word
FIXED_BITS = 26  # fractional bits of a feature that is int64, so that its mean over groups may cancel
LOG_BITS = 21  # fractional bits of c·log c: the most with which a window of 11 sums in 32 bits


class Histogram(NamedTuple):
    bins: int
    capacity: int  # the greatest count that a bin can reach
    real: type | None = None  # the type of its bins, if they hold floats

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.real or np.min_scalar_type(self.capacity))


@dataclass(frozen=True, eq=False)
class Counting:
    """One pass of a sliding window over grey levels, and the formulas that finish it.

    `counter` names both `cuda_kernels/<counter>.cu` and `backends/cpu/<counter>.py`. For each window and
    group, it keeps `histograms` up to date, looks weights up in `tables`, and yields `words`.
    """

    counter: str
    levels: int
    window: Window
    groups: tuple[tuple[Offset, ...], ...]  # the offsets of one group are counted together
    words: Mapping[str, int]  # how many 64-bit words each kind of sum takes
    histograms: Mapping[str, Histogram]
    tables: Mapping[str, np.ndarray]
    formulas: Evaluate
    planes: tuple[tuple[int, ...], ...]  # for each group and feature, its map's number; -1 if unasked
    averaged: bool  # then there is one row of planes, for the mean over the groups that counted anything
    word_type: type = np.int64
    follows_runs: bool = False  # whether the counter reads the length of the run through each pixel
    incremental: bool = True  # whether a window costs little once its neighbour is done
    cooperative: bool = False  # whether a GPU must give each window a whole warp
    divisible: bool = False  # whether two of a GPU's threads can each keep a part of a window's counts
    recounted: bool = False  # whether a GPU gives each window a thread, which counts it from nothing
    texel_type: type = np.uint16  # of what is counted, which need not be levels if it is recounted
    constants: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def recounting(
        cls, counter: str, settings: Settings, words: Mapping[str, int], histograms: Mapping[str, Histogram],
        tables: Mapping[str, np.ndarray], formulas: Evaluate, planes: tuple[int, ...], word_type: type,
    ) -> Counting:  # fmt: skip
        """For a counter without offsets. `histograms` are all the arrays that a GPU's thread needs."""
        counted = (settings.levels, settings.window, (((0, 0, 0),),), words, histograms, tables)
        return cls(
            counter, *counted, formulas, (planes,), False, word_type, incremental=False, recounted=True
        )

    def first_word(self, name: str) -> int:
        """Where the words called `name` start among all the words."""
        names = list(self.words)
        return sum(self.words[earlier] for earlier in names[: names.index(name)])

    @property
    def word_count(self) -> int:
        return sum(self.words.values())
