"""The path that the controller follows."""

import math
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_arc_lengths, resample_path
from irl_planner.core.plan import Plan

_POINT_SPACING = 0.05  # [m]
# Points ahead that are searched for the robot, so that a self-crossing path is followed in order.
_SEARCH_POINT_COUNT = 30
# A loop ends where it starts, so a global search takes the first point within this distance [m] of
# the minimum.
_TIE_DISTANCE = 0.25


@dataclass(frozen=True, eq=False)
class ReferencePath:
    """A plan resampled at uniform spacing, with the map and the cost field for driving it."""

    plan: Plan
    goal_yaw: float | None
    """The requested final heading [rad], if any."""
    map: GridMap
    """The latest map, without sensed obstacles."""
    cost_field: CostField
    points: Floats
    """(N, 2) x, y [m] in the map frame."""
    cost_to_go: Floats
    """(N,) cost from each point to the end."""
    remaining_distances: Floats
    """(N,) arc length [m] from each point to the end."""
    is_goal_occupied: bool = False
    """Whether a sensed obstacle makes the path end short of the goal."""

    @classmethod
    def from_plan(
        cls, plan: Plan, goal_yaw: float | None, grid_map: GridMap, cost_field: CostField
    ) -> "ReferencePath":
        """Return the reference path with the points and the cost-to-go of `plan`, resampled."""
        rows = resample_path(np.column_stack([plan.path[:, :2], plan.cost_to_go]), _POINT_SPACING)
        arc_lengths = compute_arc_lengths(rows)
        remaining_distances = arc_lengths[-1] - arc_lengths
        return cls(
            plan, goal_yaw, grid_map, cost_field, rows[:, :2], rows[:, 2], remaining_distances
        )

    def find_nearest_point(
        self, position: tuple[float, float], start_index: int | None
    ) -> tuple[int, float]:
        """Return the index of the point nearest to the map-frame `position`, and its distance [m].

        The search covers a short section from `start_index`, or the whole path if that is None.
        """
        if start_index is None:
            start_index = 0
            candidates = self.points
            tolerance = _TIE_DISTANCE
        else:
            candidates = self.points[start_index : start_index + _SEARCH_POINT_COUNT]
            tolerance = 0.0
        distances = np.hypot(candidates[:, 0] - position[0], candidates[:, 1] - position[1])
        nearest = int((distances <= distances.min() + tolerance).argmax())
        return start_index + nearest, float(distances[nearest])

    def get_section(self, path_index: int, behind: float, ahead: float) -> slice:
        """Return the indices from `behind` [m] before `path_index` to `ahead` [m] after it."""
        start = max(path_index - math.ceil(behind / _POINT_SPACING), 0)
        stop = min(path_index + int(ahead / _POINT_SPACING) + 1, len(self.points))
        return slice(start, stop)
