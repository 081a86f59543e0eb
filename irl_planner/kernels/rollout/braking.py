"""Kernels of the collision check: the braking trajectory and its swept clearance."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.geometry.clearance import compute_point_clearance
from irl_planner.kernels.rollout.motion import (
    MotionLimits,
    StepFunction,
    integrate_pose,
    qualify_kernel_name,
)
from irl_planner.kernels.runtime.jit import cpu_kernel

_MAX_CHECK_SPACING = 0.01  # [m] that any disc of the footprint moves between two checks


@cache
def make_simulation_kernel(
    step_velocity: StepFunction,
) -> Callable[[MotionLimits, Floats, Floats], Floats]:
    """Return the kernel that simulates a command sequence for the motion model `step_velocity`."""

    def simulate_commands(limits: MotionLimits, start: Floats, commands: Floats) -> Floats:
        """Return (N + 1, 6) x, y, yaw, vx, vy, wz: `start`, then the state after each command.

        `commands` is (N, 4) vx, vy, wz and duration [s].
        """
        states = np.empty((len(commands) + 1, 6))
        for column in range(6):
            states[0, column] = start[column]
        for index in range(len(commands)):
            state, next_state = states[index], states[index + 1]
            command = commands[index]
            dt = command[3]
            vx, vy, wz = step_velocity(
                limits, (state[3], state[4], state[5]), (command[0], command[1], command[2]), dt
            )
            velocity = np.float64(vx), np.float64(vy), np.float64(wz)
            x, y, _, _ = integrate_pose(
                state[0], state[1], math.cos(state[2]), math.sin(state[2]), velocity, dt
            )
            next_state[0], next_state[1], next_state[2] = x, y, state[2] + wz * dt
            next_state[3], next_state[4], next_state[5] = velocity
        return states

    return cpu_kernel(qualify_kernel_name(step_velocity, simulate_commands))


@cpu_kernel
def compute_swept_clearances(
    poses: Floats,
    discs: Floats,
    squared_clearance: Floats,
    resolution: float,
    points: Floats,
    cutoff: float,
) -> Floats:
    """Compute the footprint's minimum clearance over the motion into each pose.

    Args:
        poses: (N, 3) x, y [m] and yaw [rad], in the frame of the grid of `squared_clearance`.
        discs: (D, 3) x, y and radius [m] of the footprint's discs, in the robot's frame.
        squared_clearance: The map's field [cells²] from `compute_squared_clearance`.
        resolution: Cell size [m] of that field.
        points: (P, 2) obstacle points [m], in the same frame as `poses`.
        cutoff: Clearance [m] at which the results saturate.

    Returns:
        (N, 2) clearance [m] to the map and to `points`. Row 0 is that of the first pose, and row i
        the minimum from pose i - 1 to pose i.
    """
    clearances = np.empty((len(poses), 2))
    max_disc_offset = 0.0
    for disc in discs:
        max_disc_offset = max(max_disc_offset, math.hypot(disc[0], disc[1]))
    for index in range(len(poses)):
        start, end = poses[max(index - 1, 0)], poses[index]
        dx, dy, dyaw = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        displacement = math.hypot(dx, dy) + max_disc_offset * abs(dyaw)
        check_count = int(displacement / _MAX_CHECK_SPACING) + 1
        map_clearance = point_clearance = cutoff
        for check in range(1, check_count + 1):
            fraction = check / check_count
            yaw = start[2] + fraction * dyaw
            cos, sin = math.cos(yaw), math.sin(yaw)
            for disc in discs:
                x = start[0] + fraction * dx + disc[0] * cos - disc[1] * sin
                y = start[1] + fraction * dy + disc[0] * sin + disc[1] * cos
                u, v = x / resolution, y / resolution
                search_radius = disc[2] + 2 * cutoff
                centre_clearance = resolution * compute_point_clearance(
                    squared_clearance, u, v, search_radius / resolution
                )
                map_clearance = min(map_clearance, centre_clearance - disc[2])
                min_squared = search_radius * search_radius
                for point in range(len(points)):
                    min_squared = min(
                        min_squared, (points[point, 0] - x) ** 2 + (points[point, 1] - y) ** 2
                    )
                point_clearance = min(point_clearance, math.sqrt(min_squared) - disc[2])
        clearances[index, 0], clearances[index, 1] = map_clearance, point_clearance
    return clearances
