"""A map with its ground-truth geometry, against which driving behaviour is measured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path

SIDE_SIGNS = {"right": -1.0, "left": 1.0}
"""The sign of a lateral offset to each side of the direction of travel."""
ENDPOINT_MARGIN = 0.25
"""Distance [m] between the footprint and obstacles at the simulated operator's starts and goals."""

_SEGMENT_LENGTH = 0.05  # [m] at which paths are resampled for measurement
_CANDIDATE_TRIP_COUNT = 4  # random trips whose endpoints are candidates for a tour's next stop
_MAX_ATTEMPTS_PER_TRIP = 200  # of rejection sampling


@dataclass(frozen=True)
class Box:
    """A rectangle in the map frame [m]. Its length is along the direction `angle` [rad]."""

    centre: tuple[float, float]
    length: float
    width: float
    angle: float = 0.0

    @property
    def axes(self) -> Floats:
        """The (2, 2) unit vectors, as rows, along the length and to the left of it."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    def to_local(self, points: Floats) -> Floats:
        """Transform (..., 2) map-frame `points` to coordinates [m] along `axes` from the centre."""
        return np.asarray((points - self.centre) @ self.axes.T)

    def contains_points(self, points: Floats) -> Bools:
        """Return whether each of the (..., 2) map-frame `points` is inside the box."""
        half_size = (self.length / 2, self.width / 2)
        return np.asarray((np.abs(self.to_local(points)) <= half_size).all(axis=-1))


@dataclass(frozen=True, eq=False)
class World:
    """A map and its annotations. Construct one to run the simulated operator on any map."""

    map: GridMap
    corridors: tuple[Box, ...] = ()
    """Straight wall-to-wall sections, excluding junctions, doors and rooms."""
    rooms: tuple[Box, ...] = ()
    """Each trip connects two of these. With fewer than two, its endpoints can be anywhere."""
    bad_ground: Bools | None = None
    """(rows, columns) mask of traversable ground that the operator avoids, such as grass."""
    cloud: Floats | None = None
    """(N, 3) map-frame points [m] from which the map was built, if any."""

    @cached_property
    def clearance(self) -> Floats:
        """The (rows, columns) distance [m] from cell centre to obstacle, accurate to one cell."""
        free = np.pad(~self.map.blocked, 1)
        cell_distances = ndimage.distance_transform_edt(free)[1:-1, 1:-1]
        return np.asarray(np.maximum(cell_distances - 0.5, 0.0) * self.map.grid.resolution)

    def sample_trips(
        self, count: int, seed: int = 0, *, clearance: float = 0.45, min_distance: float = 6.0
    ) -> list[tuple[Floats, Floats]]:
        """Return `count` random pairs of a (2,) map-frame start and goal [m].

        The two are at least `min_distance` [m] apart, and connected by a path that keeps
        `clearance` [m] from obstacles and bad ground.
        """
        rng = np.random.default_rng(seed)
        regions = self._find_endpoint_regions(clearance)
        attempt_count = _MAX_ATTEMPTS_PER_TRIP * count if regions else 0
        trips: list[tuple[Floats, Floats]] = []
        for _ in range(attempt_count):
            start_region, goal_region = rng.permutation(len(regions))[:2]
            start = rng.choice(regions[start_region])
            goal = rng.choice(regions[goal_region])
            if math.dist(start, goal) >= min_distance:
                trips.append((start, goal))
            if len(trips) == count:
                break
        if len(trips) < count:
            raise InputError(
                f"{self.map.name}: found {len(trips)} of {count} trips with min_distance "
                f"{min_distance} m and clearance {clearance} m; reduce them or use a larger world"
            )
        return trips

    def sample_tour(self, count: int, seed: int = 0, *, min_distance: float = 10.0) -> Floats:
        """Return the (count + 1, 2) map-frame stops [m] of `count` consecutive trips.

        Each stop is chosen among a few random candidates, preferring those `min_distance` [m] or
        more away. To make the tour informative, the one whose straight line crosses the most bad
        ground is taken.
        """
        trips = self.sample_trips(_CANDIDATE_TRIP_COUNT * count, seed, min_distance=min_distance)
        stops = [trips[0][0]]
        for candidates in np.reshape(trips, (count, -1, 2)):
            distances = np.minimum(np.hypot(*(candidates - stops[-1]).T), min_distance)
            goals = candidates[distances == distances.max()]
            crossed = [self.measure_bad_ground([np.array([stops[-1], goal])]) for goal in goals]
            stops.append(goals[np.argmax(crossed)])
        return np.array(stops)

    def compute_side_fraction(self, paths: Iterable[Floats], side: str = "right") -> float:
        """Return the fraction of the corridor distance of `paths` that is driven on `side`.

        `paths` are (N, 2) in the map frame [m]. The result is NaN if none enters a corridor.
        """
        midpoints, displacements = _split_into_segments(paths)
        side_length = 0.0
        total_length = 0.0
        for corridor in self.corridors:
            inside = corridor.contains_points(midpoints)
            lengths = np.hypot(*displacements[inside].T)
            lateral_offsets = corridor.to_local(midpoints[inside])[:, 1]
            # Positive to the left of the direction of travel.
            signed_offsets = lateral_offsets * (displacements[inside] @ corridor.axes[0])
            side_length += lengths[SIDE_SIGNS[side] * signed_offsets > 0].sum()
            total_length += lengths.sum()
        return float(side_length / total_length) if total_length else math.nan

    def measure_bad_ground(self, paths: Iterable[Floats]) -> float:
        """Return the distance [m] that the (N, 2) map-frame `paths` travel on bad ground."""
        if self.bad_ground is None:
            return 0.0
        midpoints, displacements = _split_into_segments(paths)
        is_bad = self.bad_ground[self.map.grid.to_indices(midpoints)]
        return float(np.hypot(*displacements[is_bad].T).sum())

    def _find_endpoint_regions(self, clearance: float) -> list[Floats]:
        """Return two or more (N, 2) arrays of candidate endpoints, or none if no cell is usable."""
        grid = self.map.grid
        usable = self.clearance >= clearance
        if self.bad_ground is not None:
            usable &= ~ndimage.binary_dilation(
                self.bad_ground, iterations=math.ceil(clearance / grid.resolution)
            )
        labels, _ = ndimage.label(usable)
        largest_label = 1 + np.argmax(np.bincount(labels.ravel(), minlength=2)[1:])
        positions = grid.to_world(np.argwhere(labels == largest_label)[:, ::-1] + 0.5)
        if len(positions) == 0:
            return []
        regions = [positions[room.contains_points(positions)] for room in self.rooms]
        regions = [region for region in regions if len(region)]
        return regions if len(regions) >= 2 else [positions, positions]


def _split_into_segments(paths: Iterable[Floats]) -> tuple[Floats, Floats]:
    """Return the (M, 2) midpoints and (M, 2) displacements of short segments of all `paths`."""
    resampled = [resample_path(path[:, :2], _SEGMENT_LENGTH) for path in paths]
    displacements = np.concatenate([np.diff(path, axis=0) for path in resampled])
    starts = np.concatenate([path[:-1] for path in resampled])
    return starts + displacements / 2, displacements
