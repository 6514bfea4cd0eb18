import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gputex
from gputex.backends.choosing import resolve
from gputex.backends.memory import to_host
from gputex.ivus import PlaqueClassifier, PolarGrid, compare, read_labels, read_plaque
from gputex.ivus.comparison import plan_folds
from gputex.ivus.echo import echo_features
from gputex.ivus.tissues import COLOURS, rule_out_by_grey

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw media")


def accuracy(found, labels):
    return (found == labels)[labels > 0].mean()


def test_the_subpackage_loads_at_first_use():
    code = "import sys, gputex; assert 'gputex.ivus' not in sys.modules; print(gputex.ivus.Catheter(1, 2))"
    assert "row=1" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_default_labels_every_plaque_pixel_and_nothing_else(model, phantom):
    labels = phantom.labels[1::2]
    found = model.predict(phantom.frames[1::2], where=labels > 0)
    assert found.dtype == np.uint8
    assert np.array_equal(found > 0, labels > 0)
    assert accuracy(found, labels) > 0.9


@pytest.mark.parametrize(
    ("recipe", "features"),
    [("intensity", 1), ("glcm", 14), ("lbp", 15), ("glrlm", 22), ("mrl", 54), ("rwpt", 32)],
)
def test_the_chapters_recipes(phantom, tmp_path, recipe, features):
    frame, labels = phantom.frames[2], phantom.labels[2]
    model = PlaqueClassifier(recipe, samples=300, backend="numpy").fit(frame, labels)
    assert len(model.model_.feature_names_) == features
    assert model.model_.features_.wrapped == (False, True, False)
    found = model.predict(frame, labels > 0)
    assert np.array_equal(found > 0, labels > 0)
    assert gputex.evaluate(labels, found).kappa.value > 0.2
    model.save(tmp_path / "model.gputex")
    assert np.array_equal(
        gputex.load(tmp_path / "model.gputex").set_params(backend="cpu").predict(frame, labels > 0), found
    )


@pytest.mark.parametrize("recipe", ["default", "intensity", "lbp"])
def test_models_of_the_first_release_predict_as_they_did(recipe):
    folder = Path(__file__).with_name("release_0_1")
    saved = np.load(folder / "predictions.npz")
    model = gputex.load(folder / f"{recipe}.gputex").set_params(backend="numpy")
    assert np.array_equal(model.predict(saved["frames"], saved["plaque"]), saved[recipe])


def test_any_value_but_zero_is_plaque(model, phantom):
    frame, plaque = phantom.frames[1], phantom.labels[1] > 0
    assert np.array_equal(model.predict(frame, plaque * np.uint8(255)), model.predict(frame, plaque))


def test_a_model_that_never_saw_media_warns_of_a_whole_wall(phantom, walled):
    old = gputex.load(Path(__file__).with_name("release_0_1") / "default.gputex")
    for outline in (walled.contours, walled.labels > 0):
        with pytest.warns(UserWarning, match="never saw media"):
            old.predict(walled.frames, outline)
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(old.predict(walled.frames, COLOURS[walled.labels]) > 0, walled.labels % 4 > 0)


@pytest.mark.parametrize("recipe", ["default", "intensity"])
def test_the_media_is_a_class_of_any_whole_wall(walled, tmp_path, recipe):
    frames, labels = walled.frames, walled.labels
    PlaqueClassifier(recipe, samples=3000).fit(frames[::2], COLOURS[labels[::2]]).save(tmp_path / "m.gputex")
    model = gputex.load(tmp_path / "m.gputex")
    assert model.classes_.tolist() == [1, 2, 3, 4]
    for outline in (walled.contours, labels > 0, labels):
        found = model.predict(frames, outline)
        for one, other in ((found == 4, labels == 4), (labels == 4, found == 4)):  # to within a pixel
            assert not (one & ~ndimage.binary_dilation(other, np.ones((1, 3, 3)))).any()
    crescent = (labels % 4 > 0) & (np.arange(128) < 70)
    assert np.array_equal(model.predict(frames, crescent) % 4 > 0, crescent)


def test_gain_does_not_move_the_shares(model, phantom):
    def shares(gain):
        frames = np.rint(phantom.frames * gain).clip(0, 255).astype(np.uint8)
        return np.bincount(model.predict(frames, phantom.labels).ravel())[1:] / (phantom.labels > 0).sum()

    np.testing.assert_allclose([shares(0.8), shares(1.2)], [shares(1.0)] * 2, atol=0.005)


def test_four_tissues_keep_the_rare_ones_share(phantom):
    rare = np.random.default_rng(0).random(phantom.labels.shape) < 0.1
    labels = np.where((phantom.labels == 1) & ~rare, 5, phantom.labels).astype(np.uint8)
    found = PlaqueClassifier(tissues=4).fit(phantom.frames, labels).predict(phantom.frames, labels)
    np.testing.assert_allclose(np.bincount(found.ravel()), np.bincount(labels.ravel()), rtol=0.1)
    assert PlaqueClassifier(samples=300).fit(phantom.frames, labels).classes_.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="no pixel is labelled fibrous"):
        PlaqueClassifier(tissues=4).fit(phantom.frames, phantom.labels)
    shown = repr(compare(phantom.frames, labels, recipes=[], hold_out=1, samples=300, tissues=4))
    assert "FF: fibro-fatty" in shown
    assert "FI sens" in shown


def test_corners_are_labelled_and_the_dead_zone_is_not(model, phantom):
    found = model.predict(phantom.frames[0], np.ones((128, 128), bool), catheter=(63.5, 63.5, 10))
    assert np.array_equal(found > 0, np.hypot(*(np.indices((128, 128)) - 63.5)) >= 10)


def test_features_know_neither_the_angle_nor_the_other_frames(phantom):
    grid = PolarGrid((128, 128), phantom.catheter, "numpy")
    frames, plaque = phantom.frames[2:4], phantom.labels[2:4] > 0
    plaque[0, 0, 0] = True  # the other frame now needs rays of full length
    rows, columns = np.nonzero(plaque[1])
    upright = echo_features(grid, frames, plaque, (np.ones_like(rows), rows, columns))
    turned = [np.rot90(each[1:], axes=(1, 2)) for each in (frames, plaque)]
    alone = echo_features(grid, *turned, (np.zeros_like(rows), 127 - columns, rows))
    np.testing.assert_allclose(alone, upright, atol=1e-3)


@pytest.mark.parametrize("recipe", ["default", "intensity"])
def test_gpu_frames_train_and_give_gpu_labels(cupy, recipe):
    frames, labels, *_ = gputex.ivus.simulate(1, size=96)
    model = PlaqueClassifier(recipe, samples=500, postprocess=True, backend="numpy").fit(frames, labels)
    expected = model.predict(frames, labels > 0)
    found = model.set_params(backend="auto").predict(cupy.asarray(frames), cupy.asarray(labels > 0))
    assert isinstance(found, cupy.ndarray)
    assert accuracy(to_host(found), expected) > 0.995
    if recipe == "default":
        model.fit(cupy.asarray(frames), cupy.asarray(labels))
        assert accuracy(model.set_params(backend="cuda").predict(frames, labels > 0), expected) > 0.95


def test_post_processing_takes_the_best_class_that_the_grey_allows(backend):
    engine = resolve(backend)
    grey = engine.asarray(np.array([29, 30, 49, 50, 150, 151, 200, 201], np.uint8))

    def chosen(scores, classes):
        table = engine.asarray(np.tile(scores, (8, 1)))
        return [
            classes[at]
            for at in rule_out_by_grey(table, grey, np.array(classes), engine.xp).argmax(1).tolist()
        ]

    assert chosen([3.0, 2.0, 1.0], [1, 2, 3]) == [1, 1, 1, 1, 1, 2, 2, 3]
    assert chosen([1.0, 2.0, 3.0], [1, 2, 3]) == [1, 2, 2, 3, 3, 3, 3, 3]
    assert chosen([1.0, 2.0], [1, 2]) == [1, 2, 2, 2, 2, 2, 2, 2]


def test_post_processing_can_be_switched(phantom):
    frame, labels = phantom.frames[2], phantom.labels[2]
    model = PlaqueClassifier("lbp", samples=300, lda=True, backend="numpy").fit(frame, labels)
    bright = (frame > 150) & (labels > 0)
    assert 1 not in model.predict(frame, bright)
    assert 1 in model.set_params(postprocess=False).predict(frame, bright)


def test_lists_contours_and_other_dtypes(model, phantom):
    plaque = read_plaque(phantom.contours, phantom.frames)
    expected = model.predict(phantom.frames, plaque)
    assert np.array_equal(expected > 0, plaque)
    padded = [np.pad(each[1], ((0, 0), (9, 0))) for each in (phantom.frames, plaque)]
    first, second = model.predict([phantom.frames[0], padded[0]], [plaque[0], padded[1]])
    assert min(accuracy(first, expected[0]), accuracy(second[:, 9:], expected[1])) > 0.99

    floats = clone(model).set_params(value_range=(0, 1)).fit(phantom.frames[::2] / 255, phantom.labels[::2])
    assert np.array_equal(floats.predict(phantom.frames / 255, plaque), expected)
    assert np.array_equal(floats.predict(phantom.frames, plaque), expected)


def test_another_pixel_size_warns(phantom, tmp_path):
    for name, per_mm in {"fine.tif": 50, "coarse.tif": 25}.items():
        scale = {"imagej": True, "resolution": (per_mm, per_mm), "metadata": {"unit": "mm"}}
        tifffile.imwrite(tmp_path / name, phantom.frames[2], **scale)
    model = PlaqueClassifier("intensity").fit(tmp_path / "fine.tif", phantom.labels[2])
    with pytest.warns(UserWarning, match=r"pixels of 0\.02 mm, and these are 0\.04 mm"):
        model.predict(tmp_path / "coarse.tif", phantom.labels[2] > 0)


def test_partial_labels_are_learnt_at_their_depth_in_the_whole_plaque(phantom):
    frames, labels = phantom.frames[::2], phantom.labels[::2]
    dots = labels * (np.random.default_rng(0).random(labels.shape) < 0.3)
    model = PlaqueClassifier().fit(frames, dots, where=labels > 0)
    assert accuracy(model.predict(frames, labels > 0), labels - dots) > 0.95


def test_bad_input_names_the_fix(model, phantom):
    frames, labels = phantom.frames, phantom.labels
    for call, error, message in [
        (lambda: PlaqueClassifier("svm").fit(frames, labels), ValueError, "choose from intensity"),
        (lambda: PlaqueClassifier().fit(frames, labels * 0), ValueError, "label maps are empty"),
        (lambda: PlaqueClassifier().fit(frames, labels[:2]), ValueError, "the frames' shape"),
        (lambda: PlaqueClassifier().fit(frames, labels, groups=[1, 2]), ValueError, "each of the 6 frames"),
        (lambda: PlaqueClassifier().predict(frames, labels > 0), NotFittedError, "fit"),
        (lambda: model.predict(frames / 255, labels > 0), ValueError, "value_range"),
        (lambda: model.predict(np.zeros((64, 64, 3), np.uint8), labels > 0), ValueError, "grey=True"),
        (lambda: model.predict(np.zeros((64, 5000), np.uint8), labels > 0), ValueError, "crop or resize"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_blocks_keep_a_gap_and_patients_stay_whole():
    labelled = np.arange(10) != 1
    plan, _, _ = plan_folds(labelled, None, 3, 1, None)
    frames = [[np.flatnonzero(part).tolist() for part in fold] for fold in plan]
    assert frames == [[[5, 6, 7, 8, 9], [0, 2, 3]], [[0, 2, 8, 9], [4, 5, 6]], [[0, 2, 3, 4, 5], [7, 8, 9]]]
    patients = np.arange(10) % 3
    plan, _, _ = plan_folds(labelled, patients, 5, 1, None)
    assert np.array_equal(sum(fold.test for fold in plan), labelled)
    assert not any(set(patients[fold.train]) & set(patients[fold.test]) for fold in plan)
    with pytest.raises(ValueError, match="leaves no frame"):
        plan_folds(labelled, None, 2, 9, None)


def test_a_comparison_always_shows_the_baseline(phantom):
    comparison = compare(phantom.frames, phantom.labels, recipes=["default"], hold_out=2, samples=1500)
    table = comparison.table().set_index("recipe")
    assert table.index.tolist() == ["intensity", "default"]
    assert table.kappa["default"] > table.kappa["intensity"]
    assert comparison.results["default"].confusion.sum() == np.count_nonzero(phantom.labels[-2:])


def test_pullbacks_without_groups_stay_whole_and_lone_frames_keep_a_gap(phantom):
    frames, labels = phantom.frames, phantom.labels
    split = compare([frames[:2], frames[2:]], [labels[:2], labels[2:]], recipes=[], samples=300).split
    assert split.startswith("2 patients in 2 folds")
    split = compare(list(frames), list(labels), recipes=[], folds=2, samples=300).split
    assert split.startswith("6 frames in 2 blocks, with a gap of 1")


def test_the_outlines_of_labelled_patches_give_nothing_away_once_the_plaque_is_given():
    noise = np.random.default_rng(0).integers(0, 256, (8, 64, 64), np.uint8)
    labels = np.zeros_like(noise)
    for frame, label in enumerate([1, 2] * 4):  # at the same place: one tissue as a block, one as stripes
        labels[frame, 4:24:label, 12:52] = label
    settings = {"recipes": "default", "hold_out": 2, "gap": 0, "catheter": (32, 32), "samples": 1000}
    with pytest.warns(UserWarning, match="separate patches"):
        leaky = compare(noise, labels, **settings).results["default"]
    honest = compare(noise, labels, where=np.ones(noise.shape, bool), **settings).results["default"]
    assert leaky.kappa.value > 0.9
    assert abs(honest.kappa.value) < 0.2
    assert honest.confusion.sum() == np.count_nonzero(labels[-2:])


def test_the_default_on_real_held_out_frames(data_dir):
    frames = gputex.read(data_dir / "ivus_vh" / "grey.tif")[:]
    walls = read_labels(data_dir / "ivus_vh" / "vh.tif", frames, media=True)
    model = PlaqueClassifier().fit(frames[:12], walls[:12])
    frames, walls = frames[13:], walls[13:]
    result = gputex.evaluate(walls % 4, found := model.predict(frames, walls % 4 > 0))
    assert not (found == 4).any()
    with pytest.raises(ValueError, match="dark band"):  # this frame's plaque all but closes
        model.predict(frames[4], walls[4] % 4 > 0)
    assert result.accuracy.value >= 0.77
    assert result.kappa.value >= 0.62
    totals = [
        np.bincount(model.predict(np.rint(frames * gain).clip(0, 255).astype(np.uint8), walls > 0).ravel())[
            1:
        ]
        for gain in (1.0, 0.8, 1.2)
    ]
    np.testing.assert_allclose(totals[0], np.bincount(walls.ravel())[1:], rtol=0.15)
    assert np.ptp([own[:3] / own[:3].sum() for own in totals], axis=0).max() < 0.02


def less_a_wedge(maps, degrees):
    down, right = np.indices(maps.shape[-2:]) - 63.5
    return maps * (np.abs(np.degrees(np.arctan2(down, right))) >= np.reshape(degrees, (-1, 1, 1)) / 2)


@pytest.mark.parametrize(
    ("degrees", "holds"), [(4, None), (20, None), ([0, 0, 150, 0, 0, 0], None), (60, "wall"), (150, "wall")]
)
def test_a_wall_with_gaps_keeps_its_media(whole_model, walled, degrees, holds):
    labels = less_a_wedge(walled.labels, degrees)
    found = whole_model.predict(walled.frames, read_plaque(labels > 0, walled.frames, mask_holds=holds))
    whole = less_a_wedge(whole_model.predict(walled.frames, walled.labels > 0), degrees)
    assert np.array_equal(found > 0, labels > 0)
    assert (((found == 4) != (whole == 4)).sum(axis=(1, 2)) < 0.05 * (whole == 4).sum(axis=(1, 2))).all()


@pytest.mark.parametrize("degrees", [60, [10, 10, 150, 150, 10, 10]])
def test_a_ring_must_be_named_wall_or_plaque_unless_shape_and_echo_agree(whole_model, model, walled, degrees):
    frames, ring = walled.frames, less_a_wedge(walled.labels % 4 > 0, degrees)
    assert np.array_equal(whole_model.predict(frames, ring) % 4 > 0, ring)
    with pytest.raises(ValueError, match=r"wide gap.*mask_holds='wall' or mask_holds='plaque'"):
        whole_model.predict(frames, less_a_wedge(walled.labels > 0, degrees))
    with pytest.raises(ValueError, match="dark band"):
        whole_model.predict(frames, walled.labels % 4 > 0)
    for mask in (ring, walled.labels % 4 > 0):
        found = whole_model.predict(frames, read_plaque(mask, frames, mask_holds="plaque"))
        assert np.array_equal(found % 4 > 0, mask)
    assert np.array_equal(model.predict(frames, ring) > 0, ring)  # to a model without media, they are alike


def test_labels_of_the_media_show_that_a_closed_mask_in_training_lacks_it(whole_model, walled):
    frames, labels = walled.frames[::2], walled.labels[::2]
    model = PlaqueClassifier(samples=4000, backend="numpy").fit(frames, labels, where=labels % 4 > 0)
    assert model.media_ == whole_model.media_
    assert np.array_equal(model.predict(frames, labels > 0), whole_model.predict(frames, labels > 0))


@pytest.mark.parametrize(("degrees", "as_mask"), [(3, True), (25, True), (25, False), (60, False)])
def test_the_lumen_does_not_leak_into_a_gap(walled, degrees, as_mask):
    labels = less_a_wedge(walled.labels, degrees)
    found, whole = gputex.ivus.measure(labels > 0 if as_mask else labels), gputex.ivus.measure(walled.labels)
    for column in ("lumen_px", "vessel_px"):
        np.testing.assert_allclose(found[column], whole[column], rtol=0.03)
