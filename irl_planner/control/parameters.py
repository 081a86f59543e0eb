"""The controller's window size, state lattice and cost weights.

Derived from the robot's limits, its footprint and the horizon: the lookahead, the window size, the
corridor radius, the node spacing, the knot interval and the motion primitives. The safety factors
and margins in those formulas are fixed.

Empirical constants, which are the same for every robot: `TURN_COST` and the progress and smoothness
weights below (the latter are then normalised by the robot's maximum speeds); the proximity weights
and motion penalties in `kernels.rollout.trajectory`; the deviation penalty in `cost_tables`; the
noise's correlation time in `noise_bank`; and the narrow-passage speeds in `speed_limits`.
"""

import math
from dataclasses import dataclass

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.directions import STEP_ANGLES, STEP_LENGTHS, STEPS
from irl_planner.core.errors import InputError
from irl_planner.kernels.rollout.motion import MotionLimits, clamp_value, to_float32
from irl_planner.kernels.rollout.pose_search import PRIMITIVE_DTYPE, MotionPrimitives
from irl_planner.kernels.rollout.trajectory import RolloutParameters, compute_weighted_length
from irl_planner.robots.models import Robot

TURN_COST = 0.25
"""Cost per radian of rotation in place, where a metre of driving costs about 1."""

_PROGRESS_WEIGHT = 4.0  # of the mean cost-to-go, relative to the running cost
_LINEAR_SMOOTHNESS_WEIGHT = 0.05  # cost of a velocity change of vx_max
_ANGULAR_SMOOTHNESS_WEIGHT = 0.15  # cost of a velocity change of wz_max
# The angular smoothness weight grows with the square of vx_max between these two speeds [m/s].
_MIN_DAMPING_SPEED = 0.5
_MAX_DAMPING_SPEED = 1.5
_MAX_KNOT_INTERVAL = 0.25  # [s]
_MAX_PREVIEW_DISTANCE = 40.0  # [m] limit on the horizon distance and the stopping distance

# Directions of travel relative to the heading, as index offsets in `STEPS`.
_FORWARD = 0
_LEFT = 4
_REVERSE = 8
_RIGHT = 12


@dataclass(frozen=True, eq=False)
class ControllerParameters:
    """The controller's horizon, local window and state lattice for one robot."""

    rollout: RolloutParameters
    knot_count: int
    lookahead: float
    """Path length [m] ahead of the robot that the window covers."""
    stopping_distance: float
    """Distance [m] to stop from the top speed, with margins."""
    recentre_distance: float
    """Distance [m] of the robot from the window's centre at which the window is rebuilt."""
    corridor_radius: float
    """Distance [m] from the path within which the robot may manoeuvre."""
    window_half_size: float
    """Half the side length [m] of the window."""
    node_spacing: float
    """Distance [m] between adjacent lattice nodes."""
    discs: Floats
    """(N, 3) `Footprint.discs` as float32."""
    primitives: MotionPrimitives


def compute_parameters(robot: Robot, settings: ControlSettings) -> ControllerParameters:
    """Return the controller parameters for `robot` and the horizon in `settings`.

    Raises:
        InputError: If the horizon distance or the stopping distance exceeds the window's limit.
    """
    limits, footprint = robot.limits, robot.footprint
    max_speed = limits.vx_max
    horizon_distance = max_speed * settings.time_steps * settings.model_dt
    deceleration = limits.max_deceleration
    if limits.vy_max:
        deceleration = min(deceleration, limits.ay_max)
    # With 0.5 s of reaction time, and 70% of the deceleration.
    stopping_distance = max_speed * (robot.delay + 0.5) + max_speed**2 / (1.4 * deceleration)
    preview_distance = max(horizon_distance, stopping_distance)
    if preview_distance > _MAX_PREVIEW_DISTANCE:
        raise InputError(
            f"vx_max {max_speed:g} m/s requires a lookahead of {preview_distance:.0f} m, and the "
            f"maximum is {_MAX_PREVIEW_DISTANCE:g} m; reduce vx_max or time_steps "
            f"({settings.time_steps}), or raise the deceleration above {deceleration:g} m/s² "
            "(ax_min, ay_max)"
        )
    recentre_distance = max(0.7, 0.3 * horizon_distance)
    corridor_radius = 0.8 + 2 * footprint.circumscribed_radius + 2 * limits.min_turning_r
    lookahead = max(preview_distance, corridor_radius) + recentre_distance + 0.8
    half_side = lookahead + footprint.circumscribed_radius + 0.3 + limits.min_turning_r
    spacing = max(min(0.1, footprint.half_width), footprint.half_width / 4, half_side / 70)

    # Clearance is tested only at knots. This interval limits corner cutting to 5% of the radius.
    max_interval = min(_MAX_KNOT_INTERVAL, max(0.1, 0.65 * footprint.half_width) / max_speed)
    steps_per_knot = max(int(max_interval / settings.model_dt + 1e-6), 1)
    knot_interval = steps_per_knot * settings.model_dt
    knot_count = math.ceil(settings.time_steps / steps_per_knot)
    rollout = RolloutParameters(
        limits=MotionLimits(*map(to_float32, limits)),
        node_count=to_float32(2 * int(half_side / spacing)),
        nodes_per_metre=to_float32(1 / spacing),
        dt=to_float32(settings.model_dt),
        step_count=settings.time_steps,
        steps_per_knot=steps_per_knot,
        knot_interval=to_float32(knot_interval),
        progress_weight=to_float32(_PROGRESS_WEIGHT / knot_count),
        smoothness_weights=_compute_smoothness_weights(
            limits, knot_interval, horizon_distance, settings.smoothness
        ),
    )
    primitives = [_make_primitives(heading, robot, spacing) for heading in range(16)]
    return ControllerParameters(
        rollout=rollout,
        knot_count=knot_count,
        lookahead=lookahead,
        stopping_distance=stopping_distance,
        recentre_distance=recentre_distance,
        corridor_radius=corridor_radius,
        window_half_size=half_side,
        node_spacing=spacing,
        discs=footprint.discs.astype(np.float32),
        primitives=np.array(primitives, PRIMITIVE_DTYPE),
    )


def _compute_smoothness_weights(
    limits: MotionLimits, knot_interval: float, horizon_distance: float, smoothness: float
) -> tuple[float, float]:
    """Return the weights of the squared linear and angular velocity change per knot interval."""
    interval_scale = smoothness * _MAX_KNOT_INTERVAL / knot_interval
    distance_scale = min(horizon_distance, 1.0)
    # A change of wz displaces the robot in proportion to its speed, so a fast one would oscillate.
    damping_speed = clamp_value(limits.vx_max, _MIN_DAMPING_SPEED, _MAX_DAMPING_SPEED)
    angular_weight = _ANGULAR_SMOOTHNESS_WEIGHT * (damping_speed / _MIN_DAMPING_SPEED) ** 2
    return (
        to_float32(interval_scale * _LINEAR_SMOOTHNESS_WEIGHT * distance_scale / limits.vx_max**2),
        to_float32(interval_scale * angular_weight * distance_scale / max(limits.wz_max, 1.0) ** 2),
    )


def _make_primitives(heading: int, robot: Robot, spacing: float) -> list[tuple[float, ...]]:
    """Return the straight segments, arcs and rotations in place that end in `heading`."""
    limits = robot.limits
    primitives = []

    def add_primitive(
        offset: Floats,
        start_heading: int,
        direction: int,
        weighted_length: float,
        fixed_cost: float = 0.0,
    ) -> None:
        segment_count = math.ceil(np.hypot(*offset) * spacing / (1.6 * robot.footprint.half_width))
        primitives.append(
            (*offset, start_heading, direction % 16, segment_count, weighted_length, fixed_cost)
        )

    longitudinal_directions = [_FORWARD, _REVERSE] if limits.vx_min < 0 else [_FORWARD]
    lateral_directions = [_LEFT, _RIGHT] if limits.vy_max else []
    for relative_direction in longitudinal_directions + lateral_directions:
        direction = (heading + relative_direction) % 16
        angle = relative_direction * np.pi / 8
        length = STEP_LENGTHS[direction] * spacing
        weighted_length = length * compute_weighted_length(np.cos(angle), np.sin(angle))
        add_primitive(STEPS[direction], heading, direction, weighted_length)

    radius = max(1.15 * limits.min_turning_r, 4.5 * spacing)
    for turn_sign in (-1, 1):
        start_heading = (heading - turn_sign) % 16
        turn_angle = (turn_sign * (STEP_ANGLES[heading] - STEP_ANGLES[start_heading])) % (2 * np.pi)
        chord_angle = STEP_ANGLES[start_heading] + turn_sign * turn_angle / 2
        chord_length = 2 * radius * np.sin(turn_angle / 2)
        chord = chord_length * np.array([np.cos(chord_angle), np.sin(chord_angle)])
        offset = np.rint(chord / spacing).astype(int)
        arc_length = 1.03 * np.hypot(*offset) * spacing
        for relative_direction in longitudinal_directions:
            sign = 1 if relative_direction == _FORWARD else -1
            weighted_length = arc_length * compute_weighted_length(sign, 0.0)
            direction = heading + relative_direction
            add_primitive(sign * offset, start_heading, direction, weighted_length)
        if not limits.min_turning_r:
            add_primitive(np.zeros(2, int), start_heading, heading, 0, TURN_COST * turn_angle)
    return primitives
