"""Detection of cells whose features are out of the distribution of the demonstrations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats

NOVELTY_PENALTY = 0.3
"""Relative increase of the cost at a novelty of 1."""

# Distance of a layer's value (0..1) from the range of the visited cells:
_NOVELTY_ONSET = 0.05  # up to which the novelty is 0
_NOVELTY_SATURATION = 0.3  # from which the novelty is 1


@dataclass(frozen=True)
class NoveltyDetector:
    """The range of each feature in the training data, stored under 'familiarity' in model.json."""

    lows: tuple[float, ...]
    """Minimum of each feature over the cells around the demonstrations."""
    highs: tuple[float, ...]
    """Maximum of each feature over the cells around the demonstrations."""
    driven_lows: tuple[float, ...]
    """Minimum of each feature over the visited cells."""
    driven_highs: tuple[float, ...]
    """Maximum of each feature over the visited cells."""

    @classmethod
    def from_features(cls, surrounding: Floats, visited: Floats) -> "NoveltyDetector":
        """Return the ranges of `surrounding` and `visited`, both (feature_count, cell_count)."""
        return cls(
            lows=tuple(surrounding.min(axis=1).tolist()),
            highs=tuple(surrounding.max(axis=1).tolist()),
            driven_lows=tuple(visited.min(axis=1).tolist()),
            driven_highs=tuple(visited.max(axis=1).tolist()),
        )

    @classmethod
    def merge_ranges(cls, detectors: Sequence["NoveltyDetector"]) -> "NoveltyDetector":
        """Return the detector with the smallest ranges that contain those of all `detectors`."""
        surrounding_bounds, visited_bounds = [], []
        for detector in detectors:
            surrounding_bounds += [detector.lows, detector.highs]
            visited_bounds += [detector.driven_lows, detector.driven_highs]
        return cls.from_features(np.array(surrounding_bounds).T, np.array(visited_bounds).T)

    def compute_novelty(self, features: Floats, channels: Sequence[int]) -> Floats:
        """Return the (rows, columns) novelty in 0..1 of (feature_count, rows, columns) `features`.

        It grows with the largest distance of any of `channels` from its range on the visited cells.
        """
        excess = np.zeros(features.shape[1:], np.float32)
        for channel in channels:
            np.maximum(excess, features[channel] - self.driven_highs[channel], out=excess)
            np.maximum(excess, self.driven_lows[channel] - features[channel], out=excess)
        return np.clip((excess - _NOVELTY_ONSET) / (_NOVELTY_SATURATION - _NOVELTY_ONSET), 0, 1)

    def clip_features(self, features: Floats) -> Floats:
        """Return (feature_count, rows, columns) `features` clipped to `lows` and `highs`.

        This keeps a model from extrapolating, which it does unreliably.
        """
        lows, highs = np.array([self.lows, self.highs], np.float32)[..., None, None]
        return np.asarray(np.clip(features, lows, highs))
