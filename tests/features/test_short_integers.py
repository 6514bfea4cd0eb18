"""Values of 8 and 16 bits take paths without float64, which must give what the others do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gputex
from gputex.backends.cpu.spans import to_levels_on_line
from gputex.core.levels import fitting_line, level_of, level_on_line
from gputex.features.lbp import TIE, WEIGHT_BITS, circle_weights
from tests import naive
from tests.engine.scenes import speckle

FAMILIES = ["glcm", "glrlm", "lbp", "rwpt", "stats_all"]


def extremes(dtype):
    """Noise over the whole type; its two ends; and near its top, a grain of 1 with a few black pixels."""
    random, (least, greatest) = np.random.default_rng(0), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    shape = (24, 16)
    grain = np.where(random.random(shape) < 0.02, least, greatest - (random.random(shape) < 0.1))
    parts = [random.integers(least, greatest + 1, shape), random.choice([least, greatest], shape), grain]
    return np.hstack([*parts, np.full(shape, greatest)]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_the_same_values_as_floats_give_the_same_maps(backend, dtype):
    image = extremes(dtype)
    settings = {"mask": speckle(image.shape, 0.95), "value_range": (image.min(), image.max())}
    expected = gputex.extract(image.astype(float), FAMILIES, backend="numpy", **settings)
    maps = gputex.extract(image, FAMILIES, backend=backend, **settings)
    naive.assert_agrees(maps, {name: values.astype(float) for name, values in expected.items()})


@pytest.mark.parametrize(
    "family", [gputex.RWPT(["dd", "ah_rms"], "db2"), gputex.LBP(circles=[(8, 1.41421356), (6, 2.5)])]
)
def test_other_settings_give_the_same_maps(family):
    image = extremes(np.uint16)
    maps, expected = (gputex.extract(values, family, backend="numpy") for values in (image, image * 1.0))
    naive.assert_agrees(maps, {name: values.astype(float) for name, values in expected.items()})


def test_a_flat_image_has_exact_maps(backend):
    maps = gputex.extract(np.full((14, 14), 250, np.uint8), FAMILIES, backend=backend)
    exact = {"glcm_asm": 1, "glcm_idm": 1, "glcm_sum_average": 64, "glcm_imc2": 0, "stats_mean": 250}
    for name, value in (exact | {"glrlm_hgre": 32**2, "rwpt_aa": 1000, "stats_std": 0}).items():
        assert (maps[name] == value).all(), name


@pytest.mark.parametrize("circle", gputex.LBP().circles)
def test_no_8_bit_point_lies_between_the_two_rules_for_ties(circle):
    """Every sum of differences is a tie by both rules, or far from one. Halves meet in the middle."""
    steps = np.arange(-255, 256)
    for weights in {tuple(sorted(weight for *_, weight in point)) for point in circle_weights(*circle)}:
        a, b, c, d = (round(weight * 2**WEIGHT_BITS) * steps for weight in (*weights, 0, 0, 0)[:4])
        first, second = np.unique(a[:, None] + b), np.unique(c[:, None] + d)
        tie, far = 4 * 255 // 2, 4 * 255 * 2 + 255 * TIE * 2**WEIGHT_BITS
        within = [np.searchsorted(first, second + size, "right") for size in (tie, 2 * far)]
        np.testing.assert_array_equal(*within)


@settings(deadline=None, derandomize=True)
@given(
    st.sampled_from(["i1", "u1", "i2", "u2"]),
    st.integers(-40_000, 70_000) | st.floats(-1e5, 1e5),
    st.integers(1, 70_000) | st.floats(1e-3, 1e6) | st.sampled_from([0.1, 2.5, 25.6, np.inf]),
    st.integers(2, 256) | st.just(4096),
    st.booleans(),
)
def test_a_line_gives_every_value_its_level(dtype, low, width, levels, binned):
    scale = (float(low), 1.0 if binned else float(levels), float(width), float(levels))
    line, values = (
        fitting_line(np.dtype(dtype), *scale),
        np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1),
    )
    assert line or not (isinstance(low, int) and isinstance(width, int) and width >= max(16, levels / 16))
    if line:
        np.testing.assert_array_equal(level_on_line(values, **line), level_of(values * 1.0, *scale))
        np.testing.assert_array_equal(
            to_levels_on_line(values.astype(dtype), **line), level_on_line(values, **line)
        )
