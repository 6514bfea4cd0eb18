import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex.backends.cpu.backend import CpuBackend
from tests.features.test_short_integers import extremes
from tests.naive.scales import scale_map


def image(shape, seed=0, holes=0.0):
    random = np.random.default_rng(seed)
    values = 1000 + 50 * random.random(shape).cumsum(axis=-1) + 100 * random.random(shape)
    return np.where(random.random(shape) < holes, np.nan, values)


def check(values, features, backend="numpy", **options):
    maps = gputex.extract(values, features, ndim=values.ndim, channel_axis=None, backend=backend, **options)
    known = np.where(options.get("mask", True), values * 1.0, np.nan)
    for name in maps.names:
        expected = scale_map(known, name.removeprefix("scales_"), options.get("wrap", ()))
        assert_allclose(maps[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(2, 40), st.sampled_from([0, 0.3, 0.95]), st.sampled_from([(), (1,)]))
def test_every_map_is_the_oracles(rows, columns, holes, wrap):
    check(image((rows, columns), holes=holes), "scales", wrap=wrap)


def test_both_backends_give_the_oracles_maps_of_frames_and_volumes(backend):
    check(image((9, 12), holes=0.1), gputex.Scales(["value", "ridge_4", "energy_1_4"]), backend)
    check(image((5, 6, 9)), gputex.Scales(["ridge_1", "bend_2", "coherence_1_4"]), backend)


@pytest.mark.parametrize(("dtype", "valid"), [(np.uint16, 1), (np.int16, 0.05), (np.uint8, 0.7)])
def test_short_integers_give_the_oracles_maps(backend, dtype, valid):
    values = extremes(dtype)[:10]
    check(values, "scales", backend, mask=np.random.default_rng(1).random(values.shape) < valid)


def test_the_faintest_tails_of_integers_keep_their_direction(backend):
    grains = gputex.Scales(["coherence_1_4", "layering_4_16", "ridge_1", "bend_1", "laplacian_2"])
    for ground in (0, 60000):
        values = np.full((8, 90), ground, np.uint16)
        values[2, 3] += 1
        check(values, grains, backend)
    check(extremes(np.uint16)[:, 14:20].reshape(4, 6, 6), grains, backend)


def test_flat_integers_with_holes_have_no_grain(backend):
    mask = np.random.default_rng(0).random((6, 12, 12)) < 0.02
    settings = {"mask": mask, "ndim": 3, "backend": backend}
    maps = gputex.extract(np.ones(mask.shape, np.uint16), "scales_coherence_4_16", **settings)
    assert not maps.array[:, mask].any()


def test_tiles_and_a_far_hole_change_no_bit(monkeypatch):
    values = image((2, 150, 260))
    values[0, :3, :3] = np.nan
    whole = gputex.extract(values, "scales", backend="numpy").array
    monkeypatch.setattr(CpuBackend, "tile_pixels", lambda *_: 9000)
    assert_array_equal(gputex.extract(values, "scales", backend="numpy").array, whole)


@pytest.mark.parametrize("holes", [0, 0.3])
def test_a_flat_image_has_no_grain(holes):
    flat = image((20, 20), holes=holes) * 0 + 0.1
    maps = gputex.extract(flat, gputex.Scales(["energy_1_4", "coherence_1_4"]), backend="numpy").array
    assert not maps[:, np.isfinite(flat)].any()
