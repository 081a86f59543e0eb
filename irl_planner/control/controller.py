"""Computes one collision-checked velocity command along a reference path."""

import logging
import math
from dataclasses import replace

from irl_planner.config.control import ControlSettings
from irl_planner.control.collision_checker import CollisionChecker, Margins
from irl_planner.control.local_window import LocalWindow
from irl_planner.control.mppi import Mppi
from irl_planner.control.parameters import ControllerParameters, compute_parameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.control.response_estimator import ResponseEstimator
from irl_planner.core.arrays import Floats
from irl_planner.core.motion import ZERO_VELOCITY, Pose, RobotState, Velocity
from irl_planner.core.tick import StopReason
from irl_planner.kernels.rollout.motion import MotionLimits, clamp_value
from irl_planner.perception.obstacle_memory import SensedObstacles
from irl_planner.robots.models import Robot

_LOG = logging.getLogger(__name__)

STOPPED_SPEED = 0.02
"""Speed [m/s or rad/s] on every axis up to which the robot counts as stopped."""

_LATENCY_MARGIN = 0.1  # [s] allowed for actuator lag and a late tick
_OVERSPEED_FACTOR = 1.5  # multiple of a speed limit above which the robot is out of control
_LINEAR_TOLERANCE = 0.1  # [m/s] by which the commanded velocity may differ from the odometry
_ANGULAR_TOLERANCE = 0.3  # [rad/s] likewise
_BLIND_DIRECTION_HOLD = 1.0  # [s] for which a blind direction stays disabled
_MIN_LOOKING_RATE = 0.1  # [rad/s] from which a robot that is stopped by a blind region still turns
_MAX_PREDICTION_TIME = 60.0  # [s] keeps the time since the last command finite


class Controller:
    """Updates the local window, runs MPPI and checks the resulting command for collisions."""

    def __init__(self, robot: Robot, settings: ControlSettings, device: str = "cpu") -> None:
        self._configured_limits = robot.limits
        self._settings = settings
        self._device = device
        self._period = 1 / settings.controller_frequency
        self._collision_checker = CollisionChecker(robot)
        self._response = ResponseEstimator(robot)
        self._sampled_robot = robot  # without the directions of travel that are blind
        self.parameters = compute_parameters(robot, settings)
        self._mppi = Mppi(robot, self.parameters, settings, device)
        self._samplers: dict[MotionLimits, tuple[ControllerParameters, Mppi]] = {
            robot.limits: (self.parameters, self._mppi)
        }
        self.blind_direction = ""
        """The last direction of travel that led into unobserved space in this tick, if any."""
        self.reset_state()

    @property
    def response_note(self) -> str:
        """The base's measured response if it is worse than configured, and otherwise ""."""
        return self._response.describe_response()

    def reset_state(self) -> None:
        """Discard all state from earlier ticks, for example after a clock jump."""
        self._mppi.reset_control_sequence()
        self._collision_checker.clear_history()
        self._response.clear_history()
        self._blind_times = dict.fromkeys(("behind", "beside"), -math.inf)
        self._probed_frontier: Floats | None = None
        self._window: LocalWindow | None = None
        self._last_update_time = -math.inf
        self._last_command_time = -math.inf
        self._last_command = ZERO_VELOCITY
        self._velocity_at_last_command = ZERO_VELOCITY

    def record_command(self, now: float, command: Velocity) -> None:
        """Record the `command` sent at time `now` [s], even if the controller did not choose it."""
        self._velocity_at_last_command = self.predict_velocity(now)
        self._last_command_time = now
        self._last_command = command
        self._collision_checker.record_command(now, command)
        self._response.record_command(now, command)

    def predict_velocity(self, now: float) -> Velocity:
        """Return the open-loop velocity at `now` [s] plus the delay, from the recorded commands."""
        elapsed = min(now - self._last_command_time, _MAX_PREDICTION_TIME)
        vx, vy, wz = self._response.robot.step(
            self._response.robot.limits, self._velocity_at_last_command, self._last_command, elapsed
        )
        return float(vx), float(vy), float(wz)

    def compute_command(
        self,
        now: float,
        state: RobotState,
        path: ReferencePath,
        path_index: int,
        obstacles: SensedObstacles,
    ) -> Velocity | StopReason:
        """Return the command for this tick, or the reason why there is none.

        Args:
            now: Current time [s].
            state: The latest pose and odometry.
            path: The path to follow.
            path_index: Index of the point of `path` that the robot has reached.
            obstacles: The sensed obstacles, in the map frame.
        """
        if state.velocity and self._response.add_measurement(state.stamp, state.velocity):
            self._collision_checker.robot = self._response.robot
            self._samplers.clear()
            _LOG.warning("%s", self.response_note or "the base responds as configured again")
        robot = self._response.robot
        open_loop_velocity = self.predict_velocity(now)
        measured_velocity = state.velocity or open_loop_velocity
        if self._is_too_fast(measured_velocity):
            return StopReason.TOO_FAST
        start = self._collision_checker.predict_state(now, state, measured_velocity)
        pose, predicted_velocity = start
        self._restrict_directions(now, pose, obstacles.frontier)
        window = self._window
        if window is None or not window.is_valid_for(path, pose[:2]):
            window = LocalWindow(
                path, path_index, pose[:2], self._sampled_robot, self.parameters, self._settings
            )
        cost_tables = window.update_cost_tables(now, obstacles.static)
        self._window = window
        if not cost_tables.is_goal_reachable(pose, self.parameters):
            return StopReason.NO_PATH

        velocity = self._select_initial_velocity(open_loop_velocity, predicted_velocity)
        scan_age = now + robot.delay - obstacles.stamp
        dynamic_obstacles = obstacles.dynamic.copy()
        dynamic_obstacles[:, :2] += dynamic_obstacles[:, 2:4] * scan_age
        elapsed = now - self._last_update_time
        self._last_update_time = now
        target = self._mppi.compute_command(cost_tables, pose, velocity, dynamic_obstacles, elapsed)
        if target is None:
            return StopReason.NO_VALID_TRAJECTORY

        def compute_margins(command: Velocity, duration: float) -> Margins:
            return self._collision_checker.compute_margins(
                start, command, duration, window.local_map, obstacles, scan_age
            )

        _, command = robot.advance_state(pose, velocity, target, self._period)
        margins = compute_margins(command, self._period + _LATENCY_MARGIN)
        if min(margins) >= 0:
            return command
        if margins.unobserved < 0 <= margins.obstacles:
            self.blind_direction = _describe_direction(command)
            if math.hypot(*velocity[:2]) <= STOPPED_SPEED and abs(command[2]) < _MIN_LOOKING_RATE:
                return StopReason.BLIND_REGION
        # Keep steering while braking if that is safe, or at least safer than a zero command.
        _, fallback = robot.advance_state(pose, velocity, (0.0, 0.0, command[2]), self._period)
        if max(map(abs, fallback)) > STOPPED_SPEED:
            margin = min(compute_margins(fallback, self._period))
            if margin >= 0 or margin >= min(compute_margins(ZERO_VELOCITY, self._period)):
                return fallback
        return StopReason.BLIND_REGION if margins.obstacles >= 0 else StopReason.NO_VALID_TRAJECTORY

    def get_trajectories(self, count: int) -> Floats:
        """Return (`count`, points, 2) map-frame trajectories of the last update, selected first."""
        return self._mppi.get_trajectories(count)

    def _restrict_directions(self, now: float, pose: Pose, frontier: Floats) -> None:
        """Keep MPPI from reversing or moving sideways while that leads into unobserved space.

        The robot then turns and looks first. Space ahead is expected to come into view.
        """
        limits, blind_times = self._response.robot.limits, self._blind_times
        if self._window is not None and frontier is not self._probed_frontier:
            self._probed_frontier = frontier
            probes = [("behind", (-1.0, 0.0))] if limits.vx_min else []
            probes += [("beside", (0.0, side)) for side in (-1.0, 1.0) if limits.vy_max]
            local_map = self._window.local_map
            for name, direction in probes:
                if self._collision_checker.is_direction_blind(pose, direction, local_map, frontier):
                    blind_times[name] = now
        self.blind_direction = ""
        if now - blind_times["beside"] < _BLIND_DIRECTION_HOLD:
            limits, self.blind_direction = limits._replace(vy_max=0.0), "beside"
        if now - blind_times["behind"] < _BLIND_DIRECTION_HOLD:
            limits, self.blind_direction = limits._replace(vx_min=0.0), "behind"
        if limits == self._sampled_robot.limits and self._samplers:
            return
        robot = self._sampled_robot = replace(self._response.robot, limits=limits)
        if limits not in self._samplers:
            parameters = compute_parameters(robot, self._settings)
            self._samplers[limits] = (
                parameters,
                Mppi(robot, parameters, self._settings, self._device),
            )
        previous = self._mppi
        self.parameters, self._mppi = self._samplers[limits]
        self._mppi.copy_control_sequence(previous)
        self._window = None

    def _is_too_fast(self, velocity: Velocity) -> bool:
        limits = self._configured_limits
        speed_limit = max(limits.vx_max, limits.vy_max, -limits.vx_min)
        vx, vy, wz = velocity
        return (
            math.hypot(vx, vy) > _OVERSPEED_FACTOR * speed_limit + _LINEAR_TOLERANCE
            or abs(wz) > _OVERSPEED_FACTOR * limits.wz_max + _ANGULAR_TOLERANCE
        )

    def _select_initial_velocity(self, open_loop: Velocity, predicted: Velocity) -> Velocity:
        """Return `open_loop`, clamped to a band around the odometry's `predicted` and the limits.

        Starting the rollouts from noisy, lagging odometry would give jerky and sluggish commands.
        """
        limits = self._response.robot.limits
        tolerances = _LINEAR_TOLERANCE, _LINEAR_TOLERANCE, _ANGULAR_TOLERANCE
        vx, vy, wz = (
            clamp_value(value, centre - tolerance, centre + tolerance)
            for value, centre, tolerance in zip(open_loop, predicted, tolerances, strict=True)
        )
        return (
            clamp_value(vx, limits.vx_min, limits.vx_max),
            clamp_value(vy, -limits.vy_max, limits.vy_max),
            clamp_value(wz, -limits.wz_max, limits.wz_max),
        )


def _describe_direction(command: Velocity) -> str:
    vx, vy, _ = command
    if abs(vx) <= max(abs(vy), STOPPED_SPEED):
        return "beside"
    return "ahead of" if vx > 0 else "behind"
