"""Threads, forked and spawned workers, a cache that cannot be written, and Ctrl-C."""

import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import gputex
from gputex.backends.base import share_out
from gputex.backends.cpu.backend import CpuBackend
from gputex.classify.models import threads
from tests.engine.scenes import patchwork, speckle

FRAMES = patchwork((4, 90, 130))
extract = partial(gputex.extract, backend="numpy")


def default_maps(frames):
    return extract(frames).array


def test_tiles_and_threads_change_no_bit(monkeypatch):
    features = ["glcm_all", "glrlm_all", "lbp", "mrl", "rwpt", "stats"]
    settings = {"mask": speckle(FRAMES[0].shape, 0.9), "wrap": 1}
    monkeypatch.setenv("GPUTEX_THREADS", "1")
    expected = extract(FRAMES[0], features, **settings).array
    monkeypatch.setenv("GPUTEX_THREADS", "3")
    monkeypatch.setattr(CpuBackend, "tile_pixels", lambda *_: 500)
    np.testing.assert_array_equal(extract(FRAMES[0], features, **settings).array, expected)


def test_working_memory_is_bounded_on_many_cores(monkeypatch):
    monkeypatch.setenv("GPUTEX_THREADS", "64")
    frames = patchwork((2, 1000, 1000))
    out = np.empty((24, *frames.shape), np.float32)
    extract(FRAMES)
    tracemalloc.start()
    extract(frames, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 256e6


def test_concurrent_callers():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(default_maps, FRAMES))
    np.testing.assert_array_equal(np.stack(results, axis=1), default_maps(FRAMES))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_started_after_a_call(method):
    expected = default_maps(FRAMES)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(default_maps, FRAMES).result(120), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["BoostedTrees", "GMM"])
def test_a_forked_worker_trains_after_its_parent_has(monkeypatch, name):
    monkeypatch.setattr(threads, "_VALUES_A_TRAINING_THREAD", 1)
    monkeypatch.setenv("GPUTEX_THREADS", "3")
    table, labels = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) % 2
    model = getattr(gputex, name)(backend="numpy").fit(table, labels)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        trained = pool.apply_async(model.fit, (table, labels)).get(60)
    np.testing.assert_allclose(trained.class_scores(table), model.class_scores(table), atol=1e-9)


MEAN = "print(gputex.extract([[1, 2, 6]], 'stats_mean', backend='cpu').array[0, 0, 0])"


def run_python(script, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "CUPY_CACHE_DIR"}
    environment |= {key: str(value) for key, value in variables.items()}
    command = [sys.executable, "-c", f"import gputex\n{script}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    return done.stdout, done.stderr


def test_without_anywhere_to_cache(tmp_path):
    # Permissions do not stop root, so the only places on offer are ones that cannot be folders.
    (file := tmp_path / "file").touch()
    script = (
        f"gputex.extract([[1, 2, 6]], 'stats_mean', backend='cpu', out={str(tmp_path / 'a.zarr')!r})\n{MEAN}"
    )
    numba = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": file / "cache"}
    assert run_python(script, HOME=file, **numba) == ("3.0\n", "")


def test_a_full_or_damaged_cache_is_done_without(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_python(f"{full}\n{MEAN}", NUMBA_CACHE_DIR=tmp_path) == ("3.0\n", "")
    for pattern in ("*.nbi", "*.nbc"):
        assert run_python(MEAN, NUMBA_CACHE_DIR=tmp_path) == ("3.0\n", "")
        files = list(tmp_path.rglob(pattern))
        assert files
        for file in files:
            os.truncate(file, 20)
    assert run_python(MEAN, NUMBA_CACHE_DIR=tmp_path) == ("3.0\n", "")
    assert all(file.stat().st_size > 20 for file in files)


def test_ctrl_c_inside_llvm_is_not_swallowed(tmp_path):
    script = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from llvmlite.binding import ExecutionEngine
from unittest.mock import patch
find = ExecutionEngine._find_module_ptr
import gputex.engine.extraction, gputex.backends.cpu.backend
interrupted = lambda *given: signal.raise_signal(signal.SIGINT) or find(*given)
with patch.object(ExecutionEngine, "_find_module_ptr", interrupted):
    try:
        {MEAN}
    except KeyboardInterrupt:
        print("stopped")
{MEAN}"""
    assert run_python(script, NUMBA_CACHE_DIR=tmp_path) == ("stopped\n3.0\n", "")


def test_a_fork_while_another_thread_compiles():
    script = f"""
import os, threading, time, warnings
import gputex.backends.cpu.backend
from numba.core.compiler_lock import global_compiler_lock
warnings.simplefilter("ignore", DeprecationWarning)
started = threading.Event()
threading.Thread(target=global_compiler_lock(lambda: started.set() or time.sleep(0.5))).start()
started.wait()
if os.fork() == 0:
    {MEAN}
else:
    os.wait()"""
    assert run_python(script) == ("3.0\n", "")


def test_subpackages_need_no_import_of_their_own():
    assert run_python("print(gputex.io.ReadError.__name__)") == ("ReadError\n", "")


def test_ctrl_c_stops_all_threads(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    started, before = [], threading.active_count()

    def work(queue):
        for item in queue:
            started.append(item)
            if threading.current_thread() is threading.main_thread():
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        share_out(range(10**7), work, threads=3)
    assert len(started) < 10**7
    assert threading.active_count() == before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_scratch_is_not_faulted_in_anew_under_the_allocator_setting_of_dask():
    code = """
import resource, numpy as np
from gputex.backends.choosing import resolve
resolve("numpy")
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(100):
    [np.ones(1 << 20, np.uint8) for _ in range(16)]  # more than the holes that imports leave in the heap
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""

    def faults(threshold):
        environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": threshold}
        return int(subprocess.check_output([sys.executable, "-c", code], env=environment))

    assert faults("65536") < faults("65537") / 10
