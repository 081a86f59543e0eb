"""Segmentation of a continuous drive into paths that each lead from a start to a goal.

A *track* is an (N, 4) array of x, y [m], unwrapped yaw [rad] and time [s]. It is split at stops and
reversals into *trips*, and a trip that loops or detours is split into goal-directed *segments*.

Every subpath of an optimal path is optimal. An unnecessary split therefore loses only a little
information, whereas a missed split trains the model on a false detour.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from irl_planner.config.sources import SourceSettings
from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.paths import (
    TIME,
    YAW,
    compute_arc_lengths,
    compute_moving_average,
    compute_path_length,
    resample_path,
)

POINT_SPACING = 0.05
"""Distance [m] between consecutive points of a trip or a segment."""

ShortcutPredicate = Callable[[Floats, float], bool]
"""Whether the map has a path between the ends of a track that is shorter than a length [m]."""

_JITTER_WINDOWS = (0.5, 1.0)  # [s] moving averages, applied in turn while jitter remains
_MAX_JITTER_RATIO = 1.15  # path length over smoothed path length
_MAX_STOP_DISTANCE = 0.04  # [m] moved within `stop_time` during a stop
_MAX_STOP_ROTATION = 0.1  # [rad] turned within `stop_time` during a stop
_REVERSAL_WINDOW = 0.3  # [m] of path before and after a point, over which directions are measured
_MIN_REVERSAL_ANGLE = math.radians(130)  # [rad] between those two directions
_LOOP_CLOSURE_DISTANCE = 0.3  # [m] between two points of a track that close a loop
_MIN_LOOP_LENGTH = 2.0  # [m] of path between those points
# The ends of a part of a trip were not the operator's goals, so its limits are tighter.
_MAX_SEGMENT_DETOUR = 1.25  # path length over the length of the shortest path on the map
_MAX_CHORD_RATIO = 1.5  # path length over the straight-line distance


def find_true_runs(mask: Bools) -> list[slice]:
    """Return the slices of consecutive true values in the (N,) `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def find_discontinuities(track: Floats, settings: SourceSettings) -> tuple[Bools, Bools]:
    """Return two (N - 1,) masks of the steps of `track`: pose jumps, and gaps in time.

    A jump exceeds `settings.max_jump` plus twice the distance at the speed of the adjacent steps.
    A gap exceeds both `settings.max_gap` and four times the median interval.
    """
    distances = np.diff(compute_arc_lengths(track))
    intervals = np.diff(track[:, TIME])
    padded_speeds = np.pad(distances / np.maximum(intervals, 1e-3), 3, mode="reflect")
    long_steps = np.flatnonzero(distances > settings.max_jump)
    neighbours = long_steps[:, None] + (0, 1, 2, 4, 5, 6)  # three on each side; 3 is the step
    local_speeds = np.median(padded_speeds[neighbours], axis=1)
    max_distances = settings.max_jump + 2 * local_speeds * intervals[long_steps]
    is_jump = np.zeros(len(distances), bool)
    is_jump[long_steps] = distances[long_steps] > max_distances
    is_gap = intervals > max(settings.max_gap, 4 * float(np.median(intervals)))
    return is_jump, is_gap


def remove_jitter(track: Floats) -> Floats:
    """Return `track`, smoothed by a moving average if noise accounts for much of its length."""
    for window in _JITTER_WINDOWS:
        smoothed = track.copy()
        smoothed[:, :2] = compute_moving_average(track[:, :2], track[:, TIME], window)
        if compute_path_length(track) < _MAX_JITTER_RATIO * compute_path_length(smoothed):
            break
        track = smoothed
    return track


def split_into_trips(track: Floats, settings: SourceSettings) -> Iterator[Floats]:
    """Yield the parts of a continuous `track` between stops and reversals, at `POINT_SPACING`."""
    moves = find_true_runs(~_find_stops(track, settings.stop_time))
    is_short = [compute_path_length(track[move]) < settings.min_length for move in moves]
    start = None
    for index, move in enumerate(moves):
        if start is None:
            start = max(move.start - 1, 0)
        # A stop between two short moves is not a goal: the operator is advancing in small steps.
        if index + 1 < len(moves) and is_short[index] and is_short[index + 1]:
            continue
        between_stops = track[start : move.stop + 1]
        start = None
        if len(between_stops) > 1:
            resampled = resample_path(between_stops, POINT_SPACING)
            boundaries = [0, *_find_reversals(resampled), len(resampled) - 1]
            yield from (resampled[first : last + 1] for first, last in pairwise(boundaries))


def split_into_goal_directed_segments(
    trip: Floats, max_length: float, max_detour: float, has_shortcut: ShortcutPredicate | None
) -> Iterator[Floats]:
    """Yield `trip` as consecutive segments, none of which contains a loop or is a large detour.

    Args:
        trip: (N, 4) track from `split_into_trips`.
        max_length: A trip longer than this [m] is first split into equal parts.
        max_detour: Maximum ratio of an unsplit trip's length to that of the shortest path.
        has_shortcut: Searches the map for a shorter path. If it is None, detours are measured
            against the straight line.
    """
    part_count = max(1, math.ceil(compute_path_length(trip) / max_length))
    boundaries = np.linspace(0, len(trip) - 1, part_count + 1).astype(int)
    stack = [trip[first : last + 1] for first, last in pairwise(boundaries)]
    stack.reverse()
    while stack:
        segment = stack.pop()
        is_whole_trip = len(segment) == len(trip)
        split_index = _find_loop_apex(segment)
        if split_index is None and _is_detour(segment, is_whole_trip, max_detour, has_shortcut):
            split_index = _find_detour_apex(segment)
        if split_index is None:
            yield segment
        else:
            stack += [segment[split_index:], segment[: split_index + 1]]


def _find_stops(track: Floats, stop_time: float) -> Bools:
    """Return the (N,) mask of the poses in a standstill. Rotation in place is not a standstill."""
    times = track[:, TIME]
    window_ends = np.searchsorted(times, times + stop_time)
    window_starts = np.flatnonzero(window_ends < len(track))
    # Keep the windows whose pose is unchanged at the end and in the middle.
    for fraction in (1.0, 0.5):
        offsets = ((window_ends[window_starts] - window_starts) * fraction).astype(int)
        change = track[window_starts + offsets] - track[window_starts]
        is_stationary = np.hypot(change[:, 0], change[:, 1]) < _MAX_STOP_DISTANCE
        window_starts = window_starts[is_stationary & (abs(change[:, YAW]) < _MAX_STOP_ROTATION)]
    # The cumulative sum counts the windows that contain each pose.
    opened = np.bincount(window_starts, minlength=len(track) + 1)
    closed = np.bincount(window_ends[window_starts] + 1, minlength=len(track) + 1)
    return np.asarray(np.cumsum(opened - closed)[:-1] > 0)


def _find_reversals(track: Floats) -> list[int]:
    """Return the indices at which the evenly spaced `track` reverses its direction of travel."""
    window = round(_REVERSAL_WINDOW / POINT_SPACING)
    indices = np.arange(1, len(track) - 1)
    points = _to_complex(track)
    incoming = points[indices] - points[np.maximum(indices - window, 0)]
    outgoing = points[np.minimum(indices + window, len(track) - 1)] - points[indices]
    is_reversal = abs(np.angle(outgoing * incoming.conj())) > _MIN_REVERSAL_ANGLE
    sharpness = abs(outgoing - incoming)
    return [int(indices[run][sharpness[run].argmax()]) for run in find_true_runs(is_reversal)]


def _find_loop_apex(segment: Floats) -> int | None:
    """Return the index of the point of the longest loop that is farthest from the loop's start."""
    # Subsample, because the search is quadratic in the point count.
    stride = max(round(_LOOP_CLOSURE_DISTANCE / POINT_SPACING) // 2, len(segment) // 1000)
    points = _to_complex(segment[::stride])
    starts, ends = np.nonzero(abs(points[:, None] - points) < _LOOP_CLOSURE_DISTANCE)
    longest = (ends - starts).argmax()
    start, end = starts[longest], ends[longest]
    if (end - start) * stride * POINT_SPACING < _MIN_LOOP_LENGTH:
        return None
    return int(start + 1 + abs(points[start + 1 : end] - points[start]).argmax()) * stride


def _is_detour(
    segment: Floats, is_whole_trip: bool, max_detour: float, has_shortcut: ShortcutPredicate | None
) -> bool:
    if len(segment) < 3:
        return False
    length = compute_path_length(segment)
    chord = math.dist(segment[0, :2], segment[-1, :2])
    # A whole trip may bend arbitrarily if a map can show that there is no shortcut.
    is_chord_limited = not is_whole_trip or has_shortcut is None
    if is_chord_limited and length > _MAX_CHORD_RATIO * chord:
        return True
    shortcut_length = length / (max_detour if is_whole_trip else _MAX_SEGMENT_DETOUR)
    if has_shortcut is None or chord >= shortcut_length:
        return False
    return has_shortcut(segment, shortcut_length)


def _find_detour_apex(segment: Floats) -> int:
    """Return the index of the interior point with the largest sum of distances to both ends."""
    points = _to_complex(segment)
    distance_sums = abs(points - points[0]) + abs(points - points[-1])
    return 1 + int(distance_sums[1:-1].argmax())


def _to_complex(track: Floats) -> NDArray[np.complex128]:
    """Return the (N,) positions of `track` as x + iy."""
    return np.asarray(track[:, 0] + 1j * track[:, 1], complex)
