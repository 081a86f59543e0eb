"""Every method on one planted preference and, with --data, on the real set `social`.

Planted: eight demonstrations of an operator who keeps right and avoids grass, tested on an unseen,
rotated world. Social: trained on `train` and tested on `val`; its operator cannot be queried, so
the interactive methods are left out.
"""

from functools import cache
from pathlib import Path

import numpy as np

from irl_planner import Planner, load_demos
from irl_planner.config.training import METHOD_NAMES
from irl_planner.core.demonstration import Demonstration
from irl_planner.model.baselines import ShortestPath
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import World, make_world
from studies.trials import (
    format_mean_std,
    format_table,
    make_panels,
    plan_and_score,
    run_trials,
    train_variant,
)

SHORTEST_PATH = "shortest path"
UNTRAINED_POLICY = "untrained policy"
BASELINES = (SHORTEST_PATH, UNTRAINED_POLICY)
INTERACTIVE_METHODS = ("dagger", "eil")
DIVERGENCES_BY_METHOD = {"firl": ("js",), "fdiv": ("kl", "reverse-kl")}
WORLD_SIZE = (22, 18)  # [m]
HEADINGS = ("method", "distance [m]", "failed", "CPU [s]", "effective samples")


def list_variants() -> list[str]:
    """Return the baselines, and each method as "METHOD" or "METHOD DIVERGENCE"."""
    variants = list(BASELINES)
    for method in METHOD_NAMES:
        if method in DIVERGENCES_BY_METHOD:
            variants += [f"{method} {divergence}" for divergence in DIVERGENCES_BY_METHOD[method]]
        else:
            variants.append(method)
    return variants


@cache
def make_planted_datasets(seed: int) -> tuple[list[Demonstration], list[Demonstration], World]:
    """Return the training set, the test set and the test world of `seed`."""
    training_world = make_world("corridors", seed, size=WORLD_SIZE)
    test_world = make_world("corridors", 100 + seed, size=WORLD_SIZE, yaw=2.0)
    training_set = Operator(training_world, "right", seed).demonstrations(8)
    test_set = Operator(test_world, "right", seed).demonstrations(20)
    return training_set, test_set, test_world


@cache
def load_splits(directory: Path) -> tuple[list[Demonstration], list[Demonstration]]:
    """Return the train and val splits of the set in `directory`."""
    return load_demos(directory / "train"), load_demos(directory / "val")


def evaluate_variant(
    variant: str,
    seed: int,
    training_set: list[Demonstration],
    test_set: list[Demonstration],
    robot_radius: float,
) -> tuple[list[np.ndarray], dict]:
    """Train `variant` on `training_set`, and return its paths and its metrics on `test_set`."""
    if variant == SHORTEST_PATH:
        cpu_seconds = 0.0
        history = []
        baseline = ShortestPath(robot_radius, 0.1)
        paths, distances = plan_and_score(baseline, test_set, Planner.cheapest)
    else:
        overrides = {"robot_radius": robot_radius}
        if variant == UNTRAINED_POLICY:
            # One negligible step leaves the initial policy, which follows the goal direction.
            variant = "bc"
            overrides |= {"steps": 1, "learning_rate": 1e-12}
        model, cpu_seconds = train_variant(training_set, variant, seed, **overrides)
        history = model.metadata["history"]
        paths, distances = plan_and_score(model, test_set)
    return paths, {
        "seconds": cpu_seconds,
        "distance": np.nanmean(distances),
        "failed": np.isnan(distances).mean(),
        "samples": history[-1].get("effective_samples", np.nan) if history else np.nan,
    }


def run_planted_trial(seed: int, variant: str) -> dict:
    """Return the metrics of `variant` on the planted preference of `seed`."""
    training_set, test_set, test_world = make_planted_datasets(seed)
    paths, metrics = evaluate_variant(variant, seed, training_set, test_set, 0.2)
    return {
        **metrics,
        "side": test_world.compute_side_fraction(paths),
        "grass": test_world.measure_bad_ground(paths),
    }


def run_social_trial(seed: int, variant: str, directory: Path) -> dict:
    """Return the metrics of `variant`, trained with `seed`, on the set in `directory`."""
    training_set, test_set = load_splits(directory)
    _, metrics = evaluate_variant(variant, seed, training_set, test_set, 0.15)
    return metrics


def format_row(variant: str, metrics: dict[str, np.ndarray]) -> list[str]:
    """Return the cells under `HEADINGS` for `variant`, from its `metrics` by seed."""
    effective_samples = metrics["samples"].mean()
    return [
        variant,
        format_mean_std(metrics["distance"], 3),
        f"{metrics['failed'].mean():.1%}",
        f"{metrics['seconds'].mean():.1f}",
        "" if np.isnan(effective_samples) else f"{effective_samples:.1f}",
    ]


def save_plot(results: dict[str, dict[str, dict]], path: Path) -> None:
    """Write a bar chart to `path` of the distances in `results`, by data set and variant."""
    figure, panels = make_panels(len(results), 4.2, sharey=True, squeeze=False)
    for axes, (title, metrics_by_variant) in zip(panels[0], results.items(), strict=True):
        means = [np.mean(metrics["distance"]) for metrics in metrics_by_variant.values()]
        stds = [np.std(metrics["distance"]) for metrics in metrics_by_variant.values()]
        colours = ["0.7" if variant in BASELINES else "C0" for variant in metrics_by_variant]
        axes.barh(list(metrics_by_variant), means, xerr=stds, color=colours)
        axes.set(title=title, xlabel="distance from the operator [m]")
    panels[0, 0].invert_yaxis()
    figure.savefig(path)


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write methods.png to `output_directory`; return the tables over `seed_count` seeds."""
    variants = list_variants()
    planted = {
        variant: run_trials(run_planted_trial, seed_count, output_directory, variant)
        for variant in variants
    }
    rows = [
        [
            *format_row(variant, metrics),
            f"{metrics['side'].mean():.0%}",
            f"{metrics['grass'].mean():.1f}",
        ]
        for variant, metrics in planted.items()
    ]
    results = {"planted": planted}
    tables = [
        "Planted preference:",
        format_table([*HEADINGS, "on the right", "on grass [m]"], rows),
    ]
    if data_directory is not None:
        social = {}
        for variant in variants:
            if variant in INTERACTIVE_METHODS:
                continue
            trial_count = 1 if variant in BASELINES else seed_count
            directory = data_directory / "demos/social"
            social[variant] = run_trials(
                run_social_trial, trial_count, output_directory, variant, directory
            )
        results["social"] = social
        rows = [format_row(variant, metrics) for variant, metrics in social.items()]
        tables += ["Social:", format_table(HEADINGS, rows)]
    save_plot(results, output_directory / "methods.png")
    return "\n\n".join(tables)
