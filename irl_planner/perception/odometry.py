"""The robot's recent poses in the odometry frame, which unlike the map frame never jumps."""

import math
from collections import deque

import numpy as np

from irl_planner.core.motion import (
    Pose,
    Rays,
    RobotState,
    compose_planar_poses,
    invert_planar_pose,
    transform_planar_points,
    wrap_angle,
)
from irl_planner.perception.polar_scan import PolarScan

_HISTORY_DURATION = 1.0  # [s]
_MAX_INTEGRATION_STEP = 0.3  # [s]; across a longer gap, the change of the map pose is used
# The odometry has jumped if a step differs by more than this from what the robot can have driven.
_MAX_JUMP_DISTANCE = 0.7  # [m]
_MAX_JUMP_ANGLE = 0.7  # [rad]


class OdometryHistory:
    """Relates the odometry frame to the map frame, and deskews scans in it.

    Attributes:
        pose: The robot's latest pose in the odometry frame.
        localisation: The pose of the odometry frame in the map frame, by the latest state.
    """

    def __init__(self) -> None:
        self.pose: Pose = (0.0, 0.0, 0.0)
        self.localisation: Pose = (0.0, 0.0, 0.0)
        self._state: RobotState | None = None
        self._history: deque[tuple[float, ...]] = deque()  # stamp, x, y and unwrapped yaw

    def add_state(self, state: RobotState) -> bool:
        """Record the finite `state`. Return whether the odometry is continuous with the last."""
        previous, self._state = self._state, state
        pose, is_continuous = state.odom_pose or state.pose, False
        if previous is not None and (previous.odom_pose is None) == (state.odom_pose is None):
            map_step = _compute_step(previous.pose, state.pose)
            step = _integrate_velocity(previous, state) or map_step
            pose = state.odom_pose or compose_planar_poses(self.pose, step)
            measured = map_step if state.odom_pose is None else _compute_step(self.pose, pose)
            is_continuous = (
                math.dist(step[:2], measured[:2]) < _MAX_JUMP_DISTANCE
                and abs(wrap_angle(step[2] - measured[2])) < _MAX_JUMP_ANGLE
            )
        history = self._history
        if not is_continuous:
            history.clear()
        yaw = history[-1][3] + wrap_angle(pose[2] - history[-1][3]) if history else pose[2]
        while history and history[-1][0] >= state.stamp:
            history.pop()
        history.append((state.stamp, *pose[:2], yaw))
        while len(history) > 1 and history[1][0] < state.stamp - _HISTORY_DURATION:
            history.popleft()
        self.pose = pose
        self.localisation = compose_planar_poses(state.pose, invert_planar_pose(pose))
        return is_continuous

    def get_pose_at(self, stamp: float) -> Pose:
        """Return the pose in the odometry frame at `stamp` [s], clamped to the history."""
        stamps, *columns = np.array(self._history).T
        x, y, yaw = (float(np.interp(stamp, stamps, column)) for column in columns)
        return x, y, yaw

    def deskew_rays(self, rays: Rays) -> PolarScan:
        """Return `rays` in the odometry frame, each moved by the robot's motion until its time."""
        points = np.vstack([rays.origin, rays.ends])
        if not rays.is_in_odom_frame:
            points = transform_planar_points(invert_planar_pose(self.localisation), points)
        if rays.time_offsets is None or not rays.time_offsets.any():
            return PolarScan(rays, rays.stamp, np.tile(points[0], (len(rays.ends), 1)), points[1:])
        stamps, xs, ys, yaws = np.array(self._history).T
        times = rays.stamp + np.append(0.0, rays.time_offsets)
        positions, turns = np.interp(times, stamps, xs + 1j * ys), np.interp(times, stamps, yaws)
        offsets = points @ (1, 1j) - positions[0]
        rotations = np.exp(1j * (turns[1:] - turns[0]))
        origins, ends = (
            (positions[1:] + rotations * offset).view(float).reshape(-1, 2)
            for offset in (offsets[0], offsets[1:])
        )
        return PolarScan(rays, rays.stamp + float(rays.time_offsets.max()) / 2, origins, ends)


def _compute_step(first: Pose, second: Pose) -> Pose:
    return compose_planar_poses(invert_planar_pose(first), second)


def _integrate_velocity(first: RobotState, second: RobotState) -> Pose | None:
    """Return the motion between two states by the trapezoidal rule; None if it is unknown."""
    dt = second.stamp - first.stamp
    if first.velocity is None or second.velocity is None or not 0 <= dt <= _MAX_INTEGRATION_STEP:
        return None
    dx, dy, turn = (dt * (a + b) / 2 for a, b in zip(first.velocity, second.velocity, strict=True))
    return compose_planar_poses((0.0, 0.0, turn / 2), (dx, dy, turn / 2))
