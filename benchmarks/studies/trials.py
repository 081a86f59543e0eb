"""Code common to the studies: a small training budget, scoring, a cache of results and tables."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from irl_planner import Planner, train
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import PlanningError
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.model.cost_source import CostSource
from irl_planner.model.model import Model
from irl_planner.planning.demonstration_planner import DemonstrationPlanner

TRAINING_BUDGET = {"steps": 60, "batch_size": 8, "validation_share": 0, "site_epochs": 0}
"""The training settings of all studies."""

_warmed_up_variants: set[str] = set()


def run_trials(
    trial: Callable[..., dict], seed_count: int, output_directory: Path, *arguments
) -> dict[str, np.ndarray]:
    """Return each metric of `trial(seed, *arguments)` as an array whose first axis is the seed.

    Results are cached in `output_directory`/runs, by the name of `trial`, `arguments` and seed.
    """
    labels = [Path(str(argument)).name for argument in arguments]
    results = []
    for seed in range(seed_count):
        stem = "_".join([trial.__name__, *labels, str(seed)]).replace(",", "").replace(" ", "-")
        cache_path = output_directory / "runs" / f"{stem}.json"
        if not cache_path.exists():
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(trial(seed, *arguments))
            with write_atomically(cache_path) as file:
                file.write(text.encode())
        results.append(json.loads(cache_path.read_text()))
    return {key: np.array([result[key] for result in results], float) for key in results[0]}


def train_variant(
    demonstrations: Sequence[Demonstration], variant: str, seed: int, **overrides
) -> tuple[Model, float]:
    """Train on `demonstrations`, and return the model and the CPU time [s].

    `variant` is "METHOD" or "METHOD DIVERGENCE". `overrides` are further keywords of `train`.
    """
    method, _, divergence = variant.partition(" ")
    options = {**TRAINING_BUDGET, "method": method, "seed": seed, "device": "cpu"}
    if divergence:
        options["divergence"] = divergence
    options |= overrides
    if variant not in _warmed_up_variants:
        _warmed_up_variants.add(variant)
        train(demonstrations[:1], **{**options, "steps": 1})  # loads or compiles its kernels
    start_time = time.process_time()
    model = train(demonstrations, **options)
    return model, time.process_time() - start_time


def plan_and_score(
    model: CostSource, demonstrations: Sequence[Demonstration], plan_method: Callable = Planner.plan
) -> tuple[list[np.ndarray], np.ndarray]:
    """Plan between the endpoints of each of `demonstrations` with `plan_method` on `model`.

    Returns:
        The paths of the successful plans, and for each demonstration its modified Hausdorff
        distance [m] from the plan, or NaN if planning failed.
    """
    get_planner = DemonstrationPlanner(model).get_planner
    paths, distances = [], []
    for demonstration in demonstrations:
        planner = get_planner(demonstration.map)
        start, goal = demonstration.points[[0, -1]]
        try:
            paths.append(plan_method(planner, start, goal).path)
            distances.append(compute_modified_hausdorff(paths[-1], demonstration.points))
        except PlanningError:
            distances.append(np.nan)
    return paths, np.array(distances)


def mask_grass(
    demonstrations: Sequence[Demonstration], is_visible: np.ndarray | bool
) -> list[Demonstration]:
    """Return `demonstrations` on a copy of their map that has grass only where `is_visible`."""
    true_map = demonstrations[0].map
    masked_map = replace(true_map, layers={"grass": true_map.layers["grass"] * is_visible})
    return [replace(demo, map=masked_map, site=masked_map) for demo in demonstrations]


def format_mean_std(values: np.ndarray, digits: int = 2) -> str:
    """Return "mean ± standard deviation" of `values`, with `digits` decimals."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table of `rows` under `headings`."""
    separators = ["---"] * len(headings)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, separators, *rows))


def make_panels(panel_count: int, height: float = 2.8, **options) -> tuple[Figure, np.ndarray]:
    """Return a figure of `height` [in] and its row of `panel_count` axes, made with `options`."""
    figure = Figure((9, height), dpi=90, layout="constrained")
    return figure, figure.subplots(1, panel_count, **options)
