import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import gputex
from gputex.classify.examples import find_examples
from gputex.io import read_mask
from tests.classify.textures import patch, scene

QUICK = ("-f", "glcm_contrast", "--window", 5, "--classifier", "gmm", "--backend", "cpu")


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def folders(command):
    """train/ and test/, each with a folder for each class, of images of unequal sizes."""
    for start, part in enumerate(["train", "test"]):
        for label, name in enumerate(["=rough", "smooth"], 1):
            for number in range(5):
                save(f"{part}/{name}/{number}.png", patch(label, (20 + number, 20), 10 * start + number))


@pytest.fixture
def scenes(command):
    for number, (image, labels) in enumerate(zip(*scene(), strict=True)):
        save(f"images/s{number}.png", image[number:])
        save(f"labels/S{number}.PNG", labels[number:])


def test_whole_images_from_folders(command, folders):
    trained = command("train", "train", "-o", "m.gputex", "-f", "glcm_contrast", "--backend", "cpu")
    assert "=rough, smooth" in trained.stdout
    assert "optimistic" in trained.stderr
    command("predict", "m.gputex", "test/=rough", "test/smooth/0.png", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert table["label"].tolist() == ["'=rough"] * 5 + ["smooth"]
    assert table["probability_smooth"].round().tolist() == [0] * 5 + [1]
    shown = command("evaluate", "m.gputex", "test", "--json", "out.json", "--plot", "out.png").stdout
    assert "sensitivity smooth" in shown
    assert json.loads(Path("out.json").read_text())["confusion"] == [[5, 0], [0, 5]]
    assert "No groups were given" in trained.stderr
    assert Image.open("out.png").width > 100


def test_warnings_of_training_and_evaluating_name_their_files(command):
    nibabel = pytest.importorskip("nibabel")
    for label, name in enumerate(["rough", "smooth"], 1):
        Path("scans", name).mkdir(parents=True)
        for number in range(3):
            volume = np.dstack([patch(label, (12, 12), 10 * number + z) for z in range(5)])
            affine = np.diag([1, 1, 5 if number == 1 else 1, 1])
            nibabel.save(nibabel.Nifti1Image(volume, affine), f"scans/{name}/{number}.nii")
    trained = command("train", "scans", "-o", "m.gputex", "-f", "glcm_contrast", "--ndim", 3, "--no-search")
    for result in (trained, command("evaluate", "m.gputex", "scans")):
        assert f"{Path('scans/rough/1.nii')} and 1 more: voxels of 1 × 1 × 5 mm" in result.stderr


def test_a_list_as_a_spreadsheet_saves_it_gives_the_same_model(command, folders):
    rows = [f"{path.parent.name};{path};p{path.stem}" for path in sorted(Path("train").glob("*/*"))]
    Path("list.csv").write_text("My study\n\nCLASS;File name;Patient ID\n" + "\n\n".join(rows), "utf-8-sig")
    command("train", "train", "-o", "a.gputex", *QUICK)
    command("train", "list.csv", "-o", "b.gputex", *QUICK)
    assert Path("a.gputex").read_bytes() == Path("b.gputex").read_bytes()
    assert "resamples 5 groups" in command("evaluate", "a.gputex", "list.csv").stdout


def test_names_that_look_alike_are_one_class_or_group(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("image,label,patient\na.png,big cat,Zo\u00e9\nb.png,big\u00a0cat,Zoe\u0301", "utf-8")
    examples = find_examples(path)
    assert (examples.labels, examples.groups) == (["big cat"] * 2, ["Zo\u00e9"] * 2)


def test_folders_within_a_class_are_groups(command):
    for number in range(12):
        save(f"set/{number % 2}/p{number % 3}/{number}.png", patch(1 + number % 2, (12, 12), number))
    command("train", "set", "-o", "m.gputex", *QUICK)
    assert "12 entries. The bootstrap resamples 3 groups" in command("evaluate", "m.gputex", "set").stdout


def test_pixels_from_label_images_and_from_a_list(command, scenes):
    command("train", "images", "--labels", "labels", "-o", "a.gputex", *QUICK)
    Path("list.csv").write_text(
        "image,mask\n" + "".join(f"images/s{n}.png,labels/S{n}.PNG\n" for n in range(3))
    )
    command("train", "list.csv", "-o", "b.gputex", *QUICK)
    assert Path("a.gputex").read_bytes() == Path("b.gputex").read_bytes()
    command("predict", "a.gputex", "images", "-o", "out")
    found = np.asarray(Image.open("out/s1.png"))
    assert_array_equal(found, gputex.load("a.gputex").predict(np.asarray(Image.open("images/s1.png"))))
    command("evaluate", "a.gputex", "images", "--labels", "out", "--json", "own.json")
    assert json.loads(Path("own.json").read_text())["accuracy"]["value"] == 1
    shown = command("evaluate", "a.gputex", "images/s0.png", "--labels", "labels").stdout
    assert "512 entries" in shown
    assert "rows" in shown


@pytest.mark.parametrize("name", ["out.TIF", "out.npy"])
def test_a_stack_is_labelled_only_where_asked(command, name):
    frames, labels = scene(frames=5)
    tifffile.imwrite("stack.tif", frames, photometric="minisblack")
    tifffile.imwrite("labels.tif", labels, photometric="minisblack")
    save("where.png", np.uint8(255) * (labels[0] == 2))
    command("train", "stack.tif", "--labels", "labels.tif", "-o", "m.gputex", *QUICK)
    command("predict", "m.gputex", "stack.tif", "--where", "where.png", "-o", name)
    assert_array_equal(gputex.read(name)[:], gputex.load("m.gputex").predict(frames, labels == 2))
    assert "holds one frame" in command("predict", "m.gputex", "stack.tif", "-o", "x.png", code=1).stderr


def test_the_labels_of_a_volume_keep_its_place_in_space(command):
    itk = pytest.importorskip("SimpleITK")
    for name, array in zip(("scan.nii.gz", "labels.nii.gz"), scene(), strict=True):
        image = itk.GetImageFromArray(array)
        image.SetSpacing((0.5, 0.25, 2.0))
        image.SetOrigin((3.0, -4.0, 5.0))
        image.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
        itk.WriteImage(image, name)
    command("train", "scan.nii.gz", "--labels", "labels.nii.gz", "-o", "m.gputex", *QUICK)
    command("predict", "m.gputex", "scan.nii.gz", "-o", "out")
    scan = gputex.read("scan.nii.gz")
    assert gputex.read("out/scan.nii.gz").geometry == scan.geometry
    assert (read_mask("out/scan.nii.gz", scan) == scene()[1]).mean() > 0.85


def test_zeros_among_several_labels_need_a_word_which_evaluate_then_follows(command):
    frames, labels = scene()
    frames[:, :5], labels[:, :5] = 0, 0
    for number in range(3):
        save(f"images/{number}.png", np.dstack([frames[number]] * 3) if number else frames[number])
        save(f"labels/{number}.png", labels[number])
        save(f"binary/{number}.png", np.uint8(255) * (labels[number] == 2))
    training = ("train", "images", "-o", "m.gputex", "--overwrite", *QUICK, "--labels")
    judging = ("evaluate", "m.gputex", "images", "--labels")
    assert "--no-background" in command(*training, "labels", code=1).stderr
    assert "classes 1, 2" in command(*training, "labels", "--no-background").stdout
    assert "480 pixels (31%) were left out" in command(*judging, "labels").stdout
    assert "classes 0, 1, 2" in command(*training, "labels", "--background").stdout
    shown = command(*judging, "labels").stdout
    assert ("mean dice" in shown, "1,536 entries" in shown, "left out" in shown) == (True, True, False)
    assert "trained on 3 of these 3 inputs" in shown
    assert "classes 0, 255" in command(*training, "binary").stdout


def test_the_defaults_and_several_windows(command, scenes):
    training = ("train", "images", "--labels", "labels", "-o", "m.gputex", "--overwrite", "--backend", "cpu")
    command(*training)
    assert "glcm_idm_w63" in gputex.load("m.gputex").feature_names_
    command(*training, "-f", "glcm_contrast", "--windows", "5,3")
    assert gputex.load("m.gputex").feature_names_ == ["glcm_contrast_w3", "glcm_contrast_w5"]
    assert "pass one of them" in command(*training, "--windows", "3,5", "--window", "3", code=1).stderr


def test_labels_are_drawn_over_the_image(command, scenes):
    command("train", "images", "--labels", "labels", "-o", "m.gputex", *QUICK)
    save("where.png", np.uint8(255) * (scene()[1][0] == 2))
    command("predict", "m.gputex", "images/s0.png", "--where", "where.png", "-o", "out", "--overlay", "out")
    picture, labels = (np.asarray(Image.open(f"out/s0{ending}.png")) for ending in ("-overlay", ""))
    assert_array_equal(np.ptp(picture, axis=-1) > 0, labels > 0)
    assert_array_equal(picture[labels == 0, 0], scene()[0][0][labels == 0])
    tifffile.imwrite("stack.tif", scene(frames=5)[0], photometric="minisblack")
    command("predict", "m.gputex", "stack.tif", "-o", "a.tif", "--overlay", "b.tif")
    assert tifffile.imread("b.tif").shape == (5, 16, 32, 3)
    for name, message in [("stack.tif", "is an input"), ("a.tif", "both called"), ("c.png", "one frame")]:
        refused = command(
            "predict", "m.gputex", "stack.tif", "-o", "a.tif", "--overwrite", "--overlay", name, code=1
        )
        assert message in refused.stderr


def test_colour_needs_grey_once_at_training(command, folders):
    save("colour.png", np.dstack([patch(2, (20, 20))] * 2 + [patch(2, (20, 20)) // 2]))
    command("train", "train", "-o", "a.gputex", *QUICK)
    command("train", "train", "-o", "b.gputex", "--grey", *QUICK)
    assert "--grey" in command("predict", "a.gputex", "colour.png", "-o", "a.csv", code=1).stderr
    command("predict", "b.gputex", "colour.png", "-o", "b.csv")
    assert pd.read_csv("b.csv")["label"].tolist() == ["smooth"]


def test_a_damaged_image_loses_no_other(command, folders):
    command("train", "train", "-o", "m.gputex", *QUICK)
    Path("test/smooth/2.png").write_bytes(b"not a picture")
    assert "2.png" in command("predict", "m.gputex", "test/smooth", "-o", "out.csv", code=1).stderr
    assert [Path(name).stem for name in pd.read_csv("out.csv")["image"]] == list("0134")


def test_nothing_is_overwritten_unasked_and_no_input_ever(command, scenes):
    training = ("train", "images", "--labels", "labels", "-o", "m.gputex", *QUICK)
    command(*training)
    assert "exists" in command(*training, code=1).stderr
    command(*training, "--overwrite")
    before = Path("images/s0.png").read_bytes()
    refused = command("predict", "m.gputex", "images", "-o", "images", "--overwrite", code=1)
    assert "is an input" in refused.stderr
    assert Path("images/s0.png").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\na.png,cat\nb.png,Cat", "'cat' is also spelt 'Cat'"),
        ("image,label\na.png,cat\nb.png,", "line 3: 'label' is empty"),
        ("image,label,patient\na.png,cat,7\nb.png,dog,NA", "line 3: 'patient' is NA"),
        ("image,label\na.png,cat\n./a.png,dog", "line 3: a.png is also on line 2"),
        ("image,label,mask,group\na.png,cat,m.png,1\na.png,dog,n.png,2", "in the groups '1' and '2'"),
        ("image,kind\na.png,cat", "there is no label"),
        ("image,label,class\na.png,cat,1", "both mean 'label'"),
        ("image,label\na.png,cat\nb.png,dog", "a.png: there is no such file"),
    ],
)
def test_bad_lists_are_named(command, text, message):
    Path("list.csv").write_text(text)
    assert message in command("train", "list.csv", "-o", "m.gputex", code=1).stderr


@pytest.mark.parametrize("classifier", ["gmm", "mlp"])
def test_both_of_two_classes_get_their_auc(command, folders, classifier):
    command("train", "train", "-o", "m.gputex", *QUICK, "--classifier", classifier)
    command("evaluate", "m.gputex", "test", "--json", "out.json")
    assert [each["auc"]["value"] for each in json.loads(Path("out.json").read_text())["classes"]] == [1, 1]


def test_the_regions_of_one_image_are_a_group_and_are_predicted_from_their_list(command, scenes):
    for label in (1, 2):
        save(f"m{label}.png", np.uint8(scene()[1][0] == label))
    for number, image in enumerate(scene(frames=4)[0]):
        save(f"{number}.png", image)
    rows = [f"{number}.png,m{label}.png,c{label}\n" for number in range(4) for label in (1, 2)]
    Path("list.csv").write_text("image,mask,label\n" + "".join(rows))
    command("train", "list.csv", "-o", "m.gputex", *QUICK)
    assert "8 entries. The bootstrap resamples 4 groups" in command("evaluate", "m.gputex", "list.csv").stdout
    command("predict", "m.gputex", "list.csv", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert table["label"].tolist() == ["c1", "c2"] * 4
    assert [Path(name).name for name in table["mask"]] == ["m1.png", "m2.png"] * 4
    for arguments in [
        ("train", "list.csv", "-o", "list.csv"),
        ("predict", "m.gputex", "list.csv", "-o", "list.csv"),
        ("evaluate", "m.gputex", "list.csv", "--json", "m.gputex"),
        ("evaluate", "m.gputex", "list.csv", "--plot", "m1.png"),
    ]:
        assert "is an input" in command(*arguments, "--overwrite", code=1).stderr


def test_a_list_of_one_stack_may_name_its_patient(command):
    for name, array in zip(("stack.tif", "labels.tif"), scene(frames=5), strict=True):
        tifffile.imwrite(name, array, photometric="minisblack")
    Path("list.csv").write_text("image,mask,patient\nstack.tif,labels.tif,ann")
    command("train", "list.csv", "-o", "a.gputex", *QUICK)
    command("train", "stack.tif", "--labels", "labels.tif", "-o", "b.gputex", *QUICK)
    assert Path("a.gputex").read_bytes() == Path("b.gputex").read_bytes()
    command("predict", "a.gputex", "list.csv", "-o", "run.2/")
    assert_array_equal(tifffile.imread("run.2/stack.tif"), gputex.load("a.gputex").predict("stack.tif"))


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        ("s/a/1.png s/b/1.png s/2.png", ["s"], "2.png has no class"),
        ("s/a/p/1.png s/b/p/1.png s/b/p/more/2.png", ["s"], "more lies too deep"),
        ("scan7.tif labels/scan3.tif", ["scan7.tif", "--labels", "labels"], "0 images called 'scan7'"),
        ("s/1.png", ["s", "--labels", "s"], "its own labels"),
    ],
)
def test_no_image_is_dropped_or_paired_with_anothers_labels(command, names, arguments, message):
    for name in names.split():
        save(name, scene()[1][0])
    assert message in command("train", *arguments, "-o", "m.gputex", *QUICK, code=1).stderr


def test_mismatches_are_named(command, folders, scenes):
    command("train", "train", "-o", "m.gputex", *QUICK)
    gputex.GMM().fit([[0], [1]], [0, 1]).save("table.gputex")
    Path("test/smooth").rename("test/shiny")
    Path("labels/S1.PNG").rename("labels/other.png")
    for arguments, message in [
        (("train", "images", "-o", "x"), "has no labels"),
        (("train", "images", "--labels", "labels", "-o", "x"), "0 images called 's1'"),
        (("train", "train", "-o", "x", "--classifier", "forest"), "--classifier must be one of"),
        (("evaluate", "m.gputex", "test"), "and not 'shiny'"),
        (("evaluate", "m.gputex", "images/s0.png", "--labels", "labels"), "labels whole images"),
        (("predict", "table.gputex", "images", "-o", "x.csv"), "holds a GMM"),
        (("predict", "images/s0.png", "images", "-o", "x.csv"), "not a gputex model"),
    ]:
        assert message in command(*arguments, code=1).stderr
