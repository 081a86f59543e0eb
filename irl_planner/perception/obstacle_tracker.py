"""Detection and tracking of dynamic obstacles, with a constant-velocity model.

A track starts only where a scan has hits in space that a recent scan observed as free. A shifting
centroid is not sufficient evidence of motion: the centroid of a static box also shifts when
another of its sides becomes visible. A track is reported once it has moved, with hits in
consecutive scans. All positions are in the odometry frame.
"""

import math
from collections import deque

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.rollout.trajectory import MAX_DYNAMIC_OBSTACLES
from irl_planner.kernels.sensing.points import NOT_PASSED
from irl_planner.perception.polar_scan import PolarScan

_MOTION_WINDOW = 0.28  # [s] over which motion is detected and velocity is estimated
_MAX_SCAN_AGE = 2 * _MOTION_WINDOW  # [s]; an older scan is not evidence of free space
_MAX_SCAN_COUNT = 64  # recent scans that are stored
_MIN_VELOCITY_INTERVAL = 0.05  # [s] between the two centroids of a velocity estimate
_FREE_SPACE_MARGIN = 0.08  # [m] by which a hit must lie inside formerly free space
_ASSOCIATION_RADIUS = 0.4  # [m] around a track's centre within which hits belong to the track
_MIN_HIT_COUNT = 2  # hits that are needed to start or to update a track
_CONFIRMATION_HIT_COUNT = 6  # hits, over consecutive scans, before a track is reported
_MIN_RADIUS = 0.2  # [m] of an obstacle, of which a scan shows only the near side
_MIN_SPEED = 0.3  # [m/s] above which a track counts as moving
_TRACK_TIMEOUT = 1.0  # [s] for which a stopped or occluded obstacle remains tracked
_MAX_TRACK_COUNT = 2 * MAX_DYNAMIC_OBSTACLES  # only the nearest half is reported


class _Track:
    """One dynamic obstacle: a disc with a velocity, in the odometry frame."""

    def __init__(self, stamp: float, centre: Floats) -> None:
        self.centre = centre
        self.velocity: Floats = np.zeros(2)
        self.radius = _MIN_RADIUS
        self.last_motion_stamp = self.last_hit_stamp = stamp
        self.is_confirmed = False
        self._hit_count = 0
        self._history: deque[tuple[float, Floats]] = deque()  # stamp and centre, oldest first

    def associate_hits(self, stamp: float, hits: Floats, is_available: Bools) -> Bools:
        """Update the track from the available (N, 2) `hits` near it; return which were used."""
        is_associated = is_available & (_compute_distances(hits, self.centre) < _ASSOCIATION_RADIUS)
        if is_associated.sum() < _MIN_HIT_COUNT:
            return np.zeros(len(hits), bool)
        points = hits[is_associated]
        self.centre = points.mean(axis=0)
        self.radius = max(float(_compute_distances(points, self.centre).max()), _MIN_RADIUS)
        self.last_hit_stamp = stamp
        self._hit_count += len(points)
        self._update_velocity(stamp)
        return is_associated

    def _update_velocity(self, stamp: float) -> None:
        """Estimate the velocity as the finite difference of the centre over `_MOTION_WINDOW`."""
        history = self._history
        while len(history) > 1 and history[1][0] <= stamp - _MOTION_WINDOW:
            history.popleft()
        if history:
            old_stamp, old_centre = history[0]
            if stamp - old_stamp > _MIN_VELOCITY_INTERVAL:
                self.velocity = (self.centre - old_centre) / (stamp - old_stamp)
        history.append((stamp, self.centre))
        if math.hypot(*self.velocity) > _MIN_SPEED:
            self.last_motion_stamp = stamp
            self.is_confirmed |= self._hit_count >= _CONFIRMATION_HIT_COUNT


class DynamicObstacleTracker:
    """Tracks the moving obstacles in a sequence of scans, which must be in stamp order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._recent_scans: deque[PolarScan] = deque(maxlen=_MAX_SCAN_COUNT)  # oldest first

    def update_tracks(
        self, scan: PolarScan, hits: Floats, may_start_track: Bools
    ) -> tuple[Floats, Bools]:
        """Predict the tracks to the time of `scan`, associate `hits`, and start new tracks.

        Args:
            scan: The latest scan.
            hits: (N, 2) hits [m] of `scan` that match no known static obstacle.
            may_start_track: (N,) mask of the hits that may start a track.

        Returns:
            The (M, 5) obstacles, as in `SensedObstacles.dynamic`, and the (N,) mask of the hits
            that belong to them.
        """
        self._predict_tracks(scan)
        self._discard_old_scans(scan.stamp)

        is_tracked, is_dynamic = np.zeros((2, len(hits)), bool)
        for track in sorted(self._tracks, key=lambda track: not track.is_confirmed):
            is_associated = track.associate_hits(scan.stamp, hits, ~is_tracked)
            is_tracked |= is_associated
            is_dynamic |= is_associated & track.is_confirmed
        earlier_scans = [old for old in self._recent_scans if old.source == scan.source]
        if earlier_scans:
            self._tracks = [
                track
                for track in self._tracks
                if track.is_confirmed or track.last_hit_stamp > earlier_scans[-1].stamp
            ]
            passage = earlier_scans[0].classify_passage(hits, _FREE_SPACE_MARGIN)
            self._start_tracks(scan, hits, (passage != NOT_PASSED) & may_start_track, is_tracked)
        self._recent_scans.append(scan)

        self._tracks.sort(key=lambda track: math.dist(track.centre, scan.origin))
        confirmed = [track for track in self._tracks if track.is_confirmed]
        rows = [(*track.centre, *track.velocity, track.radius) for track in confirmed]
        return np.array(rows[:MAX_DYNAMIC_OBSTACLES]).reshape(-1, 5), is_dynamic

    def _predict_tracks(self, scan: PolarScan) -> None:
        """Advance the tracks to the stamp of `scan`, and delete those that have timed out."""
        dt = scan.stamp - self._recent_scans[-1].stamp if self._recent_scans else 0.0
        for track in self._tracks:
            if math.dist(track.centre, scan.origin) > _ASSOCIATION_RADIUS:
                track.centre = track.centre + dt * track.velocity
            elif dt > _MAX_SCAN_AGE:
                # The obstacle blocked the sensor and may have left in any direction: keep it.
                track.last_motion_stamp = scan.stamp
        self._tracks = [
            track for track in self._tracks if scan.stamp - track.last_motion_stamp < _TRACK_TIMEOUT
        ]

    def _discard_old_scans(self, stamp: float) -> None:
        """Discard scans until the oldest is from about `_MOTION_WINDOW` before `stamp`."""
        scans = self._recent_scans
        while scans and scans[0].stamp < stamp - _MAX_SCAN_AGE:
            scans.popleft()
        while len(scans) > 1 and scans[1].stamp <= stamp - _MOTION_WINDOW:
            scans.popleft()

    def _start_tracks(
        self, scan: PolarScan, hits: Floats, may_start_track: Bools, is_tracked: Bools
    ) -> None:
        """Start a track for each cluster of untracked `may_start_track` hits, nearest first."""
        is_candidate = may_start_track & ~is_tracked
        while is_candidate.any():
            candidates = hits[is_candidate]
            nearest = candidates[_compute_distances(candidates, scan.origin).argmin()]
            is_in_cluster = is_candidate & (_compute_distances(hits, nearest) < _ASSOCIATION_RADIUS)
            if is_in_cluster.sum() >= _MIN_HIT_COUNT and len(self._tracks) < _MAX_TRACK_COUNT:
                track = _Track(scan.stamp, hits[is_in_cluster].mean(axis=0))
                self._tracks.append(track)
                is_tracked = is_tracked | track.associate_hits(scan.stamp, hits, ~is_tracked)
            is_candidate &= ~(is_in_cluster | is_tracked)


def _compute_distances(points: Floats, centre: Floats) -> Floats:
    dx, dy = (points - centre).T
    return np.asarray(np.hypot(dx, dy))
