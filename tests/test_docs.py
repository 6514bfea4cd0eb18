"""The manual's examples, and those in docstrings, run and give what they claim."""

import doctest
import re
import runpy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gputex
from bench.capsule import simulated_frames
from bench.files import write_dicom
from tests.classify.textures import scene

FRAMES, LABELS = (array[:2] for array in scene())
ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def _files():
    nibabel = pytest.importorskip("nibabel")
    write_dicom(FRAMES.repeat(7, axis=0), Path("pullback.dcm"))
    for name, volume in (("scan", FRAMES.astype(np.int16)), ("tumour", LABELS.astype(np.uint8) % 2)):
        nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), f"{name}.nii.gz")
    return {}


def _pyradiomics():
    sitk = pytest.importorskip("SimpleITK")
    for name, volume in (("scan", FRAMES.astype(np.int16)), ("tumour", LABELS.astype(np.uint8) % 2)):
        sitk.WriteImage(sitk.GetImageFromArray(volume), f"{name}.nrrd")
    Path("params.yaml").write_text("featureClass: {glcm: [Idm]}")
    return {}


def _classifiers():
    paths, kinds = [f"{number}.png" for number in range(8)], ["brick", "grass"] * 4
    for number, path in enumerate(paths):
        Image.fromarray(np.roll(FRAMES[0], number, 0) // (1 + number % 2)).save(path)
    pixels = {"frames": FRAMES, "label_maps": LABELS, "patients": [0, 1], "region": LABELS > 0}
    whole = {"paths": paths, "kinds": kinds, "sites": np.arange(8) // 2}
    return pixels | whole | {"new_frames": FRAMES, "new_label_maps": LABELS}


def _capsule():
    av = pytest.importorskip("av")
    labels = np.arange(8) % 2
    frames, boxes = simulated_frames(labels, 64)
    with av.open("exam.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 5, width=64, height=64)
        for frame in [*(av.VideoFrame.from_ndarray(frame) for frame in frames), None]:
            video.mux(stream.encode(frame))
    return {"frames": frames, "labels": labels, "boxes": boxes, "videos": np.arange(8), "new_frames": frames}


# What each page's examples take for granted. Those of docs/clusters.md need a cluster of GPUs.
GIVEN = {
    "README.md": dict,
    "docs/capsule.md": _capsule,
    "docs/classifiers.md": _classifiers,
    "docs/features.md": lambda: {"gputex": gputex, "frames": FRAMES},
    "docs/files.md": _files,
    "docs/ivus.md": dict,
    "docs/levels.md": dict,
    "docs/maps-and-tables.md": dict,
    "docs/masks.md": _files,
    "docs/migrating.md": _pyradiomics,
    "docs/region-features.md": _files,
    "docs/preprocessing.md": dict,
    "docs/saving.md": _files,
    "docs/table-classifiers.md": dict,
}


@pytest.mark.filterwarnings("ignore:cuML ")
@pytest.mark.parametrize("page", GIVEN)
def test_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), GIVEN[page]())


def test_the_phantom_example_writes_its_report_and_picture(tmp_path):
    runpy.run_path(str(ROOT / "examples/ivus_phantom.py"))["main"](tmp_path)
    assert {"report.html", "ivus_phantom.png"} <= {file.name for file in tmp_path.iterdir()}


def test_the_phantom_example_replaces_no_results(tmp_path, monkeypatch):
    (tmp_path / "areas.csv").write_text("real")
    monkeypatch.setattr("sys.argv", ["ivus_phantom.py", str(tmp_path)])
    with pytest.raises(SystemExit, match="name a new folder"):
        runpy.run_path(str(ROOT / "examples/ivus_phantom.py"), run_name="__main__")
    assert (tmp_path / "areas.csv").read_text() == "real"


SOURCES = sorted(path.relative_to(ROOT) for path in (ROOT / "gputex").rglob("*.py"))
WITH_EXAMPLES = [
    ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCES
    if ">>>" in (ROOT / path).read_text(encoding="utf-8")
]


@pytest.mark.filterwarnings("ignore:cuML ")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module), extraglobs={"gputex": gputex, "np": np})
    assert attempted
    assert not failed


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    page = ROOT / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in _anchors(target), f"{name}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []
