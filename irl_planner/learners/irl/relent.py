"""Relative entropy IRL (Boularias, Kober and Peters, 2011).

The gradient is the demonstrated visitation minus the weighted mean visitation of paths from a
uniform proposal q, each with the weight exp(-cost) / q (see `importance`). The paths are sampled
once, so an update needs no planner.

Departures from the paper:
- A uniform random walk almost never reaches the goal, so the proposal is uniform among the paths of
  each length that do.
- The prior on the weights is Gaussian, where the paper's tolerances give an L1 term.
- The demonstration is a distribution of paths near the track (see `FixedProposalLearner`).
"""

from irl_planner.learners.examples import Example
from irl_planner.learners.irl.importance import FixedProposalLearner


class RelEnt(FixedProposalLearner):
    """Samples from a proposal that depends on the obstacles and endpoints, but not on the track."""

    def compute_proposal_penalty(self, example: Example) -> float:
        return 0.0
