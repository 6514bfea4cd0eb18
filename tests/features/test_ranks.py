"""Maps of every statistic, among them those that sort a window."""

import numpy as np
import pytest
from hypothesis import given

import gputex
from gputex.backends.cpu.networks import sorting_network
from tests.engine.expected import check_extract
from tests.engine.scenes import FULL_RANGE, patchwork, quick, scenes, speckle, spots

EVERY = ["stats_all"]


@pytest.mark.parametrize("size", [3, 9, 15, 33, 121, 125, 129, 1001])
def test_the_network_sorts(size):
    values = np.random.default_rng(0).permuted(np.tile(np.arange(size), (200, 1)), axis=1).T
    for pair in sorting_network(size):
        values[pair] = np.sort(values[pair], axis=0)
    assert (np.arange(size) == values.T).all()


def test_every_texture(backend):
    image = patchwork((12, 75))  # wider than a vector of windows
    check_extract(backend, image, EVERY, at=spots(image.shape, 200))


@quick
@given(scene=scenes(most=12))
def test_any_shape_mask_and_where(backend, scene):
    image, mask, where = scene
    check_extract(backend, image, EVERY, mask=mask, where=where, value_range=FULL_RANGE)


def test_signed_16_bit_values_that_cancel():
    image = np.random.default_rng(0).choice([-32767, -3, 0, 3, 32767], (20, 30)).astype(np.int16)
    maps = check_extract("numpy", image, EVERY, mask=speckle(image.shape, 0.3))
    assert np.isnan(maps["stats_variation"][maps["stats_std"] > 0]).any()


def test_float32_with_holes(backend):
    image = np.random.default_rng(0).normal(0, 50, (9, 14)).astype(np.float32)
    image[speckle(image.shape, 0.1)], image[2:5, 3:9] = np.nan, np.inf
    check_extract(backend, image, EVERY)


def test_a_small_spread_far_from_zero_in_a_wrapped_volume(backend):
    volume = 1e6 + patchwork((5, 6, 10)) / 7
    check_extract(backend, volume, EVERY, window=5, wrap=(0,), at=spots(volume.shape, 60))


def test_flat_float64_windows_have_no_deviation(backend):
    steps = np.repeat(1e6 + np.random.default_rng(0).random((1, 30)), 11, axis=1)
    maps = gputex.extract(steps, EVERY, backend=backend)
    assert not maps["stats_median_deviation"][0, 5::11].any()


def test_a_large_window():
    image = patchwork((40, 50))
    check_extract("numpy", image, EVERY, window=31, where=spots(image.shape, 20))


def test_tiles_and_other_features_change_no_bit(monkeypatch):
    image = patchwork((40, 90))
    expected = gputex.extract(image, EVERY, backend="numpy")
    monkeypatch.setattr("gputex.backends.cpu.backend.CpuBackend.tile_pixels", lambda *_: 300)
    for name, values in gputex.extract(image, ["stats_kurtosis", "stats_p10"], backend="numpy").items():
        np.testing.assert_array_equal(values, expected[name])
