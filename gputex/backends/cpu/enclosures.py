"""The longest chord of each convex hull, and the least box around it."""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import inlined, keep_alive, kernel

Vector = tuple[float, float, float]

_STARTS, _STARTS_REFINED, _HALVINGS, _MOST_TURNS = 48, 4, 4, 12
GAP, VOLUME = 6, 7  # a start's row holds its axis, its edge, the angle to the next, and its box's volume
FACING = 4  # a row of the rim holds a silhouette's corner and step, and whether a face looks along the axis


@inlined
def _row(table: np.ndarray, row: int) -> Vector:
    return table[row, 0], table[row, 1], table[row, 2]


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _less(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def diameters(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    found, radii = np.zeros(len(edges) - 1), np.empty(len(points))
    for region in range(len(found)):
        first, last, centre, farthest, best = edges[region], edges[region + 1], (0.0, 0.0, 0.0), 0.0, 0.0
        for at in range(first, last):
            centre = _less(centre, _times(_row(points, at), 1 / (first - last)))
        for at in range(first, last):
            step = _less(_row(points, at), centre)
            radii[at] = math.sqrt(_dot(step, step)) * (1 + 1e-12)
            farthest = max(farthest, radii[at])
        # The outermost points go first, and then few of the others can beat their chord.
        for outer in range(2):
            for at in range(first, last):
                if (radii[at] > 0.99 * farthest) != outer and (radii[at] + farthest) ** 2 > best:
                    for other in range(first, last):
                        step = _less(_row(points, at), _row(points, other))
                        best = max(best, _dot(step, step))
        found[region] = math.sqrt(best)
    return found


@inlined
def _unit(a: Vector) -> Vector:
    return _times(a, 1 / math.sqrt(_dot(a, a)))


@inlined
def _turned(a: Vector, pivot: Vector, angle: float) -> Vector:
    """About a unit vector that is square to it."""
    return _less(_times(a, math.cos(angle)), _times(_cross(a, pivot), math.sin(angle)))


@kernel
def _box_along(axis: Vector, first: int, last: int, hull: tuple, rim: np.ndarray) -> tuple:
    """The least box with a side along `axis` lies flush with an edge of the hull's silhouette."""
    (links, normals, points), count, low, high = hull, 0, math.inf, -math.inf
    right = _unit(_cross(axis, (1.0, 0.0, 0.0) if abs(axis[0]) < 0.6 else (0.0, 1.0, 0.0)))
    up = _cross(axis, right)
    for face in range(first, last):
        rim[face - first, FACING] = _dot(_row(normals, face), axis) > 0
    for face in range(first, last):
        for edge in range(3):
            start = _row(points, links[face, edge])
            low, high = min(low, _dot(start, axis)), max(high, _dot(start, axis))
            if rim[face - first, FACING] > rim[links[face, 3 + edge] - first, FACING]:
                step = _less(_row(points, links[face, (edge + 1) % 3]), start)
                rim[count, 0], rim[count, 1] = _dot(start, right), _dot(start, up)
                rim[count, 2], rim[count, 3] = _dot(step, right), _dot(step, up)
                count += rim[count, 2] ** 2 + rim[count, 3] ** 2 > 1e-12 * _dot(step, step)
    width, length, across = math.inf, math.inf, axis
    for edge in range(count):
        cos, sin, _ = _unit((rim[edge, 2], rim[edge, 3], 0.0))
        left, far, bottom, top = math.inf, -math.inf, math.inf, -math.inf
        for at in range(count):
            u, v = cos * rim[at, 0] + sin * rim[at, 1], cos * rim[at, 1] - sin * rim[at, 0]
            left, far, bottom, top = min(left, u), max(far, u), min(bottom, v), max(top, v)
        if (top - bottom) * (far - left) < width * length:
            width, length, across = top - bottom, far - left, _less(_times(up, cos), _times(right, sin))
    return (high - low) * width * length, (high - low, width, length), across


@inlined
def _spread_starts(first: int, last: int, hull: tuple, starts: np.ndarray) -> None:
    """Directions square to the edges, between their faces' normals, and most of them at the long edges."""
    (links, normals, points), total, share = hull, 0.0, math.inf
    for _ in range(2):  # the first round finds the share of each start
        for face in range(first, last):
            for edge in range(3):
                other = links[face, 3 + edge]
                pivot = _cross(_row(normals, face), _row(normals, other))
                sine, cosine = math.sqrt(_dot(pivot, pivot)), _dot(_row(normals, face), _row(normals, other))
                if other < face or sine < 1e-9 * cosine:
                    continue
                step = _less(_row(points, links[face, edge]), _row(points, links[face, (edge + 1) % 3]))
                angle, weight = math.atan2(sine, cosine), _dot(step, step)
                before, total = total, total + angle * weight
                for at in range(int(before / share + 0.5), int(total / share + 0.5)):
                    start, place = starts[3 + at], ((at + 0.5) * share - before) / weight
                    start[0], start[1], start[2] = _turned(_unit(_row(normals, face)), _unit(pivot), place)
                    start[3], start[4], start[5] = _unit(pivot)
                    start[GAP] = min(share / weight, angle)
        share, total = total / (len(starts) - 3), 0.0


@kernel
def least_boxes(edges: np.ndarray, links: np.ndarray, normals: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The sides of each. The least box has a face flush with an edge, so the best starts roll on theirs."""
    found, rim = np.zeros((len(edges) - 1, 3)), np.empty((2 * len(links), FACING + 1))
    starts, hull = np.zeros((3 + _STARTS, VOLUME + 1)), (links, normals, points)
    for at in range(3):  # the grid's, so that no box is larger than the one along them
        starts[at, at] = 1
    for region in range(len(found)):
        first, last, best = edges[region], edges[region + 1], math.inf
        if first == last:
            continue
        _spread_starts(first, last, hull, starts)
        for at in range(len(starts)):
            starts[at, VOLUME] = _box_along(_row(starts, at), first, last, hull, rim)[0]
        for _ in range(_STARTS_REFINED):
            start = starts[0]
            for at in range(len(starts)):
                start = starts[at] if starts[at, VOLUME] < start[VOLUME] else start
            axis, pivot = (start[0], start[1], start[2]), (start[3], start[4], start[5])
            own, start[VOLUME] = start[VOLUME], math.inf
            for trial in range(2 * _HALVINGS * (start[GAP] > 0)):
                rolled = _turned(axis, pivot, start[GAP] * (trial % 2 - 0.5) / (1 << trial // 2))
                volume = _box_along(rolled, first, last, hull, rim)[0]
                if volume < own:
                    axis, own = rolled, volume
            held, own, stuck = axis, math.inf, 0
            for _ in range(_MOST_TURNS):  # about the box's own axes, while that shrinks it
                volume, sides, across = _box_along(axis, first, last, hull, rim)
                if volume < best * (1 - 1e-9):
                    best, (found[region, 0], found[region, 1], found[region, 2]) = volume, sides
                stuck = stuck + 1 if volume > own * (1 - 1e-6) else 0
                if stuck == 2:
                    break
                # Next comes the box's axis that was not held before this one.
                own, was_held = min(own, volume), stuck > 0 and abs(_dot(across, held)) > 0.7
                held, axis = axis, _cross(axis, across) if was_held else across
    keep_alive(rim, starts)
    return found
