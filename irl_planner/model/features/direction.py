"""The dependence of a cost on the direction of travel.

Cost models output five *harmonics* per cell: the coefficients of 1, cos a, sin a, cos 2a and
sin 2a, where a is the direction of travel in the grid's axes. The four directional ones are built
from the spatial gradients of features, so they rotate with the map, and mirroring the map swaps
left and right.
"""

import numpy as np
import torch
from torch import Tensor, nn

from irl_planner.core.directions import STEP_ANGLES
from irl_planner.model.features.specification import FeatureSpec

HARMONIC_COUNT = 5
"""Number of harmonics per cell."""

# (5, 16) value of each harmonic's basis function in the direction of each lattice step.
_BASIS = np.stack(
    [
        np.ones(len(STEP_ANGLES)),
        np.cos(STEP_ANGLES),
        np.sin(STEP_ANGLES),
        np.cos(2 * STEP_ANGLES),
        np.sin(2 * STEP_ANGLES),
    ]
)


def evaluate_harmonics(harmonics: Tensor) -> Tensor:
    """Return the (..., 16) values of (5, ...) `harmonics` in the lattice's step directions."""
    values = harmonics.flatten(1).T @ harmonics.new_tensor(_BASIS)
    return values.view(*harmonics.shape[1:], -1)


class DirectionalFeatures(nn.Module):
    """Derives two directional features from the spatial gradient of each selected feature.

    `on_right` (first order) is +1 for travel with the feature increasing to the right and -1 with
    it increasing to the left. `crossing` (second order) is +1 for travel parallel to the gradient
    and -1 for travel perpendicular to it.
    """

    channels: Tensor
    """(count,) indices of the features whose gradients are used."""
    gains: Tensor
    """(count, 1, 1) scales [cells] of those features, which normalise their gradients."""

    def __init__(self, feature_spec: FeatureSpec) -> None:
        super().__init__()
        features = feature_spec.features
        channels = [index for index, feature in enumerate(features) if feature.is_directional]
        self.count = len(channels)
        self.names = [
            f"{features[channel].name}_{suffix}"
            for suffix in ("on_right", "crossing")
            for channel in channels
        ]
        gains = [features[channel].scale / feature_spec.resolution for channel in channels]
        self.register_buffer("channels", torch.tensor(channels), persistent=False)
        self.register_buffer("gains", torch.tensor(gains).view(-1, 1, 1), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return the directional features of (feature_count, rows, columns) `features`.

        The result is (2, 2, count, rows, columns). Its first axis is the harmonic order, and its
        second holds the coefficients of the cosine and the sine.
        """
        scaled = features[self.channels] * self.gains
        padded = nn.functional.pad(scaled, (1, 1, 1, 1), mode="replicate")
        bases = features.new_empty((2, 2, self.count, *features.shape[1:]))
        minus_gradient_v = torch.sub(padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], out=bases[0, 0])
        gradient_u = torch.sub(padded[:, 1:-1, 2:], padded[:, 1:-1, :-2], out=bases[0, 1])
        torch.mul(gradient_u + minus_gradient_v, gradient_u - minus_gradient_v, out=bases[1, 0])
        torch.mul(gradient_u, minus_gradient_v, out=bases[1, 1]).mul_(-2)
        return bases
