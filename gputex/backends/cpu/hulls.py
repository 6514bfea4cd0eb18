"""Convex hulls of regions' meshes, whose vertices lie halfway between a pixel inside and one outside.

Coordinates are doubled, which makes them whole numbers and every test exact.
"""

from __future__ import annotations

import math

import numpy as np

from gputex.backends.compiling import Pointer, inlined, keep_alive, kernel, pointer

# The columns of a table of faces. The neighbour at NEXT + k shares the edge from corner k to corner k + 1.
CORNER, NEXT, NORMAL, OFFSET, OUTSIDE, FARTHEST, HEIGHT, SEEN, COLUMNS = 0, 3, 6, 9, 10, 11, 12, 13, 14
_DEAD = -2
# Every hull grows from a tetrahedron in its first voxel.
SEED = np.array([[0, 0, 1], [0, 0, -1], [0, 1, 0], [1, 0, 0]])
_SEED_FACES = np.array([[0, 2, 1, 2, 3, 1], [0, 1, 3, 0, 3, 2], [0, 3, 2, 1, 3, 0], [1, 2, 3, 0, 2, 1]])


@inlined
def _put(points: np.ndarray, at: int, z: int, y: int, x: int) -> int:
    points[at, 0], points[at, 1], points[at, 2] = z, y, x
    return at + 1


@kernel
def candidates(edges: np.ndarray, places: np.ndarray, is_volume: bool) -> tuple:
    """The vertices that each plane's own hull leaves in the running, from the region's first pixel."""
    plane, y, x, length = places[0], places[1], places[2], places[3]
    points, new_edges = np.empty((10 * len(y) + 4 * len(edges), 3), np.int64), np.zeros_like(edges)
    rows, reaches, count = np.empty(len(y), np.int64), np.empty(len(y), np.int64), 0
    for region in range(len(edges) - 1):
        origin = start = edges[region]
        for seed in range(len(SEED) * (is_volume and start < edges[region + 1])):
            count = _put(points, count, SEED[seed, 0], SEED[seed, 1], SEED[seed, 2])
        while start < edges[region + 1]:
            stop, z = start, 2 * (plane[start] - plane[origin])
            while stop < edges[region + 1] and plane[stop] == plane[start]:
                stop += 1
            for side in range(-1, 2, 2):
                size = 0
                for span in range(start, stop):
                    if start <= span + side < stop and y[span + side] == y[span]:
                        continue
                    row = 2 * (y[span] - y[origin])
                    reach = 2 * side * (x[span] - x[origin] + (length[span] - 1) * (side > 0))
                    while size > 1 and (reaches[size - 1] - reaches[size - 2]) * (row - rows[size - 1]) <= (
                        reach - reaches[size - 1]
                    ) * (rows[size - 1] - rows[size - 2]):
                        size -= 1
                    rows[size], reaches[size] = row, reach
                    size += 1
                for at in range(size):
                    row, reach, before, after = rows[at], reaches[at], math.inf, -math.inf
                    if at > 0:
                        before = (reach - reaches[at - 1]) / (row - rows[at - 1])
                    if at < size - 1:
                        after = (reaches[at + 1] - reach) / (rows[at + 1] - row)
                    # Of a pixel's vertices, only those in the directions that its corner faces can stick out.
                    if before > 1:
                        count = _put(points, count, z, row - 1, side * reach)
                    if after < -1:
                        count = _put(points, count, z, row + 1, side * reach)
                    if before >= -1 and after <= 1:
                        count = _put(points, count, z, row, side * (reach + 1))
                    if is_volume:
                        count = _put(points, count, z - 1, row, side * reach)
                        count = _put(points, count, z + 1, row, side * reach)
            start = stop
        new_edges[region + 1] = count
    return new_edges, points[:count]


@inlined
def _set_face(face: Pointer, points: Pointer, a: int, b: int, c: int) -> None:
    first, second, third = pointer(points, 3 * a), pointer(points, 3 * b), pointer(points, 3 * c)
    face[CORNER], face[CORNER + 1], face[CORNER + 2] = a, b, c
    face[OFFSET], face[OUTSIDE], face[HEIGHT], face[SEEN] = 0, -1, 0, -1
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        normal = (second[u] - first[u]) * (third[v] - first[v]) - (second[v] - first[v]) * (
            third[u] - first[u]
        )
        face[NORMAL + axis] = normal
        face[OFFSET] += normal * first[axis]


@inlined
def _height(face: Pointer, point: Pointer) -> int:
    return face[NORMAL] * point[0] + face[NORMAL + 1] * point[1] + face[NORMAL + 2] * point[2] - face[OFFSET]


@inlined
def _hand_over(faces: Pointer, new: Pointer, count: int, points: Pointer, point: int, links: Pointer) -> None:
    """Lists a point with the first of the new faces that it lies above, if any."""
    for at in range(count):
        face = pointer(faces, COLUMNS * new[at])
        height = _height(face, pointer(points, 3 * point))
        if height > 0:
            links[point], face[OUTSIDE] = face[OUTSIDE], point
            face[FARTHEST] = point if height > face[HEIGHT] else face[FARTHEST]
            face[HEIGHT] = max(height, face[HEIGHT])
            break


@inlined
def _quickhull(points: Pointer, count: int, faces: Pointer, lists: Pointer) -> int:
    """Returns how many faces were used, of which some are dead."""
    links, starting, new = lists, pointer(lists, count), pointer(lists, 2 * count)
    visible, free = pointer(lists, 3 * count), pointer(lists, 5 * count)
    for seed in range(len(SEED)):
        face, new[seed] = pointer(faces, COLUMNS * seed), seed
        _set_face(face, points, _SEED_FACES[seed, 0], _SEED_FACES[seed, 1], _SEED_FACES[seed, 2])
        for edge in range(3):
            face[NEXT + edge] = _SEED_FACES[seed, 3 + edge]
    used, freed, start, idle = len(SEED), 0, 0, 0
    for point in range(len(SEED), count):
        _hand_over(faces, new, used, points, point, links)
    while idle < used:
        start, idle = start + 1 if start + 1 < used else 0, idle + 1
        face = pointer(faces, COLUMNS * start)
        if face[OUTSIDE] < 0:
            continue
        apex, idle, seen, done, made = face[FARTHEST], 0, 1, 0, 0
        visible[0], face[SEEN] = start, apex
        while done < seen:
            old = pointer(faces, COLUMNS * visible[done])
            done += 1
            for edge in range(3):
                beyond = pointer(faces, COLUMNS * old[NEXT + edge])
                if beyond[SEEN] == apex:
                    continue
                if _height(beyond, pointer(points, 3 * apex)) > 0:
                    visible[seen], beyond[SEEN] = old[NEXT + edge], apex
                    seen += 1
                    continue
                number, used, freed = (free[freed - 1], used, freed - 1) if freed else (used, used + 1, 0)
                face, a, b = (
                    pointer(faces, COLUMNS * number),
                    old[CORNER + edge],
                    old[CORNER + (edge + 1) % 3],
                )
                _set_face(face, points, a, b, apex)
                face[NEXT], starting[a], new[made] = old[NEXT + edge], number, number
                beyond[NEXT + (beyond[CORNER + 1] == b) + 2 * (beyond[CORNER + 2] == b)] = number
                made += 1
        for at in range(made):
            face = pointer(faces, COLUMNS * new[at])
            face[NEXT + 1] = starting[face[CORNER + 1]]
            faces[COLUMNS * face[NEXT + 1] + NEXT + 2] = new[at]
        for at in range(seen):
            old, free[freed + at] = pointer(faces, COLUMNS * visible[at]), visible[at]
            point, old[OUTSIDE] = old[OUTSIDE], _DEAD
            while point >= 0:
                following = links[point]
                _hand_over(faces, new, made, points, point, links)
                point = following
        freed += seen
    return used


@kernel
def in_space(points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each row times a matrix. NumPy's product may round differently for another number of rows."""
    moved = np.empty(points.shape)
    for at in range(len(points)):
        for k in range(3):
            moved[at, k] = (
                points[at, 0] * steps[k, 0] + points[at, 1] * steps[k, 1] + points[at, 2] * steps[k, 2]
            )
    return moved


@kernel
def hulls(edges: np.ndarray, points: np.ndarray) -> tuple:
    """From `candidates`: the vertices, the faces, and 48 times each volume in voxels.

    A region's vertices start with its seed. Each face has three corners, three neighbours, and a normal
    that is 8 times as long as its area. Both come after the edges between their regions.
    """
    most = 0
    for region in range(len(edges) - 1):
        most = max(most, edges[region + 1] - edges[region])
    faces, lists = np.empty((3 * most, COLUMNS), np.int64), np.empty(8 * most, np.int64)
    vertex_edges, face_edges, volumes = np.zeros_like(edges), np.zeros_like(edges), np.zeros(len(edges) - 1)
    links, normals = np.empty((2 * len(points), 6), np.int64), np.empty((2 * len(points), 3))
    vertices, numbers, vertex_count, face_count = np.empty(points.shape), pointer(lists, 0), 0, 0
    for region in range(len(edges) - 1):
        first, size = edges[region], edges[region + 1] - edges[region]
        used = _quickhull(pointer(points, 3 * first), size, pointer(faces, 0), numbers) if size else 0
        for point in range(size):
            numbers[point] = point < len(SEED)
        for face in range(used):
            faces[face, SEEN] = face_count
            face_count += faces[face, OUTSIDE] != _DEAD
            for k in range(3 * (faces[face, OUTSIDE] != _DEAD)):
                numbers[faces[face, CORNER + k]] = 1
        for point in range(size):
            for k in range(3):
                vertices[vertex_count, k] = points[first + point, k]
            numbers[point], vertex_count = vertex_count, vertex_count + numbers[point]
        for face in range(used):
            if faces[face, OUTSIDE] != _DEAD:
                own = faces[face, SEEN]
                volumes[region] += faces[face, OFFSET]
                for k in range(3):
                    links[own, k], normals[own, k] = numbers[faces[face, CORNER + k]], faces[face, NORMAL + k]
                    links[own, 3 + k] = faces[faces[face, NEXT + k], SEEN]
        vertex_edges[region + 1], face_edges[region + 1] = vertex_count, face_count
    keep_alive(faces, lists)
    return (
        vertex_edges,
        vertices[:vertex_count],
        face_edges,
        links[:face_count],
        normals[:face_count],
        volumes,
    )
