"""Choosing between the CUDA and the CPU backend, without starting CUDA."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from gputex.backends.machine import cuda_obstacle
from gputex.backends.memory import on_gpu
from gputex.core.errors import InputError

if TYPE_CHECKING:
    from gputex.backends.base import Backend

_SPELLINGS = {"cuda": "cuda", "numpy": "numpy", "cpu": "numpy"}


def _canonical(name: object, source: str) -> str:
    if not isinstance(name, str) or name.lower() not in _SPELLINGS:
        raise InputError(f"{source} must be 'auto', 'cuda', 'numpy' or 'cpu', not {name!r}")
    return _SPELLINGS[name.lower()]


def explain_default() -> tuple[str, str]:
    """The default backend's name, and the reason for it."""
    asked = os.environ.get("GPUTEX_BACKEND") or "auto"
    if asked.lower() != "auto":
        # A misspelt name is refused at first use: at import, a command could only show a traceback.
        return _SPELLINGS.get(asked.lower(), asked), f"GPUTEX_BACKEND is {asked!r}"
    obstacle = cuda_obstacle()
    return ("numpy", obstacle) if obstacle else ("cuda", "CuPy is installed and the driver lists a GPU")


@cache
def _kind(name: str) -> type[Backend]:
    if name == "numpy":
        from gputex.backends.cpu.backend import CpuBackend

        return CpuBackend
    from gputex.backends.cuda.backend import CudaBackend

    return CudaBackend


def resolve(name: str = "auto", data: object = None) -> Backend:
    """The backend called `name`. "auto" is CUDA for `data` on a GPU, and the default otherwise."""
    if name == "auto":
        name = "cuda" if on_gpu(data) else _canonical(sys.modules["gputex"].default_backend, "GPUTEX_BACKEND")
    if _canonical(name, "backend") == "numpy":
        if on_gpu(data):
            # The CPU's threads will copy from it on streams that do not wait for the caller's.
            resolve("cuda").xp.cuda.get_current_stream().synchronize()
        return _kind("numpy")()
    return _kind("cuda")()


def home_of(array: object) -> Backend:
    """The backend in whose memory `array` lies."""
    return resolve("cuda" if on_gpu(array) else "numpy")
