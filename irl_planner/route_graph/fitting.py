"""Fits edge costs to trips, and selects `edge_memory` by cross-validation."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irl_planner.config.routes import RouteSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.progress import ProgressCallback
from irl_planner.datasets.holdout import assign_folds, make_groups
from irl_planner.route_graph.agreement import compute_agreement
from irl_planner.route_graph.cost import EdgeCosts, GraphCost
from irl_planner.route_graph.graph import RouteGraph, Trip
from irl_planner.route_graph.learch import fit_learch
from irl_planner.route_graph.maxent import fit_maxent

_MIN_DRIVE_COUNT = 10  # with fewer drives, none is held out
_FOLD_COUNT = 4
_SUFFICIENT_VALIDATION_COUNT = 60  # drives; folds beyond this total are not evaluated
_EDGE_MEMORY_FRACTIONS = (0.1, 0.3, 1.0)  # candidate values, relative to the setting


class TripSplit(NamedTuple):
    """The trips to train on, and the trips to evaluate on."""

    training: list[Trip]
    held_out: list[Trip]


def split_trips(trips: list[Trip], settings: RouteSettings) -> tuple[TripSplit, list[TripSplit]]:
    """Return the test split of `trips`, and the cross-validation splits of its training set.

    Trips with the same name are segments of one drive and stay together, because a return trip is
    strongly correlated with the outward trip.
    """
    names = sorted({trip.name for trip in trips})
    drives = make_groups(names, rng=np.random.default_rng(settings.seed))
    test_count = 0
    if len(drives) >= _MIN_DRIVE_COUNT:
        test_count = round(settings.held_out_share * len(drives))
    (test_names,) = assign_folds(drives, fold_count=1, target_size=test_count)
    test_split = _hold_out_trips(trips, test_names)

    training_drives = drives[test_count:]
    if len(training_drives) < _MIN_DRIVE_COUNT:
        # In so small a set every trip is deliberate, so validation uses the training trips.
        return test_split, [TripSplit(test_split.training, test_split.training)]
    folds = assign_folds(training_drives, _FOLD_COUNT)
    needed_count = math.ceil(_SUFFICIENT_VALIDATION_COUNT * _FOLD_COUNT / len(training_drives))
    return test_split, [_hold_out_trips(test_split.training, fold) for fold in folds[:needed_count]]


def select_edge_memory(
    graph: RouteGraph,
    splits: Sequence[TripSplit],
    settings: RouteSettings,
    progress: ProgressCallback,
) -> float:
    """Return the value, up to `settings.edge_memory`, with the best held-out overlap on `splits`.

    A large value compensates for missing features. A small one keeps the driver's noise out of the
    costs, and wins a tie.
    """

    def compute_total_overlap(edge_memory: float) -> float:
        overlaps = []
        for split in splits:
            costs = fit_edge_costs(graph, split.training, edge_memory, settings, progress).costs
            overlaps.append(compute_agreement(graph, costs, split.held_out).overlap)
        return sum(overlaps)

    candidates = sorted({settings.edge_memory * fraction for fraction in _EDGE_MEMORY_FRACTIONS})
    return max(candidates, key=compute_total_overlap)


def fit_edge_costs(
    graph: RouteGraph,
    trips: list[Trip],
    edge_memory: float,
    settings: RouteSettings,
    progress: ProgressCallback,
) -> EdgeCosts:
    """Return the costs that `settings.method` learns from `trips`. Pinned edges keep their costs.

    `edge_memory` is the prior standard deviation of the per-edge residuals.
    """
    cost_model = GraphCost(graph, settings.feature, edge_memory)
    if settings.method == "learch":
        parameters = fit_learch(cost_model, trips, settings.seed, progress)
    else:
        parameters = fit_maxent(cost_model, trips, progress)
    edge_costs = cost_model.to_edge_costs(parameters)
    return replace(edge_costs, costs=apply_pinned_costs(graph, edge_costs.costs))


def apply_pinned_costs(graph: RouteGraph, costs: Floats) -> Floats:
    """Return a copy of the (edges,) `costs`, overwritten with the costs that `graph` pins."""
    costs = costs.copy()
    costs[list(graph.fixed_costs)] = list(graph.fixed_costs.values())
    return costs


def _hold_out_trips(trips: list[Trip], names: Collection[str]) -> TripSplit:
    held_out_names = set(names)
    return TripSplit(
        training=[trip for trip in trips if trip.name not in held_out_names],
        held_out=[trip for trip in trips if trip.name in held_out_names],
    )
