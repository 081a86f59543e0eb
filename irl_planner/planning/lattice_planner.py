"""Search and sampling on the lattice of one map."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.paths import compute_path_length
from irl_planner.kernels.lattice import Cell, Lattice, Query, compute_path_visitation, cost_floor
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.search import cheapest_path
from irl_planner.kernels.soft import soft_values
from irl_planner.planning.ellipse import compute_ellipse_window
from irl_planner.planning.free_space import FreeSpace, SnappedEndpoint
from irl_planner.planning.post_processing.relaxation import relax_anchor_path
from irl_planner.planning.snapping import snap_to_lattice
from irl_planner.planning.typical_path import average_sampled_paths

_PLAN_SAMPLE_COUNT = 128  # sampled paths that are averaged into a plan
_TARGET_WEIGHT = 0.2  # of the relaxation: it smooths over a point or two, removing sampling noise
_PLAN_TOLERANCE = 0.03  # of the soft values; well below the sampling noise
_LIKELIHOOD_TOLERANCE = 1e-3  # of the soft values in a log-likelihood
_MAX_EXCESS_COST = 30.0  # over the cheapest path; costlier paths have negligible probability
# A plan considers all routes up to the cheapest path's length times the factor, plus the margin.
_DETOUR_FACTOR = 1.25
_DETOUR_MARGIN = 20.0  # [cells]
# At this minimum cost per cell length, only paths that nearly tie with the cheapest are sampled.
_LOW_TEMPERATURE_COST = 25.0


@dataclass(frozen=True, eq=False)
class LatticePlanner:
    """Generates map-frame paths [m] between the endpoints that `space.snap_endpoints` returns."""

    space: FreeSpace
    cost: Floats
    """(rows, columns, 16 or 1) float32 cost per cell length."""
    device: str = "cpu"
    """The device of `sample_paths`; the other methods run on the CPU."""

    def find_typical_path(self, start: SnappedEndpoint, goal: SnappedEndpoint) -> Floats:
        """Return the (N, 2) smoothed mean of the most likely route under P(path) ∝ exp(-cost)."""
        return self._compute_mean_path(self._lattice, start, goal)

    def find_cheapest_path(self, start: SnappedEndpoint, goal: SnappedEndpoint) -> Floats:
        """Return the (N, 2) smoothed cheapest path. Ties are averaged to remove lattice bias."""
        return self._compute_mean_path(self._low_temperature_lattice, start, goal)

    def sample_paths(
        self, start: SnappedEndpoint, goal: SnappedEndpoint, count: int, seed: int
    ) -> list[Floats]:
        """Return `count` exact samples from P(path) ∝ exp(-cost), each as (N, 2) anchors."""
        query = self._make_query(self._lattice, start.cell, goal.cell)
        cells, offsets = sample_paths(soft_values(self._sampling_lattice, query), count, seed)
        points = self.space.map.grid.to_world(self.space.anchors[cells[:, 0], cells[:, 1]])
        return np.split(points, offsets[1:-1])

    def compute_log_likelihood(self, points: Floats) -> float:
        """Return log P of the lattice path closest to (N, 2) `points`; -inf if there is none."""
        cells = snap_to_lattice(self.space, points)
        if cells is None:
            return -math.inf
        query = self._make_query(self._lattice, cells[0], cells[-1])
        low, high = cells.min(axis=0), cells.max(axis=0) + 1
        window = slice(low[0], high[0]), slice(low[1], high[1])
        crop = Lattice(self.cost[window], self.space.moves[window])
        visitation = compute_path_visitation(crop, cells - low, np.array([0, len(cells)]), 1.0)
        path_cost = float((crop.cost * visitation).sum(dtype=float))
        return -path_cost - soft_values(self._lattice, query, _LIKELIHOOD_TOLERANCE).log_z

    @cached_property
    def _lattice(self) -> Lattice:
        return Lattice(self.cost, self.space.moves)

    @cached_property
    def _low_temperature_lattice(self) -> Lattice:
        scale = np.float32(_LOW_TEMPERATURE_COST / self._lattice.min_cost)
        return Lattice(self.cost * scale, self.space.moves)

    @cached_property
    def _sampling_lattice(self) -> Lattice:
        if self.device == "cpu":
            return self._lattice
        import torch

        return Lattice(torch.from_numpy(self.cost).to(self.device), self.space.moves)

    @cached_property
    def _mean_cost(self) -> Floats:
        """(rows, columns) mean of the cost over the directions."""
        return self.cost @ np.full(self.cost.shape[2], 1 / self.cost.shape[2], np.float32)

    def _make_query(
        self, lattice: Lattice, start: Cell, goal: Cell, limit_detour: bool = False
    ) -> Query:
        """Return a query whose window excludes only the cells that no likely path reaches."""
        search_result = cheapest_path(lattice, Query(start, goal))
        assert search_result is not None, "endpoints in one region are connected"
        cells, min_path_cost = search_result
        cost_above_floor = lattice.min_cost - cost_floor(lattice.neighbours)
        max_length = (min_path_cost + _MAX_EXCESS_COST) / max(cost_above_floor, 1e-6)
        if limit_detour:
            max_detour_length = _DETOUR_FACTOR * compute_path_length(cells) + _DETOUR_MARGIN
            max_length = min(max_length, max_detour_length)
        window = compute_ellipse_window(start, goal, max_length, lattice.shape)
        return Query(start, goal, window, max_length)

    def _compute_mean_path(
        self, lattice: Lattice, start: SnappedEndpoint, goal: SnappedEndpoint
    ) -> Floats:
        query = self._make_query(lattice, start.cell, goal.cell, limit_detour=True)
        solution = soft_values(lattice, query, _PLAN_TOLERANCE)
        cells, offsets = sample_paths(solution, _PLAN_SAMPLE_COUNT, 0)
        medoid, mean = average_sampled_paths(
            self.space, self._mean_cost, solution.values, cells, offsets
        )
        return relax_anchor_path(self.space, start, goal, medoid, mean, _TARGET_WEIGHT)
