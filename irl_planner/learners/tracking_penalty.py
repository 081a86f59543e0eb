"""The tracking penalty: an additional cost that keeps lattice paths close to a recorded track.

Planning under the learned cost plus this penalty gives paths that represent the demonstration
without reproducing its noise. At a distance d from the track, and for a noise σ, both in cells:

    pseudo-Huber term = 0.16 / σ³ · (√(d² + σ²) - σ)
    barrier           = 0.1 · max(d - 1.6 σ, 0)²

Near the track the pseudo-Huber term is quadratic with a stiffness k ∝ σ⁻⁴. A lattice path is a
random walk, which such a term confines to a width of k^(-1/4) ∝ σ. Further out the term is only
linear in d, so a path can afford to leave the track for a shortcut. The barrier prevents that.
"""

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.learners.examples import Example

_PSEUDO_HUBER_STIFFNESS = 0.16  # at a noise of 1 cell
_BARRIER_STIFFNESS = 0.1  # per cell of length and per squared cell of distance
_BARRIER_START = 1.6  # distance from the track, as a multiple of the noise
_MAX_PENALTY = 30.0  # per cell of length; paths at this cost have a negligible probability


def compute_tracking_penalty(example: Example, noise: float, use_barrier: bool = True) -> Floats:
    """Return the penalty per cell of length, as a float32 raster over the window of `example`.

    Args:
        example: The demonstration whose track the paths should follow.
        noise: The distance [cells] from the track that paths typically keep within; positive.
        use_barrier: Whether to add the barrier to the pseudo-Huber term.
    """
    distance = example.distance.astype(np.float32)
    penalty = _PSEUDO_HUBER_STIFFNESS / noise**3 * (np.sqrt(distance**2 + noise**2) - noise)
    if use_barrier:
        excess_distance = np.maximum(distance - _BARRIER_START * noise, 0)
        penalty = penalty + _BARRIER_STIFFNESS * excess_distance**2
    return np.asarray(np.minimum(penalty, _MAX_PENALTY), np.float32)
