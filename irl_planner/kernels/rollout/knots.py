"""Updates MPPI's nominal control sequence: the time shift before sampling and the selection after.

The sequence is stored as knots in `kernel_inputs`. A *proposal* is a candidate change to the knots;
`proposals` is (knots, 3, PROPOSAL_COUNT) float32.
"""

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Velocity
from irl_planner.kernels.rollout.motion import clamp_value
from irl_planner.kernels.rollout.trajectory import (
    COLLISION_COST,
    KNOTS,
    MIN_CLEARANCE,
    START_STATE,
    STATE_SIZE,
    RolloutParameters,
    State,
    compute_footprint_clearance,
    get_start_state,
    interpolate_command,
    limit_command,
)
from irl_planner.kernels.runtime.jit import nonallocating_kernel

# Indices on the last axis of `proposals`.
MEAN = 0  # the weighted mean of the samples
BEST = 1  # the sample of lowest cost
PREVIOUS = 2  # no change
STOP = 3  # sets all knots to zero
PROPOSAL_COUNT = 4

_STEERING_SPEED_MARGIN = 0.05  # [m/s] added to |vx| in the steering limit of a knot


@nonallocating_kernel
def shift_control_sequence(
    kernel_inputs: Floats,
    start: State,
    clearance_table: Floats,
    discs: Floats,
    required_clearance: float,
    elapsed_intervals: float,
    proposals: Floats,
) -> None:
    """Prepare `kernel_inputs` and the STOP entry of `proposals` for a tick that begins at `start`.

    The knots shift in time by `elapsed_intervals` knot intervals, and the last one is held. The
    collision threshold becomes `required_clearance` [m], or the current clearance if that is less.
    """
    for index in range(STATE_SIZE):
        kernel_inputs[START_STATE + index] = start[index]
    # A robot that is already too close may keep its clearance, but not reduce it.
    clearance = compute_footprint_clearance(
        clearance_table, kernel_inputs, discs, get_start_state(kernel_inputs)
    )
    kernel_inputs[MIN_CLEARANCE] = min(required_clearance, clearance - 1e-3)
    last_knot = len(proposals) - 1
    for knot in range(last_knot + 1):
        position = clamp_value(knot + elapsed_intervals, 0.0, np.float64(last_knot))
        lower_offset = KNOTS + 3 * int(position)
        upper_offset = KNOTS + 3 * min(int(position) + 1, last_knot)
        for axis in range(3):
            value = kernel_inputs[lower_offset + axis]
            value += (position - int(position)) * (kernel_inputs[upper_offset + axis] - value)
            kernel_inputs[KNOTS + 3 * knot + axis] = value
            proposals[knot, axis, STOP] = -value


@nonallocating_kernel
def select_control_sequence(
    kernel_inputs: Floats,
    speed_table: Floats,
    parameters: RolloutParameters,
    proposals: Floats,
    costs: Floats,
    cost_margin: float,
    interval_fraction: float,
) -> tuple[bool, Velocity]:
    """Add one of `proposals` to the knots in `kernel_inputs`.

    The MEAN is selected if it is within `cost_margin` of the lowest of the (PROPOSAL_COUNT,)
    `costs`, and otherwise the proposal of lowest cost.

    Returns:
        Whether the selected trajectory is collision-free, and its command at `interval_fraction`
        of the first knot interval.
    """
    selected, min_cost = MEAN, costs[MEAN] - cost_margin
    for proposal in range(PROPOSAL_COUNT):
        if costs[proposal] < min_cost:
            selected, min_cost = proposal, costs[proposal]
    limits = parameters.limits
    for knot in range(len(proposals)):
        offset = KNOTS + 3 * knot
        change = proposals[knot, :, selected]
        vx = clamp_value(kernel_inputs[offset] + change[0], limits.vx_min, limits.vx_max)
        vy = clamp_value(kernel_inputs[offset + 1] + change[1], -limits.vy_max, limits.vy_max)
        # Anti-windup: far beyond the steering limit all samples saturate, so none reduces the knot.
        max_wz = min(
            limits.wz_max, (abs(vx) + _STEERING_SPEED_MARGIN) / max(limits.min_turning_r, 1e-9)
        )
        kernel_inputs[offset], kernel_inputs[offset + 1] = vx, vy
        kernel_inputs[offset + 2] = clamp_value(
            kernel_inputs[offset + 2] + change[2], -max_wz, max_wz
        )
    start = get_start_state(kernel_inputs)
    first_knot = kernel_inputs[KNOTS], kernel_inputs[KNOTS + 1], kernel_inputs[KNOTS + 2]
    target = limit_command(speed_table, parameters, start, first_knot)
    command = interpolate_command((start[4], start[5], start[6]), target, interval_fraction)
    return costs[selected] < COLLISION_COST, command
