"""TIFF images and stacks, read by page, strip or tile."""

import struct
import warnings
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from gputex.core.boxes import batches
from gputex.core.errors import InputError, changed_inside
from gputex.io.colour import narrow_palette
from gputex.io.formats.arrays import ArraySource, RawArray
from gputex.io.formats.geotiff import (
    NODATA_TAG,
    GdalArray,
    geo_note,
    geo_tags,
    georeference,
    has_rasterio,
    is_georeferenced,
)
from gputex.io.geometry import Turn
from gputex.io.raster import Raster
from gputex.io.source import (
    Reading,
    millimetres,
    needs_extra,
    nodata_values,
    positive,
    require_length,
    rescaled_dtype,
    size_text,
)

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage, TiffPageSeries

_LARGEST_WHOLE_PAGE = 16 << 20  # bytes; larger pages are decoded by strip or tile
_MOST_CHANNELS = 4
_STRIP_PIXELS = 1 << 16
_ALPHA_SAMPLE = 1 << 17  # pixels, at each of five heights
_LARGEST_PAGED_TIFF = 2**32 - 2**26


class TiffSource(ArraySource):
    def __init__(self, path: Path, reading: Reading) -> None:
        import tifffile

        try:
            tiff = tifffile.TiffFile(path)
        except (tifffile.TiffFileError, struct.error) as error:
            raise InputError(f"it is truncated or damaged, or is not TIFF ({error})") from error
        weakref.finalize(self, tiff.close)
        _require_complete(path, tiff)
        if tiff.is_shaped and len(tiff.series) > 1:  # written page by page, yet one stack
            tiff = tifffile.TiffFile(path, is_shaped=False)
            weakref.finalize(self, tiff.close)
        series = _only_series(tiff)
        page: Any = series.keyframe  # tifffile's annotations give its enumerations as plain numbers
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or (
            page.predictor not in tifffile.TIFF.UNPREDICTORS
        ):
            raise needs_extra(f"its compression, {getattr(page.compression, 'name', 'unknown')},", "codecs")
        ome = (
            next(ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels"))
            if tiff.is_ome
            else None
        )
        channels = [] if ome is None else [channel.attrib for channel in ome.iterfind("{*}Channel")]
        axes = "QYX" if _is_plain_stack(tiff, series, channels) else series.axes
        if page.compression.name == "LERC" and series.dtype.kind == "f" and len(series) == 1:
            shape = (page.samplesperpixel, page.imagelength, page.imagewidth)
            super().__init__(path, GdalArray(path, shape, series.dtype), axes := "SYX")
        else:
            super().__init__(path, _open_array(path, tiff, series), axes, reading)
        has_samples = self._places[3] is not None and axes[self._places[3]] == "S"
        self._interpret(page, has_samples)
        placed = not (tiff.is_ome or tiff.is_imagej) and is_georeferenced(path, page)
        by_tifffile = tiff.is_shaped or tiff.is_imagej or page.software.startswith("tifffile")
        if self.has_alpha and (placed or by_tifffile):
            # From tifffile, four planes are a stack or four stains, whatever the last one holds.
            planes = by_tifffile and not placed and axes.endswith("SYX")
            self.has_alpha = reading.channel_axis == "auto" and not planes and self._alpha_is_real()
        if ome is not None:
            z, y, x = (
                millimetres(float(ome.get(name, 0)), ome.get(f"{name}Unit", "um"))
                for name in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
            )
            self.spacing = (None if self.frame_axis == "T" else z, y, x)
            self.name_channels([channel.get("Name") for channel in channels])
        elif tiff.is_imagej:
            self._calibrate(tiff.imagej_metadata or {}, page.resolution)
        else:  # plain resolution tags are ignored: they mostly hold a printing default, such as 72 dpi
            self._find_missing(tiff, page)
            if placed:
                georeference(self, page)
            else:
                self.turn = Turn.from_exif(page.tags.valueof("Orientation"))

    def _interpret(self, page: Any, has_samples: bool) -> None:
        kind = page.photometric.name
        is_jpeg = "JPEG" in page.compression.name  # whose decoder turns YCbCr into RGB
        if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE") and not (kind == "YCBCR" and is_jpeg):
            raise InputError(f"its colour space, {kind}, is not supported; save it as grey or RGB")
        self.has_alpha = has_samples and bool(page.extrasamples) and page.extrasamples[-1] != 0
        from_booleans = self.dtype == bool and page.parent.is_shaped  # tifffile declares True to be black
        if kind == "MINISWHITE" and self.dtype.kind in "bu" and not from_booleans:
            self.white = self.dtype.type(2**page.bitspersample - 1)
        # ImageJ saves a display colour table as a palette; its measurements are the indices.
        if kind == "PALETTE" and not page.parent.is_imagej:
            colours = narrow_palette(page.colormap.T)
            self.palette = np.pad(colours, ((0, 0), (0, 1)), constant_values=np.iinfo(colours.dtype).max)

    def _alpha_is_real(self) -> bool:
        """GDAL and tifffile call any fourth channel alpha. Real alpha is mostly clear or opaque."""
        count, height, width = self.shape
        band = min(height, max(1, _ALPHA_SAMPLE // width))
        tops = set(np.linspace(0, height - band, 5).astype(int).tolist())
        frame = slice(count // 2, count // 2 + 1)
        parts = [self.read((frame, slice(top, top + band), slice(0, width)))[..., -1] for top in tops]
        seen = np.concatenate([part[part != 0] for part in parts])
        opaque = (1,) if self.dtype.kind in "bf" else (np.iinfo(self.dtype).max,)
        if not seen.size:  # an empty channel, unless all is clear but for a small part elsewhere
            blocks = batches((height, width), 8 * self.channels)
            found = (self.read((frame, rows, columns))[..., -1] for rows, columns in blocks)
            seen = next((part[part != 0] for part in found if part.any()), seen)
        return bool(seen.size and 2 * np.isin(seen, (255, *opaque)).sum() >= seen.size)

    def _find_missing(self, tiff: "TiffFile", page: "TiffPage") -> None:
        if text := str(page.tags.valueof(NODATA_TAG, "")).strip():
            self.nodata = nodata_values(float(text.replace(",", ".")), self.dtype)
        masks = [own for own in tiff.series if own.keyframe.is_mask and own.shape == self.shape[1:]]
        if masks and len(tiff.series) > 1 and self.shape[0] == 1:
            self.mask = ArraySource(self.path, _open_array(self.path, tiff, masks[0]), "YX")
        elif (beside := self.path.with_name(f"{self.path.name}.msk")).exists():
            self.mask = TiffSource(beside, Reading())

    def _calibrate(self, notes: dict, resolution: tuple[float, float]) -> None:
        """As ImageJ does."""
        unit = str(notes.get("unit", ""))
        across, down = (1 / density if density else None for density in resolution)
        x, y = millimetres(across, unit), millimetres(down, notes.get("yunit", unit))
        z = millimetres(notes.get("spacing"), notes.get("zunit", unit))
        self.spacing = (None if self.frame_axis == "T" else z, y, x)
        if notes.get("tunit", "sec") in ("s", "sec") and positive(notes.get("finterval")):
            self.frame_rate = 1 / notes["finterval"]
        line = (float(notes.get("c1", 1)), float(notes.get("c0", 0)))
        if notes.get("cf") == 0 and line != (1, 0):  # a straight line, which is also how it keeps a sign
            signed = line == (1, -(2**15)) and self.dtype == np.uint16
            self.rescale, self.white = line, None
            self.dtype = np.dtype(np.int16) if signed else rescaled_dtype(self.dtype, np.array([line]))


def _is_plain_stack(tiff: "TiffFile", series: "TiffPageSeries", channels: list[dict]) -> bool:
    """tifffile declares a stack's planes to be channels, unless a script tells it otherwise."""
    if series.axes != "CYX" or series.shape[0] <= _MOST_CHANNELS:
        return False
    if tiff.is_ome:
        described = any(channel.keys() - {"ID", "SamplesPerPixel"} for channel in channels)
        return not described and 'Creator="tifffile' in (tiff.ome_metadata or "")
    notes = tiff.imagej_metadata or {}
    # From 2026.11, "composite" is tifffile's default.
    by_script = tiff.pages.first.software.startswith("tifffile")
    coloured = notes.get("mode") == "color" or (notes.get("mode") == "composite" and not by_script)
    return tiff.is_imagej and not coloured and not notes.keys() & {"LUTs", "Ranges", "Info"}


def _require_complete(path: Path, tiff: "TiffFile") -> None:
    """tifffile only logs a broken chain of pages, and would give a shorter stack."""
    end_of_chain = bytes(tiff.tiff.offsetsize)
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(len(end_of_chain))
    if not len(tiff.pages) or (link != end_of_chain and not tiff.is_scanimage):
        raise InputError("it is truncated: its list of pages breaks off. Copy or export it again")
    last = tiff.pages[-1]
    require_length(path, end := int(np.add(last.dataoffsets, last.databytecounts).max(initial=0)))
    if (not end and not tiff.pages.first.is_geotiff) or _ends_in_zeros(tiff, end):  # GDAL omits empty tiles
        raise InputError("it is truncated: only zeros follow its first pages. Copy or export it again")
    first = tiff.pages.first
    if tiff.imagej_metadata and first.is_final:  # ImageJ's large stacks have only one page header
        require_length(path, first.dataoffsets[0] + first.nbytes * tiff.imagej_metadata.get("images", 1))
    if len(first.dataoffsets) < np.prod(first.chunked, dtype=float):
        raise InputError(f"its header claims {size_text(first.shape)} pixels, which the file does not hold")


def _ends_in_zeros(tiff: "TiffFile", end_of_pixels: int) -> bool:
    """Zeros read as the end of the list of pages, but no writer goes on with them, except to fill a block."""
    file, link = tiff.filehandle, tiff.pages.next_page_offset or 0
    spare = file.size - max(link, end_of_pixels)
    if spare < 64 or (spare < 4096 and file.size % 128 == 0):
        return False
    file.seek(link)
    return not any(part.strip(b"\0") for part in iter(lambda: file.read(1 << 16), b""))


def _only_series(tiff: "TiffFile") -> Any:
    series = [
        tiff.series[0],
        *(other for other in tiff.series[1:] if not other.keyframe.subfiletype & 5),
    ]  # nor a mask
    if len(series) > 1:
        kinds = ", ".join(f"{size_text(other.shape)} {other.dtype}" for other in series[:4])
        raise InputError(f"its pages differ in size or type ({kinds}); save each as its own file")
    if series[0].kind == "ome" and series[0].dataoffset is None and any(page is None for page in series[0]):
        raise InputError(
            "some of its planes are missing, as when one of its files is. Copy or export it again"
        )
    return series[0]


def _open_array(path: Path, tiff: "TiffFile", series: "TiffPageSeries") -> Any:
    if series.dataoffset and not series.is_multifile:
        return RawArray(path, series.dataoffset, series.shape, series.dtype.newbyteorder(tiff.byteorder))
    import zarr
    from zarr.abc.store import RangeByteRequest
    from zarr.storage import WrapperStore

    class Ranged(WrapperStore):
        """From 3.5, zarr asks for part of a chunk, which tifffile's store refuses."""

        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            if not isinstance(byte_range, RangeByteRequest | None):
                raise RuntimeError(changed_inside("zarr", "how it asks for part of a chunk"))
            chunk = await super().get(key, prototype)
            return chunk if chunk is None or byte_range is None else chunk[byte_range.start : byte_range.end]

    whole_pages = series.keyframe.nbytes <= _LARGEST_WHOLE_PAGE
    store = series.aszarr(level=0, chunkmode="page" if whole_pages else None)
    return zarr.open_array(Ranged(store), mode="r")


def write_tiff(raster: Raster, path: Path) -> None:
    import tifffile

    if raster.geometry and raster.geometry.transform:
        if has_rasterio():
            return _write_geotiff(raster, path)
        warnings.warn(f"the TIFF is not georeferenced, since {needs_extra('that', 'geo')}", stacklevel=2)
    (depth, *size), (z, y, x) = raster.shape, raster.steps
    shape = (depth, len(raster.names), *size)
    pages = (page for slab in raster.slabs() for frame in slab.swapaxes(0, 1) for page in frame)
    notes = {"axes": "ZCYX", "mode": "grayscale", "Labels": raster.names * depth, "Info": raster.note}
    tifffile.imwrite(
        path,
        # As bytes, since NumPy does not report a write that falls a little short.
        pages if raster.compressed else (page.astype(raster.dtype, copy=False).tobytes() for page in pages),
        shape=shape,
        dtype=raster.dtype,
        photometric="minisblack",
        compression="zlib" if raster.compressed else None,
        imagej=raster.dtype.char in "BHhf",
        metadata=notes | ({"unit": "mm"} if x and y else {}) | ({"spacing": z} if z else {}),
        resolution=(1 / x, 1 / y) if x and y else None,
        # ImageJ's own form for large stacks
        truncate=not raster.compressed and raster.dtype.itemsize * np.prod(shape) > _LARGEST_PAGED_TIFF,
    )


def _write_geotiff(raster: Raster, path: Path) -> None:
    """One image with a band for each volume and frame, which is how GDAL sees several."""
    import tifffile

    depth, *size = raster.shape
    names = [f"{name}_frame{k}" if depth > 1 else name for name in raster.names for k in range(depth)]
    several = len(names) > 1
    layout: dict[str, Any] = {"shape": (len(names), *size) if several else tuple(size), "dtype": raster.dtype}
    layout |= {"photometric": "minisblack", "planarconfig": "separate" if several else None, "metadata": None}
    layout |= {"extratags": geo_tags(raster, names), "rowsperstrip": max(1, _STRIP_PIXELS // size[1])}
    if raster.compressed:
        bands = np.frombuffer(b"".join(raster.raw()), raster.dtype).reshape(layout["shape"])
        tifffile.imwrite(path, bands, compression="zlib", **layout)
        return
    place = tifffile.imwrite(
        path, returnoffset=True, bigtiff=4 * np.prod(layout["shape"]) > _LARGEST_PAGED_TIFF, **layout
    )
    with path.open("r+b") as file:
        file.seek(place[0] if place else 0)
        file.writelines(raster.raw())


def tiff_note(path: Path) -> str:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return tiff.imagej_metadata["Info"] if tiff.imagej_metadata else geo_note(path)
