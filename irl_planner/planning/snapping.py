"""Conversion of a demonstrated track into a collision-free lattice path.

Real tracks enter the safety margin and even mapped obstacles, because both maps and poses have
small errors. Snapping repairs them.
"""

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.grid import Grid
from irl_planner.core.paths import resample_path
from irl_planner.kernels.geometry.track_distance import compute_track_distance
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.search import cheapest_path
from irl_planner.planning.free_space import FreeSpace

MAX_SNAP_DISTANCE = 10
"""Maximum distance [lattice cells] of a snapped path from its track."""


def compute_distance_raster(points: Floats, lattice: Grid) -> Floats:
    """Return the float32 distance [cells] of each cell of `lattice` from the track `points`.

    `points` is (N, 2) in the map frame [m].
    """
    track = lattice.to_cells(resample_path(points, lattice.resolution / 2))
    return compute_track_distance(track, *lattice.shape)


def snap_to_lattice(space: FreeSpace, points: Floats) -> Ints | None:
    """Return the (M, 2) rows and columns of the lattice path along (N, 2) map-frame `points` [m].

    The result is None if `space` has no such path within `MAX_SNAP_DISTANCE` of the points.
    """
    lattice = space.lattice_grid
    points = resample_path(points, lattice.resolution)
    window = lattice.find_window_around(points, MAX_SNAP_DISTANCE * lattice.resolution)
    crop = lattice.crop_window(window)
    regions = space.regions[window]
    if not regions.size:
        return None
    track_regions = regions[crop.to_indices(points)]
    if not track_regions.any():
        return None

    distance = compute_distance_raster(points, crop)
    main_region = np.bincount(track_regions[track_regions > 0]).argmax()
    is_usable = (regions == main_region) & (distance <= MAX_SNAP_DISTANCE)
    usable_cells = np.argwhere(is_usable)
    start, goal = (
        usable_cells[np.argmin(np.hypot(*(usable_cells + 0.5 - endpoint[::-1]).T))]
        for endpoint in crop.to_cells(points[[0, -1]])
    )
    tracking_cost = (1 + distance**2)[..., None]
    moves = np.where(is_usable, space.moves[window], 0)
    search_result = cheapest_path(Lattice(tracking_cost, moves), Query(start, goal))
    if search_result is None:
        return None
    cells, _ = search_result
    return cells + np.array([window[0].start, window[1].start])
