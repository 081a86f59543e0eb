"""Measures where, and how far, a path deviates from a reference path."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.paths import resample_path

PATH_SPACING = 0.1
"""Distance [m] between the points of a path that is resampled for comparison."""

_REJOIN_FRACTION = 0.75  # of a detour's threshold: within this distance, two paths coincide


class Deviation(NamedTuple):
    """The relation of N query points to a reference path."""

    distances: Floats
    """(N,) distance [m] to the nearest reference point."""
    nearest_indices: Ints
    """(N,) index of that reference point."""


class Detour(NamedTuple):
    """The points of two paths between the position where they separate and where they rejoin."""

    points: Floats
    """(N, 2) [m] on the path that deviates."""
    bypassed_points: Floats
    """(M, 2) [m] on the reference path. It is empty if the paths run in opposite directions."""


class IndexedPath:
    """A reference path with a nearest-neighbour index. All points are in one frame [m]."""

    def __init__(self, points: Floats) -> None:
        """Index the (N, 2) `points`. Distances are measured to them, not to the segments."""
        self.points = points
        self._tree = KDTree(points)

    @classmethod
    def from_polyline(cls, vertices: Floats) -> "IndexedPath":
        """Return the path through the (N, 2) `vertices`, resampled at `PATH_SPACING`."""
        return cls(resample_path(vertices, PATH_SPACING))

    def measure_deviation(self, points: Floats) -> Deviation:
        """Return the deviation of each of the (N, 2) `points` from this path."""
        return Deviation(*self._tree.query(points))

    def is_within_distance(self, points: Floats, max_distance: float) -> bool:
        """Return whether all (N, 2) `points` are within `max_distance` [m] of this path."""
        return bool(self.measure_deviation(points).distances.max() <= max_distance)

    def find_detours(self, points: Floats, threshold: float) -> Iterator[Detour]:
        """Yield the sections of the (N, 2) path `points` that leave this path and rejoin it.

        A section counts only if its largest deviation exceeds `threshold` [m].
        """
        distances, nearest_indices = self.measure_deviation(points)
        coincident = np.flatnonzero(distances <= _REJOIN_FRACTION * threshold)
        gaps = np.flatnonzero(np.diff(coincident) > 1)
        for start, end in zip(coincident[gaps], coincident[gaps + 1], strict=True):
            if distances[start:end].max() > threshold:
                bypassed_points = self.points[nearest_indices[start] : nearest_indices[end]]
                yield Detour(points[start:end], bypassed_points)
