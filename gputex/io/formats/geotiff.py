"""Where a TIFF lies on the earth. rasterio reads and writes the tags; the pixels are those of any TIFF."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.io.geometry import Geometry
from gputex.io.raster import Raster
from gputex.io.source import Source, import_extra, nodata_values

if TYPE_CHECKING:
    from tifffile import TiffPage

NODATA_TAG = 42113
_PIXEL_IS_POINT = 2
_PLACING_TAGS = (33922, 34264, 34735)  # tie points, matrix, keys
_OTHER_TAGS = (33550, 34736, 34737, 42112, NODATA_TAG)  # pixel size, the keys' values, GDAL's notes


def is_georeferenced(path: Path, page: "TiffPage") -> bool:
    stem, suffix = os.path.splitext(path)
    beside = (stem + end for end in (".tfw", ".TFW", ".tifw", ".wld", f"{suffix}.aux.xml"))
    return any(code in page.tags for code in _PLACING_TAGS) or any(
        os.access(file, os.F_OK) for file in beside
    )


def has_rasterio() -> bool:
    return find_spec("rasterio") is not None


def georeference(source: Source, page: "TiffPage") -> None:
    if not has_rasterio():
        source.geometry = _grid_in_tags(page)
        return
    with _open(source.path) as file:
        source.name_channels(file.descriptions)
        source.nodata = nodata_values(file.nodata, source.dtype)
        if key := file.tags().get("NODATA_VALUES"):
            source.colour_key = tuple(map(float, key.split()))
        if not file.transform.is_identity:
            source.geometry = Geometry.from_transform(file.transform[:6], file.crs.wkt if file.crs else None)
            if file.crs and file.crs.is_projected:
                x, y, _ = (step * 1e3 * file.crs.linear_units_factor[1] for step in source.geometry.spacing)
                source.spacing = (None, y, x)


def _grid_in_tags(page: "TiffPage") -> Geometry | None:
    """Enough to align a mask. Only GDAL can name the CRS."""
    size, tie, matrix = (page.tags.valueof(code) for code in (33550, 33922, 34264))
    if matrix:
        a, b, _, c, d, e, _, f = matrix[:8]
    elif size and tie:
        a, b, c, d, e, f = size[0], 0.0, tie[3] - tie[0] * size[0], 0.0, -size[1], tie[4] + tie[1] * size[1]
    else:
        return None
    if (page.geotiff_tags or {}).get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:
        c, f = c - (a + b) / 2, f - (d + e) / 2
    return Geometry.from_transform((a, b, c, d, e, f), None)


@dataclass(frozen=True)
class GdalArray:
    """A raster as (band, y, x). LERC keeps NaN as a mask of its own, which tifffile reads as zeros."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        bands, *sides = key
        window = tuple(side.indices(n)[:2] for side, n in zip(sides, self.shape[1:], strict=True))  # type: ignore[union-attr]
        with _open(self.path, "floats compressed by LERC") as file:
            return file.read(window=window)[bands]


@contextmanager
def _open(path: Path, what: str = "GeoTIFF") -> Iterator[Any]:
    rasterio = import_extra("rasterio", what, "geo")
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(path, driver="GTiff") as file,
    ):
        yield file


def same_ground(own: Geometry, other: Geometry) -> bool:
    """Whether both CRSs put a pixel in one place. Their texts differ for many lesser reasons."""
    if not own.crs or not other.crs or own.crs == other.crs:
        return True
    x, y, _ = own.origin
    try:
        moved = import_extra("rasterio.warp", "GeoTIFF", "geo").transform(own.crs, other.crs, [x], [y])
    except Exception:  # GDAL's own classes, if no way leads from one to the other, as from a local CRS
        return True
    return bool(np.hypot(moved[0][0] - x, moved[1][0] - y) < min(other.spacing[:2]) / 2)


def geo_tags(raster: Raster, names: list[str]) -> list[tuple]:
    """Taken from a file of one pixel, since GDAL does not report every write that falls short."""
    import tifffile

    rasterio = import_extra("rasterio", "GeoTIFF", "geo")
    assert raster.geometry
    place = {"crs": raster.geometry.crs, "transform": rasterio.Affine(*raster.geometry.transform or ())}
    nodata = np.nan if raster.dtype.kind == "f" else None
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, len(names), dtype=raster.dtype.name, nodata=nodata, **place) as file:
            file.descriptions = names
            file.update_tags(gputex=raster.note)
        with tifffile.TiffFile(BytesIO(memory.read())) as tiff:
            tags = [tag for tag in tiff.pages.first.tags if tag.code in (*_PLACING_TAGS, *_OTHER_TAGS)]
            return [tag.astuple() for tag in tags]


def geo_note(path: Path) -> str:
    with _open(path) as file:
        return file.tags()["gputex"]
