"""Updates a trained model from the operator's corrections. Only the site residuals change."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError, PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_path_length, resample_path
from irl_planner.core.progress import ProgressCallback
from irl_planner.learners.examples import Example, make_examples
from irl_planner.learners.irl.eil import Eil
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.model import Model
from irl_planner.model.site import Site
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.planning.ellipse import compute_ellipse_window
from irl_planner.planning.planner import Planner
from irl_planner.planning.snapping import compute_distance_raster
from irl_planner.training.loop import TrainingLoop
from irl_planner.training.path_deviation import PATH_SPACING, IndexedPath
from irl_planner.training.takeovers import get_correction_map
from irl_planner.training.track_digest import compute_track_digest

_LOG = logging.getLogger(__name__)

_ROUTE_TOLERANCE = 0.4  # [m] deviation up to which two paths take the same route
_REPLAY_RADIUS = 3.0  # [m] around a correction, within which its update can affect other routes
_STEPS_PER_CORRECTION = 30
_REPLAYS_PER_STEP = 2  # demonstrations that share a batch with the correction
_MAX_REPLAY_COUNT = 12  # distinct demonstrations that are replayed in one update


def apply_corrections(
    model: Model,
    demonstrations: Sequence[Demonstration],
    settings: TrainingSettings,
    progress: ProgressCallback,
) -> Model:
    """Return a copy of `model` whose site residuals are fitted to the corrections.

    `demonstrations` are ordered oldest first, and at least one is a correction. To prevent
    forgetting, those near a correction are replayed, unless a later correction supersedes them.
    """
    if model.policy is not None:
        raise InputError(
            "a takeover corrects a cost, but the initial model drives by a policy; "
            "train a model with the method maxent first"
        )
    active, pending = _select_demonstrations(model, demonstrations)
    replayed = _select_replayed(active, pending)
    examples = {
        example.name: _widen_search_window(example)
        for example in make_examples(replayed + pending, model.feature_spec, progress)
    }
    correction_names = [correction.name for correction in pending if correction.name in examples]
    if not correction_names:
        raise InputError(
            f"the correction {pending[-1].name} does not fit its map; check that its poses and "
            "the map share a frame"
        )
    _LOG.info(
        "learning %d corrections and replaying %d demonstrations",
        len(correction_names),
        len(examples) - len(correction_names),
    )
    loop = TrainingLoop(examples, settings, "cpu", ProcessGroup(), progress)
    corrected = loop.fit_sites(model, Eil(settings), partial(_make_batches, correction_names))

    new_entries = {
        "trained_on": [correction.name for correction in pending],
        "track_digests": [
            compute_track_digest(demo.points) for demo in demonstrations if demo.name in examples
        ],
    }
    metadata = dict(model.metadata)
    for key, entries in new_entries.items():
        metadata[key] = sorted({*metadata.get(key, ()), *entries})
    metadata["corrections"] = correction_names
    return replace(corrected, metadata=metadata)


def _select_demonstrations(
    model: Model, demonstrations: Sequence[Demonstration]
) -> tuple[list[Demonstration], list[Demonstration]]:
    """Return the active demonstrations, and the pending corrections among them.

    A demonstration is active if it has a site and no later correction supersedes it. A correction
    is pending if it is the newest, or if the plan of `model` does not follow it yet.
    """
    planner = DemonstrationPlanner(model)

    @cache
    def find_site(grid_map: GridMap) -> Site | None:
        site, is_certain = model.find_best_site(grid_map)
        return site if is_certain else None

    active: list[Demonstration] = []
    unlearned = set()
    for demonstration in demonstrations:
        if demonstration.abandoned is None:
            if demonstration.site is not None:
                active.append(demonstration)
            continue
        if demonstration.site is None:
            raise InputError(
                f"{demonstration.name}: a correction needs the map that it was driven on, "
                "but its site is None"
            )
        site = find_site(demonstration.site)
        map_planner = planner.get_planner(get_correction_map(demonstration))
        correction = _extend_to_rejoin_point(demonstration, map_planner)
        active = [
            earlier
            for earlier in active
            if find_site(earlier.site) is not site or not _is_superseded(earlier, correction)
        ]
        active.append(correction)
        if not _is_learned(correction, planner(correction)):
            unlearned.add(correction)
    *older, newest = [demo for demo in active if demo.abandoned is not None]
    pending = [correction for correction in older if correction in unlearned]
    return active, [*pending, newest]


def _select_replayed(
    active: Sequence[Demonstration], pending: Sequence[Demonstration]
) -> list[Demonstration]:
    """Return the newest other `active` demonstrations that pass near a `pending` correction."""
    paths = [path for correction in pending for path in _resample_track_and_plan(correction)]
    affected = IndexedPath(np.vstack(paths))
    nearby = [
        demonstration
        for demonstration in active
        if demonstration not in pending
        and affected.measure_deviation(demonstration.points).distances.min() < _REPLAY_RADIUS
    ]
    return nearby[-_MAX_REPLAY_COUNT:]


def _make_batches(correction_names: list[str], site_names: Sequence[str]) -> list[list[str]]:
    """Return batches of one correction each, with the other `site_names` replayed in rotation."""
    for name in correction_names:
        if name not in site_names:
            raise InputError(
                f"{name}: its site lacks a layer of the model; train from scratch instead"
            )
    replay_names = [name for name in site_names if name not in correction_names]
    replay_cycle = itertools.cycle(replay_names)
    replay_count = min(_REPLAYS_PER_STEP, len(replay_names))
    return [
        [name, *itertools.islice(replay_cycle, replay_count)]
        for name in correction_names * _STEPS_PER_CORRECTION
    ]


def _widen_search_window(example: Example) -> Example:
    """Return `example` with a window that admits its abandoned plan, even if that is longer."""
    demonstration, lattice = example.demonstration, example.feature_grid.lattice_grid
    track, abandoned = demonstration.points, demonstration.abandoned
    if abandoned is None:
        return example
    extra_length = compute_path_length(abandoned) - compute_path_length(track)
    reach = example.max_path_length + max(extra_length / lattice.resolution, 0.0)
    window = compute_ellipse_window(example.cells[0], example.cells[-1], reach, lattice.shape)
    distance = compute_distance_raster(track, lattice.crop_window(window))
    return replace(example, max_path_length=reach, window=window, distance=distance)


def _extend_to_rejoin_point(correction: Demonstration, planner: Planner) -> Demonstration:
    """Extend the track with `planner` until it rejoins the abandoned plan.

    The abandoned plan of the result is trimmed to the same endpoints as its track.
    """
    track, plan = _resample_track_and_plan(correction)
    takeover_index = IndexedPath(plan).measure_deviation(track[:1]).nearest_indices[0]
    plan = plan[takeover_index:]
    try:
        continuation = resample_path(planner.plan(track[-1], plan[-1]).path, PATH_SPACING)
    except PlanningError as error:
        _LOG.warning("%s is learned without its abandoned plan: %s", correction.name, error)
        continuation = track[-1:]
        plan = track
    distances, nearest_indices = IndexedPath(plan).measure_deviation(continuation)
    rejoin_index = int(np.argmax(distances <= max(PATH_SPACING, distances.min())))
    return replace(
        correction,
        points=np.vstack([track, continuation[1 : rejoin_index + 1]]),
        abandoned=np.vstack([track[:1], plan[: nearest_indices[rejoin_index] + 1]]),
        map=planner.map,
        times=None,
        yaws=None,
    )


def _is_superseded(earlier: Demonstration, correction: Demonstration) -> bool:
    """Return whether `earlier` drives most of what `correction` bypasses, in the same direction."""
    track, plan = _resample_track_and_plan(correction)
    plan_deviations = IndexedPath(track).measure_deviation(plan).distances
    is_bypassed = plan_deviations > _ROUTE_TOLERANCE
    earlier_path = IndexedPath.from_polyline(earlier.points)
    distances, nearest_indices = earlier_path.measure_deviation(plan[is_bypassed])
    tolerances = np.maximum(plan_deviations[is_bypassed] / 3, _ROUTE_TOLERANCE)
    matched_indices = nearest_indices[distances <= tolerances]
    if len(matched_indices) <= is_bypassed.sum() / 2:
        return False
    return bool(matched_indices[-1] > matched_indices[0])


def _is_learned(correction: Demonstration, plan: Floats | None) -> bool:
    """Return whether `plan` follows `correction`, or is None: no cost can open a blocked route."""
    return plan is None or IndexedPath(correction.points).is_within_distance(plan, _ROUTE_TOLERANCE)


def _resample_track_and_plan(correction: Demonstration) -> tuple[Floats, Floats]:
    assert correction.abandoned is not None
    return (
        resample_path(correction.points, PATH_SPACING),
        resample_path(correction.abandoned, PATH_SPACING),
    )
