"""Going through a pullback, a few frames at a time: each frame's borders, tissues, shadow and measures."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from gputex.backends.choosing import resolve
from gputex.backends.memory import to_host
from gputex.classify.models.batches import move
from gputex.classify.models.checks import check_fitted
from gputex.core.errors import InputError, option
from gputex.core.types import ImageLike, ProgressCallback, ValueRange
from gputex.io.source import Spacing
from gputex.ivus.areas import area_table, settle_spacing
from gputex.ivus.borders import BorderFinder
from gputex.ivus.catheter import CatheterLike
from gputex.ivus.classifier import Labeller, PlaqueClassifier
from gputex.ivus.contours import Contours, is_contour_file, read_contours
from gputex.ivus.cross_section import measure_frame
from gputex.ivus.plaque import Plaque, PlaqueLike, Section, contour_section, read_plaque
from gputex.ivus.polar import grid_of
from gputex.ivus.pullback import LARGEST_SIDE, SMALLEST_SIDE, Pullback
from gputex.ivus.shadow import shadow_on
from gputex.ivus.tissues import FIBROUS, MEDIA, as_told_apart
from gputex.ivus.travel import travel_of
from gputex.pixels.stack import as_array

Model: TypeAlias = PlaqueClassifier | BorderFinder | None
Result = TypeVar("Result")

_MOST_BLANK_FRAMES = 100_000


class Frame(NamedTuple):
    """What is known of a frame, in the host's memory."""

    number: int
    grey: np.ndarray
    section: Section
    labels: np.ndarray | None
    shadow: np.ndarray | None
    measures: dict


class Survey:
    """A checked job. Without a `PlaqueClassifier`, the tissues are the outline's own, if it has any."""

    def __init__(
        self,
        model: Model,
        frames: ImageLike | None,
        outline: PlaqueLike | None,
        spacing: Spacing,
        speed: float | None,
        catheter: CatheterLike | None,
        value_range: ValueRange | None,
    ) -> None:
        if model is not None:
            check_fitted(model)
        self.classifier = model if isinstance(model, PlaqueClassifier) else None
        self.finder = model.borders_ if isinstance(model, PlaqueClassifier) else model
        if outline is None and self.finder is None:
            raise InputError(
                f"the model has not learnt borders; pass {option('plaque')}, or train it on contours, or on "
                "VH pictures whose wall closes around the lumen"
            )
        if frames is None and model is not None:
            raise InputError("a model needs the frames; pass them")
        self.has_echo = frames is not None
        value_range = model.value_range if model and value_range is None else value_range
        self.pullback = pullback = Pullback(_blank_frames(outline) if frames is None else frames, value_range)
        self.given = None if outline is None else read_plaque(outline, pullback)
        stated = self.given.spacing if self.given else (None, None, None)
        self.spacing = settle_spacing(spacing, pullback.spacing, stated)
        self.travel = travel_of(pullback, spacing[0], speed, self.given)
        pullback.spacing = self.spacing
        self.backend = resolve(model.backend if model else "numpy", pullback.array if model else None)
        middle = [(side - 1) / 2 for side in pullback.shape[1:]]
        with self.backend.near(pullback.array):
            self.grid = grid_of(pullback, catheter if self.has_echo else middle, self.backend.name)
        self.tissues = self.classifier.tissues if self.classifier else _tissues_in(self.given, pullback)
        self.has_labels = bool(self.classifier or (self.given and self.given.has_labels))
        self.finds = self.finder is not None and (self.given is None or self.given.has_borders)
        self.has_borders = self.finds or bool(self.given and self.given.has_borders)
        if not self.has_labels and not self.has_borders:
            advice = f", or {option('mask_holds', 'wall')}" if self.given and self.given.is_unclear else ""
            raise InputError(
                f"the outline shows neither borders nor tissues; give contours or VH pictures{advice}"
            )
        self.cautions: list[str] = []
        self._rows: list[dict] = []

    def run(self, finish: Callable[[Frame], Result], progress: ProgressCallback | None) -> Iterator[Result]:
        """`finish` of each frame, in order. It is called on any thread."""
        pullback, count = self.pullback, len(self.pullback)
        with self.backend.near(pullback.array):
            found = self._find_borders(progress and (lambda done, _: progress(done / 3, count)))
            label = None
            if self.classifier:
                label, cautions = self.classifier.labeller(
                    pullback, self.grid, self.given, self.spacing[2], bool(found.points)
                )
                self.cautions += cautions
            for caution in self.cautions:
                warnings.warn(caution, stacklevel=4)

            def work(batch: slice) -> list[tuple[dict, Result]]:
                return [(frame.measures, finish(frame)) for frame in self._frames(batch, found, label)]

            for batch, results in pullback.in_parallel(work, self.backend):
                for row, result in results:
                    self._rows.append(row)
                    yield result
                if progress:
                    progress((count + 2 * batch.stop) / 3 if self.finds else batch.stop, count)

    def table(self) -> pd.DataFrame:
        """After `run`."""
        if not any(self._rows):
            raise InputError("the plaque is empty in every frame; check the mask or the VH pictures")
        table = area_table(self._rows, self.tissues, self.travel, self.spacing)
        table.attrs |= {
            "recipe": self.classifier.recipe if self.classifier else None,
            "warnings": self.cautions,
        }
        table.attrs["catheter"] = self.grid.catheter._asdict() if self.has_echo else None
        return table

    def _find_borders(self, progress: ProgressCallback | None) -> Contours:
        """Of the frames that the user did not outline."""
        if not self.finds or self.finder is None:
            return Contours({})
        contours, caution = self.finder.trace(self.pullback, self.grid, self.given, progress)
        self.cautions += [caution] if caution else []
        return contours

    def _frames(self, batch: slice, found: Contours, label: Labeller | None) -> Iterator[Frame]:
        numbers, grid = range(batch.start, batch.stop), self.grid
        grey, labels, shadow = self.pullback.grey(batch, self.backend), None, None
        # A blank frame's borders are only its neighbours', and its plaque would all be of the darkest tissue.
        lit = to_host(grey.max(axis=(1, 2)) > grey.min(axis=(1, 2)))
        sections = [
            contour_section(found.points.get(at) if has_echo else None, grid.frame_shape)
            if at in found.points or not self.given
            else self.given.section(at)
            for at, has_echo in zip(numbers, lit, strict=True)
        ]
        if label:
            labels = label(grey, sections)
        elif self.has_labels:
            own = [
                np.zeros(grid.frame_shape, np.uint8) if each.labels is None else each.labels
                for each in sections
            ]
            labels = move(as_told_apart(np.stack(own), self.tissues, media=True), self.backend)
        if labels is not None and self.has_echo:
            shadow = [to_host(each) for each in shadow_on(grid, grey, labels)]
        grey, labels = to_host(grey), None if labels is None else to_host(labels)
        aspect = (self.spacing[1] or 1) / (self.spacing[2] or 1) if all(self.spacing[1:]) else 1
        for at, (number, section) in enumerate(zip(numbers, sections, strict=True)):
            own_labels = labels[at] if labels is not None and (label or section.labels is not None) else None
            row: dict = {}
            if section.outlined:
                row = measure_frame(section.borders, own_labels, self.tissues, grid.catheter, aspect)
                if shadow and own_labels is not None:
                    row["shadowed"] = np.count_nonzero(
                        shadow[0][at] & (own_labels > 0) & (own_labels != MEDIA)
                    )
                    row["shadow_degrees"] = shadow[1][at]
                if found.points:
                    row["borders"] = "found" if number in found.points else "given"
                    row["doubt"] = found.doubts.get(number)
            drawn = None if labels is None else labels[at]
            yield Frame(number, grey[at], section, drawn, shadow[0][at] if shadow else None, row)


def measure(
    outline: PlaqueLike,
    frames: ImageLike | None = None,
    *,
    spacing: Spacing = (None, None, None),
    speed: float | None = None,
    catheter: CatheterLike | None = None,
    value_range: ValueRange | None = None,
) -> pd.DataFrame:
    """Measures a pullback from its VH pictures or its contours alone, with no model.

    Args:
        outline: VH pictures, label maps, contours, or maps of 1 for lumen and 2 for wall; or a path.
        frames: The (frames, rows, columns) that it lies on, for their spacing and for the shadow.
        spacing, speed, catheter, value_range: As for `analyse`.

    Returns:
        A row for each frame. `attrs["summary"]` and `attrs["lesions"]` hold the figures of the whole.

    References:
        The definitions and their sources are in docs/ivus.md.

    Examples:
        >>> table = measure(gputex.ivus.simulate(6, size=96).contours)
        >>> table.attrs["summary"]["lesions"], table.attrs["length_mm"]
        (1, 3.0)
    """
    survey = Survey(None, frames, outline, spacing, speed, catheter, value_range)
    for _ in survey.run(lambda frame: None, None):
        pass
    return survey.table()


def _blank_frames(outline: object) -> np.ndarray:
    """Black frames that the outline fits."""
    outline = read_contours(outline) if is_contour_file(outline) else outline  # type: ignore[arg-type]
    if isinstance(outline, Contours):
        reach = [points.max(initial=0) for own in outline.points.values() for points in own.values()]
        side = int(np.nan_to_num(max(reach, default=0) + 2).clip(SMALLEST_SIDE, LARGEST_SIDE))
        count = int(np.clip(max(outline.points, default=0) + 1, 1, _MOST_BLANK_FRAMES))
        shape: tuple[int, ...] = (count, *(outline.frame_shape or (side, side)))
    else:
        maps = outline if isinstance(outline, Plaque) else as_array(outline)
        shape = tuple(maps.shape[:-1] if maps.shape[-1] == 3 else maps.shape)
    return np.broadcast_to(np.uint8(0), shape)


def _tissues_in(outline: Plaque | None, pullback: Pullback) -> int:
    """4 if the labels tell fibrous tissue from fibro-fatty, as VH pictures do."""
    seen: set[int] = set()
    for frame in pullback.spread() if outline and outline.has_labels else ():
        seen.update(np.flatnonzero(np.bincount(outline.section(frame).labels.ravel())).tolist())  # type: ignore[union-attr]
        if FIBROUS in seen:
            return 4
    return 3
