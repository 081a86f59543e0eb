"""Identifies a demonstration by its points, so that it is recognised under any file name."""

import hashlib

import numpy as np

from irl_planner.core.arrays import Floats


def compute_track_digest(points: Floats) -> str:
    """Return a short hash of the first, middle and last of (N, 2) `points` [m], to 1 mm."""
    millimetres = np.rint(points[[0, len(points) // 2, -1]] * 1000).astype("<i8")
    return hashlib.blake2s(millimetres.tobytes(), digest_size=6).hexdigest()
