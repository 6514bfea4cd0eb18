"""Every family and pipeline, from files to files: in Python, by the command, and on a Dask cluster."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

import gputex
from bench.capsule import simulated_frames
from bench.images import shifted_copies
from bench.timing import duration, median_time, threads

MAPS = ("glcm", "glrlm", "glszm", "ngldm", "ngtdm", "lbp", "mrl", "rwpt", "stats_all", "scales")
TABLES = ("glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm", "stats_all", "histogram", "ivh", "peaks")
TABLES += ("shape", "ibsi")


class Job(NamedTuple):
    title: str
    python: Callable[..., object]
    command: str
    on_cluster: bool = False


def _maps(large: bool) -> Iterator[Job]:
    """Of scikit-image's stained tissue, as a 16-bit TIFF."""
    image = data.immunohistochemistry().sum(axis=2).astype(np.uint16) * 5
    Image.fromarray(np.tile(image, (4, 4)) if large else image[:256, :256]).save("image.tif")
    for family in MAPS:
        python = partial(gputex.extract, "image.tif", family, out="maps.zarr", overwrite=True)
        yield Job(f"Maps: `{family}`", python, f"extract image.tif -f {family} -o maps.zarr", True)


def _tables(large: bool) -> Iterator[Job]:
    """Of a simulated scan with one ball, or 64."""
    import nibabel

    shape, random = (96, 256, 256) if large else (24, 64, 64), np.random.default_rng(0)
    scan = 900 * ndimage.gaussian_filter(random.normal(size=shape), 1.2)
    places = np.indices(shape, sparse=True)
    reach = sum(((at % n - n / 2) / (0.42 * n)) ** 2 for at, n in zip(places, (24, 64, 64), strict=True))
    labels = (reach < 1) * (1 + places[0] // 24 * 16 + places[1] // 64 * 4 + places[2] // 64)
    for name, volume in (("scan", scan), ("labels", labels)):
        nibabel.save(nibabel.Nifti1Image(volume.T.astype(np.int16), np.eye(4)), f"{name}.nii.gz")

    def measure(family: str, **more: object) -> None:
        table = gputex.measure("scan.nii.gz", family, labels="labels.nii.gz", ndim=3, bin_width=25, **more)
        table.to_csv("table.csv")

    command = "measure scan.nii.gz --labels labels.nii.gz --ndim 3 --bin-width 25 -o table.csv -f "
    for family in TABLES:
        yield Job(f"Table: `{family}`", partial(measure, family), command + family, True)
    python = partial(measure, "glcm", resample=1.5, filters=["log:2", "wavelet:coif1"])
    command += "glcm --resample 1.5 --filter log:2 --filter wavelet:coif1"
    yield Job("Table: `glcm`, resampled, of 9 filtered images", python, command, True)


def _classifiers(large: bool) -> Iterator[Job]:
    textures, side = {"brick": data.brick(), "grass": data.grass()}, 1536 if large else 256
    halves = [np.tile(own, (3, 3))[:side, : side // 2] for own in textures.values()]
    scribbles = np.zeros((side, side), np.uint8)
    scribbles[100:120, 10 : side // 2 - 10], scribbles[100:120, side // 2 + 10 : -10] = 1, 2
    Image.fromarray(np.hstack(halves)).save("both.png")
    Image.fromarray(scribbles).save("scribbles.png")

    def train() -> None:
        gputex.PixelClassifier().fit("both.png", "scribbles.png").save("pixels.gputex", overwrite=True)

    def predict() -> None:
        Image.fromarray(gputex.load("pixels.gputex").predict("both.png").squeeze()).save("found.png")

    yield Job(
        "Pixels: train", train, "train both.png --labels scribbles.png --no-background -o pixels.gputex"
    )
    yield Job("Pixels: predict", predict, "predict pixels.gputex both.png -o found.png")

    files = []
    for name, texture in textures.items():
        Path("classes", name).mkdir(parents=True)
        for number, frame in enumerate(shifted_copies(texture, 500 if large else 10)[:, :128, :128]):
            files.append(Path("classes", name, f"{number}.png"))
            Image.fromarray(frame).save(files[-1])

    def train_frames() -> None:
        model = gputex.FrameClassifier().fit(files, [file.parent.name for file in files])
        model.save("frames.gputex", overwrite=True)

    def predict_frames() -> None:
        np.savetxt("found.csv", gputex.load("frames.gputex").predict_proba(files))

    yield Job("Frames: train", train_frames, "train classes -o frames.gputex")
    yield Job("Frames: predict", predict_frames, "predict frames.gputex classes/*/*.png -o found.csv")


def _ivus(large: bool) -> Iterator[Job]:
    import tifffile

    frames, labels = gputex.ivus.simulate(10 if large else 4, size=400 if large else 200, media=True)[:2]
    pullback = np.tile(frames, (20 if large else 1, 1, 1))
    for name, stack in (("grey", frames), ("tissues", labels), ("pullback", pullback)):
        tifffile.imwrite(f"{name}.tif", stack, photometric="minisblack")

    def train() -> None:
        model = gputex.ivus.PlaqueClassifier(borders=True).fit("grey.tif", "tissues.tif")
        model.save("plaque.gputex", overwrite=True)

    def predict() -> None:
        gputex.ivus.analyse(gputex.load("plaque.gputex"), "pullback.tif", None, "results", overwrite=True)

    yield Job("IVUS: train", train, "ivus train grey.tif tissues.tif -o plaque.gputex")
    yield Job("IVUS: to the report", predict, "ivus predict plaque.gputex pullback.tif -o results")


def _capsule(large: bool) -> Iterator[Job]:
    labels = np.arange(200 if large else 20) % 2
    frames, _ = simulated_frames(labels, 256)
    Path("exam").mkdir()
    for number in range(4000 if large else 20):  # past the labelled stills, one frame in 100 has a lesion
        shown = number if number < len(frames) else 2 * number % len(frames) + (number % 100 == 0)
        Image.fromarray(frames[shown]).save(f"exam/{number}.jpg")
    files = [f"exam/{number}.jpg" for number in range(len(frames))]
    Path("stills.csv").write_text("file,label\n" + "".join(map("{},{}\n".format, files, labels)))

    def train() -> None:
        gputex.capsule.LesionClassifier().fit(files, labels).save("lesions.gputex", overwrite=True)

    def screen() -> None:
        gputex.capsule.screen("exam", gputex.load("lesions.gputex"), "review")

    yield Job("Capsule: train", train, "capsule train stills.csv -o lesions.gputex")
    yield Job("Capsule: to the page", screen, "capsule screen exam -m lesions.gputex -o review")


def _anew(work: Callable[[], object]) -> None:
    shutil.rmtree("review", ignore_errors=True)  # or screening would take up the last run's scores
    work()


def _times(job: Job, client: object, environment: dict[str, str]) -> list[str]:
    def command() -> None:
        arguments = [sys.executable, "-m", "gputex", *job.command.split(), "--overwrite"]
        subprocess.run(arguments, env=environment, check=True, capture_output=True)

    ways = [job.python, command]
    ways += [partial(job.python, scheduler=client)] * job.on_cluster
    for way in ways[::2]:
        way()
    cells = [duration(median_time(partial(_anew, way), time.perf_counter, 0.3)) for way in ways]
    return [*cells, ""][:3]


def print_ways() -> None:
    """In wall time on two cores. A command's includes its start."""
    from distributed import Client

    warnings.simplefilter("ignore", UserWarning)  # about the made-up data
    print("\n| Job | Small: Python | Command | Dask | Large: Python | Command | Dask |\n|" + " --- |" * 7)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    environment = os.environ | {"GPUTEX_THREADS": "2"}  # before Dask adds its workers' settings
    with threads(2), Client(set_as_default=False, **cluster) as client:
        for jobs in (_maps, _tables, _classifiers, _ivus, _capsule):
            rows: dict[str, list[str]] = {}
            for large in (False, True):
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    for job in jobs(large):
                        rows.setdefault(job.title, []).extend(_times(job, client, environment))
            for title, cells in rows.items():
                print(f"| {title} | {' | '.join(cells)} |", flush=True)
