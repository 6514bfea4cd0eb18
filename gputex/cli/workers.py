"""Cases side by side: a process for each core, threads that feed a GPU, or a Dask cluster's workers."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING

from gputex.backends.choosing import resolve
from gputex.backends.machine import host_threads
from gputex.cli.common import Progress
from gputex.cli.hearing import hearing
from gputex.core.errors import on_command_line
from gputex.io import Case

if TYPE_CHECKING:
    from distributed import Client

#: Takes a case, and perhaps `progress`, `scheduler` and `threads`. To run side by side, it is pickled.
Work = Callable[..., object]
#: Each case, with a function that gives its result or raises its error.
Outcomes = Generator[tuple[Case, Callable[[], object]], None, None]
Finished = Generator[tuple[Case, futures.Future], None, None]

_GPU_THREADS = 4  # while one computes, the others read


def one_by_one(work: Work, cases: list[Case], progress: Progress) -> Outcomes:
    return ((case, partial(work, case, progress)) for case in cases)


def side_by_side(
    backend: str, client: Client | None, work: Work, cases: list[Case], progress: Progress
) -> Outcomes:
    """The first case runs alone. It compiles the kernels for all, and shows how much memory a case takes."""
    alone, before = partial(work, scheduler=client), _peak_memory()
    yield from one_by_one(alone, cases[:1], progress)
    rest = deque(cases[1:])
    if client and len(rest) >= (slots := max(2, sum(client.nthreads().values()))):
        with client.get_executor(pure=False) as executor:
            yield from _outcomes(_in_turn(executor, partial(work, threads=1), rest, 4 * slots))
    elif not client and len(rest) > 1 and resolve(backend).name == "cuda":
        with futures.ThreadPoolExecutor(_GPU_THREADS) as threads:
            yield from _outcomes(_in_turn(threads, work, rest, _GPU_THREADS))
    elif not client:
        import psutil

        room = psutil.virtual_memory().available // (2 * (_peak_memory() - before) + (64 << 20))
        if (count := min(host_threads(), len(rest), room)) > 1:
            yield from _outcomes(_in_processes(work, rest, count))
    while rest:  # each has all the cores, or the whole cluster
        case = rest.popleft()
        if rest and not client:
            _read_ahead(rest[0])
        yield case, partial(alone, case, progress)


def _outcomes(finished: Finished) -> Outcomes:
    def result(future: futures.Future) -> object:
        if _died(future):
            raise MemoryError("its process was killed or crashed, as happens when memory runs out")
        value, heard = future.result()
        for text in heard:
            warnings.warn(text, stacklevel=1)
        return value

    with closing(finished):
        yield from ((case, partial(result, future)) for case, future in finished)


def _in_turn(executor: futures.Executor, work: Work, cases: deque[Case], most: int) -> Finished:
    """Takes from `cases`, `most` at a time, for as long as the executor lives."""
    running: dict[futures.Future, Case] = {}
    try:
        while True:
            with suppress(BrokenProcessPool):
                while cases and len(running) < most:
                    future = executor.submit(_with_warnings, work, cases[0])
                    _read_ahead(running.setdefault(future, cases.popleft()))
            if not running:
                return
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


def _in_processes(work: Work, cases: deque[Case], count: int) -> Finished:
    """A process that dies takes the others' cases with it, so those are tried again, each alone."""
    while cases:
        lost = []
        with _pool(count) as pool:
            for case, future in _in_turn(pool, work, cases, 2 * count):
                if _died(future):
                    lost.append(case)
                else:
                    yield case, future
        for case in lost:
            with _pool(1) as pool:
                yield from _in_turn(pool, work, deque([case]), 1)
        count = max(1, count // 2)  # memory is the likely cause


def _died(future: futures.Future) -> bool:
    return isinstance(future.exception(), BrokenProcessPool)


@contextmanager
def _pool(count: int) -> Iterator[futures.Executor]:
    # A fork has the libraries and kernels loaded already. Elsewhere it is not safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    with futures.ProcessPoolExecutor(count, context, _start_worker, (host_threads() // count,)) as pool:
        try:
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start_worker(threads: int) -> None:
    from threadpoolctl import threadpool_limits

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ["GPUTEX_THREADS"] = str(threads)
    threadpool_limits(threads)


def _with_warnings(work: Work, case: Case) -> tuple[object, list[str]]:
    with on_command_line(), hearing() as heard:
        return work(case), heard


def _read_ahead(case: Case) -> None:
    """Has the system fetch a waiting case's files while others are computed."""
    for path in filter(None, (case.image, case.mask)):
        with suppress(OSError, AttributeError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 256 << 20, os.POSIX_FADV_WILLNEED)


def _peak_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
