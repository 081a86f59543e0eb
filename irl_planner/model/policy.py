"""A learned steering policy, whose rollouts replace the search on a cost."""

import math

import torch
from torch import Tensor, nn

from irl_planner.kernels.rollout.policy import PolicyWeights, get_observation_size

_HIDDEN_SIZE = 32  # units of the only hidden layer
_INITIAL_TURN_STD = 0.4  # [rad]
_MIN_TURN_STD = 0.05  # [rad]


class Policy(nn.Module):
    """A Gaussian distribution of the turn [rad] relative to the goal-direction field.

    `kernels.rollout.policy` defines the observations. An untrained policy's mean turn is 0.
    """

    mean: Tensor
    """(observation_size,) offset that standardises the observations."""
    scale: Tensor
    """(observation_size,) factor that standardises the observations."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        observation_size = get_observation_size(feature_count)
        self.register_buffer("mean", torch.zeros(observation_size))
        self.register_buffer("scale", torch.ones(observation_size))
        self.hidden = nn.Linear(observation_size, _HIDDEN_SIZE)
        self.output = nn.Linear(_HIDDEN_SIZE, 1, bias=False)
        nn.init.zeros_(self.output.weight)
        self.log_spread = nn.Parameter(torch.tensor(math.log(_INITIAL_TURN_STD - _MIN_TURN_STD)))

    def forward(self, observations: Tensor) -> torch.distributions.Normal:
        """Return the distribution of (M,) turns [rad] for (M, observation_size) `observations`."""
        activations = self.hidden(self.standardise_observations(observations)).tanh()
        mean_turns = self.output(activations)[:, 0]
        return torch.distributions.Normal(mean_turns, self.turn_std, validate_args=False)

    @property
    def turn_std(self) -> Tensor:
        """Standard deviation of the turn [rad]."""
        return self.log_spread.exp() + _MIN_TURN_STD

    def standardise_observations(self, observations: Tensor) -> Tensor:
        """Return `observations` scaled to about zero mean and unit variance on demonstrations."""
        return (observations - self.mean) * self.scale

    @torch.no_grad()
    def export_weights(self) -> PolicyWeights:
        """Return the rollout kernel's weights for the mean turn, with standardisation folded in."""
        weight = self.hidden.weight * self.scale
        bias = self.hidden.bias - weight @ self.mean
        return PolicyWeights(weight.numpy(), bias.numpy(), self.output.weight[0].clone().numpy())
