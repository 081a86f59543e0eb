"""The differential-drive motion model: it can rotate in place and has no lateral velocity."""

from irl_planner.core.motion import Velocity
from irl_planner.kernels.rollout.motion import (
    ZERO,
    MotionLimits,
    approach_target,
    step_forward_speed,
)
from irl_planner.kernels.runtime.jit import device_function


@device_function
def step_velocity(
    limits: MotionLimits, velocity: Velocity, command: Velocity, dt: float
) -> Velocity:
    """Return the velocity after tracking `command` from `velocity` for `dt` [s] within `limits`."""
    return (
        step_forward_speed(limits, velocity[0], command[0], dt),
        ZERO,
        approach_target(velocity[2], command[2], limits.wz_max, limits.az_max * dt),
    )
