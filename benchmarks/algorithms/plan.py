"""A warm `Planner.plan` across a map, smoothing included.

Every call has a different goal. The model has the default settings and is trained on the simulated
operator. There is no peer, because a plan solves for soft values, samples paths and smooths their
mean on the model's lattice. The benchmark `search` compares the search alone, on equal grids.
"""

import itertools
from pathlib import Path

import numpy as np
from timing import time_interleaved

from algorithms.search import find_largest_region
from irl_planner import Planner, load_map, train
from irl_planner.core.grid_map import GridMap
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import World, make_world

RESOLUTIONS = (0.0, 0.1)  # [m] of the lattice; 0 lets training choose
MIN_ENDPOINT_CLEARANCE = 0.4  # [m]


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each lattice resolution and map. `data_directory` adds Nav2's warehouse."""
    maps = {}
    if data_directory:
        maps["warehouse"] = load_map(data_directory / "maps/nav2_bringup/warehouse.yaml")
    large_world = make_world("corridors", 1, size=(50, 30), resolution=0.03)
    maps["corridors"] = remove_layers(large_world).map
    training_world = remove_layers(make_world("corridors", 0))
    demonstrations = Operator(training_world, "right", 0).demonstrations(10)
    rows = []
    for resolution in RESOLUTIONS:
        model = train(demonstrations, resolution=resolution, site_epochs=0, device="cpu")
        for name, grid_map in maps.items():
            rows.append(time_planner(name, Planner(model, grid_map, device="cpu")))
    return rows


def remove_layers(world: World) -> World:
    """Return `world` without its map layers, which the warehouse lacks."""
    return World(GridMap(world.map.grid, world.map.occupancy), world.corridors, world.rooms)


def time_planner(map_name: str, planner: Planner) -> dict:
    """Return the row for plans of `planner` from one corner of its map to the opposite one."""
    grid = planner.map.grid
    clearance = np.sqrt(planner.squared_clearance) * grid.resolution
    cells = find_largest_region(clearance > MIN_ENDPOINT_CLEARANCE)
    cells_along_diagonal = cells[np.argsort(cells.sum(axis=1))]
    points = grid.to_world(cells_along_diagonal[:, ::-1])
    start = points[0]
    goals = itertools.cycle(points[-1000::7])
    times = time_interleaved({"ours": lambda: planner.plan(start, next(goals))})
    row_count, column_count = grid.shape
    lattice_resolution = planner.field.grid.resolution
    case = f"{map_name} {column_count}×{row_count}, lattice of {lattice_resolution:g} m"
    return {"case": case, "ours_s": times["ours"]}
