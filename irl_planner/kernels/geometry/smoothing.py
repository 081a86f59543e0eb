"""Path smoothing that keeps a collision-free path collision-free.

Positions are cell coordinates (u, v), and lengths are in cells.
"""

import math

from irl_planner.core.arrays import Floats
from irl_planner.kernels.geometry.clearance import compute_point_clearance, is_segment_clear
from irl_planner.kernels.runtime.jit import cpu_kernel

_MAX_ATTEMPTS = 3  # of the backtracking line search for one point
_STANDOFF = 0.1  # [cells] added to the radius, so that the chords between points clear corners too
_DIFFERENCE_STEP = 0.25  # [cells] of the central difference for the clearance gradient


@cpu_kernel
def relax_path(
    path: Floats,
    target: Floats,
    target_weight: float,
    sweep_count: int,
    squared_clearance: Floats,
    radius: float,
) -> None:
    """Move each interior point of `path` towards `target` and its neighbours' midpoint, in place.

    A point that would collide slides along the obstacle, or does not move.

    Args:
        path: (N, 2) collision-free points.
        target: (N, 2) points that attract those of `path`.
        target_weight: In 0..1. The result is `target` smoothed over about
            sqrt(0.5 / `target_weight`) points.
        sweep_count: Number of passes over the path, in alternating directions.
        squared_clearance: The map's field from `compute_squared_clearance`.
        radius: Robot radius [cells].
    """
    for sweep in range(sweep_count):
        for offset in range(1, len(path) - 1):
            index = offset if sweep % 2 else len(path) - 1 - offset
            u0, v0 = path[index - 1, 0], path[index - 1, 1]
            u1, v1 = path[index + 1, 0], path[index + 1, 1]
            midpoint_weight = 1 - target_weight
            du = target_weight * target[index, 0] + midpoint_weight * (u0 + u1) / 2 - path[index, 0]
            dv = target_weight * target[index, 1] + midpoint_weight * (v0 + v1) / 2 - path[index, 1]
            for _ in range(_MAX_ATTEMPTS if abs(du) + abs(dv) > 1e-3 else 0):
                u, v = _project_to_free_space(
                    squared_clearance, path[index, 0] + du, path[index, 1] + dv, radius
                )
                if is_segment_clear(squared_clearance, u, v, u0, v0, radius) and is_segment_clear(
                    squared_clearance, u, v, u1, v1, radius
                ):
                    path[index, 0], path[index, 1] = u, v
                    break
                du, dv = du / 3, dv / 3


@cpu_kernel
def _project_to_free_space(
    squared_clearance: Floats, u: float, v: float, radius: float
) -> tuple[float, float]:
    """Return (`u`, `v`) moved up the clearance gradient by the clearance that it lacks."""
    required_clearance = radius + _STANDOFF
    deficit = required_clearance - compute_point_clearance(
        squared_clearance, u, v, required_clearance
    )
    if deficit <= 0.0:
        return u, v
    cutoff = required_clearance + 1.0
    du = compute_point_clearance(squared_clearance, u + _DIFFERENCE_STEP, v, cutoff)
    du -= compute_point_clearance(squared_clearance, u - _DIFFERENCE_STEP, v, cutoff)
    dv = compute_point_clearance(squared_clearance, u, v + _DIFFERENCE_STEP, cutoff)
    dv -= compute_point_clearance(squared_clearance, u, v - _DIFFERENCE_STEP, cutoff)
    scale = deficit / max(math.hypot(du, dv), 2 * _DIFFERENCE_STEP)
    return u + scale * du, v + scale * dv
