"""Regression of the operator's speed on the map features."""

from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats

_RIDGE_WEIGHT = 1e-3  # L2 weight per observation, for features in 0..1
_SPEED_RANGE_PERCENTILES = (2, 95)  # of the observed speeds, which bound the prediction


@dataclass(frozen=True)
class SpeedModel:
    """log(speed) = intercept + weights · features, clipped to the demonstrated range of speeds."""

    intercept: float
    weights: tuple[float, ...]
    slowest: float
    """Lower bound of the prediction [m/s]."""
    fastest: float
    """Upper bound of the prediction [m/s]."""

    @classmethod
    def from_observations(cls, features: Floats, speeds: Floats) -> "SpeedModel":
        """Fit (N,) positive `speeds` [m/s] to (N, feature_count) `features` by ridge regression."""
        min_speed, max_speed = np.percentile(speeds, _SPEED_RANGE_PERCENTILES)
        log_speeds = np.log(np.clip(speeds, min_speed, max_speed))
        feature_means = features.mean(axis=0)
        centred = (features - feature_means).astype(float)
        ridge = _RIDGE_WEIGHT * len(speeds) * np.eye(len(feature_means))
        weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ log_speeds)
        intercept = float(log_speeds.mean() - feature_means @ weights)
        return cls(intercept, tuple(weights.tolist()), float(min_speed), float(max_speed))

    def __call__(self, features: Floats) -> Floats:
        """Return (rows, columns) float32 speeds [m/s] for (count, rows, columns) `features`."""
        log_speed = np.tensordot(np.array(self.weights, np.float32), features, 1) + self.intercept
        return np.asarray(np.clip(np.exp(log_speed), self.slowest, self.fastest))
