"""Selects the training and held-out demonstrations, and accepts or refuses a candidate model."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.datasets.holdout import assign_folds, make_groups
from irl_planner.training.path_deviation import PATH_SPACING, Detour, IndexedPath

_FOLD_COUNT = 5  # the last fold is held out, which is every fifth demonstration
_MAX_COMPARED_CELLS = 2000  # known cells that are sampled to compare two maps
_MIN_MAP_AGREEMENT = 0.9  # fraction of those cells that must be equal on maps of one site

Plans = Sequence[Floats | None]
"""A model's (N, 2) path between the endpoints of each demonstration, or None where it has none."""


@dataclass(frozen=True)
class AcceptanceResult:
    """Whether a candidate model may replace the current one, with the reason for the user."""

    accepted: bool
    reason: str


def find_superseded(
    demonstrations: Sequence[Demonstration], correction_distance: float
) -> dict[str, str]:
    """Map the name of each superseded demonstration to the name of the one that supersedes it.

    `demonstrations` are ordered oldest first. A later one supersedes an earlier one if it deviates
    from it by more than `correction_distance` [m] and rejoins it, although both routes were free
    both times. A demonstration that is itself superseded supersedes none.
    """
    paths = [IndexedPath.from_polyline(demo.points) for demo in demonstrations]
    superseded_by: dict[str, str] = {}
    for earlier_index in reversed(range(len(paths))):
        for later_index in range(earlier_index + 1, len(paths)):
            earlier, later = demonstrations[earlier_index], demonstrations[later_index]
            if later.name in superseded_by or not _is_same_site(earlier, later):
                continue
            later_points = paths[later_index].points
            for detour in paths[earlier_index].find_detours(later_points, correction_distance):
                bypassed_length = len(detour.bypassed_points) * PATH_SPACING
                if bypassed_length > correction_distance and not _is_forced(detour, earlier, later):
                    superseded_by[earlier.name] = later.name
    return superseded_by


def select_holdout_indices(
    demonstrations: Sequence[Demonstration], excluded_names: Collection[str]
) -> list[int]:
    """Return the index of every fifth of `demonstrations`, except those in `excluded_names`.

    The demonstrations are ordered oldest first, so a new recording never changes the selection
    among the earlier ones. Exclusion follows the assignment to folds for the same reason.
    """
    folds = assign_folds(make_groups(range(len(demonstrations))), _FOLD_COUNT)
    return [index for index in folds[-1] if demonstrations[index].name not in excluded_names]


def is_new_route(demonstration: Demonstration, plan: Floats | None, max_distance: float) -> bool:
    """Return whether `demonstration` deviates from `plan` by more than `max_distance` [m].

    `plan` is the current model's (N, 2) path. If it is None, the route is new.
    """
    if plan is None:
        return True
    plan_path = IndexedPath.from_polyline(plan)
    return not plan_path.is_within_distance(demonstration.points, max_distance)


def compare_models(
    demonstrations: Sequence[Demonstration],
    candidate_plans: Plans,
    current_plans: Plans,
    tolerance: float,
) -> AcceptanceResult:
    """Decide from their plans for `demonstrations` whether the candidate may replace the model.

    The candidate is refused if it fails to plan a route that the current model plans, or if its
    mean modified Hausdorff distance is larger by more than the fraction `tolerance`. A route that
    both models fail is blocked on the map, which no cost can change, and is ignored.
    """
    distances = []
    for demo, candidate_plan, current_plan in zip(
        demonstrations, candidate_plans, current_plans, strict=True
    ):
        if current_plan is None:
            continue
        if candidate_plan is None:
            return AcceptanceResult(False, f"it finds no path between the endpoints of {demo.name}")
        candidate_distance = compute_modified_hausdorff(candidate_plan, demo.points)
        current_distance = compute_modified_hausdorff(current_plan, demo.points)
        distances.append((candidate_distance, current_distance))
    if not distances:
        return AcceptanceResult(False, "no route could be compared; check the map and robot_radius")
    candidate_mean, current_mean = np.mean(distances, axis=0)
    summary = f"its mean distance is {candidate_mean:.3f} m against {current_mean:.3f} m"
    if candidate_mean <= (1 + tolerance) * current_mean:
        return AcceptanceResult(True, summary)
    return AcceptanceResult(False, f"{summary} (over {tolerance:.0%} worse)")


def _is_same_site(first: Demonstration, second: Demonstration) -> bool:
    """Return whether both share a frame. Each bag has its own copy of the map, which may grow."""
    if first.site is None or second.site is None:
        return False
    if first.site is second.site:
        return True
    small, large = sorted((first.site, second.site), key=lambda site: math.prod(site.grid.shape))
    rows, columns = np.nonzero(small.occupancy >= 0)
    if len(rows) == 0:
        return False
    stride = 1 + len(rows) // _MAX_COMPARED_CELLS
    rows, columns = rows[::stride], columns[::stride]
    points = small.grid.to_world(np.column_stack([columns, rows]) + 0.5)
    is_equal = small.blocked[rows, columns] == large.blocked[large.grid.to_indices(points)]
    return bool(np.mean(is_equal & large.grid.contains_points(points)) > _MIN_MAP_AGREEMENT)


def _is_forced(detour: Detour, earlier: Demonstration, later: Demonstration) -> bool:
    """Return whether an obstacle blocked one demonstration's route at the time of the other."""
    earlier_was_blocked = _is_blocked_only_for(detour.bypassed_points, later, earlier)
    return earlier_was_blocked or _is_blocked_only_for(detour.points, earlier, later)


def _is_blocked_only_for(
    points: Floats, demonstration: Demonstration, reference: Demonstration
) -> bool:
    """Return whether a point is blocked on the map of `demonstration` but not of `reference`."""
    blocked = demonstration.map.blocked[demonstration.map.grid.to_indices(points)]
    blocked_on_reference = reference.map.blocked[reference.map.grid.to_indices(points)]
    return bool((blocked & ~blocked_on_reference).any())
