"""Each kernel, in each way of holding its counts, beside the CPU. Small enough for compute-sanitizer."""

import numpy as np
import pytest

import gputex
from gputex.backends import device
from gputex.backends.cuda import sliding
from gputex.backends.device import Card
from gputex.backends.segments import Segments
from gputex.engine.kernel_check import work_of
from tests import naive
from tests.engine.scenes import patchwork, speckle

EVERY_COUNTER = ["glcm_all", "glrlm_all", "mrl"]


def assert_backends_agree(image, features, **settings):
    ours, expected = (gputex.extract(image, features, backend=name, **settings) for name in ("cuda", "numpy"))
    naive.assert_agrees(ours, {name: values.astype(float) for name, values in expected.items()})


@pytest.mark.parametrize(
    ("shared_bytes", "team", "in_shared_memory"),
    [(None, False, True), (8192, True, True), (64, True, False)],
    ids=["thread", "warp", "warp in global memory"],
)
def test_each_home_of_the_counts(cupy, monkeypatch, shared_bytes, team, in_shared_memory):
    kernels, specialise = [], sliding.specialise
    monkeypatch.setattr(
        sliding, "specialise", lambda *given: kernels.append(specialise(*given)) or kernels[-1]
    )
    if shared_bytes:
        monkeypatch.setattr(sliding, "current_card", lambda _: Card(2, shared_bytes))
    image = patchwork((7, 35))
    assert_backends_agree(image, EVERY_COUNTER, window=5, levels=16, mask=speckle(image.shape, 0.9))
    assert (kernels[0].team, kernels[0].scratch_bytes == 0) == (team, in_shared_memory)


@pytest.mark.parametrize(("kib", "features"), [(64, "glcm"), (99, "glcm"), (99, "glcm_all")])
def test_helpers_change_no_bit(cupy, monkeypatch, kib, features):
    image = patchwork((9, 37))
    settings = {"mask": speckle(image.shape, 0.9), "where": speckle(image.shape, 0.6), "backend": "cuda"}
    monkeypatch.setattr(sliding, "SMALL_CARD_BYTES", 0)
    alone = gputex.extract(image, features, **settings).array
    monkeypatch.setattr(sliding, "SMALL_CARD_BYTES", kib * 1024)
    kernels, specialise = [], sliding.specialise.__wrapped__
    monkeypatch.setattr(
        sliding, "specialise", lambda *given: kernels.append(specialise(*given)) or kernels[-1]
    )
    monkeypatch.setattr(sliding, "current_card", lambda _: Card(1, kib * 1024))
    np.testing.assert_array_equal(gputex.extract(image, features, **settings).array, alone)
    assert kernels[0].parts == 2


def test_recounted_windows_in_global_memory(cupy, monkeypatch):
    monkeypatch.setattr(device, "current_card", lambda _: Card(1, 64))
    monkeypatch.setattr(sliding, "SCRATCH_BYTES", 1)  # so that one block takes batch after batch
    assert_backends_agree(patchwork((7, 35)), ["glszm"], mask=speckle((7, 35), 0.9))


def test_recounted_windows(cupy):
    assert_backends_agree(patchwork((7, 20)), ["glszm", "ngtdm", "ngldm", "stats_all"])


def test_the_defaults(cupy):
    assert_backends_agree(patchwork((14, 20)), ["glcm", "glrlm", "lbp", "rwpt", "stats"])


def test_a_volume_with_gaps_in_where(cupy):
    volume = patchwork((4, 16, 6))
    assert_backends_agree(volume, ["glcm", "glrlm"], window=(5, 5, 5), where=speckle(volume.shape, 0.03))


def test_the_most_levels_on_a_card_with_64_kb(cupy, monkeypatch):
    monkeypatch.setattr(sliding, "current_card", lambda _: Card(2, 64 * 1024))
    for window in (11, 63):
        assert_backends_agree(patchwork((3, 12)), ["glcm"], window=window, levels=256)


@pytest.mark.parametrize(
    ("shape", "window", "offsets"),
    [((11, 36), 11, [(0, 1), (1, 0), (2, -2)]), ((5, 5, 14), (5, 5, 5), [(1, -1, 0), (-1, 1, 1)])],
)
def test_sets_of_pairs_count_as_bins_do(cupy, shape, window, offsets):
    image = patchwork(shape)
    image[..., :20] = np.random.default_rng(0).choice([0, 1, 255], image[..., :20].shape)
    family = gputex.GLCM(["asm", "entropy", "joint_maximum"], offsets=offsets)
    assert sliding.specialise(work_of(family, window, 256)[-1], 227 * 1024).shared_bytes < 10_000
    settings = {"mask": speckle(shape, 0.9), "where": speckle(shape, 0.2)}
    assert_backends_agree(image, [family], window=window, levels=256, **settings)


def test_more_offsets_than_a_warp_has_lanes(cupy):
    family = gputex.GLCM(["entropy", "contrast"], distances=range(1, 10))
    assert_backends_agree(patchwork((3, 12)), [family], levels=8)


def test_regions(cupy):
    image, labels = patchwork((2, 12, 20)), np.arange(20) // 7 + 1
    ours, expected = (
        gputex.measure(image, ["glcm", "glrlm", "stats"], labels=labels, wrap=1, backend=name)
        for name in ("cuda", "numpy")
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-9)


def test_long_pieces_are_cut_once_for_all_their_reductions(cupy, monkeypatch):
    values, edges = np.random.default_rng(0).normal(size=9000), np.array([0, 3, 3, 8500, 9000])
    pieces = Segments(cupy.asarray(edges))
    sums = pieces.sums(cupy.asarray(values)).get()
    np.testing.assert_allclose(sums, [own.sum() for own in np.split(values, edges[1:-1])])
    monkeypatch.setattr("gputex.backends.cuda.segments.stages", None)
    assert pieces.extremes(cupy.asarray(values))[1].get()[2] == values[3:8500].max()
