"""The job of `irl-planner evaluate`: compare a model and two baselines with demonstrations."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError, PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_modified_hausdorff, resample_path
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.kernels.geometry.clearance import compute_clearances
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.model.baselines import Nav2Default, ShortestPath
from irl_planner.model.model import Model
from irl_planner.model.robot_description import resolve_settings
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.planning.evaluation_result import LEARNED, Evaluation, EvaluationCase, PlanAttempt
from irl_planner.planning.planner import Planner
from irl_planner.planning.queries import make_planner
from irl_planner.robots.footprint import make_footprint
from irl_planner.training.track_digest import compute_track_digest

_LOG = logging.getLogger(__name__)

BASELINES = {"shortest": ShortestPath, "nav2_default": Nav2Default}
"""The baseline cost classes by planner name."""

_MAX_CLEARANCE = 5.0  # [m] at which a measured clearance saturates
_BASELINE_SCALES = (2.0, 2.2, 2.5, 3.0, 4.0, 6.0)  # candidates for the cost per cell length
_MAX_CALIBRATION_COUNT = 6  # demonstrations on which a baseline's scale is selected


def evaluate(
    model: Model,
    demonstrations: Sequence[Demonstration],
    settings: Settings | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Plan between each demonstration's endpoints with `model` and with each of `BASELINES`.

    Args:
        model: The model to evaluate.
        demonstrations: The reference paths. A warning is logged if `model` was trained on any.
        settings: The robot and planning settings. Robot settings that are not explicit come from
            `model`.
        progress: Called after each demonstration.

    Raises:
        InputError: If `demonstrations` is empty, or a map lacks a layer that `model` requires.
    """
    if not demonstrations:
        raise InputError(
            "there is no demonstration to evaluate on; `inspect` shows what was dropped"
        )
    settings = resolve_settings(settings or Settings(), model)
    demonstrations_by_map: dict[GridMap, list[Demonstration]] = {}
    for demonstration in demonstrations:
        model.feature_spec.check_layers(demonstration.map)
        demonstrations_by_map.setdefault(demonstration.map, []).append(demonstration)
    training_digests = set(model.metadata.get("track_digests", ()))
    progress("evaluating", 0, len(demonstrations))

    calibration_set = demonstrations[:: math.ceil(len(demonstrations) / _MAX_CALIBRATION_COUNT)]
    unscaled_baselines = [
        baseline_class(make_footprint(settings.robot).half_width, model.resolution)
        for baseline_class in BASELINES.values()
    ]
    calibrate_baseline = partial(_calibrate_scale, demonstrations=calibration_set)
    baselines = list(map_in_parallel(calibrate_baseline, unscaled_baselines))

    cases: list[EvaluationCase] = []
    for grid_map, map_demonstrations in demonstrations_by_map.items():
        planners = {LEARNED: make_planner(model, grid_map, settings)}
        for name, baseline in zip(BASELINES, baselines, strict=True):
            planners[name] = Planner(baseline, grid_map, device="cpu")
        evaluate_case = partial(_evaluate_demonstration, planners, training_digests)
        for case in map_in_parallel(evaluate_case, map_demonstrations):
            cases.append(case)
            progress("evaluating", len(cases), len(demonstrations))
    if trained_on_count := sum(case.trained_on for case in cases):
        _LOG.warning(
            "warning: the model was trained on %d of these %d demonstrations, so the metrics are "
            "not held out; evaluate on other recordings",
            trained_on_count,
            len(cases),
        )
    return Evaluation(model, settings, cases)


def _calibrate_scale(
    baseline: ShortestPath, demonstrations: Sequence[Demonstration]
) -> ShortestPath:
    """Return `baseline`, whose scale is arbitrary, at the scale of maximum likelihood."""
    best_baseline = baseline
    best_total = -math.inf
    for scale in reversed(_BASELINE_SCALES):
        candidate = replace(baseline, scale=scale)
        get_planner = DemonstrationPlanner(candidate).get_planner
        log_likelihoods = (
            get_planner(demo.map).log_likelihood(demo.points) for demo in demonstrations
        )
        total = sum(np.nan_to_num(value, neginf=0.0) for value in log_likelihoods)
        if total <= best_total:  # the log-likelihood is concave in the scale
            break
        best_baseline, best_total = candidate, total
    return best_baseline


def _evaluate_demonstration(
    planners: dict[str, Planner], training_digests: set[str], demonstration: Demonstration
) -> EvaluationCase:
    points = demonstration.points
    attempts = {}
    for name, planner in planners.items():
        make_plan = planner.plan if name == LEARNED else planner.cheapest
        try:
            path = make_plan(points[0], points[-1]).path
        except PlanningError as error:
            attempts[name] = PlanAttempt(None, failure=str(error))
            continue
        attempts[name] = PlanAttempt(
            path,
            distance=compute_modified_hausdorff(path, points),
            clearance=_measure_min_clearance(planner, path),
            log_likelihood=planner.log_likelihood(points),
        )
    return EvaluationCase(
        demonstration,
        clearance=_measure_min_clearance(planners[LEARNED], points),
        attempts=attempts,
        trained_on=compute_track_digest(points) in training_digests,
    )


def _measure_min_clearance(planner: Planner, path: Floats) -> float:
    """Return the minimum distance [m] from `path` to an obstacle, up to `_MAX_CLEARANCE`."""
    grid = planner.map.grid
    cells = grid.to_cells(resample_path(path, grid.resolution / 2))
    # The exact clearance is slow to compute at long range, so bound it by that of the cell centres.
    centre_clearance = np.sqrt(
        planner.squared_clearance[grid.to_indices(grid.to_world(cells))].min()
    )
    upper_bound = min(float(centre_clearance + 1.0), _MAX_CLEARANCE / grid.resolution)
    clearances = compute_clearances(planner.squared_clearance, cells, upper_bound)
    return float(min(clearances.min(), upper_bound)) * grid.resolution
