"""The Ackermann motion model, with the origin on the rear axle: |wz| <= |vx| / min_turning_r."""

from irl_planner.core.motion import Velocity
from irl_planner.kernels.rollout.motion import (
    ZERO,
    MotionLimits,
    approach_target,
    clamp_value,
    step_forward_speed,
)
from irl_planner.kernels.runtime.jit import device_function


@device_function
def step_velocity(
    limits: MotionLimits, velocity: Velocity, command: Velocity, dt: float
) -> Velocity:
    """Return the velocity after tracking `command` from `velocity` for `dt` [s] within `limits`."""
    vx = step_forward_speed(limits, velocity[0], command[0], dt)
    # At the steering limit wz is proportional to vx, so az_max also bounds the deceleration.
    min_speed = clamp_value(
        (abs(velocity[2]) - limits.az_max * dt) * limits.min_turning_r, ZERO, abs(velocity[0])
    )
    if abs(vx) < min_speed:
        vx = min_speed if velocity[0] > ZERO else -min_speed
    wz = approach_target(velocity[2], command[2], limits.wz_max, limits.az_max * dt)
    max_wz = abs(vx) / limits.min_turning_r
    return vx, ZERO, clamp_value(wz, -max_wz, max_wz)
