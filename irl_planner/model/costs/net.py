"""A per-cell multilayer perceptron (MLP) that reads its context through fixed average pooling.

Every learned layer is an `nn.Linear` over the channels of one cell, so no spatial kernel is
learned. Spatial context comes from the features themselves, and from two coarse branches that
average-pool the hidden layer and upsample their output bilinearly.

The multi-scale layout follows Wulfmeier, Wang and Posner's "Watch This". Departures from the paper:

- Fixed symmetric pooling replaces learned convolutions, and direction enters only through the
  spatial gradients of features, so the cost rotates with the map without data augmentation.
- The network outputs a correction to a linear score, whose exponential is the cost. The correction
  is initialised to zero, which keeps training stable on a few demonstrations.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.costs.linear import Linear
from irl_planner.model.features.specification import FeatureSpec

_HIDDEN_SIZE = 16  # channels of every hidden layer
_STRIDES = (2, 4)  # [cells] of the coarse branches


class Net(Linear):
    """An MLP that corrects a linear model's isotropic score and directional weights per cell."""

    kind = "net"
    halo = 4 * max(_STRIDES)
    alignment = max(_STRIDES)
    apply_link = FeatureCost.apply_link  # exp, not the softplus of `Linear`

    def __init__(self, feature_spec: FeatureSpec) -> None:
        super().__init__(feature_spec)
        feature_count = len(feature_spec.names)
        self.stem = nn.Linear(feature_count, _HIDDEN_SIZE)
        self.fine = nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.coarse = nn.ModuleList(nn.Linear(2 * _HIDDEN_SIZE, _HIDDEN_SIZE) for _ in _STRIDES)
        self.head = nn.Linear(_HIDDEN_SIZE, 1 + 2 * self.directional_features.count)
        nn.init.normal_(self.stem.weight, std=3 / feature_count**0.5)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[1:]
        stem = nn.functional.linear(
            features.flatten(1).T, self.stem.weight * self.damping, self.stem.bias
        )
        hidden = stem.relu_().view(rows, columns, _HIDDEN_SIZE)
        hidden = (self.fine(hidden) + self._compute_context(hidden)).relu_()

        # The linear weights are added to the head's bias, so each directional feature is read once.
        isotropic_weights, directional_weights = self._compute_damped_weights()
        directional_damping = self._compute_directional_damping().repeat(2)
        damping = torch.cat([self.length.new_ones(1), directional_damping])[:, None]
        linear_weights = torch.cat([self.length, directional_weights.flatten()])[:, None]
        head_bias = linear_weights + damping * self.head.bias[:, None]
        head_weight = damping * self.head.weight
        isotropic_offset, *cell_weights = torch.addmm(
            head_bias, head_weight, hidden.flatten(0, 1).T
        )

        harmonics = [isotropic_offset + isotropic_weights @ features.flatten(1)]
        count = self.directional_features.count
        for order_index, bases in enumerate(self.directional_features(features).flatten(3)):
            coefficients = features.new_zeros(2, 1)  # of the cosine and the sine
            for index in range(count):
                cell_weight = cell_weights[order_index * count + index]
                coefficients = coefficients.addcmul(cell_weight, bases[:, index])
            harmonics.append(coefficients)
        return torch.vstack(harmonics).view(-1, rows, columns)

    def _compute_context(self, hidden: Tensor) -> Tensor:
        """Return the sum of the coarse branches, upsampled to the shape of `hidden`."""
        pyramid = [hidden]
        for _ in _STRIDES:
            pyramid.append(_apply_spatial(nn.functional.avg_pool2d, pyramid[-1], 2, ceil_mode=True))
        context = None
        for layer, pooled in zip(self.coarse, reversed(pyramid[1:]), strict=True):
            neighbourhood_mean = _apply_spatial(
                nn.functional.avg_pool2d, pooled, 3, stride=1, padding=1, count_include_pad=False
            )
            branch = layer(torch.cat([pooled, neighbourhood_mean], dim=2)).relu()
            if context is not None:
                branch = branch + context[: len(branch), : branch.shape[1]]
            context = _apply_spatial(
                nn.functional.interpolate, branch, scale_factor=2, mode="bilinear"
            )
        assert context is not None
        return context[: len(hidden), : hidden.shape[1]]


def _apply_spatial(
    operation: Callable[..., Tensor], raster: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """Apply an NCHW `operation` to a (rows, columns, channels) `raster`.

    The memory layout stays channels-last, in which a CPU pools several times faster.
    """
    batch = raster[None].permute(0, 3, 1, 2)
    if batch.is_cuda:  # channels-last padded pooling has a wrong CUDA gradient (pytorch#188344)
        batch = batch.contiguous()
    return operation(batch, *args, **kwargs).permute(0, 2, 3, 1).squeeze(0)
