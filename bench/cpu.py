"""The CPU backend beside its peers, in CPU time on one thread. Values are checked first."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects, maximum_filter

import gputex
from bench.capsule import capsule, whole_exam
from bench.cases import cases
from bench.classifiers import classifiers
from bench.cohort import cohort
from bench.files import files
from bench.filters import filters
from bench.flash import check_maps, flash_maps, from_level_one
from bench.images import centre, quantised, real_images, shifted_copies
from bench.interfaces import interfaces
from bench.ivus import ivus
from bench.pixels import pixels
from bench.radiomics import radiomics
from bench.reading import reading
from bench.timing import Row, beside, median_time, threads
from bench.windows import windows

extract = partial(gputex.extract, backend="numpy", value_range=(0, 255))
measure = partial(gputex.measure, backend="numpy", value_range=(0, 255))


def _beside_flash(work: str, image: np.ndarray, features: list[str], levels: int, window: int = 11) -> Row:
    image = from_level_one(image)
    ours = partial(extract, image, features, levels=levels, window=window, ndim=image.ndim)
    theirs = partial(flash_maps, image, ours().names, levels, window, "cpu")
    return beside(f"{work}, a pixel", image.size, ours, "flash-radiomics", theirs, check_maps)


def maps() -> Iterator[Row]:
    images = real_images()
    flash_maps(centre(images["gravel"], 16), ["glcm_contrast"], 8, 3, "cpu")  # its imports are not timed
    for name, image in images.items():
        for levels in (8, 32, 256):
            yield _beside_flash(f"13 GLCM maps, {levels} levels, {name}", image, ["glcm"], levels)
        yield _beside_flash(f"11 run-length maps, 32 levels, {name}", image, ["glrlm"], 32)
        yield _beside_flash(
            f"14 GLCM maps with mcc, 32 levels, 160² of {name}", centre(image, 160), ["glcm", "glcm_mcc"], 32
        )
        volume = shifted_copies(centre(image, 64), 24)
        yield _beside_flash(f"24 maps in 3D, window 5³, 24×64² of {name}", volume, ["glcm", "glrlm"], 32, 5)


def unusual() -> Iterator[Row]:
    """The cases of bench/cases.py that are uint8 frames. Without a mask, the peer gets only their middles."""
    for name, frames, settings in cases(1):
        if frames.dtype != np.uint8 or frames.size > 512**2:
            continue
        image = frames.reshape(frames.shape[-2:]).copy()
        layers = {key: settings[key].reshape(image.shape) for key in ("mask", "where") if key in settings}
        image = image if layers else centre(image, min(128, len(image)))
        wanted = next(iter(layers.values()), np.ones(image.shape, bool))
        image.flat[wanted.argmax()] = 0  # as in from_level_one
        levels, window = settings.get("levels", 32), settings.get("window", 11)

        def check(ours: gputex.Maps, theirs: dict, wanted: np.ndarray = wanted, window: int = window) -> None:
            (box,) = find_objects(maximum_filter(wanted, window).view(np.uint8))  # the peer crops its maps
            check_maps(
                {key: values[wanted] for key, values in ours.items()},
                {key: values[wanted[box]] for key, values in theirs.items()},
            )

        for family in ("glcm", "glrlm"):
            ours = partial(extract, image, family, levels=levels, window=window, **layers)
            theirs = partial(flash_maps, image, ours().names, levels, window, "cpu", **layers)
            yield beside(f"{name}: {family}, a pixel", image.size, ours, "flash-radiomics", theirs, check)


def scaling() -> Iterator[Row]:
    image = real_images()["gravel"]
    for work, frames in (("one frame", image), ("16 frames", shifted_copies(image, 16))):
        extract(frames)
        times: dict[int, list[float]] = {1: [], 2: []}
        for count in (1, 2) * 11:  # in turn, since a shared machine's speed drifts
            with threads(count):
                times[count].append(
                    median_time(partial(extract, frames), time.perf_counter, 0.1) / frames.size
                )
        one, two = map(np.median, times.values())
        yield Row(f"24 maps of {work} on two threads, wall time a pixel", two, "one thread", one)
    for window in (3, 11, 31, 63):
        extract(image, window=window)
        yield Row(
            f"24 maps, window {window}, a pixel",
            median_time(partial(extract, image, window=window)) / image.size,
        )


def _lbp(image: np.ndarray) -> Row:
    from skimage.feature import local_binary_pattern

    def theirs() -> dict[str, np.ndarray]:
        methods = {"code": "ror", "variance": "var", "uniform": "uniform"}
        circles = gputex.LBP().circles
        return {
            f"lbp_{feature}_n{n}_r{r:g}": local_binary_pattern(image, n, r, method)
            for n, r in circles
            for feature, method in methods.items()
        }

    def check(ours: gputex.Maps, expected: dict[str, np.ndarray]) -> None:
        # scikit-image pads with zeros, rounds its circles to five digits, and breaks ties by rounding.
        inner = (slice(5, -5),) * 2
        for name, values in expected.items():
            agreement = np.isclose(ours[name][inner], values[inner], rtol=1e-3, atol=1e-2).mean()
            if agreement < 0.98:
                raise AssertionError(f"{name} agrees with scikit-image at only {agreement:.1%} of pixels")

    return beside(
        "15 LBP maps, a pixel", image.size, partial(extract, image, "lbp"), "scikit-image", theirs, check
    )


def _packets(image: np.ndarray) -> Row:
    import pywt

    def theirs() -> dict[str, np.ndarray]:
        def split(band: np.ndarray, level: int) -> Iterator[tuple[str, np.ndarray]]:
            ((approx, details),) = pywt.swt2(band, "haar", 1, start_level=level)
            return zip("ahvd", (approx, *details), strict=True)

        padded = np.pad(image.astype(np.float32), (1, 3), "symmetric")
        return {f"rwpt_{a}{b}": band[:-4, :-4] for a, half in split(padded, 0) for b, band in split(half, 1)}

    def check(ours: gputex.Maps, expected: dict[str, np.ndarray]) -> None:
        for name, values in expected.items():
            np.testing.assert_allclose(ours[name], values, atol=1e-3, err_msg=name)

    return beside(
        "16 wavelet packet bands, a pixel",
        image.size,
        partial(extract, image, list(theirs())),
        "PyWavelets",
        theirs,
        check,
    )


def families() -> Iterator[Row]:
    image = real_images()["gravel"]
    yield _lbp(image)
    yield _packets(image)
    mrl, glcm = (partial(extract, image, family, levels=256) for family in ("mrl", "glcm"))
    mrl(), glcm()
    yield Row(
        "54 mrl maps, 256 levels, a pixel",
        median_time(mrl) / image.size,
        "our 13 GLCM maps",
        median_time(glcm) / image.size,
    )


def regions() -> Iterator[Row]:
    from mahotas.features import haralick

    features = partial(haralick, return_mean=True, use_x_minus_y_variance=True)

    def check(tables: list, expected: list[np.ndarray]) -> None:
        ours, theirs = np.concatenate([table.filter(like="glcm") for table in tables]), np.array(expected)
        np.testing.assert_allclose(
            np.delete(ours, 5, 1), np.delete(theirs, 5, 1), rtol=1e-4, atol=1e-6
        )  # it numbers levels from 0

    image = real_images()["gravel"]
    frames = shifted_copies(centre(image, 256), 64)
    grey = quantised(frames, 32).astype(np.uint8)
    for work, ours in (
        ("in a stack of 64", lambda: [measure(frames)]),
        ("a call for each of the 64", lambda: [measure(frame) for frame in frames]),
    ):
        theirs = partial(lambda grey: [features(frame) for frame in grey], grey)
        yield beside(f"13 features of a 256² frame, {work}", len(frames), ours, "mahotas", theirs, check)

    large = np.tile(image, (3, 3))[:1024, :1024]
    seeds = np.zeros(large.shape, np.int32)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, 2000, replace=False)] = np.arange(1, 2001)
    labels = seeds[tuple(distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]
    grey = quantised(large, 32).astype(np.uint8) + 1

    def loop() -> list[np.ndarray]:
        boxes = enumerate(find_objects(labels), 1)
        return [features(grey[box] * (labels[box] == label), ignore_zeros=True) for label, box in boxes]

    yield beside(
        "13 features of 2,000 regions of 1024², a region",
        2000,
        lambda: [measure(large, labels=labels)],
        "mahotas",
        loop,
        check,
    )


SECTIONS = {section.__name__: section for section in (maps, unusual, scaling, families, regions, files)}
SECTIONS |= {
    "classifiers": partial(classifiers, "numpy"),
    "pixels": pixels,
    "radiomics": radiomics,
    "filters": filters,
    "cohort": cohort,
    "windows": windows,
    "interfaces": interfaces,
    "reading": reading,
    "ivus": partial(ivus, "numpy"),
    "capsule": partial(capsule, "numpy"),
    "capsule-exam": whole_exam,
}
