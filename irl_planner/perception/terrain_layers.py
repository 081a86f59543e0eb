"""Slope, roughness, step height and traversability of the ground in a point cloud.

`io.terrain` validates a cloud and calls these functions. `terrain_ground` segments the ground.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from irl_planner.config.terrain import TerrainSettings
from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, UNKNOWN, GridMap
from irl_planner.core.limits import MAP_CELLS
from irl_planner.kernels.geometry.ground import find_lowest_returns, measure_returns
from irl_planner.perception.terrain_ground import (
    close_gaps,
    compute_edge_heights,
    find_ground_cells,
    get_max_rise_per_cell,
    interpolate_surface,
)

_LOG = logging.getLogger(__name__)

LAYER_FULL_SCALE = {"slope": 30.0, "roughness": 0.03, "step_height": 0.3, "obstacle_height": 2.0}
"""The value [degrees or m] that each layer maps to 1. Fixed, so models transfer between clouds."""

_RELATIVE_HEIGHT_RANGE = 4.0  # [m] that the layer `ground_height` spans, centred on the local mean
_MEAN_HEIGHT_WINDOW = 5.0  # [m]: side of the square over which that mean is taken
_PATCH_SIZE = 0.5  # [m]: side of the square over which slope and roughness are measured
_MAX_BLIND_SPOT_RADIUS = 5.0  # [m]
_BLIND_SPOT_RADIUS_FACTOR = 1.5  # radius over the distance to the nearest observed ground
# A cloud is too sparse if doubling the cell size retains this fraction of the non-empty cells.
_SPARSE_CELL_FRACTION = 0.7
_MAX_CELL_SIZE_FACTOR = 32  # limit of that doubling, relative to the setting `cell_size`


@dataclass(frozen=True, eq=False)
class Terrain:
    """Terrain properties in physical units. Each raster is (rows, columns)."""

    grid: Grid
    ground_height: Floats
    """float64 height [m] in the cloud's frame; interpolated where there is no ground return."""
    slope: Floats
    """Inclination of the ground [degrees]."""
    roughness: Floats
    """Root mean square deviation [m] of the ground from a local plane."""
    step_height: Floats
    """Largest height difference [m] to a neighbouring cell, in excess of that due to the slope."""
    obstacle_height: Floats
    """Height [m] above the ground of the highest return that the robot cannot pass under."""
    observed: Bools
    """Whether the cell has a ground return, or lies in a narrow gap between such cells."""
    appearance: dict[str, Floats]
    """The ground's mean `intensity`, `red`, `green` and `blue` in 0..1, if the cloud has them."""


def make_covering_grid(points: Floats, bounds: Floats, cell_size: float, name: str) -> Grid:
    """Return an axis-aligned grid that covers the (N, 3) `points` [m].

    Args:
        points: At least one point; all must be finite.
        bounds: (4,) minimum x, minimum y, maximum x and maximum y [m] of `points`.
        cell_size: The finest resolution [m]. It is doubled while the cloud is too sparse for it.
        name: The name of the cloud, for messages.
    """
    x, y = points[:, 0], points[:, 1]
    lower, upper = bounds[:2], bounds[2:]

    def count_non_empty_cells(size: float) -> int:
        cell_keys = (x - lower[0]) // size * 2.0**26 + (y - lower[1]) // size
        return len(np.unique(cell_keys))

    resolution = cell_size
    while (
        len(points) < np.prod((upper - lower) / resolution)
        and resolution < _MAX_CELL_SIZE_FACTOR * cell_size
    ):
        coarse_count = count_non_empty_cells(2 * resolution)
        if coarse_count < _SPARSE_CELL_FRACTION * count_non_empty_cells(resolution):
            break
        resolution *= 2
    if resolution != cell_size:
        _LOG.info(
            "%s: the cloud is sparse, so the cell size is %g m instead of %g m",
            name,
            resolution,
            cell_size,
        )
    origin = np.floor(lower / resolution) * resolution
    column_count, row_count = np.floor((upper - origin) / resolution) + 1
    MAP_CELLS.check_amount(
        float(column_count) * float(row_count), f"{name} (from {lower} to {upper} m)"
    )
    shape = int(row_count), int(column_count)
    return Grid(shape, resolution, (float(origin[0]), float(origin[1]), 0.0))


def estimate_terrain(
    points: Floats,
    attributes: Floats,
    attribute_names: Sequence[str],
    grid: Grid,
    settings: TerrainSettings,
) -> Terrain:
    """Estimate the terrain on `grid`.

    Args:
        points: (N, 3) finite x, y, z [m], as a C-contiguous float64 array.
        attributes: (N, K) float32 values in 0..1, which are averaged into `Terrain.appearance`.
        attribute_names: The K keys of `Terrain.appearance`.
        grid: The geometry of the rasters, in the frame of `points`.
        settings: The robot's terrain limits.
    """
    x, y, yaw = grid.origin
    resolution = grid.resolution
    # The rasters are float32, so heights are taken relative to the median of a subsample.
    z_offset = float(np.median(points[:: 1 + len(points) // 1000, 2])) if len(points) else 0.0
    grid_frame = np.array([x, y, math.cos(yaw) / resolution, math.sin(yaw) / resolution, z_offset])

    lowest_returns = find_lowest_returns(points, grid_frame, *grid.shape)
    is_ground = find_ground_cells(lowest_returns, resolution, settings)
    lower_envelope = interpolate_surface(lowest_returns, is_ground)
    patch_size = _to_window_size(_PATCH_SIZE, grid)
    planes = np.dstack([lower_envelope, *_compute_gradient(lower_envelope, patch_size)])

    # Heights in the statistics are relative to `planes`. Returns within the band count as ground.
    max_rise = get_max_rise_per_cell(resolution, settings)
    ground_band = max(settings.max_step, max_rise)
    statistics = measure_returns(
        points, attributes, grid_frame, planes, ground_band, settings.robot_height
    )
    max_height, point_counts, *sums = np.moveaxis(statistics, 2, 0)
    means = [total / np.maximum(point_counts, 1) for total in sums]
    mean_height, mean_squared_height, *attribute_means = means

    # Returns from the base of a wall or of a bush do not sample the ground's shape.
    is_bare_ground = is_ground & (point_counts > 0) & (max_height <= ground_band)
    ground = lower_envelope + interpolate_surface(mean_height, is_bare_ground)
    squared_deviation = (ground - ndimage.uniform_filter(ground, patch_size, mode="nearest")) ** 2
    variance = _compute_patch_mean(
        squared_deviation + mean_squared_height - mean_height**2, is_bare_ground, patch_size
    )
    gradient_norm = np.hypot(*_compute_gradient(ground, patch_size))
    edge_heights = compute_edge_heights(lower_envelope)
    height_above_ground = np.maximum(max_height - (ground - lower_envelope), 0)
    return Terrain(
        grid=grid,
        ground_height=ground.astype(float) + z_offset,
        slope=np.degrees(np.arctan(gradient_norm / resolution)),
        roughness=np.sqrt(np.maximum(variance, 0)),
        step_height=edge_heights - np.minimum(ndimage.grey_opening(edge_heights, 5), max_rise),
        obstacle_height=np.where(max_height > 0, height_above_ground, 0),
        observed=close_gaps(is_ground, resolution, settings),
        appearance={
            name: interpolate_surface(mean, is_bare_ground)
            for name, mean in zip(attribute_names, attribute_means, strict=True)
        },
    )


def build_terrain_map(
    terrain: Terrain, viewpoints: Floats | None, settings: TerrainSettings, name: str
) -> GridMap:
    """Classify the cells of `terrain` by the limits in `settings`, and scale its layers to 0..1.

    The enclosed blind spots below the (M, 2) sensor positions `viewpoints` [m] count as observed.
    """
    grid = terrain.grid
    # At a coarse resolution, a step is indistinguishable from a slope with the same rise per cell.
    max_step = max(settings.max_step, get_max_rise_per_cell(grid.resolution, settings))
    is_impassable = (terrain.slope > settings.max_slope) | (terrain.step_height > max_step)
    is_obstacle = terrain.obstacle_height > max_step
    is_observed = terrain.observed
    if viewpoints is not None:
        is_blind_spot = _find_blind_spots(terrain, is_obstacle, np.reshape(viewpoints, (-1, 2)))
        is_observed = is_observed | is_blind_spot
    is_obstacle |= is_observed & is_impassable
    occupancy = np.select([is_obstacle, is_observed], [OCCUPIED, FREE], UNKNOWN).astype(np.int8)

    layers = {key: getattr(terrain, key) / scale for key, scale in LAYER_FULL_SCALE.items()}
    height = terrain.ground_height
    mean_height = ndimage.uniform_filter(height, _to_window_size(_MEAN_HEIGHT_WINDOW, grid))
    relative_height = np.where(is_observed, height - mean_height, 0.0)
    layers["ground_height"] = 0.5 + relative_height / _RELATIVE_HEIGHT_RANGE
    # The features blur the layers, so these are extrapolated beyond the free cells. Otherwise the
    # border of unknown space would appear flatter and smoother than the rest, and attract plans.
    for key in ("slope", "step_height"):
        layers[key] = interpolate_surface(layers[key], occupancy == FREE)
    layers |= {"unobserved": ~is_observed, **terrain.appearance}
    layers = {key: np.clip(layer, 0, 1).astype(np.float32) for key, layer in layers.items()}
    return GridMap(grid, occupancy, layers, name)


def _to_window_size(length: float, grid: Grid) -> int:
    """Return an odd number of cells, at least 3, that spans about `length` [m]."""
    return max(3, 2 * int(length / grid.resolution / 2) + 1)


def _compute_gradient(heights: Floats, patch_size: int) -> list[Floats]:
    """Return the derivatives [m per cell] along u and v, averaged over `patch_size` cells."""
    derivatives = (
        np.gradient(heights, axis=axis) if heights.shape[axis] > 1 else np.zeros_like(heights)
        for axis in (1, 0)
    )
    return [ndimage.uniform_filter(derivative, patch_size) for derivative in derivatives]


def _compute_patch_mean(values: Floats, is_known: Bools, patch_size: int) -> Floats:
    """Return the local mean of the known `values`, interpolated where a patch contains none."""
    weights = ndimage.uniform_filter(is_known.astype(np.float32), patch_size)
    means = ndimage.uniform_filter(values * is_known, patch_size) / np.maximum(weights, 1e-3)
    return interpolate_surface(means, weights > 1e-3)


def _find_blind_spots(terrain: Terrain, is_obstacle: Bools, viewpoints: Floats) -> Bools:
    """Return the unobserved disc around each viewpoint that ground and obstacles enclose."""
    grid = terrain.grid
    is_gap = ~terrain.observed & ~ndimage.binary_dilation(is_obstacle, iterations=2)
    labels, _ = ndimage.label(is_gap)
    # Label 0 is no gap, and a gap that touches the border of the raster is not enclosed.
    excluded_labels = np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    is_enclosed = ~np.isin(labels[grid.to_indices(viewpoints)], excluded_labels)
    is_blind_spot = np.zeros_like(is_obstacle)
    for viewpoint in viewpoints[grid.contains_points(viewpoints) & is_enclosed]:
        window = grid.find_window_around(viewpoint, _MAX_BLIND_SPOT_RADIUS)
        distances = np.linalg.norm(grid.crop_window(window).compute_centres() - viewpoint, axis=-1)
        ground_distance = distances[terrain.observed[window]].min(initial=np.inf)
        radius = min(_BLIND_SPOT_RADIUS_FACTOR * ground_distance, _MAX_BLIND_SPOT_RADIUS)
        is_same_gap = labels[window] == labels[grid.to_indices(viewpoint)]
        is_blind_spot[window] |= (distances <= radius) & is_same_gap
    return is_blind_spot
