"""The environment in which a policy is rolled out for one start-goal query.

A policy observes only its neighbourhood, so it is given a *goal-direction field*: the mean step
direction of near-shortest paths to the goal. That field depends on obstacles, but on nothing that
was learned.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.directions import STEP_LENGTHS, STEPS
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.rollout.policy import (
    STRIDE,
    PolicyRasters,
    fill_observations,
    get_observation_size,
    roll_out_policy,
)
from irl_planner.kernels.soft import soft_values
from irl_planner.model.policy import Policy

# Uniform cost per cell length behind the goal-direction field: high enough to favour short paths,
# and low enough to average out the lattice's discrete directions.
_GOAL_DIRECTION_COST = 4.0
_SOFT_VALUE_TOLERANCE = 0.02  # convergence tolerance in `compute_mean_steps`
# A rollout's step limit is the shortest path's step count times the factor, plus the margin.
_STEP_LIMIT_FACTOR = 2.5
_STEP_LIMIT_MARGIN = 20


class Rollouts(NamedTuple):
    """Concatenated rollouts: rollout i is rows `offsets[i]:offsets[i + 1]` of M in total."""

    cells: Ints
    """(M, 2) rows and columns; consecutive cells are equal or connected by an open move."""
    points: Floats
    """(M, 2) u, v [lattice cells], each within one cell of its cell's centre."""
    turns: Floats
    """(M,) turns [rad] relative to the goal direction; 0 at the end of a rollout."""
    offsets: Ints
    """(count + 1,) index of each rollout's first row, followed by M."""
    arrived: Bools
    """(count,) whether each rollout ends at the goal."""


@dataclass(frozen=True, eq=False)
class PolicyEnvironment:
    """The rasters and start cell of one query. Cell indices are relative to the query's window."""

    rasters: PolicyRasters
    start: tuple[int, int]

    @classmethod
    def from_query(
        cls, moves: Ints, query: Query, features: Floats, corner: tuple[int, int]
    ) -> "PolicyEnvironment":
        """Return the environment for `query`.

        Args:
            moves: (rows, columns) open moves of the whole lattice.
            query: The start, the goal and the window, which is required.
            features: (rows, columns, feature_count) features that cover at least the window.
            corner: The row and column of `features` at which the window starts.
        """
        assert query.window is not None
        moves = np.ascontiguousarray(moves[query.window])
        window_origin = [span.start for span in query.window]
        start = _to_int_pair(np.subtract(query.start, window_origin))
        goal = _to_int_pair(np.subtract(query.goal, window_origin))
        uniform_cost = np.full((*moves.shape, 1), _GOAL_DIRECTION_COST, np.float32)
        values, (step_u, step_v) = compute_mean_steps(
            Lattice(uniform_cost, moves), replace(query, start=start, goal=goal, window=None)
        )
        goal_direction = np.arctan2(step_v, step_u)
        goal_distance = values / np.float32(_GOAL_DIRECTION_COST)
        rasters = PolicyRasters(
            features, _to_int_pair(corner), moves, goal_direction, goal_distance, goal
        )
        return cls(rasters, start)

    def compute_observations(self, cells: Ints) -> Floats:
        """Return (M, size) float32 observations at (M, 2) `cells`, which must reach the goal."""
        observation_size = get_observation_size(self.rasters.features.shape[2])
        observations = np.empty((len(cells), observation_size), np.float32)
        fill_observations(self.rasters, np.ascontiguousarray(cells, np.int64), observations)
        return observations

    def roll_out(
        self, policy: Policy, count: int = 1, rng: np.random.Generator | None = None
    ) -> Rollouts:
        """Return `count` rollouts of `policy`, with turns sampled by `rng`, or else mean turns."""
        min_step_count = max(float(self.rasters.goal_distance[self.start]), 0.0) / STRIDE
        step_limit = int(_STEP_LIMIT_FACTOR * min_step_count) + _STEP_LIMIT_MARGIN
        if rng is None:
            noise = np.zeros((count, step_limit))
        else:
            noise = rng.normal(0, policy.turn_std.item(), (count, step_limit))
        cells, points, turns, offsets = roll_out_policy(
            self.rasters, policy.export_weights(), self.start, noise
        )
        arrived = (cells[offsets[1:] - 1] == self.rasters.goal).all(axis=1)
        return Rollouts(cells, points, turns, offsets, arrived)


def compute_mean_steps(lattice: Lattice, query: Query) -> tuple[Floats, Floats]:
    """Return the soft values of `query` on `lattice`, and the expected unit step in each cell.

    Both are float32: (rows, columns) values, and (2, rows, columns) u and v components.
    """
    values = soft_values(lattice, query, _SOFT_VALUE_TOLERANCE).values
    rows, columns = values.shape
    padded_values = np.pad(values, 2, constant_values=np.inf)
    finite_values = np.where(values < np.inf, values, 0)
    sums = np.zeros((3, rows, columns), np.float32)  # of probability times u, v and 1
    for step, ((du, dv), length) in enumerate(zip(STEPS, STEP_LENGTHS, strict=True)):
        cost = lattice.cost[..., step % lattice.cost.shape[2]] * length
        next_values = padded_values[2 + dv : 2 + dv + rows, 2 + du : 2 + du + columns]
        log_probability = finite_values - cost - next_values
        open_bit = (lattice.moves >> step) & 1
        probability = np.exp(log_probability.clip(-60, 20), dtype=np.float32) * open_bit
        sums += np.array([du / length, dv / length, 1], np.float32)[:, None, None] * probability
    return values.astype(np.float32), sums[:2] / np.maximum(sums[2], np.float32(1e-20))


def _to_int_pair(cell: Ints | tuple[int, int]) -> tuple[int, int]:
    return int(cell[0]), int(cell[1])
