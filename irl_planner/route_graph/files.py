"""Reading and writing of nav2_route's GeoJSON graphs, and reading of CSV tables of routes."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError
from irl_planner.core.limits import Limit
from irl_planner.io.tables import read_table
from irl_planner.route_graph.graph import RouteGraph, Trip

_LOG = logging.getLogger(__name__)

COST_TAG = "learned_cost"
"""The key in an edge's metadata under which its learned cost is written."""

GRAPH_BYTES = Limit(100_000_000, "bytes of graph", "split the graph into regions")
GRAPH_FEATURES = Limit(1_000, "metadata keys and values", "remove those that are only labels")
_SPEED_TAGS = ("speed_limit", "abs_speed_limit")
_MAX_CATEGORIES = 24  # a key with more distinct strings is an identifier, not a category
_MAX_FLOAT32 = 3.4e38  # nav2_route reads numbers as 32-bit floats

Json = dict[str, Any]
_SparseColumn = list[tuple[int, float]]
"""The edge index and the value of each occurrence of a feature."""


def load_route_graph(path: str | Path) -> RouteGraph:
    """Return the graph in the GeoJSON file `path`, with its metadata and operations as features.

    Raises:
        InputError: If the file cannot be read or is not a valid nav2_route graph.
    """
    graph, _, _ = _read_graph_file(Path(path))
    return graph


def save_route_costs(
    source: str | Path, costs: Floats, out: str | Path, fixed: bool = False
) -> None:
    """Write a copy of a graph file with `metadata.learned_cost` on its edges.

    An edge whose cost was fixed by the graph's author is not changed.

    Args:
        source: The GeoJSON file to copy.
        costs: (edges,) finite positive costs, in the order of the edges in `source`.
        out: The file to write atomically; it may be `source`.
        fixed: Whether to also write each edge's `cost`, with `overridable: false`. An existing cost
            then moves to `replaced_cost`.

    Raises:
        InputError: If `source` or `costs` is invalid. Nothing is written then.
    """
    graph, document, edges = _read_graph_file(Path(source))
    if np.shape(costs) != (len(edges),) or not (np.isfinite(costs) & (costs > 0)).all():
        raise InputError(
            f"{source}: has {len(edges)} edges; costs must hold one finite value above 0 for each"
        )
    for index, (edge, exact_cost) in enumerate(zip(edges, costs, strict=True)):
        if index in graph.fixed_costs:
            continue
        cost = float(f"{exact_cost:.6g}")  # never an int, which nav2_route cannot read as a float
        if fixed and _is_number(edge.get("cost")) and not _has_learned_cost(edge):
            edge["replaced_cost"] = edge["cost"]
        if fixed or edge.get("overridable") is False:
            edge.update(cost=cost, overridable=False)
        edge["metadata"] = {**(edge.get("metadata") or {}), COST_TAG: cost}
    with write_atomically(Path(out)) as file:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        file.write(text.encode(errors="backslashreplace"))


def read_trips(path: str | Path, graph: RouteGraph) -> list[Trip]:
    """Return the trips on `graph` that the CSV file `path` lists.

    The columns are `route,node`, with one row for each node id in the order of driving.

    Raises:
        InputError: If the table is malformed or a route does not follow the edges of `graph`.
    """
    table = read_table(Path(path), ("route", "node"))
    names = table.get_labels("route")
    node_ids = table.get_numbers("node")[:, 0]
    fractional_rows = np.flatnonzero(node_ids % 1)
    if fractional_rows.size:
        row = fractional_rows[0]
        raise table.make_row_error(row, f"node is {node_ids[row]:g}; expected an integer node id")
    trips: dict[str, Trip] = {}
    for name, group in groupby(range(len(names)), key=lambda row: names[row]):
        rows = list(group)
        if name in trips:
            raise table.make_row_error(
                rows[0], f"route '{name}' also occurs in earlier rows; make its rows consecutive"
            )
        trips[name] = graph.trip(f"{path}, route '{name}'", [int(node_ids[row]) for row in rows])
    return list(trips.values())


def _read_graph_file(path: Path) -> tuple[RouteGraph, Json, list[Json]]:
    """Return the graph, the JSON document, and references to each edge's properties within it."""
    document = _read_json(path)
    nodes, points, edges = _parse_elements(document, path)

    node_indices: dict[int, int] = {}
    for index, node in enumerate(nodes):
        if node["id"] in node_indices:
            raise InputError(f"{path}: two nodes have the id {node['id']}; make node ids unique")
        node_indices[node["id"]] = index
    frames = {str(node["frame"]) for node in nodes if node.get("frame")}
    if len(frames) > 1:
        raise InputError(
            f"{path}: has nodes in the frames {', '.join(sorted(frames))}; expected a single frame"
        )
    fixed_costs = {}
    for index, edge in enumerate(edges):
        for key in ("startid", "endid"):
            if edge[key] not in node_indices:
                raise InputError(
                    f"{path}: edge {edge['id']} has {key} {edge[key]}; expected the id of a node"
                )
        if edge.get("overridable") is False and not _has_learned_cost(edge):
            if not _is_number(edge.get("cost")) or edge["cost"] <= 0:
                raise InputError(
                    f"{path}: edge {edge['id']} is not overridable and its cost is "
                    f"{edge.get('cost')!r:.40}; expected a cost above 0"
                )
            fixed_costs[index] = float(edge["cost"])

    starts = np.array([node_indices[edge["startid"]] for edge in edges])
    ends = np.array([node_indices[edge["endid"]] for edge in edges])
    per_traversal, per_metre = _extract_features(edges, [nodes[end] for end in ends], path)
    node_ids = np.array(list(node_indices), np.int64)
    positions = np.array(points, float)
    graph = RouteGraph(
        node_ids, positions, starts, ends, per_traversal, per_metre, fixed_costs, str(path)
    )
    return graph, document, edges


def _read_json(path: Path) -> Any:
    try:
        GRAPH_BYTES.check_amount(path.stat().st_size, path)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not JSON ({error}); expected a nav2_route graph") from None


def _parse_elements(document: Any, path: Path) -> tuple[list[Json], list[list[float]], list[Json]]:
    """Return the node properties, node x and y, and edge properties. Skip other geometry types."""
    nodes, points, edges = [], [], []
    features = document.get("features") if isinstance(document, dict) else None
    for number, feature in enumerate(features if isinstance(features, list) else [], start=1):
        location = f"{path}, feature {number}"
        match feature:
            case {"geometry": {"type": "Point"} as geometry}:
                nodes.append(_parse_properties(feature, ("id",), location))
                match geometry.get("coordinates"):
                    case [x, y, *_] if _is_number(x) and _is_number(y):
                        points.append([x, y])
                    case coordinates:
                        raise InputError(
                            f"{path}: node {nodes[-1]['id']} is at {coordinates!r:.40}; "
                            "expected finite coordinates [x, y]"
                        )
            case {"geometry": {"type": "LineString" | "MultiLineString"}}:
                edges.append(_parse_properties(feature, ("id", "startid", "endid"), location))
    if not nodes or not edges:
        raise InputError(
            f"{path}: has {len(nodes)} nodes and {len(edges)} edges; "
            "expected a GeoJSON FeatureCollection of Points and LineStrings"
        )
    return nodes, points, edges


def _parse_properties(feature: Json, id_keys: tuple[str, ...], location: str) -> Json:
    """Return the properties of a GeoJSON `feature`, after validating its ids and its metadata."""
    properties = feature.get("properties")
    if not isinstance(properties, dict):
        properties = {}
    for key in id_keys:
        value = properties.get(key)
        if not _is_number(value) or value % 1 or not 0 <= value < 2**32:
            raise InputError(
                f"{location}: {key} is {value!r:.40}; expected an unsigned 32-bit integer"
            )
    metadata = properties.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise InputError(f"{location}: metadata is {metadata!r:.40}; expected a JSON object")
    return properties


def _extract_features(
    edges: list[Json], end_nodes: list[Json], path: Path
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return the per-traversal and the per-metre features, each as (edges,) values by name.

    The tags of a node are per-traversal features of the edges that end at it.
    """
    per_traversal: dict[str, _SparseColumn] = defaultdict(list)
    per_metre: dict[str, _SparseColumn] = defaultdict(list)
    categories: dict[tuple[str, bool], dict[str, _SparseColumn]] = defaultdict(dict)
    for index, (edge, end_node) in enumerate(zip(edges, end_nodes, strict=True)):
        for properties, is_edge in ((edge, True), (end_node, False)):
            for key, value in _iter_tags(properties):
                if isinstance(value, str):
                    categories[key, is_edge].setdefault(value.strip(), []).append((index, 1.0))
                elif key not in _SPEED_TAGS:
                    per_traversal[key].append((index, value))
                elif is_edge and value > 0:
                    per_metre[f"1/{key}"].append((index, 1 / value))
    for (key, is_edge), columns in categories.items():
        if len(columns) > _MAX_CATEGORIES:
            _LOG.info(
                "%s: metadata key '%s' is not used as a feature: it has %d distinct values, "
                "and the limit is %d",
                path,
                key,
                len(columns),
                _MAX_CATEGORIES,
            )
            continue
        features = per_metre if is_edge else per_traversal
        for category, column in columns.items():
            features[f"{key}={category}"] += column
    GRAPH_FEATURES.check_amount(len(per_traversal) + len(per_metre), path)

    def to_dense(column: _SparseColumn) -> Floats:
        edge_indices, values = zip(*column, strict=True)
        return np.bincount(edge_indices, values, len(edges)).astype(float)

    return (
        {name: to_dense(column) for name, column in per_traversal.items()},
        {name: to_dense(column) for name, column in per_metre.items()},
    )


def _iter_tags(properties: Json) -> Iterator[tuple[str, Any]]:
    """Yield the metadata's strings, booleans and numbers by key, and each operation type with 1."""
    for key, value in (properties.get("metadata") or {}).items():
        if key != COST_TAG and (isinstance(value, str | bool) or _is_number(value)):
            yield key, value
    operations = properties.get("operations")
    if isinstance(operations, dict):
        operations = list(operations.values())
    if not isinstance(operations, list):
        return
    for operation in operations:
        if isinstance(operation, dict) and "type" in operation:
            yield str(operation["type"]), 1.0


def _has_learned_cost(edge: Json) -> bool:
    """Return whether `save_route_costs` wrote the edge's `cost` and it was not edited since."""
    cost = edge.get("cost")
    learned = (edge.get("metadata") or {}).get(COST_TAG)
    return _is_number(cost) and _is_number(learned) and math.isclose(cost, learned, rel_tol=1e-6)


def _is_number(value: Any) -> TypeGuard[float]:
    """Return whether `value` is a number, not a boolean, within the range of a 32-bit float."""
    return type(value) in (int, float) and abs(value) < _MAX_FLOAT32
