"""A cost that is a weighted sum of named features."""

import torch
from torch import Tensor, nn

from irl_planner.model.costs.feature_cost import (
    DEFAULT_WALL_FEATURE,
    DEFAULT_WALL_WEIGHT,
    FeatureCost,
)
from irl_planner.model.features.specification import FeatureSpec

_MAX_UNDAMPED_SCALE = 2.0  # [cells] features up to this scale learn at the full rate
_DIRECTIONAL_DAMPING = 0.35  # extra factor for directional features, which overfit a site sooner


class Linear(FeatureCost):
    """cost = floor + softplus(length + weights · features), per lattice cell length.

    A feature's effect on a path grows with its scale, and a large-scale feature that was fitted
    in a corridor generalises poorly to a hall. The weights of such features are therefore
    multiplied by `damping`, which lowers their learning rate and tightens their prior.
    """

    kind = "linear"
    damping: Tensor

    def __init__(self, feature_spec: FeatureSpec) -> None:
        super().__init__(feature_spec)
        scales = torch.tensor(
            [feature.scale / feature_spec.resolution for feature in feature_spec.features]
        )
        self.register_buffer("damping", _MAX_UNDAMPED_SCALE / scales.clamp(min=_MAX_UNDAMPED_SCALE))
        weights = torch.zeros(len(feature_spec.names))
        weights[DEFAULT_WALL_FEATURE] = DEFAULT_WALL_WEIGHT
        self.length = nn.Parameter(torch.zeros(1))
        self.isotropic = nn.Parameter(weights)
        self.directional = nn.Parameter(torch.zeros(2, self.directional_features.count))

    def forward(self, features: Tensor) -> Tensor:
        isotropic_weights, directional_weights = self._compute_damped_weights()
        isotropic_score = isotropic_weights @ features.flatten(1) + self.length
        weight_rows = directional_weights[:, None, None, :]
        directional_scores = weight_rows @ self.directional_features(features).flatten(3)
        harmonics = torch.cat([isotropic_score[None], directional_scores.view(4, -1)])
        return harmonics.view(-1, *features.shape[1:])

    def apply_link(self, score: Tensor) -> Tensor:
        """Return softplus(`score`), so that well above the floor the cost is linear in weights."""
        return nn.functional.softplus(score, threshold=10.0)

    def get_named_weights(self) -> dict[str, float]:
        """Return the cost per metre that one unit of each feature adds, well above the floor."""
        isotropic_weights, directional_weights = self._compute_damped_weights()
        weights = torch.cat([self.length, isotropic_weights, directional_weights.flatten()])
        names = ["length", *self.feature_spec.names, *self.directional_features.names]
        return dict(zip(names, (weights / self.feature_spec.resolution).tolist(), strict=True))

    def _compute_damped_weights(self) -> tuple[Tensor, Tensor]:
        """Return the effective isotropic and directional weights."""
        return self.isotropic * self.damping, self.directional * self._compute_directional_damping()

    def _compute_directional_damping(self) -> Tensor:
        return _DIRECTIONAL_DAMPING * self.damping[self.directional_features.channels]
