"""Goal-conditioned maximum-entropy IRL (Ziebart, Maas, Bagnell and Dey, 2008): the default method.

Model
-----
Let c be the cost of each cell and direction, and μ(τ) the visitation of a path τ (see `base`). The
paths between a demonstration's start and goal have the distribution

    P(τ) = exp(-c · μ(τ)) / Z        Z = Σ_τ exp(-c · μ(τ))        ∂ log Z / ∂c = -E_P[μ]

`kernels.soft.soft_visitation` computes log Z and E_P[μ] by dynamic programming, without sampling.

Objective
---------
The paper's loss, which `path_noise` = 0 selects, is the negative log-likelihood of the demonstrated
path τ*:

    L = c · μ(τ*) + log Z            ∂L/∂c = μ(τ*) - E_P[μ]

By default, a track is instead a noisy observation of the intended path, so that jitter is not
learned as a preference. Let φ(τ) be the `tracking_penalty` integrated along τ, which grows with the
distance of τ from the track. Let Q(τ) = exp(-c · μ(τ) - φ(τ)) / Z_φ be the penalised distribution.

    L = -log E_P[exp(-φ)] = log Z - log Z_φ            ∂L/∂c = E_Q[μ] - E_P[μ]

The penalty has two phases, which give this one formula two meanings:

1. In the first 30% of training, φ includes the barrier. Then exp(-φ) is almost 0 for a path that
   leaves the track, and L is a negative log-likelihood: that of staying near the track. This phase
   learns the operator's routes, however long they are.
2. In the last 70%, and in validation, φ is only the pseudo-Huber term, which is weak. To first
   order in φ,

       L ≈ E_P[φ]                    ∂L/∂c ≈ -Cov_P(φ, μ)

   So L is no longer the MaxEnt likelihood of the demonstration. It approximates the *expected
   distance to the track*, from below, and more closely the larger `path_noise` is. This phase fits
   the lateral position closely, and learns little from a demonstration that is far from all
   probable paths.

Training runs through both phases for the feature cost, and then again for the site residuals.

Departures from the paper
-------------------------
- The objective above, unless `path_noise` is 0.
- In phase 2, `project_out_scale_gradient` modifies the gradient to limit the scale of the cost.
- The sums have no horizon, but cover only the region that paths not much longer than the track can
  reach (see `examples`).
"""

from typing import Any

from irl_planner.kernels.lattice import Lattice, compute_path_visitation
from irl_planner.kernels.soft import soft_visitation
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.tracking_penalty import compute_tracking_penalty
from irl_planner.model.costs.feature_cost import COST_FLOOR

BARRIER_PHASE_FRACTION = 0.3
"""The fraction of training that phase 1 takes, in which the tracking penalty has its barrier."""

_TOLERANCE = 0.02  # relative error of a visitation; far below the noise between batches
_MAX_MEAN_EXCESS_COST = 2.0  # above the cost floor, per cell of length along the snapped paths


class MaxEnt(Learner):
    """MaxEnt IRL with the two-phase objective that the module docstring defines."""

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        """Return L = log Z - log Z_φ and its gradient E_Q[μ] - E_P[μ], summed over `batch`."""
        noise = self.settings.path_noise
        if noise == 0:
            return _compute_snapped_path_loss(batch, lattice)

        use_barrier = progress_fraction < BARRIER_PHASE_FRACTION
        penalties = [
            compute_tracking_penalty(example, noise, use_barrier) for example in batch.examples
        ]
        # The solver sums the queries' expected visitations times their weights. With +1 for Q and
        # -1 for P, that sum is the gradient.
        penalised_queries = batch.make_queries(penalties, weight=1.0)
        free_queries = batch.make_queries(weight=-1.0)
        log_z, gradient = soft_visitation(lattice, penalised_queries + free_queries, _TOLERANCE)
        penalised_log_z, free_log_z = log_z.reshape(2, -1)
        loss = free_log_z.sum() - penalised_log_z.sum()

        is_validation = progress_fraction >= 1
        if not use_barrier and not is_validation:
            gradient = project_out_scale_gradient(batch, lattice, gradient)
        return LossGradient(loss, gradient)


def project_out_scale_gradient(batch: Batch, lattice: Lattice, gradient: Any) -> Any:
    """Return `gradient` without its effect on the scale of the cost, once that scale is high.

    A higher scale narrows P, which keeps lowering the expected distance. Unchecked, all probable
    paths would become alike, and the gradient would carry no information about other routes.

    Let e = c - COST_FLOOR be the excess cost of `lattice`, and μ* the visitation of the snapped
    paths of `batch`. The derivative of the loss with respect to the log of the scale of e is g · e.
    If the mean of e along μ* has reached its limit, the (rows, columns, 16) `gradient` g becomes

        g - (g · e) / (μ* · e) μ*

    for which that derivative is 0.
    """
    demonstrated = compute_path_visitation(lattice, *batch.get_paths(), 1.0)
    excess_cost = lattice.cost - COST_FLOOR
    demonstrated_excess_cost = float((demonstrated * excess_cost).sum())
    if demonstrated_excess_cost < _MAX_MEAN_EXCESS_COST * float(demonstrated.sum()):
        return gradient
    scale_derivative = float((gradient * excess_cost).sum())
    return gradient - scale_derivative / demonstrated_excess_cost * demonstrated


def _compute_snapped_path_loss(batch: Batch, lattice: Lattice) -> LossGradient:
    """Return the paper's L = c · μ(τ*) + log Z and its gradient, with τ* the snapped path."""
    log_z, expected = soft_visitation(lattice, batch.queries)
    demonstrated = compute_path_visitation(lattice, *batch.get_paths(), 1.0)
    demonstrated_cost = float((lattice.cost * demonstrated).sum())
    return LossGradient(demonstrated_cost + log_z.sum(), demonstrated - expected)
