"""Many cases: side by side, interrupted, resumed, and with some that fail."""

import gc
import os
import signal
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, get_ident

import numpy as np
import pandas as pd
import pytest

import gputex
from gputex.backends.base import share_out
from gputex.cli import cohort
from gputex.cli.hearing import hearing
from gputex.cli.journal import stamp
from tests.cli.test_extract_command import noise
from tests.cli.test_measure_command import assert_same_features, printed

NAMES = [f"{number}.npy" for number in range(8)]
MEASURE = ["measure", "list.csv", "-f", "glcm_contrast,stats_mean", "--ndim", 3]
SAVE = [*MEASURE, "-o", "table.csv"]
forks = pytest.mark.skipif(sys.platform != "linux", reason="a spawned worker does not inherit the patch")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def scans(command, monkeypatch):
    monkeypatch.setenv("GPUTEX_THREADS", "2")
    for seed, name in enumerate(NAMES):
        np.save(name, noise(seed, scale=1 + seed))
    np.save("mask.npy", noise(9) > 50)
    Path("list.csv").write_text("image,mask\n" + "".join(f"{name},mask.npy\n" for name in NAMES))


@pytest.fixture
def before_each(monkeypatch):
    """Runs the functions under a case's name when it is measured, and lists the cases in a file."""
    actions, measure = {}, cohort.measure_stack

    def watched(call, stack, *rest, **named):
        name = Path(stack.files[0]).name
        actions.get(name, list)()
        with open("measured", "a") as file:
            file.write(f"{name} {os.getpid()}\n")
        return measure(call, stack, *rest, **named)

    monkeypatch.setattr(cohort, "measure_stack", watched)
    return actions


def measured():
    """The cases since the last look, each with its process."""
    found = dict(line.split() for line in Path("measured").read_text().splitlines())
    Path("measured").write_text("")
    return found


def assert_right(table, names=NAMES):
    assert table["case"].tolist() == names
    alone = [
        gputex.measure(name, ["glcm_contrast", "stats_mean"], labels="mask.npy", ndim=3) for name in names
    ]
    assert_same_features(table, pd.concat(alone))


def throw(error):
    def action():
        raise error

    return action


@forks
def test_processes_share_the_cases_and_pass_on_their_warnings(command, before_each):
    before_each["5.npy"] = lambda: warnings.warn("far from cubes", stacklevel=1)
    result = command(*MEASURE)
    assert_right(printed(result))
    assert set(measured().values()) - {str(os.getpid())}
    assert result.stderr == "Warning: 5.npy (line 7): far from cubes\n"


@pytest.mark.parametrize("threads", ["1", "2"])
def test_each_case_that_loses_a_label_is_named(command, monkeypatch, threads):
    monkeypatch.setenv("GPUTEX_THREADS", threads)
    mask = np.ones(np.load("mask.npy").shape, np.uint8)
    np.save("mask.npy", mask)
    mask[1, 1, 1] = 2
    np.save("speck.npy", mask)
    lost = (0, 3, 4, 7)
    rows = [f"{name},{'speck' if at in lost else 'mask'}.npy" for at, name in enumerate(NAMES)]
    Path("list.csv").write_text("\n".join(["image,mask", *rows]))
    lines = command(*MEASURE, "--spacing", 1, "--resample", 3).stderr.splitlines()
    assert sorted(line.partition(" of the labels")[0] for line in lines) == [
        f"Warning: {at}.npy (line {at + 2}): resampling leaves no pixel of 1" for at in lost
    ]


def test_cases_on_threads_and_their_helpers_keep_their_own_warnings():
    together = Barrier(4)

    def work(name):
        def helper(_):
            together.wait(60)
            warnings.warn(name, stacklevel=1)
            warnings.warn(f"{name} {get_ident()}", stacklevel=1)

        with hearing() as heard:
            share_out([], helper, 2)
        return [text[0] for text in heard]

    with warnings.catch_warnings(action="always"), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, "ab")) == [["a"] * 3, ["b"] * 3]


@forks
def test_a_crash_or_a_bug_costs_only_its_own_case(command, before_each):
    before_each["2.npy"] = lambda: os.kill(os.getpid(), signal.SIGKILL)
    before_each["6.npy"] = throw(KeyError("oops"))
    result = command(*MEASURE, code=1)
    assert_right(printed(result), [name for name in NAMES if name not in before_each])
    assert "2.npy (line 4): its process was killed" in result.stderr
    assert "6.npy (line 8): a fault in gputex (KeyError" in result.stderr


def test_finished_cases_do_not_stay_in_memory(command, before_each, monkeypatch):
    def read(*arguments, read=gputex.read, **options):
        counts.append(len(alive))
        alive.add(frames := read(*arguments, **options))
        return frames

    monkeypatch.setenv("GPUTEX_THREADS", "1")
    monkeypatch.setattr(gputex, "read", read)
    alive, counts = weakref.WeakSet(), []
    gc.disable()
    try:
        command(*MEASURE)
    finally:
        gc.enable()
    assert len(counts) == len(NAMES)
    assert max(counts) <= 1


def test_a_cluster_takes_whole_cases(command):
    distributed = pytest.importorskip("distributed")
    Path("3.npy").unlink()
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        result = command(*MEASURE, "--scheduler", cluster.scheduler_address, code=1)
        assert len({row[0] for row in cluster.scheduler.transition_log if "_with_warnings" in row[0]}) == 7
    assert_right(printed(result), [name for name in NAMES if name != "3.npy"])


def test_threads_feed_a_gpu(command, cupy):
    np.testing.assert_allclose(
        printed(command("measure", *NAMES[:4], "-f", "glcm_contrast", "--backend", "cuda"))["glcm_contrast"],
        pd.concat(gputex.measure(name, backend="numpy") for name in NAMES[:4])["glcm_contrast"],
        rtol=1e-4,
    )


def test_an_interrupted_run_goes_on_with_what_is_still_true(command, before_each, monkeypatch):
    monkeypatch.setenv("GPUTEX_THREADS", "1")
    before_each["5.npy"] = throw(KeyboardInterrupt)
    command(*SAVE, code=130)
    assert list(measured()) == NAMES[:5]
    assert not Path("table.csv").exists()
    command(*SAVE, "--levels", 8, code=130)
    assert list(measured()) == NAMES[:5]

    before_each.clear()
    np.save("1.npy", noise(99, scale=2))
    with open("table.csv.partial", "a") as journal:
        journal.write('\n{"key": "cut sh')
    assert "4 of 8 inputs were measured" in command(*SAVE).stderr
    assert list(measured()) == ["1.npy", *NAMES[5:]]
    assert_right(pd.read_csv("table.csv"))
    assert Path("table.csv").read_bytes() == command(*MEASURE).stdout_bytes
    assert not Path("table.csv.partial").exists()


def test_a_rerun_completes_its_own_table_and_replaces_no_other(command, before_each):
    Path("4.npy").rename("away")
    command(*SAVE, code=1)
    measured()
    Path("away").rename("4.npy")
    assert "--overwrite" in command(*SAVE, "--levels", 8, code=1).stderr
    assert "--overwrite" in command("measure", "0.npy", "-o", "table.csv", code=1).stderr
    command(*SAVE)
    assert list(measured()) == ["4.npy"]
    assert_right(pd.read_csv("table.csv"))
    assert "--overwrite" in command(*SAVE, code=1).stderr


@pytest.mark.parametrize("entry", ["data/a.raw", "LIST"])
def test_a_change_behind_a_header_or_in_a_folder_is_noticed(entry):
    Path("data").mkdir()
    Path("a.mhd").write_text(f"ElementDataFile = {entry}\r\n")
    data = Path("a.raw" if entry == "LIST" else entry)
    data.write_text("1")
    before = [stamp(Path(name)) for name in ("a.mhd", ".")]
    data.write_text("22")
    assert before[0] != stamp(Path("a.mhd"))
    assert before[1] != stamp(Path("."))


def test_an_edited_table_and_a_strangers_file_are_kept(command):
    Path("4.npy").unlink()
    command(*SAVE, code=1)
    Path("table.csv").write_text("edited")
    assert "--overwrite" in command(*SAVE, code=1).stderr
    Path("table.csv.partial").write_text("mine")
    assert "not gputex's" in command(*SAVE, "--overwrite", code=1).stderr
    assert (Path("table.csv").read_text(), Path("table.csv.partial").read_text()) == ("edited", "mine")
