"""A directed route graph, its shortest-path search, and trips along its edges."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.core.paths import trace_predecessors

_MIN_EDGE_LENGTH = 0.01  # [m]; nav2_route rejects a cost of 0


@dataclass(frozen=True, eq=False)
class Trip:
    """A demonstrated route."""

    name: str
    edges: Ints
    """(N,) indices of consecutive edges, N >= 1."""


class _NodePairs(NamedTuple):
    """The distinct pairs of start and end node. Parallel edges have the same pair."""

    keys: Ints
    """(pairs,) start · node count + end, ascending."""
    sorted_edges: Ints
    """(edges,) the edge indices, sorted by their pair's key."""
    offsets: Ints
    """(pairs,) the index of each pair's first edge in `sorted_edges`."""


@dataclass(frozen=True, eq=False)
class RouteGraph:
    """A directed graph with straight edges, as in nav2_route.

    Nodes and edges are identified by their index, unless a name says `id`.
    """

    node_ids: Ints
    """(nodes,) the id of each node in the graph file."""
    points: Floats
    """(nodes, 2) x, y [m] in the graph's frame."""
    starts: Ints
    """(edges,) the start node of each edge."""
    ends: Ints
    """(edges,) the end node of each edge."""
    per_traversal: Mapping[str, Floats] = field(default_factory=dict)
    """(edges,) features by name that apply once per traversal, such as stop lights and doors."""
    per_metre: Mapping[str, Floats] = field(default_factory=dict)
    """(edges,) features by name that apply per metre, such as the road type."""
    fixed_costs: Mapping[int, float] = field(default_factory=dict)
    """Costs by edge index that the graph's author fixed. They override learned costs."""
    name: str = "graph"
    """The path of the graph file, for messages."""

    @cached_property
    def lengths(self) -> Floats:
        """The (edges,) positive lengths [m]."""
        dx, dy = (self.points[self.ends] - self.points[self.starts]).T
        return np.asarray(np.maximum(np.hypot(dx, dy), _MIN_EDGE_LENGTH))

    def trip(self, name: str, node_ids: list[int]) -> Trip:
        """Return the trip called `name` that visits `node_ids` in order.

        It uses the first of any parallel edges, and ignores an id that repeats the previous one.

        Raises:
            InputError: If an id is unknown, no edge joins two consecutive ids, or no edge is used.
        """
        edges = []
        for start_id, end_id in pairwise(node_ids):
            if (start_id, end_id) in self._edge_by_node_ids:
                edges.append(self._edge_by_node_ids[start_id, end_id])
            elif unknown_ids := {start_id, end_id} - set(self.node_ids.tolist()):
                raise InputError(
                    f"{name}: {self.name} has no node {min(unknown_ids)}; check the id"
                )
            elif start_id != end_id:
                raise InputError(
                    f"{name}: no edge of {self.name} leads from node {start_id} to {end_id}; "
                    "list every node of the route, in the order of driving"
                )
        if not edges:
            raise InputError(f"{name}: has no edge; list at least two different nodes")
        return Trip(name, np.array(edges))

    def get_route_nodes(self, edges: Ints) -> Ints:
        """Return the N + 1 nodes along the N consecutive `edges`."""
        return np.append(self.starts[edges[0]], self.ends[edges])

    def to_adjacency_matrix(self, costs: Floats) -> sparse.csr_matrix:
        """Return the (nodes, nodes) matrix of the lowest of the (edges,) `costs` for each pair."""
        matrix, _ = self._build_adjacency_matrix(costs)
        return matrix

    def find_cheapest_route(self, costs: Floats, start: int, goal: int) -> Ints:
        """Return the edges of the cheapest route from node `start` to node `goal`.

        `costs` is (edges,) and positive.

        Raises:
            InputError: If `goal` is unreachable from `start`.
        """
        matrix, pair_edges = self._build_adjacency_matrix(costs)
        _, predecessors = csgraph.dijkstra(matrix, indices=start, return_predecessors=True)
        if predecessors[goal] < 0:
            raise InputError(
                f"{self.name}: no route leads from node {self.node_ids[start]} to "
                f"{self.node_ids[goal]}; choose other nodes or add edges"
            )
        nodes = np.array(trace_predecessors(predecessors, goal))
        keys = nodes[:-1] * len(self.points) + nodes[1:]
        return np.asarray(pair_edges[np.searchsorted(self._node_pairs.keys, keys)])

    def _build_adjacency_matrix(self, costs: Floats) -> tuple[sparse.csr_matrix, Ints]:
        """Return the adjacency matrix, and the cheapest edge of each node pair.

        The CSR arrays are built directly, because SciPy would sum the costs of parallel edges.
        """
        keys, sorted_edges, offsets = self._node_pairs
        has_parallel_edges = len(keys) < len(sorted_edges)
        if has_parallel_edges:
            sorted_edges = np.lexsort((costs, self.ends, self.starts))
        pair_edges = sorted_edges[offsets]
        node_count = len(self.points)
        row_offsets = np.searchsorted(keys, np.arange(node_count + 1) * node_count)
        matrix = sparse.csr_matrix(
            (costs[pair_edges], self.ends[pair_edges], row_offsets), (node_count, node_count)
        )
        return matrix, pair_edges

    @cached_property
    def _node_pairs(self) -> _NodePairs:
        edge_keys = self.starts.astype(np.int64) * len(self.points) + self.ends
        sorted_edges = np.argsort(edge_keys, kind="stable")
        keys, offsets = np.unique(edge_keys[sorted_edges], return_index=True)
        return _NodePairs(keys, sorted_edges, offsets)

    @cached_property
    def _edge_by_node_ids(self) -> dict[tuple[int, int], int]:
        """The first edge for each start id and end id, without self-loops."""
        start_ids = self.node_ids[self.starts].tolist()
        end_ids = self.node_ids[self.ends].tolist()
        edges: dict[tuple[int, int], int] = {}
        for edge, (start_id, end_id) in enumerate(zip(start_ids, end_ids, strict=True)):
            if start_id != end_id:
                edges.setdefault((start_id, end_id), edge)
        return edges
