"""`extract(out="maps.zarr")`: maps go to disk block by block, and an interrupted run goes on where it was."""

from __future__ import annotations

import hashlib
from functools import partial
from pathlib import Path

from gputex.backends.choosing import resolve
from gputex.backends.machine import host_threads
from gputex.core.boxes import Region, grid
from gputex.core.errors import InputError
from gputex.engine.map_job import MapJob
from gputex.engine.running import Progress, Runner
from gputex.maps.result import Maps, open_maps
from gputex.maps.store import Draft, open_for_writing
from gputex.pixels.blocks import Block
from gputex.pixels.stages import occupied


def block_threads() -> int:
    return min(2, host_threads())  # one block is computed while the other is written


def stream(job: MapJob, path: Path, overwrite: bool, runner: Runner, progress: Progress) -> Maps:
    stack = job.stack
    extents = job.block_extents(stack.shape)
    blocks = grid(stack.shape, extents)
    shape = (len(job.names), *stack.input_shape)
    with Draft(path, overwrite, job.describe(None).record(), shape, stack.in_input_order(extents)) as draft:
        draft.begin(resumable=True)
        written = [draft.holds(stack.in_input_order(block)) for block in blocks]
        progress.add(*(block for block, is_written in zip(blocks, written, strict=True) if is_written))
        left = [block for block, is_written in zip(blocks, written, strict=True) if not is_written]
        runner.run(
            partial(_write, draft.array_path.absolute()),  # a worker has a current folder of its own
            job,
            left,
            lambda number, _: progress.add(left[number]),
            halo=job.plan.halo,
            threads=block_threads(),
        )
        draft.finish()
    return open_maps(path)


def _write(array_path: Path, job: MapJob, block: Region) -> None:
    maps = job.compute(block)
    # Before the write, since a later run takes every chunk that it finds to be of the fingerprinted input.
    if _digest(job, block) != job.digests[_corner(block)]:
        raise InputError("the input changed while its maps were computed; run again once it is at rest")
    open_for_writing(array_path)[:, *job.stack.in_input_order(block)] = maps


def _corner(block: Region) -> tuple[int, ...]:
    return tuple(side.start for side in block)


def fingerprint(job: MapJob, runner: Runner) -> str:
    """Of the pixels themselves, so that moving a file does no harm, and no change goes unnoticed."""
    stack = job.stack
    blocks = grid(stack.shape, job.block_extents(stack.shape))
    job.digests = dict(
        zip(map(_corner, blocks), runner.map(_digest, job, blocks, block_threads()), strict=True)
    )
    layout = f"{stack.array.dtype}{stack.input_shape}".encode()
    return hashlib.sha256(b"".join([layout, *job.digests.values()])).hexdigest()


def _digest(job: MapJob, region: Region) -> bytes:
    box = occupied(job.stack, region)
    block, digest = Block(job.stack, box, resolve("numpy")), hashlib.sha256()
    if box != region:
        digest.update(str([(int(side.start), int(side.stop)) for side in box]).encode())
    for part in (block.values, block.valid, block.flags("where")):
        digest.update(b"none" if part is None else part.data)
    return digest.digest()
