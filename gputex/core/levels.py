"""The formula from a raw value to a grey level."""

from functools import lru_cache

import numpy as np

from gputex.core.tracing import Number

FRACTION_BITS = 40


def level_of(value: Number, low: Number, gain: Number, width: Number, levels: Number) -> Number:
    """1 + floor(gain (value − low) / width), clipped to 1..levels."""
    return np.minimum(np.maximum(1.0, 1.0 + np.floor(gain * (value - low) / width)), levels)


def level_on_line(value: Number, slope: Number, intercept: Number, levels: Number) -> Number:
    """`level_of` in integers, for the numbers that `fitting_line` gives."""
    level = (value.astype(np.int64) * slope + intercept >> FRACTION_BITS).astype(np.int32)
    return np.minimum(np.maximum(level, 1), levels)


@lru_cache(maxsize=256)
def fitting_line(dtype: np.dtype, low: float, gain: float, width: float, levels: float) -> dict | None:
    """The arguments with which `level_on_line` equals `level_of` throughout an integer type, if any."""
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    rise = gain / width * 2.0**FRACTION_BITS
    if not rise * (greatest + 1 + abs(low)) < 2**62:
        return None
    # The line is lifted by more than the rounding of its slope can lower it.
    slope, intercept = round(rise), round(2.0**FRACTION_BITS - low * rise + 2**16)
    # Both rise, so they agree everywhere if they do at the ends of each of the line's levels.
    firsts = -((intercept - (np.arange(2, int(levels) + 1) << FRACTION_BITS)) // max(slope, 1))
    ends = np.concatenate([firsts - 1, firsts, [least, greatest]]).clip(least, greatest)
    line = {"slope": slope, "intercept": intercept, "levels": int(levels)}
    expected = level_of(ends.astype(float), low, gain, width, levels)
    return line if np.array_equal(level_on_line(ends, **line), expected) else None
