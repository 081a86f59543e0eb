"""The 16 directions of travel on a lattice, counter-clockwise from the grid's u axis."""

import numpy as np

_FIRST_QUADRANT = [(1, 0), (2, 1), (1, 1), (1, 2)]  # du, dv [cells]
STEPS = np.array(
    [
        *_FIRST_QUADRANT,
        *((-v, u) for u, v in _FIRST_QUADRANT),
        *((-u, -v) for u, v in _FIRST_QUADRANT),
        *((v, -u) for u, v in _FIRST_QUADRANT),
    ]
)
"""(16, 2) du, dv [cells]. Even indices form the 8-neighbourhood; step k + 8 reverses step k."""

STEP_LENGTHS = np.hypot(*STEPS.T)
"""(16,) Euclidean length of each step [cells]."""

STEP_ANGLES = np.arctan2(STEPS[:, 1], STEPS[:, 0]) % (2 * np.pi)
"""(16,) increasing angles [rad] in 0..2 pi. Add the grid's yaw for a heading in the map frame."""
