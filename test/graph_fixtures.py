"""A generated street graph with planted cost weights, and trips that are simulated on it."""

import json

import numpy as np

from irl_planner.route_graph.graph import Trip

# The planted weights.
STOP_LIGHT = 6.0  # [m] per traversal
BRIDGE = 15.0  # [m] per traversal
GRAVEL = 0.5  # [m] per metre


def make_node(node_id, x, y, **properties):
    """Return the GeoJSON feature of a node at `x`, `y` [m]."""
    geometry = {"type": "Point", "coordinates": [x, y]}
    return {"type": "Feature", "properties": {"id": node_id, **properties}, "geometry": geometry}


def make_edge(edge_id, start_id, end_id, **properties):
    """Return the GeoJSON feature of an edge from node `start_id` to node `end_id`."""
    properties = {"id": edge_id, "startid": start_id, "endid": end_id, **properties}
    return {"type": "Feature", "properties": properties, "geometry": {"type": "MultiLineString"}}


def write_graph(path, features):
    """Write the GeoJSON `features` to `path`, and return `path`."""
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def make_town(seed, side=7):
    """Return the GeoJSON features of `side` x `side` junctions joined by two-way streets.

    Junctions are about 10 m apart, and their ids are 100 + their index.
    """
    random = np.random.default_rng(seed)
    node_count = side * side
    features = []
    for index in range(node_count):
        x, y = 10 * np.array(divmod(index, side)) + random.uniform(-3, 3, 2) + 5
        properties = {"metadata": {"stop_light": True}} if random.random() < 0.3 else {}
        features.append(make_node(100 + index, x, y, frame="map", **properties))
    streets = [(index, index + 1) for index in range(node_count) if (index + 1) % side]
    streets += [(index, index + side) for index in range(node_count - side)]
    for first, second in streets:
        metadata = {"bridge": bool(random.random() < 0.15)}
        if random.random() < 0.3:
            metadata["class"] = "gravel"
        for start, end in ((first, second), (second, first)):
            edge_id = 1000 + len(features)
            features.append(make_edge(edge_id, 100 + start, 100 + end, metadata=metadata))
    return features


def compute_planted_costs(graph):
    """Return the (edges,) costs [m] of `graph` under the planted weights."""
    per_traversal = (
        STOP_LIGHT * graph.per_traversal["stop_light"] + BRIDGE * graph.per_traversal["bridge"]
    )
    return graph.lengths * (1 + GRAVEL * graph.per_metre["class=gravel"]) + per_traversal


def simulate_trips(graph, costs, count, seed, noise=0.0):
    """Return `count` cheapest routes between random nodes of `graph`.

    For each trip, each of the (edges,) `costs` is multiplied by a new factor exp(N(0, `noise`²)).
    """
    random = np.random.default_rng(seed)
    trips = []
    for index in range(count):
        start, goal = random.choice(len(graph.points), 2, replace=False)
        noisy_costs = costs * np.exp(random.normal(0, noise, len(costs)))
        trips.append(Trip(str(index), graph.find_cheapest_route(noisy_costs, start, goal)))
    return trips
