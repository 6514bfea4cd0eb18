"""Large inputs and concurrent callers. On the CPU only: an emulated GPU would take too long."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex.backends.cpu import pair_bins, pairs, run_corners
from tests import naive
from tests.engine.expected import assert_table, check_extract
from tests.engine.scenes import patchwork, speckle, spots


def maps_of(image):
    return gputex.extract(image, backend="numpy").array


def test_counts_of_a_hundred_million_pixels_do_not_overflow():
    side, dark = 10_000, 100
    bright = side - dark
    image = np.full((side, side), 255, np.uint8)
    image[:dark] = 0
    cells, runs = np.zeros((256, 256), np.int64), np.zeros((256, side), np.int64)
    cells[0, 0], cells[-1, -1] = 2 * side * (dark - 1), 2 * side * (bright - 1)
    cells[0, -1] = cells[-1, 0] = runs[0, dark - 1] = runs[-1, bright - 1] = side
    share = np.array([dark, bright]) / side
    first_order = [255 * share[1], 255 * share.prod() ** 0.5, 0, 255, naive.stats.entropy(share)]
    row = {"frame": 0} | naive.glcm.features(cells) | naive.glrlm.features(runs)
    row |= dict(zip(naive.stats.ALL, first_order, strict=True))
    families = [gputex.GLCM("all", offsets=[(-1, 0)]), gputex.GLRLM("all", offsets=[(-1, 0)]), "stats"]
    assert_table(gputex.measure(image, families, levels=256, backend="numpy"), [row])


@pytest.mark.parametrize(
    ("shape", "window", "aggregate"),
    [((40, 70), (5, 11), "mean"), ((40, 70), (15, 15), "merge"), ((128, 130), (127, 127), "merge")],
)
def test_each_way_to_count_histograms_gives_the_same_bits(monkeypatch, shape, window, aggregate):
    family = gputex.GLCM([name for name in gputex.GLCM.known if name != "mcc"], aggregate=aggregate)
    places = {"mask": speckle(shape, 0.97), "where": spots(shape, 200)}
    results = []
    for lone_cost, recounted_levels in ((np.inf, 0), (np.inf, 2), (np.inf, 4), (np.inf, 256), (0, 0)):
        monkeypatch.setattr(pairs, "lone_cost", lambda _, cost=lone_cost: cost)
        monkeypatch.setattr(pair_bins, "RECOUNTED_LEVELS", recounted_levels)
        results.append(
            gputex.extract(patchwork(shape), family, window=window, backend="numpy", **places).array
        )
    assert_array_equal(results, [results[0]] * len(results))


@pytest.mark.parametrize("window", [(13, 19), (15, 17), (19, 19)])
def test_a_flat_window_fills_one_cell_on_either_side_of_16_bits(window):
    image = np.full((60, 60), 200, np.uint8)
    image[:10] = patchwork((10, 60))
    maps = gputex.extract(image, "glcm_asm", window=window, backend="numpy")
    assert_array_equal(maps["glcm_asm"][20:], 1)


def test_a_large_frame():
    image = patchwork((500, 700))
    check_extract("numpy", image, at=spots(image.shape, 150))


def test_no_frame_of_a_long_stack_changes_the_range_of_another():
    frames = np.tile(patchwork((256, 256)).astype(np.float32), (400, 1, 1))
    frames[-1, 0, 0] = 1000
    table = gputex.measure(frames, backend="numpy")
    expected = naive.glcm.region([naive.quantise(frames[0], value_range=(0, 255))], 32)
    naive.assert_agrees(table[:-1], {name: np.full(399, expected[name]) for name in naive.glcm.HARALICK})


def test_concurrent_callers_get_their_own_results():
    images = [patchwork((60, 70), seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(maps_of, images))
    assert_array_equal(results, [maps_of(image) for image in images])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_child_forked_after_first_use_can_work():
    image = patchwork((200, 200))
    expected = maps_of(image)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(maps_of, (image,)).get(timeout=120), expected)


def test_cpu_is_another_name_for_numpy():
    assert gputex.extract(patchwork((12, 15)), backend="cpu").backend == "numpy"


@pytest.mark.parametrize(("window", "levels"), [(11, 32), ((5, 21), 32), ((37, 3), 64)])
def test_runs_from_corners_equal_those_that_slide(monkeypatch, window, levels):
    frames = patchwork((2, 50, 200))
    frames[0, 10:] = frames[0, 9]  # runs that are longer than the window
    settings = {"window": window, "levels": levels, "mask": speckle(frames.shape, 0.98), "backend": "numpy"}
    results = []
    for cost in (-1e9, 1e9):
        monkeypatch.setattr(run_corners, "WINDOW_COST", cost)
        results.append(gputex.extract(frames, "glrlm", **settings).array)
    np.testing.assert_array_equal(*results)
