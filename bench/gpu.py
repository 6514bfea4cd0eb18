"""The CUDA backend beside its peers and beside one CPU thread, in wall time. Values are checked first."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gputex
from bench.capsule import capsule
from bench.classifiers import classifiers
from bench.filters import WORK, measuring
from bench.flash import check_maps, flash_maps, from_level_one
from bench.images import centre, quantised, real_images, shifted_copies
from bench.ivus import ivus
from bench.timing import Row, median_time, threads
from bench.windows import FAMILIES as WINDOW_FAMILIES
from gputex.backends.choosing import resolve

FRAMES = 256
extract = partial(gputex.extract, value_range=(0, 255))


def describe_gpu() -> str:
    cupy = resolve("cuda").xp
    return f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, CuPy {cupy.__version__}"


def gpu_time(work: Callable[[], object], budget: float = 0.4) -> float:
    def finished() -> None:
        work()
        resolve("cuda").xp.cuda.Device().synchronize()

    finished()
    return median_time(finished, time.perf_counter, budget)


def _beside(peer: str, peer_seconds: float, image: np.ndarray, features: list[str]) -> Iterator[Row]:
    for work, frames in (("one frame", image), (f"{FRAMES} frames", shifted_copies(image, FRAMES))):
        run = partial(extract, resolve("cuda").asarray(frames), features)
        name = f"{len(run().names)} GLCM maps of {work} on the GPU, a pixel"
        yield Row(name, gpu_time(run) / frames.size, peer, peer_seconds)


def flash() -> Iterator[Row]:
    image = from_level_one(real_images()["gravel"])
    for features in (["glcm"], ["glcm", "glcm_mcc"]):
        ours = extract(image, features, backend="cuda")
        theirs = partial(flash_maps, image, ours.names, 32, 11, "cuda")
        check_maps(ours, theirs())
        yield from _beside("flash-radiomics on CUDA", gpu_time(theirs) / image.size, image, features)


def glcm_cupy() -> Iterator[Row]:
    """Its windows and features are defined differently, so its values are not compared."""
    from glcm_cupy import GLCM

    image = real_images()["gravel"]
    grey = resolve("cuda").asarray(quantised(image, 32).astype(np.uint8)[..., None])
    settings = {"radius": 5, "bin_from": 32, "bin_to": 32, "normalized_features": False, "verbose": False}
    # Past 131,072 windows at a time, its indices overflow.
    runs = [partial(GLCM(max_partition_size=size, **settings).run, grey) for size in (1000, 10_000, 50_000)]
    seconds = min(map(gpu_time, runs)) / (len(image) - 12) ** 2
    yield from _beside("glcm-cupy (7 features)", seconds, image, ["glcm"])


def transfers() -> Iterator[Row]:
    import cupyx

    cupy = resolve("cuda").xp
    frames = shifted_copies(real_images()["gravel"], FRAMES)
    result = extract(cupy.asarray(frames), "glcm").array
    pinned = cupyx.empty_pinned(result.shape, np.float32)
    link = gpu_time(partial(result.get, out=pinned)) / frames.size
    for work, out in (
        ("a new array", None),
        ("a reused array", np.empty_like(pinned)),
        ("a pinned array", pinned),
    ):
        run = partial(extract, frames, "glcm", backend="cuda", out=out)
        pinned.fill(0)
        np.testing.assert_array_equal(run().array[:, ::37], result[:, ::37].get())
        yield Row(
            f"13 GLCM maps from NumPy into {work}, a pixel",
            gpu_time(run, 1.5) / frames.size,
            "copying the result alone",
            link,
        )


def families() -> Iterator[Row]:
    cases = [
        ("13 GLCM maps", "glcm", {}),
        ("13 GLCM maps, 8 levels", "glcm", {"levels": 8}),
        ("13 GLCM maps, 256 levels", "glcm", {"levels": 256}),
        ("13 GLCM maps, window 31", "glcm", {"window": 31}),
        ("13 GLCM maps, window 63", "glcm", {"window": 63}),
        ("mcc", "glcm_mcc", {}),
        ("11 run-length maps", "glrlm", {}),
        ("24 maps in 3D, window 5³", ["glcm", "glrlm"], {"window": (5, 5, 5)}),
        ("15 LBP maps", "lbp", {}),
        ("54 mrl maps, 256 levels", "mrl", {"levels": 256}),
        ("32 rwpt maps", "rwpt", {}),
        ("5 first-order maps", "stats", {}),
    ]
    return _beside_one_thread(cases)


def small_calls() -> Iterator[Row]:
    frame = resolve("cuda").asarray(centre(real_images()["gravel"], 64))
    for work, call in (("13 GLCM maps", extract), ("13 GLCM features", gputex.measure)):
        yield Row(f"{work} of one 64² frame on the GPU, a call", gpu_time(partial(call, frame, "glcm")))


def windows() -> Iterator[Row]:
    return _beside_one_thread(
        [
            (f"All {title} maps, window {shown}", f"{family}_all", {"window": window})
            for family, title in WINDOW_FAMILIES.items()
            for shown, window in (("11²", 11), ("5³", (5, 5, 5)))
        ]
    )


def filters() -> Iterator[Row]:
    on_gpu, on_cpu = measuring(place=resolve("cuda").xp.asarray), partial(measuring(), backend="numpy")
    np.testing.assert_allclose(on_gpu(), on_cpu(), rtol=1e-4, atol=1e-5)
    with threads(1):
        cpu = median_time(on_cpu, time.perf_counter)
    yield Row(WORK, gpu_time(on_gpu), "one CPU thread", cpu)


def _beside_one_thread(cases: list[tuple]) -> Iterator[Row]:
    cupy = resolve("cuda").xp
    for name, image in real_images().items():
        frames = shifted_copies(image, FRAMES)
        on_gpu = cupy.asarray(frames)
        for work, features, settings in cases:
            few = frames[:8, :100] if np.ndim(settings.get("window")) else frames[:1]
            on_cpu = partial(extract, few, features, backend="numpy", **settings)
            check_maps(extract(few, features, backend="cuda", **settings), on_cpu())
            with threads(1):
                cpu = median_time(on_cpu, time.perf_counter, 0.3) / few.size
            yield Row(
                f"{work}, {name}, a pixel",
                gpu_time(partial(extract, on_gpu, features, **settings), 0.2) / frames.size,
                "one CPU thread",
                cpu,
            )


SECTIONS = {
    section.__name__: section
    for section in (flash, glcm_cupy, transfers, families, small_calls, windows, filters)
}
SECTIONS |= {
    "classifiers": partial(classifiers, "cuda"),
    "ivus": partial(ivus, "cuda"),
    "capsule": partial(capsule, "cuda"),
}
