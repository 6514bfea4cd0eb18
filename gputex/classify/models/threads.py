"""Our own threads, and the limits on those of BLAS and OpenMP."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from gputex.backends.base import share_out
from gputex.backends.machine import host_threads

_VALUES_A_TRAINING_THREAD = 1 << 21
_FIRST_PROCESS = os.getpid()


@cache
def _pools(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)


@contextmanager
def training_threads(values: int) -> Iterator[None]:
    """Limits scikit-learn's OpenMP and BLAS threads, which stall without a spare core, or after a fork."""
    allowed = [pool["num_threads"] for pool in _pools("openmp").info()]
    most = min(host_threads() - 1, values // _VALUES_A_TRAINING_THREAD, *allowed)
    most = max(1, most) if os.getpid() == _FIRST_PROCESS else 1
    with _one_blas_thread(), _pools("openmp").limit(limits=most):
        yield


class _SharedLimit:
    """One BLAS thread, from the first caller's entry to the last one's exit.

    OpenBLAS has one limit for the whole process, which only the thread that set it can lift. So a thread of
    its own does both, and whoever saves and restores the limit in between finds it the same.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._keeper = ThreadPoolExecutor(1)
                self._limit = self._keeper.submit(_pools("blas").limit, limits=1).result()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                with self._keeper:
                    self._keeper.submit(self._limit.restore_original_limits).result()


_shared_limit = _SharedLimit()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS's own threads would spin between our small products. MKL has a limit for each calling thread."""
    with _shared_limit, _pools("blas").limit(limits=1):
        yield


def map_threads(function: Callable, items: Iterable, threads: int) -> list:
    """`function` of each item, in order, on a pool of threads that each use one core."""
    results = list(items)

    def work(indices: Iterator[int]) -> None:
        for index in indices:
            results[index] = function(results[index])

    with _one_blas_thread():
        share_out(range(len(results)), work, max(min(threads, len(results)), 1))
    return results
