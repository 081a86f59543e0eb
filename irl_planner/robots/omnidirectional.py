"""The omnidirectional motion model (mecanum or swerve wheels): vx, vy and wz are independent."""

from irl_planner.core.motion import Velocity
from irl_planner.kernels.rollout.motion import MotionLimits, approach_target, step_forward_speed
from irl_planner.kernels.runtime.jit import device_function


@device_function
def step_velocity(
    limits: MotionLimits, velocity: Velocity, command: Velocity, dt: float
) -> Velocity:
    """Return the velocity after tracking `command` from `velocity` for `dt` [s] within `limits`."""
    return (
        step_forward_speed(limits, velocity[0], command[0], dt),
        approach_target(velocity[1], command[1], limits.vy_max, limits.ay_max * dt),
        approach_target(velocity[2], command[2], limits.wz_max, limits.az_max * dt),
    )
