"""Ground segmentation of a point cloud's lowest returns, and interpolation of the ground surface.

This is a progressive morphological filter: the raster of lowest returns is opened with windows of
increasing size. A cell that an opening lowers by more than drivable ground can rise is an object.
"""

import math

import numpy as np
from scipy import ndimage

from irl_planner.config.terrain import TerrainSettings
from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.geometry.ground import relax_surface, remove_low_outliers

_MAX_OBJECT_WIDTH = 40.0  # [m], which is also the largest window
_MIN_REFERENCE_AREA = 25.0  # [m²] from which a smooth region is accepted as ground on its own


def get_max_rise_per_cell(cell_size: float, settings: TerrainSettings) -> float:
    """Return the height [m] that ground at `settings.max_slope` gains over `cell_size` [m]."""
    return math.tan(math.radians(settings.max_slope)) * cell_size


def find_ground_cells(min_heights: Floats, cell_size: float, settings: TerrainSettings) -> Bools:
    """Return the mask of the cells whose lowest return is ground.

    Args:
        min_heights: (rows, columns) height [m] of each cell's lowest return; inf if it has none.
        cell_size: Side [m] of a cell.
        settings: Gives `max_step`, `max_slope` and `max_gap`.
    """
    max_step = settings.max_step
    max_rise = get_max_rise_per_cell(cell_size, settings)
    min_heights = remove_low_outliers(min_heights, max_step, max_rise)
    is_empty = np.isinf(min_heights)
    is_ground = ~is_empty
    previous_opened = min_heights
    radius = 1  # [cells]
    while 2 * radius * cell_size <= _MAX_OBJECT_WIDTH and radius < max(min_heights.shape):
        eroded = ndimage.minimum_filter(min_heights, 2 * radius + 1)
        # A window centred on an empty cell could cover only the edge of a ceiling and preserve it.
        eroded[is_empty] = -np.inf
        opened = ndimage.maximum_filter(eroded, 2 * radius + 1)
        is_ground &= previous_opened <= opened + (max_step + max_rise * max(radius / 2, 1))
        is_ground &= min_heights <= opened + (max_step + max_rise * radius)
        previous_opened = opened
        radius *= 2
    return is_ground & ~_find_elevated_regions(min_heights, is_ground, cell_size, settings)


def interpolate_surface(heights: Floats, is_known: Bools) -> Floats:
    """Return the float32 raster that equals `heights` where `is_known` and is smooth elsewhere.

    The other cells are a membrane (harmonic) interpolation, solved from coarse to fine. The result
    is 0 if no cell is known.
    """
    if is_known.all() or not is_known.any():
        return np.where(is_known, heights, 0).astype(np.float32)
    counts = _sum_2x2_blocks(is_known.astype(np.float32))
    means = _sum_2x2_blocks(np.where(is_known, heights, 0)) / np.maximum(counts, 1)
    upsampled = interpolate_surface(means, counts > 0).repeat(2, axis=0).repeat(2, axis=1)
    row_count, column_count = is_known.shape
    surface = np.where(is_known, heights, upsampled[:row_count, :column_count]).astype(np.float32)
    relax_surface(surface, is_known)
    return surface


def close_gaps(is_ground: Bools, cell_size: float, settings: TerrainSettings) -> Bools:
    """Return the mask `is_ground` with its gaps of up to `settings.max_gap` [m] filled.

    This is a morphological closing on cells of `cell_size` [m], so the outline is preserved.
    """
    radius = max(1, round(settings.max_gap / cell_size / 2))
    closed = ndimage.grey_closing(np.pad(is_ground, radius), 2 * radius + 1, mode="constant")
    return np.asarray(closed[radius:-radius, radius:-radius])


def compute_edge_heights(surface: Floats) -> Floats:
    """Return each cell's maximum height difference [m] from its four neighbours in `surface`."""
    padded = np.pad(surface, 1, mode="edge")
    x_steps = np.abs(np.diff(padded[1:-1], axis=1))
    y_steps = np.abs(np.diff(padded[:, 1:-1], axis=0))
    return np.asarray(
        np.maximum.reduce([x_steps[:, 1:], x_steps[:, :-1], y_steps[1:], y_steps[:-1]])
    )


def _find_elevated_regions(
    min_heights: Floats, is_ground: Bools, cell_size: float, settings: TerrainSettings
) -> Bools:
    """Return the mask of the cells that lie above the surface through the large ground regions.

    These are false positives of the filter, such as a desk or a ceiling over an occluded floor.
    """
    max_rise = get_max_rise_per_cell(cell_size, settings)
    is_smooth = compute_edge_heights(interpolate_surface(min_heights, is_ground)) <= 2 * max_rise
    labels, _ = ndimage.label(is_smooth & close_gaps(is_ground, cell_size, settings))
    areas = np.bincount(labels.ravel()) * cell_size**2
    areas[0] = 0.0  # label 0 is the background
    is_reference = is_ground & (areas >= min(areas.max(), _MIN_REFERENCE_AREA))[labels]
    reference_surface = interpolate_surface(min_heights, is_reference)
    return np.asarray(min_heights > reference_surface + settings.max_step + 3 * max_rise)


def _sum_2x2_blocks(raster: Floats) -> Floats:
    even = np.pad(raster, [(0, size % 2) for size in raster.shape])
    return np.asarray(even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2])
