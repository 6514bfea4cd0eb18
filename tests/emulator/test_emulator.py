"""The emulator runs right kernels rightly, and catches each planted fault."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.emulator import emulator_obstacle

if obstacle := emulator_obstacle():
    pytest.skip(obstacle, allow_module_level=True)

import cupy as real_cupy

from tests.emulator.program import KernelError
from tests.emulator.stand_in import StandIn

PRELUDE = """
extern __shared__ uint4 shared_memory[];
struct Strides { long long plane, frame, z, y; };
struct Scratch { uint4 anything; };
typedef const float* __restrict__ Input;
#define ALL 0xffffffffu
"""
STRIDES = np.dtype([(name, np.int64) for name in ("plane", "frame", "z", "y")])


@pytest.fixture
def cp(emulated_card):
    return StandIn(emulated_card)


def build(cp, parameters, body):
    source = f"""{PRELUDE}
    extern "C" __global__ void __launch_bounds__(256) trial({parameters}) {{
        int t = threadIdx.x, *shared = (int*)shared_memory;
        {body}
    }}"""
    return cp.RawKernel(source, "trial", options=("--std=c++17", "--fmad=false"))


def run(cp, body, blocks=1):
    out = cp.zeros(64 * blocks, np.int32)
    build(cp, "int* out", body)((blocks,), (64,), (out,), shared_mem=256)
    return out.get()


def doubler(cp):
    return build(cp, "Input in, double* out, int n", "if (t < n) out[t] = 2 * __ldg(in + t);")


def test_barriers_order_shared_memory(cp):
    body = """
        shared[t] = t + 64 * blockIdx.x; __syncthreads();
        int mirrored = shared[63 - t];   __syncthreads();
        shared[t] = mirrored;            __syncwarp();
        out[blockIdx.x * blockDim.x + t] = shared[t ^ 1];"""
    expected = np.arange(192).reshape(3, 64)[:, ::-1][:, np.arange(64) ^ 1]
    np.testing.assert_array_equal(run(cp, body, blocks=3), expected.ravel())


def test_warp_operations_and_atomics(cp):
    body = """
        out[t] = __shfl_sync(ALL, t * 0.5, 3);
        out[64 + t] = __shfl_xor_sync(ALL, (long long)t << 33, 5) >> 33;
        out[128 + t] = __shfl_down_sync(ALL, -1.0f * t, 4);
        out[192 + t] = __popc(__ballot_sync(ALL, t % 3 == 0));
        out[256 + t] = __any_sync(ALL, t == 40);
        atomicAdd(total, t);"""
    out, total = cp.empty((5, 64)), cp.zeros(1, np.uint64)
    build(cp, "double* out, unsigned long long* total", body)((1,), (64,), (out, total))
    t = np.arange(64)
    expected = [(t // 32 * 32 + 3) / 2, t ^ 5, -np.where(t % 32 < 28, t + 4, t), np.full(64, 11), t >= 32]
    np.testing.assert_array_equal(out.get(), expected)
    assert total.item() == t.sum()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        pytest.param("out[t + 1] = t;", "heap-buffer-overflow", id="past the end"),
        pytest.param("out[t] = out[t - 1];", "heap-buffer-overflow", id="before the start"),
        pytest.param("shared[t + 1] = t;", "heap-buffer-overflow", id="past shared memory"),
        pytest.param("int a[4] = {}; a[t % 5] = 1; out[t] = a[t % 3];", "stack-buffer", id="past a local"),
        pytest.param(
            "if (t == 1) *(uint4*)(out + t) = make_uint4(1, 2, 3, 4);", "misaligned", id="alignment"
        ),
        pytest.param("shared[t] = t; __syncwarp(); out[t] = shared[63 - t];", "differs", id="no syncthreads"),
        pytest.param(
            "shared[t] = 0; __syncthreads(); shared[t] = t; out[t] = shared[t ^ 1];",
            "differs",
            id="no syncwarp",
        ),
        pytest.param("out[t] = shared[t];", "differs", id="unwritten shared memory"),
        pytest.param("if (t == 0) out[0] = blockIdx.x;", "differs", id="blocks race"),
        pytest.param("if (t == 5) return; out[t] = __shfl_sync(ALL, t, 0);", "has exited", id="exited lane"),
        pytest.param("if (t & 1) __syncwarp(); else __syncthreads();", "another kind", id="mixed barriers"),
        pytest.param("if (t < 32) __syncthreads();\nelse __syncthreads();", "different", id="split barrier"),
        pytest.param("__syncwarp(1);", "full mask", id="partial mask"),
        pytest.param("__shared__ int fixed[4];", "cannot compile", id="static shared memory"),
    ],
)
def test_planted_fault_is_caught(cp, body, message):
    with pytest.raises(KernelError, match=message):
        run(cp, body, blocks=2 if "blockIdx" in body else 1)


def test_wrong_launches_are_refused(cp):
    kernel, values, out, n = doubler(cp), cp.ones(8, np.float32), cp.empty(8), np.int32(8)
    for args, message in [
        ((values, out), "takes 3 arguments"),
        ((values, out, 8), "type int, not int64"),
        ((values, out, cp.asarray(n)), "must be a scalar"),
        ((out, out, n), "type float, not float64"),
        ((values.get(), out, n), "must be a device array"),
        ((values[::2], out, n), "C-contiguous"),
    ]:
        with pytest.raises(KernelError, match=message):
            kernel((1,), (32,), args)
    for blocks, threads, message in [(0, 32, "the grid is 0"), (1, 512, "from 1 to 256")]:
        with pytest.raises(KernelError, match=message):
            kernel((blocks,), (threads,), (values, out, n))


def test_shared_memory_is_limited_by_the_kernel_and_the_card(cp, emulated_card):
    emulated_card.shared_memory = 65536
    kernel, args = doubler(cp), (cp.ones(0, np.float32), cp.empty(0), np.int32(0))
    with pytest.raises(KernelError, match="allowed 49152"):
        kernel((1,), (32,), args, shared_mem=49153)
    with pytest.raises(KernelError, match="the card has 65536"):
        kernel.max_dynamic_shared_size_bytes = 65537
    kernel.max_dynamic_shared_size_bytes = cp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
    kernel((1,), (32,), args, shared_mem=65536)
    assert emulated_card.launches == ["trial"]


def test_views_need_their_true_strides_and_scratch_is_not_compared(cp):
    body = "out[t] = in[(t - 1) * strides.y] + shift; scratch->anything.x = t;"
    kernel = build(cp, "const short* in, Strides strides, Scratch* scratch, double* out, double shift", body)
    view = cp.arange(24, dtype=np.int16).reshape(1, 1, 1, 4, 6)[..., 1:, 2:5]
    out = cp.empty(4)

    def launch(view, strides):
        kernel((1,), (4,), (view, strides, cp.empty(16, np.uint8), out, 0.5))

    launch(view, np.array([(0, 0, 0, 6)], STRIDES))
    assert out.tolist() == [2.5, 8.5, 14.5, 20.5]
    with pytest.raises(KernelError, match="has strides"):
        launch(view, np.array([(0, 0, 0, 3)], STRIDES)[0])
    with pytest.raises(KernelError, match="has strides"):
        launch(view[..., ::2], np.array([(0, 0, 0, 6)], STRIDES))
    with pytest.raises(KernelError, match="Strides has 32"):
        launch(view, np.zeros(1, [("y", np.int64)]))


def test_threads_fill_parts_of_one_array(cp):
    kernel, values, out = doubler(cp), cp.arange(64, dtype=np.float32).reshape(8, 8), cp.empty((8, 8))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: kernel((1,), (32,), (values[row], out[row], np.int32(8))), range(8)))
    np.testing.assert_array_equal(out.get(), 2 * values.get())


@pytest.mark.parametrize(
    "mix",
    [
        lambda cp, device, host: np.asarray(device),
        lambda cp, device, host: device + host,
        lambda cp, device, host: host * device,
        lambda cp, device, host: device + host.tolist(),
        lambda cp, device, host: device[host],
        lambda cp, device, host: host[device],
        lambda cp, device, host: device.__setitem__(..., host),
        lambda cp, device, host: host.__setitem__(..., device),
        lambda cp, device, host: cp.sum(host),
        lambda cp, device, host: cp.add(device, 1, out=host),
        lambda cp, device, host: np.concatenate([device, host]),
    ],
)
def test_host_and_device_arrays_do_not_mix(cp, mix):
    with pytest.raises(TypeError, match=r"host array|Implicit conversion|Unsupported type"):
        mix(cp, cp.arange(3), np.arange(3))


def test_results_stay_on_the_device(cp):
    host = np.arange(6.0).reshape(2, 3)
    device = cp.asarray(host)
    for compute in [
        lambda xp, a: a.sum(),
        lambda xp, a: a[1, 2],
        lambda xp, a: a[a > 2],
        lambda xp, a: (np.float64(2) < a) & (np.float32(2) * a != 8),
        lambda xp, a: np.where(a > 1, np.sqrt(a), 0).astype(np.float32).T,
        lambda xp, a: xp.count_nonzero(a),
        lambda xp, a: xp.fft.rfft2(a).real,
        lambda xp, a: xp.linalg.eigh(a @ a.T)[0],
        lambda xp, a: xp.add.accumulate(a),
        lambda xp, a: xp.stack([a, -a], axis=1).max(axis=0, keepdims=True),
    ]:
        result = compute(cp, device)
        assert isinstance(result, cp.ndarray)
        np.testing.assert_array_equal(result.get(), compute(np, host))
    device += 1
    assert (host[0, 0], device[0, 0].item()) == (0, 1)
    assert cp.from_dlpack(device).data.ptr == device.data.ptr
    assert (cp.empty(3, np.float32) > 1e30).all()


def test_memory_is_counted_and_runs_out(cp, emulated_card):
    emulated_card.memory = 1000
    view = cp.empty(600, np.uint8)[:1]
    assert cp.cuda.Device().mem_info == (400, 1000)
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        cp.zeros(600, np.uint8)
    del view
    assert cp.get_default_memory_pool().used_bytes() == 0


def test_pinned_memory_is_recognised(cp):
    pinned = np.frombuffer(cp.cuda.alloc_pinned_memory(24), np.int64, 3)
    cp.arange(3).get(out=pinned, stream=cp.cuda.Stream(non_blocking=True), blocking=False)
    assert pinned.tolist() == [0, 1, 2]
    kinds = [cp.cuda.runtime.pointerGetAttributes(a.ctypes.data).type for a in (pinned[1:], pinned.copy())]
    assert kinds == [1, 0]


def missing_names(ours, real):
    for name in dir(ours):
        if not name.startswith("_"):
            if name not in dir(real):
                yield name
            elif isinstance(getattr(ours, name), SimpleNamespace) and inspect.ismodule(getattr(real, name)):
                yield from missing_names(getattr(ours, name), getattr(real, name))


def test_every_name_exists_in_the_real_cupy(cp):
    for ours, real in [
        (cp, real_cupy),
        (cp.ndarray, real_cupy.ndarray),
        (doubler(cp), real_cupy.RawKernel("", "trial")),
        (cp.cuda.Device(), real_cupy.cuda.Device),
        (cp.cuda.Stream, real_cupy.cuda.Stream),
        (cp.cuda.Event, real_cupy.cuda.Event),
        (cp.get_default_memory_pool(), real_cupy.cuda.MemoryPool),
    ]:
        assert list(missing_names(ours, real)) == []
    for name in cp.cuda.Device().attributes:
        assert hasattr(real_cupy.cuda.runtime, f"cudaDevAttr{name}")


def test_what_only_numpy_has_is_refused(cp):
    only_numpy = [name for name in np.__all__ if not name.startswith("_") and not hasattr(real_cupy, name)]
    assert only_numpy
    assert [name for name in only_numpy if hasattr(cp, name)] == []
    with pytest.raises(TypeError, match="initial"):
        cp.max(cp.arange(3), initial=0)
    with pytest.raises(TypeError, match="initial"):
        cp.arange(3).max(initial=0)
    with pytest.raises(TypeError, match="where"):
        cp.add(cp.arange(3), 1, where=cp.arange(3) > 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda cp, a: cp.minimum.at(a, a, a),
        lambda cp, a: np.add.at(a.astype(np.uint8), a, 1),
        lambda cp, a: a.__setitem__(a // 2, a),
        lambda cp, a: (a - 1.0).astype(np.uint8),
        lambda cp, a: a // 0.1,
        lambda cp, a: cp.where(True, a, a),
        lambda cp, a: cp.searchsorted(a, np.int64(1)),
        lambda cp, a: cp.lexsort((a, a)),
    ],
)
def test_what_cupy_does_differently_is_refused(cp, call):
    with pytest.raises(TypeError, match="unlike NumPy"):
        call(cp, cp.arange(3))
