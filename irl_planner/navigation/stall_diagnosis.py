"""Names the most specific reason why the robot makes no progress."""

import math

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Pose, wrap_angle
from irl_planner.core.tick import StopReason, Tick
from irl_planner.navigation.replanner import Goal

GOAL_OCCUPIED_MESSAGE = "an obstacle that is not on the map occupies the goal"

_NEAR_DISTANCE = 1.0  # [m] from the footprint, within which an obstacle can explain a stall


def diagnose_stall(
    pose: Pose,
    goal: Goal,
    tick: Tick,
    obstacles: Floats,
    blind_direction: str,
    radius: float,
    settings: ControlSettings,
) -> tuple[StopReason, str]:
    """Return the reason for a stall, and a message that may be empty.

    Args:
        pose: The robot's pose in the map frame.
        goal: The active goal.
        tick: The controller's last result.
        obstacles: (N, 2) map-frame points [m] of the sensed obstacles that the map lacks.
        blind_direction: The direction of travel that leads into unobserved space, if any.
        radius: The footprint's circumscribed radius [m].
        settings: The goal tolerances.
    """
    if tick.reason is StopReason.GOAL_OCCUPIED:
        return tick.reason, tick.message
    distance = math.dist(pose[:2], goal.points[-1])
    yaw_error = 0.0 if goal.yaw is None else abs(wrap_angle(pose[2] - goal.yaw))
    if distance <= settings.xy_goal_tolerance and yaw_error > settings.yaw_goal_tolerance:
        return StopReason.GOAL_HEADING, (
            f"the robot is at the goal but cannot turn to its heading: yaw error {yaw_error:.2f} "
            f"rad, and yaw_goal_tolerance is {settings.yaw_goal_tolerance:g} rad"
        )
    goal_radius = radius + settings.xy_goal_tolerance
    is_near_goal = distance < goal_radius + _NEAR_DISTANCE
    if is_near_goal and _is_point_occupied(goal.points[-1], obstacles, goal_radius):
        return StopReason.GOAL_OCCUPIED, GOAL_OCCUPIED_MESSAGE
    is_obstructed = _is_point_occupied(np.array(pose[:2]), obstacles, radius + _NEAR_DISTANCE)
    is_blind = tick.reason is StopReason.BLIND_REGION or (blind_direction and not is_obstructed)
    if is_blind and tick.error is None:
        return StopReason.BLIND_REGION, describe_blind_region(blind_direction)
    is_blocked = tick.reason is StopReason.NO_PATH
    return StopReason.NO_PATH if is_blocked else StopReason.NO_PROGRESS, tick.message


def describe_blind_region(direction: str) -> str:
    """Return the message for unobserved space in `direction`: "ahead of", "behind" or "beside"."""
    return (
        f"no sensor has observed the space {direction or 'around'} the robot; "
        "if it is clear, call confirm_clear"
    )


def _is_point_occupied(point: Floats, obstacles: Floats, radius: float) -> bool:
    return bool((np.hypot(*(obstacles - point).T) < radius).any())
