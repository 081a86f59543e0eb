"""Fits the feature cost by cross-validation, with one fold model per held-out fold.

The final model is the mean of the fold models' weights. It generalises to new maps better than one
fit to all examples, because averaging dampens what a single map contributes against all others.
Trees and policies cannot be averaged, so they are refitted on all examples.
"""

import itertools
import math
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from irl_planner.learners.methods import METHODS
from irl_planner.model.costs.feature_cost import average_weights
from irl_planner.model.costs.linear import Linear
from irl_planner.model.model import Model
from irl_planner.training.checkpoint import Checkpoint
from irl_planner.training.loop import Record, TrainingLoop, ValidationPoint
from irl_planner.training.split import Split

EpochCallback = Callable[[Model, Record], None]
"""Receives the model and its losses at each validation point."""

_MAX_VALIDATION_SIZE = 24  # examples of a fold that are evaluated at each validation point
_MIN_EARLY_STOPPING_SIZE = 6  # examples in a fold; the loss of fewer is too noisy to stop on


class CrossValidationResult(NamedTuple):
    """The final model, its training curve, and the model of each fold."""

    model: Model
    history: list[Record]
    fold_models: list[Model]


class _FoldFits(NamedTuple):
    models: list[Model]
    history: list[Record]
    stopping_fraction: float
    """Fraction of the steps after which most folds' validation losses stayed clearly worse."""


def fit_with_cross_validation(
    loop: TrainingLoop,
    initial_model: Model,
    split: Split,
    checkpoint: Checkpoint,
    on_epoch: EpochCallback | None,
) -> CrossValidationResult:
    """Train from `initial_model` on the folds of `split`, or on all examples if it has no folds.

    `checkpoint` and `on_epoch` apply only to the fits that produce the final model.
    """
    settings = loop.settings
    step_count = loop.count_steps(len(split.names))
    fold_fits = _FoldFits([], [], 1.0)
    if split.folds:
        # The folds divide the batch size, so together they take as long as a single fit.
        fold_count = len(split.folds)
        fold_settings = replace(
            settings,
            steps=step_count,
            batch_size=math.ceil(min(settings.batch_size, len(split.names)) / fold_count),
            epochs=fold_count * settings.epochs,
        )
        fold_loop = replace(loop, settings=fold_settings)
        fit_folds = partial(_fit_folds, fold_loop, initial_model, split.names, split.folds)
        has_weights = isinstance(initial_model.feature_cost, Linear)  # `Net` is a subclass
        if has_weights and not METHODS[settings.method].policy:
            models, history, _ = fit_folds(checkpoint, on_epoch)
            return CrossValidationResult(_average_models(models), history, models)
        fold_fits = fit_folds(replace(checkpoint, path=None), None)

    final_settings = replace(settings, steps=round(fold_fits.stopping_fraction * step_count))
    final_loop = replace(loop, settings=final_settings)
    # One empty fold holds nothing out.
    final_fit = _fit_folds(final_loop, initial_model, split.names, [[]], checkpoint, on_epoch)
    records_by_step: dict[float, Record] = {}
    for record in fold_fits.history + final_fit.history:
        records_by_step.setdefault(record["step"], {}).update(record)
    history = [records_by_step[step] for step in sorted(records_by_step)]
    return CrossValidationResult(final_fit.models[0], history, fold_fits.models)


def _fit_folds(
    loop: TrainingLoop,
    initial_model: Model,
    names: Sequence[str],
    folds: Sequence[Sequence[str]],
    checkpoint: Checkpoint,
    on_epoch: EpochCallback | None,
) -> _FoldFits:
    """Fit one model per held-out fold, in lockstep. The training curve is the mean of theirs."""
    models, history = checkpoint.load_state(initial_model, len(folds))
    completed_steps = [0] * len(folds)
    stopping_fractions = [1.0] * len(folds)
    progress_lock = threading.Lock()
    cancelled = threading.Event()

    def report_progress(fold_index: int, task: str, step: int, step_count: int) -> None:
        with progress_lock:
            if cancelled.is_set():
                raise CancelledError
            completed_steps[fold_index] = step
            loop.progress(task, sum(completed_steps), len(folds) * step_count)

    curves = [
        replace(loop, progress=partial(report_progress, fold_index)).fit_model(
            models[fold_index],
            training_names=sorted(set(names) - set(fold)),
            validation_names=fold[:: len(fold) // (_MAX_VALIDATION_SIZE + 1) + 1],
            early_stopping=len(fold) >= _MIN_EARLY_STOPPING_SIZE,
            history=history.copy(),
        )
        for fold_index, fold in enumerate(folds)
    ]
    # Several processes must gather gradients in the same order, and the methods that do not
    # support distributed training draw from torch's global generator.
    use_threads = (
        loop.process_group.world_size == 1
        and loop.device == "cpu"
        and METHODS[loop.settings.method].supports_distributed
    )
    lockstep = _zip_on_threads(curves, cancelled) if use_threads else itertools.zip_longest(*curves)
    for points in lockstep:
        for fold_index, point in enumerate(points):
            if point is not None and point.is_acceptable:
                models[fold_index] = point.model
                stopping_fractions[fold_index] = point.progress_fraction
        active_points = [point for point in points if point is not None]
        history.append(_average_records([point.record for point in active_points]))
        checkpoint.save_state(models, history)
        if on_epoch is not None:
            on_epoch(_average_models([point.model for point in active_points]), history[-1])
    return _FoldFits(models, history, statistics.median(stopping_fractions))


def _zip_on_threads(
    curves: Sequence[Iterator[ValidationPoint]], cancelled: threading.Event
) -> Iterator[tuple[ValidationPoint | None, ...]]:
    """Yield what `zip_longest(*curves)` would, advancing each curve on its own thread.

    `cancelled` is set before the threads are joined, so that Ctrl-C takes effect quickly.
    """
    with ThreadPoolExecutor(len(curves)) as executor:
        try:
            while True:
                futures = [executor.submit(next, curve, None) for curve in curves]
                for future in as_completed(futures):
                    future.result()  # raises a failure without waiting for the other folds
                points = tuple(future.result() for future in futures)
                if all(point is None for point in points):
                    return
                yield points
        finally:
            cancelled.set()


def _average_records(records: Sequence[Record]) -> Record:
    return {key: statistics.mean(record[key] for record in records) for key in records[0]}


def _average_models(models: Sequence[Model]) -> Model:
    if len(models) == 1:
        return models[0]
    feature_cost = average_weights([model.feature_cost for model in models])
    return replace(models[0], feature_cost=feature_cost)
