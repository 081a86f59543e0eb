"""The lattice window that contains all paths of a bounded length between two cells."""

import numpy as np

from irl_planner.core.grid import Window
from irl_planner.kernels.lattice import Cell


def compute_ellipse_window(
    start: Cell, goal: Cell, max_length: float, shape: tuple[int, int]
) -> Window:
    """Return the bounding window of the cells x with |x - `start`| + |x - `goal`| <= `max_length`.

    Lengths are in cells, and the window is clipped to a lattice of `shape`.
    """
    centre = np.add(start, goal) / 2
    displacement = np.subtract(goal, start)
    squared_extent = np.maximum(max_length**2 - displacement[::-1] ** 2, displacement**2)
    half_extent = np.sqrt(squared_extent) / 2 + 1
    low = np.maximum(centre - half_extent, 0)
    high = np.minimum(centre + half_extent + 1, shape)
    return slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))
