"""Projection of laser scans to planar rays, for `ObstacleMemory`."""

from dataclasses import replace

import numpy as np

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.motion import Rays
from irl_planner.perception.messages import Scan

MAX_RAY_LENGTH = 10.0
"""Range [m] beyond which a return is irrelevant to the controller."""

_MIN_RANGE = 1e-3  # [m] of a hit, so that -inf gives one even if `range_min` is 0


def project_scan(scan: Scan, sensor_pose: Floats, stamp: float) -> Rays:
    """Return the beams of `scan` as rays in the frame of `sensor_pose`.

    The special ranges of REP 117 are treated as follows. NaN (no reading) gives no ray. -inf (too
    close to measure) gives a hit at `range_min`. +inf (no return) gives a ray without a hit, as
    does a range beyond `MAX_RAY_LENGTH`.

    Args:
        scan: The ranges, in the sensor's frame.
        sensor_pose: (7,) pose of the sensor at the first beam. It may be tilted or upside down.
        stamp: Time [s] of the first beam.

    Raises:
        InputError: Every range is NaN.
    """
    if np.isnan(scan.ranges).all():
        raise InputError("the scan has no reading, as every range is invalid; check the laser")
    rays = Rays.from_ranges(
        stamp,
        (0.0, 0.0, 0.0),
        scan.angles,
        scan.ranges,
        min(scan.range_max, MAX_RAY_LENGTH),
        min_range=max(scan.range_min, _MIN_RANGE),
        time_increment=scan.time_increment,
    )
    ends = poses.transform_points(sensor_pose, np.pad(rays.ends, ((0, 0), (0, 1))))
    return replace(rays, origin=sensor_pose[:2], ends=ends[:, :2])
