"""From points to a map with all terrain layers, against Open3D only downsampling the same points.

With --data, two real clouds in `clouds/` also measure the accuracy, on a hillside and in a room.
"""

import tracemalloc
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from timing import time_interleaved

from irl_planner.core.grid_map import FREE
from irl_planner.io.clouds import import_open3d, read_cloud
from irl_planner.io.terrain import measure_terrain, terrain_map

POINT_COUNTS = (10**7, 10**6, 10**5)
POINT_DENSITY = 1000  # [1/m²]


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each generated cloud, and for each real cloud in `data_directory`."""
    rows = [time_mapping(f"{count:,} points", make_hill_cloud(count)) for count in POINT_COUNTS]
    if data_directory:
        rows.append(evaluate_hillside(data_directory / "clouds"))
        rows.append(evaluate_room(data_directory / "clouds"))
    return rows


def make_hill_cloud(point_count: int) -> np.ndarray:
    """Return (`point_count`, 3) unordered points [m] on hills, at UTM-sized coordinates.

    A tenth of the points lie in bushes above the ground.
    """
    random = np.random.default_rng(0)
    points = random.uniform(0, np.sqrt(point_count / POINT_DENSITY), (point_count, 3))
    ground_heights = np.sin(points[:, 0] / 3) * np.sin(points[:, 1] / 4)
    bush_heights = np.where(ground_heights > 0.65, random.random(point_count), 0.0)
    points[:, 2] = ground_heights + bush_heights
    return points + np.array([512_000, 5_403_000, 300])


def time_mapping(case: str, points: np.ndarray) -> dict:
    """Return the row named `case`, with the time and memory to map (N, 3) `points` [m]."""
    open3d = import_open3d("the terrain benchmark")
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    times = time_interleaved(
        {"ours": lambda: terrain_map(points), "peer": lambda: cloud.voxel_down_sample(0.1)},
        min_seconds=0.5,
    )
    tracemalloc.start()
    terrain_map(points)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "case": case,
        "ours_s": times["ours"],
        "peer": "Open3D voxel_down_sample",
        "peer_s": times["peer"],
        "memory_over_points": peak_bytes / points.nbytes,
    }


def evaluate_hillside(cloud_directory: Path) -> dict:
    """Return a row with the ground height error at the labelled ground points and at all points."""
    points = read_cloud(cloud_directory / "samp11-utm.pcd").points
    ground_points = read_cloud(cloud_directory / "samp11-utm-ground.pcd").points
    terrain = measure_terrain(points)
    row = time_mapping("samp11-utm.pcd", points)
    ground_cells = terrain.grid.to_cells(ground_points[:, :2])
    all_cells = terrain.grid.to_cells(points[:, :2])
    interpolate_height = LinearNDInterpolator(ground_cells, ground_points[:, 2])
    for name, cells, expected_heights in (
        ("ground", ground_cells, ground_points[:, 2]),
        ("all", all_cells, interpolate_height(all_cells)),
    ):
        heights = ndimage.map_coordinates(
            terrain.ground_height, cells.T[::-1] - 0.5, order=1, mode="nearest"
        )
        errors = np.abs(heights - expected_heights)[np.isfinite(expected_heights)]
        row[f"{name}_median_m"] = np.median(errors)
        row[f"{name}_mean_m"] = errors.mean()
        row[f"{name}_rms_m"] = np.sqrt(np.mean(errors**2))
    return row


def evaluate_room(cloud_directory: Path) -> dict:
    """Return a row with the free fraction of floor cells (ideally 1) and wall cells (ideally 0).

    Cells are classified by the height of their points above a RANSAC floor plane.
    """
    points = read_cloud(cloud_directory / "room_scan1.pcd").points
    open3d = import_open3d("the terrain benchmark")
    open3d.utility.random.seed(0)
    low_points = points[points[:, 2] < points[:, 2].min() + 0.3]
    low_cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(low_points))
    plane, _ = low_cloud.segment_plane(distance_threshold=0.03, ransac_n=3, num_iterations=500)
    heights = (points @ plane[:3] + plane[3]) / plane[2]
    grid_map = terrain_map(points)

    def find_cells_with_points(min_height: float, max_height: float) -> np.ndarray:
        in_range = (heights > min_height) & (heights < max_height)
        has_points = np.zeros(grid_map.grid.shape, bool)
        has_points[grid_map.grid.to_indices(points[in_range, :2])] = True
        return has_points

    is_floor = find_cells_with_points(-0.08, 0.08) & ~find_cells_with_points(0.08, 1.6)
    is_wall = find_cells_with_points(0.9, 1.4) & find_cells_with_points(1.6, 2.4)
    is_free = grid_map.occupancy == FREE
    return {
        **time_mapping("room_scan1.pcd", points),
        "floor_free": is_free[is_floor].mean(),
        "walls_free": is_free[is_wall].mean(),
        "floor_cells": int(is_floor.sum()),
        "wall_cells": int(is_wall.sum()),
    }
