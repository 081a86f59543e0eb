"""The specification of a model's features, and their computation on a map."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.model.features.proximity import (
    CUTOFF_FACTOR,
    compute_layer_proximity,
    compute_wall_proximity,
)
from irl_planner.model.features.rasters import blur_raster, compute_blur_support, resample_raster

# Defaults for the fields of `FeatureSpec` with the same names [lattice cells].
_WALL_RANGES = (1, 2, 4, 8, 16)
_LAYER_RANGES = (2, 4, 8)
_BLUR_RADII = (2, 8)


class Feature(NamedTuple):
    """The description of one feature raster."""

    name: str
    scale: float
    """Distance [m] over which the feature varies; 0 for an unfiltered layer."""
    is_directional: bool = False
    """Whether directional features are derived from its spatial gradient."""


@dataclass(frozen=True)
class FeatureSpec:
    """Defines a model's features: rasters with values in 0..1 that rotate with the map.

    The fields are stored under 'recipe' in model.json.
    """

    resolution: float
    """Side of a lattice cell [m]."""
    robot_radius: float
    """Radius [m] of the robot, from whose perimeter wall proximity is measured."""
    layers: tuple[str, ...]
    """Names of the map layers that are read."""
    wall_ranges: tuple[float, ...]
    """Decay lengths [m] of the wall proximity features."""
    layer_ranges: tuple[float, ...]
    """Decay lengths [m] of each layer's proximity features."""
    blur_radii: tuple[float, ...]
    """Standard deviations [m] of the blurs of the obstacles and of each layer."""

    @classmethod
    def make_default(
        cls, resolution: float, robot_radius: float, layers: Iterable[str] = ()
    ) -> "FeatureSpec":
        """Return the specification whose lengths are `resolution` [m] times powers of two."""

        def to_metres(cell_counts: tuple[int, ...]) -> tuple[float, ...]:
            return tuple(round(cell_count * resolution, 6) for cell_count in cell_counts)

        return cls(
            resolution,
            robot_radius,
            tuple(sorted(layers)),
            wall_ranges=to_metres(_WALL_RANGES),
            layer_ranges=to_metres(_LAYER_RANGES),
            blur_radii=to_metres(_BLUR_RADII),
        )

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The features, in the channel order of `compute_features`."""
        features = [
            Feature(f"wall_within_{r:g}m", r, is_directional=r in self.blur_radii)
            for r in self.wall_ranges
        ]
        features += [
            Feature(f"obstacles_over_{r:g}m", r, is_directional=True) for r in self.blur_radii
        ]
        for layer in self.layers:
            features.append(Feature(layer, 0.0))
            features += [
                Feature(f"{layer}_over_{r:g}m", r, is_directional=True) for r in self.blur_radii
            ]
            features += [Feature(f"{layer}_within_{r:g}m", r) for r in self.layer_ranges]
        return tuple(features)

    @property
    def names(self) -> list[str]:
        """The feature names, in the channel order of `compute_features`."""
        return [feature.name for feature in self.features]

    @property
    def raw_layer_channels(self) -> list[int]:
        """The indices of the features that are unfiltered layers."""
        return [index for index, feature in enumerate(self.features) if not feature.scale]

    @property
    def influence_radius(self) -> float:
        """Maximum distance [m] at which a change to the map affects a cell's features."""
        max_range = max(self.wall_ranges + self.layer_ranges)
        proximity_support = self.robot_radius + CUTOFF_FACTOR * max_range
        blur_support = compute_blur_support(max(self.blur_radii))
        return max(proximity_support, blur_support) + 2 * self.resolution

    def check_layers(self, grid_map: GridMap) -> None:
        """Raise `InputError` if `grid_map` lacks any of `layers`."""
        if missing := [layer for layer in self.layers if layer not in grid_map.layers]:
            raise InputError(
                f"{grid_map.name} lacks the layer {', '.join(map(repr, missing))} that the model "
                f"requires (available: {', '.join(grid_map.layers) or 'none'}); "
                f"put layers/{missing[0]}.png beside the map's YAML file"
            )

    def compute_features(self, grid_map: GridMap, lattice: Grid) -> Floats:
        """Return the (feature_count, rows, columns) float32 features of `grid_map` on `lattice`.

        `lattice` is the map's grid at `resolution`, or a crop of it.
        """
        self.check_layers(grid_map)
        full_lattice = grid_map.grid.to_resolution(self.resolution)
        context = full_lattice.crop_window(
            full_lattice.find_window_around(lattice.compute_corners(), self.influence_radius)
        )
        map_crop = grid_map.crop_window(
            grid_map.grid.find_window_around(context.compute_corners(), self.resolution)
        )
        radii_cells = [radius / self.resolution for radius in self.blur_radii]

        features = compute_wall_proximity(map_crop, context, self.robot_radius, self.wall_ranges)
        obstacles = resample_raster(map_crop.blocked, map_crop.grid, context)
        features += [blur_raster(obstacles, radius) for radius in radii_cells]
        for layer in self.layers:
            raster = resample_raster(map_crop.layers[layer], map_crop.grid, context)
            features.append(raster)
            features += [blur_raster(raster, radius) for radius in radii_cells]
            features += compute_layer_proximity(raster, self.resolution, self.layer_ranges)
        window = context.find_subgrid_window(lattice)
        return np.stack([feature[window] for feature in features], dtype=np.float32)
