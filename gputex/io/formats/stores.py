"""Zarr: plain arrays, and OME-Zarr with its axes, pixel size and channel names."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.errors import InputError
from gputex.io.conventions import fill_values, packing
from gputex.io.formats.arrays import ArraySource, guess_axes
from gputex.io.source import Reading, Source, millimetres

if TYPE_CHECKING:
    from zarr import Array, Group

_CHANNEL_AXES = ("c", "channel", "channels", "band", "bands")


def is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def open_zarr(path: Path, reading: Reading) -> Source:
    import zarr

    node, level = zarr.open(path, mode="r"), None
    if isinstance(node, zarr.Array) and is_zarr(path.parent):  # one level of an image may be asked for
        parent = zarr.open_group(path.parent, mode="r")
        if path.name in _levels(parent):
            node, level = parent, path.name
    while isinstance(node, zarr.Group) and not _levels(node):
        members = {name: member for name, member in node.members() if _is_image(member)}
        if len(members) != 1:
            raise InputError(
                f"it is a group of {len(members)} images {sorted(members)}; add one's name to the path"
            )
        (node,) = members.values()
    if isinstance(node, zarr.Group):
        return _open_ome(path, node, level or next(iter(_levels(node))), reading)
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    axes = "".join(map(_letter, names)) if isinstance(names, list | tuple) else ""
    return _with_conventions(
        path, node, axes if "Y" in axes and "X" in axes else guess_axes(node.shape), reading
    )


def _with_conventions(path: Path, array: "Array", axes: str, reading: Reading) -> ArraySource:
    source = ArraySource(path, array, axes, reading)
    source.nodata = fill_values(array)
    if line := packing(array):
        source.rescale, source.dtype = line, np.dtype(np.float64)
        source.nodata = tuple(float(value) * line[0] + line[1] for value in source.nodata)
    return source


def _ome(group: "Group") -> dict[str, Any]:
    attributes: dict[str, Any] = dict(group.attrs)
    return attributes.get("ome", attributes)  # from version 0.5, and before it


def _levels(group: "Group") -> dict[str, dict]:
    """By path, the finest first."""
    return {
        level["path"]: level
        for image in _ome(group).get("multiscales", [])[:1]
        for level in image["datasets"]
    }


def _is_image(node: "Array | Group") -> bool:
    return node.ndim > 1 if hasattr(node, "ndim") else bool(_levels(node))


def _letter(name: object) -> str:
    name = str(name).lower()
    return "C" if name in _CHANNEL_AXES else name.upper() if name in ("x", "y", "z") else "Q"


def _open_ome(path: Path, group: "Group", level: str, reading: Reading) -> Source:
    image: dict = _ome(group)["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    letters = [_letter("c" if axis.get("type") == "channel" else axis["name"]) for axis in axes]
    if not {"X", "Y"} <= set(letters):  # axes may have any names
        spatial = [place for place, axis in enumerate(axes) if axis.get("type") == "space"]
        for place, letter in zip(spatial[::-1], "XYZ", strict=False):
            letters[place] = letter
    array: Any = group[level]
    source = _with_conventions(path, array, "".join(letters), reading)
    steps = (
        step for own in (_levels(group)[level], image) for step in own.get("coordinateTransformations", [])
    )
    scale = np.prod([np.ones(len(axes)), *(step["scale"] for step in steps if "scale" in step)], axis=0)
    lengths = dict(
        zip(letters, map(millimetres, scale, (axis.get("unit", "") for axis in axes)), strict=True)
    )
    source.spacing = (None if source.frame_axis == "Q" else lengths.get("Z"), lengths["Y"], lengths["X"])
    source.name_channels(
        [channel.get("label") for channel in _ome(group).get("omero", {}).get("channels", [])]
    )
    return source
