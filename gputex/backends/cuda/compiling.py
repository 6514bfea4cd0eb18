"""Compiles the kernels with NVRTC alone, which needs no GPU and no driver."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gputex.backends.cuda import recounting, sliding
from gputex.backends.cuda.pointwise import pointwise_source
from gputex.backends.cuda.sources import OPTIONS, THREADS, Source, plain_kernels, plain_source
from gputex.core.counting import Counting
from gputex.core.errors import InputError
from gputex.core.tracing import Program

# The most shared memory that a block can have, in KiB. Later cards for desktops have 99.
_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_SHARED_KIB |= dict.fromkeys((50, 52, 53, 60, 61, 62), 48)
# The most warps and blocks on a multiprocessor.
_RESIDENT = {75: (32, 16), 86: (48, 16), 87: (48, 16), 88: (48, 16), 89: (48, 24), 110: (48, 24)}
_RESIDENT |= dict.fromkeys((120, 121), (48, 24))
_FLOAT64 = re.compile(r"^\s*(?:@\S+\s+)?(?!ld\.|st\.|mov\.|selp\.)\w+\S*\.f64\b", re.MULTILINE)


class KernelReport(NamedTuple):
    name: str
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    float64: int  # instructions of the PTX, with a loop's body taken once, in all the threads of a pixel
    warps: int  # that fit on a multiprocessor


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise InputError("NVRTC is not installed; install gputex with its cuda13 or cuda12 extra") from error
    return nvrtc


def shared_limit(architecture: str) -> int:
    """The bytes of shared memory that a block can have, for a name such as "sm_90"."""
    known = _nvrtc().nvrtcGetSupportedArchs()[1]
    if architecture not in (names := [f"sm_{number}" for number in known]):
        raise InputError(f"NVRTC cannot compile for {architecture!r}; it knows {', '.join(names)}")
    return 1024 * _SHARED_KIB.get(int(architecture[3:]), 99)


def _resident_warps(architecture: str, threads: int, registers: int, shared_bytes: int) -> int:
    number, warps = int(architecture[3:]), threads // sliding.LANES
    most_warps, most_blocks = _RESIDENT.get(number, (64, 32))
    reserved = 1024 * (number >= 80)  # for each block
    # Each of the four schedulers has 16,384 registers.
    by_registers = 4 * (16384 // (sliding.LANES * sliding.round_up(registers, 8)))
    by_memory = (shared_limit(architecture) + reserved) // max(shared_bytes + reserved, 1)
    return warps * min(most_blocks, by_memory, min(most_warps, by_registers) // warps)


def compile_source(
    name: str, source: Source, architecture: str, shared_bytes: int = 0, threads: int = THREADS, uses: int = 1
) -> KernelReport:
    """A block has `threads`, and a pixel goes through the code `uses` times."""
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), b"kernel.cu", 0, [], [])
    try:
        # CuPy adds the first two. A result from NVRTC's own cache would come without the report.
        options = [*OPTIONS, "-ftz=true", "--device-as-default-execution-space"]
        options += [f"-arch={architecture}", "--ptxas-options=-v"]
        options += ["--no-cache"] * (nvrtc.nvrtcVersion()[1:] >= (12, 9))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        buffer = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, buffer)
        ptx = b" " * (0 if status else nvrtc.nvrtcGetPTXSize(program)[1])
        if ptx:
            nvrtc.nvrtcGetPTX(program, ptx)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    log = buffer.decode()
    if status:
        raise RuntimeError(f"{name} does not compile for {architecture}:\n{log}")

    def figure(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log)))

    registers, spills, stack = map(
        figure, (r"(\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame")
    )
    float64 = uses * len(_FLOAT64.findall(ptx.decode()))
    warps = _resident_warps(architecture, threads, registers, shared_bytes)
    return KernelReport(name, registers, spills, stack, shared_bytes, float64, warps)


def compile_work(work: Iterable[tuple[str, Program | Counting]], architecture: str) -> Iterator[KernelReport]:
    """Compiles the kernel of each named program or counting, then the kernels that have no settings."""
    limit = shared_limit(architecture)
    for name, item in work:
        if isinstance(item, Program):
            yield compile_source(name, pointwise_source(item), architecture)
        else:
            kernel = (recounting if item.recounted else sliding).specialise(item, limit)
            launch = kernel.shared_bytes, kernel.threads, len(item.groups)
            yield compile_source(name, kernel.source, architecture, *launch)
    for name in plain_kernels():
        yield compile_source(name, plain_source(name), architecture)
    for name, key in (("weigh, for integers", "i8"), ("weigh, for floats", "f8")):
        yield compile_source(name, plain_source("weigh", key), architecture)
