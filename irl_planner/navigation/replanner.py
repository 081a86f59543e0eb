"""Builds planners and plans paths outside the control tick, as both are slow."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import TypeVar

from irl_planner.config.settings import Settings
from irl_planner.control.cost_tables import CLEARANCE_MARGIN
from irl_planner.control.reference_path import ReferencePath
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import PlanningError
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.core.paths import resample_path
from irl_planner.core.plan import Plan
from irl_planner.model.cost_source import CostSource
from irl_planner.planning.planner import Planner
from irl_planner.robots.footprint import make_footprint

_Result = TypeVar("_Result")

_MAX_CHANGED_FRACTION = 0.005  # of a map's cells, up to which the planner is updated incrementally
_MAX_GOAL_SHIFT = 0.8  # of xy_goal_tolerance, by which a sensed obstacle may move the goal
_FIXED_PATH_SPACING = 0.05  # [m] at which the cost of a fixed path is integrated


@dataclass(frozen=True, eq=False)
class Goal:
    """A position to plan for, or a fixed path to follow."""

    points: Floats
    """x, y [m] in the map frame: (1, 2) for a position, or (N, 2) for a fixed path."""
    yaw: float | None
    """The requested final heading [rad], if any."""
    is_fixed_path: bool = False


class Replanner:
    """Holds the planner for the latest model and map. Jobs run on `executor`, or inline."""

    def __init__(
        self, model: CostSource, grid_map: GridMap, settings: Settings, executor: Executor | None
    ) -> None:
        self._settings = settings
        self._executor = executor
        footprint = make_footprint(settings.robot)
        self._planning_radius = footprint.half_width + footprint.padding + 2 * CLEARANCE_MARGIN
        self._planner_lock = threading.Lock()
        self.latest_map = grid_map
        """The last map that was set, which `planner` may not use yet."""
        self.planner = self._build_planner(model, grid_map)
        # The last planner that included sensed obstacles, and the `planner` it was derived from.
        self._obstacle_planner_cache = (self.planner, self.planner)

    def set_model(self, model: CostSource) -> "Future[None]":
        """Schedule the switch to `model`. If the returned future fails, the old model stays."""

        def replace_planner() -> None:
            with self._planner_lock:
                self.planner = self._build_planner(model, self.planner.map)

        return self._submit_job(replace_planner)

    def set_map(self, grid_map: GridMap) -> "Future[None]":
        """Schedule the switch to `grid_map`. If the returned future fails, the old map stays.

        The job does nothing if a newer map is set before it runs.
        """
        self.latest_map = grid_map

        def replace_planner() -> None:
            with self._planner_lock:
                if grid_map is not self.latest_map:
                    return
                if self._is_same_site(grid_map):
                    self.planner = self.planner.updated(grid_map)
                else:
                    self.planner = self._build_planner(self.planner.model, grid_map)

        return self._submit_job(replace_planner)

    def request_path(
        self, start: tuple[float, float], goal: Goal, obstacle_points: Floats
    ) -> "Future[ReferencePath]":
        """Schedule a plan from the map-frame `start` to `goal`.

        The path avoids the (N, 2) `obstacle_points`, or ignores them if they block every path.
        """
        return self._submit_job(lambda: self._plan_path(start, goal, obstacle_points))

    def _plan_path(
        self, start: tuple[float, float], goal: Goal, obstacle_points: Floats
    ) -> ReferencePath:
        planner = self.planner
        if goal.is_fixed_path:
            points = resample_path(goal.points, _FIXED_PATH_SPACING)
            plan = Plan(points, planner.field.compute_cost_to_go(points))
            return ReferencePath.from_plan(plan, goal.yaw, planner.map, planner.field)
        if len(obstacle_points):
            # Updating the cached planner recomputes the cost only around the points that changed.
            cached_planner, cache_source = self._obstacle_planner_cache
            base_planner = cached_planner if cache_source is planner else planner
            obstacle_map = _mark_obstacles(planner.map, obstacle_points, start)
            obstacle_planner = base_planner.updated(obstacle_map)
            self._obstacle_planner_cache = (obstacle_planner, planner)
            try:
                plan = obstacle_planner.plan(start, goal.points[0])
                path = ReferencePath.from_plan(plan, goal.yaw, planner.map, obstacle_planner.field)
                return replace(path, is_goal_occupied=self._is_goal_displaced(start, goal, plan))
            except PlanningError:
                # Scans from closer range may reveal a passage, and the collision check still stops
                # the robot before any obstacle.
                pass
        plan = planner.plan(start, goal.points[0])
        return ReferencePath.from_plan(plan, goal.yaw, planner.map, planner.field)

    def _is_goal_displaced(self, start: tuple[float, float], goal: Goal, plan: Plan) -> bool:
        """Return whether sensed obstacles, and not the map, end `plan` too far from `goal`."""
        end, max_shift = (
            plan.path[-1, :2],
            _MAX_GOAL_SHIFT * self._settings.control.xy_goal_tolerance,
        )
        if math.dist(end, goal.points[0]) <= max_shift:
            return False
        return math.dist(end, self.planner.plan(start, goal.points[0]).path[-1, :2]) > max_shift

    def _is_same_site(self, grid_map: GridMap) -> bool:
        """Return whether the planner's site selection also applies to `grid_map`."""
        planner = self.planner
        if grid_map.grid != planner.map.grid:
            return False
        if not _have_similar_obstacles(grid_map, self._map_at_build):
            return False
        # A layer that arrives late may identify the site. Later layer changes do not deselect it.
        is_undecided = planner.site is None and self._settings.planning.site == "auto"
        return not (is_undecided and planner.model.knows_site(grid_map))

    def _build_planner(self, model: CostSource, grid_map: GridMap) -> Planner:
        planner = Planner(
            model,
            grid_map,
            self._settings.planning,
            robot_radius=self._planning_radius,
            device=self._settings.device,
        )
        self._map_at_build = grid_map
        return planner

    def _submit_job(self, job: Callable[[], _Result]) -> "Future[_Result]":
        if self._executor is not None:
            return self._executor.submit(job)
        future: Future[_Result] = Future()
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        return future


def _have_similar_obstacles(first: GridMap, second: GridMap) -> bool:
    return bool((first.blocked != second.blocked).mean() <= _MAX_CHANGED_FRACTION)


def _mark_obstacles(
    grid_map: GridMap, points: Floats, robot_position: tuple[float, float]
) -> GridMap:
    """Return a copy of `grid_map` with the cells of `points` occupied, except the robot's cell."""
    grid = grid_map.grid
    occupancy = grid_map.occupancy.copy()
    occupancy[grid.to_indices(points[grid.contains_points(points)])] = OCCUPIED
    # On a coarse map, a point next to the robot may lie in the robot's cell.
    robot_cell = grid.to_indices(robot_position)
    occupancy[robot_cell] = grid_map.occupancy[robot_cell]
    return replace(grid_map, occupancy=occupancy)
