"""`gputex.measure`: a table of features of whole frames, or of labelled regions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gputex.backends.choosing import home_of
from gputex.backends.memory import finishing_with, is_dask
from gputex.core.types import ChannelAxis, ImageLike, Integers, ProgressCallback, ValueRange, Windows
from gputex.engine.call import Call
from gputex.engine.cluster import Scheduler, open_runner
from gputex.engine.region_job import RegionJob
from gputex.engine.running import Progress
from gputex.engine.table_layout import table_layout
from gputex.features.registry import Features
from gputex.pixels.filters.choosing import Filters
from gputex.pixels.levels import Quantiser
from gputex.pixels.preparation import NormaliseLike, ResampleLike, ResegmentLike, SpacingLike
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
        channels = 0 if stack.channel_axis is None else stack.channels
        layout = table_layout(call, diagnostics, job.settings, channels)
        tabulator = layout.tabulator
        parts = job.run(tabulator, runner, Progress(progress, stack), layout.weight)
        results = [own for part in parts for own in part.results]
        tabulator.vet(results)
        if quantiser is None and tabulator.sees_original:
            job.vet(parts, runner)
    lazy_mask = is_dask(stack.layers.get("mask")) and "labels" not in stack.layers  # others are checked
    if lazy_mask and not any(own["pixels"].any() for own in results):
        raise empty_mask()
    table = layout.table(parts, stack)
    table.attrs = {
        "backend": backend,
        **tabulator.shared_levels(results, job.quantiser),
        **call.record(stack),
        "window": call.window[-call.ndim :],
        "slices": call.slices,
    }
    if any(stack.spacing):
        table.attrs |= {"shape": stack.frame_shape, "spacing": stack.spacing}
    if names:
        table.attrs["channel_names"] = names
    return table
