"""Small maps and models for tests, and a clearance oracle that shares no code with the planner."""

import numpy as np
import torch
from scipy.spatial import KDTree

from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.model.costs.factory import make_untrained_cost
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.model import Model


def make_room(size=(10, 6), boxes=(), resolution=0.1, origin=(0.0, 0.0, 0.0), **layers):
    """Return the map of a room of `size` [m], enclosed by walls 0.2 m thick.

    `boxes`, the obstacles, and each of `layers` are lists of (left, bottom, right, top) rectangles,
    in metres from the room's corner.
    """
    grid = Grid((round(size[1] / resolution), round(size[0] / resolution)), resolution, origin)
    y, x = (np.indices(grid.shape) + 0.5) * resolution

    def rasterise_boxes(rectangles):
        mask = np.zeros(grid.shape, bool)
        for left, bottom, right, top in rectangles:
            mask |= (x > left) & (y > bottom) & (x < right) & (y < top)
        return mask

    walls = ~rasterise_boxes([(0.2, 0.2, size[0] - 0.2, size[1] - 0.2)])
    occupancy = np.where(walls | rasterise_boxes(boxes), 100, 0).astype(np.int8)
    rasters = {
        name: rasterise_boxes(rectangles).astype(np.float32) for name, rectangles in layers.items()
    }
    return GridMap(grid, occupancy, rasters, "room")


def make_demonstration(grid_map, waypoints, name="demo"):
    """Return a demonstration on `grid_map` along the polyline through (N, 2) `waypoints` [m]."""
    points = resample_path(np.array(waypoints, float), 0.05)
    return Demonstration(name, name, points, grid_map, grid_map)


def make_random_model(cost_type="net", layers=(), resolution=0.1, seed=0):
    """Return a model of `cost_type` with Gaussian noise added to every weight."""
    torch.manual_seed(seed)
    cost_model = make_untrained_cost(cost_type, FeatureSpec.make_default(resolution, 0.2, layers))
    with torch.no_grad():
        for parameter in cost_model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    return Model(cost_model)


def measure_clearance(grid_map, path):
    """Return the distance [m] to the nearest blocked square at every centimetre of `path`."""
    cells = grid_map.grid.to_cells(resample_path(path, 0.01))
    centres = np.argwhere(np.pad(grid_map.blocked, 1, constant_values=True))[:, ::-1] - 0.5
    _, nearest = KDTree(centres).query(cells, k=8)
    axis_distances = np.maximum(np.abs(cells[:, None] - centres[nearest]) - 0.5, 0)
    return np.linalg.norm(axis_distances, axis=2).min(axis=1) * grid_map.grid.resolution
