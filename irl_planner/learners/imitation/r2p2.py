"""R2P2: a reparameterised pushforward policy (Rhinehart, Kitani and Vernaza, 2018).

A rollout is a function of Gaussian noise z: each turn is mean + standard deviation · z. With p the
demonstrated distribution and q the policy's, the update descends

    L = H(p, q) + β H(q, p̃)

The forward cross-entropy makes q cover the demonstrations. The reverse one keeps rollouts where
p̃ ∝ exp(-cost), an approximation of p, is high. That cost is learned first, by `irl.maxent`.

Departures from the paper:
- The policy samples headings, not positions, and its standard deviation is the same in every state.
- p̃ is a density of whole paths, factored into one von Mises density for each step.
- The gradient of a step's term passes only through that step's turn, not through earlier states.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.bc import BehaviourCloning
from irl_planner.learners.imitation.episodes import Episode, Experience, concatenate_to_tensor
from irl_planner.model.model import Model
from irl_planner.planning.policy_environment import compute_mean_steps

_BETA = 1.0  # weight of the reverse cross-entropy
_ROLLOUTS_PER_EPISODE = 2  # in one update
_MAX_RESULTANT_LENGTH = 0.98  # of the mean unit step; keeps the concentration finite


class R2p2(BehaviourCloning):
    """Behaviour cloning with the reverse cross-entropy as an auxiliary loss."""

    def __init__(
        self, settings: TrainingSettings, model: Model, examples: Sequence[Example]
    ) -> None:
        super().__init__(settings, model, examples)
        self._von_mises_rasters: dict[Episode, Floats] = {}

    def collect_training_data(self, episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
        """Return the demonstrated data, and sample the rollouts of the auxiliary loss."""
        self._rollouts = Experience(
            [
                episode.sample_rollouts(self.policy, self.random, _ROLLOUTS_PER_EPISODE)
                for episode in episodes
            ]
        )
        with torch.no_grad():
            distribution = self.policy(self._rollouts.observations)
            self._noise = (self._rollouts.turns - distribution.mean) / distribution.stddev
        von_mises_parameters = [
            self._get_von_mises_raster(episode)[tuple(transitions.cells.T)]
            for episode, transitions in zip(episodes, self._rollouts.groups, strict=True)
        ]
        self._target_turns, self._concentrations = concatenate_to_tensor(von_mises_parameters).T
        return super().collect_training_data(episodes)

    def compute_auxiliary_loss(self) -> Tensor:
        """Return β H(q, p̃) per step, up to a constant."""
        distribution = self.policy(self._rollouts.observations)
        turns = distribution.mean + distribution.stddev * self._noise
        return -_BETA * (self._concentrations * torch.cos(turns - self._target_turns)).mean()

    def _get_von_mises_raster(self, episode: Episode) -> Floats:
        if episode not in self._von_mises_rasters:
            self._von_mises_rasters[episode] = self._fit_von_mises_raster(episode)
        return self._von_mises_rasters[episode]

    @torch.no_grad()
    def _fit_von_mises_raster(self, episode: Episode) -> Floats:
        """Return the mean turn [rad] and the concentration of p̃, as (rows, columns, 2)."""
        batch = Batch([episode.example])
        cost_model = self.model.feature_cost
        cost = cost_model.compute_cell_costs(cost_model(batch.features)).numpy()
        _, mean_steps = compute_mean_steps(Lattice(cost, batch.moves), batch.queries[0])
        rows, columns = batch.windows[0]
        u, v = mean_steps[:, rows, columns]
        length = np.minimum(np.hypot(u, v), _MAX_RESULTANT_LENGTH)
        concentration = length * (2 - length**2) / (1 - length**2)  # Banerjee's approximation
        mean_turn = np.arctan2(v, u) - episode.environment.rasters.goal_direction
        return np.dstack([mean_turn, concentration])
