"""The collision-free space of a circular robot and the lattice over it, independent of any cost.

Each lattice cell has an *anchor*, a collision-free point in that cell. A lattice move is open if
the segment between the two anchors is collision-free.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.errors import PlanFailure, PlanningError
from irl_planner.core.grid import Window
from irl_planner.core.grid_map import GridMap
from irl_planner.core.limits import LATTICE_CELLS
from irl_planner.kernels.geometry.anchors import connect_anchors, label_regions, place_anchors
from irl_planner.kernels.geometry.clearance import (
    compute_clearances,
    compute_squared_clearance,
    is_segment_clear,
)

MAX_GOAL_SHIFT = 0.5
"""Maximum shift [m] of a goal out of the safety margin. A start may shift one radius further."""

_RADIUS_PADDING = 5e-4  # [m] keeps a path collision-free when it is written with few decimals
_PROBE_SPACING = 0.02  # [m] between the candidates for an endpoint in the safety margin
_MAX_PROBES_PER_SIDE = 40  # candidates on either side of the endpoint, along each axis
_CELL_INSET = 1e-4  # [map cells] by which an endpoint is moved off its cell's boundary
_ANCHOR_SEARCH_RADIUS = 2  # [lattice cells] around an endpoint
_MOVE_RADIUS = 3  # [lattice cells] around a cell that contain all of its moves


@dataclass(frozen=True, eq=False)
class SnappedEndpoint:
    """The connection of a start or goal to the lattice."""

    point: Floats
    """(2,) map-frame x, y [m]: the requested point, or the collision-free one it is shifted to."""
    cell: tuple[int, int]
    """Row and column of a lattice cell with a collision-free segment from `point` to its anchor."""
    shift: float
    """Distance [m] from the requested point to `point`."""


class FreeSpace:
    """The lattice of a map. Collisions are checked on the map's cells at any lattice resolution.

    Attributes:
        lattice: The map's grid at the lattice resolution.
        squared_clearance: (rows, columns) squared distance [map cells²] to the nearest obstacle.
        radius: The padded robot radius [map cells].
        ratio: The side of a lattice cell [map cells].
        anchors: (rows, columns, 2) u, v [map cells] of each lattice cell's anchor.
        moves: (rows, columns) bit mask of each lattice cell's open moves.
    """

    def __init__(self, grid_map: GridMap, robot_radius: float, resolution: float) -> None:
        self.map = grid_map
        self.robot_radius = robot_radius
        self.lattice_grid = grid_map.grid.to_resolution(resolution)
        LATTICE_CELLS.check_amount(math.prod(self.lattice_grid.shape), grid_map.name)
        self.squared_clearance = compute_squared_clearance(
            np.ascontiguousarray(grid_map.blocked), 0.0
        )
        self.radius = (robot_radius + _RADIUS_PADDING) / grid_map.grid.resolution
        self.ratio = resolution / grid_map.grid.resolution
        self.anchors, self.moves = self._build_lattice((slice(None), slice(None)))

    def copy_with_map(self, grid_map: GridMap) -> "FreeSpace":
        """Return the free space of an updated `grid_map`, recomputed only near the changes."""
        if grid_map.grid != self.map.grid:
            return FreeSpace(grid_map, self.robot_radius, self.lattice_grid.resolution)
        updated = copy.copy(self)
        updated.map = grid_map
        changed_window = find_bounding_window(grid_map.blocked != self.map.blocked)
        if changed_window is None:
            return updated
        updated.__dict__.pop("regions", None)  # invalidate the cached property
        updated.squared_clearance = _patch_clearance(
            self.squared_clearance, grid_map.blocked, changed_window
        )
        corners = grid_map.grid.crop_window(changed_window).compute_corners()
        affected = self.lattice_grid.find_window_around(
            corners, self.robot_radius + _RADIUS_PADDING
        )
        window = _expand_window(affected, _MOVE_RADIUS)
        context = _expand_window(affected, 2 * _MOVE_RADIUS)
        anchors, moves = updated._build_lattice(context)
        inner = self.lattice_grid.crop_window(context).find_subgrid_window(
            self.lattice_grid.crop_window(window)
        )
        updated.anchors = self.anchors.copy()
        updated.anchors[window] = anchors[inner]
        updated.moves = self.moves.copy()
        updated.moves[window] = moves[inner]
        return updated

    @cached_property
    def regions(self) -> Ints:
        """(rows, columns) connected-component labels of the lattice; 0 where no move is open."""
        return label_regions(self.moves)

    def snap_endpoints(
        self, start: Floats, goal: Floats
    ) -> tuple[SnappedEndpoint, SnappedEndpoint] | None:
        """Connect the (2,) map-frame `start` and `goal` [m] to one region of the lattice.

        Returns:
            The pair with the smallest total shift, or None if the two reach no common region.

        Raises:
            PlanningError: If a point is outside the map, blocked, or too far from free space.
        """
        self._check_point("start", start, PlanFailure.START_OUTSIDE_MAP, PlanFailure.START_OCCUPIED)
        self._check_point("goal", goal, PlanFailure.GOAL_OUTSIDE_MAP, PlanFailure.GOAL_OCCUPIED)
        starts = self._snap_to_regions("start", start, PlanFailure.START_OCCUPIED)
        goals = self._snap_to_regions("goal", goal, PlanFailure.GOAL_OCCUPIED)
        pairs = [(starts[region], goals[region]) for region in starts if region in goals]
        return min(pairs, key=lambda pair: pair[0].shift + pair[1].shift, default=None)

    def _build_lattice(self, window: Window) -> tuple[Floats, Ints]:
        """Return the anchors in a `window` of the lattice, and the moves that stay inside it."""
        rows = np.arange(self.lattice_grid.shape[0])[window[0]]
        columns = np.arange(self.lattice_grid.shape[1])[window[1]]
        anchors, clearances = place_anchors(
            self.squared_clearance, rows, columns, self.ratio, self.radius
        )
        moves = connect_anchors(
            self.squared_clearance, anchors, clearances, self.ratio, self.radius
        )
        return anchors, moves

    def _check_point(
        self, role: str, point: Floats, outside_failure: PlanFailure, occupied_failure: PlanFailure
    ) -> None:
        grid = self.map.grid
        if not grid.contains_points(point):
            corners = grid.compute_corners()
            min_x, min_y = corners.min(axis=0)
            max_x, max_y = corners.max(axis=0)
            raise PlanningError(
                outside_failure,
                f"{format_endpoint(role, point)} is outside {self.map.name}, which spans "
                f"x {min_x:g} to {max_x:g} and y {min_y:g} to {max_y:g} m",
            )
        indices = grid.to_indices(point)
        if self.map.blocked[indices]:
            cell_type = "unknown space" if self.map.occupancy[indices] < 0 else "an obstacle"
            raise PlanningError(
                occupied_failure,
                f"{format_endpoint(role, point)} is inside {cell_type} on {self.map.name}; "
                "choose a point in free space",
            )

    def _snap_to_regions(
        self, role: str, point: Floats, failure: PlanFailure
    ) -> dict[int, SnappedEndpoint]:
        """Return the least shifted endpoint for each region that `point` can reach, by label."""
        grid = self.map.grid
        position = grid.to_cells(point)
        clearance = float(
            compute_clearances(self.squared_clearance, position[None], self.radius)[0]
        )
        # A shifted goal only has to stay on its side of obstacles. The robot drives along the
        # start's shift, so that must not reduce its clearance by much.
        max_shift = MAX_GOAL_SHIFT
        min_shift_clearance = 1e-6
        if role == "start":
            max_shift += self.robot_radius
            min_shift_clearance = max(0.9 * clearance, min_shift_clearance)
        if clearance >= self.radius:
            candidates = position[None]
        else:
            candidates = self._find_free_positions(position, max_shift)

        # Every segment from a point exactly on an obstacle's boundary collides, so inset the point.
        cell_corner = np.floor(position)
        origin = np.clip(position, cell_corner + _CELL_INSET, cell_corner + 1 - _CELL_INSET)
        endpoints: dict[int, SnappedEndpoint] = {}
        pending_regions = self._find_nearby_regions(point, max_shift)
        has_reachable_candidate = False
        for candidate in candidates:
            if not self._is_segment_clear(origin, candidate, min_shift_clearance):
                continue
            has_reachable_candidate = True
            shift = float(np.hypot(*(candidate - position))) * grid.resolution
            for cell in self._iter_reachable_cells(candidate, pending_regions):
                region = int(self.regions[cell])
                pending_regions.discard(region)
                shifted_point = grid.to_world(candidate) if shift else point
                endpoints[region] = SnappedEndpoint(shifted_point, cell, shift)
            if not pending_regions:
                break
        if not has_reachable_candidate:
            raise PlanningError(
                failure,
                f"{format_endpoint(role, point)} has no point within {max_shift:g} m that is "
                f"collision-free for a robot of radius {self.robot_radius:g} m on {self.map.name}; "
                f"choose a {role} with more clearance",
            )
        return endpoints

    def _find_free_positions(self, position: Floats, max_distance: float) -> Floats:
        """Return (N, 2) collision-free u, v within `max_distance` [m], nearest first."""
        probes_per_side = min(round(max_distance / _PROBE_SPACING), _MAX_PROBES_PER_SIDE)
        axis = np.linspace(-max_distance, max_distance, 2 * probes_per_side + 1)
        offsets = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        distances = np.hypot(*offsets.T)
        order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= max_distance)]
        probes = position + offsets[order] / self.map.grid.resolution
        clearances = compute_clearances(self.squared_clearance, probes, self.radius)
        return np.asarray(probes[clearances >= self.radius])

    def _find_nearby_regions(self, point: Floats, max_shift: float) -> set[int]:
        margin = max_shift + (_ANCHOR_SEARCH_RADIUS + 1) * self.lattice_grid.resolution
        labels = self.regions[self.lattice_grid.find_window_around(point, margin)]
        return set(np.unique(labels).tolist()) - {0}

    def _iter_reachable_cells(
        self, position: Floats, regions: set[int]
    ) -> Iterator[tuple[int, int]]:
        """Yield the nearby lattice cells whose anchors u, v `position` can reach, nearest first.

        Only cells in `regions` are yielded, and the caller may remove labels during the iteration.
        """
        column, row = (position / self.ratio).astype(int)
        rows, columns = _expand_window(
            (slice(row, row + 1), slice(column, column + 1)), _ANCHOR_SEARCH_RADIUS
        )
        cells = np.argwhere(np.isin(self.regions[rows, columns], list(regions)))
        cells += (rows.start, columns.start)
        anchors = self.anchors[cells[:, 0], cells[:, 1]].astype(float)
        for index in np.argsort(np.hypot(*(anchors - position).T), kind="stable"):
            cell = int(cells[index, 0]), int(cells[index, 1])
            if self.regions[cell] not in regions:
                continue
            if self._is_segment_clear(position, anchors[index], self.radius):
                yield cell

    def _is_segment_clear(self, start: Floats, end: Floats, radius: float) -> bool:
        return is_segment_clear(self.squared_clearance, start[0], start[1], end[0], end[1], radius)


def find_bounding_window(mask: Bools) -> Window | None:
    """Return the smallest window that contains all true cells of `mask`, or None if it has none."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def format_endpoint(role: str, point: Floats) -> str:
    """Return `role` ("start" or "goal") and the x, y of `point` as text for a message."""
    return f"{role} ({point[0]:g}, {point[1]:g})"


def _expand_window(window: Window, margin: int) -> Window:
    rows, columns = (slice(max(span.start - margin, 0), span.stop + margin) for span in window)
    return rows, columns


def _patch_clearance(previous: Floats, blocked: Bools, changed_window: Window) -> Floats:
    """Return the squared clearance of `blocked`, given that of a map that differs in one window.

    A margin around `changed_window` grows until it exceeds every clearance within it, before and
    after the change. Then no cell outside the margin is affected, and no cell inside depends on
    obstacles more than a second margin away.
    """
    margin = 1
    while True:
        window = _expand_window(changed_window, margin)
        context = _expand_window(changed_window, 2 * margin)
        max_clearance = math.sqrt(previous[window].max())
        if max_clearance + 2 <= margin:
            recomputed = compute_squared_clearance(np.ascontiguousarray(blocked[context]), 0.0)
            if recomputed.shape == previous.shape:
                return recomputed
            rows, columns = (
                slice(inner.start - outer.start, inner.stop - outer.start)
                for inner, outer in zip(window, context, strict=True)
            )
            max_clearance = math.sqrt(recomputed[rows, columns].max())
            if max_clearance + 2 <= margin:
                patched = previous.copy()
                patched[window] = recomputed[rows, columns]
                return patched
        margin = math.ceil(1.25 * (max_clearance + 2))
