"""MaxEnt IRL on a route graph (Ziebart, Maas, Bagnell and Dey, 2008).

It maximises the likelihood of the trips under P(route) = exp(−cost) / Z:

    L = Σ over trips of (cost of the trip + log Z)
    ∂L/∂(cost of an edge) = its demonstrated traversal count − its expected traversal count

Departures from the paper:
- The sums over routes are solved exactly, with no horizon.
- L-BFGS with a Gaussian prior replaces exponentiated gradient steps.
- Each edge has a residual term (see `cost`).
- No route makes a U-turn (see `soft`).
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from irl_planner.core.arrays import Floats
from irl_planner.core.progress import ProgressCallback
from irl_planner.route_graph.cost import GraphCost
from irl_planner.route_graph.graph import Trip
from irl_planner.route_graph.soft import DivergenceError, SoftRouteSolver

_MAX_EVALUATIONS = 200  # of the objective by L-BFGS
_SCALE_INCREMENT = 0.5  # of the log-scale parameter, in the search for a finite initial loss
_MAX_SCALE_CHANGE = 6.0  # of the log-scale parameter; far past any optimum, and keeps exp finite


class RouteLikelihood:
    """The negative log-likelihood of `trips` as a function of the parameters of `cost`."""

    def __init__(self, cost: GraphCost, trips: Sequence[Trip]) -> None:
        self._cost = cost
        self._solver = SoftRouteSolver(cost.graph)
        self._starts = cost.graph.starts[[trip.edges[0] for trip in trips]]
        self._goals = cost.graph.ends[[trip.edges[-1] for trip in trips]]
        traversed_edges = np.concatenate([trip.edges for trip in trips])
        self._demonstrated_counts = np.bincount(traversed_edges, minlength=len(cost.lengths))

    def compute_loss_and_gradient(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the loss at `parameters`, without the prior, and its gradient.

        Raises:
            DivergenceError: If the loss is infinite.
        """
        costs, backpropagate_gradient = self._cost.compute_costs(parameters)
        log_z, expected_counts = self._solver.solve_queries(costs, self._starts, self._goals)
        loss = costs @ self._demonstrated_counts + log_z.sum()
        return loss, backpropagate_gradient(self._demonstrated_counts - expected_counts)


def fit_maxent(cost: GraphCost, trips: Sequence[Trip], progress: ProgressCallback) -> Floats:
    """Return the maximum a posteriori parameters of `cost` given `trips`.

    Their partition function is finite. `progress` is called at each evaluation of the objective.
    """
    likelihood = RouteLikelihood(cost, trips)
    # Every trip adds curvature along a shared parameter, but few do along an edge's residual.
    preconditioner = np.ones(cost.parameter_count)
    preconditioner[: cost.shared_parameter_count] = 0.3 / np.sqrt(len(trips))
    best_parameters = np.zeros(cost.parameter_count)
    best_loss = np.inf
    evaluation_count = 0

    def evaluate_objective(variables: Floats) -> tuple[float, Floats]:
        nonlocal best_parameters, best_loss, evaluation_count
        evaluation_count += 1
        progress("MaxEnt", min(evaluation_count, _MAX_EVALUATIONS), _MAX_EVALUATIONS)
        parameters = variables * preconditioner
        try:
            loss, gradient = likelihood.compute_loss_and_gradient(parameters)
        except DivergenceError:
            # The line search backtracks from a high value, but aborts at an infinite one.
            return 2 * best_loss + 1, np.zeros(cost.parameter_count)
        loss += float(parameters @ parameters) / 2
        if loss < best_loss:
            best_parameters, best_loss = parameters, loss
        return loss, (gradient + parameters) * preconditioner

    # Raise the scale of the cost until the partition function is finite.
    initial_variables = np.zeros(cost.parameter_count)
    while np.isinf(evaluate_objective(initial_variables)[0]):
        initial_variables[0] += _SCALE_INCREMENT / preconditioner[0]
    scale_bounds = (
        (best_parameters[0] - _MAX_SCALE_CHANGE) / preconditioner[0],
        (best_parameters[0] + _MAX_SCALE_CHANGE) / preconditioner[0],
    )
    other_bounds = [(None, None)] * (cost.parameter_count - 1)
    minimize(
        evaluate_objective,
        initial_variables,
        jac=True,
        method="L-BFGS-B",
        bounds=[scale_bounds, *other_bounds],
        options={"maxfun": _MAX_EVALUATIONS, "ftol": 1e-6},
    )
    return best_parameters
