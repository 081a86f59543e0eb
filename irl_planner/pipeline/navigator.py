"""The control tick that `irl-planner drive` and the planner node share.

The navigator reads no clock: the caller passes the time to each tick.
"""

import logging
import math
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.config.settings import Settings
from irl_planner.control.controller import STOPPED_SPEED, Controller
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import DeviceError, InputError, PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import ZERO_VELOCITY, Pose, Rays, RobotState
from irl_planner.core.paths import compute_path_length
from irl_planner.core.plan import Plan
from irl_planner.core.tick import Status, StopReason, Tick
from irl_planner.kernels.runtime.device import choose_device
from irl_planner.kernels.runtime.device_report import Job
from irl_planner.model.cost_source import CostSource
from irl_planner.model.robot_description import check_footprint_coverage, resolve_settings
from irl_planner.navigation.goal_tracker import GoalTracker
from irl_planner.navigation.replanner import Goal, Replanner
from irl_planner.navigation.sensor_monitor import SensorMonitor
from irl_planner.navigation.stall_diagnosis import (
    GOAL_OCCUPIED_MESSAGE,
    describe_blind_region,
    diagnose_stall,
)
from irl_planner.navigation.warm_up import warm_up_kernels
from irl_planner.perception.obstacle_memory import ObstacleMemory
from irl_planner.planning.planner import Planner
from irl_planner.robots.models import make_robot

_LOG = logging.getLogger(__name__)

_PREVIOUS_PATH_TIMEOUT = 2.0  # [s] for which the old path is followed while a new goal is planned
_MAX_OBSTACLE_AGE = 30.0  # [s] since its last observation, up to which a new goal keeps an obstacle
_OBSTACLE_RANGE_MARGIN = 2.0  # [m] beyond the controller's lookahead, in which obstacles are stored
_FRONTIER_MARGIN = 0.5  # [m] beyond the stopping distance, in which unobserved space is reported
_CONFIRMED_MARGIN = 1.5  # [m] around the footprint that the operator confirms to be clear
_MAX_PATH_LENGTH = 100_000.0  # [m]
_ACTIVE_STATUSES = Status.DRIVING, Status.WAITING
_STOP_MESSAGES = {
    StopReason.TOO_FAST: "the odometry velocity far exceeds the limits; check vx_max and wz_max",
    StopReason.NO_PATH: "obstacles leave no way to follow the planned path",
    StopReason.NO_VALID_TRAJECTORY: "no command is collision-free over its braking distance",
}


class Navigator:
    """Drives a robot to one goal after another. All methods are thread-safe."""

    def __init__(
        self,
        model: CostSource,
        grid_map: GridMap,
        settings: Settings | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Build the planner and the controller, and compile every kernel that they use.

        Args:
            model: The cost to plan and drive on.
            grid_map: The static map.
            settings: The robot, planning and control settings. Robot settings that are not explicit
                come from `model`; the attribute `resolved_settings` holds the result.
            executor: A single-threaded executor for planning. Without one, planning runs within
                the tick, which makes a run deterministic.
        """
        self.resolved_settings = settings = resolve_settings(settings or Settings(), model)
        self._settings = settings.control
        robot = make_robot(settings.robot)
        self.footprint = robot.footprint
        self._replanner = Replanner(model, grid_map, settings, executor)
        workload = settings.control.batch_size * settings.control.time_steps
        control_device = choose_device(settings.device, Job.CONTROL, workload)
        self._controller = Controller(robot, settings.control, control_device)
        warm_up_kernels(settings.robot.motion_model, self.planner.device)
        obstacle_range = self._controller.parameters.lookahead + _OBSTACLE_RANGE_MARGIN
        stopping_distance = self._controller.parameters.stopping_distance
        frontier_range = robot.footprint.circumscribed_radius + stopping_distance + _FRONTIER_MARGIN
        self._obstacle_memory = ObstacleMemory(robot.footprint, obstacle_range, frontier_range)
        self._sensor_monitor = SensorMonitor(self._obstacle_memory, settings.control)
        self._lock = threading.RLock()
        self.reset()

    @property
    def planner(self) -> Planner:
        """The planner for the latest model and map. Its radius includes the footprint padding."""
        return self._replanner.planner

    @property
    def plan(self) -> Plan | None:
        """The plan that the robot is following, or followed last."""
        tracker = self._goal_tracker
        if tracker is None or tracker.path is None:
            return None
        return tracker.path.plan

    @property
    def obstacles(self) -> Floats:
        """(N, 2) map-frame x, y [m] of the sensed static obstacles that are not in the map."""
        return self._obstacle_memory.sensed.unmapped

    @property
    def dynamic_obstacles(self) -> Floats:
        """(N, 5) map-frame x, y [m], vx, vy [m/s] and radius [m] of the moving obstacles."""
        return self._obstacle_memory.sensed.dynamic

    def get_trajectories(self, count: int) -> Floats:
        """Return (`count`, points, 2) map-frame MPPI trajectories, with the selected one first.

        The result is empty unless the status is DRIVING.
        """
        with self._lock:
            is_driving = self._last_tick.status is Status.DRIVING
            return self._controller.get_trajectories(count if is_driving else 0)

    def set_goal(self, goal: Sequence[float]) -> None:
        """Start driving to `goal`: map-frame x, y [m] and, optionally, yaw [rad].

        A moving robot does not stop for the change.

        Raises:
            InputError: If `goal` does not consist of two or three finite numbers.
        """
        if len(goal) not in (2, 3) or not all(map(math.isfinite, goal)):
            raise InputError(f"goal is {tuple(goal)}; expected finite x, y and, optionally, yaw")
        yaw = float(goal[2]) if len(goal) == 3 else None
        self._start_goal(Goal(np.array([goal[:2]], float), yaw))

    def follow(self, path: ArrayLike, yaw: float | None = None) -> None:
        """Start following the (N, 2) map-frame `path` [m], ending with `yaw` [rad] if it is given.

        The robot avoids small obstacles locally, but never plans another route.

        Raises:
            InputError: If `path` has the wrong shape or is too long, or a value is not finite.
        """
        points = np.array(path, float)
        if points.ndim != 2 or points.shape[1] < 2 or not len(points):
            raise InputError(f"path has shape {points.shape}; expected at least one row of x, y")
        if not (np.isfinite(points).all() and math.isfinite(yaw or 0.0)):
            raise InputError(f"path or yaw ({yaw}) contains NaN or inf; expected finite values")
        length = compute_path_length(points)
        if not length < _MAX_PATH_LENGTH:
            raise InputError(f"path is {length:g} m long; expected under {_MAX_PATH_LENGTH:g} m")
        self._start_goal(Goal(points[:, :2], yaw, is_fixed_path=True))

    def cancel(self) -> None:
        """Discard the goal, so that the following ticks are IDLE."""
        with self._lock:
            self._goal_tracker: GoalTracker | None = None
            self._last_tick = Tick(Status.IDLE)

    def reset(self) -> None:
        """Discard the goal, the scans and all timestamps, for example after a clock jump."""
        with self._lock:
            self.cancel()
            self._controller.reset_state()
            self._sensor_monitor.clear_history()
            self._last_tick_time = -math.inf

    def set_model(self, model: CostSource) -> "Future[None]":
        """Switch to `model` once its planner is built. If the future fails, the old model stays.

        The robot settings do not change. The future fails with an `InputError` if the footprint of
        `model` exceeds the active one, unless the footprint was set explicitly.
        """
        try:
            check_footprint_coverage(self.resolved_settings.robot, model)
        except InputError as error:
            future: Future[None] = Future()
            future.set_exception(error)
            return future
        return self._replanner.set_model(model)

    def set_map(self, grid_map: GridMap) -> "Future[None]":
        """Plan on `grid_map` once its planner is built. If the future fails, the old one stays."""
        return self._replanner.set_map(grid_map)

    def observe(self, rays: Rays) -> None:
        """Queue the scan `rays` for the next tick. One without a usable ray is ignored."""
        with self._lock:
            self._sensor_monitor.add_scan(rays)

    def confirm_clear(self) -> None:
        """Count the unobserved space within 1.5 m of the footprint as free, for the next 15 s.

        This is for an operator who has looked at a blind region. Sensed obstacles stay.
        """
        with self._lock:
            self._obstacle_memory.confirm_free(_CONFIRMED_MARGIN)

    def tick(self, now: float, state: RobotState | None) -> Tick:
        """Return the command and the status at time `now` [s], given the latest `state`, if any.

        This never raises: an exception becomes a FAILED tick with a zero command.
        """
        with self._lock:
            try:
                tick = self._compute_tick(now, state)
            except DeviceError as error:
                tick = Tick(Status.FAILED, reason=StopReason.DEVICE_ERROR, message=str(error))
            except Exception as error:
                _LOG.exception("The control tick failed")
                message = f"{type(error).__name__}: {error}"
                tick = Tick(Status.FAILED, reason=StopReason.INTERNAL_ERROR, message=message)
            self._last_tick = tick
            if math.isfinite(now):
                self._last_tick_time = now
                self._controller.record_command(now, tick.command)
            return tick

    def _start_goal(self, goal: Goal) -> None:
        with self._lock:
            tracker = GoalTracker(goal, self._settings)
            is_driving = self._last_tick.status is Status.DRIVING
            if self._goal_tracker and self._last_tick.status in _ACTIVE_STATUSES:
                tracker.inherit_state(self._goal_tracker, is_driving)
            self._goal_tracker = tracker
            self._obstacle_memory.remove_older_than(self._last_tick_time - _MAX_OBSTACLE_AGE)
            if not is_driving:
                self._last_tick = Tick(Status.WAITING, reason=StopReason.PLANNING)

    def _compute_tick(self, now: float, state: RobotState | None) -> Tick:
        tracker = self._goal_tracker
        last_tick, last_time = self._last_tick, self._last_tick_time
        is_active = tracker is not None and last_tick.status in _ACTIVE_STATUSES
        if now < last_time:
            self.reset()
            if not is_active:
                return last_tick
            message = f"the clock jumped back from {last_time:.2f} to {now:.2f} s; resend the goal"
            return Tick(Status.FAILED, ZERO_VELOCITY, StopReason.CLOCK_JUMP, message)
        self._sensor_monitor.record_state(now, state, self.planner)
        if tracker is None or not is_active:
            return last_tick
        input_fault = self._sensor_monitor.check_inputs(now, state)
        if input_fault is not None:
            reason, message = input_fault
            if state and reason is StopReason.STALE_SCAN and not tracker.is_planned:
                grid_map = self.planner.map
                # A start inside an obstacle also blinds the lidar, and is the cause to report.
                if grid_map.blocked[grid_map.grid.to_indices(state.pose[:2])]:
                    tracker.update_path(now, state.pose, self.obstacles, self._replanner)
                    if tracker.planning_error:
                        return self._run_controller(now, state, tracker)
            tracker.reset_progress_timer()
            return Tick(Status.WAITING, ZERO_VELOCITY, reason, message, tracker.remaining_distance)
        assert state is not None
        state = replace(state, pose=self._obstacle_memory.pose)
        tracker.update_path(now, state.pose, self.obstacles, self._replanner)
        tick = self._run_controller(now, state, tracker)
        return self._check_progress(now, state.pose, tracker, tick)

    def _run_controller(self, now: float, state: RobotState, tracker: GoalTracker) -> Tick:
        path, path_index = tracker.path, tracker.path_index
        remaining = tracker.remaining_distance
        error = tracker.planning_error
        if isinstance(error, PlanningError):
            status = Status.WAITING if tracker.is_planned else Status.FAILED
            return Tick(status, ZERO_VELOCITY, StopReason.NO_PATH, str(error), remaining, error)
        if error is not None:
            raise error
        is_path_expired = (
            not tracker.is_planned and now - tracker.request_time > _PREVIOUS_PATH_TIMEOUT
        )
        if path is None or path_index is None or is_path_expired:
            tracker.reset_progress_timer()
            return Tick(Status.WAITING, ZERO_VELOCITY, StopReason.PLANNING, "waiting for a plan")

        predicted_velocity = self._controller.predict_velocity(now)
        if tracker.should_stop(now, state.pose, predicted_velocity):
            measured_velocity = state.velocity or ZERO_VELOCITY
            if max(map(abs, (*predicted_velocity, *measured_velocity))) > STOPPED_SPEED:
                return Tick(Status.DRIVING, remaining=remaining)
            if path.is_goal_occupied:
                reason = StopReason.GOAL_OCCUPIED
                return Tick(Status.WAITING, ZERO_VELOCITY, reason, GOAL_OCCUPIED_MESSAGE, remaining)
            notes = filter(None, (*path.plan.notes, self._controller.response_note))
            return Tick(Status.ARRIVED, message="; ".join(notes), remaining=remaining)
        obstacles = self._sensor_monitor.get_obstacles(now)
        result = self._controller.compute_command(now, state, path, path_index, obstacles)
        tracker.is_blocked = result is StopReason.NO_PATH
        if result is StopReason.BLIND_REGION:
            return Tick(
                Status.WAITING,
                ZERO_VELOCITY,
                result,
                describe_blind_region(self._controller.blind_direction),
                remaining,
            )
        if isinstance(result, StopReason):
            return Tick(Status.WAITING, ZERO_VELOCITY, result, _STOP_MESSAGES[result], remaining)
        if not math.isfinite(sum(result)):
            message = f"the computed command {result} is not finite"
            return Tick(Status.FAILED, ZERO_VELOCITY, StopReason.NOT_FINITE, message)
        note = self._controller.response_note
        return Tick(Status.DRIVING, result, message=note, remaining=remaining)

    def _check_progress(self, now: float, pose: Pose, tracker: GoalTracker, tick: Tick) -> Tick:
        """Return `tick`, or a FAILED tick after `movement_time_allowance` without progress."""
        stall_time = tracker.update_progress_timer(now)
        timeout = self._settings.movement_time_allowance
        if stall_time > timeout / 2 and not tracker.has_cleared_obstacles:
            # A blocking obstacle may have left unobserved. Clear only once per goal, or the robot
            # would alternate between two blocked routes.
            self._obstacle_memory.remove_older_than(now - timeout / 2)
            tracker.has_cleared_obstacles = True
        if stall_time <= timeout or tick.status in (Status.ARRIVED, Status.FAILED):
            return tick
        message = (
            f"no progress towards the goal within movement_time_allowance ({timeout:g} s): "
            f"remaining distance {tick.remaining:.2f} m"
        )
        reason, cause = diagnose_stall(
            pose,
            tracker.goal,
            tick,
            self.obstacles,
            self._controller.blind_direction,
            self.footprint.circumscribed_radius,
            self._settings,
        )
        message += f"; {cause}" if cause else ""
        return Tick(Status.FAILED, ZERO_VELOCITY, reason, message, tick.remaining, tick.error)
