"""The proofs without a GPU notice faults that are planted in the real kernels and launch code."""

from functools import partial

import numpy as np
import pytest

import gputex
from gputex.backends.cuda import backend, recounting, sliding, sources
from gputex.backends.device import Card
from tests import naive
from tests.emulator.program import KernelError
from tests.engine.expected import check_extract, oracle_maps
from tests.engine.scenes import patchwork, spots
from tests.naive.filters import mean


@pytest.fixture
def plant(cupy, emulated_card, monkeypatch):
    read_file = sources.read_file

    def replace(file, right, wrong):
        assert read_file(file).count(right) == 1
        monkeypatch.setattr(
            sources,
            "read_file",
            lambda name: read_file(name).replace(right, wrong if name == file else right),
        )

    for module in (sliding, recounting):
        monkeypatch.setattr(module, "specialise", module.specialise.__wrapped__)
    return replace


def run(extra=()):
    image = patchwork((8, 40))
    maps = gputex.extract(image, ["glcm", *extra], window=3, levels=8, backend="cuda")
    naive.assert_agrees(maps, oracle_maps(image, ["glcm"], window=3, levels=8))


def test_without_a_fault_it_passes(plant):
    run()


def test_a_window_that_is_off_by_one_misses_the_oracle(plant):
    plant("window.cuh", "WINDOW_ACROSS / 2, 0}", "WINDOW_ACROSS / 2 - 1, 0}")
    with pytest.raises(AssertionError, match="glcm_asm"):
        run(["lbp_code_n8_r2"])  # widens the halo, so that no stray memory is read


def test_a_read_that_is_off_by_one_is_caught(plant):
    plant(
        "slide.cuh",
        "const int first = centre - WINDOW_ALONG / 2;",
        "const int first = centre - WINDOW_ALONG / 2 + 1;",
    )
    with pytest.raises(KernelError, match="overflow"):
        run()


def test_a_missing_barrier_is_caught(plant):
    plant("slide.cuh", "clear(state);\n    __syncthreads();", "clear(state);")
    with pytest.raises(KernelError):
        run()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("__syncthreads();  // written", ""),
        ("__syncthreads();  // read", ""),
        ("WARPS + own_warp()", "WARPS + threadIdx.x / LANES"),
    ],
)
def test_faults_between_a_thread_and_its_helper_are_caught(plant, monkeypatch, right, wrong):
    monkeypatch.setattr(sliding, "current_card", lambda _: Card(1, 64 * 1024))
    monkeypatch.setattr(sliding, "_track_length", lambda extent, *_: extent)
    plant("slide.cuh", right, wrong)
    with pytest.raises(AssertionError):
        check_extract("cuda", patchwork((8, 40)), ["glcm"], at=spots((8, 40), 20), window=3)


@pytest.mark.parametrize(
    ("family", "file", "right", "wrong", "error"),
    [
        ("glszm", "zone_sizes.cu", "number < 13", "number < 12", AssertionError),
        ("glszm", "recount.cuh", "__syncthreads();", "", (KernelError, AssertionError)),
        ("ngldm", "cells.cuh", "level <= LEVELS", "level < LEVELS", AssertionError),
        ("stats_all", "ranks.cu", "(last + 9) / 10", "last / 10", AssertionError),
        ("ngtdm", "tones.cu", "tones[j] = 0;", "", AssertionError),
        ("ngtdm", "recount.cuh", "index < windows", "index <= windows", KernelError),
    ],
)
def test_faults_in_recounted_windows_are_caught(plant, monkeypatch, family, file, right, wrong, error):
    monkeypatch.setattr(recounting, "MOST_RESIDENT_BLOCKS", 1)  # so that threads take several windows
    plant(file, right, wrong)
    with pytest.raises(error):
        check_extract("cuda", patchwork((8, 40)), [family], at=spots((8, 40), 40))


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [("int tap = 1", "int tap = 2", AssertionError), ("index >= lines", "index > lines", KernelError)],
)
def test_faults_in_weighted_sums_are_caught(plant, monkeypatch, right, wrong, error):
    monkeypatch.setattr(backend, "plain_source", sources.plain_source.__wrapped__)
    plant("weigh.cu", right, wrong)
    image = patchwork((8, 41))
    expected = mean(image[None].astype(float), 3, 2, "mirror")
    with pytest.raises(error):
        np.testing.assert_allclose(
            gputex.extract(image, "response", filters="mean:3", backend="cuda").array, expected, 1e-6
        )


def test_a_wrong_argument_type_is_caught(plant, monkeypatch):
    launch = sliding.launch

    def with_python_ints(cupy, source, blocks, threads, arguments, *rest):
        launch(
            cupy,
            source,
            blocks,
            threads,
            [int(a) if isinstance(a, np.int32) else a for a in arguments],
            *rest,
        )

    monkeypatch.setattr(sliding, "launch", with_python_ints)
    with pytest.raises(KernelError, match="int"):
        gputex.extract(patchwork((8, 40)), ["glcm"], window=3, levels=8, backend="cuda")


@pytest.mark.parametrize("barrier", ["those that leave have looked", "those that enter may look"])
def test_a_missing_barrier_around_the_sets_of_pairs_is_caught(plant, barrier):
    plant("pairs.cu", f"__syncwarp();  // {barrier}", "")
    image, family = patchwork((3, 8)) // 128 * 255, gputex.GLCM(["asm"], offsets=[(0, 1)])
    run_on = partial(gputex.extract, image, [family], window=3, levels=256)
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(run_on(backend="cuda").array, run_on(backend="numpy").array, rtol=1e-4)
