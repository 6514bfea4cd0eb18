"""`read`, and the lazy array that it returns."""

import copy
import math
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

import numpy as np

from gputex.core.errors import InputError, option
from gputex.core.types import ChannelAxis, ImageLike, PathLike
from gputex.io.blocks import BlockReader
from gputex.io.colour import is_grey
from gputex.io.folders import open_input
from gputex.io.geometry import Plane
from gputex.io.objects import library_of
from gputex.io.source import ReadError, Reading

_SAMPLES = 8
_SAMPLE_PIXELS = 1 << 22
_REOPENING: dict[int, Lock] = {}  # by process, since a fork may copy a lock that is held


def read(
    path: ImageLike | Iterable[PathLike],
    grey: bool = False,
    *,
    colour: bool = False,
    channel_axis: ChannelAxis = "auto",
) -> "Frames":
    """Opens an image as lazy frames, the way up that a viewer shows it. Grey stored as RGB is read as grey.

    Args:
        path: A file, a folder, a list of files, or an image of SimpleITK, nibabel or Pillow.
        grey: Whether to turn real colour to grey too.
        colour: Whether to keep the stored channels, whatever they hold.
        channel_axis: The axis of the stored array that holds channels, or None, if the file does not say.
            0 makes channels of any format's frames, such as a folder's files.

    Returns:
        Frames of shape (frame or z, y, x), and then channels if there are several.

    Raises:
        ReadError: If the input cannot be read.

    Examples:
        >>> np.save("scan.npy", np.zeros((2, 8, 9)))
        >>> gputex.read("scan.npy")[1, :4].shape
        (4, 9)
        >>> gputex.read("scan.npy", channel_axis=0).shape
        (1, 8, 9, 2)
    """
    if grey and colour:
        raise InputError(f"{option('grey', True)} and {option('colour', True)} contradict each other")
    whole = isinstance(path, str) or hasattr(path, "shape") or library_of(path)
    given = list(path) if isinstance(path, Iterable) and not whole else path
    if (origin := origin_of(given)) is None:
        kind = "an empty list" if isinstance(given, list | tuple) and not given else type(given).__name__
        raise InputError(
            f"Expected a path, a list of paths, or a SimpleITK, nibabel or PIL image, not {kind}"
        )
    return Frames(origin, grey=grey, colour=colour, channel_axis=channel_axis)


def origin_of(image: Any) -> object:
    """What `Frames` opens for an argument: a path, a tuple of paths or an object; None for an array.

    Paths are absolute, so that a change of directory, or a worker elsewhere, finds the same files.
    """
    if isinstance(image, Frames):
        return image._origin
    if isinstance(image, np.ndarray) and image.dtype.kind not in "OU":
        return None
    if library_of(image):
        return image
    listed = isinstance(image, list | tuple) or getattr(getattr(image, "dtype", None), "kind", "f") in "OU"
    paths = list(image) if listed and np.iterable(image) else [image]
    if not paths or not all(isinstance(item, str | os.PathLike) for item in paths):
        return None
    absolute = tuple(Path(item).expanduser().absolute() for item in paths)
    return absolute if len(absolute) > 1 else absolute[0]


def as_frames(image: object) -> "Frames | None":
    """Opens an argument that may be an array.

    Returns:
        Frames for all that `read` takes, and None for an array.

    Examples:
        >>> gputex.io.as_frames(np.eye(4)) is None
        True
    """
    if isinstance(image, Frames):
        return image
    return None if (origin := origin_of(image)) is None else Frames(origin)


class Frames:
    """Frames that are decoded when indexed. Made by `read`; safe to share between threads.

    Attributes:
        path: The file or folder, or the tuple of files, that was opened; None for another library's image.
        spacing: mm along (frame or z, y, x), each None if unknown.
        channel_axis: -1 if there are several channels, else None.
        channel_names: Their names, if the file has any, else None.
        missing: Boolean frames of the same shape, true where the file says that there is no pixel; or None.
        geometry: The grid in physical space, or None.
        irregular: Whether slices have positions that form no grid, as when one is missing.
        frame_rate: Frames a second, or None.
    """

    def __init__(
        self,
        origin: object,
        *,
        grey: bool = False,
        colour: bool = False,
        stored: bool = False,
        channel_axis: ChannelAxis = "auto",
    ) -> None:
        """`stored` is for masks: palette indices, alpha as the last channel, and nothing inverted."""
        reading = Reading(stored, channel_axis)
        source = open_input(origin, reading)
        reader = BlockReader(source, 1 if grey else source.channels, grey)
        may_be_grey = reader.channels == 3 and not (colour or stored or source.channel_names)
        if not _keeps_channels(reader, may_be_grey and channel_axis == "auto"):
            reader = BlockReader(source, 1, grey)
        self._origin = origin
        self.path = origin if isinstance(origin, Path | tuple) else None
        self.shape: tuple[int, ...] = (*source.shape, reader.channels)[: 3 + (reader.channels > 1)]
        self.dtype = source.dtype
        self.channel_axis = -1 if reader.channels > 1 else None
        self.channel_names = source.channel_names if reader.channels > 1 else None
        self.spacing = source.spacing
        self.geometry = source.geometry
        self.irregular, self._no_grid = bool(source.no_grid), source.no_grid
        self.frame_rate = source.frame_rate
        self.has_alpha = source.has_alpha
        self._recipe = (uuid4().int, reading, reader.channels, grey, source.shape, self.dtype)
        self._opened: tuple[int, BlockReader] | None = (os.getpid(), reader)
        self.missing: Frames | None = None
        self._shows_missing = False
        if source.masked:
            missing = copy.copy(self)
            missing._opened, missing._shows_missing, missing.dtype = self._opened, True, np.dtype(bool)
            # Most pictures with alpha are opaque, and measuring is faster with no mask.
            opaque = len(self) == 1 and math.prod(source.shape) <= _SAMPLE_PIXELS and not missing[:].any()
            self.missing = None if opaque else missing

    def require_grid(self) -> None:
        """Refuses slices that are not a volume."""
        if self._no_grid:
            raise InputError(
                f"{self._reader.source.path} forms no grid: {self._no_grid}. Export one whole volume, or "
                f"take each slice alone with {option('ndim', 2)}"
            )

    @property
    def planes(self) -> list[Plane] | None:
        """Where each DICOM slice lies, or None."""
        return self._reader.source.planes

    @property
    def palette(self) -> np.ndarray | None:
        """The file's colour table, as uint8 RGBA for each index, or None."""
        colours = self._reader.source.palette
        return None if colours is None else (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8)

    @property
    def first_file(self) -> Path | None:
        source = self._reader.source
        return (source.files or [source.path])[0] if self.path else None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def times(self) -> np.ndarray | None:
        """Seconds from the first frame to each frame, or None."""
        times = self._reader.source.times
        if times is None and self.frame_rate:
            return np.arange(len(self)) / self.frame_rate
        return times

    @property
    def names(self) -> tuple[str, ...] | None:
        """The name of each frame's file, for a folder or a list; else None."""
        files = self._reader.source.files
        return tuple(file.name for file in files) if files else None

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Frames(shape={self.shape}, dtype={self.dtype}, spacing={self.spacing})"

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise InputError("Frames are decoded from a file, so copy=False is impossible")
        return np.asarray(self.unmasked(slice(None)), dtype)

    def __getitem__(self, key: object) -> np.ndarray:
        """A masked array if some of these pixels do not exist, so that they stay out of any result."""
        values = self.unmasked(key)
        if self.missing is None or self._recipe[1].stored or not values.ndim:
            return values
        missing = self.missing.unmasked(key)
        # Dask learns the type of its chunks from an empty slice.
        return np.ma.MaskedArray(values, missing) if missing.any() or not missing.size else values

    def unmasked(self, key: object) -> np.ndarray:
        """What indexing gives, but never masked."""
        keys: list = list(key) if isinstance(key, tuple) else [key]
        if not all(item is ... or isinstance(item, slice | np.integer) or type(item) is int for item in keys):
            raise InputError("Frames take integers and slices; for other indices use np.asarray(frames)")
        shape = np.broadcast_to(0, self.shape)[*keys].shape  # with NumPy's own checks
        if 0 in shape:
            return np.empty(shape, self.dtype)
        gap = keys.index(...) if ... in keys else len(keys)
        keys[gap : gap + 1] = [slice(None)] * (self.ndim - len(keys) + (... in keys))
        sides = [item if isinstance(item, slice) else slice(item, item + 1 or None) for item in keys]
        spans = [range(length)[side] for length, side in zip(self.shape[:3], sides, strict=False)]
        frames, rows, columns = (slice(min(s[0], s[-1]), max(s[0], s[-1]) + 1) for s in spans)
        # Frames that are stepped over must not be decoded.
        runs = [frames] if spans[0].step == 1 else [slice(index, index + 1) for index in spans[0]]
        parts = [self._reader.read((run, rows, columns), self._shows_missing) for run in runs]
        pixels = np.concatenate(parts) if len(parts) > 1 else parts[0]
        pixels = pixels[:, :: spans[1].step, :: spans[2].step, *sides[3:]]
        return np.ascontiguousarray(pixels).reshape(shape)[()]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    @property
    def _reader(self) -> BlockReader:
        # A forked child must not share its parent's file positions and locks.
        if self._opened is None or self._opened[0] != os.getpid():
            with _REOPENING.setdefault(os.getpid(), Lock()):
                reopen = _reopen if self.path else _reopen.__wrapped__  # an object is not to be kept alive
                self._opened = (os.getpid(), reopen(os.getpid(), self._recipe, self._origin))
        return self._opened[1]


@lru_cache(maxsize=2)
def _reopen(process: int, recipe: tuple[Any, ...], origin: object) -> BlockReader:
    """A worker unpickles the same Frames for every task: let them share one decoder and its cache."""
    _, reading, channels, grey, shape, dtype = recipe
    source = open_input(origin, reading)
    if (source.shape, source.dtype) != (shape, dtype):
        raise ReadError(f"{source.path} has changed since it was opened; read it again")
    return BlockReader(source, channels, grey)


def _keeps_channels(reader: BlockReader, may_be_grey: bool) -> bool:
    """Decode a few parts. If none can be decoded, the input is refused now rather than mid-run."""
    count, height, width = reader.source.shape
    band = min(height, max(1, _SAMPLE_PIXELS // width))  # of very large frames, evenly spaced bands
    frames, tops = (np.linspace(0, last, _SAMPLES).round().astype(int) for last in (count - 1, height - band))
    places, failures = dict.fromkeys(zip(frames.tolist(), tops.tolist(), strict=True)), []
    for frame, top in places:
        try:
            pixels = reader.read((slice(frame, frame + 1), slice(top, top + band), slice(0, width)))
        except ReadError as error:
            failures.append(error)
            continue
        if not may_be_grey or not is_grey(pixels):
            return True
    if len(failures) == len(places):
        raise failures[0]
    return False
