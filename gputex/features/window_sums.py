"""Distributions in a window, from exact integer sums that a counter slides.

A formula that asks for a mean thereby orders its sum: the weights get a field in a word of a lookup
table, and the counter adds whole words, knowing nothing of what they hold.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputex.core.counting import FIXED_BITS, LOG_BITS, WordReader
from gputex.core.errors import InputError
from gputex.core.tracing import Number, Program, as_single, load

WEIGHT_BITS = 17  # significant bits of the smallest weight: a relative error of 4e-6 at most


def rehearsal(name: str, index: int) -> Number:
    """A `WordReader` for running formulas only to learn what they ask for."""
    return load(name, np.int64, index)


def words_read(features: list[Number]) -> set[str]:
    """The names of the words that rehearsed formulas depend on."""
    return set(Program.storing(("features", 0, feature) for feature in features).arrays) - {"features"}


def real_type(pixels: int) -> type:
    """For a window's sums. Those of squared levels, or of 16-bit values, are exact in it."""
    return np.float32 if pixels <= 256 else np.float64


def log_tables(capacity: int) -> dict[str, np.ndarray]:
    """c·log2(c) in fixed point, and its steps, for histograms of at most `capacity` entries."""
    counts = np.arange(2 * capacity + 2)  # a layer may enter a window before the other has left
    logs = np.rint(counts * np.log2(np.maximum(counts, 1)) * 2**LOG_BITS).astype(np.int64)
    if logs[capacity] < 2**32:
        logs = logs.astype(np.uint32)
    return {"log": logs, "log_step": np.diff(logs)}


class _Field(NamedTuple):
    word: int
    shift: int
    bits: int


class WeightTable:
    """Packs the weights of several sums into as few 64-bit words as hold their totals."""

    def __init__(self, name: str, most: np.ndarray):
        """`most` is, for each key, how often it can occur in a window if no other does; 0 for never."""
        self.name, self.capacity = name, math.ceil(most.max())
        self._most = most
        self._fields: dict[bytes, _Field] = {}
        self._words: list[np.ndarray] = []
        self._used_bits: list[int] = []

    def _place(self, weights: np.ndarray) -> _Field:
        bits = max(1, math.ceil((weights * self._most.astype(float)).max() * (1 + 1e-12)).bit_length())
        if bits > 63:
            raise InputError(
                "the sums of these merged offsets exceed 64 bits; use a smaller window or fewer levels"
            )
        word = next(
            (word for word, used in enumerate(self._used_bits) if used + bits <= 64), len(self._words)
        )
        if word == len(self._words):
            self._words.append(np.zeros(weights.shape, np.int64))
            self._used_bits.append(0)
        field = _Field(word, self._used_bits[word], bits)
        self._words[word] += weights << field.shift
        self._used_bits[word] += bits
        return field

    def total(self, weights: np.ndarray, read: WordReader) -> Number:
        """The window's sum of integer weights that are not negative."""
        weights = np.where(self._most > 0, weights, 0).astype(np.int64)
        key = weights.tobytes()
        if key not in self._fields:
            self._fields[key] = self._place(weights)
        field = self._fields[key]
        return (read(self.name, field.word) >> field.shift) & ((1 << field.bits) - 1)

    def real_total(self, weights: np.ndarray, read: WordReader) -> Number:
        weights, scale = np.where(self._most > 0, weights, 0), 1.0
        if not np.array_equal(weights, np.rint(weights)):
            scale = 2.0 ** (WEIGHT_BITS - math.floor(math.log2(weights[weights > 0].min())))
        weights = np.rint(weights * scale)
        return self.as_real(self.total(weights, read), (weights * self._most).max()) * (1 / scale)

    as_real = staticmethod(as_single)

    @property
    def word_count(self) -> int:
        return len(self._words)

    def words(self) -> np.ndarray:
        """(*keys, word)."""
        return np.stack(self._words, axis=-1) if self._words else np.zeros((*self._most.shape, 0), np.int64)


class FactorTable:
    """For lengths too many for a `WeightTable`. Sums are floats, of a level's factor times a length's.

    So a weight must be such a product, and 1 at (1, 1). The rows are the levels, then the lengths.
    """

    def __init__(self, name: str, levels: int, longest: int, capacity: int):
        self.name, self.capacity, self.real = name, capacity, real_type(capacity)
        rows = np.arange(1, levels + longest + 1)
        self.keys = np.where(rows <= levels, rows, 1), np.maximum(rows - levels, 1)
        self._words: dict[bytes, int] = {}

    def real_total(self, weights: np.ndarray, read: WordReader) -> Number:
        return read(self.name, self._words.setdefault(weights.astype(self.real).tobytes(), len(self._words)))

    def total(self, weights: np.ndarray, read: WordReader) -> Number:
        return self.real_total(weights, read).astype(np.int64)

    def as_real(self, value: Number, bound: float) -> Number:
        narrowed = self.real is np.float32 and value.dtype.kind == "i"
        return as_single(value, bound) if narrowed else value.astype(self.real)

    @property
    def word_count(self) -> int:
        return len(self._words)

    def words(self) -> np.ndarray:
        return np.stack([np.frombuffer(factors, self.real) for factors in self._words], axis=-1)


Weights = WeightTable | FactorTable


class WindowDistribution:
    """The distribution of a value over a window's pairs or runs, given that value for each table key.

    Whatever could cancel is subtracted in integers, so that float32 serves for the rest.
    """

    def __init__(self, table: Weights, values: tuple[np.ndarray, ...], count: Number, read: WordReader):
        self.count, self.real_count = count, table.as_real(count, table.capacity)
        self._table, self._values, self._read = table, values, read
        self._share = 1 / self.real_count

    def _power_sum(self, power: int) -> Number:
        return self._table.total(self._values[0] ** power, self._read)

    def mean(self, weight: Callable[..., np.ndarray] = lambda value: value) -> Number:
        with np.errstate(divide="ignore", invalid="ignore"):  # at keys that never occur
            weights = weight(*(values.astype(float) for values in self._values))
        return self._table.real_total(weights, self._read) / self.real_count  # exact in a flat window

    def over_squared_count(self, whole: Number, most: float = 1) -> Number:
        """For a result that is at most `most`."""
        bound = most * self._table.capacity**2
        return self._table.as_real(whole, bound) / (self.real_count * self.real_count)

    @cached_property
    def variance(self) -> Number:
        spread = self.count * self._power_sum(2) - self._power_sum(1) * self._power_sum(1)
        bound = (self._table.capacity * float(np.ptp(self._values[0])) / 2) ** 2
        return self._table.as_real(spread, bound) * self._share * self._share

    def central_moment(self, order: int) -> Number:
        """The third is in fixed point, since those of several offsets may cancel in their mean."""
        # Powers are summed about the integer nearest the mean, exactly; only the last half step is in floats.
        centre = np.floor(self.mean() + 0.5).astype(np.int32).astype(np.int64)
        sums = _shifted([self.count, *map(self._power_sum, range(1, order + 1))], centre)
        most, span = self._table.capacity, float(np.ptp(self._values[0]))
        if order == 3 and 4 * (most * span) ** 3 < 2**63:
            n, first, second, third = sums
            return _fixed_quotient(
                n * (n * third - 3 * first * second) + 2 * first * first * first, n * n * n
            )
        if order == 3:
            moments = [total * (1 / self.count.astype(np.int32)) for total in sums]
            return (_shifted(moments, moments[1])[3] * 2**FIXED_BITS).astype(np.int64)
        moments = [as_single(total, most * span**power) * self._share for power, total in enumerate(sums)]
        return _shifted(moments, moments[1])[order]

    def in_bits(self, word: Number, weight: int = 1) -> Number:
        """The entropy from a word such as n·log n − Σ c·log c, for n = `weight` times the count."""
        most = weight * self._table.capacity
        bound = most * math.log2(2 * most) * 2**LOG_BITS
        return self._table.as_real(word, bound) * (2.0**-LOG_BITS / weight) * self._share


def _fixed_quotient(above: Number, below: Number) -> Number:
    """For a quotient below 2^24: float32 finds nearly its whole part, then the exact remainder's share."""
    share = 1 / as_single(below, 2**54)
    whole = (as_single(above, 2**63) * share).astype(np.int32).astype(np.int64)
    rest = as_single(above - whole * below, 2**63) * share * 2.0**FIXED_BITS
    return (whole << FIXED_BITS) + rest.astype(np.int32).astype(np.int64)


def _shifted(moments: list[Number], origin: Number) -> list[Number]:
    """From the sums of x^k, those of (x − origin)^k."""
    moments = list(moments)
    for lowest in range(1, len(moments)):
        for power in range(len(moments) - 1, lowest - 1, -1):
            moments[power] = moments[power] - origin * moments[power - 1]
    return moments
