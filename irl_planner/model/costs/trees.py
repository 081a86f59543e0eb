"""A cost made of LightGBM's boosted regression trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lightgbm import Booster
from lightgbm.basic import LightGBMError
from numpy.typing import NDArray
from torch import Tensor

from irl_planner.model.costs.feature_cost import (
    DEFAULT_WALL_FEATURE,
    DEFAULT_WALL_WEIGHT,
    FeatureCost,
)
from irl_planner.model.features.direction import HARMONIC_COUNT
from irl_planner.model.features.specification import FeatureSpec

ISOTROPIC_ENSEMBLE = "level"
"""Name of the ensemble for the isotropic score, in `Trees.ensembles` and in the model file."""


class Trees(FeatureCost):
    """cost = floor + exp(isotropic score + sum of weight · directional feature).

    One ensemble predicts the isotropic score and one predicts each directional weight, all from
    the features of a single cell.
    """

    kind = "trees"

    def __init__(self, feature_spec: FeatureSpec) -> None:
        super().__init__(feature_spec)
        self.ensembles: dict[str, Booster] = {}

    def forward(self, features: Tensor) -> Tensor:
        directional = self.directional_features
        bases = directional(features)
        design_matrix = np.ascontiguousarray(features.flatten(1).T.cpu().numpy())
        harmonics = features.new_zeros((HARMONIC_COUNT, *features.shape[1:]))
        harmonics[0] = DEFAULT_WALL_WEIGHT * features[DEFAULT_WALL_FEATURE]
        for name, ensemble in self.ensembles.items():
            values = features.new_tensor(ensemble.predict(design_matrix)).view(features.shape[1:])
            if name == ISOTROPIC_ENSEMBLE:
                harmonics[0] += values
            else:
                order_index, index = divmod(directional.names.index(name), directional.count)
                cosine_row = 1 + 2 * order_index
                harmonics[cosine_row : cosine_row + 2] += values * bases[order_index, :, index]
        return harmonics

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        """Return each ensemble in LightGBM's text format, as a uint8 array."""
        return {
            name: np.frombuffer(ensemble.model_to_string().encode(), np.uint8)
            for name, ensemble in self.ensembles.items()
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Restore the ensembles from `arrays`; raise `ValueError` if any of them is invalid."""
        expected_names = [ISOTROPIC_ENSEMBLE, *self.directional_features.names]
        if unknown_names := set(arrays) - set(expected_names):
            raise ValueError(
                f"unknown tree ensembles {sorted(unknown_names)}; expected any of {expected_names}"
            )
        try:
            self.ensembles = {
                name: Booster(model_str=text.tobytes().decode()) for name, text in arrays.items()
            }
        except LightGBMError as error:
            raise ValueError(error) from None
