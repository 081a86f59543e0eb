"""Behaviour cloning (Pomerleau, 1989).

The update descends -log π(turn | state), averaged over the operator's steps. The policy is never
trained on the states that its errors lead to.

Departure from the paper: the policy is a Gaussian over the turn, and observes map features instead
of sensor images.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.base import PolicyLearner, apply_gradient_step
from irl_planner.learners.imitation.episodes import Episode, Experience
from irl_planner.model.model import Model

_LEARNING_RATE = 0.01  # at the first step; it decays linearly to 0
_WEIGHT_DECAY = 0.3
_STEPS_PER_BATCH = 4


class BehaviourCloning(PolicyLearner):
    """Minimises the mean negative log-likelihood of the labelled turns."""

    def __init__(
        self, settings: TrainingSettings, model: Model, examples: Sequence[Example]
    ) -> None:
        super().__init__(settings, model, examples)
        weight_decay = _WEIGHT_DECAY * settings.regularisation
        self._optimizer = torch.optim.AdamW(self.policy.parameters(), weight_decay=weight_decay)

    def update_policy(self, episodes: Sequence[Episode], progress_fraction: float) -> None:
        learning_rate = _LEARNING_RATE * self.settings.learning_rate * (1 - progress_fraction)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        observations, turns = self.collect_training_data(episodes)
        for _ in range(_STEPS_PER_BATCH):
            loss = -self.policy(observations).log_prob(turns).mean()
            apply_gradient_step(self._optimizer, loss + self.compute_auxiliary_loss())

    def collect_training_data(self, episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
        """Return (M, size) observations from `episodes`, and the (M,) target turns [rad]."""
        demonstrated = Experience([episode.demonstrated for episode in episodes])
        return demonstrated.observations, demonstrated.turns

    def compute_auxiliary_loss(self) -> Tensor | float:
        """Return an additional loss term for the batch that `collect_training_data` last saw."""
        return 0.0
