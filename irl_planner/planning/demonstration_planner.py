"""Planning between the endpoints of demonstrations."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

from irl_planner.config.planning import PlanningSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import PlanningError
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.model.cost_source import CostSource
from irl_planner.planning.planner import Planner

# One planner for a demonstration's map and one for its site's. Each holds a whole cost field.
_PLANNER_CACHE_SIZE = 2


class DemonstrationPlanner:
    """Plans on the CPU. Consecutive demonstrations on the same map reuse one `Planner`."""

    def __init__(
        self,
        model: CostSource,
        settings: PlanningSettings | None = None,
        robot_radius: float | None = None,
    ) -> None:
        make_planner = partial(
            Planner, model, settings=settings, robot_radius=robot_radius, device="cpu"
        )
        self.get_planner = lru_cache(_PLANNER_CACHE_SIZE)(make_planner)
        """Return the cached `Planner` for a `GridMap`."""

    def __call__(self, demonstration: Demonstration) -> Floats | None:
        """Return the (N, 2) map-frame plan [m] for `demonstration`, or None if planning fails."""
        return _plan_between_endpoints(self.get_planner(demonstration.map), demonstration)

    def plan_all(self, demonstrations: Iterable[Demonstration]) -> Iterator[Floats | None]:
        """Yield the plan or None for each of `demonstrations` in order, planning in parallel."""
        jobs = ((self.get_planner(demo.map), demo) for demo in demonstrations)
        return map_in_parallel(lambda job: _plan_between_endpoints(*job), jobs)


def _plan_between_endpoints(planner: Planner, demonstration: Demonstration) -> Floats | None:
    try:
        return planner.plan(demonstration.points[0], demonstration.points[-1]).path
    except PlanningError:
        return None
