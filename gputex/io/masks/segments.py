"""Named segments, which may overlap, and the layers of labels that hold them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from gputex.core.boxes import Region
from gputex.core.errors import InputError

Piece = tuple[Region, np.ndarray]  # a box of the image, and which of its voxels belong


@dataclass(frozen=True)
class Mask:
    """Label maps of one shape. There are several only if segments overlap; a label is in just one."""

    layers: list[np.ndarray]
    names: dict[int, str] = field(default_factory=dict)

    def flattened(self) -> np.ndarray:
        """Where segments overlap, the highest label."""
        return reduce(_higher, self.layers)


def _higher(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    highest = np.maximum(first, second)
    return np.where(highest, highest, np.minimum(first, second)) if highest.dtype.kind == "i" else highest


def chosen(names: dict[int, str], wanted: list[str] | None, subject: str) -> dict[int, str]:
    if wanted is None:
        return names
    for name in wanted:
        if name not in names.values():
            known = ", ".join(map(repr, names.values())) or "none"
            raise InputError(f"{subject} has no segment called {name!r}; it names {known}")
    return {number: name for number, name in names.items() if name in wanted}


def pack(segments: Iterable[tuple[int, list[Piece]]], names: dict[int, str], shape: tuple[int, ...]) -> Mask:
    """Puts each numbered segment in the first layer that has room for it."""
    dtype = np.min_scalar_type(max(names, default=0)) if min(names, default=0) >= 0 else np.dtype(np.int64)
    layers = [np.zeros(shape, dtype)]
    for number, pieces in segments:
        free = (layer for layer in layers if not any(layer[box][own].any() for box, own in pieces))
        if (layer := next(free, None)) is None:
            layers.append(layer := np.zeros(shape, dtype))
        for box, own in pieces:
            layer[box][own] = number
    return Mask(layers, names)
