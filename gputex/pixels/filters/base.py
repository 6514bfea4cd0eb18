"""What every filter has, and running several on one box."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import MISSING, Field, dataclass, fields, replace
from typing import ClassVar

import numpy as np

from gputex.core.boxes import Region, moved
from gputex.core.errors import InputError
from gputex.core.settings import finite_number, one_of, whole_number
from gputex.core.types import Array, ArrayModule
from gputex.pixels.patches import BOUNDARIES, Grid, Patch, Picture

POOLINGS = ("average", "max", "min")
MOST_REACH = 2048  # in pixels, to either side


def in_pixels(length: float, step: float) -> float:
    """For a kernel's reach, which the rounding of a file's spacing must not decide."""
    return float(f"{min(length / step, 1e9):.5g}")


def positive(value: object, name: str) -> float:
    if (number := finite_number(value, name)) <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return number


def within(value: object, name: str, least: int, most: int) -> int:
    if not least <= (number := whole_number(value, name)) <= most:
        raise InputError(f"{name} must be from {least} to {most}, not {value}")
    return number


def words(value: object, name: str) -> tuple[str, ...]:
    """One string or several, as a tuple."""
    several = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not several or not all(isinstance(word, str) for word in several):
        raise InputError(f"{name} must be a string or a list of strings, not {value!r}")
    return several


def pooled(responses: Iterable[Array], pooling: str | None, xp: ArrayModule) -> Array:
    """One response from several, which it may overwrite."""
    combine = {"max": xp.maximum, "min": xp.minimum}.get(pooling or "", xp.add)
    total, count = next(responses := iter(responses)), 1
    for response in responses:
        combine(total, response, out=total)
        count += 1
    return total / count if pooling == "average" else total


@dataclass(frozen=True, kw_only=True)
class Filter(ABC):
    """Every filter takes these, by keyword.

    Args:
        boundary: What lies beyond the image: "mirror", "nearest", "periodic" or "zero".
        ndim: 2 filters each slice and 3 the volume. By default it is the call's.
        name: What to call its images, in place of the name that is made from its settings.
    """

    boundary: str = "mirror"
    ndim: int | None = None
    name: str | None = None

    kind: ClassVar[str]
    in_every_name: ClassVar[tuple[str, ...]] = ()  # fields that the name gives even at their defaults
    in_no_name: ClassVar[tuple[str, ...]] = ()  # fields that `parts` spells
    sees_all: ClassVar[bool] = False  # whether each result depends on the whole frame or volume

    def __post_init__(self) -> None:
        one_of(self.boundary, "a filter's boundary", BOUNDARIES)
        if self.ndim is not None:
            self.settle(ndim=within(self.ndim, "a filter's ndim", 2, 3))
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"a filter's name must be a word, not {self.name!r}")

    def settle(self, **checked: object) -> None:
        vars(self).update(checked)

    @classmethod
    def arguments(cls) -> list[Field]:
        return sorted(fields(cls), key=lambda field: field.kw_only is True)

    def axes(self, ndim: int) -> int:
        """How many axes it filters, in a call of `ndim`."""
        return self.ndim or ndim

    def parts(self, ndim: int) -> tuple[str, ...]:
        """What tells its images apart."""
        return ("",)

    @property
    def title(self) -> str:
        """Its kind, and the settings that are not defaults."""
        spelt = [self.kind]
        for field in self.arguments():
            value = getattr(self, field.name)
            text = f"{value:g}" if isinstance(value, float) else getattr(value, "title", value)
            if field.default is MISSING or field.name in self.in_every_name:
                spelt.append(value if isinstance(value, str) else str(text))
            elif value != field.default and field.name not in self.in_no_name:
                spelt.append(value if isinstance(value, str) else f"{field.name.split('_')[-1]}{text}")
        return "-".join(spelt)

    def names(self, ndim: int) -> tuple[str, ...]:
        title = self.name or self.title
        return tuple(f"{title}-{part}" if part else title for part in self.parts(self.axes(ndim)))

    def reach(self, grid: Grid) -> tuple[int, ...]:
        """How far it looks along z, y and x."""
        ndim = self.axes(grid.ndim)
        radii = grid.shape[-ndim:] if self.sees_all else self.radii(grid.steps(ndim))
        if not self.sees_all and max(radii) > MOST_REACH:
            raise InputError(
                f"the filter {self.title} would reach {max(radii):,} pixels; the limit is {MOST_REACH:,}, "
                f"and the size of a pixel is {min(grid.steps(ndim)):g}"
            )
        return (0, *radii)[-3:]

    def needs(self, grid: Grid, box: Region) -> Region:
        """All that may be read for a box."""
        return grid.with_fill(box, self.reach(grid), self.boundary, self.axes(grid.ndim))

    def each(self, ndim: int) -> list[Filter]:
        """A filter for each of its images."""
        alone: list[dict] = [dict.fromkeys(self.in_no_name, part) for part in self.parts(self.axes(ndim))]
        return [replace(self, **own) for own in alone]

    def radii(self, steps: tuple[float, ...]) -> tuple[int, ...]:
        """How far it looks along each filtered axis, given the pixel's size along each."""
        return (0,) * len(steps)

    @abstractmethod
    def respond(self, patch: Patch, box: Region) -> Iterator[Array]:
        """Each image over `box`, as a new array, from a patch of floats that holds all within reach."""

    def record(self) -> dict[str, object]:
        own = {
            name: value.record() if isinstance(value, Filter) else value for name, value in vars(self).items()
        }
        return {"filter": self.kind, **own}


def responses(
    filters: Sequence[Filter], picture: Picture, box: Region, dtype: type = np.float64
) -> Iterator[Array]:
    """The filters' images in turn, each (images, z, y, x) over `box`, and NaN where pixels are invalid."""
    grid, xp = picture.grid, picture.backend.xp
    read: dict[tuple[int, bool], tuple[Patch, Array | None]] = {}

    def needs(own: Filter) -> tuple[int, bool]:
        return own.axes(grid.ndim), own.boundary == "periodic"

    def respond(own: Filter, box: Region, patch: Patch, holes: Array | None) -> Iterator[Array]:
        for image in own.respond(patch.cut(grid.grown(box, own.reach(grid), own.boundary), dtype), box):
            yield image if holes is None else xp.where(holes, dtype(np.nan), image)

    for own in filters:
        if own.sees_all:
            seen = grid.grown(box, own.reach(grid), own.boundary)
            kept = picture.memo.get((own, dtype))
            if kept is None or kept[0] != seen:
                around = picture.around(seen, (0, 0, 0), own.boundary, own.axes(grid.ndim))
                kept = picture.memo[own, dtype] = seen, next(respond(own, seen, *around))
            yield kept[1][:, *moved(box, seen, -1)].copy()
            continue
        if needs(own) not in read:
            reaches = [
                other.reach(grid) for other in filters if needs(other) == needs(own) and not other.sees_all
            ]
            farthest = tuple(map(max, zip(*reaches, strict=True)))
            read[needs(own)] = picture.around(box, farthest, own.boundary, own.axes(grid.ndim))
        yield from respond(own, box, *read[needs(own)])
