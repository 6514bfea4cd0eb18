import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from PIL import Image

import gputex
from gputex.ivus import Contours, find_catheter, overlay, read_contours, read_labels, read_plaque
from gputex.ivus.contours import fill
from gputex.ivus.tissues import COLOURS

FRAMES = np.zeros((3, 64, 64), np.uint8)
SQUARES = {"L": (24.5, 34.5), "V": (9.5, 49.5)}


def corners(kind):
    low, high = SQUARES[kind]
    return [(low, low), (high, low), (high, high), (low, high)]


def echoplaque(folder, frames, size=64):
    def contour(kind):
        return f"<Ctr><Type>{kind}</Type>{''.join(f'<p>{x},{y}</p>' for x, y in corners(kind))}</Ctr>"

    body = "".join(f"<Fm><Num>{n}</Num>{''.join(map(contour, kinds))}</Fm>" for n, kinds in frames.items())
    path = folder / "analysis.XML"
    path.write_text(
        f"<AnalysisState><ImageState><Xdim>{size}</Xdim><Ydim>{size}</Ydim></ImageState><ImageCalibration>"
        "<XCalibration>0.02</XCalibration><YCalibration>0.03</YCalibration><AcqRateInFPS>2</AcqRateInFPS>"
        "<PullbackSpeed>0.5</PullbackSpeed></ImageCalibration>"
        f"<FrameState><Xoffset>36</Xoffset>{body}</FrameState></AnalysisState>"
    )
    return path


def test_filling_agrees_with_matplotlib():
    points = np.random.default_rng(0).uniform(-5, 45, (9, 2))
    rows, columns = np.indices((30, 40))
    expected = Polygon(points).contains_points(np.column_stack([columns.ravel(), rows.ravel()]))
    assert np.array_equal(fill(points, (30, 40)).ravel(), expected)


def test_echoplaque_contours_give_plaque_and_spacing(tmp_path):
    with pytest.warns(UserWarning, match="the first is frame 2"):
        plaque = read_plaque(echoplaque(tmp_path, {0: "LV", 1: "", 2: "L"}), FRAMES)
    assert plaque.spacing == (0.25, 0.03, 0.02)
    assert np.sum(plaque.section(0).borders, axis=(1, 2)).tolist() == [100, 1600]
    assert np.asarray(plaque).sum(axis=(1, 2)).tolist() == [1500, 0, 0]
    assert [plaque.section(frame).outlined for frame in (1, 2)] == [False, False]


@pytest.mark.parametrize(
    ("frames", "size", "message"),
    [
        ({3: "LV"}, 64, "frames run from 0 to 2"),
        ({0: "LV"}, 500, r"for frames of \(500, 500\)"),
        ({0: "LLV"}, 64, "two lumen contours"),
        ({0: "L"}, 64, "no frame has both"),
    ],
)
def test_contours_that_do_not_fit_are_refused(tmp_path, frames, size, message):
    with pytest.raises(ValueError, match=message):
        read_plaque(echoplaque(tmp_path, frames, size), FRAMES)


@pytest.mark.parametrize(("text", "message"), [("<a><Fm>", "not whole XML"), ("<a/>", "not an echoPlaque")])
def test_other_xml_is_refused(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_contours(tmp_path / "a.xml")


def csv_of(folder, names=("Lumen", "EEM"), scale=1):
    rows = [
        f"1;{name};{x * scale};{y * scale}"
        for name, k in zip(names, "LV", strict=True)
        for x, y in corners(k)
    ]
    text = "\n".join(["Contours of study 4", "", "Frame;TYPE;X;Y", *rows, ";;;"]).replace(".", ",")
    (folder / "contours.csv").write_text(text, encoding="utf-8-sig")
    return folder / "contours.csv"


def test_a_spreadsheets_csv_gives_the_same_plaque(tmp_path):
    from_xml = read_plaque(echoplaque(tmp_path, {1: "LV"}), FRAMES)
    assert np.array_equal(read_plaque(csv_of(tmp_path), FRAMES), from_xml)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ("vessel", "lumen")}, "swapped"),
        ({"names": ("lumen", "stent")}, "line 8: contour must be"),
        ({"scale": 0.2}, "not mm"),
        ({"scale": 3}, "outside the frame"),
    ],
)
def test_wrong_csv_contours_name_the_cause(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        read_plaque(csv_of(tmp_path, **options), FRAMES)


def circle(x, y, radius):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


@pytest.mark.parametrize(
    ("lumen", "message"),
    [
        (np.tile(circle(24, 24, 8), (2, 1)), "not one loop"),
        (np.array(sorted(circle(24, 24, 8).tolist())), "not one loop"),
        (circle(52, 52, 8), "outside its vessel"),
    ],
)
def test_a_lumen_listed_twice_sorted_or_misplaced_is_refused(lumen, message):
    with pytest.raises(ValueError, match=message):
        read_plaque(Contours({0: {"lumen": lumen, "vessel": circle(24, 24, 20)}}), FRAMES)


def test_a_vessel_that_leaves_the_frame_warns():
    with pytest.warns(UserWarning, match="only what is in view; the first is frame 1"):
        read_plaque(Contours({1: {"lumen": circle(20, 30, 8), "vessel": circle(20, 30, 24)}}), FRAMES)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("write", [csv_of, lambda folder: echoplaque(folder, {1: "LV"})], ids=["csv", "xml"])
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    at=st.integers(0, 600),
    cut=st.integers(0, 6),
    junk=st.binary(max_size=3) | st.sampled_from([b"nan", b"1e999", b"e300", b"-", b",", b";", b"\n", b"9"]),
)
def test_damaged_contours_are_refused_or_add_up(tmp_path_factory, write, at, cut, junk):
    path = write(tmp_path_factory.mktemp("damaged"))
    whole = path.read_bytes()
    at %= len(whole)
    path.write_bytes(whole[:at] + junk + whole[at + cut :])
    try:
        sections = map(read_plaque(path, FRAMES).section, range(3))
    except gputex.io.ReadError:
        return
    for section in filter(lambda each: each.outlined, sections):
        assert section.plaque.sum() == section.borders.vessel.sum() - section.borders.lumen.sum() > 0


@pytest.mark.parametrize("read", [read_labels, read_plaque])
def test_one_frames_file_does_not_serve_a_pullback(tmp_path, phantom, read):
    Image.fromarray(phantom.labels[0]).save(tmp_path / "first.png")
    tifffile.imwrite(tmp_path / "frames.tif", phantom.frames, photometric="minisblack")
    with pytest.raises(ValueError, match="one picture, and there are 6 frames"):
        read(tmp_path / "first.png", tmp_path / "frames.tif")


@pytest.mark.parametrize("colour", [(255, 0, 0), (136, 136, 136)])
def test_a_long_pullback_with_one_frame_in_vh_or_in_a_grey_mask(tmp_path, colour):
    pictures = np.zeros((40, 64, 64, 3), np.uint8)
    pictures[2, :9] = colour
    tifffile.imwrite(tmp_path / "maps.tif", pictures, photometric="rgb")
    plaque = np.asarray(read_plaque(tmp_path / "maps.tif", pictures[..., 0]))
    assert plaque[2].sum() == plaque.sum() == 576


@pytest.mark.parametrize("name", ["rgb.png", "palette.png", "lossy.jpg"])
def test_vh_pictures_give_their_labels(tmp_path, phantom, name):
    frame, labels = phantom.frames[2], phantom.labels[2]
    picture = COLOURS[labels]
    picture[:8] = 136
    picture[64:][labels[64:] == 1] = (187, 255, 0)
    image = Image.fromarray(picture)
    (image.quantize(8) if name == "palette.png" else image).save(tmp_path / name)
    found = read_labels(tmp_path / name, frame)[0]
    assert (found != labels).sum() <= (0.03 * np.count_nonzero(labels) if name == "lossy.jpg" else 0)
    assert np.array_equal(read_plaque(tmp_path / name, frame)[0], found > 0)
    everything = read_labels(tmp_path / name, frame, media=True, tissues=4)[0]
    assert (everything[:7] == 4).all()
    greens = np.where(np.arange(128)[:, None] < 64, 5, 1)
    assert (everything == greens)[labels == 1].mean() > 0.9


@pytest.mark.parametrize(("lumen", "wall"), [(1, 2), (2, 1), (128, 255)])
def test_a_segmentation_is_read_as_borders(tmp_path, phantom, lumen, wall):
    drawn = read_plaque(phantom.contours, phantom.frames)
    maps = np.array([drawn.section(frame).borders.segmentation() for frame in range(6)])
    maps[4], maps[:, 60:68, 60:68] = 0, 0  # a frame is not outlined, and the catheter is left out
    tifffile.imwrite(tmp_path / "maps.tif", np.uint8([0, lumen, wall])[maps], photometric="minisblack")
    plaque = read_plaque(tmp_path / "maps.tif", phantom.frames)
    assert np.array_equal(plaque, maps == 2)
    assert np.array_equal(plaque.section(1).borders, drawn.section(1).borders)
    assert not plaque.section(4).outlined
    with pytest.raises(ValueError, match="name no tissue"):
        read_labels(tmp_path / "maps.tif", phantom.frames)


@pytest.mark.parametrize(
    "values",
    [[0, 1, 2, 3], [0, 1, 3, 3], [0, 85, 170, 255], [(0, 0, 0), (255, 0, 0), (0, 170, 0), (0, 170, 0)]],
)
def test_the_lumen_of_a_segmentation_in_layers_or_in_colour_is_no_tissue(phantom, values):
    drawn = read_plaque(phantom.contours, phantom.frames)
    maps = np.array([drawn.section(frame).borders.segmentation() for frame in range(6)])
    layers = np.uint8(values)[np.where(phantom.labels == 3, 3, maps)]
    plaque = read_plaque(layers, phantom.frames)
    assert np.array_equal(plaque, maps == 2)
    assert plaque.is_whole_wall
    with pytest.raises(ValueError, match="name no tissue"):
        read_labels(layers, phantom.frames)


def test_a_mask_of_the_filled_vessel_is_refused(phantom):
    vessel = read_plaque(phantom.contours, phantom.frames).section(0).borders.vessel
    with pytest.raises(ValueError, match="the lumen would count as plaque"):
        read_plaque(vessel, phantom.frames)


def test_two_tissues_are_no_segmentation_and_a_crescent_has_no_borders(phantom):
    labels = np.minimum(phantom.labels, 2)
    assert np.array_equal(read_plaque(labels, phantom.frames), labels > 0)
    assert np.array_equal(read_labels(labels, phantom.frames), labels)
    labels[:, 60:68, 64:] = 0
    assert not read_plaque(labels, phantom.frames).has_borders


def test_a_gap_in_one_frames_wall_is_bridged(phantom):
    wall = phantom.labels > 0
    whole = read_plaque(wall, phantom.frames).section(2).borders.lumen.sum()
    wall[2, 63:65, 64:] = False
    assert read_plaque(wall, phantom.frames).section(2).borders.lumen.sum() == pytest.approx(whole, rel=0.06)


def test_contours_must_be_for_as_many_frames():
    points = {0: {"lumen": circle(30, 30, 8), "vessel": circle(30, 30, 20)}}
    with pytest.raises(ValueError, match="a pullback of 2 frames, and this one has 3"):
        read_plaque(Contours(points, frame_count=2), FRAMES)
    with pytest.warns(UserWarning, match="taken to be its first"):
        read_plaque(Contours(points, frame_count=9), FRAMES)


def test_vh_colours_over_the_echo_are_refused(phantom):
    with pytest.raises(ValueError, match="without the echo"):
        read_labels(overlay(phantom.frames[0], phantom.labels[0]), phantom.frames[0])


def test_media_alone_is_a_frame_with_no_plaque_and_black_is_not_outlined(tmp_path):
    pictures = np.zeros((3, 64, 64, 3), np.uint8)
    pictures[0, :9], pictures[1, :9] = (255, 0, 0), 136
    tifffile.imwrite(tmp_path / "vh.tif", pictures, photometric="rgb")
    sections = map(read_plaque(tmp_path / "vh.tif", FRAMES).section, range(3))
    assert [(each.plaque.sum(), each.outlined) for each in sections] == [(576, True), (0, True), (0, False)]


def test_masks_and_label_files(tmp_path, phantom):
    tifffile.imwrite(tmp_path / "labels.tif", phantom.labels, photometric="minisblack")
    tifffile.imwrite(tmp_path / "mask.tif", (phantom.labels > 0) * np.uint8(255), photometric="minisblack")
    assert np.array_equal(read_labels(tmp_path / "labels.tif", phantom.frames), phantom.labels)
    assert np.array_equal(read_plaque(tmp_path / "mask.tif", phantom.frames), phantom.labels > 0)
    with pytest.raises(ValueError, match="hold 255; use 0 not plaque, 1 fibrous and fibro-fatty"):
        read_labels(tmp_path / "mask.tif", phantom.frames)
    with pytest.raises(ValueError, match="the frames' shape"):
        read_plaque(tmp_path / "mask.tif", phantom.frames[:2])


def test_real_contours_of_fewer_frames_than_the_file_claims(data_dir):
    folder = data_dir / "ivus_contours" / "FU"
    plaque = read_plaque(folder / "FU_data.xml", gputex.read(folder))
    sections = [plaque.section(frame) for frame in range(len(plaque))]
    assert plaque.spacing[1:] == (0.02, 0.02)
    assert [each.outlined for each in sections] == [True] * 13
    assert not any(each.plaque[250, 250] for each in sections)


def test_warnings_name_the_pullbacks_file(tmp_path):
    np.save(path := tmp_path / "p01.npy", np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8))
    points = {0: {"lumen": circle(30, 30, 8), "vessel": circle(30, 30, 20)}}
    with pytest.warns(UserWarning, match=r"p01\.npy: the contours are for a pullback of 9"):
        read_plaque(Contours(points, frame_count=9), path)
    with pytest.warns(UserWarning, match=r"p01\.npy: no catheter"):
        find_catheter(path)


def test_a_transparent_background_is_no_calcium_and_a_white_one_is_refused(tmp_path, walled):
    frame, labels = walled.frames[0], walled.labels[0]
    on_white = np.where(labels[..., None], COLOURS[labels], np.uint8(255))
    Image.fromarray(np.dstack([on_white, (labels > 0) * np.uint8(255)])).save(tmp_path / "vh.png")
    assert np.array_equal(read_labels(tmp_path / "vh.png", frame, media=True)[0], labels)
    for read in (read_labels, read_plaque):
        with pytest.raises(ValueError, match="background is white"):
            read(on_white, frame)


def test_vh_pictures_in_opencvs_order_are_refused(walled):
    with pytest.raises(ValueError, match="blue where VH has red"):
        read_labels(COLOURS[walled.labels][..., ::-1], walled.frames)


@pytest.mark.parametrize("colour", [(255, 0, 0), (255, 255, 255)])
def test_a_mask_in_one_colour_names_no_tissue(walled, colour):
    plaque = read_plaque((walled.labels > 0)[..., None] * np.uint8(colour), walled.frames)
    assert plaque.is_whole_wall
    assert np.array_equal(plaque, walled.labels > 0)


def test_an_outline_whose_outside_is_not_0_is_refused(walled):
    layers = read_plaque(walled.contours, walled.frames).section(0).borders.segmentation()
    for outline in (layers + 1, layers != 2):
        with pytest.raises(ValueError, match="all four corners"):
            read_plaque(outline, walled.frames)
