"""Model components that are fitted without planning: the speed model and the novelty detector."""

from collections.abc import Sequence

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.paths import compute_arc_lengths
from irl_planner.learners.examples import Example, FeatureGrid
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.novelty import NoveltyDetector
from irl_planner.model.speed import SpeedModel

_SPEED_INTERVAL = 0.3  # [m] of track over which one speed is measured
_END_MARGIN = 0.75  # [m] skipped at each end of a track, where the operator accelerates or brakes
_MIN_SPEED_COUNT = 20  # measurements that a speed model needs


def fit_speed(examples: Sequence[Example], process_group: ProcessGroup) -> SpeedModel | None:
    """Return the speed as a function of the features, fitted to the `examples` of all processes.

    The result is None if too little of the driving has timestamps.
    """
    measurements = process_group.all_gather(
        [
            _measure_speeds(example, example.demonstration.times)
            for example in examples
            if example.demonstration.times is not None
        ]
    )
    if sum(len(speeds) for _, speeds in measurements) < _MIN_SPEED_COUNT:
        return None
    features, speeds = zip(*measurements, strict=True)
    return SpeedModel.from_observations(np.concatenate(features), np.concatenate(speeds))


def fit_novelty_detector(
    examples: Sequence[Example], previous: NoveltyDetector | None, process_group: ProcessGroup
) -> NoveltyDetector:
    """Return the feature ranges in the windows and on the paths of all processes' `examples`.

    The ranges also include those of `previous`, the detector of the initial model.
    """
    examples_by_grid: dict[FeatureGrid, list[Example]] = {}
    for example in examples:
        examples_by_grid.setdefault(example.feature_grid, []).append(example)
    detectors = process_group.all_gather(
        [_measure_feature_ranges(grid, group) for grid, group in examples_by_grid.items()]
    )
    if previous is not None:
        detectors.append(previous)
    return NoveltyDetector.merge_ranges(detectors)


def _measure_feature_ranges(
    feature_grid: FeatureGrid, examples: Sequence[Example]
) -> NoveltyDetector:
    in_window = np.zeros(feature_grid.moves.shape, bool)
    on_path = np.zeros(feature_grid.moves.shape, bool)
    for example in examples:
        in_window[example.window] = True
        on_path[example.cells[:, 0], example.cells[:, 1]] = True
    is_free = feature_grid.moves > 0
    return NoveltyDetector.from_features(
        feature_grid.features[:, in_window & is_free].astype(float),
        feature_grid.features[:, on_path & is_free].astype(float),
    )


def _measure_speeds(example: Example, times: Floats) -> tuple[Floats, Floats]:
    """Return the (N, features) features along the track, and the (N,) speeds [m/s] there."""
    points = example.demonstration.points
    arc_lengths = compute_arc_lengths(points)
    boundaries = np.arange(_END_MARGIN, arc_lengths[-1] - _END_MARGIN, _SPEED_INTERVAL)
    durations = np.diff(np.interp(boundaries, arc_lengths, times))
    midpoints = boundaries[1:][durations > 0] - _SPEED_INTERVAL / 2
    positions = np.column_stack([np.interp(midpoints, arc_lengths, axis) for axis in points.T])
    rows, columns = example.feature_grid.lattice_grid.to_indices(positions)
    features = example.feature_grid.features[:, rows, columns].T.astype(np.float32)
    return features, _SPEED_INTERVAL / durations[durations > 0]
