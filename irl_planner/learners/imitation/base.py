"""The interface of a method that learns a policy, and torch helpers that such methods share."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from irl_planner.config.training import TrainingSettings
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.episodes import Episode, EpisodeCache
from irl_planner.model.model import Model

_MAX_STANDARDISATION_EXAMPLES = 64  # from which a new policy's input statistics are estimated
_HIDDEN_SIZE = 32  # units per hidden layer


class PolicyLearner(ABC):
    """A method that learns a policy.

    Training starts from a copy of the policy of `model`. If there is none, it starts from a new
    policy whose inputs are standardised on `examples`.
    """

    def __init__(
        self, settings: TrainingSettings, model: Model, examples: Sequence[Example]
    ) -> None:
        self.settings = settings
        self.model = model
        self.episodes = EpisodeCache()
        self.random = np.random.default_rng(settings.seed)
        if model.policy is not None:
            self.policy = copy.deepcopy(model.policy)
        else:
            subset = examples[:: math.ceil(len(examples) / _MAX_STANDARDISATION_EXAMPLES)]
            self.policy = self.episodes.make_untrained_policy(subset, settings.seed)

    @abstractmethod
    def update_policy(self, episodes: Sequence[Episode], progress_fraction: float) -> None:
        """Update `policy` in place on a batch of `episodes`.

        `progress_fraction` is the completed fraction of the training, in [0, 1).
        """


def make_scalar_network(input_size: int, seed: int) -> nn.Module:
    """Return an MLP from (M, `input_size`) to (M,), initialised from `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return nn.Sequential(
            nn.Linear(input_size, _HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(_HIDDEN_SIZE, 1),
            nn.Flatten(0),
        )


def apply_gradient_step(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    """Backpropagate the scalar `loss` and take one step of `optimizer`."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
