"""Sampled and demonstrated paths of one example, in the cell coordinates u, v of its window."""

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.grid import Window
from irl_planner.core.paths import resample_path
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.soft import soft_values
from irl_planner.learners.examples import Example


def resample_in_window(example: Example, points: Floats, spacing: float) -> Floats:
    """Return the (N, 2) map-frame path `points` [m] as (M, 2) u, v in the window of `example`.

    Consecutive points of the result are at most `spacing` [cells] apart.
    """
    window_grid = example.feature_grid.lattice_grid.crop_window(example.window)
    return resample_path(window_grid.to_cells(points), spacing)


def make_snapped_trace(example: Example) -> Traces:
    """Return the snapped path of `example` as a single trace."""
    return Traces.from_polylines([_to_window_coordinates(example.cells, example.window)])


def sample_traces(
    lattice: Lattice, query: Query, count: int, random: np.random.Generator, tolerance: float = 1e-3
) -> tuple[Traces, float]:
    """Return `count` paths of `query` sampled from P(path) = exp(-cost) / Z, and log Z.

    `tolerance` is the approximate error of the soft values on `lattice`.
    """
    assert query.window is not None
    solution = soft_values(lattice, query, tolerance)
    cells, offsets = sample_paths(solution, count, int(random.integers(2**31)))
    return Traces.from_points(_to_window_coordinates(cells, query.window), offsets), solution.log_z


def get_full_window(example: Example) -> Window:
    """Return the window that covers all of a raster shaped like the window of `example`."""
    row_count, column_count = example.distance.shape
    return slice(0, row_count), slice(0, column_count)


def _to_window_coordinates(cells: Ints, window: Window) -> Floats:
    """Return the centres of (M, 2) rows and columns as (M, 2) u, v relative to `window`."""
    origin = [span.start for span in window]
    return np.asarray((cells - origin)[:, ::-1] + 0.5)
