"""Paths from the rollouts of a learned policy.

A rollout that does not reach the goal is a planning failure; there is no fallback to a search.
"""

import math
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import PlanFailure, PlanningError
from irl_planner.core.paths import compute_path_length
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.search import cheapest_path
from irl_planner.model.model import Model
from irl_planner.planning.ellipse import compute_ellipse_window
from irl_planner.planning.free_space import SnappedEndpoint, format_endpoint
from irl_planner.planning.lattice_planner import LatticePlanner
from irl_planner.planning.policy_environment import PolicyEnvironment
from irl_planner.planning.post_processing.relaxation import relax_anchor_path

# The window admits paths up to the cheapest path's length times the factor, plus the margin.
_DETOUR_FACTOR = 1.5
_DETOUR_MARGIN = 40.0  # [cells]
_TARGET_WEIGHT = 0.3  # of the rollout's continuous positions in the relaxation


@dataclass(frozen=True, eq=False)
class PolicyPlanner:
    """Generates map-frame paths [m] with `model.policy`, in the free space of `lattice_planner`."""

    model: Model
    lattice_planner: LatticePlanner

    def find_typical_path(self, start: SnappedEndpoint, goal: SnappedEndpoint) -> Floats:
        """Return the (N, 2) smoothed rollout of the policy's mean turns."""
        anchors, positions = self._roll_out_policy(start, goal, count=1, rng=None)[0]
        space = self.lattice_planner.space
        return relax_anchor_path(space, start, goal, anchors, positions, _TARGET_WEIGHT)

    def sample_paths(
        self, start: SnappedEndpoint, goal: SnappedEndpoint, count: int, seed: int
    ) -> list[Floats]:
        """Return `count` rollouts with sampled turns, each as (N, 2) anchors."""
        rollouts = self._roll_out_policy(start, goal, count, np.random.default_rng(seed))
        return [self.lattice_planner.space.map.grid.to_world(anchors) for anchors, _ in rollouts]

    def compute_log_likelihood(self, points: Floats) -> float:
        """Return NaN: a policy defines no probability for a lattice path."""
        return math.nan

    def _roll_out_policy(
        self,
        start: SnappedEndpoint,
        goal: SnappedEndpoint,
        count: int,
        rng: np.random.Generator | None,
    ) -> list[tuple[Floats, Floats]]:
        """Return each rollout's collision-free anchors and continuous positions [map cells]."""
        model, space = self.model, self.lattice_planner.space
        assert model.policy is not None
        endpoints_text = (
            f"{format_endpoint('goal', goal.point)} from {format_endpoint('start', start.point)}"
        )
        if space.lattice_grid.resolution != model.resolution:
            raise PlanningError(
                PlanFailure.NO_VALID_PATH,
                f"the route to the {endpoints_text} has a passage too narrow for the policy's "
                f"{model.resolution:g} m lattice; train with a finer training.resolution",
            )

        query = self._make_query(start, goal)
        window = query.window
        assert window is not None
        features = model.feature_spec.compute_features(
            space.map, space.lattice_grid.crop_window(window)
        )
        if model.novelty_detector is not None:
            features = model.novelty_detector.clip_features(features)
        environment = PolicyEnvironment.from_query(
            space.moves, query, np.moveaxis(features, 0, 2).copy(), corner=(0, 0)
        )
        cells, points, _, offsets, arrived = environment.roll_out(model.policy, count, rng)
        anchors = space.anchors[window][cells[:, 0], cells[:, 1]].astype(float)
        if not arrived.all():
            first_failure_end = offsets[1:][~arrived][0] - 1
            x, y = space.map.grid.to_world(anchors[first_failure_end])
            count_text = (
                f" in {np.count_nonzero(~arrived)} of {count} rollouts" if count > 1 else ""
            )
            raise PlanningError(
                PlanFailure.NO_VALID_PATH,
                f"the learned policy does not reach the {endpoints_text} on {space.map.name}"
                f"{count_text}: it ends at ({x:.1f}, {y:.1f}); train it on more demonstrations, "
                "or train a cost with the method maxent",
            )

        window_origin = np.array([window[1].start, window[0].start])
        positions = (points + window_origin) * space.ratio
        boundaries = offsets[1:-1]
        return list(
            zip(np.split(anchors, boundaries), np.split(positions, boundaries), strict=True)
        )

    def _make_query(self, start: SnappedEndpoint, goal: SnappedEndpoint) -> Query:
        """Return a query whose window admits a bounded detour from the cheapest path."""
        space = self.lattice_planner.space
        lattice = Lattice(self.lattice_planner.cost, space.moves)
        search_result = cheapest_path(lattice, Query(start.cell, goal.cell))
        assert search_result is not None, "endpoints in one region are connected"
        cells, _ = search_result
        max_length = _DETOUR_FACTOR * compute_path_length(cells.astype(float)) + _DETOUR_MARGIN
        window = compute_ellipse_window(start.cell, goal.cell, max_length, space.lattice_grid.shape)
        return Query(start.cell, goal.cell, window, max_length)
