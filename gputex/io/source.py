"""What every format's reader offers, and the refusals that they share."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputex.core.errors import InputError
from gputex.core.types import ChannelAxis
from gputex.io.geometry import Geometry, Plane, Turn

Box = tuple[slice, slice, slice]  # frames, rows, columns; each with a start and a stop
Spacing = tuple[float | None, float | None, float | None]

_DAMAGE = zlib.error | gzip.BadGzipFile | SyntaxError  # the last is Pillow's
_MM_PER_UNIT = {
    name: length
    for names, length in {
        "km kilometer": 1e6,
        "m meter": 1e3,
        "dm decimeter": 100.0,
        "cm centimeter": 10.0,
        "mm millimeter": 1.0,
        "um µm μm \udcb5m \\u00b5m micron micrometer": 1e-3,  # also in Latin-1, and as ImageJ escapes it
        "nm nanometer": 1e-6,
        "å angstrom ångström \\u00c5": 1e-7,
        "pm picometer": 1e-9,
        "in inch inche": 25.4,
    }.items()
    for name in names.split()
}


class ReadError(InputError):
    """A file, or one frame of it, cannot be read. The message names the file and the cause."""


class Reading(NamedTuple):
    """What the caller asks of a reader."""

    stored: bool = False  # samples as they are stored: with alpha, and with no palette or inversion applied
    channel_axis: ChannelAxis = "auto"  # of the stored array


class Source:
    """The pixels of one input. `read` may be called from several threads at once."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype
    channels: int = 1
    spacing: Spacing = (None, None, None)
    geometry: Geometry | None = None
    planes: list[Plane] | None = None  # of DICOM frames
    no_grid: str | None = None  # why slices that have positions form no grid
    channel_names: tuple[str, ...] | None = None
    masked: bool = False  # `read` may give a masked array, for pixels that do not exist
    frame_rate: float | None = None
    times: np.ndarray | None = None
    files: tuple[Path, ...] | None = None  # one for each frame, if frames are files
    sequential: bool = False  # going back costs far more than going on

    # What the stored samples mean, which `shown.as_shown` applies.
    turn: Turn = Turn()
    has_alpha: bool = False  # as the last channel
    palette: np.ndarray | None = None  # RGBA for each index
    white: np.generic | None = None  # the value of black, where 0 is white
    nodata: tuple[float, ...] = ()  # in any one channel
    colour_key: tuple[float, ...] | None = None  # in all channels together
    mask: "Source | None" = None  # 0 where there is no pixel

    @property
    def block(self) -> tuple[int, int, int] | None:
        """The box that is decoded as one, or None if any box can be read directly."""
        return (1, *self.shape[1:])

    def name_channels(self, names: Sequence[str | None]) -> None:
        """A name that is missing or repeated gets its channel's number."""
        names = list(names[: self.channels - self.has_alpha])
        if any(names) and len(names) == self.channels - self.has_alpha:
            self.channel_names = tuple(
                str(name) if name and names.count(name) == 1 else f"{name or ''} ch{number}".strip()
                for number, name in enumerate(names)
            )

    def place(self, geometry: Geometry, has_depth: bool) -> None:
        x, y, z = geometry.spacing
        self.geometry, self.spacing = geometry, (z if has_depth else None, y, x)

    def read(self, box: Box) -> np.ndarray:
        """Return the box as (frames, rows, columns, channels). It is one block, if there are blocks."""
        frame = self.read_frame(box[0].start)
        if frame.shape[:2] != self.shape[1:]:
            raise InputError(f"its size is {size_text(frame.shape[:2])}, not {size_text(self.shape[1:])}")
        return np.atleast_3d(frame)[None]

    def read_frame(self, index: int) -> np.ndarray:
        """Formats that decode whole frames define this in place of `read`."""
        raise NotImplementedError


def nodata_values(stated: float | None, dtype: np.dtype) -> tuple[float, ...]:
    """The stored values that a nodata number stands for."""
    if stated is None:
        return ()
    if dtype.kind != "f":
        return (int(stated),) if stated % 1 == 0 else ()
    with np.errstate(over="ignore"):
        value, greatest = dtype.type(stated), np.finfo(dtype).max
    # The type's last value is often written with too few digits.
    return (
        (value, np.copysign(greatest, value)) if abs(abs(stated) / float(greatest) - 1) < 1e-5 else (value,)
    )


def with_missing(pixels: np.ndarray, *missing: np.ndarray) -> np.ndarray:
    if not missing:
        return pixels
    return np.ma.MaskedArray(pixels, np.broadcast_to(reduce(np.logical_or, missing), pixels.shape))


@contextmanager
def blame(subject: object) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a one-line error about `subject`."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        cause = f"it is truncated ({cause})" if isinstance(error, EOFError) else cause
        cause = f"it is damaged ({cause})" if isinstance(error, _DAMAGE) else cause
        raise ReadError(f"Cannot read {subject}: {cause}") from error


def needs_extra(what: str, extra: str) -> ValueError:
    return InputError(f"{what} needs an extra; in gputex's clone, run: pip install '.[{extra}]'")


def import_extra(module: str, what: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise needs_extra(what, extra) from error


def require_length(path: Path, needed: int) -> None:
    length = path.stat().st_size
    if length < needed:
        raise InputError(
            f"it is truncated or its header is wrong: the header calls for {needed:,} bytes, and the "
            f"file has {length:,}. Copy or export it again"
        )


def require_memory(size: int) -> None:
    import psutil

    if size > psutil.virtual_memory().total // 2:
        raise InputError(
            f"its header claims {size / 1e9:,.1f} GB that must be decoded in one piece, over half of this "
            "machine's memory. If that is right, save it uncompressed, or as tiled TIFF or Zarr"
        )


def positive(value: float | None) -> float | None:
    """Headers write 0, NaN or nothing for a length or a time that is not known."""
    return float(value) if value and 0 < float(value) < np.inf else None


def millimetres(length: float | None, unit: str) -> float | None:
    name = unit.strip().lower().replace("metre", "meter")
    return positive(float(length or 0) * _MM_PER_UNIT.get(name.removesuffix("s") if name[2:] else name, 0))


def size_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def rescaled_dtype(stored: np.dtype, rescale: np.ndarray) -> np.dtype:
    """The type that holds the values after any of the rows of (slope, intercept)."""
    if stored.itemsize > 2:
        return np.dtype(np.float64)
    largest = (np.abs(rescale) @ (256**stored.itemsize, 1)).max()
    return np.dtype(np.int32 if (rescale % 1 == 0).all() and largest < 2**31 else np.float32)
