"""The policy from which `gcl` and `airl` sample paths. It is not stored in the model."""

import numpy as np
import torch
from torch import Tensor

from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.batch import Batch
from irl_planner.learners.imitation.episodes import EpisodeCache, Experience, concatenate_to_tensor
from irl_planner.model.policy import Policy


class ProposalPolicy:
    """A policy with its episodes. Each `Experience` here has one group per example of a batch."""

    policy: Policy
    """Created by the first call of `sample_rollouts`."""

    def __init__(self, seed: int) -> None:
        self.episodes = EpisodeCache()
        self._seed = seed
        self._random = np.random.default_rng(seed)

    def sample_rollouts(self, batch: Batch) -> Experience:
        """Return rollouts of the policy from the start of each example of `batch`."""
        if not self.episodes:
            self.policy = self.episodes.make_untrained_policy(batch.examples, self._seed)
        episodes = [self.episodes[example] for example in batch.examples]
        return Experience(
            [episode.sample_rollouts(self.policy, self._random) for episode in episodes]
        )

    def compute_step_costs(self, experience: Experience, batch: Batch, lattice: Lattice) -> Tensor:
        """Return the (M,) costs on `lattice` of the steps of `experience`, which is of `batch`."""
        return concatenate_to_tensor(
            [
                transitions.traces.compute_step_costs(lattice.cost, window)
                for transitions, window in zip(experience.groups, batch.windows, strict=True)
            ]
        )

    @torch.no_grad()
    def compute_log_densities(self, experience: Experience) -> Tensor:
        """Return the policy's (M,) log densities of the turns of `experience`."""
        return self.policy(experience.observations).log_prob(experience.turns)
