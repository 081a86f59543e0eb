"""MPPI rollouts and their weighted mean on the CPU, vectorised over samples in SIMD lanes."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.rollout.motion import ZERO, StepFunction, qualify_kernel_name
from irl_planner.kernels.rollout.trajectory import (
    DYNAMIC_OBSTACLE_COUNT,
    KNOTS,
    MAX_CLEARANCE,
    NOISE_SHIFT,
    START_STATE,
    STATE_SIZE,
    RolloutParameters,
    RolloutTables,
    State,
    compute_disc_clearance,
    compute_dynamic_obstacle_cost,
    compute_interval_cost,
    count_interval_steps,
    get_clearance_geometry,
    limit_command,
    step_state,
)
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function, nonallocating_kernel
from irl_planner.kernels.runtime.memory import allocate_stack_array, prefetch_element

_BLOCK_SIZE = 256  # samples that are processed together, one per lane
_FLOATS_PER_CACHE_LINE = 16
_MAX_EXPONENT = 15.0  # a weight below exp(-15) of the best sample's is set to zero

# The first row of each field in a block's scratch array, which has one column per lane.
_STATE = 0
_PREVIOUS_STATE = 7  # at the start of the knot interval
_FIRST_COMMAND = 14  # at the start of the knot interval
_LAST_COMMAND = 17  # at its end
_CLEARANCE = 20
_COST = 21
_ROW_COUNT = 22


@device_function
def _load_triple(block: Floats, row: int, lane: int) -> tuple[float, float, float]:
    return block[row, lane], block[row + 1, lane], block[row + 2, lane]


@device_function
def _load_state(block: Floats, row: int, lane: int) -> State:
    return (
        block[row, lane],
        block[row + 1, lane],
        block[row + 2, lane],
        block[row + 3, lane],
        block[row + 4, lane],
        block[row + 5, lane],
        block[row + 6, lane],
    )


@cache
def make_rollout_kernel(step_velocity: StepFunction) -> Callable[..., None]:
    """Return the kernel that rolls out and scores samples for the motion model `step_velocity`."""

    def score_samples(
        tables: RolloutTables,
        parameters: RolloutParameters,
        discs: Floats,
        kernel_inputs: Floats,
        noise: Floats,
        costs: Floats,
        trajectories: Floats,
    ) -> None:
        """Fill the (samples,) `costs`, and the (T, knots, 7) `trajectories` of the first T samples.

        Sample k follows the knots in `kernel_inputs` plus `noise[knot, axis, shift + k]`, where
        shift is the axis's entry of `NOISE_SHIFT`.
        """
        block = allocate_stack_array(np.float32, _ROW_COUNT, _BLOCK_SIZE)
        knot_count = len(noise)
        geometry = get_clearance_geometry(kernel_inputs)
        for first_sample in range(0, len(costs), _BLOCK_SIZE):
            lane_count = min(_BLOCK_SIZE, len(costs) - first_sample)
            for lane in range(lane_count):
                for row in range(STATE_SIZE):
                    block[_STATE + row, lane] = kernel_inputs[START_STATE + row]
                for axis in range(3):
                    block[_LAST_COMMAND + axis, lane] = kernel_inputs[START_STATE + 4 + axis]
                block[_COST, lane] = ZERO

            for knot in range(knot_count):
                for axis in range(3):
                    nominal = kernel_inputs[KNOTS + 3 * knot + axis]
                    first_column = int(kernel_inputs[NOISE_SHIFT + axis]) + first_sample
                    perturbations = noise[knot, axis, first_column:]
                    for lane in range(lane_count):
                        block[_FIRST_COMMAND + axis, lane] = block[_LAST_COMMAND + axis, lane]
                        block[_LAST_COMMAND + axis, lane] = nominal + perturbations[lane]
                    # Prefetch the next knot's noise, as a large noise bank exceeds the cache.
                    for lane in range(0, lane_count, _FLOATS_PER_CACHE_LINE):
                        prefetch_element(perturbations, 3 * noise.shape[2] + lane)
                for lane in range(lane_count):
                    state = _load_state(block, _STATE, lane)
                    command = _load_triple(block, _LAST_COMMAND, lane)
                    vx, vy, wz = limit_command(tables.speed, parameters, state, command)
                    block[_LAST_COMMAND, lane] = vx
                    block[_LAST_COMMAND + 1, lane] = vy
                    block[_LAST_COMMAND + 2, lane] = wz
                    for row in range(STATE_SIZE):
                        block[_PREVIOUS_STATE + row, lane] = block[_STATE + row, lane]
                    block[_CLEARANCE, lane] = MAX_CLEARANCE

                for step_index in range(count_interval_steps(parameters, knot)):
                    for lane in range(lane_count):
                        commands = (
                            _load_triple(block, _FIRST_COMMAND, lane),
                            _load_triple(block, _LAST_COMMAND, lane),
                        )
                        state = _load_state(block, _STATE, lane)
                        state = step_state(step_velocity, parameters, state, commands, step_index)
                        # Rows 0 to 6 are `_STATE`.
                        block[0, lane], block[1, lane], block[2, lane], block[3, lane] = state[:4]
                        block[4, lane], block[5, lane], block[6, lane] = state[4:]

                for index in range(len(discs)):
                    disc = discs[index, 0], discs[index, 1], discs[index, 2]
                    for lane in range(lane_count):
                        state = _load_state(block, _STATE, lane)
                        clearance = compute_disc_clearance(tables.clearance, geometry, state, disc)
                        minimum = block[_CLEARANCE, lane]
                        block[_CLEARANCE, lane] = clearance if clearance < minimum else minimum
                time: Any = np.float32(knot + 1) * parameters.knot_interval
                for obstacle in range(int(kernel_inputs[DYNAMIC_OBSTACLE_COUNT])):
                    for lane in range(lane_count):
                        state = _load_state(block, _STATE, lane)
                        block[_COST, lane] += compute_dynamic_obstacle_cost(
                            kernel_inputs, obstacle, parameters, state, time
                        )
                is_last = knot == knot_count - 1
                for lane in range(lane_count):
                    start = _load_state(block, _PREVIOUS_STATE, lane)
                    end = _load_state(block, _STATE, lane)
                    block[_COST, lane] += compute_interval_cost(
                        tables,
                        parameters,
                        kernel_inputs,
                        start,
                        end,
                        block[_CLEARANCE, lane],
                        is_last,
                    )
                for lane in range(min(lane_count, len(trajectories) - first_sample)):
                    for row in range(STATE_SIZE):
                        trajectories[first_sample + lane, knot, row] = block[_STATE + row, lane]

            for lane in range(lane_count):
                costs[first_sample + lane] = block[_COST, lane]

    return cpu_kernel(qualify_kernel_name(step_velocity, score_samples))


@nonallocating_kernel
def compute_weighted_mean(
    kernel_inputs: Floats, noise: Floats, costs: Floats, temperature: float, proposals: Floats
) -> None:
    """Write the weighted mean of `noise` and the best sample's noise to `proposals`.

    They become entries 0 and 1 on the last axis of the (knots, 3, 2 or more) `proposals`. `costs`
    is overwritten with the weights, exp(-(cost - minimum cost) / `temperature`).
    """
    best_sample, min_cost = 0, math.inf
    for sample in range(len(costs)):
        if costs[sample] < min_cost:
            best_sample, min_cost = sample, costs[sample]
    total_weight = 0.0
    for sample in range(len(costs)):
        exponent = (costs[sample] - min_cost) / temperature
        costs[sample] = math.exp(np.float32(-exponent)) if exponent < _MAX_EXPONENT else ZERO
        total_weight += costs[sample]
    for knot in range(len(noise)):
        for axis in range(3):
            perturbations = noise[knot, axis, int(kernel_inputs[NOISE_SHIFT + axis]) :]
            weighted_sum = ZERO
            for sample in range(len(costs)):
                weighted_sum += costs[sample] * perturbations[sample]
            proposals[knot, axis, 0] = weighted_sum / total_weight
            proposals[knot, axis, 1] = perturbations[best_sample]
