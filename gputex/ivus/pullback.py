"""A pullback's frames as 8-bit grey, a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gputex import io
from gputex.backends.base import Backend
from gputex.backends.choosing import resolve
from gputex.backends.memory import on_gpu
from gputex.classify.inputs import frame_groups, is_path
from gputex.classify.models.batches import move
from gputex.classify.models.threads import map_threads
from gputex.core.boxes import batches
from gputex.core.errors import InputError, option
from gputex.core.settings import check_value_range
from gputex.core.types import Array, ImageLike, ValueRange
from gputex.pixels.stack import Stack, as_array

SMALLEST_SIDE, LARGEST_SIDE = 32, 2048
_PIXEL_BYTES = 48  # of a frame's polar maps, at their most
_FRAMES_SAMPLED = 8
_MOST_THREADS = 8  # each holds a batch

Result = TypeVar("Result")


class Pullback:
    """One frame or a stack, from a path, `gputex.read` or an array. `shape` is always (frames, y, x)."""

    def __init__(self, frames: ImageLike, value_range: ValueRange | None = None) -> None:
        array = io.read(frames, grey=True) if isinstance(frames, str | PathLike) else as_array(frames)
        self.single = len(array.shape) == 2
        self.stack = Stack(array[None] if self.single else array, 2, None)
        self.array, self.shape = self.stack.array, self.stack.shape
        if len(self.shape) != 3 or self.shape[-1] in (3, 4):
            raise InputError(f"IVUS frames must be grey, not {array.shape}; read colour files with grey=True")
        if min(self.shape[1:]) < SMALLEST_SIDE or max(self.shape[1:]) > LARGEST_SIDE:
            raise InputError(
                f"the frames are {self.shape[1]}×{self.shape[2]}; each side must be from {SMALLEST_SIDE} "
                f"to {LARGEST_SIDE} pixels, so crop or resize them"
            )
        if value_range is None and array.dtype != np.uint8:
            raise InputError(
                f"the frames are {array.dtype}, not uint8; pass {option('value_range', ('black', 'white'))}"
            )
        self.value_range = None if array.dtype == np.uint8 else check_value_range(value_range)
        if self.value_range and self.value_range[0] == self.value_range[1]:
            raise InputError("the two ends of value_range are equal; give the values of black and white")
        self.spacing = array.spacing if isinstance(array, io.Frames) else (None, None, None)

    def __len__(self) -> int:
        return self.shape[0]

    def batches(self, backend: Backend) -> list[slice]:
        frame_bytes = _PIXEL_BYTES * self.shape[1] * self.shape[2]
        return [frames for (frames,) in batches(self.shape[:1], frame_bytes, backend.name)]

    def in_parallel(
        self, work: Callable[[slice], Result], backend: Backend
    ) -> Iterator[tuple[slice, Result]]:
        """Each batch in order, with `work` of it. On the CPU a few are worked on at once."""
        # CuPy's current device and stream belong to the calling thread.
        on_host = backend.name == "numpy" and not on_gpu(self.array)
        cuts, threads = self.batches(backend), min(backend.threads, _MOST_THREADS) if on_host else 1
        for start in range(0, len(cuts), 2 * threads):
            group = cuts[start : start + 2 * threads]
            yield from zip(group, map_threads(work, group, threads), strict=True)

    def spread(self) -> list[int]:
        """All frames, in an order whose every beginning is spread over the pullback."""
        return np.argsort(np.arange(len(self)) * (math.sqrt(5) - 1) / 2 % 1).tolist()

    def sample(self) -> np.ndarray:
        """A few evenly spaced frames as uint8, in the host's memory."""
        picks = np.unique(np.linspace(0, len(self) - 1, _FRAMES_SAMPLED).astype(int)).tolist()
        return np.concatenate([self.grey(slice(at, at + 1), resolve("numpy")) for at in picks])

    def grey(self, frames: slice, backend: Backend) -> Array:
        """These frames as uint8, in the backend's memory."""
        values, xp = move(self.array[frames], backend), backend.xp
        if self.value_range is None:
            return values
        if not bool(xp.isfinite(values).all()):
            raise InputError("the frames hold NaN or infinity; fill those pixels with the value of black")
        low, high = self.value_range
        return xp.rint(((values.astype(float) - low) * (255 / (high - low))).clip(0, 255)).astype(np.uint8)

    @property
    def prefix(self) -> str:
        """What a warning about it starts with: its file, if it has one."""
        return "".join(f"{file}: " for file in self.stack.files[:1])

    def layer(self, name: str, maps: ImageLike) -> Callable[[slice], Array]:
        """What reads any frames of a mask or of label maps. One map serves every frame."""
        stack = self.stack.with_layers(**{name: maps})
        return lambda frames: stack.gather(stack.layers[name], (frames, *stack.whole[1:]))


FramesLike: TypeAlias = ImageLike | Pullback
Pullbacks: TypeAlias = FramesLike | Sequence[FramesLike]


def as_pullback(frames: FramesLike, value_range: ValueRange | None = None) -> Pullback:
    return frames if isinstance(frames, Pullback) else Pullback(frames, value_range)


def is_list(frames: object) -> bool:
    """Whether `frames` lists pullbacks, rather than being one."""
    return isinstance(frames, list | tuple) and all(is_path(own) or hasattr(own, "shape") for own in frames)


def each_pullback(frames: Pullbacks, value_range: ValueRange | None, **layers: object) -> list[tuple]:
    """Each `Pullback` in `frames`, with its own item of each of `layers`."""
    listed: Any = frames if is_list(frames) else [frames]
    if not listed:
        raise InputError("the list of frames is empty; pass at least one pullback")
    columns = [[as_pullback(own, value_range) for own in listed]]
    for name, layer in layers.items():
        items = layer if is_list(frames) and layer is not None else [layer] * len(listed)
        if not isinstance(items, list | tuple | np.ndarray) or len(items) != len(listed):
            raise InputError(f"{name} must be a list with one item for each of the {len(listed)} in frames")
        columns.append(list(items))
    return list(zip(*columns, strict=True))


def patients_of(pullbacks: Sequence[Pullback], groups: ArrayLike | None) -> np.ndarray | None:
    """A number for each frame, from `groups` for each frame or for each pullback; None for a single group.

    Without `groups`, each pullback is a patient. Lone frames may be neighbours, so they all count as one.
    """
    if groups is None and any(len(pullback) > 1 for pullback in pullbacks):
        groups = [number if len(pullback) > 1 else 0 for number, pullback in enumerate(pullbacks, 1)]
    if len(pullbacks) == 1 and np.size(groups if groups is not None else 0) == 1:
        return None
    return frame_groups(groups, [len(pullback) for pullback in pullbacks])
