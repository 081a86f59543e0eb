"""LEO: learning an optimizer's energy (Sodhi, Dexheimer, Mukadam, Anderson and Kaess, 2021).

It learns the factor weights of the planner's smoother (see `planning.post_processing.smoother`).
The gradient of the negative log-likelihood with respect to a factor's weight is

    the factor's energy on the demonstration - its mean energy on samples of the posterior

where the posterior is the Gaussian that Gauss-Newton gives at its optimum. Nothing is
differentiated through the optimizer.

Departures from the paper, which learns observation models for state estimation:
- The variables are the lateral offsets from a plan under a MaxEnt cost, and a fourth factor
  penalises those offsets.
- The update is on the logarithms of the weights.
- Each factor's gradient is normalised by its magnitude and the standard deviation of its energies.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from scipy.linalg import solve_banded
from scipy.spatial import KDTree

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import resample_path
from irl_planner.core.progress import ProgressCallback
from irl_planner.model.model import Model, SmootherWeights
from irl_planner.planning.demonstration_planner import DemonstrationPlanner
from irl_planner.planning.post_processing.smoother import (
    MAX_OFFSET,
    MIN_POINT_COUNT,
    SmoothingProblem,
)

_LOG = logging.getLogger(__name__)

_INITIAL_WEIGHTS = SmootherWeights(plan=0.1, cost=0.1, smoothness=1.0, curvature=10.0)
_MIN_WEIGHT = 1e-4
_MAX_WEIGHT = 1e6
_MAX_DEMONSTRATIONS = 48  # a larger set is subsampled
_STEP_COUNT = 40
_BATCH_SIZE = 4  # demonstrations per step
_SAMPLE_COUNT = 16  # posterior samples per demonstration and step
_TRACK_SPACING = 0.25  # [cells] between the track points that are projected onto a plan


class Leo:
    """Learns the smoother weights of a model whose cost is already trained."""

    def __init__(self, settings: TrainingSettings) -> None:
        self._random = np.random.default_rng(settings.seed)

    def fit_weights(
        self, model: Model, demonstrations: Sequence[Demonstration], progress: ProgressCallback
    ) -> SmootherWeights | None:
        """Return the weights that smooth the plans of `model` towards `demonstrations`.

        The result is None if no plan takes the same route as its demonstration.
        """
        demonstration_planner = DemonstrationPlanner(model)
        subset = demonstrations[:: math.ceil(len(demonstrations) / _MAX_DEMONSTRATIONS)]
        training_set = []
        for completed_count, demonstration in enumerate(subset, 1):
            plan = demonstration_planner(demonstration)
            if plan is None:
                continue
            field = demonstration_planner.get_planner(demonstration.map).field
            problem = SmoothingProblem.from_path(plan, field)
            offsets = _compute_lateral_offsets(problem, field.grid.to_cells(demonstration.points))
            if len(offsets) >= MIN_POINT_COUNT and np.abs(offsets).max() < MAX_OFFSET:
                training_set.append((problem, offsets))
            progress("learning the smoother", completed_count, len(subset))
        if not training_set:
            _LOG.warning(
                "no smoother was learned: none of the %d plans takes its demonstration's route",
                len(subset),
            )
            return None
        return self.fit_to_offsets(training_set)

    def fit_to_offsets(
        self, training_set: Sequence[tuple[SmoothingProblem, Floats]], step_count: int = _STEP_COUNT
    ) -> SmootherWeights:
        """Return the maximum-likelihood weights after `step_count` stochastic updates.

        `training_set` pairs each problem with its demonstrated (N,) lateral offsets [cells].
        """
        weights = _INITIAL_WEIGHTS
        factor_count = len(astuple(weights))
        for step in range(step_count):
            gradient = np.zeros(factor_count)
            normaliser = np.full(factor_count, 1e-9)
            for index in self._random.permutation(len(training_set))[:_BATCH_SIZE]:
                problem, offsets = training_set[index]
                sampled_energies = problem.compute_energies(self.sample_posterior(problem, weights))
                excess_energy = problem.compute_energies(offsets) - sampled_energies.mean(axis=0)
                gradient += excess_energy
                normaliser += np.abs(excess_energy) + 2 * sampled_energies.std(axis=0)
            log_change = -(1 - step / step_count) * gradient / normaliser
            values = np.clip(astuple(weights) * np.exp(log_change), _MIN_WEIGHT, _MAX_WEIGHT)
            weights = SmootherWeights(*values.tolist())
        return weights

    def sample_posterior(
        self, problem: SmoothingProblem, weights: SmootherWeights, count: int = _SAMPLE_COUNT
    ) -> Floats:
        """Return (`count`, N) offsets [cells] from the posterior of `problem` under `weights`."""
        optimum, cholesky_factor = problem.find_optimum(weights)
        white_noise = self._random.normal(size=(len(optimum) - 2, count))  # endpoints are fixed
        noise = solve_banded((0, 2), cholesky_factor, white_noise)
        return np.asarray(optimum + np.pad(noise.T, ((0, 0), (1, 1))))


def _compute_lateral_offsets(problem: SmoothingProblem, track: Floats) -> Floats:
    """Return the (N,) offsets [cells] of the (M, 2) u, v `track` from the points of `problem`.

    They are positive to the left, and detrended to be zero at both endpoints.
    """
    track = resample_path(track, _TRACK_SPACING)
    _, nearest = KDTree(problem.points).query(track)
    du, dv = (track - problem.points[nearest]).T
    normal_u, normal_v = problem.normals[nearest].T
    path_indices = nearest + du * normal_v - dv * normal_u  # fractional
    track_offsets = du * normal_u + dv * normal_v
    order = np.argsort(path_indices)
    offsets = np.interp(range(len(problem.points)), path_indices[order], track_offsets[order])
    return np.asarray(offsets - np.linspace(offsets[0], offsets[-1], len(offsets)))
