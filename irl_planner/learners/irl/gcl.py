"""Guided cost learning (Finn, Levine and Abbeel, 2016).

The partition function is importance-sampled (see `importance`) from the rollouts of a policy. Each
update also improves that policy on the current cost minus its entropy. Rollouts are reused, with
the weight exp(-cost) divided by the mean density of the policies that generated them, and the
demonstration is added to the samples. Paths are continuous, and no planner is called.

Departures from the paper:
- The policy is one network improved by TRPO, not a linear-Gaussian controller on fitted dynamics
  for each demonstration.
- Only the last few sets of rollouts of each demonstration are reused.
- The demonstration's density is a Gaussian centred on it, with the policy's standard deviation.
- The prior on the weights replaces the paper's two regularisers.
"""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import logsumexp

from irl_planner.config.training import TrainingSettings
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.base import LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.episodes import Experience, Transitions
from irl_planner.learners.imitation.trpo import apply_trpo_step
from irl_planner.learners.irl.importance import ImportanceLearner, WeightedPaths
from irl_planner.learners.irl.proposal import ProposalPolicy
from irl_planner.model.policy import Policy

_BUFFER_LENGTH = 3  # sets of rollouts that are stored for each example
_MIN_MEAN_PROGRESS = 0.3  # [cells] per step; bounds the cost per unit of progress


class Gcl(ImportanceLearner):
    """Importance sampling from a proposal that adapts to the cost.

    The reported loss is divided by the mean number of steps in a rollout. The loss of a whole path
    grows with its length, and the optimizer scales its priors by the loss.
    """

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        self._proposal = ProposalPolicy(settings.seed)
        self._replay_buffers: dict[Example, deque[tuple[Policy, Transitions]]] = defaultdict(
            lambda: deque(maxlen=_BUFFER_LENGTH)
        )

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        proposal = self._proposal
        rollouts = proposal.sample_rollouts(batch)
        policy_snapshot = copy.deepcopy(proposal.policy)
        for example, transitions in zip(batch.examples, rollouts.groups, strict=True):
            self._replay_buffers[example].append((policy_snapshot, transitions))
        loss, gradient = super().compute_loss_and_gradient(batch, lattice, progress_fraction)

        costs = proposal.compute_step_costs(rollouts, batch, lattice)
        costs = costs + proposal.compute_log_densities(rollouts)
        # Potential-based shaping by the progress keeps the optimum and removes most variance.
        total_progress = rollouts.progress.sum().clamp(min=_MIN_MEAN_PROGRESS * len(costs))
        shaped_costs = costs - costs.sum() / total_progress * rollouts.progress
        apply_trpo_step(proposal.policy, rollouts, shaped_costs, progress_fraction / 2)

        rollout_count = sum(transitions.traces.count for transitions in rollouts.groups)
        return LossGradient(loss * rollout_count / len(costs), gradient)

    @torch.no_grad()
    def get_samples(self, example: Example) -> Sequence[WeightedPaths]:
        policies, groups = zip(*self._replay_buffers[example], strict=True)
        demonstrated = self._proposal.episodes[example].demonstrated
        peak_log_density = -math.log(policies[-1].turn_std.item() * math.sqrt(math.tau))
        log_weight = -peak_log_density * len(demonstrated.turns)
        samples = [WeightedPaths(demonstrated.traces, np.array([log_weight]))]

        # Indexed by policy, then group, then step.
        replayed = Experience(groups)
        log_densities = [
            replayed.split_by_group(policy(replayed.observations).log_prob(replayed.turns))
            for policy in policies
        ]
        for index, transitions in enumerate(groups):
            path_log_densities = [
                transitions.traces.sum_by_path(by_group[index]) for by_group in log_densities
            ]
            log_q = logsumexp(path_log_densities, axis=0, b=1 / len(policies))
            log_weights = np.where(transitions.arrived, -log_q, -np.inf)
            samples.append(WeightedPaths(transitions.traces, log_weights))
        return samples
