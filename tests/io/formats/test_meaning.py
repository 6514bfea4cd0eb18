"""Pixels that do not exist, which way up a picture is, and what its axes and units are."""

import pickle
import struct
import zlib

import av
import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as itk
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import gputex
from gputex.io import Frames, ReadError, read
from tests.io.samples import noise, oblique_image, write_volume

GREY, RGB = noise((12, 20)), noise((12, 20, 3))
HOLE = noise((12, 20), seed=1) < 60
ALPHA = np.where(HOLE, 0, np.where(GREY > 200, 90, 255)).astype(np.uint8)
STACK = noise((4, 12, 20), np.uint16)


def assert_missing(frames, expected):
    for own in (frames, pickle.loads(pickle.dumps(frames))):
        assert own.missing.shape == own.shape
        assert_array_equal(np.atleast_3d(own.missing[0]).all(-1), expected, strict=True)
        assert_array_equal(np.atleast_3d(own.missing[0, 3:9, ::-2]).any(-1), expected[3:9, ::-2])


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("pixels", [GREY, RGB, np.dstack([GREY] * 3)])
def test_only_full_transparency_is_missing(tmp_path, pixels, suffix):
    Image.fromarray(np.dstack([pixels, ALPHA])).save(path := tmp_path / f"a.{suffix}")
    assert_array_equal(read(path)[0], RGB if pixels is RGB else GREY)
    assert_missing(read(path), HOLE)
    assert_missing(read(path, grey=True), HOLE)
    assert_missing(read(Image.open(path).copy()), HOLE)
    assert_array_equal(Frames(path, stored=True)[0, ..., -1], ALPHA)
    Image.fromarray(np.dstack([pixels, ALPHA | 1])).save(path)
    assert read(path).missing is None


def test_transparent_keys_and_palette_entries(tmp_path):
    path = tmp_path / "a.png"
    for pixels in (GREY, STACK[0], RGB):
        key = pixels[2, 3]
        Image.fromarray(pixels).save(path, transparency=tuple(key.tolist()) if key.ndim else int(key))
        assert_missing(read(path), np.atleast_3d(pixels == key).all(-1))
    indexed = Image.fromarray(GREY % 3)
    indexed.putpalette([9, 0, 0, 0, 9, 0, 0, 0, 9])
    for transparency in (1, bytes([255, 0, 7])):
        indexed.save(path, transparency=transparency)
        assert_missing(read(path), GREY % 3 == 1)
    path.write_bytes(imagecodecs.png_encode(np.dstack([STACK[0], ALPHA.astype(np.uint16)])))
    assert_missing(read(path), HOLE)


def test_the_key_of_a_png_of_two_bits(tmp_path):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 4, 1, 2, 0, 0, 0, 0), b"tRNS\0\2"]
    chunks += [b"IDAT" + zlib.compress(bytes([0, 0b00011011])), b"IEND"]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    assert read(tmp_path / "a.png").missing[0, 0].tolist() == [False, False, True, False]


def test_a_folder_may_mix_files_with_and_without_alpha(tmp_path):
    for number, pixels in enumerate([np.dstack([GREY, ALPHA]), RGB, GREY]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    frames = read(tmp_path)
    assert_missing(frames, HOLE)
    assert not frames.missing[1:].any()
    assert_array_equal(frames, [np.dstack([GREY] * 3), RGB, np.dstack([GREY] * 3)])
    assert_array_equal(Frames(tmp_path, stored=True)[..., 3], [ALPHA, ALPHA | 255, ALPHA | 255])


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("i2", -9999, "-9999"),
        ("u1", 255, "255.0"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.nan, "nan"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", -np.inf, "-inf"),
    ],
)
def test_nodata_in_a_stack(tmp_path, dtype, value, text):
    pixels = np.where(HOLE, value, (STACK[:2] % 200).astype(dtype)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, text, True)])
    assert_missing(read(tmp_path / "a.tif"), HOLE)


def test_a_fourth_channel_saved_from_an_array_is_not_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels := noise((12, 20, 4)))
    assert_array_equal(read(tmp_path / "a.tif")[0], pixels)
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RGB, ALPHA]))
    assert_missing(read(tmp_path / "a.tif"), HOLE)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_pictures_are_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    for source in (path, Image.open(path), ImageOps.exif_transpose(Image.open(path))):
        assert_array_equal(read(source)[0], shown)
    assert_array_equal(read(path)[0, 2:5, 4:11], shown[2:5, 4:11])
    assert_array_equal(read([path, path])[1], shown)


@pytest.mark.parametrize("quarters", range(4))
def test_a_video_is_upright(tmp_path, quarters):
    with av.open(str(path := tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("png", rate=25, width=20, height=12, pix_fmt="rgb24")
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(RGB, format="rgb24")), *stream.encode()])
    cos, sin = (round(part(quarters * np.pi / 2)) << 16 for part in (np.cos, np.sin))
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(content)
    with av.open(str(path)) as container:
        anticlockwise = next(container.decode(video=0)).rotation
    assert anticlockwise % 360 == -90 * quarters % 360
    assert_array_equal(read(path)[0], np.rot90(RGB, anticlockwise // 90))


@pytest.mark.parametrize(
    ("c0", "c1", "dtype"), [(-32768.0, 1.0, "i2"), (-33792.0, 1.0, "i4"), (0.5, 0.25, "f4")]
)
def test_imagej_calibration(tmp_path, c0, c1, dtype):
    tifffile.imwrite(
        tmp_path / "a.tif", STACK[0] + 31000, imagej=True, metadata={"cf": 0, "c0": c0, "c1": c1}
    )
    assert_array_equal(read(tmp_path / "a.tif")[0], (c0 + c1 * (STACK[0] + 31000)).astype(dtype), strict=True)


def write_ome_zarr(path, pixels, axes, names, version):
    group = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    kinds = {"c": {"type": "channel"}, "t": {"type": "time", "unit": "second"}}
    levels = []
    for level, step in enumerate((1, 2)):
        group.create_array(f"s{level}", data=pixels[*(np.s_[:: step if a in "xy" else 1] for a in axes)])
        scale = [{"x": 0.5 * step, "y": 0.25 * step, "z": 3}.get(axis, 1) for axis in axes]
        levels.append({"path": f"s{level}", "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    described = [{"name": axis, **kinds.get(axis, {"type": "space", "unit": "micrometer"})} for axis in axes]
    notes = {"multiscales": [{"axes": described, "datasets": levels}]}
    notes["omero"] = {"channels": [{"label": name} for name in names]}
    group.attrs.update({"ome": {"version": version, **notes}} if version == "0.5" else notes)
    return path


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.permutations("tcz"), st.sampled_from([1, 3]), st.integers(2, 6), st.sampled_from(["0.4", "0.5", "tif"])
)
def test_ome_axes_names_and_sizes(tmp_path_factory, order, depth, channels, kind):
    expected, axes = noise((depth, 8, 10, channels), np.uint16), "".join(order) + "yx"
    pixels = np.einsum(f"tzyxc->{axes}", expected[None])
    names = tuple(f"stain {number}" for number in range(channels))
    path = tmp_path_factory.mktemp("ome") / "a.ome.tif"
    if kind == "tif":
        notes = {"axes": axes.upper(), "Channel": {"Name": list(names)}}
        notes |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}
        tifffile.imwrite(path, pixels, photometric="minisblack", metadata=notes)
    else:
        path = write_ome_zarr(path.with_suffix(".zarr"), pixels, axes, names, kind)
        assert_array_equal(read(path / "s1"), expected[:, ::2, ::2])
        assert read(path / "s1").spacing == pytest.approx((3e-3, 5e-4, 1e-3))
    frames = read(path)
    assert_array_equal(frames, expected)
    assert frames.channel_names == names
    assert frames.spacing == pytest.approx((3e-3, 2.5e-4, 5e-4))


def test_named_channels_are_never_taken_for_grey(tmp_path):
    path = write_ome_zarr(tmp_path / "a.zarr", np.stack([GREY] * 3), "cyx", ["a", "a", ""], "0.4")
    assert read(path).shape == (1, 12, 20, 3)
    assert read(path).channel_names == ("a ch0", "a ch1", "ch2")


def test_axes_of_plain_arrays(tmp_path):
    pixels = noise((2, 5, 12, 20))
    np.save(tmp_path / "a.npy", pixels)
    with pytest.raises(ReadError, match="channel_axis"):
        read(tmp_path / "a.npy")
    for axis in (0, 1, -1):
        assert_array_equal(read(tmp_path / "a.npy", channel_axis=axis), np.moveaxis(pixels, axis, -1))
    zarr.create_array(tmp_path / "a.zarr", data=pixels, dimension_names=["band", "time", "y", "x"])
    assert_array_equal(read(tmp_path / "a.zarr"), np.moveaxis(pixels, 0, -1))
    np.save(tmp_path / "a.npy", RGB)
    assert read(tmp_path / "a.npy", channel_axis=None).channel_axis is None
    np.save(tmp_path / "a.npy", GREY[..., None])
    assert_array_equal(read(tmp_path / "a.npy"), GREY[None])


def test_a_file_for_each_channel(tmp_path):
    for number, frame in enumerate(STACK):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    assert_array_equal(read(tmp_path, channel_axis=0)[0, 2:], np.dstack(STACK)[2:])
    with pytest.raises(ReadError, match="channel axis 1"):
        read(tmp_path / "0.png", channel_axis=1)


@pytest.mark.parametrize(
    ("units", "mm"),
    [
        ("millimeter", 1),
        ("Millimetres", 1),
        ("µm", 1e-3),
        ("microns", 1e-3),
        ("micrometer", 1e-3),
        ("centimeters", 10),
        ("meter", 1e3),
        ("inches", 25.4),
        ("pixel", None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_nrrd_units(tmp_path, units, mm, encoding):
    lines = (
        "NRRD0004\ntype: ushort\ndimension: 3\nsizes: 20 12 4\nencoding: raw\nendian: little\nspace: LPS\n"
    )
    lines += f'space directions: (1,0,0) (0,2,0) (0,0,4)\nspace units: "{units}" "{units}" "{units}"\n\n'
    (tmp_path / "a.nrrd").write_bytes(lines.encode(encoding) + STACK.tobytes())
    assert read(tmp_path / "a.nrrd").spacing == pytest.approx((4 * mm, 2 * mm, mm) if mm else (None,) * 3)


@pytest.mark.parametrize("place", range(4))
def test_a_nrrd_list_axis_is_channels(tmp_path, place):
    voxels, sizes, kinds = noise((4, 6, 5, 2)), ["5", "6", "4"], ["domain"] * 3
    sizes.insert(place, "2")
    kinds.insert(place, "list")
    lines = f"NRRD0004\ntype: uchar\ndimension: 4\nsizes: {' '.join(sizes)}\nkinds: {' '.join(kinds)}\n"
    content = b"pad" + np.moveaxis(voxels, 3, 3 - place).tobytes()
    (tmp_path / "a.nrrd").write_bytes(f"{lines}encoding: raw\nbyte skip: -1\n\n".encode() + content)
    assert_array_equal(read(tmp_path / "a.nrrd"), voxels)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_is_placed_by_its_sform_and_then_by_its_qform(tmp_path, kind):
    square = np.diag([2.0, 3, 4, 1])
    sheared = square + np.array([[0, 0, 0, 6], [0, 0, 0.5, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    image = kind(STACK.T, sheared)
    image.set_qform(square, "scanner", update_affine=False)
    for expected in (sheared, square):
        nibabel.save(image, tmp_path / "a.nii")
        for source in (tmp_path / "a.nii", nibabel.load(tmp_path / "a.nii"), image):
            assert_array_equal(read(source), STACK)
            assert_array_equal(read(source).geometry.affine.round(5), np.diag([-1, -1, 1, 1]) @ expected)
        image.set_sform(None, "unknown")


def test_a_nifti_spacing_of_zero_is_unknown(tmp_path):
    path = write_volume(tmp_path / "a.nii", oblique_image(STACK))
    content = bytearray(path.read_bytes())
    content[88:92], content[252:256] = bytes(4), bytes(4)  # the slices' gap; the two forms' codes
    path.write_bytes(content)
    assert read(path).spacing == (None, 0.75, 0.5)


def test_objects_are_read_as_their_files(tmp_path):
    path = write_volume(tmp_path / "a.nii.gz", oblique_image(STACK))
    loaded = nibabel.load(path)
    other_format = nibabel.MGHImage(STACK.T.astype("i4"), loaded.affine)
    for image in (itk.ReadImage(path), loaded, loaded.slicer[:], other_format):
        frames = pickle.loads(pickle.dumps(read(image)))
        assert_array_equal(frames, STACK)
        assert frames.path is None
        np.testing.assert_allclose(frames.geometry.affine, read(path).geometry.affine, atol=1e-4)
    for pixels in (GREY, STACK[0], RGB, STACK[0].astype("f4")):
        assert_array_equal(read(Image.fromarray(pixels))[0], pixels, strict=True)
    Image.fromarray(GREY).save(tmp_path / "a.png")
    (drawn_on := Image.open(tmp_path / "a.png")).putpixel((0, 0), 7)
    assert read(drawn_on)[0, 0, 0] == 7


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.tif", tifffile.imwrite)])
def test_a_short_last_axis_is_not_taken_for_columns_unasked(tmp_path, name, save):
    save(tmp_path / name, bands := noise((40, 50, 6)))
    with pytest.raises(ReadError, match="may end in channels"):
        read(tmp_path / name)
    assert_array_equal(read(tmp_path / name, channel_axis=-1), bands[None])
    assert_array_equal(read(tmp_path / name, channel_axis=None), bands)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}, {"metadata": None}])
@pytest.mark.parametrize("last", [GREY, 0 * GREY])
def test_a_fourth_channel_from_tifffile_is_no_alpha(tmp_path, options, last):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels := np.dstack([RGB, last]), **options)
    assert read(path).missing is None
    assert_array_equal(read(path)[0], pixels)


def test_four_planes_from_tifffile_are_kept_even_if_the_last_is_binary(tmp_path):
    planes = np.array([*np.moveaxis(RGB, -1, 0), HOLE], np.float32)
    tifffile.imwrite(path := tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(np.asarray(read(path))[0], np.dstack(planes))


@pytest.mark.parametrize(
    ("kind", "notes"),
    [
        ("ome", {"Channel": {"EmissionWavelength": [400.0, 450.0, 500.0, 550.0, 600.0, 650.0]}}),
        ("imagej", {"mode": "color"}),
        ("imagej", {"Ranges": (0.0, 99.0) * 6}),
    ],
)
def test_channels_that_are_described_need_no_names(tmp_path, kind, notes):
    planes = noise((6, 12, 20), np.uint16)
    tifffile.imwrite(path := tmp_path / "a.tif", planes, metadata={"axes": "CYX"} | notes, **{kind: True})
    assert_array_equal(read(path)[0], np.dstack(planes))


def labelled(values, **attributes):
    return pytest.importorskip("xarray").DataArray(values, dims=("y", "x"), name="band", attrs=attributes)


def mean_of(image, **layers):
    return gputex.measure(image, "stats_mean", **layers)["stats_mean"].tolist()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "_FillValue": -9999},
        {"dtype": "float32", "_FillValue": -9999.9},
        {"dtype": "float32", "_FillValue": None, "missing_value": 1e20},
        {"dtype": "uint16", "_FillValue": 65535, "scale_factor": 0.01, "add_offset": -40.0},
        {"dtype": "float64"},
    ],
)
def test_zarr_from_xarray_has_the_values_that_were_saved(tmp_path, version, encoding):
    path = tmp_path / "a.zarr"
    labelled(np.where(HOLE, np.nan, GREY)).to_zarr(path, zarr_format=version, encoding={"band": encoding})
    assert mean_of(path) == [pytest.approx(GREY[~HOLE].mean())]
    if "scale_factor" not in encoding:
        assert mean_of(zarr.open(path / "band")) == [pytest.approx(GREY[~HOLE].mean())]
    else:
        raw = pytest.importorskip("xarray").open_zarr(path, mask_and_scale=False).band
        for packed in (zarr.open(path / "band"), raw, raw.compute(), [raw, raw]):
            with pytest.raises(ValueError, match=r"scale_factor of 0\.01 and an add_offset of -40"):
                mean_of(packed)
    if "_FillValue" in encoding:
        assert_missing(read(path), HOLE)


@pytest.mark.parametrize(("version", "fill"), [(2, 0), (3, 0), (3, 7)])
def test_zarrs_own_fill_value_is_data(tmp_path, version, fill):
    values, named = np.where(HOLE, fill, GREY), {"_ARRAY_DIMENSIONS": ["y", "x"]} if version == 2 else {}
    path = tmp_path / "a.zarr"
    array = zarr.create_array(path, data=values, fill_value=fill, zarr_format=version, attributes=named)
    assert mean_of(path) == mean_of(array) == [pytest.approx(values.mean())]


@pytest.mark.parametrize("form", ["xarray", "dask", "zarr"])
def test_an_arrays_fill_attribute_is_missing_in_images_and_background_in_labels(form):
    def holding(values):
        values = np.where(HOLE, -1, values.astype(np.int16))
        if form == "zarr":
            return zarr.create_array({}, data=values, attributes={"_FillValue": -1})
        array = labelled(values, _FillValue=np.int16(-1))
        return array.chunk(5) if form == "dask" else array

    ones, expected = holding(np.ones_like(GREY)), [pytest.approx(GREY[~HOLE].mean())]
    assert mean_of(holding(GREY)) == mean_of(GREY, labels=ones) == mean_of(GREY, mask=ones) == expected
    assert mean_of([holding(GREY)] * 2) == expected * 2
    assert_array_equal(np.isnan(gputex.extract(holding(GREY), "stats_mean", window=3).array[0]), HOLE)
