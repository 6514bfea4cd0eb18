"""A call's settings, checked once for `extract`, `measure`, `matrices`, the classifiers and the commands."""

from __future__ import annotations

import math
import warnings
from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np

from gputex.core.caching import cached_property, remembered
from gputex.core.errors import InputError, option
from gputex.core.settings import Window, check_windows, one_of, whole_numbers
from gputex.core.types import ChannelAxis, ImageLike, Integers, ValueRange, Windows
from gputex.features.family import Family
from gputex.features.registry import Features, parse_features
from gputex.pixels.filters.choosing import Filters
from gputex.pixels.levels import LevelRule
from gputex.pixels.preparation import NormaliseLike, Preparation, ResampleLike, ResegmentLike, SpacingLike
from gputex.pixels.stack import Stack
from gputex.pixels.stages import origin
from gputex.pixels.tails import scan_here

COUNT_NEIGHBOURS = ("glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm")
FAR_FROM_CUBES = 1.5  # times its shortest side, a voxel's longest


@dataclass(frozen=True, eq=False)
class Call:
    """All that does not depend on the frames, so that one serves any number of them."""

    families: tuple[Family, ...]
    window: Window
    ndim: int
    rule: LevelRule
    wrap: tuple[int, ...]
    channel_axis: ChannelAxis
    slices: str
    backend: str
    threads: int | None = None  # a limit for the CPU, where calls run side by side
    preparation: Preparation = Preparation()  # noqa: RUF009
    windows: tuple[Window, ...] = ()  # if a set was given; `window` is then the least that holds each

    @classmethod
    @remembered
    def checked(
        cls,
        features: Features,
        *,
        window: Windows = 11,
        levels: int | None = None,
        value_range: ValueRange | None = None,
        bin_width: float | None = None,
        wrap: Integers | None = (),
        ndim: int | None = None,
        channel_axis: ChannelAxis = "auto",
        slices: str = "each",
        backend: str = "auto",
        spacing: SpacingLike = None,
        align: str = "exact",
        normalise: NormaliseLike = None,
        resample: ResampleLike = None,
        resegment: ResegmentLike = None,
        filters: Filters = None,
        featureless: bool = False,
    ) -> Call:
        """The arguments are those of `gputex.measure`. `featureless` allows an empty list of features."""
        windows, ndim = check_windows(window, ndim)
        depth, height, width = map(max, zip(*windows, strict=True))
        none_asked = featureless and isinstance(features, list | tuple) and not features
        families = () if none_asked else parse_features(features)
        for family in families:
            family.check_axes(ndim)
        if one_of(slices, "slices", ("each", "mean", "merge")) != "each" and ndim == 3:
            raise InputError(
                f"{option('slices', slices)} is for 2D texture in a volume; leave it out, "
                f"or pass {option('ndim', 2)}"
            )
        families = tuple(family.for_rows(ndim == 3 or slices != "each") for family in families)
        rule = LevelRule.checked(levels, value_range, bin_width)
        axes = whole_numbers(() if wrap is None else wrap, "wrap")
        if slices != "each" and spacing is not None and np.size(spacing) == 1:  # rows are volumes
            spacing = np.ravel(spacing).tolist() * 3
        preparation = Preparation.checked(ndim, spacing, align, normalise, resample, resegment, filters)
        for family in families:
            if family.joins_channels and replace(preparation, resample=None):
                raise InputError(
                    f"{family.prefix} needs true colours, so it takes no preprocessing but resampling"
                )
        call = cls(families, (depth, height, width), ndim, rule, axes, channel_axis, slices, backend)
        return replace(call, preparation=preparation, windows=windows if isinstance(window, Set) else ())

    @cached_property
    def needs_levels(self) -> bool:
        return any(family.needs_levels for family in self.families)

    def stack(self, frames: ImageLike, **layers: ImageLike | None) -> Stack:
        stack = Stack(frames, self.ndim, self.channel_axis, self.wrap, self.preparation.align, **layers)
        return self.preparation.respaced(stack)

    def staged(self, stack: Stack, backend: str) -> Stack:
        """The stack as the filters and the features see it."""
        stack = self.preparation.staged(stack, backend, self.ndim == 3 or self.slices != "each")
        steps = [step for step, flat in zip(stack.spacing, stack.flat_axes, strict=True) if step and not flat]
        counted = len(steps) == 3 and any(family.prefix in COUNT_NEIGHBOURS for family in self.families)
        if counted and max(steps) > FAR_FROM_CUBES * min(steps):
            sides = " × ".join(f"{step:.3g}" for step in steps[::-1])
            cube = option("resample", float(f"{math.prod(steps) ** (1 / 3):.2g}"))
            warnings.warn(
                f"voxels of {sides} mm are far from cubes, but 3D texture takes all neighbours to be equally "
                f"near; resample them (extract and measure take {cube}), "
                f"or pass {option('ndim', 2)} for texture within the slices",
                stacklevel=4,
            )
        return stack

    def unfiltered(self, stack: Stack) -> Call:
        """For the image itself: bins start where re-segmenting does, and uint8 keeps its range."""
        rule, steps = self.rule, self.preparation
        if steps.resegment and math.isfinite(low := steps.resegment.bounds[0]):
            rule = replace(rule, floor=low)
        if steps.resample and not steps.normalise and origin(stack).array.dtype == np.uint8:
            if rule.value_range is None and self.needs_levels:  # resampled, it would not look quantised
                rule.vet_stacks(lambda: [origin(stack).without("labels")], scan_here)
            rule = replace(rule, value_range=rule.value_range or rule.of_uint8)
        return self if rule is self.rule else replace(self, rule=rule)

    def record(self, stack: Stack) -> dict[str, object]:
        """What every result says of the call."""
        features = [{"family": family.prefix, **vars(family)} for family in self.families]
        record = {"features": features, "wrap": stack.wrapped_axes, "mask": "mask" in stack.layers}
        record |= {"windows": [sides[-self.ndim :] for sides in self.windows]} if self.windows else {}
        return record | ({"preprocessing": steps} if (steps := self.preparation.record()) else {})
