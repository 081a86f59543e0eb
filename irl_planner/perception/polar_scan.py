"""A deskewed scan sorted by bearing, for testing whether its beams passed given points.

That test clears points in `obstacle_points` and detects motion in `obstacle_tracker`.
"""

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.motion import Rays
from irl_planner.kernels.sensing.points import classify_passage

_MAX_GAP = 0.1  # [rad] between two beams, beyond which the space between them is unobserved
_MAX_RELATIVE_GAP = 1.6  # likewise, as a multiple of the median gap: a beam is missing
_NEIGHBOUR_DISTANCE = 0.04  # [m] between adjacent hits on one surface, beyond the beams' spacing


class PolarScan:
    """The rays of one scan in the odometry frame, in order of bearing.

    Attributes:
        stamp: Time [s] of the middle of the scan.
        source: The sensor's name.
        origin: (2,) mean position [m] of the sensor.
        origins: (N, 2) position [m] of the sensor for each ray.
        ends: (N, 2) end points [m] of the rays.
        bearings: (N,) ascending directions [rad] from `origin` to `ends`, in -π..π.
        ranges: (N,) distances [m] from `origin` to `ends`.
        is_hit, has_return, blind_ranges: (N,) as in `Rays`.
    """

    def __init__(self, rays: Rays, stamp: float, origins: Floats, ends: Floats) -> None:
        """Sort `rays`, whose deskewed (N, 2) `origins` and `ends` [m] are given, with N > 0."""
        self.stamp, self.source = stamp, rays.source
        self.origin = origins[len(origins) // 2]
        dx, dy = (ends - self.origin).T
        bearings = np.arctan2(dy, dx)
        order = np.argsort(bearings, kind="stable")
        self.origins, self.ends = origins[order], ends[order]
        self.bearings, self.ranges = bearings[order], np.hypot(dx, dy)[order]
        self.is_hit = np.asarray(rays.hits, bool)[order]
        has_return, blind_ranges = rays.has_return, rays.blind_ranges
        self.has_return = np.ones(len(order), bool) if has_return is None else has_return[order]
        self.blind_ranges = np.zeros(len(order)) if blind_ranges is None else blind_ranges[order]
        gaps = np.sort(np.diff(self.bearings))
        self._spacing = min(float(gaps[len(gaps) // 2]), _MAX_GAP) if len(gaps) else 0.0

    def classify_passage(self, points: Floats, margin: float) -> Ints:
        """Return whether the beams extend `margin` [m] beyond each of the (N, 2) `points` [m].

        The values are those of `kernels.sensing.points.classify_passage`.
        """
        max_gap = min(_MAX_RELATIVE_GAP * self._spacing, _MAX_GAP)
        beams = self.bearings, self.ranges, self.blind_ranges, self.has_return
        return classify_passage(points - self.origin, margin, *beams, max_gap)

    def classify_hits(self) -> tuple[Bools, Bools]:
        """Return two (N,) masks: the hits next to another hit, and the mixed pixels.

        A mixed pixel is an isolated range between that of an edge and that of the background.
        """
        previous = np.arange(len(self.ranges)) - 1
        following = (previous + 2) % len(self.ranges)
        distances = np.hypot(*(self.ends - self.ends[previous]).T)
        is_linked = distances < _NEIGHBOUR_DISTANCE + 1.5 * self._spacing * self.ranges
        is_linked &= self.is_hit & self.is_hit[previous] & (len(self.ranges) > 1)
        has_neighbour = is_linked | is_linked[following]
        is_between = (self.ranges > self.ranges[previous]) == (self.ranges < self.ranges[following])
        is_between &= self.has_return[previous] & self.has_return[following]
        return has_neighbour, is_between & ~has_neighbour

    def discard_blocked_rays(self, obstacle_points: Floats) -> None:
        """Shorten to nothing each ray without a return that may have ended on a near obstacle.

        Some drivers report inf for an obstacle, here one of (N, 2) `obstacle_points`, that is
        below the minimum range.
        """
        empty_rays = np.flatnonzero(~self.has_return)
        if not len(empty_rays):
            return
        dx, dy = (obstacle_points - self.origin).T
        is_near = np.hypot(dx, dy) < self.blind_ranges[empty_rays].max() + _NEIGHBOUR_DISTANCE
        bearings = self.bearings[empty_rays, None]
        along = dx[is_near] * np.cos(bearings) + dy[is_near] * np.sin(bearings)
        across = dy[is_near] * np.cos(bearings) - dx[is_near] * np.sin(bearings)
        blocked = empty_rays[((along > 0) & (np.abs(across) < _NEIGHBOUR_DISTANCE)).any(axis=1)]
        self.ranges[blocked], self.ends[blocked] = 0.0, self.origins[blocked]
