"""LEARCH against MaxEnt, as the operator gets noisier or avoids grass that the map does not show.

Training uses eight demonstrations in a cluttered hall. The test set comes from a noise-free
operator in an unseen hall, all of whose grass is on the map.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from irl_planner.core.demonstration import Demonstration
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import World, make_world
from studies.trials import (
    format_mean_std,
    format_table,
    make_panels,
    mask_grass,
    plan_and_score,
    run_trials,
    train_variant,
)

CASES = {
    "noise 0": (0.0, 0.0),
    "noise 1": (1.0, 0.0),
    "noise 3": (3.0, 0.0),
    "noise 6": (6.0, 0.0),
    "half hidden": (1.0, 0.5),
}
"""The operator's noise scale (1 by default), and the fraction of grass patches not on the map."""
METRICS = (("distance", "distance [m]", 2), ("grass", "on grass [m]", 1))
"""The key, label and number of decimals of each metric."""


@cache
def make_test_set(seed: int) -> tuple[list[Demonstration], World]:
    """Return the test set of `seed` and its world."""
    world = make_world("clutter", 100 + seed)
    return Operator(world, None, seed, noise=0.0).demonstrations(30), world


def run_noise_trial(seed: int, method: str, case: str) -> dict:
    """Return the mean distance [m] and the path length on grass [m], for `method` in `case`."""
    noise, hidden_fraction = CASES[case]
    world = make_world("clutter", seed)
    operator = Operator(world, None, seed, noise=noise)
    tour = world.sample_tour(8, seed)
    demonstrations = [operator.demonstrate(start, goal) for start, goal in pairwise(tour)]
    patch_labels, patch_count = ndimage.label(world.bad_ground)
    training_set = mask_grass(demonstrations, patch_labels > hidden_fraction * patch_count)
    test_set, test_world = make_test_set(seed)
    model, _ = train_variant(training_set, method, seed)
    paths, distances = plan_and_score(model, test_set)
    return {"distance": np.mean(distances), "grass": test_world.measure_bad_ground(paths)}


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write noise.png to `output_directory`; return the table over `seed_count` seeds."""
    figure, panels = make_panels(len(METRICS))
    columns = {}
    for axes, (key, label, digits) in zip(panels, METRICS, strict=True):
        for method, bar_offset in (("maxent", -0.2), ("learch", 0.2)):
            values = [
                run_trials(run_noise_trial, seed_count, output_directory, method, case)[key]
                for case in CASES
            ]
            positions = np.arange(len(CASES)) + bar_offset
            means, stds = np.mean(values, axis=1), np.std(values, axis=1)
            axes.bar(positions, means, 0.4, yerr=stds, label=method)
            columns[f"{method}: {label}"] = [format_mean_std(by_seed, digits) for by_seed in values]
        axes.set_xticks(range(len(CASES)), CASES, fontsize="small")
        axes.set(ylabel=label, ylim=0)
    panels[0].legend()
    figure.savefig(output_directory / "noise.png")
    return format_table(["operator", *columns], list(zip(CASES, *columns.values(), strict=True)))
