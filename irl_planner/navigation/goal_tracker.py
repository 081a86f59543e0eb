"""Tracks the progress towards one goal, and decides when to replan and when to stop."""

import math
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from irl_planner.config.control import ControlSettings
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.motion import Pose, Velocity, wrap_angle
from irl_planner.navigation.replanner import Goal, Replanner

_MAX_PATH_DEVIATION = 0.7  # [m] from the path, beyond which the robot replans
_MAX_CHECK_DISTANCE = 0.5  # [m] of driving between two checks of whether to replan
_CHANGE_CELL_SIZE = 0.25  # [m] of the cells in which changes of the obstacles are detected
_MIN_CHANGED_CELLS = 3  # that trigger a replan if they are not near the path
_NEAR_PATH_DISTANCE = 0.4  # [m] beyond the robot's radius, within which a new obstacle is urgent
_DEFERRED_REPLAN_PERIODS = 5  # multiple of replan_period after which other changes are handled
_MIN_PROGRESS = 0.1  # [m] that restarts the progress timer
_MAX_PROGRESS_DEFICIT = 1.0  # [m] of moving away from the goal that must be recovered
_INNER_TOLERANCE = 0.8  # fraction of the goal tolerances; the rest allows for localisation error
_INNER_SETTLING_TIMEOUT = 2.0  # [s] for the final approach, within the inner tolerance
_OUTER_SETTLING_TIMEOUT = 5.0  # [s] for the final approach, within the full tolerance
_SETTLED_LINEAR_SPEED = 0.03  # [m/s]
_SETTLED_ANGULAR_SPEED = 0.08  # [rad/s]


class GoalTracker:
    """The planning and progress state of one goal."""

    def __init__(self, goal: Goal, settings: ControlSettings) -> None:
        self.goal = goal
        self.path: ReferencePath | None = None
        self.path_index: int | None = None
        """Index of the point of `path` that the robot has reached."""
        self.is_planned = False
        """Whether `path` leads to this goal, and not to the one that it preempted."""
        self.planning_error: BaseException | None = None
        """The exception of the last planning request, if it failed."""
        self.request_time = -math.inf
        """Time [s] of the last planning request."""
        self.remaining_distance = 0.0
        """Distance [m] to `path` plus the length along it to its end."""
        self.is_blocked = False
        """Whether the controller has found `path` blocked."""
        self.has_cleared_obstacles = False
        """Whether the recovery that clears old obstacles has been used for this goal."""
        self._settings = settings
        self._path_deviation = 0.0
        self._last_check_time = -math.inf
        self._last_check_position = (0.0, 0.0)
        self._pending_path: Future[ReferencePath] | None = None
        self._planner_at_request: object = None
        self._obstacle_keys_at_request = np.empty(0, np.int64)
        self._progress = 0.0  # [m] since `_progress_time`
        self._progress_time: float | None = None
        self._tolerance_entry_time: float | None = None
        self._is_stopping = False

    def inherit_state(self, previous: "GoalTracker", is_driving: bool) -> None:
        """Continue from the tracker `previous`, whose goal this one preempts.

        If `is_driving`, the robot follows the previous path until the new one is ready.
        """
        if is_driving:
            self.path = previous.path
            self.path_index = previous.path_index
            self.remaining_distance = previous.remaining_distance
        # Nav2 resends the path every second, which must not restart the progress timer.
        if math.dist(self.goal.points[-1], previous.goal.points[-1]) < _MIN_PROGRESS:
            self._progress_time = previous._progress_time
            self._progress = previous._progress
            self.has_cleared_obstacles = previous.has_cleared_obstacles

    def update_path(
        self, now: float, pose: Pose, obstacle_points: Floats, replanner: Replanner
    ) -> None:
        """Request a path from `replanner` if needed, collect a finished one, and locate `pose`.

        `now` is the time [s], and `obstacle_points` is (N, 2) in the map frame.
        """
        is_check_due = (
            now - self._last_check_time >= self._settings.replan_period
            or math.dist(pose[:2], self._last_check_position) >= _MAX_CHECK_DISTANCE
        )
        if self._pending_path is None and is_check_due:
            self._last_check_time, self._last_check_position = now, pose[:2]
            if self._needs_replan(now, obstacle_points, replanner):
                self.request_time = now
                self._planner_at_request = replanner.planner
                self._obstacle_keys_at_request = np.unique(_compute_cell_keys(obstacle_points))
                self._pending_path = replanner.request_path(pose[:2], self.goal, obstacle_points)
        has_new_path = self._collect_path()
        if self.path is None:
            return
        # A newly mapped obstacle must take effect before the next plan is ready.
        if self.path.map is not replanner.latest_map:
            self.path = replace(self.path, map=replanner.latest_map)
        previous_distance = self.remaining_distance
        self.path_index, self._path_deviation = self.path.find_nearest_point(
            pose[:2], self.path_index
        )
        self.remaining_distance = (
            float(self.path.remaining_distances[self.path_index]) + self._path_deviation
        )
        # Only driving counts as progress, and not the change of length from replanning.
        if not has_new_path:
            self._progress += previous_distance - self.remaining_distance

    def update_progress_timer(self, now: float) -> float:
        """Restart the timer if the robot has made progress; return its value [s] at time `now`."""
        if self._progress_time is None or self._progress >= _MIN_PROGRESS:
            self._progress_time = now
            self._progress = 0.0
        self._progress = max(self._progress, -_MAX_PROGRESS_DEFICIT)
        return now - self._progress_time

    def reset_progress_timer(self) -> None:
        """Restart the progress timer, during a stop that the controller did not cause."""
        self._progress_time = None

    def should_stop(self, now: float, pose: Pose, velocity: Velocity) -> bool:
        """Return whether `pose` is within the goal tolerances and the final approach has ended.

        The approach ends when `velocity` is near zero within the inner tolerance, or on a timeout.
        """
        assert self.path is not None
        settings = self._settings
        error = math.dist(pose[:2], self.path.points[-1]) / settings.xy_goal_tolerance
        if self.path.goal_yaw is not None:
            yaw_error = abs(wrap_angle(pose[2] - self.path.goal_yaw))
            error = max(error, yaw_error / settings.yaw_goal_tolerance)
        has_path_left = self.remaining_distance > 2 * settings.xy_goal_tolerance + 0.5
        if not self.is_planned or error > 1 or has_path_left:
            self._tolerance_entry_time = None
            self._is_stopping = False
            return False
        if self._tolerance_entry_time is None:
            self._tolerance_entry_time = now
        elapsed = now - self._tolerance_entry_time
        is_settled = (
            math.hypot(*velocity[:2]) < _SETTLED_LINEAR_SPEED
            and abs(velocity[2]) < _SETTLED_ANGULAR_SPEED
        )
        if elapsed > _OUTER_SETTLING_TIMEOUT:
            self._is_stopping = True
        if error < _INNER_TOLERANCE and (is_settled or elapsed > _INNER_SETTLING_TIMEOUT):
            self._is_stopping = True
        return self._is_stopping

    def _collect_path(self) -> bool:
        """Store the result of a finished planning request; return whether it gave a new path."""
        future = self._pending_path
        if future is None or not future.done():
            return False
        self._pending_path = None
        self.planning_error = future.exception()
        if self.planning_error is not None:
            return False
        # A fixed path has the same points every time, so its index remains valid.
        if not (self.is_planned and self.goal.is_fixed_path):
            self.path_index = None
        self.path = future.result()
        self.is_planned = True
        return True

    def _needs_replan(self, now: float, obstacle_points: Floats, replanner: Replanner) -> bool:
        if self.path is None or not self.is_planned or self.planning_error:
            return True
        if replanner.planner is not self._planner_at_request:
            return True
        if self.goal.is_fixed_path:
            return False
        if (
            self.is_blocked
            or self.path.is_goal_occupied
            or self._path_deviation > _MAX_PATH_DEVIATION
        ):
            return True
        # A new obstacle near the path needs a replan at once. Other changes are deferred.
        keys, point_indices = np.unique(_compute_cell_keys(obstacle_points), return_index=True)
        new_points = obstacle_points[point_indices[~np.isin(keys, self._obstacle_keys_at_request)]]
        if len(new_points):
            distances, _ = KDTree(new_points).query(self.path.points[self.path_index :: 5])
            if distances.min() < replanner.planner.robot_radius + _NEAR_PATH_DISTANCE:
                return True
        changed_count = len(np.setxor1d(keys, self._obstacle_keys_at_request, assume_unique=True))
        is_due = now - self.request_time >= _DEFERRED_REPLAN_PERIODS * self._settings.replan_period
        return is_due and changed_count >= _MIN_CHANGED_CELLS


def _compute_cell_keys(points: Floats) -> Ints:
    """Return (N,) integers that identify the cells of the (N, 2) `points` [m]."""
    cells = np.floor(points / _CHANGE_CELL_SIZE).astype(np.int64)
    return (cells[:, 0] << 32) + cells[:, 1]
