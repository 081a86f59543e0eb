"""LEARCH on a route graph (Ratliff, Silver and Bagnell, 2009).

The loss-augmented route is the cheapest one after the cost of each edge that is not on the trip has
been reduced by a margin. The update raises the cost along that route and lowers it along the trip,
until the trip is cheaper than every other route by that route's margin.

Departures from the paper:
- The cost is linear above a lower bound, not the exponential of a sum of regressors, so that its
  weights can be read in metres.
- The optimizer is AdaGrad, and the result is the mean of the second half of its iterates.
"""

from collections.abc import Sequence

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.progress import ProgressCallback
from irl_planner.learners.optimizers.adagrad import apply_adagrad_step
from irl_planner.route_graph.cost import MIN_COST_FRACTION, GraphCost
from irl_planner.route_graph.graph import RouteGraph, Trip

_STEP_COUNT = 200
_AVERAGING_START = _STEP_COUNT // 2  # the first step whose iterate is averaged
_BATCH_SIZE = 16  # trips per step
# A fraction of an edge's length term, below the cost's lower bound so that costs stay positive.
_MARGIN_FRACTION = 0.9 * MIN_COST_FRACTION
_WEIGHT_LEARNING_RATE = 0.1
_RESIDUAL_LEARNING_RATE = 0.3
_ADAGRAD_EPSILON = 1e-12


def fit_learch(
    cost: GraphCost, trips: Sequence[Trip], seed: int, progress: ProgressCallback
) -> Floats:
    """Return the parameters of `cost` that minimise the hinge loss of `trips` plus the prior.

    `seed` determines the minibatches, and `progress` is called at each step.
    """
    random = np.random.default_rng(seed)
    parameters = np.zeros(cost.parameter_count)
    mean_parameters = np.zeros(cost.parameter_count)
    accumulator = np.zeros(cost.parameter_count)
    margins = _MARGIN_FRACTION * cost.compute_scale(parameters) * cost.lengths
    learning_rates = np.full(cost.parameter_count, _RESIDUAL_LEARNING_RATE)
    learning_rates[: cost.shared_parameter_count] = _WEIGHT_LEARNING_RATE
    learning_rates[0] = 0  # cheapest routes do not depend on the scale of the cost
    for step in range(_STEP_COUNT):
        progress("LEARCH", step, _STEP_COUNT)
        costs, backpropagate_gradient = cost.compute_costs(parameters)
        indices = random.choice(len(trips), min(_BATCH_SIZE, len(trips)), replace=False)
        batch = [trips[index] for index in indices]
        cost_gradient = _compute_hinge_subgradient(cost.graph, costs, margins, batch)
        # The gradient of the standard normal prior is the parameter vector itself.
        gradient = backpropagate_gradient(cost_gradient) * len(trips) / len(batch) + parameters
        apply_adagrad_step(parameters, gradient, accumulator, learning_rates, _ADAGRAD_EPSILON)
        if step >= _AVERAGING_START:
            mean_parameters += parameters / (_STEP_COUNT - _AVERAGING_START)
    return mean_parameters


def _compute_hinge_subgradient(
    graph: RouteGraph, costs: Floats, margins: Floats, trips: Sequence[Trip]
) -> Floats:
    """Return the (edges,) traversal counts of `trips` minus those of the loss-augmented routes."""
    subgradient = np.zeros(len(costs))
    for trip in trips:
        augmented_costs = costs - margins
        augmented_costs[trip.edges] = costs[trip.edges]
        start, goal = graph.starts[trip.edges[0]], graph.ends[trip.edges[-1]]
        subgradient[trip.edges] += 1
        subgradient[graph.find_cheapest_route(augmented_costs, start, goal)] -= 1
    return subgradient
