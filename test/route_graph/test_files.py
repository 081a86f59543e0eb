"""Parsing of nav2_route files, and preservation of their content when costs are written."""

import json

import numpy as np
import pytest
from graph_fixtures import make_edge, make_node, write_graph
from hypothesis import given
from hypothesis import strategies as st

from irl_planner.core.errors import InputError
from irl_planner.route_graph.files import load_route_graph, read_trips, save_route_costs


def make_geojson_features():
    door = {"first": {"type": "open_door", "trigger": "ON_ENTER", "metadata": {"door": [1, 2]}}}
    metadata = {"class": "Gang ü", "speed_limit": 50}
    return [
        make_edge(7, 5, 9, cost=2, metadata=metadata, operations=door),
        make_node(5, 0, 0, frame="map"),
        make_node(9, 3, 4, metadata={"stop_light": True, "region": {"x": [1.5]}}),
        make_edge(7, 9, 5, cost=40.0, overridable=False),  # Nav2's sample graphs repeat edge ids
        make_edge(8, 9, 9, metadata=None),
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": []}, "properties": None},
    ]


@pytest.fixture
def graph_path(tmp_path):
    return write_graph(tmp_path / "graph.geojson", make_geojson_features())


def test_metadata_and_operations_become_features(graph_path):
    graph = load_route_graph(graph_path)
    assert graph.lengths.tolist() == [5, 5, 0.01]
    assert graph.fixed_costs == {1: 40}
    per_traversal = {name: values.tolist() for name, values in graph.per_traversal.items()}
    per_metre = {name: values.tolist() for name, values in graph.per_metre.items()}
    assert per_traversal == {"open_door": [1, 0, 0], "stop_light": [1, 0, 1]}
    assert per_metre == {"class=Gang ü": [1, 0, 0], "1/speed_limit": [0.02, 0, 0]}


def test_saving_adds_costs_and_preserves_other_content(graph_path):
    expected = json.loads(graph_path.read_text()) | {"crs": {"type": "name"}}
    graph_path.write_text(json.dumps(expected), encoding="utf-8-sig")
    save_route_costs(graph_path, np.array([6, 7, 8]), graph_path)
    expected["features"][0]["properties"]["metadata"]["learned_cost"] = 6.0
    expected["features"][4]["properties"]["metadata"] = {"learned_cost": 8.0}
    assert json.loads(graph_path.read_bytes()) == expected
    assert b'"learned_cost": 6.0' in graph_path.read_bytes()
    assert "learned_cost" not in load_route_graph(graph_path).per_traversal


def test_saved_fixed_costs_are_overwritten_unless_edited(graph_path):
    save_route_costs(graph_path, np.array([6.0, 7.0, 8.0]), graph_path, fixed=True)
    document = json.loads(graph_path.read_bytes())
    document["features"][4]["properties"]["cost"] = 99.0
    graph_path.write_text(json.dumps(document))
    for fixed, cost in ((True, 1.0), (False, 3.0)):
        save_route_costs(graph_path, np.full(3, cost), graph_path, fixed)
        features = json.loads(graph_path.read_bytes())["features"]
        edges = [features[index]["properties"] for index in (0, 3, 4)]
        assert [edge["cost"] for edge in edges] == [cost, 40, 99]
        assert [edge["overridable"] for edge in edges] == [False] * 3
        assert edges[0]["replaced_cost"] == 2


def test_zero_cost_is_rejected_without_writing(graph_path):
    original = graph_path.read_bytes()
    with pytest.raises(InputError, match="above 0"):
        save_route_costs(graph_path, np.array([1.0, 1.0, 0.0]), graph_path)
    assert graph_path.read_bytes() == original


@pytest.mark.parametrize(
    ("invalid_feature", "message"),
    [
        (make_node(5, 1, 1), "two nodes have the id 5"),
        (make_node(6, 1, 1, frame="odom"), "frames map, odom"),
        (make_node(6, float("nan"), 1), "node 6 is at"),
        (make_node("dock", 1, 1), "feature 7: id is 'dock'"),
        (make_edge(1, 5, 6), "edge 1 has endid 6"),
        (make_edge(1, 5, 9, overridable=False), "edge 1 is not overridable"),
        (make_edge(1, 5, 9, metadata="{}"), "JSON object"),
    ],
)
def test_invalid_graph_raises_input_error(graph_path, invalid_feature, message):
    with pytest.raises(InputError, match=message):
        load_route_graph(write_graph(graph_path, [*make_geojson_features(), invalid_feature]))


@given(
    st.sampled_from(["id", "startid", "cost", "overridable", "metadata", "operations", "frame"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["type", "a"]), inner),
        max_leaves=4,
    ),
)
def test_arbitrary_property_gives_finite_features_or_input_error(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "arbitrary.geojson"
    features = make_geojson_features()
    for feature in features[:2]:
        feature["properties"][key] = value
    try:
        graph = load_route_graph(write_graph(path, features))
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite([*graph.per_traversal.values(), *graph.per_metre.values()]).all()


def test_route_table_is_read_as_trips(graph_path, tmp_path):
    table_path = tmp_path / "routes.csv"
    table_path.write_text("Route;Node\nout;5\nout;5\nout;9.0\nback;9\nback;5\n")
    trips = read_trips(table_path, load_route_graph(graph_path))
    assert [trip.edges.tolist() for trip in trips] == [[0], [1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,5\na,6", "has no node 6"),
        ("a,5", "has no edge; list at least two different nodes"),
        ("a,5\na,9.5", "line 3"),
        ("a,5\na,9\nb,9\nb,5\na,5", "line 6: route 'a' also occurs in earlier rows"),
    ],
)
def test_invalid_route_table_raises_input_error(graph_path, tmp_path, rows, message):
    graph = load_route_graph(graph_path)
    table_path = tmp_path / "routes.csv"
    table_path.write_text(f"route,node\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_trips(table_path, graph)
