"""Learning of site residuals: per-map tables of the cost that the features do not explain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Window
from irl_planner.core.grid_map import GridMap
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example, FeatureGrid
from irl_planner.learners.optimizers.adagrad import apply_adagrad_step
from irl_planner.learners.optimizers.gradient_descent import Optimizer
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.features.direction import HARMONIC_COUNT
from irl_planner.model.fingerprint import SAME_SITE_SIMILARITY, Fingerprint
from irl_planner.model.model import Model
from irl_planner.model.site import CELLS_PER_ENTRY, Site, make_table_grid, resample_harmonics

_LEARNING_RATE = 0.3  # at the first step; it decays linearly to 0
# The gradient is the sum of two Gaussian blurs, so that an update generalises to nearby entries.
_NARROW_SIGMA = 0.7  # [table entries]
_WIDE_SIGMA = 2.5  # [table entries]
_GRADIENT_NOISE = 2.0  # [cells] of visitation; AdaGrad damps gradients that are smaller


class TableGradient(NamedTuple):
    """The gradient of the loss with respect to a window of one site's table."""

    site_index: int
    window: Window
    gradient: Floats
    """(5, rows, columns) over `window`."""


@dataclass
class _SiteCoverage:
    """The demonstrations that were recorded on one site, and the region that they cover."""

    map: GridMap
    names: list[str]
    corners: list[Floats]
    """For each demonstration, the (4, 2) map-frame corners [m] of its example's window."""


class SiteResidualOptimizer(Optimizer):
    """Updates the tables of the sites on which `examples` were recorded, by local AdaGrad steps.

    A site that `model` already has is the initial value of its new table; `model` is not modified.
    """

    def __init__(
        self, model: Model, examples: Sequence[Example], process_group: ProcessGroup
    ) -> None:
        local_coverages = _merge_map_versions(model, _group_by_site(model, examples))
        coverages = _merge_map_versions(model, process_group.all_gather(local_coverages))
        self._unchanged_sites = list(model.sites)
        self._sites = [self._initialise_site(model, coverage) for coverage in coverages]
        self._accumulators = [np.zeros(site.grid.shape, np.float32) for site in self._sites]
        self.site_indices = {
            name: index for index, coverage in enumerate(coverages) for name in coverage.names
        }
        """The site index by demonstration name, for those that were recorded on a static map."""

    def get_sites(self) -> tuple[Site, ...]:
        """Return the sites that are being trained, followed by the model's other sites."""
        return (*self._sites, *self._unchanged_sites)

    def compute_harmonics(self, batch: Batch) -> Tensor:
        """Return the (5, rows, columns) residual harmonics over `batch`, on its device."""
        harmonics = torch.zeros((HARMONIC_COUNT, *batch.moves.shape))
        for patch in batch.patches:
            site = self._sites[self.site_indices[patch.examples[0].name]]
            harmonics[:, patch.target[0], patch.target[1]] = site.sample_harmonics(
                patch.lattice_grid
            )
        return harmonics.to(batch.features.device)

    def compute_gradients(
        self, batch: Batch, harmonics: Tensor, gradient: Tensor
    ) -> list[TableGradient]:
        table_gradients = []
        for patch in batch.patches:
            site_index = self.site_indices[patch.examples[0].name]
            grid = self._sites[site_index].grid
            window = grid.find_window_around(patch.lattice_grid.compute_corners(), 0.0)
            rows, columns = patch.target
            # Resampling preserves the mean, but an entry's gradient is the sum over its cells.
            patch_gradient = gradient[:, rows, columns].cpu() * CELLS_PER_ENTRY**2
            resampled = resample_harmonics(
                patch_gradient, patch.lattice_grid, grid.crop_window(window)
            )
            table_gradients.append(TableGradient(site_index, window, resampled.numpy()))
        return table_gradients

    def apply_gradients(
        self,
        gradients: list[list[TableGradient]],
        example_count: int,
        loss: float,
        progress_fraction: float,
    ) -> None:
        for shard in gradients:
            for table_gradient in shard:
                self._update_table(table_gradient, _LEARNING_RATE * (1 - progress_fraction))

    def _update_table(self, table_gradient: TableGradient, learning_rate: float) -> None:
        site_index, (rows, columns), gradient = table_gradient
        narrow = gaussian_filter(gradient, (0, _NARROW_SIGMA, _NARROW_SIGMA))
        wide = gaussian_filter(gradient, (0, _WIDE_SIGMA, _WIDE_SIGMA))
        smoothed = narrow + wide
        apply_adagrad_step(
            self._sites[site_index].table.numpy()[:, rows, columns],
            smoothed,
            self._accumulators[site_index][rows, columns],
            learning_rate,
            epsilon=_GRADIENT_NOISE**2,
            # All harmonics of an entry take the step size of the direction-independent one.
            squared_gradient=gaussian_filter(smoothed[0] ** 2, _WIDE_SIGMA),
        )

    def _initialise_site(self, model: Model, coverage: _SiteCoverage) -> Site:
        """Return a site that spans `coverage`, and replaces the model's matching site if any."""
        grid_map = coverage.map
        candidates = replace(model, sites=tuple(self._unchanged_sites))
        best_site, is_match = candidates.find_best_site(grid_map)
        previous = best_site if is_match else None
        corners = list(coverage.corners)
        if previous is not None:
            corners.append(previous.grid.compute_corners())
        window = grid_map.grid.find_window_around(np.concatenate(corners), 0.0)
        cropped_map = grid_map.crop_window(window)
        fingerprint = Fingerprint.from_map(cropped_map, model.layers, model.resolution)
        grid = make_table_grid(fingerprint)
        if previous is None:
            return Site(grid_map.name, fingerprint, torch.zeros(HARMONIC_COUNT, *grid.shape))
        self._unchanged_sites.remove(previous)
        return Site(grid_map.name, fingerprint, previous.sample_harmonics(grid))


def precompute_harmonics(
    examples: Sequence[Example], cost_model: FeatureCost, device: str
) -> list[Example]:
    """Return copies of `examples` whose features are replaced by the harmonics of `cost_model`.

    The cost model is constant while site residuals are learned, so it is evaluated once, on
    `device`, instead of in each step.
    """

    @cache
    @torch.no_grad()
    def evaluate_cost_model(feature_grid: FeatureGrid) -> FeatureGrid:
        lattice = feature_grid.lattice_grid
        harmonics = np.empty((HARMONIC_COUNT, *lattice.shape), np.float16)
        for tile, context in cost_model.iter_tiles(lattice, lattice):
            features = feature_grid.features[(..., *lattice.find_subgrid_window(context))]
            context_harmonics = cost_model(torch.from_numpy(features).to(device).float())
            tile_harmonics = context_harmonics[(..., *context.find_subgrid_window(tile))]
            harmonics[(..., *lattice.find_subgrid_window(tile))] = tile_harmonics.cpu().numpy()
        return replace(feature_grid, features=harmonics)

    return [
        replace(example, feature_grid=evaluate_cost_model(example.feature_grid))
        for example in examples
    ]


def _group_by_site(model: Model, examples: Sequence[Example]) -> list[_SiteCoverage]:
    """Group the examples whose site map has all layers of `model` by that map."""
    coverages: dict[GridMap, _SiteCoverage] = {}
    for example in examples:
        site_map = example.demonstration.site
        if site_map is not None and set(model.layers) <= set(site_map.layers):
            coverage = coverages.setdefault(site_map, _SiteCoverage(site_map, [], []))
            window_grid = example.feature_grid.lattice_grid.crop_window(example.window)
            coverage.names.append(example.name)
            coverage.corners.append(window_grid.compute_corners())
    return list(coverages.values())


def _merge_map_versions(model: Model, coverages: list[_SiteCoverage]) -> list[_SiteCoverage]:
    """Merge coverages whose maps show the same site into the last of them."""
    if len(coverages) < 2:
        return coverages
    merged: dict[Fingerprint, _SiteCoverage] = {}
    for coverage in reversed(coverages):
        fingerprint = Fingerprint.from_map(coverage.map, model.layers, model.resolution)
        for later_fingerprint, later in merged.items():
            if fingerprint.compute_similarity(later_fingerprint) >= SAME_SITE_SIMILARITY:
                later.names += coverage.names
                later.corners += coverage.corners
                break
        else:
            merged[fingerprint] = coverage
    return list(reversed(merged.values()))
