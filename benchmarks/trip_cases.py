"""Seeded trips on generated worlds and real maps, with or without boxes and pedestrians."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.core.paths import compute_path_length, resample_path
from irl_planner.io.maps import load_map
from irl_planner.planning.planner import Planner
from irl_planner.sim.simulator import Pedestrian
from irl_planner.sim.worlds import World, make_world

GENERATED_WORLDS = {
    "corridors": ("corridors", 101, {"size": (22, 18)}),
    "skewed corridors": ("corridors", 102, {"size": (22, 18), "skew": 0.5, "yaw": -1.0}),
    "clutter": ("clutter", 103, {}),
    "fine clutter": ("clutter", 104, {"resolution": 0.05}),
}
"""The type, seed and options for `make_world`, by name."""
REAL_MAPS = (
    "maps/nav2_bringup/depot.yaml",
    "maps/nav2_bringup/warehouse.yaml",
    "maps/nav2_bringup/tb3_sandbox.yaml",
    "maps/f1tenth_ascii/columbia.yaml",
    "maps/willow/willow-2010-02-18-0.10.yaml",
    "demos/buildings/val/fhw/map.yaml",
)
"""Paths relative to the data directory."""
MIN_CLEARANCE = 0.33
"""A trip is feasible if a path with this clearance [m] joins its endpoints."""

_MIN_TRIP_LENGTH = 3.0  # [m]
_MAX_TRIP_LENGTH = 20.0  # [m]
_MAX_BOX_COUNT = 2  # per trip
_MAX_PEDESTRIAN_COUNT = 2  # per trip
_PATH_SPACING = 0.05  # [m] between the plan's points at which obstacles may be placed
_ROBOT_SPEED = 0.5  # [m/s] assumed when timing a pedestrian


@dataclass(frozen=True)
class TripCase:
    """One trip. `start` and `goal` are x, y [m] and yaw [rad] in the map frame."""

    start: tuple[float, float, float]
    goal: tuple[float, float, float]
    endpoint_clearance: float
    """The smaller clearance [m] of the two endpoints."""
    true_map: GridMap
    """The simulator's map, including boxes that the robot's map lacks."""
    pedestrians: tuple[Pedestrian, ...] = ()


def list_world_names(data_directory: Path | None) -> list[str]:
    """Return the names of the generated worlds, and the paths of the maps in `data_directory`."""
    names = list(GENERATED_WORLDS)
    if data_directory:
        names += [str(data_directory / path) for path in REAL_MAPS]
    return names


@cache
def load_world(name: str) -> World:
    """Return the world for a `name` from `list_world_names`."""
    if name not in GENERATED_WORLDS:
        return World(load_map(name))
    world_type, seed, options = GENERATED_WORLDS[name]
    return make_world(world_type, seed, **options)


def iter_trip_cases(world: World, planner: Planner, seed: int, busy: bool) -> Iterator[TripCase]:
    """Yield trips of 3 to 20 m with random headings, from room to room if `world` has rooms.

    If `busy`, boxes and pedestrians are placed on the path that `planner` gives.
    """
    random = np.random.default_rng(seed)
    trips = world.sample_trips(3000, seed, clearance=MIN_CLEARANCE, min_distance=_MIN_TRIP_LENGTH)
    for start, goal in trips:
        if math.dist(start, goal) > _MAX_TRIP_LENGTH:
            continue
        path = planner.plan(start, goal).path
        if compute_path_length(path) > _MAX_TRIP_LENGTH:
            continue
        start_yaw, goal_yaw = random.uniform(-np.pi, np.pi, 2)
        clearance = world.clearance[world.map.grid.to_indices([start, goal])].min()
        case = TripCase((*start, start_yaw), (*goal, goal_yaw), float(clearance), world.map)
        if busy:
            path = resample_path(path, _PATH_SPACING)
            true_map = _add_boxes(world.map, path, random)
            pedestrians = _make_crossing_pedestrians(true_map, path, random)
            case = replace(case, true_map=true_map, pedestrians=pedestrians)
        yield case


def _add_boxes(grid_map: GridMap, path: np.ndarray, random: np.random.Generator) -> GridMap:
    """Return a copy with boxes on `path` that keep the goal reachable within 3 m of its bounds."""
    window = grid_map.grid.find_window_around(path, 3.0)
    grid = grid_map.grid.crop_window(window)
    centres = grid.compute_centres()
    endpoint_indices = grid.to_indices(path[[0, -1]])
    occupancy = grid_map.occupancy.copy()
    blocked = grid_map.blocked[window]
    box_count = 0
    for _ in range(8):
        box_centre = path[random.integers(22, len(path) - 22)] + random.normal(0, 0.1, 2)
        rotation = np.exp(1j * random.uniform(0, np.pi))
        offsets = ((centres - box_centre) @ [1, 1j]) * rotation  # complex, in the box's frame
        half_length, half_width = random.uniform(0.15, 0.4, 2)
        in_box = (np.abs(offsets.real) < half_length) & (np.abs(offsets.imag) < half_width)
        clearance = grid.resolution * (_compute_obstacle_distances(blocked | in_box) - 0.5)
        regions, _ = ndimage.label(clearance >= MIN_CLEARANCE)
        start_region, goal_region = regions[endpoint_indices]
        if start_region != 0 and start_region == goal_region:
            occupancy[window][in_box] = OCCUPIED
            blocked = blocked | in_box
            box_count += 1
        if box_count == _MAX_BOX_COUNT:
            break
    return replace(grid_map, occupancy=occupancy)


def _make_crossing_pedestrians(
    grid_map: GridMap, path: np.ndarray, random: np.random.Generator
) -> tuple[Pedestrian, ...]:
    """Return pedestrians who cross `path`, each timed to meet a robot that does not slow down."""
    window = grid_map.grid.find_window_around(path, 5.0)
    grid = grid_map.grid.crop_window(window)
    clearance = grid.resolution * _compute_obstacle_distances(grid_map.blocked[window])
    distances = np.arange(0, 4.0, 0.05)[:, None]
    pedestrians = []
    for _ in range(40):
        path_index = random.integers(30, len(path) - 20)
        crossing_point = path[path_index]
        dx, dy = path[path_index + 1] - crossing_point
        angle = math.atan2(dy, dx) + random.choice([-1, 1]) * random.uniform(0.5, np.pi - 0.5)
        endpoints = []
        for sign in (-1, 1):
            ray = crossing_point + sign * distances * (math.cos(angle), math.sin(angle))
            free_count = np.logical_and.accumulate(clearance[grid.to_indices(ray)] > 0.3).sum()
            endpoints.append(tuple(ray[max(free_count - 1, 0)]))
        lengths = [math.dist(endpoint, crossing_point) for endpoint in endpoints]
        if min(lengths) > 1.5 and len(pedestrians) < _MAX_PEDESTRIAN_COUNT:
            speed = random.uniform(0.6, 1.4)
            meeting_time = 1.0 + path_index * _PATH_SPACING / _ROBOT_SPEED
            phase = lengths[0] / speed - meeting_time
            pedestrians.append(Pedestrian(*endpoints, speed, phase=phase))
    return tuple(pedestrians)


def _compute_obstacle_distances(blocked: np.ndarray) -> np.ndarray:
    """Return each cell's distance [cells] to the nearest cell that is `blocked` or outside."""
    return ndimage.distance_transform_edt(np.pad(~blocked, 1))[1:-1, 1:-1]
