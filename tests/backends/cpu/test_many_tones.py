"""Tone difference at many levels, against the sums over pairs and the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputex
from gputex.backends.cpu import tones
from gputex.backends.cpu.networks import networks_up_to
from tests.engine.expected import check_extract
from tests.engine.scenes import FULL_RANGE, patchwork, quick, scenes, speckle, spots

MANY = {"levels": 256, "value_range": FULL_RANGE}


def maps_of(image, **settings):
    return gputex.extract(image, "ngtdm", channel_axis=None, backend="numpy", **MANY, **settings).array


def test_a_shortened_network_sorts():
    networks, starts = networks_up_to(70)
    for size in range(71):
        values = np.random.default_rng(size).integers(0, 50, (size, 100))
        for pair in networks[starts[size] : starts[size + 1]]:
            values[pair] = np.sort(values[pair], axis=0)
        assert (np.diff(values, axis=0) >= 0).all()


@quick
@given(scene=scenes(least=11, most=45), wrap=st.sampled_from([(), (0,), (1,)]))
def test_any_scene_agrees_with_the_oracle_and_the_pairs(scene, wrap):
    image, settings = scene[0], {"mask": scene[1], "wrap": wrap}
    check_extract("numpy", image, ["ngtdm"], spots(image.shape, 6), **MANY, **settings)
    maps = maps_of(image, where=scene[2], **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tones, "MOST_PAIRED", 256)
        np.testing.assert_allclose(maps, maps_of(image, where=scene[2], **settings), 1e-5)


def test_a_large_window_in_a_wrapped_volume_with_holes():
    volume = np.where(speckle((8, 9, 30), 0.2), np.nan, patchwork((8, 9, 30)))
    check_extract("numpy", volume, ["ngtdm"], spots(volume.shape, 6), window=7, wrap=(0, 2), **MANY)


def test_flat_and_empty_windows():
    image = np.full((12, 40), 255, np.uint8)
    mask = (np.arange(40) < 12) | (np.indices(image.shape) % 3 == 0).all(axis=0)
    check_extract("numpy", image, ["ngtdm"], mask=mask, **MANY)
    assert np.isnan(maps_of(image, mask=mask, where=np.indices(image.shape)[1] > 20)).all()


@pytest.mark.parametrize("window", [11, (19, 21)])
def test_tiles_and_where_change_no_bit(monkeypatch, window):
    image, where = patchwork((40, 90)), speckle((40, 90), 0.1)
    expected = maps_of(image, window=window)
    np.testing.assert_array_equal(maps_of(image, window=window, where=where)[:, where], expected[:, where])
    monkeypatch.setattr("gputex.backends.cpu.backend.CpuBackend.tile_pixels", lambda *_: 300)
    np.testing.assert_array_equal(maps_of(image, window=window), expected)
