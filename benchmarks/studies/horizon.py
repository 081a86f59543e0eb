"""Error against trip length, for behaviour cloning, MaxEnt and the two interactive methods.

The operator is noise-free and avoids grass. The map shows the grass in the condition "realisable"
and hides it in "not realisable". "Low coverage" shows it, but has two demonstrations of 5 m instead
of eight long ones. The test trips are prefixes of the operator's paths through an unseen hall.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import compute_arc_lengths
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world
from studies.trials import (
    format_mean_std,
    format_table,
    make_panels,
    mask_grass,
    plan_and_score,
    run_trials,
    train_variant,
)

TRIP_LENGTHS = (3, 6, 12, 24)  # [m]
TRIP_COUNT = 10  # test trips of each length
CONDITIONS = ("realisable", "not realisable", "low coverage")
METHODS = ("bc", "dagger", "maxent", "eil")


def truncate_demonstration(demonstration: Demonstration, length: float) -> Demonstration:
    """Return the first `length` [m] of `demonstration`, without times and yaws."""
    points = demonstration.points[compute_arc_lengths(demonstration.points) <= length]
    return replace(demonstration, points=points, times=None, yaws=None)


@cache
def make_datasets(seed: int) -> tuple[list[Demonstration], list[Demonstration]]:
    """Return the training set and the test set of `seed`. The test set is ordered by length."""
    training_world = make_world("clutter", seed)
    test_world = make_world("clutter", 100 + seed, size=(32, 15))
    tour = training_world.sample_tour(8, seed)
    test_trips = test_world.sample_trips(TRIP_COUNT, seed, min_distance=max(TRIP_LENGTHS))
    training_operator = Operator(training_world, None, seed, noise=0.0)
    test_operator = Operator(test_world, None, seed, noise=0.0)
    training_set = [training_operator.demonstrate(start, goal) for start, goal in pairwise(tour)]
    full_trips = [test_operator.demonstrate(start, goal) for start, goal in test_trips]
    test_set = [
        truncate_demonstration(trip, length) for length in TRIP_LENGTHS for trip in full_trips
    ]
    return training_set, test_set


def measure_distance_by_length(seed: int, condition: str, method: str) -> dict:
    """Return the mean distance [m] per trip length and the failure rate, for `method`."""
    training_set, test_set = make_datasets(seed)
    if condition == "not realisable":
        training_set = mask_grass(training_set, is_visible=False)
        test_set = mask_grass(test_set, is_visible=False)
    elif condition == "low coverage":
        training_set = [truncate_demonstration(demo, 5) for demo in training_set[:2]]
    model, _ = train_variant(training_set, method, seed, resolution=0.2)
    _, distances = plan_and_score(model, test_set)
    distances = distances.reshape(len(TRIP_LENGTHS), TRIP_COUNT)
    return {
        "distance": np.nanmean(distances, axis=1).tolist(),
        "failed": np.isnan(distances).mean(),
    }


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write horizon.png to `output_directory`; return the table over `seed_count` seeds."""
    figure, panels = make_panels(len(CONDITIONS), sharey=True)
    rows = []
    for axes, condition in zip(panels, CONDITIONS, strict=True):
        for method in METHODS:
            metrics = run_trials(
                measure_distance_by_length, seed_count, output_directory, condition, method
            )
            axes.plot(TRIP_LENGTHS, metrics["distance"].mean(axis=0), "o-", label=method)
            distance_cells = [format_mean_std(distances) for distances in metrics["distance"].T]
            rows.append([condition, method, *distance_cells, f"{metrics['failed'].mean():.1%}"])
        axes.set(title=condition, xlabel="length of the trip [m]", xticks=TRIP_LENGTHS)
    panels[0].set(ylabel="distance [m]", ylim=0)
    panels[0].legend()
    figure.savefig(output_directory / "horizon.png")
    length_headings = [f"{length} m" for length in TRIP_LENGTHS]
    return format_table(["operator", "method", *length_headings, "failed"], rows)
