"""Gradient boosting of the `trees` cost model: functional gradient descent with LightGBM."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.learners.batch import Batch
from irl_planner.learners.optimizers.gradient_descent import Optimizer
from irl_planner.model.costs.trees import ISOTROPIC_ENSEMBLE, Trees

_LEARNING_RATE = 0.5  # the largest change of a log cost by one tree
_MAX_SAMPLED_CELLS = 20_000  # per batch, in expectation
_L2_WEIGHT = 20.0  # [cells] of visitation, added to the denominator of each leaf's value
_MIN_LEAF_CELLS = 10
_TREE_OPTIONS = {
    "num_leaves": 8,
    "max_bin": 63,
    "min_data_in_leaf": _MIN_LEAF_CELLS,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class CellGradients(NamedTuple):
    """The regression data of N sampled cells.

    There is one ensemble for the direction-independent level, then one for the weight of each
    directional feature.
    """

    features: Floats
    """(features, N) inputs of the trees."""
    gradients: Floats
    """(ensembles, N) gradient of the loss with respect to each ensemble's output."""
    weights: Floats
    """(ensembles, N) visitation that supports each gradient; LightGBM uses it as the Hessian."""


class BoostingOptimizer(Optimizer):
    """Adds two trees per step: to the level, and to the directional feature with the largest gain.

    A leaf's value is -Σ gradients / (Σ weights + L2 weight) over its cells.
    """

    def __init__(self, cost_model: Trees, settings: TrainingSettings) -> None:
        self._cost_model = cost_model
        self._settings = settings
        self._random = np.random.default_rng(settings.seed)

    def compute_gradients(self, batch: Batch, harmonics: Tensor, gradient: Tensor) -> CellGradients:
        # The gradient is almost zero in most cells, so cells are importance-sampled by its size.
        magnitudes = gradient.abs().amax(dim=0).flatten().double().cpu().numpy()
        sampling_rate = _MAX_SAMPLED_CELLS / max(magnitudes.sum(), 1e-9)
        probabilities = np.minimum(magnitudes * sampling_rate, 1.0)
        cells = np.flatnonzero(self._random.random(len(magnitudes)) < probabilities)
        harmonic_gradients = gradient.flatten(1)[:, cells].cpu().numpy() / probabilities[cells]

        # Axes: harmonic order, cosine or sine, directional feature, cell.
        bases = self._cost_model.directional_features(batch.features)
        bases = bases.flatten(3)[..., cells].cpu().numpy()
        directional_gradients = np.einsum(
            "ocfn,ocn->ofn", bases, harmonic_gradients[1:].reshape(2, 2, len(cells))
        )
        squared_norms = np.vstack([np.ones(len(cells)), *(bases**2).sum(axis=1)])
        return CellGradients(
            batch.features.flatten(1)[:, cells].cpu().numpy(),
            np.vstack([harmonic_gradients[0], *directional_gradients]),
            squared_norms * (magnitudes[cells] / probabilities[cells]),
        )

    def apply_gradients(
        self,
        gradients: list[CellGradients],
        example_count: int,
        loss: float,
        progress_fraction: float,
    ) -> None:
        cells = CellGradients(
            np.hstack([shard.features for shard in gradients]),
            np.hstack([shard.gradients for shard in gradients]),
            np.hstack([shard.weights for shard in gradients]),
        )
        if cells.features.shape[1] < 2 * _MIN_LEAF_CELLS:  # too few for one split
            return
        l2_weight = _L2_WEIGHT * self._settings.regularisation + 1e-3
        gains = cells.gradients.sum(axis=1) ** 2 / (cells.weights.sum(axis=1) + l2_weight)
        learning_rate = _LEARNING_RATE * self._settings.learning_rate * (1 - progress_fraction)
        options = {"learning_rate": learning_rate, "lambda_l2": l2_weight}
        self._add_tree(0, cells, options)
        self._add_tree(1 + int(np.argmax(gains[1:])), cells, options)

    def _add_tree(self, ensemble_index: int, cells: CellGradients, options: dict[str, Any]) -> None:
        def get_derivatives(scores: Floats, dataset: lightgbm.Dataset) -> tuple[Floats, Floats]:
            return cells.gradients[ensemble_index], cells.weights[ensemble_index]

        name = [ISOTROPIC_ENSEMBLE, *self._cost_model.directional_features.names][ensemble_index]
        self._cost_model.ensembles[name] = lightgbm.train(
            {"objective": get_derivatives, **_TREE_OPTIONS, **options},
            lightgbm.Dataset(cells.features.T, free_raw_data=False),
            num_boost_round=1,
            init_model=self._cost_model.ensembles.get(name),
        )
