"""`gputex.matrices`: the matrices that features are computed from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gputex.backends.choosing import home_of, resolve
from gputex.backends.memory import finishing_with, to_host
from gputex.core.errors import InputError
from gputex.core.settings import Groups
from gputex.core.types import Array, ChannelAxis, ImageLike, Integers, ValueRange
from gputex.engine.call import Call
from gputex.engine.region_job import RegionJob, row_order
from gputex.engine.running import Progress, Runner
from gputex.features.directional import Directional
from gputex.features.matrix_family import MatrixFamily
from gputex.features.registry import FAMILIES, Features
from gputex.pixels.levels import Quantiser
from gputex.pixels.regions import Regions
from gputex.pixels.stack import Stack, as_array
from gputex.pixels.tiles import Tile

_ADVICE = "pass fewer points or regions, or fewer levels"
_GATHERED_PIXELS = 1 << 21
_CELL_SIDE = 256  # points this near each other are read together


def matrices(
    frames: ImageLike,
    family: Features = "glcm",
    *,
    window: Integers = 11,
    points: ArrayLike | None = None,
    labels: ImageLike | None = None,
    slices: str = "each",
    levels: int | None = None,
    value_range: ValueRange | None = None,
    bin_width: float | None = None,
    mask: ImageLike | None = None,
    wrap: Integers | None = (),
    ndim: int | None = None,
    channel_axis: ChannelAxis = "auto",
    backend: str = "auto",
) -> Array:
    """Counts the matrices of chosen windows, or of the regions that `gputex.measure` has rows for.

    Args:
        family: "glcm", "glrlm", "glszm", "gldzm", "ngldm" or "ngtdm", or such a family's object.
        points: (n, frames.ndim) indices of the windows' centres. Without them, regions are counted.
        slices: "each", or "merge" to add up the slices of a volume.

    Returns:
        int64 counts, where the frames live: (n, offsets, L, L) of pairs, each in both orders; (n, offsets, L,
        longest) of runs; or (n, L, greatest) of zones by size or distance, or of pixels by dependence count.
        "ngtdm" gives float64 (n, L, 2): each level's pixels, and the sum of their differences. Regions of
        frames with channels have a channel axis after the first.

    References:
        Haralick, Shanmugam and Dinstein, "Textural features for image classification", 1973.
        Zwanenburg and others, "Image biomarker standardisation initiative", arXiv:1612.07003.

    Examples:
        >>> gputex.matrices(np.array([[0.0, 1.0, 1.0]]), "glcm", levels=2).tolist()
        [[[[0, 1], [1, 2]]]]
    """
    call = Call.checked(
        family,
        slices=slices,
        window=window,
        levels=levels,
        value_range=value_range,
        bin_width=bin_width,
        wrap=wrap,
        ndim=ndim,
        channel_axis=channel_axis,
        backend=backend,
    )
    if call.windows:
        raise InputError("matrices are counted in one window; call this for each of the set")
    chosen, *others = call.families
    if others or not isinstance(chosen, MatrixFamily):
        choices = ", ".join(repr(name) for name, own in FAMILIES.items() if issubclass(own, MatrixFamily))
        raise InputError(f"family must be one of {choices}, or such a family's object, not {family!r}")
    if getattr(chosen, "weights", None):
        raise InputError("matrices are counts, which weights would not leave them; weigh each offset's own")
    if points is not None and not chosen.mapped:
        raise InputError(f"{chosen.prefix} describes whole regions; leave out points")
    if slices == "mean":
        raise InputError("matrices are counts, so slices must be 'each' or 'merge', not 'mean'")
    if points is not None and (labels is not None or slices != "each"):
        raise InputError("points choose windows, and labels and slices choose regions; pass only one kind")
    stack = call.stack(frames, mask=mask, labels=labels)
    job = RegionJob(call, stack, resolve(backend, stack.array).name)
    groups = (
        chosen.groups(job.settings) if points is None else chosen.window_groups(job.settings.within_window())
    )
    if points is not None:
        stack.check_wrap_fits(call.window)
        points = _checked_points(points, stack)
    if points is None:
        job.fix_levels()
    else:
        job.quantiser = call.rule.quantiser(lambda: [stack])

    with finishing_with(frames, mask, labels), job.backend.near(stack.array):
        if points is None:
            counts = _count(job, chosen, groups, vetted=False)
        else:
            # Tried first, so that too many points are refused before any is counted.
            counts = _allocate((len(points), len(groups)), chosen, job.settings.levels, longest=1)
            if len(points):
                counts = _count(_window_job(job, points), chosen, groups)
        return home_of(stack.array).asarray(
            counts if isinstance(chosen, Directional) else counts[..., 0, :, :]
        )


def _allocate(leading: tuple[int, ...], family: MatrixFamily, levels: int, longest: int) -> np.ndarray:
    shape = (*leading, levels, levels if family.symmetric else max(longest, family.least_columns))
    return resolve("numpy").allocate(shape, family.matrix_type, _ADVICE)


def _checked_points(points: ArrayLike, stack: Stack) -> np.ndarray:
    """In the stack's axis order."""
    points, shape = to_host(as_array(points))[...], stack.input_shape
    if points.ndim != 2 or points.shape[1] != len(shape):
        raise InputError(
            f"points must have shape (n, {len(shape)}), an index for each axis, not {points.shape}"
        )
    if points.dtype.kind not in "iu" and points.size:
        raise InputError(f"points must be whole numbers, not {points.dtype}")
    outside = ((points < 0) | (points >= shape)).any(axis=1)
    if outside.any():
        raise InputError(
            f"points holds {points[outside][0].tolist()}, which is outside frames of shape {shape}"
        )
    return points[:, stack.axes].astype(np.int64)


def _window_job(job: RegionJob, points: np.ndarray) -> RegionJob:
    """A job whose frames are the windows around the points, already in levels."""
    stack, backend, settings = job.stack, job.backend, job.settings
    cells = points // [*[1] * (points.shape[1] - stack.ndim), *[_CELL_SIDE] * stack.ndim]
    order = np.lexsort(cells.T[::-1])
    windows = backend.allocate((len(points), *settings.window), np.uint16, _ADVICE)
    for members in np.split(order, 1 + np.flatnonzero(np.diff(cells[order], axis=0).any(axis=1))):
        first, last = points[members].min(axis=0), points[members].max(axis=0)
        box = tuple(slice(start, stop + 1) for start, stop in zip(first.tolist(), last.tolist(), strict=True))
        quantiser = job.quantiser and job.quantiser.of_channel(box[0].start)
        levels = Tile.read(stack, box, settings.radius, backend, quantiser).levels[0, 0]
        corners = np.pad((points[members] - first)[:, -stack.ndim :], [(0, 0), (3 - stack.ndim, 0)])
        steps = np.ravel_multi_index(tuple(np.indices(settings.window)), levels.shape)
        starts = np.ravel_multi_index(tuple(corners.T), levels.shape).reshape(-1, 1, 1, 1)
        for at in range(0, len(members), count := _GATHERED_PIXELS // steps.size):
            places = backend.asarray(starts[at : at + count]) + backend.asarray(steps)
            windows[backend.asarray(members[at : at + count])] = levels.ravel()[places]
    valid = (windows > 0) & (windows[:, *settings.radius] > 0).reshape(-1, 1, 1, 1)
    unchanged = Quantiser(settings.levels, (1.0, settings.levels + 1.0))
    stack = Stack(windows, 3, None).holding({"values": windows, "mask": valid})
    return RegionJob(replace(job.call, ndim=3), stack, backend.name, unchanged)


def _count(job: RegionJob, family: MatrixFamily, groups: Groups, vetted: bool = True) -> np.ndarray:
    """As many levels as the row that has most."""

    def entries(regions: Regions) -> tuple[int, list[np.ndarray]]:
        if not regions.row_pixels.size:
            return regions.quantiser.levels if regions.quantiser else 1, [np.zeros(0, np.int64)] * 4
        tally = family.tally(regions, groups)
        found = [to_host(own) for own in (tally.segments.owners, *tally.values, tally.counts)]
        return int(regions.row_level_counts.max()), found

    parts = job.run(entries, Runner(), Progress(None, job.stack))
    if not vetted:
        job.vet(parts, Runner())
    results = [result for part in parts for result in part.results]
    levels = max(
        [job.call.rule.levels if job.call.rule.bin_width is None else 1, *(count for count, _ in results)]
    )
    longest = max([1, *(int(found[2].max(initial=1)) for _, found in results)])
    leading = (sum(len(part.frames) for part in parts), job.stack.channels, len(groups))
    counts, first_row = _allocate(leading, family, levels, longest), 0
    counts.fill(0)
    for part in parts:
        for channel, (_, (owners, row, column, found)) in enumerate(part.results):
            place = (first_row + owners // len(groups), channel, owners % len(groups))
            counts[*place, row - 1, column - 1] = found
            if family.symmetric:
                counts[*place, column - 1, row - 1] += found.astype(np.int64)
        first_row += len(part.frames)
    counts = counts[row_order(parts)[2]]
    return counts[:, 0] if job.stack.channel_axis is None else counts
