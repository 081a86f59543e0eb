"""Conversion of demonstrations to training examples: lattice paths with their maps' features."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid, Window
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_path_length
from irl_planner.core.progress import ProgressCallback
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.planning.ellipse import compute_ellipse_window
from irl_planner.planning.free_space import FreeSpace
from irl_planner.planning.snapping import (
    MAX_SNAP_DISTANCE,
    compute_distance_raster,
    snap_to_lattice,
)

_LOG = logging.getLogger(__name__)

# A demonstration is compared with all candidate paths up to factor · its length + margin. That
# includes every shortcut, which training must penalise if the planner is not to take it.
_CANDIDATE_LENGTH_FACTOR = 1.15
_CANDIDATE_LENGTH_MARGIN = 12.0  # [cells]
_MIN_PATH_CELLS = 4  # a shorter snapped path is dropped


@dataclass(frozen=True, eq=False)
class FeatureGrid:
    """The features and collision-free steps of one map, cropped to its demonstrations."""

    lattice_grid: Grid
    features: Floats
    """(features, rows, columns) float16."""
    moves: Ints
    """(rows, columns) uint16 bit mask of the collision-free steps from each cell."""


@dataclass(frozen=True, eq=False)
class Example:
    """A demonstration snapped to the lattice of its map."""

    demonstration: Demonstration
    feature_grid: FeatureGrid
    cells: Ints
    """(M, 2) rows and columns of the snapped path: a collision-free path along the track."""
    max_path_length: float
    """The length [cells] of the longest candidate path."""
    window: Window
    """The cells of `feature_grid` that candidate paths can visit."""
    distance: Floats
    """The float16 distance [cells] from the track, over `window`."""

    @property
    def name(self) -> str:
        """The demonstration's name."""
        return self.demonstration.name


class _PreparedMap(NamedTuple):
    """The data that all examples on one map share."""

    free_space: FreeSpace
    feature_grid: FeatureGrid


def make_examples(
    demonstrations: Sequence[Demonstration], feature_spec: FeatureSpec, progress: ProgressCallback
) -> list[Example]:
    """Return the examples of `demonstrations`, in the same order.

    A demonstration that cannot be snapped to its map's free space is dropped with a warning.

    Args:
        demonstrations: Tracks on any number of maps.
        feature_spec: The features to compute, the lattice resolution and the robot radius.
        progress: Called after each demonstration.
    """
    by_map: dict[GridMap, list[Demonstration]] = defaultdict(list)
    for demonstration in demonstrations:
        by_map[demonstration.map].append(demonstration)
    groups = list(by_map.values())
    prepared_maps = map_in_parallel(lambda group: _prepare_map(group, feature_spec), groups)
    # A generator, so that the free space of only a few maps is in memory at a time.
    jobs = (
        (demonstration, prepared_map)
        for group, prepared_map in zip(groups, prepared_maps, strict=True)
        for demonstration in group
    )

    def run_job(
        job: tuple[Demonstration, _PreparedMap | None],
    ) -> tuple[Demonstration, Example | str]:
        demonstration, prepared_map = job
        return demonstration, _make_example(demonstration, prepared_map, feature_spec)

    results: dict[Demonstration, Example | str] = {}
    for demonstration, result in map_in_parallel(run_job, jobs):
        results[demonstration] = result
        if isinstance(result, Example):
            _warn_if_truncated(result, feature_spec)
        progress("preparing examples", len(results), len(demonstrations))
    for demonstration, result in results.items():
        if isinstance(result, str):
            _LOG.warning("dropped %s: %s", demonstration.name, result)
    ordered_results = (results[demonstration] for demonstration in demonstrations)
    return [result for result in ordered_results if isinstance(result, Example)]


def _prepare_map(
    demonstrations: list[Demonstration], feature_spec: FeatureSpec
) -> _PreparedMap | None:
    """Prepare the common map of `demonstrations`, or return None if they all lie outside it."""
    grid_map = demonstrations[0].map
    tracks = [demonstration.points for demonstration in demonstrations]
    max_length = max(compute_path_length(track) for track in tracks)
    margin = (
        _CANDIDATE_LENGTH_FACTOR * max_length / 2
        + _CANDIDATE_LENGTH_MARGIN * feature_spec.resolution
    )
    points = np.concatenate(tracks)
    if not grid_map.grid.contains_points(points).any():
        return None
    grid_map = grid_map.crop_window(grid_map.grid.find_window_around(points, margin))
    free_space = FreeSpace(grid_map, feature_spec.robot_radius, feature_spec.resolution)
    features = feature_spec.compute_features(grid_map, free_space.lattice_grid).astype(np.float16)
    return _PreparedMap(
        free_space, FeatureGrid(free_space.lattice_grid, features, free_space.moves)
    )


def _make_example(
    demonstration: Demonstration, prepared_map: _PreparedMap | None, feature_spec: FeatureSpec
) -> Example | str:
    """Return the example, or the reason why `demonstration` is dropped."""
    points = demonstration.points
    map_name = demonstration.map.name
    if prepared_map is None:
        return f"it lies outside {map_name}"
    cells = snap_to_lattice(prepared_map.free_space, points)
    if cells is None:
        return (
            f"{map_name} has no collision-free path along it "
            f"for a robot of radius {feature_spec.robot_radius:g} m"
        )
    if len(cells) < _MIN_PATH_CELLS:
        return (
            f"it ends where it starts, or fewer than {_MIN_PATH_CELLS} of its cells "
            "are in free space"
        )
    lattice = prepared_map.feature_grid.lattice_grid
    reach = _CANDIDATE_LENGTH_FACTOR * compute_path_length(cells) + _CANDIDATE_LENGTH_MARGIN
    window = compute_ellipse_window(cells[0], cells[-1], reach, lattice.shape)
    distance = compute_distance_raster(points, lattice.crop_window(window)).astype(np.float16)
    return Example(demonstration, prepared_map.feature_grid, cells, reach, window, distance)


def _warn_if_truncated(example: Example, feature_spec: FeatureSpec) -> None:
    """Log a warning if the snapped path starts or ends far from the track's endpoints."""
    track_endpoints = example.demonstration.points[[0, -1]]
    path_endpoints = example.feature_grid.lattice_grid.to_world(example.cells[[0, -1], ::-1] + 0.5)
    max_offset = np.hypot(*(path_endpoints - track_endpoints).T).max()
    if max_offset > MAX_SNAP_DISTANCE * feature_spec.resolution:
        _LOG.warning(
            "dropped the part of %s before (%.1f, %.1f) and after (%.1f, %.1f): "
            "%s has no collision-free path along it",
            example.name,
            *path_endpoints.flat,
            example.demonstration.map.name,
        )
