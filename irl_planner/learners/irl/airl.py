"""Adversarial IRL (Fu, Luo and Levine, 2018).

The discriminator is D = exp(f) / (exp(f) + π(turn | state)), with f = g + γ h(s') - h(s). It is
trained to classify steps as the operator's or the policy's, and TRPO raises its logit f - log π.
The shaping term h absorbs everything that depends on the goal, so -g is a cost that transfers to
other goals and maps. The model stores only that cost.

Departures from the paper:
- γ is 1, as every episode ends at its goal. TRPO's advantages have a separate discount.
- -g is the cost of a step, so it depends on the heading as well as on the state.
- h is a small network minus a learned multiple of the distance to the goal.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.imitation.base import apply_gradient_step, make_scalar_network
from irl_planner.learners.imitation.episodes import Experience
from irl_planner.learners.imitation.trpo import apply_trpo_step
from irl_planner.learners.irl.proposal import ProposalPolicy

_NETWORK_LEARNING_RATE = 0.003
_DISTANCE_WEIGHT_LEARNING_RATE = 0.05
_SHAPING_STEP_COUNT = 2  # updates of h for each update of the cost
_INITIAL_DISTANCE_WEIGHT = 2.5  # per cell; about the cost of free space before training


class Airl(Learner):
    """Minimises the discriminator's cross-entropy, as a mean over steps."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        self._proposal = ProposalPolicy(settings.seed)
        self._distance_weight = nn.Parameter(torch.tensor(_INITIAL_DISTANCE_WEIGHT))

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        proposal = self._proposal
        rollouts = proposal.sample_rollouts(batch)
        demonstrated = Experience(
            [proposal.episodes[example].demonstrated for example in batch.examples]
        )
        unshaped_operator_logits = self._compute_unshaped_logits(demonstrated, batch, lattice)
        unshaped_policy_logits = self._compute_unshaped_logits(rollouts, batch, lattice)
        for _ in range(_SHAPING_STEP_COUNT):
            operator_logits = unshaped_operator_logits + self._compute_shaping(demonstrated)
            policy_logits = unshaped_policy_logits + self._compute_shaping(rollouts)
            loss = softplus(-operator_logits).mean() + softplus(policy_logits).mean()
            apply_gradient_step(self._shaping_optimizer, loss)

        # A step's weight is the derivative of the loss with respect to its cost, multiplied by the
        # number of demonstrated steps.
        operator_logits, policy_logits = operator_logits.detach(), policy_logits.detach()
        operator_weights = torch.sigmoid(-operator_logits)
        policy_weights = -torch.sigmoid(policy_logits) * len(operator_logits) / len(policy_logits)
        gradient = np.zeros_like(lattice.cost)
        _add_weighted_visitation(gradient, batch, demonstrated, operator_weights)
        _add_weighted_visitation(gradient, batch, rollouts, policy_weights)

        apply_trpo_step(proposal.policy, rollouts, -policy_logits, progress_fraction / 2)
        return LossGradient(loss.item() * len(batch.examples), gradient)

    def _compute_unshaped_logits(
        self, experience: Experience, batch: Batch, lattice: Lattice
    ) -> Tensor:
        """Return g - log π for each step."""
        costs = self._proposal.compute_step_costs(experience, batch, lattice)
        return -costs - self._proposal.compute_log_densities(experience)

    def _compute_shaping(self, experience: Experience) -> Tensor:
        """Return h(s') - h(s) for each step."""
        standardise = self._proposal.policy.standardise_observations
        before = self._shaping_network(standardise(experience.observations))
        after = self._shaping_network(standardise(experience.next_observations))
        return torch.as_tensor(after - before + self._distance_weight * experience.progress)

    @cached_property
    def _shaping_network(self) -> nn.Module:
        # Created on first use, because the observation size is known only from the first batch.
        return make_scalar_network(len(self._proposal.policy.mean), self.settings.seed)

    @cached_property
    def _shaping_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            [
                {"params": self._shaping_network.parameters(), "lr": _NETWORK_LEARNING_RATE},
                {"params": [self._distance_weight], "lr": _DISTANCE_WEIGHT_LEARNING_RATE},
            ]
        )


def _add_weighted_visitation(
    gradient: Floats, batch: Batch, experience: Experience, step_weights: Tensor
) -> None:
    for transitions, window, weights in zip(
        experience.groups, batch.windows, experience.split_by_group(step_weights), strict=True
    ):
        transitions.traces.add_visitation(gradient, window, weights)
