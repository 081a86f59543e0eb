"""Relaxation of a collision-free path towards a target path that may collide.

The result is dense, smooth and still collision-free.
"""

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.paths import compute_arc_lengths
from irl_planner.kernels.geometry.smoothing import relax_path
from irl_planner.planning.free_space import FreeSpace, SnappedEndpoint

POINT_SPACING = 0.05
"""Maximum distance [m] between consecutive points of a plan."""

_RELAXATION_ITERATIONS = 30
_SMOOTH_TARGET_WEIGHT = 0.5  # for a target that needs little further smoothing


def relax_anchor_path(
    space: FreeSpace,
    start: SnappedEndpoint,
    goal: SnappedEndpoint,
    anchors: Floats,
    target: Floats,
    target_weight: float,
) -> Floats:
    """Return a smooth (M, 2) map-frame path [m] from `start` to `goal`.

    Args:
        space: The free space that the path stays in.
        start: The first point of the path.
        goal: The last point of the path.
        anchors: (N, 2) u, v [map cells] of a collision-free lattice path between the endpoints.
        target: (N, 2) u, v [map cells] that the corresponding anchors move towards.
        target_weight: The weight of `target` against smoothness in 0..1, as in `relax_path`.
    """
    endpoints = np.array([start.point, goal.point])
    first, last = space.map.grid.to_cells(endpoints)
    path = np.vstack([first, anchors, last])
    target = np.vstack([first, target, last])
    # An endpoint's anchor may lie behind it, so its target is the midpoint of its neighbours.
    target[[1, -2]] = (target[[0, -3]] + target[[2, -1]]) / 2
    return _relax_and_densify(space, path, target, target_weight, endpoints)


def relax_towards_target(space: FreeSpace, path: Floats, target: Floats) -> Floats:
    """Return the (N, 2) `path` moved towards (M, 2) `target`, both in the map frame [m].

    The points of `target` are the destinations of M evenly spaced points of `path`.
    """
    path_cells = space.map.grid.to_cells(path)
    target_cells = space.map.grid.to_cells(target)
    arc_lengths = compute_arc_lengths(path_cells)
    target_arc_lengths = np.linspace(0, arc_lengths[-1], len(target))
    target_cells = np.column_stack(
        [np.interp(arc_lengths, target_arc_lengths, axis) for axis in target_cells.T]
    )
    return _relax_and_densify(space, path_cells, target_cells, _SMOOTH_TARGET_WEIGHT, path[[0, -1]])


def _relax_and_densify(
    space: FreeSpace, path: Floats, target: Floats, target_weight: float, endpoints: Floats
) -> Floats:
    """Relax the u, v `path` in place, and return its dense form in the map frame [m]."""
    grid = space.map.grid
    relax_path(
        path, target, target_weight, _RELAXATION_ITERATIONS, space.squared_clearance, space.radius
    )
    points = grid.to_world(_densify_path(space, path, POINT_SPACING / grid.resolution))
    points[[0, -1]] = endpoints  # without the rounding error of the coordinate conversions
    return points


def _densify_path(space: FreeSpace, path: Floats, spacing: float) -> Floats:
    """Subdivide the (N, 2) u, v `path` to at most `spacing` [cells], and round its corners."""
    lengths = np.hypot(*np.diff(path, axis=0).T)
    # The vertices are kept, since a chord that skips one could enter the safety margin.
    subdivisions = np.ceil(lengths / spacing).astype(int)
    segments = np.repeat(np.arange(len(lengths)), subdivisions)
    segment_starts = np.repeat(np.cumsum(subdivisions) - subdivisions, subdivisions)
    fractions = (np.arange(subdivisions.sum()) - segment_starts) / subdivisions[segments]
    points = path[segments] + (path[segments + 1] - path[segments]) * fractions[:, None]
    dense_path = np.vstack([path[:1], points[1:], path[-1:]])
    iterations = int(np.clip(2 * (space.ratio / spacing) ** 2, 8, 100))
    relax_path(dense_path, dense_path, 0.0, iterations, space.squared_clearance, space.radius)
    return dense_path
