"""Kernels on obstacle points: clearing them by a scan, merging hits, and their distance field."""

import math

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.kernels.runtime.jit import cpu_kernel

NOT_PASSED, PASSED_WITHOUT_RETURN, PASSED = 0, 1, 2
"""The results of `classify_passage`."""

MERGE_RADIUS = 0.03
"""Distance [m] within which a hit refines a stored point, and does not create one."""

SUPPORT_RADIUS = 0.06
"""Distance [m] within which `find_nearest_points` searches."""

_POSITION_TOLERANCE = 0.03  # [m] on either side of a point, within which all beams must pass it
_MERGE_GAIN = 0.3  # fraction of its distance to a hit by which a point moves
_BUCKET_COUNT = 1 << 13


@cpu_kernel
def classify_passage(
    offsets: Floats,
    margin: float,
    bearings: Floats,
    ranges: Floats,
    blind_ranges: Floats,
    has_return: Bools,
    max_gap: float,
) -> Ints:
    """Return, for (N, 2) `offsets` [m] from the sensor, whether all beams around each pass it.

    A beam passes a point if it extends `margin` [m] beyond it. The beams are sorted by `bearings`
    [rad], and the space between two that are over `max_gap` [rad] apart is unobserved.
    """
    results = np.zeros(len(offsets), np.int8)
    count, max_range = len(bearings), ranges.max()
    for index in range(len(offsets)):
        distance = math.sqrt(offsets[index, 0] ** 2 + offsets[index, 1] ** 2)
        if distance + margin >= max_range:
            continue
        half_width = min(_POSITION_TOLERANCE / distance, 0.5)
        first = math.atan2(offsets[index, 1], offsets[index, 0]) - half_width
        first += math.tau if first < -math.pi else 0.0
        beam = np.searchsorted(bearings, first) - 1
        angle = -((first - bearings[beam]) % math.tau)  # of `beam`, relative to `first`
        result = PASSED
        for _ in range(count):
            is_blind = not has_return[beam] and distance < blind_ranges[beam]
            if ranges[beam] <= distance + margin or is_blind:
                break
            result = result if has_return[beam] else PASSED_WITHOUT_RETURN
            if angle >= 2 * half_width:
                results[index] = result
                break
            next_beam = (beam + 1) % count
            gap = (bearings[next_beam] - bearings[beam]) % math.tau
            if gap > max_gap:
                break
            beam, angle = next_beam, angle + gap
    return results


@cpu_kernel
def _get_bucket(column: int, row: int) -> int:
    return (column * 73_856_093 ^ row * 19_349_663) & (_BUCKET_COUNT - 1)


@cpu_kernel
def find_nearest_points(points: Floats, queries: Floats) -> tuple[Ints, Floats]:
    """Return the index of the nearest of (M, 2) `points` to each of (N, 2) `queries`, and its
    distance [m]. They are -1 and inf if none is within `SUPPORT_RADIUS`.
    """
    heads = np.full(_BUCKET_COUNT, -1, np.int32)
    links = np.empty(len(points), np.int32)
    for index in range(len(points)):
        x, y = points[index, 0] / SUPPORT_RADIUS, points[index, 1] / SUPPORT_RADIUS
        bucket = _get_bucket(math.floor(x), math.floor(y))
        links[index], heads[bucket] = heads[bucket], index
    indices = np.full(len(queries), -1)
    distances = np.full(len(queries), math.inf)
    for query in range(len(queries)):
        x, y = queries[query, 0], queries[query, 1]
        column, row = math.floor(x / SUPPORT_RADIUS), math.floor(y / SUPPORT_RADIUS)
        for neighbour in range(9):
            index = heads[_get_bucket(column + neighbour % 3 - 1, row + neighbour // 3 - 1)]
            while index >= 0:
                distance = math.sqrt((points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2)
                if distance < min(distances[query], SUPPORT_RADIUS):
                    indices[query], distances[query] = index, distance
                index = links[index]
    return indices, distances


@cpu_kernel
def merge_hits(points: Floats, hits: Floats, nearest: Ints, distances: Floats) -> Bools:
    """Move (M, 2) `points` towards the (N, 2) `hits` near them; return which hits are new points.

    `nearest` and `distances` are from `find_nearest_points`. `hits` are in order of bearing.
    """
    is_new = np.zeros(len(hits), np.bool_)
    last_x = last_y = math.inf
    for index in range(len(hits)):
        x, y = hits[index, 0], hits[index, 1]
        if distances[index] < MERGE_RADIUS:
            points[nearest[index], 0] += _MERGE_GAIN * (x - points[nearest[index], 0])
            points[nearest[index], 1] += _MERGE_GAIN * (y - points[nearest[index], 1])
        elif (x - last_x) ** 2 + (y - last_y) ** 2 >= MERGE_RADIUS**2:
            is_new[index], last_x, last_y = True, x, y
    return is_new


@cpu_kernel
def add_point_clearance(
    clearance: Floats, positions: Floats, resolution: float, cutoff: float
) -> Floats:
    """Return the square field `clearance` [m], lowered to the distance from (N, 2) `positions`.

    `positions` are cell coordinates. A point affects only the cells within `cutoff` [m].
    """
    size, reach = len(clearance), int(cutoff / resolution) + 1
    squared = np.full(clearance.shape, np.inf, np.float32)
    squared_offsets = np.empty(2 * reach + 1, np.float32)
    for index in range(len(positions)):
        u, v = positions[index, 0], positions[index, 1]
        if not (0 <= u < size and 0 <= v < size) or clearance[int(v), int(u)] < 0:
            continue
        first, stop = max(int(u) - reach, 0), min(int(u) + reach + 1, size)
        for column in range(stop - first):
            squared_offsets[column] = (first + column + 0.5 - u) ** 2
        for row in range(max(int(v) - reach, 0), min(int(v) + reach + 1, size)):
            height, cells = np.float32((row + 0.5 - v) ** 2), squared[row, first:stop]
            for column in range(len(cells)):
                value = squared_offsets[column] + height
                cells[column] = value if value < cells[column] else cells[column]
    for row in range(size):
        for column in range(size):
            distance = math.sqrt(squared[row, column]) * np.float32(resolution)
            squared[row, column] = min(distance, clearance[row, column])
    return squared
