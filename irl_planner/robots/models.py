"""A robot's motion model, limits and footprint, built from `RobotSettings`."""

import math
from dataclasses import dataclass

from irl_planner.config.robot import RobotSettings
from irl_planner.core.motion import Pose, Velocity
from irl_planner.kernels.rollout.motion import MotionLimits, StepFunction, integrate_pose
from irl_planner.robots import ackermann, differential, omnidirectional
from irl_planner.robots.footprint import Footprint, make_footprint

_STEP_FUNCTIONS: dict[str, StepFunction] = {
    "diff_drive": differential.step_velocity,
    "omni": omnidirectional.step_velocity,
    "ackermann": ackermann.step_velocity,
}


@dataclass(frozen=True, eq=False)
class Robot:
    """The robot description that rollouts, the collision check and the simulator share."""

    step: StepFunction
    limits: MotionLimits
    """`vy_max` is 0 unless the robot is omnidirectional; `min_turning_r` is 0 unless Ackermann."""
    footprint: Footprint
    delay: float
    """Actuation delay [s], from sending a command until the wheels respond."""

    def advance_state(
        self, pose: Pose, velocity: Velocity, command: Velocity, dt: float
    ) -> tuple[Pose, Velocity]:
        """Return `pose` and `velocity` after tracking `command` for one short step of `dt` [s]."""
        vx, vy, wz = map(float, self.step(self.limits, velocity, command, dt))
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        dx, dy, _, _ = integrate_pose(0.0, 0.0, cos, sin, (vx, vy, wz), dt)
        return (pose[0] + float(dx), pose[1] + float(dy), pose[2] + wz * dt), (vx, vy, wz)


def make_robot(settings: RobotSettings) -> Robot:
    """Return the robot that `settings` describes."""
    limits = MotionLimits(
        vx_min=settings.vx_min,
        vx_max=settings.vx_max,
        vy_max=settings.vy_max if settings.motion_model == "omni" else 0.0,
        wz_max=settings.wz_max,
        ax_max=settings.ax_max,
        max_deceleration=-settings.ax_min,
        ay_max=settings.ay_max,
        az_max=settings.az_max,
        min_turning_r=settings.min_turning_r if settings.motion_model == "ackermann" else 0.0,
    )
    step_function = _STEP_FUNCTIONS[settings.motion_model]
    return Robot(step_function, limits, make_footprint(settings), settings.model_delay)
