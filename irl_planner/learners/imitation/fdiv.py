"""Imitation as f-divergence minimisation (Ke, Choudhury, Barnes, Sun, Lee and Srinivasa, 2020).

A critic v(state, turn) maximises a variational lower bound on the divergence between the operator's
and the policy's distribution of steps, where g is an output activation and f* the conjugate of f:

    E_operator[g(v)] - E_policy[f*(g(v))]

The policy then takes a step that lowers the expected cost -f*(g(v)).

Departures from the paper:
- The policy is updated by TRPO.
- The critic's output is bounded, so that the exponential of one sample cannot dominate a batch.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from irl_planner.learners.imitation.base import (
    PolicyLearner,
    apply_gradient_step,
    make_scalar_network,
)
from irl_planner.learners.imitation.episodes import Episode, Experience
from irl_planner.learners.imitation.trpo import apply_trpo_step

_CRITIC_LEARNING_RATE = 0.005
_CRITIC_WEIGHT_DECAY = 0.1
_CRITIC_STEP_COUNT = 4  # for each update of the policy
_CRITIC_BATCH_SIZE = 512  # samples of each distribution
_MAX_CRITIC_OUTPUT = 6.0  # in absolute value
_TURN_SCALE = 3.0  # brings the encoded turn to the scale of the standardised observations
_LOG_2 = math.log(2)


class VariationalBound(NamedTuple):
    """The two terms of the bound, as functions of v (Nowozin, Cseke and Tomioka, 2016)."""

    operator_term: Callable[[Tensor], Tensor]
    """g(v)"""
    policy_term: Callable[[Tensor], Tensor]
    """f*(g(v))"""


VARIATIONAL_BOUNDS = {
    "kl": VariationalBound(lambda v: v + 1, torch.exp),
    "reverse-kl": VariationalBound(lambda v: -torch.exp(-v), lambda v: v - 1),
    "pearson": VariationalBound(lambda v: 2 * torch.expm1(v), lambda v: torch.expm1(2 * v)),
    "hellinger": VariationalBound(lambda v: -torch.expm1(-v), torch.expm1),
    "js": VariationalBound(
        lambda v: (_LOG_2 - softplus(-v)) / 2, lambda v: (softplus(v) - _LOG_2) / 2
    ),
    "gan": VariationalBound(lambda v: -softplus(-v), softplus),
}
"""The bound of each divergence. kl is KL(operator ‖ policy), and gan is 2 js - log 4."""


class Critic:
    """Estimates a `divergence` from samples of the operator's and the policy's distribution.

    `operator_samples` are (N, `input_size`) and `policy_samples` are (M, `input_size`) throughout.
    """

    def __init__(self, input_size: int, divergence: str, seed: int) -> None:
        self._network = make_scalar_network(input_size, seed)
        self._bound = VARIATIONAL_BOUNDS[divergence]
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), _CRITIC_LEARNING_RATE, weight_decay=_CRITIC_WEIGHT_DECAY
        )
        self._random = torch.Generator().manual_seed(seed)

    def estimate_divergence(self, operator_samples: Tensor, policy_samples: Tensor) -> Tensor:
        """Return the lower bound on the divergence of `operator_samples` and `policy_samples`."""
        operator_terms = self._bound.operator_term(self._compute_outputs(operator_samples))
        return operator_terms.mean() + self.compute_costs(policy_samples).mean()

    def compute_costs(self, policy_samples: Tensor) -> Tensor:
        """Return the (M,) contributions -f*(g(v)) of `policy_samples` to the bound."""
        return -self._bound.policy_term(self._compute_outputs(policy_samples))

    def fit_samples(
        self, operator_samples: Tensor, policy_samples: Tensor, steps: int = _CRITIC_STEP_COUNT
    ) -> None:
        """Raise the bound by `steps` minibatch updates on the two sets of samples."""
        for _ in range(steps):
            operator_batch = self._sample_minibatch(operator_samples)
            policy_batch = self._sample_minibatch(policy_samples)
            apply_gradient_step(
                self._optimizer, -self.estimate_divergence(operator_batch, policy_batch)
            )

    def _sample_minibatch(self, samples: Tensor) -> Tensor:
        return samples[torch.randint(len(samples), (_CRITIC_BATCH_SIZE,), generator=self._random)]

    def _compute_outputs(self, samples: Tensor) -> Tensor:
        return _MAX_CRITIC_OUTPUT * torch.tanh(self._network(samples) / _MAX_CRITIC_OUTPUT)


class FDiv(PolicyLearner):
    """Alternates updates of the critic and of the policy."""

    fixed_divergence: str | None = None
    """Overrides the setting `divergence`."""
    entropy_weight = 0.0
    """The weight of the policy's causal entropy."""

    def update_policy(self, episodes: Sequence[Episode], progress_fraction: float) -> None:
        rollouts = Experience(
            [episode.sample_rollouts(self.policy, self.random) for episode in episodes]
        )
        demonstrated = Experience([episode.demonstrated for episode in episodes])
        operator_samples = self._encode_steps(demonstrated)
        policy_samples = self._encode_steps(rollouts)
        self._critic.fit_samples(operator_samples, policy_samples)
        with torch.no_grad():
            log_densities = self.policy(rollouts.observations).log_prob(rollouts.turns)
            costs = self._critic.compute_costs(policy_samples) + self.entropy_weight * log_densities
        apply_trpo_step(self.policy, rollouts, costs, progress_fraction)

    def _encode_steps(self, experience: Experience) -> Tensor:
        """Return the critic's inputs: the standardised observation and two values for the turn."""
        turns = experience.turns
        encoded_turns = _TURN_SCALE * torch.stack([turns.sin(), 1 - turns.cos()], dim=1)
        observations = self.policy.standardise_observations(experience.observations)
        return torch.hstack([observations, encoded_turns])

    @cached_property
    def _critic(self) -> Critic:
        divergence = self.fixed_divergence or self.settings.divergence
        return Critic(len(self.policy.mean) + 2, divergence, self.settings.seed)
