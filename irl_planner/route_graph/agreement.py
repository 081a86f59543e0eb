"""Measures how well the cheapest routes under given edge costs reproduce driven trips."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.route_graph.graph import RouteGraph, Trip


@dataclass(frozen=True)
class Agreement:
    """The similarity between a set of trips and the cheapest routes between their endpoints."""

    trip_count: int
    """Number of trips that were compared."""
    exact_fraction: float
    """Fraction of the trips that are reproduced exactly."""
    overlap: float
    """Mean length that a trip and its route have in common, as a fraction of the longer one."""


def compute_agreement(graph: RouteGraph, costs: Floats, trips: Sequence[Trip]) -> Agreement:
    """Compare `trips` with the cheapest routes on `graph` under the (edges,) `costs`.

    No trip may visit a node twice.
    """
    exact_matches = []
    overlaps = []
    for trip in trips:
        trip_nodes = graph.get_route_nodes(trip.edges)
        route_edges = graph.find_cheapest_route(costs, trip_nodes[0], trip_nodes[-1])
        route_nodes = graph.get_route_nodes(route_edges)
        # Edges are compared by their nodes, because a track cannot distinguish parallel edges.
        successors = dict(pairwise(trip_nodes.tolist()))
        is_shared = [successors.get(start) == end for start, end in pairwise(route_nodes.tolist())]
        max_length = max(graph.lengths[route_edges].sum(), graph.lengths[trip.edges].sum())
        exact_matches.append(all(is_shared))
        overlaps.append(graph.lengths[route_edges][is_shared].sum() / max_length)
    return Agreement(len(trips), float(np.mean(exact_matches)), float(np.mean(overlaps)))
