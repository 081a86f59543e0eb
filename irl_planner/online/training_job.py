"""The implementation of the learner node's jobs, which runs in its worker process."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.datasets.sources import load_demos
from irl_planner.model.default import make_default_model
from irl_planner.model.model import Model
from irl_planner.model.robot_description import resolve_settings
from irl_planner.model.serialization import load_model, save_model
from irl_planner.nav2_export.masks import compute_nav2_masks
from irl_planner.online import acceptance
from irl_planner.online.bag_recorder import CLOUD_TOPIC
from irl_planner.online.worker import SendEvent
from irl_planner.online.workspace import Workspace
from irl_planner.pipeline.training import train
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.planning.planner import Planner
from irl_planner.robots.footprint import make_footprint
from irl_planner.training import takeovers
from irl_planner.training.cross_validation import EpochCallback
from irl_planner.training.loop import Record
from irl_planner.training.track_digest import compute_track_digest
from irl_planner.visualization.overlays import compute_heat_map

_LOG = logging.getLogger(__name__)

_MAX_PREVIEW_FRACTION = 0.1  # of the training time, spent on previews of the cost
_MAX_COMPARISON_COUNT = 30  # newest demonstrations that both models plan
_DISPLAY_SPACING = 0.2  # [m] between the points of a displayed demonstration


def run_training(
    send_event: SendEvent, settings: NodeSettings, recordings: Sequence[Path]
) -> acceptance.AcceptanceResult:
    """Train on `recordings`, save the workspace's candidate, and compare it with the current model.

    `recordings` are ordered oldest first. `send_event` receives the events "progress",
    "demonstrations" (the tracks to display) and "cost" (a preview during training).
    """
    workspace = Workspace(settings.directory)
    # The planner reads the robot from the model, so even a model trained from scratch must keep it.
    with suppress(InputError):  # the current model is missing or corrupt
        settings = resolve_settings(settings, load_model(workspace.current_model))
    correction_distance = settings.learner.correction_distance
    progress = partial(send_event, "progress")

    # A bag with a map yields terrain layers only if `cloud_topic` is set. The planner builds them
    # from the same topic.
    sources = settings.sources_for_robot
    if settings.topics.cloud and not sources.cloud_topic:
        sources = replace(sources, cloud_topic=CLOUD_TOPIC)
    segments = load_demos(recordings, settings=sources, progress=progress)
    current_model = _load_current_model(workspace, settings, segments)
    current_planner = _make_planner(current_model, settings)
    full_trips = takeovers.merge_takeovers(segments, recordings, current_planner)
    demonstrations = list(full_trips)

    superseded_by = acceptance.find_superseded(list(full_trips.values()), correction_distance)
    for earlier_name, later_name in superseded_by.items():
        _LOG.warning("%s is superseded by %s", earlier_name, later_name)
    active = [demo for demo in demonstrations if demo.name not in superseded_by]
    send_event("demonstrations", [resample_path(demo.points, _DISPLAY_SPACING) for demo in active])

    # By digest, because a demonstration's name changes when the workspace is moved.
    trained_digests = set(current_model.metadata.get("track_digests", ()))
    trained_names = {
        demo.name for demo in demonstrations if compute_track_digest(demo.points) in trained_digests
    }
    drives = [demo for demo in demonstrations if demo.abandoned is None]
    excluded_names = {*trained_names, *superseded_by, *superseded_by.values()}
    held_out = []
    for index in acceptance.select_holdout_indices(drives, excluded_names):
        drive = drives[index]
        if not acceptance.is_new_route(drive, current_planner(drive), correction_distance):
            held_out.append(drive)
    # A takeover supersedes a drive only locally, so that drive stays in the training set.
    superseded_drives = acceptance.find_superseded(drives, correction_distance)
    training_set = [
        demo
        for demo in demonstrations
        if demo not in held_out
        and demo.name not in (superseded_drives if demo.abandoned is None else superseded_by)
    ]

    learned_superseded = not trained_names.isdisjoint(superseded_drives)
    candidate = _train_model(
        send_event, settings, current_model, recordings, training_set, learned_superseded
    )
    recording_names = [path.name for path in recordings]
    candidate = replace(candidate, metadata={**candidate.metadata, "recordings": recording_names})
    save_model(candidate, workspace.candidate_model)

    progress("comparing models", 0, 1)
    test_set = (held_out or [full_trips[demo] for demo in active])[-_MAX_COMPARISON_COUNT:]
    candidate_plans = list(_make_planner(candidate, settings).plan_all(test_set))
    current_plans = list(current_planner.plan_all(test_set))
    result = acceptance.compare_models(
        test_set, candidate_plans, current_plans, settings.learner.tolerance
    )
    set_name = "held-out" if held_out else "training"
    return replace(result, reason=f"{result.reason}, on {len(test_set)} {set_name} demonstrations")


def compute_masks(
    send_event: SendEvent, settings: NodeSettings, grid_map: GridMap
) -> dict[str, Any]:
    """Return the fields of `Nav2Masks` on `grid_map` for the current model, or the default cost."""
    path = Workspace(settings.directory).current_model
    model = load_model(path) if path.exists() else _make_default_model(settings)
    if model.policy is not None:
        _LOG.warning(
            "%s drives by a policy, which a mask cannot represent; the masks show only its cost",
            path,
        )
    planner = Planner(model, grid_map, settings.planning, device=settings.device)
    masks = compute_nav2_masks(planner, resolve_settings(settings, model).robot.vx_max)
    return vars(masks)  # unpickling the class would import torch in the node's process


def _train_model(
    send_event: SendEvent,
    settings: NodeSettings,
    current_model: Model,
    recordings: Sequence[Path],
    training_set: Sequence[Demonstration],
    learned_superseded: bool,
) -> Model:
    """Train on the drives, unless only takeovers are new, and then apply the corrections.

    `learned_superseded` is whether `current_model` was trained on a drive that is now superseded.
    """
    progress = partial(send_event, "progress")
    trained_recordings = set(current_model.metadata.get("recordings", ()))
    new_recordings = [path for path in recordings if path.name not in trained_recordings]
    discarded_recordings = trained_recordings - {path.name for path in recordings}
    # The effect of a discarded or superseded drive would persist in the weights.
    from_scratch = learned_superseded or bool(discarded_recordings)
    only_takeovers_are_new = (
        bool(new_recordings)
        and all(map(takeovers.is_takeover, new_recordings))
        and not from_scratch
    )
    drives = [demo for demo in training_set if demo.abandoned is None]
    has_corrections = len(drives) < len(training_set)

    model = _make_default_model(settings) if from_scratch else current_model
    if drives and not only_takeovers_are_new:
        resume = settings.learner.resume and bool(current_model.metadata) and not from_scratch
        model = train(
            drives,
            settings,
            initial=current_model if resume else None,
            progress=progress,
            on_epoch=_make_preview_callback(send_event, drives[-1].site or drives[-1].map),
        )
    if has_corrections and (model.policy is None or model is current_model):
        return train(training_set, settings, initial=model, progress=progress, method="eil")
    if only_takeovers_are_new or not drives:
        raise InputError("no takeover is a valid correction; see the log for the reasons")
    return model


def _load_current_model(
    workspace: Workspace, settings: NodeSettings, demonstrations: Sequence[Demonstration]
) -> Model:
    """Return the current model, or the default one if it is missing or unusable on these maps."""
    if workspace.current_model.exists():
        try:
            model = load_model(workspace.current_model)
            for demonstration in demonstrations:
                model.feature_spec.check_layers(demonstration.map)
        except IrlPlannerError as error:
            _LOG.warning("comparing with the default cost, not the current model: %s", error)
        else:
            return model
    return _make_default_model(settings)


def _make_default_model(settings: NodeSettings) -> Model:
    model = make_default_model(make_footprint(settings.robot).half_width)
    return replace(model, robot=settings.robot)


def _make_planner(model: Model, settings: NodeSettings) -> DemonstrationPlanner:
    radius = make_footprint(settings.robot).half_width
    return DemonstrationPlanner(model, settings=settings.planning, robot_radius=radius)


def _make_preview_callback(send_event: SendEvent, grid_map: GridMap) -> EpochCallback:
    """Return a rate-limited callback that sends the model's cost on `grid_map` as a heat map."""
    next_preview_time = 0.0

    def send_preview(model: Model, _: Record) -> None:
        nonlocal next_preview_time
        start_time = time.monotonic()
        if start_time >= next_preview_time:
            field = model.compute_cost_field(grid_map, model.knows_site(grid_map))
            send_event("cost", field.grid, compute_heat_map(field, grid_map))
            duration = time.monotonic() - start_time
            next_preview_time = start_time + duration / _MAX_PREVIEW_FRACTION

    return send_preview
