"""Generate the inputs of `commands.cases`: `python -m commands.inputs DIRECTORY SIZE...`."""

import sys
from pathlib import Path

import numpy as np
from system.terrain import make_hill_cloud

from commands.cases import HALL_RESOLUTION, SIZE_BY_NAME, InputSize
from irl_planner import load_demos, save_model, train
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, GridMap
from irl_planner.io.clouds import save_cloud
from irl_planner.io.maps import save_map
from irl_planner.io.tables import QUERY_COLUMNS, write_table
from irl_planner.pipeline.routes import load_route_graph
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

sys.path.append(str(Path(__file__).resolve().parents[2] / "test"))

import graph_fixtures

DISTINCT_DEMONSTRATION_COUNT = 100  # larger sets repeat these with a random offset


def save_inputs(directory: Path, sizes: list[InputSize]) -> None:
    """Write a subdirectory of inputs for each of `sizes`, and a trained model, to `directory`."""
    world = make_world("corridors", 0)
    demonstrations = Operator(world, "right", 0).demonstrations(DISTINCT_DEMONSTRATION_COUNT)
    for size in sizes:
        inputs = directory / size.name
        save_map(world.map, inputs / "scene/map.yaml")
        save_tracks(inputs / "scene/tracks.csv", demonstrations, size.demonstration_count)
        trips = world.sample_trips(size.query_count)
        queries = ((index, *start, *goal) for index, (start, goal) in enumerate(trips))
        write_table(inputs / "queries.csv", QUERY_COLUMNS, queries)
        save_map(make_hall(size.side_cells), inputs / "hall/map.yaml")
        save_cloud(inputs / "cloud.ply", make_hill_cloud(size.point_count))
        save_town(inputs, size.demonstration_count)
    save_model(train(load_demos(directory / "small/scene"), device="cpu"), directory / "model")


def save_tracks(path: Path, demonstrations: list[Demonstration], track_count: int) -> None:
    """Write `track_count` offset copies of `demonstrations` to `path`, about 400 rows for each.

    Formatting a whole track in one operation is faster than `save_scene`.
    """
    offsets = np.random.default_rng(0).normal(0, 0.03, (track_count, 2))
    with path.open("w") as file:
        file.write("demo,x,y,t,yaw\n")
        for index, offset in enumerate(offsets):
            original = demonstrations[index % len(demonstrations)]
            values = np.column_stack([original.points + offset, original.times, original.yaws])
            template = f"{index},%.6f,%.6f,%.6f,%.6f\n" * len(values)
            file.write(template % tuple(values.ravel().tolist()))


def make_hall(side_cells: int) -> GridMap:
    """Return a square of open floor with a pillar every 4 m, so that no wall bounds a search."""
    shape = (side_cells, side_cells)
    in_pillar = np.arange(side_cells) % 80 // 10 == 5
    occupancy = np.where(in_pillar[:, None] & in_pillar, OCCUPIED, FREE).astype(np.int8)
    layers = {"grass": np.zeros(shape, np.float32)}
    return GridMap(Grid(shape, HALL_RESOLUTION), occupancy, layers)


def save_town(directory: Path, trip_count: int) -> None:
    """Write a route graph of 100 nodes, and `trip_count` noisy trips on it, to `directory`."""
    town = graph_fixtures.make_town(0, 10)
    graph = load_route_graph(graph_fixtures.write_graph(directory / "town.json", town))
    costs = graph_fixtures.compute_planted_costs(graph)
    trips = graph_fixtures.simulate_trips(graph, costs, trip_count, 0, noise=0.25)
    rows = (
        (trip.name, node)
        for trip in trips
        for node in graph.node_ids[[graph.starts[trip.edges[0]], *graph.ends[trip.edges]]]
    )
    write_table(directory / "routes.csv", ("route", "node"), rows)


if __name__ == "__main__":
    save_inputs(Path(sys.argv[1]), [SIZE_BY_NAME[name] for name in sys.argv[2:]])
