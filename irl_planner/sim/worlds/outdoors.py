"""Generates undulating terrain with mounds, rubble and trees, mapped from a point cloud."""

import math

import numpy as np
from scipy import ndimage

from irl_planner.core.arrays import Floats
from irl_planner.sim.worlds.canvas import Canvas
from irl_planner.sim.worlds.world import World

_MAX_GOOD_SLOPE = 12.0  # [degrees]; steeper ground is bad ground, as is all rubble

_AREA_PER_MOUND = 75.0  # [m²]
_MOUND_RADIUS_RANGE = (1.6, 2.6)  # [m]
_MOUND_SLOPE_RANGE = (17.0, 24.0)  # [degrees] at the steepest point

_AREA_PER_RUBBLE_PATCH = 75.0  # [m²]
_RUBBLE_DIAMETER_RANGE = (2.0, 4.0)  # [m]
_MAX_RUBBLE_HEIGHT = 0.08  # [m]

_UNDULATION_AMPLITUDE = 0.15  # [m]
_UNDULATION_WAVELENGTH = 20.0  # [m]

_AREA_PER_TREE = 110.0  # [m²]
_TRUNK_RADIUS = 0.2  # [m]
_CANOPY_RADIUS = 1.8  # [m]
_CANOPY_BOTTOM = 2.3  # [m] above the ground
_CANOPY_TOP = 3.5  # [m] above the ground

_GROUND_POINT_DENSITY = 500  # [1/m²]
_POINTS_PER_TREE = 4000
_POINT_NOISE_STD = 0.005  # [m]


def build_terrain_world(canvas: Canvas) -> World:
    """Generate a point cloud of terrain on `canvas`, and map it with `io.terrain`.

    The world's bad ground comes from the ground-truth surface, not from the map.
    """
    from irl_planner.io.terrain import terrain_map  # the other worlds do not need Numba

    rng, grid = canvas.rng, canvas.grid
    half_size = np.divide(canvas.size, 2)
    area = math.prod(canvas.size)

    def sample_positions(area_per_object: float) -> Floats:
        return rng.uniform(-half_size, half_size, (round(area / area_per_object), 2))

    heights = _sample_ground_heights(canvas, sample_positions(_AREA_PER_MOUND))
    slopes = np.degrees(np.arctan(np.hypot(*np.gradient(heights, grid.resolution))))
    rubble = np.zeros(grid.shape, bool)
    for centre in sample_positions(_AREA_PER_RUBBLE_PATCH):
        length, width = rng.uniform(*_RUBBLE_DIAMETER_RANGE, 2)
        canvas.fill_ellipse(rubble, canvas.make_box(centre, length, width, rng.uniform(0, 3)), True)

    trees = [
        _sample_tree_points(rng) + np.append(position, 0)
        for position in sample_positions(_AREA_PER_TREE)
    ]
    ground_point_count = round(area * _GROUND_POINT_DENSITY)
    ground_points = rng.uniform([*-half_size, 0], [*half_size, 0], (ground_point_count, 3))
    cloud = np.vstack([ground_points, *trees])
    cloud[:, :2] = canvas.to_map(cloud[:, :2])
    cells = (grid.to_cells(cloud[:, :2])[:, ::-1] - 0.5).T
    cloud[:, 2] += ndimage.map_coordinates(heights, cells, order=1, mode="nearest")
    rubble_heights = rng.uniform(0, _MAX_RUBBLE_HEIGHT, len(cloud))
    cloud[:, 2] += np.where(rubble[grid.to_indices(cloud[:, :2])], rubble_heights, 0.0)
    cloud += rng.normal(0, _POINT_NOISE_STD, cloud.shape)
    grid_map = terrain_map(cloud, grid, name=canvas.name)
    return World(grid_map, bad_ground=rubble | (slopes > _MAX_GOOD_SLOPE), cloud=cloud)


def _sample_ground_heights(canvas: Canvas, mound_centres: Floats) -> Floats:
    """Return the (rows, columns) heights [m] of the ground, without rubble."""
    rng = canvas.rng
    positions = canvas.frame.to_local(canvas.grid.compute_centres())
    phases = positions * math.tau / _UNDULATION_WAVELENGTH + rng.uniform(0, math.tau, 2)
    mound_heights = np.zeros(canvas.grid.shape)
    for centre in mound_centres:
        radius = rng.uniform(*_MOUND_RADIUS_RANGE)
        slope = math.radians(rng.uniform(*_MOUND_SLOPE_RANGE))
        radial_fraction = np.minimum(np.linalg.norm(positions - centre, axis=-1) / radius, 1)
        profile = math.tan(slope) * radius / math.pi * (1 + np.cos(math.pi * radial_fraction))
        mound_heights = np.maximum(mound_heights, profile)
    return np.asarray(mound_heights + _UNDULATION_AMPLITUDE * np.sin(phases).sum(axis=-1))


def _sample_tree_points(rng: np.random.Generator) -> Floats:
    """Return (N, 3) points [m] of a trunk and its canopy, relative to the base of the trunk."""
    heights = rng.uniform(0, _CANOPY_TOP, _POINTS_PER_TREE)
    canopy_radii = _CANOPY_RADIUS * np.sqrt(rng.random(_POINTS_PER_TREE))
    radii = np.where(heights < _CANOPY_BOTTOM, _TRUNK_RADIUS, canopy_radii)
    bearings = rng.uniform(0, math.tau, _POINTS_PER_TREE)
    return np.column_stack([radii * np.cos(bearings), radii * np.sin(bearings), heights])
