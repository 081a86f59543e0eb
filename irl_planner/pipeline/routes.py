"""The routes job: learns the edge costs of a route graph from trips, and evaluates them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from irl_planner.config.routes import RouteSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_path_length
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.route_graph.agreement import Agreement, compute_agreement
from irl_planner.route_graph.cost import EdgeCosts
from irl_planner.route_graph.files import load_route_graph, read_trips, save_route_costs
from irl_planner.route_graph.fitting import (
    apply_pinned_costs,
    fit_edge_costs,
    select_edge_memory,
    split_trips,
)
from irl_planner.route_graph.graph import RouteGraph, Trip
from irl_planner.route_graph.matching import TrackMatcher, split_at_revisits

__all__ = [
    "LearnedRoutes",
    "learn_routes",
    "load_route_graph",
    "match_tracks",
    "read_trips",
    "save_route_costs",
]

_LOG = logging.getLogger(__name__)

_MAX_LISTED_NAMES = 3  # track names in one warning


@dataclass(frozen=True, eq=False)
class LearnedRoutes:
    """The edge costs that were learned from all trips, and their metrics."""

    graph: RouteGraph
    edges: EdgeCosts
    metrics: dict[str, tuple[Agreement, Agreement]]
    """Agreement of the learned and of the shortest routes, on "all" trips and any "held out"."""

    def route(self, start: int, goal: int) -> list[int]:
        """Return the node ids of the cheapest route from the node id `start` to the id `goal`."""
        node_ids = self.graph.node_ids.tolist()
        for node_id in (start, goal):
            if node_id not in node_ids:
                raise InputError(f"{self.graph.name}: has no node {node_id}; check the id")
        if start == goal:
            return [start]
        edges = self.graph.find_cheapest_route(
            self.edges.costs, node_ids.index(start), node_ids.index(goal)
        )
        return [node_ids[index] for index in self.graph.get_route_nodes(edges)]


def match_tracks(
    graph: RouteGraph,
    demonstrations: Sequence[Demonstration],
    settings: RouteSettings | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Trip]:
    """Return the trips on `graph` that `demonstrations` follow within `settings.match_distance`.

    The demonstrations must be in the graph's frame. One that has no map frame, or that follows the
    graph for less than half of its length, is logged and skipped.
    """
    match_distance = (settings or RouteSettings()).match_distance
    matcher = TrackMatcher(graph, match_distance)
    localised = [demo for demo in demonstrations if demo.site is not None]
    if len(localised) < len(demonstrations):
        _LOG.warning(
            "skipping %d tracks that are not in a map frame; record /tf with localisation",
            len(demonstrations) - len(localised),
        )
    trips = []
    unmatched_names = []
    for index, demo in enumerate(localised):
        progress("matching tracks", index, len(localised))
        matches = matcher.match_track(demo.points)
        matched_length = sum(graph.lengths[edges].sum() for edges in matches)
        # The matches of a track that is mostly off the graph are coincidental.
        if matched_length >= compute_path_length(demo.points) / 2:
            trips += [Trip(demo.name, edges) for edges in matches]
        else:
            unmatched_names.append(demo.name)
    if unmatched_names:
        listed_names = ", ".join(unmatched_names[:_MAX_LISTED_NAMES])
        if len(unmatched_names) > _MAX_LISTED_NAMES:
            listed_names += ", ..."
        _LOG.warning(
            "skipping %d of %d tracks (%s) that match no route of %s within %g m; "
            "check the frame and one-way edges, or raise --match-distance",
            len(unmatched_names),
            len(localised),
            listed_names,
            graph.name,
            match_distance,
        )
    return trips


def learn_routes(
    graph: RouteGraph,
    trips: Iterable[Trip],
    settings: RouteSettings | None = None,
    progress: ProgressCallback = ignore_progress,
) -> LearnedRoutes:
    """Learn the cost of each edge of `graph` from `trips`, in metres of featureless lane.

    The returned costs are fitted to all trips. The "held out" metrics come from a separate fit that
    excludes the fraction `settings.held_out_share` of them.

    Raises:
        InputError: There is no trip between two different nodes.
    """
    settings = settings or RouteSettings()
    segments = [segment for trip in trips for segment in split_at_revisits(graph, trip)]
    if not segments:
        raise InputError(f"{graph.name}: no trip follows this graph; give tracks or routes on it")
    test_split, validation_splits = split_trips(segments, settings)
    edge_memory = select_edge_memory(graph, validation_splits, settings, progress)
    edges = fit_edge_costs(graph, segments, edge_memory, settings, progress)

    baseline_costs = apply_pinned_costs(graph, graph.lengths)
    metrics = {
        "all": (
            compute_agreement(graph, edges.costs, segments),
            compute_agreement(graph, baseline_costs, segments),
        )
    }
    if test_split.held_out:
        test_edges = fit_edge_costs(graph, test_split.training, edge_memory, settings, progress)
        metrics["held out"] = (
            compute_agreement(graph, test_edges.costs, test_split.held_out),
            compute_agreement(graph, baseline_costs, test_split.held_out),
        )
    return LearnedRoutes(graph, edges, metrics)
