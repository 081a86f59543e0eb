"""Tests that planted preferences on route graphs are recovered, by the API and the command."""

import json
from dataclasses import replace

import numpy as np
import pytest
from graph_fixtures import (
    BRIDGE,
    GRAVEL,
    STOP_LIGHT,
    compute_planted_costs,
    make_town,
    simulate_trips,
    write_graph,
)
from scipy.sparse.csgraph import shortest_path

from irl_planner.cli.main import main
from irl_planner.config.routes import RouteSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.datasets.scenes import save_scene
from irl_planner.io.tables import write_table
from irl_planner.pipeline.routes import learn_routes, load_route_graph, match_tracks
from irl_planner.route_graph.agreement import compute_agreement
from irl_planner.route_graph.fitting import split_trips

EMPTY_MAP = GridMap(Grid((80, 80), 1.0), np.zeros((80, 80), np.int8))


@pytest.fixture
def graph_path(tmp_path):
    return write_graph(tmp_path / "town.geojson", make_town(0))


def make_track(graph, trip, shift=0.3):
    points = resample_path(graph.points[graph.get_route_nodes(trip.edges)], 1.0) + shift
    return Demonstration(trip.name, trip.name, points, EMPTY_MAP, EMPTY_MAP)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("method", "tolerance"), [("maxent", 0.25), ("learch", 0.4)])
def test_planted_weights_are_recovered_and_generalise_to_another_town(
    tmp_path, method, tolerance, seed
):
    graph, test_graph = (
        load_route_graph(write_graph(tmp_path / "town.geojson", make_town(seed + offset)))
        for offset in (0, 10)
    )
    trips = simulate_trips(graph, compute_planted_costs(graph), 400, seed, noise=0.1)
    edges = learn_routes(graph, trips, RouteSettings(method, edge_memory=0, held_out_share=0)).edges
    assert edges.per_traversal == pytest.approx(
        {"bridge": BRIDGE, "stop_light": STOP_LIGHT}, rel=tolerance
    )
    assert edges.per_metre == pytest.approx({"class=gravel": GRAVEL}, rel=tolerance)
    costs = test_graph.lengths * (
        1 + edges.per_metre["class=gravel"] * test_graph.per_metre["class=gravel"]
    )
    costs += sum(
        weight * test_graph.per_traversal[name] for name, weight in edges.per_traversal.items()
    )
    test_trips = simulate_trips(test_graph, compute_planted_costs(test_graph), 100, seed)
    assert compute_agreement(test_graph, costs, test_trips).exact_fraction > 0.8
    assert compute_agreement(test_graph, test_graph.lengths, test_trips).exact_fraction < 0.6


@pytest.mark.parametrize("method", ["maxent", "learch"])
def test_one_detour_is_learned_on_a_graph_without_features(graph_path, method):
    graph = replace(load_route_graph(graph_path), per_traversal={}, per_metre={})
    detour = [116, 117, 124, 123]
    learned = learn_routes(graph, [graph.trip("once", detour)], RouteSettings(method))
    assert learned.route(116, 123) == detour
    assert learned.route(123, 116) == [123, 116]
    assert list(learned.metrics) == ["all"]


def test_held_out_metrics_come_from_a_fit_without_those_trips(graph_path):
    graph = replace(load_route_graph(graph_path), per_traversal={}, per_metre={})
    trips = simulate_trips(graph, graph.lengths, 9, 0, noise=1.5)
    trips += simulate_trips(graph, graph.lengths, 12, 1, noise=1.5)[9:]
    metrics = learn_routes(graph, trips, RouteSettings(held_out_share=0.5)).metrics
    assert metrics["held out"][0].trip_count == 6
    assert metrics["held out"][0].overlap < metrics["all"][0].overlap - 0.2


def test_the_segments_of_one_drive_are_never_split(graph_path):
    graph = load_route_graph(graph_path)
    segments = [
        graph.trip(f"drive {index}", nodes)
        for index in range(20)
        for nodes in ([100, 101], [101, 100])
    ]
    test_split, validation_splits = split_trips(segments, RouteSettings())
    assert len(test_split.held_out) == 8 and len(validation_splits) == 4
    for training, held_out in (test_split, *validation_splits):
        assert {trip.name for trip in training}.isdisjoint(trip.name for trip in held_out)
    for training, held_out in validation_splits:
        assert set(training + held_out) == set(test_split.training)


def test_tracks_off_the_graph_or_in_another_frame_are_skipped(graph_path, caplog):
    graph = load_route_graph(graph_path)
    trip = graph.trip("on-graph", [100, 101, 102, 103])
    off_graph = replace(make_track(graph, trip, shift=4.0), name="off-graph")
    tracks = [make_track(graph, trip), off_graph, replace(make_track(graph, trip), site=None)]
    assert [match.name for match in match_tracks(graph, tracks)] == ["on-graph"]
    assert "(off-graph)" in caplog.text
    assert "not in a map frame" in caplog.text
    with pytest.raises(InputError, match="no trip follows"):
        learn_routes(graph, match_tracks(graph, [off_graph]))


def test_the_command_learns_from_a_scene_and_a_table(graph_path, tmp_path, capsys):
    graph = load_route_graph(graph_path)
    trips = simulate_trips(graph, compute_planted_costs(graph), 40, 0)
    save_scene(tmp_path / "scene", EMPTY_MAP, [make_track(graph, trip) for trip in trips[:20]])
    rows = [
        (trip.name, 100 + node) for trip in trips[20:] for node in graph.get_route_nodes(trip.edges)
    ]
    write_table(tmp_path / "routes.csv", ("route", "node"), rows)
    sources = [str(tmp_path / name) for name in ("scene", "routes.csv", "routes.csv")]
    assert main(["routes", str(graph_path), *sources, "--out", str(graph_path)]) == 0
    output = capsys.readouterr().out
    for fragment in ("m each: bridge", "all, 40 trips", "held out, 8 trips", "PenaltyScorer"):
        assert fragment in output

    # Search the file as route_server would.
    matrix = np.zeros((49, 49))
    for feature in json.loads(graph_path.read_text())["features"][49:]:
        edge = feature["properties"]
        matrix[edge["startid"] - 100, edge["endid"] - 100] = edge["metadata"]["learned_cost"]
        assert "overridable" not in edge
    route_costs = shortest_path(matrix)
    is_optimal = []
    for trip in simulate_trips(graph, compute_planted_costs(graph), 100, 1):
        nodes = graph.get_route_nodes(trip.edges)
        trip_cost = matrix[nodes[:-1], nodes[1:]].sum()
        is_optimal.append(np.isclose(trip_cost, route_costs[nodes[0], nodes[-1]]))
    assert np.mean(is_optimal) > 0.8


@pytest.mark.parametrize(
    ("rows", "flags", "fragment"),
    [
        ("a,100\na,102", [], "leads from node 100 to 102"),
        ("a,100\na,101", ["--feature", "bridges"], "choose from: bridge, class, stop_light"),
        ("a,100\na,101", ["--out", "routes.csv"], "end --out in .geojson"),
    ],
)
def test_a_failure_prints_one_message_and_writes_nothing(
    graph_path, monkeypatch, capsys, rows, flags, fragment
):
    monkeypatch.chdir(graph_path.parent)
    graph_path.with_name("routes.csv").write_text(f"route,node\n{rows}\n")
    before = {file: file.read_bytes() for file in graph_path.parent.iterdir()}
    assert main(["routes", graph_path.name, "routes.csv", "--out", graph_path.name, *flags]) == 1
    assert fragment in capsys.readouterr().err
    assert {file: file.read_bytes() for file in graph_path.parent.iterdir()} == before
