"""Map matching: conversion of driven tracks to trips on a route graph.

The track is sampled into *samples* and the graph into *vertices*. The match is the monotonic
alignment of the two with the least sum of squared distances, as in dynamic time warping. It
therefore respects one-way edges and the order of the track, and ignores an edge that the track only
crosses.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.limits import Limit
from irl_planner.core.paths import resample_path, trace_predecessors
from irl_planner.route_graph.graph import RouteGraph, Trip

GRAPH_SAMPLES = Limit(
    5_000_000, "points along edges", "check that the graph is in metres, or raise --match-distance"
)
_STEP_COST = 0.01  # [max_distance²] per alignment step; penalises needless detours


class TrackMatcher:
    """Matches tracks that stay within `max_distance` [m] of the edges of `graph`."""

    def __init__(self, graph: RouteGraph, max_distance: float) -> None:
        self._max_distance = max_distance
        self._spacing = max_distance / 3
        counts = np.ceil(graph.lengths / self._spacing)
        GRAPH_SAMPLES.check_amount(counts.sum(), graph.name)
        self._vertex_counts = counts.astype(int)

        # The vertices are the graph's nodes, followed by evenly spaced points inside each edge.
        node_count = len(graph.points)
        last_indices = np.cumsum(self._vertex_counts) - 1
        first_indices = last_indices + 1 - self._vertex_counts
        edges = np.repeat(np.arange(len(counts)), self._vertex_counts)
        fractions = ((np.arange(len(edges)) - first_indices[edges] + 0.5) / counts[edges])[:, None]
        interior_points = (1 - fractions) * graph.points[graph.starts[edges]]
        interior_points += fractions * graph.points[graph.ends[edges]]
        self._vertex_edges = np.append(np.full(node_count, -1), edges)  # -1 for a node
        self._vertex_tree = KDTree(np.vstack([graph.points, interior_points]))

        # An edge becomes a chain: start node, interior vertices, end node.
        interior_vertices = node_count + np.arange(len(edges))
        next_vertices = interior_vertices + 1
        next_vertices[last_indices] = graph.ends
        sources = np.append(graph.starts, interior_vertices)
        targets = np.append(node_count + first_indices, next_vertices)
        vertex_count = self._vertex_tree.n
        self._successors = sparse.csr_matrix(
            (np.ones(len(sources)), (sources, targets)), (vertex_count, vertex_count)
        )

    def match_track(self, track: Floats) -> list[Ints]:
        """Return the edge indices of each segment of `track` that follows the graph.

        `track` is (N, 2) x, y [m] in the graph's frame.
        """
        samples = resample_path(track, self._spacing)
        distances, _ = self._vertex_tree.query(samples)
        is_near = distances < self._max_distance
        segments = np.split(np.arange(len(samples)), np.flatnonzero(np.diff(is_near)) + 1)
        matches = [
            self._match_segment(samples[indices]) for indices in segments if is_near[indices[0]]
        ]
        return [edges for edges in matches if edges.size]

    def _match_segment(self, samples: Floats) -> Ints:
        """Return the edges along `samples`, which are all near the graph; none if no route fits."""
        vertices = self._align_samples(samples)
        if not vertices.size:
            return vertices
        distinct_vertices = vertices[np.diff(vertices, prepend=-1) != 0]
        vertex_edges = self._vertex_edges[distinct_vertices]
        run_starts = np.flatnonzero(np.diff(vertex_edges, prepend=-2))
        edges = vertex_edges[run_starts]
        run_lengths = np.diff(run_starts, append=len(vertex_edges))
        # The first and the last edge can be partly driven; they count if more than half is.
        return np.asarray(edges[(edges >= 0) & (2 * run_lengths > self._vertex_counts[edges])])

    def _align_samples(self, samples: Floats) -> Ints:
        """Return the vertices of the cheapest alignment with `samples`; none if there is none."""
        # A state is a pair of a sample and a nearby vertex, with the key sample · count + vertex.
        pairs = KDTree(samples).sparse_distance_matrix(
            self._vertex_tree, self._max_distance, output_type="ndarray"
        )
        pairs = pairs[np.lexsort((pairs["j"], pairs["i"]))]
        state_samples, state_vertices = pairs["i"], pairs["j"]
        vertex_count = self._vertex_tree.n
        keys = state_samples * vertex_count + state_vertices
        states = np.arange(len(pairs))
        state_costs = (pairs["v"] / self._max_distance) ** 2 + _STEP_COST

        # A transition advances the sample, the vertex, or both.
        successors = self._successors[state_vertices].tocoo()
        successor_keys = state_samples[successors.row] * vertex_count + successors.col
        sources = np.concatenate([states, successors.row, successors.row])
        target_keys = np.concatenate(
            [keys + vertex_count, successor_keys, successor_keys + vertex_count]
        )
        targets = np.searchsorted(keys, target_keys).clip(max=len(keys) - 1)
        target_exists = keys[targets] == target_keys

        # An additional root state leads to every state of the first sample.
        root = len(states)
        initial_states = states[state_samples == 0]
        sources = np.append(sources[target_exists], np.full(len(initial_states), root))
        targets = np.append(targets[target_exists], initial_states)
        transitions = sparse.csr_matrix(
            (state_costs[targets], (sources, targets)), (root + 1, root + 1)
        )
        total_costs, predecessors = csgraph.dijkstra(
            transitions, indices=root, return_predecessors=True
        )
        final_states = states[state_samples == len(samples) - 1]
        best_final_state = final_states[total_costs[final_states].argmin()]
        return np.asarray(state_vertices[trace_predecessors(predecessors, best_final_state)[1:]])


def split_at_revisits(graph: RouteGraph, trip: Trip) -> Iterator[Trip]:
    """Yield consecutive segments of `trip` on `graph` that visit no node twice.

    No positive cost explains a cycle, so the furthest node of each is treated as a goal. Self-loops
    are removed.
    """
    edges = trip.edges[graph.starts[trip.edges] != graph.ends[trip.edges]]
    if not edges.size:
        return
    nodes = graph.get_route_nodes(edges)
    segment_start = 0
    last_visits: dict[int, int] = {}
    for index, node in enumerate(nodes.tolist()):
        last_visit = last_visits.get(node, -1)
        if last_visit >= segment_start:
            dx, dy = (graph.points[nodes[last_visit + 1 : index]] - graph.points[node]).T
            furthest_index = last_visit + 1 + int(np.hypot(dx, dy).argmax())
            yield Trip(trip.name, edges[segment_start:furthest_index])
            segment_start = furthest_index
        last_visits[node] = index
    yield Trip(trip.name, edges[segment_start:])
