"""The default model, which is used until one has been trained."""

from irl_planner.model.costs.linear import Linear
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.model import Model

MIN_DEFAULT_RESOLUTION = 0.1
"""Smallest default lattice cell [m]: an operator does not repeat a path more precisely."""


def make_default_model(robot_radius: float) -> Model:
    """Return a model that prefers short paths clear of walls, for a `robot_radius` [m]."""
    return Model(Linear(FeatureSpec.make_default(MIN_DEFAULT_RESOLUTION, robot_radius)))
