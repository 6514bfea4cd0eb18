import os
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import gputex
from gputex.core.boxes import BATCH_BYTES
from tests.maps.scenes import FEATURES, HARD, StopError, assert_same_bits, maps_of, noise, stop_halfway

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("small_blocks")


def table_of(frames, **settings):
    return gputex.measure(frames, FEATURES, backend="numpy", **settings)


def uneven(data, array):
    cuts = (data.draw(st.lists(st.integers(0, length), max_size=3)) for length in array.shape)
    chunks = (
        np.diff([0, *sorted(own), length]).tolist() for own, length in zip(cuts, array.shape, strict=True)
    )
    return da.from_array(array, tuple(map(tuple, chunks)))


@pytest.mark.parametrize("case", HARD)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.data())
def test_any_chunks_give_the_bits_of_memory(case, data):
    frames, call = HARD[case]
    call = call | {"value_range": (0, 500)}
    layers = {name: uneven(data, call[name]) for name in ("mask", "where") if name in call}
    lazy = maps_of(uneven(data, frames), **call | (layers if data.draw(st.booleans()) else {})).array
    assert isinstance(lazy, da.Array)
    assert_same_bits(lazy.compute(), maps_of(frames, **call).array)


def test_lazy_maps_read_nothing_until_asked_and_then_only_what_they_need():
    frames, read = noise(6, 9, 11), []

    def note(block, block_id=None):
        read.append(block_id[0])
        return block

    watched = da.from_array(frames, (1, 9, 11)).map_blocks(note, meta=frames[:0])
    maps = maps_of(watched)
    with pytest.raises(ValueError, match="value_range"):
        maps_of(watched / 2)
    assert not read
    assert_same_bits(maps["glcm_entropy"][4], maps_of(frames)["glcm_entropy"][4])
    assert read == [4]


def test_a_dask_array_on_the_cuda_backend(cupy):
    frames = noise(9, 11)
    lazy = maps_of(da.from_array(frames, (5, 11)), backend="cuda").array
    assert_same_bits(lazy.compute(scheduler="synchronous"), maps_of(frames, backend="cuda").array)


def test_a_dask_array_streams_saves_and_is_measured(tmp_path):
    frames, call = HARD["floats"]
    chunked, expected = da.from_array(frames, (2, 7, 8)), maps_of(frames, **call)
    assert_same_bits(maps_of(chunked, out=tmp_path / "a.zarr", **call).array, expected.array)
    lazy = maps_of(chunked, value_range=gputex.common_value_range([chunked]), **call)
    lazy.save(tmp_path / "b.zarr")
    lazy.save(tmp_path / "b.npz")
    assert_same_bits(gputex.open_maps(tmp_path / "b.zarr").array, expected.array)
    assert_same_bits(np.load(tmp_path / "b.npz")["glcm_entropy"], expected["glcm_entropy"])
    labels = noise(23, 19) // 100
    actual = table_of(chunked, labels=da.from_array(labels, 5), wrap=1)
    assert_frame_equal(actual, table_of(frames, labels=labels, wrap=1), check_exact=True)


def test_masked_chunks_act_as_a_masked_array_does():
    frames = noise(5, 9, 11)
    masked = da.ma.masked_less(da.from_array(frames, 3), 40)
    assert_frame_equal(table_of(masked), table_of(np.ma.masked_less(frames, 40)), check_exact=True)


def test_what_dask_cannot_tell_is_refused():
    frames = da.from_array(noise(5, 9, 11), 3)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        maps_of(frames[frames[:, 0, 0] > 9])
    with pytest.raises(TypeError, match="address"):
        maps_of(frames, scheduler=2)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_results_of_memory(client):
    frames, call = HARD["floats"]
    frames = np.ma.masked_greater(frames, 700)
    assert_same_bits(maps_of(frames, scheduler=client, **call).array, maps_of(frames, **call).array)
    frames, call = HARD["colour"]
    call = call | {"labels": noise(17, 13) // 100}
    actual = table_of(frames, scheduler=client.scheduler.address, **call)
    assert_frame_equal(actual, table_of(frames, **call), check_exact=True)
    lazy = maps_of(da.from_array(frames, 7), channel_axis=-1).array
    assert_same_bits(client.compute(lazy).result(), maps_of(frames, channel_axis=-1).array)


def test_a_relative_output_is_where_the_caller_means_it(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    maps = maps_of(frames := noise(3, 15, 17), out="maps.zarr", scheduler=client)
    assert_same_bits(maps.array[:], maps_of(frames).array)


def test_ccc_runs_on_a_cluster(client, monkeypatch):
    pytest.importorskip("curvelets")
    monkeypatch.setitem(BATCH_BYTES, "numpy", 2 * 32 * 32 * 32)
    frames, features = noise(5, 32, 32, 3), ["ccc_mean_h", *FEATURES, "ccc_std_sv"]
    call = {"channel_axis": -1, "mask": noise(32, 32) > 9, "backend": "numpy"}
    expected = gputex.measure(frames, features, **call)
    assert [expected.columns[1], expected.columns[-1]] == ["ccc_mean_h", "ccc_std_sv"]
    monkeypatch.setattr("gputex.features.ccc.family.ccc_features", None)  # so only the workers have it
    actual = gputex.measure(frames, features, scheduler=client, **call)
    assert_frame_equal(actual, expected, check_exact=True)
    with pytest.raises(ValueError, match="leave out labels"):
        gputex.measure(frames, "ccc", scheduler=client, slices="mean", **call)


def test_a_cluster_resumes_a_run_and_survives_a_killed_worker(client, tmp_path):
    np.save(path := tmp_path / "frames.npy", frames := noise(60, 15, 17))
    with pytest.raises(StopError):
        maps_of(path, out=tmp_path / "maps.zarr", progress=stop_halfway)
    victims, calls = list(client.run(os.getpid).values())[:1], []

    def kill_one(done, total):
        calls.append(done)
        if len(calls) == 3:
            os.kill(victims[0], signal.SIGKILL)

    maps = maps_of(path, out=tmp_path / "maps.zarr", progress=kill_one, scheduler=client.scheduler.address)
    assert (calls[0] >= 30, calls[-1]) == (True, 60)
    assert victims[0] not in client.run(os.getpid, on_error="ignore").values()
    assert_same_bits(maps.array, maps_of(frames).array)


def test_a_worker_looks_beyond_a_dark_block_before_it_refuses(client):
    dark = noise(2, 20, 20) // 32
    with client.as_current():
        with pytest.raises(ValueError, match="quantised already"):
            client.compute(maps_of(da.from_array(dark, (1, 10, 20))).array).result()
        dark[1] *= 32
        assert_same_bits(
            client.compute(maps_of(da.from_array(dark, (1, 10, 20))).array[:, 0]).result(),
            maps_of(dark).array[:, 0],
        )
