"""Observations and rollouts of a steering policy on a point robot. Lengths are in lattice cells.

In each time step the robot moves a fixed stride along the heading that the policy selects. Its cell
changes only by open lattice steps, so it respects the hard constraints: at an obstacle it slides
along the boundary, or does not move.
"""

import math
from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.directions import STEPS
from irl_planner.kernels.runtime.jit import cpu_kernel

STRIDE = 1.5
"""Distance [cells] that the robot moves in one time step."""

_PROBE_DISTANCES = (3.0, 12.0)  # [cells] ahead of the robot at which features are sampled
_GOAL_DISTANCE_SCALES = (6.0, 30.0)  # [cells] decay lengths of the goal proximity observations
_MAX_CELL_OFFSET = 0.75  # [cells] from the centre of the robot's cell, along each axis


class PolicyRasters(NamedTuple):
    """The rasters of one start-goal query."""

    features: Floats
    """(rows, columns, features) float32. It may be larger than the other rasters."""
    corner: tuple[int, int]
    """Row and column of `features` at which the other rasters start."""
    moves: Ints
    """(rows, columns) uint16 mask of open steps."""
    goal_direction: Floats
    """(rows, columns) float32 mean heading [rad] of the short paths to the goal."""
    goal_distance: Floats
    """(rows, columns) float32 approximate distance [cells] to the goal; inf if unreachable."""
    goal: tuple[int, int]
    """Row and column of the goal."""


class PolicyWeights(NamedTuple):
    """The float32 weights of turn = output · tanh(hidden @ observation + bias)."""

    hidden: Floats
    bias: Floats
    output: Floats


def get_observation_size(feature_count: int) -> int:
    """Return the length of one observation for a raster of `feature_count` features."""
    return feature_count * (1 + 2 * len(_PROBE_DISTANCES)) + 2 + len(_GOAL_DISTANCE_SCALES)


@cpu_kernel
def fill_observations(rasters: PolicyRasters, cells: Ints, observations: Floats) -> None:
    """Fill one row of `observations` for each row and column in the (M, 2) int64 `cells`."""
    for index in range(len(cells)):
        _fill_observation(rasters, cells[index, 0], cells[index, 1], observations[index])


@cpu_kernel
def roll_out_policy(
    rasters: PolicyRasters, weights: PolicyWeights, start: tuple[int, int], noise: Floats
) -> tuple[Ints, Floats, Floats, Ints]:
    """Roll out the policy `weights` from the cell `start`, once per row of `noise`.

    `noise` is (rollouts, maximum steps) [rad] and is added to the turns. A rollout that reaches the
    goal ends there.

    Returns:
        For all rollouts concatenated, the (M, 2) cells, the (M, 2) u, v positions and the (M,)
        turns [rad] from the goal direction; then the (rollouts + 1,) offsets into these.
    """
    capacity = noise.size + len(noise)
    cells = np.empty((capacity, 2), np.int64)
    points = np.empty((capacity, 2))
    turns = np.zeros(capacity)
    offsets = np.zeros(len(noise) + 1, np.int64)
    count = 0
    observation = np.empty(weights.hidden.shape[1], np.float32)
    for rollout in range(len(noise)):
        row, column = start
        du = dv = 0.0
        for time_step in range(noise.shape[1] + 1):
            cells[count, 0], cells[count, 1] = row, column
            points[count, 0], points[count, 1] = column + 0.5 + du, row + 0.5 + dv
            count += 1
            if (row, column) == rasters.goal or time_step == noise.shape[1]:
                break
            _fill_observation(rasters, row, column, observation)
            turns[count - 1] = _compute_turn(weights, observation) + noise[rollout, time_step]
            heading = rasters.goal_direction[row, column] + turns[count - 1]
            du, dv = du + STRIDE * math.cos(heading), dv + STRIDE * math.sin(heading)
            column_step, row_step = _find_nearest_step(rasters, row, column, du, dv)
            row, column = row + row_step, column + column_step
            du = min(max(du - column_step, -_MAX_CELL_OFFSET), _MAX_CELL_OFFSET)
            dv = min(max(dv - row_step, -_MAX_CELL_OFFSET), _MAX_CELL_OFFSET)
        offsets[rollout + 1] = count
    return cells[:count], points[:count], turns[:count], offsets


@cpu_kernel
def _compute_turn(weights: PolicyWeights, observation: Floats) -> float:
    turn = 0.0
    for unit in range(len(weights.bias)):
        total = weights.bias[unit]
        for index in range(len(observation)):
            total += weights.hidden[unit, index] * observation[index]
        tanh = 1.0 - 2.0 / (1.0 + math.exp(min(2.0 * total, 40.0)))
        turn += weights.output[unit] * tanh
    return turn


@cpu_kernel
def _find_nearest_step(
    rasters: PolicyRasters, row: int, column: int, du: float, dv: float
) -> tuple[int, int]:
    """Return the open step onto the goal if there is one, else the one nearest to (`du`, `dv`)."""
    best_step = (0, 0)
    min_error = du * du + dv * dv + 1.0
    for step in range(len(STEPS)):
        column_step, row_step = STEPS[step, 0], STEPS[step, 1]
        to_row, to_column = row + row_step, column + column_step
        is_inside = 0 <= to_row < rasters.moves.shape[0] and 0 <= to_column < rasters.moves.shape[1]
        if is_inside and rasters.moves[row, column] >> step & 1:
            if (to_row, to_column) == rasters.goal:
                return column_step, row_step
            error = (du - column_step) ** 2 + (dv - row_step) ** 2
            if error < min_error and rasters.goal_distance[to_row, to_column] < math.inf:
                best_step, min_error = (column_step, row_step), error
    return best_step


@cpu_kernel
def _fill_observation(rasters: PolicyRasters, row: int, column: int, observation: Floats) -> None:
    """Write the cell's features, their forward and lateral differences, and the goal's location.

    Directions are relative to the goal-direction field, so a policy is rotation-equivariant.
    """
    features = rasters.features
    feature_count = features.shape[2]
    cos = math.cos(rasters.goal_direction[row, column])
    sin = math.sin(rasters.goal_direction[row, column])
    v, u = row + rasters.corner[0], column + rasters.corner[1]

    def find_probe_cell(forward: float, left: float) -> tuple[int, int]:
        return (
            min(max(int(v + 0.5 + forward * sin + left * cos), 0), features.shape[0] - 1),
            min(max(int(u + 0.5 + forward * cos - left * sin), 0), features.shape[1] - 1),
        )

    for index in range(feature_count):
        observation[index] = features[v, u, index]
    offset = feature_count
    for probe_distance in _PROBE_DISTANCES:
        front_v, front_u = find_probe_cell(probe_distance, 0.0)
        left_v, left_u = find_probe_cell(probe_distance, probe_distance / 2)
        right_v, right_u = find_probe_cell(probe_distance, -probe_distance / 2)
        for index in range(feature_count):
            observation[offset + index] = features[front_v, front_u, index] - observation[index]
            observation[offset + feature_count + index] = (
                features[left_v, left_u, index] - features[right_v, right_u, index]
            )
        offset += 2 * feature_count
    dv, du = rasters.goal[0] - row, rasters.goal[1] - column
    distance = max(math.sqrt(dv * dv + du * du), 1.0)
    observation[offset] = (du * cos + dv * sin) / distance
    observation[offset + 1] = (dv * cos - du * sin) / distance
    for index in range(len(_GOAL_DISTANCE_SCALES)):
        observation[offset + 2 + index] = math.exp(
            -rasters.goal_distance[row, column] / _GOAL_DISTANCE_SCALES[index]
        )
