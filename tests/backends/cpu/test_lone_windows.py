"""Windows that are counted one by one have the bits of those that slide."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gputex
from gputex.backends.cpu import lone_pairs, pairs, runs, sliding
from tests.engine.expected import check_extract
from tests.engine.scenes import KINDS, patchwork, speckle, spots, texture

SUMMED = [name for name in gputex.GLCM.known if name != "mcc"]


@pytest.mark.parametrize(
    ("features", "window", "levels"),
    [
        (["glcm", "glrlm"], (11, 11), 32),
        (["glcm", "glrlm"], (5, 21), 32),  # rows of several vectors
        (["glcm", "glrlm"], (3, 5, 3), 8),
        ([gputex.GLCM(SUMMED, aggregate="merge"), gputex.GLRLM(aggregate="merge")], (15, 15), 32),
        ([gputex.GLCM(SUMMED, aggregate="none", distances=(1, 3))], (7, 7), 256),  # bins in memory
        (["glcm_contrast", "glrlm_lre"], (1, 9), 64),
        (["glcm_difference_entropy"], (9, 9), 64),
    ],
)
def test_the_same_bits_in_any_scene(monkeypatch, features, window, levels):
    @settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from(KINDS), st.integers(8, 40), st.integers(22, 40), st.integers(0, 999), st.booleans()
    )
    def check(kind, height, width, seed, wraps):
        shape = (3, height, width)
        frames, where = texture(kind, shape, seed), speckle(shape, 0.3, seed)
        where[:, 0, 0] = where[:, -1, -1] = True  # a narrower box would compile programs of its own
        frames[0, 0, :2] = 0, 255
        given = {"where": where, "mask": speckle(shape, 0.9, seed + 1) | (frames == 0), "wrap": (2,) * wraps}
        results = []
        for cost in (0, np.inf):
            monkeypatch.setattr(pairs, "lone_cost", lambda _, cost=cost: cost)
            monkeypatch.setattr(runs, "LONE_COST", cost)
            maps = gputex.extract(
                frames, features, window=window, levels=levels, value_range=(0, 255), backend="numpy", **given
            )
            results.append(maps.array)
        assert_array_equal(*results)

    check()


def test_scattered_windows_are_counted_alone_and_a_disc_is_not(monkeypatch):
    counted, count_apart = [], sliding._count_apart
    monkeypatch.setattr(
        sliding, "_count_apart", lambda *given: counted.append(given[0]) or count_apart(*given)
    )
    image, (y, x) = patchwork((200, 200)), np.ogrid[:200, :200]
    gputex.extract(image, where=(y - 90) ** 2 + (x - 70) ** 2 < 40**2, backend="numpy")
    assert not counted
    where = spots(image.shape, 60)
    check_extract("numpy", image, where=where, at=where)
    assert set(counted) == {lone_pairs.count_lone, runs._count_lone}


def test_other_planes_and_pixels_of_out_are_left_alone():
    image, room = patchwork((2, 60, 70)), np.full((4, 2, 60, 70), 7, np.float32)
    where = spots(image.shape, 30)
    names = ["glcm_contrast", "stats_mean", "glcm_entropy"]
    gputex.extract(image, names, where=where, out=room[:3], backend="numpy")
    assert_array_equal(room[:3], np.where(where, gputex.extract(image, names, backend="numpy").array, np.nan))
    assert (room[3] == 7).all()
