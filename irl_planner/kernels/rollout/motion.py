"""Velocity limiting and pose integration, common to all motion models.

These functions serve both the float32 rollouts and the float64 simulator. Numba widens a product
with a Python number to float64, so constants are float32 and dt is an argument.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from irl_planner.core.motion import Velocity
from irl_planner.kernels.runtime.jit import Function, device_function


def to_float32(number: float) -> Any:
    """Return `number` as a float32 constant for a kernel."""
    return np.float32(number)


ZERO = to_float32(0)
HALF = to_float32(0.5)
ONE = to_float32(1)
_SIXTH = to_float32(1 / 6)
_TWENTY_FOURTH = to_float32(1 / 24)


class MotionLimits(NamedTuple):
    """A robot's limits, with the names and units of `RobotSettings`."""

    vx_min: float
    vx_max: float
    vy_max: float
    wz_max: float
    ax_max: float
    max_deceleration: float
    """The negated `ax_min`, so it is positive [m/s²]."""
    ay_max: float
    az_max: float
    min_turning_r: float


StepFunction = Callable[[MotionLimits, Velocity, Velocity, float], Velocity]
"""A motion model: maps the limits, a velocity, a command and dt [s] to the velocity after dt."""


def qualify_kernel_name(step_velocity: StepFunction, kernel: Function) -> Function:
    """Append the module name of `step_velocity` to the name of the closure `kernel`; return it.

    This gives each motion model a separate entry in Numba's disk cache.
    """
    kernel.__qualname__ = f"{kernel.__name__}_{step_velocity.__module__.rpartition('.')[2]}"
    return kernel


@device_function
def clamp_value(value: float, low: float, high: float) -> float:
    """Return `value` limited to `low`..`high`. NaN gives `low`, so a clamped index is valid."""
    value = value if value > low else low
    return value if value < high else high


@device_function
def approach_target(value: float, target: float, limit: float, max_change: float) -> float:
    """Return `value` moved by at most `max_change` towards `target`, clamped to ±`limit`."""
    return clamp_value(clamp_value(target, -limit, limit), value - max_change, value + max_change)


@device_function
def step_forward_speed(limits: MotionLimits, vx: float, target: float, dt: float) -> float:
    """Return the forward speed [m/s] after tracking `target` from `vx` for `dt` [s].

    The deceleration limit applies to any change towards zero, also in reverse.
    """
    max_increase = limits.ax_max * dt
    max_decrease = limits.max_deceleration * dt
    low = clamp_value(vx - max_decrease, -max_increase, vx) if vx > ZERO else vx - max_increase
    high = clamp_value(vx + max_decrease, vx, max_increase) if vx < ZERO else vx + max_increase
    return clamp_value(clamp_value(target, limits.vx_min, limits.vx_max), low, high)


@device_function
def integrate_pose(
    x: float, y: float, cos: float, sin: float, velocity: Velocity, dt: float
) -> tuple[float, float, float, float]:
    """Return `x`, `y` and the heading's `cos` and `sin` after `dt` [s] at a constant `velocity`.

    The heading advances by two half rotations, whose Taylor series is accurate to 1e-7 for a turn
    of 0.2 rad.
    """
    half_angle = HALF * velocity[2] * dt
    squared_angle = half_angle * half_angle
    sinc = ONE - squared_angle * _SIXTH  # the ratio of the chord to the arc
    turn_cos = ONE - squared_angle * (HALF - squared_angle * _TWENTY_FOURTH)
    turn_sin = half_angle * sinc
    cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    x += (velocity[0] * cos - velocity[1] * sin) * (sinc * dt)
    y += (velocity[0] * sin + velocity[1] * cos) * (sinc * dt)
    return x, y, cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
