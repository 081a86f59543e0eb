"""Speed limits along a section of the reference path."""

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.control.local_map import LocalMap
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.arrays import Floats, Ints
from irl_planner.robots.models import Robot

_MIN_SPEED_LIMIT = 0.1  # [m/s]
_ZERO_CLEARANCE_SPEED = 0.2  # [m/s] limit in a passage as wide as the robot
_SPEED_PER_CLEARANCE = 4.0  # [m/s] added to that limit per metre of clearance
_RESPONSE_TIME = 0.3  # [s] until a lower limit takes effect in the command
# The planned deceleration is at most this [m/s²], unless stopping from vx_max would then take
# longer than `_MAX_BRAKING_TIME` [s].
_COMFORTABLE_DECELERATION = 0.8
_MAX_BRAKING_TIME = 1.5
_PLANNED_BRAKING_FRACTION = 0.7  # of the robot's maximum deceleration, for planned slowdowns
_EMERGENCY_BRAKING_FRACTION = 0.8  # likewise, for an emergency stop


def compute_speed_limits(
    path: ReferencePath,
    section: slice,
    nearest_indices: Ints,
    deviations: Floats,
    local_map: LocalMap,
    robot: Robot,
    settings: ControlSettings,
) -> Floats:
    """Return the (N,) speed limits [m/s] of N lattice nodes near `section` of `path`.

    Node i is `deviations[i]` [m] from point `nearest_indices[i]` of the section. The limit is the
    learned speed, reduced in narrow passages, and allows for braking before slower points and the
    goal. It is evaluated on the path, so that deviating from the path gains no speed.
    """
    points = path.points[section]
    remaining_distances = path.remaining_distances[section]
    field = path.cost_field
    clearances = local_map.clearance[local_map.grid.to_indices(points)] - robot.footprint.half_width
    speeds = _ZERO_CLEARANCE_SPEED + _SPEED_PER_CLEARANCE * np.maximum(clearances, 0)
    if field.speed is not None and settings.use_learned_speed:
        speeds = np.minimum(speeds, field.speed[field.grid.to_indices(points)])
    speeds = np.minimum(speeds, _compute_emergency_stop_speeds(points, local_map, robot))

    limits = robot.limits
    deceleration = min(
        _PLANNED_BRAKING_FRACTION * limits.max_deceleration,
        max(_COMFORTABLE_DECELERATION, limits.vx_max / _MAX_BRAKING_TIME),
    )
    if limits.vy_max:
        deceleration = min(deceleration, _PLANNED_BRAKING_FRACTION * limits.ay_max)
    # Entry (i, j) is the arc length from point i to point j, which is negative if j is behind i.
    distances = remaining_distances[:, None] - remaining_distances
    approach_speeds = _compute_approach_speeds(speeds, distances.clip(0), deceleration)
    speeds = approach_speeds.min(axis=1, where=distances >= 0, initial=np.inf)
    goal_distances = remaining_distances[nearest_indices] + deviations
    goal_speeds = _compute_approach_speeds(np.zeros(1), goal_distances, deceleration)
    node_speeds = np.minimum(speeds[nearest_indices], goal_speeds)
    return np.minimum(node_speeds.clip(_MIN_SPEED_LIMIT), limits.vx_max)


def _compute_emergency_stop_speeds(points: Floats, local_map: LocalMap, robot: Robot) -> Floats:
    """Return the maximum speed at each point from which a stop along the tangent hits nothing."""
    max_speed = robot.limits.vx_max
    if len(points) < 2:
        return np.full(1, max_speed)
    deceleration = _EMERGENCY_BRAKING_FRACTION * robot.limits.max_deceleration
    tangents = np.gradient(points, axis=0)
    tangents /= np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]
    distances = np.linspace(0, max_speed * _RESPONSE_TIME + max_speed**2 / (2 * deceleration), 12)
    positions = points[:, None] + distances[:, None] * tangents[:, None]
    clearances = local_map.clearance[local_map.grid.to_indices(positions)]
    required_clearance = robot.footprint.half_width + robot.footprint.padding
    blocked = clearances < np.minimum(required_clearance, clearances[:, :1])
    free_distances = np.where(blocked.any(axis=1), distances[blocked.argmax(axis=1) - 1], np.inf)
    return _compute_approach_speeds(np.zeros(1), free_distances, deceleration)


def _compute_approach_speeds(end_speeds: Floats, distances: Floats, deceleration: float) -> Floats:
    """Return the maximum speeds from which the robot slows to `end_speeds` within `distances`."""
    lag = deceleration * _RESPONSE_TIME  # [m/s] of braking that the response time costs
    speeds = np.sqrt(lag**2 + end_speeds**2 + 2 * deceleration * distances) - lag
    return np.maximum(end_speeds, speeds)
