"""Construction of a feature cost from the name of its type."""

from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.costs.linear import Linear
from irl_planner.model.costs.net import Net
from irl_planner.model.features.specification import FeatureSpec

COST_TYPES = ("linear", "trees", "net")
"""The names that `make_untrained_cost` accepts."""


def make_untrained_cost(cost_type: str, feature_spec: FeatureSpec) -> FeatureCost:
    """Return a cost of `cost_type` on `feature_spec` that penalises only proximity to walls."""
    if cost_type == "trees":
        from irl_planner.model.costs.trees import Trees  # LightGBM is slow to import

        return Trees(feature_spec)
    return {"linear": Linear, "net": Net}[cost_type](feature_spec)
