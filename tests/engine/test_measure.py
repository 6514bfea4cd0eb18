"""Tables of frames and of labelled regions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import gputex
from tests import naive
from tests.naive import ibsi

from .expected import MATRIX_ALL, assert_table, oracle_maps, oracle_row
from .scenes import FULL_RANGE, KINDS, patchwork, quick, scenes, speckle, texture

EVERYTHING = [*MATRIX_ALL, "stats"]


def label_image(shape, names=(0, 1, 2, 7)):
    return np.array(names)[texture("blocks", shape, seed=3) % len(names)]


def oracle_rows(frames, labels=None, levels=32, mask=None, value_range=None, wrap=()):
    """Each row from its own pixels alone."""
    masks = np.broadcast_to(True if mask is None else mask, frames.shape)

    def row(k, inside):
        grid = naive.quantise(frames[k], levels, value_range, inside, labelled=labels is not None)
        return oracle_row(naive.valid_values(frames[k], inside), grid, levels, wrap)

    if labels is None:
        return [{"frame": k} | row(k, masks[k]) for k in range(len(frames))]
    return [
        {"frame": k, "label": label} | row(k, masks[k] & (names == label))
        for k, names in enumerate(np.broadcast_to(labels, frames.shape))
        for label in np.unique(names[names != 0])
    ]


def test_the_default_table(backend):
    frames = patchwork((2, 3, 12, 15))
    table = gputex.measure(frames, backend=backend)
    rows = oracle_rows(frames.reshape(6, 12, 15))
    assert_table(table, [{name: row[name] for name in ["frame", *naive.glcm.HARALICK]} for row in rows])
    assert isinstance(table.index, pd.RangeIndex)
    assert (table.dtypes.iloc[1:] == np.float64).all()


@pytest.mark.parametrize("levels", [2, 32, 256])
def test_whole_frames(backend, levels):
    frames = np.stack([*(texture(kind, (30, 37)) for kind in KINDS), np.full((30, 37), 9, np.uint8)])
    table = gputex.measure(frames, EVERYTHING, levels=levels, backend=backend)
    assert_table(table, oracle_rows(frames, levels=levels))


@quick
@given(scene=scenes(most=30))
def test_any_shape_and_mask(backend, scene):
    image, mask, _ = scene
    table = gputex.measure(image, EVERYTHING, mask=mask, value_range=FULL_RANGE, backend=backend)
    assert_table(table, oracle_rows(image[None], mask=mask))


@pytest.mark.parametrize("levels", [32, 256])
@pytest.mark.parametrize("names", [(0, 1, 2, 7), (5, 300, 2**40), (0, -3, 4)])
def test_each_label_of_each_frame(backend, levels, names):
    frames, labels = patchwork((3, 16, 20)), label_image((3, 16, 20), names)
    labels[1] = names[0]
    mask = speckle(frames.shape, 0.9)
    table = gputex.measure(frames, EVERYTHING, labels=labels, levels=levels, mask=mask, backend=backend)
    assert_table(table, oracle_rows(frames, labels, levels, mask))


def test_many_tiny_regions_in_labels_shared_by_the_frames(backend):
    frames, labels = patchwork((2, 12, 15)), texture("noise", (12, 15), seed=4) // 4
    assert_table(
        gputex.measure(frames, EVERYTHING, labels=labels, backend=backend), oracle_rows(frames, labels)
    )


def test_label_0_does_not_widen_the_range(backend):
    labels = label_image((16, 20))
    image = np.where(labels > 0, patchwork((16, 20)), 1e6)
    table = gputex.measure(image, EVERYTHING, labels=labels, backend=backend)
    assert_table(table, oracle_rows(image[None], labels))


def test_no_label_gives_no_row(backend):
    table = gputex.measure(patchwork((12, 15)), labels=np.zeros((12, 15), int), backend=backend)
    assert table.empty
    assert list(table.columns) == ["frame", "label", *naive.glcm.HARALICK]


def test_an_invalid_frame_gives_a_row_of_nan(backend):
    frames = patchwork((3, 12, 15)) * 1.0
    frames[1] = np.nan
    table = gputex.measure(frames, EVERYTHING, backend=backend)
    assert table.iloc[1, 1:].isna().all()
    assert_table(table, oracle_rows(frames))


@pytest.mark.parametrize("wrap", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("kind", ["blocks", "nearly flat"])
def test_wrapped_regions_and_closed_rings(backend, wrap, kind):
    image = texture(kind, (12, 18))
    image[:, -2:], image[-1] = image[:, :2], image[0]
    for labels in (None, label_image(image.shape)):
        table = gputex.measure(image, EVERYTHING, labels=labels, wrap=wrap, backend=backend)
        assert_table(table, oracle_rows(image[None], labels, wrap=wrap))


def test_a_flat_torus_has_diagonal_runs_longer_than_its_sides(backend):
    image = np.full((12, 13), 200, np.uint8)
    table = gputex.measure(image, EVERYTHING, wrap=(0, 1), backend=backend)
    assert_table(table, oracle_rows(image[None], wrap=(0, 1)))


def test_channels_become_columns(backend):
    frames, labels = np.moveaxis(patchwork((3, 2, 12, 15)), 0, -1), label_image((12, 15))
    table = gputex.measure(frames, EVERYTHING, labels=labels, channel_axis=-1, backend=backend)
    assert table.shape[1] == 2 + 3 * 47
    for k in range(3):
        columns = table.filter(regex=f"^frame$|^label$|_ch{k}$")
        renamed = columns.rename(columns=lambda name: name.rsplit("_ch")[0])
        assert_table(renamed, oracle_rows(frames[..., k], labels))


@pytest.mark.parametrize("aggregate", ["mean", "merge", "none"])
@pytest.mark.parametrize("slices", ["mean", "merge"])
def test_slices_and_aggregates(backend, slices, aggregate):
    volumes, labels = patchwork((2, 4, 10, 15)), label_image((2, 4, 10, 15), (0, 1, 2))
    labels[:, 0] = labels[:, 1] = 1
    labels[:, 1, 4] = 2  # label 2 has nothing in slice 0, and one direction in slice 1
    families = [gputex.GLCM("all", aggregate=aggregate), gputex.GLRLM("all", aggregate=aggregate)]
    rows = []
    for k, label in [(0, 1), (0, 2), (1, 1), (1, 2)]:
        arguments = (list(naive.quantise(volumes[k]) * (labels[k] == label)), 32, None, aggregate, slices)
        rows.append(
            {"frame": k, "label": label} | naive.glcm.region(*arguments) | naive.glrlm.region(*arguments)
        )
    assert_table(gputex.measure(volumes, families, labels=labels, slices=slices, backend=backend), rows)


def test_first_order_over_slices(backend):
    volume, mask = patchwork((3, 10, 15)), speckle((3, 10, 15), 0.6)
    mask[1] = False
    values, grid = naive.valid_values(volume, mask), naive.quantise(volume, mask=mask)
    each = pd.DataFrame([naive.stats.region(values[z], grid[z]) for z in (0, 2)])
    for slices, row in [("merge", naive.stats.region(values, grid)), ("mean", dict(each.mean()))]:
        table = gputex.measure(volume, ["stats"], slices=slices, mask=mask, backend=backend)
        assert_table(table, [{"frame": 0} | row])


def test_a_region_takes_offsets_longer_than_the_window(backend):
    image, offsets = patchwork((20, 30)), [(0, 25), (-15, 2), (40, 0)]
    table = gputex.measure(image, [gputex.GLCM("all", offsets=offsets, aggregate="none")], backend=backend)
    assert_table(table, [{"frame": 0} | naive.glcm.region([naive.quantise(image)], 32, offsets, "none")])


def test_lbp_gives_a_histogram_and_the_mean_variance(backend):
    image, labels = patchwork((16, 20)), label_image((16, 20))
    table = gputex.measure(image, ["lbp"], labels=labels, backend=backend)
    expected = pd.DataFrame(
        [naive.lbp.region(naive.valid_values(image, own), own) for own in (labels == k for k in (1, 2, 7))]
    )
    assert set(table.columns) == {"frame", "label", *expected.columns}
    naive.assert_agrees(table, expected)


@pytest.mark.parametrize("family", ["mrl", "rwpt"])
def test_families_of_maps_give_their_mean_and_deviation(backend, family):
    image, labels = texture("noise", (16, 20)), label_image((16, 20))
    table = gputex.measure(image, [family], labels=labels, backend=backend)
    alone = {label: oracle_maps(image, [family], mask=labels == label) for label in (1, 2, 7)}
    assert table.shape == (3, 2 + 2 * len(alone[1]))
    for name in alone[1]:
        regions = [maps[name][labels == label] for label, maps in alone.items()]
        naive.assert_agrees(table, {f"{name}_mean": [region.mean() for region in regions]})
        naive.assert_agrees(table, {f"{name}_std": [region.std() for region in regions]})


@pytest.mark.parametrize("aggregation", ibsi.AGGREGATIONS)
def test_ibsi_reference_values(backend, data_dir, aggregation):
    image, mask = ibsi.phantom(data_dir)
    slices, aggregate = ibsi.AGGREGATIONS[aggregation]
    families = [gputex.GLCM("all", aggregate=aggregate), gputex.GLRLM("all", aggregate=aggregate)]
    layout = {"slices": slices} if slices else {"ndim": 3}
    table = gputex.measure(image, families, mask=mask, bin_width=1, backend=backend, **layout)
    assert len(table) == 1
    ibsi.assert_matches(table.iloc[0], aggregation, data_dir)


def test_a_table_is_an_ordinary_dataframe_and_shares_nothing_with_the_next():
    frames, settings = patchwork((2, 12, 15)), {"labels": label_image((12, 15)), "diagnostics": True}
    table = gputex.measure(frames, **settings)
    expected = pd.DataFrame({name: column.tolist() for name, column in table.items()})
    assert list(table.select_dtypes("int64")) == ["frame", "label", "pixels"]
    pd.testing.assert_frame_equal(table, expected)
    table.iloc[:, :] = 0
    table.columns.name, table.index.name, table["more"] = "features", "rows", 1
    table.attrs["features"][0].clear()
    again = gputex.measure(frames, **settings)
    pd.testing.assert_frame_equal(again, expected)
    assert again.attrs["features"][0]["family"] == "glcm"


@pytest.mark.parametrize("empty", [0, 1, 2])
@pytest.mark.parametrize("diagnostics", [False, True])
def test_a_channel_without_a_valid_pixel_has_no_features(backend, empty, diagnostics):
    image = patchwork((3, 12, 15)) * 1.0
    image[empty] = np.nan
    features = ["stats_mean", "glcm_contrast"]
    table = gputex.measure(image, features, channel_axis=0, diagnostics=diagnostics, backend=backend)
    for channel, own in enumerate(image):
        assert table.loc[0, f"stats_mean_ch{channel}"] == pytest.approx(own.mean(), nan_ok=True)
        assert np.isnan(table.loc[0, f"glcm_contrast_ch{channel}"]) == (channel == empty)


def test_diagnostics_leave_the_features_of_invalid_frames_nan(backend):
    table = gputex.measure(np.full((2, 5, 5), np.nan), "stats_mean", diagnostics=True, backend=backend)
    assert table["pixels"].tolist() == [0, 0]
    assert table["stats_mean"].isna().all()
