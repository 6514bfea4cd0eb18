"""Size zones, distance zones, dependence and tone difference: as maps, for regions, and as matrices."""

import numpy as np
import pytest
from hypothesis import given

import gputex
from tests import naive
from tests.engine.expected import assert_maps, assert_table, check_extract
from tests.engine.scenes import FULL_RANGE, KINDS, patchwork, quick, scenes, speckle, spots, texture
from tests.naive import gldzm
from tests.naive.pixels import window_at

MAPPED = ["glszm", "ngtdm", "ngldm"]
EVERY = ["glszm", "gldzm", "ngtdm", "ngldm"]


def oracle_row(slices_of_levels, levels=32, **settings):
    rows = (getattr(naive, family).region(slices_of_levels, levels, **settings) for family in EVERY)
    return {name: value for row in rows for name, value in row.items()}


def test_every_texture(backend):
    image = patchwork((14, 75))  # wider than a vector of windows
    check_extract(backend, image, MAPPED, at=spots(image.shape, 120))


@quick
@given(scene=scenes(most=12))
def test_any_shape_mask_and_where(backend, scene):
    image, mask, where = scene
    check_extract(backend, image, MAPPED, mask=mask, where=where, value_range=FULL_RANGE)


def test_a_wrapped_volume_with_holes(backend):
    volume = patchwork((5, 6, 15))
    settings = {"window": 5, "mask": speckle(volume.shape, 0.7), "wrap": (0, 2)}
    check_extract(backend, volume, MAPPED, at=spots(volume.shape, 40), **settings)


def test_other_settings_in_a_large_window(backend):
    image, window = patchwork((19, 30)), (19, 21)
    mask, at = speckle(image.shape, 0.4) | (np.arange(30) > 8), spots(image.shape, 12)
    families = ["glszm", gputex.NGTDM(distance=2, isolated=True), gputex.NGLDM(distance=2, tolerance=3)]
    maps = gputex.extract(image, families, window=window, levels=256, mask=mask, where=at, backend=backend)
    given = (naive.quantise(image, 256, mask=mask), 256, window)
    expected = naive.glszm.maps(*given, where=at) | naive.ngtdm.maps(*given, 2, where=at, isolated=True)
    assert_maps(maps, expected | naive.ngldm.maps(*given, 2, 3, where=at))


@pytest.mark.parametrize("kind", KINDS[::3])
def test_the_largest_window(kind):
    image, at = texture(kind, (127, 127)), np.zeros((127, 127), bool)
    at[63, 63] = True
    check_extract("numpy", image, MAPPED, window=127, levels=256, where=at)


def test_a_zone_that_winds_through_the_window(backend):
    image = np.zeros((11, 11), np.uint8)
    image[:, ::2] = image[0, 1::4] = image[-1, 3::4] = 255
    maps = check_extract(backend, image, MAPPED, at=spots(image.shape, 5))
    assert maps["glszm_zp"][5, 5] == pytest.approx(6 / 121)


def test_a_few_features_count_no_histograms(backend):
    image, names = patchwork((5, 12)), ["glszm_lze", "ngldm_ldhge", "glszm_size_variance"]
    maps, every = (gputex.extract(image, asked, backend=backend) for asked in (names, MAPPED))
    for name in names:
        np.testing.assert_array_equal(maps[name], every[name])


def test_a_pixel_without_neighbours():
    image = np.array([[7, 0, 200, 100]], np.uint8)
    settings = {"mask": image > 0, "backend": "numpy"}
    assert np.isnan(gputex.extract(image, "ngtdm", window=3, **settings).array[:, 0, 0]).all()
    counted = gputex.extract(image, gputex.NGTDM(isolated=True), window=3, **settings)
    assert counted.array[:, 0, 0].tolist() == [1e6, 0, 0, 0, 0]


def test_tiles_change_no_bit(monkeypatch):
    image = patchwork((40, 90))
    settings = {"mask": speckle(image.shape, 0.9), "backend": "numpy"}
    expected = gputex.extract(image, MAPPED, **settings).array
    monkeypatch.setattr("gputex.backends.cpu.backend.CpuBackend.tile_pixels", lambda *_: 300)
    np.testing.assert_array_equal(gputex.extract(image, MAPPED, **settings).array, expected)


def test_labelled_regions(backend):
    image, labels = patchwork((14, 30)), np.arange(30) // 8 * speckle((14, 30), 0.9)
    labels[0, 0] = 9  # one pixel, with no neighbour
    grid = naive.quantise(image)
    rows = [{"frame": 0, "label": label} | oracle_row([grid * (labels == label)]) for label in (1, 2, 3, 9)]
    assert_table(gputex.measure(image, EVERY, labels=labels, backend=backend), rows)


@pytest.mark.parametrize("slices", ["mean", "merge", None])
def test_ibsis_aggregations(slices):
    volume, mask = patchwork((5, 9, 20)), speckle((5, 9, 20), 0.95)
    mask[1] = False
    grid = naive.quantise(volume, mask=mask)
    table = gputex.measure(volume, EVERY, mask=mask, **({"slices": slices} if slices else {"ndim": 3}))
    assert_table(table, [{"frame": 0} | oracle_row(list(grid) if slices else [grid], slices=slices)])


def test_other_settings_in_a_region(backend):
    image, mask = patchwork((12, 20)), speckle((12, 20), 0.12)
    families = [gputex.NGTDM(distance=2, isolated=True), gputex.NGLDM(distance=2, tolerance=3)]
    grid = [naive.quantise(image, mask=mask)]
    row = naive.ngtdm.region(grid, 32, 2, isolated=True)
    assert row != naive.ngtdm.region(grid, 32, 2)
    table = gputex.measure(image, families, mask=mask, backend=backend)
    assert_table(table, [{"frame": 0} | row | naive.ngldm.region(grid, 32, 2, 3)])


@pytest.mark.parametrize("family", EVERY)
def test_matrices(backend, family):
    frames, oracle = patchwork((2, 12, 20)), getattr(naive, family).matrices
    grids, points = naive.quantise(frames), [(0, 0, 3), (1, 6, 14)]
    cases = [({}, list(grids))]
    if family in MAPPED:
        cases.append(({"points": points}, [window_at(grids[frame], at, 11) for frame, *at in points]))
    for settings, regions in cases:
        counts = gputex.matrices(frames, family, backend=backend, **settings)
        np.testing.assert_allclose(counts, oracle(regions, 32), rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize("family", ["glcm", "glrlm"])
def test_weighted_offsets(backend, family):
    image, weights, oracle = patchwork((9, 20)), [1, 0.25, 1e-3, 2], getattr(naive, family)
    matrix = np.tensordot(weights, gputex.matrices(image, family, backend="numpy")[0], 1)
    asked = getattr(gputex, family.upper())("all", aggregate="merge", weights=weights)
    assert_table(gputex.measure(image, asked, backend=backend), [{"frame": 0} | oracle.features(matrix)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gputex.extract(np.eye(4), "gldzm"), "gldzm describes whole regions and has no maps"),
        (lambda: gputex.matrices(np.eye(4), "gldzm", points=[(0, 0)]), "leave out points"),
        (lambda: gputex.NGTDM(distance=0), "distance must be from 1"),
        (lambda: gputex.NGLDM(tolerance=0.5), "tolerance must be a whole number"),
        (lambda: gputex.NGLDM(tolerance=-1), "tolerance must be a number of levels from 0"),
        (lambda: gputex.extract(np.ones((8,) * 3), gputex.NGLDM(distance=3), ndim=3), "2 in a volume"),
        (lambda: gputex.GLCM(weights=[1, 1, 1, 1]), "need aggregate='merge'"),
        (lambda: gputex.measure(np.eye(4), gputex.GLCM(aggregate="merge", weights=[1])), "4 offsets, but 1"),
        (lambda: gputex.extract(np.eye(4), gputex.GLCM(aggregate="merge", weights=[1] * 4)), "for regions"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(gputex.InputError, match=message):
        call()


@pytest.mark.parametrize("layer", ["labels", "mask"])
@pytest.mark.parametrize("options", [{"ndim": 3}, {"slices": "mean"}, {"slices": "merge"}])
def test_a_missing_value_is_no_edge_for_distance_zones(backend, layer, options):
    random = np.random.default_rng(3)
    levels, drawn = (
        random.integers(1, 7, (7, 12, 12)),
        np.pad(np.ones((5, 9, 10), bool), [(1, 1), (1, 2), (1, 1)]),
    )
    holes = random.random(levels.shape) < 0.1
    holes[2] = True
    options = options | {layer: drawn, "levels": 6, "value_range": (1, 7), "backend": backend}
    image, counted = np.where(holes, np.nan, levels), levels * (drawn & ~holes)
    if "ndim" in options:
        expected = gldzm.region(counted[None], 6, outlines=drawn[None])
    else:
        full = counted.any(axis=(1, 2))
        expected = gldzm.region(counted[full], 6, options["slices"], outlines=drawn[full])
    found = gputex.measure(image, "gldzm", **options)
    np.testing.assert_allclose(found[gldzm.ALL].iloc[0], [expected[name] for name in gldzm.ALL], rtol=1e-6)
    # A filter that changes nothing, and a value that re-segmenting leaves out.
    image[tuple(np.argwhere(holes & drawn)[0])] = 99
    same = gputex.measure(image, "gldzm", filters=gputex.Mean(1), resegment=(0, 9), **options)
    np.testing.assert_allclose(same.iloc[0, -16:].astype(float), found.iloc[0, -16:].astype(float))
