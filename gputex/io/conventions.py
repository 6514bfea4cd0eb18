"""What the attributes of an array say of its values, by the CF conventions of NetCDF and xarray."""

import struct
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from gputex.core.errors import InputError
from gputex.core.types import Array, Sliceable
from gputex.io.source import nodata_values


def _attributes(array: object) -> Mapping:
    attributes = getattr(array, "attrs", None)
    return attributes if isinstance(attributes, Mapping) else {}


def _numbers(array: object, name: str) -> list[float]:
    """In Zarr's third format, xarray writes a float as its bytes in base 64."""
    numbers = []
    for stated in np.ravel(_attributes(array).get(name, ())).tolist():
        try:
            if isinstance(stated, str) and stated.endswith("="):
                (stated,) = struct.unpack("<d", b64decode(stated))
            numbers += [] if stated is None else [stated if isinstance(stated, int) else float(stated)]
        except (ValueError, TypeError, struct.error):
            raise InputError(f"the array's {name} is {stated!r}, which is not a number") from None
    return numbers


def fill_values(array: object) -> tuple[float, ...]:
    """The stored values that stand for no pixel, in an array of Zarr, h5py or xarray."""
    if not _attributes(array):
        return ()
    stated = _numbers(array, "_FillValue") + _numbers(array, "missing_value")
    # In Zarr's second format, xarray and GDAL keep it as the array's own fill value. That is 0 by default.
    if "_ARRAY_DIMENSIONS" in _attributes(array) and (own := getattr(array, "fill_value", None)):
        stated.append(own.item() if isinstance(own, np.generic) else own)
    if not stated or (dtype := np.dtype(getattr(array, "dtype", object))).kind not in "iuf":
        return ()
    return tuple({value for own in stated if np.isfinite(float(own)) for value in nodata_values(own, dtype)})


def packing(array: object) -> tuple[float, float] | None:
    """The slope and the intercept that turn the stored values into the real ones."""
    slopes, intercepts = _numbers(array, "scale_factor") or [1.0], _numbers(array, "add_offset") or [0.0]
    if len({*slopes}) > 1 or len({*intercepts}) > 1 or not np.isfinite([*slopes, *intercepts]).all():
        raise InputError(f"its scale_factor, {slopes}, and add_offset, {intercepts}, must be one number each")
    return None if (line := (slopes[0], intercepts[0])) == (1, 0) else line


def require_unpacked(array: object) -> None:
    """Attributes outlive arithmetic, so an open array may or may not have been unpacked by its owner."""
    if _attributes(array) and (line := packing(array)):
        raise InputError(
            f"the array has a scale_factor of {line[0]:g} and an add_offset of {line[1]:g}, so its values "
            "may be packed. Pass its Zarr path, or open it with xarray's mask_and_scale=True; or, for the "
            "values as they are, np.asarray(array)"
        )


def is_fill(values: Array, fills: tuple[float, ...]) -> Array:
    return reduce(or_, (values == fill for fill in fills))


@dataclass(frozen=True)
class Fills:
    """Where an array that is read in parts has no pixel."""

    array: Sliceable
    fills: tuple[float, ...]
    dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return is_fill(np.asarray(self.array[key]), self.fills)
