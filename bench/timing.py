"""Clocks, the rows of the result, and the machine that they were measured on."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from threadpoolctl import threadpool_limits


class Row(NamedTuple):
    work: str
    seconds: float  # for each pixel, frame or row, as `work` says
    peer: str = ""
    peer_seconds: float | None = None

    def cells(self) -> list[str]:
        if self.peer_seconds is None:
            return [self.work, duration(self.seconds), "", "", ""]
        ratio = self.peer_seconds / self.seconds
        shown = f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2f}×"
        return [self.work, duration(self.seconds), self.peer, duration(self.peer_seconds), shown]


def duration(seconds: float) -> str:
    units = {"s": 1, "ms": 1e3, "µs": 1e6}
    unit = next((unit for unit, scale in units.items() if seconds * scale >= 0.9995), "ns")
    return f"{seconds * units.get(unit, 1e9):.3g} {unit}"


def median_time(
    work: Callable[[], object], clock: Callable[[], float] = time.process_time, budget: float = 1.0
) -> float:
    """The median of as many runs as fit in `budget` seconds. The caller warms `work` up."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 25:
        start = clock()
        work()
        times.append(clock() - start)
    return sorted(times)[len(times) // 2]


def beside(work: str, count: int, ours: Callable, peer: str, theirs: Callable, check: Callable) -> Row:
    """We are timed both before and after the peer, since a shared machine's speed drifts."""
    result = ours()
    before, start = median_time(ours), time.process_time()
    expected = theirs()
    peer_time = time.process_time() - start
    check(result, expected)
    if peer_time < 30:  # its first call may import or compile
        peer_time = median_time(theirs)
    return Row(work, (before + median_time(ours)) / 2 / count, peer, peer_time / count)


@contextmanager
def threads(count: int) -> Iterator[None]:
    with patch.dict(os.environ, GPUTEX_THREADS=str(count)), threadpool_limits(count):
        yield


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    models = (
        [line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba"))
    processor = models[0] if models else platform.processor()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"
