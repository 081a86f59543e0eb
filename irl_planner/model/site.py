"""The site residual: a location-specific term of the cost, valid only on its training map."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from irl_planner.core.grid import Grid
from irl_planner.model.fingerprint import Fingerprint

CELLS_PER_ENTRY = 2
"""Side of one entry of a site's table [lattice cells]."""


@dataclass(frozen=True, eq=False)
class Site:
    """A table of harmonics over the training area, which is added to the feature cost's."""

    name: str
    fingerprint: Fingerprint
    table: Tensor
    """(5, rows, columns) harmonics on `grid`."""

    @property
    def grid(self) -> Grid:
        """The geometry of `table` in the map frame."""
        return make_table_grid(self.fingerprint)

    def sample_harmonics(self, lattice: Grid) -> Tensor:
        """Return the (5, rows, columns) residual on `lattice`, which is 0 outside the table."""
        return resample_harmonics(self.table, self.grid, lattice)


def make_table_grid(fingerprint: Fingerprint) -> Grid:
    """Return the grid of the site table that covers `fingerprint`."""
    return fingerprint.grid.to_resolution(CELLS_PER_ENTRY * fingerprint.grid.resolution)


def resample_harmonics(harmonics: Tensor, source: Grid, target: Grid) -> Tensor:
    """Interpolate (5, rows, columns) `harmonics` from `source`, and rotate them, to `target`."""
    # The origin of `target` and its two unit points, in the -1..1 coordinates of grid_sample.
    origin, unit_u, unit_v = (
        source.to_cells(target.to_world([(0, 0), (1, 0), (0, 1)])) / source.shape[::-1] * 2 - 1
    )
    v, u = (torch.arange(size, device=harmonics.device) + 0.5 for size in target.shape)
    start, step_u, step_v = harmonics.new_tensor(
        np.array([origin, unit_u - origin, unit_v - origin])
    )
    points = start + u[None, :, None] * step_u + v[:, None, None] * step_v
    values = torch.nn.functional.grid_sample(harmonics[None], points[None], align_corners=False)[0]

    relative_yaw = target.origin[2] - source.origin[2]
    rotation = np.eye(len(harmonics))
    for order in (1, 2):
        cos, sin = math.cos(order * relative_yaw), math.sin(order * relative_yaw)
        block = slice(2 * order - 1, 2 * order + 1)
        rotation[block, block] = [[cos, sin], [-sin, cos]]
    return torch.tensordot(harmonics.new_tensor(rotation), values, dims=1)
