"""The least ellipsoid around each convex hull, by a primal-dual interior-point method.

With q = (z, y, x, 1), it maximises log det H while every qᵀ H q is at most 4. After each step the points are
moved so that H is the identity again, which keeps a needle as well conditioned as a ball. The number of steps
hardly depends on how many points nearly touch the surface, as all of a round region's do.
"""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import Pointer, inlined, keep_alive, kernel, pointer

_TOLERANCE, _MOST_STEPS = 1e-9, 200
# A symmetric matrix is 10 numbers, scaled so that their dot product is the trace of the matrices' product.
_ROWS, _COLUMNS = np.triu_indices(4)
_SCALES = np.where(_ROWS == _COLUMNS, 1, math.sqrt(2))
# A point's row holds q, its multiplier, 4 − qᵀq, what a whole step takes off that, and q qᵀ.
WEIGHT, SLACK, LOSS, SQUARE, ROW = 4, 5, 6, 7, 17


@inlined
def _factor(matrix: Pointer, size: int) -> None:
    """Turns the upper triangle of RᵀR into R."""
    for k in range(size):
        pivot = math.sqrt(matrix[k * size + k])
        for j in range(k, size):
            matrix[k * size + j] /= pivot
        for i in range(k + 1, size):
            for j in range(i, size):
                matrix[i * size + j] -= matrix[k * size + i] * matrix[k * size + j]


@inlined
def _divide(vector: Pointer, factor: Pointer, size: int) -> None:
    """By Rᵀ."""
    for i in range(size):
        for j in range(i):
            vector[i] -= factor[size * j + i] * vector[j]
        vector[i] /= factor[size * i + i]


@inlined
def _move(vector: Pointer, factor: Pointer) -> None:
    for i in range(4):
        total = 0.0
        for j in range(i, 4):
            total += factor[4 * i + j] * vector[j]
        vector[i] = total


@inlined
def _newton_step(table: Pointer, count: int, target: float, system: Pointer, step: Pointer) -> None:
    """The change of H that would make each weight times its slack `target`."""
    for i in range(10):
        step[i] = _ROWS[i] == _COLUMNS[i]
        for j in range(10):
            system[10 * i + j] = i == j
    for at in range(count):
        point, square = pointer(table, ROW * at), pointer(table, ROW * at + SQUARE)
        for i in range(10):
            square[i] = point[_ROWS[i]] * point[_COLUMNS[i]] * _SCALES[i]
        push, stiffness = target / point[SLACK], point[WEIGHT] / point[SLACK]
        for i in range(10):
            step[i] -= push * square[i]
            own = stiffness * square[i]
            for j in range(i, 10):
                system[10 * i + j] += own * square[j]
    _factor(system, 10)
    _divide(step, system, 10)
    for i in range(9, -1, -1):
        for j in range(i + 1, 10):
            step[i] -= system[10 * i + j] * step[j]
        step[i] /= system[11 * i]


@inlined
def _weight_change(point: Pointer, target: float) -> float:
    return (target + point[WEIGHT] * point[LOSS]) / point[SLACK] - point[WEIGHT]


@inlined
def _start(points: np.ndarray, first: int, count: int, table: Pointer, axes: Pointer, work: Pointer) -> None:
    """With the shape of the points' own scatter. `axes` are where the unit vectors have been moved to."""
    for cell in range(16):
        axes[cell] = work[cell] = 0
    for at in range(count):
        point = pointer(table, ROW * at)
        for k in range(4):
            point[k] = points[first + at, k] - points[first, k] if k < 3 else 1
        for cell in range(16):
            work[cell] += point[cell // 4] * point[cell % 4]
    _factor(work, 4)
    reach = 0.0
    for at in range(count):
        point = pointer(table, ROW * at)
        _divide(point, work, 4)
        point[SLACK] = point[0] ** 2 + point[1] ** 2 + point[2] ** 2 + point[3] ** 2
        reach = max(reach, point[SLACK])
    scale = math.sqrt(3 / reach)
    for at in range(count):
        point = pointer(table, ROW * at)
        point[WEIGHT], point[SLACK] = 1 / count, 4 - point[SLACK] * scale**2
        for k in range(4):
            point[k] *= scale
    for k in range(3):
        axes[5 * k] = scale
        _divide(pointer(axes, 4 * k), work, 4)


@kernel
def least_ellipsoids(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each region the 3×3 part of H. About the centre, its quadratic form is 3 on the surface."""
    forms, rows, scratch = np.zeros((len(edges) - 1, 3, 3)), np.empty((len(points), ROW)), np.empty(126)
    table, system, step, axes = (
        pointer(rows, 0),
        pointer(scratch, 0),
        pointer(scratch, 100),
        pointer(scratch, 110),
    )
    for region in range(len(forms)):
        count = edges[region + 1] - edges[region]
        if count == 0:
            continue
        _start(points, edges[region], count, table, axes, system)
        target = 1 / count
        for _ in range(_MOST_STEPS):
            _newton_step(table, count, target, system, step)
            length = 0.0
            for i in range(10):
                length += step[i] ** 2
            # Only as far as leaves H positive definite, and every slack and weight above 0.
            longest = max(0.95, math.sqrt(length))
            for at in range(count):
                point = pointer(table, ROW * at)
                point[LOSS] = 0
                for i in range(10):
                    point[LOSS] += point[SQUARE + i] * step[i]
                longest = max(
                    longest, point[LOSS] / point[SLACK], -_weight_change(point, target) / point[WEIGHT]
                )
            share, gap = 0.95 / longest, 0.0
            for i in range(10):
                system[4 * _ROWS[i] + _COLUMNS[i]] = (_ROWS[i] == _COLUMNS[i]) + share * step[i] / _SCALES[i]
            _factor(system, 4)
            for at in range(count):
                point = pointer(table, ROW * at)
                point[WEIGHT] += share * _weight_change(point, target)
                point[SLACK] -= share * point[LOSS]
                gap += point[WEIGHT] * point[SLACK]
                _move(point, system)
            for k in range(3):
                _move(pointer(axes, 4 * k), system)
            if max(gap, length) < _TOLERANCE:
                break
            target = max(0.05, (1 - share) ** 2) * gap / count
        for cell in range(36):
            i, j, k = cell // 12, cell // 4 % 3, cell % 4
            forms[region, i, j] += axes[4 * i + k] * axes[4 * j + k]
    keep_alive(rows, scratch)
    return forms
