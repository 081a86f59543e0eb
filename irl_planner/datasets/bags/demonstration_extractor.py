"""Conversion of the robot's track in one clock segment of a bag to demonstrations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import wrap_angle
from irl_planner.core.paths import TIME, YAW, compute_arc_lengths, compute_path_length
from irl_planner.core.progress import ProgressCallback
from irl_planner.datasets import segmentation
from irl_planner.datasets.bags.localization import transform_track
from irl_planner.datasets.bags.map_builder import (
    DemonstrationMapBuilder,
    SensorKeyframes,
    UnusableSegmentError,
)
from irl_planner.datasets.recording import Recording
from irl_planner.datasets.shortcuts import ShortcutFinder
from irl_planner.kernels.runtime.threads import map_in_parallel

_MAX_LENGTH_WITHOUT_MAP = 15.0  # [m] of a segment whose map is built from its own sensor data
_MIN_REPORTED_LENGTH = 0.1  # [m]; shorter segments are dropped without a report


@dataclass(frozen=True)
class _Segment:
    """A goal-directed part of the track, with the inputs for its map."""

    name: str
    run: str
    track: Floats
    site: GridMap | None
    keyframes: SensorKeyframes


class DemonstrationExtractor:
    """Splits the robot's track into segments and pairs each with a map."""

    def __init__(
        self, map_builder: DemonstrationMapBuilder, get_site: Callable[[float], GridMap | None]
    ) -> None:
        """Extract from the track of `map_builder.pose_source`.

        `get_site` returns the static map at a time [s], or None if maps must be built from sensors.
        """
        self._map_builder = map_builder
        self._get_site = get_site
        self._settings = map_builder.settings
        self._pose_source = map_builder.pose_source
        self._start_time, self._end_time = self._pose_source.track[[0, -1], TIME]
        self._dropped: list[tuple[float, str]] = []  # start time [s] and description

    def extract_demonstrations(
        self, recording: Recording, progress: ProgressCallback
    ) -> tuple[list[Demonstration], int]:
        """Return the usable demonstrations, and the number of segments including unusable ones.

        The `dropped`, `segment_count` and `driven_distance` of `recording` are updated.
        """
        segments = self._iter_segments(recording, progress)
        results = list(map_in_parallel(self._build_demonstration, segments))
        recording.dropped += [description for _, description in sorted(self._dropped)]
        return [result for result in results if result is not None], len(results)

    def _iter_segments(
        self, recording: Recording, progress: ProgressCallback
    ) -> Iterator[_Segment]:
        path = recording.path
        duration = self._end_time - self._start_time
        for continuous_track in self._iter_continuous_tracks(recording):
            finders: dict[GridMap, ShortcutFinder] = {}
            for trip in segmentation.split_into_trips(continuous_track, self._settings):
                run = f"{path}#{recording.segment_count + 1}"
                site = self._get_site(trip[-1, TIME])
                finder = None
                if site is not None:
                    finder = finders.setdefault(site, ShortcutFinder(site, continuous_track))
                for track in self._split_trip(trip, finder):
                    elapsed = track[0, TIME] - self._start_time
                    progress(f"mapping {path.name}", int(elapsed), int(duration) + 1)
                    recording.segment_count += 1
                    keyframes = self._map_builder.read_keyframes(track, continuous_track)
                    yield _Segment(f"{path}#{recording.segment_count}", run, track, site, keyframes)

    def _split_trip(self, trip: Floats, finder: ShortcutFinder | None) -> Iterator[Floats]:
        """Yield the segments of `trip` that reach `min_length`. `finder` is None without a map."""
        settings = self._settings
        if finder is None:
            max_length, has_shortcut = min(settings.max_length, _MAX_LENGTH_WITHOUT_MAP), None
        else:
            max_length, has_shortcut = settings.max_length, finder.has_shortcut
        for track in segmentation.split_into_goal_directed_segments(
            trip, max_length, settings.max_detour, has_shortcut
        ):
            length = compute_path_length(track)
            if length >= settings.min_length:
                yield track
            elif length > _MIN_REPORTED_LENGTH:
                self._report_dropped(track, f"shorter than min_length, {settings.min_length:g} m")

    def _iter_continuous_tracks(self, recording: Recording) -> Iterator[Floats]:
        """Yield the parts of the track between its jumps and gaps, in the fixed frame."""
        odometry, settings = self._pose_source.track, self._settings
        is_jump, is_gap = segmentation.find_discontinuities(odometry, settings)
        step_lengths = np.diff(compute_arc_lengths(odometry))
        recording.driven_distance += float(step_lengths[~is_jump].sum())
        breaks = np.flatnonzero(is_jump | is_gap)
        for index in breaks[step_lengths[breaks] > settings.max_jump]:
            cause = "the pose jumps" if is_jump[index] else "a gap with no poses"
            self._report_dropped(odometry[index : index + 2], cause)
        for continuous_odometry in np.split(odometry, breaks + 1):
            smoothed = segmentation.remove_jitter(continuous_odometry)
            for track, drop_reason in transform_track(
                smoothed, self._pose_source, self._map_builder.frame, settings
            ):
                if drop_reason:
                    self._report_dropped(track, drop_reason)
                elif len(track) > 1:
                    yield track

    def _build_demonstration(self, segment: _Segment) -> Demonstration | None:
        builder, track = self._map_builder, segment.track
        try:
            if segment.site is not None:
                grid_map = builder.build_from_site(track, segment.keyframes, segment.site)
            else:
                grid_map, track = builder.build_from_sensors(track, segment.keyframes, segment.name)
        except UnusableSegmentError as error:
            self._report_dropped(track, str(error))
            return None
        times = np.maximum.accumulate(track[:, TIME])
        yaws = wrap_angle(track[:, YAW])
        return Demonstration(
            segment.name, segment.run, track[:, :2].copy(), grid_map, segment.site, times, yaws
        )

    def _report_dropped(self, track: Floats, reason: str) -> None:
        start, end = track[[0, -1], TIME] - self._start_time
        length = compute_path_length(track)
        self._dropped.append((start, f"{length:.1f} m from {start:.1f} s to {end:.1f} s: {reason}"))
