"""Site recognition from the outlines of a map's obstacles and layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter, morphological_gradient

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED_THRESHOLD, UNKNOWN, GridMap
from irl_planner.model.features.rasters import resample_raster

SAME_SITE_SIMILARITY = 0.8
"""Minimum similarity of two maps of one site: it tolerates moved furniture, but no weak match."""

_MIN_EDGE_STRENGTH = 16  # of 255; weaker edges are noise
_MAX_PROBE_COUNT = 1000  # outline cells per channel in the subsampled comparison
_MIN_PROBE_COUNT = 20  # a map with fewer outline cells is considered blank


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A map's outlines in the map frame, most of which survive edits, growth and resampling."""

    grid: Grid
    outlines: Ints
    """(1 + layer_count, rows, columns) uint8 edge strength of the obstacles and of each layer."""
    surveyed: Bools
    """(rows, columns) true where the occupancy is known."""

    @classmethod
    def from_map(cls, grid_map: GridMap, layers: Sequence[str], resolution: float) -> "Fingerprint":
        """Return the fingerprint of `grid_map` and its named `layers`, at `resolution` [m]."""
        map_grid = grid_map.grid
        grid = map_grid.to_resolution(resolution)
        obstacles = resample_raster(grid_map.occupancy >= OCCUPIED_THRESHOLD, map_grid, grid) > 0.1
        layer_rasters = [resample_raster(grid_map.layers[name], map_grid, grid) for name in layers]
        channels = np.stack([obstacles, *layer_rasters], dtype=np.float32)
        intensities = (np.clip(channels, 0, 1) * 255).astype(np.uint8)
        surveyed = resample_raster(grid_map.occupancy != UNKNOWN, map_grid, grid) > 0.5
        return cls(grid, morphological_gradient(intensities, size=(1, 3, 3)), surveyed)

    def compute_similarity(self, other: "Fingerprint") -> float:
        """Return the similarity to `other` in 0..1, or 0 if this map is blank.

        It is the smallest fraction of either map's outline that the other map matches, over all
        channels. Outlines of `other` outside the area surveyed here are ignored. The comparison
        stops early once the result is known to be below `SAME_SITE_SIMILARITY`.
        """
        if sum(len(points) for points, _ in self._probes) < _MIN_PROBE_COUNT:
            return 0.0
        similarity = 1.0
        for channel, (points, strengths) in enumerate(self._probes):
            similarity = min(similarity, other._compute_overlap(channel, points, strengths))
            if similarity < SAME_SITE_SIMILARITY:
                return similarity
        for channel, (points, strengths) in enumerate(other._outline_cells):
            in_area = (
                self.grid.contains_points(points) & self.surveyed[self.grid.to_indices(points)]
            )
            overlap = self._compute_overlap(channel, points[in_area], strengths[in_area])
            similarity = min(similarity, overlap)
        return similarity

    def _compute_overlap(self, channel: int, points: Floats, strengths: Ints) -> float:
        """Return the fraction of `strengths` that this map matches within a cell of `points`."""
        if not len(points):
            return 1.0
        local_strengths = self._dilated_outlines[channel][self.grid.to_indices(points)]
        local_strengths[~self.grid.contains_points(points)] = 0
        return float(np.minimum(local_strengths, strengths).sum() / strengths.sum())

    @cached_property
    def _dilated_outlines(self) -> Ints:
        return np.asarray(maximum_filter(self.outlines, size=(1, 3, 3)))

    @cached_property
    def _outline_cells(self) -> list[tuple[Floats, Ints]]:
        """For each channel, (N, 2) map-frame points [m] on its outline and their (N,) strengths."""
        edge_masks = self.outlines >= _MIN_EDGE_STRENGTH
        return [
            (self.grid.to_world(np.argwhere(mask)[:, ::-1] + 0.5), outline[mask])
            for outline, mask in zip(self.outlines, edge_masks, strict=True)
        ]

    @cached_property
    def _probes(self) -> list[tuple[Floats, Ints]]:
        """A subsample of `_outline_cells`, which rejects most other sites quickly."""
        probes = []
        for points, strengths in self._outline_cells:
            stride = len(points) // _MAX_PROBE_COUNT + 1
            probes.append((points[::stride], strengths[::stride]))
        return probes
