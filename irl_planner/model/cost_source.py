"""The interface through which a planner obtains its cost."""

from typing import Protocol

from irl_planner.core.cost_field import CostField
from irl_planner.core.grid_map import GridMap


class CostSource(Protocol):
    """A learned model or a geometric baseline."""

    @property
    def robot_radius(self) -> float:
        """Radius [m] of the robot that the cost is intended for."""

    def knows_site(self, grid_map: GridMap) -> bool:
        """Return whether `grid_map` shows a site that the cost was trained on."""

    def compute_cost_field(self, grid_map: GridMap, site: bool = False) -> CostField:
        """Return the cost on `grid_map`; if `site`, add the best-matching site's residual."""
