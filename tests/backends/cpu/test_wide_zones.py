"""Size zones of wide windows, grown from a seam, against the spreading of labels and the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputex
from gputex.backends.cpu import zone_sizes
from tests.engine.expected import check_extract
from tests.engine.scenes import FULL_RANGE, patchwork, quick, scenes, speckle, spots

WIDE = {"window": 25, "value_range": FULL_RANGE}


def maps_of(image, features="glszm", **settings):
    return gputex.extract(image, features, channel_axis=None, backend="numpy", **WIDE | settings).array


def check(image, spot_count, where=None, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zone_sizes, "FEWEST_SHARING", 0)
        check_extract("numpy", image, ["glszm"], spots(image.shape, spot_count), **WIDE | settings)
        grown = maps_of(image, where=where, **settings)
        patch.setattr(zone_sizes, "FEWEST_SHARING", np.inf)
        np.testing.assert_array_equal(grown, maps_of(image, where=where, **settings))
        patch.setattr(zone_sizes, "is_wide", lambda _: False)
        np.testing.assert_allclose(grown, maps_of(image, where=where, **settings), 1e-6)


def test_these_windows_are_wide():
    assert zone_sizes.is_wide((1, 25, 25))
    assert zone_sizes.is_wide((5, 9, 15))


@quick
@given(scene=scenes(least=25, most=60), wrap=st.sampled_from([(), (0,), (1,)]))
def test_any_scene(scene, wrap):
    check(scene[0], 5, mask=scene[1], where=scene[2], wrap=wrap)


def test_a_wrapped_volume_with_holes_and_many_levels():
    volume = np.where(speckle((6, 10, 40), 0.3), np.nan, patchwork((6, 10, 40)))
    check(volume, 5, window=(5, 9, 15), levels=256, wrap=(0, 2))


@pytest.mark.parametrize("turns", [0, 1])
def test_a_zone_that_winds_across_the_seam(turns):
    image = np.zeros((45, 45), np.uint8)
    image[:, ::2] = image[12, 1::4] = image[30, 3::4] = 255
    check(np.rot90(image, turns), 8)


def test_flat_and_small_images():
    check(np.full((30, 60), 200, np.uint8), 3)
    check(patchwork((1, 7)), 3)


def test_tiles_where_and_other_features_change_no_bit(monkeypatch):
    image, where = patchwork((40, 90)), speckle((40, 90), 0.03)
    expected = maps_of(image)
    np.testing.assert_array_equal(maps_of(image, where=where)[:, where], expected[:, where])
    np.testing.assert_array_equal(maps_of(image, "glszm_sze"), expected[:1])
    monkeypatch.setattr("gputex.backends.cpu.backend.CpuBackend.tile_pixels", lambda *_: 300)
    np.testing.assert_array_equal(maps_of(image), expected)
