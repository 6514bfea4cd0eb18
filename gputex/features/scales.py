"""Gaussian scale space: brightness, edges, blobs and ridges at six scales, and the grain of the gradients."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from gputex.core.boxes import Region, moved, whole
from gputex.core.settings import Settings
from gputex.core.tracing import Number, Program, as_single, as_traced, is_number, load, scalar
from gputex.core.types import Array
from gputex.features.family import Planes, SummedUpFamily
from gputex.pixels.filling import Pass
from gputex.pixels.filters.gaussian import Gaussian
from gputex.pixels.patches import Grid, Patch
from gputex.pixels.tiles import NO_INTEGER, Tile

SIGMAS = (1, 2, 4, 8, 16, 32)
GRAINS = ((1, 4), (1, 16), (2, 16), (4, 16))  # the gradient's sigma, and that over which it is pooled
_TRUNCATE = 3
_ROUNDING = 1e-10  # of a value; a smaller difference has no direction
_FIXED_BITS = 61  # of a smoothed integer, with its fraction: the most that a backend weighs
_ALL = 1 << 60  # a whole share, in fixed point

Matrix = list[list[Number]]
Real = Callable[[Number], Number]  # turns a difference into a float


def _total(terms: object) -> Number:
    return reduce(np.add, terms)  # type: ignore[call-overload]


def _trace(matrix: Matrix) -> Number:
    return _total(row[axis] for axis, row in enumerate(matrix))


def _spread(matrix: Matrix, real: Real) -> Number:
    """The root mean square of the differences between the eigenvalues of a symmetric matrix."""
    pairs = list(itertools.combinations(range(len(matrix)), 2))
    squares = (
        real(matrix[a][a] - matrix[b][b]) ** 2 + 2 * len(matrix) * real(matrix[a][b]) ** 2 for a, b in pairs
    )
    return np.sqrt(_total(squares) / len(pairs))


def _excess(matrix: Matrix, real: Real) -> Number:
    """The entry for y, less the mean of those for the other axes."""
    return real(len(matrix) * matrix[-2][-2] - _trace(matrix)) / (len(matrix) - 1)


class _Differences:
    """Of the smoothed image, which is float64 or, if `fixed`, int64. They are central, and per sigma.

    `hessian` stays in that type, so that whatever can cancel is subtracted before it is `curved`.
    """

    def __init__(self, ndim: int, fixed: bool) -> None:
        self._fixed, self._gain = fixed, scalar("gain", np.float32 if fixed else float)

        def at(*steps: tuple[int, int]) -> Number:
            """Each neighbour is an array of its own, so that one program serves every scale."""
            place = [dict(steps).get(axis, 0) for axis in range(ndim)]
            return load("at" + "".join(str(step + 1) for step in place), np.int64 if fixed else float)

        def second(a: int, b: int) -> Number:
            if a == b:
                return at((a, 1)) + at((a, -1)) - 2 * at()
            twist = at((a, 1), (b, 1)) - at((a, 1), (b, -1)) - at((a, -1), (b, 1)) + at((a, -1), (b, -1))
            return twist >> 2 if fixed else twist * 0.25

        self.value = self._real(at())
        self.gradient = [self._real(at((a, 1)) - at((a, -1))) * (0.5 * self._gain) for a in range(ndim)]
        self.hessian = [[second(min(a, b), max(a, b)) for b in range(ndim)] for a in range(ndim)]

    def _real(self, value: Number) -> Number:
        return as_single(value, 2**63) * scalar("unit", np.float32) if self._fixed else value

    def curved(self, difference: Number) -> Number:
        return self._real(difference) * (self._gain * self._gain)


_OF_A_SCALE: dict[str, tuple[str, Callable[[_Differences], Number]]] = {
    "mean": ("The image smoothed by a Gaussian", lambda d: d.value),
    "gradient": ("The length of its gradient", lambda d: np.sqrt(_total(g * g for g in d.gradient))),
    "laplacian": ("The sum of its second derivatives", lambda d: d.curved(_trace(d.hessian))),
    "ridge": ("The spread of its Hessian's eigenvalues", lambda d: _spread(d.hessian, d.curved)),
    "slope": ("Its derivative along y", lambda d: d.gradient[-2]),
    "bend": ("Its second derivative along y, less the others' mean", lambda d: _excess(d.hessian, d.curved)),
}
# The last two are of the structure tensor, as shares of its trace.
_OF_A_GRAIN: dict[str, tuple[str, Callable[[Matrix, Real], Number] | None]] = {
    "energy": ("The root mean square of the gradient", None),
    "coherence": ("How far gradients share one direction", _spread),
    "layering": ("How far that direction is y", _excess),
}


def _entries(ndim: int) -> list[tuple[int, int]]:
    """Of the structure tensor. The trace is kept in place of the first, since "energy" needs no more."""
    return list(itertools.combinations_with_replacement(range(ndim), 2))[1:]


def _grain(kind: str, ndim: int, fixed: bool) -> Number:
    real = np.float32 if fixed else float
    trace, formula = load("tensor", np.float32).astype(real), _OF_A_GRAIN[kind][1]
    if formula is None:
        valid = as_single(load("valid", np.int64), _ALL) * (1 / _ALL) if fixed else load("valid", float)
        return np.sqrt(trace / valid)
    entry = {at: load("tensor", np.float32, n).astype(real) for n, at in enumerate(_entries(ndim), 1)}
    entry[0, 0] = trace - _total(entry[a, a] for a in range(1, ndim))
    tensor = [[entry[min(a, b), max(a, b)] for b in range(ndim)] for a in range(ndim)]
    return np.where(trace > 0, formula(tensor, lambda part: part / trace), 0.0)


@cache
def _program(kind: str, ndim: int, fixed: bool) -> Program:
    differences = _Differences(ndim, fixed)
    if kind in ("products", "trace"):
        valid = load("values", np.int32) > NO_INTEGER if fixed else is_number(load("values", float))
        least = _ROUNDING * abs(differences.value)
        first = [np.where(valid & (abs(own) > least), own, 0.0) for own in differences.gradient]
        others = [first[a] * first[b] for a, b in _entries(ndim) if kind == "products"]
        products = (as_traced(own, np.float32) for own in (_total(g * g for g in first), *others))
        return Program.storing(("out", *item) for item in enumerate(products))
    result = _grain(kind, ndim, fixed) if kind in _OF_A_GRAIN else _OF_A_SCALE[kind][1](differences)
    return Program.storing([("out", 0, as_traced(result, np.float32))], masked=True)


@cache
def _fixed_quotient() -> Program:
    """The total over its share. It adds a correction, which is exactly 0 far from a hole."""
    total, share = load("total", np.int64), load("share", np.int64)
    excess = total.astype(float) * ((_ALL - share).astype(float) / share.astype(float))
    # A valid pixel's neighbours have far larger shares than this.
    return Program.storing([("out", 0, total + np.where(share > _ALL >> 32, excess, 0.0).astype(np.int64))])


def _step(sigma: int) -> int:
    return max(sigma // 2, 1)


def _reach(sigma: int, pooling: int = 0) -> int:
    return _TRUNCATE * (sigma + pooling) + _step(sigma)


class _Space:
    """The part of a tile and its halo that lies in the image, which is mirrored at the image's edges.

    Where float64 may be slow, short integers are smoothed in fixed point, which is as precise.
    """

    def __init__(self, tile: Tile, ndim: int) -> None:
        self.tile, self.ndim, xp = tile, ndim, tile.backend.xp
        self.fixed = tile.is_short and tile.backend.weighs_integers
        self.values = xp.ascontiguousarray((tile.integers if self.fixed else tile.values)[0][:, *tile.inside])
        self.grid = Grid(self.values.shape[1:], ndim)
        own = tuple(slice(by, by + length) for by, length in zip(tile.halo, tile.shape[1:], strict=True))
        self.core = moved(own, tile.inside, -1)
        self.all = np.int64(_ALL) if self.fixed else np.float64(1)
        self.holes, self.known = None, self.values
        if tile.has_holes:
            holes = self.values == NO_INTEGER if self.fixed else xp.isnan(self.values)
            if holes.any():
                self.holes, self.known = holes * self.all, xp.where(holes, 0, self.values)
        self.unit = 2.0 ** (8 * tile.dtype.itemsize - _FIXED_BITS)
        if self.fixed:
            self.known = self.known.astype(np.int64) * round(1 / self.unit)

    def blurred(self, array: Array, held: Region, sigma: int, box: Region) -> Array:
        patch = Patch(array, held, self.grid, self.tile.backend)
        kernel = np.array(Gaussian(sigma, truncate=_TRUNCATE).kernels((1.0,), 0)[0])
        for axis in range(3 - self.ndim, 3):
            patch = patch.convolved(axis, kernel, box, "mirror")
        return patch.array

    def valid_share(self, sigma: int, box: Region) -> Array | None:
        """It is exactly `all` far from a hole, so a tile with holes gives the bits of one without."""
        if self.holes is None:
            return None
        return self.all - self.blurred(self.holes, whole(self.grid.shape), sigma, box)

    def smoothed(self, sigma: int, box: Region) -> Patch:
        """The mean of the valid pixels, over `box` and one step around it."""
        steps = (0, 0, 0, *[_step(sigma)] * self.ndim)[-3:]
        box = tuple(slice(own.start - by, own.stop + by) for own, by in zip(box, steps, strict=True))
        mean = self.blurred(self.known, whole(self.grid.shape), sigma, box)
        share = self.valid_share(sigma, box)
        if share is not None and self.fixed:
            total, mean = mean, self.tile.backend.xp.empty_like(mean)
            self.tile.backend.run(
                _fixed_quotient(), {"total": total[None], "share": share[None], "out": mean[None]}
            )
        elif share is not None:
            mean /= self.tile.backend.xp.maximum(share, np.finfo(float).eps)
        return Patch(mean, box, self.grid, self.tile.backend)

    def pooled_box(self, pooling: int) -> Region:
        return self.grid.grown(self.core, (0, *[_TRUNCATE * pooling] * self.ndim)[-3:], "mirror")

    def derive(self, kind: str, smooth: Patch, sigma: int, box: Region, **arrays: Array) -> None:
        program = _program(kind, self.ndim, self.fixed)
        for name in program.arrays.keys() - arrays.keys():
            shifts = (0, *((int(digit) - 1) * _step(sigma) for digit in name[2:]))[-3:]
            arrays[name] = smooth.within(moved(box, tuple(slice(by, by) for by in shifts)))[None]
        self.tile.backend.run(program, arrays, {"gain": sigma / _step(sigma), "unit": self.unit})

    def tensor(self, smooth: Patch, sigma: int, pooling: int, kind: str) -> dict[str, Array]:
        xp, box = self.tile.backend.xp, self.pooled_box(pooling)
        count = 1 + len(_entries(self.ndim)) * (kind == "products")
        values = self.values[None, :, *box]
        products = xp.empty((count, *values.shape[1:]), np.float32)
        self.derive(kind, smooth, sigma, box, values=values, out=products)
        pooled = self.blurred(products.reshape(-1, *values.shape[2:]), box, pooling, self.core)
        share = self.valid_share(pooling, self.core)
        valid = xp.full(self.tile.shape, self.all, self.all.dtype) if share is None else share
        return {"tensor": pooled.reshape(count, *self.tile.shape), "valid": valid[None]}


@dataclass(frozen=True)
class Scales(SummedUpFamily):
    """Gaussian derivatives at six scales, and structure tensors. They need no window and no grey levels.

    Args:
        features: Such as "laplacian_4", at a sigma of 4 pixels; or "coherence_2_16", of gradients at a sigma
            of 2 that are pooled over one of 16. By default, all 49.

    Examples:
        >>> ramp = np.tile(np.arange(40.0), (40, 1))
        >>> round(float(gputex.extract(ramp, "scales_gradient_2").array[0, 20, 20]), 4)
        2.0
    """

    prefix = "scales"
    known = (
        "value",
        *(f"{kind}_{sigma}" for sigma in SIGMAS for kind in _OF_A_SCALE),
        *(f"{kind}_{sigma}_{pooling}" for sigma, pooling in GRAINS for kind in _OF_A_GRAIN),
    )
    volumes = True
    needs_levels = False
    uses_window = False

    @classmethod
    def meanings(cls) -> dict[str, str]:
        meanings = {"value": "The pixel's own value"}
        for name in cls.known[1:]:
            kind, *sigmas = name.split("_")
            meanings[name] = (
                f"{(_OF_A_SCALE | _OF_A_GRAIN)[kind][0]}, at sigma {' pooled over '.join(sigmas)}"
            )
        return meanings

    def passes(self, settings: Settings, planes: Planes) -> list[Pass]:
        asked: dict[int, dict[int, dict[str, int]]] = {}  # each kind's plane, by sigma and by pooling
        for name in self.features:
            kind, *sigmas = name.split("_")
            sigma, pooling = (*map(int, sigmas), 0, 0)[:2]
            asked.setdefault(sigma, {}).setdefault(pooling, {})[kind] = planes[f"scales_{name}"]
        own_value, ndim = asked.pop(0, {}).get(0, {}).get("value"), settings.ndim

        def run(tile: Tile, out: Array) -> None:
            space, wanted = _Space(tile, ndim), tile.wanted
            if own_value is not None:
                image = Patch(space.known, whole(space.grid.shape), space.grid, tile.backend)
                space.derive("mean", image, 1, space.core, wanted=wanted, out=out[own_value:])
            for sigma, poolings in asked.items():
                smooth = space.smoothed(sigma, space.pooled_box(max(poolings)))
                for pooling, kinds in poolings.items():
                    pooled = "trace" if kinds.keys() == {"energy"} else "products"
                    arrays = space.tensor(smooth, sigma, pooling, pooled) if pooling else {}
                    for kind, plane in kinds.items():
                        space.derive(
                            kind, smooth, sigma, space.core, **arrays, wanted=wanted, out=out[plane:]
                        )

        reach = max((_reach(sigma, max(poolings)) for sigma, poolings in asked.items()), default=0)
        return [Pass(run, (0, *[reach] * ndim)[-3:], scratch_bytes=40 + 16 * ndim)]
