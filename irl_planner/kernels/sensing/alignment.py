"""Scan-to-map alignment by robust Gauss-Newton on the map's distance field.

Lengths are in cells. A *correction* is a shift du, dv and a rotation about the sensor.
"""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function


@device_function
def _get_distance(squared: Floats, row: int, column: int) -> float:
    return math.sqrt(squared[row, column]) if squared[row, column] > 0 else -0.5


@device_function
def _sample_distance(squared: Floats, u: float, v: float) -> tuple[float, float, float]:
    """Return the distance to the nearest obstacle and its gradient; inf outside of the map."""
    rows, columns = squared.shape
    if not (0.5 <= u < columns - 0.5 and 0.5 <= v < rows - 0.5):
        return math.inf, 0.0, 0.0
    column, row = int(u - 0.5), int(v - 0.5)
    s, t = u - 0.5 - column, v - 0.5 - row
    a, b = _get_distance(squared, row, column), _get_distance(squared, row, column + 1)
    c, d = _get_distance(squared, row + 1, column), _get_distance(squared, row + 1, column + 1)
    below, above = a + s * (b - a), c + s * (d - c)
    return below + t * (above - below), (b - a) + t * (d - c - b + a), above - below


@device_function
def _compute_residual(
    squared: Floats, u: float, v: float, du: float, dv: float, max_depth: float
) -> tuple[float, float, float]:
    """Return the signed distance of the hit (`u`, `v`) from the surface that its ray meets, and
    that surface's normal. (`du`, `dv`) is the ray's unit direction.

    Following the ray keeps a hit that is in or behind a thin wall on the sensor's side of it.
    """
    depth = max_depth
    while True:
        distance, normal_u, normal_v = _sample_distance(squared, u - depth * du, v - depth * dv)
        if distance < 0.05 or depth == 0.0:
            break
        depth = max(depth - max(distance, 0.4), 0.0)
    facing = normal_u * du + normal_v * dv
    if not facing < 0:
        return math.inf, 0.0, 0.0
    return distance + depth * facing, normal_u, normal_v


@cpu_kernel
def align_hits(
    squared_clearance: Floats,
    origin: Floats,
    offsets: Floats,
    correction: Floats,
    scales: Floats,
    prior_weights: Floats,
    max_depth: float,
) -> float:
    """Refine the (3,) `correction` in place, and return its cost: about the fraction of outliers.

    Args:
        squared_clearance: The map's field from `compute_squared_clearance`.
        origin: (2,) position of the sensor.
        offsets: (N, 2) hits relative to `origin`.
        correction: The initial estimate.
        scales: The scale of the Geman-McClure loss in each iteration. The last only evaluates.
        prior_weights: (3,) cost of each squared component of `correction`.
        max_depth: Distance along a ray by which a hit may be behind its surface.
    """
    cost = 0.0
    for iteration in range(len(scales)):
        squared_scale = scales[iteration] ** 2
        system, cost = np.zeros((3, 4)), 0.0
        cos, sin = math.cos(correction[2]), math.sin(correction[2])
        for index in range(len(offsets)):
            x = cos * offsets[index, 0] - sin * offsets[index, 1]
            y = sin * offsets[index, 0] + cos * offsets[index, 1]
            length = math.sqrt(x * x + y * y)
            u, v = origin[0] + correction[0] + x, origin[1] + correction[1] + y
            residual, normal_u, normal_v = _compute_residual(
                squared_clearance, u, v, x / length, y / length, min(max_depth, length)
            )
            inlier_weight = squared_scale / (squared_scale + residual * residual)
            cost += (1 - inlier_weight) / len(offsets)
            if inlier_weight > 0:
                terms = normal_u, normal_v, x * normal_v - y * normal_u, residual
                weight = inlier_weight**2 / (squared_scale * len(offsets))
                for row in range(3):
                    for column in range(4):
                        system[row, column] += weight * terms[row] * terms[column]
        for row in range(3):
            cost += prior_weights[row] * correction[row] ** 2
            system[row, row] += prior_weights[row]
            system[row, 3] += prior_weights[row] * correction[row]
        if iteration == len(scales) - 1:
            break
        for pivot in range(3):  # Gauss-Jordan elimination; the matrix is positive definite
            for row in range(3):
                factor = 0.0 if row == pivot else system[row, pivot] / system[pivot, pivot]
                for column in range(4):
                    system[row, column] -= factor * system[pivot, column]
        for row in range(3):
            correction[row] -= system[row, 3] / system[row, row]
    return cost
