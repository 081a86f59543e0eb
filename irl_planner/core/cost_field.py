"""The output of a cost model on one map."""

from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.grid import Grid


@dataclass(frozen=True, eq=False)
class CostField:
    """Cost per metre for each cell and direction of travel. It does not encode collisions."""

    grid: Grid
    """The lattice: the map's origin and axes, at the model's resolution."""
    values: Floats
    """(rows, columns, 16) float32 [1/m], finite and positive, for each of `directions.STEPS`."""
    speed: Floats | None = None
    """(rows, columns) float32 predicted operator speed [m/s], if the model has learned one."""
    novelty: Floats | None = None
    """(rows, columns) float32 in 0..1: how far each cell lies outside the training distribution."""

    def compute_segment_costs(self, path: Floats) -> Floats:
        """Return the (N - 1,) costs of the segments of an (N, 2) map-frame `path` [m].

        The cost is sampled at each segment's midpoint, so the segments must be short. It is
        interpolated linearly between the two lattice directions adjacent to the heading.
        """
        direction_count = len(STEP_ANGLES)
        segments = np.diff(path, axis=0)
        headings = (np.arctan2(segments[:, 1], segments[:, 0]) - self.grid.origin[2]) % (2 * np.pi)
        directions = np.interp(headings, [*STEP_ANGLES, 2 * np.pi], np.arange(direction_count + 1))
        lower_directions, fractions = directions.astype(int), directions % 1
        rows, columns = self.grid.to_indices(path[:-1] + segments / 2)
        lower_costs = self.values[rows, columns, lower_directions % direction_count]
        upper_costs = self.values[rows, columns, (lower_directions + 1) % direction_count]
        costs_per_metre = lower_costs + fractions * (upper_costs - lower_costs)
        return np.asarray(costs_per_metre * np.hypot(*segments.T))

    def compute_cost_to_go(self, path: Floats) -> Floats:
        """Return the (N,) costs from each point of an (N, 2) map-frame `path` [m] to its end."""
        return np.append(np.cumsum(self.compute_segment_costs(path)[::-1])[::-1], 0.0)
