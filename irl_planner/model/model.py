"""The model: everything that is learned from a set of demonstrations."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from irl_planner.config.robot import RobotSettings
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEPS
from irl_planner.core.grid import Window
from irl_planner.core.grid_map import GridMap
from irl_planner.core.limits import LATTICE_CELLS
from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.fingerprint import SAME_SITE_SIMILARITY, Fingerprint
from irl_planner.model.novelty import NOVELTY_PENALTY, NoveltyDetector
from irl_planner.model.policy import Policy
from irl_planner.model.site import Site
from irl_planner.model.speed import SpeedModel

OFFSET_BASIS_SIZE = 15
"""Number of lateral correction weights: three for each of five length scales."""


@dataclass(frozen=True)
class SmootherWeights:
    """The positive weights of the energy terms of `planning.post_processing.smoother`.

    The fields are stored under 'style' in model.json.
    """

    plan: float
    """Weight of the squared offset from the planned path."""
    cost: float
    """Weight of the cost in excess of the local minimum."""
    smoothness: float
    """Weight of the squared first differences of the path."""
    curvature: float
    """Weight of the squared second differences of the path."""


@dataclass(frozen=True, eq=False)
class Model:
    """A feature cost with its site residuals, and the optional components trained with it."""

    feature_cost: FeatureCost
    sites: tuple[Site, ...] = ()
    speed: SpeedModel | None = None
    novelty_detector: NoveltyDetector | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON-serialisable training settings, history and held-out metrics."""
    policy: Policy | None = None
    """If set, plans are its rollouts, and only the controller uses the cost."""
    smoother_weights: SmootherWeights | None = None
    """If set, plans are post-processed by the smoother with these weights."""
    lateral_weights: tuple[float, ...] | None = None
    """If set, plans get `planning.post_processing.lateral_correction`, except on a site."""
    robot: RobotSettings | None = None
    """The robot that the model was trained for. If None, only `robot_radius` is known."""

    @property
    def feature_spec(self) -> FeatureSpec:
        """The specification of the features that the model reads."""
        return self.feature_cost.feature_spec

    @property
    def kind(self) -> str:
        """The type of the feature cost: "linear", "trees" or "net"."""
        return self.feature_cost.kind

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of the layers that a map must have."""
        return self.feature_spec.layers

    @property
    def resolution(self) -> float:
        """Side of a lattice cell [m]."""
        return self.feature_spec.resolution

    @property
    def robot_radius(self) -> float:
        """Radius [m] that the features were computed for: half the width of a polygon footprint."""
        return self.feature_spec.robot_radius

    @property
    def influence_radius(self) -> float:
        """Maximum distance [m] at which a change to the map affects a cell's cost."""
        return self.feature_spec.influence_radius + self.feature_cost.halo * self.resolution

    def find_best_site(self, grid_map: GridMap) -> tuple[Site | None, bool]:
        """Return the site most similar to `grid_map`, and whether it is similar enough to match.

        The site is None only if the model has no sites.
        """
        if not self.sites:
            return None, False
        self.feature_spec.check_layers(grid_map)
        corners = np.concatenate([site.grid.compute_corners() for site in self.sites])
        window = grid_map.grid.find_window_around(corners, 0.0)
        if not grid_map.occupancy[window].size:
            return self.sites[0], False
        observed = Fingerprint.from_map(grid_map.crop_window(window), self.layers, self.resolution)
        similarities = [site.fingerprint.compute_similarity(observed) for site in self.sites]
        return self.sites[int(np.argmax(similarities))], max(similarities) >= SAME_SITE_SIMILARITY

    def knows_site(self, grid_map: GridMap) -> bool:
        """Return whether the model was trained on `grid_map` or on an earlier version of it."""
        _, is_match = self.find_best_site(grid_map)
        return is_match

    def compute_cost_field(self, grid_map: GridMap, site: bool = False) -> CostField:
        """Return the cost on all of `grid_map`; if `site`, add the most similar site's residual."""
        best_site = self.find_best_site(grid_map)[0] if site else None
        return self.compute_cost_window(grid_map, best_site)

    def compute_cost_window(
        self,
        grid_map: GridMap,
        site: Site | None,
        window: Window = (slice(None), slice(None)),
        device: str = "cpu",
    ) -> CostField:
        """Return the cost, speed and novelty on a window of the map's lattice.

        Args:
            grid_map: The map, which must have all of `layers`.
            site: The site whose residual is added, or None for the feature cost alone.
            window: Rows and columns of the map's grid at `resolution`; all of them by default.
            device: The torch device on which the feature cost is evaluated.

        Raises:
            InputError: If a layer is missing or the lattice has too many cells.
        """
        lattice = grid_map.grid.to_resolution(self.resolution)
        LATTICE_CELLS.check_amount(math.prod(lattice.shape), grid_map.name)
        region = lattice.crop_window(window)
        values = np.empty((*region.shape, len(STEPS)), np.float32)
        speed = np.zeros(region.shape, np.float32)
        novelty = np.zeros(region.shape, np.float32)
        cost_model = self.feature_cost
        if device != "cpu":
            cost_model = copy.deepcopy(cost_model).to(device)

        for tile, context in cost_model.iter_tiles(lattice, region):
            features = self.feature_spec.compute_features(grid_map, context)
            rows, columns = context.find_subgrid_window(tile)
            target = region.find_subgrid_window(tile)
            if self.novelty_detector is not None:
                context_novelty = self.novelty_detector.compute_novelty(
                    features, self.feature_spec.raw_layer_channels
                )
                novelty[target] = context_novelty[rows, columns]
                features = self.novelty_detector.clip_features(features)
            with torch.no_grad():
                harmonics = cost_model(torch.from_numpy(features).to(device))[:, rows, columns]
                if site is not None:
                    harmonics = harmonics + site.sample_harmonics(tile).to(device)
                cost_per_metre = cost_model.compute_cell_costs(harmonics).div_(self.resolution)
                values[target] = cost_per_metre.cpu().numpy()
            if self.speed is not None:
                speed[target] = self.speed(features)[rows, columns]

        # Out-of-distribution cells get a higher cost and tend to the lowest demonstrated speed.
        novel_cells = np.nonzero(novelty)
        values[novel_cells] *= 1 + NOVELTY_PENALTY * novelty[novel_cells][:, None]
        if self.speed is None:
            return CostField(region, values, None, novelty)
        return CostField(region, values, speed + novelty * (self.speed.slowest - speed), novelty)
