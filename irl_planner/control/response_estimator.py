"""Estimates the base's delay, acceleration and braking from its commands and its odometry.

A bank of candidate models follows the same commands, and each accumulates its squared velocity
error. The candidates are as responsive as configured or worse, so an estimate never speeds it up.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Velocity
from irl_planner.robots.models import Robot

_EXTRA_DELAYS = np.arange(0.0, 0.51, 0.05)  # [s] beyond the configured delay
_FACTORS = 0.5 ** (np.arange(10) / 2)  # of the configured accelerations
_ACTUATOR_LAG = 0.04  # [s] time constant that the controller's margins already allow for
_OBSERVER_TIME = 1.0  # [s] in which a candidate's velocity converges to the measured one
_MEMORY_TIME = 30.0  # [s] of driving after which an error has faded to 1/e
_MAX_ERRORS = 0.3, 0.8  # [m/s] and [rad/s] at which an error saturates, as in a wheel stall
# A candidate replaces the estimate if its error is lower by this factor, and by these amounts of
# integrated squared error [m²/s] and [rad²/s].
_IMPROVEMENT_FACTOR = 0.6
_MIN_IMPROVEMENTS = 0.002, 0.03
_STANDSTILL = 0.01  # [m/s] or [rad/s]
_MIN_MOTION_TIME = 0.5  # [s] before a first estimate; until then, delay and inertia look alike
_MAX_STEP = 0.25  # [s] between two measurements
_STOPPING_DISTANCE_ALLOWANCE = 1.5  # multiple of the configured stopping distance
_REACTION_TIME = 0.15  # [s] beyond the delay


class _AxisModels:
    """The candidates of one axis, as arrays over (delay, acceleration, deceleration)."""

    def __init__(self, acceleration: float, deceleration: float | None, axis: int) -> None:
        self._accelerations = acceleration * _FACTORS[:, None]
        self._decelerations = deceleration * _FACTORS if deceleration else self._accelerations
        shape = len(_EXTRA_DELAYS), len(_FACTORS), self._decelerations.shape[-1]
        self.velocities: Floats = np.zeros(shape)
        self._errors = np.zeros(shape)
        self._axis = axis
        self._motion_time = 0.0
        # Until the robot has braked, it is assumed to brake as weakly as it accelerates.
        _, rising, falling = np.indices(shape)
        self._prior = 1e-2 * _MIN_IMPROVEMENTS[axis] * np.abs(rising - falling) * bool(deceleration)
        self.selected = (0, 0, 0)

    def update_errors(self, commands: Floats, measured: float, dt: float) -> bool:
        """Advance by `dt` [s] with each delay's command; return whether the selection changed."""
        velocities = self.velocities
        if abs(measured) > _STANDSTILL:
            self._motion_time += dt
        elif abs(commands).min() > _STANDSTILL:  # a stall or a deadband, which no delay explains
            velocities[:] = measured
            return False
        changes = (commands[:, None, None] - velocities) * (dt / (dt + _ACTUATOR_LAG))
        limits = dt * np.where(changes * velocities < 0, self._decelerations, self._accelerations)
        velocities += np.minimum(np.maximum(changes, -limits), limits)
        errors = measured - velocities
        velocities += errors * (dt / _OBSERVER_TIME)
        self._errors *= 1 - dt / _MEMORY_TIME
        self._errors += dt * np.minimum(errors * errors, _MAX_ERRORS[self._axis] ** 2)
        best = int((self._errors + self._prior).argmin())
        threshold = (
            _IMPROVEMENT_FACTOR * self._errors[self.selected] - _MIN_IMPROVEMENTS[self._axis]
        )
        if self._errors.flat[best] >= threshold or self._motion_time < _MIN_MOTION_TIME:
            return False
        delay, rising, falling = map(int, np.unravel_index(best, velocities.shape))
        self.selected = delay, rising, falling
        return True


class ResponseEstimator:
    """Identifies the base while the controller drives it.

    Attributes:
        robot: The configured robot with the estimated response, and a top speed to match.
    """

    def __init__(self, configured: Robot) -> None:
        self.robot = self._configured = configured
        limits = configured.limits
        self._linear = _AxisModels(limits.ax_max, limits.max_deceleration, 0)
        self._angular = _AxisModels(limits.az_max, None, 1)
        max_delay = configured.delay + _EXTRA_DELAYS[-1]
        self._history_duration = max_delay + 2 * _MAX_STEP
        self.clear_history()

    def clear_history(self) -> None:
        """Discard the recorded commands, and keep the estimate."""
        self._commands: deque[tuple[float, float, float]] = deque()  # time, vx and wz
        self._last_stamp = -math.inf

    def record_command(self, now: float, command: Velocity) -> None:
        """Record that `command` was sent at time `now` [s]."""
        self._commands.append((now, command[0], command[2]))
        while self._commands[0][0] < now - self._history_duration:
            self._commands.popleft()

    def add_measurement(self, stamp: float, velocity: Velocity) -> bool:
        """Add the odometry's `velocity` at `stamp` [s]; return whether `robot` changed."""
        dt = stamp - self._last_stamp
        if dt <= 0:
            return False
        self._last_stamp = stamp
        if dt > _MAX_STEP or not self._commands:  # someone else may have driven in between
            self._linear.velocities[:], self._angular.velocities[:] = velocity[0], velocity[2]
            return False
        times, vx, wz = np.array(self._commands).T
        send_times = stamp - dt / 2 - self._configured.delay - _EXTRA_DELAYS
        indices = (np.searchsorted(times, send_times) - 1).clip(0)
        has_changed = self._linear.update_errors(vx[indices], velocity[0], dt)
        has_changed |= self._angular.update_errors(wz[indices], velocity[2], dt)
        if has_changed:
            self.robot = self._make_robot()
        return has_changed

    def describe_response(self) -> str:
        """Return a message with the measured values, or "" if the base responds as configured."""
        robot, limits = self.robot, self.robot.limits
        if (robot.delay, limits) == (self._configured.delay, self._configured.limits):
            return ""
        return (
            f"the base responds more slowly than configured: model_delay {robot.delay:.2f} s, "
            f"ax_max {limits.ax_max:.2f} m/s², ax_min {-limits.max_deceleration:.2f} m/s², "
            f"az_max {limits.az_max:.2f} rad/s²; driving at up to {limits.vx_max:.2f} m/s"
        )

    def _make_robot(self) -> Robot:
        configured, limits = self._configured, self._configured.limits
        linear, angular = self._linear.selected, self._angular.selected
        delay = configured.delay + float(_EXTRA_DELAYS[max(linear[0], angular[0])])
        deceleration = limits.max_deceleration * float(_FACTORS[linear[2]])
        distance = _STOPPING_DISTANCE_ALLOWANCE * (
            limits.vx_max * (configured.delay + _REACTION_TIME)
            + limits.vx_max**2 / (2 * limits.max_deceleration)
        )
        lag = deceleration * (delay + _REACTION_TIME)
        speed = min(math.sqrt(lag**2 + 2 * deceleration * distance) - lag, limits.vx_max)
        estimated_limits = limits._replace(
            vx_max=speed,
            vx_min=max(limits.vx_min, -speed),
            ax_max=limits.ax_max * float(_FACTORS[linear[1]]),
            max_deceleration=deceleration,
            az_max=limits.az_max * float(_FACTORS[angular[1]]),
        )
        return replace(configured, limits=estimated_limits, delay=delay)
