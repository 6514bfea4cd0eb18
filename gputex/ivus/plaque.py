"""Where the plaque is, frame by frame, and its tissue labels, from users' files."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median_high
from typing import Any, TypeAlias

import numpy as np

from gputex import io
from gputex.backends.choosing import resolve
from gputex.backends.memory import to_host
from gputex.classify.inputs import is_path
from gputex.core.errors import InputError, option
from gputex.core.settings import one_of
from gputex.core.types import Array, ImageLike, Sliceable
from gputex.io.colour import is_grey
from gputex.io.source import Spacing, blame, size_text
from gputex.ivus.contours import LUMEN, VESSEL, Contours, fill, is_contour_file, read_contours, whole_frames
from gputex.ivus.pullback import FramesLike, Pullback, as_pullback
from gputex.ivus.tissues import FIBROUS, MEDIA, NAMES, as_told_apart, corners_of, nearest_vh_colours
from gputex.ivus.walls import (
    Borders,
    borders_of,
    filled,
    is_darker_outside,
    is_filled_vessel,
    lumen_value,
    open_degrees,
    rim_of,
)
from gputex.pixels.stack import as_array

_ANY_RANGE = (0, 1)  # where only the frames' shape and place matter
_FRAMES_JUDGED = 5
_NARROW_GAP = 30  # degrees, as behind a guide wire; plaque without its media often has a wider one


class Section:
    """A frame's outline.

    Attributes:
        plaque: The pixels to label. They include the media unless there are `labels`, which say where it is.
        labels: Those of a VH picture or a label map, with the media and all four tissues; else None.
        points: The contours that it was drawn from, or None.
    """

    def __init__(
        self,
        plaque: Array,
        outlined: bool,
        borders: Borders | Callable[[], Borders | None] | None = None,
        labels: np.ndarray | None = None,
        points: dict[str, np.ndarray] | None = None,
        is_wall: bool = False,
    ) -> None:
        self.plaque, self.outlined, self.labels, self.points = plaque, outlined, labels, points
        self._borders, self._is_wall = borders, is_wall

    @property
    def borders(self) -> Any:
        """The `Borders`, or None if the outline does not show them."""
        if callable(self._borders):
            self._borders = self._borders()
        return self._borders

    @property
    def rim(self) -> Borders | None:
        """The borders along which the media runs, even in a wall too open to be measured."""
        return self.borders or (rim_of(to_host(self.plaque) != 0) if self._is_wall else None)

    @property
    def contours(self) -> dict[str, np.ndarray]:
        return self.points or self.borders.traced()


class Plaque:
    """The plaque of a pullback, as a boolean (frames, y, x) array that is worked out when it is sliced.

    Attributes:
        has_borders: Whether its outlines show the lumen and the vessel.
        has_labels: Whether it comes from tissue labels, which say where the media is.
        is_guessed: Whether it is a mask, of which nobody said whether it includes the media.
        is_unclear: Whether that mask's shape would fit either.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        section: Callable[[int], Section],
        spacing: Spacing = (None, None, None),
        has_borders: bool = False,
        has_labels: bool = False,
        positions: np.ndarray | None = None,
        is_guessed: bool = False,
        is_unclear: bool = False,
    ) -> None:
        self.shape, self.section, self.spacing, self.positions = shape, section, spacing, positions
        self.has_borders, self.has_labels = has_borders, has_labels
        self.is_guessed, self.is_unclear = is_guessed, is_unclear

    @property
    def is_whole_wall(self) -> bool:
        """Whether it includes any media, without saying where."""
        return self.has_borders and not self.has_labels

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: int | slice) -> np.ndarray:
        chosen = range(len(self))[frames]
        if isinstance(chosen, int):
            return self.section(chosen).plaque
        return np.stack([self[at] for at in chosen]) if chosen else np.zeros((0, *self.shape[1:]), bool)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self[:]), dtype)


PlaqueLike: TypeAlias = Plaque | Contours | ImageLike


def read_plaque(source: PlaqueLike, frames: FramesLike, *, mask_holds: str | None = None) -> Plaque:
    """Reads where the plaque is. A frame that lacks a contour, or whose picture is empty, is not outlined.

    Args:
        source: `Contours`, VH pictures, label maps, maps of 1 for lumen and 2 for wall, or a mask; or a path.
        frames: The (frames, rows, columns) that it lies on.
        mask_holds: Whether a mask is the whole "wall", with its media, or the "plaque" alone. By default
            it is a wall if it surrounds a lumen in most frames, but for gaps of 30°. A model that
            knows media refuses a ring whose echo does not bear that out.

    Returns:
        A boolean (frames, rows, columns) array, worked out when it is sliced.

    Examples:
        >>> phantom = gputex.ivus.simulate(2, size=64)
        >>> read_plaque(phantom.contours, phantom.frames)[:].shape
        (2, 64, 64)
    """
    pullback = as_pullback(frames, _ANY_RANGE)
    if mask_holds is not None:
        one_of(mask_holds, option("mask_holds"), ("wall", "plaque"))
    if isinstance(source, Plaque):
        if source.shape != pullback.shape:
            raise InputError(f"the plaque was read for frames of {source.shape}, not {pullback.shape}")
        return source
    if isinstance(source, Contours):
        return _between_contours(source, pullback.shape, pullback.prefix)
    if isinstance(source, str | Path) and is_contour_file(source):
        contours = read_contours(source)
        with blame(Path(source)):
            return _between_contours(contours, pullback.shape, f"{source}: ")
    return _from_maps(_open_maps(source, pullback), pullback, mask_holds)


def read_labels(
    source: ImageLike, frames: FramesLike, *, media: bool = False, tissues: int = 3
) -> np.ndarray:
    """Reads tissue labels.

    Args:
        source: VH pictures, or labels 0 to 5: a path or an array.
        frames: The frames that they lie on.
        media: Whether the media keeps its label, 4. Otherwise it is 0, like all that is not plaque.
        tissues: With 4, fibrous tissue is 5. With 3 it joins the fibro-fatty in label 1.

    Returns:
        uint8 maps, (frames, rows, columns).

    Examples:
        >>> red = np.full((32, 32, 3), (255, 0, 0), np.uint8)
        >>> np.unique(read_labels(red, np.zeros((32, 32)))).tolist()
        [2]
    """
    pullback = as_pullback(frames, _ANY_RANGE)
    maps = None if is_contour_file(source) or isinstance(source, Contours) else _open_maps(source, pullback)
    if maps is not None and tuple(maps.shape[:3]) != pullback.shape:
        raise InputError(f"the labels have shape {maps.shape}; give them the frames' shape, {pullback.shape}")
    picture = partial(_colours_of, maps) if maps is not None and len(maps.shape) == 4 else None
    if maps is None or _lumen_value(_judged(picture or maps.__getitem__, pullback)):
        raise InputError(
            "these labels outline the lumen and the wall, and name no tissue; use a BorderFinder"
        )
    if maps.dtype.kind not in "iuf":
        raise InputError(f"label maps must hold the numbers 0 to 5, not {maps.dtype}")
    labels = np.empty(pullback.shape, np.uint8)
    for frame in range(len(pullback)):
        own = picture(frame) if picture else _checked(np.asarray(to_host(maps[frame])))
        labels[frame] = as_told_apart(own, tissues, media)
    return labels


def contour_borders(points: dict[str, np.ndarray], shape: tuple[int, ...]) -> Borders:
    vessel = fill(points[VESSEL], shape)
    return Borders(fill(points[LUMEN], shape) & vessel, vessel)


def _between_contours(contours: Contours, shape: tuple[int, ...], prefix: str) -> Plaque:
    whole = whole_frames(contours, shape, prefix)

    def section(frame: int) -> Section:
        return contour_section(whole.get(frame), shape[1:])

    return Plaque(shape, section, contours.spacing, has_borders=True, positions=contours.positions)


def contour_section(points: dict[str, np.ndarray] | None, shape: tuple[int, ...]) -> Section:
    if points is None:
        return Section(np.zeros(shape, bool), outlined=False)
    borders = contour_borders(points, shape)
    return Section(borders.vessel & ~borders.lumen, True, borders, points=points)


def _from_maps(maps: Sliceable, pullback: Pullback, mask_holds: str | None) -> Plaque:
    """What the maps are is judged once, from a few that are not empty, so that all are read alike."""
    in_colour = len(maps.shape) == 4
    layer = None if in_colour else pullback.layer("the plaque", maps)
    if in_colour and tuple(maps.shape[:3]) != pullback.shape:
        raise InputError(f"the plaque has shape {maps.shape}; give it the frames' shape, {pullback.shape}")

    def picture(frame: int) -> Array:
        return layer(slice(frame, frame + 1))[0] if layer else _colours_of(maps, frame)

    judged = _judged(picture, pullback)
    lumen = _lumen_value(judged)
    values = {value for own in judged for value in np.unique(own).tolist()} - {0}
    # One value, or one colour other than the media's, is a mask.
    several = len(values) > 1 or (in_colour and values <= {MEDIA})
    labelled = lumen is None and several and values <= NAMES.keys()
    is_mask = lumen is None and not labelled
    gaps = [open_degrees(own != 0) for own in judged if lumen is None] or [360]
    gap = median_high(gaps)
    # Plaque without its media nearly closes in some frames, and is a crescent in others.
    like_a_wall = gap == 0 or (gap <= _NARROW_GAP and max(gaps) < 360)
    if is_mask:
        closed = mask_holds == "wall" if mask_holds else like_a_wall
    elif MEDIA in values:
        closed = gap < 360
    else:
        closed = 2 * sum(borders_of(own != 0) is not None for own in judged) > len(judged)
    if is_mask and gap == 360 and 2 * sum(is_filled_vessel(own != 0) for own in judged) > len(judged):
        raise InputError(
            "the mask is a filled disc over the catheter, so the lumen would count as plaque; take the lumen "
            "out of it, or give 1 for lumen and 2 for wall"
        )
    if (closed or lumen is not None) and 2 * sum(corners_of(own).all() for own in judged) > len(judged):
        raise InputError(
            "the outline reaches all four corners, so the whole frame would count as the vessel; give 0, or "
            "black, to all that lies outside it"
        )

    def section(frame: int) -> Section:
        own = picture(frame)
        if lumen is not None:
            own = to_host(own)
            borders = Borders(filled(own == lumen), filled(own != 0))
            wall = borders.vessel & ~borders.lumen
            outlined = bool(borders.lumen.any() and wall.any())
            return Section(wall & outlined, outlined, borders if outlined else None)
        find = (lambda: borders_of(to_host(own != 0), bridge=True)) if closed else None
        if not labelled:
            return Section(own != 0, bool(own.any()), find, is_wall=closed)
        labels = _checked(to_host(own))
        return Section((labels > 0) & (labels != MEDIA), bool(labels.any()), find, labels)

    return Plaque(
        pullback.shape,
        section,
        has_borders=closed or lumen is not None,
        has_labels=labelled,
        is_guessed=is_mask and not mask_holds,
        is_unclear=is_mask and not mask_holds and not like_a_wall and gap < 360,
    )


def check_media(plaque: Plaque, pullback: Pullback, depth: float) -> None:
    """Refuses a ring unless its shape and the echo agree on whether it holds the media, of that depth."""
    if not plaque.is_guessed or not (plaque.has_borders or plaque.is_unclear):
        return
    masks = ((frame, to_host(plaque.section(frame).plaque)) for frame in pullback.spread())
    rings = ((frame, mask, own) for frame, mask in masks if (own := borders_of(mask, bridge=True)))
    votes = [
        is_darker_outside(mask, own, pullback.grey(slice(frame, frame + 1), resolve("numpy"))[0], depth)
        for frame, mask, own in itertools.islice(rings, _FRAMES_JUDGED)
    ]
    if (2 * sum(votes) > len(votes)) == plaque.has_borders:
        sign = "with a dark band around it" if plaque.has_borders else "with wide gaps"
        raise InputError(
            f"the mask is a ring {sign}, so it may be the whole wall, media included, or the plaque alone; "
            f"pass {option('mask_holds', 'wall')} or {option('mask_holds', 'plaque')} (in Python, to "
            "read_plaque)"
        )


def _judged(picture: Callable[[int], Array], pullback: Pullback) -> list[np.ndarray]:
    pictures = (np.asarray(to_host(picture(frame))) for frame in pullback.spread())
    return list(itertools.islice(filter(np.any, pictures), _FRAMES_JUDGED))


def _lumen_value(judged: list[np.ndarray]) -> float | None:
    found = [value for value in map(lumen_value, judged) if value is not None]
    return found[0] if 2 * len(found) >= max(len(judged), 1) else None


def _checked(labels: np.ndarray) -> np.ndarray:
    if labels.dtype == np.uint8 and labels.max() <= FIBROUS:
        return labels
    if (wrong := labels[~np.isin(labels, [0, *NAMES])]).size:
        meanings = ", ".join(f"{label} {name}" for label, name in NAMES.items())
        raise InputError(f"the label maps hold {wrong[0]:g}; use 0 not plaque, {meanings}")
    return labels.astype(np.uint8)


def _open_maps(path: Any, pullback: Pullback) -> Sliceable:
    """Lazy VH pictures, or grey maps, which are lazy too unless they must be placed or checked."""
    if not is_path(path):
        maps = as_array(path)
        lone = len(pullback) == 1 and tuple(maps.shape[:2]) == pullback.shape[1:]
        return maps[None] if lone else maps
    maps = io.read(path)
    if maps.channel_axis is None:  # judged from a few frames, which are all black if only a lesion has VH
        stored = io.read(path, colour=True)
        if stored.channel_axis is not None and not all(is_grey(stored[at]) for at in range(len(stored))):
            maps = stored
    same_size = maps.shape[:3] == pullback.shape
    if len(maps) == 1 < len(pullback) and maps.geometry is None:
        raise io.ReadError(
            f"{path} holds one picture, and there are {len(pullback)} frames. "
            "Give a stack or a folder with one for each frame"
        )
    if maps.channel_axis is not None:
        if not same_size:
            raise io.ReadError(
                f"The VH pictures {path} are {size_text(maps.shape[:3])} and the frames are "
                f"{size_text(pullback.shape)} (frames, rows, columns). Give one picture of each frame's size"
            )
        return maps
    lossy = any(name.lower().endswith((".jpg", ".jpeg")) for name in maps.names or [str(path)])
    if same_size and maps.geometry is None and maps.dtype.kind != "f" and not lossy:
        return maps
    return io.read_mask(path, pullback.array if isinstance(pullback.array, io.Frames) else maps)


def _colours_of(pictures: Sliceable, frame: int) -> np.ndarray:
    stored = pictures[frame]
    picture = stored.filled(0) if isinstance(stored, np.ma.MaskedArray) else np.asarray(to_host(stored))
    try:
        return nearest_vh_colours(picture)
    except ValueError as error:
        raise InputError(f"frame {frame} of {getattr(pictures, 'path', 'the labels')}: {error}") from None
