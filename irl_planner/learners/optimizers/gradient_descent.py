"""The optimizer interface, and Adam for the `linear` and `net` cost models.

A cost model outputs five harmonics per cell: the Fourier coefficients of its score over the
direction of travel (see `model.features.direction`). Optimizers start from the gradient of the loss
with respect to those.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.learners.batch import Batch
from irl_planner.learners.optimizers.visited_prior import compute_visited_prior_gradient
from irl_planner.model.costs.feature_cost import FeatureCost

_LINEAR_LEARNING_RATE = 0.15
_NETWORK_LEARNING_RATE = 0.003
_ADAM_BETAS = (0.8, 0.99)
_FULL_RATE_STEPS = 60  # with more steps the rate shrinks, so that they average out more noise
_MAX_RELATIVE_NORM = 2  # the gradient is clipped to this multiple of its running mean norm

# Weights of the priors, before they are scaled by the amount of data.
_LINEAR_L2_WEIGHT = 0.6
_NETWORK_L2_WEIGHT = 3.0
_VISITED_PRIOR_WEIGHT = 4.0

_MIN_LOSS_SCALE = 0.01  # lower bound on the loss that normalises the gradient
_MIN_EFFECTIVE_COUNT = 12.0  # [demonstrations]
_SMALL_DATASET_SIZE = 6  # [demonstrations]; with fewer, one outlier would distort all plans


class Optimizer(ABC):
    """A parameter update in two phases, between which processes can all-gather their gradients."""

    @abstractmethod
    def compute_gradients(self, batch: Batch, harmonics: Tensor, gradient: Tensor) -> Any:
        """Return this process's contribution to the update, as a picklable object.

        Args:
            batch: This process's examples.
            harmonics: (5, rows, columns) output of the cost model over `batch`.
            gradient: (5, rows, columns) gradient of the summed loss with respect to `harmonics`.
        """

    @abstractmethod
    def apply_gradients(
        self, gradients: list[Any], example_count: int, loss: float, progress_fraction: float
    ) -> None:
        """Update the parameters in place.

        Args:
            gradients: The result of `compute_gradients` from each process that had examples.
            example_count: The number of examples in this step, over all processes.
            loss: The mean loss of those examples.
            progress_fraction: The completed fraction of this training stage, in [0, 1).
        """


class AdamOptimizer(Optimizer):
    """Adam with cosine decay, an L2 prior centred on the initial weights, and `visited_prior`.

    Both priors are proportional to the loss, because demonstrations that the model explains badly
    are weak evidence. Both weaken with more data, and the L2 prior tightens for a small dataset.

    Args:
        cost_model: The model to update.
        settings: Supplies the factors `learning_rate` and `regularisation`.
        example_count: The size of the training set.
        map_count: The number of different maps in the training set.
        step_count: The total number of updates.
    """

    def __init__(
        self,
        cost_model: FeatureCost,
        settings: TrainingSettings,
        example_count: int,
        map_count: int,
        step_count: int,
    ) -> None:
        # The linear weights belong to the module itself, and those of a network to its layers.
        linear_weights = list(cost_model.parameters(recurse=False))
        network_weights = [
            weight for layer in cost_model.children() for weight in layer.parameters()
        ]
        self._weights = [*linear_weights, *network_weights]
        self._initial_weights = [weight.detach().clone() for weight in self._weights]
        self._adam = torch.optim.Adam(
            [{"params": linear_weights}, {"params": network_weights}], betas=_ADAM_BETAS
        )
        rate_scale = settings.learning_rate * math.sqrt(
            _FULL_RATE_STEPS / max(step_count, _FULL_RATE_STEPS)
        )
        self._learning_rates = [
            rate_scale * _LINEAR_LEARNING_RATE,
            rate_scale * _NETWORK_LEARNING_RATE,
        ]

        effective_count = _compute_effective_count(example_count, map_count)
        small_dataset_factor = max(_SMALL_DATASET_SIZE / example_count, 1.0) ** 1.5
        base_l2_weights = [_LINEAR_L2_WEIGHT] * len(linear_weights)
        base_l2_weights += [_NETWORK_L2_WEIGHT] * len(network_weights)
        self._l2_weights = [
            l2_weight * small_dataset_factor * settings.regularisation / effective_count
            for l2_weight in base_l2_weights
        ]
        self._visited_prior_weight = (
            _VISITED_PRIOR_WEIGHT * settings.regularisation / math.sqrt(effective_count)
        )
        self._mean_loss: float | None = None
        self._mean_norm: float | None = None

    def compute_gradients(self, batch: Batch, harmonics: Tensor, gradient: Tensor) -> list[Tensor]:
        if self._mean_loss is not None:
            prior_gradient = compute_visited_prior_gradient(batch, harmonics[0].detach())
            gradient[0] += self._visited_prior_weight * self._mean_loss * prior_gradient
        weight_gradients = torch.autograd.grad(harmonics, self._weights, gradient)
        return [weight_gradient.cpu() for weight_gradient in weight_gradients]

    def apply_gradients(
        self,
        gradients: list[list[Tensor]],
        example_count: int,
        loss: float,
        progress_fraction: float,
    ) -> None:
        # Dividing by the loss keeps Adam's moment estimates valid when the loss changes scale.
        self._mean_loss = _update_running_mean(self._mean_loss, max(abs(loss), _MIN_LOSS_SCALE))
        for index, weight in enumerate(self._weights):
            total = torch.stack([shard[index] for shard in gradients]).sum(dim=0).to(weight.device)
            l2_gradient = self._l2_weights[index] * (weight.detach() - self._initial_weights[index])
            weight.grad = total / (example_count * self._mean_loss) + l2_gradient
        # Clipping keeps one outlier demonstration from dominating the others.
        max_norm = _MAX_RELATIVE_NORM * self._mean_norm if self._mean_norm else math.inf
        norm = float(torch.nn.utils.clip_grad_norm_(self._weights, max_norm))
        self._mean_norm = _update_running_mean(self._mean_norm, min(norm, max_norm))
        for group, learning_rate in zip(self._adam.param_groups, self._learning_rates, strict=True):
            group["lr"] = learning_rate * (1 + math.cos(math.pi * progress_fraction)) / 2
        self._adam.step()


def _compute_effective_count(example_count: int, map_count: int) -> float:
    """Return the effective number of independent examples; those on one map are correlated.

    Without the lower bound, the priors would keep a few demonstrations from having any effect.
    """
    return max(math.sqrt(example_count * map_count), _MIN_EFFECTIVE_COUNT)


def _update_running_mean(mean: float | None, value: float) -> float:
    return value if mean is None else 0.9 * mean + 0.1 * value
