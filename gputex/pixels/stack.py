"""The caller's frames, seen one way: channels first, then frames, then two or three spatial axes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gputex import io
from gputex.backends.memory import as_cupy, is_dask, on_gpu
from gputex.core.boxes import Region, batches, extents_of, whole
from gputex.core.errors import InputError
from gputex.core.settings import Window, whole_number
from gputex.core.types import Array, ChannelAxis, ImageLike, PathLike, Sliceable
from gputex.io.conventions import Fills, fill_values, is_fill, require_unpacked
from gputex.io.frames import origin_of
from gputex.io.masks.grid import Grid
from gputex.io.masks.reading import locate, open_mask, subject_of
from gputex.io.masks.segments import Mask
from gputex.io.masks.values import as_labels, rounded
from gputex.io.objects import library_of

Item = TypeVar("Item")


def as_array(data: Any) -> Any:
    """Something with a NumPy dtype and slicing. Lazy arrays stay lazy, and GPU arrays stay on the GPU."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    if on_gpu(data):
        return as_cupy(data)
    if (frames := io.as_frames(data)) is not None:
        return frames
    if isinstance(data, np.ma.MaskedArray | np.memmap):
        return data
    if hasattr(data, "ncattrs"):  # netCDF4, which masks what it reads
        return data[...]
    require_unpacked(data)
    if hasattr(data, "dims"):  # xarray, or h5py
        fills = fill_values(data)
        data = data.data if is_dask(getattr(data, "data", None)) else np.asarray(data)
        data = _masked(data, fills) if fills else data
        if not is_dask(data):
            return data
    if is_dask(data):
        _check_dask(data)
    if hasattr(data, "chunks"):
        return data
    if isinstance(data, list | tuple):
        data = [_in_memory(frame) if hasattr(frame, "attrs") else frame for frame in data]
        if any(isinstance(frame, np.ma.MaskedArray) for frame in data):
            return np.ma.stack(data)
    return np.asarray(data)


def _in_memory(array: Sliceable) -> np.ndarray:
    require_unpacked(array)
    return _masked(np.asarray(array), fills) if (fills := fill_values(array)) else np.asarray(array)


def _masked(array: Any, fills: tuple[float, ...]) -> Any:
    if is_dask(array):
        return array.map_blocks(_masked, fills, meta=np.ma.MaskedArray(array._meta))
    return np.ma.MaskedArray(array, is_fill(array, fills))


def _check_dask(array: Any) -> None:
    if math.isnan(sum(array.shape)):
        raise InputError("the Dask array's chunk sizes are unknown; call its compute_chunk_sizes() first")


def _has_masked_chunks(array: Any) -> bool:
    return is_dask(array) and isinstance(array._meta, np.ma.MaskedArray)


def _plain_chunks(array: Any, part: Callable, dtype: DTypeLike) -> Any:
    return array.map_blocks(part, meta=np.empty((0,) * array.ndim, dtype))


def _files_of(origin: object) -> tuple[PathLike, ...]:
    return origin if isinstance(origin, tuple) else (origin,) if isinstance(origin, Path) else ()


def empty_mask(subject: str = "mask") -> InputError:
    return InputError(
        f"{subject} is 0 everywhere, which leaves no pixels. Check that it is the right one, or leave it out"
    )


def _whole_numbers(array: Any, name: str) -> Array:
    """A bare array is never reinterpreted as a file may be, since its owner can say what it means."""
    if fills := fill_values(array):
        array = _masked(np.asarray(array), fills)
    if isinstance(array, np.ma.MaskedArray):
        array = array.filled(0)
    elif _has_masked_chunks(array):
        array = _plain_chunks(array, partial(np.ma.filled, fill_value=0), array.dtype)
    if array.dtype.kind != "f":
        return as_labels(array, name, harden=False) if type(array) is np.ndarray else array
    if is_dask(array):
        return array.map_blocks(partial(rounded, subject=name), meta=array._meta)
    return rounded(array, name) if on_gpu(array) else as_labels(array, name, harden=False)


def _require_known_order(array: Sliceable, name: str, partner: object) -> None:
    """nibabel's arrays are (x, y, z). Where their shape hides that, their order in memory still shows it."""
    if not isinstance(array, np.ndarray) or not array.flags.fnc or array.shape != array.shape[::-1]:
        return
    is_nifti = isinstance(partner, Path) and partner.name.lower().endswith((".nii", ".nii.gz"))
    if is_nifti or library_of(partner) == "nibabel":
        raise InputError(
            f"{name} looks like nibabel's (x, y, z) array, and NIfTI is read as (z, y, x). Pass the nibabel "
            "image itself, or array.T; or np.ascontiguousarray(array) if it is (z, y, x) already"
        )


def _is_empty(mask: Any) -> bool:
    """A Dask array is not computed for this."""
    if on_gpu(mask):
        return not mask.any()
    parts = (np.asarray(mask[box]) for box in batches(mask.shape, 16))
    return not is_dask(mask) and not any(map(np.count_nonzero, parts))


class Stack:
    """The checked frames and what lies on them, as named `layers`, which a `Block` reads.

    "values" are the frames. A pixel exists unless it is "missing", or is 0 in "mask" or in "labels".
    Maps are wanted at those that are not 0 in "where". Layers that come with a geometry are aligned.
    """

    def __init__(
        self,
        frames: ImageLike,
        ndim: int,
        channel_axis: ChannelAxis = "auto",
        wrap: tuple[int, ...] = (),
        align: str = "exact",
        **layers: ImageLike | None,
    ):
        array = as_array(frames)
        self.layers: dict[str, Sliceable] = {"values": array}
        if isinstance(array, np.ma.MaskedArray):
            self.layers["values"] = array.data
            if array.mask is not np.ma.nomask:
                self.layers["missing"] = np.ma.getmaskarray(array)
        elif _has_masked_chunks(array):
            self.layers["values"] = _plain_chunks(array, np.ma.getdata, array.dtype)
            self.layers["missing"] = _plain_chunks(array, np.ma.getmaskarray, bool)
        elif fills := fill_values(array):
            self.layers["missing"] = Fills(array, fills)
        opened = array if isinstance(array, io.Frames) else None
        if opened is not None and opened.missing is not None:
            self.layers["missing"] = opened.missing
        if opened is not None and ndim == 3:
            opened.require_grid()
        #: The files that are read, which no output may replace.
        self.files: tuple[PathLike, ...] = _files_of(origin_of(array))
        #: Millimetres along (frame or z, y, x), each None if unknown.
        self.spacing: tuple[float | None, ...] = (None, None, None) if opened is None else opened.spacing
        self.geometry = None if opened is None else opened.geometry
        #: What the file of labels calls them, if it does.
        self.label_names: dict[int, str] = {}
        self._overlapping: list[Array] = []
        self._align = align
        self.ndim = ndim
        self.input_shape = tuple(self.array.shape)
        if self.array.dtype.kind not in "biuf":
            raise InputError(f"frames must hold real numbers, not {self.array.dtype}")
        self.channel_axis = self._find_channel_axis(channel_axis)
        axes = range(len(self.input_shape))
        self.axes = tuple(sorted(axes, key=lambda axis: axis != self.channel_axis))
        self.shape = tuple(self.input_shape[axis] for axis in self.axes)
        self.frame_shape = self.shape if self.channel_axis is None else self.shape[1:]
        if len(self.frame_shape) < ndim:
            raise InputError(
                f"frames of shape {self.input_shape} lack the {ndim} spatial axes "
                f"({'z, ' * (ndim - 2)}rows, columns); add one with frames[None], "
                "or check ndim and channel_axis"
            )
        if 0 in self.shape:
            raise InputError(f"frames of shape {self.input_shape} are empty")
        self.spatial_shape = (1, *self.shape[-ndim:])[-3:]
        self.flat_axes = tuple(length == 1 for length in self.spatial_shape)
        self.wrapped = self._find_wrapped(wrap)
        self._add(layers)

    @property
    def array(self) -> Any:
        return self.layers["values"]

    @property
    def whole(self) -> Region:
        return whole(self.shape)

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[0]

    @property
    def wrapped_axes(self) -> list[int]:
        """By the caller's numbers."""
        return [self.axes[axis] for axis in range(-self.ndim, 0) if self.wrapped[axis]]

    def holding(self, layers: dict[str, Sliceable]) -> Stack:
        """A copy with other arrays of the same shapes, which are not checked."""
        other = copy.copy(self)
        other.layers, other._overlapping = layers, []
        return other

    def with_layers(self, **layers: ImageLike | None) -> Stack:
        """A copy with more layers, which are checked."""
        other = copy.copy(self)
        other.layers = dict(self.layers)
        other._add(layers)
        return other

    def with_values(self, values: Sliceable) -> Stack:
        """A copy with other frames of the same shape."""
        other = copy.copy(self)
        other.layers = self.layers | {"values": values}
        return other

    def on_grid(self, shape: tuple[int, ...], labellings: list[Array]) -> Stack:
        """A copy whose last axes have another (z, y, x) shape, and whose only layers are its new labels."""
        other, axes = self.holding({}), min(len(self.frame_shape), 3)
        other.shape = (*self.shape[:-axes], *shape[-axes:])
        other.input_shape, other.frame_shape = (
            self.in_input_order(other.shape),
            other.shape[-len(self.frame_shape) :],
        )
        other.spatial_shape = (1, *other.shape[-self.ndim :])[-3:]
        other.flat_axes = tuple(length == 1 for length in other.spatial_shape)
        if labellings:
            other.layers["labels"] = Mask(labellings).flattened()
            other._overlapping = labellings if len(labellings) > 1 else []
        return other

    def without(self, name: str | None) -> Stack:
        return self.holding({own: layer for own, layer in self.layers.items() if own != name})

    def labellings(self) -> list[Stack]:
        """Stacks that hold each label once between them: more than this one only if segments overlap."""
        return [self.holding(self.layers | {"labels": labels}) for labels in self._overlapping] or [self]

    def with_halo(self, region: Region, halo: tuple[int, ...]) -> Region:
        """`region`, grown by (z, y, x). It passes the ends of an axis only if that is wrapped."""
        grown = list(region)
        for axis in range(-self.ndim, 0):
            start, stop = region[axis].start - halo[axis], region[axis].stop + halo[axis]
            inside = slice(max(start, 0), min(stop, self.shape[axis]))
            grown[axis] = slice(start, stop) if self.wrapped[axis] else inside
        return tuple(grown)

    def _axis_number(self, axis: object, name: str) -> int:
        count = len(self.input_shape)
        if not -count <= (number := whole_number(axis, name)) < count:
            raise InputError(f"{name} names axis {axis}, but frames of shape {self.input_shape} have {count}")
        return number % count

    def _find_channel_axis(self, channel_axis: ChannelAxis) -> int | None:
        if isinstance(channel_axis, str) and channel_axis == "auto":
            if isinstance(self.array, io.Frames):
                channel_axis = self.array.channel_axis
            elif len(self.input_shape) >= 3 and self.input_shape[-1] in (3, 4):
                raise InputError(
                    f"frames of shape {self.input_shape} may be in colour: "
                    "pass channel_axis=-1 if they are, or channel_axis=None if they are grey"
                )
            elif len(self.input_shape) > self.ndim and self.input_shape[-1] == 1 < self.input_shape[-2]:
                raise InputError(
                    f"frames of shape {self.input_shape} may have one channel: pass frames[..., 0] or "
                    "channel_axis=-1 if they do, or channel_axis=None if they are one column wide"
                )
            else:
                channel_axis = None
        return None if channel_axis is None else self._axis_number(channel_axis, "channel_axis")

    def _find_wrapped(self, wrap: tuple[int, ...]) -> tuple[bool, ...]:
        spatial = self.axes[-self.ndim :]
        asked = [self._axis_number(axis, "wrap") for axis in wrap]
        if not set(asked) <= set(spatial):
            raise InputError(f"wrap may name only the spatial axes {spatial}, not {wrap!r}")
        return (False, *(axis in asked for axis in spatial))[-3:]

    def check_wrap_fits(self, window: Window) -> None:
        for wrapped, length, side in zip(self.wrapped, self.spatial_shape, window, strict=True):
            if wrapped and length < side:
                raise InputError(
                    f"a wrapped axis of length {length} is shorter than the window ({side}); "
                    "use a smaller window"
                )

    def _add(self, layers: dict[str, ImageLike | None]) -> None:
        for name, data in layers.items():
            if data is None:
                continue
            origin, wanted = locate(data)
            self.files += _files_of(origin)
            if origin is None:
                _require_known_order(array := as_array(data), name, origin_of(self.array))
                mask = Mask([_whole_numbers(self._checked_layer(array, name), name)])
            else:
                _require_known_order(self.array, "the image", origin)
                mask = self._open_mask(origin, wanted)
            self.layers[name] = mask.flattened()
            if name == "labels":
                self.label_names = mask.names
                self._overlapping = mask.layers if len(mask.layers) > 1 else []
            if name == "mask" and _is_empty(self.layers[name]):
                raise empty_mask(name if origin is None else subject_of(origin).replace("The", "the", 1))

    def _checked_layer(self, array: Sliceable, name: str) -> Sliceable:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold booleans or whole numbers, not {array.dtype}")
        full = self.input_shape
        while len(array.shape) > len(self.frame_shape) and array.shape[0] == 1 and array.shape != full:
            array = array[0]  # as a picture is read from its file
        if name == "labels" and self._has_channels(array):
            raise InputError(f"labels are shared by the channels, so their shape must be {self.frame_shape}")
        shape = tuple(array.shape)
        on_frames = len(shape) <= len(self.frame_shape) and all(
            own in (1, length) for own, length in zip(shape[::-1], self.frame_shape[::-1], strict=False)
        )
        if not on_frames and shape != self.input_shape:
            raise InputError(
                f"{name} has shape {shape}; it must have the frames' shape, {self.frame_shape}, "
                f"or that of one frame, {self.shape[-self.ndim :]}"
            )
        return array

    def _open_mask(self, origin: object, wanted: list[str] | None) -> Mask:
        """A bare array has no geometry to align to, so the mask is then taken as it is stored."""
        opened = self.array if isinstance(self.array, io.Frames) else None
        mask = open_mask(origin, Grid((1, *self.frame_shape)[-3:], opened, self._align), wanted)
        # One mask for every frame stays one frame in memory.
        is_shared = [
            isinstance(own, np.ndarray) and (len(own) == 1 or not own.strides[0]) for own in mask.layers
        ]
        return Mask([own[0] for own in mask.layers], mask.names) if all(is_shared) else mask

    def _has_channels(self, array: Sliceable) -> bool:
        return len(array.shape) == len(self.shape) and self.channel_axis is not None

    def index_of(self, array: Sliceable, region: Region) -> Region:
        """Where `region` lies in the frames or in a layer, in that array's own axes."""
        if self._has_channels(array):
            return self.in_input_order(region)
        own = zip(region[len(region) - len(array.shape) :], array.shape, strict=True)
        return tuple(axis if length > 1 else slice(0, 1) for axis, length in own)

    def gather(self, array: Sliceable, region: Region) -> Array:
        """A layer's `region`, in this stack's axis order. Beyond an end, reading goes on at the other."""
        for axis, (wanted, length) in enumerate(zip(region, self.shape, strict=True)):
            if wanted.start < 0 or wanted.stop > length:
                pieces = []
                for lap in range(wanted.start // length, -(-wanted.stop // length)):
                    piece = slice(
                        max(wanted.start - lap * length, 0), min(wanted.stop - lap * length, length)
                    )
                    pieces.append(self.gather(array, (*region[:axis], piece, *region[axis + 1 :])))
                return np.concatenate(pieces, axis)
        index = self.index_of(array, region)
        block: Any = array.unmasked(index) if isinstance(array, io.Frames) else array[index]
        if type(block) is not np.ndarray:
            block = block.compute() if is_dask(block) else block
            block = block if on_gpu(block) else np.asarray(block)
        block = block.transpose(self.axes) if self._has_channels(array) else block
        return block if block.shape == extents_of(region) else np.broadcast_to(block, extents_of(region))

    def block_shape(self, region: Region) -> tuple[int, ...]:
        """(frames, z, y, x) of `region`, with channels counted among the frames."""
        extents = extents_of(region)
        return (math.prod(extents[: -self.ndim]), *(1, *extents[-self.ndim :])[-3:])

    def in_input_order(self, items: Sequence[Item]) -> tuple[Item, ...]:
        """One item for each of this stack's axes, put in the caller's order."""
        return tuple(items[self.axes.index(axis)] for axis in range(len(items)))

    def to_input_order(self, maps: Array) -> Array:
        """A view of (features, *shape) as (features, *input_shape)."""
        return maps.transpose(0, *self.in_input_order(range(1, maps.ndim)))

    def from_input_order(self, maps: Array) -> Array:
        return maps.transpose(0, *(1 + axis for axis in self.axes))
