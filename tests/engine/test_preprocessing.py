"""Resampling, normalising, re-segmenting and filters, as `measure` and `extract` take them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gputex
from tests.naive import filters as naive

RANDOM = np.random.default_rng(0)
SCAN = RANDOM.normal(40, 200, (6, 20, 24))
LABELS = np.zeros(SCAN.shape, np.uint8)
LABELS[1:5, 3:12, 2:9], LABELS[1:4, 5:16, 9:20] = 1, 2
FEATURES = ["stats_mean", "stats_max", "glcm_contrast"]
EVERYTHING = {
    "spacing": (2, 1, 1), "normalise": gputex.Normalise(50, 2.5),
    "resegment": gputex.Resegment((-90, None), 2),
    "resample": gputex.Resample((1.3, 1.2, 0.9), 3),
    "filters": ["original", "log:2,ndim=3", "wavelet:haar,LH+HH", "simoncelli"],
}  # fmt: skip


def response(image, **options):
    return gputex.extract(image, "response", **options).array


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.sampled_from([0.4, 0.9, 1, 1.7, 2, 9])] * 3), st.sampled_from([0, 1, 3]))
def test_resampling_follows_ibsi(new, order):
    old = (2.9, 1.13, 1) if order == 0 else (3, 1, 1)
    image = SCAN[:5, :7, :9]
    new = [step + 0.0137 * (order == 0) for step in new]  # no ties
    (found,) = response(image, spacing=old, resample=gputex.Resample(new, order))
    np.testing.assert_allclose(found, naive.resampled(image, old, new, order), atol=1e-4)


@pytest.mark.parametrize("order", [1, 3])
def test_a_flat_image_stays_flat(order):
    own = {
        "spacing": 1,
        "resample": gputex.Resample(0.7, order),
        "filters": ["original", "log:1", "simoncelli"],
    }
    table = gputex.measure(
        np.full((11, 13), -1000), "glcm_contrast", resegment=(-1000, 0), diagnostics=True, **own
    )
    assert table.pixels.item() == 16 * 19
    assert not table.filter(like="contrast").any(axis=None)


def test_one_number_resamples_the_axes_of_the_call():
    assert response(SCAN, spacing=(3, 1, 1), resample=2).shape == (1, 6, 10, 12)
    assert response(SCAN, spacing=(3, 1, 1), resample=2, ndim=3).shape == (1, 9, 10, 12)
    rounded = response(SCAN, spacing=1, resample=gputex.Resample((None, 3), round=True))
    np.testing.assert_array_equal(rounded[0], np.rint(SCAN[..., 1::3]))


@pytest.mark.parametrize("options", [{"ndim": 3}, {}, {"slices": "mean"}, {"slices": "merge"}])
def test_filters_give_the_features_of_their_images(options, backend):
    images = {"original": SCAN, "log-1.5-ndim3": naive.log(SCAN, 1.5, 3, "mirror")}
    filters = ["original", gputex.LoG(1.5, ndim=3)]
    table = gputex.measure(SCAN, FEATURES, labels=LABELS, filters=filters, backend=backend, **options)
    assert list(table)[2:] == [f"{image}_{name}" for image in images for name in FEATURES]
    for name, image in images.items():
        expected = gputex.measure(image, FEATURES, labels=LABELS, **options)
        np.testing.assert_allclose(table.filter(like=name), expected[FEATURES], rtol=1e-9)


def test_filtered_maps_are_the_maps_of_the_filtered_image(backend):
    image, where = SCAN[0], LABELS[2] == 2
    maps = gputex.extract(
        image, FEATURES, window=3, filters=["mean:3", "log:1"], where=where, backend=backend
    )
    expected = gputex.extract(naive.log(image[None], 1, 2, "mirror")[0], FEATURES, window=3, where=where)
    assert maps.names[3:] == [f"log-1_{name}" for name in FEATURES]
    np.testing.assert_allclose(maps.array[3:], expected.array, rtol=1e-5, atol=1e-5)
    assert maps.settings["image_levels"]["log-1"]["value_range"] == pytest.approx(expected.value_range)


@pytest.mark.parametrize("options", [{"ndim": 3}, {}])
def test_a_row_depends_on_no_other_label(options):
    """Halving the grid puts new pixels exactly on the border between the labels, and both keep them."""
    settings = (
        EVERYTHING | options | {"resample": gputex.Resample(2, 3), "spacing": (2, 1, 1), "diagnostics": True}
    )
    together = gputex.measure(SCAN, FEATURES, labels=LABELS, **settings)
    for label in (1, 2):
        alone = gputex.measure(SCAN, FEATURES, labels=LABELS * (label == LABELS), **settings)
        pd.testing.assert_frame_equal(
            together[together.label == label].reset_index(drop=True), alone, check_exact=True
        )


def test_what_a_mask_hides_changes_nothing():
    mask = LABELS > 0
    other = np.where(mask, SCAN, 1e6)
    maps = [gputex.extract(image, FEATURES, window=3, mask=mask, **EVERYTHING) for image in (SCAN, other)]
    np.testing.assert_array_equal(maps[0].array, maps[1].array)
    assert np.isfinite(maps[0].array).any(axis=(1, 2, 3)).all()
    tables = [gputex.measure(image, FEATURES, mask=mask, ndim=3, **EVERYTHING) for image in (SCAN, other)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_maps_within_labels_hold_the_pixels_of_the_table():
    own = EVERYTHING | {"labels": LABELS == 2, "ndim": 3}
    maps = gputex.extract(SCAN, "response", crop=True, **own).array
    means = gputex.measure(SCAN, "stats_mean", **own).iloc[0, 2:]
    np.testing.assert_allclose(np.nanmean(maps, axis=(1, 2, 3), dtype=float), means.astype(float), atol=1e-5)


@pytest.mark.parametrize("name", ["maps.nrrd", "maps.zarr"])
def test_maps_of_a_small_label_read_only_around_it(tmp_path, small_blocks, name):
    class Watched:
        shape, dtype, chunks = (6, 90, 90), SCAN.dtype, None

        def __getitem__(self, index):
            seen[index] = True
            return scan[index]

    scan, seen = np.pad(SCAN, [(0, 0), (0, 70), (0, 66)], "reflect"), np.zeros(Watched.shape, bool)
    labels = np.pad(LABELS == 1, [(0, 0), (0, 70), (0, 66)])
    own = {"labels": labels, "ndim": 3, "spacing": 1, "resample": 1.5, "resegment": 2, "filters": "log:1"}
    maps = gputex.extract(Watched(), ["response", "stats_entropy"], window=3, out=tmp_path / name, **own)
    assert seen.mean() < 0.2
    mean = gputex.measure(scan, "stats_mean", **own).iloc[0, -1]
    assert np.nanmean(maps["log-1_response"], dtype=float) == pytest.approx(mean, abs=1e-5)
    scan[2, 13, 5] += 1  # outside the label, where the filter sees it
    with pytest.raises(FileExistsError, match="input"):
        gputex.extract(scan, ["response", "stats_entropy"], window=3, out=tmp_path / name, **own)


def test_maps_within_labels_are_the_same_through_dask(small_blocks):
    import dask.array as da

    scan = np.where(RANDOM.random(SCAN.shape) < 0.2, np.nan, SCAN)
    labels = np.zeros_like(LABELS)
    labels[2:4, 2:5, 3:6] = 1
    own = {
        "labels": labels,
        "spacing": 1,
        "resample": 0.9,
        "resegment": 1.5,
        "filters": ["original", "mean:3"],
    }
    lazy = response(da.from_array(scan, (2, 9, 9)), **own).compute()
    assert np.isfinite(lazy).sum() > 20
    np.testing.assert_array_equal(lazy, response(scan, **own))


def test_channels_and_leading_axes_are_prepared_apart():
    series = np.stack([np.stack([SCAN, SCAN[::-1] * 2], -1), np.stack([-SCAN, SCAN + 9], -1)])
    own = EVERYTHING | {"ndim": 3}
    maps = gputex.extract(series, "response", channel_axis=-1, where=LABELS, **own).array
    table = gputex.measure(series, FEATURES, channel_axis=-1, labels=LABELS, **own)
    np.testing.assert_array_equal(maps[:, 1, ..., 0], response(-SCAN, where=LABELS, **own))
    alone = gputex.measure(SCAN + 9, FEATURES, labels=LABELS, **own)
    np.testing.assert_array_equal(table[table.frame == 1].filter(like="_ch1"), alone.iloc[:, 2:])


def test_blocks_dask_and_stores_change_no_bit(tmp_path, request):
    import dask.array as da

    own = EVERYTHING | {"window": 3, "where": LABELS, "value_range": (-99, 99)}
    whole = gputex.extract(SCAN, FEATURES, **own)
    table = gputex.measure(SCAN, FEATURES, labels=LABELS, **EVERYTHING)
    request.getfixturevalue("small_blocks")
    chunked = da.from_array(SCAN, (2, 9, 9))
    stored = gputex.extract(SCAN, FEATURES, out=tmp_path / "maps.zarr", **own)
    for maps in (stored, gputex.extract(chunked, FEATURES, **own)):
        np.testing.assert_array_equal(maps.array[:], whole.array)
    assert stored.settings["preprocessing"] == json.loads(json.dumps(table.attrs["preprocessing"]))
    pd.testing.assert_frame_equal(gputex.measure(chunked, FEATURES, labels=LABELS, **EVERYTHING), table)
    with pytest.raises(FileExistsError, match="preprocessing"):
        gputex.extract(SCAN, FEATURES, out=tmp_path / "maps.zarr", **own | {"resegment": (-90, None)})


def test_a_task_is_sent_all_that_fills_its_holes(small_blocks):
    import dask.array as da

    image = np.where(RANDOM.random((60, 70)) < 0.9, np.nan, RANDOM.random((60, 70)))
    for own in ({"spacing": 1, "resample": 0.9}, {"wrap": 1}):
        lazy = response(da.from_array(image, 4), filters="log:1", **own)
        np.testing.assert_array_equal(lazy.compute(), response(image, filters="log:1", **own))


def test_cuda_prepares_as_the_cpu_does(cupy):
    image, own = SCAN[:3, :8, :9], EVERYTHING | {"ndim": 3}
    on_gpu = response(cupy.asarray(image), where=cupy.asarray(LABELS[:3, :8, :9]), **own)
    np.testing.assert_allclose(on_gpu.get(), response(image, where=LABELS[:3, :8, :9], **own), atol=1e-4)


def test_normalising_takes_the_volume_if_there_is_one():
    volume = (SCAN - SCAN.mean()) / SCAN.std()
    np.testing.assert_allclose(response(SCAN, normalise=True, spacing=(2, 1, 1))[0], volume, atol=1e-6)
    np.testing.assert_allclose(
        response(SCAN, normalise=gputex.Normalise(9, 1), ndim=3)[0], 9 * volume.clip(-1, 1), atol=1e-5
    )
    np.testing.assert_allclose(response(SCAN, normalise=True).std(axis=(2, 3)), 1, rtol=1e-5)
    assert not response(np.full((5, 5), 0.1), normalise=True).any()


def test_resegmenting_keeps_the_outline_and_starts_the_bins():
    own = {"labels": LABELS, "ndim": 3, "bin_width": 25, "diagnostics": True}
    row = gputex.measure(SCAN, FEATURES, resegment=gputex.Resegment((-510, 300), 1.5), **own).iloc[1]
    values = SCAN[LABELS == 2]
    assert (row.outline_pixels, row.range_low) == (values.size, -510)
    values = values[(values >= -510) & (values <= 300)]
    values = values[abs(values - values.mean()) <= 1.5 * values.std()]
    assert (row.pixels, row.stats_max) == (values.size, values.max())
    maps = response(SCAN, resegment=(0, 300), filters="log:1", ndim=3)[0]
    expected = np.where((SCAN >= 0) & (SCAN <= 300), naive.log(SCAN, 1, 3, "mirror"), np.nan)
    np.testing.assert_allclose(maps, expected, atol=1e-4)


def test_resampled_uint8_keeps_its_range():
    dim = RANDOM.integers(40, 90, (9, 9), np.uint8)
    assert gputex.measure(dim, spacing=1, resample=2).attrs["value_range"] == (0, 255)
    assert gputex.extract(dim, "glcm_contrast", spacing=1, resample=2).value_range == (0, 255)


@pytest.mark.parametrize("resample", [None, 2])
def test_bins_of_uint8_start_where_resegmenting_does(resample):
    image = RANDOM.integers(100, 210, (12, 12), np.uint8)
    own = {"resegment": (110, 200), "bin_width": 25, "spacing": 1, "resample": resample}
    ours, expected = (gputex.measure(one, "glcm_contrast", **own) for one in (image, image.astype(int)))
    assert ours.attrs["value_range"] == (110, 255)
    assert ours.glcm_contrast.item() == pytest.approx(expected.glcm_contrast.item())


def test_resampled_maps_lie_where_the_image_does(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    image = sitk.GetImageFromArray(SCAN)
    image.SetSpacing((0.8, 0.9, 3))
    image.SetOrigin((5, -7, 11))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, 0.3, -0.4).GetMatrix())
    own = {"resample": 1.3, "ndim": 3, "where": LABELS == 2, "crop": True}
    gputex.extract(image, "response", out=tmp_path / "{name}.nrrd", **own)
    saved = sitk.ReadImage(tmp_path / "response.nrrd")
    assert saved.GetSpacing() == pytest.approx((1.3,) * 3)
    found, expected = map(
        sitk.GetArrayFromImage, (saved, sitk.Resample(image, saved, interpolator=sitk.sitkLinear))
    )
    assert np.isfinite(found).mean() > 0.8
    np.testing.assert_allclose(found, np.where(np.isfinite(found), expected, np.nan), atol=1e-3)


def test_a_mask_on_another_grid_is_resampled_on_request():
    sitk = pytest.importorskip("SimpleITK")
    image, coarse = sitk.GetImageFromArray(SCAN), sitk.GetImageFromArray(LABELS[:, ::2, ::2])
    coarse.SetSpacing((2, 2, 1))
    coarse.SetOrigin((0.5, 0.5, 0))
    with pytest.raises(gputex.InputError, match="align='resample'"):
        gputex.measure(image, FEATURES, labels=coarse)
    expected = gputex.measure(SCAN, FEATURES, labels=LABELS[:, ::2, ::2].repeat(2, 1).repeat(2, 2))
    pd.testing.assert_frame_equal(gputex.measure(image, FEATURES, labels=coarse, align="resample"), expected)


def test_3d_texture_on_flat_voxels_names_the_fix(recwarn):
    own = {"labels": LABELS, "spacing": (6.5, 0.8, 0.8)}
    gputex.measure(SCAN, **own)
    gputex.measure(SCAN, ndim=3, resample=1.6, **own)
    gputex.measure(SCAN, "stats_mean", ndim=3, **own)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"0.8 × 0.8 × 6.5 mm are far from cubes.*resample=1.6"):
        gputex.measure(SCAN, ndim=3, **own)


def test_a_label_that_resampling_loses_is_named():
    labels = LABELS.copy()
    labels[0, 0, 0] = 7
    with pytest.warns(UserWarning, match="the first is 7"):
        assert gputex.measure(SCAN, labels=labels, ndim=3, spacing=1, resample=2).label.tolist() == [1, 2]
    with pytest.raises(gputex.InputError, match="no pixel of any label"):
        gputex.measure(SCAN, labels=labels == 7, ndim=3, spacing=1, resample=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample": 2}, "spacing along y is unknown"),
        ({"resample": 2, "spacing": (1, 1), "ndim": 3}, "spacing along z is unknown"),
        ({"resample": 0.001, "spacing": 1}, "check the units"),
        ({"resample": 2, "spacing": 1, "wrap": 2}, "cannot be resampled"),
        ({"resample": -1}, "above 0"),
        ({"spacing": "fine"}, "must be a number"),
        ({"resegment": (400, -1000)}, r"pass \(-1000.0, 400.0\)"),
        ({"resegment": (5000, None)}, "leaves no pixel"),
        ({"normalise": "yes"}, "True or a gputex.Normalise"),
        ({"filters": "log:1", "value_range": (5000, 6000)}, "in one level"),
        ({"filters": "log:1", "bin_width": 0.01}, "in the image log-1"),
        ({"filters": "log:1", "spacing": (1, 1), "ndim": 3}, "some axes only"),
        ({"features": "response"}, "extract gives"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(gputex.InputError, match=message):
        gputex.measure(SCAN, **options)


@pytest.mark.parametrize("error", [-1e-6, -4e-8, 1e-8, 1e-6])
@pytest.mark.parametrize(("old", "new"), [(3, 2), (0.8, 1.6), (2.5, 1)])
def test_the_rounding_of_a_files_spacing_changes_no_resampled_pixel(old, new, error):
    image, labels = np.random.default_rng(0).random((2, 20, 20))
    options = {"labels": labels > 0.4, "resample": new, "diagnostics": True}
    exact, rounded = (
        gputex.measure(image, ["stats", "glcm"], spacing=own, **options) for own in (old, old * (1 + error))
    )
    assert rounded.equals(exact)


def test_negative_labels_are_resampled_like_any_other():
    image, labels = np.random.default_rng(0).random((12, 12)), np.repeat([[1] * 5 + [2] * 7], 12, axis=0)
    plain, negative = (
        gputex.measure(image, "stats_mean", labels=own, spacing=1, resample=2) for own in (labels, -labels)
    )
    assert negative["label"].tolist() == [-2, -1]
    assert negative["stats_mean"].tolist() == plain["stats_mean"].tolist()[::-1]


@pytest.mark.parametrize("own", [gputex.LoG(1.5), gputex.Gabor(2, 4)])
def test_the_rounding_of_a_files_spacing_changes_no_filters_reach(own):
    image = np.random.default_rng(0).random((40, 40))
    less, more = (gputex.extract(image, "response", spacing=0.8 + by, filters=own) for by in (-2e-8, 2e-8))
    np.testing.assert_allclose(less.array, more.array, atol=1e-6)
