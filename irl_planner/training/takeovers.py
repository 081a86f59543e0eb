"""Converts takeover recordings into corrections.

In a takeover, the operator interrupts the planner with the joystick. The plan that was being
followed is stored with the recording.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_path_length

_LOG = logging.getLogger(__name__)

ABANDONED_PLAN_FILE = "abandoned_plan.txt"
"""File in the bag directory of a takeover, with one map-frame point (x y [m]) per line."""

# Largest length of a corrected trip, as a multiple of the remaining length of the abandoned plan.
# A longer trip indicates that the operator had a different goal.
_MAX_DETOUR_RATIO = 3.0

PlanFunction = Callable[[Demonstration], Floats | None]
"""Returns the current model's (N, 2) path between a demonstration's endpoints, or None."""


def mark_takeover(recording: Path, plan: Floats) -> None:
    """Mark the bag directory `recording` as a takeover from the (N, 2) map-frame `plan` [m]."""
    with write_atomically(recording / ABANDONED_PLAN_FILE) as file:
        np.savetxt(file, plan, fmt="%.3f")


def is_takeover(recording: Path) -> bool:
    """Return whether the bag directory `recording` is marked as a takeover."""
    return (recording / ABANDONED_PLAN_FILE).is_file()


def merge_takeovers(
    demonstrations: Sequence[Demonstration], recordings: Sequence[Path], plan_path: PlanFunction
) -> dict[Demonstration, Demonstration]:
    """Merge the segments of each takeover among `recordings` into one correction.

    Returns:
        `demonstrations` in their order, with the segments replaced, each mapped to its full trip.
        That of a correction is extended by `plan_path` to the goal of the abandoned plan. That of
        any other demonstration is itself. An invalid takeover is logged and omitted.
    """
    bag_by_segment = {
        demonstration: bag
        for bag in filter(is_takeover, recordings)
        for demonstration in demonstrations
        # A bag whose recorder was killed has no metadata, and is named after its storage file.
        if demonstration.name.startswith((f"{bag}#", f"{bag}/"))
    }
    full_trips = {}
    for demonstration in demonstrations:
        bag = bag_by_segment.get(demonstration)
        if bag is None:
            full_trips[demonstration] = demonstration
            continue
        segments = [segment for segment, source in bag_by_segment.items() if source == bag]
        if demonstration is segments[0]:
            try:
                correction = _make_correction(segments, bag / ABANDONED_PLAN_FILE)
                full_trips[correction] = _extend_to_goal(correction, plan_path)
            except InputError as error:
                _LOG.warning("ignoring the takeover %s: %s", bag, error)
    return full_trips


def get_correction_map(correction: Demonstration) -> GridMap:
    """Return `correction.map`, or its site if the map is a crop that the abandoned plan leaves."""
    assert correction.abandoned is not None and correction.site is not None
    contains_plan = correction.map.grid.contains_points(correction.abandoned).all()
    return correction.map if contains_plan else correction.site


def _make_correction(segments: Sequence[Demonstration], plan_file: Path) -> Demonstration:
    first = segments[0]
    if first.site is None:
        raise InputError("it was recorded without localisation on a map")
    try:
        abandoned = np.loadtxt(plan_file, ndmin=2)
    except ValueError as error:
        raise InputError(f"{plan_file.name} is corrupt ({error})") from None
    return replace(
        first,
        points=np.vstack([segment.points for segment in segments]),
        map=first.map if len(segments) == 1 else first.site,
        times=None,
        yaws=None,
        abandoned=abandoned,
    )


def _extend_to_goal(correction: Demonstration, plan_path: PlanFunction) -> Demonstration:
    track, abandoned = correction.points, correction.abandoned
    assert abandoned is not None
    grid_map = get_correction_map(correction)
    endpoints = np.array([track[-1], abandoned[-1]])
    continuation = plan_path(replace(correction, map=grid_map, points=endpoints))
    if continuation is None:
        raise InputError("there is no path from its last pose to the goal of the abandoned plan")
    takeover_index = np.hypot(*(abandoned - track[0]).T).argmin()
    remaining_before = compute_path_length(abandoned[takeover_index:])
    remaining_after = compute_path_length(continuation)
    if remaining_after >= remaining_before:
        raise InputError(
            f"the operator did not bring the robot nearer to its goal: {remaining_after:.1f} m "
            f"remain after the takeover, and {remaining_before:.1f} m remained before it"
        )
    points = np.vstack([track, continuation[1:]])
    trip_length = compute_path_length(points)
    if trip_length > _MAX_DETOUR_RATIO * remaining_before:
        raise InputError(
            f"the corrected trip is {trip_length:.1f} m long, more than {_MAX_DETOUR_RATIO:g} "
            f"times the {remaining_before:.1f} m that remained of the abandoned plan"
        )
    return replace(correction, map=grid_map, points=points, abandoned=None)
