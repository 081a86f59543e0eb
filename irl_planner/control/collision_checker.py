"""The final check of every command. It uses no learned values.

A command is safe if the robot, executing it and then braking to a stop, keeps its padding from the
map and from the sensed obstacles, stays in observed space, and never approaches a dynamic obstacle
that could reach it.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from irl_planner.control.local_map import LocalMap
from irl_planner.core.arrays import Floats
from irl_planner.core.motion import (
    ZERO_VELOCITY,
    Pose,
    RobotState,
    Velocity,
    transform_planar_points,
)
from irl_planner.kernels.rollout.braking import compute_swept_clearances, make_simulation_kernel
from irl_planner.perception.obstacle_memory import SensedObstacles
from irl_planner.robots.models import Robot

_TIME_STEP = 0.05  # [s] maximum integration step
_HISTORY_DURATION = 1.0  # [s] for which executed commands are kept
# A dynamic obstacle may move in any direction for this time [s], and otherwise keeps its velocity.
_MANOEUVRE_TIME = 0.5
_MIN_MANOEUVRE_SPEED = 1.0  # [m/s] that any dynamic obstacle is assumed to be capable of
_DYNAMIC_OBSTACLE_PADDING = 0.05  # [m]
_CONTACT_DISTANCE = 0.15  # [m] from the footprint to the centroid of a dynamic obstacle's hits
# The robot recedes from an obstacle if the cosine between its motion and the bearing is below this.
_RECEDING_COSINE = -0.3
# Unobserved space must be this far [m] beyond the stopping point. The margin that counts as free
# around the footprint then lets the robot pass a blind sector, but not advance into it.
_BLIND_LOOKAHEAD = 0.05
_PROBE_DISTANCE = 0.15  # [m] of observed space that a direction of travel needs

_TimedCommand = tuple[float, ...]
"""vx, vy, wz and a duration [s]."""


class Margins(NamedTuple):
    """The clearances [m] beyond the required ones. A command is safe if neither is negative."""

    obstacles: float
    """It is -inf if the robot approaches a dynamic obstacle."""
    unobserved: float


class CollisionChecker:
    """Predicts the robot's motion from the commands already sent, and checks new commands."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self._simulation_kernel = make_simulation_kernel(robot.step)
        self._history: deque[tuple[float, Velocity]] = deque()  # send time and command

    def clear_history(self) -> None:
        """Discard the recorded commands."""
        self._history.clear()

    def record_command(self, now: float, command: Velocity) -> None:
        """Record that `command` was sent at time `now` [s]."""
        self._history.append((now, command))
        while (
            len(self._history) > 1
            and self._history[1][0] < now - self.robot.delay - _HISTORY_DURATION
        ):
            self._history.popleft()

    def predict_state(
        self, now: float, state: RobotState, velocity: Velocity
    ) -> tuple[Pose, Velocity]:
        """Return the pose and velocity at the time when a command sent at `now` [s] takes effect.

        The prediction starts from the stamp and pose of `state`, with `velocity`.
        """
        time = min(state.stamp, now)
        end_time = now + self.robot.delay
        commands = []
        active_command = velocity
        for send_time, command in (*self._history, (now, ZERO_VELOCITY)):
            actuation_time = send_time + self.robot.delay
            if actuation_time > time:
                commands += _repeat_command(active_command, min(actuation_time, end_time) - time)
                time = min(actuation_time, end_time)
            active_command = command
        states = self._simulate_commands(state.pose, velocity, commands)
        x, y, yaw, vx, vy, wz = states[-1].tolist()
        return (x, y, yaw), (vx, vy, wz)

    def compute_margins(
        self,
        start: tuple[Pose, Velocity],
        command: Velocity,
        duration: float,
        local_map: LocalMap,
        obstacles: SensedObstacles,
        scan_age: float,
    ) -> Margins:
        """Compute the clearance margins of executing `command` and then braking to a stop.

        Args:
            start: The pose and velocity when the command takes effect.
            command: The command to check.
            duration: Time [s] for which the command is held before braking.
            local_map: The static obstacles around the robot.
            obstacles: The sensed obstacles and the edge of unobserved space.
            scan_age: Time [s] from the last scan until the command takes effect.
        """
        limits, padding = self.robot.limits, self.robot.footprint.padding
        pose, velocity = start
        vx, vy, wz = (max(abs(a), abs(b)) for a, b in zip(velocity, command, strict=True))
        stopping_time = max(vx / limits.max_deceleration, vy / limits.ay_max) + wz / limits.az_max
        commands = _repeat_command(command, duration)
        commands += _repeat_command(ZERO_VELOCITY, stopping_time + _TIME_STEP)
        states = self._simulate_commands(pose, velocity, commands)

        points = np.concatenate([obstacles.static, obstacles.dynamic_hits])
        margin = float(self._compute_sweep_margins(states, local_map, points, padding).min())
        if len(obstacles.dynamic):
            durations = [timed_command[3] for timed_command in commands]
            times = scan_age + np.cumsum([0.0, *durations])
            if self._approaches_dynamic_obstacle(states, times, obstacles.dynamic):
                margin = -math.inf
        if speed := math.hypot(*command[:2]):
            step = np.array(command[:2]) * (_BLIND_LOOKAHEAD / speed)
            states = np.concatenate([states, _translate_state(states[-1], step)[None]])
        blind_margins = self._compute_sweep_margins(states, local_map, obstacles.frontier, 0.0)
        return Margins(margin, float(blind_margins[:, 1].min()))

    def is_direction_blind(
        self, pose: Pose, direction: tuple[float, float], local_map: LocalMap, frontier: Floats
    ) -> bool:
        """Return whether moving from `pose` in the robot-frame unit `direction` soon reaches the
        (N, 2) `frontier` of unobserved space, before any obstacle of `local_map`.
        """
        distances = np.linspace(0, _PROBE_DISTANCE, 4)
        states = np.array(
            [_translate_state(np.array(pose), d * np.array(direction)) for d in distances]
        )
        is_blind = self._compute_sweep_margins(states, local_map, frontier, 0.0)[:, 1] < 0
        if not is_blind.any():
            return False
        discs, state = self.robot.footprint.discs, states[is_blind.argmax()]
        centres = transform_planar_points(tuple(state), discs[:, :2])
        return bool((local_map.clearance[local_map.grid.to_indices(centres)] > discs[:, 2]).all())

    def _compute_sweep_margins(
        self, states: Floats, local_map: LocalMap, points: Floats, padding: float
    ) -> Floats:
        """Return the (N, 2) margins to the map and to `points` of the motion into N `states`."""
        grid, footprint = local_map.grid, self.robot.footprint
        cutoff = padding + 0.01
        lower, upper = states[:, :2].min(axis=0), states[:, :2].max(axis=0)
        radius = footprint.circumscribed_radius * 1.1 + cutoff + math.dist(lower, upper) / 2
        offsets = points - (lower + upper) / 2
        points = points[np.einsum("ij,ij->i", offsets, offsets) < radius**2]
        positions = grid.to_cells(np.concatenate([states[:, :2], points])) * grid.resolution
        poses = np.column_stack([positions[: len(states)], states[:, 2] - grid.origin[2]])
        clearances = compute_swept_clearances(
            poses,
            footprint.discs,
            local_map.squared_clearance,
            grid.resolution,
            positions[len(states) :],
            cutoff,
        )
        # A robot that is already too close may keep its clearance, but not reduce it.
        return np.asarray(clearances - np.minimum(padding, clearances[0]) + 1e-6)

    def _approaches_dynamic_obstacle(
        self, states: Floats, times: Floats, obstacles: Floats
    ) -> bool:
        """Return whether the robot moves towards an obstacle while inside its reachable set.

        `states` is (N, 6), `times` is (N,) [s] since the scan, and `obstacles` is (M, 5).
        """
        footprint = self.robot.footprint
        manoeuvre_times = np.minimum(times[1:], _MANOEUVRE_TIME)[:, None]
        manoeuvre_speeds = np.maximum(np.hypot(*obstacles[:, 2:4].T), _MIN_MANOEUVRE_SPEED)
        reachable_radii = obstacles[:, 4] + manoeuvre_times * manoeuvre_speeds
        # `offsets` is (2, steps, M, 2): from the robot to each obstacle under two predictions, in
        # which the obstacle pauses for the manoeuvre time or keeps moving.
        travel_times = np.stack([times[1:, None] - manoeuvre_times, times[1:, None]])[..., None]
        offsets = obstacles[:, :2] + travel_times * obstacles[:, 2:4] - states[1:, None, :2]
        distances = np.hypot(offsets[..., 0], offsets[..., 1])
        is_reachable = (
            distances[0]
            < reachable_radii + footprint.circumscribed_radius + _DYNAMIC_OBSTACLE_PADDING
        )
        steps = np.diff(states[:, :3], axis=0)
        step_lengths = np.hypot(steps[:, 0], steps[:, 1])[:, None]
        dot_products = (offsets * steps[:, None, :2]).sum(axis=-1)
        is_approaching = dot_products > _RECEDING_COSINE * distances * step_lengths + 1e-5
        is_approaching = is_approaching.any(axis=0)
        # The scan cannot locate an obstacle in contact with the robot, so any translation counts.
        is_in_contact = distances[0] < footprint.circumscribed_radius + _CONTACT_DISTANCE
        is_approaching |= (step_lengths > 1e-5) & is_in_contact
        if footprint.corners is not None:  # a polygon also sweeps new area when it rotates
            is_approaching |= np.abs(steps[:, 2:]) > 1e-4
        return bool((is_reachable & is_approaching).any())

    def _simulate_commands(
        self, pose: Pose, velocity: Velocity, commands: list[_TimedCommand]
    ) -> Floats:
        start = np.array([*pose, *velocity], float)
        command_rows = np.array(commands, float).reshape(-1, 4)
        return self._simulation_kernel(self.robot.limits, start, command_rows)


def _translate_state(state: Floats, step: Floats) -> Floats:
    """Return `state`, which begins with x, y and yaw, moved by the (2,) robot-frame `step` [m]."""
    return np.append(transform_planar_points(tuple(state[:3]), step), state[2:])


def _repeat_command(command: Velocity, duration: float) -> list[_TimedCommand]:
    """Return `command` held for `duration` [s], in equal steps of at most `_TIME_STEP`."""
    step_count = math.ceil(duration / _TIME_STEP - 1e-6)
    if step_count <= 0:
        return []
    return [(*command, duration / step_count)] * step_count
