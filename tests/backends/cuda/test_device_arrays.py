"""Where results live, and that tiles, batches and streams change no bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gputex
from gputex.backends.cuda import transfers
from gputex.backends.machine import cuda_obstacle
from tests.engine.scenes import patchwork, speckle

FRAMES = patchwork((3, 14, 20))
real_gpu = pytest.mark.skipif(cuda_obstacle() is not None, reason="needs a real GPU")


def test_gpu_arrays_stay_on_the_gpu(cupy, monkeypatch):
    mask = speckle(FRAMES.shape, 0.9)
    expected = gputex.extract(FRAMES, mask=mask, wrap=2, backend="cuda").array
    monkeypatch.setattr(transfers, "fill_host_array", None)
    maps = gputex.extract(cupy.asarray(FRAMES), mask=cupy.asarray(mask), wrap=2)
    assert maps.backend == "cuda"
    assert isinstance(maps.array, cupy.ndarray)
    np.testing.assert_array_equal(maps.array.get(), expected)


def test_strided_colour_frames_into_a_gpu_array(cupy):
    colour = np.moveaxis(FRAMES, 0, -1).astype(np.float32)
    expected = gputex.extract(colour[::-1], channel_axis=-1, backend="cuda").array
    out = cupy.empty(expected.shape, np.float32)
    assert gputex.extract(cupy.asarray(colour)[::-1], channel_axis=-1, out=out).array is out
    np.testing.assert_array_equal(out.get(), expected)


def test_the_cpu_backend_returns_what_it_was_given(cupy):
    maps = gputex.extract(cupy.asarray(FRAMES), backend="numpy")
    np.testing.assert_array_equal(maps.array.get(), gputex.extract(FRAMES, backend="numpy").array)


def test_regions_of_gpu_arrays(cupy):
    labels, points = np.arange(20) // 7, np.array([[0, 3, 4], [2, 13, 19]])
    table = gputex.measure(cupy.asarray(FRAMES), labels=cupy.asarray(labels))
    # The counts are equal, as the matrices show, but each backend adds them up in its own order.
    np.testing.assert_allclose(table, gputex.measure(FRAMES, labels=labels, backend="numpy"), rtol=1e-12)
    counts = gputex.matrices(cupy.asarray(FRAMES), points=cupy.asarray(points))
    np.testing.assert_array_equal(counts.get(), gputex.matrices(FRAMES, points=points, backend="numpy"))


def test_small_batches_change_no_bit(cupy, monkeypatch):
    features = ["glcm", "glrlm", "lbp", "stats"]
    expected = gputex.extract(FRAMES[:2], features, backend="cuda").array
    monkeypatch.setattr(transfers, "STAGE_BYTES", expected[:, 0].nbytes // 3)
    np.testing.assert_array_equal(gputex.extract(FRAMES[:2], features, backend="cuda").array, expected)


def test_a_pinned_result_is_written_directly(cupy):
    expected = gputex.extract(FRAMES, backend="cuda").array
    out = np.frombuffer(cupy.cuda.alloc_pinned_memory(expected.nbytes), np.float32, expected.size).reshape(
        expected.shape
    )
    np.testing.assert_array_equal(gputex.extract(FRAMES, backend="cuda", out=out).array, expected)


def test_a_result_too_large_for_the_gpu_is_refused_with_its_size(cupy):
    frames = cupy.broadcast_to(cupy.asarray(FRAMES[0]), (10**8, 14, 20))
    with pytest.raises(MemoryError, match=r"2,688\.0 GB.*GPU memory"):
        gputex.extract(frames)


class Foreign:
    """A GPU array of another library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        self.shape = array.shape


@pytest.mark.parametrize("foreign", ["frames", "out", None])
def test_work_on_another_librarys_array_is_over_when_the_call_returns(
    emulated_card, cupy, monkeypatch, foreign
):
    arrays = {"frames": cupy.asarray(FRAMES), "out": cupy.zeros((1, *FRAMES.shape), np.float32)}
    out, waited_for = arrays["out"], []
    monkeypatch.setattr(cupy.cuda.Stream, "synchronize", lambda _: waited_for.append(out.get()))
    if foreign:
        arrays[foreign] = Foreign(arrays[foreign])
    gputex.extract(features="stats_mean", **arrays)
    expected = gputex.extract(FRAMES, "stats_mean", backend="numpy").array
    assert any(np.allclose(seen, expected) for seen in waited_for) == bool(foreign)


def calls():
    """By name, what takes frames or a table, and such an array."""
    labels, rows = (FRAMES > 100) + 1, FRAMES.reshape(-1, 2).astype(float)
    pixels, frames = gputex.PixelClassifier("stats_mean"), gputex.FrameClassifier("stats_mean")
    return {
        "measure": (lambda given: gputex.measure(given, "stats_mean"), FRAMES),
        "matrices": (gputex.matrices, FRAMES),
        "pixels": (lambda given: pixels.fit(FRAMES, labels).predict([given]), FRAMES),
        "frames": (
            lambda given: frames.fit(np.tile(FRAMES, (2, 1, 1)), [0, 1, 1] * 2).predict(given),
            FRAMES,
        ),
        "table": (lambda given: gputex.SVM().fit(rows, rows[:, 0] > 100).predict(given), rows),
    }


@pytest.mark.parametrize("name", ["measure", "matrices", "pixels", "frames", "table"])
def test_other_calls_wait_for_another_librarys_array_too(emulated_card, cupy, monkeypatch, name):
    (call, array), waits = calls()[name], []
    monkeypatch.setattr(cupy.cuda.Stream, "synchronize", lambda _: waits.append(1))
    counts = []
    for wrap in (cupy.asarray, cupy.asarray, Foreign):  # the first call also waits for its tables
        waits.clear()
        call(wrap(cupy.asarray(array)))
        counts.append(len(waits))
    assert counts[2] > counts[1]


def test_without_a_gpu_cuda_names_the_cause(monkeypatch):
    from gputex.backends import device

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(ValueError, match=r"(CUDA_VISIBLE_DEVICES|CuPy is not installed).*backend='numpy'"):
        device.load_cupy.__wrapped__()


@real_gpu
def test_a_torch_tensor_is_read_in_place(cupy):
    torch = pytest.importorskip("torch")
    maps = gputex.extract(torch.from_numpy(FRAMES).cuda())
    np.testing.assert_array_equal(maps.array.get(), gputex.extract(FRAMES, backend="cuda").array)


@real_gpu
def test_a_torch_stream_sees_the_finished_maps(cupy):
    torch = pytest.importorskip("torch")
    frames = cupy.asarray(patchwork((24, 300, 400)))
    expected = gputex.extract(frames).array.get()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        out = torch.zeros(expected.shape, device="cuda")
        gputex.extract(frames, out=out)
        np.testing.assert_array_equal(out.cpu().numpy(), expected)


@real_gpu
def test_concurrent_callers_on_their_own_streams(cupy):
    frames = patchwork((24, 300, 400))
    expected = gputex.extract(cupy.asarray(frames)).array.get()

    def call(number):
        with cupy.cuda.Stream(non_blocking=True):
            return cupy.asnumpy(
                gputex.extract(cupy.asarray(frames) if number % 2 else frames, backend="cuda").array
            )

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, expected) for result in pool.map(call, range(8)))


@real_gpu
def test_batches_follow_the_free_memory(cupy):
    frames = cupy.asarray(patchwork((64, 256, 256)))
    expected = gputex.extract(frames, ["glrlm", "rwpt"]).array.get()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + expected.nbytes + (256 << 20))
    try:
        np.testing.assert_array_equal(gputex.extract(frames, ["glrlm", "rwpt"]).array.get(), expected)
    finally:
        pool.set_limit(0)


@real_gpu
def test_a_result_of_more_than_two_billion_values(cupy):
    if cupy.cuda.Device().mem_info[0] < 16e9:
        pytest.skip("needs 16 GB of GPU memory")
    frame = cupy.asarray(patchwork((1000, 1000)))
    maps = gputex.extract(cupy.broadcast_to(frame, (100, 1000, 1000))).array
    assert maps.size > 2**31
    assert (maps[:, -1] == gputex.extract(frame).array).all()
    del maps
    cupy.get_default_memory_pool().free_all_blocks()
