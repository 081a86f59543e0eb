"""An occupancy grid with additional feature layers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid, Window

# Occupancy values, as in nav_msgs/OccupancyGrid.
FREE = 0
OCCUPIED = 100
UNKNOWN = -1

OCCUPIED_THRESHOLD = 65
"""The lowest occupancy value that counts as an obstacle, as in Nav2's map_saver."""


@dataclass(frozen=True, eq=False)
class GridMap:
    """Occupancy and layers on one grid. Do not modify the arrays: results are cached per map."""

    grid: Grid
    occupancy: Ints
    """(rows, columns) int8 as in nav_msgs/OccupancyGrid: 0 free to 100 occupied, -1 unknown."""
    layers: Mapping[str, Floats] = field(default_factory=dict)
    """(rows, columns) float32 rasters in 0..1 by name, such as grass, people or slope."""
    name: str = "map"
    """The source file or topic, for messages."""

    def __post_init__(self) -> None:
        if not (
            np.isfinite([self.grid.resolution, *self.grid.origin]).all()
            and self.grid.resolution > 0
        ):
            raise InputError(
                f"{self.name}: resolution is {self.grid.resolution} and origin is "
                f"{self.grid.origin}; expected finite values and a resolution above 0"
            )
        for label, raster in (("occupancy", self.occupancy), *self.layers.items()):
            if raster.shape != self.grid.shape or not raster.size:
                raise InputError(
                    f"{self.name}: '{label}' has shape {raster.shape}; "
                    f"expected a non-empty raster of the grid's shape {self.grid.shape}"
                )
        for label, raster in self.layers.items():
            if not np.isfinite(raster).all():
                raise InputError(
                    f"{self.name}: layer '{label}' contains NaN or inf; expected values in 0..1"
                )

    @cached_property
    def blocked(self) -> Bools:
        """The (rows, columns) mask of occupied and unknown cells, which no footprint may touch."""
        return (self.occupancy < FREE) | (self.occupancy >= OCCUPIED_THRESHOLD)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 hash of the grid, the occupancy and the layers."""
        digest = hashlib.sha256(repr((self.grid, list(self.layers))).encode())
        for raster in (self.occupancy, *self.layers.values()):
            digest.update(raster.tobytes())
        return digest.hexdigest()

    def crop_window(self, window: Window) -> "GridMap":
        """Return the submap in `window`. Its cells keep their map-frame positions."""
        layers = {name: raster[window] for name, raster in self.layers.items()}
        return replace(
            self,
            grid=self.grid.crop_window(window),
            occupancy=self.occupancy[window],
            layers=layers,
        )
