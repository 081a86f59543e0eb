"""Route distributions checked against enumerated walks, and map matching against known routes."""

import numpy as np
import pytest
from graph_fixtures import compute_planted_costs, make_town, simulate_trips, write_graph
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from irl_planner.core.progress import ignore_progress
from irl_planner.route_graph.cost import GraphCost
from irl_planner.route_graph.files import load_route_graph
from irl_planner.route_graph.graph import RouteGraph
from irl_planner.route_graph.matching import TrackMatcher, split_at_revisits
from irl_planner.route_graph.maxent import RouteLikelihood, fit_maxent
from irl_planner.route_graph.soft import DivergenceError, SoftRouteSolver


def make_graph(points, node_pairs):
    starts, ends = np.array(node_pairs).T
    return RouteGraph(np.arange(len(points)), np.array(points, float), starts, ends)


def add_reverse_edges(node_pairs):
    return [*node_pairs, *((end, start) for start, end in node_pairs)]


def enumerate_walks(graph, costs, node, previous_node=None, max_cost=32.0):
    """Yield each walk from `node` that costs less than `max_cost`, without U-turn or self-loop."""
    for edge in np.flatnonzero(graph.starts == node):
        next_node = graph.ends[edge]
        if next_node not in (node, previous_node) and costs[edge] < max_cost:
            yield [edge]
            for suffix in enumerate_walks(graph, costs, next_node, node, max_cost - costs[edge]):
                yield [edge, *suffix]


@pytest.fixture
def town(tmp_path):
    return load_route_graph(write_graph(tmp_path / "town.geojson", make_town(0, side=4)))


@given(st.integers(0, 10**6))
def test_log_z_counts_and_cheapest_route_match_enumeration(seed):
    random = np.random.default_rng(seed)
    ring = [(node, (node + 1) % 5) for node in range(5)]
    chords = random.integers(5, size=(5, 2)).tolist()  # may be parallel edges or self-loops
    graph = make_graph(random.random((5, 2)), ring + chords)
    costs = random.uniform(1.5, 3, len(graph.starts))
    starts, goal = np.array([0, 3]), 2
    log_z, counts = SoftRouteSolver(graph).solve_queries(costs, starts, np.full(2, goal))
    expected_counts = np.zeros(len(costs))
    for start, query_log_z in zip(starts, log_z, strict=True):
        walks = enumerate_walks(graph, costs, start)
        routes = [walk for walk in walks if graph.ends[walk[-1]] == goal]
        weights = np.exp([-costs[route].sum() for route in routes])
        assert query_log_z == pytest.approx(np.log(weights.sum()), abs=1e-6)
        cheapest_route = graph.find_cheapest_route(costs, start, goal)
        assert costs[cheapest_route].sum() == pytest.approx(-np.log(weights.max()))
        for route, probability in zip(routes, weights / weights.sum(), strict=True):
            np.add.at(expected_counts, route, probability)
    np.testing.assert_allclose(counts, expected_counts, atol=1e-5)


def test_batched_queries_with_shared_endpoints_match_individual_queries(tmp_path):
    graph = load_route_graph(write_graph(tmp_path / "town.geojson", make_town(0)))
    solver = SoftRouteSolver(graph)
    costs = compute_planted_costs(graph) / 4
    starts, goals = np.tile(np.random.default_rng(0).integers(49, size=(2, 90)), 2)
    log_z, counts = solver.solve_queries(costs, starts, goals)
    results = [
        solver.solve_queries(costs, starts[[index]], goals[[index]]) for index in range(len(starts))
    ]
    individual_log_z, individual_counts = zip(*results, strict=True)
    np.testing.assert_allclose(log_z, np.concatenate(individual_log_z), rtol=1e-12)
    np.testing.assert_allclose(counts, sum(individual_counts), rtol=1e-12)


def test_solver_raises_when_spectral_radius_reaches_one():
    # Each edge of the complete graph on four nodes has two successors: the critical cost is ln 2.
    node_pairs = add_reverse_edges([(a, b) for a in range(4) for b in range(a)])
    solver = SoftRouteSolver(make_graph(np.eye(4, 2), node_pairs))
    starts, goals = np.array([0]), np.array([1])
    log_z, _ = solver.solve_queries(np.full(12, np.log(2) + 1e-3), starts, goals)
    assert np.isfinite(log_z).all()
    with pytest.raises(DivergenceError):
        solver.solve_queries(np.full(12, np.log(2) - 1e-3), starts, goals)


def test_solver_is_exact_when_route_weights_underflow():
    # A chain of 300 two-way links, each of two parallel edges that cost 10 and 11.
    links = [(node, node + 1) for node in range(300)]
    graph = make_graph([(x, 0) for x in range(301)], add_reverse_edges(links) * 2)
    costs = np.repeat([10.0, 11.0], 600)
    starts, goals = np.array([0, 300, 5, 20]), np.array([300, 0, 7, 290])
    log_z, counts = SoftRouteSolver(graph).solve_queries(costs, starts, goals)
    np.testing.assert_allclose(log_z, abs(goals - starts) * np.logaddexp(-10, -11))
    assert counts[100] == pytest.approx(2 / (1 + np.exp(-1)))
    assert counts.sum() == pytest.approx(abs(goals - starts).sum())


def test_likelihood_gradient_matches_finite_differences_at_the_cost_lower_bound(town):
    cost = GraphCost(town, (), 3.0)
    trips = simulate_trips(town, compute_planted_costs(town), 10, 0, noise=0.3)
    likelihood = RouteLikelihood(cost, trips)
    parameters = np.random.default_rng(0).normal(0.2, 0.7, cost.parameter_count)
    parameters[: cost.shared_parameter_count] = 0.3
    parameters[cost.shared_parameter_count :: 9] = -3
    assert (cost.to_edge_costs(parameters).costs < 0.15 * town.lengths).any()
    _, gradient = likelihood.compute_loss_and_gradient(parameters)
    expected = approx_fprime(parameters, lambda x: likelihood.compute_loss_and_gradient(x)[0], 1e-7)
    np.testing.assert_allclose(gradient, expected, atol=1e-3)


def test_maxent_converges_on_noisy_trips_from_divergent_initial_parameters(town):
    # A clique of very short edges makes the sum over routes diverge at the initial parameters.
    clique = [(16 + a, 16 + b) for a in range(4) for b in range(a)]
    extra_pairs = add_reverse_edges([*clique, (0, 16)])
    points = np.vstack([town.points, town.points[0] + np.eye(4, 2) / 10])
    graph = make_graph(points, [*zip(town.starts, town.ends, strict=True), *extra_pairs])
    trips = simulate_trips(graph, graph.lengths, 60, 0, noise=3.0)
    cost = GraphCost(graph, (), 2.5)
    likelihood = RouteLikelihood(cost, trips)
    with pytest.raises(DivergenceError):
        likelihood.compute_loss_and_gradient(np.zeros(cost.parameter_count))
    parameters = fit_maxent(cost, trips, ignore_progress)
    _, gradient = likelihood.compute_loss_and_gradient(parameters)
    assert np.abs(gradient + parameters).max() < 0.5


def test_noisy_tracks_are_matched_to_their_routes(town):
    matcher = TrackMatcher(town, 1.0)
    random = np.random.default_rng(0)
    for trip in simulate_trips(town, town.lengths, 15, 0, noise=1.0):
        waypoints = town.points[town.get_route_nodes(trip.edges)]
        (edges,) = matcher.match_track(waypoints + random.uniform(-0.5, 0.5, waypoints.shape))
        assert edges.tolist() == trip.edges.tolist()


def test_matching_respects_edge_direction_and_max_distance():
    # Two one-way lanes 0.4 m apart; the lower one has an edge of 5 cm.
    points = [(0, 0), (5, 0), (5.05, 0), (10, 0), (20, 0), (10, 0.4), (0, 0.4)]
    matcher = TrackMatcher(make_graph(points, [(0, 1), (1, 2), (2, 3), (3, 4), (5, 6)]), 1.0)

    def match_waypoints(*waypoints):
        return [edges.tolist() for edges in matcher.match_track(np.array(waypoints, float))]

    assert match_waypoints((0, 0.4), (12, 0.4)) == [[0, 1, 2]]
    assert match_waypoints((10, 0), (0, 0)) == [[4]]
    assert match_waypoints((20, 0), (12, 0)) == []
    assert match_waypoints((3, -5), (3, 5)) == []
    assert match_waypoints((0, 0), (4, 0), (7, -6), (11, 0), (20, 0)) == [[0], [3]]


def test_round_trip_is_matched_and_split_at_its_furthest_node(town):
    trip = town.trip("round trip", [100, 101, 102, 101, 100, 104, 105, 101, 100])
    (edges,) = TrackMatcher(town, 1.0).match_track(town.points[town.get_route_nodes(trip.edges)])
    assert edges.tolist() == trip.edges.tolist()
    segments = list(split_at_revisits(town, trip))
    segment_nodes = [town.get_route_nodes(segment.edges).tolist() for segment in segments]
    assert segment_nodes[0] == [0, 1, 2]
    assert all(len(set(nodes)) == len(nodes) for nodes in segment_nodes)
    assert np.concatenate([segment.edges for segment in segments]).tolist() == edges.tolist()
