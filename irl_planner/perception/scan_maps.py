"""Occupancy maps for training, built or updated from the laser scans along one demonstration.

A track is an (N, 4) array of x, y [m], yaw [rad] and time [s]. Functions that need only its
positions accept any (N, >=2) array.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, OCCUPIED_THRESHOLD, UNKNOWN, GridMap
from irl_planner.core.limits import MAP_CELLS
from irl_planner.core.paths import (
    TIME,
    YAW,
    compute_arc_lengths,
    compute_moving_average,
    resample_path,
)
from irl_planner.kernels.geometry.scan_mapping import (
    align_scans,
    compute_extent,
    count_passes,
    count_returns,
)

_WALL_TOLERANCE = 0.25  # [m] of pose error; a return this near a mapped obstacle is that obstacle
# Rays graze walls and miss thin legs, so one return outweighs this many passing rays.
_RETURN_WEIGHT = 3.0
_MIN_VISIBLE_WALL_LENGTH = 3.0  # [m] of mapped wall that is needed to measure agreement
_DRIFT_SMOOTHING_LENGTH = 1.0  # [m] of path over which the drift correction is averaged


@dataclass(frozen=True)
class ScanKeyframe:
    """One planar scan, in the robot's frame at `time` [s]."""

    time: float
    origin: Floats
    """(2,) position [m] of the sensor."""
    rays: Floats
    """(N, 3) float32 in order of bearing: x, y [m] of the end, and 1 for a return or else 0."""


def build_map_from_scans(
    scans: Sequence[ScanKeyframe],
    scan_poses: Floats,
    track: Floats,
    settings: SourceSettings,
    name: str,
) -> tuple[GridMap, Floats]:
    """Build an occupancy map by scan matching, and remove the odometry drift from `track`.

    Args:
        scans: K scans in time order.
        scan_poses: (K, 3) x, y [m] and yaw [rad] of the robot at each scan, from odometry.
        track: (N, 4) track of the demonstration, in the same frame.
        settings: Gives `scan_cell_size`, `sensor_range` and `body_radius`.
        name: The name of the map.

    Returns:
        The map, and the (N, 4) corrected track in its frame.
    """
    grid = make_grid_around(track, settings.sensor_range, settings.scan_cell_size, name)
    rays, offsets, origins, cell_poses = _to_kernel_inputs(scans, scan_poses, grid)
    aligned_poses = align_scans(rays, offsets, cell_poses, *grid.shape)
    corrections = (aligned_poses - cell_poses) * (grid.resolution, grid.resolution, 1)
    track = _correct_drift(track, [scan.time for scan in scans], corrections)

    # Indoors the rays cover a small part of the grid, and the steps below take time per cell.
    min_corner, max_corner = compute_extent(rays, offsets, aligned_poses)
    covered_points = np.vstack([grid.to_world([min_corner, max_corner]), track[:, :2]])
    rows, columns = grid.find_window_around(covered_points, 2 * settings.body_radius)
    grid = grid.crop_window((rows, columns))
    aligned_poses = aligned_poses - (columns.start, rows.start, 0)

    is_occupied, returns, passes = _accumulate_rays(rays, offsets, origins, aligned_poses, grid)
    is_free = ~is_occupied & (passes > _RETURN_WEIGHT * returns)
    # A morphological closing fills the gaps between diverging rays.
    is_free |= ~_dilate_mask(~_dilate_mask(is_free, 1), 1) & (returns == 0)
    occupancy = np.full(grid.shape, UNKNOWN, np.int8)
    occupancy[is_free] = FREE
    occupancy[is_occupied] = OCCUPIED
    grid_map = mark_track_free(GridMap(grid, occupancy, name=name), track, settings)
    return crop_unknown_margin(grid_map), track


def compare_scans_with_map(
    scans: Sequence[ScanKeyframe], scan_poses: Floats, grid_map: GridMap
) -> tuple[Bools, float]:
    """Compare `scans`, taken at the (K, 3) map-frame `scan_poses`, with `grid_map`.

    Returns:
        The (rows, columns) mask of the cells that the scans repeatedly show as occupied, and the
        agreement: the fraction of the visible mapped wall cells that gave returns, or 1 if too
        few are visible.
    """
    grid = grid_map.grid
    rays, offsets, origins, cell_poses = _to_kernel_inputs(scans, scan_poses, grid)
    is_occupied, returns, passes = _accumulate_rays(rays, offsets, origins, cell_poses, grid)
    is_near_return = _dilate_mask(returns > 0, round(_WALL_TOLERANCE / grid.resolution))
    is_visible_wall = (grid_map.occupancy >= OCCUPIED_THRESHOLD) & (returns + passes > 0)
    is_confirmed = is_near_return[is_visible_wall]
    if len(is_confirmed) * grid.resolution > _MIN_VISIBLE_WALL_LENGTH:
        return is_occupied, float(is_confirmed.mean())
    return is_occupied, 1.0


def add_unmapped_obstacles(
    grid_map: GridMap, is_occupied: Bools, track: Floats, settings: SourceSettings
) -> GridMap:
    """Return `grid_map` with the obstacles of the mask `is_occupied` that it does not contain.

    Cells within `settings.body_radius` of `track` are not marked. If no cell is marked, the
    result is the object `grid_map` itself.
    """
    tolerance_cells = round(_WALL_TOLERANCE / grid_map.grid.resolution)
    swept_cells = _find_swept_cells(track, grid_map.grid, settings.body_radius)
    is_new = is_occupied & ~_dilate_mask(grid_map.blocked, tolerance_cells)
    is_new[swept_cells] = False
    if not is_new.any():
        return grid_map
    # Extend an obstacle that touches a wall through the tolerance band around that wall.
    is_new |= is_occupied & _dilate_mask(is_new, tolerance_cells)
    is_new[swept_cells] = False
    return replace(grid_map, occupancy=np.where(is_new, np.int8(OCCUPIED), grid_map.occupancy))


def mark_track_free(grid_map: GridMap, track: Floats, settings: SourceSettings) -> GridMap:
    """Return a copy of `grid_map` that is free within `settings.body_radius` of `track`."""
    occupancy = grid_map.occupancy.copy()
    occupancy[_find_swept_cells(track, grid_map.grid, settings.body_radius)] = FREE
    return replace(grid_map, occupancy=occupancy)


def crop_unknown_margin(grid_map: GridMap) -> GridMap:
    """Return a copy of `grid_map`, cropped to the bounding box of its known cells."""
    is_known = grid_map.occupancy != UNKNOWN
    rows = np.flatnonzero(is_known.any(axis=1))
    columns = np.flatnonzero(is_known.any(axis=0))
    window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    cropped = grid_map.crop_window(window)
    layers = {name: layer.copy() for name, layer in cropped.layers.items()}
    return replace(cropped, occupancy=cropped.occupancy.copy(), layers=layers)


def make_grid_around(track: Floats, margin: float, cell_size: float, name: str) -> Grid:
    """Return a grid with `cell_size` [m] that extends `margin` [m] beyond `track`.

    `name` names the map in the error for a grid that exceeds the size limit.
    """
    origin = np.floor((track[:, :2].min(axis=0) - margin) / cell_size) * cell_size
    column_count, row_count = np.ceil((track[:, :2].max(axis=0) + margin - origin) / cell_size)
    MAP_CELLS.check_amount(row_count * column_count, name)
    shape = int(row_count), int(column_count)
    return Grid(shape, cell_size, (float(origin[0]), float(origin[1]), 0.0))


def _correct_drift(track: Floats, times: Sequence[float], corrections: Floats) -> Floats:
    """Return `track` plus the (K, 3) pose `corrections` at `times`, interpolated and smoothed."""
    interpolated = np.column_stack(
        [np.interp(track[:, TIME], times, column) for column in corrections.T]
    )
    corrected = track.copy()
    corrected[:, :TIME] += compute_moving_average(
        interpolated, compute_arc_lengths(track), _DRIFT_SMOOTHING_LENGTH
    )
    return corrected


def _dilate_mask(mask: Bools, radius: int) -> Bools:
    """Return `mask` dilated by a square of half-width `radius` [cells], in doubling steps."""
    current_radius = 0
    while current_radius < radius:
        step = min(current_radius + 1, radius - current_radius)
        widened = mask.copy()
        widened[:, step:] |= mask[:, :-step]
        widened[:, :-step] |= mask[:, step:]
        mask = widened.copy()
        mask[step:] |= widened[:-step]
        mask[:-step] |= widened[step:]
        current_radius += step
    return mask


def _to_kernel_inputs(
    scans: Sequence[ScanKeyframe], scan_poses: Floats, grid: Grid
) -> tuple[Floats, Ints, Floats, Floats]:
    """Return the concatenated rays, each scan's offset into them, the origins and the poses.

    All lengths are in cells of `grid`.
    """
    rays = np.concatenate([scan.rays for scan in scans])
    rays *= np.float32(1 / grid.resolution)  # also scales the return flag, which stays positive
    offsets = np.cumsum([0, *(len(scan.rays) for scan in scans)])
    origins = np.array([scan.origin for scan in scans], float) / grid.resolution
    cell_poses = np.column_stack(
        [grid.to_cells(scan_poses[:, :2]), scan_poses[:, YAW] - grid.origin[2]]
    )
    return rays, offsets, origins, cell_poses


def _accumulate_rays(
    rays: Floats, offsets: Ints, origins: Floats, cell_poses: Floats, grid: Grid
) -> tuple[Bools, Floats, Floats]:
    """Return the mask of occupied cells, and each cell's counts of returns and of passing rays.

    Scans taken near a cell send the most rays into it, so they dominate its counts.
    """
    returns = np.zeros(grid.shape, np.float32)
    passes = np.zeros(grid.shape, np.float32)
    scan_marks = np.zeros(grid.shape, np.int32)  # positive where several scans have returns
    count_returns(rays, offsets, cell_poses, returns, scan_marks)
    is_repeated = scan_marks > 0
    count_passes(rays, offsets, origins, cell_poses, is_repeated, passes)
    return is_repeated & (_RETURN_WEIGHT * returns >= passes), returns, passes


def _find_swept_cells(track: Floats, grid: Grid, radius: float) -> tuple[Ints, Ints]:
    """Return the rows and columns of the cells that a disc of `radius` [m] sweeps along `track`."""
    radius_cells = radius / grid.resolution + 0.5
    rows, columns = grid.to_indices(resample_path(track[:, :2], grid.resolution))
    extent = int(radius_cells)
    row_offsets, column_offsets = np.mgrid[-extent : extent + 1, -extent : extent + 1]
    is_in_disc = np.hypot(row_offsets, column_offsets) <= radius_cells
    return (
        (rows[:, None] + row_offsets[is_in_disc]).clip(0, grid.shape[0] - 1),
        (columns[:, None] + column_offsets[is_in_disc]).clip(0, grid.shape[1] - 1),
    )
