"""The edge costs of a route graph as a differentiable function of a parameter vector.

    cost of an edge = scale · length + weights · features + the edge's residual

A softplus keeps the cost above a tenth of the first term. The scale is the inverse temperature of
the route distribution. Dividing a cost by it gives *equivalent metres*: the length of a featureless
edge that the operator would find equally costly.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.route_graph.graph import RouteGraph

MIN_COST_FRACTION = 0.1
"""The lower bound of an edge's cost, as a fraction of its length term."""

_SOFTPLUS_WIDTH = 0.05  # of the transition to the lower bound, as a fraction of the length term
_INITIAL_SCALE = 3  # cost of a featureless edge of median length, at the prior's mean
_LOG_SCALE_STD = 1.5  # of the prior
_FEATURE_COST_STD = 5.0  # of the prior on the cost that a typical nonzero feature value adds


@dataclass(frozen=True, eq=False)
class EdgeCosts:
    """The learned costs and weights, in equivalent metres."""

    costs: Floats
    """(edges,) positive costs."""
    per_traversal: dict[str, float]
    """For each per-traversal feature, the cost that one unit adds to a traversal."""
    per_metre: dict[str, float]
    """For each per-metre feature, the cost that one unit adds to a metre."""
    residuals: Floats
    """(edges,) residuals: the component of each cost that no feature explains."""


class GraphCost:
    """The cost model of one graph.

    Its parameter vector holds the log scale, the feature weights and the edge residuals, in that
    order. All are normalised to have a standard normal prior.

    Args:
        graph: The edges and their features.
        feature_keys: The metadata keys whose features are used; all keys if it is empty.
        residual_std: The prior's standard deviation for the residual of an edge of median length.

    Attributes:
        lengths: (edges,) lengths divided by their median, so that learning does not depend on the
            physical size of the graph.
        parameter_count: The length of the parameter vector.
        shared_parameter_count: The number of leading parameters that affect many edges: the scale
            and the feature weights.

    Raises:
        InputError: If `graph` has no feature for one of the `feature_keys`.
    """

    def __init__(
        self, graph: RouteGraph, feature_keys: tuple[str, ...], residual_std: float
    ) -> None:
        self.graph = graph
        self._median_length = float(np.median(graph.lengths))
        self.lengths = graph.lengths / self._median_length
        self._per_traversal_names, self._per_metre_names = _select_features(graph, feature_keys)
        columns = [graph.per_traversal[name] for name in self._per_traversal_names]
        columns += [graph.per_metre[name] * graph.lengths for name in self._per_metre_names]
        self._feature_scales = np.array(
            [_FEATURE_COST_STD / np.abs(column[column != 0]).mean() for column in columns]
        )
        features = np.reshape(columns, (len(columns), len(self.lengths))).T * self._feature_scales
        # A variance proportional to length makes the prior invariant to subdividing an edge.
        residual_stds = residual_std * np.sqrt(self.lengths)
        self._design_matrix = sparse.hstack(
            [sparse.csr_matrix(features), sparse.diags(residual_stds)], "csr"
        )
        self.parameter_count = 1 + self._design_matrix.shape[1]
        self.shared_parameter_count = 1 + len(columns)

    def compute_costs(self, parameters: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return the (edges,) costs at `parameters`, and their vector-Jacobian product.

        The latter maps a gradient with respect to the costs to one with respect to `parameters`.
        """
        length_costs = self.compute_scale(parameters) * self.lengths
        extra_costs = self._design_matrix @ parameters[1:]
        softplus_input = (1 - MIN_COST_FRACTION + extra_costs / length_costs) / _SOFTPLUS_WIDTH
        softplus = np.logaddexp(0, softplus_input)
        costs = length_costs * (MIN_COST_FRACTION + _SOFTPLUS_WIDTH * softplus)
        softplus_derivative = expit(softplus_input)

        def backpropagate_gradient(cost_gradient: Floats) -> Floats:
            log_scale_derivatives = costs - softplus_derivative * extra_costs
            scale_gradient = _LOG_SCALE_STD * cost_gradient @ log_scale_derivatives
            linear_gradient = self._design_matrix.T @ (cost_gradient * softplus_derivative)
            return np.append(scale_gradient, linear_gradient)

        return costs, backpropagate_gradient

    def compute_scale(self, parameters: Floats) -> float:
        """Return the cost of a featureless edge of median length at `parameters`."""
        return float(_INITIAL_SCALE * np.exp(_LOG_SCALE_STD * parameters[0]))

    def to_edge_costs(self, parameters: Floats) -> EdgeCosts:
        """Return the costs, weights and residuals at `parameters`, in equivalent metres."""
        metres_per_cost = self._median_length / self.compute_scale(parameters)
        feature_parameters = parameters[1 : self.shared_parameter_count]
        weights = (metres_per_cost * self._feature_scales * feature_parameters).tolist()
        per_traversal_count = len(self._per_traversal_names)

        shared_parameters = parameters.copy()
        shared_parameters[self.shared_parameter_count :] = 0
        costs, _ = self.compute_costs(parameters)
        costs_without_residuals, _ = self.compute_costs(shared_parameters)
        return EdgeCosts(
            metres_per_cost * costs,
            dict(zip(self._per_traversal_names, weights[:per_traversal_count], strict=True)),
            dict(zip(self._per_metre_names, weights[per_traversal_count:], strict=True)),
            metres_per_cost * (costs - costs_without_residuals),
        )


def _select_features(graph: RouteGraph, keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the names of the per-traversal and of the per-metre features to use."""
    available_keys = {_get_metadata_key(name) for name in (*graph.per_traversal, *graph.per_metre)}
    if unknown_keys := [key for key in keys if key not in available_keys]:
        raise InputError(
            f"{graph.name}: has no feature '{unknown_keys[0]}'; "
            f"choose from: {', '.join(sorted(available_keys)) or 'none'}"
        )
    selected_keys = keys or available_keys
    per_traversal_names = [
        name
        for name in sorted(graph.per_traversal)
        if _get_metadata_key(name) in selected_keys and graph.per_traversal[name].any()
    ]
    # A per-metre feature that is equal on all edges is collinear with the length.
    per_metre_names = [
        name
        for name in sorted(graph.per_metre)
        if _get_metadata_key(name) in selected_keys and np.ptp(graph.per_metre[name]) > 0
    ]
    return per_traversal_names, per_metre_names


def _get_metadata_key(feature_name: str) -> str:
    """Return the metadata key of a feature such as `class=gravel` or `1/speed_limit`."""
    return feature_name.partition("=")[0].removeprefix("1/")
