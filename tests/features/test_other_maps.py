"""Local binary patterns, modified run length, wavelet packets and first order."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputex
from tests import naive
from tests.engine.expected import assert_maps, check_extract, only_at, oracle_maps
from tests.engine.scenes import FULL_RANGE, patchwork, quick, scenes, speckle, spots, texture


@pytest.mark.parametrize("family", ["lbp", "mrl", "rwpt", "stats"])
class TestEachFamily:
    def test_every_texture(self, backend, family):
        check_extract(backend, patchwork((14, 40)), [family])

    def test_signed_floats_with_holes(self, backend, family):
        image = np.random.default_rng(0).normal(0, 50, (15, 18))
        image[speckle(image.shape, 0.1)] = np.nan
        image[2:10, 3:12] = np.inf
        check_extract(backend, image, [family])

    @quick
    @given(scene=scenes())
    def test_any_shape_mask_and_where(self, backend, family, scene):
        image, mask, where = scene
        check_extract(backend, image, [family], mask=mask, where=where, value_range=FULL_RANGE)

    @quick
    @given(scene=scenes(least=11), wrap=st.sampled_from([(0,), (1,), (0, 1)]))
    def test_wrapped_axes(self, backend, family, scene, wrap):
        image, mask, where = scene
        check_extract(backend, image, [family], mask=mask, where=where, wrap=wrap, value_range=FULL_RANGE)

    def test_small_detail_on_a_large_value(self, backend, family):
        """Lost by any step that rounds raw values to float32, or subtracts large squares."""
        check_extract(backend, 20_000_000 + texture("noise", (13, 14)).astype(np.int32) % 4, [family])


@pytest.mark.parametrize("scale", [1, 1 / 256, 2.0**-40])
def test_lbp_ties_at_any_scale(backend, scale):
    check_extract(backend, texture("noise", (40, 40)) % 4 * float(scale), ["lbp"])


def test_lbp_codes_do_not_change_with_a_quarter_turn(backend):
    image = texture("noise", (30, 30)).astype(np.int16) % 4
    maps, turned = (gputex.extract(each, ["lbp"], backend=backend) for each in (image, np.rot90(image)))
    naive.assert_agrees(turned, {name: np.rot90(maps[name]) for name in maps.names})


def test_lbp_with_chosen_circles_and_features(backend):
    image, circles = patchwork((14, 20)), [(4, 1), (12, 3), (7, 2)]
    maps = gputex.extract(image, [gputex.LBP(["code", "uniform"], circles=circles)], backend=backend)
    expected = naive.lbp.maps(naive.valid_values(image), circles)
    assert_maps(maps, {name: values for name, values in expected.items() if "variance" not in name})


@pytest.mark.parametrize(("window", "levels"), [(3, 2), ((5, 9), 256), (5, 7)])
def test_mrl_and_stats_at_other_windows_and_levels(backend, window, levels):
    image = patchwork((12, 30))
    check_extract(backend, image, ["mrl", "stats"], window=window, levels=levels, mask=speckle((12, 30), 0.9))


@pytest.mark.parametrize("order", [0, 4, 6, 8])
def test_mrl_of_the_smoothest_histograms(backend, order):
    """Binomial counts make the Yule-Walker equations nearly singular; one level makes the largest sums."""
    counts = [math.comb(order, k) * 440 // 2**order for k in range(order + 1)]
    image = np.resize(np.repeat(2 * np.arange(order + 1) + 238, counts), (21, 21)).astype(np.uint8)
    at = np.arange(441).reshape(21, 21) == 220
    check_extract(backend, image, ["mrl"], at, window=21, levels=256, value_range=FULL_RANGE)


def test_window_63(backend):
    image = patchwork((65, 66))
    at = spots(image.shape, 6)
    check_extract(backend, image, ["mrl", "stats"], at, window=63)


def test_rwpt_in_a_window_that_is_not_square(backend):
    check_extract(backend, patchwork((12, 20)), ["rwpt"], window=(5, 9), mask=speckle((12, 20), 0.8))


def test_rwpt_and_stats_do_not_drift_after_a_bright_spot(backend):
    image = np.zeros((30, 30))
    image[:3, :3] = np.random.default_rng(0).random((3, 3)) * 1e6
    check_extract(backend, image, ["rwpt"])
    check_extract(backend, image, ["stats"])


@pytest.mark.parametrize("wavelet", ["db2", "bior2.2"])
def test_mrl_with_other_wavelets(backend, wavelet):
    image = patchwork((10, 30))
    maps = gputex.extract(image, [gputex.MRL(wavelet=wavelet)], backend=backend)
    assert_maps(maps, naive.mrl.maps(naive.quantise(image), 32, wavelet=wavelet))


@pytest.mark.parametrize("wavelet", ["db2", "bior2.2"])
@pytest.mark.parametrize(("shape", "wrap"), [((13, 20), ()), ((3, 5), ()), ((12, 15), (0,))])
def test_rwpt_with_other_wavelets(backend, wavelet, shape, wrap):
    image, mask = texture("noise", shape), speckle(shape, 0.8)
    maps = gputex.extract(image, [gputex.RWPT(wavelet=wavelet)], mask=mask, wrap=wrap, backend=backend)
    assert_maps(maps, naive.rwpt.maps(naive.valid_values(image, mask), wavelet=wavelet, wrap=wrap))


def test_single_features_of_several_families(backend):
    image = patchwork((12, 20))
    names = ["rwpt_hv_rms", "stats_max", "lbp_uniform_n16_r2", "mrl_rows_detail_ar2", "rwpt_da", "stats_std"]
    expected = oracle_maps(image, ["lbp", "mrl", "rwpt", "stats"])
    assert_maps(gputex.extract(image, names, backend=backend), only_at(None, expected, names))
