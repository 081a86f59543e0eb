"""Terrain maps from the cloud keyframes of a drive. Used by the bag reader and by the live map."""

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.perception import scan_maps
from irl_planner.perception.cloud_keyframes import CloudKeyframe


def build_terrain_along_track(
    keyframes: list[CloudKeyframe], track: Floats, settings: SourceSettings, name: str
) -> GridMap:
    """Build the map `name` from `keyframes` alone, around an (N, >=2) `track` [m] in their frame.

    The map extends up to `settings.sensor_range` from the track, and is free along the track.
    """
    cell_size = settings.terrain.cell_size
    grid = scan_maps.make_grid_around(track, settings.sensor_range, cell_size, name)
    terrain = _build_terrain(keyframes, grid, settings, name)
    return scan_maps.crop_unknown_margin(scan_maps.mark_track_free(terrain, track, settings))


def build_terrain_on_grid(
    keyframes: list[CloudKeyframe], grid: Grid, settings: SourceSettings, name: str
) -> GridMap:
    """Build the map `name`, with obstacles and terrain layers, from `keyframes` on `grid`.

    The terrain is computed on cells no finer than `settings.terrain.cell_size`, then resampled.
    """
    coarse_grid = grid.to_resolution(max(grid.resolution, settings.terrain.cell_size))
    terrain = _build_terrain(keyframes, coarse_grid, settings, name)
    indices = coarse_grid.to_indices(grid.compute_centres())
    layers = {layer_name: layer[indices] for layer_name, layer in terrain.layers.items()}
    return GridMap(grid, terrain.occupancy[indices], layers, name)


def _build_terrain(
    keyframes: list[CloudKeyframe], grid: Grid, settings: SourceSettings, name: str
) -> GridMap:
    from irl_planner.io.terrain import terrain_map  # SciPy's image filters are slow to import

    clouds = [keyframe.cloud for keyframe in keyframes]
    return terrain_map(
        np.concatenate([cloud.points for cloud in clouds]),
        grid,
        intensity=_concatenate_optional([cloud.intensity for cloud in clouds]),
        colours=_concatenate_optional([cloud.colours for cloud in clouds]),
        viewpoints=np.array([keyframe.pose[:2] for keyframe in keyframes]),
        settings=settings.terrain,
        name=name,
    )


def _concatenate_optional(arrays: list[Floats | None]) -> Floats | None:
    """Return the concatenation of `arrays`, or None if any of them is None."""
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None
