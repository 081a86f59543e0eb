"""Construction of a planner from settings, and batch planning of start-goal queries."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from irl_planner.config.settings import Settings
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.plan import Plan
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.model.model import Model
from irl_planner.planning.planner import Planner
from irl_planner.robots.footprint import make_footprint

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class QueryResult:
    """The result of one query."""

    id: str
    plan: Plan | None
    """The plan, or None if planning failed."""
    messages: Sequence[str]
    """The plan's notes, or the error message if planning failed."""
    samples: Sequence[Floats] = ()
    """(N, 2) map-frame sample paths [m], if they were requested."""

    def iter_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield blocks for `write_table`: (id, x, y, sample) per sample, or else (id, x, y)."""
        for sample_index, path in enumerate(self.samples):
            yield self.id, *path.T, sample_index
        if self.plan is not None and not self.samples:
            yield self.id, *self.plan.path.T


def make_planner(model: Model, grid_map: GridMap, settings: Settings) -> Planner:
    """Return a planner for `model` on `grid_map`, with the robot and device of `settings`."""
    footprint = make_footprint(settings.robot)
    if footprint.corners is not None:
        _LOG.warning(
            "robot.footprint is a polygon: paths are planned for a disc of its width "
            "(radius %g m), and its corners are checked only while driving",
            footprint.half_width,
        )
    radius = footprint.half_width
    return Planner(model, grid_map, settings.planning, robot_radius=radius, device=settings.device)


def plan_queries(
    planner: Planner,
    queries: Sequence[tuple[str, ArrayLike, ArrayLike]],
    sample_count: int | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> list[QueryResult]:
    """Plan `queries` in parallel and return their results in order. Each fails independently.

    Args:
        planner: The planner to use.
        queries: The id, start and goal of each query; points are x, y [m] in the map frame.
        sample_count: The number of paths to sample per query as well, or None for no samples.
        seed: The random seed of the samples.
        progress: Called after each query.
    """

    def plan_query(query: tuple[str, ArrayLike, ArrayLike]) -> QueryResult:
        query_id, start, goal = query
        try:
            plan = planner.plan(start, goal)
            if sample_count is None:
                return QueryResult(query_id, plan, plan.notes)
            samples = planner.sample(start, goal, sample_count, seed)
        except PlanningError as error:
            return QueryResult(query_id, None, [str(error)])
        return QueryResult(query_id, plan, plan.notes, samples)

    results = []
    for result in map_in_parallel(plan_query, queries):
        results.append(result)
        progress("planning", len(results), len(queries))
    return results
