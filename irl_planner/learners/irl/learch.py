"""LEARCH, learning to search (Ratliff, Silver and Bagnell, 2009).

The loss-augmented path is the cheapest one after the cost of cells far from the track has been
reduced by a margin. The update raises the cost along that path and lowers it along the
demonstration, until the demonstration is cheaper than every other path by that path's margin:

    L = cost(demonstration) - min over paths of (cost(path) - margin(path))
    ∂L/∂cost = visitation of the demonstration - visitation of the loss-augmented path

`linear` and `net` take subgradient steps, and `trees` exponentiated functional gradient steps.

Departure from the paper: the demonstration is replanned under a narrow `tracking_penalty`, so that
the operator's noise need not be optimal. With `path_noise` 0 it is the snapped path.
"""

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice, compute_path_visitation
from irl_planner.kernels.search import hard_visitation
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.tracking_penalty import compute_tracking_penalty

_MAX_MARGIN = 0.5  # per cell of length; below the cost floor, so that costs stay positive
_MARGIN_DISTANCE = 8.0  # [cells] from the track, at which the margin is 63% of its maximum


class Learch(Learner):
    """Minimises the structured hinge loss."""

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        augmentations = [_compute_loss_augmentation(example) for example in batch.examples]
        augmented_costs, planned = hard_visitation(lattice, batch.make_queries(augmentations))
        noise = self.settings.path_noise
        if noise:
            penalties = [compute_tracking_penalty(example, noise / 2) for example in batch.examples]
            _, demonstrated = hard_visitation(lattice, batch.make_queries(penalties))
        else:
            demonstrated = compute_path_visitation(lattice, *batch.get_paths(), 1.0)
        demonstrated_cost = float((lattice.cost * demonstrated).sum())
        return LossGradient(demonstrated_cost - augmented_costs.sum(), demonstrated - planned)


def _compute_loss_augmentation(example: Example) -> Floats:
    """Return the negative margin per cell of length, over the window of `example`."""
    distance = example.distance.astype(np.float32)
    return np.asarray(_MAX_MARGIN * np.expm1(-distance / _MARGIN_DISTANCE))
