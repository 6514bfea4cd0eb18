"""Shape in 3D and 2D."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from skimage import measure as peer

import gputex
from gputex.backends.cpu.ellipsoids import least_ellipsoids
from gputex.core.errors import InputError
from gputex.features.shape import autocorrelation
from gputex.features.shape.open_mesh import OpenMesh
from tests.naive import shape as oracle
from tests.naive.histogram import peaks

SPACING = (2.1, 0.9, 0.7)
BOX = ["shape_volume_density_ombb", "shape_area_density_ombb"]


def blob(seed, shape=(7, 9, 11), sigma=1.2):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma) > 0


def row_of(inside, features="shape", spacing=SPACING, **options):
    table = gputex.measure(
        inside * 1.0, features, labels=inside, ndim=3, spacing=spacing, channel_axis=None, **options
    )
    return table.iloc[0, 2:]


def assert_row(row, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(
            row[name], value, 1e-4 if "mvee" in name or "moran" in name else 1e-6, 1e-9, err_msg=name
        )


def scene():
    labels = np.zeros((7, 9, 17), int)
    labels[..., :11] = blob(0) + 2 * (~blob(0) & blob(1, sigma=0))
    labels[3, 4, 13], labels[0, :3, 12:16], labels[6, 8, 12:] = 3, 4, 5  # a point, a plate and a rod
    labels[range(1, 6), range(4, 9), range(16, 11, -1)] = 6
    return np.random.default_rng(0).normal(5, 2, labels.shape) + np.arange(17), labels


def test_volumes_agree_with_the_oracle(backend):
    image, labels = scene()
    table = gputex.measure(image, "shape_all", labels=labels, ndim=3, spacing=SPACING, backend=backend)
    assert table.shape == (6, 2 + 29)
    for label, row in table.set_index("label").iterrows():
        expected = oracle.solid(image, labels == label, np.diag(SPACING))
        assert {*expected, *BOX, "frame"} == set(row.index)
        assert_row(row, expected)


def test_every_case_of_a_cube(backend):
    labels = np.zeros((2, 2, 3 * 255), int)
    for case in range(1, 256):
        labels[..., 3 * case - 3 : 3 * case - 1] = case * np.unpackbits(np.uint8(case)).reshape(2, 2, 2)
    names = ["shape_volume", "shape_area", "shape_volume_density_hull"]
    table = gputex.measure(labels, names, labels=labels, ndim=3, spacing=SPACING, backend=backend)
    for case, row in table.set_index("label").iterrows():
        triangles, shares = oracle.mesh(labels[..., 3 * case - 3 : 3 * case - 1] > 0)
        triangles = triangles * SPACING
        volume = shares @ np.linalg.det(triangles) / 6
        expected = (
            volume,
            shares @ oracle._area(triangles),
            volume / ConvexHull(triangles.reshape(-1, 3)).volume,
        )
        assert_row(row, dict(zip(names, expected, strict=True)))


def test_a_smooth_surface_is_that_of_scikit_image():
    inside = np.linalg.norm((np.indices((15, 22, 26)).T - (7.2, 10.4, 12.1)) / (6, 9, 11), axis=-1).T < 1
    vertices, faces, *_ = peer.marching_cubes(inside * 1.0, 0.5, spacing=SPACING, method="lorensen")
    row = row_of(inside)
    assert row["shape_area"] == pytest.approx(peer.mesh_surface_area(vertices, faces), 1e-6)
    assert row["shape_volume"] == pytest.approx(abs(np.linalg.det(vertices[faces]).sum()) / 6, 1e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([0, 0.8, 2]), st.permutations(range(3)), st.integers(0, 2))
def test_how_the_axes_are_stored_changes_nothing(seed, sigma, order, flipped):
    inside = blob(seed, sigma=sigma)
    inside[3:5, 4:6, 5:7] = True
    turned = np.pad(np.flip(inside, flipped).transpose(order), [(2, 0), (0, 1), (5, 0)])
    row, other = row_of(inside), row_of(turned, spacing=tuple(np.take(SPACING, order)))
    np.testing.assert_allclose(other.drop(BOX), row.drop(BOX), 1e-4, 1e-9)
    densities = row[[f"shape_volume_density_{name}" for name in ("aabb", "ombb", "hull")]]
    assert (np.diff([*densities, 1]) > -1e-9).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_least_box_is_as_small_as_a_search_finds(seed):
    turned = Rotation.random(random_state=seed).apply(np.argwhere(np.ones((21, 21, 21))) - 10) / (9, 5, 3)
    inside = (np.linalg.norm(turned, [np.inf, 1.3][seed % 2], axis=1) < 1).reshape(21, 21, 21)
    points = next(oracle.mesh(inside)).reshape(-1, 3) * SPACING
    row = row_of(inside)
    least = oracle.least_box_volume(points[ConvexHull(points).vertices])
    assert row["shape_volume"] / row[BOX[0]] == pytest.approx(least, 0.01)


@pytest.mark.parametrize("seed", [8, 13, 16, 22])
def test_the_least_box_of_scattered_foci(seed):
    inside = np.zeros((40, 40, 40), bool)
    inside[tuple(np.random.default_rng(seed).integers(0, 40, (3, 4)))] = True
    points = ((np.argwhere(inside)[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2) * SPACING).reshape(
        -1, 3
    )
    row = row_of(inside)
    assert row["shape_volume"] / row[BOX[0]] < 1.005 * oracle.least_box_volume(points)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 9999), st.integers(0, 800), st.tuples(*[st.sampled_from([0.3, 1.0, 40.0, 900.0])] * 3))
def test_the_least_ellipsoid_of_points_on_and_in_a_known_one(seed, count, semi_axes):
    random = np.random.default_rng(seed)
    around = random.normal(size=(count, 3))
    around *= random.choice([0.5, 0.9999, 1], (count, 1)) / np.linalg.norm(around, axis=1, keepdims=True)
    points = np.concatenate([around, np.eye(3), -np.eye(3)]) * semi_axes  # an octahedron fixes the ball
    points = Rotation.random(random_state=seed).apply(points) + 500
    (form,) = least_ellipsoids(np.array([0, len(points)]), points)
    np.testing.assert_allclose(np.sqrt(3 / np.linalg.eigvalsh(form))[::-1], sorted(semi_axes), rtol=1e-5)


def test_the_least_box_of_a_block_is_the_block():
    row = row_of(np.ones((5, 8, 9), bool))
    np.testing.assert_allclose(row[BOX], row[["shape_volume_density_aabb", "shape_area_density_aabb"]])


@pytest.mark.parametrize("shape", [(7, 9, 11), (1, 20, 17), (6, 2, 31)])
def test_transforms_give_the_sums_over_pairs(backend, monkeypatch, shape):
    monkeypatch.setattr(autocorrelation, "_FFT_START", -1e9)
    monkeypatch.setattr(autocorrelation, "_SLAB_CELLS", dict.fromkeys([True, False], 1000))
    labels = 1 + blob(2, shape)
    image = 1e6 + ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 1)
    table = gputex.measure(
        image, ["shape_moran_i", "shape_geary_c"], labels=labels, ndim=3, spacing=SPACING, backend=backend
    )
    for label, *found in table.iloc[:, 1:].to_numpy():
        expected = oracle.autocorrelations(np.argwhere(labels == label) * SPACING, image[labels == label])
        np.testing.assert_allclose(found, list(expected.values()), 1e-5, 1e-6)


@pytest.mark.parametrize("transform_cost", [-1e9, 1e9])
def test_a_tilted_gantry_shears_the_shape(backend, monkeypatch, transform_cost):
    monkeypatch.setattr(autocorrelation, "_FFT_START", transform_cost)
    image, inside, affine = scene()[0][..., :11], blob(3), np.diag([*SPACING[::-1], 1])
    affine[1, 2] = 0.8
    opened = (nibabel.Nifti1Image(own.T * 1.0, affine) for own in (image, inside))
    row = gputex.measure(
        next(opened), ["shape_all", "peaks"], labels=next(opened), ndim=3, backend=backend
    ).iloc[0]
    assert_row(row, oracle.solid(image, inside, affine[2::-1, 2::-1]))
    assert_row(row, peaks(image, inside, affine[2::-1, 2::-1]))


def test_no_row_depends_on_another(backend):
    image, labels = scene()
    options = {"features": ["shape_all", "peaks"], "ndim": 3, "spacing": SPACING, "backend": backend}
    together = gputex.measure([image + 1, image], labels=labels, **options)
    alone = gputex.measure(image, labels=2 * (labels == 2), **options)
    np.testing.assert_array_equal(together.iloc[7, 1:], alone.iloc[0, 1:])


def test_cells_agree_with_the_oracle(backend):
    image, labels = scene()
    table = gputex.measure(image, "shape", labels=labels, spacing=SPACING[1:], backend=backend)
    for (frame, label), row in table.set_index(["frame", "label"]).iterrows():
        expected = oracle.plane(labels[frame] == label, SPACING[1:])
        assert list(row.index) == list(expected)
        assert_row(row, expected)


def test_slices_that_are_pooled_have_the_shape_of_their_volume():
    image, labels = scene()
    options = {"labels": labels, "spacing": SPACING}
    volume = gputex.measure(image, "shape_all", ndim=3, **options)
    for slices in ("mean", "merge"):
        pd.testing.assert_frame_equal(gputex.measure(image, "shape_all", slices=slices, **options), volume)
    each, mean = (gputex.measure(image, "shape2d_area", slices=way, **options) for way in ("each", "mean"))
    np.testing.assert_allclose(mean["shape2d_area"], each.groupby("label")["shape2d_area"].mean())


def test_an_outline_without_valid_pixels_gives_nan(backend):
    image, labels = scene()
    image[np.isin(labels, (1, 4, 6))] = np.nan
    table = gputex.measure(image, "shape_all", labels=labels, ndim=3, spacing=1, backend=backend)
    assert table.iloc[:, 2:].isna().all(axis=1).tolist() == [True, False, False, True, False, True]


@pytest.mark.parametrize("features", ["shape_all", "shape2d"])
@pytest.mark.parametrize("layers", [("labels",), ("mask",), ("labels", "mask")])
def test_a_missing_value_makes_no_hole_in_the_shape(backend, features, layers):
    image, labels = scene()
    given = {"labels": labels % 3, "mask": blob(5, labels.shape, 2)}
    options = {"slices": "mean", "spacing": SPACING, "backend": backend} | {own: given[own] for own in layers}
    holes = np.random.default_rng(1).random(image.shape) < 0.2
    expected = gputex.measure(np.where(holes, 99, image), features, resegment=(-50, 50), **options)
    for resegment in (None, (-50, 50)):
        found = gputex.measure(np.where(holes, np.nan, image), features, resegment=resegment, **options)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_without_an_outline_the_valid_pixels_are_the_shape():
    table = gputex.measure(np.where(blob(0), 1, np.nan), "shape", ndim=3, spacing=SPACING)
    np.testing.assert_array_equal(table.iloc[0, 1:], row_of(blob(0)))


def test_one_spacing_serves_a_volume_whose_slices_are_pooled():
    table = gputex.measure(np.ones((2, 5, 5)), "shape_voxel_volume", slices="mean", spacing=2)
    assert table["shape_voxel_volume"].item() == 400


def test_resegmenting_changes_the_intensities_and_not_the_outline(backend):
    image, labels = scene()
    options = {"ndim": 3, "spacing": SPACING, "resegment": (6, 12), "backend": backend}
    table = gputex.measure(image, "shape_all", labels=labels * np.isin(labels, (1, 3)), **options)
    assert_row(
        table.iloc[0],
        oracle.solid(image, labels == 1, np.diag(SPACING), (labels == 1) & (abs(image - 9) <= 3)),
    )
    lost = table.columns[table.iloc[1].isna()]
    assert {"shape_centre_shift", "shape_integrated_intensity"} < set(lost)
    assert "shape_volume" not in lost


def test_without_a_spacing_shape_is_in_pixels_and_says_so():
    with pytest.warns(UserWarning, match="no spacing, so shape is in pixels"):
        assert row_of(np.ones((2, 5, 5), bool), spacing=None)["shape_voxel_volume"] == 50


@pytest.mark.parametrize(
    ("features", "options", "cause"),
    [
        ("shape_volume", {}, "describes a volume"),
        ("shape2d", {"ndim": 3}, "2D only"),
        ("shape2d", {"slices": "merge"}, "cannot be merged"),
        ("shape", {"wrap": -1}, "wrapped axis"),
    ],
)
def test_refusals(features, options, cause):
    with pytest.raises(InputError, match=cause):
        gputex.measure(np.ones((2, 15, 15)), features, spacing=1, **options)


@pytest.mark.parametrize("case", ["brain1", "breast1"])
def test_pyradiomics_values(data_dir, case):
    folder = data_dir / "pyradiomics"
    expected = pd.read_csv(folder / "expected.csv").query(f"case == '{case}' and parameters == 'plain'")
    expected = dict(zip(expected["feature"].str.removeprefix("original_"), expected["value"], strict=True))
    features = ["shape", "stats_all", "histogram", OpenMesh()]
    row = gputex.measure(
        folder / f"{case}_image.nrrd", features, labels=folder / f"{case}_label.nrrd", ndim=3, bin_width=25
    ).iloc[0]
    theirs = [
        "MeshVolume",
        "SurfaceArea",
        *(f"Maximum2DDiameter{plane}" for plane in ("Slice", "Column", "Row")),
    ]
    np.testing.assert_allclose(row.iloc[-5:], [expected[f"shape_{name}"] for name in theirs], 1e-7)
    count = expected["shape_VoxelVolume"] / np.prod(gputex.read(folder / f"{case}_image.nrrd").spacing)
    row[row.index.str.endswith("_axis")] *= np.sqrt((count - 1) / count)
    row["stats_kurtosis"] += 3
    ours = gputex.catalogue().dropna(subset="pyradiomics").set_index("pyradiomics")["name"]
    shared = [name for name in expected if name in ours and ours[name] in row]
    assert len(shared) == 28
    for name in shared:
        of_mesh = any(part in name for part in ("Mesh", "Surface", "Sphericity"))
        assert row[ours[name]] == pytest.approx(expected[name], 1e-3 if of_mesh else 1e-6), name
