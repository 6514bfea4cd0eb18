"""A table's columns: every family on each image of some regions, and their shape once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np

from gputex.backends.memory import to_host
from gputex.core.caching import cached_property
from gputex.core.errors import InputError, option
from gputex.core.settings import Settings
from gputex.engine.call import Call
from gputex.features.family import Family, pool, unique_names
from gputex.pixels.filters.choosing import Original
from gputex.pixels.levels import Quantiser, each_range
from gputex.pixels.prepared_regions import filtered, resegmented
from gputex.pixels.regions import Columns, Regions

Titles = dict[str, tuple[int, str]]  # each one's channel and column
LEVELS = ("range_low", "range_high", "levels")
COUNTS = (
    "pixels",
    "box_z",
    "box_y",
    "box_x",
    "outline_pixels",
    "outline_box_z",
    "outline_box_y",
    "outline_box_x",
)


@lru_cache(maxsize=1024)
def names_of(family: Family, settings: Settings) -> tuple[str, ...]:
    return tuple(family.column_names(settings))


def is_diagnostic(title: str) -> bool:
    return bool(re.fullmatch(rf"({'|'.join(COUNTS)}|(.+_)?({'|'.join(LEVELS)}))(_ch\d+)?", title))


def measured(families: Iterable[Family], regions: Regions) -> Columns:
    """On the host, where they are brought together. With no pixel to measure, a family has no columns."""
    columns: Columns = {}
    for family in families:
        if family.joins_channels:
            columns |= {} if regions.channel else family.measure(regions)
        elif regions.outline.pixels.size if family.of_outline else regions.row_pixels.size:
            columns |= family.measure(regions)
    if regions.xp is np or not columns:
        return columns
    stacked = regions.xp.stack([regions.backend.asarray(own).astype(float) for own in columns.values()])
    return dict(zip(columns, to_host(stacked), strict=True))


@dataclass(frozen=True)
class Tabulator:
    """Called with one channel's regions, it gives their columns."""

    call: Call
    diagnostics: bool = False

    @cached_property
    def prefixes(self) -> list[str]:
        return [f"{name}_" for name in self.call.preparation.names(self.call.ndim)] or [""]

    @cached_property
    def sees_original(self) -> bool:
        return any(isinstance(own, Original) for own in self.call.preparation.filters or [Original()])

    def _split(self, families: Iterable[Family]) -> tuple[list[Family], list[Family]]:
        """Those that are measured once, and those that are measured in each image."""
        once = [family for family in families if family.of_outline and self.call.preparation.filters]
        return once, [family for family in families if family not in once]

    @cached_property
    def _pooled(self) -> tuple[list[Family], list[Family]]:
        return self._split(pool(self.call.families))

    def columns(self, settings: Settings, channels: int) -> Titles:
        """By image, then as asked, then by channel. `channels` is 0 without a channel axis."""

        def in_channels(names: Sequence[str]) -> Titles:
            if not channels:
                return {name: (0, name) for name in names}
            return {f"{name}_ch{channel}": (channel, name) for channel in range(channels) for name in names}

        call, (once, each) = self.call, self._split(self.call.families)
        unique_names(name for family in call.families for name in names_of(family, settings))
        notes = [prefix + name for prefix in self.prefixes for name in LEVELS if call.needs_levels]
        columns = in_channels(
            [*COUNTS[: None if call.preparation else 1], *notes] if self.diagnostics else []
        )
        columns |= in_channels([name for family in once for name in names_of(family, settings)])
        groups = [
            (joined, [name for family in neighbours for name in names_of(family, settings)])
            for joined, neighbours in groupby(each, lambda family: family.joins_channels)
        ]
        for prefix in self.prefixes:
            for joined, names in groups:
                columns |= (
                    {name: (0, name) for name in names}
                    if joined
                    else in_channels([prefix + name for name in names])
                )
        return columns

    def __call__(self, regions: Regions) -> Columns:
        call, steps = self.call, self.call.preparation
        outline = regions.merged
        if steps.resegment and regions.row_pixels.size:
            regions = resegmented(regions, steps.resegment)
        once, each = self._pooled
        columns = measured(once, regions)
        columns["pixels"], columns["outline_pixels"] = (
            to_host(own.row_pixels.lengths) for own in (regions, outline)
        )
        if self.diagnostics and steps:
            sides = (np.diff(own.merged.spans.boxes)[..., 0].T for own in (regions, outline))
            columns |= dict(zip(COUNTS[1:4] + COUNTS[5:], np.concatenate(list(sides)), strict=True))
        images: Iterable[Regions] = [regions] * len(self.prefixes)
        if steps.filters and each and regions.row_pixels.size:
            margins = zip(*(family.margin(regions) for family in each), strict=True)
            images = filtered(regions, steps.filters, call.rule, tuple(map(max, margins)))
        for prefix, image in zip(self.prefixes, images, strict=True):
            try:
                own = measured(each, image)
                if call.needs_levels and (self.diagnostics or steps.filters or not image.quantiser):
                    found = np.where(
                        columns["pixels"] > 0, [*image.row_ranges, image.row_level_counts], np.nan
                    )
                    own |= dict(
                        zip((*LEVELS, "least", "greatest"), (*found, *image.row_extremes), strict=True)
                    )
            except InputError as error:
                raise InputError(f"in the image {prefix[:-1]}, {error}") if prefix else error from None
            columns |= {prefix + name: values for name, values in own.items()} if prefix else own
        return columns

    def vet(self, results: list[Columns]) -> None:
        """Refuses re-segmenting that leaves nothing, and levels that flatten every filtered image."""
        if not (resegment := self.call.preparation.resegment) and self.sees_original:
            return
        kept, outlined = (any(own[name].any() for own in results) for name in ("pixels", "outline_pixels"))
        if resegment and outlined and not kept:
            raise InputError(
                f"{option('resegment', resegment.bounds)} leaves no pixel of any region; check its units"
            )
        if kept and self.call.needs_levels and not self.sees_original:
            ends = [
                (
                    min(own[f"{prefix}least"].min() for own in results),
                    max(own[f"{prefix}greatest"].max() for own in results),
                )
                for prefix in self.prefixes
            ]
            if len(each_range(self.call.rule.value_range or (0, 0))) == 1:
                self.call.rule.vet(ends, np.dtype(float))

    def shared_levels(self, results: list[Columns], quantiser: Quantiser | None) -> dict[str, object]:
        """The fields of a Quantiser, with None for what differs between the rows or the images."""
        if not self.call.needs_levels or (quantiser and not self.call.preparation.filters):
            return vars(quantiser) if quantiser else {}
        each = ([own[prefix + name] for name in LEVELS] for own in results for prefix in self.prefixes)
        found = np.concatenate([np.zeros((3, 0)), *each], axis=1)
        found = found[:, ~np.isnan(found[0])]
        alike = (found == found[:, :1]).all(axis=1) & (found.size > 0)
        return {
            "levels": int(found[2, 0]) if alike[2] else None,
            "value_range": tuple(found[:2, 0].tolist()) if alike[:2].all() else None,
            "bin_width": self.call.rule.bin_width,
        }
