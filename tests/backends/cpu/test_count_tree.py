"""Ordered statistics of large windows, which slide, against the sorting network and the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputex
from gputex.backends.cpu import ranks
from tests import naive
from tests.engine.expected import assert_maps
from tests.engine.scenes import patchwork, quick, scenes, speckle, spots

_SHORT = "skewness kurtosis median p10 p90 iqr mean_deviation robust_deviation median_deviation"
NAMES = [f"stats_{name}" for name in _SHORT.split()]
TYPES = {
    "uint8": lambda image: image,
    "uint16": lambda image: image * np.uint16(257),
    "int16": lambda image: (image * 256.0 - 32768 + speckle(image.shape, 0.5)).astype(np.int16),
    "float32": lambda image: np.where(image == 247, np.nan, (image - 99.0) / 7).astype(np.float32),
    "float64": lambda image: 1e6 + image / 7 + np.random.default_rng(0).random(image.shape),
}


def maps_of(image, window=17, **settings):
    return gputex.extract(
        image, NAMES, window=window, ndim=image.ndim, channel_axis=None, backend="numpy", **settings
    )


def check(image, at, window=17, mask=None, wrap=(), where=None):
    assert ranks.slides((window if image.ndim == 3 else 1, window, window))
    maps = maps_of(image, window, mask=mask, wrap=wrap, where=where)
    values, at = naive.valid_values(image, mask), at if where is None else at & where
    assert_maps(maps, naive.stats.maps(values, 1 * np.isfinite(values), window, wrap, at, NAMES), at)
    return maps


@pytest.mark.parametrize("kind", TYPES)
@quick
@given(scene=scenes(least=17, most=40), wrap=st.sampled_from([(), (0,), (1,)]))
def test_any_scene_agrees_with_the_oracle_and_the_network(kind, scene, wrap):
    image, settings = TYPES[kind](scene[0]), {"mask": scene[1], "where": scene[2], "wrap": wrap}
    maps = check(image, spots(image.shape, 25), **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "slides", lambda _: False)
        np.testing.assert_allclose(maps.array, maps_of(image, **settings).array, 1e-6, 1e-9)


@pytest.mark.parametrize("kind", TYPES)
def test_a_wrapped_volume_with_holes(kind):
    volume = TYPES[kind](patchwork((8, 9, 30)))
    check(volume, spots(volume.shape, 20), 7, speckle(volume.shape, 0.8), (0, 2))


@pytest.mark.parametrize("kind", TYPES)
def test_windows_of_one_two_and_equal_values(kind):
    image, mask = TYPES[kind](patchwork((20, 120))), speckle((20, 120), 0.005)
    check(image, mask, mask=mask)
    flat = np.full_like(image, image[0, 0])
    assert not check(flat, spots(image.shape, 3))["stats_mean_deviation"].any()


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_fourth_powers_past_64_bits(share):
    image = np.where(speckle((31, 31, 33), share), 65535, 0).astype(np.uint16)
    at = np.zeros(image.shape, bool)
    at[15, 15, 14:19] = True
    check(image, at, 31, where=at)
    image = np.maximum(image, 65534)
    image[0, 0, 0] = 0  # in the tile, but only in the first two windows
    check(image, at, 31, where=at)


@pytest.mark.parametrize("kind", TYPES)
def test_tiles_and_where_change_no_bit(monkeypatch, kind):
    image, where = TYPES[kind](patchwork((40, 90))), speckle((40, 90), 0.1)
    expected = maps_of(image).array
    np.testing.assert_array_equal(maps_of(image, where=where).array[:, where], expected[:, where])
    monkeypatch.setattr("gputex.backends.cpu.backend.CpuBackend.tile_pixels", lambda *_: 300)
    np.testing.assert_array_equal(maps_of(image).array, expected)
