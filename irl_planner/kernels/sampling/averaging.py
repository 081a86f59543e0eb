"""The medoid and the mean of sampled paths. Positions are the map's cell coordinates (u, v).

Samples are compared at points of equal soft value, which lie on a level set across the route.
"""

import math

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.kernels.geometry.clearance import is_segment_clear
from irl_planner.kernels.runtime.jit import cpu_kernel, nonallocating_kernel

# A cost this many times higher than on both sides of it separates two routes, as a wall does.
_RIDGE_RATIO = 1.5


@cpu_kernel
def find_level_crossings(points: Floats, values: Floats, offsets: Ints, levels: Floats) -> Floats:
    """Return the (levels, samples, 2) points where each sample first descends to each level.

    Sample i is `points[offsets[i]:offsets[i + 1]]`, `values` holds the soft value at every point,
    and `levels` are in descending order.
    """
    crossings = np.empty((len(levels), len(offsets) - 1, 2))
    for sample in range(len(offsets) - 1):
        first, last = offsets[sample], offsets[sample + 1] - 1
        index = first
        for level in range(len(levels)):
            while index < last and values[index] > levels[level]:
                index += 1
            before = max(index - 1, first)
            drop = values[before] - values[index]
            t = min(max((levels[level] - values[index]) / drop, 0.0), 1.0) if drop > 0 else 0.0
            for axis in range(2):
                step = points[before, axis] - points[index, axis]
                crossings[level, sample, axis] = points[index, axis] + t * step
    return crossings


@cpu_kernel
def find_medoid(crossings: Floats) -> int:
    """Return the index of the sample nearest to all others, of (levels, samples, 2) `crossings`."""
    sample_count = crossings.shape[1]
    distances = np.zeros(sample_count)
    for level in range(len(crossings)):
        u, v = crossings[level, :, 0].copy(), crossings[level, :, 1].copy()
        for sample in range(sample_count):
            for other in range(sample_count):
                distances[other] += math.sqrt(
                    (u[other] - u[sample]) ** 2 + (v[other] - v[sample]) ** 2
                )
    return int(np.argmin(distances))


@cpu_kernel
def average_route(
    crossings: Floats, reference: Floats, squared_clearance: Floats, cost: Floats, ratio: float
) -> Floats:
    """Return the (levels, 2) mean of the sample segments that follow the same route as `reference`.

    A segment is the part of a sample between two intersections with the reference. It follows
    another route if an obstacle or a ridge of the cost lies between the two.

    Args:
        crossings: (levels, samples, 2) from `find_level_crossings`.
        reference: (levels, 2) path that defines the route.
        squared_clearance: (rows, columns) [map cells²].
        cost: (rows, columns) on the lattice.
        ratio: The side of a lattice cell [map cells].
    """
    sums, counts = reference.copy(), np.ones(len(crossings))
    _add_segments(crossings, reference, squared_clearance, cost, ratio, sums, counts)
    for level in range(len(crossings)):
        sums[level, 0] /= counts[level]
        sums[level, 1] /= counts[level]
    return sums


@nonallocating_kernel
def _add_segments(
    crossings: Floats,
    reference: Floats,
    squared_clearance: Floats,
    cost: Floats,
    ratio: float,
    sums: Floats,
    counts: Floats,
) -> None:
    """Add the segments on the reference's route to the (levels, 2) `sums` and their `counts`."""
    level_count = len(crossings)
    for sample in range(crossings.shape[1]):
        first, was_left, same_route = 0, False, True
        for level in range(level_count + 1):
            is_left = not was_left  # past the last level, this ends the last segment
            if level < level_count:
                ahead, behind = min(level + 2, level_count - 1), max(level - 2, 0)
                tangent_u = reference[ahead, 0] - reference[behind, 0]
                tangent_v = reference[ahead, 1] - reference[behind, 1]
                u0, v0 = reference[level, 0], reference[level, 1]
                u1, v1 = crossings[level, sample, 0], crossings[level, sample, 1]
                is_left = tangent_u * (v1 - v0) > tangent_v * (u1 - u0)
            if is_left != was_left:
                for index in range(first, level if same_route else first):
                    sums[index, 0] += crossings[index, sample, 0]
                    sums[index, 1] += crossings[index, sample, 1]
                    counts[index] += 1.0
                first, was_left, same_route = level, is_left, True
            if level < level_count and same_route:
                same_route = _is_same_route(u0, v0, u1, v1, squared_clearance, cost, ratio)


@nonallocating_kernel
def _is_same_route(
    u0: float,
    v0: float,
    u1: float,
    v1: float,
    squared_clearance: Floats,
    cost: Floats,
    ratio: float,
) -> bool:
    """Return whether no obstacle and no cost ridge lies between two points."""
    du, dv = u1 - u0, v1 - v0
    step_count = int(math.sqrt(du * du + dv * dv) / ratio) + 1
    end_cost = peak_cost = 0.0
    for step in range(step_count + 1):
        row = int((v0 + dv * step / step_count) / ratio)
        cell_cost = cost[row, int((u0 + du * step / step_count) / ratio)]
        peak_cost = max(peak_cost, cell_cost)
        if step == 0 or step == step_count:
            end_cost = max(end_cost, cell_cost)
    return peak_cost <= _RIDGE_RATIO * end_cost and is_segment_clear(
        squared_clearance, u0, v0, u1, v1, 0.5
    )
