"""Which range the grey levels divide, and the refusal of levels that would hide the texture."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from gputex.core.boxes import Region, leading_extents, split
from gputex.core.errors import InputError, option
from gputex.core.levels import fitting_line, level_of
from gputex.core.settings import (
    DEFAULT_LEVELS,
    MAX_LEVELS,
    check_levels,
    check_value_range,
    finite_number,
)
from gputex.core.types import ChannelAxis, ImageLike, ValueRange
from gputex.pixels.stack import Stack, as_array
from gputex.pixels.tails import Pair, Scan, Tails, join, scan_here, scan_regions, survey

Ranges = Pair | tuple[Pair, ...]  # one for all channels, or one for each
_GLANCE_PIXELS = 1 << 18


class MaybeQuantisedError(InputError):
    """uint8 values are so low that they may be levels already."""


def each_range(ranges: ValueRange) -> list[Pair]:
    pairs: Any = [ranges] if len(ranges) and not hasattr(ranges[0], "__len__") else ranges
    return [(float(low), float(high)) for low, high in pairs]


def _as_ranges(pairs: Sequence[Pair]) -> Ranges:
    return pairs[0] if len(set(pairs)) == 1 else tuple(pairs)


def check_ranges(value_range: ValueRange) -> Ranges:
    items = list(value_range) if isinstance(value_range, Iterable) else []
    if items and all(isinstance(item, Iterable) and not isinstance(item, str) for item in items):
        pairs = tuple(map(check_value_range, items))
        return pairs[0] if len(pairs) == 1 else pairs
    return check_value_range(items or value_range)


def scales(low: np.ndarray, high: np.ndarray, levels: int, bin_width: float | None) -> np.ndarray:
    """The last four arguments of `level_of` as rows, with a column for each range."""
    ones = np.ones(len(low))
    if bin_width is not None:
        return np.array([low, ones, bin_width * ones, level_of(high, low, 1.0, bin_width, np.inf)])
    return np.array([low, levels * ones, np.where(high > low, high - low, np.inf), levels * ones])


@lru_cache(maxsize=256)
def _scale(low: float, high: float, levels: int, bin_width: float | None) -> tuple[float, ...]:
    with np.errstate(over="ignore", invalid="ignore"):
        return tuple(scales(np.array([low]), np.array([high]), levels, bin_width)[:, 0].tolist())


@dataclass(frozen=True)
class Quantiser:
    """With `bin_width`, each channel has its own number of levels, and `levels` is the greatest."""

    levels: int
    value_range: Ranges
    bin_width: float | None = None

    def of_channel(self, channel: int) -> Quantiser:
        if len(pairs := each_range(self.value_range)) == 1:
            return self
        low, high = pairs[channel]
        levels = (
            self.levels if self.bin_width is None else int(level_of(high, low, 1, self.bin_width, np.inf))
        )
        return Quantiser(levels, (low, high), self.bin_width)

    @property
    def parameters(self) -> dict[str, float]:
        """The arguments of `level_of`, for one channel."""
        ((low, high),) = each_range(self.value_range)
        scale = _scale(low, high, self.levels, self.bin_width)
        return dict(zip(("low", "gain", "width", "levels"), scale, strict=True))

    def line(self, dtype: np.dtype) -> dict | None:
        """The arguments of `level_on_line`, for one channel, if it serves for this type."""
        return fitting_line(dtype, **self.parameters) if dtype.kind in "iu" and dtype.itemsize <= 2 else None


@dataclass(frozen=True)
class LevelRule:
    """What a caller asked of the grey levels, checked. Bins start at `floor` if it is known."""

    levels: int
    value_range: Ranges | None
    bin_width: float | None
    floor: float | None = None

    @classmethod
    def checked(
        cls, levels: int | None, value_range: ValueRange | None, bin_width: float | None
    ) -> LevelRule:
        if bin_width is not None:
            if levels is not None:
                raise InputError(f"pass {option('levels')} or {option('bin_width')}, not both")
            if (bin_width := finite_number(bin_width, option("bin_width"))) <= 0:
                raise InputError(f"{option('bin_width')} must be above 0, not {bin_width:g}")
        given = None if value_range is None else check_ranges(value_range)
        return cls(check_levels(DEFAULT_LEVELS if levels is None else levels), given, bin_width)

    @property
    def of_uint8(self) -> Pair:
        """The range of uint8 values."""
        low = 0.0 if self.bin_width is None or self.floor is None else self.floor
        return low, max(low, 255.0)

    def fixed(self, stack: Stack, most: int) -> Quantiser | None:
        """The levels, unless they depend on the values. There may be at most `most`."""
        if self.levels > most:
            raise InputError(f"{option('levels')} must be from 2 to {most} for windows, not {self.levels}")
        if self.value_range is None:
            return self._over([self.of_uint8], most) if stack.array.dtype == np.uint8 else None
        if len(pairs := each_range(self.value_range)) not in (1, stack.channels):
            raise InputError(
                f"{option('value_range')} holds {len(pairs)} pairs, and the frames have {stack.channels} "
                f"channel{'s' * (stack.channels > 1)}; pass one pair, or one for each channel"
            )
        return self._over(pairs, most)

    def _over(self, pairs: Sequence[Pair], most: int) -> Quantiser:
        return _quantiser_over(self, tuple(pairs), most)

    def start(self, least: np.ndarray) -> np.ndarray:
        """Where the levels begin, for values of which `least` is the least."""
        if self.bin_width is None:
            return least
        if self.floor is not None:
            return np.minimum(least, self.floor)
        with np.errstate(over="ignore"):
            return np.minimum(np.floor(least / self.bin_width) * self.bin_width, least)

    def scales(self, low: np.ndarray, high: np.ndarray, most: int) -> np.ndarray:
        with np.errstate(over="ignore"):
            widest = int(np.argmax(high - low))
        first, last = float(low[widest]), float(high[widest])
        if not math.isfinite(most * (last - first)):
            raise InputError(f"the range from {first:g} to {last:g} is too wide for float64; scale it down")
        if self.bin_width is not None and (last - first) / self.bin_width >= most:
            raise InputError(
                f"{option('bin_width', self.bin_width)} cuts the range from {first:g} to {last:g} into more "
                f"than {most:,} levels; pass one above {(last - first) / most:g}, "
                f"or a narrower {option('value_range')}"
            )
        return scales(low, high, self.levels, self.bin_width)

    def quantiser(
        self, stacks: Callable[[], Iterable[Stack]], scan: Scan = scan_here, most: int = MAX_LEVELS
    ) -> Quantiser:
        """One set of levels for all of `stacks`, which are read no further than is needed."""
        first = next(iter(stacks()))
        if fixed := self.fixed(first, most):
            self.vet_stacks(stacks, scan)
            return fixed
        tails = survey(stacks, scan, outliers=self.bin_width is None)
        if self.bin_width is None:
            return self._over([own.usual for own in tails], most)
        self.vet([own.extremes for own in tails], first.array.dtype)
        least, greatest = np.array([own.extremes for own in tails]).T
        return self._over(list(zip(self.start(least).tolist(), greatest.tolist(), strict=True)), most)

    def shows_texture(self, extremes: Sequence[Pair], dtype: np.dtype) -> bool:
        """Whether values with each channel's `extremes`, or wider ones, can be trusted to these levels."""
        is_uint8 = dtype == np.uint8
        if self.value_range is None and self.bin_width is None:
            return (
                not is_uint8
                or self.levels >= 256
                or max(high for _, high in extremes) > min(self.levels, 254)
            )
        if self.value_range is None and not is_uint8:
            ranges = [(float(self.start(np.array(least))), greatest) for least, greatest in extremes]
        else:
            ranges = each_range(self.value_range or self.of_uint8)
        for channel in range(max(len(ranges), len(extremes))):  # one of either serves every channel
            (low, high), (least, greatest) = ranges[channel % len(ranges)], extremes[channel % len(extremes)]
            scale = _, gain, width, _ = _scale(low, high, self.levels, self.bin_width)
            if gain * (min(greatest, high) - max(least, low)) > 2 * width:  # over two whole levels
                return True
            if level_of(float(least), *scale) != level_of(float(greatest), *scale):
                return True
        return False

    def vet(self, extremes: Sequence[Pair], dtype: np.dtype) -> None:
        """Refuses a whole input, by each channel's extremes, unless it is constant or shows its texture."""
        if all(low == high for low, high in extremes) or self.shows_texture(extremes, dtype):
            return
        least, greatest = min(low for low, _ in extremes), max(high for _, high in extremes)
        if self.value_range is None and self.bin_width is None:
            own = (1, self.levels) if greatest == self.levels else (0, self.levels - 1)
            raise MaybeQuantisedError(
                f"these uint8 frames reach only {greatest:g}, so they may be quantised already: pass "
                f"{option('value_range', own)} if they are, or {option('value_range', (0, 255))} "
                "if they are merely dark"
            )
        causes = [option("value_range", pair) for pair in each_range(self.value_range or ())]
        causes += [option("bin_width", self.bin_width)] * (self.bin_width is not None)
        fix = f"a range near {option('value_range', (least, greatest))}"
        if self.bin_width is not None and greatest - least < self.bin_width:
            fix = f"a smaller width, such as {(greatest - least) / DEFAULT_LEVELS:.2g}, or levels instead"
        raise InputError(
            f"{' with '.join(causes)} puts every value, from {least:g} to {greatest:g}, in one level; "
            f"pass {fix}"
        )

    def vet_stacks(self, stacks: Callable[[], Iterable[Stack]], scan: Scan) -> None:
        """Like `vet`. Ordinary images are cleared by a glance at their first frame."""
        seen: list[Tails] = []
        for stack in stacks():
            if self.shows_texture([(0.0, 0.0)], dtype := stack.array.dtype):  # as any values would
                return
            for regions in _ever_more(stack):
                seen = join(seen, scan(stack, regions, 1), 1)
                if self.shows_texture([own.extremes for own in seen], dtype):
                    return
        self.vet([own.extremes for own in seen], dtype)


@lru_cache(maxsize=64)
def _quantiser_over(rule: LevelRule, pairs: tuple[Pair, ...], most: int) -> Quantiser:
    low, high = np.array(pairs).T
    return Quantiser(int(rule.scales(low, high, most)[3].max()), _as_ranges(pairs), rule.bin_width)


def _ever_more(stack: Stack) -> Iterator[list[Region]]:
    channels = stack.shape[: stack.channel_axis is not None]
    glance = next(split(stack.whole, (*channels, *leading_extents(stack.frame_shape, _GLANCE_PIXELS))))
    regions, count = chain([glance], [] if glance == stack.whole else scan_regions(stack)), 1
    while some := list(islice(regions, count)):
        yield some
        count *= 2


def own_ranges(stack: Stack, scan: Scan = scan_here) -> list[Pair | None]:
    """Each channel's range, or None if it has no valid pixel. Far outliers count only inside labels."""
    trimmed = "labels" not in stack.layers
    tails = survey(lambda: [stack], scan, trimmed)
    return [(own.usual if trimmed else own.extremes) if own.count else None for own in tails]


def pooled(each_input: Iterable[list[Pair | None]]) -> Ranges:
    """The ranges that span the `own_ranges` of several inputs: for each channel, if all have as many."""
    found = list(each_input)
    channels = list(zip(*found, strict=True)) if len(set(map(len, found))) == 1 else [chain(*found)]
    ends = [[end for pair in channel if pair for end in pair] or [0.0] for channel in channels]
    return _as_ranges([(min(own), max(own)) for own in ends])


def common_value_range(
    list_of_frames: Iterable[ImageLike],
    masks: Iterable[ImageLike | None] | None = None,
    *,
    channel_axis: ChannelAxis = "auto",
) -> Ranges | None:
    """Finds the `value_range` that gives several inputs the same levels. It spans their own ranges.

    Args:
        list_of_frames: Inputs, each as `gputex.extract` takes it. Their shapes may differ.
        masks: A mask, a label map, a path or None for each input. Only non-zero pixels count.
        channel_axis: As for `gputex.extract`.

    Returns:
        (low, high), or a pair for each channel; None if all inputs are uint8 and need no range.

    Examples:
        >>> gputex.common_value_range([np.array([[1.0, 5.0]]), np.array([[-2.0, 3.0]])])
        (-2.0, 5.0)
    """
    if isinstance(list_of_frames, str) or not isinstance(list_of_frames, Iterable):
        raise InputError("pass a list of inputs; put a single one in brackets")
    inputs = list(list_of_frames)
    layers = [None] * len(inputs) if masks is None else list(masks)
    if len(layers) != len(inputs):
        raise InputError(
            f"there are {len(inputs)} inputs and {len(layers)} masks; pass None for a missing mask"
        )
    # Files are opened one at a time, since each may keep a volume in memory.
    if all(as_array(frames).dtype == np.uint8 for frames in inputs):
        return None
    stacks = (Stack(frames, 2, channel_axis, mask=mask) for frames, mask in zip(inputs, layers, strict=True))
    return pooled(map(own_ranges, stacks))
