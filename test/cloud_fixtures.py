"""Synthetic point clouds."""

import numpy as np

UTM_OFFSET = np.array([512_700.0, 5_403_500.0, 300.0])
"""x, y, z [m] at which float32 would lose centimetres."""


def sample_box(lower, upper, count=20_000):
    """Return `count` uniform points in the box from `lower` to `upper` [m], which may be flat."""
    return np.random.default_rng(0).uniform(lower, upper, (count, 3))


def sample_floor(count=30_000):
    """Return `count` uniform points on a level floor of 8 x 6 m."""
    return sample_box((0, 0, 0), (8, 6, 0), count)
