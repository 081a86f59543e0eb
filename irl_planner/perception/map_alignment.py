"""Refines the localisation by aligning each scan with the map.

Mapped obstacles stay hard limits, since a lidar may miss glass or a painted wall. With a pose error
of 10 cm they would close a doorway that the scan shows to be open, so the scan corrects the pose.
"""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Grid
from irl_planner.core.motion import (
    Pose,
    compose_planar_poses,
    transform_planar_points,
    wrap_angle,
)
from irl_planner.kernels.sensing.alignment import align_hits

_MAX_SHIFT = 0.6  # [m] of the sensor, from where the localisation puts it
_MAX_ROTATION = 0.35  # [rad] likewise
_PRIOR_COST = 0.1  # of the largest shift or rotation, as a fraction of the hits being outliers
_MIN_HIT_COUNT = 30
_MAX_HIT_COUNT = 120
_GOOD_COST = 0.3  # up to which the previous alignment is kept without trying another
_MAX_COST = 0.6  # above which the scan does not match the map
_TRACKING_SCALES = np.array([0.08, 0.05, 0.05])  # [m]
_SEARCH_SCALES = np.array([0.4, 0.4, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.05])  # [m]


def align_scan(
    origin: Floats,
    hits: Floats,
    localisation: Pose,
    previous: Pose,
    grid: Grid,
    squared_clearance: Floats,
) -> Pose:
    """Return the pose of the odometry frame in the map frame at which `hits` match the map best.

    Args:
        origin: (2,) position [m] of the sensor in the odometry frame.
        hits: (N, 2) hits [m] in the odometry frame.
        localisation: That pose according to the localisation. It is returned if nothing matches.
        previous: The result for the previous scan.
        grid: The grid of the map.
        squared_clearance: The map's field [cells²] from `compute_squared_clearance`.
    """
    if len(hits) < _MIN_HIT_COUNT:
        return localisation
    resolution = grid.resolution
    points = np.vstack([origin, hits[:: math.ceil(len(hits) / _MAX_HIT_COUNT)]])
    cells = grid.to_cells(transform_planar_points(localisation, points))
    limits = np.array([_MAX_SHIFT / resolution, _MAX_SHIFT / resolution, _MAX_ROTATION])
    weights = _PRIOR_COST / limits**2

    def refine_correction(correction: Floats, scales: Floats) -> float:
        offsets, max_depth = cells[1:] - cells[0], _MAX_SHIFT / resolution
        cost = align_hits(
            squared_clearance,
            cells[0],
            offsets,
            correction,
            scales / resolution,
            weights,
            max_depth,
        )
        return cost if (np.abs(correction) < limits).all() else math.inf

    shift = grid.to_cells(transform_planar_points(previous, origin)) - cells[0]
    correction = np.array([*shift, wrap_angle(previous[2] - localisation[2])])
    cost = refine_correction(correction, _TRACKING_SCALES)
    if cost > _GOOD_COST:
        restarted = np.zeros(3)
        if (restarted_cost := refine_correction(restarted, _SEARCH_SCALES)) < cost:
            correction, cost = restarted, restarted_cost
    if cost > _MAX_COST:
        return localisation
    x, y = grid.to_world(cells[0] + correction[:2]).tolist()
    sensor_pose = x, y, localisation[2] + float(correction[2])
    return compose_planar_poses(sensor_pose, (-float(origin[0]), -float(origin[1]), 0.0))
