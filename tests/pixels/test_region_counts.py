"""Every kind of count in regions, cell by cell against the oracle."""

import gc
import itertools
import weakref
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import gputex
from gputex.backends.memory import to_host
from gputex.backends.segments import Segments
from gputex.backends.tally import Tally
from gputex.core.boxes import BATCH_BYTES
from gputex.engine.call import Call
from gputex.engine.region_job import RegionJob
from gputex.engine.running import Progress, Runner
from tests import naive
from tests.pixels.test_blocks import Counted

LEVELS = 4


def regions_of(levels, labels, backend, wrap=(), count=LEVELS):
    call = Call.checked(
        "glcm", ndim=levels.ndim, levels=count, value_range=(1, count + 1), wrap=wrap, channel_axis=None
    )
    job = RegionJob(call, call.stack(levels, labels=labels), backend)
    job.fix_levels()
    (part,) = job.run(lambda regions: regions, Runner(), Progress(None, job.stack))
    return part.labels, part.results[0]


def cells(tally, owner, counts=None):
    start, stop = to_host(tally.segments.edges)[owner : owner + 2]
    *values, counts = (
        to_host(own)[start:stop].tolist()
        for own in (*tally.values, tally.counts if counts is None else counts)
    )
    found = dict(zip(zip(*values, strict=True), counts, strict=True))
    assert len(found) == stop - start
    return found


def occupied(matrix):
    return {tuple((place + 1).tolist()): matrix[tuple(place)] for place in np.argwhere(matrix)}


@st.composite
def scenes(draw):
    shape = tuple(draw(st.lists(st.integers(1, 8), min_size=2, max_size=3)))
    random = np.random.default_rng(draw(st.integers(0, 9999)))
    levels = random.integers(1, 1 + draw(st.integers(1, LEVELS)), shape)
    labels = random.choice(
        [0, 1, 5], shape, p=draw(st.sampled_from([(0, 1, 0), (0.1, 0.8, 0.1), (0.4, 0.3, 0.3)]))
    )
    labels.flat[0] = 1
    kept = random.random(shape) < draw(st.sampled_from([0.8, 1]))
    kept.flat[0] = True
    wrap = draw(st.sampled_from([(), (), (), (0,), (1,), tuple(range(len(shape)))]))
    return levels, labels, kept, wrap, draw(st.integers(1, 2)), draw(st.integers(0, 1))


@pytest.mark.parametrize("name", ["numpy", "cuda"])
def test_counts_in_any_regions(name, request):
    if name == "cuda":
        request.getfixturevalue("cupy")

    @settings(
        max_examples=120 if name == "numpy" else 8,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    @given(scenes())
    def check(scene):
        levels, labels, kept, wrap, distance, tolerance = scene
        names, regions = regions_of(levels, labels, name, wrap)
        box = tuple(slice(0, n) for n in regions.batch.shape)
        regions = regions.keeping(regions.outline.gather(regions.backend.asarray(kept), box))
        offsets = [(0, 1, -1), (0, 0, 1), (-1, 1, 1) if levels.ndim == 3 else (0, -1, 0)]
        far = [*offsets, (0, 3, -2), (0, 0, 20)]
        pairs, runs = regions.pairs(tuple(zip(far))), regions.runs(tuple(zip(offsets)))
        zones, distances = regions.zones(), regions.distance_zones()
        dependences, (tones, differences) = regions.dependences(distance, tolerance), regions.tones(distance)
        for number, label in enumerate(names):
            own = [levels * (labels == label) * kept]
            for k, offset in enumerate(far):
                counts = naive.glcm.matrix(own[0], LEVELS, offset[-levels.ndim :], wrap)
                assert cells(pairs, number * len(far) + k) == occupied(
                    np.triu(counts) - np.diag(counts.diagonal() // 2)
                )
            for k, counts in enumerate(
                naive.glrlm.matrices(own, LEVELS, [o[-levels.ndim :] for o in offsets], wrap)[0]
            ):
                assert cells(runs, number * len(offsets) + k) == occupied(counts)
            assert cells(zones, number) == occupied(naive.glszm.matrices(own, LEVELS, wrap)[0])
            assert cells(distances, number) == occupied(
                naive.gldzm.matrices(own, LEVELS, wrap, [labels == label])[0]
            )
            assert cells(dependences, number) == occupied(
                naive.ngldm.matrices(own, LEVELS, distance, tolerance, wrap)[0]
            )
            counts, sums = naive.ngtdm.matrices(own, LEVELS, distance, wrap)[0].T
            assert cells(tones, number) == occupied(counts)
            assert cells(tones, number, differences) == pytest.approx(
                {key: sums[key[0] - 1] for key in occupied(counts)}
            )

    check()


def test_long_and_empty_pieces(backend):
    home = gputex.backends.choosing.resolve(backend)
    lengths, values = np.array([0, 3, 9000, 0, 4096, 1, 0]), np.random.default_rng(0).normal(size=13100)
    pieces, each = Segments.of_lengths(home.asarray(lengths)), np.split(values, lengths.cumsum()[:-1])
    sums = to_host(pieces.sums(home.asarray(values)))
    assert_allclose(sums, [own.sum() for own in each], rtol=1e-12)
    assert to_host(Segments(home.asarray(np.array([0, 3]))).sums(home.asarray(values[:3]))) == sums[1]
    least, greatest = map(to_host, pieces.extremes(home.asarray(values)))
    assert_array_equal(least, [own.min(initial=np.inf) for own in each])
    assert_array_equal(greatest, [own.max(initial=-np.inf) for own in each])


def test_sums_over_pairs_of_entries_in_several_batches(backend, monkeypatch):
    monkeypatch.setitem(BATCH_BYTES, backend, 512 * 7)
    home = gputex.backends.choosing.resolve(backend)
    lengths, counts = np.array([0, 9, 1, 5, 0]), np.arange(1.0, 16)
    tally = Tally(Segments.of_lengths(home.asarray(lengths)), (), home.asarray(counts))
    expected = [np.triu(np.outer(own, own**2), 1).sum() for own in np.split(counts, lengths.cumsum()[:-1])]
    assert_array_equal(
        to_host(tally.pair_total(lambda i, j: tally.counts[i] * tally.counts[j] ** 2)), expected
    )


def test_parts_and_threads_change_no_bit(monkeypatch):
    random = np.random.default_rng(0)
    scan, labels = (
        random.normal(size=(9, 30, 40)),
        random.integers(0, 9, (3, 5, 5)).repeat(3, 0).repeat(6, 1).repeat(8, 2),
    )
    expected = gputex.measure(
        scan, ["glcm_all", "glrlm_all", "stats"], labels=labels, ndim=3, backend="numpy"
    )
    monkeypatch.setitem(BATCH_BYTES, "numpy", 32 * 1500)
    monkeypatch.setenv("GPUTEX_THREADS", "3")
    table = gputex.measure(scan, ["glcm_all", "glrlm_all", "stats"], labels=labels, ndim=3, backend="numpy")
    assert_frame_equal(table, expected, check_exact=True)


def test_only_the_boxes_of_the_regions_are_read():
    class Sizes(Counted):
        def __getitem__(self, index):
            self.reads += self.array[index].size
            return self.array[index]

    scan, labels = (
        Sizes(np.random.default_rng(0).integers(0, 999, (40, 200, 200))),
        np.zeros((40, 200, 200), np.uint8),
    )
    labels[1:4, 5:9, 10:15], labels[-3:, -4:, -5:] = 1, 2
    table = gputex.measure(scan, ["glcm", "stats"], labels=labels, ndim=3, backend="numpy")
    assert scan.reads == 120
    assert_allclose(table["stats_mean"], [scan.array[labels == label].mean() for label in (1, 2)])


@pytest.mark.parametrize(
    "options", [{"ndim": 3}, {"slices": "mean"}, {"ndim": 3, "filters": gputex.LoG(1.0), "resample": 2}]
)
def test_a_call_lets_go_of_its_image_at_once(options):
    scan = np.random.default_rng(0).normal(size=(6, 9, 9))
    gputex.measure(scan, "ibsi", labels=scan > -1, spacing=(1, 1, 1), backend="numpy", **options)
    gc.disable()
    try:
        image = weakref.ref(scan := scan.copy())
        gputex.measure(scan, "ibsi", labels=scan > -1, spacing=(1, 1, 1), backend="numpy", **options)
        del scan
        assert image() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("count", [2, 32, 127, 128, 300])
def test_pairs_of_large_and_small_regions_at_any_number_of_levels(count):
    random, shape = np.random.default_rng(count), (90, 2100)  # rows are longer than one list of pairs
    levels = random.integers(1, count + 1, shape)
    labels = np.where(random.random(shape) < 0.001, 2, 1)
    labels[20:25, 30:50], labels[-1, -3:] = 3, 4
    names, regions = regions_of(levels, labels, "numpy", count=count)
    offsets = [(0, 0, 1), (0, -1, 1), (0, 2, -17)]
    tally = regions.pairs(tuple(zip(offsets)))
    for owner, (label, (_, y, x)) in enumerate(itertools.product(names, offsets)):
        own = np.pad(levels * (labels == label), 17)
        ends = np.sort([own.ravel(), np.roll(own, (y, x), (0, 1)).ravel()], axis=0)
        assert cells(tally, owner) == Counter(zip(*ends[:, ends[0] > 0].tolist(), strict=True))
