"""MPPI rollouts on a GPU, with one thread per sample, and their weighted mean by reduction."""

import math
from functools import cache
from typing import Any

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.rollout.motion import ZERO, StepFunction, qualify_kernel_name
from irl_planner.kernels.rollout.trajectory import (
    DYNAMIC_OBSTACLE_COUNT,
    KNOTS,
    NOISE_SHIFT,
    RolloutParameters,
    RolloutTables,
    compute_dynamic_obstacle_cost,
    compute_footprint_clearance,
    compute_interval_cost,
    count_interval_steps,
    get_start_state,
    limit_command,
    step_state,
)
from irl_planner.kernels.runtime.cuda import cuda, gpu_kernel

MAX_THREADS_PER_BLOCK = 1024
"""The limit for `compute_weighted_mean`, and the length of its shared-memory arrays."""


@cache
def make_rollout_kernel(step_velocity: StepFunction) -> Any:
    """Return the CUDA kernel that scores samples for the motion model `step_velocity`.

    It takes the arguments of the kernel from `cpu.make_rollout_kernel`, except `trajectories`.
    """

    def score_samples(
        tables: RolloutTables,
        parameters: RolloutParameters,
        discs: Floats,
        kernel_inputs: Floats,
        noise: Floats,
        costs: Floats,
    ) -> None:
        sample = cuda.grid(1)
        if sample >= len(costs):
            return
        knot_count = len(noise)
        state = get_start_state(kernel_inputs)
        cost = ZERO
        last_command = state[4], state[5], state[6]
        for knot in range(knot_count):
            offset = KNOTS + 3 * knot
            command = (
                kernel_inputs[offset] + noise[knot, 0, int(kernel_inputs[NOISE_SHIFT]) + sample],
                kernel_inputs[offset + 1]
                + noise[knot, 1, int(kernel_inputs[NOISE_SHIFT + 1]) + sample],
                kernel_inputs[offset + 2]
                + noise[knot, 2, int(kernel_inputs[NOISE_SHIFT + 2]) + sample],
            )
            start = state
            first_command = last_command
            last_command = limit_command(tables.speed, parameters, state, command)
            for step_index in range(count_interval_steps(parameters, knot)):
                state = step_state(
                    step_velocity, parameters, state, (first_command, last_command), step_index
                )
            clearance = compute_footprint_clearance(tables.clearance, kernel_inputs, discs, state)
            cost += compute_interval_cost(
                tables, parameters, kernel_inputs, start, state, clearance, knot == knot_count - 1
            )
            time: Any = np.float32(knot + 1) * parameters.knot_interval
            for obstacle in range(int(kernel_inputs[DYNAMIC_OBSTACLE_COUNT])):
                cost += compute_dynamic_obstacle_cost(
                    kernel_inputs, obstacle, parameters, state, time
                )
        costs[sample] = cost

    return gpu_kernel(fastmath=True)(qualify_kernel_name(step_velocity, score_samples))


@gpu_kernel(fastmath=True, max_registers=64)
def compute_weighted_mean(
    kernel_inputs: Floats, noise: Floats, costs: Floats, temperature: float, proposals: Floats
) -> None:
    """Fill `proposals` as `cpu.compute_weighted_mean` does, but leave `costs` unchanged.

    Launch one block per knot and axis, with a thread count that is a power of two.
    """
    # Both reductions use these two shared-memory buffers.
    buffer_a = cuda.shared.array(MAX_THREADS_PER_BLOCK, np.float32)
    buffer_b = cuda.shared.array(MAX_THREADS_PER_BLOCK, np.float32)
    thread, thread_count = cuda.threadIdx.x, cuda.blockDim.x
    knot, axis = cuda.blockIdx.x // 3, cuda.blockIdx.x % 3
    shift = int(kernel_inputs[NOISE_SHIFT + axis])

    # First reduction: the minimum cost and its sample.
    min_cost, best_sample = np.float32(math.inf), ZERO
    for sample in range(thread, len(costs), thread_count):
        if costs[sample] < min_cost:
            min_cost, best_sample = costs[sample], np.float32(sample)
    buffer_a[thread], buffer_b[thread] = min_cost, best_sample
    stride = thread_count >> 1
    while stride:
        cuda.syncthreads()
        if thread < stride and buffer_a[thread + stride] < buffer_a[thread]:
            buffer_a[thread] = buffer_a[thread + stride]
            buffer_b[thread] = buffer_b[thread + stride]
        stride >>= 1
    cuda.syncthreads()
    min_cost, best_sample = buffer_a[0], buffer_b[0]
    cuda.syncthreads()

    # Second reduction: the sums of the weights and of the weighted noise.
    total_weight = weighted_sum = ZERO
    for sample in range(thread, len(costs), thread_count):
        weight = math.exp((min_cost - costs[sample]) / temperature)
        total_weight += weight
        weighted_sum += weight * noise[knot, axis, shift + sample]
    buffer_a[thread], buffer_b[thread] = total_weight, weighted_sum
    stride = thread_count >> 1
    while stride:
        cuda.syncthreads()
        if thread < stride:
            buffer_a[thread] += buffer_a[thread + stride]
            buffer_b[thread] += buffer_b[thread + stride]
        stride >>= 1
    if thread == 0:
        proposals[knot, axis, 0] = buffer_b[0] / buffer_a[0]
        proposals[knot, axis, 1] = noise[knot, axis, shift + int(best_sample)]
