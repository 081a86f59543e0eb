"""The base class of costs that depend only on map features, and so transfer to other maps."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from irl_planner.core.grid import Grid
from irl_planner.model.features.direction import DirectionalFeatures, evaluate_harmonics
from irl_planner.model.features.specification import FeatureSpec

COST_FLOOR = 2.0
"""Minimum cost per lattice cell length. Below 1.9, the sum of exp(-cost) over paths diverges."""

DEFAULT_WALL_WEIGHT = 2.0
"""Weight that an untrained cost gives the wall proximity feature `DEFAULT_WALL_FEATURE`."""

DEFAULT_WALL_FEATURE = 1
"""Index of the proximity feature for the second of `FeatureSpec.wall_ranges`."""

_MAX_SCORE = 7.0  # about 1000 times the default cost; a higher score only risks overflow
_TILE_SIZE = 512  # [cells] side of the tiles that are evaluated at once, which bounds memory use


class FeatureCost(nn.Module, ABC):
    """Maps features to the harmonics of a score (see `features.direction`), and those to a cost.

    Before training it penalises only proximity to walls.
    """

    kind: ClassVar[str]
    """The type's name in settings and in model.json."""
    halo: ClassVar[int] = 1
    """Radius [cells] of the receptive field of a cell's harmonics."""
    alignment: ClassVar[int] = 1
    """Crops that start at a multiple of this many cells give the same harmonics."""

    def __init__(self, feature_spec: FeatureSpec) -> None:
        super().__init__()
        self.feature_spec = feature_spec
        self.directional_features = DirectionalFeatures(feature_spec)

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """Return (5, rows, columns) harmonics for (feature_count, rows, columns) `features`."""

    def iter_tiles(self, lattice: Grid, region: Grid) -> Iterator[tuple[Grid, Grid]]:
        """Yield the tiles of `region`, each with the crop of `lattice` that determines its cost."""
        row_starts, column_starts = (range(0, size, _TILE_SIZE) for size in region.shape)
        for row, column in itertools.product(row_starts, column_starts):
            tile = region.crop_window(
                (slice(row, row + _TILE_SIZE), slice(column, column + _TILE_SIZE))
            )
            rows, columns = lattice.find_subgrid_window(tile)
            yield tile, lattice.crop_window((self._add_halo(rows), self._add_halo(columns)))

    def apply_link(self, score: Tensor) -> Tensor:
        """Return the positive cost above the floor for a real `score`."""
        return score.clamp(max=_MAX_SCORE).exp()

    def compute_cell_costs(self, harmonics: Tensor) -> Tensor:
        """Return the (..., 16) cost per cell length in each direction for (5, ...) `harmonics`."""
        return self.apply_link(evaluate_harmonics(harmonics)) + COST_FLOOR

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the learned state as named arrays for the model file."""
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Restore the learned state from the `arrays` that `export_arrays` returned."""
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})

    def _add_halo(self, span: slice) -> slice:
        aligned_start = max(span.start - self.halo, 0) // self.alignment * self.alignment
        return slice(aligned_start, span.stop + self.halo)


def average_weights(cost_models: Sequence[FeatureCost]) -> FeatureCost:
    """Return a cost with the mean weights of `cost_models`, which must share an initialisation."""
    states = [cost_model.state_dict() for cost_model in cost_models]
    averaged = copy.deepcopy(cost_models[0])
    averaged.load_state_dict(
        {name: torch.stack([state[name] for state in states]).mean(dim=0) for name in states[0]}
    )
    return averaged
