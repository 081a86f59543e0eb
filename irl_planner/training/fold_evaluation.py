"""Computes the held-out metrics and the lateral correction from the plans of the fold models."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.learners.lateral_correction import LateralError, fit_lateral_correction
from irl_planner.learners.methods import METHODS
from irl_planner.model.model import Model
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.training.loop import TrainingLoop
from irl_planner.training.split import Split


class FoldEvaluation(NamedTuple):
    """Results of cross-validation. Both are None without folds, or if every plan fails."""

    metrics: dict[str, Any] | None
    """Failure count and mean distance [m] from plan to track over the held-out demonstrations."""
    lateral_weights: tuple[float, ...] | None
    """Weights of the lateral correction. Also None if a policy or a smoother replaces it."""


def evaluate_folds(
    loop: TrainingLoop, fold_models: Sequence[Model], split: Split
) -> FoldEvaluation:
    """Plan each fold of `split` with the one of `fold_models` that was trained without it."""
    has_lateral_correction = METHODS[loop.settings.method].has_lateral_correction
    distances: list[float | None] = []  # None for a failed plan
    lateral_errors = []
    for fold_index, (model, fold) in enumerate(zip(fold_models, split.folds, strict=True)):
        # The final model is trained on more data than a fold model, so the lateral correction is
        # also fitted to one fold from the fold model's training set.
        trained_names = split.folds[fold_index - 1] if has_lateral_correction else []
        for demonstration, plan in _plan_local_demonstrations(loop, model, fold + trained_names):
            track = demonstration.points
            if plan is not None and has_lateral_correction:
                lateral_errors.append(LateralError.from_paths(plan, track, model.resolution))
            if demonstration.name in fold:
                distances.append(None if plan is None else compute_modified_hausdorff(plan, track))
    distances = loop.process_group.all_gather(distances)
    lateral_errors = loop.process_group.all_gather(lateral_errors)
    valid_distances = [distance for distance in distances if distance is not None]
    if not valid_distances:
        return FoldEvaluation(None, None)
    metrics = {
        "split_by": split.unit,
        "demonstrations": len(distances),
        "failed": len(distances) - len(valid_distances),
        "distance_m": statistics.mean(valid_distances),
    }
    lateral_weights = fit_lateral_correction(lateral_errors) if has_lateral_correction else None
    return FoldEvaluation(metrics, lateral_weights)


def _plan_local_demonstrations(
    loop: TrainingLoop, model: Model, names: Sequence[str]
) -> Iterator[tuple[Demonstration, Floats | None]]:
    """Yield this process's demonstrations among `names`, each with the feature cost's plan."""
    planner = DemonstrationPlanner(replace(model, sites=(), lateral_weights=None))
    demonstrations = [
        loop.examples[name].demonstration for name in sorted(names) if name in loop.examples
    ]
    plans = planner.plan_all(demonstrations)
    for count, (demonstration, plan) in enumerate(zip(demonstrations, plans, strict=True), 1):
        yield demonstration, plan
        loop.progress("evaluating folds", count, len(demonstrations))
