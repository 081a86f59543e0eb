"""Operations on polylines. A path is an (N, 2) array of x, y [m]."""

import numpy as np

from irl_planner.core.arrays import Floats, Ints

# Column indices of a track, which is an (N, 4) array of x, y [m], yaw [rad] and time [s].
YAW = 2
TIME = 3


def compute_arc_lengths(path: Floats | Ints) -> Floats:
    """Return the (N,) arc lengths [m] from the start of `path` to each of its points."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(path[:, :2], axis=0).T))])


def compute_path_length(path: Floats | Ints) -> float:
    """Return the length [m] of `path`."""
    return float(compute_arc_lengths(path)[-1])


def resample_path(path: Floats, spacing: float) -> Floats:
    """Resample `path` at equal arc-length steps of at most `spacing` [m].

    Columns after x and y are interpolated linearly too.
    """
    arc_lengths = compute_arc_lengths(path)
    point_count = max(2, int(np.ceil(arc_lengths[-1] / spacing)) + 1)
    new_arc_lengths = np.linspace(0.0, arc_lengths[-1], point_count)
    return np.column_stack([np.interp(new_arc_lengths, arc_lengths, column) for column in path.T])


def compute_modified_hausdorff(first: Floats, second: Floats, spacing: float = 0.05) -> float:
    """Return the modified Hausdorff distance [m] between the paths `first` and `second`.

    This is the larger of the two mean distances from the points of one path to the nearest point
    of the other, after both are resampled at `spacing` [m].
    """
    # SciPy is slow to import, and most users of this module never call this function.
    from scipy.spatial import KDTree

    first, second = resample_path(first[:, :2], spacing), resample_path(second[:, :2], spacing)
    distances_to_first, _ = KDTree(first).query(second)
    distances_to_second, _ = KDTree(second).query(first)
    return float(max(distances_to_first.mean(), distances_to_second.mean()))


def compute_moving_average(values: Floats, positions: Floats, width: float) -> Floats:
    """Return the centred moving average of (N, K) `values` sampled at (N,) increasing `positions`.

    The window spans `width`, in the unit of `positions`, and shrinks symmetrically near the ends.
    """
    distances_to_end = np.minimum(positions - positions[0], positions[-1] - positions)
    half_widths = np.minimum(width / 2, distances_to_end)
    starts = np.searchsorted(positions, positions - half_widths)
    stops = np.searchsorted(positions, positions + half_widths, "right")
    sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(values - values[0], axis=0)])
    return np.asarray(values[0] + (sums[stops] - sums[starts]) / (stops - starts)[:, None])


def trace_predecessors(predecessors: Ints, target: int) -> list[int]:
    """Return the vertices from the source to `target`, given a `csgraph` `predecessors` array."""
    vertices = [target]
    while (previous := int(predecessors[vertices[-1]])) >= 0:
        vertices.append(previous)
    return vertices[::-1]
