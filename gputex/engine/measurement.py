"""`gputex.measure`: a table of features of whole frames, or of labelled regions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gputex.backends.choosing import home_of
from gputex.backends.memory import finishing_with, is_dask
from gputex.core.types import ChannelAxis, ImageLike, Integers, ProgressCallback, ValueRange, Windows
from gputex.engine.call import Call
from gputex.engine.cluster import Scheduler, open_runner
from gputex.engine.region_job import Part, RegionJob, row_order
from gputex.engine.running import Progress
from gputex.engine.tabulating import COUNTS, Tabulator, names_of
from gputex.features.registry import Features
from gputex.features.windowed import at_windows
from gputex.pixels.filters.choosing import Filters
from gputex.pixels.levels import Quantiser
from gputex.pixels.preparation import NormaliseLike, ResampleLike, ResegmentLike, SpacingLike
from gputex.pixels.regions import Columns
from gputex.pixels.stack import Stack, empty_mask

if TYPE_CHECKING:
    import pandas as pd


def measure(
    frames: ImageLike,
    features: Features = ("glcm",),
    *,
    labels: ImageLike | None = None,
    slices: str = "each",
    window: Windows = 11,
    levels: int | None = None,
    value_range: ValueRange | None = None,
    bin_width: float | None = None,
    mask: ImageLike | None = None,
    wrap: Integers | None = (),
    ndim: int | None = None,
    channel_axis: ChannelAxis = "auto",
    spacing: SpacingLike = None,
    align: str = "exact",
    normalise: NormaliseLike = None,
    resample: ResampleLike = None,
    resegment: ResegmentLike = None,
    filters: Filters = None,
    backend: str = "auto",
    diagnostics: bool = False,
    progress: ProgressCallback | None = None,
    scheduler: Scheduler = None,
) -> pd.DataFrame:
    """Computes texture features of each frame, or of each label in each frame.

    The arguments of `gputex.extract` mean the same here. `window` matters only to families that are maps.

    Args:
        labels: Whole numbers, or a file of them, that say which region each pixel belongs to; 0 is none.
        slices: For 2D texture in a volume: a row for "each" slice; the "mean" over the slices; or one
            matrix into which the slices "merge".
        levels: Up to 4,096.
        value_range: By default (0, 255) for uint8, and otherwise each row's own range in each channel.
        diagnostics: Whether to add each row's "pixels" and, if it has levels, its "range_low", "range_high"
            and "levels". With preprocessing, also the sides of its box, and the same for its outline.

    Returns:
        The columns "frame", "label" if there are labels, "label_name" if their file names them, and the
        features. `attrs` holds the settings.

    References:
        Haralick, Shanmugam and Dinstein, "Textural features for image classification", 1973.
        Zwanenburg and others, "Image biomarker standardisation initiative", arXiv:1612.07003.

    Examples:
        >>> table = gputex.measure(np.array([[0.0, 1.0], [0.0, 1.0]]), ["glcm_contrast"], levels=2)
        >>> table["glcm_contrast"].tolist()
        [0.75]
    """
    call = Call.checked(
        features,
        slices=slices,
        window=window,
        levels=levels,
        value_range=value_range,
        bin_width=bin_width,
        wrap=wrap,
        ndim=ndim,
        channel_axis=channel_axis,
        spacing=spacing,
        align=align,
        normalise=normalise,
        resample=resample,
        resegment=resegment,
        filters=filters,
        backend=backend,
    )
    with finishing_with(frames, mask, labels):
        stack = call.stack(frames, mask=mask, labels=labels)
        return measure_stack(call, stack, progress, scheduler, diagnostics=diagnostics)


def measure_stack(
    call: Call,
    stack: Stack,
    progress: ProgressCallback | None = None,
    scheduler: Scheduler = None,
    quantiser: Quantiser | None = None,
    diagnostics: bool = False,
) -> pd.DataFrame:
    """A model's frozen `quantiser` takes the place of the call's rule."""
    names = getattr(stack.array, "channel_names", None)
    with open_runner(scheduler, stack) as runner, home_of(stack.array).near(stack.array):
        backend = runner.backend_name(call.backend, stack.array)
        stack = call.staged(stack, backend)
        job = RegionJob(call.unfiltered(stack), stack, backend, quantiser)
        if quantiser is None:
            job.fix_levels()
        families = at_windows(call.families, call.windows, tables=True)
        tabulator = Tabulator(replace(call, families=families), diagnostics)
        columns = tabulator.columns(job.settings, stack)
        weight = 1 + sum(len(names_of(family, job.settings)) for family in families) // 16
        parts = job.run(tabulator, runner, Progress(progress, stack), weight)
        results = [own for part in parts for own in part.results]
        tabulator.vet(results)
        if quantiser is None and tabulator.sees_original:
            job.vet(parts, runner)
    lazy_mask = is_dask(stack.layers.get("mask")) and "labels" not in stack.layers  # others are checked
    if lazy_mask and not any(own["pixels"].any() for own in results):
        raise empty_mask()
    table = _table(parts, columns, stack)
    table.attrs = {
        "backend": backend,
        **tabulator.shared_levels(results, job.quantiser),
        **call.record(stack),
    }
    table.attrs |= {"window": call.window[-call.ndim :], "slices": call.slices}
    if any(stack.spacing):
        table.attrs |= {"shape": stack.frame_shape, "spacing": stack.spacing}
    if names:
        table.attrs["channel_names"] = names
    return table


def _table(parts: list[Part[Columns]], columns: dict[str, tuple[int, str]], stack: Stack) -> pd.DataFrame:
    import pandas as pd

    frames, labels, order = row_order(parts)
    keys: dict[str, Sequence | np.ndarray] = {"frame": frames}
    if "labels" in stack.layers:
        keys["label"] = labels
        if stack.label_names:
            keys["label_name"] = [stack.label_names.get(label, "") for label in labels.tolist()]
    values, start = np.empty((len(columns), len(frames))), 0
    for part in parts:
        unknown = np.full(len(part.frames), np.nan)  # a part with no valid pixel has no features
        found = [part.results[channel].get(name, unknown) for channel, name in columns.values()]
        values[:, start : start + len(unknown)] = found
        start += len(unknown)
    # Columns are numbered until the end, since each change to an index of names is slow.
    table = pd.DataFrame(values.T[order], copy=False)
    for place, (_, name) in enumerate(columns.values()):
        if name in COUNTS:
            table.isetitem(place, values[place, order].astype(np.int64))
    for place, column in enumerate(reversed(keys.values())):
        table.insert(0, -1 - place, column)
    table.columns = _index((*keys, *columns)).copy()
    return table


@lru_cache(maxsize=16)
def _index(names: tuple[str, ...]) -> pd.Index:
    import pandas as pd

    return pd.Index(names)
