"""Computation of a planner's cost field, and its update after a change to the map."""

import copy
from dataclasses import dataclass
from typing import Protocol

from irl_planner.core.cost_field import CostField
from irl_planner.core.grid_map import GridMap
from irl_planner.model.cost_source import CostSource
from irl_planner.model.model import Model
from irl_planner.model.site import Site
from irl_planner.planning.free_space import find_bounding_window


class FieldBuilder(Protocol):
    """Computes the cost field of a map and keeps it up to date."""

    def compute_field(self, grid_map: GridMap) -> CostField:
        """Return the cost field of `grid_map`."""

    def update_field(self, field: CostField, previous_map: GridMap, grid_map: GridMap) -> CostField:
        """Return the cost field of `grid_map`, given the `field` of `previous_map`.

        `field` is not modified.
        """


@dataclass(frozen=True, eq=False)
class FullFieldBuilder:
    """A `FieldBuilder` for any `CostSource`, which recomputes the whole field on every update."""

    source: CostSource

    def compute_field(self, grid_map: GridMap) -> CostField:
        return self.source.compute_cost_field(grid_map)

    def update_field(self, field: CostField, previous_map: GridMap, grid_map: GridMap) -> CostField:
        return self.compute_field(grid_map)


@dataclass(frozen=True, eq=False)
class IncrementalFieldBuilder:
    """A `FieldBuilder` for a `Model`, which recomputes only the cells that a change affects."""

    model: Model
    site: Site | None
    device: str

    def compute_field(self, grid_map: GridMap) -> CostField:
        return self.model.compute_cost_window(grid_map, self.site, device=self.device)

    def update_field(self, field: CostField, previous_map: GridMap, grid_map: GridMap) -> CostField:
        if grid_map.grid != previous_map.grid:
            return self.compute_field(grid_map)
        self.model.feature_spec.check_layers(grid_map)
        is_changed = grid_map.blocked != previous_map.blocked
        for name in self.model.layers:
            if grid_map.layers[name] is not previous_map.layers[name]:
                is_changed |= grid_map.layers[name] != previous_map.layers[name]
        changed_window = find_bounding_window(is_changed)
        if changed_window is None:
            return field

        corners = grid_map.grid.crop_window(changed_window).compute_corners()
        window = field.grid.find_window_around(corners, self.model.influence_radius)
        patch = self.model.compute_cost_window(grid_map, self.site, window, self.device)
        patched_field = copy.deepcopy(field)
        for name in ("values", "speed", "novelty"):
            raster = getattr(patched_field, name)
            if raster is not None:
                raster[window] = getattr(patch, name)
        return patched_field
