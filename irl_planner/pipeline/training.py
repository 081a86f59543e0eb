"""The training job: learns a model from demonstrations."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from irl_planner.config.robot import RobotSettings
from irl_planner.config.settings import Settings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_path_length
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.kernels.runtime.device import choose_device
from irl_planner.kernels.runtime.device_report import Job
from irl_planner.learners.examples import make_examples
from irl_planner.learners.methods import METHODS
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.learners.statistics import fit_novelty_detector, fit_speed
from irl_planner.model.model import Model
from irl_planner.model.robot_description import resolve_settings
from irl_planner.training.checkpoint import Checkpoint
from irl_planner.training.cross_validation import EpochCallback, fit_with_cross_validation
from irl_planner.training.fold_evaluation import evaluate_folds
from irl_planner.training.initial_model import make_initial_model
from irl_planner.training.loop import TrainingLoop
from irl_planner.training.split import FOLD_COUNT, Split, split_examples
from irl_planner.training.track_digest import compute_track_digest

_LOG = logging.getLogger(__name__)

# Fraction of `path_noise` that applies to the site residuals. A deviation that is noise to the
# feature cost can be systematic at one location.
_SITE_NOISE_FRACTION = 0.4


def train(
    demonstrations: Iterable[Demonstration],
    settings: Settings | None = None,
    *,
    initial: Model | None = None,
    checkpoint: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    on_epoch: EpochCallback | None = None,
    **overrides: Any,
) -> Model:
    """Return a model of the cost that explains `demonstrations`.

    Args:
        demonstrations: The training set. In a torch.distributed group, each process passes its own
            shard, and all receive the same model.
        settings: Defaults to `Settings()`, with the cost model of `initial`. Robot settings that
            are not explicit come from `initial`. The model stores the resulting robot settings.
        initial: A model to continue training from. It is not modified. With the method eil and
            corrections among `demonstrations`, only its site residuals are updated.
        checkpoint: A file to which the training state is saved, and from which training resumes.
        progress: Receives the name of the task, the completed count and the total count.
        on_epoch: Receives the model and its losses at each validation point.
        **overrides: Training settings by name, `robot_radius` or `device`.

    Raises:
        InputError: No demonstration is usable, or the method does not support several processes.
    """
    if settings is None and initial is not None:
        overrides = {"model": initial.kind, **overrides}
    settings = _apply_overrides(settings or Settings(), overrides)
    if initial is not None:
        settings = resolve_settings(settings, initial)
    robot = RobotSettings(**settings.robot.to_dict())  # all explicit, as in a loaded model
    method = METHODS[settings.training.method]
    process_group = ProcessGroup.from_environment()
    demonstrations = _make_names_unique(list(demonstrations))
    track_digests = sorted(
        process_group.all_gather([compute_track_digest(demo.points) for demo in demonstrations])
    )
    if not track_digests:
        raise InputError("there is no demonstration to learn from; `inspect` shows what is dropped")
    learns_corrections = settings.training.method == "eil" and any(
        demo.abandoned is not None for demo in demonstrations
    )
    if process_group.world_size > 1 and (learns_corrections or not method.supports_distributed):
        action = "learn corrections" if learns_corrections else "train"
        raise InputError(
            f"the method {settings.training.method} cannot {action} in "
            f"{process_group.world_size} processes; run it without torchrun"
        )
    if learns_corrections and initial is not None:
        from irl_planner.training.corrections import apply_corrections  # only eil needs it

        initial = replace(initial, robot=robot)
        return apply_corrections(initial, demonstrations, settings.training, progress)

    initial = make_initial_model(demonstrations, settings, initial, process_group)
    initial = replace(initial, smoother_weights=None, robot=robot)
    initial = replace(initial, sites=()) if method.policy else replace(initial, policy=None)
    loop, split = _prepare_training(demonstrations, initial, settings, process_group, progress)
    examples = list(loop.examples.values())
    initial = replace(
        initial,
        speed=fit_speed(examples, process_group) or initial.speed,
        novelty_detector=fit_novelty_detector(examples, initial.novelty_detector, process_group),
    )
    local_map_digests = [(demo.site or demo.map).digest for demo in demonstrations]
    map_digests = sorted(set(process_group.all_gather(local_map_digests)))
    job_checkpoint = Checkpoint.from_job(
        None if method.policy else checkpoint,
        (track_digests, map_digests, split, loop.settings, initial.feature_spec, initial.metadata),
        process_group,
    )

    with _limit_torch_threads():
        model, history, fold_models = fit_with_cross_validation(
            loop, initial, split, job_checkpoint, on_epoch
        )
        evaluation = evaluate_folds(loop, fold_models, split)
        lateral_weights = None
        if method.has_lateral_correction:
            lateral_weights = evaluation.lateral_weights or initial.lateral_weights
        model = _fit_smoother_and_sites(loop, replace(model, lateral_weights=lateral_weights))

    lengths = [compute_path_length(example.demonstration.points) for example in examples]
    metadata = {
        "settings": asdict(settings.training),
        "trained_on": process_group.all_gather(list(loop.examples)),
        "track_digests": sorted({*track_digests, *initial.metadata.get("track_digests", ())}),
        "driven_m": sum(process_group.all_gather(lengths)),
        "history": history,
        "held_out": evaluation.metrics,
    }
    return replace(model, metadata=metadata)


@contextmanager
def _limit_torch_threads() -> Iterator[None]:
    """Reserve cores for the folds and the solver: batches are too small for torch to use them."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(thread_count // FOLD_COUNT, 1))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def _prepare_training(
    demonstrations: Sequence[Demonstration],
    initial: Model,
    settings: Settings,
    process_group: ProcessGroup,
    progress: ProgressCallback,
) -> tuple[TrainingLoop, Split]:
    """Convert `demonstrations` to examples, and return their training loop and their folds."""
    training = settings.training
    if METHODS[training.method].supports_gpu:
        device = choose_device(settings.device, Job.TRAINING, training.steps)
    else:
        device = "cpu"
        _LOG.info("Training runs on the CPU: the method %s has no GPU path.", training.method)
    examples = make_examples(demonstrations, initial.feature_spec, progress)
    trained_digests = set(initial.metadata.get("track_digests", ()))
    rng = np.random.default_rng(training.seed)
    split = split_examples(examples, trained_digests, training.validation_share, rng, process_group)
    if not split.names:
        total_count = sum(process_group.all_gather([len(demonstrations)]))
        raise InputError(
            f"none of the {total_count} demonstrations fits its map; check that poses and map "
            f"share a frame, and that robot_radius ({initial.robot_radius:g} m) is correct"
        )
    local_examples = {example.name: example for example in examples}
    loop = TrainingLoop(local_examples, training, device, process_group, progress, split.map_count)
    return loop, split


def _fit_smoother_and_sites(loop: TrainingLoop, model: Model) -> Model:
    """Fit the components that depend on the trained feature cost. A policy has neither."""
    settings = loop.settings
    method = METHODS[settings.method]
    if method.policy:
        return model
    if method.smoother:
        training_set = [example.demonstration for example in loop.examples.values()]
        weights = method.smoother(settings).fit_weights(model, training_set, loop.progress)
        model = replace(model, smoother_weights=weights)
    if not settings.site_epochs:
        return model
    site_settings = replace(settings, path_noise=_SITE_NOISE_FRACTION * settings.path_noise)
    learner_type = method.auxiliary or method.cost
    assert learner_type is not None
    return loop.fit_sites(model, learner_type(site_settings))


def _apply_overrides(settings: Settings, overrides: dict[str, Any]) -> Settings:
    non_training_keys = {"robot_radius": "robot.robot_radius", "device": "device"}
    return settings.with_overrides(
        {non_training_keys.get(key, f"training.{key}"): value for key, value in overrides.items()}
    )


def _make_names_unique(demonstrations: Sequence[Demonstration]) -> list[Demonstration]:
    """Number the repeated names, which occur when separately loaded lists are concatenated."""
    name_counts: Counter[str] = Counter()
    renamed = []
    for demonstration in demonstrations:
        name_counts[demonstration.name] += 1
        occurrence = name_counts[demonstration.name]
        if occurrence > 1:
            demonstration = replace(demonstration, name=f"{demonstration.name} ({occurrence})")
        renamed.append(demonstration)
    return renamed
