"""Reduction of a set of sampled lattice paths to one representative path.

The cheapest lattice path predicts the operator poorly: it follows marginal cost differences and
keeps the lattice's angles. The mean of the samples on the most likely route is more accurate.
"""

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.kernels.sampling.averaging import average_route, find_level_crossings, find_medoid
from irl_planner.planning.free_space import FreeSpace

_MEDOID_LEVEL_COUNT = 64  # soft-value levels at which the samples are compared


def average_sampled_paths(
    space: FreeSpace, cost: Floats, values: Floats, cells: Ints, offsets: Ints
) -> tuple[Floats, Floats]:
    """Return the medoid sample and the mean of the samples on its route, as (N, 2) map cells u, v.

    Args:
        space: The free space that the samples were drawn in.
        cost: (rows, columns) lattice cost, whose ridges separate routes as obstacles do.
        values: (rows, columns) soft values, by which the samples are aligned.
        cells: (M, 2) lattice rows and columns of the concatenated samples.
        offsets: Sample i is `cells[offsets[i]:offsets[i + 1]]`.
    """
    points = space.anchors[cells[:, 0], cells[:, 1]].astype(float)
    point_values = values[cells[:, 0], cells[:, 1]].astype(float)
    levels = np.linspace(point_values[0], point_values[-1], _MEDOID_LEVEL_COUNT)
    medoid_index = find_medoid(find_level_crossings(points, point_values, offsets, levels))
    medoid_span = slice(offsets[medoid_index], offsets[medoid_index + 1])

    medoid_levels = np.minimum.accumulate(point_values[medoid_span])
    crossings = find_level_crossings(points, point_values, offsets, medoid_levels)
    mean = points[medoid_span]
    # The first pass splits the samples where they cross the medoid, the second at the first mean.
    for _ in range(2):
        mean = average_route(crossings, mean, space.squared_clearance, cost, space.ratio)
    return points[medoid_span], mean
