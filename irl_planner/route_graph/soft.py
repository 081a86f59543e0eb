"""The exact distribution P(route) ∝ exp(−cost) over the routes between two nodes of a graph.

A route is a non-backtracking walk: it never returns directly to the node that it came from. Without
that rule, oscillations on a short two-way edge would outweigh every real route, and subdividing an
edge would change the distribution.

Let A[e, f] = exp(−cost of f) wherever edge f may follow edge e. The sum over all walks is then
(I − A)⁻¹, so one sparse factorisation serves every start and goal. The sum is finite only if the
spectral radius of A is below 1, which holds if and only if (I − A)⁻¹ 1 is positive.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import SuperLU, splu

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.limits import Limit
from irl_planner.route_graph.graph import RouteGraph

GRAPH_TURNS = Limit(2_000_000, "pairs of consecutive edges", "split the graph into regions")
_MIN_ROUTE_SUM = 1e-200  # below this, significant terms may have underflowed
_GOAL_BATCH_SIZE = 32  # right-hand sides of one linear solve


class DivergenceError(ArithmeticError):
    """Some cycles cost so little that the sum over routes is infinite."""


class SoftRouteSolver:
    """Computes partition functions and expected traversal counts on `graph`, under any costs."""

    def __init__(self, graph: RouteGraph) -> None:
        self._graph = graph
        # (edges, nodes) incidence matrices, without self-loops.
        edges = np.flatnonzero(graph.starts != graph.ends)
        shape = len(graph.starts), len(graph.points)
        ones = np.ones(len(edges))
        self._start_incidence = sparse.csc_matrix((ones, (edges, graph.starts[edges])), shape)
        self._end_incidence = sparse.csc_matrix((ones, (edges, graph.ends[edges])), shape)
        out_degrees = np.diff(self._start_incidence.indptr).astype(float)
        in_degrees = np.diff(self._end_incidence.indptr).astype(float)
        GRAPH_TURNS.check_amount(out_degrees @ in_degrees, graph.name)
        turns = (self._end_incidence @ self._start_incidence.T).tocoo()
        is_allowed = graph.ends[turns.col] != graph.starts[turns.row]  # not a U-turn
        self._incoming_edges = turns.row[is_allowed]
        self._outgoing_edges = turns.col[is_allowed]

    def solve_queries(self, costs: Floats, starts: Ints, goals: Ints) -> tuple[Floats, Floats]:
        """Return the (B,) log Z of each query, and the (edges,) expected traversals of all queries.

        Args:
            costs: (edges,) positive costs.
            starts: (B,) start nodes.
            goals: (B,) goal nodes, each reachable from its start.

        Raises:
            DivergenceError: If a sum over routes is infinite.
        """
        graph = self._graph
        log_z = np.full(len(starts), np.nan)  # NaN until a query is solved
        counts = np.zeros(len(costs))
        # If exp(−cost) of a long route underflows, the edges are reweighted by a potential: the
        # cost-to-go of one unsolved query. That scales all routes between two nodes equally.
        potential = np.zeros(len(graph.points))
        reference_query = None
        pending = np.arange(len(starts))
        while pending.size:
            weights = np.exp(potential[graph.starts] - potential[graph.ends] - costs)
            factors = self._factorise_system(weights, check_convergence=reference_query is None)
            distinct_goals, goal_indices = np.unique(goals[pending], return_inverse=True)
            for first in range(0, len(distinct_goals), _GOAL_BATCH_SIZE):
                stop = first + _GOAL_BATCH_SIZE
                in_batch = (first <= goal_indices) & (goal_indices < stop)
                batch = pending[in_batch]
                log_sums, batch_counts = self._solve_goal_batch(
                    factors,
                    weights,
                    distinct_goals[first:stop],
                    starts[batch],
                    goal_indices[in_batch] - first,
                )
                log_z[batch] = log_sums + (potential[goals[batch]] - potential[starts[batch]])
                counts += batch_counts
            if reference_query is not None and np.isnan(log_z[reference_query]):
                raise DivergenceError
            pending = np.flatnonzero(np.isnan(log_z))
            if pending.size:
                reference_query = pending[0]
                reversed_graph = graph.to_adjacency_matrix(costs).T
                cost_to_go = csgraph.dijkstra(reversed_graph, indices=goals[reference_query])
                potential = np.minimum(cost_to_go, cost_to_go[starts[reference_query]])
        return log_z, counts

    def _solve_goal_batch(
        self, factors: SuperLU, weights: Floats, goals: Ints, starts: Ints, goal_indices: Ints
    ) -> tuple[Floats, Floats]:
        """Return the log sums from `starts` to `goals[goal_indices]`, and the (edges,) traversals.

        A sum that overflows or underflows gives NaN and contributes no traversals.
        """
        backward_sums = factors.solve(self._end_incidence[:, goals].toarray())
        with np.errstate(invalid="ignore"):  # inf · 0 gives NaN, which is rejected below
            node_sums = self._start_incidence.T @ (weights[:, None] * backward_sums)
        sums = node_sums[starts, goal_indices]
        is_valid = np.isfinite(sums) & (sums > _MIN_ROUTE_SUM)
        # Traversal counts are linear in the starts, so all queries with one goal share one solve.
        start_weights = np.zeros((len(self._graph.points), len(goals)))
        np.add.at(start_weights, (starts[is_valid], goal_indices[is_valid]), 1 / sums[is_valid])
        valid_goals = np.unique(goal_indices[is_valid])
        sources = (self._start_incidence @ start_weights[:, valid_goals]) * weights[:, None]
        forward_sums = factors.solve(sources, trans="T")
        counts = np.einsum("eg,eg->e", forward_sums, backward_sums[:, valid_goals])
        return np.log(np.where(is_valid, sums, np.nan)), counts

    def _factorise_system(self, weights: Floats, check_convergence: bool) -> SuperLU:
        """Return the LU factors of I − A, where `weights` is exp(−cost) of each edge."""
        edge_count = len(weights)
        transitions = sparse.csc_matrix(
            (weights[self._outgoing_edges], (self._incoming_edges, self._outgoing_edges)),
            (edge_count, edge_count),
        )
        try:
            # Diagonal pivots avoid cancellation, so that tiny entries stay accurate.
            factors = splu(
                sparse.identity(edge_count, format="csc") - transitions,
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
        except RuntimeError:
            raise DivergenceError from None
        if check_convergence and not (factors.solve(np.ones(edge_count)) > 0).all():
            raise DivergenceError
        return factors
